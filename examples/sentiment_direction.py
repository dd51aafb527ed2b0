"""What did fine-tuning on SST-2 do to DistilBERT's last layer?

    python examples/sentiment_direction.py PARALLEL.tsv

PARALLEL.tsv has the columns id, doc and en: the Parallel Universal Dependencies sentences (UD_English-PUD,
CC BY-SA 3.0; Zeman et al. 2017; Uszkoreit, Macketanz, Burchardt, Petrov and the other PUD contributors).
docs/directions.md finds the same direction in three commands. This also checks it against the classifier.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from transformers import pipeline

import repscope as rs

BASE = "distilbert/distilbert-base-uncased"
TUNED = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("sentences", type=Path, help="the table of sentences")
table = pd.read_csv(parser.parse_args().sentences, sep="\t", index_col="id", dtype=str)

x, y = (rs.extract(model, table.en, layers="layer6") for model in (BASE, TUNED))
result = rs.compare_directions(x, y, groups=table.doc, shuffle="between")
print(result)
for end in result.gained.ends(0):
    print("", *table.en[list(end)], sep="\n")

scores = result.gained.scores[:, :1]
classify = pipeline("text-classification", TUNED, top_k=None, function_to_apply="none", batch_size=16)
logits = [{each["label"]: each["score"] for each in labels} for labels in classify(table.en.tolist())]
sentiment = [each["POSITIVE"] - each["NEGATIVE"] for each in logits]
print(f"\n|r| with the sentiment logit: {abs(np.corrcoef(scores[:, 0], sentiment)[0, 1]):.2f}")

layers = [side["layer6"] for side in (x, y)]
without = [layer - scores @ np.linalg.lstsq(scores, layer)[0] for layer in layers]
print(f"CKA: {rs.similarity(*layers):.2f}, and {rs.similarity(*without):.2f} without that direction")
