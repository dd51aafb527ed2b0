"""Whether an estimate recovers known factors, up to a stated group of symmetries."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from repscope._data import align, as_features, label_codes
from repscope._data.checks import one_matrix
from repscope._errors import InputError, one_of
from repscope._progress import progress_bar
from repscope.geometry import _fits
from repscope.geometry._fits import Halves, Scorer
from repscope.geometry._result import Result, announced, figure
from repscope.geometry._sampling import ALPHA, draw_count, split_rows
from repscope.inference.calibration import pvalue
from repscope.inference.designs import check_shuffle, make_design
from repscope.inference.streams import Streams

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECOVERED = 0.9  # the least score that is called a recovery
ROTATIONS = 200
LEAST_ROWS = 4  # in each half


class _Group(NamedTuple):
    up_to: str
    score: str
    fit: Callable[..., Scorer]
    keeps_axes: bool  # if not, a rotation is one of the group's own symmetries
    on_ranks: bool = False


GROUPS = {
    "permutation": _Group("order, sign and scale", "MCC", _fits.correlations, True),
    "monotone": _Group("order and monotone maps", "Spearman MCC", _fits.correlations, True, True),
    "orthogonal": _Group("a rotation", "R²", _fits.rotation, False),
    "linear": _Group("a linear map", "R²", partial(_fits.regression, intercept=False), False),
    "affine": _Group("an affine map", "R²", partial(_fits.regression, intercept=True), False),
    "blocks": _Group("affine maps inside blocks", "matched R²", _fits.block_regression, True),
}


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Result):
    """A held-out score of an estimate against the true factors; 1 is perfect.

    Attributes:
        group: The symmetries that were allowed.
        score, scores: The score, and that of each true factor or block.
        pvalue, chance: Against shuffled rows, and their mean score. This shows only dependence.
        rotation_baseline: The mean score of the true factors themselves under a random rotation:
            what an estimate gets for having all the information on arbitrary axes.
        rotation_pvalue: The share of rotations that score as well. NaN if the group allows them.
        recovered: Whether the score is at least 0.9 and passes both tests at 0.05. None without
            permutations.
        matches: The estimate's column or block for each true one, or -1. None if nothing is matched.
        table: The held-out |correlation| or R² of every true factor or block (rows) with every
            estimated one. `off_diagonal` is the largest that is not a match.
    """

    group: str
    score: float
    scores: np.ndarray
    pvalue: float
    chance: float
    rotation_baseline: float
    rotation_pvalue: float
    recovered: bool | None
    matches: np.ndarray | None
    table: np.ndarray | None
    off_diagonal: float

    @property
    def verdict(self) -> str:
        group = GROUPS[self.group]
        if self.recovered is None:
            finding = "Not tested against shuffled rows"
        elif self.recovered:
            finding = f"Recovered up to {group.up_to}"
            finding += "" if group.keeps_axes else ", which says nothing of single factors"
        elif self.pvalue > ALPHA:
            finding = "No better than shuffled rows"
        elif self.rotation_pvalue > ALPHA:
            finding = "Related to the truth, but no closer to its axes than a random rotation"
        else:
            finding = f"Related to the truth, but short of recovery up to {group.up_to}"
        tested = (
            "" if self.recovered is None else f"shuffled {figure(self.chance)}, p = {figure(self.pvalue)}; "
        )
        return (
            f"{finding}. Held-out {group.score} {self.score:.3f} ({tested}a random rotation of the truth "
            f"scores {self.rotation_baseline:.3f})."
        )

    def plot(self) -> "Figure":
        """Each factor's score beside both baselines, and the table of pairs if there is one."""
        from repscope._plots.geometry import plot_recovery

        return plot_recovery(self, GROUPS[self.group].score)


