"""The models and the subjects of a study of brains, from files that each hold one or all of them."""

import re
from collections.abc import Callable, Mapping

from repscope._base import AmbiguousInput, Aside, Fix, InputError, Note, listing
from repscope._data import Features
from repscope._data.features import one_for_each_layer
from repscope._data.rows.subject_names import look_like_subjects

_LIKE_A_LAYER = re.compile(
    r"(?i)layer|block|stage|conv|pool|relu|embed|hidden|features|(?<![a-z])fc|^(l?\d+|early|late|logits)$"
)


def holds_models(features: Features) -> bool:
    """Whether a file's layers are more likely models: they are RDMs, and are not named as layers are."""
    return all(layer.kind == "rdm" for layer in features.stored.values()) and not _is_network(features)


def _is_network(features: Features) -> bool:
    return features.provenance.get("model") is not None or any(map(_LIKE_A_LAYER.search, features))


def holds_subjects(features: Features) -> bool:
    return look_like_subjects(list(features))


def entries_of(
    files: Mapping[str, Features], what: str, split: bool | Callable[[Features], bool]
) -> tuple[dict[str, Features], list[Note]]:
    """The models or the subjects by name, and notes on how files of several layers were read.

    `split` says whether each layer of a file is a model or a subject of its own, or else tells it from names.
    """
    entries: list[tuple[str, str, Features]] = []
    notes = []
    for file, features in files.items():
        layers = f"{len(features):,} layers of {file} ({listing(list(features), 3)})"
        if len(features) > 1 and (split(features) if callable(split) else split):
            entries += [(file, name, each) for name, each in one_for_each_layer(features).items()]
            if callable(split):
                notes.append(Aside("file-split", f"Each of the {layers} is a {what} of its own."))
            continue
        # Where there are several files, each is one. A lone file may hold them all.
        is_lone = callable(split) and len(files) == 1 < len(features)
        if is_lone and not (what == "model" and _is_network(features)):
            raise AmbiguousInput(
                f"The {layers} may be those of one {what}, or a {what} each.",
                {f"a {what} each": Fix(split=f"{what}s"), f"one {what}": Fix(split="none")},
            )
        entries.append((file, file, features))
    names = [name for _, name, _ in entries]
    if len(set(names)) < len(names):
        if what == "subject":
            repeated = next(name for name in names if names.count(name) > 1)
            raise InputError(
                f"Several files hold a subject named {repeated!r}. If each file is one region of all "
                "subjects, run the command for each file."
            )
        names = [name if name == file else f"{file}:{name}" for file, name, _ in entries]
    return {name: features for name, (_, _, features) in zip(names, entries, strict=True)}, notes
