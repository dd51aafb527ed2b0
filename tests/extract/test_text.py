import numpy as np
import pandas as pd
import pytest
import torch
from extract import tiny
from extract.tiny import TEXTS, assert_same, one_by_one

import repscope as rs

POOLS = {"mean": lambda state: state.mean(0), "cls": lambda state: state[0], "last": lambda state: state[-1]}


def encode(tokenizer, texts=TEXTS):
    return [{"input_ids": torch.tensor([tokenizer(text)["input_ids"]])} for text in texts]


def reference(name, pool="mean", texts=TEXTS):
    model, tokenizer = tiny.build(name)
    model = model.encoder if "t5" in name else model.float()
    return one_by_one(model, encode(tokenizer, texts), POOLS[pool])


@pytest.mark.parametrize("name", ["gpt2", "llama", "bert", "roberta", "t5", "t5 encoder"])
@pytest.mark.parametrize("batch_size", [1, 2, 16])
def test_each_text_gets_the_features_it_has_alone(saved, name, batch_size):
    features = rs.extract(saved(name), TEXTS, batch_size=batch_size)
    assert list(features) == ["embedding", "layer1", "layer2"]
    assert features.notes == ()  # so it was batched, and did not fall back on one text at a time
    assert_same(features, reference(name))


def test_a_first_hidden_state_that_is_no_embedding_is_not_called_one(saved):
    model, tokenizer = tiny.build("mamba")
    features = rs.extract(saved("mamba"), TEXTS, layers=0)
    blocks = [model.layers[0](model.embeddings(e["input_ids"]))[0].mean(0) for e in encode(tokenizer)]
    assert list(features) == ["layer1"]
    assert list(rs.extract(saved("mamba"), TEXTS)) == ["layer1", "layer2"]  # and its final norm is no block
    assert_same(features, [torch.stack(blocks)])


def test_a_repeated_text_runs_once_so_its_rows_are_equal_to_the_last_bit():
    model, tokenizer = tiny.build("gpt2")
    batches = []
    model.transformer.wte.register_forward_hook(lambda _, __, out: batches.append(len(out)))
    features = rs.extract(model, TEXTS * 20, processor=tokenizer, batch_size=7)
    assert max(batches) == 5
    assert len(np.unique(features["layer2"], axis=0)) == 5
    assert_same(features, [layer.repeat(20, 1) for layer in reference("gpt2")])


def test_the_order_of_texts_does_not_matter(saved):
    assert_same(rs.extract(saved("gpt2"), TEXTS[::-1], batch_size=3), [v.flip(0) for v in reference("gpt2")])


@pytest.mark.parametrize(("name", "pool"), [("gpt2", "last"), ("bert", "cls"), ("bert", "last")])
def test_pooling_picks_a_real_token(saved, name, pool):
    features = rs.extract(saved(name), TEXTS, pool=pool)
    assert_same(features, reference(name, pool))
    assert (features.provenance["pool"], features.notes) == (pool, ())


def test_the_first_word_is_not_taken_for_a_class_token(saved):
    with pytest.raises(rs.InputError, match="has no class token"):
        rs.extract(saved("gpt2"), TEXTS, pool="cls")


def test_texts_of_different_lengths_cannot_be_flattened(saved):
    with pytest.raises(rs.InputError, match=r"128 columns for row 1 and 16 for row 2"):
        rs.extract(saved("gpt2"), TEXTS, pool="flatten")


def test_a_model_that_ignores_the_mask_runs_without_padding(saved):
    features = rs.extract(saved("fnet"), TEXTS)
    assert_same(features, reference("fnet"))
    assert features.notes[0].code == "items-ran-alone"


def test_a_float16_checkpoint_runs_in_float32_unless_asked(saved):
    full, half = rs.extract(saved("llama"), TEXTS), rs.extract(saved("llama"), TEXTS, dtype=torch.bfloat16)
    assert (full.provenance["dtype"], half.provenance["dtype"]) == ("float32", "bfloat16")
    assert 1e-4 < np.abs(full["layer2"] - half["layer2"]).max() < 0.1
    assert rs.extract(saved("llama"), TEXTS, dtype="auto").provenance["dtype"] == "float16"
    assert rs.extract(saved("llama"), TEXTS, dtype="auto", untrained=True).provenance["dtype"] == "float16"


@pytest.mark.parametrize(("name", "limit", "words"), [("gpt2", 12, 12), ("bert", 12, 10), ("roberta", 10, 8)])
def test_long_texts_are_truncated_and_counted(saved, name, limit, words):
    long = tiny.WORDS * 3
    with pytest.warns(rs.DataWarning, match=f"1 of 3 texts were truncated to {limit} tokens"):
        features = rs.extract(saved(name), ["a cat", " ".join(long), " ".join(long[:words])])
    assert_same(features, reference(name, texts=["a cat", *[" ".join(long[:words])] * 2]))


def test_max_length_cuts_sooner_but_never_later(saved):
    features = rs.extract(saved("gpt2"), TEXTS, max_length=2)
    assert_same(features, reference("gpt2", texts=[" ".join(text.split()[:2]) for text in TEXTS]))
    with pytest.raises(rs.InputError, match="max_length is 13, but for this model it must be from 1 to 12"):
        rs.extract(saved("gpt2"), TEXTS, max_length=13)


