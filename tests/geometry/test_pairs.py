"""An RDM or a kernel gives what its points give, or a refusal that says why not."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.spatial.distance import pdist

import repscope as rs
from repscope import geometry

pytestmark = pytest.mark.usefixtures("one_blas_thread")

LABELS = np.arange(90) % 3
FORMS = {"RDM": lambda x: rs.RDM(pdist(x)), "kernel": lambda x: rs.Kernel(x @ x.T)}
RATIOS = ["participation_ratio", "effective_rank", "stable_rank", "singular_values", "eigenvalues"]
MEASURES = {
    "twonn": (geometry.intrinsic_dimension, ["dimension", "gaussian_baseline", "n", "duplicates"]),
    "mle": (lambda x: geometry.intrinsic_dimension(x, "mle", max_rows=60), ["dimension", "duplicates"]),
    "spectrum": (geometry.spectrum, [*RATIOS, "participation_ratio_corrected", "cka_chance", "ceiling"]),
    "class means": (lambda x: geometry.class_mean_spectrum(x, LABELS), [*RATIOS, "rankme"]),
    "subspaces": (lambda x: geometry.stable_subspaces(x, resamples=20), ["sin_theta", "stable"]),
    "probe": (lambda x: geometry.probe_curve(x, LABELS), ["errors", "ranks"]),
    "collapse": (
        lambda x: geometry.collapse(x, LABELS, permutations=39),
        ["nc1", "nc2", "cdnv", "pvalues", "chance", "held_out_accuracy"],
    ),
}


def points(d=12):
    return np.random.default_rng(0).normal(size=(90, d)) * np.geomspace(2, 0.5, d) + np.eye(3, d)[LABELS] + 3


@pytest.mark.parametrize(("d", "unit"), [(12, 1e-90), (200, 7.0)])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", MEASURES)
def test_the_points_own_figures(name, form, d, unit):
    measure, fields = MEASURES[name]
    expected, found = measure(points(d) * unit), measure(FORMS[form](points(d) * unit))
    for field in fields:
        assert getattr(found, field) == approx(getattr(expected, field), rel=1e-5, abs=0, nan_ok=True), field


@pytest.mark.parametrize("form", FORMS)
def test_repeated_items_are_duplicates(form):
    found = geometry.intrinsic_dimension(FORMS[form](np.vstack([points(), points()[:20]])))
    assert (found.duplicates, found.dimension) == (
        20,
        approx(geometry.intrinsic_dimension(points()).dimension),
    )


def test_what_the_matrix_does_not_tell_is_left_out_with_a_note():
    of_rdm, of_kernel = (geometry.spectrum(form(points())) for form in FORMS.values())
    assert of_kernel.rankme == approx(geometry.spectrum(points()).rankme)
    assert np.isnan(of_rdm.rankme) and "rankme is undefined" in repr(of_rdm)
    assert of_kernel.white_noise is None and "no white noise" in repr(of_kernel)


@pytest.mark.parametrize("form", FORMS)
def test_a_profile_and_its_report(form, cli, tmp_path):
    rs.Features({"a": FORMS[form](points())}).save(tmp_path / "x.safetensors")
    result = cli("geometry", tmp_path / "x.safetensors", "--report", tmp_path / "report.html")
    assert result.code == 0 and (tmp_path / "report.html").exists()
    (expected,), (found,) = (geometry.profile(x, LABELS).rows() for x in (points(), FORMS[form](points())))
    numbers = sorted(expected.keys() - {"participation_ratio_noise", "layer", "verdict"})
    assert [found[key] for key in numbers] == approx([expected[key] for key in numbers], rel=1e-5)


def test_distances_that_no_points_have_still_give_an_intrinsic_dimension():
    square = np.random.default_rng(0).random((800, 2))
    blocks = rs.RDM(pdist(square, "cityblock"))
    with pytest.warns(rs.DataWarning, match="gaussian_baseline is undefined"):
        found = geometry.intrinsic_dimension(blocks, "mle")
    assert found.dimension == approx(2, abs=0.15) and np.isnan(found.gaussian_baseline)
    with pytest.raises(rs.InputError, match="not the RDM of any points"):
        geometry.spectrum(blocks)


def test_squares_that_pass_for_distances_are_refused():
    squares = pdist(np.random.default_rng(0).random((300, 3)), "sqeuclidean")
    with pytest.raises(rs.InputError, match=r"triangle inequality.*square roots"):
        geometry.intrinsic_dimension(rs.RDM(squares))
    assert geometry.intrinsic_dimension(rs.RDM(squares, squared=True)).dimension == approx(3, abs=0.6)


def test_negative_distances_are_refused():
    with pytest.raises(rs.InputError, match="negative entries"):
        geometry.intrinsic_dimension(rs.RDM(pdist(points()) - 4))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "call",
    [
        lambda x: geometry.spectrum(x, 19),
        lambda x: geometry.profile(x, parallel_analysis=True),
        lambda x: geometry.profile(x, preprocess="zscore"),
        lambda x: geometry.collapse(x, LABELS, np.eye(3, 90)),
        lambda x: geometry.covariance_perturbation(x, x),
        lambda x: geometry.recovery(x, points()),
        lambda x: geometry.recovery(points(), x),
        geometry.jacobian_spectrum,
    ],
)
def test_what_needs_the_columns_is_refused(call, form):
    with pytest.raises(rs.InputError, match=f"(?i){form}"):
        call(FORMS[form](points()))


def test_labelled_kernels_in_two_orders_are_no_perturbation():
    table = pd.DataFrame(np.diag([3.0, 2, 1]), index=list("abc"), columns=list("abc"))
    assert geometry.perturbation(rs.Kernel(table), rs.Kernel(2 * table)).weyl_bound == approx(3)
    with pytest.raises(rs.InputError, match="another order"):
        geometry.perturbation(rs.Kernel(table), rs.Kernel(table.iloc[::-1, ::-1]))
