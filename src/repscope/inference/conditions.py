"""Do models differ more between conditions than within one? The unit that is permuted is the model."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from repscope._compute.pool import spans
from repscope._errors import InputError
from repscope.inference.aggregates import Tables
from repscope.inference.calibration import refuse_unreachable
from repscope.inference.multiple import family_wise
from repscope.inference.streams import Streams

_TIE = 1e-9  # all labellings use the same scores, so only the order of sums tells equal statistics apart
_SHIFT_RANGE = (-1, 2)  # of the test's statistic: beyond it, a ratio of two scores near 0 is noise
_BATCH_ENTRIES = 2**21


@dataclass(frozen=True, eq=False)
class Labellings:
    """Each model's condition, as a code from 0: first as observed, and then under each draw.

    Attributes:
        exact: Whether every distinct labelling is there once.
    """

    codes: np.ndarray
    exact: bool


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
    if count <= draws + 1:
        others = [codes for codes in _all(conditions, members) if not np.array_equal(codes, conditions)]
        return Labellings(np.array([conditions, *others]), exact=True)
    codes, generator = np.tile(conditions, (draws + 1, 1)), streams.child("conditions").generator()
    for models in members:
        codes[1:, models] = generator.permuted(codes[1:, models], axis=1)
    return Labellings(codes, exact=False)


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


def condition_tests(scores: np.ndarray, codes: np.ndarray) -> ConditionTests:
    """From symmetric chance-adjusted scores (layers, models, models), and `Labellings.codes`.

    A shift is NaN, with a p-value of 1, where the models of some condition agree no more than chance.
    """
    kinds = int(codes[0].max()) + 1
    batches = spans(len(codes), _BATCH_ENTRIES // (scores[..., 0].size * kinds))
    means = np.concatenate([_block_means(scores, codes[batch], kinds) for batch in batches])
    first, second = np.triu_indices(kinds, 1)
    within, between = means.diagonal(axis1=2, axis2=3), means[:, :, first, second]
    positive = np.where(within > _TIE, within, np.nan)
    shift = np.mean(1 - between / np.sqrt(positive[..., first] * positive[..., second]), axis=2)
    spread = np.ptp(within, axis=2)
    return ConditionTests(
        shift=shift[0],
        shift_pvalues=_over_layers(np.nan_to_num(shift, nan=_SHIFT_RANGE[0]).clip(*_SHIFT_RANGE)),
        spread=spread[0],
        spread_pvalues=_over_layers(spread),
        within=within[0].copy(),
        between=between[0].mean(axis=1),
    )


def _block_means(scores: np.ndarray, codes: np.ndarray, kinds: int) -> np.ndarray:
    """For each labelling and layer, the mean score of distinct models for each pair of conditions."""
    members = np.eye(kinds)[codes][:, None]
    sizes = np.bincount(codes[0])
    pairs = np.outer(sizes, sizes) - np.diag(sizes)
    return members.mT @ (scores * (1 - np.eye(scores.shape[1]))) @ members / pairs


def _over_layers(statistics: np.ndarray) -> np.ndarray:
    cells = (statistics.shape[1], 1)
    tables = Tables(
        scores=statistics[:, :, None],
        tolerance=np.full(cells, _TIE),
        diagonal=np.zeros(cells, bool),
        bound=None,
        lower_is_closer=False,
    )
    return family_wise(tables, len(statistics))[:, 0]
