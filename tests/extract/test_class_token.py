"""Where a class token is, and whether there is one, shows when the model runs."""

from functools import partial

import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import TEXTS, Made, assert_same, noise, one_by_one
from torch import nn

import repscope as rs

X = noise(5, 6, 4)
output = partial(rs.extract, layers="output")


def with_tokens(arrange, **tokens):
    block = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(m, x):
        return m.block(
            torch.cat(arrange(x, *(getattr(m, name).expand(len(x), -1, -1) for name in tokens)), 1)
        )

    return Made(forward, block=block, **{name: nn.Parameter(value) for name, value in tokens.items()}).eval()


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("token", [noise(1, 1, 4), torch.zeros(1, 1, 4)], ids=["trained", "zeros"])
@pytest.mark.parametrize("place", [0, 3, 6])
def test_a_class_token_is_found_in_any_place_under_any_name(place, token, batch_size):
    model = with_tokens(lambda x, added: [x[:, :place], added, x[:, place:]], summary=token)
    assert_same(output(model, X, batch_size=batch_size), [model(X)[:, place]])
    others = (model(X).sum(1) - model(X)[:, place]) / 6
    assert_same(output(model, X, pool="mean", skip_first=True, batch_size=batch_size), [others])


def test_a_last_class_token_is_found_in_items_of_any_length():
    model, items = with_tokens(lambda x, added: [x, added], summary=noise(1, 1, 4)), [X[0], X[1, :3]]
    assert_same(output(model, items), [torch.cat([model(item[None])[:, -1] for item in items])])


def test_registers_padding_and_a_mere_name_are_no_class_token():
    registers = with_tokens(lambda x, added: [added, x], reg_token=noise(1, 1, 4))
    padding = with_tokens(lambda x: [torch.zeros_like(x[:, :1]), x])
    named = with_tokens(lambda x, added: [x + added], cls_token=noise(1, 1, 4))
    for model in (registers, padding, named):
        assert_same(output(model, X), [model(X).mean(1)])


def from_images(model, rule, **options):
    images, processor = tiny.images(3), tiny.pictures()
    encodings = [processor(image, return_tensors="pt") for image in images]
    expected = one_by_one(model.eval().requires_grad_(False), encodings, rule)
    return rs.extract(model, images, processor=processor, **options), expected


def test_only_the_stages_that_have_a_class_token_give_it():
    config = tf.PvtConfig(
        image_size=16, num_encoder_blocks=2, hidden_sizes=[8, 12], depths=[1, 1], num_attention_heads=[1, 1],
        sequence_reduction_ratios=[1, 1],
    )  # fmt: skip
    features, expected = from_images(tf.PvtModel(config), lambda s: s[0] if len(s) == 5 else s.mean(0))
    assert_same(features, expected[:2])


def test_a_class_token_of_the_head_alone_leaves_the_layers_averaged():
    model = tf.Aimv2VisionModel(tf.Aimv2VisionConfig(**tiny.VISION, use_head=True))
    assert_same(*from_images(model, lambda state: state.mean(0)))
    with pytest.raises(rs.InputError, match="no class token"):
        from_images(model, lambda state: state[0], pool="cls")


def test_the_mean_of_the_patches_holds_no_register():
    model = tf.Dinov2WithRegistersModel(tf.Dinov2WithRegistersConfig(**tiny.VISION, num_register_tokens=2))
    assert_same(*from_images(model, lambda state: state[0]))
    assert_same(*from_images(model, lambda state: state[3:].mean(0), pool="mean", skip_first=True))


def test_an_input_that_is_as_long_as_the_sequence_does_not_hide_its_class_token():
    model = tf.ASTModel(tf.ASTConfig(**tiny.BODY, max_length=50)).eval().requires_grad_(False)
    frames = noise(2, 50, 128)
    states = model(frames, output_hidden_states=True).hidden_states
    assert states[0].shape[1] == 50
    assert_same(rs.extract(model, frames), [state[:, 0] for state in states])


def test_a_part_that_is_called_the_base_but_takes_no_images_is_not_run_in_place_of_the_model():
    assert_same(*from_images(tf.DINOv3ViTModel(tf.DINOv3ViTConfig(**tiny.VISION)), lambda state: state[0]))


def test_a_tokenizer_may_put_its_class_token_last():
    model, tokenizer = tiny.build("bert")
    tokenizer.cls_token = "[SEP]"
    encodings = [{"input_ids": torch.tensor([tokenizer(text)["input_ids"]])} for text in TEXTS]
    expected = one_by_one(model, encodings, lambda state: state[-1])
    assert_same(rs.extract(model, TEXTS, processor=tokenizer, pool="cls"), expected)
