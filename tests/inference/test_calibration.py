import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st

import repscope as rs
from repscope._chance.calibration import apply_rule, draws_needed

SCORES = st.integers(0, 12).map(lambda i: i / 12)  # coarse, so that ties and the bound occur
ALPHAS = st.sampled_from([0.05, 0.07, 0.1, 0.29, 0.5])


@given(SCORES, st.lists(SCORES, min_size=19, max_size=99), ALPHAS, st.sampled_from([1.0, None]))
def test_the_rule_matches_its_definition(observed, null, alpha, bound):
    result = rs.calibrate(observed, null, alpha, bound)
    expected = reference.rule(observed, null, alpha, bound)
    assert (result.pvalue, result.threshold, result.calibrated) == pytest.approx(expected)
    assert (result.calibrated > 0) == (result.pvalue <= alpha)


@given(st.lists(SCORES, min_size=20, max_size=60), ALPHAS)
def test_of_any_exchangeable_scores_at_most_alpha_would_be_rejected(scores, alpha):
    rejected = [
        rs.calibrate(s, scores[:i] + scores[i + 1 :], alpha).pvalue <= alpha for i, s in enumerate(scores)
    ]
    assert sum(rejected) / len(scores) <= alpha


@pytest.mark.parametrize(
    ("count", "alpha"), [(20, 0.05), (100, 0.29), (100, 0.07), (200, 0.035), (201, 0.05)]
)
def test_the_threshold_index_does_not_round_the_wrong_way(count, alpha):
    null = np.arange(count - 1) / count
    assert rs.calibrate(1.0, null, alpha).threshold == reference.rule(1.0, null, alpha)[1]


@given(SCORES, st.lists(SCORES, min_size=19, max_size=40))
def test_a_distance_is_mirrored(observed, null):
    score = rs.calibrate(observed, null)
    distance = rs.calibrate(1 - observed, 1 - np.array(null), bound=0, lower_is_closer=True)
    assert (distance.pvalue, distance.calibrated) == pytest.approx((score.pvalue, score.calibrated))
    assert distance.threshold == pytest.approx(1 - score.threshold)


def test_scores_within_rounding_tie_for_the_threshold_too():
    result = apply_rule(0.5, np.full(19, 0.5 - 1e-9), 0.05, 1.0, tolerance=1e-8)
    assert (result.pvalue, result.threshold, result.calibrated) == (1, 0.5, 0)


@pytest.mark.parametrize(("alpha", "needed"), [(0.05, 19), (0.01, 99), (0.03, 33), (0.5, 1), (0.001, 999)])
def test_permutations_needed(alpha, needed):
    assert draws_needed(alpha) == needed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.nan, np.zeros(19)), "nan"),
        ((0.5, [0.1] * 18 + [np.inf]), "inf"),
        ((0.5, np.zeros(10)), "at least 19"),
        ((1.5, np.zeros(19)), "bound=None"),
        ((0.5, np.zeros((19, 2))), r"shape \(19, 2\)"),
        ((0.5, np.zeros(19), 5), "between 0 and 1"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(rs.InputError, match=message):
        rs.calibrate(*arguments)


@pytest.mark.parametrize("noise", [0.5, 2, 3, 20])
@pytest.mark.parametrize("permutations", [39, 50, 200])
def test_the_rule_matches_the_calibrated_similarity_package(noise, permutations):
    torch, peer = pytest.importorskip("torch"), pytest.importorskip("calibrated_similarity")
    x, y = reference.related(30, [5, 5], seed=0, noise=noise)
    seen = []

    def cka(a, b):
        seen.append(reference.cka(a.numpy(), b.numpy()))
        return torch.tensor(seen[-1], dtype=torch.float64)

    generator = torch.Generator().manual_seed(0)
    theirs = peer.calibrate(torch.tensor(x), torch.tensor(y), cka, K=permutations, generator=generator)
    ours = rs.calibrate(seen[0], seen[1:])
    assert (ours.calibrated, ours.pvalue, ours.threshold) == pytest.approx(
        [float(v) for v in theirs], abs=1e-6
    )
