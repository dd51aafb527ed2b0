"""Every function with every kind of input and every option, drawn at random.

The outcome is a finite result or an `InputError`, and every kind of input gives what its points give.
"""

import json
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from reference import related
from scipy import sparse
from scipy.spatial.distance import pdist

import repscope as rs
from repscope._scoring.moments import has_moments

N = 64
DRAWS = {
    "difference": 40,
    "compare_subjects": 40,
}  # and 60 for each other function, which scores fewer halves
KINDS = ["array", "layers", "ids", "rdm", "kernel", "sparse", "mapped"]
METRICS = [
    *(f"{name}:k=3" if hasattr(rs.metrics.get(name), "k") else name for name in rs.metrics.names()),
    *("rsa:corr=kendall", "rsa:distance=cosine", "mknn:k=4,distance=euclidean", "cka-rbf:unbiased=true"),
    *("predictivity:pool=mean", "predictivity:pool=correlation"),
    lambda x, y: float(np.corrcoef(pdist(x), pdist(y))[0, 1]),
]
DESIGNS = [
    {},
    {"groups": np.arange(N) % 3, "shuffle": "within"},
    {"groups": np.arange(N) // 2, "shuffle": "between"},
    {"groups": np.sqrt(4 * np.arange(N)).astype(int), "shuffle": "both"},
    {"shuffle": "shift"},
    {"groups": np.arange(N) // 32, "shuffle": "shift"},
]
AGGREGATES = [
    "max",
    "mean",
    "row-max",
    "column-max",
    "top:k=2",
    "diagonal",
    "matched",
    "max-adjusted",
    np.median,
]
NUISANCE = np.random.default_rng(0).standard_normal((N, 2))
CHOICES = {
    "aggregate": AGGREGATES,
    "block": [None, None, 16, 30],
    "interval": [None, None, 0.9],
    "preprocess": [None, None, None, None, "platonic", "unit", "zscore"],
    "memory": [None, None, "30MB"],
    "control": [
        *[None] * 6,
        NUISANCE,
        NUISANCE[:, 0],
        [NUISANCE[:, 1], NUISANCE[:, 0] > 0],
        rs.RDM(pdist(NUISANCE)),
    ],
}
RESAMPLING = ("design", *CHOICES)
FEW = {"permutations": 4, "alpha": 0.4}


def difference(sides, metric, interval, **options):
    return rs.difference(*sides, metric, interval=interval or 0.95, **FEW, **options)


def compare_models(sides, metric, **options):
    models = dict(zip("abcd", sides, strict=True))
    return rs.compare_models(models, metric, conditions=[0, 0, 1, 1], alpha=0.4, **options)


def compare_subjects(sides, metric, **options):
    model, *subjects = sides
    return rs.compare_subjects(
        {"model": model}, dict(zip("ab", subjects, strict=True)), metric, **FEW, **options
    )


# For each function: how to call it, how many sides it takes, and which options.
FUNCTIONS = {
    "compare": (lambda sides, metric, **options: rs.compare(*sides, metric, **FEW, **options), 2, RESAMPLING),
    "similarity": (
        lambda sides, metric, **options: rs.similarity(*sides, metric, **options),
        2,
        ("block", "preprocess", "memory", "control"),
    ),
    "compare_items": (
        lambda sides, metric, **options: rs.compare_items(*sides, metric, **options),
        2,
        ("preprocess", "memory"),
    ),
    "compare_models": (compare_models, 4, tuple(name for name in RESAMPLING if name != "aggregate")),
    "compare_subjects": (compare_subjects, 3, tuple(name for name in RESAMPLING if name != "aggregate")),
    "difference": (difference, 3, RESAMPLING),
    "sample_curve": (
        lambda sides, metric, **options: rs.sample_curve(*sides, metric, [40, N], **FEW, **options),
        2,
        RESAMPLING,
    ),
}


def pick(generator, choices):
    return choices[generator.integers(len(choices))]


def distance_of(metric):
    return getattr(rs.metrics.get(metric), "distance", "euclidean")


def as_kind(kind, layers, metric, folder, generator):
    """The same points in another form."""

    def mapped(points):
        path = folder / f"{generator.integers(2**60)}.npy"
        np.save(path, points)
        return np.load(path, mmap_mode="r")

    forms = {
        "rdm": lambda points: rs.RDM(pdist(points, distance_of(metric))),
        "kernel": lambda points: rs.Kernel(points @ points.T),
        "sparse": sparse.csr_array,
        "mapped": mapped,
    }
    converted = [forms.get(kind, np.array)(points) for points in layers]
    return converted[0] if len(converted) == 1 else converted


def with_ids(sides, generator):
    """All with ids, and all but the first in an order of their own."""
    orders = [np.arange(N), *(generator.permutation(N) for _ in sides[1:])]
    return [
        rs.Features([layer[rows] for layer in side], rows) for side, rows in zip(sides, orders, strict=True)
    ]


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except rs.InputError as error:
        return error


def numbers(result):
    """All that a result measured, in one array."""
    if not hasattr(result, "to_dict"):
        return np.ravel(result)
    found = []

    def collect(value):
        if isinstance(value, list | dict):
            for item in value.values() if isinstance(value, dict) else value:
                collect(item)
        elif not isinstance(value, str):
            found.append(np.nan if value is None else value)

    values = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    collect(
        {key: value for key, value in values.items() if key not in ("settings", "ids") and value is not None}
    )
    return np.array(found, float)


def cross(function, seed, folder):
    """One draw. Returns the kinds of input that gave a result."""
    call, count, taken = FUNCTIONS[function]
    generator = np.random.default_rng([seed, *function.encode()])
    metric = pick(generator, METRICS)
    options = {name: pick(generator, CHOICES[name]) for name in taken if name in CHOICES}
    options |= pick(generator, DESIGNS) if "design" in taken else {}
    is_free = "shuffle" not in options and options.get("block") is None
    if taken is RESAMPLING and is_free and has_moments(rs.metrics.get(metric)):
        options["null"] = pick(np.random.default_rng(seed), ["moments", "permutations"])
    if (
        (taken is RESAMPLING or function == "similarity")
        and rs.metrics.get(metric)._takes_queries
        and seed % 2
    ):
        options |= {"queries": 24} | dict.fromkeys({"groups", "shuffle", "block", "control"} & set(options))
    kinds = [pick(generator, KINDS) for _ in range(count)]
    if generator.random() < 0.8:  # most draws avoid what is simply refused
        if options.get("shuffle") not in (None, "within"):
            options["control"] = None
        if {"rdm", "kernel"} & set(kinds):
            options["preprocess"] = None
    depths = [1 if kind == "array" else 2 if kind == "layers" else pick(generator, [1, 2]) for kind in kinds]
    layers = iter(related(N, generator.integers(4, 9, sum(depths)), generator, noise=0.7))
    points = [[next(layers) for _ in range(depth)] for depth in depths]
    sides = [as_kind(kind, side, metric, folder, generator) for kind, side in zip(kinds, points, strict=True)]
    if "ids" in kinds and options.get("control") is None:
        sides, kinds = with_ids(points, generator), ["ids"]
        if "groups" in options and function in ("compare_models", "compare_subjects"):  # these have no x
            options["groups"] = pd.Series(options["groups"], pd.Index(range(N), name="id"))

    case = (function, seed, metric, kinds, options)
    found = outcome(call, sides, metric, workers=1, **options)
    if not isinstance(found, rs.InputError):
        # Without intervals, or for a region that one subject lacks, some cells of a study are empty.
        is_study = function == "compare_subjects"
        filled = found.to_frame()[["raw", "pvalue"]].to_numpy() if is_study else numbers(found)
        assert np.isfinite(filled).all(), case
        assert repr(found)
        assert not hasattr(found, "to_frame") or len(found.to_frame())
    if set(kinds) <= {"array", "layers"}:
        return [] if isinstance(found, rs.InputError) else kinds
    if "rdm" in kinds and options.get("control") is not None and distance_of(metric) != "euclidean":
        return []  # the residuals of other distances are not those of the points
    unsuited = isinstance(found, rs.InputError) and re.search("cannot be computed|needs features", str(found))
    if unsuited and {"rdm", "kernel"} & set(kinds):
        return []
    expected = outcome(call, points, metric, workers=1, **options)
    assert isinstance(found, rs.InputError) == isinstance(expected, rs.InputError), (case, found, expected)
    if isinstance(found, rs.InputError):
        return []
    if kinds[-1] == "kernel" and getattr(expected, "channel_scores", None) is not None:
        expected = replace(expected, channel_scores=None)  # a kernel has no channels
    np.testing.assert_allclose(numbers(found), numbers(expected), atol=1e-4, err_msg=str(case))
    return kinds


@pytest.mark.slow
@pytest.mark.parametrize("function", FUNCTIONS)
def test_options_work_together_on_every_kind_of_input(function, tmp_path):
    results = [cross(function, seed, tmp_path) for seed in range(DRAWS.get(function, 60))]
    assert sum(map(bool, results)) > len(results) / 3  # refusals alone would prove nothing
    assert {kind for kinds in results for kind in kinds} == set(KINDS)


@pytest.mark.slow
def test_a_study_gives_what_compare_gives_under_any_options(tmp_path):
    finished = 0
    for seed in range(8):
        generator = np.random.default_rng(seed)
        metrics = list({str(rs.metrics.get(m)): m for m in (pick(generator, METRICS[:-1]) for _ in "abc")})
        options = {name: pick(generator, CHOICES[name]) for name in CHOICES} | pick(generator, DESIGNS) | FEW
        layers = related(N, [5, 6, 7, 8], generator)
        sides = [
            as_kind(pick(generator, KINDS), side, "cka", tmp_path, generator)
            for side in (layers[:2], layers[2:])
        ]
        paths = [tmp_path / f"{seed}{name}.safetensors" for name in "xy"]
        for side, path in zip(sides, paths, strict=True):
            rs.Features(side).save(path)
        study = {"metrics": metrics, "left": {"x": paths[0]}, "right": {"y": paths[1]}, **options}
        table = outcome(rs.run_study, study, tmp_path / f"out{seed}")
        for place, metric in enumerate(metrics):
            expected = outcome(rs.compare, *sides, metric, **options)
            if isinstance(expected, rs.InputError):
                assert isinstance(table, rs.InputError) or table.error[place] == str(expected)
            else:
                assert (table.raw[place], table.pvalue[place]) == (expected.raw, expected.pvalue)
                finished += 1
    assert finished > 8


OF_COLUMNS = {
    "compare_directions": rs.compare_directions,
    "compare_units": partial(rs.compare_units, permutations=39),
    "align": rs.align,
    "searchlight": lambda x, y, **options: rs.searchlight(
        x, y, rs.spaces.Space(np.tri(6)[2:]), **{"permutations": 19, "alpha": 0.1} | options
    ),
}


@pytest.mark.parametrize("function", OF_COLUMNS)
@pytest.mark.parametrize("design", range(len(DESIGNS)))
def test_questions_about_columns_give_the_same_for_every_kind_of_features(function, design, tmp_path):
    generator = np.random.default_rng(design)
    points = [[layer] for layer in related(N, [5, 6], generator, noise=0.7)]
    call = partial(outcome, OF_COLUMNS[function], alpha=0.15, **DESIGNS[design])
    expected = call(*(layer for (layer,) in points))
    assert design or not isinstance(expected, rs.InputError)
    for kind in ("sparse", "mapped"):
        found = call(*(rs.Features(as_kind(kind, side, "cka", tmp_path, generator)) for side in points))
        assert type(found) is type(expected), (found, expected)
        if not isinstance(found, rs.InputError):
            np.testing.assert_allclose(numbers(found), numbers(expected), atol=1e-4)


def test_every_public_function_that_takes_representations_is_crossed():
    others = {"calibrate", "expected_chance", "extract", "from_trials", "load", "run_study"}
    functions = {name for name in rs.__all__ if type(getattr(rs, name)).__name__ == "function"}
    assert functions - others == {*FUNCTIONS, *OF_COLUMNS}
