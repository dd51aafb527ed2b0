"""RDMs that lack some pairs: where they are refused, and the runs that their gaps show.

Pairs from one run are left out because a run's items share noise. That noise is in the other pairs too, as
one offset for each two runs. If runs also differ in what they show, free shuffling takes that for agreement.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError
from repscope._chance.orders import numbered
from repscope._data.checks import MIN_ROWS
from repscope._data.controls import Control
from repscope._scoring.options import Options
from repscope._scoring.side import Side
from repscope.metrics import RSA, Metric

_ALIKE = 0.5  # the correlation of the gaps of two items of one run, which may each lack other pairs too
_IN_RUNS = 0.75  # of the items. Scattered gaps join a few items by chance
_EXCESS_Z = 4
_CORNER_ORDERS = 6  # in which a triangle is counted
_LEAST_OVERLAP = 0.95  # of the pairs in common that shuffling leaves


def refuse_missing_pairs(
    sides: Mapping[str, Side],
    controls: Mapping[Control, np.ndarray],
    metrics: Sequence[Metric],
    options: Options,
) -> None:
    """Refuse what needs every pair. Controls come with their rows."""
    for control, rows in controls.items():
        rdms = (layer.read() for layer in control.features.stored.values() if layer.kind == "rdm")
        if any(np.isnan(rdm[np.ix_(rows, rows)]).any() for rdm in rdms):
            raise InputError(f"{control.label} is an RDM with missing pairs. A control needs every pair.")
    incomplete = [label for label, side in sides.items() if side.lacks_pairs]
    if not incomplete:
        return
    found = f"{incomplete[0]} is an RDM with missing pairs (NaN)"
    for metric in metrics:
        if type(metric) is not RSA or metric.corr.startswith("whitened"):
            raise InputError(f"{found}, but {metric} needs every pair. Use {Fix(metric='rsa')}.")
    if options.chance.by_moments:
        raise InputError(f"{found}, but {Fix(null='moments')} needs every pair. Leave out null.")
    if controls:
        raise InputError(
            f"{found}, but removing a control needs every pair. Leave out the control, or the items that "
            f"lack pairs. For a control that is a class, use {Fix(groups=..., shuffle='within')}."
        )


def scored_items(sides: Collection[Side], n: int) -> np.ndarray | None:
    """The items of which two sides have some pair. Shuffling in the others would only thin out the draws.

    None if those are all; or so few that a refusal for the missing pairs says more than one for the rows.
    """
    if not any(side.lacks_pairs for side in sides):
        return None
    items = np.flatnonzero(sum(_has_pairs(side, n) for side in sides) >= 2)
    return items if MIN_ROWS <= len(items) < n else None


def _has_pairs(side: Side, n: int) -> np.ndarray:
    """For each item, whether any layer has one of its pairs."""
    if any(layer.missing is None for layer in side.layers.values()):
        return np.ones(n, bool)
    return np.any([missing.sum(axis=1) < n - 1 for missing in _gaps(side)], axis=0)


def refuse_little_overlap(xs: Iterable[Side], ys: Iterable[Side]) -> None:
    """A score on fewer pairs than its draws have varies more than they do, and would pass too often."""
    gaps = ([(side.label, missing) for side in sides for missing in _gaps(side)] for sides in (xs, ys))
    for (x, gaps_x), (y, gaps_y) in product(*gaps):
        pairs = np.triu_indices(len(gaps_x), 1)
        has_x, has_y = ~gaps_x[pairs], ~gaps_y[pairs]
        common, expected = np.sum(has_x & has_y), has_x.sum() * has_y.mean()
        if common < _LEAST_OVERLAP * expected:
            raise InputError(
                f"{x} and {y} lack different pairs, and have only {common:,} in common, where shuffled items "
                f"have about {expected:,.0f}. So shuffling cannot test them. Set the pairs that either "
                "lacks to NaN in both."
            )


def shared_runs(sides: Iterable[Side]) -> np.ndarray | None:
    """A number for each item, the same for those that share a run in every side that shows runs.

    None if none does, or if each side's runs are unrelated to the others', as when they were dealt at random.
    """
    found = [runs for side in sides for runs in map(_runs, _gaps(side)) if runs is not None]
    if not found:
        return None
    pairs = np.triu_indices(len(found[0]), 1)
    together = np.array([(runs[:, None] == runs)[pairs] for runs in found])
    of_pairs, of_sides = together.sum(axis=0), together.sum(axis=1)
    recurring = np.sum(of_pairs * (of_pairs - 1)) / 2
    expected = np.sum(of_sides * (of_sides.sum() - of_sides)) / 2 / len(of_pairs)
    runs = numbered(np.unique(found, axis=1, return_inverse=True)[1].ravel())
    is_one_layout = all(runs.max() == each.max() for each in found)
    return runs if is_one_layout or recurring > expected + _EXCESS_Z * np.sqrt(expected) else None


def _gaps(side: Side) -> list[np.ndarray]:
    """Each different pattern of missing pairs among its layers."""
    patterns = (layer.missing for layer in side.layers.values() if layer.missing is not None)
    return list({missing.tobytes(): missing for missing in patterns}.values())


def _runs(missing: np.ndarray) -> np.ndarray | None:
    """The run of each item, if most items lie in sets inside which every pair is missing."""
    from scipy.sparse.csgraph import connected_components

    lacks = missing | np.eye(len(missing), dtype=bool)
    has_pairs = ~lacks.all(axis=1)
    own = np.ix_(has_pairs, has_pairs)
    are_joined = np.zeros_like(lacks)
    are_joined[own] = lacks[own] & (np.corrcoef(lacks[own]) > _ALIKE)
    runs = connected_components(are_joined, directed=False)[1]
    is_in_run = (np.bincount(runs)[runs] > 1) & np.all(lacks | (runs[:, None] != runs), axis=1)
    if is_in_run[has_pairs].mean() >= _IN_RUNS:
        return runs
    if _are_clustered(missing[own]):
        raise AmbiguousInput(
            "The missing pairs cluster in sets of items, such as runs, whose effects can pass for agreement. "
            "But the gaps do not show which items share a run.",
            {
                "runs that you know": Fix(groups=..., shuffle="within"),
                "items that were dealt to the runs at random": Fix(shuffle="free"),
            },
        )
    return None


def _are_clustered(missing: np.ndarray) -> bool:
    """Whether the gaps close more triangles than scattered ones would, given how many each item has."""
    counts = missing.sum(axis=1)
    excess = missing - np.outer(counts, counts) / max(1, counts.sum())
    np.fill_diagonal(excess, 0)
    triangles, variance = (np.sum((each @ each) * each) / _CORNER_ORDERS for each in (excess, excess**2))
    return triangles > _EXCESS_Z * np.sqrt(1 + variance)  # a few triangles are no cluster
