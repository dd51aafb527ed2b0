"""Criteria: a measured value against limits that come from the claim's words or from sampling theory.

A check over many settings reports the one that comes closest to failing. Where the limits allow for
sampling error, they share `RISK` among those settings, so that a larger grid is not more likely to fail.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05
RISK = 1e-4  # that one check fails by chance although the claim is true
ZERO = 0.01  # the largest mean score that counts as zero: less than a plot of 0 to 1 can show
TRACKS = 0.05  # the gap between two means, on a scale of 0 to 1, that still counts as tracking

Limit = float | Callable[[pd.DataFrame], float]


@dataclass(frozen=True)
class Check:
    """`value` must lie between `low` and `high`. With neither, it is reported and not judged."""

    what: str
    value: float
    low: float = -np.inf
    high: float = np.inf
    where: str = ""

    @property
    def holds(self) -> bool | None:
        if self.low == -np.inf and self.high == np.inf:
            return None
        return bool(self.low <= self.value <= self.high)

    def limits(self) -> str:
        if self.holds is None:
            return "not judged"
        if self.high == np.inf:
            return f"at least {self.low:.4g}"
        return f"at most {self.high:.4g}" if self.low == -np.inf else f"{self.low:.4g} to {self.high:.4g}"


def worst(checks: Sequence[Check]) -> Check:
    """The check that is furthest outside its limits, or else nearest to one. NaN is worst of all."""

    def margin(check: Check) -> float:
        room, span = min(check.value - check.low, check.high - check.value), check.high - check.low
        return -np.inf if np.isnan(room) else room / span if 0 < span < np.inf else room

    return min(checks, key=lambda check: (check.holds is not False, margin(check)))


def highest(checks: Sequence[Check]) -> Check:
    """The worst check if any fails, and otherwise the one with the largest value."""
    found = worst(checks)
    return max(checks, key=lambda check: check.value) if found.holds else found


def groups(table: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows of each setting, with the setting in words."""
    for values, rows in table.groupby(list(by), sort=False):
        yield ", ".join(map(_setting, by, values)), rows


def _setting(name: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{name}={value:g}"


def means(
    what: str,
    table: pd.DataFrame,
    column: str,
    by: Sequence[str],
    low: Limit = -np.inf,
    high: Limit = np.inf,
    *,
    sampled: bool = False,
) -> Check:
    """The mean over trials lies within the limits in every setting.

    `sampled` widens them by Student's t times the standard error, for limits that a true claim touches.
    """
    settings, checks = list(groups(table, by)), []
    for where, rows in settings:
        values, error = rows[column].astype(float), 0.0
        if sampled:
            error = stats.t.isf(RISK / (2 * len(settings)), len(values) - 1) * values.sem()
        least, most = (limit(rows) if callable(limit) else limit for limit in (low, high))
        checks.append(Check(what, values.mean(skipna=False), least - error, most + error, where))
    # A setting with no spread has the tightest limit and says the least, so show the highest instead.
    return highest(checks) if sampled and low == -np.inf else worst(checks)


def equals(what: str, table: pd.DataFrame, column: str, by: Sequence[str], target: str) -> Check:
    """The mean over trials is the value in the column `target`, to within sampling error."""

    def value(rows: pd.DataFrame) -> float:
        return float(rows[target].iloc[0])

    return means(what, table, column, by, value, value, sampled=True)


def is_zero(what: str, table: pd.DataFrame, column: str, by: Sequence[str]) -> Check:
    """The mean over trials is at most `ZERO`, to within sampling error."""
    return means(what, table, column, by, high=ZERO, sampled=True)


def rises(what: str, table: pd.DataFrame, column: str, along: str, by: Sequence[str]) -> Check:
    """The mean over trials goes up at every step along one setting. The value is the smallest step."""
    steps = [
        Check(what, rows.groupby(along)[column].mean().diff().min(), low=0.0, where=where)
        for where, rows in groups(table, by)
    ]
    return worst(steps)


def most_by_chance(trials: int, comparisons: int = 1) -> float:
    """The largest share of significant trials that is consistent with a rate of `ALPHA`."""
    return float(stats.binom.isf(RISK / comparisons, trials, ALPHA)) / trials


def keeps_level(what: str, table: pd.DataFrame, column: str, by: Sequence[str]) -> Check:
    """The share of true values is at most `ALPHA`. The rows of one setting must be independent trials."""
    count = table.groupby(list(by)).ngroups
    return means(what, table, column, by, high=lambda rows: most_by_chance(len(rows), count))


def breaks_level(what: str, table: pd.DataFrame, column: str, by: Sequence[str]) -> Check:
    """The share of true values is more than a rate of `ALPHA` can explain, in every setting."""
    return means(what, table, column, by, low=lambda rows: most_by_chance(len(rows)) + 1 / len(rows))
