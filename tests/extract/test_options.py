"""An option changes only what it names, and no work is done that no layer needs."""

import numpy as np
import peft
import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import TEXTS, Made, assert_same, noise
from torch import nn

import repscope as rs
from repscope._extract.models import pretrained
from repscope._extract.settings import Settings


@pytest.mark.parametrize("name", ["gpt2", "bert", "vit", "resnet"])
def test_with_a_batch_of_one_no_pass_holds_two_items(name):
    model, processor = tiny.build(name)
    inputs, sizes = TEXTS if name in ("gpt2", "bert") else tiny.images(3), set()
    expected = rs.extract(model, inputs, processor=processor)
    first = next(part for part in model.modules() if isinstance(part, nn.Embedding | nn.Conv2d))
    first.register_forward_hook(lambda _, given, __: sizes.add(len(given[0])))
    assert_same(rs.extract(model, inputs, processor=processor, batch_size=1), expected)
    assert sizes == {1}


def test_a_batch_of_one_reads_a_squeezed_output_and_refuses_items_as_steps():
    model, x = Made(lambda m, x: m.a(x).squeeze(), a=nn.Linear(4, 3)), noise(5, 4)
    assert_same(rs.extract(model, x, layers="output", batch_size=1), [model(x)])
    with pytest.raises(rs.InputError, match="batch_first=False"):
        rs.extract(nn.LSTM(4, 3), noise(3, 5, 4), batch_size=1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("adapted", [False, True])
def test_logits_are_computed_only_when_they_are_read(adapted):
    (model, tokenizer), positions = tiny.build("gpt2"), [0]
    model.lm_head.register_forward_hook(lambda _, __, logits: positions.append(logits.shape[1]))
    expected = model(**tokenizer(TEXTS[1], return_tensors="pt")).logits.mean(1)
    if adapted:
        model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["c_attn"], task_type="CAUSAL_LM"))
    del positions[1:]
    rs.extract(model, TEXTS, processor=tokenizer, layers="layer*,h.0.mlp")
    assert max(positions) == adapted
    assert_same(rs.extract(model, TEXTS[1:2], processor=tokenizer, layers="lm_head"), [expected])


def test_half_precision_pads_no_text_and_keeps_rotary_frequencies_exact():
    (model, tokenizer), masks, types = tiny.build("llama"), [], set()
    model.register_forward_pre_hook(
        lambda _, __, given: masks.append(given.get("attention_mask")), with_kwargs=True
    )
    model.rotary_emb.register_forward_hook(lambda part, *_: types.add(part.inv_freq.dtype))
    rs.extract(model.float(), [*TEXTS, "a dog"], processor=tokenizer, dtype="bfloat16")
    assert all(mask.all() for mask in masks if mask is not None) and types == {torch.float32}
    assert (2, 2) in [mask.shape for mask in masks if mask is not None]


def test_a_type_keeps_imaginary_parts_and_a_device_keeps_mixed_types():
    model, x = (
        Made(
            lambda m, x: m.b((m.a(x) * m.turn).imag.to(m.b.weight.dtype)),
            a=nn.Linear(4, 4),
            b=nn.Linear(4, 2).double(),
        ),
        noise(5, 4),
    )
    model.register_buffer("turn", torch.tensor([1j]))
    assert_same(rs.extract(model, x, layers="b", dtype="float64"), [model(x)])
    assert rs.extract(model, x, device="cpu", untrained=True)["b"].dtype == np.float64


def test_a_type_does_not_change_the_untrained_weights(saved):
    usual, wide = (rs.extract(saved("gpt2"), TEXTS, untrained=True, dtype=kind) for kind in (None, "float64"))
    assert_same(usual, wide)


def test_an_accelerator_gets_the_type_of_the_checkpoint(monkeypatch):
    monkeypatch.setattr(pretrained, "as_device", torch.device)
    assert pretrained._placement(Settings(device="cuda"))[1] == "auto"
    assert pretrained._placement(Settings(device="cuda", dtype="float32"))[1] == torch.float32


def test_a_refused_device_is_not_offered_again(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(rs.InputError, match="It can use 'cpu'") as refusal:
        rs.extract(nn.Linear(4, 4), noise(3, 4), device="gpu")
    assert "cuda:0" not in str(refusal.value)


def test_a_limit_that_cuts_no_text_changes_nothing(saved):
    assert_same(rs.extract(saved("siglip"), TEXTS, max_length=10), rs.extract(saved("siglip"), TEXTS))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_quantised_weights_are_counted():
    model = Made(lambda m, x: m.b(m.a(x)[0]), a=nn.LSTM(4, 5, batch_first=True), b=nn.Linear(5, 2))
    small = torch.ao.quantization.quantize_dynamic(model, {nn.Linear, nn.LSTM})
    features = rs.extract(small, noise(3, 6, 4), pool="flatten")
    assert features.provenance["parameters"] == 4 * 5 * (4 + 5 + 2) + 2 * (5 + 1)


def test_a_model_with_weights_on_disk_has_an_untrained_control(saved, tmp_path):
    places = {"embed_tokens": "disk", "layers": "cpu", "norm": "cpu", "rotary_emb": "cpu"}
    model = tf.AutoModel.from_pretrained(
        saved("llama"), device_map=places, offload_folder=tmp_path, dtype="float32"
    )
    assert_same(rs.extract(model, TEXTS, untrained=True), rs.extract(saved("llama"), TEXTS, untrained=True))


def test_weights_that_only_the_class_with_a_head_finds_are_loaded_with_it(saved, monkeypatch):
    expected = rs.extract(saved("gpt2"), TEXTS)
    monkeypatch.setattr(tf.GPT2Model, "base_model_prefix", "other")
    features = rs.extract(saved("gpt2"), TEXTS)
    assert_same(features, expected)
    assert features.provenance["architecture"] == "GPT2LMHeadModel"
