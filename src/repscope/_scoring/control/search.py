"""More terms, wherever the sides still show an effect of the control; and what may be left after them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from repscope._compute.pool import parallel_map, thread_count
from repscope._compute.run import running
from repscope._scoring.control.candidates import BYTES_PER_CANDIDATE, require_room
from repscope._scoring.control.coordinates import Coordinates, span
from repscope._scoring.control.effects import Blocks, Effects
from repscope._scoring.control.residuals import without
from repscope._scoring.control.stripped import Stripped
from repscope._scoring.control.terms import Terms
from repscope._scoring.side import Side, Slot

_ROUNDS = 16
_LEVEL = 0.05  # of adding terms for nothing, in one round
_MARGIN = 2  # a family is taken to this many times the depth at which an effect shows
_CHEAP = 16  # terms. If a step counted as fewer, a curve would be taken as many steps
_NEARLY_BEST = 0.6  # of the largest gain
_NEW = 1e-3  # among added columns of length 1, a direction this weak adds nothing
_BEYOND_ROUGHEST = 0.5  # of the effect along the rougher half of the added terms, what may lie beyond them
_HARMLESS = 0.5  # deviations of the null
_SLIGHT = 0.25  # deviations of the null, that the allowance may take in place of many terms
_QUIET = 1.0  # a z-score up to which a layer is taken to show nothing of the control
_UNSEEN = 4.0  # the deviations of the null that two layers may share, for each product of such z-scores
_SMALL_ENTRIES = 2**16
_BYTES_PER_TERM = 48  # in each row: float64, and the copies that one layer's covariance takes


class Found(NamedTuple):
    """The terms, and the sides without them: `Stripped` layers, or none where nothing is left."""

    terms: Terms
    sides: dict[str, Side]


def search(sides: Mapping[str, Side], control: Coordinates) -> Found:
    columns, sizes = control.candidates, control.family_sizes
    family = np.repeat(np.arange(len(sizes)), sizes)
    place = np.concatenate([np.arange(size) for size in sizes])
    starts = np.flatnonzero(place & (place - 1) == 0)  # a family's blocks hold 1, 1, 2, 4, ... columns
    reach = _MARGIN * np.maximum(2 * place[starts], 1)
    is_alone = sizes[family[starts]] == 1  # the many single terms must not hide the few blocks
    levels = _LEVEL / 2 / np.where(is_alone, is_alone.sum(), (~is_alone).sum())
    is_product = is_alone & ((columns != 0) & (columns != 1)).any(axis=0)[starts]
    least_costs = np.where(is_product, 1, _CHEAP)

    depths, terms, smoother = np.zeros(len(sizes)), control.terms, control.terms
    for turn in range(1, _ROUNDS + 1):
        left = {label: without(side, terms, any_rdm=True) for label, side in sides.items()}
        effects = _effects(left, terms, Blocks.of(columns, starts, slice(sizes[0]), terms))
        if not effects:
            return Found(terms, left)
        shown = _shown(list(effects.values()), levels)
        costs = reach - depths[family[starts]]
        is_open = shown & (costs > 0)
        if _is_slight(list(effects.values()), shown, terms):
            is_open &= costs <= _CHEAP
        taken = _worth_taking(list(effects.values()), is_open, np.maximum(costs, least_costs))
        if taken.any() and turn < _ROUNDS:
            np.maximum.at(depths, family[starts[taken]], reach[taken])
        else:
            beyond = _BEYOND_ROUGHEST * _carried(sides, effects, smoother, terms)
            has_died_out = np.sort(beyond)[-2:].prod() < _HARMLESS * _null_deviation(terms)
            has_room = np.sum(place < depths[family]) < control.most_terms - control.terms.basis.shape[1]
            if has_died_out or not has_room or turn == _ROUNDS or np.all((depths == 0) | (depths >= sizes)):
                break
            depths *= _MARGIN
        wanted = np.flatnonzero(place < depths[family])
        require_room(_needed(columns, min(control.most_terms, control.terms.basis.shape[1] + len(wanted))))
        smoother, terms = _extended(control, columns[:, wanted], place[wanted] / depths[family[wanted]])

    leftovers = beyond + np.array([_still_visible(each, shown) for each in effects.values()])
    if share := control.share_left(terms):  # which may act as the rest of a wide control does
        leftovers += np.sqrt(2) * share * _carried(sides, effects, control.of_variables, terms)
    for (slot, each), leftover in zip(effects.items(), leftovers.tolist(), strict=True):
        left[slot.side].layers[slot.place] = replace(each.layer, leftover=leftover)
    return Found(terms, left)


def _needed(candidates: np.ndarray, terms: int) -> int:
    """The bytes of a round, if layers are taken one at a time."""
    return BYTES_PER_CANDIDATE * candidates.size + _BYTES_PER_TERM * terms * len(candidates)


def _effects(sides: Mapping[str, Side], terms: Terms, blocks: Blocks) -> dict[Slot, Effects]:
    layers = {Slot(label, at): layer for label, side in sides.items() for at, layer in side.layers.items()}
    is_small = all(layer.n * layer.width < _SMALL_ENTRIES for layer in layers.values())
    is_tight = thread_count() * _needed(blocks.columns, terms.basis.shape[1]) > running().budget
    found = parallel_map(partial(Effects.of, terms, blocks), list(layers.values()), is_small or is_tight)
    return dict(zip(layers, found, strict=True))


def _shown(layers: Sequence[Effects], levels: np.ndarray) -> np.ndarray:
    """Which blocks two layers show together, by Fisher's method, each at its own level."""
    from scipy.special import chdtri, log_ndtr

    scores = np.sort([layer.scores[:-1] for layer in layers], axis=0)[-2:]
    surprise = -log_ndtr(-scores) - np.log(len(layers) / 2)
    return 2 * surprise.clip(min=0).sum(axis=0) > chdtri(4, levels)


