"""How far a function's output moves with its input, near each of some inputs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import InputError, Undefined, counted, whole_number
from repscope._base.optional import require
from repscope._chance.streams import Streams
from repscope._show.notebook import frame
from repscope._show.result import Result, announced
from repscope._show.text import figure

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Jacobian(Result):
    """A function's sensitivity at each input. It is of the first order, and so certifies nothing.

    Attributes:
        shape: The (outputs, inputs) of each Jacobian matrix.
        singular_values: (inputs, rank), largest first. NaN at an input with no finite derivative.
        lipschitz: The largest of each row, which is the local Lipschitz constant: a small step moves the
            output by at most this many times its length.
        boundary_distance: For a classifier, the length of the least step that changes the class of each
            input, if the logits were linear. Otherwise None.
    """

    shape: tuple[int, int]
    singular_values: np.ndarray
    lipschitz: np.ndarray
    boundary_distance: np.ndarray | None

    def _verdict(self) -> str:
        known = ~np.isnan(self.lipschitz)
        if not known.any():
            return "No input has a Jacobian."
        gains = self.lipschitz[known]
        text = (
            f"Near {counted(len(gains), 'input')}, a small step moves the output by at most "
            f"{figure(gains.max())} times its length ({figure(np.median(gains))} at the median input)."
        )
        if self.boundary_distance is None:
            return text
        distances = self.boundary_distance[known]
        return (
            f"{text} To first order, a step of {figure(distances.min())} changes the class of one of them "
            f"({figure(np.median(distances))} at the median input)."
        )

    def to_frame(self) -> "DataFrame":
        """One row per input."""
        columns = {"input": np.arange(len(self.lipschitz)), "lipschitz": self.lipschitz}
        if self.boundary_distance is not None:
            columns["boundary_distance"] = self.boundary_distance
        return frame(columns)


def jacobian(
    function: Any, inputs: Any, *, rank: int | None = None, classifier: bool = False, rng: Any = 0
) -> Jacobian:
    """The singular values of a torch function's Jacobian at each input, and what follows from them.

    Args:
        function: A module, which runs in eval mode and is left as it was; or any function that `torch.func`
            can differentiate. It maps a batch to one tensor, or to an object with `logits`.
        inputs: A tensor or array of real numbers, with one item along its first axis. It gets the type of a
            module's weights. For another function, an array gets torch's default type.
        rank: How many values to find. By default all, or 5 if an input and an output both have over 1,024
            numbers. A few of many are found by iteration, without the matrix, to about 0.1%.
        classifier: Whether the outputs are logits, to give `boundary_distance`. A single one has its
            boundary at 0.
        rng: An int, a Generator, or None; for the start of the iteration.
    """
    rank, streams = None if rank is None else whole_number("rank", rank), Streams.of(rng)
    if not isinstance(classifier, bool):
        raise InputError(f"classifier is {classifier!r}, but must be True or False.")
    require("torch", purpose="geometry.jacobian")
    from repscope.geometry._linearised import linearisations

    values, distances = [], []
    with linearisations(function, inputs) as at_each_input:
        for local in at_each_input:
            values.append(local.singular_values(rank, streams.child("start").generator()))
            if classifier:
                distances.append(local.boundary_distance())
    singular = np.array(values)
    undefined = np.flatnonzero(np.isnan(singular[:, 0]))
    notes = []
    if len(undefined):
        cause = (
            f"The function or its derivative is not finite at {counted(len(undefined), 'input')}, of which "
            f"the first is number {undefined[0]}."
        )
        notes.append(Undefined("singular_values", cause))
    boundary = np.array(distances) if classifier else None
    return announced(Jacobian(local.shape, singular, singular[:, 0], boundary, notes=tuple(notes)))
