"""P-values for many tests at once."""

import numpy as np

from repscope._chance.aggregates import Tables
from repscope._chance.calibration import pvalue


def family_wise(tables: Tables, denominator: int) -> np.ndarray:
    """Each cell against the largest standardised cell of every table (Westfall and Young 1993)."""
    scores = tables.scores
    batches = np.array_split(scores, -(-scores.size // 2**18))
    batches = [batch for batch in batches if len(batch)]
    mean = scores.mean(axis=0)
    deviation = np.sqrt(sum(((batch - mean) ** 2).sum(axis=0) for batch in batches) / len(scores))
    varies = scores.max(axis=0) - scores.min(axis=0) > tables.tolerance
    result = np.ones(mean.shape)
    if varies.any():
        factor, centre = tables.sign / deviation[varies], mean[varies]
        largest = np.concatenate([((batch[:, varies] - centre) * factor).max(axis=1) for batch in batches])
        observed = (scores[0, varies] - centre) * factor
        result[varies] = pvalue(observed, largest[1:], tables.tolerance[varies] * np.abs(factor), denominator)
    return result


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. NaN stays NaN, and does not count as a test."""
    tested = np.count_nonzero(~np.isnan(pvalues))
    order = np.argsort(pvalues, kind="stable")[:tested]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(tested, 0, -1)).clip(max=1)
    return adjusted
