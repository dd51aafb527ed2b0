"""Whether an estimate recovers known factors, up to a stated group of symmetries."""

import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import Fix, InputError, Note, one_of
from repscope._chance.calibration import pvalue
from repscope._chance.chance import check_shuffle
from repscope._chance.streams import Streams
from repscope._data import Features, align, as_features, label_codes
from repscope._data.checks import one_matrix
from repscope._data.groups import stored_groups
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result, announced
from repscope._show.text import figure
from repscope.geometry import _fits
from repscope.geometry._dependence import AS_FREE, BY_GROUPS, Units, find_units
from repscope.geometry._fits import GROUPS
from repscope.geometry._matrices import near_one, unit_exponents
from repscope.geometry._recovery_chance import halves, rotated_scores, shuffled_test
from repscope.geometry._sampling import ALPHA, draw_count, split_rows

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

RECOVERED = 0.9  # the least score that is called a recovery
LEAST_ROWS = 4  # in each half
_MOST_LOAD = 0.5  # at which fitting doubles the error of the best map


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Drawn, Result):
    """A held-out score of an estimate against the true factors; 1 is perfect.

    The panels of `plot()` are the "scores" beside both baselines, and the "table" if there is one.

    Attributes:
        group: The symmetries that were allowed.
        score, scores: The score, and that of each true factor or block.
        pvalue, chance: Against shuffled rows, and their mean score. This shows only dependence.
        rotation_baseline: The mean score of the true factors themselves under a random rotation:
            what an estimate gets for having all the information on arbitrary axes.
        rotation_pvalue: The share of rotations that score as well. NaN if the group allows them.
        recovered: Whether the score is at least 0.9 and passes both tests at 0.05. None without
            permutations, and where the rows are too few for the best map to have shown itself.
        at_least: Whether the map has so many columns for its rows that the score is a lower bound.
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
    at_least: bool

    @property
    def _unit(self) -> str:
        return "block" if self.group == "blocks" else "factor"

    def _verdict(self) -> str:
        group = GROUPS[self.group]
        is_tested = not math.isnan(self.pvalue)
        if not is_tested:
            finding = "Not tested against shuffled rows"
        elif self.recovered is None:
            finding = f"Undetermined: half of the rows are too few to fit {group.up_to} of so many columns"
        elif self.recovered:
            finding = f"Recovered up to {group.up_to}"
            finding += "" if group.keeps_axes else ", which says nothing of single factors"
        elif self.pvalue > ALPHA:
            finding = "No better than shuffled rows"
        elif self.rotation_pvalue > ALPHA:
            finding = "Related to the truth, but no closer to its axes than a random rotation"
        else:
            finding = f"Related to the truth, but short of recovery up to {group.up_to}"
        tested = f"shuffled {figure(self.chance)}, p = {figure(self.pvalue)}; " if is_tested else ""
        score = f"at least {self.score:.3f}" if self.at_least else f"{self.score:.3f}"
        return (
            f"{finding}. Held-out {group.score} {score} ({tested}a random rotation of the truth "
            f"scores {self.rotation_baseline:.3f})."
        )

    def to_frame(self) -> "DataFrame":
        """One row per true factor or block. Each repeats the two baselines of the whole `score`."""
        columns: dict[str, Any] = {self._unit: np.arange(len(self.scores)), "score": self.scores}
        if self.matches is not None:
            columns["match"] = self.matches
        return frame(columns | {"chance": self.chance, "rotation_baseline": self.rotation_baseline})

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._figures import recovery_layout

        baselines = self.rotation_baseline, self.chance
        return recovery_layout(self._unit, GROUPS[self.group].score, self.scores, *baselines, self.table)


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
            is then cut in the middle. Groups and repeated items stay whole in one half.
        rng: An int, a Generator, or None.
    """
    spec, draws, streams = GROUPS[one_of("group", group, GROUPS)], draw_count(permutations), Streams.of(rng)
    sides = {"estimate": as_features(estimate, "estimate"), "truth": as_features(truth, "truth")}
    rows, notes = align(sides)
    h, z = (one_matrix(side, name)[kept] for (name, side), kept in zip(sides.items(), rows, strict=True))
    if groups is not None:
        units = Units(
            label_codes(groups, "groups", sides["estimate"], rows[0], sides["truth"].ids)[0], shuffle
        )
    elif shuffle in ("free", "shift"):
        units = Units(None, shuffle)
    else:
        units = Units(stored_groups(sides, dict(zip(sides, rows, strict=True))), shuffle)
        if shuffle is None:
            ways = {"a time series": Fix(shuffle="shift")} | BY_GROUPS | AS_FREE
            units = find_units(Features(h), z, units.groups, ways)
    check_shuffle(units.groups is not None, units.shuffle)
    if shuffle == "shift" and units.groups is None:
        test = np.arange(len(z)) >= len(z) // 2
    else:
        test = split_rows(np.zeros(len(z), np.int64), units.groups, streams)
    _check(h, z, test, group)
    fit, own = (
        spec.fit,
        [] if spec.keeps_axes else [np.arange(h.shape[1])],
    )  # columns that are fitted together
    if group == "blocks":
        own = _blocks(blocks if estimate_blocks is None else estimate_blocks, h.shape[1], "estimate")
        fit = partial(fit, own=own, true=_blocks(blocks, z.shape[1], "truth"))
    elif blocks is not None or estimate_blocks is not None:
        raise InputError(f"Blocks were given, but group is {group!r}. Pass {Fix(group='blocks')}.")
    if h.shape[1] < z.shape[1] and group in ("permutation", "monotone"):
        text = f"estimate has {h.shape[1]} columns for {z.shape[1]} factors; the unmatched ones score 0."
        notes.append(Note("unmatched-factors", text))

    # Squares of the values must neither overflow nor vanish. Only a rotation sees the columns' units, and
    # so does the baseline of a linear map that keeps fewer axes than the truth has.
    whole_truth = near_one(z)
    if group == "orthogonal":
        h, z = np.ldexp(h, -unit_exponents(z)), whole_truth
    else:
        h, z = near_one(h, axis=0), near_one(z, axis=0)
    turned = whole_truth if h.shape[1] < z.shape[1] and not spec.keeps_axes else z
    hs, zs = halves(h, test, spec.on_ranks), halves(z, test, spec.on_ranks)
    found = fit(hs)(zs)
    p = chance = rotation_p = math.nan
    if draws:
        p, chance = shuffled_test(fit, hs, zs, draws, units, test, streams)
    rotated = list(rotated_scores(fit, spec, turned, h.shape[1], test, streams))
    if spec.keeps_axes and len(found.scores) > 1:
        rotation_p = float(pvalue(found.score, np.array(rotated), 1e-12))
    off_diagonal = math.nan
    if found.table is not None and found.matches is not None and found.table.size > 1:
        off_diagonal = float(found.table[found.matches[:, None] != np.arange(found.table.shape[1])].max())
    # Fitting divides the share that the best map leaves unexplained by about 1 - load.
    load = max((_load(hs[0][:, part]) for part in own), default=0.0)
    is_open = found.score < RECOVERED <= 1 - (1 - found.score) * (1 - load)
    is_recovered = found.score >= RECOVERED and p <= ALPHA and not rotation_p > ALPHA
    result = Recovery(
        group=group,
        score=found.score,
        scores=found.scores,
        pvalue=p,
        chance=chance,
        rotation_baseline=float(np.mean(rotated)),
        rotation_pvalue=rotation_p,
        recovered=is_recovered if draws and not is_open else None,
        matches=found.matches,
        table=found.table,
        off_diagonal=off_diagonal,
        at_least=is_open or load > _MOST_LOAD,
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
            f"numbers. Use {Fix(group='linear')} or 'affine'."
        )
    if group == "orthogonal":
        largest, least = float(max(np.abs(h).max(), np.abs(z).max())), float(np.ptp(z, axis=0).min())
        if least < 1e-140 * largest:
            raise InputError(
                f"The values reach {largest:.3g}, and a column of truth varies by only {least:.3g}. A "
                f"rotation keeps units, and float64 cannot square both. Use {Fix(group='affine')}, or "
                "rescale."
            )


def _blocks(given: Any, width: int, side: str) -> _fits.Blocks:
    try:
        parts = [np.asarray(part) for part in ([1] * width if given is None else given)]
        if all(part.ndim == 0 and part > 0 for part in parts) and sum(parts) == width:
            parts = np.split(np.arange(width), np.cumsum(parts)[:-1])
        are_columns = all(part.dtype.kind in "iu" for part in parts)
        if are_columns and sorted(np.concatenate(parts)) == list(range(width)):
            return parts
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"The blocks of {side} are {given!r}, but must be sizes that add up to its {width} columns, or lists "
        "that name each column once."
    )


def _load(training: np.ndarray) -> float:
    """The share of the distinct training rows that a linear map of these columns uses up."""
    rank = np.linalg.matrix_rank(_fits.unit_columns(training))
    return float(rank / max(LEAST_ROWS - 1, len(np.unique(training, axis=0)) - 1))
