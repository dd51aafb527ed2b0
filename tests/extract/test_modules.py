import copy

import numpy as np
import pytest
import torch
from extract import tiny
from extract.tiny import Made, assert_same, noise
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

import repscope as rs


@pytest.fixture
def mlp():
    layers = nn.Linear(4, 6), nn.ReLU(inplace=True), nn.BatchNorm1d(6), nn.Dropout(0.5), nn.Linear(6, 3)
    return nn.Sequential(*layers).requires_grad_(False)


X = noise(7, 4)


def steps(model, x=X):
    model = copy.deepcopy(model).eval()
    return [model[: depth + 1](x) for depth in range(len(model))]


def test_an_in_place_relu_does_not_overwrite_what_was_captured(mlp):
    features = rs.extract(mlp, X, batch_size=3)
    assert list(features) == list("01234")
    assert features["0"].min() < 0
    assert_same(features, steps(mlp))


def test_a_model_that_changes_its_input_does_not_change_the_callers():
    x, array = X.clone(), X.numpy().copy()
    for inputs in (x, array, list(x), DataLoader(TensorDataset(x), 2)):
        assert_same(rs.extract(nn.ReLU(inplace=True), inputs), [X.relu()])
    assert torch.equal(x, X)
    assert np.array_equal(array, X)


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x.numpy().astype(np.float64),
        lambda x: np.broadcast_to(x.numpy()[::-1].copy()[::-1], x.shape),
        lambda x: x.clone().requires_grad_(),
        lambda x: x.tolist(),
        lambda x: (row for row in x),
        lambda x: {"input": x, "label": torch.arange(7)},
        lambda x: TensorDataset(x, torch.arange(7)),
        lambda x: DataLoader(TensorDataset(x, torch.arange(7)), batch_size=3),
        lambda x: DataLoader([{"input": row, "name": "a"} for row in x], batch_size=2),
    ],
)
def test_every_form_of_input_gives_the_same_rows(mlp, form):
    assert_same(rs.extract(mlp, form(X)), steps(mlp))


class Stream(IterableDataset):
    def __iter__(self):
        return iter(X)


@pytest.mark.parametrize(
    ("loader", "message"),
    [
        (DataLoader(X, shuffle=True), "shuffle=False"),
        (DataLoader(X, sampler=torch.utils.data.SubsetRandomSampler(range(7))), "SubsetRandomSampler"),
        (DataLoader(X, batch_sampler=[[1, 0], [2, 3]]), "picks its own batches"),
        (DataLoader(X, batch_size=2, drop_last=True), "drop_last"),
        (DataLoader(Stream()), "no fixed order"),
    ],
)
def test_a_loader_that_reorders_or_drops_items_is_refused(mlp, loader, message):
    with pytest.raises(rs.InputError, match=message):
        rs.extract(mlp, loader)


def test_modes_weights_and_hooks_are_as_before_even_after_an_error(mlp):
    mlp.train()[0].eval()
    mlp[4].register_forward_hook(lambda *_: None)

    def state():
        flags = [(module.training, len(module._forward_hooks)) for module in mlp.modules()]
        return flags, {name: (value.dtype, value.tolist()) for name, value in mlp.state_dict().items()}

    before = state()
    for options in ({}, {"dtype": "float16"}, {"untrained": True}):
        rs.extract(mlp, X, **options)
        assert state() == before
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        rs.extract(mlp, [*X, torch.ones(5), *X])
    assert state() == before
    assert torch.is_grad_enabled()


def test_a_module_that_runs_twice_gives_one_layer_per_call():
    model = Made(lambda m, x: m.act(m.b(m.act(m.a(x)))), a=nn.Linear(4, 5), b=nn.Linear(5, 2), act=nn.Tanh())
    assert list(rs.extract(model, X)) == ["a", "act#1", "b", "act#2"]
    assert_same(rs.extract(model, X, layers="act"), [model.a(X).tanh(), model(X)])
    assert_same(rs.extract(model, X, layers="act#2"), [model(X)])
    for layers in ("act", "act#*", "ac*#[12]"):
        assert_same(rs.extract(model, X, layers=layers), [model.act(model.a(X)), model(X)])
    with pytest.raises(rs.InputError, match="'act#3' gave no tensor, since the model calls 'act' 2 times"):
        rs.extract(model, X, layers="act#3")


def test_a_module_whose_calls_depend_on_the_input_is_refused():
    model = Made(lambda m, x: m.a(m.a(x)) if x.max() > 50 else m.a(x), a=nn.Tanh())
    with pytest.raises(rs.InputError, match="1 times on some inputs and 2 on others"):
        rs.extract(model, torch.cat([X, 100 * X, X]))


@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_a_tuple_gives_its_first_tensor_and_the_item_axis_is_found(batch_size):
    # Sequence first, and as many steps as items, where a wrong axis would go unseen.
    model, x = Made(lambda m, x: m.lstm(x.transpose(0, 1)), lstm=nn.LSTM(4, 3)), noise(5, 5, 4)
    assert_same(rs.extract(model, x, batch_size=batch_size), [model(x)[0].mean(0)])
    assert_same(rs.extract(model, x, batch_size=batch_size, pool="last"), [model(x)[0][-1]])


