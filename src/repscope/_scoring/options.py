"""The keyword arguments of the questions, sorted into the values that hold them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from repscope._base import Fix, InputError, fraction, one_of
from repscope._chance.aggregates import Aggregate
from repscope._chance.chance import Chance
from repscope._compute.run import Run
from repscope._data import preprocess as preprocessing
from repscope._scoring.control.controls import Controls

_VALUES: dict[str, Any] = {"chance": Chance, "controls": Controls, "run": Run}
_OWN = ("aggregate", "preprocess", "interval")
_HOMES = {each.name: home for home, value in _VALUES.items() for each in fields(value)}
_ONLY_IF_OWN = ("queries",)  # a question must allow for the error that they add
KEYWORDS = tuple(name for name in (*_OWN, *_HOMES) if name not in _ONLY_IF_OWN)


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The keyword arguments of `rs.compare`, with the same defaults, checked before any data is touched."""

    chance: Chance = field(default_factory=Chance)
    controls: Controls = field(default_factory=Controls)
    run: Run = field(default_factory=Run)
    aggregate: Any = "max"
    preprocess: str | None = None
    interval: float | None = None
    refused: Collection[str] = ()  # the keywords that the question does not take, and so must not advise

    def __post_init__(self) -> None:
        Aggregate.of(self.aggregate)
        if self.preprocess is not None:
            one_of("preprocess", self.preprocess, preprocessing.NAMES)
        if self.interval is not None:
            fraction("interval", self.interval, 0.95)
        if self.controls.control is not None:
            self._refuse_design_under_control()

    @classmethod
    def of(
        cls,
        function: str,
        given: Mapping[str, Any],
        refused: Collection[str] = (),
        own: Collection[str] = (),
        **fixed: Any,
    ) -> Self:
        """From the keyword arguments of a function that takes all but the `refused` ones, and its `own`."""
        refused = {*refused, *_ONLY_IF_OWN} - set(own)
        allowed = [*own, *(name for name in KEYWORDS if name not in refused)]
        for name in given:
            if name in refused:
                raise InputError(f"{function} does not take {name}=. Its options are: {', '.join(allowed)}.")
            one_of(f"An option of {function}", name, allowed)
        return cls.from_keywords(**{**given, **fixed}, refused=refused)

    @classmethod
    def from_keywords(cls, **keywords: Any) -> Self:
        values = {
            home: value(**{name: keywords.pop(name) for name in list(keywords) if _HOMES.get(name) == home})
            for home, value in _VALUES.items()
        }
        return cls(**values, **keywords)

    def keywords(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in _OWN}
        values |= {name: getattr(getattr(self, home), name) for name, home in _HOMES.items()}
        return {name: value for name, value in values.items() if name in KEYWORDS or value is not None}

    def changed(self, **keywords: Any) -> Self:
        return self.from_keywords(**self.keywords() | keywords, refused=self.refused)

    def _refuse_design_under_control(self) -> None:
        self.chance.refuse_array(f"{Fix(control=...)} draws signs and permutations of its own")
        if self.chance.queries is not None:
            raise InputError(
                f"{Fix(control=...)} has a test that needs every pair of rows, and so cannot take "
                f"{Fix(queries=...)}. Use {Fix(block=...)} in its place."
            )
        if self.chance.shuffle == "shift":
            raise InputError(
                f"{Fix(control=...)} is not known to be valid with {Fix(shuffle='shift')}: what its removal "
                "leaves is tied to each moment, and a shift would undo that. With 20 or more separate "
                f"series, give them as {Fix(groups=...)} and use {Fix(shuffle='between')}."
            )
