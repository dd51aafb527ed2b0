"""However the padding is told, each item gets the features that it has alone."""

import multiprocessing

import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import Made, assert_same, noise, one_by_one
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pack_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import repscope as rs

# The first and the last are equally long, so they alone would show nothing.
LENGTHS = torch.tensor([3, 7, 1, 5, 2, 3])
MASK = torch.arange(7) < LENGTHS[:, None]
IDS = (4 + torch.arange(42).reshape(6, 7) % 11).masked_fill(~MASK, 1)
TOKENS = [row[:length] for row, length in zip(IDS, LENGTHS, strict=True)]
LABELS = torch.arange(6)
X = noise(6, 7, 4)
ITEMS = [row[:length] for row, length in zip(X, LENGTHS, strict=True)]


def alone(function, items=ITEMS):
    return [torch.stack([function(item[None])[0].mean(0) for item in items]).detach()]


def states_alone(model):
    return one_by_one(model, [{"input_ids": row[None]} for row in TOKENS], lambda state: state.mean(0))


@pytest.mark.parametrize("name", ["bert", "gpt2"])
@pytest.mark.parametrize(
    "inputs",
    [
        TensorDataset(IDS, MASK.long(), LABELS),
        DataLoader(TensorDataset(IDS, LABELS, MASK), batch_size=4),
        list(zip(IDS.tolist(), MASK.long().tolist(), [None] * 6, strict=True)),
        {"input_ids": IDS, "mask": MASK.float()},
    ],
)
def test_a_transformer_gets_a_mask_from_a_tuple_or_under_another_name(name, inputs):
    model, _ = tiny.build(name)
    features = rs.extract(model, inputs)
    assert_same(features, states_alone(model))
    assert len(features.notes) == 1
    assert "got it as attention_mask" in features.notes[0]


def test_the_declared_pad_token_gives_the_mask():
    model, _ = tiny.build("bert")
    features = rs.extract(model, IDS, batch_size=2)
    assert_same(features, states_alone(model))
    assert "pad token, 1" in features.notes[0]
    table = nn.Embedding(16, 3, padding_idx=1)
    assert_same(rs.extract(table, IDS), alone(table, TOKENS))


@pytest.mark.parametrize(
    ("name", "inputs", "cause"),
    [
        ("gpt2", IDS, "Token 1 repeats"),
        ("gpt2", IDS.masked_fill(~MASK, 3).flip(1), "Token 3 repeats"),
        ("bert", IDS.flip(1), "Token 1 repeats"),
        ("bert", TensorDataset(IDS.flip(1), MASK.flip(1)), "looks like a mask"),
        ("bert", TensorDataset(IDS, MASK, 2 * IDS), "Entry 2 of each item"),
    ],
)
def test_what_may_be_padding_or_an_input_is_refused(name, inputs, cause):
    with pytest.raises(rs.InputError, match=cause):
        rs.extract(tiny.build(name)[0], inputs)


def test_masks_that_disagree_are_refused_and_labels_of_zeros_and_ones_are_no_mask():
    with pytest.raises(rs.InputError, match="mark different padding"):
        rs.extract(nn.Tanh(), {"input": X, "mask": MASK, "lengths": LENGTHS.flip(0)})
    assert_same(rs.extract(nn.Tanh(), TensorDataset(X[:, :, 0], torch.eye(7)[:6])), [X[:, :, 0].tanh()])


def test_tokens_without_padding_are_taken_as_they_are():
    model, _ = tiny.build("bert")
    ids = torch.tensor([[5, 1, 6, 7], [8, 9, 4, 1]] * 3)  # the pad token, but not only at the end
    features = rs.extract(model, TensorDataset(ids, LABELS))
    assert_same(features, [state.mean(1) for state in model(ids, output_hidden_states=True).hidden_states])
    assert features.notes == ()


