"""`queries=`: a sample of the rows, each scored among all."""

import json
import tracemalloc

import numpy as np
import pytest
import reference
from bounds import RISK, assert_level, at_least, pooled
from scipy import stats
from scipy.spatial.distance import pdist

import repscope as rs
from repscope._chance.chance import Chance
from repscope._chance.streams import Streams
from repscope._data import layer as layer_module
from repscope._questions.pair.result import comparison_from_dict

N, COUNT = 400, 60
X, Y, Z = reference.related(N, [6, 7, 5], seed=0, noise=0.5)
FEW = {"queries": COUNT, "permutations": 19}
BY_ROW = {
    "mknn": lambda a, b: len(set(a) & set(b)) / len(a),
    "jaccard": lambda a, b: len(set(a) & set(b)) / len(set(a) | set(b)),
    "lcs-knn": reference.lcs,
    "edit-knn": reference.edit,
}


def queries_of(n, count, rng=0):
    return Chance(queries=count).design(n, None, Streams.of(rng)).queries


def row_scores(x, y, name="mknn", k=10):
    lists = reference.neighbours(x, k), reference.neighbours(y, k)
    return np.array([BY_ROW[name](a, b) for a, b in zip(*lists, strict=True)])


def codes(result):
    return [note.code for note in result.notes]


@pytest.mark.parametrize("name", BY_ROW)
def test_the_score_and_its_error_are_those_of_a_sample_of_the_rows_scores(name):
    scores = row_scores(X, Y, name)[queries_of(N, COUNT)]
    result = rs.compare(X, Y, name, **FEW)
    assert result.raw == pytest.approx(scores.mean()) == rs.similarity(X, Y, name, queries=COUNT)
    assert result.sampling_error == pytest.approx(stats.sem(scores) * np.sqrt(1 - COUNT / N))
    assert (result.n, result.settings["queries"]) == (N, COUNT)


