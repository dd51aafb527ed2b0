"""The metrics by name."""

import dataclasses
from contextlib import suppress
from typing import Any

from repscope._base import InputError, one_of
from repscope.metrics._aligned import AlignedCosine
from repscope.metrics._base import Metric
from repscope.metrics._cca import CCA, PWCCA, SVCCA
from repscope.metrics._cka import CKA, DependentColumnsCKA, UnbiasedCKA
from repscope.metrics._cknna import CKNNA
from repscope.metrics._custom import Custom
from repscope.metrics._dcor import DistanceCorrelation
from repscope.metrics._imbalance import Imbalance
from repscope.metrics._matching import Matching
from repscope.metrics._neighbours import LCSKNN, CycleKNN, EditKNN, Jaccard, MutualKNN
from repscope.metrics._predictivity import Predictivity
from repscope.metrics._procrustes import Procrustes, ShapeDistance
from repscope.metrics._rbf import RBFCKA
from repscope.metrics._rsa import RSA
from repscope.metrics._second_order import SecondOrderCosine
from repscope.metrics._soft_matching import SoftMatching

_CLASSES: tuple[Any, ...] = (
    *(CKA, UnbiasedCKA, DependentColumnsCKA, RBFCKA, DistanceCorrelation, RSA),
    *(MutualKNN, Jaccard, CycleKNN, CKNNA, LCSKNN, EditKNN),
    *(CCA, SVCCA, PWCCA, Procrustes, ShapeDistance, Matching, Predictivity),
    *(SecondOrderCosine, AlignedCosine, Imbalance, SoftMatching),
)
_TABLE = {kind.name: kind for kind in _CLASSES}
_ALIASES = {"rv": "cka"}


def names() -> list[str]:
    """The names of the built-in metrics."""
    return list(_TABLE)


def get(metric: Any) -> Metric:
    """A metric from text such as "mknn:k=20", from a function of two arrays, or itself."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, type) and issubclass(metric, Metric):
        return metric()
    if callable(metric):
        return Custom(metric)
    if not isinstance(metric, str):
        raise InputError(
            f"metric is {metric!r}, but must be a name such as 'cka', or a function of two arrays."
        )
    name, _, rest = (part.strip() for part in metric.lower().partition(":"))
    kind = _TABLE[one_of("metric", _ALIASES.get(name, name), _TABLE)]
    allowed, given = [field.name for field in dataclasses.fields(kind)], {}
    for setting in rest.split(",") if rest else []:
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals or key not in allowed or key in given:
            takes = (
                f"takes {', '.join(allowed)}, each once, as {name}:key=value"
                if allowed
                else "has no parameters"
            )
            raise InputError(f"The metric {metric!r} has {setting.strip()!r}, but {name} {takes}.")
        given[key] = _value(value)
    return kind(**given)


def catalogue() -> list[dict[str, Any]]:
    """What each built-in metric declares at its default parameters, as JSON values."""
    return [
        {
            **{
                key: getattr(metric, key)
                for key in ("name", "lower_is_closer", "bound", "worst", "symmetric", "use")
            },
            "invariant_to": sorted(metric.invariant_to),
            "accepts": sorted(metric.accepts),
            "parameters": [field.name for field in dataclasses.fields(metric)],
        }
        for metric in (kind() for kind in _CLASSES)
    ]


def _value(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text, text)


def refuse_kind(metric: Metric, kind: str, what: str) -> None:
    """Refuse an RDM or a kernel that the metric cannot be computed from, naming the metrics that can."""
    if kind not in metric.accepts:
        able = ", ".join(name for name in _TABLE if kind in get(name).accepts)
        found = {"rdm": "an RDM", "kernel": "a kernel"}.get(kind, kind)
        raise InputError(
            f"{what} is {found}, from which {metric} cannot be computed. These metrics can: {able}."
        )


def usual_metrics(by_moments: bool, of_matrices: bool = False) -> list[str]:
    """Those of the command and of a study, where none is named. `of_matrices` rules out neighbours."""
    if by_moments:
        return ["cka-unbiased"]
    return ["cka-unbiased", "rsa" if of_matrices else "mknn"]
