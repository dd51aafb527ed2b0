import numpy as np
import pytest
from bounds import at_least, at_most
from pytest import approx
from scipy.signal import lfilter
from sklearn.decomposition import FastICA

import repscope as rs
from repscope.geometry import recovery
from repscope.geometry._fits import GROUPS

TURN = np.array([[1, 1], [-1, 1]]) / np.sqrt(2)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def score(estimate, truth, group):
    return recovery(estimate, truth, group, permutations=0).score


def test_known_scores_of_known_distortions():
    z = normal(10_000, 2)
    assert 0.74 < score(z**3, z, "permutation") < 0.82 and score(z**3, z, "monotone") == approx(1)
    assert score(z @ TURN, z, "permutation") == approx(0.707, abs=0.02)
    assert score(z @ TURN + 3, z, "orthogonal") == approx(1)
    assert score(z * [2, 1], z, "orthogonal") == approx(0.5, abs=0.04)
    assert score(z @ TURN * [2, 1], z, "linear") == approx(1) == score(z @ TURN * 2 + 3, z, "affine")
    assert score(z + 3, z, "linear") < 0.7


def test_order_sign_and_scale_are_undone_and_reported():
    z = normal(200, 3)
    result = recovery(np.column_stack([z[:, [2, 0, 1]] * [-2, 1e-6, 5], np.full(200, 0.1)]), z)
    assert result.score == approx(1) and list(result.matches) == [1, 2, 0] and not result.table[:, 3].any()
    assert result.recovered and result.pvalue == result.rotation_pvalue == 1 / 201


def test_unmatched_factors_score_zero():
    z = normal(200, 4)
    with pytest.warns(rs.DataWarning, match="unmatched"):
        assert recovery(z[:, :3], z).scores == approx([1, 1, 1, 0])


@pytest.mark.parametrize(("d", "mcc", "r2"), [(5, 0.14, 0.05), (50, 0.25, 0.5), (1000, 0.34, 1)])
def test_noise_scores_more_the_wider_it_is_in_sample_and_nothing_when_held_out(d, mcc, r2):
    h, z = normal(200, d), normal(200, 5, seed=1)
    hs, zs = (h[:100], h[:100]), (z[:100], z[:100])
    assert GROUPS["permutation"].fit(hs)(zs).score == approx(mcc, abs=0.07)
    assert GROUPS["affine"].fit(hs)(zs).score == approx(r2, abs=0.1)
    assert abs(score(h, z, "permutation")) < 0.2 and score(h, z, "affine") < 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_ica_identifies_laplace_sources_and_not_gaussian_ones():
    generator, results = np.random.default_rng(0), []
    for z in (generator.laplace(size=(10_000, 5)), generator.normal(size=(10_000, 5))):
        estimate = FastICA(5, random_state=0, max_iter=50).fit_transform(z @ normal(5, 5, seed=1))
        results.append(recovery(estimate, z, permutations=19))
    laplace, gaussian = results
    assert laplace.score > 0.997 and laplace.recovered
    assert 0.6 < gaussian.score < 0.87 and gaussian.pvalue == 0.05 and gaussian.recovered is False
    assert gaussian.rotation_baseline == approx(0.73, abs=0.02) and score(estimate, z, "affine") == approx(1)


def test_an_arbitrary_rotation_of_two_factors_is_rarely_called_recovered():
    """With two factors most rotations score over 0.9, so the rotation test alone protects."""
    trials, high, recovered = 30, 0, 0
    for seed in range(trials):
        z = normal(200, 2, seed=seed)
        result = recovery(z @ np.linalg.qr(normal(2, 2, seed=seed + trials))[0], z, permutations=19, rng=seed)
        high, recovered = high + (result.score > 0.9), recovered + result.recovered
    assert recovered <= at_most(trials, 0.05) < high


@pytest.mark.parametrize("blocks", [(1, 2, 1), [[0], [1, 2], [3]]])
def test_blocks_forgive_mixing_inside_a_block_only(blocks):
    z = normal(600, 4)
    h = np.column_stack([z[:, 1:3] @ TURN + 1, z[:, 3], z[:, 0]])
    result = recovery(h, z, "blocks", blocks=blocks, estimate_blocks=(2, 1, 1), permutations=19)
    assert result.score == approx(1) and list(result.matches) == [2, 0, 1] and result.off_diagonal < 0.03
    assert result.recovered and not recovery(h, z, "blocks", permutations=19).recovered


def test_the_null_holds_its_level():
    trials = 300
    rejected = sum(
        recovery(
            normal(30, 4, seed=seed), normal(30, 2, seed=seed + trials), "affine", permutations=19, rng=seed
        ).pvalue
        <= 0.05
        for seed in range(trials)
    )
    assert at_least(trials, 0.05) <= rejected <= at_most(trials, 0.05)


def test_sequences_fool_the_free_null_and_not_the_shift():
    trials, free, shifted = 30, 0, 0
    for seed in range(trials):
        h, z = lfilter([1], [1, -0.95], normal(2, 201, 3, seed=seed), axis=1)
        with pytest.raises(rs.AmbiguousInput, match="shuffle='shift'"):
            recovery(h, z, "affine")
        free += recovery(h, z, "affine", permutations=40, shuffle="free", rng=seed).pvalue <= 0.05
        shifted += recovery(h, z, "affine", permutations=40, shuffle="shift").pvalue <= 0.05
    assert shifted <= at_most(trials, 0.05) < free
    assert recovery(z + 1, z, "affine", shuffle="shift").pvalue == 1 / 26


def test_repeated_items_stay_in_one_half():
    groups = np.arange(240) // 4
    h, z = normal(60, 80)[groups], normal(60, 2, seed=1)[groups]
    assert recovery(h, z, "affine", permutations=0, shuffle="free").score > 0.6 > 0 > score(h, z, "affine")
    assert recovery(h, z, "affine", groups=groups, shuffle="between", permutations=19).score < 0


@pytest.mark.parametrize("group", ["orthogonal", "linear", "affine"])
def test_an_exact_map_of_too_many_columns_is_undetermined_and_never_denied(group):
    z, turn = normal(200, 45), np.linalg.qr(normal(45, 45, seed=1))[0]
    few = recovery(z[:50] @ turn, z[:50], group, permutations=19)
    assert few.recovered is None and few.at_least and "Undetermined" in few.verdict
    assert recovery(z @ turn, z, group, permutations=19).recovered
    assert recovery(z @ turn + normal(200, 45, seed=2), z, group, permutations=19).recovered is False


def test_rows_are_matched_by_id():
    z = normal(40, 2)
    assert score(
        rs.Features(z[::-1], ids=range(39, -1, -1)), rs.Features(z, ids=range(40)), "linear"
    ) == approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "rotation"}, "must be one of"),
        ({"group": "orthogonal"}, "equal numbers"),
        ({"truth": normal(39, 2)}, "same items"),
        ({"truth": normal(40, 2) * [1, 0]}, "Column 1 of truth is constant"),
        ({"blocks": (1, 1)}, "group='blocks'"),
        ({"group": "blocks", "blocks": (1, 1)}, "add up to its 3 columns"),
        ({"shuffle": "shift"}, "In one half"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        recovery(**{"estimate": normal(40, 3), "truth": normal(40, 2), **options})
