import copy

import numpy as np
import pytest
import torch
from extract.tiny import Made, assert_same, noise
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

import repscope as rs

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

WIDTH = 48


class Doubled(nn.Module):
    """A parametrisation without an inverse."""

    def forward(self, weight):
        return 2 * weight


FORMS = {
    "old weight_norm": nn.utils.weight_norm,
    "weight_norm": parametrizations.weight_norm,
    "old spectral_norm": nn.utils.spectral_norm,
    "spectral_norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
    "pruned": lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    "doubled": lambda layer: parametrize.register_parametrization(layer, "weight", Doubled()),
}


def fresh_weights(model):
    """The untrained layer's matrix, which is what it makes of the identity."""
    features = rs.extract(model, torch.eye(WIDTH), untrained=True)
    return features["0"], features.notes


def built(form):
    return nn.Sequential(FORMS[form](nn.Linear(WIDTH, WIDTH, bias=False)), nn.Tanh())


def test_nothing_that_was_learnt_reaches_the_untrained_model():
    mlp = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.BatchNorm1d(6), nn.Linear(6, 3))

    def model(value):
        made = Made(
            lambda m, x: m.mlp(x + m.offset), mlp=copy.deepcopy(mlp), offset=nn.Parameter(torch.ones(4))
        )
        for tensor in made.state_dict().values():
            tensor.fill_(value)
        return made

    one, other = (rs.extract(model(value), noise(7, 4), untrained=True) for value in (2, 3))
    assert_same(one, other, 0)
    assert np.linalg.matrix_rank(one["mlp.3"]) == 3
    assert len(one.notes) == 1
    assert "'offset'" in one.notes[0]


@pytest.mark.parametrize("form", FORMS)
def test_a_derived_weight_is_drawn_as_in_a_new_layer_and_keeps_nothing_of_the_old(form):
    weights, notes = fresh_weights(built(form))
    np.testing.assert_array_equal(weights, fresh_weights(built(form))[0])
    assert ["not pruned" in note for note in notes] == ([True] if form == "pruned" else [])
    singular = np.linalg.svd(weights, compute_uv=False)
    if form == "orthogonal":
        np.testing.assert_allclose(singular, 1, atol=1e-4)
    elif "spectral" in form:
        assert singular[0] == pytest.approx(1, abs=0.03)
    else:  # a new nn.Linear is uniform within one over the root of its width
        bound = WIDTH**-0.5 * (2 if form == "doubled" else 1)
        assert np.abs(weights).max() <= bound * 1.0001
        assert weights.std() == pytest.approx(bound / 3**0.5, rel=0.05)


@pytest.mark.parametrize("form", FORMS)
def test_a_model_with_derived_weights_is_copied_and_left_as_it_was(form):
    model, x = built(form).eval(), noise(3, WIDTH)
    before = model(x).detach()
    assert_same(rs.extract(model, x, layers="1", dtype="float64"), [before])
    rs.extract(model, x, untrained=True)
    assert torch.equal(model(x), before)


def test_a_buffer_that_no_rule_resets_is_named():
    model = Made(lambda m, x: x @ m.codebook)
    model.register_buffer("codebook", noise(4, 4))
    assert "keeps the buffers 'codebook'" in rs.extract(model, noise(3, 4), untrained=True).notes[0]
