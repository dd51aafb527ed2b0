import dataclasses
import json
import subprocess
import sys
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import reference
from reference import related
from scipy import stats

import repscope as rs
from repscope._compute import pairwise
from repscope._compute.cache import Cache, Content
from repscope._data import layer as layer_module
from repscope._questions.pair.result import comparison_from_dict
from repscope._scoring import Options, prepare, score

LAYERS = related(80, [20, 30, 25, 40, 35], seed=0, noise=3)
XS, YS = LAYERS[:2], LAYERS[2:]


def test_similarity_is_a_float_for_arrays_and_a_table_for_models():
    assert isinstance(rs.similarity(XS[0], YS[0]), float)
    assert rs.similarity(XS[:1], YS[0]).shape == (1, 1)
    np.testing.assert_array_equal(rs.similarity(XS, dict(enumerate(YS))), rs.compare(XS, YS).scores)


def test_a_call_repeats_unless_asked_not_to_and_leaves_global_randomness_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    generator = np.random.default_rng(0)
    nulls = [rs.compare(XS, YS, rng=rng).null.tobytes() for rng in (0, 0, generator, generator, 1, None)]
    assert nulls[0] == nulls[1] == nulls[2]
    assert len(set(nulls)) == 4
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_result_is_frozen_and_survives_strict_json():
    result = rs.compare([np.ones((80, 2)), *XS], YS, interval=0.9)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.raw = 1
    with pytest.raises(ValueError, match="read-only"):
        result.null[0] = 1
    values = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert values["scores"][0] == [None] * 3
    assert comparison_from_dict(values).to_dict() == values


@pytest.mark.parametrize("options", [{}, {"metric": "shape-distance"}, {"shuffle": "shift"}])
def test_another_alpha_needs_no_new_permutations(options):
    first, again = (rs.compare(XS, YS, alpha=alpha, **options) for alpha in (0.05, 0.2))
    assert first.at(0.2).to_dict() == again.to_dict()
    with pytest.raises(rs.InputError, match="more permutations"):
        first.at(0.001)


def test_layer_names_stay_text_in_a_notebook_and_in_a_figure():
    name = r"<b>$\oops{$"
    result = rs.compare({name: 2 * YS[0], "other": XS[0]}, YS)
    assert name in str(result)
    assert "&lt;b&gt;" in result._repr_html_()
    figure = result.plot()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.axes[0].get_yticklabels()[0].get_text() == name.replace("$", r"\$")


def test_the_shift_test_matches_its_definition():
    x, y = rs.testing.time_series(90, 5, strength=0.6, rng=3)
    for metric in ("cka", "cka-unbiased", "mknn", "rsa", "cca"):
        scores = np.array(
            [reference.DEFINITIONS[metric](x[22:68], y[22 + s : 68 + s]) for s in range(-22, 23)]
        )
        result = rs.compare(x, y, metric, shuffle="shift", alpha=0.1)
        np.testing.assert_allclose(np.insert(result.null, 22, result.raw), scores, atol=1e-6)
        assert result.pvalue == min(1, np.sum(scores >= scores[22] - 1e-9) / 23)
        assert result.threshold == pytest.approx(
            np.sort(scores)[-3], abs=1e-6
        )  # p = 2/23 passes, 3/23 does not


def test_an_exact_test_agrees_with_scipy():
    x, y = related(6, [1, 1], seed=1, noise=2)
    expected = stats.permutation_test(
        (np.arange(6),), lambda p: reference.cka(x, y[p]), permutation_type="pairings", alternative="greater"
    )
    result = rs.compare(x, y, "cka", permutations=1000)
    assert result.pvalue == pytest.approx(expected.pvalue)
    assert "all 719 other permutations" in str(result)


def test_equal_scores_tie_although_their_sums_are_rounded_differently():
    generator = np.random.default_rng(0)
    x, y = np.eye(3)[np.sort(generator.integers(0, 3, 24))], np.eye(2)[generator.integers(0, 2, 24)]
    orders = np.array([generator.permutation(24) for _ in range(500)])
    for metric in ("cka", "cka-unbiased", "rsa", "dcor", "procrustes", "cca"):
        scores = np.array([reference.DEFINITIONS[metric](x, y[p]) for p in [np.arange(24), *orders]])
        assert np.sum(np.abs(scores - scores[0]) < 1e-9) > 10
        assert rs.compare(x, y, metric, permutations=orders).pvalue == np.mean(scores >= scores[0] - 1e-9)


