import json
import sys

import numpy as np
import peft
import pytest
import torch
import transformers as tf
from extract import tiny
from extract.tiny import TEXTS, assert_same, one_by_one

import repscope as rs

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def lora(saved, name="gpt2", kind=tf.GPT2LMHeadModel, task="CAUSAL_LM"):
    targets = {"gpt2": ["c_attn"], "bert": ["query"], "t5": ["q"]}[name]
    config = peft.LoraConfig(r=2, target_modules=targets, init_lora_weights=False, task_type=task)
    return peft.get_peft_model(kind.from_pretrained(saved(name)), config).eval()


def expected(model, class_token=False):
    tokenizer = tiny.tokenizer(class_token)
    encodings = [{"input_ids": torch.tensor([tokenizer(text)["input_ids"]])} for text in TEXTS]
    with torch.no_grad():
        return one_by_one(model, encodings, lambda state: state.mean(0))


@pytest.mark.parametrize(
    ("kind", "task"),
    [(tf.GPT2LMHeadModel, "CAUSAL_LM"), (tf.GPT2LMHeadModel, None), (tf.GPT2Model, "FEATURE_EXTRACTION")],
)
def test_an_adapter_is_applied_as_an_object_and_from_its_folder(saved, tmp_path, kind, task):
    model = lora(saved, kind=kind, task=task)
    model.save_pretrained(tmp_path)
    base = rs.extract(saved("gpt2"), TEXTS)
    for source in (model, torch.nn.DataParallel(model), tmp_path):
        features = rs.extract(source, TEXTS)
        assert list(features) == list(base)
        assert_same(features, expected(model))
        assert (features.provenance["adapter"], features.notes) == ("LORA", ())
    assert features.provenance["base_model"] == saved("gpt2").name
    assert np.abs(features["layer2"] - base["layer2"]).max() > 0.01
    with model.disable_adapter():
        assert_same(rs.extract(model, TEXTS), base)


def test_the_encoder_of_an_adapted_model_runs(saved):
    model = lora(saved, "t5", tf.T5ForConditionalGeneration, "SEQ_2_SEQ_LM")
    assert_same(rs.extract(model, TEXTS), expected(model.get_base_model().encoder))


def test_modules_go_by_their_names_in_the_wrapper_or_in_the_transformer(saved):
    model, long = lora(saved), "base_model.model.transformer.h.0"
    for name in (long, "transformer.h.0", "h.0"):
        assert_same(rs.extract(model, TEXTS, layers=name), expected(model)[1:2])
    assert_same(rs.extract(model.get_base_model(), TEXTS, layers="h.0"), expected(model)[1:2])
    ids = torch.tensor([[4, 5, 6], [7, 8, 9]])
    output = model(ids, output_hidden_states=True)
    wanted = [output.hidden_states[1].mean(1).detach(), output.logits.mean(1).detach()]
    assert_same(rs.extract(model, {"input_ids": ids}, layers=[long, "output"]), wanted)


def test_an_adapter_brings_its_own_head_and_added_tokens(saved, tmp_path):
    base = tf.RobertaForSequenceClassification.from_pretrained(saved("roberta"), num_labels=5)
    base.resize_token_embeddings(20, mean_resizing=False)
    model = peft.get_peft_model(
        base, peft.LoraConfig(r=2, init_lora_weights=False, task_type="SEQ_CLS")
    ).eval()
    model.save_pretrained(tmp_path, save_embedding_layers=True)
    ids = torch.tensor([[2, 19, 6], [2, 8, 17]])
    assert_same(rs.extract(tmp_path, ids, layers="classifier"), [model(ids).logits.detach()])


def test_a_head_on_a_pooler_that_no_file_holds_is_refused(saved, tmp_path):
    model = lora(saved, "bert", tf.BertForSequenceClassification, "SEQ_CLS")
    model.save_pretrained(tmp_path)
    assert_same(rs.extract(tmp_path, TEXTS), expected(model, class_token=True))
    with pytest.raises(rs.InputError, match=r"lacks weights.*pooler"):
        rs.extract(tmp_path, TEXTS, layers="classifier")


def test_an_adapter_of_two_towers_equals_its_merged_weights(saved, tmp_path):
    config = peft.LoraConfig(r=2, target_modules=["v_proj"], init_lora_weights=False)
    model = peft.get_peft_model(tf.CLIPModel.from_pretrained(saved("clip")), config)
    model.save_pretrained(tmp_path)
    assert_same(rs.extract(tmp_path, tiny.images(3)), rs.extract(model.merge_and_unload(), tiny.images(3)))


def test_an_untrained_control_has_nothing_of_the_base_or_the_adapter(saved, tmp_path):
    one, other = lora(saved), lora(saved)
    for weight in other.parameters():
        weight.data += 1
    one.save_pretrained(tmp_path)
    fresh = rs.extract(one, TEXTS, untrained=True)
    assert_same(rs.extract(other, TEXTS, untrained=True), fresh, 0)
    assert_same(rs.extract(tmp_path, TEXTS, untrained=True), fresh)
    assert not np.allclose(fresh["embedding"], expected(one)[0], atol=1e-3)


@pytest.mark.parametrize("kind", [peft.PromptTuningConfig, peft.PrefixTuningConfig])
def test_a_learnt_prompt_is_applied(saved, kind):
    config = kind(task_type="CAUSAL_LM", num_virtual_tokens=2)
    model = peft.get_peft_model(tf.GPT2LMHeadModel.from_pretrained(saved("gpt2")), config).eval()
    features = rs.extract(model, TEXTS, skip_first=False)
    assert_same(features, expected(model))
    assert any("2 virtual tokens" in note for note in features.notes) == (kind is peft.PromptTuningConfig)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"task_type": "FEATURE_EXTRACTION", "auto_mapping": {"base_model_class": "GPT2Model"}},
            "does not fit",
        ),
        ({"target_modules": ["c_attn", "c_fc"]}, "does not fit"),
        ({"base_model_name_or_path": "./gone"}, "needs its base model. There is no folder"),
        ({"base_model_name_or_path": None}, "needs its base model"),
    ],
)
def test_an_adapter_that_would_not_be_applied_is_refused(saved, tmp_path, change, message):
    lora(saved).save_pretrained(tmp_path)
    path = tmp_path / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(rs.InputError, match=message):
        rs.extract(tmp_path, TEXTS)


def test_an_adapter_beside_a_whole_model_may_be_merged_into_it_and_is_refused(saved, tmp_path):
    lora(saved).save_pretrained(tiny.save("gpt2", tmp_path))
    with pytest.raises(rs.InputError, match="may be merged"):
        rs.extract(tmp_path, TEXTS)


def test_without_peft_it_says_what_to_install(saved, tmp_path, monkeypatch):
    lora(saved).save_pretrained(tmp_path)
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(rs.InputError, match="pip install --upgrade peft"):
        rs.extract(tmp_path, TEXTS)
