"""`null="moments"`, against all permutations of a few rows and against many of more."""

import json
from itertools import permutations

import numpy as np
import pytest
from bounds import at_least, at_most
from reference import related
from scipy import stats
from scipy.spatial.distance import pdist
from simulations import AWKWARD_KINDS, awkward_layers, moment_levels
from studies import make_study

import repscope as rs
from repscope._chance.moments import law_of
from repscope._compute import moments
from repscope.metrics._engines import cross as _cross

X, X2, Y, Y2 = related(120, [5, 9, 7, 200], seed=0, noise=2)
MOMENTS = {"null": "moments"}
PERMUTATIONS = 3000
MOST_LEVEL, LEAST_LEVEL = 0.065, 0.035


def symmetric(count, n, generator):
    """Matrices with every part: a mean, an uneven diagonal, effects of rows, and a rest."""
    halves = generator.exponential(size=(count, n, n)) + generator.standard_normal((n, n))
    return (halves + halves.mT).astype(np.float32)


def test_the_mean_and_the_covariance_are_those_of_all_permutations():
    generator = np.random.default_rng(0)
    xs, ys = symmetric(2, 7, generator), symmetric(3, 7, generator)
    orders = np.array(list(permutations(range(7))))
    tables = np.einsum("iab,jkab->kij", xs, ys[:, orders[:, :, None], orders[:, None, :]], dtype=float)
    law = law_of(*(list(map(moments.of_matrix, side)) for side in (xs, ys)))
    np.testing.assert_allclose(law.mean, tables.mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(law.deviation, tables.std(axis=0), rtol=1e-5)
    factors = [np.einsum("uif,ujg->ijfg", *roots).reshape(6, -1) for roots in (law.of_effects, law.of_rest)]
    covariance = np.cov(tables.reshape(-1, 6).T, bias=True)
    np.testing.assert_allclose(sum(each @ each.T for each in factors), covariance, rtol=1e-4)


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "cka-depcols"])
@pytest.mark.parametrize("sampled", [2048, 400])
def test_the_route_without_a_gram_matrix_gives_the_same_law(metric, sampled, monkeypatch):
    monkeypatch.setattr(moments, "_SAMPLED_ROWS", sampled)
    x, y = (side * np.geomspace(3, 0.3, 6) for side in related(1200, [6, 6], seed=1))
    nulls = []
    for lean in (True, False):
        monkeypatch.setattr(_cross, "is_cheaper", lambda workload, lean=lean: lean)
        nulls.append(rs.compare(x, y, metric, permutations=20_000, **MOMENTS).null)
    assert nulls[0].mean() == pytest.approx(nulls[1].mean(), abs=1e-7)
    assert nulls[0].std() == pytest.approx(nulls[1].std(), rel=0.03)
    assert stats.skew(nulls[0]) == pytest.approx(stats.skew(nulls[1]), rel=0.2)


def test_one_column_gives_the_p_value_of_pearsons_correlation():
    x, noise = np.random.default_rng(0).standard_normal((2, 5000))
    y = 0.04 * x + noise
    result = rs.compare(x, y, "cka", permutations=200_000, **MOMENTS)
    expected = stats.pearsonr(x, y).pvalue
    # Wilson and Hilferty's cube has too heavy a tail at this skew, by under a factor of 2 at 1e-4.
    assert expected > 1e-4 and 0.75 * expected < result.pvalue < 2 * expected
    assert result.threshold == pytest.approx(stats.beta(0.5, 2499).isf(0.05), rel=0.04)
    assert result.chance == pytest.approx(1 / 4999, rel=1e-6)


def assert_levels(levels, least=0.0):
    for case, level in levels.items():
        count = round(level * PERMUTATIONS)
        assert at_least(PERMUTATIONS, least) <= count <= at_most(PERMUTATIONS, MOST_LEVEL), (case, level)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "rsa", "dcor"])
def test_the_level_on_real_features(data, metric):
    folder = data / "coco1000" / "features"
    x, y = (rs.load(folder / f"{name}.safetensors").values() for name in ("dinov2-small", "gpt2"))
    x, y = ([layer[:300] for layer in side] for side in (x, y))
    assert_levels(moment_levels(x, y, metric, PERMUTATIONS), LEAST_LEVEL)


@pytest.mark.slow
@pytest.mark.parametrize("kind", AWKWARD_KINDS)
def test_awkward_data_hold_the_level_or_are_refused(kind):
    generator, refused = np.random.default_rng(0), []
    for shape, metric in (((50, 20), "cka"), ((200, 30), "cka-unbiased")):
        x, y = (awkward_layers(kind, *shape, generator) for _ in "xy")
        try:
            assert_levels(moment_levels(x, y, metric, PERMUTATIONS, aggregates=("max", "mean")))
        except rs.InputError as error:
            refused.append(str(error))
    assert all("Leave out null" in message for message in refused)
    assert len(refused) == {"very sparse": 2, "outliers": 2, "gaussian": 0, "classes": 0}.get(
        kind, len(refused)
    )


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased"])
def test_outliers_are_refused_even_if_no_sample_holds_them(metric):
    x, y = np.random.default_rng(0).standard_normal((2, 30_000, 4))
    assert rs.compare(x, y, metric, **MOMENTS).n == 30_000
    unsampled = np.setdiff1d(np.arange(30_000), moments.sampled_rows(30_000))
    x[unsampled[:2]] *= 300
    y[unsampled[-2:]] *= 300
    with pytest.raises(rs.InputError, match="a few rows, or pairs of rows, decide"):
        rs.compare(x, y, metric, **MOMENTS)


