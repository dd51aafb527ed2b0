"""Notes on the layers of each side."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations

from repscope._base import Aside, Fix, Note, listing
from repscope._data.rows.subject_names import look_like_subjects
from repscope._scoring import Findings, Side, Sides
from repscope.metrics import Metric

LEFT_OUT = ("constant-layer", "explained-layer", "undefined-layer")  # the codes of layers without a score
DOMINANT_SHARE = 0.5
_FEWEST_COLUMNS = 5  # of fewer, one often holds half of the variance by chance


def on_sides(
    sides: Sides, metric: Metric, findings: Findings, as_x: Collection[str] = ("x",)
) -> Iterator[Note]:
    """What reading the sides found, and what scoring did. `as_x` are the labels of those scored as x."""
    yield from sides.notes
    is_controlled = sides.options.controls.control is not None  # and so tested by CKA too
    for label, side in sides.items():
        yield from _on_layers(side)
        if is_controlled or not metric._ignores_column_scale("x" if label in as_x else "y"):
            yield from _on_dominant_columns(side)
        yield from _on_findings(side, metric, findings)


def said_once(notes: Iterable[Note], labels: Collection[str], what: str) -> list[Note]:
    """What is said of all these sides in the same words is said once, of "Every {what}"."""
    general = {note: note.renamed(f"Every {what}") if note.about in labels else note for note in notes}
    counts = Counter(general.values())
    return [merged if counts[merged] == len(labels) > 1 else note for note, merged in general.items()]


def on_subjects(sides: Sides) -> Iterator[Note]:
    for label, side in sides.items():
        if look_like_subjects(side.names):
            text = (
                f": its layers ({listing(side.names, 3)}) are named like subjects, and were compared as the "
                "layers of one model. For a result on the group, use compare_subjects (repscope subjects)."
            )
            yield Note("layers-look-like-subjects", text, label)


def on_twins(sides: Iterable[Side], consequence: str = "") -> Iterator[Note]:
    """Each side that repeats an earlier one."""
    repeats = set()
    for first, second in combinations(sides, 2):
        if second.label not in repeats and is_same_model(first, second):
            repeats.add(second.label)
            text = f"{first.label} and {second.label} are the same model: every layer compared is identical."
            yield Note("same-model", text + consequence, sides=(first.label, second.label))


def is_same_model(x: Side, y: Side) -> bool:
    """Whether both have the same layers, in any order."""
    return len(x.layers) == len(y.layers) and len(shared_places(x, y)) == len(x.layers)


def shared_places(x: Side, y: Side) -> list[int]:
    """The layers of x that y holds too."""
    by_range = defaultdict(list)
    for other in y.layers.values():
        by_range[other.columns.high.tobytes()].append(other)
    return [
        place
        for place, layer in x.layers.items()
        if any(map(layer.equals, by_range[layer.columns.high.tobytes()]))
    ]


def about(code: str, side: Side, places: Sequence[int], text: str, kind: type[Note] = Note) -> Note:
    """A note on some layers of one side."""
    names = [side.names[place] for place in places]
    layers = side.describe(places[0]).removeprefix(side.label)
    if len(places) > 1:
        layers = f", layers {listing(names, 6)}"
    return kind(code, f"{layers}: {text}", side.label, layers=names)


def _on_layers(side: Side) -> Iterator[Note]:
    given = side.given or side
    if constant := [place for place in range(len(side.names)) if place not in given.layers]:
        yield about("constant-layer", side, constant, "constant (every row is the same), so left out.")
    if explained := [place for place in given.layers if place not in side.layers]:
        yield about("explained-layer", side, explained, "the control explains it wholly, so left out.")
    if gaps := {
        place: layer.missing.sum() // 2 for place, layer in side.layers.items() if layer.missing is not None
    }:
        pairs = side.last.n * (side.last.n - 1) // 2
        text = f"up to {max(gaps.values()):,} of {pairs:,} pairs are missing, and are left out of its scores."
        yield about("missing-pairs", side, list(gaps), text, Aside)
    if dropped := [place for place, layer in side.layers.items() if layer.dropped]:
        column = side.layers[dropped[0]].dropped[0]
        text = f"a constant column (column {column}) is so large that it hides the others, so it is left out."
        yield about("huge-constant-column", side, dropped, text)


def _on_dominant_columns(side: Side) -> Iterator[Note]:
    scatters = {
        place: layer.columns.scatter
        for place, layer in side.layers.items()
        if layer.kind == "features" and layer.width >= _FEWEST_COLUMNS
    }
    shares = {place: scatter.max() / scatter.sum() for place, scatter in scatters.items()}
    if dominated := [place for place, share in shares.items() if share > DOMINANT_SHARE]:
        worst = max(dominated, key=lambda place: shares[place])
        yield about(
            "dominant-column",
            side,
            dominated,
            f"one dominant column holds over half of the variance (column {scatters[worst].argmax()} holds "
            f"{shares[worst]:.0%}), so results mostly reflect that column. Consider "
            f"{Fix(preprocess='platonic')} or {Fix(preprocess='zscore')}.",
        )


def _on_findings(side: Side, metric: Metric, findings: Findings) -> Iterator[Note]:
    """Layers that the metric has no value for, and the metric's own remarks."""
    reasons: dict[str, list[int]] = defaultdict(list)
    remarks: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    for slot, reason in findings.undefined.items():
        if slot.side == side.label:
            reasons[reason].append(slot.place)
    for (slot, code, text), amount in findings.remarks.items():
        if slot.side == side.label:
            remarks[code, text][slot.place] = amount
    for reason, places in sorted(reasons.items()):
        yield about("undefined-layer", side, sorted(places), f"left out, as {metric} is undefined: {reason}")
    for (code, text), amounts in sorted(remarks.items()):
        most = " (The largest figure is shown.)" if len(set(amounts.values())) > 1 else ""
        yield about(code, side, sorted(amounts), text.format(max(amounts.values())) + most)
