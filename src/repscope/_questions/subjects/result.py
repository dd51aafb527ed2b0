"""The result of `compare_subjects`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import listing
from repscope._base.json_values import plain
from repscope._questions.common.result import Answer, shortened, under_control
from repscope._questions.subjects.rows import ClusterRow, DifferenceRow, EffectRow, ScoreRow
from repscope._show.notebook import frame
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

_MOST_LINES = 40
_MOST_NAMED = 6
_UNIQUE = {
    "raw": "unique",
    "chance": "unique_chance",
    "low": "unique_low",
    "high": "unique_high",
    "adjusted_pvalue": "unique_pvalue",
    "pvalue_subjects": "unique_pvalue_subjects",
}


def _pvalues(items: float, subjects: float) -> str:
    text = f"p = {items:.2g} over items"
    return text if isnan(subjects) else f"{text}, {subjects:.2g} over subjects"


def _estimate_text(row: DifferenceRow | EffectRow) -> str:
    form = "z.3f" if isinstance(row, DifferenceRow) else "z.3g"  # a slope has the covariate's unit
    return f"{row.estimate:{form}} ({row.low:{form}} to {row.high:{form}}), p = {row.pvalue:.2g}"


def _table(rows: Sequence[tuple[Any, ...]], fields: Sequence[str]) -> "DataFrame":
    return frame({name: [row[place] for row in rows] for place, name in enumerate(fields)})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SubjectComparison(Answer):
    """How well each model explains a group of subjects. `to_frame()` has the scores and their tests.

    `plot()` shows each model with its interval, the subjects and the ceiling, and a panel is a region, by its
    name. With `series` it shows curves over time, in the one panel "series".

    Attributes:
        models, subjects, regions: Their names. With `series`, the regions are times.
        layers: The names of each model's layers.
        scores: For each model, raw scores of shape (subjects, its layers, regions); NaN where there is none.
        ceiling: `(lower, upper)`, with one value per region in each. `upper` is None for metrics other
            than `rsa`, and the whole is None for one subject.
    """

    models: tuple[str, ...]
    subjects: tuple[str, ...]
    regions: tuple[str, ...]
    layers: Mapping[str, tuple[str, ...]]
    scores: Mapping[str, np.ndarray]
    ceiling: tuple[np.ndarray, np.ndarray | None] | None
    _rows: tuple[ScoreRow, ...]
    _unique: tuple[ScoreRow, ...]
    _differences: tuple[DifferenceRow, ...]
    _clusters: tuple[ClusterRow, ...]
    _effects: tuple[EffectRow, ...]
    alpha: float

    def __post_init__(self) -> None:
        super().__post_init__()
        for array in (*self.scores.values(), *(self.ceiling or ())):
            if array is not None:
                array.flags.writeable = False

    @property
    def differences(self) -> "DataFrame":
        """For each pair of models and each region, the first's chance-adjusted score less the second's.

        `pvalue` is two-sided, and adjusted by Holm's method over the pairs of one region.
        """
        return _table(self._differences, DifferenceRow._fields)

    @property
    def clusters(self) -> "DataFrame":
        """With `series`, each run of times where a model scores high, tested over items and subjects.

        Both allow for the number of times and of models.
        """
        return _table(self._clusters, ClusterRow._fields)

    @property
    def covariate_effects(self) -> "DataFrame":
        """For each model and region, the slope of the chance-adjusted score on the covariate.

        For two classes, that is the later in the alphabet less the other. The interval is for new subjects
        and new items. `pvalue` is two-sided, and adjusted by Holm's method over all the rows.
        """
        return _table(self._effects, EffectRow._fields)

    def to_frame(self) -> "DataFrame":
        """One row per model and region. With `unique`, the columns of that name are beyond the others."""
        table = _table(self._rows, ScoreRow._fields)
        if self._unique:
            table = table.assign(
                **{new: [getattr(row, old) for row in self._unique] for old, new in _UNIQUE.items()}
            )
        return under_control(table, self._control)

    def to_dict(self) -> dict[str, Any]:
        """The fields and the tables, as strict JSON values. NaN becomes None."""
        tables: dict[str, Any] = {
            "table": self._rows,
            "differences": self._differences,
            "clusters": self._clusters,
            "unique": self._unique,
            "covariate_effects": self._effects,
        }
        return super().to_dict() | {
            name: plain([row._asdict() for row in rows]) for name, rows in tables.items()
        }

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.subjects.figure import SubjectPlot, regions_layout, series_layout

        data = self._plotted(
            SubjectPlot,
            names=names,
            rows=self._rows,
            holds=[self._holds(row) for row in self._rows],
            unique=self._unique,
            unique_holds=[self._holds(row) for row in self._unique],
            beaten=self._beaten,
            runs=[row for row in self._clusters if self._cluster_holds(row)],
            is_layered=self._is_layered,
            **{name: self.settings[name] for name in ("intervals_over", "zero_chance", "times")},
        )
        return series_layout(data) if self._is_series else regions_layout(data)

    @property
    def _names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.models

    @property
    def _is_series(self) -> bool:
        return self.settings["series"]

    @property
    def _is_layered(self) -> bool:
        return any(len(names) > 1 for names in self.layers.values())

    def _holds(self, row: ScoreRow) -> bool:
        """Whether a row passes over items, and over subjects if there are several."""
        over_subjects = len(self.subjects) == 1 or row.pvalue_subjects <= self.alpha
        return row.adjusted_pvalue <= self.alpha and over_subjects

    def _beaten(self, region: str) -> dict[str, list[str]]:
        """For each model that is shown to beat others in a region, those others."""
        beaten: dict[str, list[str]] = {model: [] for model in self.models}
        for row in self._differences:
            if row.region == region and row.pvalue <= self.alpha:
                better, worse = (row.first, row.second) if row.estimate > 0 else (row.second, row.first)
                beaten[better].append(worse)
        return {better: worse for better, worse in beaten.items() if worse}

    def _verdict(self) -> str:
        verdict = self._in_time() if self._is_series else self._in_regions()
        if self._effects:
            shown = [row for row in self._effects if row.pvalue <= self.alpha]
            verdict += f". The covariate's effect: {self._named(shown) if shown else 'none is shown'}"
        if not self._unique:
            return verdict
        holding = [row for row in self._unique if self._holds(row)]
        is_tested = not all(isnan(row.adjusted_pvalue) for row in self._unique)
        otherwise = "none is shown" if is_tested else "not tested"
        return f"{verdict}. Beyond the other models: {self._named(holding) if holding else otherwise}"

    def _named(self, rows: Sequence[ScoreRow | EffectRow]) -> str:
        if len(self.regions) == 1:
            return listing([row.model for row in rows], _MOST_NAMED)
        models = list(dict.fromkeys(row.model for row in rows))
        regions = {model: [row.region for row in rows if row.model == model] for model in models}
        places = [f"{model!r} in {listing(regions[model], 3)}" for model in models[:_MOST_NAMED]]
        if len(models) > _MOST_NAMED:
            places.append(f"and {len(models) - _MOST_NAMED:,} more")
        return "; ".join(places)

    def _in_regions(self) -> str:
        holding = [row for row in self._rows if self._holds(row)]
        partly = [row for row in self._rows if row.adjusted_pvalue <= self.alpha and not self._holds(row)]
        verdict = f"no model is shown to be above chance{self._beyond()}, {self._scope}"
        if holding:
            verdict = f"above chance{self._beyond()}, {self._scope}: {self._named(holding)}"
        if partly:
            verdict += f". Above chance in these subjects, but not shown for others: {self._named(partly)}"
        return verdict

    def _cluster_holds(self, row: ClusterRow) -> bool:
        return row.pvalue <= self.alpha and (len(self.subjects) == 1 or row.pvalue_subjects <= self.alpha)

    def _in_time(self) -> str:
        holding = list(dict.fromkeys(row.model for row in self._clusters if self._cluster_holds(row)))
        partly = [
            row.model for row in self._clusters if row.pvalue <= self.alpha and row.model not in holding
        ]
        verdict = f"no model is shown to have a cluster of times above chance{self._beyond()}, {self._scope}"
        if holding:
            verdict = (
                f"above chance at some times{self._beyond()}, {self._scope}: "
                f"{listing(holding, _MOST_NAMED)}. The edges of a cluster do not say when an effect begins "
                "or ends"
            )
        if partly:
            named = listing(list(dict.fromkeys(partly)), _MOST_NAMED)
            verdict += f". Above chance in these subjects, but not shown for others: {named}"
        return verdict

    @property
    def _scope(self) -> str:
        return (
            "over items, in this one subject" if len(self.subjects) == 1 else "over both items and subjects"
        )

    def _lines(self) -> Lines:
        lines = list(self._time_lines() if self._is_series else self._region_lines())
        return shortened(lines, _MOST_LINES, "lines are in the tables") + self._method_lines()

    def _region_lines(self) -> Iterator[tuple[str, str]]:
        for place, region in enumerate(self.regions):
            prefix = f"{region}: " if len(self.regions) > 1 else ""
            for row in self._rows[place :: len(self.regions)]:
                yield prefix + row.model, self._score_line(row)
            for row in self._unique[place :: len(self.regions)]:
                yield f"{prefix}{row.model}, unique", self._score_line(row)
            for effect in self._effects[place :: len(self.regions)]:
                text = "not tested" if isnan(effect.estimate) else _estimate_text(effect)
                yield f"{prefix}{effect.model}, covariate", text
            yield from ((f"{prefix}ceiling", text) for text in self._ceiling_text(place))
            if pairs := [row for row in self._differences if row.region == region]:
                yield f"{prefix}differences", self._difference_line(pairs)

    def _score_line(self, row: ScoreRow) -> str:
        if isnan(row.raw):
            return "left out"
        text = f"{row.raw:z.3f}"
        if len(self.layers[row.model]) > 1:
            text += f" at {row.best_layer!r}" + (
                "" if isnan(row.held_out) else f", held out {row.held_out:z.3f}"
            )
        if not isnan(row.low):
            text += f" ({row.low:z.3f} to {row.high:z.3f})"
        if not self.settings["zero_chance"] or len(self.layers[row.model]) > 1:
            text += f", chance {row.chance:z.3f}"
        if isnan(row.adjusted_pvalue):
            return f"{text}, not tested"
        return f"{text}, {_pvalues(row.adjusted_pvalue, row.pvalue_subjects)}"

    def _ceiling_text(self, place: int) -> Iterator[str]:
        if self.ceiling is not None and not isnan(self.ceiling[0][place]):
            lower, upper = self.ceiling
            rest = " between two subjects" if upper is None else f" to {upper[place]:z.3f}"
            yield f"{lower[place]:z.3f}{rest}"

    def _difference_line(self, pairs: Sequence[DifferenceRow]) -> str:
        if len(pairs) == 1:
            (row,) = pairs
            scale = "in chance-adjusted closeness, " if self._lower_is_closer else ""
            return f"{scale}{row.first!r} less {row.second!r} is {_estimate_text(row)}"
        beaten = self._beaten(pairs[0].region)
        shown = [f"{better!r} beats {listing(worse, _MOST_NAMED)}" for better, worse in beaten.items()]
        return "; ".join(shown) or f"none of the {len(pairs):,} pairs of models is shown to differ"

    def _time_lines(self) -> Iterator[tuple[str, str]]:
        closest = min if self._lower_is_closer else max
        for model in self.models:
            scored = [row for row in self._rows if row.model == model and not isnan(row.raw)]
            if not scored:
                yield model, "left out"
                continue
            peak = closest(scored, key=lambda row: row.raw)
            clusters = [
                f"{row.first!r} to {row.last!r} ({_pvalues(row.pvalue, row.pvalue_subjects)})"
                for row in self._clusters
                if row.model == model and row.pvalue <= self.alpha
            ]
            noun = "cluster" if len(clusters) == 1 else "clusters"
            found = f"{noun} {', '.join(clusters)}" if clusters else "no cluster"
            yield model, f"peak {peak.raw:z.3f} at {peak.region!r}; {found}"

    def _method_lines(self) -> Lines:
        settings = self.settings
        over = "" if self._is_series or len(self._rows) == 1 else "; p is adjusted for all rows"
        lines = [
            ("subjects", f"{len(self.subjects):,} ({listing(self.subjects, 4)}), on {self.n:,} items"),
            ("null", settings["design"] + over),
        ]
        if settings["intervals_over"]:
            population = " and ".join(f"new {each}" for each in settings["intervals_over"])
            lines.append(("intervals", f"{self._percent}, for {population}"))
        if self._effects:
            lines.append(("covariate", f"its effect is {settings['covariate']}"))
        return lines + self._control_lines()
