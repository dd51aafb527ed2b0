"""Writing files so that a reader, or a crash, never sees half of one."""

import hashlib
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from repscope._errors import InputError

PathLike = str | os.PathLike[str]

_SCRATCH = re.compile(r"\..*\.(?P<machine>[0-9a-f]{12})-(?P<process>\d{1,10})-[0-9a-f]{8}\.partial", re.S)
_CROWDED = 1_000  # files in a folder above which listing it before every write would slow a study down
_crowded_folders: set[Path] = set()
_PAUSES = (0.01, 0.05, 0.2)  # seconds; a virus scanner holds a new file for a moment


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block ends without an error."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not a plain file. Give a file name.")
    machine, mark = _machine(), uuid.uuid4().hex[:8]
    scratch = target.with_name(f".{target.name[:50]}.{machine}-{os.getpid()}-{mark}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target.parent, machine)
        yield scratch
        with open(scratch, "rb+") as written:
            os.fsync(written.fileno())
    except BaseException as error:
        with suppress(OSError):
            scratch.unlink()
        if isinstance(error, OSError):
            reason = error.strerror or error
            raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from error
        raise
    try:
        _replace(scratch, target)
    except OSError as error:
        with suppress(OSError):  # out of reach of the next write, which would take it for abandoned
            scratch = scratch.rename(target.with_name(f"{target.name[:50]}.{mark}.new"))
        raise InputError(
            f"Cannot replace {path}: {error.strerror or error}. The finished file is kept as {scratch}. "
            "Close whatever has the old one open, including arrays read from it, and rename the new one."
        ) from error


def _replace(scratch: Path, target: Path) -> None:
    for pause in _PAUSES:
        with suppress(PermissionError):
            return os.replace(scratch, target)
        time.sleep(pause)
    os.replace(scratch, target)


def _machine() -> str:
    """The same only for processes that see each other: not across hosts or containers of one name."""
    parts = [socket.gethostname()]
    with suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts.append(os.readlink("/proc/self/ns/pid"))
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _remove_abandoned(folder: Path, machine: str) -> None:
    """Remove the scratch files of killed writers. Whether one on another machine lives cannot be known."""
    if folder in _crowded_folders:
        return
    with suppress(OSError):
        names = os.listdir(folder)
        if len(names) > _CROWDED:
            _crowded_folders.add(folder)
        for found in filter(None, map(_SCRATCH.fullmatch, names)):
            if found["machine"] == machine and _has_ended(int(found["process"])):
                with suppress(OSError):
                    (folder / found[0]).unlink()


def _has_ended(process: int) -> bool:
    import psutil

    with suppress(psutil.Error, OverflowError):
        return not psutil.pid_exists(process) or psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    return False


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically, with its line ends as given."""
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode("utf-8", "backslashreplace"))
