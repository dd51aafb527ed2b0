import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest
from bounds import assert_level
from pytest import approx
from scipy.spatial import KDTree

import repscope as rs
from repscope._base import Aside
from repscope._chance.streams import Streams
from repscope.theory import _nonlinear, intervened_sequence, temporal_factors

torch = pytest.importorskip("torch")


def cautions(notes):
    return [note for note in notes if not isinstance(note, Aside)]


FITTED = 6000
X, TARGETS, Z = intervened_sequence(8000, (1, 1, 1), mixing="nonlinear")


def fit(x=X, targets=TARGETS, updates=2, steps=FITTED, **options):
    options = {"mixing": "nonlinear", "permutations": 39} | options
    return temporal_factors(x[:steps], targets[:steps], updates=updates, **options)


def held_out(model, x=X, truth=Z, group="monotone", **options):
    estimate = model.transform(x[FITTED:])
    return rs.geometry.recovery(estimate, truth[FITTED:], group, permutations=39, shuffle="shift", **options)


@pytest.fixture(scope="module")
def model():
    return fit(updates=400)


@pytest.mark.slow
def test_the_factors_are_recovered_where_the_linear_method_fails(model):
    result = held_out(model)
    assert result.recovered and result.score > 0.98 and list(result.matches) == [0, 1, 2]
    assert model.ratios == approx(1 / 0.19, rel=0.25) and list(model.pvalues) == [0.025] * 3
    assert cautions(model.notes) == [] and all(model.identified)
    assert not held_out(fit(mixing="linear", updates=None)).recovered


@pytest.mark.slow
def test_shuffled_targets_do_not_recover_them():
    with pytest.warns(rs.DataWarning, match="not identified"):
        shuffled = fit(targets=np.random.default_rng(0).permutation(TARGETS), updates=400)
    assert not held_out(shuffled).recovered


@pytest.mark.slow
def test_a_factor_of_two_dimensions_is_recovered_as_a_block():
    x, targets, truth = intervened_sequence(8000, (1, 2), mixing="nonlinear")
    model = fit(x, targets, updates=250, sizes=(1, 2))
    result = held_out(model, x, truth, "blocks", blocks=model.blocks)
    assert model.blocks == ((0,), (1, 2)) and result.scores.min() > 0.9 and result.off_diagonal < 0.05
    # Two targets that always come together are the same problem.
    with pytest.warns(rs.DataWarning, match="cannot be separated"):
        together = fit(x, targets[:, [0, 1, 1]])
    assert together.blocks == model.blocks
    assert np.array_equal(together.transform(x[:9]), fit(x, targets, sizes=(1, 2)).transform(x[:9]))


def test_constant_and_complementary_targets_are_flagged():
    with pytest.warns(rs.DataWarning, match=r"\[2\] are constant"):
        idle = fit(targets=TARGETS * [1, 1, 0])
    assert list(np.isnan(idle.pvalues)) == list(np.isnan(idle.ratios)) == [False, False, True]
    with pytest.warns(rs.DataWarning, match="complementary"):
        assert fit(targets=np.column_stack([TARGETS[:, :2], ~TARGETS[:, 0]])).blocks == ((0, 2), (1,))


def test_the_result_is_a_fixed_map_that_can_be_stored(model):
    factors = model.transform(X[:FITTED])
    assert factors.mean(axis=0) == approx(0, abs=1e-9) and factors.std(axis=0) == approx(1)
    assert pickle.loads(pickle.dumps(model)).transform(X[5000:5001]) == approx(factors[5000:5001])
    stored = json.loads(json.dumps(model.to_dict(), allow_nan=False))
    assert stored["mixing"] == "nonlinear" and stored["unmixing"] is None


def test_the_log_determinant_is_that_of_the_jacobian(model):
    flow, point = model._network.flow, torch.tensor([[0.3], [-1.2], [0.8]], dtype=torch.float64)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow(x)[0], point).reshape(3, 3)
    assert flow(point)[1].item() == approx(np.linalg.slogdet(jacobian.numpy())[1], abs=1e-9)


def test_a_seed_repeats_under_any_settings_of_torch_and_leaves_them_alone():
    expected, state, threads = fit().transform(X[:9]), torch.get_rng_state(), torch.get_num_threads()
    torch.set_num_threads(3)
    torch.set_default_dtype(torch.float64)
    try:
        for mode in (torch.no_grad, torch.inference_mode):
            with mode(), torch.autocast("cpu"):
                assert np.array_equal(fit(permutations=0).transform(X[:9]), expected)
                assert not torch.is_grad_enabled() and torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), state)
    assert not np.allclose(fit(rng=1).transform(X[:9]), expected)