def test_with_all_rows_as_queries_the_result_is_the_usual_one():
    for x, y in ((X, Y), (X[np.arange(N) // 2], Y[np.arange(N) // 2])):
        assert rs.compare(x, y, "mknn", queries=N).to_dict() == rs.compare(x, y, "mknn").to_dict()
    all_but_one = rs.compare(X, Y, "mknn", queries=N - 1)
    assert all_but_one.raw == pytest.approx(rs.similarity(X, Y, "mknn"), abs=1 / N)


@pytest.mark.parametrize("name", ["mknn", "edit-knn"])
def test_the_null_is_that_of_really_permuted_rows(name):
    n, count, draws, generator = 60, 8, 3000, np.random.default_rng(0)
    x, y = (side[:n] + 3 for side in (X, Y))
    queries = queries_of(n, count)
    others, near_x, near_y = np.delete(np.arange(n), queries), *(reference.neighbours(s, 3) for s in (x, y))

    def permuted():
        order = np.empty(n, int)
        order[queries], order[others] = generator.permutation(queries), generator.permutation(others)
        return np.mean([BY_ROW[name](order[near_x[i]], near_y[order[i]]) for i in queries])

    result = rs.compare(x, y, f"{name}:k=3", queries=count, permutations=draws)
    nulls = result.null, [permuted() for _ in range(draws)]
    table = [np.bincount(np.round(np.multiply(null, 3 * count)).astype(int).clip(max=2)) for null in nulls]
    assert stats.chi2_contingency(table).pvalue > RISK


def test_a_draw_moves_queries_among_queries_and_other_rows_anywhere_else():
    design = Chance(4000, queries=8).design(48, None, Streams.of(0))
    orders = np.concatenate(list(design.short_orders(10, 300)))
    np.testing.assert_array_equal(orders[0], np.arange(19))
    assert np.all(np.sort(orders[:, :8], axis=1) == np.arange(8))
    images = np.sort(orders[1:, 8:18], axis=1)
    assert np.all((np.diff(images, axis=1) > 0) | (images[:, 1:] == 18))  # none but "elsewhere" is met twice
    expected = np.append(np.ones(10), 30) / 40
    assert stats.chisquare(np.bincount(orders[1:, 8])[8:], 4000 * expected).pvalue > RISK


@pytest.mark.slow
def test_unrelated_galleries_with_hubs_are_rejected_at_most_alpha_of_the_time():
    def trial(metric, seed):
        generator = np.random.default_rng(seed)
        x, y = generator.standard_normal((2, 80, 12)) * generator.lognormal(size=(2, 80, 1))
        options = {"queries": 8, "permutations": 19, "shuffle": "free", "workers": 1}
        return rs.compare(x, y, metric, rng=seed, **options).pvalue <= 0.05

    assert_level(pooled([("mknn:k=6,distance=euclidean",)], trial))


@pytest.mark.slow
@pytest.mark.parametrize("aggregate", ["max", "max-adjusted", "mean", np.median])
def test_the_sampling_error_is_the_spread_over_samples_of_queries(aggregate):
    results = [
        rs.compare([X, X[:, :4]], [Y, Z], "mknn", aggregate=aggregate, queries=24, permutations=19, rng=seed)
        for seed in range(80)
    ]
    ratio = np.var([r.raw for r in results], ddof=1) / np.mean([r.sampling_error**2 for r in results])
    assert stats.chi2.ppf(RISK, 79) < 79 * ratio < stats.chi2.isf(RISK, 79)


def test_errors_of_many_queries_come_from_batches():
    x, y = reference.related(1500, [6, 7], seed=1, noise=0.5)
    exact = stats.sem(row_scores(x, y)[queries_of(1500, 1000)]) * np.sqrt(1 / 3)
    found = rs.compare(x, y, "mknn", queries=1000, permutations=19).sampling_error
    assert stats.chi2.ppf(RISK, 254) < 254 * (found / exact) ** 2 < stats.chi2.isf(RISK, 254)


def test_queries_that_share_nothing_claim_no_certainty():
    x, y = np.random.default_rng(0).standard_normal((2, 20_000, 4))
    result = rs.compare(x, y, "mknn:k=1", queries=10, permutations=19)
    assert (result.raw, result.pvalue, result.sampling_error) == (0, 1, 0.1)
    assert "Use more queries" in result.notes[0]
    high = rs.compare(x[:2000], y[:2000], "mknn:k=1", queries=10, permutations=19, interval=0.95).interval[1]
    assert high == pytest.approx(1 - 0.05**0.1)  # Clopper and Pearson's bound for none in ten


def test_layers_metrics_and_resources_change_no_score():
    xs, ys = {"a": X, "flat": np.ones((N, 3)), "b": X[:, :3]}, [Y, Z]
    names = ["mknn:k=5", "lcs-knn:k=0.05"]
    together = rs.compare(xs, ys, names, workers=3, memory="20MB", **FEW)
    for name, result in zip(names, together, strict=True):
        assert result.to_dict() == rs.compare(xs, ys, name, workers=1, **FEW).to_dict()
        pairs = [[rs.similarity(xs[key], y, name, queries=COUNT) for y in ys] for key in "ab"]
        np.testing.assert_allclose(result.scores[[0, 2]], pairs)


def test_a_layer_that_both_sides_hold_adds_nothing_to_the_error():
    shared, alone = rs.compare([Z, X], [Y, Z], "mknn", **FEW), rs.compare(X, Y, "mknn", **FEW)
    assert (shared.raw, shared.sampling_error) == pytest.approx((alone.raw, alone.sampling_error))


def test_every_form_of_the_same_points_gives_the_same_score():
    expected, order = rs.similarity(X, Y, "mknn", queries=COUNT), np.random.default_rng(0).permutation(N)
    faint = X * np.where(np.arange(N) % 2, 1e-200, 1)[:, None]
    pairs = [
        (rs.RDM(pdist(X, "cosine")), rs.Kernel(Y @ Y.T)),
        (rs.Features(X, range(N)), rs.Features(Y[order], order)),
        (faint, Y),
    ]
    assert [rs.compare(x, y, "mknn", **FEW).raw for x, y in pairs] == pytest.approx([expected] * 3)
    standardised = rs.similarity(stats.zscore(X), stats.zscore(Y), "mknn", queries=COUNT)
    assert rs.compare(X, Y, "mknn", preprocess="zscore", **FEW).raw == pytest.approx(standardised)


def test_repeated_items_are_used_once():
    rows = np.append(np.arange(N), np.arange(50))
    result = rs.compare(X[rows], Y[rows], "mknn", **FEW)
    assert codes(result) == ["repeats-left-out"]
    assert (result.raw, result.pvalue) == (rs.compare(X, Y, "mknn", **FEW).raw, 1 / 20)
    assert rs.compare(X[rows], Y[rows], "mknn", queries=N + 10).raw == rs.similarity(X, Y, "mknn")


def test_unrelated_series_do_not_pass_and_have_no_interval():
    x, y = np.random.default_rng(0).standard_normal((2, N, 8)).cumsum(axis=1)
    with pytest.raises(rs.AmbiguousInput, match="Adjacent rows are alike"):
        rs.compare(x, y, "mknn", **FEW)
    related = rs.compare(x, x + 0.1 * y, "mknn", interval=0.95, **FEW)
    assert np.isnan(related.interval).all() and "withheld" in codes(related)


def test_stored_groups_are_refused_unless_the_rows_are_free():
    x = rs.Features(X, groups=np.arange(N) // 4)
    with pytest.raises(rs.AmbiguousInput, match="one of each group") as refusal:
        rs.compare(x, Y, "mknn", **FEW)
    assert list(map(str, refusal.value.readings.values())) == ["shuffle='free'"]
    assert rs.compare(x, Y, "mknn", shuffle="free", **FEW).raw == rs.compare(X, Y, "mknn", **FEW).raw


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"queries": N + 1}, "queries=401 is more than the 400 rows"),
        ({"queries": 3}, "at least 8"),
        ({"queries": 0.5}, "whole number"),
        *(({"metric": name}, "mknn, jaccard, lcs-knn, edit-knn") for name in ("cka", "cycle-knn", "cknna")),
        ({"metric": "imbalance", "queries": N}, "imbalance needs more"),
        ({"groups": np.arange(N) % 4}, "cannot take groups"),
        ({"groups": np.arange(N) % 4, "shuffle": "within"}, "cannot take shuffle='within'"),
        ({"shuffle": "shift"}, "cannot take shuffle='shift'"),
        ({"block": 100}, "Leave one out"),
        ({"control": Z}, "every pair of rows"),
        ({"permutations": np.tile(np.arange(N), (19, 1))}, "Give a count"),
        ({"null": "moments"}, "moments"),
        ({"metric": "mknn:k=300", "memory": "1MB"}, "fewer queries"),
    ],
)
def test_what_cannot_take_queries_is_refused(options, words):
    with pytest.raises(rs.InputError, match=words):
        rs.compare(X, Y, **{"metric": "mknn", "queries": COUNT, **options})


