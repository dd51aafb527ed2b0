"""`control=`: what it computes, what it takes, and what it refuses."""

import numpy as np
import pandas as pd
import pytest
import reference
from hub import need_hub
from reference import related
from scipy import stats
from scipy.spatial.distance import pdist

import repscope as rs

N = 80
X, Y, Z = related(N, [8, 9, 3], seed=0)
QUICK = {"permutations": 19}


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def blus(values, columns):
    """Theil's residuals by their definition: the orthonormal map nearest to picking the kept rows."""
    from scipy.linalg import null_space, orth

    basis = orth(np.column_stack([np.ones(len(values)), columns]))
    kept, rest = list(range(len(values))), basis.copy()
    for _ in range(basis.shape[1]):  # drop the first of the longest rows, and take its direction off all
        row = np.linalg.norm(rest, axis=1).round(10).argmax()
        kept.remove(row)
        rest -= np.outer(rest @ rest[row], rest[row]) / (rest[row] @ rest[row])
    complement = null_space(basis.T)
    left, _, right = np.linalg.svd(complement[kept])
    return left @ right @ complement.T @ values


@pytest.mark.parametrize("metric", reference.DEFINITIONS)
def test_every_metric_scores_the_blus_residuals(metric):
    result = rs.compare(X, Y, metric, control=Z, **QUICK)
    assert result.n == N - 4
    assert result.raw == pytest.approx(reference.DEFINITIONS[metric](blus(X, Z), blus(Y, Z)), abs=1e-5)
    assert rs.similarity(X, Y, metric, control=Z) == pytest.approx(result.raw, abs=1e-6)


@pytest.mark.parametrize("options", [{"interval": 0.9, "aggregate": "matched"}, {"block": 30}])
def test_a_comparison_under_a_control_is_the_comparison_of_the_residuals(options):
    xs, ys = [X, X[:, :4] ** 2], [Y, np.tanh(Y)]
    found = rs.compare(xs, ys, control=Z, **options, **QUICK)
    expected = rs.compare([blus(x, Z) for x in xs], [blus(y, Z) for y in ys], **options, **QUICK)
    np.testing.assert_allclose(found.null, expected.null, atol=1e-6)
    assert found.interval == pytest.approx(expected.interval, abs=1e-6)
    assert "beyond the control" in str(found) and "linear effect" in str(found)


def test_preprocessing_comes_before_the_regression_and_leaves_the_control_alone():
    unit = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (X, Y)]
    expected = reference.cka(*(blus(each, Z) for each in unit))
    assert rs.similarity(X, Y, control=Z, preprocess="unit") == pytest.approx(expected, abs=1e-6)


def test_what_is_linear_in_the_control_changes_nothing_in_any_precision_or_unit():
    expected = rs.similarity(X, Y, control=Z)
    loud = X + Z @ np.full((3, 8), 300.0)
    for x in (loud, loud * 1e100, loud * 1e-100):
        assert rs.similarity(x, Y, control=Z * [1e-9, 1, 1e9]) == pytest.approx(expected, abs=1e-6)
    narrow = loud.astype(np.float32)
    exact = reference.cka(blus(narrow.astype(float), Z), blus(Y, Z))
    assert rs.similarity(narrow, Y, control=Z) == pytest.approx(exact, abs=1e-6)
    assert rs.similarity(X, Y, "cka-rbf:sigma=3", control=Z) == pytest.approx(
        reference.cka_rbf(blus(X, Z), blus(Y, Z), sigma=3), abs=1e-6
    )


