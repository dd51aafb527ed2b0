"""Independent component analysis, with a test of which factors independence identifies."""

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import polar
from scipy.stats import t as student

from repscope._base import Fix, InputError, Note, whole_number
from repscope._chance.multiple import holm
from repscope._chance.streams import Streams
from repscope._data import Features, as_features
from repscope._data.checks import one_matrix
from repscope._show.notebook import frame
from repscope._show.result import Result, announced
from repscope.geometry._dependence import own_units
from repscope.geometry._matrices import centred_like, unit_exponents
from repscope.geometry._sampling import ALPHA

if TYPE_CHECKING:
    from pandas import DataFrame

_STRETCHES = 40  # of adjacent rows. Every other one is held out, and each of those is one observation
_ROWS_PER_FACTOR = 10
_COMMON = 10  # times the median count of a row; items are repeated more evenly
_SAME_FACTOR = 0.9  # the correlation between its two fits
_DEPENDENCE_LEVEL = 0.01
_MOST_COVARIANCE = 0.01  # of two factors' sizes; for Gaussian factors it would be a correlation of 0.1
_SQUARE = 0.3029  # the slope of log cosh y against y², for a standard normal y


@dataclass(frozen=True, eq=False, repr=False)
class IndependentFactors(Result):
    """A linear map from observations to factors. The best determined come first.

    Attributes:
        identified: For each factor, whether it is known up to sign, order and scale. That takes a p-value of
            at most 0.05, and no dependence on another factor. The others may be any mixture of each other.
        pvalues: For each factor, that of the test that it and some other factor look the same however
            they are rotated. They are adjusted for the number of factors.
        mean, unmixing: `transform(x)` is `(x - mean) @ unmixing`.
    """

    identified: tuple[bool, ...]
    pvalues: np.ndarray
    mean: np.ndarray
    unmixing: np.ndarray

    def transform(self, x: Any) -> np.ndarray:
        """The factors of (n, d) observations, with variance 1."""
        return centred_like(x, self.mean) @ self.unmixing

    def to_frame(self) -> "DataFrame":
        """One row per factor."""
        columns = {"factor": np.arange(len(self.pvalues)), "pvalue": self.pvalues}
        return frame(columns | {"identified": self.identified})

    def _verdict(self) -> str:
        count, total = sum(self.identified), len(self.identified)
        text = f"Identified up to sign and order, if the mixing is linear: {count} of {total} factors."
        if count == total:
            return text
        return f"{text} These rows do not fix the others; Gaussian ones are known only up to a rotation."


def independent_factors(
    x: Any, factors: int | None = None, *, groups: Any = None, rng: Any = 0
) -> IndependentFactors:
    """Unmix x by scikit-learn's FastICA, and test which factors are identified.

    ICA finds non-Gaussian directions in any sample, so it is fitted on half the rows and tested on the
    rest. The halves are alternate stretches of rows, which suits a series whose memory is far shorter than
    a fortieth of it. The factors are then refined on all rows.

    Args:
        x: (n, d) observations, as a linear mixture of independent factors.
        factors: How many leading principal components to unmix. By default all that x has.
        groups: One label per row, where rows depend on each other. Groups stay whole, as stored groups and
            repeated items do.
        rng: An int, a Generator, or None.
    """
    features, seed = as_features(x, "x"), Streams.of(rng).child("ica").seed() % 2**32
    values = one_matrix(features, "x")
    (stored,) = features.stored.values()
    stretches = _stretches(features, groups)
    mean, whitening = _whitening(values, stored.rounding, factors)
    white = (values - mean) @ whitening

    rotation = _rotation(white[stretches % 2 == 0], seed, None)
    pvalues = holm(_axis_pvalues(white @ rotation, stretches))

    refined = _rotation(white, seed, rotation)
    dependent = _dependent(white @ refined, stretches)
    is_same = np.abs(np.sum(refined * rotation, axis=0)) >= _SAME_FACTOR
    identified = (pvalues <= ALPHA) & is_same & ~dependent
    order = np.lexsort((pvalues, ~identified))
    text = (
        f"{dependent.sum()} of the {len(order)} factors depend on each other, so x is no linear "
        "mixture of independent ones, or ICA has not found them. They are not called identified."
    )
    notes = (Note("factors-dependent", text),) if dependent.any() else ()
    unmixing = whitening @ refined[:, order]
    return announced(
        IndependentFactors(tuple(identified[order].tolist()), pvalues[order], mean, unmixing, notes=notes)
    )


