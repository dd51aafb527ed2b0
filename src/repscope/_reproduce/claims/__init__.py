"""One file per claim: its trial, its criteria, its figure and its two grids."""

from repscope._reproduce.claims import (
    budget,
    debiased,
    depth,
    groups,
    knn_null,
    monotone,
    noise,
    null_energy,
    power,
    snr,
    type_1,
    unequal_widths,
    width,
)

_IN_ORDER = (
    width,
    null_energy,
    knn_null,
    depth,
    type_1,
    power,
    monotone,
    debiased,
    noise,
    snr,
    budget,
    groups,
    unequal_widths,
)
CLAIMS = {module.CLAIM.name: module.CLAIM for module in _IN_ORDER}