@pytest.mark.parametrize("length", [9, 6])
def test_channels_are_kept_and_positions_pooled_wherever_they_lie(length):
    along_time, x = nn.Sequential(nn.Conv1d(2, 6, 1), nn.ReLU()).requires_grad_(False), noise(3, 2, length)
    assert_same(rs.extract(along_time, x), [step.mean(2) for step in steps(along_time, x)])
    grid = Made(lambda m, x: m.b(m.a(x).permute(0, 2, 3, 1)), a=nn.Conv2d(2, 6, 1), b=nn.Linear(6, 4))
    x = noise(3, 2, length, length)
    assert_same(rs.extract(grid, x), [grid.a(x).mean((2, 3)), grid(x).mean((1, 2))])


def test_sequences_of_different_lengths_are_not_padded():
    model, items = nn.Linear(4, 3).requires_grad_(False), [noise(length, 4) for length in (2, 5, 5, 3)]
    assert_same(rs.extract(model, items), [torch.stack([model(item).mean(0) for item in items])])


def test_a_squeezed_output_keeps_its_rows():
    model = Made(lambda m, x: m.a(x).squeeze(), a=nn.Linear(4, 3))
    assert_same(rs.extract(model, X, layers="output", batch_size=3), [model(X)])


def test_a_misspelt_or_unused_layer_is_refused():
    model = Made(lambda m, x: m.encoder(x), encoder=nn.Linear(4, 4), spare=nn.Linear(4, 4))
    assert list(rs.extract(model, X)) == ["encoder"]
    with pytest.raises(rs.InputError, match="The nearest names are 'encoder'"):
        rs.extract(model, X, layers="encodr")
    with pytest.raises(rs.InputError, match="'spare' gave no tensor"):
        rs.extract(model, X, layers=["encoder", "spare"])


def test_lists_of_blocks_are_opened_by_default():
    model = Made(lambda m, x: m.blocks[1](m.blocks[0](x)), blocks=nn.ModuleList([nn.Tanh(), nn.ReLU()]))
    assert list(rs.extract(model, X)) == ["blocks.0", "blocks.1"]


def test_blocks_that_the_model_loops_over_are_among_the_default_layers():
    def forward(m, x):
        for stage in m.stages:
            for block in stage:
                x = block(x)
        return m.head.forward(x)

    stages = nn.Sequential(nn.Sequential(nn.Linear(4, 4), nn.Tanh()), nn.Sequential(nn.ReLU()))
    model = Made(forward, stages=stages, head=nn.Sequential(nn.Linear(4, 2)), spare=nn.Sequential(nn.ReLU()))
    features = rs.extract(model, X)
    assert list(features) == ["stages.0.0", "stages.0.1", "stages.1.0", "head.0"]
    assert_same(features, [stages[0][0](X), stages[0](X), stages(X), model(X)])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_part_is_left_out_with_a_note():
    features = rs.extract(nn.Sequential(nn.Linear(4, 4), torch.jit.trace(nn.Tanh(), X)), X)
    assert list(features) == ["0"]
    assert features.notes[0].code == "scripted-layers-left-out"


def test_data_parallel_does_not_split_the_batch(mlp, monkeypatch):
    def as_on_two_devices(self, x):
        return torch.cat([self.module(part) for part in x.chunk(2)])

    monkeypatch.setattr(nn.DataParallel, "forward", as_on_two_devices)
    assert_same(rs.extract(nn.DataParallel(mlp), X), steps(mlp))


def test_another_name_for_the_models_device_copies_nothing(mlp):
    ran = []
    mlp.register_forward_hook(lambda module, *_: ran.append(module))
    rs.extract(mlp, X, device="cpu:0")
    assert set(ran) == {mlp}


def test_a_random_model_is_refused_and_one_that_mixes_items_runs_them_alone():
    with pytest.raises(rs.InputError, match="different values each time"):
        rs.extract(Made(lambda m, x: nn.functional.dropout(x + 9) + torch.rand(4)), X)
    features = rs.extract(Made(lambda m, x: x / x.abs().max()), X)
    assert_same(features, [X / X.abs().amax(1, keepdim=True)])
    assert features.notes[0].code == "items-ran-alone"


def test_an_overflow_names_the_layer_and_item(mlp):
    x = X.clone()
    x[3] = 1e6
    with pytest.raises(rs.InputError, match=r"'0' has NaN or infinity for row 3 \(id 'd'\)"):
        rs.extract(mlp, x, dtype="float16", ids=list("abcdefg"))


def test_a_function_prepares_image_files_for_a_plain_module(tmp_path):
    model, images = nn.Conv2d(3, 2, 3).requires_grad_(False), tiny.images(3)
    paths = [tmp_path / f"{row}.png" for row in range(3)]
    for image, path in zip(images, paths, strict=True):
        image.save(path)

    def prepare(image):
        return np.asarray(image).transpose(2, 0, 1) / 255

    expected = model(torch.tensor(np.stack([prepare(image) for image in images])).float()).mean((2, 3))
    assert_same(rs.extract(model, paths, processor=prepare), [expected])
    for inputs in (paths, ["a cat", "a dog"]):
        with pytest.raises(rs.InputError, match="Pass processor="):
            rs.extract(model, inputs)
