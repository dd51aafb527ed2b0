import io
import json

import numpy as np
import pytest
from bounds import at_most

import repscope as rs
from repscope import geometry

LABELS = np.arange(120) % 3
NOISE = np.random.default_rng(0).normal(size=(120, 6))
LAYERS = {
    "noise": NOISE,
    "flat": NOISE * 0,
    "tight": np.eye(3, 6)[LABELS] + 0.05 * NOISE,
    "codes": LABELS % 2,
}


def test_each_part_is_what_its_own_function_gives():
    x = LAYERS["tight"]
    layer = geometry.profile(LAYERS, LABELS, parallel_analysis=True, stability=True, rng=3)["tight"]
    assert layer.spectrum.to_dict() == geometry.spectrum(x, 200, rng=3).to_dict()
    assert layer.intrinsic_dimension.to_dict() == geometry.intrinsic_dimension(x, rng=3).to_dict()
    assert layer.subspaces.to_dict() == geometry.stable_subspaces(x, rng=3).to_dict()
    assert layer.collapse.to_dict() == geometry.collapse(x, LABELS, rng=3).to_dict()
    assert layer.probe.to_dict() == geometry.probe_curve(x, LABELS, rng=3).to_dict()


def test_verdicts_tell_the_layers_apart_and_notes_name_the_odd_ones():
    with pytest.warns(rs.DataWarning) as caught:
        result = geometry.profile(LAYERS, LABELS)
    assert [str(warning.message) for warning in caught] == list(result.notes)
    assert "'flat' is constant" in result.notes[0] and any("2 distinct rows" in note for note in result.notes)
    noise, tight, codes = result.rows()
    assert noise["verdict"] == "about as spread out as white noise; classes no tighter than chance"
    assert tight["verdict"].endswith("classes have collapsed") and codes["intrinsic_dimension"] is None
    assert "components_above_chance" not in noise and "lowest in tight" in result.verdict


def test_many_layers_of_noise_do_not_add_up_to_a_finding():
    trials, alone, adjusted = 25, 0, 0
    for seed in range(trials):
        layers = list(np.random.default_rng(seed).normal(size=(14, 12, 2)))
        result = geometry.profile(layers, LABELS[:12], permutations=39, rng=seed)
        alone += any(layer.collapse.structured for layer in result.layers)
        adjusted += "In no layer" not in result.verdict
    assert adjusted <= at_most(trials, 0.05) < alone


def test_options_that_would_do_nothing_are_refused():
    with pytest.raises(rs.InputError, match="no labels"):
        geometry.profile(NOISE, groups=LABELS, shuffle="within")
    with pytest.raises(rs.InputError, match="cannot be 0"):
        geometry.profile(NOISE, permutations=0, parallel_analysis=True)
    with pytest.raises(rs.InputError, match="None of the 2 layers"):
        geometry.profile([NOISE * 0, NOISE * 0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "make",
    [
        lambda: geometry.profile({"$\\bad$": NOISE, **LAYERS}, LABELS, permutations=0),
        lambda: geometry.spectrum(NOISE),
        lambda: geometry.perturbation(np.eye(2), np.eye(2)),
        lambda: geometry.stable_subspaces(NOISE, resamples=20),
        lambda: geometry.probe_curve(NOISE, LABELS),
        lambda: geometry.collapse(LAYERS["codes"], LABELS),
        lambda: geometry.recovery(NOISE, NOISE[:, :2], permutations=19),
        lambda: rs.theory.relu_square(2),
        lambda: rs.theory.augmentation_graph(np.eye(3)),
    ],
)
def test_every_result_prints_serialises_and_draws_with_labelled_axes(make):
    result = make()
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["verdict"] in " ".join(
        repr(result).split()
    )
    figure = result.plot()
    figure.savefig(io.BytesIO(), dpi=20)
    assert figure.axes[0].get_xlabel() and figure.axes[0].get_ylabel()
