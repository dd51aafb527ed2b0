"""Inputs on which other tools give a plausible wrong number."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import reference
from reference import related
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import repscope as rs

every_metric = pytest.mark.parametrize("metric", rs.metrics.names())
X, Y = related(60, [8, 9], seed=0)


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def claims(metric, invariance):
    declared = rs.metrics.get(metric).invariant_to
    return invariance in declared or (invariance == "scale" and "linear" in declared)


@every_metric
def test_a_constant_layer_is_left_out_among_others_and_refused_alone(metric):
    constant = np.tile(np.float32([0.3, -7, 1e-4, 2]), (60, 1))
    constant[::3] = np.nextafter(constant[::3], 9)  # as a computation's rounding leaves it
    with pytest.warns(rs.DataWarning, match="'cls'.*constant"):
        result = rs.compare({"cls": constant, "x": X}, [constant, Y], metric, permutations=19)
    assert (
        np.isnan(result.scores).tolist()
        == np.isnan(result.adjusted_pvalues).tolist()
        == [[True, True], [True, False]]
    )
    assert result.best_layers == ("x", "layer1")
    assert result.raw == pytest.approx(rs.similarity(X, Y, metric), abs=1e-6)
    with pytest.raises(rs.InputError, match="y is constant"):
        rs.compare(X, constant, metric)


@pytest.mark.parametrize("preprocess", ["zscore", "unit", "platonic"])
def test_preprocessing_does_not_blow_rounding_up_into_a_signal(preprocess):
    constant = np.ones((60, 5), np.float32) + np.float32(1e-7) * (X[:, :5] > 0)
    with pytest.raises(rs.InputError, match="constant"):
        rs.compare(constant, Y, preprocess=preprocess)


def test_one_huge_constant_column_does_not_make_a_layer_constant():
    x = np.column_stack([np.full(60, 1e9), X]).astype(np.float32)
    assert rs.similarity(x, Y, "cka") == pytest.approx(reference.cka(X, Y), abs=1e-6)


@every_metric
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, np.ma.masked])
def test_a_missing_value_is_named(metric, bad):
    y = np.ma.array(Y.copy())
    y[17, 3] = bad
    with pytest.raises(rs.InputError, match=r"y, layer 'fc' has .* at row 17, column 3"):
        rs.compare(X, {"first": Y, "fc": y}, metric)


@pytest.mark.parametrize("preprocess", [None, "platonic", "unit", "zscore"])
def test_a_missing_value_keeps_its_row_number_through_matching_and_preprocessing(preprocess):
    y = Y.copy()
    y[17, 3] = np.inf
    with pytest.raises(rs.InputError, match="row 17, column 3"):
        rs.compare(rs.Features(X, range(60)), rs.Features(y, range(59, -1, -1)), preprocess=preprocess)


@pytest.mark.parametrize("metric", reference.DEFINITIONS)
def test_a_large_offset_in_float32_gives_the_float64_result(metric):
    x = X.astype(np.float32) + np.float32(1e4)
    if "knn" in metric or "jaccard" in metric:  # cosines this close to 1 are beyond the reference, not us
        x = X.astype(np.float32) + np.float32(1e2)
    expected = reference.DEFINITIONS[metric](x.astype(float), Y)
    assert rs.similarity(x, Y, metric) == pytest.approx(expected, abs=1e-5)


@every_metric
@pytest.mark.parametrize("factor", [1e-200, 1e-30, 1e-6, 1e6, 1e30, 1e200])
def test_the_unit_does_not_matter(metric, factor):
    assert claims(metric, "scale")
    x = X * factor if abs(np.log10(factor)) > 30 else (X * factor).astype(np.float32)
    assert rs.similarity(x, Y / factor, metric) == pytest.approx(rs.similarity(X, Y, metric), abs=1e-5)


@every_metric
@pytest.mark.parametrize(
    "x", [(X * 20 + 300).astype(np.float16), (X * 30).astype(np.int8), (X * 1e9).astype(int), X > 0]
)
def test_narrow_types_give_the_result_of_the_same_numbers_in_float64(metric, x):
    assert rs.similarity(x, Y, metric) == pytest.approx(rs.similarity(x.astype(float), Y, metric), abs=1e-7)


@every_metric
def test_any_container_gives_the_same_bits_and_is_left_unchanged(metric, tmp_path):
    x = X.astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    frozen = x.copy()
    frozen.flags.writeable = False
    strided = np.repeat(np.repeat(x, 2, axis=0), 3, axis=1)[::2, ::3]
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r+")
    forms = [
        frozen,
        np.asfortranarray(x),
        strided,
        mapped,
        x.astype(">f4"),
        pd.DataFrame(x),
        x.tolist(),
        sparse.csr_array(x),
    ]
    expected = rs.compare(x, Y, metric, permutations=19).null
    for form in forms:
        np.testing.assert_array_equal(rs.compare(form, Y, metric, permutations=19).null, expected)
    np.testing.assert_array_equal([x, strided, mapped], [X.astype(np.float32)] * 3)
    assert x.flags.writeable


def test_tensors_with_gradients_and_bfloat16():
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    expected = reference.cka(x.detach().double().numpy(), Y)
    assert rs.similarity(x * 1, torch.tensor(Y, requires_grad=True), "cka") == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize(
    "metric", [name for name in rs.metrics.names() if name not in ("cka-depcols", "predictivity")]
)
def test_a_scaled_copy_scores_exactly_the_bound(metric):
    x = np.column_stack([X, X[:, 0] - X[:, 1], 2 * X[:, 2]]).astype(np.float32)
    metric = {"cycle-knn": "cycle-knn:k=5"}.get(metric, metric)
    result, bound = rs.compare(x, 3 * x.astype(float), metric, permutations=19), rs.metrics.get(metric).bound
    if metric.startswith("cycle"):  # a row whose neighbours all look elsewhere fails even against itself
        assert result.raw == pytest.approx(reference.cycle_knn(x, x, k=5))
    elif metric == "imbalance":  # ranks count from 1, so its bound is only a limit
        assert (result.raw, result.pvalue) == (2 / 60, 0.05)
    else:
        assert (result.raw, result.calibrated, result.pvalue) == (bound, 1, 0.05)


def test_sorted_one_hot_labels_score_exactly_one_with_themselves():
    x = np.eye(300)[np.arange(900) // 300]
    assert rs.similarity([x, x], [3 * x, x]).tolist() == [[1, 1], [1, 1]]


def test_mostly_identical_rows_have_no_median_bandwidth():
    x = np.vstack([np.ones((50, 8)), X[:10]])
    with pytest.raises(rs.InputError, match="sigma="):
        rs.compare(x, Y, "cka-rbf")
    assert rs.similarity(x, Y, "cka-rbf:sigma=2") == pytest.approx(reference.cka_rbf(x, Y, sigma=2), abs=1e-6)
    among = rs.compare([x, X], Y, "cka-rbf")
    assert np.isnan(among.scores[0, 0])
    assert noted(among, "'layer0'", "sigma=")


@pytest.mark.parametrize("sigma", [1e-3, 1e-200])
def test_a_kernel_that_is_the_identity_is_not_significant(sigma):
    result = rs.compare(X, X, f"cka-rbf:sigma={sigma}", preprocess="unit")
    assert (result.raw, result.calibrated, result.pvalue) == (1, 0, 1)
    assert noted(result, "saturates")


def test_a_huge_bandwidth_is_linear_cka():
    assert rs.similarity(X, Y, "cka-rbf:sigma=1e9") == pytest.approx(reference.cka(X, Y), abs=1e-6)


@pytest.mark.parametrize("metric", ["cca", "pwcca"])
def test_cca_of_wide_noise_is_one_and_means_nothing(metric):
    result = rs.compare(*rs.testing.signal_pair(50, (200, 300)), metric)
    assert (result.raw, result.calibrated, result.pvalue) == (1, 0, 1)
    assert noted(result, "svcca:components=", "more rows")


@pytest.mark.parametrize("metric", ["cka-unbiased", "rsa", "rsa:corr=kendall", "cka-rbf:unbiased=true"])
def test_equidistant_rows_have_nothing_to_correlate(metric):
    with pytest.raises(rs.InputError, match="undefined for x"):
        rs.compare(np.eye(60) * 0.7, Y, metric)


def test_repeated_items_are_noted_but_coarse_features_are_not():
    x, y = rs.testing.signal_pair(40, 6)
    rows = np.random.default_rng(0).permutation(np.r_[0:40, 0:15])
    assert noted(rs.compare(x[rows], y[rows]), "15 of 55 rows repeat", "shuffled as one")
    coarse = np.eye(4)[np.random.default_rng(0).integers(0, 4, (2, 96))]
    assert not noted(rs.compare(*coarse), "repeat")


def test_ties_and_zero_rows_are_noted_with_their_share():
    x = np.eye(4)[np.arange(60) % 4]
    assert noted(rs.compare(x, Y, "mknn"), "x: 100% of rows have tied")
    assert not rs.compare(X, Y, "mknn").notes
    x = X * (np.arange(60) >= 7)[:, None]
    for metric in ("mknn", "rsa:distance=cosine", "rsa:distance=correlation"):
        assert noted(rs.compare(x, Y, metric), "x: 7 rows")


def test_a_dominant_column_is_noted_until_it_is_preprocessed_away():
    x = X * np.r_[1, 1, 1, 50, np.ones(4)]
    assert noted(rs.compare(x, Y), "column 3", "preprocess=")
    assert not rs.compare(x, Y, preprocess="zscore").notes


@every_metric
def test_too_few_rows_or_permutations_or_mismatched_shapes(metric):
    for x, y, options, message in [
        (X[:3], Y[:3], {}, "3 rows, but at least 4"),
        (X, Y, {"permutations": 10}, "at least 19"),
        (X, Y[:50], {}, r"\(60, 8\).*\(50, 9\)"),
        (X, Y.T, {}, r"y\.T"),
        (X, Y, {"groups": np.arange(59) // 2, "shuffle": "within"}, r"\(59,\).*\(60, 8\)"),
        (np.ones((3, 60, 8)), Y, {}, "layer_axis=.*pool="),
        (X + 0j, Y, {}, "complex"),
        (X.astype(str), Y, {}, "array of numbers"),
        ("x.npy", Y, {}, r"rs\.load"),
        ([], Y, {}, "no layers"),
        (X[:, :0], Y, {}, "at least one column"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            rs.compare(x, y, metric, **options)


@pytest.mark.parametrize("metric", ["mknn", "jaccard", "cycle-knn", "cknna", "lcs-knn", "edit-knn"])
def test_k_must_leave_some_row_out(metric):
    with pytest.raises(rs.InputError, match=r"k=59 with 60 rows.*at most 58"):
        rs.compare(X, Y, f"{metric}:k=59")


def test_a_broken_rdm_is_refused_at_its_first_fault():
    good = squareform(pdist(X))
    missing, lopsided = good.copy(), good.copy()
    missing[4, 9] = missing[9, 4] = missing[20, 21] = np.nan
    lopsided[5, 2] += 1
    for matrix, message in [
        (missing, r"not symmetric: \(20, 21\) is missing"),
        (lopsided, r"not symmetric: \(2, 5\)"),
        (good + np.eye(60), "diagonal"),
        (good[:, :50], "must be square"),
        (pdist(X)[:-1], "1,769 values"),
    ]:
        with pytest.raises(rs.InputError, match=message):
            rs.RDM(matrix)
    with pytest.raises(rs.InputError, match=r"rs\.RDM"):
        rs.Kernel(good)
    np.testing.assert_array_equal(rs.RDM(pdist(X)).matrix, good)


@pytest.mark.slow
def test_linear_cka_of_many_rows_is_exact_in_memory_linear_in_the_rows():
    x, y = (layer.astype(np.float32) for layer in related(200_000, [64, 64], seed=1))
    rs.compare(x[:40_000], y[:40_000], "cka-unbiased", permutations=1, alpha=0.5)  # compiled before measuring
    tracemalloc.start()
    result = rs.compare(x, y, "cka", permutations=19)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    a, b = reference.centre(x.astype(float)), reference.centre(y.astype(float))
    assert result.raw == pytest.approx(
        np.sum((a.T @ b) ** 2) / np.linalg.norm(a.T @ a) / np.linalg.norm(b.T @ b), abs=1e-6
    )
    assert result.pvalue == 0.05
    assert peak < x.nbytes + y.nbytes


def test_features_that_are_changed_in_place_are_not_answered_from_a_cache():
    x = X.copy()
    features = rs.Features(x)
    rs.compare(features, Y, "cka")
    x[:] = x[::-1].copy()
    assert rs.compare(features, Y, "cka").raw == pytest.approx(reference.cka(x, Y), abs=1e-6)


def test_an_rdm_passed_as_features_is_refused():
    with pytest.raises(rs.AmbiguousInput, match=r"like an RDM \(rs\.RDM"):
        rs.compare(squareform(pdist(X)), Y, "rsa")


def test_a_labelled_rdm_is_matched_by_its_labels():
    names, generator = [f"item{i}" for i in range(60)], np.random.default_rng(0)
    frame = pd.DataFrame(squareform(pdist(X)), names, names)
    shuffled = frame.iloc[generator.permutation(60), generator.permutation(60)]
    assert rs.similarity(pd.DataFrame(X, names), rs.RDM(shuffled), "rsa") == 1


def test_bookkeeping_columns_of_a_dataframe_are_never_features():
    frame, expected = pd.DataFrame(X), rs.similarity(X, Y)
    assert rs.similarity(frame.reset_index().reset_index(), Y) == expected
    assert rs.similarity(frame.assign(image_id=np.arange(60) * 7), Y) == expected
    with pytest.raises(rs.InputError, match="the id 'cat' 30 times"):
        rs.similarity(pd.DataFrame(X, ["cat", "dog"] * 30), pd.DataFrame(Y, ["dog", "cat"] * 30))


def test_a_dict_of_vectors_is_not_guessed_at():
    with pytest.raises(rs.InputError, match="an item or a layer"):
        rs.Features({f"item{i}": row for i, row in enumerate(X)})


def test_ids_and_groups_are_compared_by_value_however_they_are_boxed_or_spelt():
    torch = pytest.importorskip("torch")
    assert rs.Features(X[:2], list(torch.arange(2))).ids == ("0", "1")
    assert rs.Features(X[:2], ["cafe\u0301", 7.0]).ids == ("caf\u00e9", "7")
    result = rs.compare(X, Y, groups=list(torch.arange(60) // 2), shuffle="between")
    assert "between 30 groups" in str(result)


def test_a_score_beyond_its_bound_is_refused():
    class Overshoots(rs.metrics.CKA):
        def finish(self, cosines):
            return 1.5 * cosines

    with pytest.raises(rs.InputError, match=r"best possible score of 1 by 0\.5"):
        rs.compare(X, X, Overshoots())
