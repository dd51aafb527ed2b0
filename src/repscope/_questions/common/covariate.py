"""A number or a class for each subject, on which a model's fit may depend."""

import os
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from repscope._base import InputError, listing
from repscope._chance.lines import Line
from repscope._data.rows.ids import are_numbers
from repscope._io.subject_files import load_subject_labels
from repscope._questions.common.named import labels_by_name

_MOST_LEVERAGE = 1 - 1e-9  # a subject who alone sets the slope shows nothing of its error


@dataclass(frozen=True, eq=False)
class Covariate:
    """`values` has one number for each subject, and `effect` says what a slope on them means."""

    values: np.ndarray
    effect: str

    @classmethod
    def of(cls, given: Any, subjects: list[str], fewest: int = 2) -> Self:
        """Two classes need the `fewest` subjects each, and numbers two more in all."""
        if isinstance(given, str | os.PathLike):
            given = load_subject_labels(os.fspath(given), dict(zip(subjects, subjects, strict=True)))
        labels = labels_by_name(given, "covariate", subjects, "subject")
        classes = sorted(set(labels))
        if are_numbers(classes):
            covariate = cls(np.array(labels, float), "the change for each unit of the covariate")
        elif len(classes) <= 2:
            is_last = np.array(labels) == classes[-1]
            covariate = cls(is_last.astype(float), f"{classes[-1]!r} less {classes[0]!r}")
        else:
            raise InputError(
                f"covariate has the classes {listing(classes)}, but must be numbers or two classes. Compare "
                "the subjects of two classes at a time."
            )
        counts = np.unique(covariate.values, return_counts=True)[1]
        if len(counts) > 2 and len(subjects) < fewest + 2:
            raise InputError(f"covariate is for {len(subjects)} subjects, but a slope needs {fewest + 2}.")
        if len(counts) == 1 or (len(counts) == 2 and counts.min() < fewest):
            found = ", ".join(f"{labels.count(name)} of {name!r}" for name in classes)
            raise InputError(
                f"covariate has too few subjects that differ ({found}). "
                f"Two classes need {fewest} or more each."
            )
        return covariate

    @property
    def line(self) -> Line:
        return Line.slope(self.values)


def line_of(values: np.ndarray) -> Line | None:
    """None if the slope would have no error that can be estimated."""
    if len(set(values)) < 2:
        return None
    centred = values - values.mean()
    leverages = 1 / len(values) + centred**2 / (centred @ centred)
    return Line.slope(values) if leverages.max() < _MOST_LEVERAGE else None
