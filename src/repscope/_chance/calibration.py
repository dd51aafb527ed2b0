"""The calibration rule. Every p-value in the package is computed here."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import InputError, fraction
from repscope._data.arrays import as_array
from repscope._show.notebook import one_row
from repscope._show.result import Lines, Result

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    """A score set against its null.

    Attributes:
        calibrated: 0 up to the threshold, rising to 1 at the best possible score.
        pvalue: The share of scores, the observed one included, that are at least as good.
        threshold: The score that must be beaten for `pvalue <= alpha`.
    """

    calibrated: float
    pvalue: float
    threshold: float

    def to_frame(self) -> "DataFrame":
        """The three fields as one row."""
        return one_row({"calibrated": self.calibrated, "pvalue": self.pvalue, "threshold": self.threshold})

    def _verdict(self) -> str:
        return f"Calibrated score {self.calibrated:.5f}, with p = {self.pvalue:.3g}"

    def _lines(self) -> Lines:
        return [("threshold", f"{self.threshold:.5f}")]


def calibrate(
    observed: float,
    null: Any,
    alpha: float = 0.05,
    bound: float | None = 1.0,
    *,
    lower_is_closer: bool = False,
) -> Calibration:
    """Calibrate a score against null scores that were made elsewhere.

    Args:
        observed: The score of the real pairing.
        null: The scores of K shuffled pairings.
        alpha: The false-positive rate to allow.
        bound: The best possible score, or None if there is none.
        lower_is_closer: True for a distance, whose `bound` is usually 0.
    """
    score, scores = as_array(observed, "observed"), as_array(null, "null")
    if score.size != 1 or scores.ndim != 1:
        raise InputError(
            f"observed has shape {score.shape} and null has shape {scores.shape}, but they must be one "
            "number and a list of numbers."
        )
    value = float(score.item())
    refuse_unreachable(fraction("alpha", alpha, 0.05), len(scores))
    _refuse_non_finite(np.asarray(value), scores)
    precision = max(np.finfo(a.dtype if a.dtype.kind == "f" else np.float64).eps for a in (score, scores))
    tolerance = max(1e-14, float(precision)) * abs(value)
    if bound is not None:
        sign = -1.0 if lower_is_closer else 1.0
        best = sign * max(sign * value, float((sign * scores).max()))
        if not (math.isfinite(bound) and sign * (best - bound) <= 1e-6 * max(1, abs(bound))):
            raise InputError(
                f"A score of {best:.6g} is better than bound={bound!r}, which must be the best possible "
                "score. Pass the true bound, or bound=None if there is none."
            )
    return apply_rule(value, scores, alpha, bound, lower_is_closer, tolerance)


def apply_rule(
    observed: float,
    null: np.ndarray,
    alpha: float,
    bound: float | None,
    lower_is_closer: bool = False,
    tolerance: float = 0.0,
    denominator: int | None = None,
) -> Calibration:
    """The rule on checked options. Scores within `tolerance` of the observed one tie with it.

    `denominator` is K + 1, except in the shift test, which counts against fewer.
    """
    sign = -1.0 if lower_is_closer else 1.0
    score, scores = sign * observed, sign * np.asarray(null, dtype=np.float64)
    p = float(pvalue(score, scores, tolerance, denominator))
    scores = np.append(np.where(np.abs(scores - score) <= tolerance, score, scores), score)
    threshold = float(np.sort(scores)[-1 - _passing(alpha, denominator or len(scores))])
    excess = max(0.0, score - threshold) if p <= alpha else 0.0
    if bound is not None and excess > 0:
        room = sign * bound - threshold
        excess = min(1.0, excess / room) if room > 0 else 0.0
    return Calibration(excess, p, sign * threshold)


def pvalue(observed: Any, null: np.ndarray, tolerance: Any = 0.0, denominator: int | None = None) -> Any:
    """`(1 + #{null >= observed}) / (K + 1)`, for one observed score or an array of them.

    Large scores are the extreme ones: negate both arguments for the other tail. `null` has shape
    (K,), shared by all the observed scores, or (K, *observed.shape).
    """
    observed, null = np.asarray(observed, dtype=np.float64), np.asarray(null, dtype=np.float64)
    if np.isnan(observed).any() or np.isnan(null).any():
        _refuse_non_finite(observed, null)
    if null.ndim == 1:
        reached = len(null) - np.searchsorted(np.sort(null), observed - tolerance, side="left")
    else:
        reached = (null >= observed - tolerance).sum(axis=0)
    return np.minimum(1.0, (1 + reached) / (denominator or len(null) + 1))


def _refuse_non_finite(observed: np.ndarray, null: np.ndarray) -> None:
    for name, scores in (("The observed score", observed), ("A null score", null)):
        bad = scores[~np.isfinite(scores)]
        if bad.size:
            raise InputError(f"{name} is {bad[0]}, so no p-value exists. Scores must be finite, not NaN.")


def _passing(alpha: float, denominator: int) -> int:
    """The largest count c with `c / denominator <= alpha`, by the very division that gives p."""
    count = int(alpha * denominator) + 1
    while count / denominator > alpha:
        count -= 1
    return count


def draws_needed(alpha: float) -> int:
    """The fewest permutations with which a p-value can reach alpha."""
    draws = max(1, math.ceil(1 / alpha) - 2)
    return next(
        count for count in (draws, draws + 1, draws + 2) if 1 / (count + 1) <= alpha or count > draws + 1
    )


def refuse_unreachable(alpha: float, draws: int) -> None:
    if 1 / (draws + 1) > alpha:
        raise InputError(
            f"With {draws} permutations the smallest p-value is 1/{draws + 1}, so nothing could pass "
            f"alpha={alpha:g}. This alpha needs at least {draws_needed(alpha):,} permutations."
        )
