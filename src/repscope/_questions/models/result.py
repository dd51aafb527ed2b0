"""The result of `compare_models`."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import listing
from repscope._questions.common.result import Answer, shortened
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

_TESTS = {
    "shift": "shift",
    "shift_pvalue": "shift_pvalues",
    "spread": "spread",
    "spread_pvalue": "spread_pvalues",
}
_MOST_LAYER_LINES = 50


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelComparison(Answer):
    """How alike many models are, layer by layer. The fields from `shift` on are None without conditions.

    The panels of `plot()` are the curve over "depth", the "table" of models, and their "map". Its `names`
    has one per model.

    Attributes:
        names, layers: The models, and the layers that they have in common.
        scores: Raw scores, shape (layers, models as x, models as y); NaN where a layer was left out.
        chance_scores: Their means under shuffled pairing.
        intervals: `(low, high)` for each raw score on a last axis, if an interval was asked for.
        embedding: A map, shape (models, 2), on which models that agree lie close.
        conditions: Each model's condition.
        shift: For each layer, 1 less the agreement between conditions over that within them.
        spread: For each layer, the range of the agreement within each condition.
        shift_pvalues, spread_pvalues: From permuting the models' conditions, adjusted over layers.
        within: The mean chance-adjusted score within each condition, shape (layers, conditions).
        between: The same between conditions, for each layer.
    """

    names: tuple[str, ...]
    layers: tuple[str, ...]
    scores: np.ndarray
    chance_scores: np.ndarray
    intervals: np.ndarray | None
    embedding: np.ndarray
    conditions: tuple[str, ...] | None
    shift: np.ndarray | None = None
    shift_pvalues: np.ndarray | None = None
    spread: np.ndarray | None = None
    spread_pvalues: np.ndarray | None = None
    within: np.ndarray | None = None
    between: np.ndarray | None = None
    alpha: float

    def to_frame(self) -> "DataFrame":
        """One row per layer and pair of models. With conditions, each row repeats its layer's tests."""
        first, second = self._pairs()
        layer = np.repeat(np.arange(len(self.layers)), len(first))
        first, second = np.tile(first, len(self.layers)), np.tile(second, len(self.layers))
        columns: dict[str, Any] = {
            "layer": [self.layers[place] for place in layer],
            "first": [self.names[place] for place in first],
            "second": [self.names[place] for place in second],
            "raw": self.scores[layer, first, second],
            "chance": self.chance_scores[layer, first, second],
        }
        if self.intervals is not None:
            columns["low"], columns["high"] = self.intervals[layer, first, second].T
        if self.conditions is not None:
            columns["first_condition"] = [self.conditions[place] for place in first]
            columns["second_condition"] = [self.conditions[place] for place in second]
            columns |= {column: getattr(self, name)[layer] for column, name in _TESTS.items()}
        return self._frame(columns)

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.models.figure import ModelPlot, layout

        return layout(self._plotted(ModelPlot, names=names, pairs=self._pairs()), self._usual_panels())

    @property
    def _names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.names

    def _usual_panels(self) -> list[str]:
        """Two models have no table or map worth drawing, and one layer then needs no curve."""
        if len(self.names) == 2:
            return ["depth"]
        return ["depth", "table", "map"] if len(self.layers) > 1 else ["table", "map"]

    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of models once, or both ways for a metric that is not symmetric."""
        others = ~np.eye(len(self.names), dtype=bool)
        first, second = np.nonzero(np.triu(others) if self.settings["symmetric"] else others)
        return first, second

    def _by_layer(self) -> dict[str, Any]:
        """Columns with one row per layer."""
        first, second = self._pairs()
        columns = {
            "layer": list(self.layers),
            "raw": self.scores[:, first, second].mean(axis=1),
            "chance": self.chance_scores[:, first, second].mean(axis=1),
        }
        if self.intervals is not None and len(first) == 1:
            columns["low"], columns["high"] = self.intervals[:, 0, 1].T
        if self.conditions is not None:
            columns |= {column: getattr(self, name) for column, name in _TESTS.items()}
        return columns

    def _passing(self, pvalues: np.ndarray | None) -> list[str]:
        assert pvalues is not None
        return [name for name, pvalue in zip(self.layers, pvalues, strict=True) if pvalue <= self.alpha]

    def _verdict(self) -> str:
        return self._described() if self.conditions is None else self._tested()

    def _described(self) -> str:
        raw = self._by_layer()["raw"]
        closeness = -raw if self._lower_is_closer else raw
        most, least = int(np.nanargmax(closeness)), int(np.nanargmin(closeness))
        found = f"score {raw[most]:.3f}" + (" on average" if len(self.names) > 2 else "")
        if most != least:
            found = (
                f"agree most at {self.layers[most]!r} ({raw[most]:.3f}) and least at {self.layers[least]!r} "
                f"({raw[least]:.3f})"
            )
        return (
            f"the {len(self.names)} models {found}{self._beyond()}. With no conditions there is no test, so "
            "this does not show a difference beyond that between seeds"
        )

    def _tested(self) -> str:
        shifted, spread = self._passing(self.shift_pvalues), self._passing(self.spread_pvalues)

        def at(layers: list[str]) -> str:
            if len(self.layers) == 1:
                return ""
            return " at every layer" if len(layers) == len(self.layers) else f" at {listing(layers, 6)}"

        if not shifted and not spread:
            return (
                f"no evidence that the conditions differ by more than seeds do{self._beyond()}. That does "
                "not show them to be the same"
            )
        lead = f"the conditions differ by more than seeds do{self._beyond()}"
        if shifted and spread:
            found = (
                f"in position{at(shifted)}, and in spread{at(spread)}. Where the spread differs, the p-value "
                "of the shift in position is approximate"
            )
            if self.settings["noise_can_shift"]:
                found += f", and under {self.metric} noise alone can give a shift: check it with cka-unbiased"
        elif shifted:
            found = f"in position{at(shifted)}. No difference in spread was shown"
        else:
            found = f"in spread{at(spread)}: some are noisier. No difference in position was shown"
        if np.nanmin(np.array([self.shift_pvalues, self.spread_pvalues])) > self.alpha / 2:
            found += ". These are two tests, and neither would pass at half of alpha"
        return f"{lead}, {found}"

    def _lines(self) -> Lines:
        columns = self._by_layer()
        lines = [(name, self._layer_line(columns, place)) for place, name in enumerate(self.layers)]
        return shortened(lines, _MOST_LAYER_LINES, "layers are in the table") + self._method_lines()

    def _layer_line(self, columns: dict[str, Any], place: int) -> str:
        row = {name: values[place] for name, values in columns.items()}
        if np.isnan(row["raw"]):
            return "left out"
        text = f"{'raw' if len(self.names) == 2 else 'mean raw'} {row['raw']:.3f}"
        if "low" in row:
            text += f" ({self._percent} interval {row['low']:.3f} to {row['high']:.3f})"
        if self.conditions is None:
            return f"{text}, chance {row['chance']:z.3f}"
        for name in ("shift", "spread"):
            value, pvalue = row[name], row[f"{name}_pvalue"]
            text += f", {name} undefined" if np.isnan(value) else f", {name} {value:z.3f} (p = {pvalue:.3g})"
        return text

    def _method_lines(self) -> Lines:
        lines = [("models", f"{listing(self.names)}, on {self.n:,} rows"), *self._control_lines()]
        if self.conditions is not None:
            members = defaultdict(list)
            for name, label in zip(self.names, self.conditions, strict=True):
                members[label].append(name)
            sizes = " and ".join(
                f"{len(names)} of {label!r} ({listing(names)})" for label, names in members.items()
            )
            within = " within pairs" if self.settings["paired"] else ""
            draws = self._draws("labellings")
            lines.append(("conditions", f"{sizes}; {draws}{within}, with p adjusted over layers"))
        return lines

    def _draws(self, noun: str) -> str:
        count = self.settings["labellings"]
        return f"all {count:,} {noun}" if self.settings["all_labellings"] else f"{count - 1:,} permutations"