def test_units_and_offsets_change_nothing():
    moved = X * 1e-200 + 1e-197
    assert np.abs(fit(moved).transform(moved[:9])) == approx(np.abs(fit().transform(X[:9])), abs=1e-3)


def test_training_sees_no_held_out_target_and_no_step_across_two_sequences():
    sequences = np.arange(FITTED) // 5
    steps = np.flatnonzero(np.arange(FITTED) % 5)
    unseen = steps[_nonlinear.held_out_transitions(TARGETS[steps], [], Streams.of(0))]
    changed = TARGETS.copy()
    changed[unseen] ^= True
    changed[::5] ^= True
    first, second = (fit(X, targets, updates=20, sequences=sequences) for targets in (TARGETS, changed))
    assert np.array_equal(first.transform(X[:9]), second.transform(X[:9]))
    assert first.pvalues.max() <= 0.05 < second.pvalues.min()


def test_targets_that_mean_nothing_pass_at_most_alpha_of_the_time():
    rng, rejected = np.random.default_rng(0), []
    for seed in range(130):
        gains, hits = rng.exponential(size=(100, 20)) ** 2, rng.random((100, 20)) < 0.3
        rejected += list(_nonlinear.held_out_pvalues(gains, hits, 19, Streams.of(seed)) <= 0.05)
    assert_level({"noise": rejected})


@pytest.mark.parametrize(("updates", "message"), [(10, "not converged"), (40, "not identified")])
def test_too_little_training_is_noted(updates, message):
    model = fit(updates=updates)
    assert any(message in note for note in cautions(model.notes)) and not any(model.identified)


def test_a_fit_that_is_worse_on_held_out_steps_is_noted():
    errors, unseen = np.random.default_rng(0).normal(size=Z.shape), np.arange(len(Z)) % 10 == 0
    assert _nonlinear.fit_notes(errors, TARGETS, [[0], [1], [2]], unseen) == []
    errors[unseen] *= 1.3
    (note,) = _nonlinear.fit_notes(errors, TARGETS, [[0], [1], [2]], unseen)
    assert "does not carry over" in note


def test_a_curved_surface_is_told_from_one_that_folds_and_from_noise():
    def warns(x):
        (note,) = (note for note in fit(x).notes if "outside its first 3 components" in note)
        return bool(cautions([note]))

    assert not warns(np.column_stack([Z, 0.3 * Z[:, 0] ** 2]))
    assert warns(np.column_stack([Z[:, :2], 2 * np.abs(Z[:, 2]), 0.5 * np.tanh(3 * Z[:, 2])]))
    assert warns(X + 0.3 * np.random.default_rng(0).normal(size=X.shape))


@pytest.mark.parametrize(("sizes", "dim"), [((1,), 1), ((1, 1), 2), ((1, 2), 7)])
def test_the_mixture_is_one_to_one_and_keeps_the_factors(sizes, dim):
    x, targets, factors = intervened_sequence(1500, sizes, dim, mixing="nonlinear")
    linear = intervened_sequence(1500, sizes, dim)
    assert np.array_equal(factors, linear.factors) and np.array_equal(targets, linear.targets)
    distances, nearest = (found[:, 1] for found in KDTree(x).query(x, k=2))
    assert np.max(np.linalg.norm(factors - factors[nearest], axis=1) / distances) < 20
    assert fit(x, targets, sizes=sizes).transform(x).shape == factors.shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mixing": "non-linear"}, "Did you mean 'nonlinear'"),
        ({"mixing": "linear"}, "not trained"),
        ({"updates": 0}, "updates is 0"),
        ({"steps": 900}, "899 transitions"),
        ({"targets": TARGETS & (np.arange(8000) < 100)[:, None]}, "needs 50 steps"),
        ({"permutations": 5, "updates": 10**9}, "permutations"),
        ({"x": X[:, :2]}, "rank 2"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        fit(**options)


def test_the_example_prints_three_recoveries_and_moves_its_bar(monkeypatch, capsys):
    moved = []
    monkeypatch.setattr("tqdm.tqdm.update", lambda bar, amount: moved.append(amount))
    monkeypatch.setattr("sys.argv", ["example", "--seed", "3", "--steps", "1200", "--updates", "5"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "nonlinear_factors.py"))
    assert capsys.readouterr().out.count("Held-out Spearman MCC") == 3 and sum(moved) == approx(10)
