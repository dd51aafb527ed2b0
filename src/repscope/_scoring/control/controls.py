"""`control=` as it is asked for, and what became of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import whole_number
from repscope._data.controls import Control


@dataclass(frozen=True, eq=False)
class Controls:
    """These arguments of `rs.compare`."""

    control: Any = None
    control_rank: int | None = None

    def __post_init__(self) -> None:
        if self.control_rank is not None:
            whole_number("control_rank", self.control_rank)


class Rival(Control):
    """Another model as a control. A correlation of matrices is given its matrix, as it is an RDM's."""

    @property
    def is_pairwise(self) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Controlled:
    """What became of the controls.

    Attributes:
        description: The controls in words, or None if there are none.
        effects: What of them the test is beyond, in words.
        method: How a score allows for them: "stripped", "blus", "residuals" or "partial".
        removed: The number of terms that were removed from the rows.
        basis: Those terms, with one row for each row that is scored.
        flipped: What takes random signs in the test beyond them, in words.
    """

    description: str | None = None
    effects: str | None = None
    method: str | None = None
    removed: int = 0
    basis: np.ndarray | None = None
    flipped: str | None = None
