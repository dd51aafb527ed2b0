"""Embed the same clips with an image model, averaged over frames, and with a video model.

    python examples/video.py DATA [--video-model MCG-NJU/videomae-base]

DATA holds clips.csv, with the columns id and video, and the clips that it names, such as those of
intel-iot-devkit/sample-videos (CC BY 4.0; the Intel IoT Developer Kit contributors).

Without --video-model the video model is a small VideoMAE with random weights, which needs no download.
What it shares with the image model then comes from the pixels, not from learning.
"""

import argparse
from pathlib import Path

import pandas as pd
from transformers import VideoMAEConfig, VideoMAEImageProcessor, VideoMAEModel

import repscope as rs

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path, help="the folder that holds clips.csv")
parser.add_argument("--video-model", help="the name or folder of a trained video model")
options = parser.parse_args()
table = pd.read_csv(options.data / "clips.csv", dtype=str)
clips = [options.data / path for path in table["video"]]

by_frames = rs.extract("facebook/dinov2-small", clips, ids=table["id"])
if options.video_model:
    by_clip = rs.extract(options.video_model, clips, ids=table["id"])
else:
    small = VideoMAEConfig(hidden_size=96, num_hidden_layers=4, num_attention_heads=3, intermediate_size=384)
    by_clip = rs.extract(
        VideoMAEModel(small), clips, ids=table["id"], processor=VideoMAEImageProcessor(), untrained=True
    )
print(by_frames, by_clip, rs.compare(by_frames, by_clip, "cka"), sep="\n")
