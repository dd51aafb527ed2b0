"""Short names of models, for the axes of figures."""

from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any


def model_name(provenance: Mapping[str, Any]) -> str | None:
    """The model that features were extracted from, without its owner or folder."""
    model = provenance.get("model")
    if not isinstance(model, str):
        return None
    name = model.replace("\\", "/").rstrip("/").rpartition("/")[2]
    if name and provenance.get("untrained") is True:
        return f"{name} (untrained)"
    return name or None


def without_folders(provenance: Mapping[str, Any]) -> dict[str, Any]:
    """Provenance that can be shared: an absolute path, as of a model's folder, is cut to its last name."""
    # A Windows path takes both kinds of slash, so this reads the paths of every system.
    paths = {key: PureWindowsPath(value) for key, value in provenance.items() if isinstance(value, str)}
    return {**provenance, **{key: path.name for key, path in paths.items() if path.root}}


def distinct_names(labels: Sequence[str], *choices: Sequence[str | None]) -> tuple[str, ...]:
    """For each side, its first choice of name that no other side has. Names that repeat get their label."""
    names = []
    for place, label in enumerate(labels):
        known = [(each[place], each) for each in choices if each[place]]
        unique = [name for name, each in known if each.count(name) == 1]
        names.append(str(unique[0]) if unique else f"{known[-1][0]} ({label})" if known else label)
    if len(set(names)) < len(names):
        names = [f"{name} ({label})" for name, label in zip(names, labels, strict=True)]
    return tuple(names)
