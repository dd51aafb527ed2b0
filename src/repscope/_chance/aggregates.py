"""How a table of layer pairs becomes one number, the same way under every permutation."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from repscope._base import Fix, InputError, one_of, whole_number
from repscope._chance.calibration import Calibration, apply_rule
from repscope._chance.designs import HALF_DRAWS
from repscope._data.depths import at_equal_depth

NAMES = ("max", "mean", "row-max", "column-max", "top", "diagonal", "matched", "max-adjusted")


class Tables(NamedTuple):
    """Scores of the layers that were not left out. `scores[0]` is the observed table."""

    scores: np.ndarray  # (K + 1, layers of x, layers of y)
    tolerance: np.ndarray  # per cell: scores this close to the observed one are the same
    bound: float | None = None
    lower_is_closer: bool = False
    diagonal: np.ndarray = np.False_  # type: ignore[assignment]  # per cell: whether "diagonal" pairs it

    @property
    def sign(self) -> float:
        return -1.0 if self.lower_is_closer else 1.0

    def chance(self) -> np.ndarray:
        """The null mean of each cell, or 0 if there are no draws."""
        return self.scores[1:].mean(axis=0) if len(self.scores) > 1 else np.zeros(self.scores.shape[1:])

    def adjusted(self) -> np.ndarray:
        """The observed table as `(score - chance) / (bound - chance)`, in which higher is closer."""
        return chance_adjusted(self, self.chance())(self.scores[0])


@lru_cache(maxsize=8)  # each half asks again
def diagonal_of(names_x: tuple[str, ...], names_y: tuple[str, ...]) -> np.ndarray:
    """Which layers correspond: by name and depth, or else by place if the sides have as many."""
    if len(names_x) > len(names_y):
        return diagonal_of(names_y, names_x).T
    places_y = {name: place for place, name in enumerate(names_y)}
    diagonal = np.zeros((len(names_x), len(names_y)), bool)
    counterparts = at_equal_depth(names_x, names_y)
    for place, name in enumerate(names_x):
        if name in counterparts:
            diagonal[place, places_y[counterparts[name]]] = True
    is_in_place = len(names_x) == len(names_y) and diagonal.sum() == diagonal.trace()
    return np.eye(len(names_x), dtype=bool) if is_in_place else diagonal


class Totals(NamedTuple):
    """The aggregate of each table, with what its calibration needs to know."""

    scores: np.ndarray
    tolerance: float
    bound: float | None
    lower_is_closer: bool
    best: tuple[int, int]

    def calibration(self, alpha: float, denominator: int) -> Calibration:
        observed, null = float(self.scores[0]), self.scores[1:]
        return apply_rule(
            observed, null, alpha, self.bound, self.lower_is_closer, self.tolerance, denominator
        )


def chance_adjusted(tables: Tables, chance: np.ndarray | None = None) -> Callable[[np.ndarray], np.ndarray]:
    """The map from scores to `(score - chance) / (bound - chance)`, in which higher is always closer.

    By default a cell's chance is the mean of all its K + 1 values, which favours none of them and so
    keeps a test exact.
    """
    level = tables.scores.mean(axis=0) if chance is None else chance
    room = np.full(level.shape, tables.sign) if tables.bound is None else tables.bound - level
    factor = np.divide(1, room, out=np.zeros_like(room), where=np.abs(room) > tables.tolerance)
    return lambda scores: (scores - level) * factor


def _assignment(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(table, maximize=True)


@dataclass(frozen=True)
class Aggregate:
    name: str
    k: int = 5
    function: Callable[[np.ndarray], float] | None = None

    @classmethod
    def of(cls, value: Any) -> "Aggregate":
        """From a name such as "max" or "top:k=5", or from a function of one table."""
        if callable(value):
            return cls(getattr(value, "__name__", "custom"), function=value)
        if isinstance(value, str) and value.startswith("top:"):
            if not (match := re.fullmatch(r"top:\s*k\s*=\s*(-?\d+)\s*", value)):
                raise InputError(f"aggregate is {value!r}, but must be written like 'top:k=5'.")
            return cls("top", whole_number("The k of aggregate 'top'", int(match[1])))
        return cls(one_of("aggregate", value, NAMES))

    def __str__(self) -> str:
        return f"top:k={self.k}" if self.function is None and self.name == "top" else self.name

    def is_named(self, name: str) -> bool:
        return self.function is None and self.name == name

    @property
    def half_draws(self) -> int:
        """The permutations that it needs on each half of an interval."""
        return HALF_DRAWS if self.is_named("max-adjusted") else 0

    def check(self, names_x: tuple[str, ...], names_y: tuple[str, ...]) -> None:
        """Refuse, before any work, a table that this aggregate does not fit."""
        layers = len(names_x), len(names_y)
        if self.is_named("diagonal") and not diagonal_of(names_x, names_y).any():
            raise InputError(
                f"{Fix(aggregate='diagonal')} pairs the layers one to one, but x has {layers[0]} and y has "
                f"{layers[1]}, with no name in common. Select the same layers on both, or use 'matched'."
            )
        if self.is_named("top") and self.k > layers[0] * layers[1]:
            raise InputError(
                f"aggregate='{self}' needs {self.k} layer pairs, but there are {layers[0] * layers[1]}. "
                "Use a smaller k, or 'mean'."
            )

    def totals(self, tables: Tables, chance: np.ndarray | None = None) -> Totals:
        """Aggregate every table. With `chance`, the cells are chance-adjusted first."""
        if self.is_named("diagonal") and not tables.diagonal.any():
            raise InputError("Every layer pair on the diagonal was left out. Use another aggregate.")
        sign, bound = tables.sign, tables.bound
        view: Callable[[np.ndarray], np.ndarray] = np.asarray
        if self.is_named("max-adjusted") or chance is not None:
            sign, bound, view = 1.0, None if bound is None else 1.0, chance_adjusted(tables, chance)

        def reduce(scores: np.ndarray) -> np.ndarray:
            return self._reduce(view(scores), sign, tables.diagonal)

        step = max(1, 2**18 // tables.scores[0].size)  # so that no second copy of all the scores exists
        scores = np.concatenate(
            [reduce(tables.scores[k : k + step]) for k in range(0, len(tables.scores), step)]
        )
        nudged = reduce(tables.scores[:1] - tables.sign * tables.tolerance)[0]
        tolerance = max(abs(nudged - scores[0]), 1e-14 * abs(scores[0]))
        if self.function is not None:
            _refuse_non_finite(self.name, scores)
            # A function with steps can jump under the nudge, and that jump is no rounding error.
            tolerance = min(tolerance, 10 * float(tables.tolerance.sum()))
            bound = self._bound(scores, sign, bound, tables.diagonal, tolerance)
        cells = sign * view(tables.scores[0])
        if self.is_named("diagonal"):
            cells = np.where(tables.diagonal, cells, -np.inf)
        row, column = np.unravel_index(cells.argmax(), cells.shape)
        return Totals(scores, float(tolerance), bound, sign < 0, (int(row), int(column)))

    def choose(self, table: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        """The cells whose mean a named aggregate is, for a table in which higher is closer."""
        chosen = np.zeros(table.shape, bool)
        rows, columns = np.arange(table.shape[0]), np.arange(table.shape[1])
        if self.name == "mean":
            chosen[:] = True
        elif self.name == "diagonal":
            chosen[diagonal] = True
        elif self.name == "row-max":
            chosen[rows, table.argmax(axis=1)] = True
        elif self.name == "column-max":
            chosen[table.argmax(axis=0), columns] = True
        elif self.name == "matched":
            chosen[_assignment(table)] = True
        else:
            count = self.k if self.name == "top" else 1
            chosen.flat[np.argsort(-table, axis=None, kind="stable")[:count]] = True
        return chosen

    def selects(self, tables: Tables) -> bool:
        """Whether this is a named aggregate that picks some of these cells by their scores."""
        if self.function is not None or self.name == "diagonal":
            return False
        return not self.choose(tables.scores[0], tables.diagonal).all()

    def _reduce(self, scores: np.ndarray, sign: float, diagonal: np.ndarray) -> np.ndarray:
        if self.function is not None:
            return np.array([_number(self.name, self.function(table.copy())) for table in scores])
        closer = sign * scores  # for a distance, "max" is the closest pair
        flat = closer.reshape(len(closer), -1)
        ways: dict[str, Callable[[], np.ndarray]] = {
            "max": lambda: flat.max(axis=1),
            "max-adjusted": lambda: flat.max(axis=1),
            "mean": lambda: flat.mean(axis=1),
            "row-max": lambda: closer.max(axis=2).mean(axis=1),
            "column-max": lambda: closer.max(axis=1).mean(axis=1),
            "top": lambda: np.sort(flat, axis=1)[:, -self.k :].mean(axis=1),
            "diagonal": lambda: closer[:, diagonal].mean(axis=1),
            "matched": lambda: np.array([table[_assignment(table)].mean() for table in closer]),
        }
        return sign * ways[self.name]()

    def _bound(
        self, scores: np.ndarray, sign: float, bound: float | None, diagonal: np.ndarray, tolerance: float
    ) -> float | None:
        """What a user's function gives for a perfect table, unless the scores show that to be no bound."""
        if bound is None:
            return None
        with np.errstate(all="ignore"):
            perfect = float(self._reduce(np.full((1, *diagonal.shape), bound), sign, diagonal)[0])
        return perfect if np.isfinite(perfect) and (sign * (scores - perfect) <= tolerance).all() else None


def _number(name: str, value: Any) -> float:
    if np.size(value) != 1 or np.asarray(value).dtype.kind not in "fiub":
        raise InputError(f"The aggregate {name!r} returned {value!r}, but must return one number.")
    return float(np.asarray(value).item())


def _refuse_non_finite(name: str, scores: np.ndarray) -> None:
    if not np.isfinite(scores).all():
        raise InputError(
            f"The aggregate {name!r} returned {scores[~np.isfinite(scores)][0]}. It must be finite."
        )
