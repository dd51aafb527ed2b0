"""The raw score that chance alone gives, before there is any data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from repscope import metrics as all_metrics
from repscope._base import InputError, in_context, whole_number
from repscope._chance.chance import Chance
from repscope._compute.memory import size_text
from repscope._data.checks import refuse_few_rows
from repscope._questions.pair.ask import OneMetric, compare_all
from repscope._scoring import Options
from repscope.metrics._base import Workload

Pair = tuple[int, int]

# Below these the laws of the maximum, which are for many rows and columns, give way to simulation.
_FEWEST_ROWS, _FEWEST_COLUMNS = 32, 8
_LARGEST_SIMULATION = 2**30  # bytes of features


class _Law(NamedTuple):
    """One layer pair's score, for unrelated Gaussian features. A `deviation` of None is not known."""

    mean: float
    deviation: float | None = None
    skew: float = 0.0


def expected_chance(metric: OneMetric, n: int, widths: int | Pair, layers: int | Pair = (1, 1)) -> float:
    """The raw score to expect of unrelated Gaussian features: that of the best pair, if there are layers.

    For one pair of layers it is exact for `cka-unbiased`, `mknn`, `jaccard` and `rsa` (other than
    its two cosines), and for `cka` it neglects terms of order 1/n². The maximum over layers is an
    approximation for `cka`, `cka-unbiased` and `mknn`. All else is simulated, with a fixed seed, which
    takes about as long as `compare` with 19 permutations.

    Real layers have correlated columns, and so a lower chance of CKA: give their participation ratios as
    `widths`. They also resemble each other, which lowers the maximum.

    Args:
        metric: As in `compare`, such as "mknn:k=20".
        n: The number of rows.
        widths: The number of columns of x and of y, or one number for both.
        layers: The number of layers of x and of y, or one number for both.

    Raises:
        InputError: If the metric does not suit these sizes, or if they are too large to simulate.
    """
    chosen = all_metrics.get(metric)
    n, widths, layers = whole_number("n", n), one_or_two("widths", widths), one_or_two("layers", layers)
    refuse_few_rows(n)
    workload = Workload(n=n, widths_x=widths[:1], widths_y=widths[1:], draws=0, precomputed=False)
    chosen.engine(workload)  # refuses a k that is too large
    form = _LAWS.get(type(chosen))  # not for a subclass, which may score otherwise
    law = None if form is None else form(chosen._for_rows(n), n, widths, layers)
    if law is not None and layers == (1, 1):
        return float(law.mean)
    if law is None or law.deviation is None or n < _FEWEST_ROWS or min(widths) < _FEWEST_COLUMNS:
        return _simulated(chosen, n, widths, layers)
    return float(min(1.0, law.mean + law.deviation * _standard_maximum(layers[0] * layers[1], law.skew)))


def one_or_two(option: str, value: Any) -> Pair:
    """A size of x and of y, from two whole numbers or from one for both."""
    values = tuple(value) if isinstance(value, tuple | list) or np.ndim(value) == 1 else (value, value)
    if len(values) != 2:
        raise InputError(f"{option} is {value!r}, but must be one number, or two: that of x and that of y.")
    return whole_number(option, values[0]), whole_number(option, values[1])


def _standard_maximum(count: int, skew: float) -> float:
    """The mean maximum of independent gamma variables with mean 0, variance 1 and this skew."""
    shares = (np.arange(4096) + 0.5) / 4096  # quantiles of the maximum
    return float(stats.pearson3.isf(-np.expm1(np.log(shares) / count), skew).mean())


def _cka(metric: Any, n: int, widths: Pair, layers: Pair) -> _Law:
    m = n - 1
    # Each side's participation ratio over m. The mean of its inverse is exact for a Wishart matrix.
    a, b = ((m * d + 2) / (m + d + 1) / m for d in widths)
    # A random rotation of one Gram matrix against the other, plus the scatter of each layer's own ratio,
    # which moves a whole row or column of the table and so matters only if there are several.
    variance = 2 * (1 - a) * (1 - b) / ((m - 1) * (m + 2))
    own = sum(a * b * ((1 - c) / m) ** 2 * (1 - 1 / count) for c, count in zip((a, b), layers, strict=True))
    return _Law(math.sqrt(a * b), math.sqrt(variance + own), _chi_square_skew(widths))


def _unbiased_cka(metric: Any, n: int, widths: Pair, layers: Pair) -> _Law:
    # The cosine of two vectors in the n(n - 3)/2 dimensions that U-centring leaves.
    return _Law(0.0, math.sqrt(2 / (n * (n - 3))), _chi_square_skew(widths))


def _chi_square_skew(widths: Pair) -> float:
    return math.sqrt(8 / (widths[0] * widths[1]))


def _mknn(metric: Any, n: int, widths: Pair, layers: Pair) -> _Law:
    k, p = metric.k, metric.k / (n - 1)
    if metric.distance != "cosine" or 4 * k > n:  # hubs, or lists so long that they are no longer local
        return _Law(p)
    # Neighbours are mostly mutual, so shared ones come in twos. This share is that of many dimensions.
    mutual = 1 - math.sqrt(1 - p) * math.exp(
        math.lgamma(2 * k + 1) - 2 * math.lgamma(k + 1) - k * math.log(4)
    )
    twos = ((mutual - p) / (1 - p)) ** 2
    variance = n * k**2 * (1 - p) ** 2 / (n - 2) * (1 + twos)  # of the count of all shared neighbours
    skew = (1 - 2 * p) ** 2 * (1 + 3 * twos) / (1 + twos) / math.sqrt(variance)
    return _Law(p, math.sqrt(variance) / (n * k), skew)


def _jaccard(metric: Any, n: int, widths: Pair, layers: Pair) -> _Law:
    shared = np.arange(metric.k + 1)
    return _Law(stats.hypergeom.pmf(shared, n - 1, metric.k, metric.k) @ metric.credit(shared))


def _rsa(metric: Any, n: int, widths: Pair, layers: Pair) -> _Law | None:
    # With one column, correlation distances do not exist: the simulation then says so.
    return _Law(0.0) if metric._has_zero_chance and min(widths) > 1 else None


_LAWS: dict[type, Callable[[Any, int, Pair, Pair], _Law | None]] = {
    all_metrics.CKA: _cka,
    all_metrics.UnbiasedCKA: _unbiased_cka,
    all_metrics.MutualKNN: _mknn,
    all_metrics.Jaccard: _jaccard,
    all_metrics.RSA: _rsa,
}


def _simulated(metric: all_metrics.Metric, n: int, widths: Pair, layers: Pair) -> float:
    size = 4 * n * (widths[0] * layers[0] + widths[1] * layers[1])
    if size > _LARGEST_SIMULATION:
        raise InputError(
            f"{metric} has no closed form for these sizes, and simulating it would take {size_text(size)} of "
            f"features, above the limit of {size_text(_LARGEST_SIMULATION)}. Use fewer rows or layers, or "
            "plan with cka, cka-unbiased or mknn."
        )
    generator, chances = np.random.default_rng(0), []
    # Small problems are both the noisiest and the cheapest, so they are repeated most.
    for _ in range(int(np.clip(2**22 // max(size, 4 * n * n), 1, 50))):
        x, y = (
            list(generator.standard_normal((count, n, width), dtype=np.float32))
            for count, width in zip(layers, widths, strict=True)
        )
        with in_context(f"There is no chance level of {metric} for such Gaussian features. "):
            chances.append(compare_all(x, y, [metric], Options(chance=Chance(19, rng=generator)))[0].chance)
    return float(np.mean(chances))
