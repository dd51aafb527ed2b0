"""`compare_subjects` against published values, rsatoolbox and plain loops."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import simulations
from natsort import natsorted
from reference import related
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import repscope as rs
from repscope._questions.subjects import scores as subjects_scores
from repscope._questions.subjects import small_rdms

N = 24
QUICK = {"permutations": 39}

# The means of animacy, monkeyIT, HMAX and V1, and the lower and upper ceiling, by rsatoolbox 0.3.2.
RSA92 = {
    "pearson": (0.38714, 0.33354, 0.15208, 0.02500, 0.39441, 0.68041),
    "spearman": (0.38622, 0.29632, 0.15987, 0.02651, 0.37231, 0.66572),
    "rho-a": (0.33446, 0.29632, 0.15987, 0.02651, 0.37231, 0.66572),
    "kendall-a": (0.22303, 0.20086, 0.10726, 0.01793, 0.25394, 0.47665),
    "whitened-cosine": (0.40508, 0.65008, 0.37182, 0.49366, 0.66468, 0.81732),
    "whitened-pearson": (0.42815, 0.36557, 0.15590, 0.11046, 0.42977, 0.69578),
}
RSATOOLBOX = {
    "pearson": "corr",
    "spearman": "spearman",
    "cosine": "cosine",
    "rho-a": "rho-a",
    "kendall-a": "tau-a",
    "whitened-cosine": "cosine_cov",
    "whitened-pearson": "corr_cov",
}


def study(seed=0, subjects=4, regions=("V1", "IT")):
    """A model of three layers, one of one, and subjects of unequal widths."""
    layers = iter(related(N, [5, 6, 7, 4, *range(5, 5 + subjects * len(regions))], seed))
    models = {"deep": {name: next(layers) for name in "abc"}, "flat": next(layers)}
    return models, {f"s{number}": {name: next(layers) for name in regions} for number in range(subjects)}


def assert_same(first, second, atol=1e-5):
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame(), atol=atol, rtol=1e-3)
    pd.testing.assert_frame_equal(first.differences, second.differences, atol=atol, rtol=1e-3)
    np.testing.assert_allclose(first.ceiling, second.ceiling, atol=atol)


@pytest.fixture(scope="module")
def rsa92(data):
    return rs.load(data / "rsa92" / "92_modelRDMs.mat"), rs.load(data / "rsa92" / "92_brainRDMs.mat")


@pytest.mark.parametrize("corr", RSA92)
def test_known_scores_and_ceilings_of_human_it(rsa92, corr):
    result = rs.compare_subjects(*rsa92, f"rsa:corr={corr}", permutations=19, interval=None)
    raw = result.to_frame().set_index("model").raw[["animacy", "monkeyIT", "HMAX", "V1"]]
    np.testing.assert_allclose([*raw, *np.ravel(result.ceiling)], RSA92[corr], atol=1e-5)


def test_known_tests_and_intervals_of_human_it(rsa92):
    result = rs.compare_subjects(*rsa92, "rsa")
    table, quantile = result.to_frame().set_index("model"), stats.t.ppf(0.975, 3)
    np.testing.assert_allclose(
        result.scores["monkeyIT"].ravel(), [0.34451, 0.2198, 0.40901, 0.21197], atol=1e-5
    )
    assert table.pvalue["V1"] == pytest.approx(0.18, abs=0.05)
    # The standard errors of the corrected bootstrap of Schütt et al. (2023).
    assert (table.high - table.raw)["monkeyIT"] / quantile == pytest.approx(0.057, rel=0.15)
    pair = result.differences.set_index(["first", "second"]).loc["animacy", "monkeyIT"]
    assert pair.estimate == pytest.approx(0.08990, abs=1e-5)
    assert (pair.high - pair.estimate) / quantile == pytest.approx(0.037, rel=0.15)

    beyond = rs.compare_subjects(*rsa92, "rsa", control=rsa92[0]["animacy"], interval=None, **QUICK)
    raw = beyond.to_frame().set_index("model").raw
    np.testing.assert_allclose(raw[["monkeyIT", "HMAX", "animacy"]], [0.15182, 0.13537, np.nan], atol=1e-5)
    apart = rs.compare_subjects(*rsa92, scans="apart", interval=None, **QUICK)
    np.testing.assert_allclose(np.ravel(apart.ceiling), [0.32795, 0.52498], atol=1e-5)


def test_known_scores_of_the_fingers_of_seven_subjects(data):
    file = np.load(data / "brain" / "ejaz_fingers.npz")
    subjects = {
        name: rs.from_trials(
            file[name], file[f"{name}_finger"], file[f"{name}_run"], "crossnobis", order="sorted"
        )
        for name in (f"s{number}" for number in range(1, 8))
    }
    models = {name: rs.RDM(file[f"model_{name}"]) for name in ("Muscle", "Naturalstats", "somatotopy")}
    result = rs.compare_subjects(models, subjects, "rsa:corr=pearson")
    found = [*result.to_frame().raw, *np.ravel(result.ceiling)]
    np.testing.assert_allclose(found, [0.77084, 0.84784, 0.63832, 0.87079, 0.90537], atol=1e-5)


def test_intervals_of_cross_validated_distances_are_not_cut_at_zero():
    models, _ = study()
    generator = np.random.default_rng(0)
    noise = {name: rs.RDM(generator.standard_normal(N * (N - 1) // 2), squared=True) for name in "abc"}
    assert rs.compare_subjects(models, noise, "cka", **QUICK).to_frame().low.max() < 0
    found = rs.compare_models(noise, "cka", interval=0.99)
    pairs = np.triu_indices(3, 1)
    np.testing.assert_allclose(found.intervals[0][pairs].mean(axis=1), found.scores[0][pairs])


@pytest.mark.parametrize("corr", RSATOOLBOX)
def test_scores_and_ceilings_agree_with_rsatoolbox(corr):
    toolbox = pytest.importorskip("rsatoolbox")
    model, *subjects = related(N, [3, 5, 6, 7, 8], seed=1)
    model = pdist(model > 0, "hamming")
    brains = toolbox.rdm.RDMs(np.array([scale * (pdist(each) - 2) for scale, each in enumerate(subjects, 1)]))
    result = rs.compare_subjects({"m": rs.RDM(model)}, brains, f"rsa:corr={corr}", **QUICK)
    expected = toolbox.rdm.compare(toolbox.rdm.RDMs(model), brains, RSATOOLBOX[corr])
    np.testing.assert_allclose(result.scores["m"].ravel(), expected.ravel(), atol=1e-5)
    ceiling = toolbox.inference.boot_noise_ceiling(brains, method=RSATOOLBOX[corr])
    np.testing.assert_allclose(np.ravel(result.ceiling), ceiling, atol=1e-5)


@pytest.mark.parametrize("metric", ["rsa", "cka", "shape-distance"])
def test_pvalues_are_those_of_a_plain_loop_with_one_permutation_for_all(metric):
    models, subjects = study()
    generator = np.random.default_rng(1)
    models["deep"] = {name: generator.standard_normal((N, 6)) for name in "abc"}  # so that p is not the least
    orders = np.array([generator.permutation(N) for _ in range(19)])
    result = rs.compare_subjects(models, subjects, metric, permutations=orders, interval=None)
    sign = -1 if metric == "shape-distance" else 1

    def best(model, order):
        shuffled = [layer[order] for subject in subjects.values() for layer in subject.values()]
        return (sign * rs.similarity(model, shuffled, metric)).reshape(-1, 4, 2).mean(axis=1).max(axis=0)

    draws = np.array(
        [np.ravel([best(each, order) for each in models.values()]) for order in (range(N), *orders)]
    )
    standard, table = stats.zscore(draws, axis=0), result.to_frame()
    np.testing.assert_allclose(table.raw, sign * draws[0], atol=1e-5)
    np.testing.assert_allclose(table.chance, sign * draws[1:].mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(table.pvalue, (draws >= draws[0]).mean(axis=0))
    np.testing.assert_allclose(
        table.adjusted_pvalue, (standard.max(axis=1)[:, None] >= standard[0]).mean(axis=0)
    )


def test_the_test_over_subjects_takes_chance_off():
    generator = np.random.default_rng(0)
    model, *brains = generator.standard_normal((9, N, 200))
    subjects = dict(enumerate(brains))
    ranked = rs.compare_subjects({"m": model}, subjects, **QUICK)
    expected = stats.ttest_1samp(ranked.scores["m"].ravel(), 0, alternative="greater").pvalue
    assert ranked.to_frame().pvalue_subjects[0] == pytest.approx(expected)
    wide = rs.compare_subjects({"m": model, "narrow": model[:, :2]}, subjects, "cka")
    assert wide.to_frame().raw[0] > 0.85 and wide.to_frame().pvalue_subjects[0] > 1e-4
    assert wide.differences.pvalue[0] > 1e-4  # although the raw scores differ by 0.6
    between = [rs.similarity(a, b, "cka") for a in brains for b in brains if a is not b]
    assert wide.ceiling[0][0] == pytest.approx(np.mean(between), abs=1e-5) and wide.ceiling[1] is None
    assert "mean score between two subjects" in " ".join(wide.notes)


@pytest.mark.parametrize("corr", ["spearman", "pearson", "rho-a"])
@pytest.mark.parametrize("control", [None, np.arange(N) ** 2.0])
def test_small_rdms_scored_at_once_give_what_the_engine_gives(corr, control, monkeypatch):
    models, subjects = study()
    models["rare"] = rs.RDM(pdist((np.arange(N) < 2)[:, None]))  # constant on a quarter of the halves
    del subjects["s1"]["IT"]
    arguments = (models, subjects, f"rsa:corr={corr}")
    monkeypatch.setattr(small_rdms, "_CHUNK_ENTRIES", 1000)
    at_once = rs.compare_subjects(*arguments, control=control, **QUICK)
    monkeypatch.setattr(small_rdms, "MOST_ROWS", 0)
    assert_same(at_once, rs.compare_subjects(*arguments, control=control, **QUICK))


def test_regions_give_the_same_alone_together_and_in_batches(monkeypatch):
    models, subjects = study()
    subjects["s0"] = {"IT": subjects["s0"]["IT"]}
    subjects["s2"]["V1"] = np.ones((N, 3))
    together = rs.compare_subjects(models, subjects, **QUICK)
    assert together.regions == ("IT", "V1") and "These use fewer: 'V1 (2)'" in " ".join(together.notes)
    assert np.isnan(together.scores["deep"]).all(axis=1).tolist() == [[0, 1], [0, 0], [0, 1], [0, 0]]
    alone = rs.compare_subjects(models, {name: subjects[name]["V1"] for name in ("s1", "s3")}, **QUICK)
    columns = ["raw", "pvalue", "pvalue_subjects", "low", "high", "held_out"]
    np.testing.assert_allclose(together.to_frame()[columns][1::2], alone.to_frame()[columns], atol=1e-5)
    assert together.ceiling[0][1] == pytest.approx(alone.ceiling[0][0])
    monkeypatch.setattr(subjects_scores, "_TABLE_ENTRIES", 1)
    assert_same(together, rs.compare_subjects(models, subjects, workers=1, **QUICK))


@pytest.mark.slow
def test_a_held_out_layer_is_the_good_one_and_luck_is_not_held_out():
    generator = np.random.default_rng(0)
    good, *brains = related(40, [6] * 7, generator, noise=0.3)
    noise = list(generator.standard_normal((12, 40, 3)))
    models = {"good": good, "buried": [*noise, good], "lucky": noise}
    for metric in ("rsa", "mknn:k=4"):
        table = rs.compare_subjects(models, dict(enumerate(brains)), metric, **QUICK).to_frame()
        assert table.best_layer[1] == "layer12" and table.held_out[1] == pytest.approx(table.raw[0], abs=0.01)
        assert table.held_out[2] < table.raw[2] and table.low[2] < table.held_out[2] < table.high[2]


def test_subjects_are_matched_by_id_and_an_unnamed_model_is_not_guessed():
    models, subjects = study(regions=["IT"])
    generator = np.random.default_rng(0)
    named = {name: rs.Features(model, range(N)) for name, model in models.items()}
    orders = {name: generator.permutation(N) for name in subjects}
    shuffled = {name: rs.Features({"IT": subjects[name]["IT"][rows]}, rows) for name, rows in orders.items()}
    assert_same(rs.compare_subjects(named, shuffled, **QUICK), rs.compare_subjects(models, subjects, **QUICK))
    with pytest.raises(rs.InputError, match="different ids or orders"):
        rs.compare_subjects(models, shuffled)


def test_scans_are_averaged_by_name_or_by_label():
    model, *scans = related(N, [5] * 7, seed=0)
    names = [f"sub-{who}_ses-{when}" for who in "abc" for when in ("pre", "post")]
    order = np.random.default_rng(0).permutation(N)
    models = {"m": rs.Features(model, range(N))}
    for form in (lambda points: squareform(pdist(points)), np.array):
        wrap = np.array if form is np.array else rs.RDM
        means = {
            f"sub-{who}": wrap((form(a) + form(b)) / 2)
            for who, a, b in zip("abc", scans[::2], scans[1::2], strict=True)
        }
        given = {
            name: rs.Features(wrap(form(each)), range(N)) for name, each in zip(names, scans, strict=True)
        }
        given[names[1]] = rs.Features(wrap(form(scans[1][order])), order)
        expected = rs.compare_subjects(models, means, **QUICK)
        for rule in ("average", list("aabbcc"), *[None] * (wrap is rs.RDM)):
            assert_same(rs.compare_subjects(models, given, scans=rule, **QUICK), expected)
    with pytest.raises(rs.InputError, match="look like scans of one subject"):
        rs.compare_subjects(models, given)
    assert len(rs.compare_subjects(models, given, scans="apart", **QUICK).subjects) == 6


def test_a_subject_never_counts_once_for_each_region():
    models, subjects = study()
    flat = {
        f"sub{name[1]}_{region}": layer for name, own in subjects.items() for region, layer in own.items()
    }
    assert_same(rs.compare_subjects(models, flat, **QUICK), rs.compare_subjects(models, subjects, **QUICK))
    unmarked = {name.replace("sub", "x"): layer for name, layer in flat.items()}
    with pytest.raises(rs.AmbiguousInput, match="combine two things"):
        rs.compare_subjects(models, unmarked, **QUICK)
    assert len(rs.compare_subjects(models, unmarked, scans="apart", **QUICK).subjects) == 8
    with pytest.raises(rs.InputError, match=r"'s0' and .*'again' hold the same numbers"):
        rs.compare_subjects(models, subjects | {"again": subjects["s0"]}, **QUICK)


def test_clusters_find_the_times_of_an_effect_in_any_order_of_the_layers():
    generator, times = np.random.default_rng(0), np.arange(-100, 500, 50)
    model = generator.standard_normal((N, 4))
    subjects = {
        name: {
            f"{time} ms": (100 <= time <= 250) * 2 * model + generator.normal(size=(N, 4)) for time in times
        }
        for name in "abc"
    }
    subjects["a"] = dict(sorted(subjects["a"].items()))
    result = rs.compare_subjects({"m": model}, subjects, series=True, permutations=199)
    assert result.settings["times"] == times.tolist() and "order of their numbers" in " ".join(result.notes)
    (cluster,) = result.clusters.query("pvalue <= 0.01").itertuples()
    assert cluster.first in ("50 ms", "100 ms") and cluster.last in ("250 ms", "300 ms")
    assert "do not say when" in repr(result).replace("\n ", "") and result.plot().axes


def test_one_subject_and_few_items_say_what_they_cannot_show():
    models, subjects = study()
    alone = rs.compare_subjects(models, {"only": subjects["s0"]}, **QUICK)
    assert alone.ceiling is None and alone.to_frame().pvalue_subjects.isna().all()
    assert alone.settings["intervals_over"] == ["items"] and "this one subject" in repr(alone)

    model, other, *brains = related(6, [3] * 7, seed=0)
    few = rs.compare_subjects({"a": model, "b": other}, dict(enumerate(brains)))
    assert few.settings["exact"] and "for these items alone" in " ".join(few.notes)
    paired = stats.ttest_rel(few.scores["a"].ravel(), few.scores["b"].ravel())
    assert few.differences.pvalue[0] == pytest.approx(paired.pvalue)
    neither = rs.compare_subjects({"a": model, "b": other}, {"only": brains[0]})
    assert neither.differences.empty and neither.to_frame().low.isna().all()


def test_the_result_is_frozen_and_strict_json():
    models, subjects = study()
    result = rs.compare_subjects(models, subjects, **QUICK)
    assert result.scores["deep"].shape == (4, 3, 2) and not result.scores["deep"].flags.writeable
    table = result.differences
    table["estimate"] = 0
    assert result.differences.estimate.all()
    stored = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    pd.testing.assert_frame_equal(pd.DataFrame(stored["table"]), result.to_frame())
    pd.testing.assert_frame_equal(pd.DataFrame(stored["differences"]), result.differences)
    assert list(result.clusters) == ["model", "first", "last", "mass", "pvalue", "pvalue_subjects"]


MODELS, SUBJECTS = study()
ONE = MODELS["flat"]


@pytest.mark.parametrize(
    ("models", "subjects", "options", "message"),
    [
        (ONE, SUBJECTS, {}, "models is a ndarray"),
        (MODELS, {}, {}, "subjects is empty"),
        (MODELS, SUBJECTS, {"aggregate": "mean"}, "one of: max, max-adjusted"),
        (MODELS, SUBJECTS, {"series": "yes"}, "True or False"),
        (MODELS, SUBJECTS, {"scans": "average"}, "do not show which scans"),
        (MODELS, SUBJECTS, {"scans": "aab"}, "must be one of"),
        (MODELS, SUBJECTS, {"scans": list("aabb")}, "cannot be averaged"),
        (MODELS, SUBJECTS, {"scans": list("ab")}, "each of the 4 subjects"),
        (MODELS, SUBJECTS, {"metric": "mknn:k=12"}, "interval=None"),
        (MODELS, {"a": {"V1": ONE, "IT": ONE}, "b": {"v1": ONE, "it": ONE}}, {}, "no region in common"),
        (MODELS, {"sub1_a": ONE, "sub1_b": ONE, "sub2_c": ONE}, {}, "name the same subject"),
        (MODELS, {"a": ONE, "b": ONE}, {"series": True}, "has one layer"),
        (MODELS, {"a": [ONE] * 3, "b": [ONE] * 2}, {"series": True}, "different times"),
        (
            MODELS,
            {"a": {"p": ONE, "q": ONE}, "b": {"q": ONE, "p": ONE}},
            {"series": True},
            "different orders",
        ),
        (MODELS, rs.Features([ONE, ONE]), {"series": True}, "times of one subject"),
        ({"m": ONE}, SUBJECTS, {"control": rs.RDM(pdist(ONE))}, "No model has a score.*explains it wholly"),
    ],
)
def test_refusals(models, subjects, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare_subjects(models, subjects, **options)


@pytest.mark.parametrize(
    ("names", "noted"),
    [
        (["sub-01", "sub-02"], True),
        (["S1", "S2", "S3"], True),
        (["judge | subject1", "judge | subject2"], True),
        (["IT | BE | Session: 1", "IT | KO | Session: 1", "IT | BE | Session: 2"], True),
        (["S1", "S2"], False),
        (["V1", "V2", "V3"], False),
        (["sub01_V1", "sub01_IT"], False),
        (["sublayer1", "sublayer2"], False),
        (["layer1_run1", "layer2_run1", "layer1_run2"], False),
    ],
)
def test_compare_points_here_when_layers_look_like_subjects(names, noted):
    result = rs.compare(ONE, dict.fromkeys(names, ONE**2), **QUICK)
    assert ("repscope subjects" in " ".join(result.notes)) == noted


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["cka", "shape-distance"])
def test_a_wide_layer_of_noise_that_hides_a_real_one_is_noted_and_can_be_passed(metric):
    generator = np.random.default_rng(0)
    good = generator.standard_normal((40, 4))
    subjects = {
        name: good @ generator.normal(size=(4, 60)) + 5 * generator.normal(size=(40, 60)) for name in "abcd"
    }
    models = {"net": {"wide": generator.standard_normal((40, 300)), "good": good}}
    raw = rs.compare_subjects(models, subjects, metric, **QUICK)
    assert raw.to_frame().best_layer[0] == "wide" and "'good' is far better" in " ".join(raw.notes)
    found = rs.compare_subjects(models, subjects, metric, aggregate="max-adjusted", **QUICK).to_frame()
    alone = rs.compare_subjects({"net": good}, subjects, metric, **QUICK).to_frame()
    columns = ["raw", "chance", "pvalue", "held_out"]
    np.testing.assert_allclose(found[columns], alone[columns], atol=1e-4)


def test_groups_without_ids_are_not_given_to_whichever_model_comes_first():
    order, groups = np.random.default_rng(0).permutation(N), np.arange(N) % 3
    models = {"b": rs.Features(ONE[order], order), "a": rs.Features(ONE**2, range(N))}
    subjects = {name: rs.Features(subject, range(N)) for name, subject in SUBJECTS.items()}
    for call in (partial(rs.compare_subjects, models, subjects), partial(rs.compare_models, models)):
        with pytest.raises(rs.InputError, match="groups has no ids"):
            call(groups=groups, shuffle="within")
        assert call(groups=dict(enumerate(groups)), shuffle="within", interval=None).n == N


@pytest.mark.parametrize(
    ("times", "is_known"),
    [
        (["t0p05", "t0p1", "t0p15"], True),
        (["-100--50", "-50-0", "0-50", "50-100"], True),
        (["-0.1", "-1e-05", "+0.02", "0.1"], True),
        (["m100", "m50", "0", "p50"], False),
        (["250ms", "1s", "1.25s"], False),
        (["1m50s", "2m10s", "3m5s"], False),
    ],
)
def test_times_are_ordered_by_their_numbers_or_else_as_given(times, is_known):
    given = [*times[1:], times[0]]
    result = rs.compare_subjects({"m": ONE}, {"a": dict.fromkeys(given, ONE**2)}, series=True, interval=None)
    assert list(result.regions) == (times if is_known else given)
    if not is_known:
        for as_in_a_file in (sorted(times), natsorted(times)):
            with pytest.raises(rs.InputError, match="order of the alphabet"):
                rs.compare_subjects({"m": ONE}, {"a": dict.fromkeys(as_in_a_file, ONE**2)}, series=True)


def test_lone_regions_of_different_names_are_not_pooled_unseen():
    layers = [subject["IT"] for subject in SUBJECTS.values()]
    subjects = {number: {name: layers[number]} for number, name in enumerate(["IT", "IT", "IT", "V4"])}
    result = rs.compare_subjects(MODELS, subjects, **QUICK)
    assert result.regions == ("IT", "V4") and result.differences.region.tolist() == ["IT"]
    assert result.to_frame().low.isna().tolist() == [False, True, False, True]
    pooled = rs.compare_subjects(MODELS, {number: subjects[number] for number in (2, 3)}, **QUICK)
    assert "compared as one region" in " ".join(pooled.notes)


def test_a_region_that_one_scan_lacks_is_the_mean_of_the_others():
    first, second, third = (pdist(subject["IT"]) for subject in list(SUBJECTS.values())[:3])
    scans = {"a_ses1": {"IT": rs.RDM(first)}, "a_ses2": {"V1": rs.RDM(second), "IT": rs.RDM(third)}}
    result = rs.compare_subjects({"m": ONE}, scans, **QUICK)
    expected = [rs.similarity(ONE, rs.RDM(each), "rsa") for each in (first + third, second)]
    np.testing.assert_allclose(result.to_frame().raw, expected, atol=1e-6)
    assert "Only some of its scans have 'V1'" in " ".join(result.notes)


@pytest.mark.parametrize(
    "metric", ["rsa:corr=rho-a", "rsa:corr=whitened-cosine", "rsa:corr=whitened-pearson"]
)
@pytest.mark.parametrize(
    "options",
    [
        {"groups": np.arange(N) % 2, "shuffle": "within"},
        {"groups": np.arange(N) // 2, "shuffle": "between"},
        {"shuffle": "shift"},
        {"block": 12},
        {"control": np.sin(np.arange(N))},
    ],
    ids=["within", "between", "shift", "block", "control"],
)
def test_a_series_of_rdms_and_kernels_gives_what_compare_gives_under_each_design(metric, options):
    options = {**options, "permutations": 8, "alpha": 0.25, "aggregate": "max-adjusted"}
    points = {"0ms": SUBJECTS["s0"]["V1"], "50ms": SUBJECTS["s0"]["IT"]}
    subjects = {
        "rdm": {time: rs.RDM(pdist(each)) for time, each in points.items()},
        "kernel": {time: rs.Kernel(each @ each.T) for time, each in points.items()},
    }
    found = rs.compare_subjects(
        {"deep": MODELS["deep"]}, subjects, metric, series=True, interval=None, **options
    )
    for place, each in enumerate(points.values()):
        expected = rs.compare(MODELS["deep"], each, metric, **options)
        np.testing.assert_allclose(found.scores["deep"][..., place], [expected.scores[:, 0]] * 2, atol=1e-5)
        row = found.to_frame().iloc[place]
        assert (row.pvalue, row.best_layer) == (expected.pvalue, expected.best_layers[0])
    np.testing.assert_allclose(found.ceiling, 1, atol=1e-5)  # both subjects are the same points


def test_pvalues_over_subjects_are_adjusted_by_holms_method_over_models_and_regions():
    generator = np.random.default_rng(0)
    models = dict(zip("abc", generator.normal(size=(3, N, 4)), strict=True))
    subjects = {
        f"s{number}": {
            region: models[own] + 2 * generator.normal(size=(N, 4)) for region, own in ("va", "wb")
        }
        for number in range(6)
    }
    result = rs.compare_subjects(models, subjects, interval=None, **QUICK)
    scores = np.hstack([result.scores[model][:, 0] for model in models])
    alone = stats.ttest_1samp(scores, 0, alternative="greater").pvalue
    expected = [min(1, max(p * np.sum(alone >= p) for p in alone[alone <= own])) for own in alone]
    np.testing.assert_allclose(result.to_frame().pvalue_subjects, expected, rtol=1e-4)


def test_a_time_course_holds_over_subjects_only_if_they_share_its_effect():
    shared = simulations.time_course(0, 12, mean=0.3, spread=0.1)
    best = shared.clusters.nlargest(1, "mass").iloc[0]
    assert max(best.pvalue, best.pvalue_subjects) <= 0.01 and "above chance at some times" in shared.verdict
    two = simulations.time_course(0, 12, mean=np.r_[1.5, 1.5, np.zeros(10)], spread=0)
    best = two.clusters.nlargest(1, "mass").iloc[0]
    assert best.pvalue <= 0.05 < best.pvalue_subjects and "not shown for others: 'm'" in two.verdict
    assert simulations.time_course(0, 1, mean=0.5, spread=0).clusters.pvalue_subjects.isna().all()


def categories(labels):
    return rs.RDM(pdist(labels[:, None], "hamming"))


def test_nested_category_models_are_no_repeated_items_and_ties_gain_nothing():
    generator, fine = np.random.default_rng(0), np.arange(40) // 10
    truth = np.c_[4 * (fine // 2), 0.3 * generator.normal(size=(40, 4))]
    subjects = {
        n: truth @ generator.normal(size=(5, 80)) + 4 * generator.normal(size=(40, 80)) for n in range(10)
    }
    models = {"coarse": categories(fine // 2), "fine": categories(fine), "true": truth}
    result = rs.compare_subjects(models, subjects, interval=None, **QUICK)
    raw = result.to_frame().set_index("model").raw
    assert (result.n, result.settings["shuffle"], raw.idxmax()) == (40, "free", "true")
    assert raw["coarse"] < result.ceiling[1][0]
    assert rs.compare_subjects(models, subjects, "rsa", interval=None, **QUICK).to_frame().raw.idxmax() == 0


def test_a_model_whose_symmetry_keeps_it_from_alpha_is_noted():
    generator, odd = np.random.default_rng(0), np.arange(8) == 0
    subjects = {n: generator.normal(size=(8, 30)) + 5 * odd[:, None] for n in range(5)}
    result = rs.compare_subjects({"odd": categories(odd * 1)}, subjects, interval=None)
    assert result.to_frame().pvalue[0] == pytest.approx(1 / 8, abs=0.04)
    assert "cannot-reach-alpha" in [note.code for note in result.notes]


def test_a_label_for_each_subject_is_not_applied_to_as_many_items():
    models, subjects = study(subjects=N, regions=["IT"])
    ages, kinds = (dict(zip(subjects, values, strict=True)) for values in (range(20, 20 + N), "ab" * 12))
    for options in ({"control": {"age": ages}}, {"groups": kinds, "shuffle": "within"}):
        with pytest.raises(rs.InputError, match="a value for each subject"):
            rs.compare_subjects(models, subjects, **options)
