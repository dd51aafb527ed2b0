"""Do the items differ at all? Different runs agree only on signal, so flipping a run's sign is a null."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from repscope._base import InputError, listing, one_of
from repscope._chance.maps import MapTest, signs
from repscope._data.rows.ids import id_text, unboxed
from repscope._questions.searchlight.fit import Items
from repscope._questions.searchlight.maps import Maps, OverSubjects, Scan
from repscope._questions.searchlight.patches import Patch
from repscope._questions.searchlight.patterns import Subject

Contrast = Mapping[str, float]


def contrast_of(given: Any, items: Sequence[str]) -> dict[str, float]:
    """A weight for each item that takes part. Items that are only listed stand against all the others."""
    given = unboxed(given)
    listed = given if isinstance(given, Mapping | list | tuple | set) else [given]
    names = [one_of("An item of contrast", id_text(name), items) for name in listed]
    weights = {name: 1.0 if name in names else -1.0 for name in items}
    if isinstance(given, Mapping):
        weights = dict(zip(names, given.values(), strict=True))
    values = list(weights.values())
    are_numbers = all(isinstance(value, numbers.Real) and np.isfinite(float(value)) for value in values)
    if not (are_numbers and min(values, default=0) < 0 < max(values)):
        raise InputError(
            f"contrast is {given!r:.80}, but must set some items against others. List some of "
            f"{listing(items)}, or give a dict with positive and negative weights."
        )
    return weights


def contrast_in_words(contrast: Contrast, items: int) -> str:
    first, second = ([name for name, weight in contrast.items() if sign * weight > 0] for sign in (1, -1))
    is_rest = len(first) + len(second) == items and len(second) > 1
    return f"{listing(first, 4)} against {'the rest' if is_rest else listing(second, 4)}"


def information_maps(items: Items, scan: Scan, contrast: Contrast | None = None) -> tuple[Maps, MapTest]:
    """The maps of the mean crossnobis distance, and the test over the runs of all subjects."""
    patches, count = scan.patches, len(items)
    scores, over_subjects = patches.empty(count, 1), OverSubjects(scan, count, 1)
    starts = np.cumsum([0, *(subject.runs for subject in items)])
    flips = signs(starts[-1], scan.draws, scan.streams.child("runs"), fixed=starts[:-1].tolist())
    over_runs = patches.family(len(flips) - 1, 1)

    def work(patch: Patch) -> None:
        z = np.zeros((len(flips), 1, len(patch.centres)))
        for number, (subject, rows) in enumerate(items.items()):
            first, second, products = _products_of_runs(subject, rows, patch, contrast)
            sums = patch.members @ products
            sizes = np.diff(patch.members.indptr)
            scores[number, 0, patch.centres] = subject.unit**2 * sums.mean(axis=1) / sizes
            sums /= np.linalg.norm(sums, axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
            z[:, 0] += (flips[:, starts[number] + first] * flips[:, starts[number] + second]) @ sums.T
        z /= np.sqrt(count)
        over_runs.record(patch.centres, z[0], z[1:])
        over_subjects.record(patch.centres, [scores[..., patch.centres]], scores[..., patch.centres])

    largest = max(max(subject.present.size, subject.runs**2) for subject in items)
    patches.visit(work, max(scan.draws, largest))
    raw, tested = scores.mean(axis=0), over_runs.tested()
    maps = Maps(
        raw=raw,
        chance=0 * raw,
        scores=scores,
        best=np.zeros(raw.shape, int),
        slope=over_subjects.slope,
        items=None,
        second=over_subjects.of_mean() or tested,
        of_slope=over_subjects.of_slope(),
    )
    return maps, tested


def _products_of_runs(
    subject: Subject, rows: np.ndarray, patch: Patch, contrast: Contrast | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of runs; and for each channel and pair, the mean product of their items' differences."""
    present = subject.present[:, rows].astype(np.float64)
    values = subject.read(patch.channels)[:, :, rows].astype(np.float64)
    if contrast is not None:
        weights = np.array([contrast.get(name, 0) for name in subject.sample.ids or ()])[rows]
        sides = present[:, :, None] * np.column_stack([weights, -weights]).clip(min=0)
        totals = sides.sum(axis=1, keepdims=True)
        values = (values.swapaxes(0, 1) @ (sides / np.where(totals > 0, totals, 1))).swapaxes(0, 1)
        present = (totals[:, 0] > 0).astype(np.float64)
    shared = present @ present.T
    first, second = np.nonzero(np.triu(shared >= 2, 1))
    counts, sums = shared[first, second], values @ present.T  # of one run, over the items that another has
    centred = (values @ values.mT)[:, first, second] - sums[:, first, second] * sums[
        :, second, first
    ] / counts
    return first, second, 2 * centred / (counts - 1)
