"""The geometry of every layer of a model, as one table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from repscope._data import as_features
from repscope._data.preprocess import preprocess as preprocessed
from repscope._errors import InputError, UndefinedError
from repscope._progress import progress_bar
from repscope.geometry._classes import Classes
from repscope.geometry._cloud import Cloud, gathered, measure_layers
from repscope.geometry._collapse import Collapse, measure_collapse
from repscope.geometry._dimension import IntrinsicDimension, measure_dimension
from repscope.geometry._probe import ProbeCurve, measure_probe
from repscope.geometry._result import Measured, Result, announced, figure
from repscope.geometry._sampling import draw_count, group_codes, label_shuffles, split_rows
from repscope.geometry._spectrum import Spectrum, measure_spectrum
from repscope.geometry._subspaces import StableSubspaces, measure_subspaces, resampling_units
from repscope.inference.streams import Streams

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class LayerProfile(Result):
    """One layer's results. A part is None if it was not asked for, or has no value for this layer."""

    name: str
    spectrum: Spectrum
    intrinsic_dimension: IntrinsicDimension | None
    subspaces: StableSubspaces | None
    collapse: Collapse | None
    probe: ProbeCurve | None

    @property
    def verdict(self) -> str:
        spectrum = self.spectrum
        share, noise = 1 / spectrum.stable_rank, (spectrum.white_noise or {})["participation_ratio"]
        if spectrum.participation_ratio > 0.8 * noise:
            text = "as spread out as white noise"
        elif share > 0.5:
            text = f"one direction has {min(share, 0.99):.0%}{'+' * (share > 0.995)} of the variance"
        else:
            text = f"variance in about {spectrum.participation_ratio:.0f} of {spectrum.d:,} directions"
        return text if self.collapse is None else f"{text}; {self.collapse.finding}"


class Column(NamedTuple):
    """A column of the table. It is shown where some layer has the `part` that it reads."""

    key: str
    heading: str
    meaning: str
    part: str
    read: Callable[[Any], Any]


# fmt: off
COLUMNS = (
    Column("width", "width", "", "spectrum", lambda s: s.d),
    Column("participation_ratio", "PR", "participation ratio, the effective number of directions", "spectrum",
           lambda s: s.participation_ratio),
    Column("participation_ratio_corrected", "corrected", "PR without the bias of a small sample", "spectrum",
           lambda s: s.participation_ratio_corrected),
    Column("participation_ratio_noise", "noise", "PR of white noise of the same shape", "spectrum",
           lambda s: s.white_noise["participation_ratio"]),
    Column("rank_99", "99%", "the least rank that keeps 99% of the variance", "spectrum",
           lambda s: s.rank_for(0.1)),
    Column("components_above_chance", "components", "those that beat shuffled columns", "spectrum",
           lambda s: s.components_above_chance),
    Column("intrinsic_dimension", "ID", "intrinsic dimension, by TwoNN", "intrinsic_dimension",
           lambda i: i.dimension),
    Column("intrinsic_dimension_gaussian", "Gaussian", "ID of Gaussian points with the same covariance",
           "intrinsic_dimension", lambda i: i.gaussian_baseline),
    Column("cka_chance", "CKA chance", "CKA with an unrelated layer of equal PR; for two layers, take the "
           "geometric mean", "spectrum", lambda s: s.cka_chance),
    Column("stable_ranks", "stable", "the ranks whose leading subspace survives resampling", "subspaces",
           lambda s: s.stable),
    Column("nc1", "NC1", "variance within classes over that between them; 0 is collapse", "collapse",
           lambda c: c.nc1),
    Column("nc1_chance", "shuffled", "the median of the column before, under shuffled labels", "collapse",
           lambda c: c.chance["nc1"]),
    Column("nc2", "NC2", "distance of the class means from a simplex", "collapse", lambda c: c.nc2),
    Column("nc2_chance", "shuffled", "", "collapse", lambda c: c.chance["nc2"]),
    Column("cdnv", "CDNV", "class variance over squared distance between means; under 0.2 is collapse",
           "collapse", lambda c: c.cdnv),
    Column("cdnv_chance", "shuffled", "", "collapse", lambda c: c.chance["cdnv"]),
    Column("cdnv_pvalue", "p", "of CDNV against shuffled labels, for each layer on its own", "collapse",
           lambda c: c.pvalues["cdnv"]),
    Column("probe_error", "probe", "held-out error of a ridge classifier on all components", "probe",
           lambda p: float(p.errors[-1])),
    Column("probe_chance", "guess", "error of naming the commonest class", "probe", lambda p: p.chance),
)
# fmt: on


