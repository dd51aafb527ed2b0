"""Jacobians against autograd's, and their consequences against closed forms."""

import copy
import json
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import repscope as rs
from repscope.geometry import jacobian

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


def convolutions():
    return nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout(), nn.MaxPool2d(2))


MODELS = {
    "dense": (lambda: nn.Sequential(nn.ReLU(True), nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 4)), (6,)),
    "convolution": (convolutions, (2, 14, 14)),
    "attention": (lambda: nn.TransformerEncoderLayer(16, 2, 24, batch_first=True), (9, 16)),
    "frozen": (
        lambda: nn.TransformerEncoderLayer(16, 2, 24, batch_first=True).requires_grad_(False),
        (9, 16),
    ),
    "recurrent": (lambda: Recurrent(14, 14, batch_first=True), (10, 14)),
    "decoder": (lambda: nn.Sequential(nn.Linear(3, 1100), nn.GELU()), (3,)),
}


def by_autograd(model, item):
    matrix = torch.autograd.functional.jacobian(lambda x: model(x[None].clone()).flatten(), item)
    return matrix.flatten(1).double().numpy()


@pytest.mark.parametrize("name", MODELS)
def test_singular_values_are_autograds_and_the_model_is_left_as_it_was(name):
    make, shape = MODELS[name]
    model, inputs = make(), torch.randn(2, *shape)
    before, given = copy.deepcopy(model), inputs.clone()
    whole, leading = jacobian(model, inputs), jacobian(model, inputs, rank=2)
    torch.testing.assert_close((model.state_dict(), inputs), (before.state_dict(), given), rtol=0, atol=0)
    assert all(part.training for part in model.modules()) and all(p.grad is None for p in model.parameters())

    expected = np.array([np.linalg.svdvals(by_autograd(before.eval(), item)) for item in inputs])
    assert_allclose(whole.singular_values, expected, atol=1e-5)
    assert_allclose(leading.singular_values, expected[:, :2], rtol=1e-3)
    assert_allclose(whole.lipschitz, expected[:, 0], rtol=1e-5)


@pytest.mark.parametrize("gains", [[7, 7, 7, 3, 2, 1], [4, 2], [], [1] * 50_000], ids=len)
def test_a_huge_jacobian_gives_its_top_few_even_if_they_repeat_or_vanish(gains):
    diagonal = torch.zeros(50_000)
    diagonal[: len(gains)] = torch.tensor(gains)
    result = jacobian(lambda x: x * diagonal, torch.ones(1, 50_000))
    assert result.shape == (50_000, 50_000)
    assert_allclose(result.singular_values, diagonal[None, :5], atol=1e-4)


def test_values_without_a_gap_are_found_to_a_thousandth():
    diagonal = torch.linspace(1, 0, 5000)
    result = jacobian(lambda x: x * diagonal, torch.ones(1, 5000))
    assert_allclose(result.singular_values, diagonal[None, :5], rtol=1e-3)


@pytest.mark.parametrize("classes", [1, 2, 40])
def test_the_distance_to_a_linear_classifiers_boundary_is_exact(classes):
    model, inputs = nn.Linear(2, classes).double(), torch.randn(8, 2).double()
    result = jacobian(lambda x: SimpleNamespace(logits=model(x)), inputs, classifier=True)
    angles = torch.linspace(0, 2 * torch.pi, 2000)
    circle = torch.stack([angles.cos(), angles.sin()], dim=1)

    def classify(x):
        return model(x)[:, 0] > 0 if classes == 1 else model(x).argmax(dim=1)

    for item, distance in zip(inputs, result.boundary_distance, strict=True):
        assert (classify(item + 0.999 * distance * circle) == classify(item[None])).all()
        assert (classify(item + 1.001 * distance * circle) != classify(item[None])).any()
    assert result.to_frame().boundary_distance.tolist() == result.boundary_distance.tolist()
    assert "changes the class" in result.verdict and jacobian(model, inputs).boundary_distance is None


def test_logits_for_each_pixel_have_no_one_boundary():
    with pytest.raises(rs.InputError, match=r"shape \(3, 4, 4\), but a classifier has one logit"):
        jacobian(nn.Conv2d(1, 3, 1), torch.randn(2, 1, 4, 4), classifier=True)


def test_an_input_without_a_derivative_is_withheld_and_the_others_stand():
    with pytest.warns(rs.DataWarning, match="2 inputs, of which the first is number 1"):
        result = jacobian(torch.sqrt, np.array([[4.0, 1], [0, 1], [-1, 1]]), classifier=True)
    assert_allclose(result.singular_values, [[0.5, 0.25], [np.nan] * 2, [np.nan] * 2])
    assert np.isnan(result.boundary_distance).tolist() == [False, True, True]
    json.dumps(result.to_dict(), allow_nan=False)


@pytest.mark.slow
def test_a_compiled_model_has_the_same_jacobian():
    model, inputs = nn.Sequential(nn.Linear(3, 4), nn.Tanh()), torch.randn(2, 3)
    compiled = torch.compile(model, backend="eager")
    assert_allclose(jacobian(compiled, inputs).singular_values, jacobian(model, inputs).singular_values)


def test_a_model_in_training_mode_within_a_function_is_refused_and_unchanged():
    norm = nn.BatchNorm1d(3)
    with pytest.raises(rs.InputError, match=r"eval\(\)"):
        jacobian(lambda x: norm(x), torch.randn(4, 3))
    torch.testing.assert_close(norm.state_dict(), nn.BatchNorm1d(3).state_dict())


@pytest.mark.parametrize(
    ("function", "dtype", "words"),
    [
        (np.eye(3), float, "jacobian_spectrum"),
        (torch.tanh, int, "embeddings"),
        (lambda x: (x, x), float, "one tensor"),
        (lambda x: x.argmax(dim=1), float, "int64"),
        (lambda x: nn.functional.dropout(x), float, "random"),
        (lambda x: x.softmax(dim=0), float, "vmap"),
        (lambda x: torch.eye(30) @ x, float, "vmap"),
        (torch.no_grad()(torch.tanh), float, "no gradient"),
    ],
)
def test_what_has_no_jacobian_per_item_is_refused(function, dtype, words):
    with pytest.raises(rs.InputError, match=words):
        jacobian(function, np.arange(120, dtype=dtype).reshape(4, 30))
