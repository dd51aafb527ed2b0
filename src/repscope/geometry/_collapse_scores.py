"""The collapse measures: directly for the real labels, and in batches for shuffled ones."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.spatial.distance import pdist

from repscope._compute.columns import centre
from repscope._compute.pool import spans
from repscope.geometry._classes import Classes, class_means
from repscope.geometry._cloud import BLOCK, Cloud
from repscope.geometry._matrices import near_one

NAMES = ("nc1", "nc2", "nc3", "nc4", "cdnv")
NOTHING = 1e-12  # a distance between means that is rounding, as centred rows have length near 1


class Classifier(NamedTuple):
    weights: np.ndarray  # (classes, d), in the user's units
    bias: np.ndarray


def observe(
    layer: Cloud, classes: Classes, halves: np.ndarray, classifier: Classifier | None
) -> dict[str, float]:
    """Every figure for the real labels, in two passes. Accuracy is held out across `halves`."""
    codes, counts, count = classes.codes, classes.counts, len(classes.counts)
    cells = codes + count * halves
    sizes = np.bincount(cells, minlength=2 * count).reshape(2, count)
    parts = class_means(layer, cells[None], sizes.ravel().clip(min=1))[0].reshape(2, count, -1)
    means = (parts * sizes[..., None]).sum(axis=0) / counts[:, None]
    spread = means - means.mean(axis=0)
    duals = _duals(spread[None], layer.rounding)[0]
    centres = np.concatenate([means, *parts])
    offsets = np.where(np.append(counts, sizes) > 0, (centres**2).sum(axis=1) / 2, np.inf)

    if classifier is not None and layer.offset is not None:
        classifier = classifier._replace(bias=classifier.bias + classifier.weights @ layer.offset)

    projected, lengths = np.empty((2, layer.n))
    nearest, across, chosen = np.zeros((3, layer.n), np.int64)
    for rows, block in layer.blocks():
        closeness = (block @ centres.T - offsets).reshape(len(block), 3, count).argmax(axis=2)
        nearest[rows], across[rows] = closeness[:, 0], np.where(halves[rows], *closeness[:, 1:].T)
        if classifier is not None:
            logits = block @ classifier.weights.T + classifier.weights @ layer.mean
            chosen[rows] = (logits * layer.size + classifier.bias).argmax(axis=1)
        block -= means[codes[rows]]  # so that a tight collapse is not lost in a difference of squares
        lengths[rows], projected[rows] = _squares(block), _squares(block @ duals.T)

    norms, pairs = np.sqrt(_squares(spread)), np.triu_indices(count, 1)
    found = dict.fromkeys(("nc1", "nc2", "nc3", "nc4", "norm_spread", "angle_error"), math.nan)
    if norms.max() > NOTHING:
        gram = spread @ spread.T
        found["nc1"] = np.mean(np.bincount(codes, projected) / counts)
        found["nc2"], found["norm_spread"] = _from_simplex(gram[None])[0], norms.std() / norms.mean()
        if norms.min() > NOTHING:
            found["angle_error"] = np.abs((gram / np.outer(norms, norms))[pairs] + 1 / (count - 1)).mean()
        if classifier is not None:
            found["nc3"] = _apart(near_one(classifier.weights)[None], spread[None])[0]
            found["nc4"] = np.mean(chosen != nearest)
    variances = np.bincount(codes, lengths) / counts
    found["cdnv"] = _cdnv(variances[None], pdist(means, "sqeuclidean")[None])[0]
    found["accuracy"], found["held_out_accuracy"] = np.mean(nearest == codes), np.mean(across == codes)
    return {name: float(value) for name, value in found.items()}


class Relabelled:
    """The measures under other labellings. What does not depend on the labels is computed once."""

    def __init__(self, layer: Cloud, classes: Classes, refit: bool) -> None:
        self.layer = layer = layer.narrowed()
        self.classes, self.refit = classes, refit
        self.lengths = np.concatenate([_squares(block) for _, block in layer.blocks()])
        self.batch = max(1, min(50, 2**17 // (len(classes.counts) * layer.d), 2**20 // layer.n))
        if classes.balanced or refit:
            self.covariance = layer.scatter() / layer.n
        if refit:
            ridge = np.trace(self.covariance) / layer.d * np.eye(layer.d)
            self.inverse = solve(self.covariance + ridge, np.eye(layer.d), assume_a="pos")

    def scores(self, labellings: np.ndarray) -> np.ndarray:
        """A row of `NAMES` for each labelling. A measure with no value is infinite: the least collapsed."""
        layer, counts = self.layer, self.classes.counts
        means = class_means(layer, labellings, counts)
        spread = means - means.mean(axis=1, keepdims=True)
        duals, gram = _duals(spread, layer.rounding), spread @ spread.mT
        norms, (first, second) = _squares(spread), np.triu_indices(len(counts), 1)
        variances = np.array([np.bincount(codes, self.lengths) for codes in labellings]) / counts

        scores = np.zeros((len(NAMES), len(labellings)))
        if self.classes.balanced:  # all rows weigh the same, so one covariance serves every labelling
            total = (_times(duals, self.covariance) * duals).sum(axis=(1, 2))
        else:
            total = np.zeros(len(labellings))
            for rows, products in self._products(duals):
                total += (_squares(products).T / counts[labellings[:, rows]]).sum(axis=1) / len(counts)
        scores[0] = total - _squares(means @ duals.mT).mean(axis=1)
        scores[1] = _from_simplex(gram)
        if self.refit:
            scores[2:4] = self._refitted(means, spread)
        scores[:4, norms.max(axis=1) <= NOTHING**2] = np.inf
        distances = norms[:, first] + norms[:, second] - 2 * gram[:, first, second]
        scores[4] = _cdnv(variances - _squares(means), distances)
        return scores.T

    def _refitted(self, means: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """NC3 and NC4 of a ridge classifier that is fitted to each labelling."""
        weights = _times(spread, self.inverse)
        offsets = np.stack([(weights * (means - spread)).sum(axis=2), _squares(means) / 2], axis=1)
        differ = np.zeros(len(means))
        # Any rows that are chosen without the labels keep the test exact, and 2,000 settle a share.
        stride = math.ceil(self.layer.n / 2000)
        for _, products in self._products(np.stack([weights, means], axis=1), stride):
            products -= offsets.astype(products.dtype)
            choices = products.argmax(axis=3)
            differ += (choices[..., 0] != choices[..., 1]).sum(axis=0)
        return _apart(weights, spread), differ / len(range(0, self.layer.n, stride))

    def _products(self, vectors: np.ndarray, stride: int = 1) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of the centred rows' inner products with every vector, as (rows, ...)."""
        layer, values = self.layer, self.layer.values[::stride]
        # Only among few rows do labellings tie, and only ties need more digits than float32 has.
        dtype = np.float32 if layer.n >= 500 else np.float64
        flat = vectors.reshape(-1, layer.d).astype(dtype)
        for rows in spans(len(values), max(64, BLOCK // max(flat.shape))):
            block = centre(values[rows], layer.columns, layer.scale, dtype)
            yield rows, (block @ flat.T).reshape(len(block), *vectors.shape[:-1])


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("...j,...j->...", rows, rows)


def _times(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)


def _duals(spread: np.ndarray, rounding: float) -> np.ndarray:
    """The directions of each set of centred means, over their singular values: NC1's pseudo-inverse."""
    most = spread.shape[1] - 1  # centring leaves a last direction that is only rounding
    left, values, _ = np.linalg.svd(spread.mT, full_matrices=False)
    values = values[:, :most]
    floor = np.maximum(NOTHING, values[:, :1] * max(min(rounding, 1e-6), max(spread.shape[1:]) * 2.0**-52))
    return left.mT[:, :most] / np.where(values > floor, values, np.inf)[..., None]


def _apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between each pair of matrices, once both have norm 1."""
    units = [
        stack / np.linalg.norm(stack, axis=(1, 2), keepdims=True).clip(1e-300) for stack in (first, second)
    ]
    return np.linalg.norm(units[0] - units[1], axis=(1, 2))


def _from_simplex(grams: np.ndarray) -> np.ndarray:
    count = grams.shape[1]
    return _apart(grams, np.eye(count)[None] - 1 / count) if count > 2 else np.zeros(len(grams))


def _cdnv(variances: np.ndarray, distances: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(variances.shape[1], 1)
    ratios = np.full(distances.shape, np.inf)
    np.divide(variances[:, first] + variances[:, second], 2 * distances, ratios, where=distances > NOTHING**2)
    return ratios.mean(axis=1)