class Table(NamedTuple):
    """Text to show: the headings, a row for each layer, and what the headings mean."""

    header: list[str]
    rows: list[list[str]]
    legend: list[tuple[str, str]]


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result):
    """The geometry of a model's `layers`, in their order, on `n` rows. Index it by a layer's name."""

    n: int
    layers: tuple[LayerProfile, ...]

    def __getitem__(self, name: str) -> LayerProfile:
        return {layer.name: layer for layer in self.layers}[name]

    def rows(self) -> list[dict[str, Any]]:
        """The headline numbers, one dict per layer, as `pandas.DataFrame` takes them."""
        rows = [{"layer": layer.name, **_cells(layer), "verdict": layer.verdict} for layer in self.layers]
        used = [key for key in rows[0] if any(row[key] is not None for row in rows)]
        return [{key: row[key] for key in used} for row in rows]

    def _tables(self) -> list[Table]:
        """One table without labels and one with, so that each fits a terminal."""
        rows, tables = self.rows(), []
        for by_class in (False, True):
            columns = [
                c for c in COLUMNS if c.key in rows[0] and (c.part in ("collapse", "probe")) == by_class
            ]
            if columns:
                cells = [
                    [
                        row["layer"],
                        *(_text(row[c.key]) for c in columns),
                        row["verdict"].split("; ")[-by_class],
                    ]
                    for row in rows
                ]
                legend = [(c.heading, c.meaning) for c in columns if c.meaning]
                tables.append(Table(["layer", *(c.heading for c in columns), "verdict"], cells, legend))
        return tables

    @property
    def verdict(self) -> str:
        if len(self.layers) == 1:
            only = self.layers[0].verdict
            return f"On {self.n:,} rows: {only}."
        ordered = sorted(self.layers, key=lambda layer: layer.spectrum.participation_ratio)
        low, high = (
            f"{figure(end.spectrum.participation_ratio)} ({end.name})" for end in (ordered[0], ordered[-1])
        )
        text = f"On {self.n:,} rows, {len(ordered)} layers spread their variance over {low} to {high} directions."
        tested = {layer.name: layer.collapse for layer in self.layers if layer.collapse is not None}
        if any(result.structured is not None for result in tested.values()):
            name = min(tested, key=lambda name: tested[name].cdnv)
            text += (
                "Classes are tighter than shuffled labels in "
                f"{sum(bool(r.structured) for r in tested.values())} of them, and collapse in "
                f"{sum(bool(r.collapsed) for r in tested.values()) or 'none'}. CDNV is lowest in {name}, at "
                f"{figure(tested[name].cdnv)}."
            )
        return text

    def __repr__(self) -> str:
        lines = [f"{layer.name}: {layer.verdict}" for layer in self.layers] if len(self.layers) > 1 else []
        return "\n".join([*lines, super().__repr__()])

    def plot(self) -> "Figure":
        """Each measure across depth, beside its baseline."""
        from repscope._plots.geometry_depth import plot_depth

        return plot_depth(self)


def _cells(layer: LayerProfile) -> dict[str, Any]:
    return {c.key: None if (part := getattr(layer, c.part)) is None else c.read(part) for c in COLUMNS}


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return (
        "-" if value is None or np.isnan(value) else f"{value:,}" if isinstance(value, int) else figure(value)
    )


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
        x: An (n, d) array, a list or dict of them, or `Features`.
        labels: One class per row.
        permutations: Shuffles of the labels, and of the columns for parallel analysis.
        parallel_analysis: Also count the components that beat shuffled columns. Slow.
        stability: Also find the stable subspaces, by 200 resamples. Slow.
        preprocess: "platonic", "unit" or "zscore", as in `rs.compare`.
        groups, shuffle: For rows that come in groups, as in `collapse`.
        rng: An int, a Generator, or None.
    """
    features, streams = preprocessed(as_features(x, "x"), preprocess), Streams.of(rng)
    draws, units = draw_count(permutations), group_codes(groups, features)
    if parallel_analysis and not draws:
        raise InputError("Parallel analysis shuffles the columns, so permutations cannot be 0.")
    if labels is None and (shuffle is not None or (groups is not None and not stability)):
        raise InputError("groups and shuffle say how labels are shuffled, but no labels were given.")
    resampled = resampling_units(units, features.n) if stability else None
    if labels is not None:
        classes = Classes.read(labels, features)
        shuffles = label_shuffles(classes.codes, draws, units, shuffle, streams)
        held_out = split_rows(classes.codes, units, streams)

    def measure(layer: Cloud) -> LayerProfile:
        notes: list[str] = []

        def attempt(part: Callable[..., Measured], *arguments: Any) -> Measured | None:
            try:
                result = part(layer, *arguments)
            except UndefinedError as error:
                notes.append(str(error))
                return None
            notes.extend(result.notes)
            return result

        spectrum = measure_spectrum(layer, draws if parallel_analysis else 0, streams)
        notes.extend(spectrum.notes)
        result = LayerProfile(
            layer.name,
            spectrum,
            attempt(measure_dimension, streams),
            attempt(measure_subspaces, resampled, streams) if stability else None,
            None if labels is None else attempt(measure_collapse, classes, shuffles),
            None if labels is None else attempt(measure_probe, classes, held_out),
            notes=tuple(notes),
        )
        advance(1)
        return result

    with progress_bar("Layers", len(features)) as advance:
        layers, left_out = measure_layers(features, measure)
    notes = gathered({name: layer.notes for name, layer in layers.items()}, len(features))
    return announced(Profile(features.n, tuple(layers.values()), notes=(*features.notes, *left_out, *notes)))
