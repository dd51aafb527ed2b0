"""Where rows are grouped, repeated or in order, partners rank well even in unrelated features."""

from collections.abc import Mapping

import numpy as np

from repscope._base import AmbiguousInput, Fix, Note
from repscope._base.progress import step
from repscope._chance.aggregates import Aggregate
from repscope._chance.calibration import draws_needed
from repscope._data.features import Features, with_layers
from repscope._scoring import Options, diagnosis, prepare, score
from repscope.metrics import Metric

_RANKS = "An item is ranked among all rows, so related rows make partners stand out."


def stand_out(ranks: np.ndarray, alpha: float) -> bool:
    """Whether more partners are among the best rows than independent items would put there."""
    from scipy.special import bdtrc

    n, best = len(ranks), max(1, int(alpha * len(ranks)))
    return bool(bdtrc(np.count_nonzero(ranks <= best) - 1, n, best / n) <= alpha)


def on_related_rows(
    given: Mapping[str, Features], names: tuple[str, str], metric: Metric, options: Options
) -> list[Note]:
    """Refuse where `compare` would refuse these two layers, or under its design would find no agreement."""
    pair = {
        label: with_layers(side, {name: side.stored[name]})
        for (label, side), name in zip(given.items(), names, strict=True)
    }
    alpha, if_free = options.chance.alpha, {"independent items": Fix(shuffle="free")}
    try:
        sides = prepare(pair, [metric], options.changed(permutations=draws_needed(alpha)), keep=())
        notes = diagnosis.on_agreement(sides, [(sides["x"].last, sides["y"].last)])
    except AmbiguousInput as error:
        raise AmbiguousInput(f"{error.found} {_RANKS}", if_free) from None
    if sides.groups is None and not any(note.code == "repeats-left-out" for note in sides.notes):
        return notes
    with step(0):
        totals = Aggregate("max").totals(score(metric, sides["x"], sides["y"], sides.design).tables)
    if totals.calibration(alpha, sides.design.denominator).pvalue > alpha:
        found = "The rows repeat, or come in stored groups, and x and y agree no more than that explains."
        raise AmbiguousInput(f"{found} {_RANKS}", if_free)
    return notes
