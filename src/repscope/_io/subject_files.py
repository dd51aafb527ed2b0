"""The models and the subjects of a study of brains, from files that each hold one or all of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from repscope._base import AmbiguousInput, Aside, Fix, InputError, Note, listing
from repscope._data import Features
from repscope._data.features import one_for_each_layer
from repscope._data.rows.subject_names import (
    heads_subjects,
    look_like_subjects,
    scan_owners,
    subject_code,
    subject_marks,
)
from repscope._io.formats.brain import is_image, open_image
from repscope._io.identify import identify
from repscope._io.labels import load_labels
from repscope._io.model_files import load_model_labels, name_files
from repscope._io.paths import split_key
from repscope._io.tables.column import read_texts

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
    notes: list[Note] = []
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


def files_by_subject(files: Sequence[str]) -> dict[str, list[int]]:
    """The places of each subject's files: by the subject that their paths name, or else by their names.

    Images of one map each belong together, unless several folders have several.
    """
    owners = list(name_files(files, "subject"))
    if marks := subject_marks(files):
        owners = marks if len(set(marks)) > 1 or scan_owners(owners) or _are_single_maps(files) else owners
    elif _are_single_maps(files):
        folders = [str(Path(file).parent) for file in files]
        owners = folders if 1 < len(set(folders)) < len(folders) else ["1"] * len(files)
    distinct = list(dict.fromkeys(owners))
    joined = dict(zip(distinct, scan_owners(distinct) or distinct, strict=True))
    places = defaultdict(list)
    for place, owner in enumerate(owners):
        places[joined[owner]].append(place)
    return dict(places)


def _are_single_maps(files: Sequence[str]) -> bool:
    return is_image(files) and open_image(files[0], "subject").maps == 1


def load_subject_labels(given: str, files: Mapping[str, str]) -> Sequence[Any]:
    """One label for each subject and its file. A column such as participant_id may spell them its own way."""
    path = split_key(given)[0]
    marks = subject_marks(list(files)) or subject_marks(list(files.values()))
    columns = read_texts(path, None).table.columns if marks and identify(path).table else []
    column = next((each for each in columns if heads_subjects(each.name)), None)
    if marks is None or column is None:
        return load_model_labels(given, files, "subject")
    labels: dict[str, list[Any]] = defaultdict(list)
    for name, label in zip(column.values, load_labels(given).values, strict=True):
        labels[subject_code(str(name))].append(label)
    for mark in marks:
        if len(set(found := labels[subject_code(mark)])) != 1:
            raise InputError(
                f"{given} has {len(found)} rows for {mark!r} in its column {column.name!r}, which holds "
                f"{listing(column.values, 4)}. Give each subject one."
            )
    return [labels[subject_code(mark)][0] for mark in marks]
