"""Rows that are not independent get a right answer under default settings, or a refusal."""

import numpy as np
import pytest
from bounds import at_most
from scipy.spatial.distance import pdist
from simulations import DEPENDENT_ROWS, SCATTERED, autoregressive, clustered, noise, outcome
from simulations import LONG as N
from sklearn.datasets import load_digits, load_iris

import repscope as rs

FEW = {"permutations": 39}


def codes(result):
    return [note.code for note in result.notes]


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["cka-unbiased", "mknn"])
@pytest.mark.parametrize("kind", DEPENDENT_ROWS)
def test_unrelated_dependent_rows_are_significant_at_most_alpha_of_the_time(kind, metric):
    generator, widths = np.random.default_rng(0), [2, 10, 100] * 30
    found = [
        outcome(DEPENDENT_ROWS[kind](generator, d), DEPENDENT_ROWS[kind](generator, d), metric, rng=seed)
        for seed, d in enumerate(widths)
    ]
    assert found.count("significant") <= at_most(len(widths), 0.05)


@pytest.mark.slow
def test_independent_rows_are_not_refused_even_beside_a_series():
    generator, found = np.random.default_rng(0), []
    for _ in range(200):
        x = noise(generator, 5)
        found += [outcome(x, x + 4 * noise(generator, 5)), outcome(x, autoregressive(generator, 5))]
    assert found.count("refused") <= at_most(len(found), 0.005) and found.count("significant") > 150


def test_the_refusal_names_the_designs_and_each_answers():
    generator = np.random.default_rng(0)
    x, y = autoregressive(generator, 20), autoregressive(generator, 20)
    for given in (x, rs.Kernel(x @ x.T), [noise(generator, 3), x]):
        with pytest.raises(rs.AmbiguousInput) as refusal:
            rs.compare(given, y)
    assert [fix.options["shuffle"] for fix in refusal.value.readings.values()] == ["shift", "between", "free"]
    assert rs.compare(x, y, shuffle="shift").pvalue > 0.05
    assert rs.compare(x, y, shuffle="free").pvalue == 1 / 201


