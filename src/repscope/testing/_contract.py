"""The contract that every metric passes."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from repscope import metrics
from repscope._base import DataWarning, InputError
from repscope._data import RDM, Kernel
from repscope._questions.pair.ask import compare, similarity
from repscope.metrics._base import INVARIANCES, Metric

Map = Callable[[np.ndarray], np.ndarray]

_SAME = 1e-5  # what float32 engines promise
_IMPLIED = {"linear": {"rotation", "scale", "unit-order"}, "rotation": {"unit-order"}}


def check_metric(metric: Any, *, rng: Any = 0) -> None:
    """Test a metric against everything that it declares, and raise AssertionError listing what fails.

    - Related inputs score closer than unrelated ones, and no score passes `bound` or `worst`.
    - The score is unchanged under each map in `invariant_to`, and changes under each other one.
    - Swapping the sides leaves it unchanged if `symmetric`, and changes it if not.
    - Each kind in `accepts` gives the score of the features that it was made from.
    - The engine's permuted scores equal the metric on really permuted rows, and a table of several
      layers equals its pairs taken one at a time, with any number of threads.

    A declaration of None, as a plain function has, is not tested.
    """
    chosen, generator = metrics.get(metric), np.random.default_rng(rng)
    n = max(80, 8 * chosen._neighbour_count)
    # Correlated columns of unequal size, so that no metric is undefined or invariant by accident.
    latent = generator.standard_normal((n, 4)) * [2.0, 1.4, 1.0, 0.7]
    x, y, other_x, other_y = (
        (latent @ generator.standard_normal((4, 8)) + generator.standard_normal((n, 8))) / 2 for _ in range(4)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        failures = [
            *_range(chosen, x, y, generator),
            *_invariances(chosen, [(x, y), (other_x, other_y), (x, other_y)], generator),
            *_symmetry(chosen, [(x, y), (other_x, other_y), (x, other_y)]),
            *_kinds(chosen, x, y),
            *_engine(chosen, [x, other_x], [y, other_y, x[::-1]], generator),
        ]
    if failures:
        raise AssertionError(f"{chosen} breaks its contract:\n" + "\n".join(f"- {line}" for line in failures))


def _differ(a: Any, b: Any) -> bool:
    return not np.allclose(a, b, rtol=_SAME, atol=_SAME)


def _gap(a: Any, b: Any) -> str:
    return f"{np.abs(np.subtract(a, b)).max():.3g}"


def _range(metric: Metric, x: np.ndarray, y: np.ndarray, generator: np.random.Generator) -> Iterator[str]:
    sign = -1 if metric.lower_is_closer else 1
    near = x + 0.05 * generator.standard_normal(x.shape)
    try:
        same, close, related = (similarity(x, other, metric) for other in (x, near, y))
        shuffled = [similarity(x, generator.permutation(near), metric) for _ in range(5)]
    except InputError as error:
        raise AssertionError(f"{metric} breaks its contract:\n- {error}") from error
    if not all(sign * close > sign * score for score in shuffled):
        yield (
            f"lower_is_closer is {metric.lower_is_closer}, but a near copy scores {close:.4g} and the "
            f"same rows shuffled score {np.mean(shuffled):.4g}."
        )
    if (
        metric.worst is not None
        and (least := min(sign * s for s in (same, related, *shuffled))) < sign * metric.worst - _SAME
    ):
        yield f"worst is {metric.worst}, but a score is {sign * least:.6g}."
    # Results are clipped to the bound, so look at what the engine gives without one.
    if (
        metric.bound is not None
        and sign * ((best := similarity(x, x, _unbounded(metric))) - metric.bound) > _SAME
    ):
        yield f"bound is {metric.bound}, but a layer scores {best:.6g} with itself."


def _unbounded(metric: Metric) -> Metric:
    clone: Metric = object.__new__(type(type(metric).__name__, (type(metric),), {"bound": None}))
    clone.__dict__.update({key: value for key, value in vars(metric).items() if key != "bound"})
    return clone


def _maps(width: int, generator: np.random.Generator) -> dict[str, Map]:
    turn, other = (np.linalg.qr(generator.standard_normal((width, width)))[0] for _ in range(2))
    offset = 3 * generator.standard_normal(width)
    return {
        "rotation": lambda a: a @ turn,
        "scale": lambda a: 3.7 * a,
        "shift": lambda a: a + offset,
        "linear": lambda a: a @ turn * np.geomspace(0.03, 3, width) @ other,
        "unit-order": lambda a: np.roll(a, 3, axis=1),
    }


def _invariances(
    metric: Metric, pairs: list[tuple[np.ndarray, np.ndarray]], generator: np.random.Generator
) -> Iterator[str]:
    if metric.invariant_to is None:
        return
    if unknown := set(metric.invariant_to) - set(INVARIANCES):
        yield f"invariant_to has {sorted(unknown)}, but the known maps are {', '.join(INVARIANCES)}."
    claimed = set(metric.invariant_to).union(*(_IMPLIED.get(name, set()) for name in metric.invariant_to))
    before = np.array([[similarity(x, y, metric)] for x, y in pairs])
    for name, change in _maps(pairs[0][0].shape[1], generator).items():
        after = np.array(
            [[similarity(change(x), y, metric), similarity(x, change(y), metric)] for x, y in pairs]
        )
        if name in claimed and _differ(before, after):
            yield f"It claims invariance to {name}, but that moves a score by {_gap(before, after)}."
        elif name not in claimed and not _differ(before, after):
            yield f"It does not claim invariance to {name}, but that leaves every score unchanged."


def _symmetry(metric: Metric, pairs: list[tuple[np.ndarray, np.ndarray]]) -> Iterator[str]:
    if metric.symmetric is None:
        return
    # A score in steps of 1/n can be the same both ways by luck, so unrelated pairs are tried too.
    pairs = pairs + [(x, np.roll(y, shift, axis=0)) for x, y in pairs for shift in (1, 2)]
    forth, back = np.array([[similarity(x, y, metric), similarity(y, x, metric)] for x, y in pairs]).T
    if _differ(forth, back) == metric.symmetric:
        yield f"symmetric is {metric.symmetric}, but a swap moves a score by {_gap(forth, back)}."


def _kinds(metric: Metric, x: np.ndarray, y: np.ndarray) -> Iterator[str]:
    from scipy.spatial.distance import pdist

    expected = similarity(x, y, metric)
    distance = getattr(metric, "distance", "euclidean")
    makers = {"kernel": lambda a: Kernel(a @ a.T), "rdm": lambda a: RDM(pdist(a, distance))}
    for kind in sorted(metric.accepts & set(makers)):
        try:
            found = [similarity(makers[kind](x), y, metric), similarity(x, makers[kind](y), metric)]
        except InputError as error:
            yield f"accepts has {kind!r}, but that is refused: {error}"
            continue
        if _differ(found, expected):
            yield f"accepts has {kind!r}, but that is {_gap(found, expected)} off the features' score."


def _engine(
    metric: Metric, xs: list[np.ndarray], ys: list[np.ndarray], generator: np.random.Generator
) -> Iterator[str]:
    orders = np.array([generator.permutation(len(xs[0])) for _ in range(3)])
    tables: list[np.ndarray] = []

    def keep(table: np.ndarray) -> float:
        tables.append(table)
        return float(table.mean())

    one, three = (
        compare(xs, ys, metric, permutations=orders, alpha=0.25, aggregate=keep, workers=w) for w in (1, 3)
    )
    if not np.array_equal(one.null, three.null):
        yield "The same call gave different scores, on one thread and on three."
    for order, table in zip([np.arange(len(xs[0])), *orders], tables, strict=False):
        expected = np.array([[similarity(x, y[order], metric) for y in ys] for x in xs])
        if _differ(table, expected):
            yield (
                f"The engine's scores differ by {_gap(table, expected)} from those of really permuted "
                "rows. What is prepared must not depend on the order of the rows."
            )
            return
