"""Bounds for statistical tests. A correct method breaks one with probability under 1 in 10,000."""

from scipy.stats import binom

RISK = 1e-4


def at_most(trials, rate):
    """The largest count of successes that is consistent with this rate."""
    return int(binom.isf(RISK, trials, rate))


def at_least(trials, rate):
    """The smallest count of successes that is consistent with this rate."""
    return int(binom.ppf(RISK, trials, rate))
