"""Where do these models differ, and by more than seeds do?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from repscope import metrics
from repscope._base import InputError, fraction
from repscope._chance.chance import check_count
from repscope._chance.conditions import ConditionTests, Labellings, condition_tests, labellings
from repscope._chance.designs import HALF_DRAWS
from repscope._chance.streams import Streams
from repscope._compute.pairwise import double_centre
from repscope._questions.common.named import label_of
from repscope._questions.common.result import settings_of
from repscope._questions.models.inputs import common_layers, read_conditions
from repscope._questions.models.layers import Depths, score_depths
from repscope._questions.models.notes import on_models, on_tests
from repscope._questions.models.result import ModelComparison
from repscope._scoring import Options, Sides, prepare
from repscope._scoring.halves import within_range
from repscope._scoring.scores import worst_score
from repscope._show.result import announced
from repscope.metrics import Metric

_SHUFFLED_ROWS, _MOST_DRAWS = 20_000, 400  # a chance level is as precise as the rows times the draws make it
_LENIENT_ALPHA = 0.5  # the rows' draws give a chance level and no test, so any design will do


def compare_models(
    models: Mapping[str, Any],
    metric: Any = "cka-unbiased",
    conditions: Any = None,
    paired: Any = None,
    *,
    permutations: int = 9_999,
    alpha: float = 0.05,
    **options: Any,
) -> ModelComparison:
    """Score all pairs of many models, layer by layer, and test whether their conditions differ.

    Args:
        models: By name, anything that `compare` takes as a side. Layers are paired by name and depth.
        conditions: One label per model, such as its training recipe, as a list or a dict by name.
        paired: One label per model, such as its seed, if models of different conditions share one.
        permutations: Of the models' conditions. If there are no more than this, each is used once.
        options: Those of `compare`, but for `aggregate` and `null`.
    """
    features, layers, notes = common_layers(models)
    chosen = metrics.get(metric)
    settings = Options.of(
        "compare_models",
        options,
        refused=["aggregate", "null"],
        own=["conditions", "paired"],
        alpha=_LENIENT_ALPHA,
    )
    if settings.chance.shuffle != "shift":
        rows = min(model.n for model in features.values())
        settings = settings.changed(
            permutations=int(np.clip(_SHUFFLED_ROWS // rows, HALF_DRAWS, _MOST_DRAWS))
        )
    given = read_conditions(conditions, paired, list(features))
    draws, alpha = check_count(permutations), fraction("alpha", alpha, 0.05)
    labelled = None
    if given is not None:
        labelled = labellings(given.codes, given.paired, draws, alpha, Streams.of(settings.chance.rng))

    is_plain = settings.chance.is_free and settings.controls.control is None
    with settings.run.started("Comparing"):
        by_label = {label_of(name): model for name, model in features.items()}
        sides = prepare(
            by_label,
            [chosen],
            settings,
            null=not (is_plain and chosen._has_zero_chance),
            tested=False,
            keep=(),
        )
        depths = score_depths(chosen, sides, layers)
        _refuse_without_complete_layer(depths, chosen)
        notes += on_models(chosen, sides, layers, depths)

    mutual = depths.adjusted / 2 + depths.adjusted.mT / 2
    tests = {}
    if labelled is not None:
        tested = _tests(mutual, depths.complete, labelled)
        notes += on_tests(tested, layers, depths.complete)
        tests = tested._asdict()
    result = ModelComparison(
        metric=str(chosen),
        names=tuple(features),
        layers=layers,
        scores=depths.raw,
        chance_scores=depths.chance,
        intervals=None if settings.interval is None else _intervals(depths, chosen, sides),
        embedding=classical_scaling(mutual[depths.complete].mean(axis=0)),
        conditions=None if given is None else given.labels,
        **tests,
        n=sides.design.n,
        alpha=alpha,
        notes=tuple(notes),
        settings=settings_of(
            chosen,
            sides,
            bound=chosen.bound,
            lower_is_closer=chosen.lower_is_closer,
            symmetric=bool(chosen.symmetric),
            noise_can_shift=not isinstance(chosen, metrics.UnbiasedCKA),  # which noise only scales
            paired=None if given is None else given.paired_labels,
            labellings=None if labelled is None else len(labelled.codes),
            all_labellings=None if labelled is None else labelled.exact,
        ),
    )
    return announced(result)


def _refuse_without_complete_layer(depths: Depths, metric: Metric) -> None:
    if depths.complete.any():
        return
    reasons = (
        f"{metric} is undefined for {slot.side}: {why}" for slot, why in depths.findings.undefined.items()
    )
    why = next(reasons, "Each is constant in some model, or explained wholly by the control.")
    raise InputError(f"No layer has a score for every model. {why}")


def _intervals(depths: Depths, metric: Metric, sides: Sides) -> np.ndarray:
    worst = worst_score(metric, sides.values())
    return np.stack(
        within_range(depths.raw, depths.margin, metric.bound, worst, metric.lower_is_closer), axis=-1
    )


def _tests(mutual: np.ndarray, complete: np.ndarray, labelled: Labellings) -> ConditionTests:
    """The tests of the complete layers, and NaN for the others."""

    def spread_out(values: np.ndarray) -> np.ndarray:
        whole = np.full((len(complete), *values.shape[1:]), np.nan)
        whole[complete] = values
        return whole

    return ConditionTests(*map(spread_out, condition_tests(mutual[complete], labelled)))


def classical_scaling(scores: np.ndarray) -> np.ndarray:
    """Two coordinates for each model, whose distances are as near to √(1 − score) as two allow."""
    squares = (1 - scores).clip(min=0)
    np.fill_diagonal(squares, 0)
    values, vectors = np.linalg.eigh(double_centre(squares / -2))
    points = vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(min=0))
    return points * np.where(points[0] > 0, -1, 1)  # an axis has no sign of its own