def test_a_numeric_variable_takes_out_a_curve_and_a_column_matrix_only_a_line():
    generator = np.random.default_rng(0)
    length = generator.uniform(5, 30, 300)
    x, y = (np.outer(40 / length, np.ones(5)) + 0.5 * generator.standard_normal((300, 5)) for _ in "xy")
    curve, line = rs.compare(x, y, control=length), rs.compare(x, y, control=length[:, None])
    assert (curve.n, line.n) == (300 - 7, 300 - 2)
    assert curve.raw < 0.05 < 0.5 < line.raw
    assert noted(line, "one column", "vector")
    cubic = np.outer(length**3 - 20 * length**2, np.ones(5))
    assert rs.similarity(x + cubic, y, control=length) == pytest.approx(curve.raw, abs=1e-6)


def test_text_categories_and_few_values_enter_as_indicators():
    codes = np.arange(N) % 10
    expected = reference.cka(blus(X, np.eye(10)[codes]), blus(Y, np.eye(10)[codes]))
    for control in ([f"c{code}" for code in codes], codes.astype(str), pd.Series(codes, dtype="category")):
        result = rs.compare(X, Y, control=control, **QUICK)
        assert (result.n, result.raw) == (N - 10, pytest.approx(expected, abs=1e-6))
    assert noted(rs.compare(X, Y, control=codes, **QUICK), "0 to 9", "codes of classes")
    assert [rs.compare(X, Y, control=c, **QUICK).n for c in (codes > 4, codes % 3, codes % 3 * 0.1)] == [
        78,
        77,
        77,
    ]
    mostly_zero = np.where(np.arange(N) < 65, 0, np.arange(N))
    assert rs.compare(X, Y, control=mostly_zero, **QUICK).n == N - 7


def test_several_controls_come_as_a_list_a_dict_or_a_frame_and_overlap_freely():
    size, kind = Z[:, 0], np.array(list("ab"))[np.arange(N) % 2]
    forms = [
        [size, kind],
        {"size": size, "kind": kind},
        pd.DataFrame({"size": size, "kind": kind}),
        [size, kind, 2 * size + 1],
    ]
    results = [rs.compare(X, Y, control=form, **QUICK) for form in forms]
    assert {result.n for result in results} == {N - 8}
    assert [result.raw for result in results] == pytest.approx([results[0].raw] * 4, abs=1e-6)
    assert results[2].settings["control"] == "size (a cubic spline) and kind (2 classes)"


def test_a_model_enters_by_the_leading_components_of_its_layers_at_equal_weight():
    first, second = related(N, [30, 70], seed=5)
    joined = np.hstack([reference.centre(a) / np.linalg.norm(reference.centre(a)) for a in (first, second)])
    left = np.linalg.svd(joined)[0]
    model = rs.Features({"flat": np.ones((N, 2)), "a": 1e6 * first, "b": second})
    result = rs.compare(X, Y, control=model, control_rank=5, **QUICK)
    assert result.raw == pytest.approx(reference.cka(blus(X, left[:, :5]), blus(Y, left[:, :5])), abs=1e-6)
    assert noted(result, f"{np.sum((left[:, :5].T @ joined) ** 2) / 2:.1%} of its variance")
    assert rs.compare(X, Y, control=[model, Z[:, 0]], **QUICK).n == N - N // 4
    tall = np.linalg.svd(reference.centre(first))[0][:, :5]
    assert rs.similarity(X, Y, control=first, control_rank=5) == pytest.approx(
        reference.cka(blus(X, tall), blus(Y, tall)), abs=1e-6
    )


def test_controls_are_matched_by_id():
    ids = np.array([f"item{row}" for row in range(N)])
    order = np.random.default_rng(0).permutation(N)
    x, y = rs.Features(X, ids), rs.Features(Y[order], ids[order])
    expected = rs.compare(X, Y, control=[Z[:, 0], Z[:, 1:]], **QUICK).null
    matrix = rs.Features(Z[::-1, 1:], ids[::-1])
    variables = [
        pd.Series(Z[:, 0], ids)[::-1],
        dict(zip(ids[order], Z[order, 0], strict=True)),
        pd.DataFrame({"id": ids, "size": Z[:, 0]}).iloc[order],
    ]
    for variable in variables:
        np.testing.assert_allclose(
            rs.compare(x, y, control=[variable, matrix], **QUICK).null, expected, atol=1e-6
        )
    fewer = rs.compare(x, y, control=rs.Features(Z[10:], ids[10:]), **QUICK)
    assert fewer.raw == pytest.approx(rs.similarity(X[10:], Y[10:], control=Z[10:]), abs=1e-6)
    assert noted(fewer, "10 of x")
    with pytest.raises(rs.InputError, match="cannot be placed"):
        rs.compare(x, y, control=Z)


