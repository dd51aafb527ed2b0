"""The rows of the tables of a `SubjectComparison`."""

from math import nan
from typing import NamedTuple


class ScoreRow(NamedTuple):
    model: str
    region: str
    raw: float = nan
    chance: float = nan
    calibrated: float = nan
    pvalue: float = nan
    adjusted_pvalue: float = nan
    pvalue_subjects: float = nan
    low: float = nan
    high: float = nan
    best_layer: str | None = None
    held_out: float = nan


class DifferenceRow(NamedTuple):
    first: str
    second: str
    region: str
    estimate: float
    low: float
    high: float
    pvalue: float


class ClusterRow(NamedTuple):
    model: str
    first: str
    last: str
    mass: float
    pvalue: float
    pvalue_subjects: float


class EffectRow(NamedTuple):
    model: str
    region: str
    estimate: float = nan
    low: float = nan
    high: float = nan
    pvalue: float = nan
