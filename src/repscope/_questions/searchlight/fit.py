"""Every model at every centre. One product gives the null of the whole group, since a mean is linear."""

from collections.abc import Mapping

import numpy as np

from repscope._chance.maps import standardised
from repscope._questions.searchlight.maps import Maps, OverSubjects, Scan
from repscope._questions.searchlight.patches import Patch
from repscope._questions.searchlight.patterns import Subject
from repscope._questions.searchlight.probes import Probes

Items = Mapping[Subject, np.ndarray]  # for each subject, the items that are scored, in the shared order


def fit_maps(probes: Probes, items: Items, scan: Scan) -> Maps:
    patches, by_model, draws = scan.patches, probes.by_model, probes.design.draws
    models, count = len(by_model), len(items)
    raw, chance, scores = patches.empty(models), patches.empty(models), patches.empty(count, models)
    best, places = np.zeros(raw.shape, int), np.array([slot.place for slot in probes.slots])
    over_items, over_subjects = patches.family(draws, models), OverSubjects(scan, count, models)
    slope_over_items = None if scan.covariate is None else patches.family(draws, models)
    # The mean over subjects, and perhaps the slope.
    weights = np.array([np.full(count, 1 / count), *([scan.covariate.weights] if scan.covariate else [])])
    pairs = np.array(np.triu_indices(len(next(iter(items.values()))), 1))

    def scored(patch: Patch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each subject's (layers, centres) scores, the same less chance, and the null's statistics."""
        own, excess = np.empty((2, count, len(places), len(patch.centres)))
        sums = np.zeros((len(weights), len(patch.centres), probes.observed.shape[1]), np.float32)
        for number, (subject, rows) in enumerate(items.items()):
            observed, for_null = probes.vectors(patch.distances(subject, rows[pairs]))
            own[number] = probes.observed @ observed.T
            excess[number] = own[number] - probes.allowance[:, None] - probes.chance @ for_null.T
            for total, weight in zip(sums, weights[:, number].tolist(), strict=True):
                total += weight * for_null

        statistics, done = np.empty((len(weights), draws + 1, models, len(patch.centres)), np.float32), 1
        for batch in probes.null():
            tables = (batch.reshape(-1, batch.shape[2]) @ sums.mT).reshape(len(sums), *batch.shape[:2], -1)
            statistics[:, done : done + len(batch)] = _at_best(tables, by_model)
            done += len(batch)
        return own, excess, statistics

    def work(patch: Patch) -> None:
        (own, excess, statistics), centres = scored(patch), patch.centres
        tables = np.tensordot(weights, own, 1)[:, None]
        tables[0] -= probes.allowance[:, None]
        statistics[:, :1] = _at_best(tables, by_model)
        chosen = np.array([layers.start + tables[0, 0, layers].argmax(axis=0) for layers in by_model])
        scores[..., centres] = np.take_along_axis(own, chosen[None], axis=1)
        raw[:, centres], best[:, centres] = scores[..., centres].mean(axis=0), places[chosen]
        if not draws:
            return
        chance[:, centres] = statistics[0, 1:].mean(axis=0, dtype=np.float64)
        z = standardised(statistics[0])
        over_items.record(centres, z[0], z[1:])
        if slope_over_items is not None:
            both_ways = np.abs(standardised(statistics[1]))
            slope_over_items.record(centres, both_ways[0], both_ways[1:])
        at_best = np.take_along_axis(excess, chosen[None], axis=1)
        over_subjects.record(centres, [excess[:, layers] for layers in by_model], at_best)

    patches.visit(work, max(pairs.shape[1], draws * models, scan.draws * models, count * len(places)))
    denominator = probes.design.denominator
    of_slope = [] if slope_over_items is None else [slope_over_items.tested(denominator)]
    return Maps(
        raw=raw,
        chance=chance,
        scores=scores,
        best=best,
        slope=over_subjects.slope,
        items=over_items.tested(denominator) if draws else None,
        second=over_subjects.of_mean(),
        of_slope=[*of_slope, *over_subjects.of_slope()],
    )


def _at_best(tables: np.ndarray, by_model: list[slice]) -> np.ndarray:
    """From (mean and slope, draws, layers, centres), each model's layer with the best mean in each draw."""
    if len(by_model) == tables.shape[2]:
        return tables
    if len(tables) == 1:
        return np.stack([tables[:, :, layers].max(axis=2) for layers in by_model], axis=2)
    chosen = np.stack([layers.start + tables[0, :, layers].argmax(axis=1) for layers in by_model], axis=1)
    return np.take_along_axis(tables, chosen[None], axis=2)
