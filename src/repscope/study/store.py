"""The folder of a study: one file for each result, and a manifest that says which belongs where."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from repscope._compare.result import Comparison, comparison_from_dict
from repscope._errors import InputError
from repscope._files import PathLike, write_text

FORMAT = 1
OUTPUTS = ("results.csv", "trends.csv", "report.html", "manifest.json")


class DamagedError(InputError):
    """A stored file is missing or cannot be read, so its content must be made again."""


class Store:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.pairs, self.features = self.folder / "pairs", self.folder / "features"

    def begin(self) -> None:
        """Make the folder, refusing one in which the outputs would replace what is not ours to replace."""
        try:
            self.manifest()
        except DamagedError:
            taken = [name for name in OUTPUTS if (self.folder / name).exists()]
            if taken and not self.pairs.is_dir():
                raise InputError(
                    f"{self.folder} holds {taken[0]}, which no study wrote and this one would replace. "
                    "Choose another folder."
                ) from None
        try:
            self.pairs.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot write into {self.folder}: {error.strerror}. Choose another folder."
            ) from None

    def put(self, key: str, result: Comparison) -> None:
        _write(self._path(key), result.to_dict())

    def get(self, key: str) -> Comparison:
        path = self._path(key)
        values = _read(path)
        try:
            return comparison_from_dict(values)
        except (KeyError, TypeError, ValueError):
            raise DamagedError(f"{path} is damaged. Run the study again.") from None

    def has(self, key: str) -> bool:
        try:
            self.get(key)
        except DamagedError:
            return False
        return True

    def put_manifest(self, values: Mapping[str, Any]) -> None:
        _write(self.folder / "manifest.json", values)

    def manifest(self) -> dict[str, Any]:
        return _read(self.folder / "manifest.json")

    def _path(self, key: str) -> Path:
        if not re.fullmatch("[0-9a-f]+", key):
            raise DamagedError(f"The manifest of {self.folder} is damaged. Run the study again.")
        return self.pairs / f"{key}.json"


def _write(path: Path, values: Mapping[str, Any]) -> None:
    content = {"format": FORMAT, "kind": "repscope study", **values}
    write_text(path, json.dumps(content, allow_nan=False, separators=(",", ":")))


def _read(path: Path) -> dict[str, Any]:
    try:
        values = json.loads(path.read_bytes())
        ours, newer = values["kind"] == "repscope study", values["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        ours = False
    if not ours:
        raise DamagedError(f"{path} is missing or damaged. Run the study to its end, without --shard.")
    if newer:
        raise InputError(
            f"{path} has format {values['format']}, and this repscope reads {FORMAT}. Upgrade repscope."
        )
    return values
