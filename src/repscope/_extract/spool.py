"""Rows on disk as they are computed, so that memory stays flat and an interrupted run can resume."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np

from repscope._base import Fix, InputError
from repscope._base.files import guarding, write_text
from repscope._compute.memory import SMALL, size_text
from repscope._extract.layers.plan import Rows

FORMAT = 1
SECONDS_BETWEEN_RECORDS = 2.0


class Spool:
    """One file that holds each layer as a whole (n, width) array, filled in any order of rows."""

    def __init__(
        self, file: IO[bytes], n: int, sample: Rows, state: Path | None = None, key: str = ""
    ) -> None:
        self.file, self.n, self.state, self.key = file, n, state, key
        self.recorded = 0.0  # when the state was last written
        self.done = 0  # how many items, in the run's order, are written
        self.layout: dict[str, tuple[int, int, np.dtype]] = {}
        self.size = 0
        for name, values in sample.items():
            self.layout[name] = (self.size, values.shape[1], values.dtype)
            self.size += -(-n * values[0].nbytes // 8) * 8  # keeps the next layer aligned

    def write(self, rows: Sequence[Sequence[int]], layers: Rows) -> None:
        """Write each vector of a batch to its row, or to its several rows."""
        for name, (start, width, dtype) in self.layout.items():
            for places, values in zip(rows, layers[name].astype(dtype, copy=False), strict=True):
                for row in places:
                    self.file.seek(start + row * width * dtype.itemsize)
                    self.file.write(values.tobytes())

    def layers(self) -> Rows:
        """Read-only maps of the file."""
        self.file.flush()
        whole = np.memmap(self.file, np.uint8, "r", shape=self.size)
        return {
            name: whole[start : start + self.n * width * dtype.itemsize].view(dtype).reshape(self.n, width)
            for name, (start, width, dtype) in self.layout.items()
        }

    def record(self, now: bool = False) -> None:
        """Make what is written survive a crash, if there is a `state` file."""
        if self.state and (now or time.monotonic() - self.recorded >= SECONDS_BETWEEN_RECORDS):
            # The rows reach the disk first, so that the count never promises more than is there.
            self.file.flush()
            os.fsync(self.file.fileno())
            with guarding(False):  # it may lie in the model's folder
                write_text(self.state, json.dumps({"format": FORMAT, "key": self.key, "done": self.done}))
            self.recorded = time.monotonic()


@contextmanager
def temporary(n: int, sample: Rows) -> Iterator[Spool]:
    """A spool that is gone once its layers are."""
    with tempfile.TemporaryFile() as file:
        spool = Spool(file, n, sample)
        _require_room(Path(tempfile.gettempdir()), spool.size)
        file.truncate(spool.size)
        yield spool


@contextmanager
def resumable(out: Path, key: str, n: int, sample: Rows) -> Iterator[Spool]:
    """A spool beside `out`, with the rows of an earlier run under the same key; removed on success."""
    folder = out.with_name(f"{out.name}.partial")
    state, rows = folder / "state.json", folder / "rows"
    with ExitStack() as held:
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(_alone(out))
            done = _recorded(state, rows, key, n)
            folder.mkdir(exist_ok=True)
            rows.touch()
            spool = Spool(held.enter_context(open(rows, "r+b")), n, sample, state, key)
            spool.done = done if rows.stat().st_size == spool.size else 0
            spool.record(now=True)
            _require_room(folder, spool.size * (2 * n - spool.done) // n)  # the rows, then the finished file
            spool.file.truncate(spool.size)
        except OSError as error:
            raise InputError(f"Cannot write {out}: {error.strerror}. Choose another place.") from error
        try:
            yield spool
        except BaseException:
            with suppress(OSError, InputError):  # the first error says more
                spool.record(now=True)
            raise
        spool.file.close()
        with suppress(OSError):  # by name, because nothing else in the folder is ours
            rows.unlink()
            state.unlink()
            folder.rmdir()


@contextmanager
def _alone(out: Path) -> Iterator[None]:
    """Wait for any other run with the same output, such as another shard of a study."""
    from filelock import FileLock

    lock = out.with_name(f".{out.name}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _recorded(state: Path, rows: Path, key: str, n: int) -> int:
    """How many items an earlier run left. The state is written before any row, and so marks both as ours."""
    foreign = InputError(f"{state.parent} holds files that repscope did not write. Choose another name.")
    if not state.exists() and rows.exists() and rows.stat().st_size:
        raise foreign
    try:
        found = json.loads(state.read_bytes())
        version, same, done = int(found["format"]), found.get("key") == key, int(found.get("done", 0))
    except (OSError, ValueError):
        return 0
    except (KeyError, TypeError):
        raise foreign from None
    if version > FORMAT:
        raise InputError(
            f"{state.parent} is an unfinished run of a newer repscope (format {version}). Finish it with "
            "that version, or delete the folder."
        )
    return done if same and 0 <= done <= n else 0


def _require_room(folder: Path, size: int) -> None:
    if size > SMALL and size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The features need {size_text(size)} of disk in {folder}, but {size_text(free)} is free. "
            f"Choose fewer layers, or write to another disk with {Fix(out=...)}."
        )
