"""The paths of a study: absolute for its workers, and not in the files that are passed on to others."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from repscope._base import Aside, InputError, Note
from repscope._io.paths import split_key

_START = r"(?<![\w.:~/\\)\]*<-])"  # not inside a word, an address, a fraction or a relative path
_FOLDERS = r"""(?:/|[A-Za-z]:[/\\]+|\\\\)(?:[^\s/\\'"]+[/\\]+)+"""


def located(value: Any, folder: Path) -> Any:
    """A path of the study file made absolute, and an input from now on. Any other value stays as it is."""
    if not isinstance(value, str | os.PathLike) or "://" in os.fspath(value):
        return value
    path = os.path.join(folder, os.path.expanduser(value))
    with suppress(InputError):  # a missing file is reported by what reads it
        split_key(path)
    return path


class Shortener:
    """Writes a path from the study's folder or from the home folder on, and any other as its last name.

    `kept` stay whole: the paths that the study gave, and the names of layers, which can look like paths.
    """

    def __init__(self, folder: Path, kept: Iterable[str]) -> None:
        bases = {os.path.expanduser(f"~{os.sep}"): f"~{os.sep}", os.path.join(folder, ""): ""}
        whole = [text for text in kept if re.match(_FOLDERS, text) and not text.startswith(tuple(bases))]
        self._known = bases | {text: text for text in whole}
        longest_first = map(re.escape, sorted(self._known, key=len, reverse=True))
        self._pattern = re.compile(f"{_START}(?:{'|'.join(longest_first)}|{_FOLDERS})")

    def __call__(self, value: Any) -> Any:
        """A note or a JSON value, with all the paths in it shortened."""
        if isinstance(value, Note):
            return (Note if value._warns else Aside)(value.code, self(value._rest), value.about)
        if isinstance(value, str):
            return self._pattern.sub(lambda found: self._known.get(found[0], ""), value)
        if isinstance(value, dict):
            return {self(key): self(item) for key, item in value.items()}
        return list(map(self, value)) if isinstance(value, list | tuple) else value
