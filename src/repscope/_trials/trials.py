"""`rs.Trials`."""

from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """One subject's trials, from which `searchlight` takes crossnobis distances. Nothing is read until then.

    Args:
        data: One row or map for each trial: an array, MNE's epochs, a brain image or its path, or a list of
            images with one for each trial or run.
        items, runs, drop, drop_nan: As for `from_trials`. A run may lack some items, if each pair of items
            shares two runs.
        noise: "diag" divides each channel by its noise, if repeats of items within runs give that 20 degrees
            of freedom. Or give residuals, in the form of `data`; or None, to leave the channels as they are.
        order: The order of the items in a model without ids: "sorted", a list, or "FILE[:COLUMN]". Items
            that are all numbers are sorted by default.
    """

    data: Any
    items: Any
    runs: Any = None
    noise: Any = "diag"
    _: KW_ONLY
    order: Any = None
    drop: Any = None
    drop_nan: bool = False
