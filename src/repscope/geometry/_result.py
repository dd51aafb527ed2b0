"""What every result of `geometry` and `theory` shares."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from repscope._compute.jit import readonly
from repscope._errors import warn
from repscope._json import plain
from repscope._plots.notebook import as_html, one_row

if TYPE_CHECKING:
    from pandas import DataFrame


class Aside(str):
    """A note that says nothing against the data, such as why a value is NaN. It raises no warning."""


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A frozen result that prints as its verdict."""

    notes: tuple[str, ...] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        for item in fields(self):
            if isinstance(value := getattr(self, item.name), np.ndarray):
                object.__setattr__(self, item.name, readonly(value))

    @property
    def verdict(self) -> str:
        """The result in plain words."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """The fields and the verdict as strict JSON values. NaN and infinity become None."""
        names = [item.name for item in fields(self) if not item.name.startswith("_")]
        return {name: _plain(getattr(self, name)) for name in (*names, "verdict")}

    def to_frame(self) -> "DataFrame":
        """One row, of the fields that are a single number, text or truth value, and the verdict."""
        values = {
            item.name: getattr(self, item.name) for item in fields(self) if not item.name.startswith("_")
        }
        scalars = {name: value for name, value in values.items() if value is None or np.isscalar(value)}
        return one_row(scalars | {"verdict": self.verdict})

    def _repr_html_(self) -> str:
        table = self.to_frame()
        if len(table) == 1:  # whose verdict is the heading
            table = table.drop(columns="verdict", errors="ignore")
        return as_html(self.verdict, table, notes=self.notes)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *(f"Note: {note}" for note in self.notes)])


def _plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    return [_plain(item) for item in value] if isinstance(value, tuple) else plain(value)


Measured = TypeVar("Measured", bound=Result)


def cautions(notes: Iterable[str]) -> list[str]:
    """The notes that are warnings."""
    return [note for note in notes if not isinstance(note, Aside)]


def announced(result: Measured) -> Measured:
    """The result, once its warnings are issued."""
    warn(cautions(result.notes))
    return result


def figure(value: float) -> str:
    """A number to about three digits, without an exponent where people would not write one."""
    if np.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if 1000 <= abs(float(f"{value:.3g}")) < 1e9 else f"{value:.3g}"
