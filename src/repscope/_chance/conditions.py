"""Do models differ more between conditions than within one? The unit that is permuted is the model."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from repscope._base import InputError
from repscope._chance.aggregates import Tables
from repscope._chance.calibration import refuse_unreachable
from repscope._chance.multiple import family_wise
from repscope._chance.streams import Streams
from repscope._compute.pool import spans

_TIE = 1e-9  # all labellings use the same scores, so only the order of sums tells equal statistics apart
_LEAST_ERROR = 1e-6  # a smaller standard error is the rounding of the scores
_BATCH_ENTRIES = 2**21
_FITTING_ROUNDS = 200


@dataclass(frozen=True, eq=False)
class Labellings:
    """Each model's condition, as a code from 0: first as observed, and then under each draw.

    Attributes:
        exact: Whether every distinct labelling is there once.
        counted: For each two models, whether their score enters the means.
    """

    codes: np.ndarray
    exact: bool
    counted: np.ndarray


class ConditionTests(NamedTuple):
    """One value per layer. `within` has one for each condition too, and `between` is the mean over pairs."""

    shift: np.ndarray
    shift_pvalues: np.ndarray
    spread: np.ndarray
    spread_pvalues: np.ndarray
    within: np.ndarray
    between: np.ndarray


def labellings(
    conditions: np.ndarray, paired: np.ndarray | None, draws: int, alpha: float, streams: Streams
) -> Labellings:
    """Labels move among models of one `paired` code, or among all. Refuses what could not reach alpha."""
    strata = np.zeros(len(conditions), int) if paired is None else paired
    members = [np.flatnonzero(strata == code) for code in np.unique(strata)]
    count = _count(conditions, members)
    if (least := _least_pvalue(conditions, members)) > alpha:
        raise _too_few(conditions, paired is not None, count, least, alpha)
    refuse_unreachable(alpha, draws)
    counted = _counted_pairs(conditions, strata)
    if count <= draws + 1:
        others = [codes for codes in _all(conditions, members) if not np.array_equal(codes, conditions)]
        return Labellings(np.array([conditions, *others]), exact=True, counted=counted)
    codes, generator = np.tile(conditions, (draws + 1, 1)), streams.child("conditions").generator()
    for models in members:
        codes[1:, models] = generator.permuted(codes[1:, models], axis=1)
    return Labellings(codes, exact=False, counted=counted)


def _counted_pairs(conditions: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Models that share a seed are more alike for that, so they are left out if other pairs remain."""
    apart = strata[:, None] != strata
    members = np.eye(conditions.max() + 1)[conditions]
    return apart if np.all(members.T @ apart @ members) else ~np.eye(len(strata), dtype=bool)


def _count(conditions: np.ndarray, members: list[np.ndarray]) -> int:
    return math.prod(
        math.factorial(len(models))
        // math.prod(map(math.factorial, np.bincount(conditions[models]).tolist()))
        for models in members
    )


def _least_pvalue(conditions: np.ndarray, members: list[np.ndarray]) -> float:
    """Conditions with the same numbers of models can swap names, which ties with the observed labelling."""
    makeups = Counter(
        tuple(int(np.sum(conditions[models] == code)) for models in members) for code in np.unique(conditions)
    )
    return math.prod(map(math.factorial, makeups.values())) / _count(conditions, members)


def _too_few(conditions: np.ndarray, paired: bool, count: int, least: float, alpha: float) -> InputError:
    if count == 1:
        return InputError(
            "No label of paired has models of different conditions, so no condition can be permuted. Give "
            "models that share a seed the same label in paired, or leave paired out."
        )
    kinds = int(conditions.max()) + 1

    def suffices(each: int) -> bool:
        models = np.arange(kinds * each)
        return _least_pvalue(models % kinds, np.split(models, each) if paired else [models]) <= alpha

    needed = next(filter(suffices, itertools.count(2)))
    sizes = " + ".join(map(str, np.bincount(conditions)))
    return InputError(
        f"With {sizes} {'paired ' if paired else ''}models the smallest p-value is {least:.3g}, so nothing "
        f"could pass alpha={alpha:g}. That takes {needed} models in each condition, {kinds * needed} in all. "
        "Train more seeds, or leave out conditions to see the scores with no test."
    )


def _all(conditions: np.ndarray, members: list[np.ndarray]) -> Iterator[np.ndarray]:
    for parts in itertools.product(*(_orders(Counter(conditions[models].tolist())) for models in members)):
        codes = np.empty_like(conditions)
        codes[np.concatenate(members)] = np.concatenate(parts)
        yield codes


