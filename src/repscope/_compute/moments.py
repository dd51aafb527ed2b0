"""What the law of `sum(A * B[p][:, p])` under random permutations needs to know of each matrix.

A symmetric matrix is the sum of three parts that permutations never mix: the means of its diagonal and of its
other entries; one effect of each row, on the diagonal and off it; and the U-centred rest. The first gives
the mean of the law and the others its variance, both exactly (Kazi-Aoual et al. 1995). The higher moments
are the leading terms for large n.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from repscope._compute.jit import readonly, summing_kernel
from repscope._compute.pairwise import norm

_SAMPLED_ROWS = 2048  # that stand for a matrix which is never formed
_SKETCH_ENTRIES, _FEWEST_SKETCH_ROWS = 2**17, 128
_PROBE_ENTRIES, _FEWEST_PROBES = 2**16, 32


class Moments(NamedTuple):
    """Of one matrix. For `mean`, `third` and `lumps`, the law's value is the inner product of A's and B's.

    Attributes:
        effects: The rows' effects, shape (kinds of effect, n).
        rest: The squared norm of the U-centred rest.
        sketch: Some rows of the rest, at length 1. Sketches correlate about as their matrices do.
        third: For the third central moment.
        lumps: For the part of the fourth moment that comes from single rows and entries. Unless it is small
            beside the squared variance, the law is a few spikes, and no smooth curve fits it.
    """

    mean: np.ndarray
    effects: np.ndarray
    rest: float
    sketch: np.ndarray
    third: np.ndarray
    lumps: np.ndarray


class _Rest(NamedTuple):
    """Sums over the U-centred rest R, with w the squared length of each of its rows and v the effects."""

    squares: float
    sketch: np.ndarray
    triangles: float  # the trace of R³
    cubes: float
    fourths: float
    unevenness: float  # the squared deviations of w
    with_lengths: np.ndarray  # v w
    with_effects: np.ndarray  # v R v′


@summing_kernel
def _take_rest(matrix: np.ndarray, halves: np.ndarray, rest: np.ndarray, sums: np.ndarray) -> None:
    """Fill `rest`, and `sums` with the second, third and fourth powers of each of its rows."""
    for i in range(len(matrix)):
        source, row, own = matrix[i], rest[i], halves[i]
        for j in range(len(row)):
            row[j] = np.float64(source[j]) - (own + halves[j])
        row[i] = 0
        second = third = fourth = 0.0
        for j in range(len(row)):
            value = np.float64(row[j])
            square = value * value
            second += square
            third += square * value
            fourth += square * square
        sums[0, i], sums[1, i], sums[2, i] = second, third, fourth


def _row_effects(matrix: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean off the diagonal, and r such that an entry there is that mean + rᵢ + rⱼ + the rest."""
    n = len(matrix)
    sums = matrix.sum(axis=1, dtype=np.float64) - matrix.diagonal()
    return float(sums.mean()) / (n - 1), (sums - sums.mean()) / (n - 2)


