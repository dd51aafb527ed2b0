"""What a release promises: seeded results, public names, flags and JSON keys.

To pin a release, run this file with that release first on the path:

    PYTHONPATH=<release>/src python tests/released.py tests/fixtures/release-<commit>.json
"""

import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

import repscope as rs
from repscope import _cli as cli
from repscope._cli.help import COMMANDS
from repscope._cli.parsing import declared
from repscope._show.result import Result

N = 96
METRICS = [
    *("cka", "cka-unbiased", "cka-depcols", "cka-rbf", "dcor", "rsa", "rsa:corr=kendall"),
    *("mknn:k=5", "jaccard:k=5", "cycle-knn:k=3", "cknna:k=5", "lcs-knn:k=5", "edit-knn:k=5"),
    *("cca", "svcca", "pwcca", "procrustes", "shape-distance", "matching", "predictivity"),
]
ONE_PER_ENGINE = ["cka", "rsa", "mknn:k=5", "shape-distance", "predictivity"]
AGGREGATES = ["mean", "row-max", "column-max", "top:k=2", "diagonal", "matched", "max-adjusted"]
DESIGNS = {
    "free": {},
    "within": {"groups": np.arange(N) % 3, "shuffle": "within"},
    "between": {"groups": np.arange(N) // 4, "shuffle": "between"},
    "both": {"groups": np.arange(N) // 4, "shuffle": "both"},
    "shift": {"shuffle": "shift"},
}
FEW = {"permutations": 8, "alpha": 0.25, "rng": 7}
MODULES = ["repscope", "repscope.metrics", "repscope.testing", "repscope.geometry", "repscope.theory"]
MODULES.append("repscope.study.headline")
# The docs promise these members of a layer, and no others.
LAYER_MEMBERS = ["values", "centred", "gram", "distances", "neighbours"]
MADE_BY_REPSCOPE = "a result, whose fields are promised and whose constructor is not"


def model(seed, widths, n=N):
    """Layers that share three columns with those of every other model. Legacy streams never change."""
    latent = np.random.RandomState(0).standard_normal((n, 3))
    own = np.random.RandomState(seed)
    return [latent @ own.standard_normal((3, d)) + 1.5 * own.standard_normal((n, d)) for d in widths]


X, Y, Z = model(1, (6, 9)), model(2, (7, 12)), model(3, (8,))


def cases():
    """Calls by name. Each returns a result or a number."""
    calls = {}
    for design, options in DESIGNS.items():
        compare = partial(rs.compare, X, Y, **options, **FEW)
        for metric in METRICS:
            calls[f"{metric} {design}"] = partial(compare, metric)
        for metric in ONE_PER_ENGINE:
            calls[f"{metric} {design} block"] = partial(compare, metric, block=40)
            calls[f"{metric} {design} interval"] = partial(compare, metric, interval=0.9)
        calls[f"cka {design} block interval"] = partial(compare, "cka", block=24, interval=0.9)
        calls[f"curve {design}"] = partial(rs.sample_curve, X, Y, "cka", [48, 96], **options, **FEW)
        for metric in ("cka", "mknn:k=5"):
            difference = partial(rs.difference, metric=metric, **options, **FEW)
            calls[f"difference {metric} {design}"] = partial(difference, X[0], Y[0], Z[0])
            calls[f"difference {metric} {design} mean"] = partial(difference, X, Y, Z, aggregate="mean")
    for aggregate in AGGREGATES:
        for metric in ("cka", "shape-distance"):
            calls[f"{metric} {aggregate}"] = partial(
                rs.compare, X, Y, metric, aggregate=aggregate, interval=0.9, **FEW
            )
    for preprocess in ("platonic", "unit", "zscore"):
        calls[f"cka {preprocess}"] = partial(rs.compare, X, Y, "cka", preprocess=preprocess, **FEW)
    ties = np.eye(4)[np.arange(N) % 4]
    tall = model(4, (4,), 5000), model(5, (5,), 5000)
    return calls | {
        "defaults": partial(rs.compare, X[0], Y[0], "cka"),
        "rdm": partial(rs.compare, rs.RDM(pdist(X[0])), Y, "rsa", **FEW),
        "kernel": partial(rs.compare, rs.Kernel(X[0] @ X[0].T), Y, "cka", **FEW),
        "ties": partial(rs.compare, ties, Y, "mknn:k=5", **FEW),
        "constant layer": partial(rs.compare, [np.ones((N, 2)), *X], Y, "cka", **FEW),
        "ids": partial(
            rs.compare, rs.Features(X, range(N)), rs.Features(Y, range(N + 9, 9, -1)), "cka", **FEW
        ),
        "tall": partial(rs.compare, *tall, "cka-unbiased", **FEW),
        "similarity": partial(rs.similarity, X, Y, "rsa"),
        "similarity block": partial(rs.similarity, X, Y, "mknn:k=5", block=40),
        "expected chance": partial(rs.expected_chance, "cka", 100, (20, 30), (3, 4)),
    }


def numbers_of(result):
    """The values of a result. The wording of its notes, and the version, are free to change."""
    if not hasattr(result, "to_dict"):
        return np.asarray(result).tolist()
    values = result.to_dict()
    del values["notes"]
    for free in ("version", "tolerance"):
        values.get("settings", {}).pop(free, None)
    return values


def parameters_of(function):
    return [
        [each.name, each.kind.name, default_of(each)]
        for each in inspect.signature(function).parameters.values()
    ]


def default_of(parameter):
    if parameter.default is parameter.empty:
        return "required"
    plain = isinstance(parameter.default, bool | int | float | str | tuple | None)
    return repr(parameter.default) if plain else "optional"


def members_of(kind):
    if kind is rs.metrics.Layer:
        return LAYER_MEMBERS
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return sorted(name for name in {*dir(kind), *fields} if not name.startswith("_"))


def public_names():
    """For each public name, its parameters if it can be called, or else None."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters_of(value) if inspect.isfunction(value) else None
            if not inspect.isclass(value) or issubclass(value, Exception):
                continue
            if issubclass(value, Result):
                found[path] = MADE_BY_REPSCOPE
            elif value is not rs.metrics.Layer:
                found[path] = parameters_of(value)
            for member in members_of(value):
                method = getattr(value, member, None)
                found[f"{path}.{member}"] = parameters_of(method) if inspect.isfunction(method) else None
    return found


def flags():
    """For each command, each of its flags and arguments with its default."""
    found = {command: {} for command in COMMANDS}
    for command in COMMANDS:
        for name, each in declared(command).items():
            default = None if each.field_info.default is each.field_info.empty else each.field_info.default
            found[command] |= dict.fromkeys([name] if each.is_positional_only() else each.names, str(default))
    return found


def keys_of(value, path=""):
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in keys_of(item, f"{path}/{name}")} | {path}
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, path)} | {path}
    return {path}


def printed_json(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.suppress(SystemExit):
        cli.main([*map(str, arguments), "--json"])
    return json.loads(out.getvalue())


def output_keys(folder):
    """The keys of each JSON output, and the columns of each CSV file."""
    x, y, labels, out = (folder / name for name in ("x.safetensors", "y.safetensors", "labels.npy", "out"))
    rs.Features(X, range(N)).save(x)
    rs.Features(Y, range(N)).save(y)
    np.save(labels, np.arange(N) % 3)
    left = {"x": {"path": x, "size": 1}, "y": {"path": y, "size": 2}}
    rs.run_study({"metrics": "cka", "left": left, "right": {"y": y}}, out)
    outputs = {
        "compare": printed_json("compare", x, y),
        "inspect": printed_json("inspect", x),
        "metrics": printed_json("metrics"),
        "geometry": printed_json("geometry", x, "--labels", labels, "-K", 19),
        "manifest": json.loads((out / "manifest.json").read_text()),
        "pair": json.loads(next((out / "pairs").iterdir()).read_text()),
        "results.csv": dict.fromkeys(pd.read_csv(out / "results.csv")),
        "trends.csv": dict.fromkeys(pd.read_csv(out / "trends.csv")),
    }
    return {name: sorted(keys_of(value)) for name, value in outputs.items()}


def record(path):
    with tempfile.TemporaryDirectory() as folder:
        sections = {
            "results": {name: numbers_of(call()) for name, call in cases().items()},
            "names": public_names(),
            "flags": flags(),
            "keys": output_keys(Path(folder)),
        }
    rounded = json.loads(json.dumps(sections), parse_float=lambda text: round(float(text), 8))
    # One entry a line, so that a corrected result shows in a diff by itself.
    blocks = [
        f'"{section}": {{\n' + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in entries.items()) + "\n}"
        for section, entries in rounded.items()
    ]
    Path(path).write_text('{"format": 1,\n' + ",\n".join(blocks) + "}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rs.DataWarning)
    record(sys.argv[1])
