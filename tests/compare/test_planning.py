import numpy as np
import pytest
from bounds import RISK
from scipy import stats

import repscope as rs


def gram(x):
    x = x - x.mean(axis=-2, keepdims=True)
    return x @ x.mT


def unit_rows(matrices):
    flat = matrices.reshape(*matrices.shape[:-2], -1)
    return flat / np.linalg.norm(flat, axis=-1, keepdims=True)


def cka(x):
    return unit_rows(gram(x))


def unbiased(x):
    n = x.shape[-2]
    hollow = gram(x) * (1 - np.eye(n))
    rows = hollow.sum(axis=-1, keepdims=True)
    total = rows.sum(axis=-2, keepdims=True)
    return unit_rows((hollow - (rows + rows.mT) / (n - 2) + total / (n - 1) / (n - 2)) * (1 - np.eye(n)))


def neighbours(x, k):
    x = x / np.linalg.norm(x, axis=-1, keepdims=True)
    cosines = x @ x.mT - 9 * np.eye(x.shape[-2])
    return (cosines >= np.sort(cosines)[..., -k, None]).astype(float)


# Each maps layers to vectors whose inner products are the scores: the definitions, with none of the engines.
PLAIN = {
    "cka": cka,
    "cka-unbiased": unbiased,
    "mknn:k=1": lambda x: unit_rows(neighbours(x, 1)),
    "mknn:k=8": lambda x: unit_rows(neighbours(x, 8)),
}


def draws(n, widths, layers, trials):
    generator = np.random.default_rng(0)
    return (generator.normal(size=(trials, count, n, d)) for count, d in zip(layers, widths, strict=True))


def maxima(metric, n, widths, layers, trials):
    x, y = map(PLAIN[metric], draws(n, widths, layers, trials))
    return (x @ y.mT).max(axis=(1, 2))


def error(values):
    return stats.norm.isf(RISK / 100) * stats.sem(values)


@pytest.mark.parametrize("metric", PLAIN)
@pytest.mark.parametrize(("n", "widths"), [(32, (4, 100)), (48, (48, 48))])
def test_one_pair_of_layers_matches_the_mean_of_the_definition(metric, n, widths):
    scores = maxima(metric, n, widths, (1, 1), 500)
    assert rs.expected_chance(metric, n, widths) == pytest.approx(scores.mean(), abs=error(scores))


@pytest.mark.parametrize("metric", PLAIN)
@pytest.mark.parametrize(
    ("n", "widths", "layers"),
    [(32, (128, 128), (12, 12)), (32, (8, 8), (12, 12)), (32, (8, 100), (1, 20)), (64, (16, 64), (3, 6))],
)
def test_the_rise_with_layers_is_right_to_within_a_tenth(metric, n, widths, layers):
    scores, single = maxima(metric, n, widths, layers, 150), rs.expected_chance(metric, n, widths)
    rise, allowed = scores.mean() - single, error(scores)
    assert allowed < 0.35 * rise  # or the comparison below could not fail
    assert rs.expected_chance(metric, n, widths, layers) - single == pytest.approx(
        rise, abs=0.1 * rise + allowed
    )


def test_the_published_forms():
    assert rs.expected_chance("cka", 1024, 768) == pytest.approx(768 / (1024 + 768), abs=1e-5)
    assert rs.expected_chance("cka", 20, 1) == pytest.approx(1 / 19)  # the mean of a squared correlation
    assert rs.expected_chance("mknn:k=20", 1001, (3, 4096)) == 0.02
    assert rs.expected_chance("rsa", 100, 10) == 0


def test_closed_forms_need_no_data_at_any_size():
    assert 1e-5 < rs.expected_chance("mknn", 10**6 + 1, 4096, (80, 40)) < 2e-5


def test_jaccard_and_cycles_match_their_definitions():
    x, y = (neighbours(side[:, 0], 4) for side in draws(40, (10, 10), (1, 1), 1000))
    shared = (x * y).sum(axis=2)
    jaccard, cycles = (shared / (8 - shared)).mean(axis=1), (x.mT * y).any(axis=2).mean(axis=1)
    assert rs.expected_chance("jaccard:k=4", 40, 10) == pytest.approx(jaccard.mean(), abs=error(jaccard))
    # The simulation behind this one has 950 draws, so the two errors are alike.
    assert rs.expected_chance("cycle-knn:k=4", 40, 10) == pytest.approx(cycles.mean(), abs=2 * error(cycles))


def test_narrow_layers_are_simulated():
    scores = maxima("cka", 20, (1, 2), (5, 5), 1000)
    assert rs.expected_chance("cka", 20, (1, 2), 5) == pytest.approx(scores.mean(), abs=2 * error(scores))


def test_layers_lower_the_chance_of_a_distance():
    assert rs.expected_chance("shape-distance", 20, 4, 2) < rs.expected_chance("shape-distance", 20, 4) - 0.02


def test_a_subclass_is_not_given_its_parents_closed_form():
    class Halved(rs.metrics.MutualKNN):
        def credit(self, shared):
            return shared / self.k / 2

    assert rs.expected_chance(Halved(k=5), 21, 4) == pytest.approx(0.125, abs=0.005)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("cka", 2, 5), "rows"),
        (("cka", 10.5, 5), "n is 10.5"),
        (("cka", 50, (5, 0)), "widths is 0"),
        (("cka", 50, (1, 2, 3)), "one number, or two"),
        (("cka", 50, 5, "deep"), "layers is 'deep'"),
        (("mknn:k=60", 50, 5), "k=60"),
        (("cak", 50, 5), "Did you mean"),
        (("procrustes", 10**6, 4096), "no closed form"),
        (("cka-depcols", 50, 5), "no chance level"),
    ],
)
def test_what_has_no_answer_is_refused(arguments, message):
    with pytest.raises(rs.InputError, match=message):
        rs.expected_chance(*arguments)