def test_tokens_and_a_mask_are_not_two_items():
    with pytest.raises(rs.InputError, match="Pass a dict"):
        rs.extract(tiny.build("bert")[0], (IDS, MASK))


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@pytest.mark.parametrize("layer", ["layers.0", "layers.1.linear1", "output"])
@pytest.mark.parametrize(
    "inputs",
    [
        {"src": X, "src_key_padding_mask": ~MASK},
        {"src": X, "attention_mask": MASK},
        TensorDataset(X, MASK),
        TensorDataset(X, ~MASK),
    ],
)
def test_an_encoder_that_nests_its_batch_is_pooled_over_real_tokens(layer, inputs):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 2).eval()
    seen = []
    part = model if layer == "output" else model.get_submodule(layer)
    hook = part.register_forward_hook(lambda _, __, out: seen.append(out))
    expected = alone(lambda item: (model(item), seen[-1])[1])
    hook.remove()
    assert_same(rs.extract(model, inputs, layers=layer), expected)


def test_a_mask_of_padding_in_a_tuple_needs_a_full_item_or_the_name_of_its_argument():
    class Named(nn.Module):
        def forward(self, x, src_key_padding_mask=None):
            return x

    short = LENGTHS < 7
    inputs = TensorDataset(X[short], ~MASK[short])
    assert_same(rs.extract(Named(), inputs), [alone(lambda item: item)[0][short]])
    with pytest.raises(rs.InputError, match="looks like a mask"):
        rs.extract(nn.Tanh(), inputs)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.head = nn.GRU(4, 3, bidirectional=True), nn.Linear(6, 2)

    def forward(self, x, lengths=None):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return self.head(pad_packed_sequence(self.gru(packed)[0])[0])


@pytest.mark.parametrize("inputs", [{"x": X, "lengths": LENGTHS}, TensorDataset(X, LENGTHS)])
@pytest.mark.parametrize(("pool", "rule"), [("mean", lambda steps: steps.mean(0)), ("last", lambda s: s[-1])])
def test_packed_sequences_and_what_follows_them_are_pooled_over_real_steps(inputs, pool, rule):
    model = Recurrent().requires_grad_(False)
    steps = [model.gru(item)[0] for item in ITEMS]
    features = rs.extract(model, inputs, batch_size=2, pool=pool)
    expected = torch.stack([rule(one) for one in steps])
    assert_same(features, [expected, model.head(expected)])
    assert len(features.notes) == 1


def test_a_model_that_sorts_its_batch_does_not_exchange_rows():
    class Sorting(nn.Module):
        def forward(self, x, attention_mask):
            lengths, order = attention_mask.sum(1).sort(descending=True, stable=True)
            return pack_padded_sequence(x[order], lengths, batch_first=True)

    assert_same(rs.extract(Sorting(), {"x": X, "attention_mask": MASK}), alone(lambda item: item))


@pytest.mark.parametrize(
    "collate",
    [
        lambda items: pad_sequence(items, batch_first=True),
        lambda items: pack_sequence(sorted(items, key=len, reverse=True)),
    ],
)
def test_a_loader_that_pads_or_sorts_changes_no_item(collate):
    model = nn.GRU(4, 3, batch_first=True)
    features = rs.extract(model, DataLoader(ITEMS, batch_size=4, collate_fn=collate))
    assert_same(features, alone(lambda item: model(item)[0]))


def test_a_nested_tensor_is_a_list_of_items():
    model = nn.Linear(4, 3)
    assert_same(rs.extract(model, torch.nested.nested_tensor(ITEMS, layout=torch.jagged)), alone(model))
    with pytest.raises(rs.InputError, match="unpack_sequence"):
        rs.extract(model, pack_sequence(ITEMS, enforce_sorted=False))


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_layer_that_padding_reaches_gets_each_item_without_it(stride, batch_size):
    conv = nn.Conv1d(4, 2, 3, stride, padding=1)
    model = Made(lambda m, x: m.conv(m.table(x).mT.cos()), table=nn.Embedding(16, 4, 1), conv=conv)
    features = rs.extract(model, IDS, batch_size=batch_size)
    assert_same(features, [*alone(model.table, TOKENS), *alone(lambda item: model(item).mT, TOKENS)])


