"""What a metric declares, and what an engine does."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from repscope._base.progress import Advance
from repscope._compute.cache import Same
from repscope._compute.moments import Moments
from repscope._data.layer import Layer

INVARIANCES = ("rotation", "scale", "shift", "linear", "unit-order")
EUCLIDEAN = frozenset({"rotation", "scale", "shift"})


class Workload(NamedTuple):
    """The size of a comparison, known before any value is read."""

    n: int
    widths_x: tuple[int, ...]
    widths_y: tuple[int, ...]
    draws: int
    precomputed: bool  # whether any layer is an RDM or a kernel
    incomplete: bool = False  # whether any is an RDM with missing pairs

    @property
    def layers(self) -> tuple[int, int]:
        return len(self.widths_x), len(self.widths_y)


class Footprint(NamedTuple):
    """Bytes for one layer: `held` while it is scored, and `working` besides while it is prepared."""

    held: int
    working: int


class Batch(NamedTuple):
    values: np.ndarray  # (draws, layers of x, layers of y)
    tolerance: np.ndarray | float  # the rounding of values[0]
    peaks: Sequence[float] = ()  # each draw's best channel in any pair, where channels are scored apart


class Remark(NamedTuple):
    """A note on one layer. Those with the same `text` are merged, and its `{}` gets the largest amount."""

    text: str
    amount: float = 0.0
    code: str = "given"


Scorer = Callable[[np.ndarray, Advance], Batch]


class Engine(ABC):
    """Prepares each layer once, and scores prepared layers under permutations."""

    # Whether what is prepared may depend on the layer's side, tie order or folds. If not, it serves on
    # either side.
    _sided: ClassVar[bool] = True
    # Whether several threads may score with it at once.
    _thread_safe: ClassVar[bool] = True
    # Roughly how much of the time of 200 draws goes to preparing layers, for the progress bar.
    _preparing_share: ClassVar[float] = 0.5

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._sided = cls.__dict__.get("_sided", True)  # not inherited, as a subclass may prepare otherwise

    @property
    def _neighbour_count(self) -> int:
        """The length of the neighbour lists that it asks a layer for."""
        return 0

    @property
    def _identity(self) -> Hashable:
        """Engines of equal identity prepare a layer alike. `==` and `repr` can both miss a parameter."""
        return Same(self)

    def _lean_engine(self, workload: Workload) -> "Engine | None":
        """A slower engine that needs less memory, if there is one."""
        return None

    def _moments(self, prepared: Any) -> Moments:
        """Of the matrix that a prepared layer stands for, if the metric is `Bilinear`."""
        raise NotImplementedError

    @abstractmethod
    def prepare(self, layer: Layer) -> Any:
        """Everything about one layer that no permutation changes. May raise `UndefinedError`."""

    @abstractmethod
    def scorer(self, xs: Sequence[Any], ys: Sequence[Any], workload: Workload) -> Scorer:
        """A function of int32 orders (draws, n), where draw k compares x with `y[orders[k]]`."""

    @abstractmethod
    def footprint(self, n: int, width: int) -> Footprint:
        """The bytes that a layer of this size holds once prepared, and needs besides until then."""

    def remarks(self, layer: Layer, prepared: Any) -> list[Remark]:
        """Notes on one layer for the result, given what `prepare` made of it. Empty by default."""
        return []


class Metric(Engine):
    """A measure of agreement between two layers. Subclasses are frozen dataclasses of its parameters.

    Attributes:
        name: What the metric is called in results.
        lower_is_closer: True for a distance.
        bound: The best possible score, or None.
        worst: The worst possible score, or None.
        symmetric: Whether swapping x and y leaves the score unchanged; None if not declared.
        invariant_to: Maps of either side that leave the score unchanged, among "rotation", "scale",
            "shift", "linear" (any invertible map) and "unit-order"; None if not declared.
        accepts: Among "features", "kernel" and "rdm".
        use: When to choose it, in one line.
    """

    name: str = "custom"
    lower_is_closer: bool = False
    bound: float | None = 1.0
    worst: float | None = None
    symmetric: bool | None = True
    invariant_to: frozenset[str] | None = None
    accepts: frozenset[str] = frozenset({"features"})
    use: str = ""
    _always_shown: ClassVar[tuple[str, ...]] = ()
    _uses_folds: ClassVar[bool] = False  # whether even its raw score holds rows out
    _scores_channels: ClassVar[bool] = False  # whether it has `_channel_scores`

    def engine(self, workload: Workload) -> Engine:
        """The engine for work of this size, or a refusal if the size does not suit the metric."""
        return self

    def _for_rows(self, n: int) -> Self:
        """The same metric, with any parameter that is a share of the rows made a count."""
        return self

    @property
    def _takes_queries(self) -> bool:
        """Whether it is a mean over rows, of which each needs only its own two neighbour lists."""
        return False

    def _ignores_column_scale(self, side: str) -> bool:
        """Whether the score stays the same when one column of side "x" or "y" is rescaled."""
        return "linear" in (self.invariant_to or ())

    def _channel_scores(self, x: Layer, y: Layer) -> np.ndarray:
        """A score for each column of y's features, and NaN for those that are constant."""
        raise NotImplementedError

    @property
    def _width_effect(self) -> str | None:
        """What unequal widths do to the score even after chance is taken off, as a verb; if anything."""
        return None

    @property
    def _has_zero_chance(self) -> bool:
        """Whether its mean over all permutations of the rows is exactly 0."""
        return False

    @property
    def parameters(self) -> dict[str, Any]:
        """Every parameter that is set, the defaults included."""
        fields: tuple[Any, ...] = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        return {
            field.name: getattr(self, field.name) for field in fields if getattr(self, field.name) is not None
        }

    def __str__(self) -> str:
        """The text that `metrics.get` reads back."""
        shown = [
            f"{key}={str(value).lower() if isinstance(value, bool) else str(value).removesuffix('.0')}"
            for key, value in self.parameters.items()
            if key in self._always_shown or value != getattr(type(self), key, None)
        ]
        return f"{self.name}:{','.join(shown)}" if shown else self.name


@dataclasses.dataclass(frozen=True)
class Route(Engine):
    """An engine that gives a metric's scores in place of the metric's own."""

    metric: Any

    @property
    def _identity(self) -> Hashable:
        return type(self), Same(self.metric)


def general_engine(metric: Metric) -> Engine:
    """The engine for RDMs of any size, which shows what kind of metric this is."""
    return metric.engine(Workload(n=2**31, widths_x=(1,), widths_y=(1,), draws=0, precomputed=True))


def zero_row_remarks(layer: Layer, distance: str) -> list[Remark]:
    count = int(layer.zero_rows(distance).sum())
    if count == 0:
        return []
    state = "all zero" if distance == "cosine" else "constant"
    return [
        Remark(
            f"{{:,.0f}} rows are {state}, and count as having {distance} 0 with every row.",
            count,
            "rows-without-direction",
        )
    ]
