"""The models' layers as vectors over the pairs of items, under every draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.linalg import orth
from scipy.spatial.distance import squareform

from repscope._base import InputError, UndefinedError
from repscope._chance.designs import Design
from repscope._compute.run import running
from repscope._data.layer import Layer
from repscope._data.matrices import items_of
from repscope._questions.searchlight.patches import take
from repscope._questions.searchlight.vectors import Correlating, Stripping, lengths_of, untied_length
from repscope._scoring import Findings, Sides, Slot
from repscope._scoring.beyond import Beyond
from repscope._scoring.control.flips import Signs
from repscope._scoring.control.stripped import Stripped
from repscope._scoring.control.terms import RowUnits, Terms
from repscope.metrics import RSA, Metric, UnbiasedCKA

_CORRS = ("rho-a", "spearman", "pearson", "cosine")
_BATCH_ENTRIES, _BATCH_ROWS = 2**22, 1024  # of the draws that are multiplied at once
_HELD_SHARE = 2  # the draws are kept if they take at most one part in this many of the budget
_EXPLAINED = 5e-3  # of a vector's length

Vectors = Correlating | Stripping


def check_metric(metric: Metric) -> None:
    is_rsa = type(metric) is RSA and metric.corr in _CORRS and metric.distance.endswith("euclidean")
    if not (is_rsa or type(metric) is UnbiasedCKA):
        raise InputError(
            f"metric is {metric}, but a searchlight has squared Euclidean or crossnobis distances, and takes "
            f"cka-unbiased, or rsa with corr as one of {', '.join(_CORRS)}. For a model's own distance, give "
            "the model as an RDM. For other metrics, use compare_subjects on regions."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Probes:
    """What scores a patch's distances against the layers of all models, one model after another.

    Attributes:
        vectors: Turns the distances into what is multiplied.
        slots: The layers that have scores.
        observed, chance: (layers, pairs), as paired and in the mean of the null.
        null: Gives batches of (draws, layers, pairs).
        allowance: For each layer, what a control may still carry.
    """

    vectors: Vectors
    slots: list[Slot]
    observed: np.ndarray
    chance: np.ndarray
    null: Callable[[], Iterator[np.ndarray]]
    allowance: np.ndarray
    design: Design
    findings: Findings

    @property
    def by_model(self) -> list[slice]:
        labels = [slot.side for slot in self.slots]
        return [
            slice(labels.index(each), labels.index(each) + labels.count(each))
            for each in dict.fromkeys(labels)
        ]


def probes_of(metric: Metric, sides: Sides, models: Sequence[str]) -> Probes:
    """`models` are the labels of those sides."""
    design, vectors = sides.design, _vectors_of(metric, sides, models[0])
    is_flipped = isinstance(vectors, Stripping) and vectors.is_flipped
    layers, found, undefined = {}, [], {}
    for label in models:
        side = sides[label]
        if side.lacks_pairs:
            raise InputError(
                f"{label} is an RDM with missing pairs (NaN), but a searchlight needs every pair. Fill them "
                "in, or use compare_subjects on regions."
            )
        for place, layer in side.layers.items():
            given = side.given.layers[place] if is_flipped and side.given else layer
            try:
                found.append(_layer_vectors(metric, vectors, given, design.rows))
                layers[Slot(label, place)] = given
            except UndefinedError as error:
                undefined[Slot(label, place)] = str(error)
        if not any(slot.side == label for slot in layers):
            raise InputError(f"{metric} is undefined for {label}: {undefined[Slot(label, place)]}")
    observed, for_null = np.array(found, np.float32).swapaxes(0, 1)

    if is_flipped:
        assert isinstance(vectors, Stripping)
        draws = partial(_flipped, for_null, design, vectors.terms.units.codes)
    else:
        of_window = partial(_window_vectors, metric, vectors, list(layers.values()))
        draws = partial(_shuffled, for_null, design, of_window)
    null = _batched(draws, design.draws, observed)
    has_zero_chance = is_flipped or (metric._has_zero_chance and design.is_free)
    chance = np.zeros_like(observed)
    if design.draws and not has_zero_chance:
        chance += sum(batch.sum(axis=0, dtype=np.float64) for batch in null()) / design.draws
    return Probes(
        vectors=vectors,
        slots=list(layers),
        observed=np.ascontiguousarray(observed),
        chance=chance,
        null=null,
        allowance=np.zeros(len(layers)),
        design=design,
        findings=Findings(undefined),
    )


def with_allowance(probes: Probes, sides: Sides, subjects: Sequence[str]) -> Probes:
    """The product of each layer's leftover and the subjects', at the centres that stand for them."""

    def leftover(layer: Layer) -> float:
        return layer.leftover if isinstance(layer, Stripped) else 0.0

    of_subjects = np.mean([max(map(leftover, sides[label].layers.values()), default=0) for label in subjects])
    of_layers = np.array([leftover(sides[slot.side].layers[slot.place]) for slot in probes.slots])
    return replace(probes, allowance=of_subjects * of_layers)


def _vectors_of(metric: Metric, sides: Sides, model: str) -> Vectors:
    if not isinstance(metric, RSA):
        if isinstance(sides, Beyond):
            return Stripping(sides.removal.terms, is_flipped=True)
        n = sides.design.n
        return Stripping(Terms(np.full((n, 1), n**-0.5), RowUnits(None, n)), is_flipped=False)
    if not isinstance(sides, Beyond):
        return Correlating(metric.corr)
    if sides.control.method == "partial":
        controls = np.array([metric._pooled_pairs(layer) for layer in sides[model].controls])
        return Correlating(metric.corr, controls=orth(controls.T).T.astype(np.float32))
    return Correlating(metric.corr, residuals=sides.removal.residuals.apply)


def _layer_vectors(
    metric: Metric, vectors: Vectors, layer: Layer, rows: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """For the observed score, and for the null. A model's ranks are taken in float64, as ties need."""
    layer = layer if rows is None else layer.subset(rows)
    if isinstance(vectors, Stripping):
        observed, for_null = vectors(squareform(layer.distances("sqeuclidean"), checks=False)[None])
        if not observed.any():
            raise UndefinedError("all its pairs of rows are equally alike.")
        return observed[0], for_null[0]
    assert isinstance(metric, RSA)
    pairs = metric._scored(metric.pairs(layer))
    length = np.linalg.norm(pairs)
    if vectors.controls is not None:
        pairs = pairs - pairs @ vectors.controls.T @ vectors.controls
        if np.linalg.norm(pairs) < _EXPLAINED * length:
            raise UndefinedError("the control explains it wholly, so nothing is left to compare.")
    is_rho_a = metric.corr == "rho-a" and vectors.controls is None
    pairs = pairs / (untied_length(len(pairs)) if is_rho_a else lengths_of(pairs[None])[0])
    return pairs, pairs