def test_groups_join_the_controls_when_rows_are_shuffled_within_them():
    groups = np.arange(N) % 4
    columns = np.c_[Z, np.eye(4)[groups]]
    result = rs.compare(X, Y, control=Z, groups=groups, shuffle="within", **QUICK)
    assert (result.n, result.raw) == (
        N - 7,
        pytest.approx(reference.cka(blus(X, columns), blus(Y, columns)), abs=1e-6),
    )
    assert "within 4 groups" in str(result)


@pytest.mark.parametrize("metric", ["cka", "rsa", "mknn:distance=euclidean"])
def test_an_rdm_or_a_kernel_as_a_side_gives_what_its_points_give(metric):
    expected = rs.similarity(X, Y, metric, control=Z)
    for x in (rs.RDM(pdist(X)), rs.Kernel(X @ X.T)):
        assert rs.similarity(x, Y, metric, control=Z) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(rs.InputError, match=r"not the Euclidean distances.*rs\.RDM"):
        rs.compare(rs.RDM(pdist(X) ** 2), Y, metric, control=Z)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_layer_or_a_column_that_the_control_explains_wholly_is_left_out(dtype):
    explained = (Z @ np.arange(12.0).reshape(3, 4) + 5).astype(dtype)
    result = rs.compare({"explained": explained, "own": X}, Y, control=Z, **QUICK)
    assert np.isnan(result.scores[:, 0]).tolist() == [True, False]
    assert noted(result, "'explained'", "wholly")
    for x in (explained, rs.Kernel(Z @ Z.T), rs.RDM(pdist(Z))):
        with pytest.raises(rs.InputError, match="explains x wholly"):
            rs.compare(x, Y, control=Z)
    # The same rounding on both sides would otherwise be scaled up into a perfect match.
    both = [np.c_[side.astype(dtype), explained] for side in (X, Y)]
    expected = rs.similarity(X.astype(dtype), Y.astype(dtype), "cca", control=Z)
    assert rs.similarity(*both, "cca", control=Z) == pytest.approx(expected, abs=1e-5)


def test_repeated_items_and_heavy_tails_are_noted_under_a_control():
    rows = np.r_[0:N, 0:30]
    assert noted(rs.compare(X[rows], Y[rows], control=Z[rows], **QUICK), "rows repeat")
    generator = np.random.default_rng(0)
    x, y, z = generator.standard_normal((3, 240, 40))
    heavy = [each * generator.standard_t(3, (240, 1)) for each in (x, y)]
    assert noted(rs.compare(*heavy, control=z, **QUICK), "differ widely in length", "preprocess='unit'")
    for sides, options in [((x, y), {}), (heavy, {"control_rank": 2}), (heavy, {"preprocess": "unit"})]:
        assert not noted(rs.compare(*sides, control=z, **options, **QUICK), "differ widely")
    assert noted(
        rs.compare(x, y, control=generator.standard_normal((240, 200)), control_rank=150), "89 of the 240"
    )


