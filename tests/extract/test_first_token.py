import numpy as np
import pytest
import torch
from extract import tiny
from extract.tiny import TEXTS, assert_same, one_by_one

import repscope as rs
from repscope._extract import run
from repscope.study._run import run as run_study

pytestmark = pytest.mark.filterwarnings("ignore::repscope.DataWarning")

LONGER = [text for text in TEXTS if " " in text]


def extract(name, texts, first=0.0, **options):
    """`first` is added to the embedding of the first position."""
    model, processor = tiny.build(name)
    if first:
        model.transformer.wpe.weight[0, 3] += first
    return rs.extract(model, texts, processor=processor, **options)


@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_the_mean_is_of_all_tokens_but_the_first(name):
    model, tokenizer = tiny.build(name)
    encodings = [tokenizer(text, return_tensors="pt") for text in LONGER]
    features = extract(name, LONGER, skip_first=True)
    assert_same(features, one_by_one(model, encodings, lambda state: state[1:].mean(dim=0)))
    assert features.provenance["skip_first"] is True


def test_of_an_image_it_is_the_mean_of_the_patches():
    model, processor = tiny.build("vit")
    encodings = [processor(image, return_tensors="pt") for image in tiny.images(2)]
    expected = one_by_one(model, encodings, lambda state: state[1:].mean(dim=0))
    assert_same(extract("vit", tiny.images(2), pool="mean", skip_first=True), expected)


def test_of_tensors_it_is_the_first_position():
    class Masked(torch.nn.Module):
        def forward(self, x, attention_mask):
            return x

    x, mask = tiny.noise(2, 4, 3), torch.tensor([[1, 1, 1, 1], [1, 1, 1, 0]])
    found = rs.extract(Masked(), {"x": x, "attention_mask": mask}, channel_axes=-1, skip_first=True)
    assert_same(found, [torch.stack([x[0, 1:].mean(dim=0), x[1, 1:3].mean(dim=0)])])
    with pytest.raises(rs.InputError, match="one position for row 0"):
        rs.extract(torch.nn.Linear(3, 3), x[:, :1], channel_axes=-1, skip_first=True)


@pytest.mark.parametrize(
    ("name", "inputs", "options", "message"),
    [
        ("gpt2", TEXTS, {}, "one position for row 2"),
        ("gpt2", LONGER, {"pool": "last"}, "but pool is 'last'"),
        ("gpt2", LONGER, {"skip_first": "false"}, "must be True or False"),
        ("roberta", LONGER, {"layers": "pooler"}, "no effect on 'pooler'"),
        ("vit", tiny.images(2), {}, "the class token is taken"),
        ("resnet", tiny.images(2), {}, "no first token"),
    ],
)
def test_where_it_cannot_act_it_is_refused(name, inputs, options, message):
    with pytest.raises(rs.InputError, match=message):
        extract(name, inputs, **{"skip_first": True, **options})


def with_start(name, **tokens):
    """A model, and a tokenizer that names a start token but does not add it, as GPT-2's."""
    model, tokenizer = tiny.build(name)
    tokenizer.add_special_tokens(tokens or {"bos_token": "[CLS]"})
    return model.float(), tokenizer


def after_start(model, tokenizer, texts, rule, start=2):
    encodings = [{"input_ids": torch.tensor([[start, *tokenizer(text)["input_ids"]]])} for text in texts]
    return one_by_one(model, encodings, rule)


def others(state):
    return state[1:].mean(0)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
@pytest.mark.parametrize(
    ("tokens", "start"),
    [
        ({"bos_token": "[CLS]"}, 2),
        ({"eos_token": "[SEP]", "pad_token": "[CLS]"}, 2),
        ({"eos_token": "[SEP]"}, 3),
    ],
)
def test_a_causal_model_reads_its_start_token_first_and_the_mean_leaves_it_out(name, tokens, start):
    model, tokenizer = with_start(name, **tokens)
    features = rs.extract(model, TEXTS, processor=tokenizer)
    assert_same(features, after_start(model, tokenizer, TEXTS, others, start))
    assert features.provenance["start_token"] == tokenizer.convert_ids_to_tokens(start)
    assert (features.provenance["skip_first"], features.notes) == (True, ())


@pytest.mark.parametrize(("choice", "rule"), [(False, lambda state: state.mean(0)), (True, others)])
def test_an_explicit_choice_adds_no_token(choice, rule):
    model, tokenizer = with_start("gpt2")
    expected = one_by_one(model, [tokenizer(text, return_tensors="pt") for text in LONGER], rule)
    assert_same(rs.extract(model, LONGER, processor=tokenizer, skip_first=choice), expected)


