"""The results of `compare_directions`."""

import numbers
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from repscope._base import InputError, counted, listing, whole_number
from repscope._base.json_values import plain
from repscope._compute.jit import readonly
from repscope._questions.common.result import Answer
from repscope._show.result import Lines

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

KINDS = ("shared", "only_x", "only_y", "gained", "lost")
_FIGURES = ("share_x", "share_y", "r")


class Ends(NamedTuple):
    """The ids of the items with the highest and the lowest scores, the most extreme first."""

    high: tuple[str | int, ...]
    low: tuple[str | int, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Directions:
    """The confirmed directions of one kind, the strongest first. The figures are of held-out items.

    Attributes:
        n: How many there are. With more rows there may be more.
        at_least: Whether the count reached the most that was tried.
        scores: The (items, n) standardised values of the items. The sign is that of the longer tail.
        share_x, share_y: The share of each side's variance that each direction explains.
        r: The correlation of each direction as it is read from x and as it is read from y.
    """

    n: int
    at_least: bool
    scores: np.ndarray
    share_x: np.ndarray
    share_y: np.ndarray
    r: np.ndarray
    _ids: tuple[str | int, ...]

    def __post_init__(self) -> None:
        for name in ("scores", *_FIGURES):
            object.__setattr__(self, name, readonly(getattr(self, name)))

    def ends(self, j: int, k: int = 5) -> Ends:
        """The ids of the k items at each end of direction j, which counts from 0. Without ids, rows of x."""
        return Ends(*(tuple(self._ids[place] for place in end) for end in self._ends(j, k)))

    def _ends(self, j: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        if not isinstance(j, numbers.Integral) or not 0 <= j < self.n:
            raise InputError(
                f"j is {j!r}, but counts from 0 among {counted(self.n, 'direction')} of this kind."
            )
        order = np.argsort(self.scores[:, j], kind="stable")
        return order[::-1][: whole_number("k", k)], order[:k]

    def _count(self) -> str:
        return f"at least {self.n:,}" if self.at_least else f"{self.n:,}"

    def __repr__(self) -> str:
        if self.n == 0:
            return "none confirmed"
        shares = f"{self.share_x[0]:.1%} of the variance of x and {self.share_y[0]:.1%} of that of y"
        return f"{self._count()}; the first holds {shares}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DirectionComparison(Answer):
    """What two layers share, and what changed from x to y. The panel of `plot()` is "shares".

    Each kind has `n`, `at_least`, `scores` (items, n), `share_x`, `share_y`, `r`, and `ends(j, k=5)` for the
    ids at the high and the low end of direction j.

    Attributes:
        layers: The names of the layer of x and the layer of y.
        shared: The directions that both sides have.
        only_x, only_y: Those of one side that are not linearly readable from the other, with these rows.
        gained, lost: Combinations of the shared directions whose share of the variance is larger in y, or
            smaller, and whose `r` is at least 0.5. Their scores are those of the side where it is larger.
    """

    layers: tuple[str, str]
    shared: Directions
    only_x: Directions
    only_y: Directions
    gained: Directions
    lost: Directions
    _rows: np.ndarray  # of x, for each item
    _names: tuple[str, ...] = ("x", "y")

    def _kinds(self) -> dict[str, Directions]:
        return {kind: getattr(self, kind) for kind in KINDS}

    def _fields(self) -> dict[str, Any]:
        """As JSON has them: with the ends of each direction in place of all its scores."""
        values = super()._fields()
        for kind, found in self._kinds().items():
            values[kind] = {name: plain(getattr(found, name)) for name in ("n", "at_least", *_FIGURES)}
            values[kind]["ends"] = [found.ends(j)._asdict() for j in range(found.n)]
        return values

    def to_frame(self) -> "DataFrame":
        """One row per direction, with its kind, its number among those of that kind, and its figures."""
        kinds = self._kinds()
        columns = {
            "kind": np.repeat(KINDS, [found.n for found in kinds.values()]),
            "direction": np.concatenate([np.arange(found.n) for found in kinds.values()]),
        }
        for name in _FIGURES:
            columns[name] = np.concatenate([getattr(found, name) for found in kinds.values()])
        return self._frame(columns)

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.directions.figure import of_shares

        shares = {kind: (found.share_x, found.share_y) for kind, found in self._kinds().items()}
        return of_shares(shares, names, self.layers, chance=1 / self.settings["held_out"])

    def _heading(self) -> str:
        return self.verdict

    def _verdict(self) -> str:
        text = "x and y share no direction that held-out items confirm."
        if self.shared.n:
            text = (
                f"x and y share at least {counted(self.shared.n, 'direction')}. From x to y, "
                f"{self.gained._count()} gained variance and {self.lost._count()} lost some."
            )
        if self.only_x.n + self.only_y.n == 0:
            return f"{text} Neither is shown to have a direction of its own"
        return (
            f"{text} Not linearly readable from the other side, with these rows: "
            f"{counted(self.only_x.n, 'direction')} of x, and {self.only_y.n:,} of y"
        )

    def _lines(self) -> Lines:
        lines = [(kind, repr(found)) for kind, found in self._kinds().items()]
        if self.layers != ("layer0", "layer0"):
            lines.append(("layers", " with ".join(self.layers)))
        return [*lines, ("tested on", self.settings["design"])]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DirectionsByLayer(Answer):
    """One comparison for each pair of layers, which share alpha. `result["layer6"]` gives that of a layer.

    The panels of `plot()` are the "counts" of each kind over depth, and the largest "gains".

    Attributes:
        comparisons: In the order of the layers.
    """

    comparisons: tuple[DirectionComparison, ...]
    _names: tuple[str, ...] = ("x", "y")

    def _by_name(self) -> dict[str, DirectionComparison]:
        """By the layers of x, or by those of y if they all meet one layer of x."""
        of_x = {each.layers[0]: each for each in self.comparisons}
        return (
            of_x
            if len(of_x) == len(self.comparisons)
            else {each.layers[1]: each for each in self.comparisons}
        )

    def __getitem__(self, layer: str) -> DirectionComparison:
        named = self._by_name()
        if layer not in named:
            raise InputError(f"No layer {layer!r} was compared. The layers are {listing(list(named))}.")
        return named[layer]

    def to_frame(self) -> "DataFrame":
        """One row per pair of layers: the counts, and the shares of the direction that gained most."""
        columns: dict[str, Any] = {
            "layer_x": [each.layers[0] for each in self.comparisons],
            "layer_y": [each.layers[1] for each in self.comparisons],
            **{kind: [getattr(each, kind).n for each in self.comparisons] for kind in KINDS},
        }
        for name in ("share_x", "share_y"):
            columns[f"gained_{name}"] = [
                next(iter(getattr(each.gained, name)), np.nan) for each in self.comparisons
            ]
        return self._frame(columns)

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope._questions.directions.figure import over_depth

        return over_depth(self.to_frame(), list(self._by_name()), names)

    def _heading(self) -> str:
        return self.verdict

    def _most_changed(self) -> tuple[str, DirectionComparison]:
        """The layer with the largest gain, or else the last."""
        return max(
            reversed(self._by_name().items()),
            key=lambda named: np.max(named[1].gained.share_y - named[1].gained.share_x, initial=0),
        )

    def _verdict(self) -> str:
        sharing = sum(each.shared.n > 0 for each in self.comparisons)
        text = f"x and y share directions in {sharing} of {counted(len(self.comparisons), 'pair')} of layers"
        name, most = self._most_changed()
        if not most.gained.n:
            return text
        return (
            f"{text}. The largest gain is at {name}, where one direction went from "
            f"{most.gained.share_x[0]:.1%} of the variance of x to {most.gained.share_y[0]:.1%} of that of y"
        )

    def _lines(self) -> Lines:
        lines = [
            (name, ", ".join(f"{kind} {found._count()}" for kind, found in each._kinds().items()))
            for name, each in self._by_name().items()
        ]
        return [*lines, ("tested on", f"{self.settings['design']}; the layers share alpha")]