def test_a_model_of_one_length_is_pooled_by_the_mask_where_that_fits():
    model = Made(lambda m, x: m.conv(m.a(x.view(-1, 7, 4)).mT), a=nn.Linear(4, 3), conv=nn.Conv1d(3, 2, 3))
    inputs = {"x": X, "attention_mask": MASK}
    assert_same(rs.extract(model, inputs, layers="a"), alone(model.a))
    with pytest.raises(rs.InputError, match="fails on some item without its padding"):
        rs.extract(model, inputs)


def test_the_padded_patches_of_siglip2_are_not_pooled():
    model = tf.Siglip2VisionModel(tf.Siglip2VisionConfig(**tiny.BODY, patch_size=4, num_patches=16)).eval()
    processor = tiny.pillow_processor("Siglip2ImageProcessor")(patch_size=4, max_num_patches=16)
    images = [*tiny.images(1, (8, 20)), *tiny.images(1, (16, 16))]
    inputs = processor(images, return_tensors="pt")
    counts = inputs["pixel_attention_mask"].sum(1)
    assert counts[0] < counts[1]
    last = model(**inputs, output_hidden_states=True).hidden_states[-1].detach()
    expected = torch.stack([rows[:count].mean(0) for rows, count in zip(last, counts, strict=True)])
    assert_same(rs.extract(model, images, processor=processor, layers=-1), [expected])


def test_a_model_gets_as_many_entries_as_it_requires():
    model, first, second = nn.Bilinear(4, 4, 3).requires_grad_(False), X[:, 0], X[:, 1]
    nested = [(pair, "label") for pair in zip(first, second, strict=True)]
    for inputs in (TensorDataset(first, second, LABELS), DataLoader(nested, batch_size=4)):
        for wrapped in (model, nn.DataParallel(model)):
            assert_same(rs.extract(wrapped, inputs, layers="output"), [model(first, second)])
    for inputs in (first, {"input1": first, "second": second}):
        with pytest.raises(rs.InputError, match=r"lack 'input2'\. Pass a dict"):
            rs.extract(model, inputs)


def test_an_entry_that_may_be_an_optional_input_is_refused_and_a_class_label_is_not():
    class Conditioned(nn.Module):
        def forward(self, x, context=None):
            return x if context is None else x + context

    with pytest.raises(
        rs.InputError, match="Entry 1 of each item may be a label, or an input such as 'context'"
    ):
        rs.extract(Conditioned(), TensorDataset(X[:, 0], X[:, 1]))
    assert_same(rs.extract(Conditioned(), TensorDataset(X[:, 0], LABELS)), [X[:, 0]])


def test_features_as_a_list_beside_a_label_are_one_input():
    assert_same(rs.extract(nn.Tanh(), [(row.tolist(), 0) for row in X[:, 0]]), [X[:, 0].tanh()])


class InWorkers(TensorDataset):
    def __getitem__(self, row):
        assert torch.utils.data.get_worker_info() is not None
        return super().__getitem__(row)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_a_loader_keeps_its_workers_and_the_processor_need_not_pickle(method, monkeypatch):
    kind, started = multiprocessing.get_context(method).Process, []
    start = kind.start
    monkeypatch.setattr(kind, "start", lambda self: (started.append(self), start(self)))
    # A spawned worker could not import this file.
    data = InWorkers(X[:, 0]) if method == "fork" else TensorDataset(X[:, 0])
    loader = DataLoader(data, batch_size=2, num_workers=1, multiprocessing_context=method)
    assert_same(rs.extract(nn.Tanh(), loader, processor=lambda item: 2 * item[0]), [(2 * X[:, 0]).tanh()])
    assert [worker.is_alive() for worker in started] == [False]
