import json
import sys

import numpy as np
import pytest
import torch
from extract import tiny
from extract.tiny import TEXTS, assert_same, noise
from hub import need_hub
from safetensors.torch import save_file
from torch import nn

import repscope as rs

library = pytest.importorskip("sentence_transformers", "6.3")

LAYER = "sentence_embedding"


def write(folder, steps, transformer=None, whole=None, within=""):
    """A folder as sentence-transformers writes it. `steps` has the settings of each by its class."""
    tiny.save("roberta", folder / within)
    modules = [{"name": "0", "path": within, "type": "sentence_transformers.models.Transformer"}]
    for kind, config in steps.items():
        modules.append({"name": kind, "path": kind, "type": f"sentence_transformers.models.{kind}"})
        (folder / kind).mkdir()
        config = {"word_embedding_dimension": 16, **config} if kind == "Pooling" else config
        (folder / kind / "config.json").write_text(json.dumps(config))
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / within / "sentence_bert_config.json").write_text(
        json.dumps(transformer or {"max_seq_length": 10})
    )
    (folder / "config_sentence_transformers.json").write_text(json.dumps(whole or {}))
    return folder


def pooled(rule, texts=TEXTS, **options):
    model, tokenizer = tiny.build("roberta")
    tokens = [torch.tensor([tokenizer(text, **options)["input_ids"]]) for text in texts]
    return torch.stack([rule(model(ids).last_hidden_state[0]) for ids in tokens])


def by_position(state):
    return torch.tensor(np.average(state, axis=0, weights=np.arange(1, len(state) + 1)))


@pytest.mark.parametrize(
    ("config", "rule"),
    [
        ({"pooling_mode": "mean"}, lambda state: state.mean(0)),
        ({"pooling_mode": "weightedmean"}, by_position),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda state: state.sum(0) / len(state) ** 0.5),
        ({"pooling_mode": ["lasttoken", "cls"]}, lambda state: torch.cat([state[-1], state[0]])),
        (
            {
                "pooling_mode_max_tokens": True,
                "pooling_mode_cls_token": True,
                "pooling_mode_mean_tokens": False,
            },
            lambda state: torch.cat([state[0], state.amax(0)]),
        ),
    ],
)
def test_the_embedding_is_pooled_as_the_model_declares(tmp_path, config, rule):
    features = rs.extract(write(tmp_path, {"Pooling": config}), TEXTS, layers=LAYER)
    assert_same(features, [pooled(rule)])
    assert features.notes == ()


def test_the_embedding_passes_every_step_and_is_a_layer_only_when_asked_for(tmp_path):
    dense = {"in_features": 16, "out_features": 5, "activation_function": "torch.nn.modules.activation.Tanh"}
    write(tmp_path, {"Pooling": {}, "Dense": dense, "Normalize": {}}, within="0_Transformer")
    weight, bias = noise(5, 16) / 4, noise(5)
    save_file({"linear.weight": weight, "linear.bias": bias}, tmp_path / "Dense" / "model.safetensors")
    vectors = (pooled(lambda state: state.mean(0)) @ weight.T + bias).tanh()
    assert_same(rs.extract(tmp_path, TEXTS, layers=LAYER), [vectors / vectors.norm(dim=1, keepdim=True)])
    assert list(rs.extract(tmp_path, TEXTS)) == ["embedding", "layer1", "layer2"]

    fresh = rs.extract(tmp_path, TEXTS, layers=LAYER, untrained=True)
    save_file({"linear.weight": -weight, "linear.bias": bias}, tmp_path / "Dense" / "model.safetensors")
    assert_same(rs.extract(tmp_path, TEXTS, layers=LAYER, untrained=True), fresh, 0)


def test_texts_are_cut_lowered_and_prompted_as_the_model_declares(tmp_path):
    whole = {"prompts": {"query": "the "}, "default_prompt_name": "query"}
    write(
        tmp_path, {"Pooling": {"include_prompt": False}}, {"max_seq_length": 6, "do_lower_case": True}, whole
    )
    features = rs.extract(tmp_path, [text.upper() for text in TEXTS], layers=["layer2", LAYER])
    options = dict(texts=[f"the {text}" for text in TEXTS], max_length=6, truncation=True)
    assert_same(
        features, [pooled(lambda s: s.mean(0), **options), pooled(lambda s: s[2:].mean(0), **options)]
    )
    assert "default prompt, 'the '" in features.notes[0]
    assert rs.extract(tmp_path, TEXTS, max_length=9).provenance["max_length"] == 9


def test_hidden_states_need_no_library_and_the_embedding_says_what_to_install(tmp_path, monkeypatch):
    write(tmp_path, {"Pooling": {}})
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert_same(rs.extract(tmp_path, TEXTS, layers=-1), [pooled(lambda state: state.mean(0))])
    with pytest.raises(rs.InputError, match="pip install --upgrade sentence_transformers"):
        rs.extract(tmp_path, TEXTS, layers=LAYER)


def test_a_class_that_a_folder_names_is_not_imported_without_trust(tmp_path):
    modules = write(tmp_path, {"Pooling": {}}) / "modules.json"
    modules.write_text(modules.read_text().replace("sentence_transformers.models.Pooling", "own.Pooling"))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(rs.InputError, match="trust_remote_code=True"):
        rs.extract(tmp_path, TEXTS, layers=LAYER)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("way", ["plain", "template", "cut"])
def test_a_folder_and_an_object_give_what_encode_gives(tmp_path, way):
    text = {"method": "forward", "method_output_name": "last_hidden_state"}
    settings = {
        "plain": {},
        "template": {
            "modality_config": {"text": text, "message": {**text, "format": "flat"}},
            "module_output_name": "token_embeddings",
        },
        "cut": {"processing_kwargs": {"text": {"max_length": 4}}},
    }[way]
    write(tmp_path, {"Pooling": {"pooling_mode": "mean"}}, {"max_seq_length": 10, **settings})
    tokenizer = tiny.tokenizer(class_token=True)
    tokenizer.chat_template = "[CLS] old {{ messages[0].content }} [SEP]"
    tokenizer.save_pretrained(tmp_path)
    model = library.SentenceTransformer(str(tmp_path), device="cpu")
    expected = model.encode(TEXTS)
    for source in (tmp_path, model):
        assert_same(rs.extract(source, TEXTS, layers=-1), [expected])
        assert_same(rs.extract(source, TEXTS, layers=[-1, LAYER], batch_size=2), [expected, expected])
    fresh = rs.extract(model, TEXTS, layers=[-1, LAYER], untrained=True, dtype="float64")
    assert_same(fresh, [rs.extract(tmp_path, TEXTS, layers=-1, untrained=True)["layer2"]] * 2)
    np.testing.assert_array_equal(model.encode(TEXTS), expected)


@pytest.mark.slow
def test_minilm_is_cut_at_256_tokens_and_normalised():
    features = rs.extract(need_hub(), ["A dog runs.", "word " * 300], layers=["layer6", LAYER])
    assert "truncated to 256 tokens" in features.notes[0]
    assert_same(features, [features["layer6"], nn.functional.normalize(torch.tensor(features["layer6"]))])
