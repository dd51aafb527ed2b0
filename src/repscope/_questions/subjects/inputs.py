"""The models and subjects of `compare_subjects`: their names, their scans, and their regions or times."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from repscope._base import AmbiguousInput, Fix, InputError, Note, counted, distinct, listing, one_of
from repscope._base.fixes import AS_RDM, ONE_PER_LAYER
from repscope._data import Features, Stored, align
from repscope._data.controls import as_controls
from repscope._data.features import take_rows
from repscope._data.matching import values_and_names
from repscope._data.rows.subject_names import (
    are_crossed,
    look_like_subjects,
    scan_owners,
    subjects_and_regions,
    times_of,
)
from repscope._io.contents import natural
from repscope._questions.common.named import by_name, labels_by_name
from repscope._questions.subjects.trial_counts import refuse_shared_shortfall
from repscope._scoring import Options, Side
from repscope._scoring.diagnosis import on_twins

SCAN_RULES = ("average", "apart")


class Group(NamedTuple):
    """Subjects whose scans are averaged, and the names of their regions, or of their times in order.

    Attributes:
        owners: For each entry that was given, the subject that it became part of.
    """

    subjects: dict[str, Features]
    regions: tuple[str, ...]
    notes: list[Note]
    owners: dict[str, str]

    def by_subject(self, labels: Any) -> Any:
        """Labels by subject, from those by entry, if some entries were joined."""
        if not isinstance(labels, Mapping) or set(map(str, labels)) != set(self.owners):
            return labels
        joined: dict[str, Any] = {}
        for entry, label in labels.items():
            if joined.setdefault(owner := self.owners[str(entry)], label) not in (label,):
                raise InputError(
                    f"covariate has {joined[owner]!r} and {label!r} for subject {owner!r}. Give one."
                )
        return joined


def read_group(given: Any, scans: Any, series: bool) -> Group:
    if isinstance(given, Features) and series:
        raise InputError(
            "subjects is one Features, whose layers count as subjects, but series=True needs layers that "
            "are times. For the times of one subject, pass {'name': features}."
        )
    entries = by_name(given, "subject")
    refuse_shared_shortfall(entries)
    owners = _owners(entries, scans)
    scans_of: dict[str, dict[str, Features]] = defaultdict(dict)
    for owner, (name, features) in zip(owners, entries.items(), strict=True):
        scans_of[owner][name] = features
    subjects = {owner: _mean_of(each) for owner, each in scans_of.items()}
    notes = []
    if len(subjects) < len(entries):
        owner, most = max(scans_of.items(), key=lambda item: len(item[1]))
        text = (
            f"The {len(entries):,} scans were averaged into {counted(len(subjects), 'subject')}: {owner!r} "
            f"is the mean of {listing(list(most), 4)}. To keep them apart, pass {Fix(scans='apart')}."
        )
        notes.append(Note("scans-averaged", text))
    if scans is None or (isinstance(scans, str) and scans == "average"):
        renamed = dict(zip(subjects, subjects_and_regions(list(subjects)) or (), strict=False))
        owners = [renamed[owner][0] if renamed else owner for owner in owners]
        subjects, on_names = _each_subject_once(subjects)
        notes += on_names
    regions, on_regions = (_times if series else _regions)(subjects)
    if look_like_subjects(regions):
        text = (
            f"{listing(regions, 3)} are named like subjects, and were compared as regions. For a result on "
            f"them as a group, give each as a subject of its own, with {Fix(subjects=ONE_PER_LAYER)}."
        )
        notes.append(Note("regions-look-like-subjects", text))
    return Group(subjects, regions, notes + on_regions, dict(zip(entries, owners, strict=True)))


def _owners(entries: dict[str, Features], scans: Any) -> Sequence[str]:
    """For each entry, the subject whose scan it is."""
    names = list(entries)
    if not isinstance(scans, str | None):
        return labels_by_name(scans, "scans", names, "subject")
    if scans is not None and one_of("scans", scans, SCAN_RULES) == "apart":
        return names
    owners = scan_owners(names)
    if owners is None and scans == "average":
        raise InputError(
            f"scans is 'average', but the names {listing(names, 4)} do not show which scans are of one "
            "subject, as 'ann_session1' and 'ann_session2' do. Give scans one label for each."
        )
    has_channels = any(
        layer.kind == "features" for each in entries.values() for layer in each.stored.values()
    )
    if owners is not None and scans is None and has_channels:
        owner = Counter(owners).most_common(1)[0][0]
        repeated = [name for name, each in zip(names, owners, strict=True) if each == owner]
        raise AmbiguousInput(
            f"{listing(repeated, 4)} look like scans of one subject, which must not count as several.",
            {
                "scans with the same channels": Fix(scans="average"),
                "scans with other channels": Fix(subjects=AS_RDM),
                "different subjects": Fix(scans="apart"),
            },
        )
    return owners or names


def _mean_of(scans: dict[str, Features]) -> Features:
    first, *others = scans.values()
    if not others:
        return first
    matched, notes = _lined_up(scans)
    are_single = all(len(scan) == 1 for scan in matched)
    parts: dict[str, dict[str, Stored]] = defaultdict(dict)
    for scan_name, scan in zip(scans, matched, strict=True):
        for layer, stored in scan.stored.items():
            parts[next(iter(first)) if are_single else layer][scan_name] = stored
    if lacking := [layer for layer, found in parts.items() if len(found) < len(scans)]:
        text = f"Only some of its scans have {listing(lacking, 4)}, each of which is the mean of those."
        notes.append(Note("scans-lack-regions", text))
    return _made_from(matched, {layer: _mean_layer(found) for layer, found in parts.items()}, notes)


def _mean_layer(by_scan: dict[str, Stored]) -> Stored:
    def form(layer: Stored) -> str:
        return f"{'squared ' * layer.squared}{layer.kind} of shape {layer.shape}"

    (name, first), *others = by_scan.items()
    for other, layer in others:
        if form(layer) != form(first):
            raise InputError(
                f"The scans {name!r} and {other!r} cannot be averaged: one has {form(first)}, and the other "
                f"{form(layer)}. Give both the same channels, or both as RDMs of the same kind."
            )
    return replace(first, dtype="float64", read=partial(_mean, list(by_scan.values())))


def _lined_up(parts: dict[str, Features]) -> tuple[list[Features], list[Note]]:
    rows, notes = align({repr(name): part for name, part in parts.items()})
    return [take_rows(part, kept) for part, kept in zip(parts.values(), rows, strict=True)], notes


def _made_from(parts: Sequence[Features], layers: dict[str, Stored], notes: list[Note]) -> Features:
    names = next((part.row_names for part in parts if part.row_names is not None), None)
    own_notes = [note for part in parts for note in part.notes]
    return Features(
        layers,
        names,
        groups=next((part.groups for part in parts if part.groups is not None), None),
        provenance=parts[0].provenance,
        notes=distinct(own_notes + notes),
    )


def _each_subject_once(subjects: dict[str, Features]) -> tuple[dict[str, Features], list[Note]]:
    """Entries such as "sub1_V1" and "sub1_IT" become the regions of one subject."""
    names = list(subjects)
    pairs = subjects_and_regions(names)
    if pairs is None:
        if not are_crossed(names):
            return subjects, []
        raise AmbiguousInput(
            f"The names {listing(names, 4)} combine two things, and no subject must count twice.",
            {"scans, whose subject you name": Fix(scans=...), "different subjects": Fix(scans="apart")},
        )
    is_plain = all(len(entry) == 1 for entry in subjects.values())
    if not is_plain or len(set(pairs)) < len(pairs) or len({rest for _, rest in pairs}) == len(pairs):
        raise AmbiguousInput(
            f"Several of {listing(names, 4)} name the same subject, who must not count twice.",
            {"scans, whose subject you name": Fix(scans=...), "different subjects": Fix(scans="apart")},
        )
    regrouped = {}
    for subject in dict.fromkeys(owner for owner, _ in pairs):
        own = {
            rest: subjects[name] for name, (owner, rest) in zip(names, pairs, strict=True) if owner == subject
        }
        matched, notes = _lined_up(own)
        layers = {
            rest: layer for rest, part in zip(own, matched, strict=True) for layer in part.stored.values()
        }
        regrouped[subject] = _made_from(matched, layers, notes)
    regions = list(dict.fromkeys(rest for _, rest in pairs))
    text = (
        f"By their names, the {len(names):,} entries are read as the regions {listing(regions, 4)} of the "
        f"subjects {listing(list(regrouped), 4)}."
    )
    return regrouped, [Note("regions-from-names", text)]


def _mean(parts: Sequence[Stored]) -> np.ndarray:
    """A pair that some scans of an RDM lack is the mean of the others."""
    total, counts = np.zeros((2, *parts[0].shape))
    for part in parts:
        values = part.read()
        is_counted = ~np.isnan(values) | (part.kind != "rdm")
        total += np.where(is_counted, values, 0)
        counts += is_counted
    return total / np.where(counts > 0, counts, np.nan)


def _regions(subjects: dict[str, Features]) -> tuple[tuple[str, ...], list[Note]]:
    counts = Counter(region for subject in subjects.values() for region in subject)
    if all(len(subject) == 1 for subject in subjects.values()):
        named = [region for region in counts if region != "layer0"]
        if len(named) < 2 or look_like_subjects(named):
            return (tuple(counts) if len(counts) == 1 else ("layer0",)), []
        if max(counts.values()) == 1:
            text = (
                f"Each subject has one array, under a name of its own ({listing(named, 4)}). They were "
                "compared as one region."
            )
            return ("layer0",), [Note("one-region-many-names", text)]
    if len(subjects) > 1 and max(counts.values()) == 1:
        (first, a), (second, b) = list(subjects.items())[:2]
        raise InputError(
            f"The subjects have no region in common: {first!r} has {listing(list(a), 4)}, and {second!r} "
            f"has {listing(list(b), 4)}. Give a region the same name in every subject."
        )
    return tuple(counts), []


def _times(subjects: dict[str, Features]) -> tuple[tuple[str, ...], list[Note]]:
    (name, first), *others = subjects.items()
    names = tuple(first)
    if len(names) == 1:
        raise InputError(
            f"series=True takes a subject's layers as times, but subject {name!r} has one layer. Give one "
            f"for each time: for a stacked array, with {Fix(layer_axis=...)}."
        )
    for other, subject in others:
        if differing := [time for time in (*names, *subject) if (time in first) != (time in subject)]:
            raise InputError(
                f"Subjects {name!r} and {other!r} have different times: only one of them has "
                f"{listing(differing, 4)}. Give all subjects the same times."
            )
    times = times_of(names)
    if times is not None:
        if sorted(times) in (times, times[::-1]):
            return names, []
        names = tuple(names[place] for place in np.argsort(times))
        return names, [
            Note("times-sorted", f"The times were put in the order of their numbers: {listing(names, 4)}.")
        ]
    if unlike := [other for other, subject in others if tuple(subject) != names]:
        raise InputError(
            f"Subjects {name!r} and {unlike[0]!r} have their times in different orders, and the names do "
            "not say which is right. Put all in the order of time."
        )
    if len(names) > 2 and list(names) in (sorted(names), natural(names)):
        raise InputError(
            f"The times {listing(names, 4)} are in the order of the alphabet, as the arrays of a file are, "
            "which need not be that of time. Name each by a signed number in one unit, as in '-100ms'."
        )
    return names, []


def refuse_twins(subjects: Sequence[Side]) -> None:
    for note in on_twins(subjects):
        first, second = note.facts["sides"]
        raise InputError(
            f"{first} and {second} hold the same numbers. A subject who counts twice makes the tests over "
            "subjects and the ceilings wrong: leave one out."
        )


def refuse_labels_of_subjects(options: Options, names: Sequence[Any]) -> None:
    """Groups and controls are of the items, even where there are as many subjects as items."""
    named = {each.label: each.features.row_names for each in as_controls(options.controls.control)}
    if options.chance.groups is not None:
        named["groups"] = values_and_names(options.chance.groups, "groups")[1]
    for what, rows in named.items():
        is_numbered = rows is None or all(name.isdigit() for name in rows.values)
        if rows is not None and not is_numbered and set(rows.values) <= set(map(str, names)):
            raise InputError(
                f"{what} has a value for each subject ({listing(rows.values, 3)}), but must have one for "
                f"each item. To compare groups of subjects, use {Fix(covariate=...)}."
            )
