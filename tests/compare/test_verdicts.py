"""Where two features meet, and a verdict could be wrong or a note missing."""

import gc
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import reference
from bounds import at_least, at_most
from reference import related
from scipy.signal import lfilter

import repscope as rs
from repscope.study._report.charts import layer_map

X, Y = related(60, [8, 9], seed=0)


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def test_the_diagonal_pairs_layers_by_name_when_both_sides_have_the_same_names():
    a, b, c = related(60, [5, 6, 7], seed=1, noise=3)
    x, y = {"early": a, "middle": b, "late": c}, {"late": c + 1, "early": 2 * a, "middle": -b}
    result = rs.compare(x, y, aggregate="diagonal", interval=0.9)
    assert result.raw == result.interval[1] == 1
    assert result.best_layers[0] == result.best_layers[1]
    assert rs.difference(x, y, dict(sorted(y.items())), aggregate="diagonal").estimate == pytest.approx(
        0, abs=1e-6
    )


def test_the_diagonal_pairs_other_names_by_position_but_never_parts_namesakes():
    assert rs.compare({"a": X, "b": Y}, {"c": 2 * X, "d": 2 * Y}, aggregate="diagonal").raw == 1
    for x in ({"a": X, "b": Y}, {"a": X, "b": Y, "extra": -X}):
        result = rs.compare(x, {"b": 2 * X, "c": 2 * Y}, aggregate="diagonal")
        assert result.raw == pytest.approx(rs.similarity(Y, X), abs=1e-6)


def test_a_model_against_itself_is_noted():
    assert noted(rs.compare([X, Y], [X.copy(), Y.copy()]), "same model")
    assert noted(rs.compare({"a": X, "b": Y}, {"b": Y, "a": X}, "mknn", aggregate="mean"), "same model")
    assert not noted(rs.compare([X, Y], [X, Y[::-1]]), "same model")


def test_a_best_pair_that_training_hardly_changed_is_noted():
    base, tuned = {"embedding": X, "top": Y}, {"embedding": X + 1e-3 * Y[:, :8], "top": Y[::-1]}
    assert noted(rs.compare(base, tuned), "'embedding' of x", "nearly identical")
    assert "top with its namesake" in str(rs.compare(base, tuned))
    assert not noted(rs.compare(base, tuned, aggregate="diagonal"), "identical")
    result = rs.difference(base, base, tuned)
    assert result.best_layers[1] == ("embedding", "embedding")
    assert noted(result, "x and y1 are the same model")
    assert noted(result, "'embedding' of y2", "nearly identical")
    assert "max over layer pairs" in str(result)
    assert "embedding with embedding of y2" in str(result)


def test_a_dominant_direction_is_noted_as_a_dominant_column_is():
    generator = np.random.default_rng(0)
    x, turn = generator.normal(size=(100, 40)), np.linalg.qr(generator.normal(size=(40, 40))).Q
    loud = x * np.r_[12, np.ones(39)]
    found = [[note.code for note in rs.compare(x, y).notes] for y in (loud, loud @ turn, x + x @ turn)]
    assert found == [["dominant-column"], ["dominant-direction"], []]


@pytest.mark.parametrize("metric", rs.metrics.names())
@pytest.mark.parametrize("side", [0, 1])
def test_a_dominant_column_is_noted_exactly_where_its_scale_moves_the_score(metric, side):
    sides = [X, Y]
    sides[side] = sides[side] * np.r_[12, np.ones(sides[side].shape[1] - 1)]
    result = rs.compare(*sides, metric, permutations=19)
    moved = np.abs(result.null - rs.compare(X, Y, metric, permutations=19).null).max() > 1e-6
    assert noted(result, "dominant column") == moved


def repeated_items(seed):
    """Unrelated features of 40 items, of which 20 come twice; and each row's item."""
    generator = np.random.default_rng(seed)
    items = generator.permutation(np.r_[0:40, 0:20])
    return *generator.standard_normal((2, 40, 30))[:, items], items


