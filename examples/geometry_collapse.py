"""Neural collapse emerges as a small network trains on digits, with squared loss and weight decay.

    python examples/geometry_collapse.py [PICTURE.png]

The digits ship with scikit-learn (UCI Optical Recognition of Handwritten Digits; Alpaydin and Kaynak).
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPRegressor

import repscope as rs

images, digits = load_digits(return_X_y=True)
rows = np.concatenate([np.flatnonzero(digits == digit)[:170] for digit in range(10)])
images, digits, unseen = images[rows] / 16, digits[rows], np.arange(1700) % 170 >= 100
orders = np.random.RandomState(0)  # a plain seed would repeat one order in every epoch
network = MLPRegressor(
    hidden_layer_sizes=(128, 128, 64),
    alpha=0.05,
    batch_size=100,
    learning_rate_init=0.002,
    random_state=orders,
)

epochs, results = [1, 2, 4, 8, 16, 32, 64, 128, 256], []
for epoch in range(1, epochs[-1] + 1):
    network.partial_fit(images[~unseen], np.eye(10)[digits[~unseen]])
    if epoch in epochs:
        features = images
        for weights, bias in zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True):
            features = np.maximum(features @ weights + bias, 0)
        head = network.coefs_[-1].T, network.intercepts_[-1]
        results.append(rs.geometry.collapse(features, digits, *head, held_out=unseen))
print(results[0], results[-1], sep="\n\n")

figure = Figure(figsize=(10, 2.9), layout="constrained")
for axes, name in zip(figure.subplots(1, 5), ("nc1", "nc2", "nc3", "nc4", "cdnv"), strict=True):
    axes.plot(epochs, [getattr(r, name) for r in results], ".-", color="#0072B2", label="training rows")
    axes.plot(epochs, [getattr(r.unseen, name) for r in results], ".-", color="#E69F00", label="unseen rows")
    axes.plot(epochs, [r.chance[name] for r in results], "--", color="grey", label="shuffled labels")
    axes.set(xlabel="Epoch", title=name.upper(), xscale="log")
    axes.set(**({"yscale": "log"} if name in ("nc1", "cdnv") else {"ylim": (0, None)}))
figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "geometry-collapse.png", dpi=100)
