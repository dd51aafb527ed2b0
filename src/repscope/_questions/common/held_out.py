"""Rows that a fit never saw, and tests on them that allow for groups and series."""

from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import stdtr, stdtrit

from repscope._base import Fix, InputError
from repscope._chance.designs import Design
from repscope._chance.orders import numbered
from repscope._chance.series import Series
from repscope._scoring import Sides
from repscope._scoring.dependence.series import too_slow

FEWEST_ROWS, FEWEST_CLUSTERS = 24, 10
_GAP = 0.3  # of a stretch of time: rows so near to held-out ones are not fitted


@dataclass(frozen=True, eq=False)
class Portion:
    """Some of the rows.

    Attributes:
        rows: Their places among all.
        clusters: For each, a number from 0. Rows of different clusters are independent.
    """

    rows: np.ndarray
    clusters: np.ndarray

    @property
    def n(self) -> int:
        return len(self.rows)

    @property
    def count(self) -> int:
        """Of the clusters."""
        return int(self.clusters.max()) + 1

    def error(self, terms: np.ndarray) -> np.ndarray:
        """The standard error of the sum of one term for each row, or of each column of terms."""
        sums = np.zeros((self.count, *terms.shape[1:]))
        np.add.at(sums, self.clusters, terms - terms.mean(axis=0))
        # Each term is a product of centred values, which takes two degrees of freedom.
        return np.sqrt(np.sum(sums**2, axis=0) * self.count / (self.count - 2))

    def margin(self, terms: np.ndarray, alpha: float) -> np.ndarray:
        """What the sum of the terms exceeds its expectation by, with probability alpha."""
        return stdtrit(self.count - 2, 1 - alpha) * self.error(terms)

    def worth(self, terms: np.ndarray) -> float:
        """How many independent rows would give the sum as precisely."""
        design_effect = self.error(terms) ** 2 / (self.n * terms.var())
        return self.n / float(np.clip(design_effect, 1, self.n / self.count))

    def pvalue(self, terms: np.ndarray, fitted: int = 0) -> float:
        """Of a t-test that the terms' mean is positive, after a fit of so many numbers to these rows."""
        if not terms.var() > 0:
            return 1.0
        worth = self.worth(terms)
        with np.errstate(divide="ignore"):
            t = terms.sum() / self.error(terms) * np.sqrt(1 - fitted / worth)
        return float(stdtr(min(self.count, worth - fitted) - 2, -t))


def divided(sides: Sides, share: float) -> tuple[Portion, Portion]:
    """The rows to fit, and about this share to test on. Groups and stretches of time stay whole."""
    design = sides.design
    if sides.n < FEWEST_ROWS:
        raise InputError(
            f"There are {sides.n} rows, but at least {FEWEST_ROWS} are needed, to fit on some and test on "
            "the others. Rows must be the items."
        )
    if design.unit_count < FEWEST_CLUSTERS:
        raise InputError(
            f"The rows come in {design.unit_count} groups, but at least {FEWEST_CLUSTERS} are needed, to "
            "fit on some and test on the others. Use more groups; or if the rows of a group are independent "
            f"items, {Fix(shuffle='free')} and no groups."
        )
    clusters, count = design.units(), design.unit_count
    held = max(FEWEST_CLUSTERS // 2, round(share * count))
    is_held = (design.streams.child("held out").generator().permutation(count) < held)[clusters]
    is_near = is_held.copy()
    if _in_stretches(design):
        timeline = np.argsort(numbered(sides.groups, sides.n), kind="stable")
        is_near[timeline] = maximum_filter1d(is_held[timeline], 2 * int(_GAP * sides.n / count) + 1)
    fit, test = (Portion(np.flatnonzero(mask), numbered(clusters[mask])) for mask in (~is_near, is_held))
    return fit, test


def _in_stretches(design: Design) -> TypeGuard[Series]:
    return isinstance(design, Series) and design.in_stretches


def slowness(sides: Sides) -> str | None:
    """Why no test on held-out rows holds, if they are part of a series that changes too slowly."""
    design = sides.design
    if not (_in_stretches(design) and too_slow(sides.values(), design)):
        return None
    return (
        f"The {sides.n:,} rows are a series that changes so slowly that held-out stretches are not "
        f"independent of the others. Use a longer series, or {FEWEST_CLUSTERS} or more separate ones as "
        f"{Fix(groups=...)}."
    )


def division_in_words(sides: Sides, test: Portion) -> str:
    """As in "500 held-out items, in 198 whole groups"."""
    items = f"{test.n:,} held-out items"
    if test.count == test.n:
        return items
    return (
        f"{items}, in {test.count:,} {'stretches of time' if _in_stretches(sides.design) else 'whole groups'}"
    )