def test_repeats_stay_together_or_are_left_out_unless_the_user_vouches_for_the_design():
    x, y, items = repeated_items(0)
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(60), (39, 1)), axis=1)
    within = {"groups": items % 3, "shuffle": "within"}
    for options in (within, {"groups": np.arange(60) // 2, "shuffle": "both"}, {"block": 30}):
        assert noted(rs.compare(x, y, **options), "20 of 60 rows repeat"), options
    assert rs.compare(x, y, **within).n == rs.difference(x, y, y[:, :9], **within).n == 40
    for options in (
        {"permutations": orders},
        {"shuffle": "free"},
        {"groups": items, "shuffle": "between"},
        {"groups": items, "shuffle": "both"},
    ):
        result = rs.compare(x, y, **options)
        assert result.n == 60 and not noted(result, "repeat")


@pytest.mark.parametrize("shuffle", ["within", "between"])
def test_coarse_features_are_not_taken_for_repeated_items_under_a_design(shuffle):
    def is_noted(seed):
        generator, groups = np.random.default_rng(seed), np.arange(96) // 4
        labels = generator.integers(0, 4, (2, 24))[:, groups]
        labels = np.where(generator.random((2, 96)) < 0.3, generator.integers(0, 4, (2, 96)), labels)
        result = rs.compare(*np.eye(4)[labels], groups=groups, shuffle=shuffle, permutations=20, rng=seed)
        return noted(result, "repeat")

    assert sum(map(is_noted, range(100))) <= at_most(100, 0.01)


def unequal_groups(seed, count=120):
    generator = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), generator.integers(4, 20, count))
    x = generator.standard_normal((len(groups), 4))
    return x, x + 0.5 * generator.standard_normal(x.shape), groups


@pytest.mark.parametrize("shuffle", ["between", "both"])
def test_blocks_keep_groups_of_one_size_together(shuffle):
    x, y, groups = unequal_groups(0)
    whole, blocked = (rs.compare(x, y, groups=groups, shuffle=shuffle, block=b) for b in (None, 150))
    assert blocked.calibrated == pytest.approx(whole.calibrated, abs=0.05)
    assert not noted(blocked, "never")


def test_rows_that_a_block_or_a_small_sample_strands_are_noted():
    x, y, groups = unequal_groups(0)
    assert noted(rs.compare(x, y, groups=groups, shuffle="between", block=24), "never move", "larger block")
    curve = rs.sample_curve(x, y, sizes=[200, len(x)], groups=groups, shuffle="between")
    assert noted(curve, "On a sample of", "never move")
    sizes = [2] * 8 + [5, 6, 7]
    groups = np.repeat(np.arange(len(sizes)), sizes)
    assert noted(rs.compare(X[:34], Y[:34], groups=groups, shuffle="both"), "18 of 34 rows never leave")


def slow_pair(seed, memory, white):
    generator = np.random.default_rng(seed)
    steps = generator.standard_normal((3, 500, 3)) * np.sqrt(1 - memory**2)
    shared, *own = lfilter([1], [1, -memory], steps, axis=1)[:, 300:]
    return (shared + each + white * generator.standard_normal((200, 3)) for each in own)


@pytest.mark.slow
@pytest.mark.parametrize(("memory", "white"), [(0.98, 0), (0.98, 1.5)])
def test_an_interval_of_a_slow_series_covers_or_is_withheld(memory, white):
    options = {"shuffle": "shift", "interval": 0.95, "permutations": 2, "alpha": 0.5, "workers": 1}
    results = [rs.compare(*slow_pair(seed, memory, white), rng=seed, **options) for seed in range(100)]
    mean = np.mean([result.raw for result in results])
    sound = [r.interval[0] <= mean <= r.interval[1] or np.isnan(r.interval).all() for r in results]
    assert sum(sound) >= at_least(100, 0.98)


@pytest.mark.slow
def test_a_slow_series_is_noted_only_for_an_interval_and_a_quick_one_never():
    x, y = slow_pair(0, 0.98, 0)
    assert noted(rs.difference(x, y, y**2, shuffle="shift", permutations=38), "too slow")
    assert not noted(rs.compare(x, y, shuffle="shift", permutations=38), "too slow")
    assert not noted(rs.compare(*slow_pair(0, 0.4, 0), shuffle="shift", interval=0.95), "too slow")


@pytest.mark.parametrize("metric", rs.metrics.names())
@pytest.mark.parametrize(("constant", "unit"), [(1e300, 1), (-1e80, 1), (1, 1e-200)])
def test_a_vast_constant_column_is_left_out(metric, constant, unit):
    result = rs.compare(np.c_[X * unit, np.full(60, constant)], Y, metric, permutations=19)
    assert result.raw == pytest.approx(rs.similarity(np.c_[X, np.zeros(60)], Y, metric), abs=1e-6)
    assert noted(result, "column 8", "left out")


def test_one_vast_value_does_not_break_the_halves_that_lack_it():
    x = np.c_[X, np.r_[1e300, np.zeros(59)]]
    assert np.isfinite(rs.compare(x, Y, "cka", interval=0.9).interval).all()


