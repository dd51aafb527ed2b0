import copy

import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import Made, assert_same, noise
from torch import nn

import repscope as rs
from repscope.study._run import run


def step(function):
    return Made(lambda _, x: function(x))


def fixed(*layers):
    """A model that refuses every other size of input, as timm's transformers do."""

    def forward(m, x):
        assert x.shape[1:] == m.__dict__.setdefault("size", x.shape[1:])
        return m.body(x)

    return Made(forward, body=nn.Sequential(*layers))


def to_last():
    return step(lambda x: x.permute(0, 2, 3, 1).contiguous())


def to_first():
    return step(lambda x: x.permute(0, 3, 1, 2).contiguous())


def heads(count):
    return step(lambda x: x.unflatten(2, (count, -1)).transpose(1, 2))


# Each has a last layer of 8 positions a side, and the axes to average. Some widths are 8 too.
GRIDS = {
    "channels last": (lambda: [nn.Conv2d(3, 8, 1), to_last()], (1, 2)),
    "linear": (lambda: [nn.Conv2d(3, 8, 1), to_last(), nn.Linear(8, 8), nn.ReLU()], (1, 2)),
    "and back": (lambda: [to_last(), nn.Linear(3, 8), to_first()], (2, 3)),
    "joined": (lambda: [nn.Conv2d(3, 8, 1), step(lambda x: torch.cat([x, -x, x], dim=1))], (2, 3)),
    "normed whole": (lambda: [nn.Conv2d(3, 5, 1), nn.LayerNorm([5, 8, 8])], (2, 3)),
    "tokens": (lambda: [nn.Conv2d(3, 64, 1), step(lambda x: x.flatten(2).mT)], (1,)),
    "flat": (lambda: [nn.Conv2d(3, 64, 1), nn.Flatten(2)], (2,)),
}


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.parametrize("resizable", [True, False])
def test_channels_are_found_where_sizes_mislead(name, resizable):
    layers, positions = GRIDS[name]
    body, x = nn.Sequential(*layers()).requires_grad_(False), noise(3, 3, 8, 8)
    features = rs.extract(body if resizable else fixed(*body), x, layers="output")
    assert_same(features, [body(x).mean(positions)])
    assert features.notes == ()


def test_only_the_size_of_the_input_tells_the_axes_before_the_first_weights():
    model, x = nn.Sequential(nn.Dropout(), nn.Conv1d(4, 2, 1), nn.Flatten(), nn.Linear(8, 2)), noise(3, 4, 4)
    features = rs.extract(model, x, layers="0")
    assert_same(features, [x.mean(2)])
    assert features.notes == ()


def test_shuffled_pixels_are_positions():
    model, x = nn.Sequential(nn.Conv2d(3, 8, 1), nn.PixelShuffle(2)).requires_grad_(False), noise(3, 3, 4, 4)
    assert_same(rs.extract(model, x, layers="1"), [model(x).mean((2, 3))])


@pytest.mark.parametrize("resizable", [True, False])
def test_attention_heads_are_kept_side_by_side(resizable):
    body, x = nn.Sequential(nn.Linear(4, 6), heads(2)).requires_grad_(False), noise(3, 5, 4)
    features = rs.extract(body if resizable else fixed(*body), x, layers="output")
    assert_same(features, [body[0](x).mean(1)])
    assert features.notes == ()


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (lambda: [nn.Linear(4, 6), heads(2), nn.LayerNorm(3)], (5, 4)),
        (lambda: [nn.Linear(4, 6), heads(2), step(lambda x: x @ x.mT)], (5, 4)),
        (lambda: [nn.Linear(4, 6), step(lambda x: x.mT), nn.Linear(5, 5), step(lambda x: x.mT)], (5, 4)),
        (lambda: [nn.Tanh()], (4, 5, 3)),
    ],
    ids=["a norm on each head", "an attention map", "mixed tokens", "no weights"],
)
def test_axes_that_stay_in_doubt_are_refused_with_readings_that_work(layers, shape):
    model, x = nn.Sequential(*layers()).requires_grad_(False), noise(3, *shape)
    with pytest.raises(rs.AmbiguousInput, match="No trial tells") as refusal:
        rs.extract(model, x, layers="output")
    for fix, kept in zip(refusal.value.readings.values(), (1, -1), strict=True):
        expected = model(x).movedim(kept, 1).flatten(2).mean(2)
        assert_same(rs.extract(model, x, layers="output", **fix.options), [expected])


