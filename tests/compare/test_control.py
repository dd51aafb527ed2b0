"""`control=`: what it computes, what it takes, and what it refuses."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
from controlled import CASES, draw
from hub import need_hub
from reference import related
from scipy import stats
from scipy.linalg import null_space, orth
from scipy.spatial.distance import pdist

import repscope as rs

N = 80
X, Y, Z = related(N, [8, 9, 3], seed=0)
QUICK = {"permutations": 19}


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def basis_of(columns):
    return orth(np.column_stack([np.ones(len(columns)), columns]))


def blus(values, columns):
    """Theil's residuals by their definition: the orthonormal map nearest to picking the kept rows."""
    basis = basis_of(columns)
    kept, rest = list(range(len(values))), basis.copy()
    for _ in range(basis.shape[1]):  # drop the longest row, and take its direction off all
        row = np.linalg.norm(rest, axis=1).argmax()
        kept.remove(row)
        rest -= np.outer(rest @ rest[row], rest[row]) / (rest[row] @ rest[row])
    complement = null_space(basis.T)
    left, _, right = np.linalg.svd(complement[kept])
    return left @ right @ complement.T @ values


def stripped(values, columns, units=None):
    """M (K - S) M, for the S that is 0 between units and leaves zeros inside them, by one linear system."""
    basis, units = basis_of(columns), np.arange(len(values)) if units is None else units
    off = np.eye(len(values)) - basis @ basis.T
    first, second = np.nonzero(units[:, None] == units)
    residual, noise = off @ values @ values.T @ off, np.zeros(off.shape)
    equations = off[np.ix_(first, first)] * off[np.ix_(second, second)]
    noise[first, second] = np.linalg.lstsq(equations, residual[first, second], rcond=1e-10)[0]
    return residual - off @ noise @ off


def beyond(x, y, columns, units=None):
    a, b = (stripped(side, columns, units) for side in (x, y))
    return np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_with_only_the_constant_the_stripped_score_is_unbiased_cka():
    assert beyond(X, Y, np.ones(N)) == pytest.approx(rs.similarity(X, Y), abs=1e-6)


@pytest.mark.parametrize("n", [N, 600, 2100])
def test_the_default_scores_stripped_matrices_of_all_rows(n):
    x, y, z = related(n, [8, 9, 3], seed=0)
    result = rs.compare(x, y, control=z, control_rank=3, **QUICK)
    off = np.eye(n) - basis_of(z) @ basis_of(z).T
    residuals = [off @ side for side in (x, y)]
    noises = np.linalg.solve(off**2, np.column_stack([np.sum(each**2, axis=1) for each in residuals])).T
    a, b = (each @ each.T - off * noise @ off for each, noise in zip(residuals, noises, strict=True))
    assert (result.n, result.raw) == (
        n,
        pytest.approx(np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b), abs=1e-5),
    )
    assert rs.similarity(x, y, control=z, control_rank=3) == pytest.approx(result.raw, abs=1e-6)
    assert "19 sign flips of rows" in str(result) and "the linear effect of 3 components" in result.verdict


@pytest.mark.parametrize("metric", [name for name in reference.DEFINITIONS if name != "cka-unbiased"])
def test_every_other_metric_scores_the_blus_residuals_and_must_pass_both_tests(metric):
    result, default = rs.compare(X, Y, [metric, "cka-unbiased"], control=Z, **QUICK)
    assert result.n == N - 4
    assert result.raw == pytest.approx(reference.DEFINITIONS[metric](blus(X, Z), blus(Y, Z)), abs=1e-5)
    assert rs.similarity(X, Y, metric, control=Z) == pytest.approx(result.raw, abs=1e-6)
    own = rs.compare(blus(X, Z), blus(Y, Z), metric, **QUICK)
    assert result.pvalue == max(own.pvalue, default.pvalue)


