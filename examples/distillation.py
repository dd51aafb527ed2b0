"""Distil a network on digits into a smaller one, with CKA between their last hidden layers as the loss.

    python examples/distillation.py [--seed N]

The student never sees a label. The digits ship with scikit-learn (UCI Optical Recognition of Handwritten
Digits; Alpaydin and Kaynak). It needs torch.
"""

import argparse

import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from torch import nn

import repscope as rs

TRAINING_ROWS, BATCH, EPOCHS = 1280, 128, 30

parser = argparse.ArgumentParser(description="Distil a small network with CKA as the loss.")
parser.add_argument("--seed", type=int, default=0)
torch.manual_seed(parser.parse_args().seed)

pixels, labels = load_digits(return_X_y=True)
images, digits = torch.tensor(pixels / 16, dtype=torch.float32), torch.tensor(labels)
order = torch.randperm(len(images))
seen, held_out = order[:TRAINING_ROWS], order[TRAINING_ROWS:]


def batches() -> list[torch.Tensor]:
    return [rows for _ in range(EPOCHS) for rows in seen[torch.randperm(len(seen))].split(BATCH)]


teacher = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
classifier = nn.Sequential(teacher, nn.Linear(128, 10))
optimiser = torch.optim.Adam(classifier.parameters(), lr=0.01)
for rows in batches():
    optimiser.zero_grad()
    nn.functional.cross_entropy(classifier(images[rows]), digits[rows]).backward()
    optimiser.step()
teacher.requires_grad_(False)

student = nn.Sequential(nn.Linear(64, 24), nn.ReLU(), nn.Linear(24, 12))


@torch.no_grad()
def measure(when: str) -> tuple[float, float]:
    """The student's CKA with the teacher, and the accuracy of a linear probe on it, for held-out rows."""
    running = rs.torch.RunningCKA()
    for rows in held_out.split(BATCH):
        running.update(student(images[rows]), teacher(images[rows]))
    score, features = float(running.compute()), student(images).numpy()
    probe = RidgeClassifier(alpha=1e-3).fit(features[seen], labels[seen])
    accuracy = probe.score(features[held_out], labels[held_out])
    print(f"{when}: held-out CKA with the teacher {score:.2f}, probe accuracy {accuracy:.2f}")
    return score, accuracy


before = measure("Before")
optimiser = torch.optim.Adam(student.parameters(), lr=0.01)
for rows in batches():
    optimiser.zero_grad()
    loss = 1 - rs.torch.cka(student(images[rows]), teacher(images[rows]))
    loss.backward()
    optimiser.step()
after = measure("After")
