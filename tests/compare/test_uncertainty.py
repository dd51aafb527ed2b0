import json

import numpy as np
import pytest
import reference

import repscope as rs
from repscope.testing import clustered_rows, signal_pair, time_series


def sampled(kind, seed):
    if kind == "groups":
        x, y, groups = clustered_rows(24, 4, 6, correlation=0.7, strength=2, rng=seed)
        return x, y, {"groups": groups, "shuffle": "between"}
    if kind == "series":
        return *time_series(200, 6, correlation=0.6, strength=2, rng=seed), {"shuffle": "shift"}
    return *signal_pair(100, 6, strength=2, rank=2, rng=seed), {}


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["cka", "mknn:k=5"])
@pytest.mark.parametrize("kind", ["free", "groups", "series"])
def test_95_percent_intervals_cover_the_mean_score_at_least_88_percent_of_the_time(metric, kind):
    results = []
    for seed in range(150):
        x, y, design = sampled(kind, seed)
        results.append(
            rs.compare(x, y, metric, permutations=2, alpha=0.5, interval=0.95, rng=seed, workers=1, **design)
        )
    raws, (low, high) = np.array([r.raw for r in results]), np.array([r.interval for r in results]).T
    assert np.mean((low <= raws.mean()) & (raws.mean() <= high)) >= 0.88
    assert np.mean(high - low) < 2 * 2 * 1.96 * raws.std()  # and not by being uselessly wide
    assert ((low < raws) & (raws < high)).all()


def test_an_interval_stays_in_range_and_does_not_move_the_permutations():
    x, y = reference.related(30, [3, 3], seed=0, noise=0.01)
    plain, with_interval = rs.compare(x, x + 0.1 * y), rs.compare(x, x + 0.1 * y, interval=0.999999)
    np.testing.assert_array_equal(plain.null, with_interval.null)
    assert (plain.interval, with_interval.interval[1]) == (None, 1)
    with pytest.raises(rs.InputError, match=r"halves.*15 rows.*k=20"):
        rs.compare(x, y, "mknn:k=20", interval=0.95)


def test_the_sample_curve_ends_at_the_full_comparison_and_chance_falls_along_it():
    x, y = signal_pair(256, 30, strength=1.5)
    curve, full = rs.sample_curve(x, y, "mknn:k=20"), rs.compare(x, y, "mknn:k=20")
    assert curve.sizes.tolist() == [32, 64, 128, 256]  # 16 rows cannot have 20 neighbours
    assert (curve.raw[-1], curve.calibrated[-1], curve.pvalues[-1]) == (
        full.raw,
        full.calibrated,
        full.pvalue,
    )
    np.testing.assert_allclose(curve.chance, 20 / (curve.sizes - 1), rtol=0.03)
    assert [line.get_label() for line in curve.plot().axes[0].lines] == ["raw", "chance", "calibrated"]
    assert json.loads(json.dumps(curve.to_dict()))["sizes"] == [32, 64, 128, 256]
    for sizes, message in [([16], "sample of 16 rows"), ([300], "256 rows"), ([], "list of numbers")]:
        with pytest.raises(rs.InputError, match=message):
            rs.sample_curve(x, y, "mknn:k=20", sizes)


def test_the_sample_curve_keeps_groups_whole_and_series_in_order():
    x, y, groups = clustered_rows(30, 7, 5)
    assert rs.sample_curve(x, y, sizes=[50, 100], groups=groups, shuffle="between").sizes.tolist() == [49, 98]
    x, y = time_series(400, 5, strength=1)
    curve = rs.sample_curve(x, y, "cka", sizes=[100], shuffle="shift")
    assert curve.raw[0] == pytest.approx(reference.cka(x[25:75], y[25:75]), abs=1e-6)


def test_an_interval_allows_for_broken_items_that_the_sample_lacks():
    """With 1% of 300 items broken, one sample in twenty has none, and the mean score is 0.99² of its own."""
    x, noise = np.random.default_rng(0).normal(size=(2, 300, 20))
    y = x + 0.02 * noise
    result = rs.compare(x, y, interval=0.95, permutations=19)
    assert result.interval[0] == pytest.approx(0.99**2 * result.raw, abs=1e-3)
    models = rs.compare_models({"a": x, "b": y}, interval=0.95)
    assert models.intervals[0, 0, 1, 0] == pytest.approx(result.interval[0], abs=1e-3)
    low, high = rs.difference(x, y, x + 0.01 * noise, permutations=19).interval
    assert low < 0 < high
    subjects = rs.compare_subjects({"m": x}, {"a": y, "b": x - 0.02 * noise}, permutations=19)
    assert subjects.to_frame().low[0] < 0.981