def test_preprocessing_counts_against_the_budget():
    x = np.zeros((100_000, 200), np.int8)
    with pytest.raises(rs.InputError, match="copies whole layers"):
        rs.compare(x, x, "mknn", queries=COUNT, preprocess="unit", memory="100MB")


def test_other_questions_refuse_queries(tmp_path):
    calls = [
        lambda: rs.compare_items(X, Y, "mknn", queries=COUNT),
        lambda: rs.compare_models({"a": X, "b": Y, "c": Z}, "mknn", queries=COUNT),
        lambda: rs.compare_subjects({"a": X}, {"b": Y, "c": Z}, "mknn", queries=COUNT),
    ]
    for call in calls:
        with pytest.raises(rs.InputError, match="does not take queries="):
            call()


@pytest.mark.slow
def test_intervals_cover_the_score_of_a_new_gallery():
    def pair(seed):
        x, noise = np.random.default_rng(seed).standard_normal((2, 300, 5))
        return x, x + 0.5 * noise

    truth = np.mean([rs.similarity(*pair(seed), "mknn") for seed in range(100, 140)])
    options = {"queries": 30, "permutations": 19, "interval": 0.95}
    bounds = np.array([rs.compare(*pair(seed), "mknn", rng=seed, **options).interval for seed in range(30)])
    assert np.sum((bounds[:, 0] < truth) & (truth < bounds[:, 1])) >= at_least(30, 0.95)
    assert np.ptp(bounds, axis=1).mean() < truth / 2


