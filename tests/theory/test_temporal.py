import numpy as np
import pytest
from pytest import approx
from sklearn.decomposition import FastICA

import repscope as rs
from repscope.theory import intervened_sequence, temporal_factors

X, TARGETS, Z = intervened_sequence(10_000)
PAIRED = intervened_sequence(10_000, (1, 2, 1))


def held_out(estimate, truth=Z, group="permutation", **options):
    return rs.geometry.recovery(
        estimate[5000:], truth[5000:], group, permutations=0, shuffle="shift", **options
    )


def fit(x=X, targets=TARGETS, permutations=19, **options):
    return temporal_factors(x[:5000], targets[:5000], permutations=permutations, **options)


def test_the_factors_are_recovered_in_the_order_of_their_targets():
    model = fit()
    result = held_out(model.transform(X))
    assert result.score > 0.998 and list(result.matches) == [0, 1, 2, 3]
    assert model.ratios == approx(1 / 0.19, rel=0.15) and model.blocks == ((0,), (1,), (2,), (3,))
    assert list(model.pvalues) == [0.05] * 4 and len(model.notes) == 1 and "must be linear" in model.notes[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_neither_shuffled_targets_nor_ica_recover_them():
    with pytest.warns(rs.DataWarning, match="not identified"):
        model = fit(targets=np.random.default_rng(0).permutation(TARGETS))
    assert held_out(model.transform(X)).score < 0.92
    assert held_out(FastICA(4, random_state=0, max_iter=50).fit_transform(X)).score < 0.95


@pytest.mark.parametrize(("columns", "sizes"), [([0, 1, 2], (1, 2, 1)), ([0, 1, 1, 2], None)])
def test_factors_that_are_intervened_on_together_form_a_block(columns, sizes):
    model = fit(PAIRED.x, PAIRED.targets[:, columns], sizes=sizes)
    assert model.blocks == ((0,), (1, 2), (3,)) and model.ratios == approx(1 / 0.19, rel=0.15)
    assert any("cannot be separated" in note for note in model.notes) == (sizes is None)
    result = held_out(model.transform(PAIRED.x), PAIRED.factors, "blocks", blocks=model.blocks)
    assert result.scores.min() > 0.993 and result.off_diagonal < 0.01


def test_nonlinear_mixing_breaks_it_and_nothing_is_called_identified():
    with pytest.warns(rs.DataWarning, match="nonlinearly"):
        model = fit(np.sinh(X / 2))
    assert not any(model.identified) and "None is identified" in model.verdict
    assert held_out(model.transform(np.sinh(X / 2))).score < 0.95


@pytest.mark.parametrize("seed", range(5))
def test_a_nonlinear_mixture_with_no_spare_column_is_not_called_identified(seed):
    for mixing in ("linear", "nonlinear"):
        x, targets, _ = intervened_sequence(3000, dim=4, mixing=mixing, rng=seed)
        assert fit(x, targets).identified == (mixing == "linear",) * 4


def test_constant_and_complementary_targets_are_flagged():
    with pytest.warns(rs.DataWarning, match=r"\[3\] are constant"):
        model = fit(targets=TARGETS * [1, 1, 1, 0])
    assert model.identified == (True, True, True, False)
    assert np.isnan(model.pvalues[3]) and held_out(model.transform(X)).score > 0.99
    with pytest.warns(rs.DataWarning, match="complementary"):
        assert fit(targets=np.column_stack([TARGETS[:, :3], ~TARGETS[:, 0]])).blocks == ((0, 3), (1,), (2,))


def test_no_transition_crosses_from_one_sequence_into_the_next():
    order = np.random.default_rng(0).permutation(np.arange(5000).reshape(-1, 4)).ravel()
    assert fit(X[order], TARGETS[order], 0).ratios.max() < 3.5
    assert fit(X[order], TARGETS[order], 0, sequences=order // 4).ratios == approx(1 / 0.19, rel=0.2)


@pytest.mark.parametrize(
    ("x", "targets", "message"),
    [
        (X[:25], TARGETS[:25], "more than 9 steps"),
        (X[:100], TARGETS[:99], "one row for each"),
        (X, TARGETS * 2, "0 or 1"),
        (X, TARGETS * 0, "Every target is constant"),
        (X[:, :3], TARGETS, "rank 3"),
    ],
)
def test_bad_input_is_refused(x, targets, message):
    with pytest.raises(rs.InputError, match=message):
        fit(x, targets)
