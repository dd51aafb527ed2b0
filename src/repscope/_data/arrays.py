"""Any library's array as a NumPy array of numbers, and arrays that are read only when needed."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from repscope._base import InputError

Kind = Literal["features", "rdm", "kernel"]
Index = tuple[Any, ...]
_SPARSE = ("float32", "float64")  # the types in which a sparse tensor stays sparse


class Axes(NamedTuple):
    """What the user said about arrays of three or more dimensions."""

    layer_axis: Any = None
    pool: str | None = None

    def layers_in(self, shape: tuple[int, ...], least_rank: int = 3) -> int | None:
        """`layer_axis` counted from the first axis, or None if an array of this shape has no such axis."""
        axis, rank = self.layer_axis, len(shape)
        is_whole = isinstance(axis, int | np.integer) and not isinstance(axis, bool)
        return int(axis) % rank if rank >= least_rank and is_whole and -rank <= axis < rank else None


@dataclass(frozen=True)
class Stored:
    """An array whose shape is known, and whose values are read each time that they are needed.

    `dtype` names the type at the source. It says how coarsely the values were rounded, even where
    `read` widens them, as it must for "bfloat16". For an RDM or a kernel, `read` gives the square.
    """

    shape: tuple[int, ...]
    dtype: str
    read: Callable[[], np.ndarray]
    kind: Kind = "features"
    file: Path | None = None  # the file that `read` still depends on
    squared: bool = False  # whether an RDM's entries are squared distances
    sparse: Callable[[], Any] | None = None  # reads the same values as a SciPy matrix, if they came as one
    header: tuple[str, ...] = ()  # the names of the columns, if they came from a table

    @classmethod
    def of(cls, array: np.ndarray, dtype: str | None = None, kind: Kind = "features") -> "Stored":
        return cls(array.shape, dtype or array.dtype.name, partial(_held, array), kind)

    def holding(self, array: np.ndarray) -> "Stored":
        """Other values of this type and kind, in memory."""
        return replace(self, shape=array.shape, read=partial(_held, array), file=None, sparse=None)

    @property
    def nbytes(self) -> int:
        """The size of what `read` returns."""
        return math.prod(self.shape) * dtype_when_read(self.dtype).itemsize

    @property
    def rounding(self) -> float:
        """The relative difference up to which two values may be one number, rounded differently."""
        if _is_exotic(self.dtype):
            return 2.0**-7
        if np.dtype(self.dtype).kind != "f":
            return 0.0
        # Half precision is rounded once, on saving. Wider types carry the rounding of a computation.
        return 2.0**-10 if self.dtype == "float16" else 4 * float(np.finfo(self.dtype).eps)

    def then(self, step: Callable[[np.ndarray], np.ndarray], shape: tuple[int, ...]) -> "Stored":
        """This array with `step` applied on each reading."""
        return replace(self, shape=shape, read=partial(_chained, self.read, step), sparse=None)


# Not closures, so that features made in memory can be sent to other processes.
def _held(array: np.ndarray) -> np.ndarray:
    return array


def _chained(read: Callable[[], np.ndarray], step: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return step(read())


def without_axis(shape: tuple[int, ...], axis: int) -> tuple[int, ...]:
    return shape[:axis] + shape[axis + 1 :]


def dtype_when_read(dtype: str) -> np.dtype:
    return np.dtype("float32" if _is_exotic(dtype) else dtype)


def _is_exotic(dtype: str) -> bool:
    """Whether this is a float type that NumPy lacks, and that is therefore read as float32."""
    return dtype.startswith(("bfloat", "float8"))


def as_stored(value: Any, what: str) -> Stored:
    """A NumPy, torch, JAX, SciPy or pandas array, or nested lists, without a copy where possible."""
    if isinstance(value, Stored):
        return value
    if hasattr(value, "detach") and hasattr(value, "is_sparse"):
        return _tensor(value, what)
    if hasattr(value, "toarray") and hasattr(value, "nnz"):
        _refuse_other_than_numbers(value, what)
        return Stored(tuple(value.shape), value.dtype.name, value.toarray, sparse=value.tocsr)
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return Stored.of(np.ma.filled(value.astype(np.float64), np.nan))
    if isinstance(value, list | tuple) and any(
        hasattr(row, "detach") or np.ma.is_masked(row) for row in value
    ):
        value = [as_stored(row, what).read() for row in value]
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not a rectangular array of numbers: {error}") from error
    if _is_exotic(array.dtype.name):
        return Stored(array.shape, array.dtype.name, partial(array.astype, np.float32))
    if array.dtype == object and array.ndim:
        array = _objects(array, what)
    _refuse_other_than_numbers(array, what, type(value).__name__)
    return Stored.of(array)


def as_array(value: Any, what: str) -> np.ndarray:
    """The values of `as_stored`, now."""
    return as_stored(value, what).read()


def _tensor(tensor: Any, what: str) -> Stored:
    dtype = str(tensor.dtype).removeprefix("torch.")
    tensor = tensor.detach()
    if str(tensor.layout) != "torch.strided" and tensor.ndim == tensor.sparse_dim() == 2 and dtype in _SPARSE:
        from scipy.sparse import coo_array

        entries = tensor.to_sparse_coo().coalesce().cpu()
        places = tuple(entries.indices().numpy())
        return as_stored(coo_array((entries.values().numpy(), places), tuple(tensor.shape)), what)
    if str(tensor.layout) != "torch.strided":
        tensor = tensor.to_dense()
    if _is_exotic(dtype):
        return Stored(tuple(tensor.shape), dtype, partial(_widened, tensor))
    try:
        array = tensor.numpy(force=True)
    except (TypeError, RuntimeError, NotImplementedError) as error:
        raise InputError(f"{what} is a tensor whose values cannot be read: {error}") from error
    return as_stored(array, what)


def _widened(tensor: Any) -> np.ndarray:
    return tensor.cpu().float().numpy()


def _objects(array: np.ndarray, what: str) -> np.ndarray:
    """Numbers boxed as Python objects, or a column whose cells are the rows."""
    if array.ndim == 1 and len(array) and np.ndim(array[0]):
        return as_array(list(array), what)
    for place, cell in np.ndenumerate(array):
        if cell is not None and not isinstance(cell, int | float | np.integer | np.floating | np.bool_):
            raise InputError(f"{what} holds {cell!r} at {place}, but must hold real numbers only.")
    return array.astype(np.float64)


def _refuse_other_than_numbers(array: Any, what: str, given: str = "") -> None:
    if array.dtype.kind == "c":
        raise InputError(
            f"{what} is complex ({array.dtype}). Pass its magnitude, or its real and imaginary parts "
            "as separate columns."
        )
    if array.dtype.kind not in "fiub":
        found = f"is a {given}" if array.ndim == 0 else f"holds values of type {array.dtype}"
        raise InputError(f"{what} {found}, but must be an array of numbers with one row per item.")


def refuse_non_finite(array: np.ndarray, what: str, rows: np.ndarray | None = None) -> None:
    """Name the first NaN or infinity of a matrix, if it has one. `rows` renumbers the rows."""
    if array.dtype.kind != "f":
        return
    step = max(1, 2**22 // max(1, array.shape[1]))
    for start in range(0, len(array), step):
        bad = ~np.isfinite(array[start : start + step])
        if bad.any():
            row, column = np.argwhere(bad)[0]
            _refuse_empty_columns(array, np.flatnonzero(bad.all(axis=0)), what)
            found = non_finite_text(array[start + row, column])
            raise InputError(
                f"{what} has {found} at row {start + row if rows is None else rows[start + row]}, column "
                f"{column} (counting from 0). Remove that row from every input, or fill in the value."
            )


def non_finite_text(value: float) -> str:
    return "a missing value (NaN or masked)" if np.isnan(value) else f"an infinity ({value})"


def _refuse_empty_columns(array: np.ndarray, doubtful: np.ndarray, what: str) -> None:
    """No removal of rows mends a column that has no value in any."""
    empty = [column for column in doubtful.tolist() if not np.isfinite(array[:, column]).any()]
    if not empty or len(array) == 1:
        return
    if len(empty) == array.shape[1]:
        raise InputError(
            f"{what} has only missing values (NaN) or infinities. Leave it out, or make it again."
        )
    others = f", nor in {len(empty) - 1:,} more" if len(empty) > 1 else ""
    raise InputError(
        f"{what} has no value but NaN or infinity in column {empty[0]} (counting from 0){others}. "
        "Remove such columns, as with x[:, np.isfinite(x).any(axis=0)]."
    )
