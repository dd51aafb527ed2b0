import re

import numpy as np
import pytest
import torch
from extract import tiny
from extract.tiny import TEXTS, assert_same, one_by_one

import repscope as rs
from repscope._extract import run, spool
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
        ("gpt2", TEXTS, {}, "row 2: it has one token"),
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


def test_the_note_gives_the_share_of_the_variance_that_the_first_token_has():
    model, tokenizer = tiny.build("gpt2")
    model.transformer.wpe.weight[0, 3] += 0.4
    encodings = [tokenizer(text, return_tensors="pt") for text in TEXTS]
    first, others = (
        one_by_one(model, encodings, lambda state, part=part: state[part].sum(dim=0) / len(state))[0]
        .var(0)
        .sum()
        for part in (slice(1), slice(1, None))
    )
    (note,) = rs.extract(model, TEXTS, processor=tokenizer, layers="embedding", batch_size=2).notes
    assert re.search(f"gives {first / (first + others):.0%} of the variance.*length.*skip_first=True", note)


def test_the_note_comes_only_where_the_first_token_is_large_and_moves_the_rows():
    assert extract("gpt2", TEXTS, first=5, pool="word").notes[0].code == "first-token-dominates"
    assert not extract("gpt2", LONGER, first=5, skip_first=True).notes
    assert not extract("gpt2", LONGER, first=5, pool="last").notes
    assert not extract("gpt2", ["a cat", "a dog", "a mat"], first=5, layers="embedding").notes  # one length
    assert not extract("gpt2", ["cat sat", "dog sat", "mat sat"]).notes  # all that varies, but not large


def test_a_resumed_run_has_the_note_too(tmp_path, monkeypatch):
    out, written, write = tmp_path / "x.safetensors", [], spool.Spool.write

    def write_once_stopping(self, rows, layers):
        written.append(rows)
        if len(written) == 5:
            raise KeyboardInterrupt
        write(self, rows, layers)

    expected = extract("gpt2", TEXTS, first=5).notes
    monkeypatch.setattr(spool.Spool, "write", write_once_stopping)
    with pytest.raises(KeyboardInterrupt):
        extract("gpt2", TEXTS, first=5, out=out, batch_size=1)
    assert extract("gpt2", TEXTS, first=5, out=out).notes == expected != () and len(written) == 6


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