def test_a_metric_that_passes_only_its_own_test_is_not_calibrated_above_zero():
    x, y, options = draw(CASES["on the variance"], seed=0)
    result = rs.compare(x, y, "rsa", **options)
    assert result.raw > 0.5 > result.threshold and result.pvalue == rs.compare(x, y, **options).pvalue > 0.05
    assert result.calibrated == result.at(0.01).calibrated == 0 < result.at(0.999).calibrated
    assert result.adjusted_pvalues[0, 0] == result.pvalue and "from the test beyond the control" in str(
        result
    )


@pytest.mark.parametrize("options", [{"interval": 0.9, "aggregate": "matched"}, {"block": 30}])
def test_a_comparison_under_a_control_is_the_comparison_of_the_residuals(options):
    xs, ys, linear = [X, X[:, :4] ** 2], [Y, np.tanh(Y)], {"control": Z, "control_rank": 3}
    found = rs.compare(xs, ys, "cka", **linear, **options, **QUICK)
    expected = rs.compare([blus(x, Z) for x in xs], [blus(y, Z) for y in ys], "cka", **options, **QUICK)
    np.testing.assert_allclose(found.null, expected.null, atol=1e-6)
    assert found.interval == pytest.approx(expected.interval, abs=1e-6)
    assert "beyond the control" in str(found) and "linear effect" in str(found)


@pytest.mark.parametrize("options", [{"memory": "3MB"}, {"workers": 1}, {"null": "moments"}])
def test_the_way_of_working_changes_no_flip(options):
    xs, ys = [X, X[:, :4], X[:, 4:]], [Y, Y[:, :3]]
    found, expected = (rs.compare(xs, ys, control=Z, permutations=300, **each) for each in (options, {}))
    np.testing.assert_allclose([found.raw, *found.null], [expected.raw, *expected.null], atol=1e-6)


@pytest.mark.parametrize("metric", ["cka-unbiased", "rsa", "mknn"])
@pytest.mark.parametrize("case", ["a wave", "classes of unequal variance", "a network of 3 columns"])
def test_the_order_of_the_rows_changes_no_score(case, metric):
    x, y, options = draw(CASES[case], seed=0, signal=0.5)
    x[0] *= 30
    order, z = np.random.default_rng(0).permutation(len(x)), options["control"]
    forwards = rs.similarity(x, y, metric, control=z)
    assert rs.similarity(x[order], y[order], metric, control=z[order]) == pytest.approx(forwards, abs=1e-4)


def test_preprocessing_comes_before_the_regression_and_leaves_the_control_alone():
    unit = [each / np.linalg.norm(each, axis=1, keepdims=True) for each in (X, Y)]
    found = rs.similarity(X, Y, control=Z, control_rank=3, preprocess="unit")
    assert found == pytest.approx(beyond(*unit, Z), abs=1e-5)


def test_what_is_linear_in_the_control_changes_nothing_in_any_precision_or_unit():
    expected = beyond(X, Y, Z)
    loud = X + Z @ np.full((3, 8), 300.0)
    for x in (loud, loud * 1e100, loud * 1e-100):
        assert rs.similarity(x, Y, control=Z * [1e-9, 1, 1e9]) == pytest.approx(expected, abs=1e-5)
    narrow = loud.astype(np.float32)
    assert rs.similarity(narrow, Y, control=Z) == pytest.approx(beyond(narrow.astype(float), Y, Z), abs=1e-5)
    assert rs.similarity(X, Y, "cka-rbf:sigma=3", control=Z) == pytest.approx(
        reference.cka_rbf(blus(X, Z), blus(Y, Z), sigma=3), abs=1e-6
    )


def test_a_quantity_takes_out_a_curve_in_any_form_and_control_rank_only_a_line():
    generator = np.random.default_rng(0)
    length = generator.uniform(5, 30, 300)
    x, y = (np.outer(40 / length, np.ones(5)) + 0.5 * generator.standard_normal((300, 5)) for _ in "xy")
    curve, line = rs.compare(x, y, control=length), rs.compare(x, y, control=length[:, None], control_rank=1)
    assert curve.raw < 0.05 < 0.5 < line.raw
    cubic = np.outer(length**3 - 20 * length**2, np.ones(5))
    for control in (length, length[:, None], rs.RDM(pdist(length[:, None]))):
        assert rs.similarity(x + cubic, y, control=control) == pytest.approx(curve.raw, abs=1e-4)