@pytest.mark.parametrize(
    "ask",
    [
        lambda x, y, z, **design: rs.sample_curve(x, y, **design),
        lambda x, y, z, **design: rs.compare(x, y, control=z[:, 0], **design),
        lambda x, y, z, **design: rs.compare(x, y, null="moments", **design),
        lambda x, y, z, **design: rs.compare(x, y, block=50, **design),
        lambda x, y, z, **design: rs.similarity(x, y, "predictivity", **design),
        lambda x, y, z, **design: rs.difference(x, y, z, **FEW, **design),
        lambda x, y, z, **design: rs.compare_subjects(
            {"m": x}, {"a": y, "b": y + z}, interval=None, **FEW, **design
        ),
    ],
)
def test_every_question_refuses_a_verdict_that_rests_on_the_order(ask):
    generator = np.random.default_rng(0)
    x, y = (clustered(generator, 60, np.arange(N) // 10) for _ in "xy")
    with pytest.raises(rs.AmbiguousInput, match="Adjacent rows"):
        ask(x, y, noise(generator, 60))
    assert ask(x, y, noise(generator, 60), shuffle="free") is not None


def test_related_series_are_answered_with_the_order_noted():
    generator = np.random.default_rng(0)
    x = autoregressive(generator, 10)
    result = rs.compare(x, x + autoregressive(generator, 10))
    assert result.pvalue == 1 / 201 and codes(result) == ["ordered-rows"]
    assert result.notes[0].facts["cka_of_changes"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("load", [load_iris, load_digits])
@pytest.mark.parametrize("metric", ["cka-unbiased", "mknn", "predictivity"])
def test_real_data_sorted_by_class_is_answered_as_if_free(load, metric):
    values, classes = (each[:600] for each in load(return_X_y=True))
    x, y = np.array_split(values[np.argsort(classes, kind="stable")], 2, axis=1)
    result, free = rs.compare(x, y, metric, **FEW), rs.compare(x, y, metric, shuffle="free", **FEW)
    assert result.pvalue == 1 / 40 and result.raw == free.raw


def test_a_model_of_sorted_categories_is_answered():
    labels = np.arange(N) // 50
    y = clustered(np.random.default_rng(0), 20, labels)
    for model in (np.eye(4)[labels], rs.RDM(pdist(labels[:, None], "hamming"))):
        assert rs.compare(model, y, "rsa", **FEW).pvalue == 1 / 40


def test_stored_groups_set_the_design_or_are_refused_with_the_ways_on():
    generator, groups = np.random.default_rng(0), SCATTERED // 5
    x, y = (clustered(generator, 20, groups) for _ in "xy")
    named = rs.compare(x, y, groups=groups, shuffle="between", **FEW)
    stored = rs.compare(rs.Features(x, groups=groups), y, **FEW)
    np.testing.assert_array_equal(stored.null, named.null)
    assert stored.settings["shuffle"] == "between"
    for groups, options in ((SCATTERED // 100, {}), (SCATTERED // 5, {"null": "moments"})):
        with pytest.raises(rs.AmbiguousInput, match="stored groups"):
            rs.compare(rs.Features(x, groups=groups), y, **options)
        assert rs.compare(rs.Features(x, groups=groups), y, shuffle="free", **options).pvalue == 1 / 201


def test_a_few_repeats_neither_stop_nor_weaken_a_comparison():
    generator, rows = np.random.default_rng(0), np.r_[np.arange(N), 3, 50, 50]
    x = noise(generator, 10)
    x, y, z = x[rows], (x + noise(generator, 10))[rows], noise(generator, 1)[rows, 0]
    result, free = rs.compare(x, y), rs.compare(x, y, shuffle="free")
    assert (result.n, result.raw, result.pvalue) == (N + 3, free.raw, 1 / 201)
    assert result.calibrated == pytest.approx(free.calibrated, abs=0.01)
    assert codes(result) == ["repeats-move-together"]
    for options, alone in (({"null": "moments"}, {"null": "moments"}), ({"control": z}, {"control": z[:N]})):
        result = rs.compare(x, y, **options)
        assert result.raw == rs.compare(x[:N], y[:N], **alone).raw and "repeats-left-out" in codes(result)


def test_ratings_that_take_few_values_are_no_repeated_items():
    generator = np.random.default_rng(0)
    x = generator.integers(1, 6, (N, 1))
    result = rs.compare(x, (x + generator.integers(-1, 2, (N, 1))).clip(1, 5))
    assert result.settings["shuffle"] == "free" and result.pvalue == 1 / 201
    same = np.eye(4)[SCATTERED % 4]
    with pytest.raises(rs.AmbiguousInput, match="same values"):
        rs.compare(same, 2 * same)


def test_held_out_scores_do_not_leak_through_time_or_stored_groups():
    generator = np.random.default_rng(0)
    x, y = autoregressive(generator, 300, 0.8), autoregressive(generator, 50, 0.8)
    assert rs.similarity(x, y, "predictivity", shuffle="free") > 0.3
    assert rs.similarity(x, y, "predictivity") == rs.similarity(x, y, "predictivity", shuffle="shift") < 0.05
    x, y = (clustered(generator, d, SCATTERED // 5) for d in (300, 50))
    assert rs.similarity(x, y, "predictivity") > 0.3
    assert rs.similarity(rs.Features(x, groups=SCATTERED // 5), y, "predictivity") < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["AR", "alternating", "smoothed over 3", "clusters of 5"])
def test_a_control_neither_hides_the_order_nor_a_real_agreement(kind):
    generator, found = np.random.default_rng(0), []
    for _ in range(40):
        z = noise(generator, 4)
        x, y = (DEPENDENT_ROWS[kind](generator, 60) + z @ noise(generator, 60, 4) for _ in "xy")
        found.append(outcome(x, y, control=z))
    assert found.count("significant") <= at_most(len(found), 0.05)
    assert outcome(x, x + y, control=z) == "significant"


def test_blocks_of_one_condition_do_not_agree_with_an_unrelated_series():
    generator, blocks = np.random.default_rng(0), np.eye(2)[np.arange(N) // 20 % 2]
    found = [outcome(blocks, autoregressive(generator, 20)) for _ in range(20)]
    assert found.count("significant") <= at_most(len(found), 0.05)


def test_repeated_first_words_do_not_put_the_places_of_texts_out_of_line():
    """Both sides know a word's place and nothing else, and a quarter of the texts begin as another does."""
    generator, found = np.random.default_rng(0), []

    def words(texts, places, openings):
        values = noise(generator, 20, len(texts))
        values[places == 0] = noise(generator, 20, 40)[openings]
        return rs.Features(values + 2 * noise(generator, 20, 9)[places], groups=texts)

    for _ in range(20):
        sizes, openings = generator.integers(6, 10, 40), np.r_[np.arange(30), np.arange(10)]
        texts, places = np.repeat(np.arange(40), sizes), np.concatenate([np.arange(size) for size in sizes])
        found.append(outcome(words(texts, places, openings), words(texts, places, openings)))
    assert found.count("not") >= len(found) - at_most(len(found), 0.05)


def test_items_that_repeat_exactly_on_one_side_and_with_noise_on_the_other_move_together():
    def is_significant(seed, signal):
        generator, items = np.random.default_rng(seed), SCATTERED // 5
        model, own = generator.standard_normal((2, N // 5, 10))
        brain = (own + signal * model)[items] + noise(generator, 10)
        return rs.compare(model[items], brain, **FEW).pvalue <= 0.05

    assert sum(is_significant(seed, 0) for seed in range(40)) <= at_most(40, 0.05)
    assert is_significant(0, 1)


def test_adjacent_clusters_do_not_pass_for_classes_that_recur():
    generator, clusters = np.random.default_rng(0), np.arange(N) // 5
    x, classes = clustered(generator, 20, clusters), clusters % 4
    for ask in (lambda x: rs.compare(x, np.eye(4)[classes]), lambda x: rs.geometry.collapse(x, classes)):
        with pytest.raises(rs.AmbiguousInput):
            ask(x)
    related = noise(generator, 20) + noise(generator, 20, 4)[classes]
    assert rs.compare(related, np.eye(4)[classes]).pvalue <= 0.05
    assert rs.geometry.collapse(related, classes).structured
