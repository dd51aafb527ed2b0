"""A study file, read and checked before any work."""

import itertools
import json
import numbers
import os
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from repscope import metrics as all_metrics
from repscope._base import InputError, in_context, one_of, refuse_newer, whole_number
from repscope._base.files import PathLike, will_read
from repscope._base.fixes import AS_RDM
from repscope._chance.aggregates import Aggregate
from repscope._chance.calibration import refuse_unreachable
from repscope._data import Features
from repscope._data.checks import MIN_ROWS
from repscope._data.controls import Control, as_controls
from repscope._io.controls import load_controls
from repscope._io.labels import load_labels
from repscope._scoring import Options
from repscope._scoring.moments import refuse_without_moments
from repscope._scoring.options import KEYWORDS
from repscope.metrics import Metric
from repscope.metrics._table import usual_metrics
from repscope.study._entries import LOADING, ModelEntry, read_side, with_files_located
from repscope.study._finished import is_directed
from repscope.study._paths import located

FORMAT = 1
MAX_BYTES = 20_000_000
_SHARED = ("table", "column", "batch_size", "device", "dtype", "skip_first")
_KEYS = ("format", "title", "metrics", "pairs", "rows", "left", "right", *KEYWORDS, *_SHARED)


@dataclass(frozen=True, eq=False)
class Study:
    """`metrics` and `aggregates` are by their names in results. `options.aggregate` is not used.

    `sizes` holds the numbers of rows to compare at, or None alone for all rows.
    """

    title: str
    folder: Path  # from which its paths start
    entries: list[ModelEntry]
    pairs: list[tuple[ModelEntry, ModelEntry]]
    consecutive: bool
    metrics: dict[str, Metric]
    aggregates: dict[str, Any]
    sizes: list[int | None]
    options: Options


def as_toml(option: str, value: Any) -> str:
    """An option as a study file spells it."""
    if value is AS_RDM:
        return 'control = {path = "FILE", rdm = true}' if option == "control" else "rdm = true"
    if value is None:
        return f"no {option}"
    return f"{option} = {'...' if value is ... else json.dumps(value, default=str)}"