def test_the_user_names_the_axes_for_all_layers_or_by_pattern():
    model, x = nn.Sequential(nn.Tanh(), nn.Identity(), nn.Flatten()), noise(3, 4, 5, 6)
    features = rs.extract(model, x, channel_axes=-1)
    assert_same(features, [x.tanh().mean((1, 2)), x.tanh().mean((1, 2)), model(x)])
    assert (features.notes, features.provenance["channel_axes"]) == ((), {"*": [-1]})
    features = rs.extract(model, x, layers="0,1", channel_axes={"1": (1, 3), "?": 2})
    assert_same(features, [x.tanh().mean((1, 3)), x.tanh().mean(2).flatten(1)])


def test_named_axes_count_as_in_the_layers_own_output():
    model, x = step(lambda x: x.transpose(0, 1)), noise(3, 4, 5)
    assert_same(rs.extract(model, x, channel_axes=0), [x.mean(2)])


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        (0, r"has shape \(items, 4, 5\)"),
        (3, r"Name some of its axes \[1, 2\]"),
        ([1, 2], "leave at least one to pool"),
        ({"blocks": 1}, "matches no layer"),
        ("last", "must be an axis"),
        (True, "must be an axis"),
    ],
)
def test_axes_that_the_layer_lacks_are_refused(axes, message):
    with pytest.raises(rs.InputError, match=message):
        rs.extract(nn.Tanh(), noise(3, 4, 5), channel_axes=axes)


def test_a_study_file_names_the_axes(saved, tmp_path):
    for row, image in enumerate(tiny.images(12)):
        image.save(tmp_path / f"{row}.png")
    (tmp_path / "t.csv").write_text("image\n" + "".join(f"{row}.png\n" for row in range(12)))
    entry = f"model = '{saved('vit')}'\ntable = 't.csv'\ncolumn = 'image'\npool = 'mean'\n"
    left = f"[left.one]\n{entry}channel_axes = {{ 'layer*' = [1] }}\n"
    (tmp_path / "study.toml").write_text(f"{left}[right.other]\n{entry}channel_axes = -1\n")
    run(tmp_path / "study.toml", tmp_path / "out")
    files = (tmp_path / "out" / "features").glob("*.safetensors")
    assert sorted(rs.load(file)["layer1"].shape[1] for file in files) == [5, 16]


def test_a_model_does_not_remember_the_small_input_that_it_was_tried_on():
    config = tf.SwinConfig(image_size=16, patch_size=2, embed_dim=8, depths=[2], num_heads=[2], window_size=4)
    swin, x = tf.SwinModel(config).eval().requires_grad_(False), noise(3, 3, 16, 16)
    model = Made(lambda m, x: m.swin(m.same(x)).last_hidden_state, same=nn.Identity(), swin=swin)
    expected = copy.deepcopy(model)(x)
    assert_same(rs.extract(model, x, layers="same,output"), [x.mean((2, 3)), expected.mean(1)])
    assert torch.equal(model(x), expected)


def test_convnext_is_read_in_both_its_layouts_where_every_axis_has_one_size():
    config = tf.ConvNextConfig(num_stages=1, hidden_sizes=[8], depths=[1])
    model, x = tf.ConvNextModel(config).eval().requires_grad_(False), noise(2, 3, 32, 32)
    seen, block = [], "encoder.stages.0.layers.0"
    model.get_submodule(f"{block}.pwconv2").register_forward_hook(lambda _, __, out: seen.append(out))
    state = model(x).last_hidden_state
    features = rs.extract(model, x, layers=["layer1", f"{block}.pwconv2", block])
    assert_same(features, [state.mean((2, 3)), seen[0].mean((1, 2)), state.mean((2, 3))], 1e-7)
    assert features.notes == ()


def test_windows_that_are_stacked_as_items_are_refused():
    with pytest.raises(rs.InputError, match="no axis that counts the items"):
        rs.extract(step(lambda x: x.reshape(-1, 2, 4)), noise(3, 6, 4), layers="output")


def test_a_model_that_takes_the_items_for_steps_is_refused():
    with pytest.raises(rs.InputError, match="batch_first=False"):
        rs.extract(nn.LSTM(4, 3), noise(3, 5, 4))


def test_channel_axes_for_a_module_holds_for_each_of_its_calls():
    model, x = Made(lambda m, x: m.b(m.b(x)), b=nn.Tanh()), noise(6, 5, 4)
    first, second = x.tanh(), x.tanh().tanh()
    assert_same(rs.extract(model, x, channel_axes={"b": 1}), [first.mean(2), second.mean(2)])
    assert_same(rs.extract(model, x, channel_axes={"b#2": 2, "b": 1}), [first.mean(2), second.mean(1)])
