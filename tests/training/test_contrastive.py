"""The spectral contrastive loss, against its definition and the optimum of an augmentation graph."""

from itertools import permutations, product

import numpy as np
import pytest
from pytest import approx

import repscope as rs
from repscope.torch import spectral_contrastive_loss

torch = pytest.importorskip("torch")

T = np.array([[6, 3, 0.5, 0.5], [3, 6, 0.5, 0.5], [0.5, 0.5, 7, 2], [0.5, 0.5, 2, 7]]) / 10


def views(n, d):
    return torch.from_numpy(np.random.default_rng(0).normal(size=(2, n, d)))


@pytest.mark.parametrize(("n", "d"), [(2, 1), (5, 9), (9, 5)])
def test_the_loss_and_its_gradient_are_those_of_the_definition(n, d):
    a, b = views(n, d)
    repulsion = np.mean([float(a[i] @ b[j]) ** 2 for i, j in permutations(range(n), 2)])
    expected = repulsion - 2 * np.mean([float(a[i] @ b[i]) for i in range(n)])
    assert float(spectral_contrastive_loss(a, b)) == approx(expected, rel=1e-12)
    assert torch.autograd.gradcheck(spectral_contrastive_loss, (a.requires_grad_(), b.requires_grad_()))


def test_its_mean_over_all_batches_of_two_is_the_loss_of_the_graph():
    graph, f, mean = rs.theory.augmentation_graph(T), views(4, 3)[0], 0.0
    for a, b, c, d in product(range(4), repeat=4):
        chance = graph.weights[a, b] * graph.weights[c, d]
        mean += chance * float(spectral_contrastive_loss(f[[a, c]], f[[b, d]]))
    assert mean == approx(graph.loss(f), rel=1e-12)


def test_it_trains_to_the_optimum_of_a_small_graph():
    graph, generator = rs.theory.augmentation_graph(T), np.random.default_rng(0)
    f = (0.1 * views(4, 2)[0]).requires_grad_()
    for step in range(600):
        a, b = np.divmod(generator.choice(16, 512, p=graph.weights.ravel()), 4)
        (gradient,) = torch.autograd.grad(spectral_contrastive_loss(f[a], f[b]), f)
        f.data -= min(0.3, (600 - step) / 1000) * gradient
    assert graph.loss(f) == approx(graph.optimum(2), abs=1e-3)
    assert graph.shortfall(f).sin_theta < 0.05


def test_half_precision_is_widened_even_under_autocast():
    a, b = (30 * views(64, 8)).half()
    with torch.autocast("cpu", torch.float16):
        loss = spectral_contrastive_loss(a, b)
    assert loss.dtype == torch.float32
    assert float(loss) == approx(float(spectral_contrastive_loss(a.double(), b.double())), rel=1e-5)


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [((1, 3), (1, 3), "drop_last"), ((4, 3), (4, 2), "b has 2"), ((4, 3), (5, 3), "b has 5")],
)
def test_batches_that_do_not_pair_are_refused(a, b, words):
    with pytest.raises(rs.InputError, match=words):
        spectral_contrastive_loss(torch.ones(a), torch.ones(b))
