import dataclasses

import numpy as np
import pytest
from reference import DEFINITIONS, related
from scipy.spatial.distance import pdist, squareform

import repscope as rs


@pytest.mark.parametrize("text", DEFINITIONS)
def test_a_metric_is_a_frozen_value_that_reads_back_from_its_text(text):
    metric = rs.metrics.get(text)
    assert rs.metrics.get(str(metric)) == metric
    assert hash(rs.metrics.get(text)) == hash(metric)
    with pytest.raises(dataclasses.FrozenInstanceError):
        metric.name = "other"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mknm", "Did you mean 'mknn'"),
        ("mknn:n=3", "takes k, distance"),
        ("mknn:k", "key=value"),
        ("mknn:k=3,k=4", "each once"),
        ("mknn:k=0", "is 0, but"),
        ("mknn:k=2.5", "2.5"),
        ("cka:k=3", "no parameters"),
        ("cka-rbf:sigma=-1", "above 0"),
        ("cka-rbf:sigma=nan", "above 0"),
        ("cka-rbf:sigma=1,median=1", "only one"),
        ("cka-rbf:unbiased=maybe", "true or false"),
        ("rsa:corr=tau", "spearman"),
        ("svcca:variance=99", "at most 1"),
        ("cknna:distance=euclidean", "cosine only"),
        (7, "name such as"),
    ],
)
def test_a_wrong_metric_is_refused_with_the_fix(text, message):
    with pytest.raises(rs.InputError, match=message):
        rs.metrics.get(text)


@pytest.mark.parametrize("metric", rs.metrics.names())
@pytest.mark.parametrize("kind", ["rdm", "kernel"])
def test_a_precomputed_matrix_is_calibrated_like_its_features_or_refused_by_name(metric, kind):
    x, y = related(40, [6, 7], seed=0)
    chosen = rs.metrics.get(metric)
    given = (
        rs.Kernel(y @ y.T) if kind == "kernel" else rs.RDM(pdist(y, getattr(chosen, "distance", "euclidean")))
    )
    if kind in chosen.accepts:
        ours, expected = (rs.compare(x, side, metric, permutations=19) for side in (given, y))
        np.testing.assert_allclose([ours.raw, *ours.null], [expected.raw, *expected.null], atol=1e-5)
    else:
        with pytest.raises(rs.InputError, match=r"These metrics can: cka, .*rsa"):
            rs.compare(x, given, metric)


def test_negative_distances_are_never_squared_into_positive_ones():
    x, y = related(20, [4, 4], seed=0)
    with pytest.raises(rs.InputError, match=r"negative entries.*rsa"):
        rs.similarity(rs.RDM(pdist(x) - 3), y, "cka")
    assert rs.similarity(rs.RDM(pdist(x) - 3), x, "rsa:distance=sqeuclidean") == 1


def test_an_indefinite_kernel_has_no_features_to_give():
    kernel = np.eye(12) + 0.9 * squareform(np.random.default_rng(0).choice([-1, 1], 66))
    with pytest.raises(rs.InputError, match="negative eigenvalue"):
        rs.similarity(rs.Kernel(kernel), np.eye(12)[:, :3], "procrustes")


def test_a_function_is_calibrated_like_the_built_in_metric():
    x, y = related(30, [5, 6], seed=1, noise=4)
    theirs, ours = rs.compare(x, y, DEFINITIONS["cka"]), rs.compare(x, y, "cka")
    assert (theirs.metric, theirs.pvalue) == ("cka", ours.pvalue)
    np.testing.assert_allclose(theirs.null, ours.null, atol=1e-6)


def test_a_function_may_write_to_its_arguments():
    def careless(a, b):
        a -= a.mean(axis=0)
        a[0] += 1
        return DEFINITIONS["cka"](a, b)

    x, y = related(20, [3, 3], seed=2)
    kept, identity = x.copy(), np.tile(np.arange(20), (19, 1))
    result = rs.compare(x, y, careless, permutations=identity)
    assert (result.null == result.raw).all()
    np.testing.assert_array_equal(x, kept)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "NaN"),
        (np.inf, "finite"),
        (None, "None"),
        (np.ones(2), "one finite number"),
        (2.5, r"Custom\(f, bound="),
    ],
)
def test_a_function_that_returns_no_score_is_refused(value, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare(*related(20, [3, 3], seed=0), lambda a, b: value)


def test_a_custom_distance_is_mirrored_and_an_unbounded_score_is_an_excess():
    x, noise = rs.testing.signal_pair(30, 4)
    y = x + noise / 2
    distance = rs.compare(
        x, y, rs.metrics.Custom(lambda a, b: 1 - DEFINITIONS["cka"](a, b), lower_is_closer=True)
    )
    scaled = rs.compare(x, y, rs.metrics.Custom(lambda a, b: 10 * DEFINITIONS["cka"](a, b), bound=None))
    plain = rs.compare(x, y, "cka")
    assert distance.calibrated == pytest.approx(plain.calibrated, abs=1e-6)
    assert scaled.calibrated == pytest.approx(10 * (plain.raw - plain.threshold), abs=1e-5)
    assert distance.pvalue == scaled.pvalue == plain.pvalue == 1 / 201
