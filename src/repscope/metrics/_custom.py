"""Any function of two arrays as a metric."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._base.progress import Advance
from repscope._data.layer import Layer
from repscope.metrics._base import Batch, Footprint, Metric, Scorer, Workload

_BY_DIRECTION: Any = object()


class Custom(Metric):
    """A function `f(x, y) -> float` of two float64 arrays, called once per layer pair and permutation.

    It gets copies, and is called from one thread.

    Args:
        f: The function.
        bound: Its best possible value, or None if it has none. The default is 1, or 0 for a distance.
        lower_is_closer: True for a distance.
        name: What results call it. The default is the function's name.
        symmetric, invariant_to: Declarations for `rs.testing.check_metric` to test.
    """

    _thread_safe = False

    def __init__(
        self,
        f: Callable[[np.ndarray, np.ndarray], Any],
        bound: float | None = _BY_DIRECTION,
        lower_is_closer: bool = False,
        *,
        name: str | None = None,
        symmetric: bool | None = None,
        invariant_to: Iterable[str] | None = None,
    ) -> None:
        if not callable(f):
            raise InputError(f"f is {f!r}, but must be a function of two arrays.")
        if bound is _BY_DIRECTION:
            bound = 0.0 if lower_is_closer else 1.0
        if bound is not None and not (isinstance(bound, numbers.Real) and math.isfinite(bound)):
            raise InputError(
                f"bound is {bound!r}, but must be a finite number, or None if there is no best score."
            )
        self.f, self.bound, self.lower_is_closer = f, bound, bool(lower_is_closer)
        self.name = name or str(getattr(f, "__name__", "custom"))
        self.symmetric = symmetric
        self.invariant_to = None if invariant_to is None else frozenset(invariant_to)

    def prepare(self, layer: Layer) -> np.ndarray:
        return layer.values()

    def scorer(self, xs: Sequence[np.ndarray], ys: Sequence[np.ndarray], workload: Workload) -> Scorer:
        def score(orders: np.ndarray, advance: Advance) -> Batch:
            values, rounding = np.empty((len(orders), len(xs), len(ys))), 1e-12
            for k, a, b in np.ndindex(values.shape):
                result = self.f(xs[a].copy(), ys[b][orders[k]])
                values[k, a, b] = self._checked(result)
                if "32" in str(getattr(result, "dtype", "")):
                    rounding = 1e-6
                advance(1 / values.size)
            return Batch(values, rounding * np.maximum(np.abs(values[0]), np.median(np.abs(values), axis=0)))

        return score

    def _checked(self, result: Any) -> float:
        number = result.item() if math.prod(getattr(result, "shape", (0,))) == 1 else result
        if not isinstance(number, numbers.Real) or not math.isfinite(value := float(number)):
            raise InputError(
                f"The metric {self.name!r} returned {result!r}, but must return one finite number, not NaN."
            )
        sign = -1 if self.lower_is_closer else 1
        if self.bound is not None and sign * (value - self.bound) > 1e-5 * max(1, abs(self.bound)):
            raise InputError(
                f"The metric {self.name!r} returned {value:.6g}, beyond its best possible score of "
                f"{self.bound:g}. Declare its range with rs.metrics.Custom(f, bound=..., "
                "lower_is_closer=...); bound=None if it has none."
            )
        return value

    def footprint(self, n: int, width: int) -> Footprint:
        return Footprint(held=8 * n * width, working=16 * n * width)
