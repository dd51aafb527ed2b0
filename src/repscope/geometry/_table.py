"""The columns of a profile's table, and the table as text for the command and the report."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from repscope._show.text import figure

if TYPE_CHECKING:
    from repscope.geometry._profile import LayerProfile, Profile

_BY_CLASS = ("collapse", "adjusted_pvalue", "probe")


class Column(NamedTuple):
    """A column of the table. It is shown where some layer has the `part` that it reads."""

    key: str
    heading: str
    meaning: str
    part: str
    read: Callable[[Any], Any]


# fmt: off
COLUMNS = (
    Column("width", "width", "", "spectrum", lambda s: s.d),
    Column("participation_ratio", "PR", "participation ratio, the effective number of directions", "spectrum",
           lambda s: s.participation_ratio),
    Column("participation_ratio_corrected", "corrected", "PR without the bias of a small sample", "spectrum",
           lambda s: s.participation_ratio_corrected),
    Column("participation_ratio_noise", "noise", "PR of white noise of the same shape", "spectrum",
           lambda s: s.white_noise and s.white_noise["participation_ratio"]),
    Column("rank_99", "99%", "the least rank that keeps 99% of the variance", "spectrum",
           lambda s: s.rank_for(0.1)),
    Column("components_above_chance", "components", "those that beat shuffled columns and flipped signs",
           "spectrum", lambda s: s.components_above_chance),
    Column("intrinsic_dimension", "ID", "intrinsic dimension, by TwoNN", "intrinsic_dimension",
           lambda i: i.dimension),
    Column("intrinsic_dimension_gaussian", "Gaussian", "ID of Gaussian points with the same covariance",
           "intrinsic_dimension", lambda i: i.gaussian_baseline),
    Column("cka_chance", "CKA chance", "CKA with an unrelated layer of equal PR; for two layers, take the "
           "geometric mean", "spectrum", lambda s: s.cka_chance),
    Column("stable_ranks", "stable", "the ranks whose leading subspace survives resampling", "subspaces",
           lambda s: s.stable),
    Column("nc1", "NC1", "variance within classes over that between them; 0 is collapse", "collapse",
           lambda c: c.nc1),
    Column("nc1_chance", "shuffled", "the median of the column before, under shuffled labels", "collapse",
           lambda c: c.chance["nc1"]),
    Column("nc2", "NC2", "distance of the class means from a simplex", "collapse", lambda c: c.nc2),
    Column("nc2_chance", "shuffled", "", "collapse", lambda c: c.chance["nc2"]),
    Column("cdnv", "CDNV", "class variance over squared distance between means; collapse is this "
           "and NC1 under 0.2",
           "collapse", lambda c: c.cdnv),
    Column("cdnv_chance", "shuffled", "", "collapse", lambda c: c.chance["cdnv"]),
    Column("cdnv_pvalue", "p", "of CDNV against shuffled labels, adjusted for the number of layers",
           "adjusted_pvalue", float),
    Column("probe_error", "probe", "held-out error of a ridge classifier on all components", "probe",
           lambda p: float(p.errors[-1])),
    Column("probe_chance", "guess", "error of naming the commonest class", "probe", lambda p: p.chance),
)
# fmt: on


class Table(NamedTuple):
    """Text to show: the headings, a row for each layer, and what the headings mean."""

    header: list[str]
    rows: list[list[str]]
    legend: list[tuple[str, str]]


def cells(layer: "LayerProfile") -> dict[str, Any]:
    return {c.key: None if (part := getattr(layer, c.part)) is None else c.read(part) for c in COLUMNS}


def tables(profile: "Profile") -> list[Table]:
    """One table of what needs no labels and one of what does, so that each fits a terminal."""
    rows, found = profile.rows(), []
    for by_class in (False, True):
        if columns := [c for c in COLUMNS if c.key in rows[0] and (c.part in _BY_CLASS) == by_class]:
            lines = [
                [
                    layer.name,
                    *(_text(row[c.key]) for c in columns),
                    layer._classes if by_class else layer._shape,
                ]
                for layer, row in zip(profile.layers, rows, strict=True)
            ]
            legend = [(c.heading, c.meaning) for c in columns if c.meaning]
            found.append(Table(["layer", *(c.heading for c in columns), "verdict"], lines, legend))
    return found


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,}" if isinstance(value, int) else figure(value)
