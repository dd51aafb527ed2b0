"""From what the user passed to checked sides and a design. What shapes alone can refuse comes first."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import InputError, Note
from repscope._chance import subsets
from repscope._chance.aggregates import Aggregate
from repscope._chance.designs import Design, by_moments, make_design, observed_only
from repscope._chance.orders import numbered
from repscope._chance.streams import Streams
from repscope._compute.cache import Cache, Content
from repscope._compute.pool import thread_count
from repscope._data import Features, align, as_features, label_codes
from repscope._data.checks import refuse_few_rows
from repscope._data.controls import Control, as_controls
from repscope._data.groups import USES_STORED_GROUPS, ignored_groups, stored_groups
from repscope._data.matching import labels_match_by_id, labels_passed_over
from repscope._data.rows.labels import spelling_notes
from repscope._scoring.chunks import make_plan, workload_of
from repscope._scoring.control.removal import Controlled, refuse_unfit_controls, take_out
from repscope._scoring.moments import refuse_without_moments
from repscope._scoring.options import Options
from repscope._scoring.sides import Side, check_side, describe
from repscope.metrics._base import Metric
from repscope.metrics._table import refuse_kind

_CACHE_SHARE = (
    3  # one part in this many of the budget, at most, is for the cache; and as much for held layers
)
_MOST_HELD_BYTES = 2**29
_PREPROCESSED_GROWTH = 4  # from float16 to float64


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """Sides whose rows are the same items in the same order, and the design for those rows.

    Attributes:
        n: The number of rows. The design may score fewer.
        ids: The id of each row, if any side has ids.
        groups: The group of each row.
        budget: The bytes that scoring may take, beside the cache that the sides' layers share.
    """

    sides: dict[str, Side]
    n: int
    ids: Sequence[str] | None
    control: Controlled
    groups: np.ndarray | None
    design: Design
    options: Options
    budget: int
    notes: list[str]

    def __getitem__(self, label: str) -> Side:
        return self.sides[label]

    def subset(self, rows: np.ndarray) -> "Inputs":
        """Some of the rows, with the design that the same options give to them."""
        if len(rows) == self.n:
            return self
        groups = None if self.groups is None else self.groups[rows]
        design = _design(len(rows), groups, self.options, self.design.streams)
        sides = {label: side.subset(rows) for label, side in self.sides.items()}
        return replace(self, sides=sides, n=len(rows), ids=None, groups=groups, design=design)


def check_inputs(
    given: Mapping[str, Any],
    metrics: Sequence[Metric],
    options: Options,
    *,
    cache: Cache | None = None,
    null: bool = True,
    resampled: bool = False,
    keep: Collection[Content] | None = None,
    sample: Callable[[int, np.ndarray | None], np.ndarray] | None = None,
) -> Inputs:
    """Check sides by label, of which the first will be scored against each of the others.

    Args:
        cache: One that outlives this call, and whose room is not part of `options.memory`.
        null: False for the observed pairing alone.
        resampled: Whether subsets of the rows will be scored, even with no `options.interval`.
        keep: What a new cache should keep, if not what is `worth_keeping`.
        sample: From the number of matched rows and their groups, those to use as if there were no others.
    """
    features = {label: as_features(value, label) for label, value in given.items()}
    controls = as_controls(options.control)
    everything = features | {control.label: control.features for control in controls}
    aligned, notes = align(everything)
    rows = dict(zip(everything, aligned, strict=True))
    notes += [_on(label, f": {note}") for label, side in features.items() for note in side.notes]
    notes += [f"{control.label}: {note}" for control in controls for note in control.features.notes]
    n = len(aligned[0])
    refuse_few_rows(n)
    if options.groups is not None and "x" not in features:
        _refuse_unplaced_groups(options.groups, features, rows)
    groups, on_groups = _groups(options.groups, everything, aligned[0])
    notes += on_groups
    if groups is None and options.shuffle in USES_STORED_GROUPS:
        groups = stored_groups(features, rows)
    if sample is not None:
        chosen = sample(n, groups)
        n = len(chosen)
        refuse_few_rows(n)
        rows = {label: matched[chosen] for label, matched in rows.items()}
        groups = None if groups is None else numbered(groups[chosen])

    streams = Streams.of(options.rng)

    def design_of(n: int, groups: np.ndarray | None) -> Design:
        return _design(n, groups, options, streams) if null else observed_only(n, streams, options.block)

    design = design_of(n, groups)
    if design.shuffle == "free":
        notes += _on_stored_groups(features, rows, metrics, options, null)
    budget = options.budget()
    refuse_unfit_controls(controls, metrics, options, n)
    _refuse_unfit(features, metrics, options)
    least = _least_memory(features, controls, metrics, design, budget)

    resampled = resampled or options.interval is not None or design.shuffle == "shift"
    if cache is None:
        contents = worth_keeping(len(metrics), len(features) - 1, resampled) if keep is None else set(keep)
        if controls:
            contents.add(Content.RESIDUALS)
        cache = Cache(min(budget // _CACHE_SHARE, budget - least) if contents else 0, contents)
        budget -= int(cache.room)
    sides = {
        label: check_side(label, side, rows[label], options.preprocess, cache)
        for label, side in features.items()
    }

    ids = _ids(everything, rows)
    sides, control = take_out(
        {each: rows[each.label] for each in controls}, sides, groups, options.control_rank, cache
    )
    if control.kept is not None:
        n, ids = len(control.kept), None
        groups = None if groups is None else groups[control.kept]
        design = _after_control(design_of, n, groups, control)
    # Thousands of blocks cannot each read the layers anew; a few dozen subsets can, if memory is short.
    if design.is_blocked or (resampled and _fit_whole(features, options, budget)):
        sides = {label: side.held() for label, side in sides.items()}
    return Inputs(
        sides=sides,
        n=n,
        ids=ids,
        control=control,
        groups=groups,
        design=design,
        options=options,
        budget=budget,
        notes=notes + control.notes,
    )


def _on_stored_groups(
    features: Mapping[str, Features],
    rows: Mapping[str, np.ndarray],
    metrics: Sequence[Metric],
    options: Options,
    null: bool,
) -> list[str]:
    """Under free shuffling, or for a raw score."""
    if null or options.interval is not None:
        harm = "Unrelated features can then look significant, and intervals too narrow."
        fix = "Use shuffle='between' (--shuffle between), which needs no groups=."
    elif any(metric._uses_folds for metric in metrics):
        harm = "Folds then split the groups, so unrelated features can predict each other."
        fix = "Use rs.compare with shuffle='between', whose folds keep groups whole."
    else:
        return []
    if options.control is not None:
        fix = "Under a control only shuffle='within' allows for groups. Or take one row for each group."
    return ignored_groups(features, rows, f"{harm} {fix}")


def _ids(features: Mapping[str, Features], rows: Mapping[str, np.ndarray]) -> list[str] | None:
    for label, side in features.items():
        if side.ids is not None:
            return [side.ids[row] for row in rows[label].tolist()]
    return None


def _after_control(
    design_of: Callable[[int, np.ndarray | None], Design],
    n: int,
    groups: np.ndarray | None,
    control: Controlled,
) -> Design:
    try:
        return design_of(n, groups)
    except InputError as error:
        if groups is not None and np.bincount(groups).max() == 1:
            raise InputError(
                "Under a control each group gives up one row, which leaves nothing to shuffle within groups "
                "of two. Use larger groups, or leave out control."
            ) from None
        raise InputError(
            f"The control takes {control.removed:,} rows, and on the {n:,} left: {error}"
        ) from None


def worth_keeping(metrics: int, partners: int, resampled: bool) -> set[Content]:
    """What is needed more than once, with this many metrics and this many partners for a model."""
    contents = set()
    if metrics > 1:
        contents |= {Content.PRODUCTS, Content.DISTANCES, Content.NEIGHBOURS}
    if partners > 1:
        contents.add(Content.PREPARED)
    if resampled:
        contents.add(Content.PRODUCTS)
    return contents


def _refuse_unplaced_groups(
    groups: Any, features: Mapping[str, Features], rows: Mapping[str, np.ndarray]
) -> None:
    """Groups without ids follow the rows of x. Among many equal sides, nothing says whose order they have."""
    (label, first), *others = features.items()
    differing = [
        name for name, side in others if side.n != first.n or not np.array_equal(rows[name], rows[label])
    ]
    ids = next((side.ids for _, side in others if side.ids is not None), None)
    if differing and not labels_match_by_id(groups, "groups", first, ids):
        raise InputError(
            f"{label} and {differing[0]} have different ids or orders, and groups has no ids that match, so "
            "its labels cannot be placed. Give groups as a dict by id, or from a file with an 'id' column."
        )


def _groups(
    groups: Any, features: Mapping[str, Features], rows: np.ndarray
) -> tuple[np.ndarray | None, list[str]]:
    """A code for each of these rows of the first side, and notes."""
    if groups is None:
        return None, []
    first, *others = features.values()
    ids = next((side.ids for side in others if side.ids is not None), None)
    codes, labels = label_codes(groups, "groups", first, rows, ids)
    return codes, [*labels_passed_over(groups, "groups", first, ids), *spelling_notes(labels, "groups")]


def _design(n: int, groups: np.ndarray | None, options: Options, streams: Streams) -> Design:
    if options.null == "moments":
        return by_moments(n, options.permutations, options.alpha, streams)
    design = make_design(n, options.permutations, options.alpha, streams, groups, options.shuffle)
    if options.block is None:
        return design
    return subsets.in_blocks(design, options.block, options.permutations, options.alpha)


def _refuse_unfit(features: Mapping[str, Features], metrics: Sequence[Metric], options: Options) -> None:
    """Refuse an aggregate that does not suit these numbers of layers, or a metric these kinds."""
    x, *ys = features.values()
    for y in ys:
        Aggregate.of(options.aggregate).check((len(x), len(y)))
    for metric in metrics:
        if options.null == "moments":
            refuse_without_moments(metric)
        for label, side in features.items():
            names = tuple(side)
            for place, layer in enumerate(side.stored.values()):
                refuse_kind(metric, layer.kind, describe(label, names, place))


def _least_memory(
    features: Mapping[str, Features],
    controls: Sequence[Control],
    metrics: Sequence[Metric],
    design: Design,
    budget: int,
) -> int:
    """The bytes that scoring needs at the least, or a refusal if it cannot be done at these sizes."""
    scored_too = [layer for each in controls if each.is_pairwise for layer in each.features.stored.values()]
    x, *ys = ([*side.stored.values(), *scored_too] for side in features.values())
    n = design.n // design.block_count
    threads = thread_count() if design.is_blocked else 1
    workloads = {workload_of(n, x, y, design.draws) for y in ys}
    try:
        plans = [
            make_plan(m, each, design.orders.draws, budget // threads) for m in metrics for each in workloads
        ]
        return threads * max(plan.least for plan in plans)
    except InputError as error:
        if design.is_blocked:
            raise type(error)(f"{error} (A block has {n} rows.)") from None
        raise


def _fit_whole(features: Mapping[str, Features], options: Options, budget: int) -> bool:
    size = sum(layer.nbytes for side in features.values() for layer in side.stored.values())
    if options.preprocess is not None:
        size *= _PREPROCESSED_GROWTH
    return size < min(budget // _CACHE_SHARE, _MOST_HELD_BYTES)


def _on(side: str, text: str) -> Note:
    return Note("given", text, side)
