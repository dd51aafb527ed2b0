"""Bounds for statistical tests. A correct method breaks one with probability under 1 in 10,000."""

from scipy.stats import binom

RISK = 1e-4
LEVEL, TOO_HIGH = 0.05, 0.08
POOL = 2600  # trials that are enough for `assert_level`


def at_most(trials, rate):
    """The largest count of successes that is consistent with this rate."""
    return int(binom.isf(RISK, trials, rate))


def at_least(trials, rate):
    """The smallest count of successes that is consistent with this rate."""
    return int(binom.ppf(RISK, trials, rate))


def assert_level(rejected):
    """For independent trials, as booleans by case: neither a case nor all together pass the level of 5%.

    The trials must be so many that a true rate of 8% would fail 99 times in 100.
    """
    for case, trials in rejected.items():
        assert sum(trials) <= at_most(len(trials), LEVEL), (case, sum(trials), len(trials))
    count, total = sum(map(sum, rejected.values())), sum(map(len, rejected.values()))
    assert binom.cdf(at_most(total, LEVEL), total, TOO_HIGH) < 0.01, f"{total} trials are too few"
    assert count <= at_most(total, LEVEL), (count, total)


def pooled(cases, trial, total=POOL):
    """`trial(*case, seed)` for each case, `total` times in all. No two trials share a seed."""
    cases = list(cases)
    each = -(-total // len(cases))
    return {
        case: [trial(*case, seed) for seed in range(number * each, (number + 1) * each)]
        for number, case in enumerate(cases)
    }
