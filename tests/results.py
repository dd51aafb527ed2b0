"""One small result of every kind, and the search for kinds that have none."""

import inspect
import pkgutil
import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import repscope as rs
from repscope import geometry, theory
from repscope._questions.common.result import Answer
from repscope._reproduce.claim import grid
from repscope._reproduce.claims import CLAIMS
from repscope._reproduce.run import run_claim
from repscope._show.result import Drawn, Result

N = 40
_GENERATOR = np.random.default_rng(0)
SHARED = _GENERATOR.normal(size=(N, 4))
LABELS = np.arange(N) % 2
FEW = {"permutations": 19}
_PACKAGES = ("_questions", "geometry", "_chance", "_reproduce", "theory")


def near(noise=0.5):
    return SHARED + noise * _GENERATOR.normal(size=SHARED.shape)


X, Y = ({name: near() for name in ("early", "middle", "late")} for _ in "xy")


@cache
def result_classes():
    """Every class that extends a base of results, or that can draw or tabulate itself."""
    found = set()
    for package in (import_module(f"repscope.{name}") for name in _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "\nimport torch" in Path(find_spec(module.name).origin).read_text("utf-8"):
                continue  # slow to import, and results must work without it
            for _, kind in inspect.getmembers(import_module(module.name), inspect.isclass):
                shows = any(hasattr(kind, name) for name in ("plot", "to_frame", "to_dict", "verdict"))
                if shows and kind.__module__ == module.name:
                    found.add(kind)
    return found - {Answer, Drawn, Result}


@cache
def examples():
    """By the name of the class."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rs.DataWarning)
        graph = theory.augmentation_graph(0.6 * np.eye(4) + 0.1)
        free = theory.unconstrained_features(2, 2, 2)
        profile = geometry.profile(X, LABELS, **FEW)
        subjects = {name: {"V1": near(), "IT": near()} for name in "abc"}
        found = [
            rs.compare(X, Y, **FEW),
            rs.difference(SHARED, near(), near(2), **FEW),
            rs.compare_items(SHARED, near()),
            rs.compare_directions(SHARED, X["late"]),
            rs.compare_directions(X, Y),
            rs.compare_units(SHARED, X["late"]),
            rs.align(SHARED, X["late"]),
            rs.compare_models({"a": X, "b": Y, "c": dict.fromkeys(X, near())}),
            rs.compare_subjects({"a": near(), "b": near(2)}, subjects, "cka", interval=None, **FEW),
            rs.searchlight(SHARED, near(), rs.spaces.Space(np.tri(4)[1:]), **FEW),
            rs.sample_curve(SHARED, near(), **FEW),
            rs.calibrate(0.9, np.linspace(0, 0.5, 19)),
            profile,
            profile["late"],
            profile["late"].spectrum,
            profile["late"].intrinsic_dimension,
            profile["late"].probe,
            geometry.collapse(SHARED, LABELS, held_out=np.arange(N) >= 20, **FEW),
            geometry.spectrum(X),
            geometry.intrinsic_dimension(SHARED, "gride", k=4),
            geometry.stable_subspaces(SHARED * [9, 1, 1, 1], resamples=20),
            geometry.perturbation(np.diag([3.0, 2, 1]), np.diag([3.1, 2, 0.8])),
            geometry.recovery(near()[:, ::-1], SHARED, **FEW),
            geometry.rows_needed(SHARED * [9, 1, 1, 1], resamples=20),
            geometry.Jacobian((1, 2), np.ones((3, 1)), np.ones(3), None),  # by hand, so as not to need torch
            theory.independent_factors(SHARED),
            theory.relu_square(2),
            graph,
            graph.probe([0, 0, 1, 1], 1),
            graph.shortfall(np.eye(4)[:, :1]),
            free,
            free.check(*free.saddle()),
            theory.temporal_factors(*theory.intervened_sequence(300, (1, 1), 2)[:2], permutations=0),
            run_claim(CLAIMS["null-energy"], grid(5, n=12, dx=4, dy=4)),
        ]
    return {type(result).__name__: result for result in found}
