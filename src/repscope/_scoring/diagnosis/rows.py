"""Whether an agreement could come from the order of the rows."""

from collections.abc import Sequence

import numpy as np

from repscope._base import Note
from repscope._data.layer import Layer
from repscope._scoring import Sides
from repscope._scoring.dependence.order import check_order


def on_agreement(sides: Sides, pairs: Sequence[tuple[Layer, Layer]], what: str = "x and y") -> list[Note]:
    """Before a question says that these layers agree. It refuses if the order of the rows may be why."""
    if not sides.may_be_ordered:
        return []
    if sides.groups is not None:  # repeated items, for which the design allows
        once = np.sort(np.unique(sides.groups, return_index=True)[1])
        pairs = [(x.subset(once, share=False), y.subset(once, share=False)) for x, y in pairs]
    return check_order(pairs, sides.options.chance.alpha, what, sides.control.basis)