def terms(result):
    return result.settings["control_directions"]


def test_text_categories_and_few_values_enter_as_indicators():
    codes = np.arange(N) % 10
    expected = beyond(X, Y, np.eye(10)[codes])
    for control in ([f"c{code}" for code in codes], codes.astype(str), pd.Series(codes, dtype="category")):
        result = rs.compare(X, Y, control=control, **QUICK)
        assert (terms(result), result.raw) == (10, pytest.approx(expected, abs=1e-5))
    few = [terms(rs.compare(X, Y, control=each, **QUICK)) for each in (codes > 4, codes % 3, codes % 3 * 0.1)]
    assert few == [2, 3, 3]
    mostly_zero = np.where(np.arange(N) < 65, 0, np.arange(N))
    assert terms(rs.compare(X, Y, control=mostly_zero, **QUICK)) == 7


def test_two_classes_are_the_same_control_as_an_rdm_and_two_columns_may_share_their_labels():
    first, second = np.random.default_rng(0).normal(size=(2, N)) > 0
    as_rdm = rs.compare(X, Y, control=rs.RDM(1.0 * (first[:, None] != first)), **QUICK)
    assert (terms(as_rdm), as_rdm.raw) == (2, pytest.approx(beyond(X, Y, first), abs=1e-5))
    table = pd.DataFrame({"animate": first, "face": second}).replace({True: "yes", False: "no"})
    assert rs.similarity(X, Y, control=table) == pytest.approx(beyond(X, Y, np.c_[first, second]), abs=1e-5)


def test_whole_numbers_that_are_codes_of_classes_are_removed_as_classes():
    codes = np.arange(N) % 12
    x, y = (side + 5 * related(12, [side.shape[1]], seed=1)[0][codes] for side in (X, Y))
    assert rs.similarity(x, y, control=codes) == pytest.approx(beyond(X, Y, np.eye(12)[codes]), abs=1e-4)


def test_several_controls_come_as_a_list_a_dict_or_a_frame_and_overlap_freely():
    size, kind = np.random.default_rng(0).random(N), np.array(list("ab"))[np.arange(N) % 2]
    forms = [
        [size, kind],
        {"size": size, "kind": kind},
        pd.DataFrame({"size": size, "kind": kind}),
        [size, kind, 2 * size + 1],
    ]
    results = [rs.compare(X, Y, control=form, **QUICK) for form in forms]
    assert set(map(terms, results)) == {8}
    assert [result.raw for result in results] == pytest.approx([results[0].raw] * 4, abs=1e-6)
    assert "the linear and smooth effects of size and kind (2 classes), as measured" in results[2].verdict
    numbered = forms[2].assign(image_id=np.arange(N) * 7)
    assert rs.similarity(X, Y, control=numbered) == pytest.approx(results[0].raw, abs=1e-6)


def test_a_model_enters_by_the_leading_components_of_its_layers_at_equal_weight():
    first, second = related(N, [30, 70], seed=5)
    joined = np.hstack([reference.centre(a) / np.linalg.norm(reference.centre(a)) for a in (first, second)])
    left = np.linalg.svd(joined)[0][:, :5]
    model = rs.Features({"flat": np.ones((N, 2)), "a": 1e6 * first, "b": second})
    result = rs.compare(X, Y, control=model, control_rank=5, **QUICK)
    assert result.raw == pytest.approx(beyond(X, Y, left), abs=1e-5)
    assert f"linear effect of 5 components ({np.sum((left.T @ joined) ** 2) / 2:.1%})" in result.verdict
    assert terms(rs.compare(X, Y, control=[model, Z[:, 0]], **QUICK)) >= N // 4
    tall = np.linalg.svd(reference.centre(first))[0][:, :5]
    assert rs.similarity(X, Y, control=first, control_rank=5) == pytest.approx(beyond(X, Y, tall), abs=1e-5)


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


