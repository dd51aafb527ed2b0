"""The columns of a profile's table."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Shown(NamedTuple):
    """A column of the table. It is there if some layer has the `part` that it reads.

    One without a heading marks another's value as a lower bound, and is printed as a sign before that.
    """

    key: str
    heading: str
    meaning: str
    part: str
    read: Callable[[Any], Any]


# fmt: off
COLUMNS = (
    Shown("width", "width", "", "spectrum", lambda s: s.d),
    Shown("participation_ratio", "PR", "participation ratio, the effective number of directions", "spectrum",
          lambda s: s.participation_ratio),
    Shown("participation_ratio_at_least", "", "", "spectrum", lambda s: s.at_least),
    Shown("participation_ratio_corrected", "corrected", "PR without the bias of a small sample", "spectrum",
          lambda s: s.participation_ratio_corrected),
    Shown("participation_ratio_noise", "noise", "PR of white noise of the same shape", "spectrum",
          lambda s: s.white_noise and s.white_noise["participation_ratio"]),
    Shown("rank_99", "99%", "the least rank that keeps 99% of the variance", "spectrum",
          lambda s: s.rank_for(0.1)),
    Shown("components_above_chance", "components", "those that beat shuffled columns and flipped signs",
          "spectrum", lambda s: s.components_above_chance),
    Shown("intrinsic_dimension", "ID", "intrinsic dimension, by TwoNN", "intrinsic_dimension",
          lambda i: i.dimension),
    Shown("intrinsic_dimension_at_least", "", "", "intrinsic_dimension", lambda i: i.at_least),
    Shown("intrinsic_dimension_gaussian", "Gaussian", "ID of Gaussian points with the same covariance",
          "intrinsic_dimension", lambda i: i.gaussian_baseline),
    Shown("cka_chance", "CKA chance", "CKA with an unrelated layer of equal PR; for two layers, take the "
          "geometric mean", "spectrum", lambda s: s.cka_chance),
    Shown("stable_ranks", "stable", "the ranks whose leading subspace survives resampling", "subspaces",
          lambda s: s.stable),
    Shown("nc1", "NC1", "variance within classes over that between them; 0 is collapse", "collapse",
          lambda c: c.nc1),
    Shown("nc1_chance", "shuffled", "the median of the column before, under shuffled labels", "collapse",
          lambda c: c.chance["nc1"]),
    Shown("nc2", "NC2", "distance of the class means from a simplex", "collapse", lambda c: c.nc2),
    Shown("nc2_chance", "shuffled", "", "collapse", lambda c: c.chance["nc2"]),
    Shown("cdnv", "CDNV", "class variance over squared distance between means; collapse is this "
          "and NC1 under 0.2",
          "collapse", lambda c: c.cdnv),
    Shown("cdnv_chance", "shuffled", "", "collapse", lambda c: c.chance["cdnv"]),
    Shown("cdnv_pvalue", "p", "of CDNV against shuffled labels, adjusted for the number of layers",
          "adjusted_pvalue", float),
    Shown("probe_error", "probe", "held-out error of a ridge classifier on all components", "probe",
          lambda p: float(p.errors[-1])),
    Shown("probe_chance", "guess", "error of naming the commonest class", "probe", lambda p: p.chance),
)
# fmt: on
