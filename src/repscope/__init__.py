"""Measure neural representations against chance.

>>> import numpy as np, repscope as rs
>>> x = np.random.default_rng(0).normal(size=(100, 10))
>>> rs.compare(x, 3 * x).calibrated
1.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from repscope._base import AmbiguousInput, DataWarning, InputError, Note
from repscope._version import __version__

if TYPE_CHECKING:
    from repscope import geometry, metrics, spaces, testing, theory
    from repscope import torch as torch
    from repscope._chance import calibrate
    from repscope._data import RDM, Features, Kernel
    from repscope._extract import extract
    from repscope._io import load
    from repscope._questions.alignment.ask import align
    from repscope._questions.alignment.result import Alignment
    from repscope._questions.difference.ask import difference
    from repscope._questions.directions.ask import compare_directions
    from repscope._questions.items.ask import compare_items
    from repscope._questions.models.ask import compare_models
    from repscope._questions.pair.ask import compare, similarity
    from repscope._questions.pair.curve import sample_curve
    from repscope._questions.pair.planning import expected_chance
    from repscope._questions.pair.result import Comparison
    from repscope._questions.searchlight.ask import searchlight
    from repscope._questions.subjects.ask import compare_subjects
    from repscope._questions.units.ask import compare_units
    from repscope._trials import Trials, from_trials
    from repscope.study import run_study

__all__ = [
    "RDM",
    "Alignment",
    "AmbiguousInput",
    "Comparison",
    "DataWarning",
    "Features",
    "InputError",
    "Kernel",
    "Note",
    "Trials",
    "__version__",
    "align",
    "calibrate",
    "compare",
    "compare_directions",
    "compare_items",
    "compare_models",
    "compare_subjects",
    "compare_units",
    "difference",
    "expected_chance",
    "extract",
    "from_trials",
    "geometry",
    "load",
    "metrics",
    "run_study",
    "sample_curve",
    "searchlight",
    "similarity",
    "spaces",
    "testing",
    "theory",
]

# Everything loads on first use, so that `import repscope` and `repscope --help` stay quick.
# `torch` is not in `__all__`, or `from repscope import *` would put it in the place of the user's own torch.
_SUBPACKAGES = ("geometry", "metrics", "spaces", "testing", "theory", "torch")
_HOMES = {
    "Alignment": "_questions.alignment.result",
    "align": "_questions.alignment.ask",
    "compare_directions": "_questions.directions.ask",
    "compare_units": "_questions.units.ask",
    "Comparison": "_questions.pair.result",
    "compare": "_questions.pair.ask",
    "compare_items": "_questions.items.ask",
    "compare_models": "_questions.models.ask",
    "compare_subjects": "_questions.subjects.ask",
    "difference": "_questions.difference.ask",
    "sample_curve": "_questions.pair.curve",
    "similarity": "_questions.pair.ask",
    "expected_chance": "_questions.pair.planning",
    "Features": "_data",
    "Kernel": "_data",
    "RDM": "_data",
    "extract": "_extract",
    "from_trials": "_trials",
    "Trials": "_trials",
    "searchlight": "_questions.searchlight.ask",
    "calibrate": "_chance",
    "load": "_io",
    "run_study": "study",
}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"repscope.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'repscope' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"repscope.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "torch"]
