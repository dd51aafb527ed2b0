"""Which layers of two models are set against each other."""

import numpy as np
import pytest
from reference import related

import repscope as rs

LAYERS = np.random.default_rng(0).normal(size=(12, 60, 6))
FEW = {"permutations": 19}


def stack(layers, name="layer{}", first=1):
    return {name.format(number): layer for number, layer in enumerate(layers, first)}


def note_of(result, code):
    return next((note for note in result.notes if note.code == code), None)


@pytest.mark.parametrize("name", ["layer{}", "blocks.{}.mlp"])
@pytest.mark.parametrize("flip", [1, -1])
def test_a_student_meets_every_second_layer_of_its_teacher(name, flip):
    teacher, student = stack(LAYERS, name), stack(2 * LAYERS[1::2], name)
    models = rs.compare_models(dict([("teacher", teacher), ("student", student)][::flip]))
    assert models.layers == tuple(student) and models.scores[:, 0, 1] == pytest.approx(1)
    diagonal = rs.compare(*[teacher, student][::flip], aggregate="diagonal", **FEW)
    assert diagonal.raw == pytest.approx(1)
    for result in (models, diagonal):
        assert name.format(12) in note_of(result, "layers-paired-by-depth")


def test_an_extra_layer_or_fewer_layers_of_the_same_depth_are_paired_by_name():
    x = stack(LAYERS) | {"pooled": -LAYERS[0]}
    y = {name: 2 * x[name] for name in ("layer1", "layer5", "layer12")}
    diagonal, models = rs.compare(x, y, aggregate="diagonal", **FEW), rs.compare_models({"x": x, "y": y})
    assert diagonal.raw == pytest.approx(1) and not diagonal.notes
    assert models.scores[:, 0, 1] == pytest.approx(1) and not note_of(models, "layers-paired-by-depth")


def test_layers_counted_from_0_meet_the_same_counted_from_1():
    x, y = list(LAYERS[:4]), stack(2 * LAYERS[:4])
    assert rs.compare(x, y, aggregate="diagonal", **FEW).raw == pytest.approx(1)
    assert rs.compare_models({"x": x, "y": y}).scores[:, 0, 1] == pytest.approx(1)


@pytest.mark.parametrize("aggregate", ["max", "max-adjusted", "row-max", "matched", "top:k=2"])
def test_a_layer_that_both_sides_hold_is_left_out_of_any_choice(aggregate):
    shared, *own = related(60, [6] * 5, seed=0)
    x, y = {"a": own[0], "e": shared, "b": own[1]}, {"frozen": shared.copy(), "a": own[2], "b": own[3]}
    result = rs.compare(x, y, aggregate=aggregate, interval=0.9, **FEW)
    expected = rs.compare(own[:2], own[2:], aggregate=aggregate, interval=0.9, **FEW)
    np.testing.assert_allclose(
        [*result.null, *result.interval], [*expected.null, *expected.interval], atol=1e-6
    )
    assert note_of(result, "shared-layer").facts["layers"] == ["e"]
    assert np.isnan(result.scores[1]).all() and np.isnan(result.scores[:, 0]).all()


def test_a_shared_layer_stays_where_nothing_is_chosen_or_a_side_has_no_other():
    x, y = list(LAYERS[:2]), [LAYERS[0], LAYERS[2]]
    assert rs.compare(x, y, aggregate="diagonal", **FEW).raw == pytest.approx(0.5, abs=0.1)
    assert rs.compare(x, LAYERS[0], **FEW).raw == rs.compare(x, x, **FEW).raw == 1


def test_a_shared_embedding_does_not_hide_a_destroyed_copy():
    embedding, top, noise, other = LAYERS[:4]
    x, good, destroyed = ([embedding, layer] for layer in (top, top + 0.1 * noise, other))
    assert rs.compare(x, destroyed, **FEW).raw < 0.1
    assert rs.difference(x, good, destroyed, **FEW).interval[0] > 0.7
    assert rs.compare_items(x, destroyed).layers == ("layer1", "layer1")
