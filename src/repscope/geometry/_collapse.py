"""Neural collapse (Papyan, Han and Donoho 2020), set against shuffled labels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import Aside, InputError, Note, Undefined, Withheld
from repscope._base.progress import progress_bar
from repscope._chance.calibration import pvalue
from repscope._chance.designs import Design
from repscope._chance.streams import Streams
from repscope._compute import memory
from repscope._compute.pool import parallel_map, thread_count
from repscope._data import as_features
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result
from repscope._show.text import figure
from repscope.geometry._classes import Classes
from repscope.geometry._cloud import Cloud
from repscope.geometry._collapse_scores import NAMES, Classifier, Relabelled, observe
from repscope.geometry._dependence import label_units
from repscope.geometry._layers import one_or_all
from repscope.geometry._matrices import read_matrix, read_vector
from repscope.geometry._sampling import ALPHA, held_out_mask, label_shuffles, split_rows

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

TIGHT = 0.2  # the NC1 and CDNV under which classes are called collapsed
COLLAPSED = "classes have collapsed"


def finding(result: "Collapse", p: float) -> str:
    """A verdict in a few words, given the p-value of CDNV: the one measure that width cannot make small."""
    if math.isnan(p):
        return "not tested against shuffled labels"
    if p > ALPHA:
        return "classes no tighter than chance"
    return COLLAPSED if result.collapsed else "classes differ but stay spread out"


@dataclass(frozen=True, eq=False, repr=False)
class Collapse(Drawn, Result):
    """The measures of neural collapse. For all five, 0 is complete collapse.

    `plot()` has a panel for each measure, such as "nc1", beside its values under shuffled labels.

    Attributes:
        nc1: Variance within classes, relative to that between their means, along the means' span.
        nc2: The distance of the centred means from a regular simplex. `nc2_floor` is the least that
            this many columns allow; `norm_spread` and `angle_error` are its two symptoms.
        nc3: The distance of the classifier's weights from the centred means. NaN without weights.
        nc4: The share of rows where the classifier and the nearest mean disagree. NaN without weights.
        cdnv: Variance within two classes over twice their means' squared distance, averaged over pairs.
        pvalues, chance, null: By those five names, the p-value under shuffled labels, the median
            under them, and every shuffled value. NaN or empty where there is no test.
        accuracy: That of the nearest class mean, on the rows that gave the means.
        held_out_accuracy: The same with the means taken from the other half of the rows.
        chance_accuracy: The share of the commonest class.
        structured: Whether CDNV beats shuffled labels at 0.05. None without permutations.
        collapsed: Whether it does, and NC1 and CDNV are both under 0.2. None without permutations.
        classes, counts: The labels, in the order of the rows of `weights`, and the rows of each.
        unseen: The same measures on the rows marked `held_out`, or None.
    """

    nc1: float
    nc2: float
    nc3: float
    nc4: float
    cdnv: float
    pvalues: dict[str, float]
    chance: dict[str, float]
    null: dict[str, np.ndarray]
    nc2_floor: float
    norm_spread: float
    angle_error: float
    accuracy: float
    held_out_accuracy: float
    chance_accuracy: float
    structured: bool | None
    collapsed: bool | None
    classes: tuple[str, ...]
    counts: np.ndarray
    unseen: "Collapse | None" = None

    def _measured(self) -> dict[str, float]:
        return {name: value for name in NAMES if not math.isnan(value := getattr(self, name))}

    def _verdict(self) -> str:
        parts = []
        for name, value in self._measured().items():
            parts.append(f"{name.upper()} {figure(value)}")
            if self.structured is not None:
                parts[-1] += f" (shuffled {figure(self.chance[name])}, p = {figure(self.pvalues[name])})"
        text = (
            f"{finding(self, self.pvalues['cdnv']).capitalize()}. {', '.join(parts)}. "
            "Cross-validated, the nearest mean is right on "
            f"{self.held_out_accuracy:.0%} of rows, against {self.chance_accuracy:.0%} by guessing."
        )
        return text if self.unseen is None else f"{text}\nOn unseen rows: {self.unseen._verdict()}"

    def to_frame(self) -> "DataFrame":
        """One row per measure; and one more for each on the `unseen` rows, if some were held out."""
        parts = [self] if self.unseen is None else [self, self.unseen]
        rows = [(part, name) for part in parts for name in NAMES]
        return frame(
            {
                "measure": [name for _, name in rows],
                "unseen": [part is not self for part, _ in rows],
                "value": [getattr(part, name) for part, name in rows],
                "chance": [part.chance[name] for part, name in rows],
                "pvalue": [part.pvalues[name] for part, name in rows],
            }
        )

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.geometry._figures import collapse_layout

        return collapse_layout(self._measured(), self.null, self.pvalues)


def collapse(
    x: Any,
    labels: Any,
    weights: Any = None,
    bias: Any = None,
    *,
    permutations: int = 200,
    groups: Any = None,
    shuffle: str | None = None,
    held_out: Any = None,
    rng: Any = 0,
) -> Any:
    """Measure neural collapse: a `Collapse`, or a dict of them for several layers.

    Your classifier cannot be trained again on shuffled labels, so the null of NC3 and NC4 refits a
    ridge classifier. The p-value is that of the worse of your classifier and the ridge one.

    Args:
        x: An (n, d) array, a Euclidean `RDM` or a `Kernel`; a list or dict of them, or `Features`.
        labels: One class per row.
        weights, bias: The classifier on top of x, with one row per class in sorted order of label.
        permutations: Shuffles of the labels; 0 for no test.
        groups, shuffle: For rows that come in groups: one group per row, and whether labels move
            "within" groups, or "between" them with whole groups, or "both". Stored groups and repeated
            items move whole, unless shuffle is "free".
        held_out: True for each row that the network was not trained on. These are measured apart,
            as `unseen`: a network can collapse its training rows by memorising them.
        rng: An int, a Generator, or None.
    """
    features, streams = as_features(x, "x"), Streams.of(rng)
    classes, classifier = Classes.read(labels, features), None
    if weights is not None or bias is not None:
        classifier = _classifier(weights, bias, len(classes.names), [*features.stored.values()])
    units = label_units(features, classes.codes, groups, shuffle)
    if held_out is None:
        design = label_shuffles(classes.codes, permutations, units, streams)
        return one_or_all(features, lambda layer: measure_collapse(layer, classes, design, classifier))

    mask, sides = held_out_mask(held_out, features.n), []
    for what, rows in {"The training side": ~mask, "The held-out side": mask}.items():
        own = Classes.of(classes.codes[rows], classes.names, what)
        sides.append((rows, own, label_shuffles(own.codes, permutations, units.among(rows), streams)))

    def measure(layer: Cloud) -> Collapse:
        seen, unseen = (
            measure_collapse(layer.of(layer.values[rows]), own, design, classifier)
            for rows, own, design in sides
        )
        notes = seen.notes
        if seen.collapsed and not unseen.collapsed and unseen.cdnv > 2 * seen.cdnv:
            text = "The training rows collapse and the held-out rows do not, so this does not generalise."
            notes += (Note("collapse-memorised", text),)
        return replace(seen, unseen=unseen, notes=notes)

    return one_or_all(features, measure)


def _classifier(weights: Any, bias: Any, count: int, layers: list[Any]) -> Classifier:
    if weights is None:
        raise InputError("bias was given without weights. Pass the classifier's weights too.")
    if len(layers) > 1:
        raise InputError(f"x has {len(layers)} layers, but a classifier reads one. Pass only that layer.")
    if layers[0].kind != "features":
        raise InputError(
            f"weights read the columns of x, but x is a precomputed {layers[0].kind} matrix, which has none. "
            "Pass the features, or leave out the weights."
        )
    matrix, shape = read_matrix(weights, "weights")[0], (count, layers[0].shape[1])
    if matrix.shape != shape and (count, *matrix.shape) != (2, 1, shape[1]):
        hint = " Pass weights.T." if matrix.shape[::-1] == shape else ""
        raise InputError(
            f"weights has shape {matrix.shape}, but must be {shape}: one row for each class that occurs in "
            f"labels, in sorted order.{hint}"
        )
    if not matrix.any():
        raise InputError("weights is all zeros, so it has no direction to compare with the class means.")
    offsets = (
        np.zeros(len(matrix)) if bias is None else read_vector(bias, "bias", len(matrix), "row of weights")
    )
    if len(matrix) == 1:  # one logit for two classes, as scikit-learn stores it
        return Classifier(np.vstack([-matrix, matrix]) / 2, np.append(-offsets, offsets) / 2)
    return Classifier(matrix, offsets)


def measure_collapse(
    layer: Cloud, classes: Classes, design: Design, classifier: Classifier | None = None
) -> Collapse:
    count = len(classes.counts)
    memory.require(64 * count * (count + layer.d), f"Measuring {count:,} classes", "Use fewer classes.")
    halves = split_rows(classes.codes, design.groups, design.streams)
    found = observe(layer, classes, halves, classifier)
    pvalues, chance = dict.fromkeys(NAMES, math.nan), dict.fromkeys(NAMES, math.nan)
    null, structured = dict.fromkeys(NAMES, np.empty(0)), None
    if design.draws:
        shuffled = _null(layer, classes, design, refit=classifier is not None)
        for name, scores in zip(NAMES, shuffled.T, strict=True):
            if not math.isnan(found[name]):
                # No better than the refitted classifier's value, so that the test keeps its level.
                observed = max(found[name], scores[0]) if name in ("nc3", "nc4") else scores[0]
                tolerance = 1e-9 * (1 + min(observed, 1e300))
                pvalues[name] = float(pvalue(-observed, -scores[1:], tolerance))
                null[name], chance[name] = scores[1:], float(np.median(scores[1:]))
        structured = pvalues["cdnv"] <= ALPHA
    floor = math.sqrt(2 - 2 * math.sqrt(min(1, layer.d / (count - 1))))
    return Collapse(
        pvalues=pvalues,
        chance=chance,
        null=null,
        nc2_floor=floor,
        chance_accuracy=float(classes.counts.max() / layer.n),
        structured=structured,
        collapsed=structured and found["cdnv"] < TIGHT and found["nc1"] < TIGHT,
        classes=tuple(map(str, classes.names)),
        counts=classes.counts,
        notes=(*design.notes(), *_notes(layer, classes, found, floor)),
        **found,  # type: ignore[arg-type]
    )


def _null(layer: Cloud, classes: Classes, design: Design, refit: bool) -> np.ndarray:
    """The scores of the real labels and then of each shuffle, all through the same arithmetic."""
    relabelled = Relabelled(layer, classes, refit)
    with progress_bar("Shuffling labels", design.draws + 1) as advance:

        def score(orders: np.ndarray) -> np.ndarray:
            advance(len(orders))
            return relabelled.scores(classes.codes[orders])

        batches, scores = design.orders.batches(relabelled.batch), []
        while some := list(islice(batches, 2 * thread_count())):
            scores += parallel_map(score, some, small=layer.n * layer.d < 2**14)
        return np.concatenate(scores)


def _notes(layer: Cloud, classes: Classes, found: dict[str, float], floor: float) -> Iterator[Note]:
    counts = classes.counts
    if math.isnan(found["nc1"]):
        cause = "All classes have the same mean, so NC1 to NC4 are undefined and CDNV is infinite."
        yield Undefined("nc1", cause)
    elif math.isinf(found["cdnv"]):
        yield Note("equal-class-means", "Two classes have the same mean, so CDNV is infinite.")
    if math.isnan(found["angle_error"]) and not math.isnan(found["nc1"]):
        yield Withheld(
            "angle_error", "angle_error is undefined: one class mean lies at the centre of them all."
        )
    if not classes.balanced:
        text = (
            f"The classes are imbalanced, with {counts.min():,} to {counts.max():,} rows. Each counts "
            "equally here, but the theory of collapse assumes balance."
        )
        is_marked = counts.max() > 1.2 * counts.min()
        yield Note("imbalanced-classes", text) if is_marked else Aside("nearly-balanced-classes", text)
    if floor > 0:
        text = f"{len(counts)} means cannot form a simplex in {layer.d} dimensions"
        yield Note("no-room-for-simplex", f"{text}, so NC2 is at least {floor:.3g}.", floor=floor)
    # Points from an RDM or a kernel span n - 1 dimensions at most, however wide their features were.
    if layer.d >= (layer.n if layer.pairs is None else layer.n - 1):
        text = "With no more rows than columns even noise has a small NC1 and NC2, so the test is of CDNV."
        yield Note("noise-collapses-when-wide", text)
    if len(counts) == 2:
        yield Aside("two-classes", "With two classes NC2 is always 0.")
    if math.isnan(found["nc3"]):
        yield Withheld("nc3", "NC3 and NC4 need the classifier's weights.")
