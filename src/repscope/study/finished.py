"""A finished study: its models, each pair's comparison, and what follows from all of them together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from scipy.stats import false_discovery_control

from repscope._compare.result import Comparison
from repscope._errors import InputError, Note, fraction
from repscope._files import PathLike
from repscope.inference.calibration import draws_needed
from repscope.study.store import DamagedError, Store


class Cell(NamedTuple):
    """Where one result belongs."""

    left: str
    right: str
    metric: str
    aggregate: str


@dataclass(frozen=True)
class Model:
    """`layers` (name to width) is empty, and `n` is None, for a model that could not be read."""

    side: str
    name: str
    family: str | None
    untrained: bool
    checkpoint: bool
    numbers: dict[str, float]
    n: int | None
    layers: dict[str, int]
    provenance: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Finished:
    """Every cell is in `results` or in `failures`. With no right models, both of a pair are left ones."""

    title: str
    alpha: float
    consecutive: bool
    models: list[Model]
    pairs: list[tuple[str, str]]
    metrics: list[str]
    aggregates: list[str]
    results: dict[Cell, Comparison]
    failures: dict[Cell, str]

    @property
    def views(self) -> list[tuple[str, str]]:
        """Each metric with each aggregate."""
        return [(metric, aggregate) for metric in self.metrics for aggregate in self.aggregates]

    def label(self, metric: str, aggregate: str) -> str:
        return metric if len(self.aggregates) == 1 else f"{metric} ({aggregate})"

    def side(self, side: str) -> dict[str, Model]:
        return {model.name: model for model in self.models if model.side == side}

    def control_pairs(self) -> set[tuple[str, str]]:
        """The pairs with an untrained model."""
        left, right = self.side("left"), self.side("right") or self.side("left")
        return {(a, b) for a, b in self.pairs if left[a].untrained or right[b].untrained}

    def cells(self) -> Iterator[Cell]:
        return (Cell(*pair, *view) for pair in self.pairs for view in self.views)

    def of(self, metric: str, aggregate: str) -> dict[Cell, Comparison]:
        """The results of one view, in the order of the pairs."""
        cells = (Cell(*pair, metric, aggregate) for pair in self.pairs)
        return {cell: self.results[cell] for cell in cells if cell in self.results}

    def at(self, alpha: float) -> "Finished":
        """The same study at another alpha, from the stored nulls."""
        alpha, results, failures = fraction("alpha", alpha, 0.05), {}, dict(self.failures)
        for cell, result in self.results.items():
            try:
                results[cell] = result.at(alpha)
            except InputError as error:
                failures[cell] = str(error)
        return replace(self, alpha=alpha, results=results, failures=failures)

    @cached_property
    def qvalues(self) -> dict[Cell, float]:
        """Benjamini–Hochberg over the pairs of each metric and aggregate."""
        found: dict[Cell, float] = {}
        for view in self.views:
            if results := self.of(*view):
                adjusted = false_discovery_control([result.pvalue for result in results.values()])
                found |= zip(results, adjusted.tolist(), strict=True)
        return found

    def passes(self, cell: Cell) -> bool:
        # A q-value is a product, and one that equals alpha may have been rounded up.
        return self.qvalues[cell] <= self.alpha * (1 + 1e-12)

    def notes(self) -> list[str]:
        """What concerns the study as a whole."""
        limited = [
            cell
            for cell, result in self.results.items()
            if round(result.pvalue * result.settings["denominator"]) == 1 and not self.passes(cell)
        ]
        if not limited:
            return []
        settings, count = self.results[limited[0]].settings, len(self.pairs)
        needed = draws_needed(self.alpha / count)
        fix = f"Use permutations = {needed}, with which one pair can pass alone."
        if settings["exact"] or settings["shuffle"] == "shift":
            fix = f"One pair alone needs a p-value of 1/{needed + 1:,}, which takes a larger design."
        labels = ", ".join(dict.fromkeys(self.label(*cell[2:]) for cell in limited))
        return [
            f"The permutations limit the q-values of {labels}: a pair has the smallest possible p-value, "
            f"1/{settings['denominator']:,}, and still misses q ≤ {self.alpha:g} among {count:,} pairs. {fix}"
        ]

    def pair_notes(self) -> dict[str, list[Cell]]:
        """Each note of a result once, with the cells that have it."""
        return _gathered({cell: result.notes for cell, result in self.results.items()})

    def problems(self) -> dict[str, list[Cell]]:
        """Each reason for a failure once, with the cells that it stopped."""
        return _gathered({cell: (self.failures[cell],) for cell in self.cells() if cell in self.failures})

    def where(self, cells: list[Cell]) -> str:
        """Some cells in a few words."""
        pairs = list(dict.fromkeys((cell.left, cell.right) for cell in cells))
        metrics = list(dict.fromkeys(cell.metric for cell in cells))
        named = ", ".join(f"{left} with {right}" for left, right in pairs[:3])
        more = f" and {len(pairs) - 3:,} more pairs" if len(pairs) > 3 else ""
        which = "" if len(metrics) == len(self.metrics) else f"; {', '.join(metrics)}"
        return ("all pairs" if len(pairs) == len(self.pairs) > 1 else named + more) + which


def _gathered(texts: Mapping[Cell, tuple[str, ...]]) -> dict[str, list[Cell]]:
    gathered = defaultdict(list)
    for cell, found in texts.items():
        for text in found:
            if isinstance(text, Note):  # about one model, which a comparison knows only as x or y
                text = (cell.left if text.side == "x" else cell.right) + text.removeprefix(text.side)
            gathered[text].append(cell)
    return dict(gathered)


def open_study(folder: PathLike) -> Finished:
    """The study that last finished in this folder. Needs neither its file nor its features."""
    store = Store(folder)
    values = store.manifest()
    try:
        rows = {Cell(*(row[name] for name in Cell._fields)): row for row in values["cells"]}
        return Finished(
            values["title"],
            values["alpha"],
            values["consecutive"],
            [Model(**model) for model in values["models"]],
            list(dict.fromkeys((cell.left, cell.right) for cell in rows)),
            list(dict.fromkeys(cell.metric for cell in rows)),
            list(dict.fromkeys(cell.aggregate for cell in rows)),
            {cell: store.get(row["key"]) for cell, row in rows.items() if "key" in row},
            {cell: row["error"] for cell, row in rows.items() if "key" not in row},
        ).at(values["alpha"])
    except (KeyError, TypeError):
        raise DamagedError(f"The manifest of {store.folder} is damaged. Run the study again.") from None