def recovery(
    estimate: Any,
    truth: Any,
    group: str = "permutation",
    *,
    blocks: Any = None,
    estimate_blocks: Any = None,
    permutations: int = 200,
    groups: Any = None,
    shuffle: str | None = None,
    rng: Any = 0,
) -> Recovery:
    """Fit the allowed map on half the rows, and score it on the other half.

    Args:
        estimate, truth: (n, d) and (n, k) arrays.
        group: "permutation", "monotone", "orthogonal", "linear", "affine" or "blocks".
        blocks: For "blocks", the truth's: sizes as in (1, 2, 1), or lists of columns. Single columns
            by default.
        estimate_blocks: The estimate's, if they differ from those.
        permutations: Shuffles of the truth's rows; 0 for no test.
        groups, shuffle: For dependent rows, as in `rs.compare`. A sequence needs shuffle="shift", and
            is then cut in the middle. Groups stay whole in one half.
        rng: An int, a Generator, or None.
    """
    spec, draws, streams = GROUPS[one_of("group", group, GROUPS)], draw_count(permutations), Streams.of(rng)
    check_shuffle(groups is not None, shuffle)
    sides = {"estimate": as_features(estimate, "estimate"), "truth": as_features(truth, "truth")}
    rows, notes = align(sides)
    h, z = (one_matrix(side, name)[kept] for (name, side), kept in zip(sides.items(), rows, strict=True))
    units = (
        None
        if groups is None
        else label_codes(groups, "groups", sides["estimate"], rows[0], sides["truth"].ids)[0]
    )
    if shuffle == "shift" and units is None:
        test = np.arange(len(z)) >= len(z) // 2
    else:
        test = split_rows(np.zeros(len(z), np.int64), units, streams)
    _check(h, z, test, group)
    fit = spec.fit
    if group == "blocks":
        own = _blocks(blocks if estimate_blocks is None else estimate_blocks, h.shape[1], "estimate")
        fit = partial(fit, own=own, true=_blocks(blocks, z.shape[1], "truth"))
    elif blocks is not None or estimate_blocks is not None:
        raise InputError(f"Blocks were given, but group is {group!r}. Pass group='blocks'.")
    notes += _doubts(h, z, group, int(np.sum(~test)), independent=shuffle is None)

    # Squares of the values must neither overflow nor vanish, and only "orthogonal" sees a relative scale.
    h, z = h / np.abs(z if group == "orthogonal" else h).max(), z / np.abs(z).max()
    hs, zs = _halves(h, test, spec.on_ranks), _halves(z, test, spec.on_ranks)
    found = fit(hs)(zs)
    p = chance = rotation_p = math.nan
    if draws:
        halves_units = (None, None) if units is None else (units[~test], units[test])
        p, chance = _test(fit, hs, zs, draws, halves_units, shuffle, streams)
    rotated = list(_rotated(fit, spec, z, h.shape[1], test, streams))
    if spec.keeps_axes and len(found.scores) > 1:
        rotation_p = float(pvalue(found.score, np.array(rotated), 1e-12))
    off_diagonal = math.nan
    if found.table is not None and found.matches is not None and found.table.size > 1:
        off_diagonal = float(found.table[found.matches[:, None] != np.arange(found.table.shape[1])].max())
    result = Recovery(
        group=group,
        score=found.score,
        scores=found.scores,
        pvalue=p,
        chance=chance,
        rotation_baseline=float(np.mean(rotated)),
        rotation_pvalue=rotation_p,
        recovered=(found.score >= RECOVERED and p <= ALPHA and not rotation_p > ALPHA) if draws else None,
        matches=found.matches,
        table=found.table,
        off_diagonal=off_diagonal,
        notes=tuple(notes),
    )
    return announced(result)


def _check(h: np.ndarray, z: np.ndarray, test: np.ndarray, group: str) -> None:
    if min(test.sum(), (~test).sum()) < LEAST_ROWS:
        raise InputError(f"There are {len(z)} rows, but each half needs at least {LEAST_ROWS}.")
    if (still := np.flatnonzero((np.ptp(z[test], axis=0) == 0) | (np.ptp(z[~test], axis=0) == 0))).size:
        raise InputError(
            f"Column {still[0]} of truth is constant in one half of the rows, so it cannot be scored. Drop "
            "it."
        )
    if group == "orthogonal" and h.shape != z.shape:
        raise InputError(
            f"estimate has {h.shape[1]:,} columns and truth has {z.shape[1]:,}, but a rotation needs equal "
            "numbers. Use group='linear' or 'affine'."
        )


