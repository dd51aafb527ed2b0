"""Does ResNet-50 arrange 92 objects as the human inferior temporal cortex does?

    python examples/brain.py DATA

DATA holds stimuli.csv, with the column image, the pictures that it names, and human_it.csv, the 92 by 92
dissimilarities in the same order (Kriegeskorte et al. 2008, from the demos of rsagroup/rsatoolbox, MIT).
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import repscope as rs

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path, help="the folder that holds stimuli.csv and human_it.csv")
folder = parser.parse_args().data
images = [folder / path for path in pd.read_csv(folder / "stimuli.csv")["image"]]
human = rs.RDM(np.loadtxt(folder / "human_it.csv", delimiter=","))

for untrained in (False, True):
    resnet = rs.extract("microsoft/resnet-50", images, untrained=untrained)
    print("UNTRAINED" if untrained else "TRAINED")
    print(rs.compare(resnet, human, "rsa"), end="\n\n")
