"""Three pairs of small networks that show what a raw score hides, and what a calibrated one does not say."""

import warnings
from typing import Any

import numpy as np

from repscope._chance.streams import Streams
from repscope._compute.pool import parallel_map
from repscope._questions.pair.ask import compare
from repscope._questions.pair.result import Comparison

WIDTHS = (16, 64, 256, 1024)
ROWS = 200
CASES = {
    "unrelated": "each network sees its own random noise. Raw grows with width, and so does chance.",
    "untrained": "both see the same digits. Above shuffled pairing, though nothing was learned.",
    "trained": "the same after training. A claim about learning must beat the untrained rows, not zero.",
}


def run_demo(seed: int = 0) -> list[tuple[str, int, Comparison]]:
    """The comparison of two independently initialised networks, for each case and width."""
    from sklearn.datasets import load_digits
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    streams = Streams.of(seed)
    images, digits = load_digits(return_X_y=True)
    images = (images - images.mean(axis=0)) / 16
    order = streams.child("split").generator().permutation(len(images))
    test, train = order[:ROWS], order[ROWS:]

    def features(task: tuple[int, int]) -> dict[str, np.ndarray]:
        """One network's hidden layer in each case."""
        width, generator = task[0], streams.child(task[0]).child(task[1]).generator()
        network: Any = MLPClassifier(
            (width,), learning_rate_init=0.01, max_iter=30, random_state=generator.integers(2**31)
        )
        network.fit(images[train], digits[train])
        pixels = images.shape[1]
        weights = generator.standard_normal((pixels, width)) * np.sqrt(2 / pixels)
        noise = generator.standard_normal((ROWS, max(WIDTHS)))
        return {
            "unrelated": np.maximum(0, noise @ generator.standard_normal((noise.shape[1], width))),
            "untrained": np.maximum(0, images[test] @ weights),
            "trained": np.maximum(0, images[test] @ network.coefs_[0] + network.intercepts_[0]),
        }

    tasks = [(width, copy) for width in WIDTHS for copy in (0, 1)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # thirty passes are enough for this
        hidden = dict(zip(tasks, parallel_map(features, tasks), strict=True))
    return [
        (
            case,
            width,
            compare(hidden[width, 0][case], hidden[width, 1][case], "cka", shuffle="free", rng=seed),
        )
        for case in CASES
        for width in WIDTHS
    ]
