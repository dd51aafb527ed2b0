import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy import optimize, stats
from scipy.spatial.distance import cdist

import repscope as rs
from repscope.geometry import intrinsic_dimension


def sphere(d, n):
    points = np.random.default_rng(0).normal(size=(n, d + 1))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def test_known_values_on_a_real_model(data):
    x = np.asarray(rs.load(data / "coco1000/features/dinov2-small.safetensors")["layer12"][:300], np.float64)
    found = intrinsic_dimension(x, "gride").to_frame().set_index("k").dimension
    assert list(found[[1, 4, 16]]) == approx([14.11160, 11.75766, 17.43341], abs=1e-5)


def test_each_estimate_is_the_peak_of_the_likelihood():
    points = 7 * sphere(3, 120)
    r, result = np.sort(cdist(points, points)), intrinsic_dimension(points, "gride", k=6)
    assert list(result.ks) == [1, 2, 4, 6] and result.dimension == result.dimensions[-1]
    for k, scale, dimension, _ in result.to_frame().itertuples(index=False):

        def cost(d, k=k):
            """The ratio of the two balls' volumes has a beta law. One log d less takes out the bias."""
            volumes = (r[:, k] / r[:, 2 * k]) ** d
            return np.log(d) - np.sum(stats.beta.logpdf(volumes, k, k) + np.log(d * volumes))

        assert dimension == approx(optimize.minimize_scalar(cost, bounds=(1, 9)).x, abs=1e-4)
        assert scale == approx(r[:, [k, 2 * k]].mean())


@pytest.mark.parametrize("d", [1, 2, 5])
def test_a_sphere_has_its_dimension_at_every_scale_and_its_baseline_one_more(d):
    result = intrinsic_dimension(sphere(d, 1500), "gride", k=8)
    assert result.dimensions == approx(d, rel=0.1)
    assert result.gaussian_baselines == approx(d + 1, rel=0.1)


def test_noise_raises_the_small_scales_alone():
    circle = np.pad(sphere(1, 1500), [(0, 0), (0, 6)])
    noisy = circle + 0.005 * np.random.default_rng(1).normal(size=circle.shape)
    result = intrinsic_dimension(noisy, "gride", k=64)
    assert result.dimensions[0] > 4 and result.dimension == approx(1, abs=0.1)


@pytest.mark.parametrize("form", [np.asarray, lambda x: rs.RDM(cdist(x, x)), lambda x: rs.Kernel(x @ x.T)])
def test_repeated_rows_and_the_kind_of_input_change_nothing(form):
    points = 50 * sphere(3, 100)
    expected = intrinsic_dimension(points, "gride", k=4).to_frame()
    result = intrinsic_dimension(form(np.vstack([points, points[:20], points[:5] + 1e-9])), "gride", k=4)
    assert (result.n, result.duplicates) == (100, 25)
    np.testing.assert_allclose(result.to_frame(), expected, rtol=1e-5)


def test_what_has_no_value_is_said():
    lattice = intrinsic_dimension(np.indices((12, 12)).reshape(2, -1).T, "gride", k=8)
    assert np.isnan(lattice.dimensions[0]) and "undefined at some scales" in repr(lattice)
    points = sphere(3, 40)
    blocks = intrinsic_dimension(rs.RDM(cdist(points, points, "cityblock")), "gride", k=2)
    assert np.isnan(blocks.gaussian_baselines).all() and len(blocks.plot().axes[0].lines) == 1
    with pytest.raises(rs.InputError, match=r"more than 40\. Use a smaller k"):
        intrinsic_dimension(points, "gride")


def test_the_curve_is_drawn_into_given_axes_with_keywords():
    result, axes = intrinsic_dimension(sphere(2, 100), "gride", k=4), Figure().subplots()
    result.plot(ax=axes, c="red", label="mine")
    curve, baseline = axes.lines
    assert (curve.get_color(), curve.get_label()) == ("red", "mine")
    assert curve.get_ydata() == approx(result.dimensions)
    assert baseline.get_ydata() == approx(result.gaussian_baselines)
    assert isinstance(result.plot(), Figure)
