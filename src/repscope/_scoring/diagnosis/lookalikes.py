"""Do the sides still agree through a control that was removed?

Removal is exact only for a linear effect on Gaussian rows. So each row of x is also paired with the y of a
lookalike, which is another row with nearly the same control. That keeps whatever the control still carries,
and nothing else. If nothing is left of it, lookalikes score what any shuffled pairing does.
"""

from collections.abc import Iterator

import numpy as np

from repscope._base import Note
from repscope._base.progress import step
from repscope._chance.designs import Design
from repscope._chance.orders import Exchanges, Orders, numbered
from repscope._scoring import Scores, Sides, score

_DRAWS = 24  # of lookalikes, and as many shuffled
_CELL_ROWS = 4  # at the least, and under twice as many
_MOST_ROWS = 4_000
_NOTABLE_DEVIATIONS = 0.75  # of the shuffled scores: an excess that would raise 5% of false positives to 19%
_NOTABLE_SHARE = 0.2  # of the true pairing's excess over chance


def on_lookalikes(scores: Scores, cell: tuple[int, int], sides: Sides) -> Iterator[Note]:
    """A note if, for this layer pair, lookalikes give a notable part of what the true pairing gives."""
    if sides.control.basis is None:
        return
    design = _design(scores, sides.control.basis)
    x, y = scores.x.only([scores.places_x[cell[0]]]), scores.y.only([scores.places_y[cell[1]]])
    with step(0):
        found = score(scores.metric, x, y, design, may_be_empty=True)
    if found.is_empty:  # on a sample of the rows
        return
    tables = found.tables
    (paired,), alike, shuffled = np.split(tables.scores[:, 0, 0], [1, 1 + _DRAWS])
    chance = shuffled.mean()
    least = max(
        _NOTABLE_DEVIATIONS * shuffled.std(),
        _NOTABLE_SHARE * abs(paired - chance),
        tables.tolerance[0, 0],
    )
    if tables.sign * (alike.mean() - chance) > least:
        sample = "" if design.rows is None else f" on a sample of {design.n:,} rows"
        yield Note(
            "agree-through-control",
            f"{x.label} and {y.label} still agree through the control, so this result may not be beyond it. "
            f"Different rows with nearly the same control give {scores.metric} {alike.mean():.3f}{sample}, "
            f"where chance is {chance:z.3f} and the true pairing gives {paired:.3f}. If its effect has "
            "another form, transform the control or add terms for that. Leave out preprocess='unit' and "
            "'platonic', which bend a linear effect. On clustered rows, use cka and no neighbour metric.",
        )


def _design(scores: Scores, basis: np.ndarray) -> Design:
    """The true pairing, then lookalikes, then shuffled pairings; all inside the groups, if there are any."""
    whole = scores.design
    generator = whole.streams.child("lookalikes").generator()
    n = min(whole.n // whole.block_count, _MOST_ROWS)
    rows = np.sort(generator.choice(whole.n, n, replace=False))
    groups = None if whole.groups is None else whole.groups[rows]
    assert scores.x.given_rows is not None
    controls = basis[scores.x.given_rows[rows]]

    alike: list[np.ndarray] = []
    while len(alike) < _DRAWS:
        alike += _rotations(_cells(controls, numbered(groups, n), generator), generator)
    exchanges = Exchanges(n, groups)
    given = np.concatenate([alike[:_DRAWS], exchanges.draw(generator, _DRAWS)])
    return Design(
        shuffle="given",
        orders=Orders(exchanges, len(given), given=given),
        streams=whole.streams,
        rows=None if n == whole.n else rows,
    )


def _cells(points: np.ndarray, cells: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Halve each cell along the line through two of its points, until all are small."""
    while (sizes := np.bincount(cells)).max() >= 2 * _CELL_ROWS:
        starts = sizes.cumsum() - sizes
        noise = generator.random(len(cells))
        order = np.lexsort((noise, cells))
        directions = points[order[starts]] - points[order[starts + sizes - 1]]
        heights = np.einsum("ij,ij->i", points, directions[cells])
        places = np.argsort(np.lexsort((noise, heights, cells))) - starts[cells]
        upper = (sizes[cells] >= 2 * _CELL_ROWS) & (places >= sizes[cells] // 2)
        cells = numbered(2 * cells + upper)
    return cells


def _rotations(cells: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    """Permutations that give each row another of its cell, if it is not alone there."""
    sizes = np.bincount(cells)
    size, start = sizes[cells], (sizes.cumsum() - sizes)[cells]
    order = np.lexsort((generator.random(len(cells)), cells))
    places = np.argsort(order) - start
    steps = (1 + turn % np.maximum(size - 1, 1) for turn in range(_CELL_ROWS - 1))
    return [order[start + (places + step) % size] for step in steps]