def _rest_of(matrix: np.ndarray, mean: float, rows: np.ndarray, effects: np.ndarray) -> _Rest:
    n = len(matrix)
    rest, sums = np.empty((n, n), np.float32), np.empty((3, n))
    _take_rest(readonly(matrix), rows + mean / 2, rest, sums)
    lengths = sums[0]
    sketch = rest[_some_rows(n, max(_FEWEST_SKETCH_ROWS, _SKETCH_ENTRIES // n))]
    probes = sketch[: max(_FEWEST_PROBES, _PROBE_ENTRIES // n)]
    products = np.concatenate([probes, effects], dtype=np.float32) @ rest
    # The trace of R³ over that of R², from the same few rows. That is exact if one direction dominates.
    probed = norm(probes) ** 2
    leading = float(np.sum(products[: len(probes)] * probes, dtype=np.float64)) / probed if probed else 0.0
    sketch /= norm(sketch) or 1
    return _Rest(
        squares=float(lengths.sum()),
        sketch=sketch,
        triangles=leading * float(lengths.sum()),
        cubes=float(sums[1].sum()),
        fourths=float(sums[2].sum()),
        unevenness=n * float(lengths.var()),
        with_lengths=effects @ lengths,
        with_effects=products[len(probes) :] @ effects.T,
    )


def _assembled(mean: np.ndarray, effects: np.ndarray, rest: _Rest) -> Moments:
    n = effects.shape[1]
    third = [
        np.sqrt(8 / n**3) * rest.triangles,
        2 / n * rest.cubes,
        *np.sqrt(12) / n * rest.with_lengths,
        *np.sqrt(6) / n * rest.with_effects.ravel(),
        *np.ravel([(effects * each) @ effects.T for each in effects]) / np.sqrt(n),
    ]
    lumps = _lumps(effects, rest.unevenness, rest.fourths)
    return Moments(mean, effects, rest.squares, rest.sketch, np.array(third), lumps)


def _lumps(effects: np.ndarray, unevenness: float, fourths: float) -> np.ndarray:
    n, squares = effects.shape[1], np.einsum("ui,ui->i", effects, effects)
    return np.array(
        [squares @ squares / np.sqrt(n), np.sqrt(48 / n**3) * unevenness, np.sqrt(8) / n * fourths]
    )


def lumps_of_sum(matrices: Sequence[Moments]) -> np.ndarray:
    """`lumps` for the sum of some matrices, in which shared spikes stand out more than in any one."""
    effects, rest = np.zeros(matrices[0].effects.shape), np.zeros(matrices[0].sketch.shape, np.float32)
    for each in matrices:
        effects += each.effects
        rest += np.float32(np.sqrt(each.rest)) * each.sketch
    n, squares = len(effects[0]), np.square(rest, dtype=np.float64)
    lengths = squares.sum(axis=0)
    unevenness = float(lengths.var()) * len(lengths) ** 2 / n
    return _lumps(effects, unevenness, float(np.vdot(squares, squares)) * squares.size / n**2)


def of_matrix(matrix: np.ndarray) -> Moments:
    n, diagonal = len(matrix), matrix.diagonal().astype(np.float64)
    mean, rows = _row_effects(matrix)
    effects = np.array([diagonal - diagonal.mean(), np.sqrt(2 * (n - 2)) * rows])
    means = np.array([np.sqrt(n) * diagonal.mean(), np.sqrt(n * (n - 1)) * mean])
    return _assembled(means, effects, _rest_of(matrix, mean, rows, effects))


def sampled_rows(n: int) -> np.ndarray:
    return _some_rows(n, _SAMPLED_ROWS)


def _some_rows(n: int, count: int) -> np.ndarray:
    """In random order. They are the same for all layers, and for any seed, so that a study can keep them."""
    return np.random.default_rng(0).choice(n, min(n, count), replace=False)


def of_centred_gram(diagonal: np.ndarray, squared_norm: float, sample: np.ndarray, whole: bool) -> Moments:
    """Of a centred Gram matrix, or unless `whole` of its U-centred rest alone, without that matrix.

    `sample` is its float32 submatrix at `sampled_rows`, which gives the shape of the rest.
    """
    n, m, level = len(diagonal), len(sample), float(diagonal.mean())
    means = np.array([level * n / np.sqrt(n - 1)])
    effects = (diagonal - level)[None] * np.sqrt(n / (n - 2))
    squares = max(0.0, squared_norm - float(means @ means) - float(np.vdot(effects, effects)))
    if not whole:
        means, effects = 0 * means, 0 * effects
    found = _rest_of(sample, *_row_effects(sample), effects[:, sampled_rows(n)])
    if m == n:
        return _assembled(means, effects, found)

    # Each sum is taken to the size of the whole. The sample's entries are `gain` times too small for that.
    rows, entries = n / m, n * (n - 1) / (m * (m - 1))
    gain = np.sqrt(squares / (found.squares * entries)) if found.squares else 0.0
    # Long rows may have missed the sample. They show in the diagonal, or as squares that the sample lacks.
    missed = max(0.0, squares - 2 * found.squares * entries)
    unevenness = max(
        found.unevenness * gain**4 * rows**3, squares**2 / n * float(diagonal.var()) / level**2, missed**2 / 4
    )
    rest = _Rest(
        squares=squares,
        sketch=found.sketch,
        triangles=found.triangles * (gain * rows) ** 3,
        cubes=found.cubes * gain**3 * entries,
        fourths=max(found.fourths * gain**4 * entries, missed**2 / 2),
        unevenness=unevenness,
        with_lengths=found.with_lengths * gain**2 * entries,
        with_effects=found.with_effects * gain * entries,
    )
    return _assembled(means, effects, rest)
