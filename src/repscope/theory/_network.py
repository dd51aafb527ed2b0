"""A ReLU network given by its weight matrices, and the least size that any such network needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import issparse

from repscope._base import InputError, Note, positive, whole_number
from repscope._base.json_values import plain
from repscope._compute.pool import spans
from repscope._data.arrays import as_array, refuse_non_finite
from repscope._show.result import Drawn, Result
from repscope._show.text import figure

if TYPE_CHECKING:
    from repscope._show.figures.panels import Layout

_STEPS_DRAWN = 2049


@dataclass(frozen=True, eq=False, repr=False)
class ReluNetwork(Drawn, Result):
    """A network with one output. Call it on (n, inputs) points, or with one array per input.

    The panels of `plot()` are the "output" with its target, and the "error", along the domain's diagonal.

    Attributes:
        target: What it approximates.
        inputs: How many numbers it takes.
        domain: The (low, high) of every input, or None for no limit.
        error_bound: The most by which it misses its target anywhere in the domain.
        depth: The number of hidden layers.
        width: The units in the widest of them.
        parameters: All weights and biases, counted as dense. `nonzero` counts those in use.
        layers: (W, b) pairs, applied as `h @ W.T + b` with a ReLU after all but the last. A W of
            over four million entries is a SciPy sparse array.
    """

    target: str
    inputs: int
    domain: tuple[float, float] | None
    error_bound: float
    depth: int
    width: int
    parameters: int
    nonzero: int
    _layers: tuple[tuple[Any, np.ndarray], ...]
    _truth: Callable[[np.ndarray], np.ndarray]

    @classmethod
    def of(
        cls,
        layers: list[tuple[Any, Any]],
        target: str,
        truth: Callable[[np.ndarray], np.ndarray],
        domain: tuple[float, float] | None,
        error_bound: float,
    ) -> "ReluNetwork":
        """A network from (W, b) pairs that approximates the function `truth`, which `target` names."""
        pairs = tuple((_stored(weights), np.array(bias, np.float64)) for weights, bias in layers)
        shapes = [weights.shape for weights, _ in pairs]
        tiny = "The error bound is that of exact arithmetic, and is smaller than float64's rounding."
        return cls(
            target=target,
            inputs=shapes[0][1],
            domain=domain,
            error_bound=error_bound,
            depth=len(pairs) - 1,
            width=max(units for units, _ in shapes[:-1]),
            parameters=sum(units * (fed + 1) for units, fed in shapes),
            nonzero=sum(int((part != 0).sum()) for pair in pairs for part in pair),
            _layers=pairs,
            _truth=truth,
            notes=(Note("bound-under-rounding", tiny),)
            if domain is not None and error_bound < 2.0**-50
            else (),
        )

    @property
    def layers(self) -> list[tuple[Any, np.ndarray]]:
        """A copy of each layer's weights and bias, as (W, b) pairs from input to output."""
        return [(weights.copy(), bias.copy()) for weights, bias in self._layers]

    def _verdict(self) -> str:
        return (
            f"A ReLU network within {figure(self.error_bound)} of {self.target}: depth {self.depth}, width "
            f"{self.width:,}, {self.parameters:,} parameters ({self.nonzero:,} nonzero)."
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields, and each layer's `shape`, `bias` and nonzero `weights` by `rows` and `columns`."""
        layers = []
        for weights, bias in self._layers:
            rows, columns = weights.nonzero()
            values = weights[rows, columns] if len(rows) else []
            entries = {"rows": rows, "columns": columns, "weights": values}
            layers.append(plain({"shape": weights.shape, "bias": bias, **entries}))
        return {**super().to_dict(), "layers": layers}

    def __call__(self, *x: Any) -> Any:
        points, shape = self._points(x)
        outputs = np.empty(len(points))
        for rows in spans(len(points), 2**20 // self.width):
            units = points[rows].T
            for weights, bias in self._layers[:-1]:
                units = np.maximum(weights @ units + bias[:, None], 0)
            outputs[rows] = (self._layers[-1][0] @ units)[0] + self._layers[-1][1]
        return outputs.reshape(shape)[()]

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.theory._figures import network_layout

        steps = np.linspace(*(self.domain or (-1.5, 1.5)), _STEPS_DRAWN)
        points = np.repeat(steps[:, None], self.inputs, axis=1)
        across = "Input" if self.inputs == 1 else "Each input"
        return network_layout(across, steps, self(points), self._truth(points), self.error_bound)

    def _points(self, given: tuple[Any, ...]) -> tuple[np.ndarray, tuple[int, ...]]:
        arrays = [as_array(part, "x").astype(np.float64) for part in given]
        if len(arrays) == self.inputs > 1:
            try:
                arrays = [np.stack(np.broadcast_arrays(*arrays), axis=-1)]
            except ValueError as error:
                raise InputError(f"The inputs' shapes do not match: {error}") from error
        elif len(arrays) == self.inputs and (arrays[0].ndim < 2 or arrays[0].shape[-1] != 1):
            arrays = [arrays[0][..., None]]
        if len(arrays) != 1 or arrays[0].shape[-1:] != (self.inputs,):
            raise InputError(
                f"x has shape {' and '.join(str(array.shape) for array in arrays) or 'none'}, but this "
                f"network takes (n, {self.inputs}) points, or {self.inputs} arrays."
            )
        points = arrays[0].reshape(-1, self.inputs)
        refuse_non_finite(points, "x")
        low, high = self.domain or (-math.inf, math.inf)
        if (outside := points[(points < low) | (points > high)]).size:
            raise InputError(
                f"x holds {outside[0]}, but the error bound holds only on [{low:g}, {high:g}]. Rescale the "
                "input."
            )
        return points, arrays[0].shape[:-1]


def _stored(weights: Any) -> Any:
    if not issparse(weights):
        return np.array(weights, np.float64)
    return weights.toarray() if math.prod(weights.shape) <= 4e6 else weights.tocsr()


def relu_error_floor(widths: Any) -> float:
    """The least error with which any ReLU network of these hidden widths can fit x² on [0, 1].

    It has at most P = Π(width + 1) linear pieces, and P pieces miss x² by 1/(8P²) or more.
    """
    if np.ndim(widths) != 1:
        raise InputError(f"widths is {widths!r}, but must list the width of each hidden layer, as in [3, 3].")
    return 1 / (8 * math.prod(whole_number("A width", width) + 1 for width in widths) ** 2)


def relu_least_width(error: float, depth: int) -> int:
    """The width under which no ReLU network of this depth is within `error` of x² on [0, 1]."""
    error, depth = positive("error", error), whole_number("depth", depth)
    width = max(1, math.ceil((8 * error) ** (-0.5 / depth)) - 2)
    # The root is rounded, so the exact floor has the last word.
    return next((w for w in (width, width + 1) if relu_error_floor([w] * depth) <= error), width + 2)