def _blocks(given: Any, width: int, side: str) -> _fits.Blocks:
    try:
        parts = [np.asarray(part) for part in ([1] * width if given is None else given)]
        if all(part.ndim == 0 and part > 0 for part in parts) and sum(parts) == width:
            parts = np.split(np.arange(width), np.cumsum(parts)[:-1])
        if all(part.dtype.kind in "iu" for part in parts) and sorted(np.concatenate(parts)) == [
            *range(width)
        ]:
            return parts
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The blocks of {side} are {given!r}, but must be sizes that add up to its {width} columns, or lists "
        "that name each column once."
    )


def _doubts(h: np.ndarray, z: np.ndarray, group: str, training: int, independent: bool) -> list[str]:
    notes = []
    if h.shape[1] < z.shape[1] and group in ("permutation", "monotone"):
        notes.append(
            f"estimate has {h.shape[1]} columns for {z.shape[1]} factors; the unmatched ones score 0."
        )
    if h.shape[1] > training / 2 and group in ("linear", "affine"):
        notes.append(
            f"{h.shape[1]:,} columns are fitted on {training:,} rows, so overfitting lowers the score."
        )
    if independent and _in_sequence(h) and _in_sequence(z):
        notes.append(
            "Rows depend on the row before in both inputs, so the score and the p-value may be too good. For "
            "a sequence pass shuffle='shift'."
        )
    return notes


def _in_sequence(matrix: np.ndarray) -> bool:
    """Whether the correlations between one row and the next are over four standard errors, on average."""
    columns = _fits.unit_columns(matrix[:, :32] / np.abs(matrix).max())
    return bool(len(columns) * np.sum((columns[1:].T @ columns[:-1]) ** 2) > 16 * columns.shape[1] ** 2)


def _halves(matrix: np.ndarray, test: np.ndarray, on_ranks: bool) -> Halves:
    train, held_out = matrix[~test], matrix[test]
    return (rankdata(train, axis=0), rankdata(held_out, axis=0)) if on_ranks else (train, held_out)


def _test(
    fit: Callable[[Halves], Scorer],
    h: Halves,
    z: Halves,
    draws: int,
    units: tuple[np.ndarray | None, np.ndarray | None],
    shuffle: str | None,
    streams: Streams,
) -> tuple[float, float]:
    """The p-value and the null's mean. The truth moves inside each half, and the map is fitted anew."""
    try:
        designs = [
            make_design(len(half), draws, ALPHA, streams, own, shuffle)
            for half, own in zip(z, units, strict=True)
        ]
    except InputError as error:
        raise InputError(f"In one half of the rows: {error}") from None
    if shuffle == "shift":
        draws = min(design.draws for design in designs)
    designs = [
        design.part(np.arange(design.n), streams.child(half), draws) for half, design in enumerate(designs)
    ]
    score = fit((h[0][designs[0].rows], h[1][designs[1].rows]))
    moves = [
        design.windows() if shuffle == "shift" else (order for (order,) in design.orders.batches(1))
        for design in designs
    ]
    scores = []
    with progress_bar("Shuffling rows", draws + 1) as advance:
        for train, test in zip(*moves, strict=True):
            scores.append(score((z[0][train], z[1][test])).score)
            advance(1)
    return float(pvalue(scores[0], np.array(scores[1:]), 1e-12, designs[0].denominator)), float(
        np.mean(scores[1:])
    )


def _rotated(
    fit: Callable[[Halves], Scorer],
    spec: _Group,
    z: np.ndarray,
    width: int,
    test: np.ndarray,
    streams: Streams,
) -> Iterator[float]:
    """The scores of the truth itself, seen along as many random axes as the estimate has columns."""
    generator, k, source = streams.child("rotations").generator(), z.shape[1], z
    if spec.keeps_axes:
        # The best of many axes is settled by far fewer rows than a wide estimate would make affordable.
        rows = generator.permutation(len(z))[: max(400, 20 * k, 50_000 // width)]
        z, test = z[rows], test[rows]
        source = _fits.unit_columns(z)
    else:
        width = min(width, k)
    truth = _halves(z, test, spec.on_ranks)
    for _ in range(ROTATIONS if spec.keeps_axes or width < k else 1):
        left, _, right = np.linalg.svd(generator.normal(size=(k, width)), full_matrices=False)
        yield fit(_halves(source @ (left @ right), test, spec.on_ranks))(truth).score