def read_study(study: PathLike | Mapping[str, Any]) -> Study:
    if isinstance(study, Mapping):
        return _check(study, Path.cwd(), "Study")
    if not isinstance(study, str | os.PathLike):
        raise InputError(
            f"study is a {type(study).__name__}, but must be the path of a .toml file or a dict."
        )
    path = Path(study).expanduser()
    will_read(path)
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        with in_context(f"{path}: "):
            if len(content) > MAX_BYTES:
                raise InputError(
                    f"It is over the limit of {MAX_BYTES:,} bytes. Give long lists as files of their own."
                )
            return _check(tomllib.loads(content.decode("utf-8-sig")), path.absolute().parent, path.stem)
    except RecursionError:
        raise InputError(
            f"{path} nests its lists or tables too deeply. A study needs three levels."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Give the path of a .toml file.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from None


def _check(given: Mapping[str, Any], folder: Path, title: str) -> Study:
    refuse_newer("It", whole_number("format", given.get("format", FORMAT)), FORMAT)
    if "seed" in given:
        raise InputError(f"A key is 'seed', which compare calls rng. Write rng = {given['seed']!r}.")
    for key in given:
        one_of("A key", key, _KEYS)
    shared = {key: given[key] for key in _SHARED if key in given}
    left, right = (read_side(side, given.get(side, {}), folder, shared) for side in ("left", "right"))
    consecutive = one_of("pairs", given.get("pairs", "all"), ("all", "consecutive")) == "consecutive"
    if consecutive and right:
        raise InputError('pairs = "consecutive" compares each left model with the next. Leave out right.')
    if consecutive and any(entry.untrained_control for entry in left):
        raise InputError(
            'pairs = "consecutive" compares each left model with the next, which leaves no place for an '
            "untrained_control. Put an untrained model first instead."
        )
    options = _options(given, folder)
    controls = [control.features.stored for control in options.controls.control or ()]
    has_rdm = any(layer.kind == "rdm" for layers in controls for layer in layers.values())
    usual = usual_metrics(options.chance.by_moments, of_matrices=has_rdm)
    metrics = _named("metrics", given.get("metrics", usual), all_metrics.get)
    if options.chance.by_moments:
        for metric in metrics.values():
            refuse_without_moments(metric)
    chosen = _named("aggregate", given.get("aggregate", "max"), Aggregate.of)
    aggregates = {name: aggregate.function or name for name, aggregate in chosen.items()}
    ways = itertools.product(metrics.values(), aggregates.values())
    among = itertools.permutations if any(is_directed(*way) for way in ways) else itertools.combinations
    if right:
        pairs = list(itertools.product(left, right))
    else:
        pairs = list(itertools.pairwise(left) if consecutive else among(left, 2))
    if not pairs:
        raise InputError(
            f"There are {len(left)} left and {len(right)} right models, which make no pair. Give a "
            "[left.NAME] and a [right.NAME], or at least two [left.NAME]."
        )
    return Study(
        title=str(given.get("title", title)),
        folder=folder,
        entries=left + right,
        pairs=pairs,
        consecutive=consecutive,
        metrics=metrics,
        aggregates=aggregates,
        sizes=[None] if given.get("rows") is None else [*_sizes(given["rows"], options)],
        options=options,
    )


def _sizes(given: Any, options: Options) -> list[int]:
    listed = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
    sizes = sorted({whole_number("Each of rows", size, least=MIN_ROWS) for size in listed})
    if not sizes:
        raise InputError("rows is empty. Give numbers of rows, such as [125, 250, 1000], or leave it out.")
    options.chance.refuse_array("each sample of rows needs its own")
    if options.chance.shuffle == "shift":
        raise InputError(
            "rows takes independent samples, and parts of a time series are not independent. Leave out rows, "
            "and use rs.sample_curve for the effect of the series' length."
        )
    return sizes


def _named(key: str, given: Any, read: Callable[[Any], Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for value in map(read, given if isinstance(given, list | tuple) else [given]):
        if str(value) in named:
            raise InputError(f"{key} holds {str(value)!r} twice. Give each once, under a name of its own.")
        named[str(value)] = value
    if not named:
        raise InputError(f"{key} is empty. Give at least one, or leave it out.")
    return named


def _options(given: Mapping[str, Any], folder: Path) -> Options:
    options = {key: given[key] for key in KEYWORDS if key in given and key != "aggregate"}
    # A Generator would give each pair permutations that depend on what ran before it.
    options["rng"] = whole_number("rng", options.get("rng", 0), least=0)
    if isinstance(options.get("groups"), str | os.PathLike):
        options["groups"] = load_labels(located(options["groups"], folder))
    if options.get("control") is not None:
        options["control"] = _controls(options["control"], folder)
    checked = Options.from_keywords(**options)
    if isinstance(checked.chance.permutations, numbers.Integral):
        refuse_unreachable(checked.chance.alpha, int(checked.chance.permutations))
    return checked


def _controls(given: Any, folder: Path) -> tuple[Control, ...]:
    """From files or from values. They are read now, so that workers get what the study's keys are of."""

    def is_file(value: Any) -> bool:
        return isinstance(value.get("path") if isinstance(value, Mapping) else value, str | os.PathLike)

    def read(value: Any) -> tuple[Control, ...]:
        options = with_files_located(value if isinstance(value, Mapping) else {"path": value}, folder)
        for key in options:
            one_of("A key of control", key, LOADING)
        return load_controls(options.pop("path"), **options)

    if is_file(given):
        given = [given]
    # Text without repeats names files. The values of a variable of classes repeat.
    if (
        isinstance(given, list | tuple)
        and all(map(is_file, given))
        and len(set(map(str, given))) == len(given)
    ):
        given = [control for value in given for control in read(value)]
    return tuple(replace(control, features=_in_memory(control.features)) for control in as_controls(given))


def _in_memory(features: Features) -> Features:
    layers = {name: layer.holding(np.array(layer.read())) for name, layer in features.stored.items()}
    return Features(layers, features.row_names, notes=features.notes)