def partial_correlation(a, b, controls, order=None):
    """Of vectors, without an intercept. `order` permutes b's residual, which is then regressed again."""

    def residual(vector):
        return vector - controls @ np.linalg.lstsq(controls, vector)[0]

    if order is not None:  # the residual from a fit with intercepts, on and off the diagonal, is permuted
        terms = np.column_stack([controls, np.ones(b.size), np.eye(len(b)).ravel()])
        fit = (terms @ np.linalg.lstsq(terms, b.ravel())[0]).reshape(b.shape)
        b = fit + (b - fit)[np.ix_(order, order)]
    a, b = residual(a.ravel()), residual(b.ravel())
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_kernels_as_controls_give_the_partial_correlation_under_every_permutation():
    from repscope._chance.chance import make_design
    from repscope._chance.streams import Streams

    others = [Z, np.tanh(Y[:, :2])]
    controls = np.column_stack([reference.gram(z).ravel() for z in others])
    orders = next(make_design(N, 19, 0.05, Streams.of(0)).orders.batches(20))
    expected = [
        partial_correlation(reference.gram(X), reference.gram(Y), controls, order) for order in orders
    ]
    kernels = [rs.Kernel(z @ z.T) for z in (*others, 2 * Z)]
    for memory in (None, "1MB"):
        result = rs.compare([X, Z], Y, control=kernels, memory=memory, **QUICK)
        np.testing.assert_allclose([result.raw, *result.null], expected, atol=1e-5)
    assert result.n == N
    assert noted(result, "'layer1'", "wholly")
    assert noted(result, "approximate", "features or variables") and "; approximate" in str(result)


def test_an_rdm_as_a_control_gives_the_partial_spearman_correlation():
    (_, ab, ac), (_, _, bc), _ = stats.spearmanr(np.column_stack([pdist(X), pdist(Y), pdist(Z)]))[0]
    expected = (ab - ac * bc) / np.sqrt((1 - ac**2) * (1 - bc**2))
    result = rs.compare(X, rs.RDM(pdist(Y)), "rsa", control=rs.RDM(pdist(Z)), interval=0.9, **QUICK)
    assert result.raw == pytest.approx(expected, abs=1e-5)
    assert result.interval[0] < expected < result.interval[1]
    assert rs.similarity(X, 2 * X, "dcor", control=rs.RDM(pdist(Z))) == 1


def test_difference_asks_which_model_is_closer_beyond_the_control():
    generator = np.random.default_rng(0)
    nuisance, meaning = generator.standard_normal((2, 200, 3))
    x, shallow, deep = (
        np.c_[a * nuisance, b * meaning] + 0.3 * generator.standard_normal((200, 6))
        for a, b in ((2, 1), (2, 0), (0.5, 1))
    )
    assert rs.difference(x, shallow, deep, **QUICK).interval[0] > 0
    controlled = rs.difference(x, shallow, deep, control=nuisance, **QUICK)
    assert controlled.interval[1] < 0
    assert "x is closer to y2, beyond the control" in str(controlled)


def test_a_sample_curve_names_its_control():
    curve = rs.sample_curve(X, Y, control={"size": Z[:, 0]}, **QUICK)
    assert "beyond size (a cubic spline)" in repr(curve) and curve.to_dict()["control"] == curve.control
    with pytest.raises(rs.InputError, match="73 rows that the control leaves"):
        rs.sample_curve(X, Y, sizes=[N], control=Z[:, 0])


def with_gap(values, gap):
    values = np.array(values, dtype=object if gap is None else None)
    values[7] = gap
    return values


