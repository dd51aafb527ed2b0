"""Do DINOv2 and GPT-2 agree beyond a caption's length, its words, and what an untrained GPT-2 gives?

    python examples/beyond.py PAIRS.csv

PAIRS.csv has the columns id, image and text: photographs and captions of COCO (Lin et al. 2014; Chen et al.
2015), with paths relative to the file. It compares DINOv2's last layer with GPT-2's sixth.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from transformers import AutoTokenizer

import repscope as rs

VISION, LANGUAGE = "facebook/dinov2-small", "openai-community/gpt2"
COMPONENTS = 250  # of a model as a control, which is too wide to be removed whole

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("pairs", type=Path, help="the table of images and captions")
path = parser.parse_args().pairs
pairs = pd.read_csv(path, index_col="id", dtype=str)
warnings.simplefilter("ignore", rs.DataWarning)

images = rs.extract(VISION, pairs.image.map(lambda name: path.parent / name), layers="layer12")
captions = rs.extract(LANGUAGE, pairs.text, layers="embedding,layer6")
untrained = rs.extract(LANGUAGE, pairs.text, untrained=True)
tokenizer = AutoTokenizer.from_pretrained(LANGUAGE)
length = pairs.text.map(lambda text: len(tokenizer(text).input_ids)).rename("length")

controls = {
    "nothing": None,
    "length": length,
    "length and words": {"length": length, "words": captions.select("embedding")},
    "length and an untrained GPT-2": {"length": length, "untrained": untrained},
}
print(f"{'beyond':<32}{'raw':>8}{'chance':>8}{'calibrated':>12}{'p':>8}")
for name, control in controls.items():
    rank = COMPONENTS if isinstance(control, dict) else None
    r = rs.compare(images, captions.select("layer6"), control=control, control_rank=rank)
    print(f"{name:<32}{r.raw:>8.3f}{r.chance:>8.3f}{r.calibrated:>12.3f}{r.pvalue:>8.3f}")