def test_a_few_groups_join_the_controls_when_rows_are_shuffled_within_them():
    groups, linear = np.arange(N) % 4, {"control": Z, "control_rank": 3}
    default, other = rs.compare(
        X, Y, ["cka-unbiased", "rsa"], groups=groups, shuffle="within", **linear, **QUICK
    )
    assert default.raw == pytest.approx(beyond(X, Y, np.c_[Z, np.eye(4)[groups]]), abs=1e-5)
    assert other.n == N - 7 and "within 4 groups" in str(other)


@pytest.mark.parametrize("shuffle", ["within", "between"])
def test_many_groups_take_one_sign_each_and_their_own_pairs_do_not_count(shuffle):
    groups = np.random.default_rng(0).permutation(np.r_[np.arange(40) // 2, 20 + np.arange(40) // 4])
    result = rs.compare(X, Y, control=Z, control_rank=3, groups=groups, shuffle=shuffle, **QUICK)
    columns = np.c_[Z, np.eye(30)[groups]] if shuffle == "within" else Z
    assert result.raw == pytest.approx(beyond(X, Y, columns, groups), abs=1e-5)
    assert "sign flips of 30 groups" in str(result)


@pytest.mark.slow
@pytest.mark.parametrize(("in_groups", "are_related"), [(False, True), (True, False), (True, True)])
def test_memory_grows_in_step_with_the_rows(in_groups, are_related):
    def peak(n):
        independent = np.random.default_rng(0).normal(size=(3, n, 16))
        x, y, z = related(n, [16, 16, 1], seed=0) if are_related else independent
        design = {"groups": np.arange(n) // 10, "shuffle": "within"} if in_groups else {}
        tracemalloc.start()
        rs.compare(x, y, control=z[:, 0], memory="200MB", **design, **QUICK)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(10_000) < min(6 * peak(2_500), 200e6)


@pytest.mark.slow
def test_a_rough_effect_gets_its_terms_within_the_budget_or_is_refused():
    generator = np.random.default_rng(0)
    z = generator.uniform(size=4000)
    x, y = generator.normal(size=(2, 4000, 8)) + np.cos(100 * np.pi * z)[:, None]
    for memory in ("10MB", "100MB"):  # too little for the candidates, and for the terms
        with pytest.raises(rs.InputError, match=r"smooth effects of control needs .* MB.*memory="):
            rs.compare(x, y, control=z, memory=memory, **QUICK)
    tracemalloc.start()
    result = rs.compare(x, y, control=z, memory="140MB", **QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 140e6 and abs(result.raw) < 0.002


@pytest.mark.parametrize("metric", ["cka-unbiased", "cka", "rsa", "mknn:distance=euclidean"])
def test_an_rdm_or_a_kernel_as_a_side_gives_what_its_points_give(metric):
    expected = rs.similarity(X, Y, metric, control=Z)
    for x in (rs.RDM(pdist(X)), rs.Kernel(X @ X.T)):
        assert rs.similarity(x, Y, metric, control=Z) == pytest.approx(expected, abs=1e-6)


def test_only_stripped_matrices_take_an_rdm_that_is_not_euclidean():
    x = rs.RDM(pdist(X) ** 2)
    assert rs.compare(x, X, control=Z).pvalue <= 0.05
    with pytest.raises(rs.InputError, match=r"not the Euclidean distances.*rs\.RDM"):
        rs.compare(x, Y, "rsa", control=Z)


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


def test_repeated_items_are_used_once_under_a_control():
    rows = np.r_[0:N, 0:30]
    result = rs.compare(X[rows], Y[rows], control=Z[rows], **QUICK)
    assert noted(result, "rows repeat") and result.raw == pytest.approx(rs.similarity(X, Y, control=Z))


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
        result = rs.compare([X, Z], Y, "cka", control=kernels, memory=memory, **QUICK)
        np.testing.assert_allclose([result.raw, *result.null], expected, atol=1e-5)
    assert result.n == N
    assert noted(result, "'layer1'", "wholly")
    assert "partial correlation" in str(result)


def test_an_rdm_as_a_control_gives_the_partial_spearman_correlation():
    (_, ab, ac), (_, _, bc), _ = stats.spearmanr(np.column_stack([pdist(X), pdist(Y), pdist(Z)]))[0]
    expected = (ab - ac * bc) / np.sqrt((1 - ac**2) * (1 - bc**2))
    result = rs.compare(X, rs.RDM(pdist(Y)), "rsa", control=rs.RDM(pdist(Z)), interval=0.9, **QUICK)
    assert result.raw == pytest.approx(expected, abs=1e-5)
    assert result.interval[0] < expected < result.interval[1]
    assert rs.similarity(X, 2 * X, "dcor", control=rs.RDM(pdist(Z))) == 1


def test_a_partial_correlation_is_found_where_little_of_a_matrix_remains():
    control, shared = pdist(Z), pdist(X)
    x, y = control + 0.01 * shared, control + pdist(Y)
    expected = partial_correlation(
        *(each - each.mean() for each in (x, y)), (control - control.mean())[:, None]
    )
    assert 1 - np.corrcoef(x, control)[0, 1] ** 2 < 5e-4
    found = rs.similarity(rs.RDM(x), rs.RDM(y), "rsa:corr=pearson", control=rs.RDM(control))
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("metric", ["cka-unbiased", "mknn", "rsa:corr=kendall"])
def test_to_any_other_metric_an_rdm_is_the_control_of_its_points(metric):
    expected = rs.similarity(X, Y, metric, control=Z, control_rank=3)
    for control in (rs.RDM(pdist(Z)), rs.RDM(pdist(Z, "sqeuclidean")), [rs.Kernel(Z @ Z.T), Z]):
        assert rs.similarity(X, Y, metric, control=control, control_rank=3) == pytest.approx(
            expected, abs=1e-4
        )


def test_unique_parts_are_each_model_beyond_the_others():
    generator = np.random.default_rng(0)
    first, second, third = generator.standard_normal((3, 50, 3))
    brains = np.c_[first, second] @ generator.standard_normal((6, 6, 20)) + generator.standard_normal(
        (6, 50, 20)
    )
    subjects = {f"s{number}": brain for number, brain in enumerate(brains)}
    models = {"first": first, "second": rs.RDM(pdist(second)), "third": third}
    result = rs.compare_subjects(models, subjects, unique=True, permutations=199)
    table = result.to_frame().set_index("model")

    def ranks(points):
        return stats.zscore(stats.rankdata(pdist(points)))

    others = np.column_stack([ranks(second), ranks(third)])
    expected = np.mean([partial_correlation(ranks(first), ranks(brain), others) for brain in brains])
    assert table.unique["first"] == pytest.approx(expected, abs=1e-4)
    assert table.unique_low["first"] < expected < table.unique_high["first"]
    assert (table.unique_pvalue <= 0.05).tolist() == [True, True, False]
    assert result.verdict.endswith("Beyond the other models: 'first', 'second'")
    assert table.raw.tolist() == rs.compare_subjects(models, subjects, interval=None).to_frame().raw.tolist()
    bars = [
        bar.get_height() for bar in result.plot().axes[0].patches if bar.get_width() == pytest.approx(0.26)
    ]
    assert bars == pytest.approx(table.unique.tolist())

    nested = rs.compare_subjects(
        {"part": first[:, :1], "whole": first}, subjects, "cka-unbiased", unique=True
    )
    assert nested.to_frame().unique.isna().tolist() == [True, False] and "tested for 'part'" in nested.verdict
    few = rs.compare_subjects(models, subjects, unique=True, permutations=19, interval=None)
    assert few.verdict.endswith("Beyond the other models: 'first', 'second'")
    with pytest.raises(rs.InputError, match="only one"):
        rs.compare_subjects({"first": first}, subjects, unique=True)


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
    assert "beyond size" in repr(curve) and curve.to_dict()["control"] == curve.control
    assert curve.sizes[-1] == N and curve.raw[-1] == pytest.approx(rs.similarity(X, Y, control=Z[:, 0]))


def with_gap(values, gap):
    values = np.array(values, dtype=object if gap is None else None)
    values[7] = gap
    return values


@pytest.mark.parametrize(
    ("control", "options", "message"),
    [
        (with_gap(Z[:, 0], np.nan), {}, "control has nan at row 7"),
        ({"age": with_gap(Z[:, 0], np.inf)}, {}, "control 'age' has inf at row 7"),
        (with_gap(["a", "b"] * 40, None), {}, "None at row 7"),
        (with_gap(Z, np.nan), {}, "control has a missing value .* row 7"),
        ([1.5] * 79 + ["n/a"], {}, "row 79 .* missing"),
        ([1.5] * 79 + ["tall"], {}, "numbers and also 'tall'"),
        (Z[:70, 0], {}, "80 rows .* control has 70"),
        (Z.T, {}, r"control\.T"),
        (Z.tolist(), {}, r"np\.array\(control\)"),
        (np.ones(N), {}, "in every row"),
        (np.ones((N, 2)), {}, "control is constant"),
        ([], {}, "empty"),
        ("items.csv", {}, "not a path"),
        (["items.csv", "more.csv"], {}, "not a path"),
        (pd.Series(pd.date_range("2020-01-01", periods=N)), {}, "holds times"),
        (np.arange(N).astype("timedelta64[ns]"), {}, "holds times"),
        (5, {}, "control"),
        ([f"item{row}" for row in range(N)], {}, "80 different values"),
        (pd.DataFrame(np.c_[X, Y]), {}, "Each column of a table is one variable.*to_numpy"),
        (related(N, [200], seed=1)[0], {"control_rank": 78}, "too few of the 80 rows"),
        (Z, {"control_rank": 0}, "whole number"),
        (Z[:, 0], {"control_rank": 2}, "no control is a matrix"),
        (None, {"control_rank": 2}, "no control is a matrix"),
        (Z, {"shuffle": "shift"}, "not known to be valid"),
        (Z, {"shuffle": "between", "groups": np.arange(N) // 8}, "needs 20 independent groups"),
        (Z, {"permutations": np.tile(np.arange(N), (19, 1))}, "Give a count"),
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
        rs.compare(*sides, control=control, shuffle="free").calibrated
        for control in (None, length[:, None], length)
    ]
    assert calibrated == [pytest.approx(0.997, abs=1e-3), 0, 0]

    x, y, words = vision["layer12"], text["layer6"], text["layer0"].astype(float)
    assert rs.compare(x, y, control=counts).calibrated > 0.3
    assert rs.similarity(x, y, "cka", control=counts.astype(str)) == pytest.approx(0.370, abs=0.003)
    assert rs.similarity(x, y, "cka", control=words, control_rank=20) == pytest.approx(0.129, abs=0.003)
    kernel = rs.Kernel(words[:300] @ words[:300].T)
    assert rs.similarity(x[:300], y[:300], "cka", control=kernel) == pytest.approx(-0.35931, abs=1e-5)


def test_the_covariance_in_groups_is_found_where_the_terms_leave_little_of_some():
    from repscope._scoring.control.terms import RowUnits, Terms

    groups = np.arange(N) // 5
    columns = np.c_[np.eye(N)[:, :4], np.eye(16)[groups], np.cos(np.outer(np.arange(N), np.arange(12)) / 25)]
    terms = Terms(basis_of(columns), RowUnits(groups, N))
    left = terms.apply(X).astype(np.float32)
    residual = terms.units.products(left, left).astype(float)
    np.testing.assert_allclose(terms.left_of(terms.covariance(residual)), residual, atol=1e-2)
