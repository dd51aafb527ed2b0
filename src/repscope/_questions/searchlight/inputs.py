"""The models and the subjects of a searchlight, by name."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from repscope._base import AmbiguousInput, Fix, InputError, listing
from repscope._data import Features
from repscope._data.features import is_one_layer
from repscope._data.rows.subject_names import scan_owners, subjects_and_regions
from repscope._io.formats.brain import is_image, open_image
from repscope._io.subject_files import files_by_subject
from repscope._questions.common.named import by_name, names_as_text
from repscope._questions.searchlight.patterns import Subject
from repscope._trials import Trials


def models_by_name(given: Any) -> dict[str, Features]:
    is_alone = is_one_layer(given) or (isinstance(given, Features) and len(given) == 1)
    return by_name({"model": given} if is_alone else given, "model")


def subjects_by_name(given: Any) -> dict[str, Any]:
    if isinstance(given, list | tuple) and is_image(given) and all(map(_is_path, given)):
        places = files_by_subject(list(map(os.fspath, given)))
        given = {name: [given[place] for place in own] for name, own in places.items()}
    elif isinstance(given, list | tuple) and given and _is_whole_subject(given[0]):
        given = dict(enumerate(given, start=1))
    if isinstance(given, Features) or not isinstance(given, Mapping):
        return {"1": given}
    if not given:
        raise InputError("subjects is empty. Give one subject, or a dict of them by name.")
    named = names_as_text(given, "subject")
    if scan_owners(list(named)) or subjects_and_regions(list(named)):
        raise InputError(
            f"{listing(list(named), 4)} look like scans of one subject, which must not count as several. "
            "Give them as the runs of one Trials, or name the subjects apart."
        )
    return named


def _is_path(entry: Any) -> bool:
    return isinstance(entry, str | os.PathLike)


def _is_whole_subject(entry: Any) -> bool:
    """Whether the entry of a list is a subject, and not one subject's item."""
    if is_image(entry):
        return isinstance(entry, list | tuple) or open_image(entry, "subjects").maps > 1
    return isinstance(entry, Trials | Features) or len(getattr(entry, "shape", ())) > 1


def refuse_unset_order(group: Sequence[Subject], others: Mapping[str, Features]) -> None:
    """Trials name their items. Against rows without names, the order of those names decides the result."""
    unset = next((subject for subject in group if not subject.has_set_order), None)
    if unset is None:
        return
    items = unset.sample.ids or ()
    for label, side in others.items():
        if side.row_names is None or not any(
            set(each.values) & set(items) for each in side.row_names.options()
        ):
            raise AmbiguousInput(
                f"The rows of {label} are not named after the items, which in {unset.label} first appear as "
                f"{listing(items, 4)}. Name its rows, or give the Trials its order.",
                {"rows in the order of the alphabet": Fix(order="sorted"), "another order": Fix(order=...)},
            )