@pytest.mark.parametrize(
    ("metric", "preprocess"), [("matching", None), ("cca", None), ("cka", "zscore"), ("mknn", "zscore")]
)
@pytest.mark.parametrize("unit", [1e-170, 1e-300, 1e200])
def test_the_unit_of_one_column_does_not_matter_where_columns_are_standardised(metric, preprocess, unit):
    x = X * np.r_[unit, np.ones(7)]
    expected = rs.similarity(X, Y, metric, preprocess=preprocess)
    assert rs.similarity(x, Y, metric, preprocess=preprocess) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("metric", "preprocess"),
    [("mknn", None), ("cknna", None), ("rsa:distance=cosine", None), ("cka", "unit")],
)
def test_the_unit_of_one_row_does_not_matter_where_rows_are_directions(metric, preprocess):
    x = X * np.r_[1e-200, 1e-170, np.ones(58)][:, None]
    expected = rs.similarity(X, Y, metric, preprocess=preprocess)
    assert rs.similarity(x, Y, metric, preprocess=preprocess) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("dtype", "constant"), [("float16", 100), ("float16", 6e4), ("float32", 1e9)])
def test_large_constant_columns_do_not_make_a_varying_layer_constant(dtype, constant):
    small = (0.002 * X).astype(dtype)
    x = np.c_[small, np.full((60, 20), constant)].astype(dtype)
    assert rs.similarity(x, Y, "cka") == pytest.approx(reference.cka(small.astype(float), Y), abs=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_the_noise_of_a_computation_still_counts_as_constant(dtype):
    generator = np.random.default_rng(0)
    row = np.r_[1e-6, 1e-5, generator.standard_normal(98)]
    noisy = (row + 3e-8 * generator.standard_normal((60, 100))).astype(dtype)
    assert np.ptp(noisy[:, 0]) > 0
    with pytest.raises(rs.InputError, match="x is constant"):
        rs.compare(noisy, Y)


@pytest.mark.parametrize("labels", [("Animal", "animal"), ("animal ", "animal")])
def test_group_labels_that_differ_only_in_spelling_are_refused_unless_declared(labels):
    groups = [labels[0]] * 5 + [labels[1]] * 25 + ["thing"] * 30
    with pytest.raises(rs.InputError, match=f"{labels[0]!r}.*how they are written"):
        rs.compare(X, Y, groups=groups, shuffle="within")
    assert "2 groups" in str(rs.compare(X, Y, groups=[1] * 5 + ["1"] * 25 + [2] * 30, shuffle="within"))
    result = rs.compare(X, Y, groups=pd.Categorical(groups), shuffle="within")
    assert "3 groups" in str(result)


@pytest.mark.parametrize("metric", ["cka", "shape-distance"])
def test_chance_is_on_the_colour_scale_of_the_figure_and_of_the_studys_map(metric):
    result = rs.compare([X, X[:, :4]], [Y, Y[:, :5]], metric)
    low, high = result.plot().axes[0].images[0].get_clim()
    assert low <= result.chance_scores.min() <= result.chance_scores.max() <= high
    assert sorted(layer_map(result)[1:3]) == [low, high]


def test_escape_codes_in_names_never_reach_the_terminal():
    name = "\x1b]0;title\x07\x9b2J"
    x = {name: X, "flat" + name: np.ones((60, 2))}

    def metric(a, b):
        return reference.cka(a, b)

    metric.__name__ = name
    with pytest.warns(rs.DataWarning) as caught:
        results = [
            rs.compare(x, Y, metric, permutations=19),
            rs.difference(x, Y, X, permutations=19),
            rs.sample_curve(x, Y, metric, permutations=19),
        ]
    texts = [*map(repr, results), repr(rs.Features(x)), *(str(each.message) for each in caught)]
    for call in (lambda: rs.load(name), lambda: rs.compare(X, Y, rs.metrics.Custom(metric, bound=-1))):
        with pytest.raises(rs.InputError) as error:
            call()
        texts.append(str(error.value))
    assert [text for text in texts if not text.replace("\n", "").isprintable()] == []
    assert results[0].best_layers[0] == name


def test_letters_that_the_font_lacks_give_one_note(tmp_path, cli):
    x = rs.Features({"第一層": X, "第二層": X[:, :4]})
    figure = rs.compare(x, Y).plot()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(tmp_path / "figure.png")
    assert [(each.category, "font" in str(each.message)) for each in caught] == [(rs.DataWarning, True)]
    x.save(tmp_path / "x.safetensors")
    done = cli("compare", *[tmp_path / "x.safetensors"] * 2, "--plot", tmp_path / "figure.pdf")
    assert (done.code, done.err.count("note:"), "Glyph" in done.err) == (0, 1, False)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: rs.compare(x, Y, ["cka", "mknn", "predictivity"], interval=0.9, permutations=19),
        lambda x: rs.compare(x, Y, block=30),
        lambda x: rs.difference(x, [Y, X], Y, permutations=19),
        lambda x: rs.sample_curve(x, Y),
    ],
)
def test_no_cycle_keeps_an_input_alive_after_a_call(call):
    """Windows cannot replace a file while it is mapped."""
    x = X.copy()
    alive = weakref.ref(x)
    gc.disable()
    try:
        result = call(x)
        del x
        assert alive() is None, result
    finally:
        gc.enable()
