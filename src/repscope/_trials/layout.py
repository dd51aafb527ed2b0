"""Which item and which run each trial belongs to."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, Note, in_context, listing
from repscope._data import Features, Labels, label_codes
from repscope._data.matching import labels_passed_over, values_and_names
from repscope._data.rows.ids import are_numbers, as_ids, id_text, is_missing, unboxed
from repscope._data.rows.labels import one_spelling
from repscope._io.labels import given_ids

_BLANK = "(no label)"


@dataclass(frozen=True, eq=False, kw_only=True)
class Cells:
    """The pairs of an item and a run that have trials, by run and then by item."""

    of_trials: np.ndarray
    items: np.ndarray
    runs: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class TrialLayout:
    """The trials in use.

    Attributes:
        rows: Their rows in the recording.
        items: For each, the place of its item in `item_names`.
        runs: For each, the number of its run, counted from 0. Without runs, all are 0.
    """

    rows: np.ndarray
    items: np.ndarray
    runs: np.ndarray
    item_names: tuple[str, ...]

    @cached_property
    def cells(self) -> Cells:
        n = len(self.item_names)
        codes, of_trials, counts = np.unique(
            self.runs * n + self.items, return_inverse=True, return_counts=True
        )
        return Cells(of_trials=of_trials, items=codes % n, runs=codes // n, counts=counts)

    def counts(self) -> Any:
        """The (runs, items) numbers of trials, as a sparse array."""
        from scipy.sparse import csr_array

        return csr_array((self.cells.counts, (self.cells.runs, self.cells.items)))

    def without(self, rows: np.ndarray) -> "TrialLayout":
        """Without these rows of the recording, which have missing values."""
        kept = ~np.isin(self.rows, rows)
        if lost := [self.item_names[item] for item in np.setdiff1d(self.items, self.items[kept])]:
            raise InputError(
                f"Every trial of the items {listing(lost)} has a missing value. Remove the channels that "
                f"have them, or leave these items out with {Fix(drop=...)}."
            )
        return self._only(kept)

    def trimmed(self) -> "TrialLayout":
        """With as many trials of each item as the rarest has, spread evenly over the recording."""
        counts = np.bincount(self.items)
        starts, steps = np.cumsum(counts) - counts, (np.arange(counts.min()) + 0.5) / counts.min()
        places = starts[:, None] + np.outer(counts, steps).astype(np.int64)
        return self._only(np.sort(np.argsort(self.items, kind="stable")[places], axis=None))

    def _only(self, kept: np.ndarray) -> "TrialLayout":
        runs = np.unique(self.runs[kept], return_inverse=True)[1]  # a run may have lost every trial
        return replace(self, rows=self.rows[kept], items=self.items[kept], runs=runs)


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    from scipy.sparse import csr_array

    members = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    sums = members @ values
    sums /= np.bincount(groups)[:, None]
    return sums


def layout_of(
    features: Features, items: Any, runs: Any, *, order: Any, drop: Any
) -> tuple[TrialLayout, list[Note]]:
    """The layout, and notes on the labels."""
    unwanted = _texts(drop, items)
    if _BLANK in unwanted:
        items = _with_blanks_named(items)
    codes, names, notes = _coded(items, "items", features, np.arange(features.n))
    _refuse_unfit_drop(unwanted, names)
    kept = _in_order([name for name in names if name not in unwanted], order)
    places = {name: place for place, name in enumerate(kept)}
    codes = np.array([places.get(name, -1) for name in names])[codes]
    rows = np.flatnonzero(codes >= 0)
    run_codes = np.zeros(len(rows), np.int64)
    if runs is not None:
        run_codes, _, run_notes = _coded(runs, "runs", features, rows)
        notes += run_notes
    return TrialLayout(rows=rows, items=codes[rows], runs=run_codes, item_names=tuple(kept)), notes


def _coded(
    labels: Any, what: str, features: Features, rows: np.ndarray
) -> tuple[np.ndarray, list[str], list[Note]]:
    """A code for each of these rows, the text of each code, and notes."""
    codes, distinct = label_codes(labels, what, features, rows)
    return codes, list(map(id_text, distinct)), labels_passed_over(labels, what, features, None)


def _texts(drop: Any, items: Any) -> set[str]:
    if drop is None:
        return set()
    drop = unboxed(drop)
    labels = list(drop) if isinstance(drop, list | tuple | set | frozenset | range) else [drop]
    labels = _as_items(labels, set(values_and_names(items, "items")[0]))
    return {_BLANK if is_missing(label) else id_text(label) for label in labels}


def _as_items(typed: Sequence[Any], items: Collection[Any]) -> list[Any]:
    """Labels in the spelling of the items, which have 0.5 for 0,5 and nothing for n/a."""
    return [own if own in items else usual for own, usual in zip(typed, one_spelling(typed), strict=True)]


def _with_blanks_named(items: Any) -> Any:
    values, names = values_and_names(items, "items")
    named = [_BLANK if is_missing(value) else value for value in values]
    return dict(zip(items, named, strict=True)) if isinstance(items, Mapping) else Labels(named, None, names)


def _refuse_unfit_drop(unwanted: set[str], names: Sequence[str]) -> None:
    if unknown := sorted(unwanted.difference(names)):
        raise InputError(
            f"drop has {listing(unknown)}, which no trial has. The items are {listing(names, 20)}."
        )
    if len(unwanted) == len(names):
        raise InputError(f"drop has all the items ({listing(names)}), so no trial is left. Drop fewer.")


def _in_order(names: list[str], order: Any) -> Sequence[str]:
    if order is None:
        return names
    if isinstance(order, str) and order == "sorted":
        return _sorted(names)
    if isinstance(order, str | os.PathLike):
        with in_context(f"order must be 'sorted' or list all {len(names):,} items ({listing(names)}). "):
            stated: Sequence[str] = given_ids(order, len(names)).values
    else:
        stated = as_ids(order, len(order) if hasattr(order, "__len__") else 0, "order")
    stated = _as_items(stated, set(names))
    if unknown := sorted(set(stated).difference(names)):
        raise InputError(
            f"order has {listing(unknown)}, which no trial in use has. The items are {listing(names, 20)}."
        )
    if absent := sorted(set(names).difference(stated)):
        raise InputError(
            f"order lacks {listing(absent)}. List every item, or leave some out with {Fix(drop=...)}."
        )
    if len(stated) > len(names):
        raise InputError(f"order has {len(stated):,} entries for {len(names):,} items. List each item once.")
    return stated


def _sorted(names: list[str]) -> list[str]:
    """By value if all are numbers, since a table's labels are read as text."""
    return sorted(sorted(names), key=float) if are_numbers(names) else sorted(names)