RDM = rs.RDM(pdist(Z))
GROUPS = {"groups": np.arange(N) // 2}


@pytest.mark.parametrize(
    ("control", "options", "message"),
    [
        (with_gap(Z[:, 0], np.nan), {}, "control has nan at row 7"),
        ({"age": with_gap(Z[:, 0], np.inf)}, {}, "control 'age' has inf at row 7"),
        (with_gap(["a", "b"] * 40, None), {}, "None at row 7"),
        (with_gap(Z, np.nan), {}, "control has a missing value .* row 7"),
        ([1.5] * 79 + ["n/a"], {}, "numbers and also 'n/a'"),
        (Z[:70, 0], {}, "80 rows .* control has 70"),
        (Z.T, {}, r"control\.T"),
        (Z.tolist(), {}, r"np\.array\(control\)"),
        (np.ones(N), {}, "in every row"),
        (np.ones((N, 2)), {}, "control is constant"),
        ([], {}, "empty"),
        ("items.csv", {}, "not a path"),
        (["items.csv", "more.csv"], {}, "not a path"),
        (pd.DataFrame({"image_id": np.arange(N) * 7, "size": Z[:, 0]}), {}, "'image_id' looks like ids"),
        (pd.Series(pd.date_range("2020-01-01", periods=N)), {}, "holds times"),
        (np.arange(N).astype("timedelta64[ns]"), {}, "holds times"),
        (rs.Kernel(Z @ Z.T), {"metric": "rsa:distance=correlation"}, "control is a kernel, from which"),
        (5, {}, "control"),
        ([f"item{row}" for row in range(N)], {}, "80 different values"),
        (pd.DataFrame(np.c_[X, Y]), {}, "each column of a table being one variable.*to_numpy"),
        (related(N, [200], seed=1)[0], {"control_rank": 78}, "too few of the 80 rows"),
        (Z, {"control_rank": 0}, "whole number"),
        (Z[:, 0], {"control_rank": 2}, "no control is a matrix"),
        (None, {"control_rank": 2}, "no control is a matrix"),
        (Z, {"shuffle": "shift"}, "not known to be valid"),
        (Z, {"shuffle": "between", **GROUPS}, "not known to be valid"),
        (Z[:, 0], {"shuffle": "within", **GROUPS}, "groups of two"),
        (Z, {"shuffle": "within", **GROUPS}, "already take 40 directions"),
        (Z, {"permutations": np.tile(np.arange(N), (19, 1))}, "Give a count"),
        ([RDM, Z], {}, "mixes an RDM"),
        (RDM, {"metric": "mknn"}, "partial correlation of matrices, which mknn"),
        (RDM, {"metric": "rsa:corr=kendall"}, "partial correlation of matrices"),
        (RDM, {"shuffle": "within", **GROUPS}, "not known to be valid"),
        (rs.RDM(np.ones(N * (N - 1) // 2)), {"metric": "rsa"}, "undefined for the control"),
    ],
)
def test_refusals(control, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare(X, Y, control=control, **options)


@pytest.mark.slow
def test_known_values_on_images_and_captions(data):
    need_hub()
    from transformers import AutoTokenizer

    folder = data / "coco1000"
    vision, text = (rs.load(folder / "features" / f"{name}.safetensors") for name in ("dinov2-small", "gpt2"))
    tokenizer = AutoTokenizer.from_pretrained("openai-community/gpt2")
    counts = np.array([len(ids) for ids in tokenizer(list(pd.read_csv(folder / "pairs.csv").text)).input_ids])
    equal = [np.flatnonzero(counts == count) for count in np.unique(counts)]
    first, second = np.concatenate([rows[: len(rows) // 2 * 2].reshape(2, -1) for rows in equal], axis=1)
    sides, length = (text["layer3"][first], text["layer3"][second]), counts[first]
    calibrated = [
        rs.compare(*sides, control=control).calibrated for control in (None, length[:, None], length)
    ]
    assert calibrated == [pytest.approx(0.997, abs=1e-3), pytest.approx(0.92, abs=0.01), 0]

    x, y, words = vision["layer12"], text["layer6"], text["layer0"].astype(float)
    assert rs.similarity(x, y, control=counts.astype(str)) == pytest.approx(0.370, abs=5e-4)
    assert rs.similarity(x, y, control=words, control_rank=20) == pytest.approx(0.129, abs=0.003)
    kernel = rs.Kernel(words[:300] @ words[:300].T)
    assert rs.similarity(x[:300], y[:300], control=kernel) == pytest.approx(-0.35931, abs=1e-5)