def test_a_difference_takes_queries():
    result = rs.difference(X, X + 0.05 * Y[:, :6], Z[::-1], "mknn", **FEW)
    assert result.verdict == "x is closer to y1" and "60 queries" in repr(result)


def test_a_curve_keeps_its_queries_as_the_gallery_grows():
    curve = rs.sample_curve(X, Y, "mknn", **FEW)
    assert curve.sizes.tolist() == [100, 200, 400]
    design = Chance(queries=COUNT).design(N, None, Streams.of(0))
    assert set(design.queries) < set(design.gallery(100)) < set(design.gallery(200))
    for size, raw in zip(curve.sizes, curve.raw, strict=True):
        rows = design.gallery(size)
        assert raw == pytest.approx(row_scores(X[rows], Y[rows])[np.isin(rows, design.queries)].mean())
    np.testing.assert_allclose(curve.chance, 10 / (curve.sizes - 1), rtol=0.2)
    assert curve.to_frame().sampling_error.min() > 0 and "sampling error" in repr(curve)
    assert curve.plot().axes[0].containers[0].has_yerr


def test_the_smallest_gallery_is_the_queries():
    curve, rows = rs.sample_curve(X, Y, "mknn", [COUNT], interval=0.9, **FEW), queries_of(N, COUNT)
    assert (curve.raw[0], curve.sampling_errors[0]) == (pytest.approx(reference.mknn(X[rows], Y[rows])), 0)
    with pytest.raises(rs.InputError, match="at least the 60 rows"):
        rs.sample_curve(X, Y, "mknn", [COUNT - 1, N], **FEW)


@pytest.mark.slow
def test_no_layer_is_copied_to_widen_it_drop_repeats_or_take_a_sample(monkeypatch):
    monkeypatch.setattr("repscope._compute.columns._ENTRIES_AT_ONCE", 2**16)
    monkeypatch.setattr(layer_module, "_ENTRIES_AT_ONCE", 2**16)
    x, y = np.random.default_rng(0).integers(0, 100, (2, 100_000, 400), np.int8)
    x[1], y[1] = x[0], y[0]
    rs.compare(x[:3000], y[:3000], "mknn", **FEW)  # compiles
    tracemalloc.start()
    try:
        curve = rs.sample_curve(x, y, "mknn", [90_000], workers=1, **FEW)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "repeats-left-out" in codes(curve) and peak < x.nbytes * 0.75


def test_the_command_takes_queries(cli, tmp_path):
    paths = [tmp_path / "x.npy", tmp_path / "y.npy"]
    np.save(paths[0], X)
    np.save(paths[1], Y)
    report = tmp_path / "report.html"
    (values,) = json.loads(cli("compare", *paths, "--queries", COUNT, "--json", "--report", report).out)[
        "results"
    ]
    expected = rs.compare(X, Y, "mknn", queries=COUNT)
    assert comparison_from_dict(values).sampling_error == expected.sampling_error
    assert "mean over 60 random items" in report.read_text() and "(sampling error" in report.read_text()
    assert expected.to_frame()["sampling_error"].item() == expected.sampling_error
    assert "sampling error" in cli("compare", *paths, "--queries", COUNT).out
