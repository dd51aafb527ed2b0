"""A finished study: its models, each pair's comparison, and what follows from all of them together."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from scipy.stats import false_discovery_control

from repscope import metrics as all_metrics
from repscope._base import InputError, Note, fraction
from repscope._base.files import PathLike, will_read
from repscope._chance.calibration import draws_needed
from repscope._questions.pair.result import Comparison
from repscope.study._store import DamagedError, StudyStore


def is_directed(metric: Any, aggregate: Any) -> bool:
    """Whether it may matter which model is x."""
    with suppress(InputError):  # the name of a user's own metric, of which nothing is known
        if not all_metrics.get(metric).symmetric:
            return True
    return callable(aggregate) or aggregate in ("row-max", "column-max")


class View(NamedTuple):
    """One way to score every pair. `rows` is the size of the samples, or None for all rows."""

    metric: str
    aggregate: str
    rows: int | None = None


class PairView(NamedTuple):
    """Where one result belongs: a pair, and then a view."""

    left: str
    right: str
    metric: str
    aggregate: str
    rows: int | None = None

    @property
    def view(self) -> View:
        return View(self.metric, self.aggregate, self.rows)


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
    untrained_control: str | None = None


@dataclass(frozen=True, eq=False)
class Finished:
    """With no right models, both of a pair are left ones, and only a directed view has it in both orders."""

    title: str
    alpha: float
    consecutive: bool
    models: list[Model]
    pairs: list[tuple[str, str]]
    metrics: list[str]
    aggregates: list[str]
    sizes: list[int | None]
    results: dict[PairView, Comparison]
    failures: dict[PairView, str]

    @property
    def views(self) -> list[View]:
        """Each metric with each aggregate, at each size."""
        return [View(*view) for view in product(self.metrics, self.aggregates, self.sizes)]

    @property
    def is_sampled(self) -> bool:
        return self.sizes != [None]

    def label(self, view: View) -> str:
        aggregate = f" ({view.aggregate})" if len(self.aggregates) > 1 else ""
        rows = "" if view.rows is None else f" at {view.rows:,} rows"
        return view.metric + aggregate + rows

    def side(self, side: str) -> dict[str, Model]:
        return {model.name: model for model in self.models if model.side == side}

    def paired(self, side: str) -> dict[str, Model]:
        """The models that can stand on this side of a pair."""
        return self.side(side) or self.side("left")

    def control_pairs(self) -> set[tuple[str, str]]:
        """The pairs with an untrained model."""
        left, right = self.paired("left"), self.paired("right")
        return {(a, b) for a, b in self.pairs if left[a].untrained or right[b].untrained}

    def with_untrained(self, cell: PairView, side: str) -> Comparison | None:
        """The result in which the model on this side of a cell gives way to its untrained control."""
        control = self.paired(side)[getattr(cell, side)].untrained_control
        if control is None:
            return None
        left, right = (control, cell.right) if side == "left" else (cell.left, control)
        return self.result(left, right, cell.view)

    def result(self, left: str, right: str, view: View) -> Comparison | None:
        """With these as x and y, or the other way round where that is the same."""
        cell = PairView(left, right, *view)
        if cell in self.results or cell in self.failures or self.side("right") or is_directed(*view[:2]):
            return self.results.get(cell)
        return self.results.get(PairView(right, left, *view))

    def cells(self) -> list[PairView]:
        cells = (PairView(left, right, *view) for left, right in self.pairs for view in self.views)
        return [cell for cell in cells if cell in self.results or cell in self.failures]

    def of(self, view: View) -> dict[PairView, Comparison]:
        """The results of one view, in the order of the pairs."""
        cells = (PairView(left, right, *view) for left, right in self.pairs)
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

    def adjusted_together(self) -> Iterator[list[PairView]]:
        """In each view, the pairs of trained models, and apart from them the pairs with a control."""
        controls = self.control_pairs()
        for view, is_control in product(self.views, (False, True)):
            if cells := [cell for cell in self.of(view) if (cell[:2] in controls) == is_control]:
                yield cells

    @cached_property
    def qvalues(self) -> dict[PairView, float]:
        """By Benjamini and Hochberg."""
        found: dict[PairView, float] = {}
        for cells in self.adjusted_together():
            adjusted = false_discovery_control([self.results[cell].pvalue for cell in cells])
            found |= zip(cells, adjusted.tolist(), strict=True)
        return found

    def passes(self, cell: PairView) -> bool:
        # A q-value is a product, and one that equals alpha may have been rounded up.
        return self.qvalues[cell] <= self.alpha * (1 + 1e-12)

    def notes(self) -> list[Note]:
        """What concerns the study as a whole."""
        least = [cell for cell, r in self.results.items() if round(r.pvalue * r.settings["denominator"]) == 1]
        limited = [cell for cell in least if not self.passes(cell)]
        if not limited:
            return []
        settings = self.results[limited[0]].settings
        count = max(len(cells) for cells in self.adjusted_together() if set(cells).intersection(limited))
        needed = draws_needed(self.alpha / count)
        fix = f"Use permutations = {needed}, with which one pair can pass alone."
        if settings["exact"] or settings["shuffle"] == "shift":
            fix = f"One pair alone needs a p-value of 1/{needed + 1:,}, which takes a larger design."
        labels = ", ".join(dict.fromkeys(self.label(cell.view) for cell in limited))
        text = (
            f"The permutations limit the q-values of {labels}: a pair has the smallest possible p-value, "
            f"1/{settings['denominator']:,}, and still misses q ≤ {self.alpha:g} among {count:,} pairs. {fix}"
        )
        return [Note("qvalues-limited", text)]

    def pair_notes(self) -> dict[Note, list[PairView]]:
        """Each note of a result once, under its model's name, with the cells that have it."""
        gathered: dict[Note, list[PairView]] = {}
        for cell, result in self.results.items():
            names = {"x": cell.left, "y": cell.right}
            for note in result.notes:
                named = note.renamed(names[note.about]) if note.about in names else note
                gathered.setdefault(named, []).append(cell)
        return gathered

    def problems(self) -> dict[str, list[PairView]]:
        """Each reason for a failure once, with the cells that it stopped."""
        gathered: dict[str, list[PairView]] = {}
        for cell in self.cells():
            if cell in self.failures:
                gathered.setdefault(self.failures[cell], []).append(cell)
        return gathered

    def where(self, cells: list[PairView]) -> str:
        """Some cells in a few words."""
        pairs = list(dict.fromkeys((cell.left, cell.right) for cell in cells))
        metrics = list(dict.fromkeys(cell.metric for cell in cells))
        named = ", ".join(f"{left} with {right}" for left, right in pairs[:3])
        more = f" and {len(pairs) - 3:,} more pairs" if len(pairs) > 3 else ""
        which = "" if len(metrics) == len(self.metrics) else f"; {', '.join(metrics)}"
        sizes = [f"{size:,}" for size in self.sizes if size and any(cell.rows == size for cell in cells)]
        if 0 < len(sizes) < len(self.sizes):
            which += f"; at {' and '.join(sizes)} rows"
        return ("all pairs" if len(pairs) == len(self.pairs) > 1 else named + more) + which


def open_study(folder: PathLike) -> Finished:
    """The study that last finished in this folder. Needs neither its file nor its features."""
    store = StudyStore(folder)
    for place in store.places():
        will_read(place)
    values = store.manifest()
    try:
        rows = {
            PairView(**{key: row[key] for key in PairView._fields if key in row}): row
            for row in values["cells"]
        }
        return Finished(
            title=values["title"],
            alpha=values["alpha"],
            consecutive=values["consecutive"],
            models=[Model(**model) for model in values["models"]],
            pairs=list(dict.fromkeys((cell.left, cell.right) for cell in rows)),
            metrics=list(dict.fromkeys(cell.metric for cell in rows)),
            aggregates=list(dict.fromkeys(cell.aggregate for cell in rows)),
            sizes=list(dict.fromkeys(cell.rows for cell in rows)),
            results={cell: store.get(row["key"]) for cell, row in rows.items() if "key" in row},
            failures={cell: row["error"] for cell, row in rows.items() if "key" not in row},
        ).at(values["alpha"])
    except (KeyError, TypeError):
        raise DamagedError(f"The manifest of {store.folder} is damaged. Run the study again.") from None
