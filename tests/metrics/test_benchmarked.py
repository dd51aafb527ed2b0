"""second-order-cosine, aligned-cosine, imbalance and soft-matching: what the shared tests do not cover."""

import numpy as np
import pytest
import reference
from pytest import approx
from reference import related
from scipy import linalg
from scipy.spatial.distance import pdist

import repscope as rs
from repscope._compute import transport

METRICS = ["second-order-cosine", "aligned-cosine", "imbalance", "soft-matching"]
X, Y = related(60, [6, 9], seed=0)


def test_known_values_on_real_models(data):
    x, y = (
        np.asarray(rs.load(data / f"coco1000/features/{model}.safetensors")[layer][:300], np.float64)
        for model, layer in [("dinov2-small", "layer12"), ("gpt2", "layer6")]
    )
    assert rs.similarity(x, y, "aligned-cosine") == approx(0.29109, abs=1e-5)
    assert rs.similarity(x, y, "soft-matching") == approx(0.22859, abs=1e-5)
    # Repeated captions tie for a tenth neighbour. ReSi takes the earlier row, and gets 0.86408.
    either = {round(reference.second_order_cosine(x[::step], y[::step]), 5) for step in (1, -1)}
    assert either == {0.86408, 0.86406}
    assert {round(rs.similarity(x, y, "second-order-cosine", rng=seed), 5) for seed in range(12)} == either
    x, y = (np.delete(side, [124, 249], axis=0) for side in (x, y))
    assert rs.similarity(x, y, "imbalance") == approx(0.89793, abs=1e-5)
    assert rs.similarity(y, x, "imbalance") == approx(0.67704, abs=1e-5)


@pytest.mark.parametrize("metric", METRICS)
def test_orders_that_only_exchange_equal_rows_tie_with_the_observed_one(metric):
    x, y = related(40, [50, 60], seed=1)
    y[1::2] = y[::2]
    orders = np.tile(np.arange(40), (9, 1))
    for pair in range(9):
        orders[pair, : 2 * pair + 2] ^= 1
    if metric == "second-order-cosine":
        metric += ":k=9"  # a row's copy and four whole pairs, so that no tie is cut
    assert rs.compare(x, y, metric, permutations=orders, alpha=0.1).pvalue == 1


def test_imbalance_is_low_from_the_layer_that_holds_more():
    whole = np.random.default_rng(0).normal(size=(400, 3))
    part = whole[:, :1]
    forth, back = rs.compare(whole, part, "imbalance"), rs.compare(part, whole, "imbalance")
    assert forth.raw < 0.2 and back.raw > 0.5 and forth.chance == approx(1, abs=0.01)
    assert forth.calibrated == approx(1 - forth.raw / forth.threshold)
    assert forth.calibrated > back.calibrated > 0
    models = rs.compare_models({"whole": whole, "part": part}, "imbalance")
    assert models.scores[0] == approx(np.array([[2 / 400, forth.raw], [back.raw, 2 / 400]]))
    assert rs.similarity(whole, whole, "imbalance:k=4") == approx(5 / 400)


def test_imbalance_gives_tied_rows_their_mean_rank_and_reads_only_the_order_of_an_rdm():
    coarse = np.round(Y[:, :2] / 2)
    expected = reference.imbalance(X, coarse)
    assert rs.similarity(X, coarse * 0.1 + 7, "imbalance") == approx(expected)
    assert rs.similarity(rs.RDM(pdist(X) - 3), rs.RDM(pdist(coarse) - 1.5), "imbalance") == approx(expected)


def test_the_second_order_cosine_of_rows_whose_neighbours_are_all_copies():
    copies = X[np.arange(60) % 3]
    assert rs.similarity(copies, copies, "second-order-cosine") == 1
    assert rs.similarity(rs.RDM(pdist(copies, "cosine") + 1e-16), copies, "second-order-cosine") == 1
    assert rs.similarity(copies, copies + Y[:, :6] / 1e3, "second-order-cosine") == 0
    with pytest.raises(rs.InputError, match="negative distances"):
        rs.similarity(rs.RDM(pdist(X) - 3), Y, "second-order-cosine")


@pytest.mark.parametrize("form", [np.asarray, lambda x: rs.Kernel(x @ x.T)])
def test_a_zero_row_has_cosine_0(form):
    x = X * (np.arange(60) >= 6)[:, None]
    result = rs.compare(form(x), Y, "aligned-cosine", permutations=19)
    assert result.raw == approx(0.9 * reference.aligned_cosine(X[6:], Y[6:]))
    assert any("6 rows are all zero" in note for note in result.notes)
    apart = rs.RDM(pdist(np.hstack([x, np.eye(60)[:, :6]]), "cosine"))  # each in a direction of its own
    expected = rs.similarity(apart, Y, "second-order-cosine")
    assert rs.similarity(form(x), Y, "second-order-cosine") == approx(expected)


def test_aligned_cosine_is_that_of_the_narrower_layer_padded_with_zeros():
    padded = np.pad(X, [(0, 0), (0, 3)])
    turned = padded @ linalg.orthogonal_procrustes(padded, Y)[0]
    expected = np.mean([reference.cos(a, b) for a, b in zip(turned, Y, strict=True)])
    assert [rs.similarity(x, Y, "aligned-cosine") for x in (X, padded)] == approx([expected] * 2)


def test_aligned_cosine_takes_no_side_where_the_rotation_is_open():
    unrelated = Y - X @ np.linalg.lstsq(X, Y)[0]
    assert rs.similarity(X, unrelated, "aligned-cosine") == 0


def test_soft_matching_shares_units_out_and_leaves_constant_ones_out():
    assert rs.similarity(X, np.c_[X, X, np.ones(60)], "soft-matching") == 1
    assert rs.similarity(X, np.c_[X, Y], "soft-matching") < rs.similarity(X, np.c_[X, Y], "matching") == 1
    assert rs.similarity(X, Y[:, :6], "soft-matching") == approx(reference.soft_matching(X, Y[:, :6]))


@pytest.mark.filterwarnings("ignore:numItermax")
def test_a_transport_that_did_not_converge_is_refused(monkeypatch):
    monkeypatch.setattr(transport, "_STEPS_PER_ENTRY", 0.04)
    with pytest.raises(rs.InputError, match="did not converge in 2 steps"):
        rs.similarity(X, Y, "soft-matching")


@pytest.mark.parametrize("metric", METRICS)
def test_the_other_questions(metric):
    x, near, far = related(80, [6, 7], seed=2, noise=0.1) + related(80, [7], seed=3)
    assert rs.difference(x, near, far, metric, permutations=19, workers=1).interval[0] > 0
    result = rs.compare(x, near, metric, permutations=19, interval=0.9, workers=1)
    assert result.interval[0] < result.raw < result.interval[1]
    assert rs.compare(x, near, metric, control=far[:, 0], permutations=19).pvalue == 0.05
    with pytest.raises(rs.InputError, match="cannot score items"):
        rs.compare_items(x, near, metric)
    by_points, by_rdm = (
        rs.similarity(x, near, metric, control=each, control_rank=7) for each in (far, rs.RDM(pdist(far)))
    )
    assert by_rdm == pytest.approx(by_points, abs=1e-4)
    pairs = np.random.default_rng(0).normal(size=(30, 2, 60, 4))
    scores = [reference.DEFINITIONS[metric](a[:, :3], b) for a, b in pairs]
    assert rs.expected_chance(metric, 60, (3, 4)) == approx(np.mean(scores), abs=np.std(scores))