def _stretches(features: Features, groups: Any) -> np.ndarray:
    """The stretch of each row. A group lies in that of its first row."""
    units = own_units(features, groups)
    if units is not None and groups is None and features.groups is None:
        sizes = np.bincount(units)
        if sizes.max() > max(features.n / _STRETCHES, _COMMON * np.median(sizes)):
            units = None  # no item, but the point where sparse factors rest
    kind, units = ("rows", np.arange(features.n)) if units is None else ("groups", units)
    if (count := units.max() + 1) < _STRETCHES:
        raise InputError(f"There are {count} {kind}, but the test needs at least {_STRETCHES}.")
    places = np.unique(units, return_index=True)[1].argsort().argsort()
    return places[units] * _STRETCHES // count


def _whitening(values: np.ndarray, rounding: float, factors: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The mean row, and the map from the centred rows to principal components of variance 1."""
    n = len(values)
    # Where all components are kept, each column gets its own unit, so that none is lost to its size.
    exponents = unit_exponents(values, axis=0 if factors is None else None)
    scaled = np.ldexp(values, -exponents)
    centre = scaled[0] + (scaled - scaled[0]).mean(axis=0)  # exact for a constant column
    _, spread, axes = np.linalg.svd((scaled - centre) / math.sqrt(n), full_matrices=False)
    sizes = np.sqrt(np.mean(scaled**2, axis=0))
    noise = max(rounding * np.max(sizes), spread[0] * max(values.shape) * 2.0**-52)
    rank = max(1, int(np.sum(spread > noise)))
    count = rank if factors is None else whole_number("factors", factors)
    if count > (most := min(rank, n // _ROWS_PER_FACTOR)):
        raise InputError(
            f"x has {n:,} rows that span {rank:,} dimensions, and each factor needs {_ROWS_PER_FACTOR} rows, "
            f"so {count:,} cannot be found. Unmix the leading components, with {Fix(factors=most)} or fewer."
        )
    return np.ldexp(centre, exponents), np.ldexp(axes[:count] / spread[:count, None], -exponents).T


def _rotation(white: np.ndarray, seed: int, start: np.ndarray | None) -> np.ndarray:
    """The factors' axes, as columns."""
    from sklearn.decomposition import FastICA  # slow to import
    from sklearn.exceptions import ConvergenceWarning

    ica = FastICA(whiten=False, tol=1e-6, w_init=None if start is None else start.T, random_state=seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Gaussian factors never settle
        return ica.fit(polar(white - white.mean(axis=0))[0] * math.sqrt(len(white))).components_.T


def _axis_pvalues(factors: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """For each factor, the largest p-value over the others that the pair looks the same at every angle.

    A pair of Gaussians does. One Gaussian among others is fixed by them. There are two ways to differ from
    that, each with two signs, and the training half chooses which to test.
    """
    count = factors.shape[1]
    members = (stretches == np.arange(_STRETCHES)[:, None]).astype(np.float64)
    shapes, pvalues = members @ _shape(factors), np.zeros((count, count))
    for i in range(count - 1):
        first, rest = factors[:, i, None], factors[:, i + 1 :]
        turned = members @ (_shape((first + rest) / math.sqrt(2)) + _shape((first - rest) / math.sqrt(2)))
        unlike_turned = shapes[:, i, None] + shapes[:, i + 1 :] - turned
        unlike_each_other = shapes[:, i, None] - shapes[:, i + 1 :]
        ways = np.stack([unlike_turned, -unlike_turned, unlike_each_other, -unlike_each_other], axis=1)
        chosen = _above_zero(ways[::2]).argmin(axis=0)
        pvalues[i, i + 1 :] = np.choose(chosen, _above_zero(ways[1::2]))
    return np.maximum(pvalues, pvalues.T).max(axis=1)


def _shape(y: np.ndarray) -> np.ndarray:
    """FastICA's log cosh, less the square by which it would also follow a Gaussian's variance."""
    return np.logaddexp(y, -y) - _SQUARE * y**2


def _dependent(factors: np.ndarray, stretches: np.ndarray) -> np.ndarray:
    """Which factors have a size that surely goes with that of another, by more than a rough fit explains."""
    sizes = np.tanh(factors) ** 2
    sizes -= sizes.mean(axis=0)
    parts = (sizes[stretches == each] for each in range(_STRETCHES))
    shares = np.array([part.T @ part / len(sizes) for part in parts])
    covariances = shares.sum(axis=0)
    is_sure = _above_zero(shares * np.sign(covariances)) <= _DEPENDENCE_LEVEL / covariances.size
    pairs = is_sure & (np.abs(covariances) > _MOST_COVARIANCE)
    np.fill_diagonal(pairs, False)
    return pairs.any(axis=1)


def _above_zero(sums: np.ndarray) -> np.ndarray:
    """The p-values of one-sided t-tests along the first axis."""
    error = sums.std(axis=0, ddof=1) / math.sqrt(len(sums))
    return student.sf(sums.mean(axis=0) / error.clip(min=1e-100), len(sums) - 1)
