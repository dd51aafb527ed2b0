"""A file that is read later than it is opened, and the one way in which reading it can fail."""

import math
import mmap
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from repscope._base import Fix, InputError
from repscope._compute import memory
from repscope._data.arrays import Axes

AGAIN = "Save or copy it again."
MAPPABLE = "Save it as .npy or .safetensors, which are read from the disk as needed, or save fewer rows."


def refusal(path: Path, rest: str) -> InputError:
    """A refusal that has the file as its subject, so that `reading` does not name it again."""
    error = InputError(f"{path} {rest}")
    error.file = path
    return error


@contextmanager
def reading(path: Path, what: str = "") -> Iterator[None]:
    """Turn whatever a library raises on a bad file into a refusal that names the file."""
    try:
        yield
    except InputError as error:
        if error.file is None or not error.file.is_relative_to(path):
            error.file, error.args = path, (f"{path}: {error.args[0]}",)
        raise
    except MemoryError as error:
        raise refusal(path, f"does not fit in the memory that is free. {_fewer()}") from error
    except ImportError as error:
        raise refusal(
            path, f"needs a library that cannot be imported ({error}). Install it again."
        ) from error
    except Exception as error:  # parsers raise a dozen unrelated types on damaged bytes
        if isinstance(error, OSError) and error.filename:
            raise refusal(path, f"cannot be read: {error.strerror}. Check the path.") from error
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        failure = f"cannot be read as {what}" if what else "cannot be read"
        raise refusal(path, f"is truncated or damaged, and {failure} ({reason}). {AGAIN}") from error


def _fewer() -> str:
    return f"Pick fewer layers with {Fix(layers=...)}, or save a sample of the rows."


class Snapshot:
    """A file as it was when it was loaded. Reading it after a change is refused, never mixed."""

    plain = True  # whether a library can open it by its name
    whole = False  # whether every array in it is to be a layer
    axes = Axes()  # for a format that knows what its axes are

    def __init__(self, path: Path, written_as: Path | None = None) -> None:
        """`written_as` is a finished file that is about to be moved to `path`."""
        self.path = path
        self._absolute = path.absolute()
        self._stamp = _stamp(os.stat(written_as or path))
        self._held: int | None = None
        self.size = self._stamp[0]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_held": None}

    def hold(self) -> None:
        """Keep `map` working after another file takes this one's name."""
        if os.name == "posix" and self._held is None:  # Windows cannot replace an open file
            self._held = os.open(self._absolute, os.O_RDONLY)
            weakref.finalize(self, os.close, self._held)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with reading(self.path), open(self._absolute, "rb") as file:
            self._refuse_change(file.fileno())
            yield file

    def map(self, offset: int, shape: tuple[int, ...], dtype: np.dtype, fortran: bool = False) -> np.ndarray:
        """A read-only array on the file's own pages, which are given back when it is dropped."""
        size = math.prod(shape) * dtype.itemsize
        if size == 0:
            return np.empty(shape, dtype)
        skip = offset % mmap.ALLOCATIONGRANULARITY
        with (
            reading(self.path),
            open(self._absolute if self._held is None else os.dup(self._held), "rb") as f,
        ):
            self._refuse_change(f.fileno())
            try:
                pages = mmap.mmap(f.fileno(), size + skip, access=mmap.ACCESS_READ, offset=offset - skip)
            except OSError as error:
                memory.require(size, f"An array of shape {shape}", _fewer())
                raise InputError(f"It cannot be mapped into memory: {error.strerror}. {_fewer()}") from error
        array = np.ndarray(shape, dtype, pages, skip, order="F" if fortran else "C")
        # A map keeps a file descriptor, and a thousand small layers would use them all up.
        return array.copy(order="K") if size < 2**20 else array

    def require(self, end: int) -> None:
        """Refuse a file that is shorter than its header says."""
        if end > self.size:
            raise refusal(
                self.path, f"is truncated: it has {self.size:,} bytes, and its header needs {end:,}. {AGAIN}"
            )

    def _refuse_change(self, descriptor: int) -> None:
        if _stamp(os.fstat(descriptor)) != self._stamp:
            raise refusal(self.path, "has changed since it was loaded. Load it again.")


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
