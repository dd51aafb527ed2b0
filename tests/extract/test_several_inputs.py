"""A layer is pooled by the mask of the input that its positions come from, and by no other."""

import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import assert_same, noise
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import repscope as rs

LENGTHS = torch.tensor([3, 7, 1, 5, 2, 3])
MASK = torch.arange(7) < LENGTHS[:, None]
IDS = (4 + torch.arange(42).reshape(6, 7) % 11) * MASK
TARGET_LENGTHS = torch.tensor([6, 2, 2, 7, 4, 1])
TARGET_MASK = torch.arange(7) < TARGET_LENGTHS[:, None]
TARGET = (2 + torch.arange(42).reshape(6, 7) % 13) * TARGET_MASK
TEXT = {"input_ids": IDS, "attention_mask": MASK}
X = noise(6, 7, 4)


def made(forward, **parts):
    """A module with this very `forward`, since the names of its arguments matter."""
    model = type("Made", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(model, name, part)
    return model.requires_grad_(False).eval()


def real_mean(states, lengths=LENGTHS):
    return torch.stack([rows[:length].mean(0) for rows, length in zip(states, lengths, strict=True)])


def unpadded(tensor, lengths=LENGTHS):
    return [rows[:length] for rows, length in zip(tensor, lengths, strict=True)]


@pytest.mark.parametrize(
    "signs",
    [
        {},
        {"src_key_padding_mask": ~MASK, "tgt_key_padding_mask": ~TARGET_MASK},
        {"tgt_lengths": TARGET_LENGTHS, "src_lengths": LENGTHS},
        {"attention_mask": MASK},
    ],
)
def test_a_source_and_a_target_of_one_width_each_have_their_own_padding(signs):
    def forward(m, tgt, src, src_key_padding_mask=None, tgt_key_padding_mask=None):
        return m.decoder(
            m.target(tgt),
            m.source(src),
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=src_key_padding_mask,
        )

    decoder = nn.TransformerDecoderLayer(4, 2, 8, batch_first=True)
    model = made(forward, target=nn.Embedding(16, 4, 1), source=nn.Embedding(16, 4, 0), decoder=decoder)
    target = TARGET.masked_fill(~TARGET_MASK, 1)
    pairs = zip(unpadded(target, TARGET_LENGTHS), unpadded(IDS), strict=True)
    decoded = torch.cat([model(tgt[None], src[None]).mean(1) for tgt, src in pairs])
    features = rs.extract(model, {"tgt": target, "src": IDS, **signs}, batch_size=4)
    tables = [real_mean(model.target(target), TARGET_LENGTHS), real_mean(model.source(IDS))]
    assert_same(features, [*tables, decoded])
    assert all(note.code == "mask-found" for note in features.notes)


def test_the_decoder_of_a_transformer_within_a_module_has_the_decoders_mask():
    def forward(m, input_ids, attention_mask, decoder_input_ids, decoder_attention_mask):
        return m.t5(input_ids, attention_mask, decoder_input_ids, decoder_attention_mask)

    config = tf.T5Config(vocab_size=16, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    model = made(forward, t5=tf.T5Model(config))
    inputs = {**TEXT, "decoder_input_ids": TARGET, "decoder_attention_mask": TARGET_MASK}
    output = model(**inputs)
    assert_same(
        rs.extract(model, inputs, layers="t5.encoder,t5.decoder"),
        [real_mean(output.encoder_last_hidden_state), real_mean(output.last_hidden_state, TARGET_LENGTHS)],
    )


@pytest.mark.parametrize("count", [7, 9])
@pytest.mark.parametrize("name", ["attention_mask", "mask", "lengths"])
def test_the_patches_of_an_image_are_not_pooled_by_the_mask_of_a_text(count, name):
    def forward(m, patches, tokens):
        text = m.text(tokens)
        return m.cross(m.image(patches), text, text, key_padding_mask=tokens == 0)[0]

    cross = nn.MultiheadAttention(4, 2, batch_first=True)
    model = made(forward, text=nn.Embedding(16, 4), image=nn.Linear(3, 4), cross=cross)
    patches = noise(6, count, 3)
    inputs = {"patches": patches, "tokens": IDS, name: LENGTHS if name == "lengths" else MASK}
    features = rs.extract(model, inputs)
    image = model.image(patches)
    assert_same(features, [real_mean(model.text(IDS)), image.mean(1), model(patches, IDS).mean(1)])
    assert_same(rs.extract(model, inputs, layers="image", pool="flatten"), [image.flatten(1)])


def test_a_target_that_is_always_shorter_does_not_share_the_mask_of_its_source():
    model = made(
        lambda m, input_ids, other: (m.a(input_ids), m.b(other)),
        a=nn.Embedding(16, 4),
        b=nn.Embedding(16, 4, 0),
    )
    lengths = LENGTHS.clamp(max=3)
    other = IDS * (torch.arange(7) < lengths[:, None])
    assert_same(rs.extract(model, {**TEXT, "other": other}, layers="b"), [real_mean(model.b(other), lengths)])


@pytest.mark.parametrize(
    ("forward", "extra"),
    [
        (lambda m, input_ids, extra: m.a(input_ids) + m.b(extra), X),
        (lambda m, input_ids, extra: (m.a(input_ids), m.b(extra)), X * MASK[..., None]),
    ],
)
def test_an_input_that_is_joined_to_the_tokens_or_padded_like_them_shares_their_mask(forward, extra):
    model = made(forward, a=nn.Embedding(16, 4), b=nn.Linear(4, 4))
    features = rs.extract(model, {**TEXT, "extra": extra})
    assert_same(features, [real_mean(model.a(IDS)), real_mean(model.b(extra))])
    assert features.notes == ()


@pytest.mark.parametrize(
    ("forward", "inputs"),
    [
        (lambda m, x, y: m.a(x) + y, {"x": X, "y": X, "x_mask": MASK, "y_mask": TARGET_MASK}),
        (lambda m, x, y: m.a(x) * 2, {"x": X, "y": X, "mask": MASK}),
        (lambda m, x, y: x.view(len(x), 28).view(-1, 7, 4), {"x": X, "y": X, "x_mask": MASK}),
    ],
    ids=["two masks", "no owner", "fixed size"],
)
def test_a_mask_that_may_be_the_wrong_one_is_refused(forward, inputs):
    with pytest.raises(rs.InputError, match="several inputs"):
        rs.extract(made(forward, a=nn.Linear(4, 4)), inputs, layers="output", channel_axes=-1)


def test_learnt_queries_are_all_pooled():
    def forward(m, x, attention_mask):
        return m.cross(X[:1].expand(len(x), -1, -1), x, x, key_padding_mask=~attention_mask)[0]

    model = made(forward, cross=nn.MultiheadAttention(4, 2, batch_first=True))
    assert_same(rs.extract(model, {"x": X, "attention_mask": MASK}, layers="cross"), [model(X, MASK).mean(1)])


def test_a_position_that_the_model_adds_is_no_padding():
    model = made(lambda m, x: m.a(torch.cat([x[:, :1].cos(), x], dim=1)), a=nn.Linear(4, 3))
    inputs = {"x": X, "attention_mask": MASK}
    assert_same(rs.extract(model, inputs, pool="cls"), [model(X)[:, 0]])
    assert_same(rs.extract(model, inputs), [real_mean(model(X), LENGTHS + 1)])


def test_a_loader_does_not_pad_a_second_input_that_has_no_mask():
    def collate(items):
        ids, frames = (pad_sequence(part, batch_first=True) for part in zip(*items, strict=True))
        return {"input_ids": ids, "attention_mask": ids != 0, "frames": frames}

    model = made(lambda m, input_ids, frames: m.a(frames), a=nn.Linear(4, 3))
    # The longest text and the shortest have equally many frames.
    items = list(zip(unpadded(IDS), unpadded(X, TARGET_LENGTHS), strict=True))
    features = rs.extract(model, DataLoader(items, batch_size=3, collate_fn=collate))
    assert_same(features, [real_mean(model.a(X), TARGET_LENGTHS)])


def test_the_types_of_tokens_share_their_mask_and_the_trials_leave_no_hook():
    model, _ = tiny.build("bert")
    inputs = {**TEXT, "token_type_ids": (torch.arange(7) > 1) * MASK.long()}
    features = rs.extract(model, inputs)
    assert not any(module._forward_hooks for module in model.modules())
    states = model(**inputs, output_hidden_states=True).hidden_states
    assert_same(features, [real_mean(state).detach() for state in states])
    assert features.notes == ()
