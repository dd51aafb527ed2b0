"""Does weight decay change what a small network learns by more than a new seed does?

    python examples/recipes.py [PICTURE.png]

Ten networks learn digits, five with weight decay and five without, each from a seed of its own. They are
compared on digits that none has seen. The digits ship with scikit-learn (UCI Optical Recognition of
Handwritten Digits; Alpaydin and Kaynak).
"""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

import repscope as rs

RECIPES = {"plain": 0.0, "decay": 0.3}

images, digits = load_digits(return_X_y=True)
seen, unseen, labels, answers = train_test_split(images / 16, digits, test_size=600, random_state=0)

models, conditions, accuracies = {}, [], []
for seed, recipe in enumerate(5 * ["plain"] + 5 * ["decay"]):
    network = MLPClassifier((64, 64, 64), alpha=RECIPES[recipe], max_iter=500, random_state=seed)
    accuracies.append(network.fit(seen, labels).score(unseen, answers))
    layers, features = {}, unseen
    for depth, (weights, bias) in enumerate(
        zip(network.coefs_[:-1], network.intercepts_[:-1], strict=True), 1
    ):
        layers[f"hidden{depth}"] = features = np.maximum(features @ weights + bias, 0)
    models[f"{recipe}-{seed}"] = layers
    conditions.append(recipe)

result = rs.compare_models(models, conditions=conditions)
print(f"Accuracy is {min(accuracies):.1%} to {max(accuracies):.1%}.", result, sep="\n\n")
result.plot().savefig(sys.argv[1] if len(sys.argv) > 1 else "recipes.png", dpi=80)
