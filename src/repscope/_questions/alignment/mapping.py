"""An affine map, and its file: safetensors, with a format version and the scores in its metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from repscope._base import InputError, refuse_newer
from repscope._base.files import PathLike, atomic, will_read
from repscope._compute.pool import spans
from repscope._data.arrays import refuse_non_finite

FORMAT = 1
_FORMAT_KEY, _RESULT_KEY = "repscope.alignment.format", "repscope.alignment"
_ENTRIES_AT_ONCE = 2**22


class AffineMap(NamedTuple):
    """`(x - mean_x) @ weights + mean_y`, in float64."""

    mean_x: np.ndarray
    weights: np.ndarray
    mean_y: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The result is float32, unless the rows have more digits than that."""
        if values.shape[1] != len(self.mean_x):
            raise InputError(
                f"x has shape {values.shape}, but this map takes rows of width {len(self.mean_x):,}. Pass "
                "rows of the model and layer that it was fitted from."
            )
        refuse_non_finite(values, "x")
        mapped = np.empty((len(values), len(self.mean_y)), np.promote_types(values.dtype, np.float32))
        for rows in spans(len(values), _ENTRIES_AT_ONCE // max(self.weights.shape)):
            mapped[rows] = (values[rows] - self.mean_x) @ self.weights + self.mean_y
        return mapped


def check_name(path: PathLike) -> None:
    if Path(path).suffix.lower() != ".safetensors":
        raise InputError(f"Cannot write {path}: its name must end in .safetensors.")


def write_map(path: PathLike, affine: AffineMap, result: Mapping[str, Any]) -> None:
    check_name(path)
    tensors = {name: np.ascontiguousarray(array) for name, array in affine._asdict().items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, {_FORMAT_KEY: str(FORMAT), _RESULT_KEY: json.dumps(result)}))


def read_map(path: Path) -> tuple[AffineMap, dict[str, Any]]:
    """The map, and the result that was saved with it."""
    will_read(path)
    path.stat()  # whose error names a missing file, as that of the library does not
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if _FORMAT_KEY not in metadata:
            raise InputError("It is not a saved alignment. Give the file that align wrote.")
        refuse_newer("It", int(metadata[_FORMAT_KEY]), FORMAT)
        affine = AffineMap(*map(file.get_tensor, AffineMap._fields))
    if affine.weights.shape != (*affine.mean_x.shape, *affine.mean_y.shape) or affine.weights.ndim != 2:
        raise ValueError("its arrays do not fit each other")
    if not all(np.isfinite(array).all() for array in affine):
        raise ValueError("it has values that are not finite")
    return affine, json.loads(metadata[_RESULT_KEY])
