"""The result of `searchlight`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from repscope._base import InputError, counted, listing, one_of
from repscope._base.json_values import plain
from repscope._chance.maps import MapTest
from repscope._questions.common.result import Answer, shortened
from repscope._show.result import Lines
from repscope.spaces import Space

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

_ALWAYS = ("raw", "chance", "z", "pvalue_items", "pvalue_subjects", "significant")
_OF_COVARIATE = ("slope", "pvalue_slope")
FIELDS = ("thresholded", *_ALWAYS, "best_layer", *_OF_COVARIATE)
_MOST_LINES = 40
_MOST_NAMED = 6
_AXES = ("x_mm", "y_mm", "z_mm")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SearchlightMaps(Answer):
    """Where models explain the subjects. Arrays are (models, centres), and NaN at a centre without data.

    All p-values are family-wise, over centres, models and layers. `plot()` has a thresholded map for each
    model, as a panel of its name; one such as "shape, covariate" for each slope; and the panel "null", with
    the largest statistic of each draw.

    Attributes:
        models, subjects: Their names. Without models there is one map, of information or of the contrast.
        layers: The names of each model's layers.
        raw: The mean score over subjects, at the best layer. Without models, the mean crossnobis distance.
        chance: Its mean under the null.
        z: How many deviations of the null it lies above that. For a group's information, the t statistic.
        pvalue_items: Against shuffled items.
        pvalue_subjects: Against the flipped signs of subjects; or where those are too few, of runs.
            `settings["second_test"]` says which. NaN if neither could reach alpha.
        significant: Whether a centre passes both, or the one that there is.
        scores: The raw score of each subject, along a first axis.
        best_layer: The place of the best layer in `layers`.
        slope, pvalue_slope: With a covariate, its effect on the score; and the larger of its two-sided
            p-values over items and over subjects.
    """

    models: tuple[str, ...]
    subjects: tuple[str, ...]
    layers: Mapping[str, tuple[str, ...]]
    raw: np.ndarray
    chance: np.ndarray
    z: np.ndarray
    pvalue_items: np.ndarray
    pvalue_subjects: np.ndarray
    significant: np.ndarray
    scores: np.ndarray
    best_layer: np.ndarray
    slope: np.ndarray | None
    pvalue_slope: np.ndarray | None
    alpha: float
    _space: Space
    _tests: Mapping[str, MapTest]

    @property
    def peaks(self) -> "DataFrame":
        """The highest centre of each cluster of significant ones, with its place and the cluster's `size`."""
        return self._clusters(self.significant, self.z)

    @property
    def covariate_effects(self) -> "DataFrame":
        """The same for the clusters in which the covariate has an effect."""
        if self.slope is None or self.pvalue_slope is None:
            return self.peaks[:0]
        table = self._clusters(self.pvalue_slope <= self.alpha, np.abs(self.slope))
        return table.drop(columns=list(_ALWAYS))

    def to_frame(self) -> "DataFrame":
        """One row for each model and centre."""
        return self._table(*np.indices(self.raw.shape).reshape(2, -1))

    def to_dict(self) -> dict[str, Any]:
        """The fields and the peaks, as strict JSON values. NaN becomes None."""
        tables = {"peaks": self.peaks, "covariate_effects": self.covariate_effects}
        return super().to_dict() | {name: plain(table.to_dict("records")) for name, table in tables.items()}

    def to_image(self, field: str = "thresholded", model: str | int | None = None) -> Any:
        """A field as a nibabel image like the space's own: NIfTI, GIFTI or CIFTI.

        Args:
            field: The name of an array; or "thresholded", which is z where it is significant and else 0.
            model: Its name or place. By default, the image has one map for each model.
        """
        maps = self._maps()
        values, names = maps[one_of("field", field, maps)], list(self.models)
        if model is not None:
            if isinstance(model, int | np.integer) and not 0 <= model < len(names):
                raise InputError(f"model is {model}, but there are {len(names)}, counted from 0.")
            name = names[model] if isinstance(model, int | np.integer) else one_of("model", model, names)
            values, names = values[names.index(name)], [name]
        outside = 0 if field in ("thresholded", "significant") else np.nan
        return self._space.to_image(values, outside, names)

    def _columns(self) -> dict[str, np.ndarray]:
        """The arrays that say something."""
        names = list(_ALWAYS)
        names += ["best_layer"] if any(len(layers) > 1 for layers in self.layers.values()) else []
        names += [] if self.slope is None else _OF_COVARIATE
        return {name: getattr(self, name) for name in names}

    def _maps(self) -> dict[str, np.ndarray]:
        return {"thresholded": np.where(self.significant, self.z, 0), **self._columns()}

    def _table(self, models: np.ndarray, centres: np.ndarray, **more: Any) -> "DataFrame":
        columns = {"model": np.array(self.models, object)[models], "centre": centres}
        columns |= {name: values[centres] for name, values in self._places().items()} | more
        columns |= {name: values[models, centres] for name, values in self._columns().items()}
        if "best_layer" in columns:
            layers = zip(columns["model"], columns["best_layer"], strict=True)
            columns["best_layer"] = np.array([self.layers[model][place] for model, place in layers], object)
        return self._frame(columns)

    def _places(self) -> dict[str, np.ndarray]:
        """Where each centre lies. Only an image's coordinates are known to be in mm."""
        space, places = self._space, {}
        if space.names is not None:
            places["name"] = np.array(space.names, object)
        if space.coordinates is not None:
            axes = _AXES if space._grid else [f"position_{axis[0]}" for axis in _AXES]
            places |= dict(zip(axes, space.coordinates.T.round(4), strict=True))
        return places if space.times is None else places | {"time": space.times}

    def _tops(self, passes: np.ndarray, heights: np.ndarray) -> Iterator[tuple[int, int, int]]:
        """The model, the highest centre and the size of each cluster; by model, and then from the highest."""
        for model, (own, height) in enumerate(zip(passes, heights, strict=True)):
            centres = np.flatnonzero(own)
            centres = centres[np.argsort(-height[centres], kind="stable")]
            clusters = np.arange(len(centres))
            if self._space.adjacency is not None and len(centres):
                clusters = connected_components(self._space.adjacency[centres][:, centres], directed=False)[1]
            _, firsts, sizes = np.unique(clusters, return_index=True, return_counts=True)
            yield from (
                (model, centres[first], size) for first, size in sorted(zip(firsts, sizes, strict=True))
            )

    def _clusters(self, passes: np.ndarray, heights: np.ndarray) -> "DataFrame":
        models, centres, sizes = np.array(list(self._tops(passes, heights)), int).reshape(-1, 3).T
        return self._table(models, centres, size=sizes)

    def _shown_table(self) -> "tuple[DataFrame, str]":
        return self.peaks.drop(columns="control", errors="ignore"), "first"

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.searchlight.figure import MapPlot, ShownMap, layout

        def shown(ending: str, meaning: str, values: np.ndarray, passes: np.ndarray) -> Iterator[ShownMap]:
            tops = list(self._tops(passes, np.abs(values)))
            for model, name in enumerate(names):
                peaks = [centre for owner, centre, _ in tops if owner == model]
                yield ShownMap(
                    self.models[model] + ending, name + ending, meaning, values[model], passes[model], peaks
                )

        maps = list(shown("", "z", self.z, self.significant))
        if self.slope is not None and self.pvalue_slope is not None:
            maps += shown(", covariate", "slope", self.slope, self.pvalue_slope <= self.alpha)
        more = {"space": self._space, "tests": self._tests, "correction": self.settings["correction"]}
        return layout(self._plotted(MapPlot, names=names, maps=maps, **more))

    @property
    def _names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.models

    @property
    def _scope(self) -> str:
        count, tests = len(self.subjects), " and ".join(self._tests)
        if "subjects" in self._tests:
            return f"over {tests}"
        return f"over {tests}, in {'this one subject' if count == 1 else f'these {count} subjects alone'}"

    def _label(self, model: int) -> str:
        return repr(self.models[model]) if "items" in self._tests else self.models[model]

    def _verdict(self) -> str:
        def counts(passes: np.ndarray) -> str:
            found = [
                f"{self._label(model)} in {count:,} of {self._space.centres:,} centres"
                for model, count in enumerate(passes.sum(axis=1))
                if count
            ]
            rest = [f"and {len(found) - _MOST_NAMED:,} more"] if len(found) > _MOST_NAMED else []
            return "; ".join([*found[:_MOST_NAMED], *rest])

        verdict = f"no centre is shown to be above chance{self._beyond()}, {self._scope}"
        if self.significant.any():
            verdict = f"above chance{self._beyond()}, {self._scope}: {counts(self.significant)}"
        if self.pvalue_slope is None:
            return verdict
        return (
            f"{verdict}. The covariate's effect: {counts(self.pvalue_slope <= self.alpha) or 'none is shown'}"
        )

    def _lines(self) -> Lines:
        settings, lines = self.settings, []
        for model, (name, z, passes) in enumerate(zip(self.models, self.z, self.significant, strict=True)):
            centre = int(np.nanargmax(np.where(passes, z, -np.inf) if passes.any() else z))
            lines.append((name if "items" in self._tests else "peak", self._peak_line(model, centre)))
        flips = (
            f"{settings['second_draws']:,} sign flips of {settings['second_test']}"
            if settings["second_test"]
            else None
        )
        by = "TFCE" if settings["correction"] == "tfce" else "the maximum"
        null = f"{', and '.join(filter(None, [settings.get('design'), flips]))}; p is family-wise, by {by}"
        who = f"{len(self.subjects):,} ({listing(self.subjects, 4)})" if len(self.subjects) > 1 else "1"
        return [
            *shortened([*lines, *self._slope_lines()], _MOST_LINES, "models are in the tables"),
            *([("covariate", f"its effect is {settings['covariate']}")] if settings["covariate"] else []),
            ("space", settings["space"]),
            ("subjects", f"{who}, with {settings['distance']} distances of {counted(self.n, 'item')}"),
            ("null", null),
            *self._control_lines(),
        ]

    def _slope_lines(self) -> Iterator[tuple[str, str]]:
        if self.slope is None or self.pvalue_slope is None:
            return
        for name, slopes, pvalues in zip(self.models, self.slope, self.pvalue_slope, strict=True):
            centre = int(np.lexsort((-np.abs(slopes), pvalues))[0])
            yield (
                f"{name}, covariate",
                f"{slopes[centre]:z.3g} at {self._where(centre)}: p = {pvalues[centre]:.2g}",
            )

    def _where(self, centre: int) -> str:
        space = self._space
        where = f"centre {centre}" if space.names is None else repr(space.names[centre])
        if space._grid and space.coordinates is not None and space.names is None:
            where = f"({', '.join(f'{value:z.1f}' for value in space.coordinates[centre])}) mm"
        return where if space.times is None else f"{where}, time {space.times[centre]:g}"

    def _peak_line(self, model: int, centre: int) -> str:
        where, cell = self._where(centre), (model, centre)
        if len(layers := self.layers[self.models[model]]) > 1:
            where += f", layer {layers[self.best_layer[cell]]!r}"
        pvalues = ", ".join(f"{test.pvalues[cell]:.2g} over {name}" for name, test in self._tests.items())
        return f"{self.raw[cell]:z.3g} at {where}: z = {self.z[cell]:z.1f}, p = {pvalues}"