def test_preprocessing_matches_its_definitions():
    def platonic(layers):
        limit = np.quantile(np.abs(np.hstack(layers)), 0.95, axis=1).mean()
        return unit([layer.clip(-limit, limit) for layer in layers])

    def unit(layers):
        return [layer / np.linalg.norm(layer, axis=1, keepdims=True) for layer in layers]

    for name, plain in {
        "platonic": platonic,
        "unit": unit,
        "zscore": lambda ls: list(map(stats.zscore, ls)),
    }.items():
        np.testing.assert_allclose(
            rs.similarity(XS, YS, preprocess=name), rs.similarity(plain(XS), plain(YS)), atol=1e-6
        )


def test_rows_and_groups_are_matched_by_id():
    ids, groups = [f"item{i}" for i in range(80)], np.arange(80) % 5
    order = np.random.default_rng(0).permutation(80)[:70]
    x, y = rs.Features(XS, ids), rs.Features([layer[order] for layer in YS], np.array(ids)[order])
    kept = np.sort(order)
    expected = rs.compare([a[kept] for a in XS], [b[kept] for b in YS], groups=groups[kept], shuffle="within")
    for labels in (groups, pd.Series(groups, ids)[::-1], dict(zip(ids, groups, strict=True))):
        result = rs.compare(x, y, groups=labels, shuffle="within")
        np.testing.assert_array_equal(result.null, expected.null)
        assert "10 of x" in result.notes[0]


@pytest.fixture
def calls(monkeypatch):
    """Counts the Gram matrices and the neighbour searches."""
    counts = Counter()

    def count(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: counts.update([name]) or real(*arguments))

    count(pairwise, "gram")
    count(layer_module, "search_points")
    return counts


def test_several_metrics_share_their_work_and_give_the_bits_of_separate_calls(calls):
    metrics = [
        "mknn:k=3",
        "cka",
        "mknn:k=20",
        "cknna",
        "cka-unbiased",
        "cka-rbf",
        "cka-rbf:median=0.5",
        "rsa",
    ]
    together = rs.compare(XS, YS, metrics, workers=1)
    assert calls == {"gram": 2 * 5, "search_points": 5}  # per layer: one in float32, one in float64
    assert [r.to_dict() for r in together] == [rs.compare(XS, YS, metric).to_dict() for metric in metrics]


def test_a_cache_prepares_each_model_once_and_changes_nothing(calls):
    models, cache = (
        [rs.Features(layer) for layer in LAYERS[:3]],
        Cache(10**8, set(Content) - {Content.VALUES}),
    )
    metrics, pairs = [rs.metrics.CKA(), rs.metrics.MutualKNN()], [(0, 1), (0, 2), (1, 2)]
    tables = {}
    for a, b in pairs:
        with Options().run.started("Comparing", cache):
            sides = prepare({"x": models[a], "y": models[b]}, metrics, Options())
            for metric in metrics:
                tables[a, b, metric] = score(metric, sides["x"], sides["y"], sides.design).tables
    assert calls == {"gram": 3, "search_points": 4}  # a model on both sides needs two orders of ties
    for (a, b, metric), found in tables.items():
        result = rs.compare(models[a], models[b], metric)
        assert found.scores.ravel().tolist() == [result.raw, *result.null]
    assert cache.used > 0
    for model in models:
        cache.forget(model)
    assert cache.used == 0


@pytest.mark.slow
@pytest.mark.parametrize(("metric", "budget"), [("cka", 16e6), ("rsa", 20e6), ("mknn:k=100", 14e6)])
def test_a_memory_budget_is_kept_and_changes_no_bit(metric, budget):
    layers = related(400, [60] * 39, seed=1)
    whole = rs.compare(layers[:21], layers[21:], metric, permutations=3, alpha=0.25)
    tracemalloc.start()
    chunked = rs.compare(layers[:21], layers[21:], metric, permutations=3, alpha=0.25, memory=budget)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < budget
    assert chunked.to_dict() == whole.to_dict()


