"""Tables of layer pairs that stand for permuted ones, drawn from a law with the same moments."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from repscope._chance.streams import Streams
from repscope._compute.moments import Moments, lumps_of_sum
from repscope._compute.pool import parallel_map, spans

_BATCH_ENTRIES = 2**17
_UNEQUAL_SHARE = 0.25  # how far the kurtosis is taken from the least towards the most


@dataclass(frozen=True, eq=False, kw_only=True)
class Law:
    """Of the table of inner products under a random permutation. The first four have the table's shape.

    Its covariance is a sum of Kronecker products, whose roots for x and for y are `of_effects` and `of_rest`.
    """

    mean: np.ndarray
    deviation: np.ndarray
    skew: np.ndarray
    lumpiness: np.ndarray
    lumpiness_of_sum: float  # of all cells together
    of_effects: tuple[np.ndarray, np.ndarray]  # each of shape (kinds of effect, layers, factors)
    of_rest: tuple[np.ndarray, np.ndarray]  # each of shape (1, layers, factors)

    def fill(self, tables: np.ndarray, streams: Streams) -> None:
        """Gaussian tables with the covariance, each cell bent to its skew. Their mean is made exact."""
        batches = spans(len(tables), _BATCH_ENTRIES // self.mean.size)
        scale = np.divide(1, self.deviation, out=np.zeros(self.mean.shape), where=self.deviation > 0)
        spread = self._spread_of_stretch()

        def one(number: int) -> np.ndarray:
            part, generator = tables[batches[number]], streams.child(number).generator()
            gaussian = np.zeros(part.shape)
            for left, right in (self.of_effects, self.of_rest):
                noise = generator.standard_normal((len(part), left.shape[2], right.shape[2]))
                for x, y in zip(left, right, strict=True):
                    gaussian += x @ noise @ y.T
            stretch = np.exp(generator.standard_normal((len(part), 1, 1)) * spread - spread**2)
            part[:] = _skewed(gaussian * scale, self.skew) * stretch * self.deviation
            return part.sum(axis=0)

        total = np.sum(parallel_map(one, range(len(batches))), axis=0)
        tables += self.mean - total / len(tables)

    def _spread_of_stretch(self) -> np.ndarray:
        """Each table is stretched by a log-normal factor with a mean square of 1, for heavier tails.

        Those have two causes. A pairing in which long rows meet has larger scores in all cells. And Pearson's
        curve fits equal eigenvalues, which give the least kurtosis that a skew allows.
        """
        least = 1.5 * self.skew**2
        most = 12 * (self.skew**2 / 8) ** (2 / 3)  # for one large eigenvalue among many small ones
        missing = self.lumpiness + _UNEQUAL_SHARE * (most - least).clip(min=0)
        return np.sqrt(np.log1p(missing / (3 + least))) / 2


def law_of(xs: Sequence[Moments], ys: Sequence[Moments]) -> Law:
    n = xs[0].effects.shape[1]

    def products(field: str) -> np.ndarray:
        x, y = (np.array([getattr(each, field) for each in side]) for side in (xs, ys))
        return x @ y.T

    of_effects = _effects_root(xs) / np.sqrt(n - 1), _effects_root(ys)
    of_rest = _rest_root(xs) * np.sqrt(2 / (n * (n - 3))), _rest_root(ys)
    variance = np.zeros((len(xs), len(ys)))
    for x, y in (of_effects, of_rest):
        variance += np.einsum("uvi,uvj->ij", *(np.einsum("uif,vif->uvi", root, root) for root in (x, y)))
    divisor = np.where(variance > 0, variance, np.inf)
    of_sum = 0.0
    if variance.size > 1 and variance.any():
        summed = sum(np.sum((x.sum(axis=1).T @ y.sum(axis=1)) ** 2) for x, y in (of_effects, of_rest))
        of_sum = float(lumps_of_sum(xs) @ lumps_of_sum(ys) / summed**2)
    return Law(
        mean=products("mean"),
        deviation=np.sqrt(variance),
        skew=products("third") / divisor**1.5,
        lumpiness=products("lumps") / divisor**2,
        lumpiness_of_sum=of_sum,
        of_effects=of_effects,
        of_rest=of_rest,
    )


def _root(products: np.ndarray) -> np.ndarray:
    """The symmetric root, which unlike the eigenvectors does not jump with rounding."""
    lengths = np.sqrt(products.diagonal())
    units = np.where(lengths > 0, lengths, 1)
    values, vectors = np.linalg.eigh(products / np.outer(units, units))
    return lengths[:, None] * (vectors * np.sqrt(values.clip(min=0))) @ vectors.T


def _effects_root(side: Sequence[Moments]) -> np.ndarray:
    kinds, n = side[0].effects.shape
    products = np.zeros((kinds * len(side),) * 2)
    for rows in spans(n, _BATCH_ENTRIES // len(side)):
        effects = np.stack([each.effects[:, rows] for each in side], axis=1).reshape(len(products), -1)
        products += effects @ effects.T
    return _root(products).reshape(kinds, len(side), -1)


def _rest_root(side: Sequence[Moments]) -> np.ndarray:
    products = np.zeros((len(side),) * 2)
    for entries in spans(side[0].sketch.size, _BATCH_ENTRIES // len(side)):
        sketches = np.array([each.sketch.ravel()[entries] for each in side], np.float64)
        products += sketches @ sketches.T
    np.fill_diagonal(products, 1)  # also for a layer whose sketch is all 0
    return np.sqrt([[each.rest] for each in side]) * _root(products)[None]


def _skewed(gaussian: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Pearson's type III with this skew, by Wilson and Hilferty's cube, in a form that holds at 0 too."""
    sixth = skew / 6
    shifted = gaussian - sixth
    step = sixth * shifted
    return shifted * (1 + step * (1 + step / 3))