def _window_vectors(
    metric: Metric, vectors: Vectors, layers: list[Layer], rows: np.ndarray | None
) -> np.ndarray:
    return np.array([_layer_vectors(metric, vectors, layer, rows)[1] for layer in layers], np.float32)


def _shuffled(
    vectors: np.ndarray, design: Design, of_window: Callable[[np.ndarray | None], np.ndarray]
) -> Iterator[np.ndarray]:
    """Elsewhere a draw reorders the second side. Here the model moves, by the inverse of that order."""
    first, second = np.triu_indices(design.n, 1)
    places = squareform(np.arange(len(first), dtype=np.int32))
    for (order,) in islice(design.orders.batches(1), 1, None):
        inverse = np.argsort(order)
        yield vectors.take(places[inverse[first], inverse[second]], axis=1)
    yield from map(of_window, islice(design.windows(), 1, None))


def _flipped(vectors: np.ndarray, design: Design, units: np.ndarray) -> Iterator[np.ndarray]:
    first, second = np.triu_indices(items_of(vectors.shape[1]), 1)
    signs = Signs(design.orders.exchanges, design.draws, design.orders.streams, units=units)
    for (row,) in islice(signs.batches(1), 1, None):
        yield vectors * (row[first] * row[second]).astype(np.float32)


def _batched(
    draws: Callable[[], Iterator[np.ndarray]], count: int, one: np.ndarray
) -> Callable[[], Iterator[np.ndarray]]:
    """The draws in batches, which are kept if there is room and are otherwise made again for each patch."""
    size = max(1, min(_BATCH_ENTRIES // one.size, _BATCH_ROWS // len(one)))

    def batches() -> Iterator[np.ndarray]:
        remaining = draws()
        while batch := list(islice(remaining, size)):
            yield np.array(batch)

    if _HELD_SHARE * count * one.nbytes > running().budget:
        return batches
    take(count * one.nbytes, "The draws")
    return list(batches()).__iter__