def test_repeated_rows_that_all_layers_share_are_refused_although_each_pair_would_pass():
    generator = np.random.default_rng(0)
    x, y = generator.standard_normal((2, 8, 200, 200))
    x[:, :20], y[:, :20] = x[:, 20:40], y[:, 20:40]
    assert rs.compare(x[0], y[0], "cka", shuffle="free", **MOMENTS).n == 200
    with pytest.raises(rs.InputError, match="layers of x and y together"):
        rs.compare(list(x), list(y), "cka", shuffle="free", **MOMENTS)


def test_scores_are_the_same_and_neither_threads_nor_memory_change_the_null():
    xs, ys = [np.ones((120, 2)), X, X2], [Y, rs.Kernel(np.eye(120)), Y2]
    plain, drawn = (rs.compare(xs, ys, "cka-unbiased", interval=0.9, **way) for way in ({}, MOMENTS))
    np.testing.assert_allclose([drawn.raw, *drawn.interval], [plain.raw, *plain.interval], atol=1e-6)
    assert np.isnan(drawn.chance_scores).tolist() == np.isnan(plain.scores).tolist()
    assert np.nanmax(np.abs(drawn.chance_scores)) < 1e-7
    lean = rs.compare(xs, ys, "cka-unbiased", interval=0.9, workers=1, memory="3.5MB", **MOMENTS)
    assert lean.to_dict() == drawn.to_dict()


def test_halves_and_differences_get_the_exact_chance_level():
    many = {"permutations": 5000}
    plain, drawn = (rs.difference([X, X2], Y, Y2, "cka", **way) for way in (many, MOMENTS))
    np.testing.assert_allclose(
        [drawn.estimate, *drawn.interval], [plain.estimate, *plain.interval], atol=3e-3
    )
    options = {"aggregate": "max-adjusted", "interval": 0.9}
    plain, drawn = (rs.compare([X, X2], Y2, **options, **way) for way in (many, MOMENTS))
    np.testing.assert_allclose(drawn.interval, plain.interval, atol=3e-3)


def test_it_works_with_a_control_on_samples_and_in_a_study(tmp_path):
    plain, drawn = (rs.compare(X, Y, control=X2[:, 0], permutations=5000, **way) for way in ({}, MOMENTS))
    assert drawn.threshold == pytest.approx(plain.threshold, rel=0.05)
    curve = rs.sample_curve(X, Y, **MOMENTS)
    assert curve.sizes.tolist() == [60, 120] and "approximate" in repr(curve)
    assert curve.to_dict()["null"] == "moments"

    study = make_study(tmp_path, left=2, right=1, permutations=9999, **MOMENTS)
    study.pop("metrics", None)
    table = rs.run_study(study, tmp_path / "out")
    alone = rs.compare(
        *(rs.load(tmp_path / f"{name}.safetensors") for name in ("a1", "b0")), permutations=9999, **MOMENTS
    )
    assert table.calibrated.tolist()[1:] == [alone.calibrated]
    assert table.notes.str.contains("approximate").all()
    assert "The null is approximate" in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["compare x.npy y.npy", "difference x.npy y.npy z.npy"])
def test_every_output_says_that_the_null_is_approximate(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    for name, values in zip("xyz", (X, Y, Y2), strict=True):
        np.save(name, values)
    line = f"{command} --null moments -m cka --control z.npy --control-rank 2".split()
    assert "approximate" in cli(*line, "--report", "r.html").out
    methods = (tmp_path / "r.html").read_text("utf-8").split('id="methods"')[1]
    assert "approximate" in methods and "partial correlations" not in methods
    found = json.loads(cli(*line, "--json").out)
    settings = found.get("results", [found])[0]["settings"]
    assert (settings["null"], settings["approximate"]) == ("moments", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"null": "moment"}, "Did you mean 'moments'"),
        *(({"metric": name}, "inner product") for name in ("mknn", "rsa:corr=kendall", "cca", np.vdot)),
        ({"shuffle": "shift"}, "shuffle is 'shift'"),
        ({"groups": np.arange(120) % 2, "shuffle": "within"}, "shuffle is 'within'"),
        ({"block": 60}, "block is 60"),
        ({"permutations": np.arange(120)[None]}, "permutations is 'an array'"),
        ({"permutations": 5}, "at least 19"),
        ({"x": rs.Features(X[:, 0] > 0, rdm=False), "y": Y[:, 0] > 0}, "at most 3 distinct rows"),
        ({"x": rs.RDM(pdist(X[:, :1] > 0)), "y": np.eye(3)[np.arange(120) % 3]}, "at most 3 distinct rows"),
        ({"x": X[:49], "y": Y[:49]}, "at least 50 rows"),
    ],
)
def test_what_it_does_not_cover_is_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare(**{"x": X, "y": Y, **MOMENTS, **options})


def test_squared_distances_with_ids_give_the_null_of_their_points():
    order = np.random.default_rng(0).permutation(120)
    squared = rs.Features(rs.RDM(pdist(Y2[order], "sqeuclidean"), squared=True), order)
    found, expected = (
        rs.compare(rs.Features([X, X2], range(120)), y, **MOMENTS) for y in (squared, rs.Kernel(Y2 @ Y2.T))
    )
    np.testing.assert_allclose([found.raw, *found.null], [expected.raw, *expected.null], atol=1e-5)
