"""What a claim is made of, and what running it gives."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

import repscope as rs
from repscope._base.json_values import plain
from repscope._reproduce.checks import Check
from repscope._show.notebook import as_html

PAPER_METRICS = ("cka", "cka-rbf", "mknn", "rsa")  # mknn has k = 10

Row = dict[str, Any]
Rows = Iterator[Row]  # the measurements of one trial


def compare(x: Any, y: Any, metric: Any, **options: Any) -> Any:
    """The published test, which shuffles the rows freely whatever they look like, unless told otherwise."""
    return rs.compare(x, y, metric, **{"shuffle": "free", "progress": False, **options})


def simulated(rng: Any, n: int, d: int, metrics: Sequence[str], draws: int, **signal: Any) -> Iterator[Any]:
    """Each metric with its result, on one pair from `signal_pair`."""
    x, y = rs.testing.signal_pair(n, d, rng=rng, **signal)
    return zip(metrics, compare(x, y, metrics, permutations=draws, rng=rng), strict=True)


@dataclass(frozen=True)
class GridCell:
    """One setting of an experiment, and how often to try it."""

    trials: int
    settings: Mapping[str, Any]


def grid(trials: int, **axes: Any) -> list[GridCell]:
    """Every combination of the axes. One that is not a list stays fixed."""
    lists = [values if isinstance(values, list) else [values] for values in axes.values()]
    return [GridCell(trials, dict(zip(axes, values, strict=True))) for values in itertools.product(*lists)]


@dataclass(frozen=True)
class Claim:
    """A published statement, with the experiment and the criteria that put it to the test.

    Attributes:
        trial: From a generator and a cell's settings to rows of measurements.
        judge: From the table of all rows, with their settings as columns, to the checks.
        draw: From the same table to a figure.
        default, full: The quick grid, and that of the paper.
    """

    name: str
    expected: str
    trial: Callable[..., Rows]
    judge: Callable[[pd.DataFrame], Sequence[Check]]
    draw: Callable[[pd.DataFrame], Figure]
    default: Sequence[GridCell]
    full: Sequence[GridCell]


@dataclass(frozen=True, eq=False)
class Finding:
    """A claim holds if every one of its checks does."""

    claim: Claim
    table: pd.DataFrame
    checks: Sequence[Check]

    @property
    def holds(self) -> bool:
        return all(check.holds is not False for check in self.checks)

    @property
    def verdict(self) -> str:
        return "holds" if self.holds else "does not hold"

    def to_dict(self) -> dict[str, Any]:
        values = {"name": self.claim.name, "expected": self.claim.expected}
        measured = {check.what: check.value for check in self.checks}
        checks = [{**plain(check), "holds": check.holds} for check in self.checks]
        return plain({**values, "measured": measured, "holds": self.holds, "checks": checks})

    def to_frame(self) -> pd.DataFrame:
        """One row per check. A limit that does not exist is NaN, and `holds` is None if there is neither."""
        table = pd.DataFrame(self.to_dict()["checks"]).rename(columns={"what": "check"})
        table = table.assign(claim=self.claim.name).astype(dict.fromkeys(("value", "low", "high"), float))
        return table[["claim", "check", "where", "value", "low", "high", "holds"]]

    def _repr_html_(self) -> str:
        table = self.to_frame().drop(columns="claim")
        return as_html(f"{self.claim.name}: {self.verdict}", table, lines=[("claim", self.claim.expected)])

    def plot(self) -> Figure:
        figure = self.claim.draw(self.table)
        figure.suptitle(f"{self.claim.name}: {self.verdict}")
        return figure
