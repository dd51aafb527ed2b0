"""Does a score rise with a number given per model? The unit that is permuted is the model."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from repscope._chance.calibration import pvalue
from repscope._chance.streams import Streams

DRAWS = 9_999


@dataclass(frozen=True)
class RankTrend:
    """Correlations are NaN where the numbers or the scores do not vary.

    Attributes:
        rho: Spearman's correlation over all models. Offsets between families count in it.
        rho_within: The correlation of ranks taken inside each family; `rho` if there is one family.
        pvalue: Two-sided, for `rho_within`, from permuting the models of each family.
        least_pvalue: What `pvalue` would be if the scores were in the very order of the numbers.
    """

    rho: float
    rho_within: float
    pvalue: float
    least_pvalue: float


def rank_trend(numbers: Any, scores: Any, families: Sequence[Hashable], rng: Any = 0) -> RankTrend:
    """Test for a trend inside families. Models of a family share an offset, so they never change family."""
    numbers, scores = np.asarray(numbers, dtype=np.float64), np.asarray(scores, dtype=np.float64)
    members = [np.flatnonzero([f == family for f in families]) for family in dict.fromkeys(families)]
    a, b = _ranks(numbers, members), _ranks(scores, members)
    stream, everyone = Streams.of(rng).child("trend"), [np.arange(len(numbers))]

    def test(ranks: np.ndarray) -> float:
        # Ranks are multiples of a half, so these sums are exact and ties need no tolerance.
        null = _shuffled_products(a, ranks, members, stream.generator())
        return float(pvalue(abs(a @ ranks), np.abs(null)))

    rho = _cosine(_ranks(numbers, everyone), _ranks(scores, everyone))
    return RankTrend(rho, _cosine(a, b), test(b), test(a))


def _ranks(values: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    ranks = np.empty(len(values))
    for rows in members:
        ranks[rows] = rankdata(values[rows]) - (len(rows) + 1) / 2
    return ranks


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    size = math.sqrt((a @ a) * (b @ b))
    return float(a @ b) / size if size else math.nan


def _shuffled_products(
    a: np.ndarray, b: np.ndarray, members: list[np.ndarray], generator: np.random.Generator
) -> np.ndarray:
    """`a @ b` under every other order inside the families, or under `DRAWS` random ones if there are more."""
    if math.prod(math.factorial(len(rows)) for rows in members) > DRAWS + 1:
        return np.sum(
            [generator.permuted(np.tile(b[rows], (DRAWS, 1)), axis=1) @ a[rows] for rows in members], axis=0
        )
    sums = np.zeros(1)
    for rows in members:
        sums = np.add.outer(sums, np.array(list(itertools.permutations(b[rows]))) @ a[rows]).ravel()
    return sums[1:]  # the first is the order observed
