"""Every output is opened here, so that no reader sees half of one, and none replaces an input."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from repscope._base.errors import InputError

PathLike = str | os.PathLike[str]
IsOurs = Callable[[Path], bool]  # whether a file is an earlier output of the same writer
_Identity = tuple[int, int]  # the same through any link, and in any spelling of the path


@dataclass
class _Guard:
    """What one job reads, and the files that are there already which it means to replace."""

    inputs: dict[_Identity, Path] = field(default_factory=dict)
    outputs: dict[Path, IsOurs | None] = field(default_factory=dict)

    def check(self, output: Path, ours: IsOurs | None) -> None:
        if same := self.inputs.get(_identity(output)):
            raise InputError(f"Writing {output} would replace the input {same}. Choose another name.")
        for folder in {*output.absolute().parents, *output.resolve().parents}:
            around = self.inputs.get(_identity(folder))
            if around and not (ours and ours(output)):
                raise InputError(
                    f"Writing {output} would replace a file in the input folder {around}. Choose another "
                    "name, or a place outside that folder."
                )


_guard: ContextVar[_Guard | None] = ContextVar("guard", default=None)


@contextmanager
def guarding(on: bool = True) -> Iterator[None]:
    """Let the block replace nothing that it reads. With `on` False, it reads a job's own earlier outputs."""
    token = _guard.set((_guard.get() or _Guard()) if on else None)
    try:
        yield
    finally:
        _guard.reset(token)


def will_read(path: PathLike) -> None:
    """Keep an input from being replaced. For a folder, that is all in it, and all that it links to."""
    guard, given = _guard.get(), Path(path).expanduser()
    if guard is None or not os.path.exists(given) or _identity(given) in guard.inputs:
        return
    guard.inputs[_identity(given)] = given
    if given.is_dir():
        links = [entry for entry in given.iterdir() if entry.is_symlink() and entry.exists()]
        guard.inputs |= {_identity(link): link for link in links}
    for output, ours in guard.outputs.items():
        guard.check(output, ours)


def will_write(path: PathLike, ours: IsOurs | None = None) -> None:
    """Refuse an output that would replace an input, as soon as both are known and not after the work."""
    guard, output = _guard.get(), Path(path).expanduser()
    if not os.path.exists(output):
        return
    if not output.is_file():
        raise InputError(f"Cannot write {path}: it exists and is not a plain file. Give a file name.")
    if guard is not None:
        guard.check(output, ours)
        guard.outputs[output] = ours


def _identity(path: Path) -> _Identity:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def atomic(path: PathLike, ours: IsOurs | None = None) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block ends without an error.

    Inside an input folder, only a file that is `ours` is replaced.
    """
    will_write(path, ours)
    target = Path(os.path.realpath(Path(path).expanduser()))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # A folder, since a temporary file could be read by its owner alone.
        with TemporaryDirectory(suffix=".partial", prefix=".repscope-", dir=target.parent) as folder:
            scratch = Path(folder, "output")
            yield scratch
            with open(scratch, "rb+") as written:
                os.fsync(written.fileno())
            _put_in_place(scratch, target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}. Choose another place.") from error
    if (guard := _guard.get()) is not None:  # what was written may now be read
        guard.outputs.pop(Path(path).expanduser(), None)


def _put_in_place(scratch: Path, target: Path) -> None:
    """Windows cannot replace a file that is open, which must not cost the work that went into the new one."""
    if target.exists():
        shutil.copymode(target, scratch)
    try:
        os.replace(scratch, target)
    except PermissionError as error:
        kept = scratch.rename(target.with_name(f"{target.name[:50]}{scratch.parent.stem}.new"))
        raise InputError(
            f"Cannot replace {target}: {error.strerror}. The finished file is kept as {kept}. Close whatever "
            "has the old one open, including arrays read from it, and rename the new one."
        ) from error


def write_text(path: PathLike, text: str, ours: IsOurs | None = None) -> None:
    """Write UTF-8 text atomically, with its line ends as given."""
    with atomic(path, ours) as scratch:
        scratch.write_bytes(text.encode("utf-8", "backslashreplace"))
