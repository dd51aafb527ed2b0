"""One measure taken of every layer, and the notes on all of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from repscope._base import InputError, Note, UndefinedError, counted, warn
from repscope._compute import memory
from repscope._compute.pool import parallel_map, thread_count
from repscope._data import Features, Stored
from repscope._show.notebook import MOST_ROWS, as_html
from repscope._show.result import AnyResult, Drawn
from repscope.geometry._cloud import Cloud
from repscope.geometry._pairs import input_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

Reader = Callable[[Stored, str, str], Any]  # from a layer, its name and what messages call it


def measure_layers(
    features: Features, measure: Callable[[Any], AnyResult], read: Reader = Cloud.read
) -> tuple[dict[str, AnyResult], list[Note]]:
    """Each layer's result, and the notes on the input. Among several, a layer with no value is left out."""
    if len(features) == 1:
        ((name, stored),) = features.stored.items()
        return {name: measure(read(stored, name, "x"))}, input_notes(features)
    results: dict[str, AnyResult] = {}
    left_out: dict[str, Note] = {}

    def attempt(name: str) -> None:
        try:
            results[name] = measure(read(features.stored[name], name, f"Layer {name!r}"))
        except UndefinedError as error:
            left_out[name] = Note("layer-left-out", f"{error} It is left out.", layer=name)

    # A thread for each layer beats threads inside LAPACK, many times over on a busy machine.
    largest = max(math.prod(stored.shape) for stored in features.stored.values())
    if largest <= 2**24 and 200 * largest * thread_count() < memory.available():
        parallel_map(attempt, list(features))
    else:
        for name in features:
            attempt(name)
    notes = [left_out[name] for name in features if name in left_out]
    if not results:
        raise InputError(f"None of the {len(features)} layers can be measured. {notes[0]}")
    return {name: results[name] for name in features if name in results}, input_notes(features) + notes


class ByLayer(dict[str, Any]):
    """A dict of one result for each layer, by the layer's name."""

    def to_frame(self) -> "DataFrame":
        """The results' tables, one under the other, with the column `layer` first."""
        import pandas as pd

        tables = {name: result.to_frame() for name, result in self.items()}
        return pd.concat(tables, names=["layer", None]).reset_index("layer").reset_index(drop=True)

    def plot(self, ax: "Axes | None" = None, *, panel: str | None = None, **keywords: Any) -> "Figure | Axes":
        """One panel of every layer's result, overlaid. The arguments are those of a single result's."""
        from repscope.geometry._figures import overlay

        if not all(isinstance(result, Drawn) for result in self.values()):
            raise InputError(
                "These results are single numbers. For their curve over depth, use geometry.profile."
            )
        return overlay({name: result._layout(()) for name, result in self.items()}, ax, panel, keywords)

    def _repr_html_(self) -> str:
        lines = [(name, result.verdict) for name, result in self.items()]
        notes = gathered({name: result._remarks() for name, result in self.items()}, len(self))
        if len(lines) > MOST_ROWS:
            lines[MOST_ROWS:] = [("…", counted(len(lines) - MOST_ROWS, "more layer"))]
        table = self.to_frame().drop(columns="verdict", errors="ignore")
        return as_html(f"One result for each of {len(self):,} layers", table, notes=notes, lines=lines)


def one_or_all(features: Features, measure: Callable[[Any], AnyResult], read: Reader = Cloud.read) -> Any:
    """The result for a single layer, or a dict of results by name for several; with warnings issued."""
    results, shared = measure_layers(features, measure, read)
    warn([*shared, *gathered({name: result.notes for name, result in results.items()}, len(features))])
    results = {name: replace(result, notes=(*shared, *result.notes)) for name, result in results.items()}
    return ByLayer(results) if len(features) > 1 else next(iter(results.values()))


def gathered(notes: Mapping[str, Sequence[Note]], layers: int) -> list[Note]:
    """Each layer's notes, said once, after the names of the layers unless they hold for all."""
    where: dict[Note, list[str]] = {}
    for name, own in notes.items():
        for note in own:
            where.setdefault(note, []).append(name)
    return [
        note if layers == 1 or 1 < len(names) == len(notes) else note.of(", ".join(names))
        for note, names in where.items()
    ]
