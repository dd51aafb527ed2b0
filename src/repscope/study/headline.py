"""The headline of Gröger, Wen and Brbić (2026), from any finished study: does a trend survive calibration?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from repscope._base import InputError, distinct, fraction, warn
from repscope._base.files import PathLike
from repscope._chance.calibration import draws_needed
from repscope.study._finished import Finished, open_study
from repscope.study._trends import SCORES, Trend, find_trends

__all__ = ["headline"]

ALPHAS = (0.01, 0.05, 0.10)
_VERDICTS = {
    (True, True): "survives calibration",
    (True, False): "not shown after calibration",
    (False, True): "shown only after calibration",
    (False, False): "no rise shown",
}


def headline(folder: PathLike, alphas: Sequence[float] | None = None) -> pd.DataFrame:
    """Whether agreement rises with each number given per model, before calibration and after.

    A rise is shown if the rank correlation within families is positive, with a p-value of at most the
    study's own alpha. Not shown is not absent: read the slopes too. P-values are not adjusted for the
    number of metrics.

    Args:
        folder: The `out` of a finished study. Nothing is recomputed, and the features are not needed.
        alphas: The alphas to calibrate at. By default the study's own, and those of 0.01, 0.05 and 0.10
            that its permutations can reach.

    Returns:
        One row per `side`, `number`, `metric`, `aggregate` and `alpha`. `significant` counts, among the
        `pairs` of trained models, those with a q-value of at most alpha. For `raw` and `calibrated` there
        are `_rho` (within families), `_pvalue` and `_slope` (the mean over families, per tenfold if
        `logarithmic`), and `_rho_all`, which ignores families. `verdict` is "survives calibration", "not
        shown after calibration", "shown only after calibration", "no rise shown", or "cannot tell" if
        the models are too few for any p-value to pass, are checkpoints, lack a family, or differ in the
        number only between families. `notes` holds every warning. A study with `rows` has a row for each, and
        a column of that name. Where each model has an untrained control, `untrained` and `gain` have the same
        four columns as `raw`.

    Raises:
        InputError: If the folder holds no finished study, or its models have no number that varies.
    """
    study = open_study(folder)
    draws = min((result.settings["denominator"] - 1 for result in study.results.values()), default=0)
    if alphas is None:
        alphas = sorted({study.alpha, *(alpha for alpha in ALPHAS if draws_needed(alpha) <= draws)})
    if np.ndim(alphas) != 1 or len(alphas) == 0:
        raise InputError(f"alphas is {alphas!r}, but must be a list such as [0.01, 0.05].")
    rows, notes = [], []
    for alpha in alphas:
        if (needed := draws_needed(fraction("Each of alphas", alpha, 0.05))) > draws:
            raise InputError(
                f"alpha={alpha:g} needs {needed:,} permutations, and the study has {draws:,}. Use a larger "
                "alpha, or run the study with more."
            )
        calibrated = study.at(alpha)
        # Calibration moves to this alpha. The test of the trend stays at the study's.
        for trend in find_trends(replace(calibrated, alpha=study.alpha)):
            rows.append(_row(calibrated, trend, study.alpha))
            notes += trend.notes
    if not rows:
        raise InputError(
            f"The study in {folder} has no trend: on neither side do two trained models differ in a number. "
            "Give each model one, such as size = 86e6, and run the study again."
        )
    warn(distinct(notes))
    return pd.DataFrame(rows)


def _row(study: Finished, trend: Trend, level: float) -> dict[str, Any]:
    controls = study.control_pairs()
    cells = [cell for cell in study.of(trend.view) if cell[:2] not in controls]
    view = {name: value for name, value in trend.view._asdict().items() if value is not None}
    row = {"side": trend.side, "number": trend.number, **view}
    row |= {"alpha": study.alpha, "verdict": _verdict(trend, level), "models": len(trend.points)}
    row |= {"pairs": len(cells), "significant": sum(map(study.passes, cells))}
    for score, test in trend.tests.items():
        slopes = list(trend.slopes(score).values())
        row |= {
            f"{score}_rho": test.rho_within,
            f"{score}_pvalue": test.pvalue,
            f"{score}_slope": float(np.mean(slopes)) if slopes else math.nan,
            f"{score}_rho_all": test.rho,
        }
    return row | {"logarithmic": trend.logarithmic, "notes": " | ".join(trend.notes)}


def _verdict(trend: Trend, level: float) -> str:
    if not trend.is_tested or trend.tests["raw"].least_pvalue > level:
        return "cannot tell"
    raw, calibrated = (trend.direction(score, level) == "rises" for score in SCORES)
    return _VERDICTS[raw, calibrated]
