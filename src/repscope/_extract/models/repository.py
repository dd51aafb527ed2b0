"""Where a model's files are: a folder, or a name on the hub."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers

from repscope._base import Fix, InputError
from repscope._base.files import will_read
from repscope._data.store import is_feature_file
from repscope._extract.settings import Settings


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str | None
    settings: Settings

    def __post_init__(self) -> None:
        if self.is_folder:
            will_read(self.name)

    @classmethod
    def locate(cls, model: Any, revision: str | None, settings: Settings) -> "Repository":
        name = os.path.expanduser(os.fspath(model))
        is_path = isinstance(model, os.PathLike) or os.path.isabs(name) or name.startswith(".")
        if os.path.isdir(name):
            if revision is not None:  # transformers would ignore it, and every checkpoint would be the same
                raise InputError(
                    f"revision is {revision!r}, but {name} is a folder. Give the checkpoint's folder."
                )
        elif os.path.exists(name):
            raise InputError(
                f"The model {name} is a file. Give a Hugging Face name or folder, or load the model in "
                "Python and pass the module to rs.extract."
            )
        elif is_path or name.count("/") > 1:
            raise InputError(f"There is no folder {name}. Give a model's folder, or its name on the hub.")
        return cls(name, revision, settings)

    @property
    def is_folder(self) -> bool:
        return os.path.isdir(self.name)

    @property
    def options(self) -> dict[str, Any]:
        # With None in place of False, transformers would ask on the terminal.
        return {"revision": self.revision, "trust_remote_code": self.settings.trust_remote_code}

    def file(self, name: str) -> Path | None:
        """The file on this machine, or None if the repository has none of that name."""
        if self.is_folder:
            path = Path(self.name, name)
            return path if path.is_file() else None
        with self.loading("model"):
            found = transformers.utils.cached_file(
                self.name,
                name,
                revision=self.revision,
                _raise_exceptions_for_missing_entries=False,
                _raise_exceptions_for_connection_errors=False,
            )
        if found is None:
            return None
        will_read(Path(found).parent)  # the snapshot in the hub's cache
        return Path(found)

    def json(self, name: str) -> Any:
        path = self.file(name)
        with self.loading(f"file {name}"):
            return None if path is None else json.loads(path.read_bytes())

    def origin(self, name: str) -> dict[str, str | None]:
        """For the provenance. The hub's cache keeps each file in a folder named for its commit."""
        path = None if self.is_folder else self.file(name)
        return {"revision": self.revision, "commit": None if path is None else path.parent.name}

    def stamp(self) -> str:
        """Where a folder is, and the names, sizes and times of its files. A hub name has its commit."""
        if not self.is_folder:
            return self.name
        paths = sorted(Path(self.name).resolve().iterdir())
        # Runs that write into this folder leave their features and hidden locks there.
        files = [p for p in paths if p.is_file() and not p.name.startswith(".") and not is_feature_file(p)]
        return repr([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files])

    @contextmanager
    def loading(self, what: str) -> Iterator[None]:
        """Explain failures; and silence the report on unused heads, since missing weights are checked."""
        logging, watched = transformers.utils.logging, self.settings.progress
        if watched is None:
            watched = sys.stderr is not None and sys.stderr.isatty()
        level, hide_bars = logging.get_verbosity(), logging.is_progress_bar_enabled() and not watched
        logging.set_verbosity_error()
        if hide_bars:
            logging.disable_progress_bar()
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # the hub, safetensors, tokenizers and torch each have their own kinds
            raise InputError(self._explain(what, error)) from error
        finally:
            logging.set_verbosity(level)
            if hide_bars:
                logging.enable_progress_bar()

    def _explain(self, what: str, error: Exception) -> str:
        reason = " ".join(str(error).split())
        if "trust_remote_code" in reason:
            return (
                f"{self.name} needs Python code from its own repository, which would run with all your "
                f"rights. If you have read and trust it, pass {Fix(trust_remote_code=True)}."
            )
        at = f" at revision {self.revision!r}" if self.revision else ""
        fix = "Check the name, your connection, and that you are logged in if it is private or gated."
        if isinstance(error, ImportError):
            fix = "Install what it names."
        elif self.is_folder:
            fix = f"Check that the folder holds the whole {what}, as save_pretrained() writes it."
        cause = reason[:400] or type(error).__name__
        return f"Cannot load the {what} of {self.name}{at}. {fix} The cause: {cause}"
