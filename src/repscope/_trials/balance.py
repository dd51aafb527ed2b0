"""Keeping the design out of the means: the numbers of trials, and the runs that they fall in."""

import numpy as np

from repscope._base import AmbiguousInput, Fix
from repscope._trials.layout import TrialLayout, group_means

_REJECTED = 0.1  # the share of trials, lost at random, that is still "a few"
_REJECTION_RISK = 0.001  # of taking such a loss for a design
_MOST_EXPLAINED = 0.02  # of the variance of the squared distances
_SAMPLE = 300  # items, or pairs of trials, that are enough to estimate it
_OFFSET_RISK = 0.001  # of finding offsets where there are none
_INDEPENDENT_CHANNELS = 5  # at most this many are counted on, since neighbours share their noise
_RIDGE = 1e-9  # settles the offset that all runs share, which the trials cannot tell


def _unequal_by_design(counts: np.ndarray) -> bool:
    """Whether these differ by more than a few rejections explain. Chance counts follow no model."""
    from scipy.special import bdtrc, chdtrc

    planned, lost = counts.max(), np.sum(counts.max() - counts)
    spread = len(counts) * counts.var() / (planned * _REJECTED * (1 - _REJECTED))
    as_many = bdtrc(lost - 1, planned * len(counts), _REJECTED)
    as_uneven = chdtrc(len(counts) - 1, spread)
    return bool(min(as_many, as_uneven) < _REJECTION_RISK)


def noise_sample(values: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Differences between repeats of an item, scaled to the noise of one trial."""
    by_item = np.argsort(items, kind="stable")
    places = _some(np.flatnonzero(np.diff(items[by_item]) == 0))
    return (values[by_item[places]] - values[by_item[places + 1]]) / np.sqrt(2)


def counts_matter(means: np.ndarray, noise: np.ndarray, counts: np.ndarray, what: str) -> bool:
    """Whether they shape the distances, which is refused unless they may be chance.

    A mean of n trials keeps 1/n of their noise, which adds to its squared distance from every other.
    """
    items = _some(np.argsort(counts, kind="stable"))
    centred = means[items] - means[items].mean(axis=0)
    products, (first, second) = centred @ centred.T, np.triu_indices(len(items), 1)
    distances = products[first, first] + products[second, second] - 2 * products[first, second]
    kept_noise = np.vdot(noise, noise) / len(noise) / counts[items]
    added = kept_noise[first] + kept_noise[second]
    if added.std() <= np.sqrt(_MOST_EXPLAINED) * distances.std():
        return False
    if not _unequal_by_design(counts):
        return True
    share = (added.std() / max(added.std(), distances.std())) ** 2
    raise AmbiguousInput(
        f"The items have from {counts.min():,} to {counts.max():,} trials, and a mean of fewer is noisier. "
        f"That alone explains about {share:.0%} of how the distances in {what} vary.",
        {
            "distances that the counts do not bias": Fix(distance="crossnobis"),
            f"means of equally many trials ({counts.min():,} each)": Fix(unequal="trim"),
            "means of all trials, whose distances then show the counts": Fix(unequal="keep"),
        },
    )


def _some(places: np.ndarray) -> np.ndarray:
    return places[np.linspace(0, len(places) - 1, min(len(places), _SAMPLE)).astype(np.int64)]


def level_runs(values: np.ndarray, layout: TrialLayout, what: str) -> None:
    """If the runs have offsets, take them off `values`: the least-squares fit of item plus run."""
    from scipy.sparse import bmat
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import LinearOperator, cg

    counts = layout.counts()
    per_run, per_item = counts.sum(axis=1)[:, None], counts.sum(axis=0)[:, None]

    def normal_equations(flat: np.ndarray) -> np.ndarray:
        offsets = flat.reshape(len(per_run), -1)
        return np.ravel((1 + _RIDGE) * per_run * offsets - counts @ (counts.T @ offsets / per_item))

    residuals = values - group_means(values, layout.items)[layout.items]
    if _groups_differ(residuals, layout.runs, fitted=len(per_item)):
        sums = np.ravel(per_run * group_means(residuals, layout.runs))
        size = np.abs(sums).max()  # the solver's tests for 0 are absolute, and MEG comes in tesla
        offsets = size * cg(LinearOperator((len(sums),) * 2, normal_equations), sums / size, atol=0)[0]
        offsets = offsets.reshape(len(per_run), -1)[layout.runs]
        values -= offsets - offsets.mean(axis=0)

    count, sets = connected_components(bmat([[None, counts.T], [counts, None]]))  # of items, then of runs
    if count > 1 and _groups_differ(group_means(values, layout.items), sets[: len(per_item)], fitted=1):
        raise AmbiguousInput(
            f"The items fall into {count:,} sets that share no run, and the sets differ in {what}. That may "
            "come from the items or from the runs. If from the runs, take each run's mean off its trials.",
            {"differences that belong to the items": Fix(runs=None)},
        )


def _groups_differ(rows: np.ndarray, groups: np.ndarray, fitted: int) -> bool:
    """An F test over all channels. `fitted` counts the means that the rows have lost, or lose here."""
    from scipy.special import fdtri

    between, within = groups.max(), len(rows) - fitted - groups.max()
    if min(between, within) < 1:
        return False
    explained = len(rows) * group_means(rows, groups)[groups].var(axis=0).sum()
    left = len(rows) * rows.var(axis=0).sum() - explained
    channels = min(rows.shape[1], _INDEPENDENT_CHANNELS)
    critical = fdtri(channels * between, channels * within, 1 - _OFFSET_RISK)
    return bool(explained / between > critical * max(left, 0) / within)
