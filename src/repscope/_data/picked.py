"""Some rows of a large array, without a copy of them all."""

from functools import partial
from typing import Any, Self, cast

import numpy as np

from repscope._data.arrays import Stored
from repscope._data.features import Features, take_rows, with_layers


class _Picked:
    """Stands for `values[rows]` where that is read in parts. To NumPy's own functions it gives a copy."""

    def __init__(self, values: np.ndarray, rows: np.ndarray) -> None:
        self._values, self._rows = values, rows
        self.shape, self.dtype = (len(rows), values.shape[1]), values.dtype
        self.size = len(rows) * values.shape[1]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        rows, *columns = index if isinstance(index, tuple) else (index,)
        return self._values[self._rows[rows], *columns]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def view(self) -> Self:
        return self


def picked(layer: Stored, rows: np.ndarray) -> Stored:
    """These rows of a layer of features, of which only the part that is indexed is ever copied."""
    return layer.then(cast(Any, partial(_Picked, rows=rows)), (len(rows), layer.shape[1]))


def pick_rows(features: Features, rows: np.ndarray) -> Features:
    """As `take_rows`, with each layer of features `picked`."""
    taken = take_rows(features, rows)
    if taken is features:
        return features
    layers = {
        name: picked(layer, rows) for name, layer in features.stored.items() if layer.kind == "features"
    }
    return with_layers(taken, {**taken.stored, **layers})
