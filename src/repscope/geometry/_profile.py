"""The geometry of every layer of a model, as one table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import Aside, InputError, Note, Undefined, UndefinedError, Withheld
from repscope._base.progress import progress_bar
from repscope._chance.aggregates import Tables
from repscope._chance.multiple import family_wise
from repscope._chance.streams import Streams
from repscope._data import as_features
from repscope._data.preprocess import preprocess as preprocessed
from repscope._show.names import model_name
from repscope._show.notebook import frame
from repscope._show.result import AnyResult, Drawn, Result, announced
from repscope._show.text import figure
from repscope.geometry._classes import Classes
from repscope.geometry._cloud import Cloud
from repscope.geometry._collapse import COLLAPSED, Collapse, finding, measure_collapse
from repscope.geometry._columns import COLUMNS
from repscope.geometry._dependence import label_units, own_units
from repscope.geometry._dimension import IntrinsicDimension, measure_dimension
from repscope.geometry._layers import gathered, measure_layers
from repscope.geometry._probe import ProbeCurve, measure_probe
from repscope.geometry._sampling import ALPHA, draw_count, label_shuffles, split_rows
from repscope.geometry._spectrum import Spectrum, measure_spectrum
from repscope.geometry._subspaces import StableSubspaces, measure_subspaces, resampling_units

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout


@dataclass(frozen=True, eq=False, repr=False)
class LayerProfile(Result):
    """One layer's results. A part is None if it was not asked for, or has no value for this layer.

    `adjusted_pvalue` is that of CDNV, adjusted for the number of layers. The verdict rests on it.
    """

    name: str
    spectrum: Spectrum
    intrinsic_dimension: IntrinsicDimension | None
    subspaces: StableSubspaces | None
    collapse: Collapse | None
    probe: ProbeCurve | None
    adjusted_pvalue: float | None = None

    def _verdict(self) -> str:
        return self._shape if self.collapse is None else f"{self._shape}; {self._classes}"

    def to_frame(self) -> "DataFrame":
        """This layer's row of the profile's table."""
        return _frame_of([self])

    @property
    def _shape(self) -> str:
        spectrum = self.spectrum
        if spectrum._as_point:
            return spectrum._as_point
        share, noise = 1 / spectrum.stable_rank, spectrum.white_noise
        if (
            noise
            and spectrum.participation_ratio > 0.9 * noise["participation_ratio"]
            and spectrum.ceiling > 1
        ):
            return "about as spread out as white noise"
        if share > 0.5:
            return f"one direction has {'over 99%' if share > 0.99 else f'{share:.0%}'} of the variance"
        bound = "at least" if spectrum.at_least else "about"
        return f"variance in {bound} {spectrum.participation_ratio:.0f} of {spectrum.d:,} directions"

    @property
    def _classes(self) -> str:
        return "" if self.collapse is None else finding(self.collapse, self.adjusted_pvalue or math.nan)


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Drawn, Result):
    """The geometry of a model's `layers`, in their order, on `n` rows. Index it by a layer's name.

    The panels of `plot()` are the "spectrum", and each measure across depth by its column in `to_frame()`,
    such as "participation_ratio". Its `names` is a list of the one model's name.
    """

    n: int
    layers: tuple[LayerProfile, ...]
    _names: tuple[str, ...] = ("",)

    def __getitem__(self, name: str) -> LayerProfile:
        return {layer.name: layer for layer in self.layers}[name]

    def rows(self) -> list[dict[str, Any]]:
        """The headline numbers, one dict per layer, as `pandas.DataFrame` takes them."""
        return _rows_of(self.layers)

    def _verdict(self) -> str:
        if len(self.layers) == 1:
            only = self.layers[0].verdict
            return f"On {self.n:,} rows: {only}."
        ordered = sorted(self.layers, key=lambda layer: layer.spectrum.participation_ratio)
        low, high = (
            f"{figure(end.spectrum.participation_ratio)} ({end.name})" for end in (ordered[0], ordered[-1])
        )
        text = f"On {self.n:,} rows, {len(ordered)} layers spread variance over {low} to {high} directions."
        tested = [
            (layer, layer.collapse.cdnv) for layer in self.layers if layer.collapse and layer.adjusted_pvalue
        ]
        if not tested:
            return text
        tighter = sum((layer.adjusted_pvalue or 1) <= ALPHA for layer, _ in tested)
        if not tighter:
            return f"{text} In no layer are the classes tighter than shuffled labels."
        collapsed = sum(layer._classes == COLLAPSED for layer, _ in tested)
        best, cdnv = min(tested, key=lambda pair: pair[1])
        return (
            f"{text} Classes are tighter than shuffled labels in {tighter} of them, and collapse in "
            f"{collapsed or 'none'}. CDNV is lowest in {best.name}, at {figure(cdnv)}."
        )

    def __repr__(self) -> str:
        lines = [f"{layer.name}: {layer.verdict}" for layer in self.layers] if len(self.layers) > 1 else []
        return "\n".join([*lines, super().__repr__()])

    def to_frame(self) -> "DataFrame":
        """One row per layer, as in `rows()`. The `stable_ranks` are text, with spaces between them."""
        return _frame_of(self.layers)

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._depth_figure import depth_layout

        return depth_layout(
            names[0], {layer.name: layer.spectrum._shares() for layer in self.layers}, self.rows()
        )


def _rows_of(layers: Sequence[LayerProfile]) -> list[dict[str, Any]]:
    def row_of(layer: LayerProfile) -> dict[str, Any]:
        cells = {c.key: None if (part := getattr(layer, c.part)) is None else c.read(part) for c in COLUMNS}
        return {"layer": layer.name, **cells, "verdict": layer.verdict}

    rows = [row_of(layer) for layer in layers]
    used = [key for key in rows[0] if any(row[key] is not None for row in rows)]
    return [{key: row[key] for key in used} for row in rows]


def _frame_of(layers: Sequence[LayerProfile]) -> "DataFrame":
    def cell(value: Any) -> Any:
        return " ".join(map(str, value)) if isinstance(value, tuple) else value

    rows = _rows_of(layers)
    return frame({key: [cell(row[key]) for row in rows] for key in rows[0]})


def profile(
    x: Any,
    labels: Any = None,
    *,
    permutations: int = 200,
    parallel_analysis: bool = False,
    stability: bool = False,
    preprocess: str | None = None,
    groups: Any = None,
    shuffle: str | None = None,
    rng: Any = 0,
) -> Profile:
    """Measure every layer: its spectrum and intrinsic dimension, and with labels its collapse and probe.

    Each part equals what its own function returns for the same `rng`.

    Args:
        x: An (n, d) array, a Euclidean `RDM` or a `Kernel`; a list or dict of them, or `Features`.
        labels: One class per row.
        permutations: Shuffles of the labels, and of the columns for parallel analysis.
        parallel_analysis: Also count the components above chance. Slow.
        stability: Also find the stable subspaces, by 200 resamples. Slow.
        preprocess: "platonic", "unit" or "zscore", as in `rs.compare`.
        groups, shuffle: For rows that come in groups, as in `collapse`.
        rng: An int, a Generator, or None.
    """
    features, streams = preprocessed(as_features(x, "x"), preprocess), Streams.of(rng)
    draws, units = draw_count(permutations), own_units(features, groups, shuffle)
    if parallel_analysis and not draws:
        raise InputError("Parallel analysis shuffles the columns, so permutations cannot be 0.")
    if labels is None and shuffle not in (None, "free"):
        raise InputError("shuffle says how labels are shuffled, but no labels were given.")
    resampled = resampling_units(units, features.n) if stability else None
    if labels is not None:
        classes = Classes.read(labels, features)
        by_label = label_units(features, classes.codes, groups, shuffle)
        design = label_shuffles(classes.codes, draws, by_label, streams)
        held_out = split_rows(classes.codes, design.groups, streams)

    def measure(layer: Cloud) -> LayerProfile:
        notes: list[Note] = []

        def attempt(part: Callable[..., AnyResult], *arguments: Any) -> AnyResult | None:
            try:
                result = part(layer, *arguments)
            except UndefinedError as error:
                notes.append(Note("part-left-out", str(error)))
                return None
            notes.extend(result.notes)
            return result

        spectrum = measure_spectrum(layer, units, draws if parallel_analysis else 0, streams)
        notes.extend(spectrum.notes)
        result = LayerProfile(
            layer.name,
            spectrum,
            attempt(measure_dimension, streams),
            attempt(measure_subspaces, resampled, streams) if stability else None,
            None if labels is None else attempt(measure_collapse, classes, design),
            None if labels is None else attempt(measure_probe, classes, held_out, design.groups),
            notes=tuple(map(_on_a_part, notes)),
        )
        advance(1)
        return result

    with progress_bar("Layers", len(features)) as advance:
        layers, notes = measure_layers(features, measure)
    by_layer = gathered({name: layer.notes for name, layer in layers.items()}, len(features))
    notes += [note for note in by_layer if not isinstance(note, Aside)]
    name = model_name(features.provenance) or features._file or ""
    return announced(Profile(features.n, _adjusted(list(layers.values())), (name,), notes=tuple(notes)))


def _on_a_part(note: Note) -> Note:
    """Why a part lacks a number is for that part's verdict. A layer's must stay short enough for a table."""
    if isinstance(note, Undefined):
        return Note("part-undefined", note, **note.facts)
    return Aside("part-not-measured", note, **note.facts) if isinstance(note, Withheld) else note


def _adjusted(layers: list[LayerProfile]) -> tuple[LayerProfile, ...]:
    """With family-wise p-values, which the same shuffles in every layer make possible."""
    results = [layer.collapse for layer in layers if layer.collapse and layer.collapse.structured is not None]
    if not results:
        return tuple(layers)
    # Finite where CDNV is not, and without its long tail, which would swamp the deviation.
    scores = 1 / (1 + np.array([[result.cdnv, *result.null["cdnv"]] for result in results])).T[:, None]
    pvalues = family_wise(Tables(scores, 1e-9 * scores[0]), len(scores))[0]
    return tuple(replace(layer, adjusted_pvalue=float(p)) for layer, p in zip(layers, pvalues, strict=True))
