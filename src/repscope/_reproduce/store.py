"""What a run leaves on disk: each finding, a report, and the trials from which a long run resumes."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from repscope._base import InputError, refuse_newer
from repscope._base.files import write_text
from repscope._base.json_values import plain
from repscope._reproduce.claim import Finding, Row
from repscope._show.figures.style import save_figure
from repscope._show.page import embed, write_page
from repscope._version import __version__

FORMAT = 1


class TrialFile:
    """The trials of one cell, in a file that is named after everything they depend on."""

    def __init__(self, folder: Path, key: dict[str, Any]) -> None:
        self.key = plain(key)
        digest = hashlib.sha256(json.dumps(self.key, sort_keys=True).encode()).hexdigest()
        self.path = folder / f"{key['claim']}-{digest[:16]}.json"

    def read(self) -> list[list[Row]]:
        """The rows of each finished trial. A file that is missing or damaged holds none."""
        try:
            stored = json.loads(self.path.read_bytes())
            version = int(stored["format"])
            if version <= FORMAT:
                return [list(map(dict, rows)) for rows in stored["trials"] if stored["key"] == self.key]
        except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError):
            return []
        refuse_newer(str(self.path), version, FORMAT)
        return []

    def write(self, trials: list[list[Row]]) -> None:
        write_text(self.path, json.dumps({"format": FORMAT, "key": self.key, "trials": trials}))


def check_folder(folder: Path, names: Iterable[str] = ()) -> Path:
    """Make the folder, or refuse it before any work is done on the claims of these names."""
    try:
        folder = folder.expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write into {folder}: {error.strerror}. Choose another folder.") from error
    for name in names:
        taken = [path for path in (folder / f"{name}.json", folder / f"{name}.png") if path.exists()]
        if taken and not _is_finding(folder / f"{name}.json"):
            raise InputError(
                f"{folder} holds {taken[0].name}, which no claim wrote and {name} would replace. Choose "
                "another folder, or move that file."
            )
    return folder


def _is_finding(path: Path) -> bool:
    """It is written before its figure, and so vouches for both."""
    with suppress(OSError, ValueError, AttributeError, RecursionError):
        return bool(json.loads(path.read_bytes()).keys() >= {"format", "seed", "full", "checks", "table"})
    return False


def write_finding(finding: Finding, folder: Path, seed: int, full: bool) -> None:
    """NAME.png, and NAME.json with the verdict and the table of every trial."""
    check_folder(folder, [finding.claim.name])
    content = {"format": FORMAT, "version": __version__, "seed": seed, "full": full, **finding.to_dict()}
    content["table"] = plain(finding.table.to_dict("list"))
    write_text(folder / f"{finding.claim.name}.json", json.dumps(content, allow_nan=False))
    save_figure(finding.plot(), folder / f"{finding.claim.name}.png", dpi=110)


def write_claims_report(findings: Sequence[Finding], path: Path, seed: int, full: bool) -> None:
    pictures = [embed(finding.plot(), f"The measurements of {finding.claim.name}") for finding in findings]
    write_page("reproduce.html", path, findings=findings, pictures=pictures, seed=seed, full=full)