def _is_slight(layers: Sequence[Effects], shown: np.ndarray, terms: Terms) -> bool:
    """Whether all that shows could hardly move a score, even if two layers had as much as any has.

    Blocks also show by chance, and most often in layers that agree, since those share their luck. Among many
    rows such a block is harmless, and a rough one would cost hundreds of terms.
    """
    largest = max(layer.sizes[:-1].clip(min=0).sum(where=shown) for layer in layers)
    return bool(largest**2 < _SLIGHT * _null_deviation(terms))


def _worth_taking(layers: Sequence[Effects], shown: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """A strong effect shows in many blocks. Those that explain less, for the terms that they cost, wait."""
    sizes = np.sum([layer.sizes[:-1].clip(min=0) for layer in layers], axis=0)
    gains = shown * sizes / np.sqrt(costs)
    return gains > _NEARLY_BEST * gains.max()


def _extended(control: Coordinates, columns: np.ndarray, roughness: np.ndarray) -> tuple[Terms, Terms]:
    """The terms with the smoother half of these columns, and with all. The roughest may find no room."""
    terms, columns = control.terms, columns.astype(np.float64)
    columns /= np.linalg.norm(columns, axis=0).clip(min=np.finfo(np.float32).tiny)
    order = np.argsort(roughness, kind="stable")
    order = order[np.linalg.norm(terms.apply(columns), axis=0)[order] > _NEW]
    order = order[: max(0, control.most_terms - terms.basis.shape[1])]
    is_rough = roughness[order] > roughness[order].max(initial=0) / 2
    steps = []
    for part in (order[~is_rough], order[is_rough]):
        terms = replace(terms, basis=np.hstack([terms.basis, span(terms.apply(columns[:, part]), _NEW)]))
        steps.append(terms)
    return steps[0], steps[1]


def _carried(
    sides: Mapping[str, Side], effects: Mapping[Slot, Effects], fewer: Terms, terms: Terms
) -> np.ndarray:
    """For each layer, its effect along the terms that follow the `fewer`."""
    if fewer.count == terms.count:
        return np.zeros(len(effects))
    before = {label: without(side, fewer, any_rdm=True).layers for label, side in sides.items()}
    added = terms.basis[:, fewer.basis.shape[1] :]
    return np.array([each.carried(before[slot.side][slot.place], added) for slot, each in effects.items()])


def _null_deviation(terms: Terms) -> float:
    return np.sqrt(2) / (len(terms.basis) - terms.count)


def _still_visible(effects: Effects, shown: np.ndarray) -> float:
    """An effect in blocks that found no room; and one that is spread thinly over the whole first family."""
    thin = max(effects.scores[-1] - _QUIET, 0) * np.sqrt(_UNSEEN * _null_deviation(effects.layer.terms))
    return float(effects.sizes[:-1].max(initial=0, where=shown) + thin)


def ranks_by_length(found: Found) -> np.ndarray:
    """For each row, a rank that rises with the length of its residuals."""
    lengths = np.zeros(len(found.terms.basis))
    for layer in (layer for side in found.sides.values() for layer in side.layers.values()):
        assert isinstance(layer, Stripped)
        lengths += layer.lengths / np.abs(layer.lengths).sum()
    return np.argsort(np.argsort(lengths, kind="stable"))
