"""The folder of a study: one file for each result, and a manifest that says which belongs where."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from repscope._base import Aside, InputError, Note, refuse_newer
from repscope._base.files import PathLike, will_write, write_text
from repscope._questions.pair.result import Comparison
from repscope.study._samples import ONLY_ALPHA, result_from_dict

# Format 1 has no checksum, and does not say which side a note is about. Format 2 has no sizes of samples, and
# does not say whose control an untrained model is. Format 3 has no pair in both orders, and no asides.
FORMAT = 4
# Each output, with what it has near its start in every format. A user's own file may have the same name.
_MARKS = {
    "results.csv": rb"^left,right,metric,raw,calibrated,pvalue,qvalue,threshold,",
    "trends.csv": rb"^side,number,metric,aggregate,score,",
    "report.html": rb'<a href="#pairs">Layers and nulls</a>',
    "manifest.json": rb'"kind": ?"repscope study"',
}
_MARKED_BYTES = 2**16


class DamagedError(InputError):
    """A stored file is missing or cannot be read, so its content must be made again."""


class StudyStore:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.pairs, self.features = self.folder / "pairs", self.folder / "features"

    def claim(self) -> None:
        """Make the folder, refusing one in which an output would replace an input, or what no study wrote."""
        for path in (self.folder / name for name in _MARKS):
            if os.path.exists(path) and not self._wrote(path):
                raise InputError(
                    f"{self.folder} holds {path.name}, which no study wrote and this one would replace. "
                    "Choose another folder, or move that file."
                )
            will_write(path, self._wrote)
        with suppress(DamagedError):
            self.manifest()  # which refuses a newer format
        try:
            self.pairs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write into {self.folder}: {error.strerror}. Choose another folder."
            ) from None

    def _wrote(self, output: Path) -> bool:
        has_begun = self.pairs.is_dir() or (self.folder / "manifest.json").exists()
        with suppress(OSError), open(output, "rb") as file:
            return has_begun and re.search(_MARKS[output.name], file.read(_MARKED_BYTES)) is not None
        return False

    def places(self) -> list[Path]:
        """All that a study writes. The folder may hold a user's files too."""
        return [*(self.folder / name for name in _MARKS), self.pairs, self.features]

    def holds(self, path: Path) -> bool:
        """Whether this is a study's file, or the scratch for one. It may lie inside an input folder."""
        real = Path(os.path.realpath(path))
        is_scratch = real.parent.match(".repscope-*.partial")
        return is_scratch or any(real.is_relative_to(os.path.realpath(place)) for place in self.places())

    def put(self, key: str, result: Comparison) -> None:
        sides = [note.about for note in result.notes]
        asides = [str(note) for note in result.notes if not note._warns]
        self._write(self._path(key), {**result.to_dict(), "note_sides": sides, "asides": asides})

    def get(self, key: str) -> Comparison:
        path = self._path(key)
        values = _read(path)
        try:
            result = result_from_dict(values)
            sides = values["note_sides"] if values["format"] > 1 else map(_side_in_format_1, result.notes)
            asides = values.get("asides", ())
            notes = (
                (Aside if note in asides else Note)(note.code, note.removeprefix(side or ""), side)
                for note, side in zip(result.notes, sides, strict=True)
            )
            return replace(result, notes=tuple(notes))
        except (KeyError, TypeError, ValueError):
            raise DamagedError(f"{path} is damaged. Run the study again.") from None

    def has(self, key: str, alpha: float) -> bool:
        """Whether a sound result is stored, that serves for this alpha."""
        try:
            return bool(self.get(key).settings.get(ONLY_ALPHA, alpha) == alpha)
        except DamagedError:
            return False

    def put_manifest(self, values: Mapping[str, Any]) -> None:
        self._write(self.folder / "manifest.json", values)

    def manifest(self) -> dict[str, Any]:
        return _read(self.folder / "manifest.json")

    def _write(self, path: Path, values: Mapping[str, Any]) -> None:
        content = {"format": FORMAT, "kind": "repscope study", **values}
        content["checksum"] = _checksum(path, content)
        write_text(path, json.dumps(content, allow_nan=False, separators=(",", ":")), self.holds)

    def _path(self, key: str) -> Path:
        if not re.fullmatch("[0-9a-f]+", key):
            raise DamagedError(f"The manifest of {self.folder} is damaged. Run the study again.")
        return self.pairs / f"{key}.json"


def _side_in_format_1(note: str) -> str | None:
    return note[0] if note.startswith(("x, ", "x: ", "y, ", "y: ")) else None


def _read(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
        version = int(values["format"])
        sound = values["kind"] == "repscope study"
        if 1 < version <= FORMAT or "checksum" in values:
            sound &= version > FORMAT or values.pop("checksum") == _checksum(path, values)
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
        sound = False
    if not sound:
        raise DamagedError(f"{path} is missing or damaged. Run the study to its end, and not as a shard.")
    refuse_newer(str(path), version, FORMAT)
    return values


def _checksum(path: Path, values: Mapping[str, Any]) -> str:
    """Of the content and the file's name, so that a result under another's key is damage too."""
    return hashlib.sha256(json.dumps([path.name, values], sort_keys=True).encode()).hexdigest()[:32]