@pytest.mark.parametrize(
    ("bad", "why"), [("", "empty"), (None, "empty"), (np.nan, "empty"), (" ", "no tokens")]
)
def test_a_missing_text_is_named(saved, bad, why):
    with pytest.raises(rs.InputError, match=rf"row 1 \(id 'b'\): .*{why}"):
        rs.extract(saved("gpt2"), ["a cat", bad, "mat"], ids=["a", "b", "c"])


def test_a_caption_that_ends_like_a_file_name_stays_text(saved):
    assert rs.extract(saved("gpt2"), ["cat.png", "a cat", "a dog"]).provenance["modality"] == "text"


def test_names_of_files_are_texts_only_if_that_is_said(saved):
    with pytest.raises(rs.AmbiguousInput, match="name files") as refusal:
        rs.extract(saved("gpt2"), [__file__], max_length=5)
    (fix,) = refusal.value.readings.values()
    assert rs.extract(saved("gpt2"), [__file__], max_length=5, **fix.options).n == 1


def test_a_series_brings_its_ids(saved):
    assert rs.extract(saved("gpt2"), pd.Series(TEXTS, index=list("vwxyz"))).ids == tuple("vwxyz")


def test_modules_inside_a_transformer_are_pooled_by_the_mask(saved):
    model, tokenizer = tiny.build("gpt2")
    seen = []
    model.transformer.h[1].mlp.register_forward_hook(lambda _, __, out: seen.append(out[0].mean(0)))
    states = one_by_one(model, encode(tokenizer), POOLS["mean"])
    features = rs.extract(saved("gpt2"), TEXTS, layers=["h.1.mlp", "embedding"])
    assert list(features) == ["embedding", "h.1.mlp"]
    assert_same(features, [states[0], torch.stack(seen)])


@pytest.mark.parametrize(
    ("layers", "names"),
    [
        ("layer*", ["layer1", "layer2"]),
        (-1, ["layer2"]),
        ("layer2,h.?.attn", ["layer2", "h.0.attn", "h.1.attn"]),
    ],
)
def test_layers_are_chosen_by_pattern_or_position(saved, layers, names):
    assert list(rs.extract(saved("gpt2"), TEXTS, layers=layers)) == names


def test_a_layer_that_is_shared_by_all_items_is_refused(saved):
    with pytest.raises(rs.InputError, match=r"'wpe' cannot be read.*no axis that counts the items"):
        rs.extract(saved("gpt2"), TEXTS, layers="wpe")


def test_tokenized_input_is_pooled_by_its_mask_and_left_padding_is_refused(saved):
    tokenizer = tiny.tokenizer(class_token=True)
    right = dict(tokenizer(TEXTS, padding=True, return_tensors="pt"))
    assert_same(rs.extract(saved("bert"), {**right, "labels": torch.arange(5)}), reference("bert"))
    with pytest.raises(rs.InputError, match="padded on the left"):
        rs.extract(saved("bert"), tokenizer(TEXTS, padding=True, padding_side="left", return_tensors="pt"))


def chat(text):
    return [{"role": "the", "content": text}, {"role": "a", "content": "dog"}]


def test_messages_go_through_the_chat_template_which_alone_adds_special_tokens():
    model, tokenizer = tiny.build("bert")
    tokenizer.chat_template = "[CLS] {% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}[SEP]"
    features = rs.extract(model, [chat("cat sat"), np.array(chat("mat"))], processor=tokenizer)
    assert_same(features, reference("bert", texts=["the cat sat a dog", "the mat a dog"]))


@pytest.mark.parametrize(
    ("template", "inputs", "message"),
    [
        (None, [chat("cat")], "has no chat template"),
        ("{{ raise_exception('roles must alternate') }}", [chat("cat")], "row 0: .*roles must alternate"),
        ("a", chat("cat"), "one conversation"),
        ("a", [chat("cat"), "a cat"], "row 1: it is not a list of messages"),
    ],
)
def test_messages_that_cannot_be_rendered_are_refused(template, inputs, message):
    model, tokenizer = tiny.build("gpt2")
    tokenizer.chat_template = template
    with pytest.raises(rs.InputError, match=message):
        rs.extract(model, inputs, processor=tokenizer)


def test_a_function_may_turn_messages_into_tensors():
    model, tokenizer = tiny.build("gpt2")

    def first_turn(messages):
        return torch.tensor(tokenizer(messages[0]["content"])["input_ids"])

    assert_same(rs.extract(model, [chat(text) for text in TEXTS], processor=first_turn), reference("gpt2"))


def test_a_loaded_transformer_is_left_as_it_was():
    model, tokenizer = tiny.build("gpt2")
    assert_same(rs.extract(model.train(), TEXTS, processor=tokenizer), reference("gpt2"))
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert (tokenizer.padding_side, tokenizer.pad_token) == ("left", None)
    assert len(model(**encode(tokenizer)[0], output_hidden_states=True).hidden_states) == 3
