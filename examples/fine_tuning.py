"""Which layers of DistilBERT did fine-tuning on SST-2 change?

    python examples/fine_tuning.py PARALLEL.tsv [PICTURE.png]

PARALLEL.tsv has the columns id, doc and en: the Parallel Universal Dependencies sentences (UD_English-PUD,
CC BY-SA 3.0; Zeman et al. 2017; Uszkoreit, Macketanz, Burchardt, Petrov and the other PUD contributors).
Sentences of one document share a topic, so the intervals take halves of the documents.
A low score does not show that a layer was rewritten: sentiment_direction.py says what changed.
"""

import argparse
from pathlib import Path

import pandas as pd

import repscope as rs

MODELS = {
    "base": "distilbert/distilbert-base-uncased",
    "SST-2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("sentences", type=Path, help="the table of sentences")
parser.add_argument("picture", nargs="?", default="fine-tuning.png")
arguments = parser.parse_args()
table = pd.read_csv(arguments.sentences, sep="\t", index_col="id", dtype=str)

models = {name: rs.extract(model, table.en) for name, model in MODELS.items()}
result = rs.compare_models(models, interval=0.95, groups=table.doc, shuffle="between")
print(result)
result.plot().savefig(arguments.picture, dpi=100)
