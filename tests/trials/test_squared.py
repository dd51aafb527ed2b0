"""An RDM that says it is squared is never squared again, clipped or misread."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import related
from safetensors import safe_open
from scipy.spatial.distance import pdist, squareform
from scipy.stats import pearsonr

import repscope as rs

X, Y, Z = related(24, [5, 6, 2], np.random.default_rng(0), noise=0.7)
SQUARES = pdist(X, "sqeuclidean")
SQUARED = rs.RDM(SQUARES, squared=True)
NEGATIVE = rs.RDM(SQUARES - 9 * SQUARES.mean(), squared=True)  # even the trace of its Gram matrix


@pytest.mark.parametrize("metric", ["cka", "cka-unbiased", "cka-rbf", "dcor", "mknn:k=3,distance=euclidean"])
@pytest.mark.parametrize("options", [{"interval": 0.9}, {"block": 12}, {"control": Z}])
def test_squared_distances_give_what_their_points_give(metric, options):
    found, expected = (rs.compare(x, Y, metric, permutations=19, **options) for x in (SQUARED, X))
    assert_allclose([found.raw, found.chance], [expected.raw, expected.chance], atol=1e-5)
    assert found.interval == pytest.approx(expected.interval, abs=1e-5)
    assert not any("read as Euclidean" in note for note in found.notes)


def test_a_fixed_bandwidth_is_in_the_unit_of_the_points():
    tiny = rs.RDM(SQUARES * 1e-80, squared=True)
    found, expected = (rs.similarity(x, X * 1e-40, "cka-rbf:sigma=3e-40") for x in (tiny, X * 1e-40))
    assert found == pytest.approx(expected)


def test_a_squared_control_gives_what_its_distances_give():
    controls = rs.RDM(pdist(Z, "sqeuclidean"), squared=True), rs.RDM(pdist(Z))
    found, expected = (rs.similarity(X, Y, "cka", control=control) for control in controls)
    assert found == pytest.approx(expected, abs=1e-5)


def test_geometry_finds_the_points():
    assert rs.geometry.spectrum(SQUARED).participation_ratio == pytest.approx(
        rs.geometry.spectrum(X).participation_ratio
    )
    with pytest.raises(rs.InputError, match="negative entries"):
        rs.geometry.spectrum(NEGATIVE)


def test_negative_distances_are_used_as_they_are():
    entries = squareform(NEGATIVE.matrix)
    assert rs.similarity(NEGATIVE, Y, "rsa:corr=pearson") == pytest.approx(
        pearsonr(entries, pdist(Y))[0], abs=1e-6
    )
    # A constant added to every distance is lost in the unbiased HSIC.
    assert rs.similarity(NEGATIVE, Y, "cka-unbiased") == pytest.approx(
        rs.similarity(X, Y, "cka-unbiased"), abs=1e-6
    )
    centring, gram = np.eye(24) - 1 / 24, (Y - Y.mean(axis=0)) @ (Y - Y.mean(axis=0)).T
    own = centring @ NEGATIVE.matrix @ centring / -2
    result = rs.compare(NEGATIVE, Y, "cka", permutations=19, interval=0.9)
    assert result.raw == pytest.approx(
        np.vdot(own, gram) / np.linalg.norm(own) / np.linalg.norm(gram), abs=1e-6
    )
    assert result.interval[0] < result.raw < 0


@pytest.mark.parametrize("metric", ["cka-rbf", "dcor"])
def test_metrics_that_need_real_distances_refuse_negative_ones(metric):
    with pytest.raises(rs.InputError, match="negative squared distances"):
        rs.similarity(NEGATIVE, Y, metric)


def test_a_control_leaves_the_distances_of_the_residual_trials():
    from repscope._scoring.control.residuals import Residuals
    from repscope._scoring.control.terms import RowUnits, Terms

    basis = np.linalg.qr(np.column_stack([np.ones(24), Z]))[0]
    residuals = Residuals.of(Terms(basis, RowUnits(None, 24)), ranks=np.arange(24))
    runs = [X + 3 * np.random.default_rng(run).normal(size=X.shape) for run in range(3)]

    def rdm(runs):
        rows, n = np.arange(3 * len(runs[0])), len(runs[0])
        return rs.from_trials(np.concatenate(runs), rows % n, rows // n, "crossnobis")

    left = rdm([residuals.apply(run) for run in runs])
    assert left["layer0"].matrix.min() < 0
    expected = rs.similarity(left, residuals.apply(Y), "rsa:corr=pearson")
    assert rs.similarity(rdm(runs), Y, "rsa:corr=pearson", control=Z) == pytest.approx(expected, abs=1e-5)


def test_only_a_file_with_squared_distances_has_format_2(tmp_path):
    features = rs.Features({"plain": rs.RDM(SQUARES), "squared": rs.RDM(NEGATIVE)})
    for pattern, version in (("plain", 1), ("*", 2)):
        features.select(pattern).save(tmp_path / "a.safetensors")
        with safe_open(tmp_path / "a.safetensors", "numpy") as file:
            assert json.loads(file.metadata()["repscope.format"]) == version
    for found in (rs.load(tmp_path / "a.safetensors", rdm=True), rs.load(tmp_path)):
        assert [layer.squared for layer in found.values()] == [False, True]
        assert_array_equal(list(found.values())[1], NEGATIVE)


def test_a_file_of_format_2_opens():
    rdm = rs.load(Path(__file__).parents[1] / "fixtures" / "features-v2.safetensors")["V1"]
    assert rdm.squared and rdm.ids == ("dog", "cat", "cup", "ant")
    assert squareform(rdm.matrix).tolist() == [-0.5, 2, 3, 4, 5, 6]


def test_a_study_tells_squared_distances_from_the_same_numbers(tmp_path):
    paths = {name: tmp_path / f"{name}.safetensors" for name in "xy"}
    rs.Features(Y).save(paths["y"])
    study = {"metrics": ["cka"], "left": {"x": paths["x"]}, "right": {"y": paths["y"]}, "permutations": 19}
    control = rs.RDM(pdist(Z, "sqeuclidean"), squared=True)
    for x in (rs.RDM(SQUARES), SQUARED):
        rs.Features(x).save(paths["x"])
        table = rs.run_study({**study, "control": control}, tmp_path / "study")
        assert table.raw[0] == pytest.approx(rs.similarity(x, Y, "cka", control=control))