def test_work_that_cannot_fit_is_refused_before_any_value_is_read():
    nan = np.broadcast_to(np.nan, (2_000_000, 5))
    with pytest.raises(rs.InputError, match=r"rsa on 2,000,000 rows.*needs .* TB.*block="):
        rs.compare(nan, nan, "rsa")
    with pytest.raises(rs.InputError, match="fewer permutations"):
        rs.compare([nan[:50]] * 300, [nan[:50]] * 300, permutations=10**6)
    with pytest.raises(rs.InputError, match="limit is 10,000"):
        rs.compare([nan[:50]] * 10_001, nan[:50])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_ulimit_is_respected():
    script = """
import resource, numpy as np, psutil, repscope as rs
x = np.random.default_rng(0).normal(size=(9000, 4))
rs.compare(x[:50], x[:50], "rsa")
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, -1))
try:
    rs.compare(x, x, "rsa")
except rs.InputError as error:
    print(error)
print(rs.compare(x, x, "rsa", block=300, permutations=19).raw)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "block=" in done.stdout, done.stderr
    assert done.stdout.endswith("1.0\n")


def test_blocks_average_the_metric_over_a_partition_of_the_rows():
    x, y = related(100, [4, 4], seed=2)
    seen = []

    def spy(a, b):
        seen.append((a, reference.cka(a, b)))
        return seen[-1][1]

    assert rs.similarity(x, y, spy, block=25) == pytest.approx(np.mean([score for _, score in seen]))
    assert sorted(np.concatenate([a[:, 0] for a, _ in seen])) == sorted(x[:, 0])
    ours, plain = (rs.compare(x, y, metric, block=25, permutations=19) for metric in ("cka", reference.cka))
    np.testing.assert_allclose(ours.null, plain.null, atol=1e-6)
    assert rs.compare(x, y, block=1000).to_dict() == rs.compare(x, y).to_dict()


@pytest.mark.parametrize("metric", rs.metrics.names())
@pytest.mark.parametrize("shuffle", [None, "within", "both", "shift"])
def test_every_metric_runs_in_blocks_under_every_design_with_the_same_bits_on_any_threads(metric, shuffle):
    x, y = related(320, [6, 7], seed=3, noise=0.5)
    groups = {"within": np.arange(320) % 3, "both": np.arange(320) // 4}.get(shuffle)
    options = {"block": 100, "permutations": 6, "alpha": 0.25, "groups": groups, "shuffle": shuffle}
    one, three = (rs.compare(x, y, metric, workers=workers, **options) for workers in (1, 3))
    assert one.to_dict() == three.to_dict()
    assert one.calibrated > 0


def test_neighbours_of_more_rows_than_a_gram_matrix_is_made_for(calls):
    from sklearn.neighbors import NearestNeighbors

    x, y = related(5000, [6, 7], seed=4, noise=0.2)
    lists = [NearestNeighbors(n_neighbors=10, metric="cosine").fit(a).kneighbors()[1] for a in (x, y)]
    assert rs.similarity(x, y, "mknn") == pytest.approx(
        (lists[0][:, :, None] == lists[1][:, None]).sum() / 50_000
    )
    assert calls["gram"] == 0


@pytest.mark.parametrize(
    "options", [{}, {"block": 40}, {"interval": 0.9}, {"shuffle": "shift"}, {"metric": "mknn"}]
)
def test_the_progress_bar_moves_to_its_end(monkeypatch, options):
    import tqdm

    steps = []
    monkeypatch.setattr(tqdm.tqdm, "update", lambda bar, amount: steps.append(amount))
    rs.compare(XS, YS, progress=True, **options)
    assert len(steps) > 3
    assert sum(steps) == pytest.approx(1)


@pytest.mark.parametrize("depths", [(40, 2), (2, 40)])
def test_the_deeper_side_goes_in_chunks_even_with_memory_to_spare_and_is_still_prepared_once(calls, depths):
    held = []

    class Large(rs.metrics.CKA):
        def footprint(self, n, width):
            return super().footprint(n, width)._replace(held=2**25)

        def scorer(self, xs, ys, workload):
            held.append(len(xs) + len(ys))
            return super().scorer(xs, ys, workload)

    layers = related(20, [30] * 42, seed=5)
    x, y = layers[: depths[0]], layers[depths[0] :]
    scores = rs.similarity(x, y, Large(), workers=1)
    assert (held, calls["gram"]) == ([18, 18, 10], 42)
    np.testing.assert_array_equal(scores, rs.similarity(x, y, "cka"))


def test_linear_cka_takes_its_slower_route_when_no_gram_matrix_fits(calls):
    x, y = related(1500, [400, 400], seed=6)
    quick = rs.compare(x, y, permutations=19)
    assert calls["gram"] == 2
    lean = rs.compare(x, y, permutations=19, memory="45MB")
    assert calls["gram"] == 2
    np.testing.assert_allclose([lean.raw, *lean.null], [quick.raw, *quick.null], atol=1e-6)