def test_a_start_token_is_never_doubled_and_counts_towards_the_limit():
    model, tokenizer = with_start("gpt2")
    expected = after_start(model, tokenizer, ["a cat", "a cat"], others)
    assert_same(rs.extract(model, ["[CLS] a cat", "a cat sat"], processor=tokenizer, max_length=3), expected)
    adding = tiny.tokenizer(class_token=True)
    expected = one_by_one(model, [{"input_ids": torch.tensor([adding("mat")["input_ids"]])}], others)
    assert_same(rs.extract(model, ["mat"], processor=adding), expected)
    with pytest.raises(rs.InputError, match="no room"):
        rs.extract(model, TEXTS, processor=tokenizer, max_length=1)


def test_an_encoder_gets_no_start_token():
    model, tokenizer = with_start("t5 encoder")
    assert_same(rs.extract(model, TEXTS, processor=tokenizer), extract("t5 encoder", TEXTS, skip_first=False))


def test_no_word_and_no_last_token_stands_in_the_first_position():
    model, tokenizer = with_start("gpt2")
    words = rs.extract(model, ["a red cat"], processor=tokenizer, pool="word")
    assert_same(words, [layer[0] for layer in after_start(model, tokenizer, ["a red cat"], lambda s: s[1:])])
    encodings = [{"input_ids": torch.tensor([tokens])} for tokens in ([2, 6], [4, 6])]
    last = rs.extract(model, ["cat", "a cat"], processor=tokenizer, pool="last")
    assert_same(last, one_by_one(model, encodings, lambda state: state[-1]))


def test_without_a_start_token_the_first_is_left_out_where_it_is_huge():
    assert_same(extract("gpt2", LONGER, first=5), extract("gpt2", LONGER, first=5, skip_first=True))
    assert_same(extract("gpt2", LONGER), extract("gpt2", LONGER, skip_first=False))
    with pytest.raises(rs.AmbiguousInput, match="no start token"):
        extract("gpt2", LONGER, first=5, pool="word")
    model, ids = tiny.build("gpt2")[0].transformer, torch.arange(4, 16).reshape(3, 4)
    model.wpe.weight[0, 3] += 5
    expected = [model(ids).last_hidden_state[:, 1:].mean(1)]
    assert_same(rs.extract(model, ids, layers=-1), expected)
    own = tiny.Made(lambda m, x: m.inner(x), inner=model)
    found = rs.extract(own, ids, layers="inner.h.0,output")
    np.testing.assert_allclose(found["output"], expected[0], atol=1e-5)


def test_the_command_keeps_the_first_token_when_told_to(cli, tmp_path):
    for part in with_start("gpt2"):
        part.save_pretrained(tmp_path / "model")
    (tmp_path / "t.csv").write_text("\n".join(["text", *TEXTS]))
    command = [
        "extract",
        tmp_path / "model",
        tmp_path / "t.csv",
        "--column",
        "text",
        "-o",
        tmp_path / "x.safetensors",
    ]
    for flags, choice in (([], None), (["--no-skip-first"], False)):
        assert cli(*command, *flags).code == 0
        assert_same(rs.load(command[-1]), rs.extract(command[1], TEXTS, skip_first=choice))


def test_a_run_resumes_only_under_the_same_choice(tmp_path, monkeypatch):
    keys, key = [], run._key
    monkeypatch.setattr(run, "_key", lambda *parts: keys.append(key(*parts)) or keys[-1])
    extract("gpt2", LONGER, out=tmp_path / "x.safetensors", skip_first=True)
    assert "skip_first" not in extract("gpt2", LONGER, out=tmp_path / "x.safetensors").provenance
    assert keys[0] != keys[1]


def test_a_study_file_takes_both_options(saved, tmp_path):
    texts = [" ".join(np.random.default_rng(seed).choice(tiny.WORDS, 4)) for seed in range(6)]
    (tmp_path / "t.csv").write_text("id,text\n" + "".join(f"s{n},{text}\n" for n, text in enumerate(texts)))
    study = {"table": tmp_path / "t.csv", "column": "text", "metrics": ["cka"], "shuffle": "between"}
    study["left"] = {
        "gpt2": {"model": saved("gpt2"), "pool": "word", "skip_first": True},
        "bert": {"model": saved("bert"), "pool": "word"},
    }
    (result,) = run_study(study, tmp_path / "out").study.results.values()
    assert result.n == 18 and "between 6 groups" in result.settings["design"]
