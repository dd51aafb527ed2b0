"""Does a multilingual encoder arrange English sentences as it arranges their German translations?

    python examples/translations.py DATA

DATA holds parallel.tsv, with the columns id, doc, en and de: the Parallel Universal Dependencies
sentences (UD_English-PUD and UD_German-PUD, CC BY-SA 3.0; Zeman et al. 2017; Uszkoreit, Macketanz,
Burchardt, Petrov and the other PUD contributors and translators).

Sentences of one document share a topic, so they are shuffled only within documents. The untrained
model shows how much agreement comes from sentence length and from names that both languages spell alike.
"""

import argparse
from pathlib import Path

import pandas as pd

import repscope as rs

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path, help="the folder that holds parallel.tsv")
table = pd.read_csv(parser.parse_args().data / "parallel.tsv", sep="\t", index_col="id", dtype=str)

for untrained in (False, True):
    english, german = (rs.extract(MODEL, table[column], untrained=untrained) for column in ("en", "de"))
    print("UNTRAINED" if untrained else "TRAINED")
    for metric in ("cka", "mknn"):
        print(rs.compare(english, german, metric, groups=table["doc"], shuffle="within"), end="\n\n")