def _orders(counts: Counter[int]) -> list[np.ndarray]:
    """Every distinct order of labels with these counts."""
    (code, count), *rest = counts.items()
    if not rest:
        return [np.full(count, code)]
    found, inner = [], _orders(Counter(dict(rest)))
    for places in itertools.combinations(range(counts.total()), count):
        others = np.delete(np.arange(counts.total()), places)
        for order in inner:
            found.append(np.full(counts.total(), code))
            found[-1][others] = order
    return found


def condition_tests(scores: np.ndarray, labelled: Labellings) -> ConditionTests:
    """From symmetric chance-adjusted scores (layers, models, models).

    A shift is NaN, with a p-value of 1, where the models of some condition agree no more than chance.
    """
    means = _means(scores, labelled)
    spread = np.ptp(means.within, axis=2)
    within, squares = (
        means.within[0],
        _means(scores**2, replace(labelled, codes=labelled.codes[:1])).within[0],
    )
    deviation = np.sqrt((squares - within**2).clip(min=0))
    at_chance = np.any(within <= deviation + _TIE, axis=1)
    return ConditionTests(
        shift=np.where(at_chance, np.nan, _shift(means)[0]),
        shift_pvalues=np.where(at_chance, 1.0, _over_layers(_shift_beyond_noise(scores, means, labelled))),
        spread=spread[0],
        spread_pvalues=_over_layers(spread),
        within=within.copy(),
        between=means.between[0].mean(axis=1),
    )


class _Means(NamedTuple):
    """For each labelling and layer, the mean within each condition, and that between each two."""

    within: np.ndarray
    between: np.ndarray

    def within_each_two(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = np.triu_indices(self.within.shape[2], 1)
        return self.within[..., first], self.within[..., second]


def _means(table: np.ndarray, labelled: Labellings, power: int = 1) -> _Means:
    """With `power` 2, a table of variances gives the variances of the means."""
    codes, kinds = labelled.codes, int(labelled.codes[0].max()) + 1
    indicators, table = np.eye(kinds), table * labelled.counted
    each_once = 1 - indicators / 2  # a pair within a condition is in the table twice
    pairs = indicators[codes[0]].T @ labelled.counted @ indicators[codes[0]] * each_once

    def blocks(batch: slice) -> np.ndarray:
        members = indicators[codes[batch]][:, None]
        return members.mT @ table @ members * each_once / pairs**power

    batches = spans(len(codes), _BATCH_ENTRIES // (table[..., 0].size * kinds))
    means = np.concatenate([blocks(batch) for batch in batches])
    first, second = np.triu_indices(kinds, 1)
    return _Means(means.diagonal(axis1=2, axis2=3), means[:, :, first, second])


def _positive(values: np.ndarray) -> np.ndarray:
    return np.where(values > _TIE, values, np.nan)


def _shift(means: _Means) -> np.ndarray:
    first, second = map(_positive, means.within_each_two())
    return np.mean(1 - means.between / np.sqrt(first * second), axis=2)


def _shift_beyond_noise(scores: np.ndarray, means: _Means, labelled: Labellings) -> np.ndarray:
    """The test's statistic: each labelling's shift less what noise alone predicts, over its standard error.

    Mixing noisy and clean models lowers the plain shift and changes its variance, so the true labelling would
    stand out for noise alone. No label enters the prediction, so the test stays exact.
    """
    noise_alone = _products_of_reliabilities(scores, labelled.counted)
    excess = _shift(means) - _shift(_means(noise_alone, labelled))
    variances = _means((scores - noise_alone) ** 2, labelled, power=2)
    first, second = map(_positive, means.within_each_two())
    of_first, of_second = variances.within_each_two()
    variance = variances.between / (first * second) + (of_first / first**2 + of_second / second**2) / 4
    return np.nan_to_num(excess / np.sqrt(variance.mean(axis=2)).clip(min=_LEAST_ERROR))


def _products_of_reliabilities(scores: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The table rᵢrⱼ with the same row sums: that of models which differ only in how noisy they are."""
    sums = (scores * counted).sum(axis=2).clip(min=_TIE)
    reliabilities = np.ones(sums.shape)
    for _ in range(_FITTING_ROUNDS):
        reliabilities = np.sqrt(reliabilities * sums / (reliabilities @ counted))
    return reliabilities[:, :, None] * reliabilities[:, None, :]


def _over_layers(statistics: np.ndarray) -> np.ndarray:
    return family_wise(Tables(statistics, np.full(statistics.shape[1], _TIE)), len(statistics))
