"""How a file was read, and what is wrong with it."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import Fix, InputError, Note
from repscope._base.progress import progress_bar
from repscope._compute import memory
from repscope._data import Stored
from repscope._data.checks import MissingPairsError, check_layer, constant_columns, refuse_few_rows
from repscope._data.matrices import condensed_doubt
from repscope._io.source import Source, load_explained


@dataclass(frozen=True)
class LayerSummary:
    name: str
    kind: str
    shape: tuple[int, ...]
    dtype: str
    low: float | None = None
    high: float | None = None
    constant_columns: int | None = None
    repeated_rows: int | None = None


@dataclass(frozen=True)
class Inspection:
    path: str
    how: list[str]
    n: int
    first_ids: list[str] | None
    layers: list[LayerSummary]
    provenance: dict[str, Any]
    notes: list[Note]
    problems: list[str]


def inspect(source: Source) -> Inspection:
    """Load as `rs.load` does, then go through every value, one layer at a time."""
    features, how = load_explained(source)
    problems: list[str] = []
    try:
        refuse_few_rows(features.n)
    except InputError as error:
        problems.append(str(error))
    if repeated := [(item, count) for item, count in Counter(features.ids or ()).items() if count > 1]:
        problems.append(
            f"The id {repeated[0][0]!r} occurs {repeated[0][1]} times (repeated ids: {len(repeated):,}), so "
            "rows cannot be matched by id. Make the ids unique."
        )
    layers = []
    with progress_bar("Checking", len(features)) as advance:
        for name, layer in features.stored.items():
            layers.append(_summary(name, layer, problems.append))
            advance(1)
    if "rdm" not in features.provenance and (doubt := condensed_doubt(features.stored.values())):
        problems.append(f"{doubt} Say which with {Fix(rdm=True)} or {Fix(rdm=False)}.")
    ids = None if features.ids is None else list(features.ids[:5])
    notes = list(features.notes)
    return Inspection(str(source.path), how, features.n, ids, layers, features.provenance, notes, problems)


def _summary(name: str, layer: Stored, report: Callable[[str], None]) -> LayerSummary:
    kind: str = "squared rdm" if layer.squared else layer.kind
    known, what = (name, kind, layer.shape, layer.dtype), f"Layer {name!r}"
    try:
        memory.require(layer.nbytes, what, "Its values were not checked. Save a sample of the rows.")
        values, columns = check_layer(layer, what)
    except MissingPairsError:
        pairs = layer.read()
        kind += f" ({np.isnan(pairs).sum() // 2:,} pairs missing)"
        return LayerSummary(
            name, kind, layer.shape, layer.dtype, float(np.nanmin(pairs)), float(np.nanmax(pairs))
        )
    except InputError as error:
        report(str(error))
        return LayerSummary(*known)
    low, high = float(columns.low.min()), float(columns.high.max())
    if layer.kind != "features":
        return LayerSummary(*known, low, high)
    distinct = {hashlib.blake2b((row + 0).tobytes(), digest_size=16).digest() for row in values}
    constant = int(constant_columns(columns, layer.rounding).sum())
    return LayerSummary(*known, low, high, constant, len(values) - len(distinct))
