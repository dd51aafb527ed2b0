"""From what the user passed to checked sides and a design. What shapes alone can refuse comes first."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, Note, in_context
from repscope._chance.aggregates import Aggregate
from repscope._chance.calibration import draws_needed
from repscope._chance.designs import Design, observed_only
from repscope._chance.orders import numbered
from repscope._chance.streams import Streams
from repscope._compute.cache import Cache, Content
from repscope._compute.pool import thread_count
from repscope._compute.run import running
from repscope._data import Features, align, as_features, label_codes
from repscope._data.checks import refuse_few_rows
from repscope._data.controls import Control, as_controls
from repscope._data.groups import USES_STORED_GROUPS, ignored_groups, stored_groups
from repscope._data.matching import labels_match_by_id, labels_passed_over
from repscope._data.rows.labels import spelling_notes
from repscope._scoring.chunks import make_plan, workload_of
from repscope._scoring.control.removal import Controlled, refuse_unfit_controls, take_out
from repscope._scoring.moments import has_moments, refuse_without_moments
from repscope._scoring.options import Options
from repscope._scoring.side import Side, Slot, check_side, describe
from repscope.metrics._base import Metric
from repscope.metrics._table import refuse_kind

_CACHE_SHARE = 3  # at most one part in this many of the budget is for the cache, and one for held layers
_MOST_HELD_BYTES = 2**29
_PREPROCESSED_GROWTH = 4  # from float16 to float64
_BLOCK_ROWS = 1024  # that are advised

Rows = dict[str, np.ndarray]  # of each input, those that are matched, in the order of the comparison


@dataclass(frozen=True, eq=False, kw_only=True)
class Sides(Mapping[str, Side]):
    """Sides by label, whose rows are the same items in the same order, and the design for those rows.

    Attributes:
        n: The number of rows. The design may score fewer.
        ids: The id of each row, if any side has ids.
        groups: The group of each row.
    """

    by_label: dict[str, Side]
    n: int
    ids: Sequence[str] | None
    control: Controlled
    groups: np.ndarray | None
    design: Design
    options: Options
    notes: list[Note]

    def __getitem__(self, label: str) -> Side:
        return self.by_label[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_label)

    def __len__(self) -> int:
        return len(self.by_label)

    def subset(self, rows: np.ndarray) -> "Sides":
        """Some of the rows, with the design that the same options give to them."""
        if len(rows) == self.n:
            return self
        groups = None if self.groups is None else self.groups[rows]
        design = self.options.chance.design(len(rows), groups, self.design.streams)
        by_label = {label: side.subset(rows) for label, side in self.items()}
        return replace(self, by_label=by_label, n=len(rows), ids=None, groups=groups, design=design)

    def joined(self, label: str, members: Sequence[Slot]) -> Side:
        """Layers of several sides as the entries of one. A place that a side lacks stays empty."""
        layers = {
            number: self[member.side].layers[member.place]
            for number, member in enumerate(members)
            if member.place in self[member.side].layers
        }
        names = tuple(self[member.side].describe(member.place) for member in members)
        return Side(label, names, layers, tuple(members), self[members[0].side].controls)


def prepare(
    given: Mapping[str, Any],
    metrics: Sequence[Metric],
    options: Options,
    *,
    null: bool = True,
    resampled: bool = False,
    keep: Collection[Content] | None = None,
    sample: Callable[[int, np.ndarray | None], np.ndarray] | None = None,
) -> Sides:
    """Check sides by label, of which the first will be scored against each of the others.

    Args:
        null: False for the observed pairing alone.
        resampled: Whether subsets of the rows will be scored, even with no `options.interval`.
        keep: What a new cache should keep, if not what is `worth_keeping`.
        sample: From the number of matched rows and their groups, those to use as if there were no others.
    """
    run, chance, rank = running(), options.chance, options.controls.control_rank
    features = {label: as_features(value, label) for label, value in given.items()}
    controls = as_controls(options.controls.control)
    everything = features | {control.label: control.features for control in controls}
    rows, groups, notes = _matched(features, everything, options)
    if sample is not None:
        chosen = sample(_count(rows), groups)
        rows = {label: matched[chosen] for label, matched in rows.items()}
        groups = None if groups is None else numbered(groups[chosen])
    n, streams = _count(rows), Streams.of(chance.rng)

    def design_of(n: int, groups: np.ndarray | None) -> Design:
        return chance.design(n, groups, streams) if null else observed_only(n, streams, chance.block)

    design = design_of(n, groups)
    if design.is_free:
        notes += _on_stored_groups(features, rows, metrics, options, null)
    refuse_unfit_controls(controls, rank, metrics, chance, n)
    _refuse_unfit(features, metrics, options)
    least = _least_memory(features, controls, metrics, design)
    run.shortcuts = shortcuts(options, metrics, design.n, design.draws, max(map(len, features.values())))

    resampled = resampled or options.interval is not None or design.window_count > 1
    cache = run.cache
    if cache is None:
        contents = worth_keeping(len(metrics), len(features) - 1, resampled) if keep is None else set(keep)
        if controls:
            contents.add(Content.RESIDUALS)
        room = min(run.budget // _CACHE_SHARE, run.budget - least) if contents else 0
        cache = Cache(room, contents)
        run.budget -= room
    sides = {
        label: check_side(label, side, rows[label], options.preprocess, cache)
        for label, side in features.items()
    }

    ids = _ids(everything, rows)
    sides, control = take_out({each: rows[each.label] for each in controls}, sides, groups, rank, cache)
    if control.kept is not None:
        n, ids = len(control.kept), None
        groups = None if groups is None else groups[control.kept]
        design = _after_control(design_of, n, groups, control)
    # Thousands of blocks cannot each read the layers anew; a few dozen subsets can, if memory is short.
    if design.is_blocked or (resampled and _fit_whole(features, options)):
        sides = {label: side.held() for label, side in sides.items()}
    return Sides(
        by_label=sides,
        n=n,
        ids=ids,
        control=control,
        groups=groups,
        design=design,
        options=options,
        notes=notes + control.notes,
    )


def _matched(
    features: Mapping[str, Features], everything: Mapping[str, Features], options: Options
) -> tuple[Rows, np.ndarray | None, list[Note]]:
    """The rows of the sides and the controls that are the same items, their groups, and notes."""
    aligned, notes = align(everything)
    rows = dict(zip(everything, aligned, strict=True))
    notes += [note.of(label) for label, each in everything.items() for note in each.notes]
    _count(rows)
    labels = options.chance.groups
    if labels is None:
        uses_stored = options.chance.shuffle in USES_STORED_GROUPS
        return rows, stored_groups(features, rows) if uses_stored else None, notes
    if "x" not in features:
        _refuse_unplaced_groups(labels, features, rows)
    first, *others = everything.values()
    ids = next((side.ids for side in others if side.ids is not None), None)
    groups, names = label_codes(labels, "groups", first, aligned[0], ids)
    notes += [*labels_passed_over(labels, "groups", first, ids), *spelling_notes(names, "groups")]
    return rows, groups, notes


def _count(rows: Rows) -> int:
    """The number of rows, if there are enough."""
    n = len(next(iter(rows.values())))
    refuse_few_rows(n)
    return n


def shortcuts(options: Options, metrics: Sequence[Metric], n: int, draws: int, layers: int) -> list[str]:
    """The ways in which this work could be quicker, in words."""
    chance, ways = options.chance, []
    fewest = draws_needed(chance.alpha)
    is_costly = draws > 2 * fewest and not chance.by_moments
    if is_costly:
        ways.append(str(Fix(permutations=fewest)))
    if layers > 1:
        ways.append("fewer layers")
    if chance.block is None and not chance.by_moments:
        is_plain = chance.shuffle is None and options.controls.control is None
        if is_costly and is_plain and all(map(has_moments, metrics)):
            ways.append(str(Fix(null="moments")))
        if n >= 2 * _BLOCK_ROWS:
            ways.append(str(Fix(block=_BLOCK_ROWS)))
    return ways


def _on_stored_groups(
    features: Mapping[str, Features],
    rows: Mapping[str, np.ndarray],
    metrics: Sequence[Metric],
    options: Options,
    null: bool,
) -> list[Note]:
    """Under free shuffling, or for a raw score."""
    if null or options.interval is not None:
        harm = "Unrelated features can then look significant, and intervals too narrow."
        fix = f"Use {Fix(shuffle='between')}, which needs no {Fix(groups=...)}."
    elif any(metric._uses_folds for metric in metrics):
        harm = "Folds then split the groups, so unrelated features can predict each other."
        fix = "Use rs.compare with shuffle='between', whose folds keep groups whole."
    else:
        return []
    if options.controls.control is not None:
        fix = f"Under a control only {Fix(shuffle='within')} allows for groups. Or take one row of each."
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
    if groups is not None and np.bincount(groups).max() == 1:
        raise InputError(
            "Under a control each group gives up one row, which leaves nothing to shuffle within groups of "
            "two. Use larger groups, or leave out control."
        )
    with in_context(f"The control takes {control.removed:,} rows, and on the {n:,} left: "):
        return design_of(n, groups)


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


def _refuse_unfit(features: Mapping[str, Features], metrics: Sequence[Metric], options: Options) -> None:
    """Refuse an aggregate that does not suit these numbers of layers, or a metric these kinds."""
    x, *ys = features.values()
    for y in ys:
        Aggregate.of(options.aggregate).check((len(x), len(y)))
    for metric in metrics:
        if options.chance.by_moments:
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
) -> int:
    """The bytes that scoring needs at the least, or a refusal if it cannot be done at these sizes."""
    scored_too = [layer for each in controls if each.is_pairwise for layer in each.features.stored.values()]
    x, *ys = ([*side.stored.values(), *scored_too] for side in features.values())
    n = design.n // design.block_count
    threads = thread_count() if design.is_blocked else 1
    workloads = {workload_of(n, x, y, design.draws) for y in ys}
    budget = running().budget // threads
    with in_context(after=f" (A block has {n} rows.)" if design.is_blocked else ""):
        plans = [
            make_plan(metric, each, design.orders.draws, budget) for metric in metrics for each in workloads
        ]
    return threads * max(plan.least for plan in plans)


def _fit_whole(features: Mapping[str, Features], options: Options) -> bool:
    size = sum(layer.nbytes for side in features.values() for layer in side.stored.values())
    if options.preprocess is not None:
        size *= _PREPROCESSED_GROWTH
    return size < min(running().budget // _CACHE_SHARE, _MOST_HELD_BYTES)
