"""From what the user typed to a file that can be read, unpacked if need be."""

import gzip
import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from repscope._base import Fix, InputError
from repscope._base.files import PathLike, will_read
from repscope._base.optional import require
from repscope._compute import memory
from repscope._data.features import MAX_LAYERS
from repscope._data.snapshot import Snapshot

MAX_ARRAYS = 2 * MAX_LAYERS  # beside its layers, a file may hold labels and ids


def split_key(given: PathLike) -> tuple[Path, str | None]:
    """FILE and KEY from FILE[:KEY]. FILE is an input from now on."""
    path, key = _split(given)
    will_read(path)
    return path, key


def _split(given: PathLike) -> tuple[Path, str | None]:
    """Either part may hold colons, so what exists on the disk decides."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(
            f"The path is a {type(given).__name__}, but must name a file or folder. "
            "For arrays in memory, use rs.Features."
        )
    text = os.path.expanduser(os.fspath(given))
    if os.path.exists(text):
        return Path(text), None
    drive = 2 if text[:1].isalpha() and text[1:3] in (":\\", ":/") else 0
    colons = [place for place in range(drive, len(text)) if text[place] == ":"]
    for place in reversed(colons):
        if os.path.exists(text[:place]):
            return Path(text[:place]), text[place + 1 :] or None
    if "://" in text:
        raise InputError(f"{text} is an address, and only local files are read. Download it first.")
    raise InputError(f"{text[: colons[0]] if colons else text!r} does not exist. Check the path.")


def optional(module: str, extra: str | None = None) -> Any:
    """A library that only some formats need. With no `extra`, it is installed with repscope itself."""
    return require(module, extra=extra, purpose="Reading this format")


def refuse_many_arrays(source: Snapshot, count: int) -> None:
    """Refuse a file that is to be read whole from the length of its directory, before its headers."""
    if source.whole and count > MAX_ARRAYS:
        raise InputError(
            f"It holds over {MAX_ARRAYS:,} arrays, and the limit is {MAX_LAYERS:,} layers. If they are "
            f"items, stack them with {Fix(stack='items')}; otherwise pick some with FILE:KEY."
        )


class Gzipped(Snapshot):
    """A file that is read through gzip. Text is `streamed`; other formats seek, so they are held unpacked."""

    plain = False

    def __init__(self, path: Path, streamed: bool) -> None:
        super().__init__(path)
        self._content: bytes | None = None
        # The size that gzip records wraps around at 4 GiB, so it is measured.
        limit, self.size = max(memory.SMALL, memory.available() // 2), 0
        with self.open() as stream:
            while chunk := stream.read(2**22):
                self.size += len(chunk)
                if self.size > limit:
                    raise InputError(
                        f"It unpacks to over {memory.size_text(limit)}, and the limit is half of the free "
                        "memory. Unpack it first, or save fewer rows."
                    )
            if not self.size:
                raise InputError("It is empty once unpacked. Save or copy it again.")
            if not streamed:
                stream.seek(0)
                self._content = stream.read(self.size)

    def hold(self) -> None:
        """Nothing is mapped from it."""

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self._content is not None:
            yield io.BytesIO(self._content)
            return
        with super().open() as file, gzip.GzipFile(fileobj=file) as stream:
            yield cast(BinaryIO, stream)

    def map(self, offset: int, shape: tuple[int, ...], dtype: np.dtype, fortran: bool = False) -> np.ndarray:
        values = np.frombuffer(self._content or b"", dtype, math.prod(shape), offset)
        return np.require(values.reshape(shape, order="F" if fortran else "C"), requirements="A")
