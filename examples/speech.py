"""Does Whisper arrange spoken digits as a text model arranges the written words?

    python examples/speech.py DATA

DATA holds clips.csv, with the columns id, audio, text and speaker, and the recordings that it names: the
Free Spoken Digit Dataset (CC BY-SA 4.0; Zohar Jackson and the FSDD contributors and speakers).

Clips of one speaker sound alike, so they are shuffled only within speakers. There are only ten distinct
words, so nearest neighbours would be mostly ties, and the metric is CKA.
"""

import argparse
from pathlib import Path

import pandas as pd

import repscope as rs

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path, help="the folder that holds clips.csv")
folder = parser.parse_args().data
table = pd.read_csv(folder / "clips.csv", index_col="id", dtype=str)
clips = [folder / path for path in table["audio"]]

words = rs.extract("sentence-transformers/all-MiniLM-L6-v2", table["text"])
for untrained in (False, True):
    speech = rs.extract("openai/whisper-tiny", clips, ids=table.index, untrained=untrained, batch_size=2)
    print("UNTRAINED" if untrained else "TRAINED")
    print(rs.compare(speech, words, "cka", groups=table["speaker"], shuffle="within"), end="\n\n")
