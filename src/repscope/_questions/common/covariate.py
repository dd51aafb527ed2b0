"""A number or a class for each subject, on which a model's fit may depend."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from repscope._base import InputError, listing
from repscope._chance.lines import Line
from repscope._data.rows.ids import are_numbers
from repscope._questions.common.named import labels_by_name

_MOST_LEVERAGE = 1 - 1e-9  # a subject who alone sets the slope shows nothing of its error


@dataclass(frozen=True, eq=False)
class Covariate:
    """`values` has one number for each subject, and `effect` says what a slope on them means."""

    values: np.ndarray
    effect: str

    @classmethod
    def of(cls, given: Any, subjects: list[str], least_freedom: float = 1) -> Self:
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
        line = line_of(covariate.values)
        if line is None or line.freedom() < least_freedom:
            counts = ", ".join(f"{labels.count(name)} of {name!r}" for name in classes[:4])
            enough = int(np.ceil(least_freedom / 2)) + 1
            raise InputError(
                f"covariate has too few subjects that differ to estimate its effect's error ({counts}"
                f"{', …' if len(classes) > 4 else ''}). Use more: two classes need {enough} or more each."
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
