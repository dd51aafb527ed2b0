import functools
import itertools
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import reference
import simulations
from bounds import assert_level, at_least, at_most, pooled
from reference import related
from scipy.optimize import fsolve
from scipy.spatial.distance import pdist, squareform
from simulations import compared, conditions, usual_gap_pvalue

import repscope as rs

LAYERS = iter(related(50, [5, 6, 7, 8] * 4, seed=0))
MODELS = {name: {"early": next(LAYERS), "late": next(LAYERS)} for name in "abcdefgh"}
THREE = dict(list(MODELS.items())[:3])
HALVES = list("xxxxyyyy")


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


@pytest.mark.parametrize("metric", reference.DEFINITIONS)
def test_scores_match_the_definition_and_are_exactly_symmetric_if_the_metric_is(metric):
    result, score = rs.compare_models(THREE, metric), reference.DEFINITIONS[metric]
    expected = [
        [[score(a[layer], b[layer]) for b in THREE.values()] for a in THREE.values()]
        for layer in result.layers
    ]
    assert (result.names, result.layers) == (("a", "b", "c"), ("early", "late"))
    np.testing.assert_allclose(result.scores, expected, atol=1e-5)
    symmetric = rs.metrics.get(metric).symmetric
    assert np.array_equal(result.scores, result.scores.mT) == symmetric
    assert noted(result, "not symmetric") != symmetric
    assert len(result.to_frame()) == 2 * (3 if symmetric else 6)
    assert result.shift is None and "no test" in " ".join(str(result).split())


def test_chance_is_the_mean_under_shuffling_and_intervals_are_those_of_compare():
    result = rs.compare_models(THREE, "cka", interval=0.9)
    pair = rs.compare(
        THREE["a"]["late"],
        THREE["c"]["late"],
        "cka",
        interval=0.9,
        permutations=result.settings["permutations"],
    )
    assert result.chance_scores[1, 0, 2] == pytest.approx(pair.chance, abs=1e-6)
    assert tuple(result.intervals[1, 2, 0]) == pytest.approx(pair.interval, abs=1e-6)
    assert not rs.compare_models(THREE).chance_scores.any()
    grouped = rs.compare_models(
        THREE, groups=np.argsort(THREE["a"]["late"][:, 0]).argsort() // 10, shuffle="within"
    )
    assert grouped.chance_scores[1, 0, 2] > 0.01


def test_each_model_is_prepared_once(monkeypatch):
    prepared, prepare = Counter(), rs.metrics.UnbiasedCKA.prepare

    def counting(metric, layer):
        prepared[layer.source().tobytes()] += 1
        return prepare(metric, layer)

    monkeypatch.setattr(rs.metrics.UnbiasedCKA, "prepare", counting)
    rs.compare_models(MODELS, workers=1)
    assert list(prepared.values()) == [1] * 16


def test_layers_are_matched_by_name_and_rows_by_id():
    order = np.random.default_rng(0).permutation(50)
    other = {
        "extra": THREE["a"]["late"],
        "late": THREE["b"]["late"][order],
        "early": THREE["b"]["early"][order],
    }
    result = rs.compare_models({"a": rs.Features(THREE["a"], range(50)), "b": rs.Features(other, order)})
    np.testing.assert_allclose(result.scores, rs.compare_models(THREE).scores[:, :2, :2], atol=1e-6)
    assert noted(result, "Left out", "'extra'")
    single = rs.compare_models({"a": {"cls": THREE["a"]["late"]}, "b": THREE["b"]["late"]})
    assert single.scores[0, 0, 1] == pytest.approx(result.scores[1, 0, 1], abs=1e-6)


