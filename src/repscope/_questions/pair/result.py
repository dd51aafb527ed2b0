"""The result of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import InputError, Note, fraction
from repscope._chance.calibration import Calibration, apply_rule
from repscope._questions.common.result import Answer
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

_ARRAYS = ("null", "scores", "chance_scores", "adjusted_pvalues")
_BY_CHANNEL = ("channel_scores", "channel_pvalues")  # arrays or None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Answer):
    """How alike two representations are, beside what shuffled pairing gives.

    The panels of `plot()` are "table", "less-chance" (the table less each pair's chance level), "depth" or
    "depth-y" (each layer of x, or of y, with its best partner), "diagonal" and "null". The whole figure is
    the table and the null.

    Attributes:
        metric: The metric with its parameters.
        raw: The aggregate of `scores`.
        chance: The mean of `null`.
        calibrated: 0 up to `threshold`, rising to 1 at the best possible score.
        pvalue: The share of pairings, the real one included, that score at least as well.
        threshold: The score that must be beaten for `pvalue <= alpha`.
        interval: `(low, high)` for `raw`, if one was asked for.
        best_layers: The names of the best layer pair.
        n: The number of rows that each score is computed on.
        alpha: The false-positive rate of `threshold` and `calibrated`.
        null: The aggregate under each permutation, shape (K,).
        layers: The layer names of x and of y, which label the three tables.
        scores: The raw score of each layer pair; NaN for a layer that was left out.
        chance_scores: The null mean of each layer pair.
        adjusted_pvalues: The family-wise p-value of each layer pair.
        notes: Every warning, as text.
        settings: How the result was made, as JSON values.
        channel_scores: For `predictivity`, the held-out score of each column of y in the best layer pair;
            NaN for a constant column. None for other metrics, and if y is a kernel.
        channel_pvalues: The p-value of each of those, family-wise over channels and layer pairs. It takes
            `pool=mean` or `pool=correlation`, and is otherwise None.
        sampling_error: If only some rows were `queries`, the standard error of `raw` as an estimate of
            what all rows would give. None otherwise.
    """

    raw: float
    chance: float
    calibrated: float
    pvalue: float
    threshold: float
    interval: tuple[float, float] | None
    best_layers: tuple[str, str]
    alpha: float
    null: np.ndarray
    layers: tuple[tuple[str, ...], tuple[str, ...]]
    scores: np.ndarray
    chance_scores: np.ndarray
    adjusted_pvalues: np.ndarray
    channel_scores: np.ndarray | None = None
    channel_pvalues: np.ndarray | None = None
    sampling_error: float | None = None
    _names: tuple[str, ...] = ("x", "y")  # for figures alone, and never stored

    def at(self, alpha: float) -> "Comparison":
        """The same comparison calibrated at another alpha, from the null that it keeps."""
        denominator = self.settings["denominator"]
        if 1 / denominator > fraction("alpha", alpha, 0.05):
            raise InputError(
                f"The smallest p-value of this comparison is 1/{denominator}, so nothing could pass "
                f"alpha={alpha:g}. Compare again with more permutations."
            )
        calibration = self._calibration(self.raw, self.null, alpha)
        calibration = at_least(calibration, self.settings.get("pvalue_beyond", 0.0), alpha)
        return replace(self, alpha=alpha, calibrated=calibration.calibrated, threshold=calibration.threshold)

    def _calibration(self, raw: float, null: np.ndarray, alpha: float) -> Calibration:
        """Of any score against any null, by this comparison's rule."""
        rule = {key: self.settings[key] for key in ("bound", "lower_is_closer", "tolerance", "denominator")}
        return apply_rule(raw, null, alpha, **rule)

    def to_frame(self) -> "DataFrame":
        """One row per layer pair, with NaN for those that were left out.

        Any `sampling_error` is that of `raw`, which is the aggregate.
        """
        names_x, names_y = self.layers
        of_queries = {} if self.sampling_error is None else {"sampling_error": self.sampling_error}
        return self._frame(
            {
                "layer_x": [name for name in names_x for _ in names_y],
                "layer_y": list(names_y) * len(names_x),
                "raw": self.scores.flatten(),
                "chance": self.chance_scores.flatten(),
                "adjusted_pvalue": self.adjusted_pvalues.flatten(),
                **of_queries,
            }
        )

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.pair.figure import PairPlot, layout

        is_drawn = self.settings.get("null") == "moments"
        return layout(
            self._plotted(PairPlot, names=names, aggregate=self.settings["aggregate"], is_drawn=is_drawn)
        )

    def _best_first(self) -> np.ndarray:
        scores = self.scores.flatten()
        return np.argsort(scores if self._lower_is_closer else -scores, kind="stable")

    def _verdict(self) -> str:
        if self.pvalue > self.alpha:
            return (
                f"not significant: no evidence of more agreement than shuffled pairing gives{self._beyond()}"
            )
        relation = "closer than" if self._lower_is_closer else "above"
        return f"{relation} shuffled pairing{self._beyond()}"

    def _lowest_of_namesakes(self) -> Lines:
        """Where the sides are two states of one model, the best pair alone hides what changed."""
        names, others = self.layers
        if set(names) != set(others):
            return []
        scores = self.scores[np.arange(len(names)), [others.index(name) for name in names]]
        if np.isnan(scores).all():
            return []
        place = int((np.nanargmax if self._lower_is_closer else np.nanargmin)(scores))
        return [("least alike", f"{names[place]} with its namesake, {scores[place]:.5f}")]

    def _lines(self) -> Lines:
        raw, count = f"{self.raw:.5f}", self.settings["denominator"]
        if self.scores.size > 1 or self.settings["aggregate"] == "max-adjusted":
            raw += (
                f"  ({self.settings['aggregate']} over {' x '.join(map(str, self.scores.shape))} layer pairs)"
            )
        least = ", the smallest possible" if round(self.pvalue * count) == 1 else ""
        if self.pvalue > self._calibration(self.raw, self.null, self.alpha).pvalue:
            least += "; from the test beyond the control"
        if self.settings.get("approximate"):
            least += "; approximate"
        lines = [("raw", raw)]
        if self.sampling_error is not None:
            queries = f"{self.settings['queries']:,} queries"
            lines.append(
                ("sampling error", f"{self.sampling_error:.5f}  (one standard error, from {queries})")
            )
        if self.interval is not None:
            lines.append((f"{self._percent} interval", "{:.5f} to {:.5f}".format(*self.interval)))
        lines += [
            ("chance", f"{self.chance:.5f}  (threshold {self.threshold:.5f} at alpha {self.alpha:g})"),
            ("calibrated", f"{self.calibrated:.5f}"),
            ("p", f"{self.pvalue:.3g}  ({round(self.pvalue * count)}/{count}{least})"),
        ]
        if "neighbours" in self.settings:
            lines.append(("neighbours", f"{self.settings['neighbours']:,} for each row"))
        if self.channel_pvalues is not None and (tested := int(np.sum(~np.isnan(self.channel_pvalues)))):
            passing = int(np.sum(self.channel_pvalues <= self.alpha))
            where = " for the best layers" if self.scores.size > 1 else ""
            lines.append(("channels", f"{passing:,} of {tested:,} pass{where}, by `channel_pvalues`"))
        if self.scores.size > 1:
            lines.append(("best layers", " with ".join(self.best_layers)))
            lines += self._lowest_of_namesakes()
        return [*lines, *self._control_lines(), ("null", f"{self.settings['design']}, on {self.n:,} rows")]


def at_least(calibration: Calibration, floor: float, alpha: float) -> Calibration:
    """With the larger of its own p-value and that of another test, which must pass too."""
    calibrated = calibration.calibrated if floor <= alpha else 0.0
    return replace(calibration, calibrated=calibrated, pvalue=max(calibration.pvalue, floor))


def comparison_from_dict(values: Mapping[str, Any]) -> Comparison:
    """The inverse of `Comparison.to_dict`."""
    # Results that were stored before these fields existed lack them.
    values = {**dict.fromkeys([*_BY_CHANNEL, "sampling_error"]), **values}
    parts = {field.name: values[field.name] for field in fields(Comparison) if field.name != "_names"}
    parts |= {name: np.array(parts[name], dtype=np.float64) for name in _ARRAYS}
    parts |= {name: np.array(parts[name], np.float64) for name in _BY_CHANNEL if parts[name] is not None}
    parts |= {name: tuple(parts[name]) for name in ("interval", "best_layers") if parts[name] is not None}
    codes = values.get("note_codes", ["given"] * len(parts["notes"]))
    parts["notes"] = tuple(Note(code, text) for code, text in zip(codes, parts["notes"], strict=True))
    parts["layers"] = tuple(map(tuple, parts["layers"]))
    return Comparison(**parts)
