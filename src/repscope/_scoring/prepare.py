"""From what the user passed to checked sides and a design. What shapes alone can refuse comes first."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import AmbiguousInput, Aside, Fix, InputError, Note, Withheld, counted
from repscope._chance.designs import HALF_DRAWS, Design
from repscope._chance.queried import Queried
from repscope._chance.series import Series
from repscope._chance.streams import Streams
from repscope._compute.cache import Cache, Content
from repscope._compute.run import running
from repscope._data import Features, as_features
from repscope._data.controls import Control, as_controls
from repscope._scoring.beyond import Removal
from repscope._scoring.dependence.order import is_indicator, is_serial
from repscope._scoring.dependence.repeats import each_item_once, hides_repeats, repeated_items
from repscope._scoring.dependence.runs import (
    refuse_little_overlap,
    refuse_missing_pairs,
    scored_items,
    shared_runs,
)
from repscope._scoring.dependence.series import too_slow
from repscope._scoring.limits import least_memory, refuse_unfit, shortcuts
from repscope._scoring.matching import Matched, match
from repscope._scoring.options import Options
from repscope._scoring.side import Side, check_side
from repscope._scoring.sides import Sides
from repscope.metrics._base import Metric

_CACHE_SHARE = 3  # at most one part in this many of the budget is for the cache, and one for held layers
_MOST_HELD_BYTES = 2**29
_PREPROCESSED_GROWTH = 4  # from float16 to float64


def prepare(
    given: Mapping[str, Any],
    metrics: Sequence[Metric],
    options: Options,
    *,
    x_count: int = 1,
    null: bool = True,
    tested: bool = True,
    resampled: bool = False,
    held_out: bool = False,
    keep: Collection[Content] | None = None,
    sample: Callable[[int, np.ndarray | None], np.ndarray] | None = None,
) -> Sides:
    """Check sides by label, of which the first will be scored against each of the others.

    Args:
        x_count: How many of the first sides are scored against the rest, and not against each other.
        null: False for the observed pairing alone.
        tested: False if the draws give only a chance level, and no p-value.
        resampled: Whether subsets of the rows will be scored, even with no `options.interval`.
        held_out: Whether a fit to some rows will be tested on the others.
        keep: What a new cache should keep, if not what is `worth_keeping`.
        sample: From the number of matched rows and their groups, those to use as if there were no others.
    """
    features = {label: as_features(value, label) for label, value in given.items()}
    controls = as_controls(options.controls.control)
    everything = features | {control.label: control.features for control in controls}
    divides_rows = held_out or options.interval is not None or any(metric._uses_folds for metric in metrics)
    needs_design = divides_rows or (null and tested)
    matched, notes = match(features, everything, options.chance, needs_design and options.chance.is_unnamed)
    if sample is not None:
        matched = matched.take(sample(matched.n, matched.groups))

    rows = _Arrangement(matched, _for_rows(options, matched.n), Streams.of(options.chance.rng), null)
    if matched.groups is not None and options.chance.shuffle is None:
        rows = _in_stored_groups(rows)
    design, may_be_ordered = rows.design(), rows.options.chance.is_unnamed
    if (rank := options.controls.control_rank) and all(each.values is not None for each in controls):
        raise InputError(f"control_rank is {rank}, but no control is a matrix. Leave it out.")
    refuse_unfit(features, metrics, options)
    resampled = resampled or options.interval is not None or design.window_count > 1
    contents = worth_keeping(len(metrics), len(features) - 1, resampled) if keep is None else set(keep)
    cache = _cache(contents, controls, least_memory(features, controls, metrics, design, options))
    layers, may_query = max(map(len, features.values())), "queries" not in options.refused
    running().shortcuts = shortcuts(options, metrics, design.n, design.draws, layers, may_query)

    is_gallery = isinstance(design, Queried)

    def checked(matched: Matched) -> dict[str, Side]:
        return {
            label: check_side(label, side, matched.rows[label], options.preprocess, cache, is_gallery)
            for label, side in features.items()
        }

    sides = checked(matched)
    refuse_missing_pairs(sides, {each: matched.rows[each.label] for each in controls}, metrics, options)
    if (
        design.shuffle not in ("given", "shift")
        and (kept := scored_items(sides.values(), matched.n)) is not None
    ):
        notes.append(_on_absent_items(matched.n - len(kept), matched.n))
        matched = matched.take(kept)
        rows = replace(rows, matched=matched)
        sides, design = checked(matched), rows.design()
    parting = design.with_draws(HALF_DRAWS) if held_out else design  # a split parts what a shuffle would
    if needs_design and (items := _parted_repeats(sides, x_count, parting, options)) is not None:
        rows, note = _keeping_repeats_together(rows, items, sides)
        notes.append(note)
        sides = sides if rows.matched.n == matched.n else checked(rows.matched)
        design = rows.design()
    if null and tested:
        ordered = list(sides.values())
        refuse_little_overlap(ordered[:x_count], ordered[x_count:])
        if rows.options.chance.is_unnamed and (runs := shared_runs(ordered)) is not None:
            rows, note = _within_runs(rows, runs)
            notes.append(note)
            design, may_be_ordered = rows.design(), False

    matched, ids = rows.matched, rows.matched.ids(everything)
    if divides_rows:
        design = _divided_in_time(design, sides, rows.options, notes)
    # Thousands of blocks cannot each read the layers anew; a few dozen subsets can, if memory is short.
    are_held = design.is_blocked or (resampled and _fit_whole(features, options))
    plain = Sides(
        by_label={label: side.held() for label, side in sides.items()} if are_held else sides,
        n=matched.n,
        ids=ids,
        rows=matched.rows,
        groups=matched.groups,
        design=design,
        options=rows.options,
        may_be_ordered=may_be_ordered,
        are_held=are_held,
        notes=[*notes, *(design.notes() if null and not controls else ())],
    )
    if not controls:
        return plain
    by_control = {control: matched.rows[control.label] for control in controls}
    return Removal(plain, by_control, cache).for_metric(metrics[0])


@dataclass(frozen=True)
class _Arrangement:
    """All that a design follows from."""

    matched: Matched
    options: Options
    streams: Streams
    null: bool

    def design(self) -> Design:
        make = self.options.chance.design if self.null else self.options.chance.observed
        return make(self.matched.n, self.matched.groups, self.streams)

    def between(self, groups: np.ndarray | None) -> "_Arrangement":
        """With these groups moving whole, or a refusal if the options or the groups do not allow that."""
        rows = replace(
            self,
            matched=self.matched._replace(groups=groups),
            options=self.options.changed(shuffle="between"),
        )
        rows.design()
        return rows


def _for_rows(options: Options, n: int) -> Options:
    """With all n rows as queries, a comparison is the usual one."""
    queries = options.chance.queries
    if queries is not None and queries > n:
        raise InputError(
            f"{Fix(queries=queries)} is more than the {n:,} rows there are. Use fewer, or leave it out to "
            "score every row."
        )
    return options.changed(queries=None) if queries == n else options


def _in_stored_groups(rows: _Arrangement) -> _Arrangement:
    assert rows.matched.groups is not None
    try:
        return rows.between(rows.matched.groups)
    except InputError as error:
        readings = {"agreement beyond the groups": Fix(shuffle="within")}
        if rows.options.controls.control is None:
            readings["one series in time"] = Fix(shuffle="shift")
        raise AmbiguousInput(
            f"The {rows.matched.n:,} rows come in {counted(rows.matched.groups.max() + 1, 'stored group')}, "
            f"as words come in texts, and those cannot be shuffled whole. {error}",
            {
                **(readings if rows.options.chance.queries is None else {}),
                "rows that are independent all the same": Fix(shuffle="free"),
            },
        ) from None


def _parted_repeats(
    sides: Mapping[str, Side], x_count: int, design: Design, options: Options
) -> np.ndarray | None:
    """A design that the user wrote out, or vouched for as free or as a series, is left as it is."""
    if (
        options.chance.shuffle == "free"
        or design.shuffle in ("given", "shift")
        or not (design.draws or design.is_free)
    ):
        return None
    layers = [side.last for side in sides.values()]
    found = (repeated_items(x, y, design) for x in layers[:x_count] for y in reversed(layers[x_count:]))
    return next((items for items in found if items is not None), None)


def _keeping_repeats_together(
    rows: _Arrangement, items: np.ndarray, sides: Mapping[str, Side]
) -> tuple[_Arrangement, Note]:
    """The rows of an item move as one unit. Where they cannot, each item is used once."""
    n, count = len(items), int(items.max()) + 1
    found = f"{n - count:,} of {n:,} rows repeat an earlier item on both sides, exactly or nearly"
    are_classes = all(is_indicator(side.last) for side in sides.values())
    may_move = not are_classes and not any(hides_repeats(side.last, items) for side in sides.values())
    if rows.options.chance.is_unnamed and rows.options.controls.control is None and may_move:
        with suppress(InputError):
            whole = rows.between(items)
            if not whole.design().notes():
                text = f"{found}, so the rows of each of the {count:,} items were shuffled as one."
                return whole, Aside("repeats-move-together", text, items=count)
    if not are_classes:
        with suppress(InputError):
            whole_groups = rows.matched.groups if rows.design().moves_groups else None
            once = replace(rows, matched=rows.matched.take(each_item_once(items, whole_groups)))
            once.design()
            text = f"{found}, so only {once.matched.n:,} distinct rows were used."
            return once, Note("repeats-left-out", text, items=count)
    raise AmbiguousInput(
        f"{found}. As repeats of {count:,} items they show nothing, since unrelated features of those items "
        "would agree as well.",
        {"independent items that only take the same values, as classes do": Fix(shuffle="free")},
    )


def _on_absent_items(absent: int, n: int) -> Note:
    text = f"Left out, as an RDM lacks all their pairs: {absent:,} of {n:,} items."
    return Note("items-left-out", text, items=absent)


def _within_runs(rows: _Arrangement, runs: np.ndarray) -> tuple[_Arrangement, Note]:
    count = int(runs.max()) + 1
    found = f"The missing pairs are those inside {count:,} sets of items, such as runs"
    within = replace(
        rows, matched=rows.matched._replace(groups=runs), options=rows.options.changed(shuffle="within")
    )
    with suppress(InputError):
        if not within.design().notes():
            text = f"{found}, so items were shuffled within those. What whole runs share counts as chance."
            return within, Aside("shuffled-within-runs", text, runs=count)
    raise AmbiguousInput(
        "The missing pairs are those inside runs, whose effects can pass for agreement. But too few items "
        "share a run in every RDM to be shuffled within runs.",
        {
            "items that were dealt to the runs at random": Fix(shuffle="free"),
            "items that were dealt at random within classes": Fix(groups=..., shuffle="within"),
        },
    )


def _divided_in_time(
    design: Design, sides: Mapping[str, Side], options: Options, notes: list[Note]
) -> Design:
    """Folds and halves of a series are stretches of time, whether or not the user called it one."""
    first, *_, last = sides.values()
    is_plain = options.chance.is_unnamed and type(design) in (Design, Queried)
    if is_plain and is_serial(first.last) and is_serial(last.last):
        if isinstance(design, Queried):
            cause = f"The rows look like a time series, which has no interval with {Fix(queries=...)}."
            notes.append(Withheld("interval", cause))
            return replace(design, has_interval=False)
        design = Series(**vars(design))
        text = "The rows look like a time series, so folds and halves of them are stretches of time."
        notes.append(Aside("divided-in-time", text))
    if options.interval is None or not (isinstance(design, Series) and design.in_stretches):
        return design
    if withheld := too_slow([first, last], design):
        notes.append(withheld)
        return replace(design, has_interval=False)
    return design


def _cache(contents: set[Content], controls: Sequence[Control], least: int) -> Cache:
    """The run's own cache, or a new one whose room leaves at least `least` bytes of the budget."""
    run = running()
    if run.cache is not None:
        return run.cache
    if controls:
        contents = contents | {Content.RESIDUALS}
    room = min(run.budget // _CACHE_SHARE, run.budget - least) if contents else 0
    run.budget -= room
    return Cache(room, contents)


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


def _fit_whole(features: Mapping[str, Features], options: Options) -> bool:
    size = sum(layer.nbytes for side in features.values() for layer in side.stored.values())
    if options.preprocess is not None:
        size *= _PREPROCESSED_GROWTH
    return size < min(running().budget // _CACHE_SHARE, _MOST_HELD_BYTES)
