"""One file per claim, which defines the parts of a `Claim` under their names, the constants in capitals."""

from importlib import import_module

from repscope._reproduce.claim import Claim

_IN_ORDER = (
    "width",
    "null-energy",
    "knn-null",
    "depth",
    "type-1",
    "power",
    "monotone",
    "debiased",
    "noise",
    "snr",
    "budget",
    "groups",
    "unequal-widths",
)


def _claim(name: str) -> Claim:
    file = import_module(f"{__name__}.{name.replace('-', '_')}")
    return Claim(name, file.EXPECTED, file.trial, file.judge, file.draw, file.DEFAULT, file.FULL)


CLAIMS = {name: _claim(name) for name in _IN_ORDER}