def test_a_layer_without_a_score_is_left_out_of_the_map_and_the_test_and_nothing_else_moves():
    whole = rs.compare_models(MODELS, conditions=HALVES)
    flat = {name: model | {"cls": np.ones((50, 2)), "even": np.eye(50)} for name, model in MODELS.items()}
    flat = {
        name: model | {"odd": np.ones((50, 2)) if name == "c" else model["late"]}
        for name, model in flat.items()
    }
    result = rs.compare_models(flat, conditions=HALVES)
    assert np.isnan(result.scores).sum(axis=(1, 2)).tolist() == [0, 0, 64, 64, 15]
    np.testing.assert_array_equal(result.shift_pvalues, [*whole.shift_pvalues, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(result.embedding, whole.embedding)
    assert noted(result, "Every model, layer 'even'", "undefined")
    assert noted(result, "model 'c'", "constant")
    assert result.plot()._repr_png_() and json.dumps(result.to_dict(), allow_nan=False)


def test_the_map_is_exact_for_three_models():
    result = rs.compare_models(THREE)
    distances = np.sqrt(1 - result.scores.mean(axis=0))
    np.testing.assert_allclose(pdist(result.embedding), squareform(distances, checks=False), atol=1e-6)


def statistics(table, labels, seeds):
    """The shift, the spread, and the statistic of the shift's test. Models of one seed are not compared."""
    pairs = [(i, j) for i, j in itertools.combinations(range(len(labels)), 2) if seeds[i] != seeds[j]]

    def scores(values, *kinds):
        return np.array([values[i, j] for i, j in pairs if {labels[i], labels[j]} == set(kinds)])

    def shift(values, a, b):
        return 1 - scores(values, a, b).mean() / np.sqrt(scores(values, a).mean() * scores(values, b).mean())

    def variance(*kinds):
        return np.sum(scores(table - noise_alone, *kinds) ** 2) / len(scores(table, *kinds)) ** 2

    def shift_variance(a, b):
        first, second = scores(table, a).mean(), scores(table, b).mean()
        return (
            variance(a, b) / (first * second)
            + variance(a) / (2 * first) ** 2
            + variance(b) / (2 * second) ** 2
        )

    noise_alone = products_with_the_same_sums(table.tobytes(), tuple(seeds))
    twos = list(itertools.combinations(sorted(set(labels)), 2))
    plain, predicted = (np.mean([shift(values, *two) for two in twos]) for values in (table, noise_alone))
    error = np.sqrt(np.mean([shift_variance(*two) for two in twos]))
    return plain, np.ptp([scores(table, kind).mean() for kind in set(labels)]), (plain - predicted) / error


@functools.cache
def products_with_the_same_sums(table, seeds):
    counted = np.not_equal.outer(seeds, seeds)
    sums = (np.frombuffer(table).reshape(counted.shape) * counted).sum(axis=1)
    found = fsolve(lambda r: r * (counted @ r) - sums, np.sqrt(sums / counted.sum(axis=1)), xtol=1e-12)
    return np.outer(found, found)


@pytest.mark.parametrize(
    ("labels", "paired"), [(HALVES, None), (list("xxxyyyzz"), None), (HALVES, [1, 2, 3, 4] * 2)]
)
@pytest.mark.parametrize("metric", ["cka-unbiased", "shape-distance"])
def test_shift_and_spread_match_a_test_by_brute_force(labels, paired, metric):
    result = rs.compare_models(MODELS, metric, labels, paired, alpha=0.2)
    best = rs.metrics.get(metric).bound
    adjusted = (result.scores - result.chance_scores) / (best - result.chance_scores)
    every = set(itertools.permutations(labels))
    if paired:
        every = {each for each in every if all(each[seed] != each[seed + 4] for seed in range(4))}
    seeds = paired or range(8)
    null = np.array([[statistics(table, each, seeds) for table in adjusted] for each in every])
    observed = np.array([statistics(table, labels, seeds) for table in adjusted])
    largest = ((null - null.mean(0)) / null.std(0)).max(axis=1, keepdims=True)
    pvalues = (largest >= (observed - null.mean(0)) / null.std(0) - 1e-7).mean(axis=0)
    np.testing.assert_allclose([result.shift, result.spread], observed.T[:2], atol=1e-9)
    np.testing.assert_allclose([result.spread_pvalues, result.shift_pvalues], pvalues.T[1:])
    assert result.settings["labellings"] == len(every)


def test_labels_come_as_a_list_or_by_name_and_random_draws_agree_with_all_labellings():
    listed = rs.compare_models(MODELS, conditions=HALVES)
    by_name = dict(zip(MODELS, HALVES, strict=True))
    for form in (
        dict(reversed(by_name.items())),
        pd.Series(by_name)[::-1],
        pd.Series(HALVES),
        np.array(HALVES),
    ):
        assert rs.compare_models(MODELS, conditions=form).to_dict() == listed.to_dict()
    models, labels = conditions(0, (7, 7), shift=0.15)
    drawn, every = (rs.compare_models(models, conditions=labels, permutations=k) for k in (3000, 9999))
    assert (drawn.settings["all_labellings"], every.settings["all_labellings"]) == (False, True)
    assert drawn.spread_pvalues == pytest.approx(every.spread_pvalues, abs=4 * 0.5 / np.sqrt(3000))


@pytest.mark.slow
def test_equal_conditions_are_told_apart_at_most_alpha_of_the_time():
    found = pooled([((5, 5),), ((4, 8),)], lambda sizes, seed: compared(seed, sizes, rows=20))
    for test in ("shift_pvalues", "spread_pvalues"):
        assert_level(
            {case: [getattr(r, test)[0] <= 0.05 for r in results] for case, results in found.items()}
        )


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [(5, 5), (4, 8), (8, 4)])
def test_a_noisier_condition_differs_in_spread_where_the_usual_gap_claims_a_difference(sizes):
    results = [compared(seed, sizes, noisier=2, rows=200) for seed in range(60)]
    assert sum(result.spread_pvalues[0] <= 0.05 for result in results) >= at_least(60, 0.98)
    assert sum(usual_gap_pvalue(result) <= 0.05 for result in results) >= at_least(60, 0.8)
    assert sum(result.shift_pvalues[0] <= 0.05 for result in results) <= at_most(60, 0.05)
    both = compared(0, sizes, noisier=3, shift=1)
    assert "approximate" in str(both) and "noise alone" not in " ".join(str(both).split())


def test_a_metric_under_which_noise_gives_a_shift_says_so():
    models, labels = conditions(0, (5, 5), noisier=2, shift=1)
    assert "noise alone can give a shift" in " ".join(str(rs.compare_models(models, "mknn", labels)).split())


def test_shared_seeds_give_no_shift_of_their_own():
    generator = np.random.default_rng(0)
    shared, own, *seeds = generator.standard_normal((8, 300, 6))

    def result(effect):
        models = {
            f"{label}{number}": shared
            + seed
            + label * effect * own
            + 0.2 * generator.standard_normal(seed.shape)
            for label in (0, 1)
            for number, seed in enumerate(seeds)
        }
        return rs.compare_models(models, conditions=[0] * 6 + [1] * 6, paired=[*range(6)] * 2)

    assert abs(result(0).shift[0]) < 0.01  # with the pairs of one seed it would be about -0.4
    assert result(0.5).shift_pvalues[0] <= 0.05


def test_a_verdict_that_rests_on_one_marginal_test_of_two_says_so():
    for sizes, marginal in (((4, 4), True), ((5, 5), False)):
        models, labels = conditions(0, sizes, shift=1)
        assert (
            "two tests" in " ".join(str(rs.compare_models(models, conditions=labels)).split())
        ) == marginal


@pytest.mark.parametrize("sizes", [(5, 5), (4, 8)])
def test_a_real_shift_is_found_in_position(sizes):
    results = [compared(seed, sizes, shift=0.4) for seed in range(30)]
    assert all(result.shift_pvalues[0] <= 0.05 and "in position" in str(result) for result in results)


def test_the_shift_is_found_only_at_the_layer_that_has_it_and_is_undefined_at_chance():
    (same, labels), (moved, _) = conditions(0, (5, 5)), conditions(1, (5, 5), shift=0.5)
    generator = np.random.default_rng(0)
    models = {name: {"same": same[name], "moved": moved[name]} for name in same}
    models = {name: model | {"frozen": same["m0"]} for name, model in models.items()}
    result = rs.compare_models(models, conditions=labels)
    assert (result.shift_pvalues <= 0.05).tolist() == [False, True, False]
    assert "in position at 'moved'" in " ".join(str(result).split())
    noise = {name: list(generator.standard_normal((6, 60, 4))) for name in same}
    result = rs.compare_models(noise, conditions=labels)
    assert np.isnan(result.shift).all() and "shift undefined" in str(result)
    assert noted(result, "shift is undefined") and set(result.shift_pvalues[np.isnan(result.shift)]) == {1}


def test_long_names_that_differ_only_in_the_middle_keep_labels_of_their_own():
    def named(part):
        return f"resnet50_imagenet_{part}_seed0_epoch90"

    models = {
        named(name): {named(key): layer for key, layer in model.items()} for name, model in THREE.items()
    }
    depth, table, *_ = rs.compare_models(models).plot().axes
    assert [label.get_text() for label in depth.get_xticklabels()] == ["…early…", "…late…"]
    assert [label.get_text() for label in table.get_xticklabels()] == ["…a…", "…b…", "…c…"]


def test_cka_over_unequal_widths_and_a_model_given_twice_are_noted():
    wide = THREE | {"wide": {layer: related(50, [300], seed=1)[0] for layer in ("early", "late")}}
    assert noted(rs.compare_models(wide, "cka"), "widths lower cka", "cka-unbiased")
    assert not rs.compare_models(wide).notes
    assert noted(rs.compare_models(THREE | {"again": THREE["b"]}), "'b' and model 'again' are the same")


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (list(THREE.values()), {}, "must be a dict"),
        (rs.Features(THREE["a"]), {}, "must be a dict"),
        ({"a": THREE["a"]}, {}, "from 2"),
        ({"a": THREE["a"], "b": list(THREE["b"].values())}, {}, "no layer name in common.*'early'.*'layer0'"),
        ({"a": THREE["a"]["late"], "b": THREE["b"]["late"][:40]}, {}, "model 'b' has 40"),
        ({"a": THREE["a"]["late"], "b": np.full((50, 2), np.nan)}, {}, "model 'b' has only missing values"),
        ({"a": THREE["a"]["late"], "b": np.eye(50)}, {}, "undefined for model 'b'"),
        (THREE, {"aggregate": "mean"}, "does not take aggregate="),
        (THREE, {"intervall": 0.9}, "Did you mean 'interval'"),
        (THREE, {"condition": HALVES}, "Did you mean 'conditions'"),
        (MODELS, {"conditions": pd.DataFrame({"recipe": HALVES})}, "Pass one column"),
        (THREE, {"paired": [1, 2, 3]}, "needs conditions"),
        (MODELS, {"conditions": HALVES[1:]}, "7 entries.*8 models"),
        (MODELS, {"conditions": "xxxxyyyy"}, "one label for each"),
        (MODELS, {"conditions": {"a": 1}}, "no label for 'b'"),
        (MODELS, {"conditions": [*HALVES[1:], None]}, "no value for model 'h'"),
        (MODELS, {"conditions": ["x"] * 8}, "at least two conditions"),
        (MODELS, {"conditions": list("xxxxyyyz")}, "one model each: 'z'"),
        (MODELS, {"conditions": list("xxxxyyyY")}, "letter case"),
        (
            dict(list(MODELS.items())[:6]),
            {"conditions": list("xxxyyy")},
            r"3 \+ 3 models.*is 0.1.*4 models in each",
        ),
        (MODELS, {"conditions": HALVES, "paired": [1, 2, 3, 4] * 2}, "is 0.125.*6 models in each"),
        (MODELS, {"conditions": HALVES, "paired": HALVES}, "no condition can be permuted"),
        (MODELS, {"conditions": HALVES, "permutations": 5}, "at least 19 permutations"),
    ],
)
def test_refusals(models, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare_models(models, **options)


@pytest.mark.slow
def test_the_seed_of_the_chance_level_hardly_moves_the_test_on_few_rows():
    models, labels = simulations.conditions(0, (5, 5))
    pvalues = [rs.compare_models(models, "mknn", labels, rng=seed).shift_pvalues[0] for seed in range(8)]
    assert np.ptp(pvalues) < 0.05


def test_held_out_scores_that_leak_through_the_order_are_refused():
    x, y, groups = rs.testing.clustered_rows(15, 6, 40, correlation=0.95)
    with pytest.raises(rs.AmbiguousInput, match="Adjacent rows"):
        rs.compare_models({"a": x, "b": y}, "predictivity")
    grouped = rs.compare_models({"a": x, "b": y}, "predictivity", groups=groups, shuffle="between")
    assert grouped.scores[0, 0, 1] < 0.05
