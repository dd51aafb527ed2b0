import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from extract import tiny
from extract.tiny import TEXTS, assert_same
from hub import need_hub
from safetensors.numpy import load_file, save_file

import repscope as rs


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved("gpt2"), tmp_path / "model")


@pytest.mark.parametrize(
    ("name", "state"),
    [("gpt2", "included"), ("llama", "included"), ("t5", "included"), ("vit", "excluded"), ("bert", "none")],
)
def test_the_provenance_says_whether_the_last_layer_passed_the_final_norm(saved, name, state):
    inputs = tiny.images(2) if name == "vit" else TEXTS
    assert rs.extract(saved(name), inputs).provenance["final_norm"] == state


def test_the_file_holds_ids_and_provenance(saved, tmp_path):
    rs.extract(saved("t5"), TEXTS, ids=range(10, 15), out=tmp_path / "t5.safetensors")
    features = rs.load(tmp_path / "t5.safetensors")
    assert features.ids == ("10", "11", "12", "13", "14")
    expected = {
        "model": saved("t5").name,
        "parameters": tiny.build("t5")[0].encoder.num_parameters(),
        "modality": "text",
        "pool": "mean",
        "untrained": False,
        "revision": None,
    }
    assert expected.items() <= features.provenance.items()
    assert features.provenance["versions"]["transformers"] == transformers.__version__


def test_untrained_weights_are_fresh_repeat_and_follow_the_seed(saved):
    before = torch.get_rng_state()
    options = [{}, {"untrained": True}, {"untrained": True}, {"untrained": True, "seed": 1}]
    trained, fresh, again, other = (rs.extract(saved("gpt2"), TEXTS, **option) for option in options)
    assert torch.equal(torch.get_rng_state(), before)
    assert_same(fresh, again, 0)
    for name in fresh:
        assert not np.allclose(fresh[name], trained[name], atol=1e-3)
        assert not np.allclose(fresh[name], other[name], atol=1e-3)
    assert (fresh.provenance["untrained"], other.provenance["seed"]) == (True, 1)


def test_an_untrained_model_needs_no_weights(folder):
    expected = rs.extract(folder, TEXTS, untrained=True)
    (folder / "model.safetensors").unlink()
    assert_same(rs.extract(folder, TEXTS, untrained=True), expected, 0)


@pytest.mark.parametrize("untrained", [False, True])
def test_a_model_spread_over_the_devices_gives_the_same_features(saved, untrained):
    spread = rs.extract(saved("gpt2"), TEXTS, device="auto", untrained=untrained)
    assert_same(spread, rs.extract(saved("gpt2"), TEXTS, device="cpu", untrained=untrained))


@pytest.mark.parametrize("name", ["clip", "siglip"])
def test_either_tower_is_chosen_by_the_inputs(saved, name):
    model, tokenizer, processor = tiny.build(name)
    pixels = processor(tiny.images(3), return_tensors="pt")
    seen = rs.extract(saved(name), tiny.images(3))
    tower = transformers.CLIPVisionModel if name == "clip" else transformers.SiglipVisionModel
    with torch.no_grad():
        states = tower.from_pretrained(saved(name))(**pixels, output_hidden_states=True).hidden_states
    assert_same(seen, [state[:, 0] if name == "clip" else state.mean(1) for state in states])
    assert seen.provenance["parameters"] == sum(weight.numel() for weight in model.vision_model.parameters())

    # Each as its authors say: SigLIP on text padded to the full length, without a mask.
    tokens = tokenizer(TEXTS, padding="max_length", max_length=12, return_tensors="pt")
    mask = tokens["attention_mask"] if name == "clip" else None
    shared = model.get_text_features(tokens["input_ids"], mask)
    shared = getattr(shared, "pooler_output", shared)  # transformers 4 returns the tensor itself
    projection = "text_projection" if name == "clip" else "text_model.head"
    assert_same(rs.extract(saved(name), TEXTS, layers=projection), [shared])


def test_remote_code_runs_only_when_allowed(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    expected, marker = rs.extract(folder, TEXTS), tmp_path / "ran"
    (folder / "own.py").write_text(
        f"from transformers import GPT2Config, GPT2Model\nopen({str(marker)!r}, 'w').close()\n"
        "class Config(GPT2Config):\n    model_type = 'own'\n"
        "class Model(GPT2Model):\n    config_class = Config\n"
    )
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    for untrained in (False, True):
        with pytest.raises(rs.InputError, match="pass trust_remote_code=True"):
            rs.extract(folder, TEXTS, untrained=untrained)
    assert not marker.exists()
    assert_same(rs.extract(folder, TEXTS, trust_remote_code=True), expected)
    assert marker.exists()


def test_weights_that_the_checkpoint_lacks_are_never_left_random(folder, saved):
    weights = load_file(folder / "model.safetensors")
    del weights["transformer.h.1.mlp.c_fc.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(rs.InputError, match=r"lacks weights.*h\.1\.mlp\.c_fc\.weight"):
        rs.extract(folder, TEXTS)
    for layer in ("pooler", "pooler.activation"):
        with pytest.raises(rs.InputError, match="lacks its weights"):
            rs.extract(saved("bert"), TEXTS, layers=layer)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "config.json").unlink(), "has no config.json"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut"), "Cannot load the model"),
        (lambda folder: [path.unlink() for path in folder.glob("tokenizer*")], "tokenizer"),
        (shutil.rmtree, "There is no folder"),
    ],
)
def test_a_damaged_folder_is_refused(folder, damage, message):
    damage(folder)
    with pytest.raises(rs.InputError, match=message):
        rs.extract(folder, TEXTS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"revision": "step1000"}, "is a folder"),
        ({"device": "cuda:99"}, "torch cannot use here"),
        ({"device": "gpu"}, "torch cannot use here"),
        ({"dtype": "int8"}, "dtype is 'int8'"),
        ({"pool": "men"}, "Did you mean 'mean'"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"frames": 4}, "frames is for video"),
        ({"trust_remote_code": "false"}, "must be True or False"),
        ({"layers": []}, "layers is empty"),
        ({"layers": 3}, "there are 3"),
        ({"layers": "embeding"}, "nearest names are 'embedding'"),
        ({"ids": ["a"]}, "1 entries for 5 rows"),
        ({"out": "features.npy"}, "ends in .safetensors"),
        ({"inputs": []}, "no inputs"),
        ({"inputs": "a cat"}, "Pass a list"),
        ({"inputs": tiny.images(2)}, "takes text, but the inputs are image"),
        ({"model": print}, "must be a Hugging Face name"),
    ],
)
def test_bad_options_are_refused(saved, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.extract(**{"model": saved("gpt2"), "inputs": TEXTS, **options})


def test_inputs_of_another_kind_name_each_reading_that_the_model_takes(saved):
    with pytest.raises(rs.AmbiguousInput) as refusal:
        rs.extract(saved("vit"), TEXTS)
    fixes = [fix.options for fix in refusal.value.readings.values()]
    assert fixes == [{"modality": "image"}, {"modality": "video"}]


@pytest.mark.parametrize("named", [True, False])
def test_a_model_that_does_not_fit_its_device_is_refused(saved, monkeypatch, named):
    model = saved("gpt2") if named else tiny.build("gpt2")[0]

    def fail(*args, **kwargs):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(transformers.PreTrainedModel, "to", fail)
    with pytest.raises(rs.InputError, match=r"cannot be put on cpu \(CUDA out of memory.\). Use dtype"):
        rs.extract(model, TEXTS, device="cpu", dtype="float64")


@pytest.mark.parametrize(
    ("name", "layer", "pool"),
    [
        ("bert classifier", "classifier", None),
        ("gpt2 classifier", "score", "last"),
        ("bart classifier", "classification_head", None),
    ],
)
def test_a_task_head_gives_the_logits(saved, name, layer, pool):
    model, tokenizer = tiny.build(name)
    logits = torch.cat([model(torch.tensor([tokenizer(text)["input_ids"]])).logits for text in TEXTS])
    features = rs.extract(saved(name), TEXTS, layers=["layer1", layer], pool=pool)
    assert_same(features, [rs.extract(saved(name), TEXTS, pool=pool)["layer1"], logits])


def test_the_head_is_loaded_only_when_asked_for_and_leaves_other_names_as_they_are(saved):
    headless = rs.extract(saved("bert"), TEXTS, layers="*.0.output.dense")
    assert headless.provenance["architecture"] == "BertModel"
    both = rs.extract(saved("bert"), TEXTS, layers="encoder.layer.0.output.dense,cls.predictions")
    assert list(both) == [*headless, "cls.predictions"]
    assert_same(headless, [both["encoder.layer.0.output.dense"]])


@pytest.mark.slow
def test_a_hub_model_records_its_commit_and_refuses_an_unknown_revision():
    features = rs.extract(need_hub(), ["A dog runs.", "A puppy is running.", "Taxes rose."], revision="main")
    assert features.provenance["revision"] == "main"
    assert len(bytes.fromhex(features.provenance["commit"])) == 20
    cosines = np.corrcoef(features["layer6"])
    assert cosines[0, 1] > cosines[0, 2] + 0.4
    with pytest.raises(rs.InputError, match="at revision 'no-such-branch'"):
        rs.extract(need_hub(), TEXTS, revision="no-such-branch")


@pytest.mark.slow
def test_dinov2_agrees_with_the_reference_features_to_float16_precision(data):
    coco = data / "coco1000"
    paths = [coco / line.split(",")[1] for line in (coco / "pairs.csv").read_text().splitlines()[1:4]]
    features = rs.extract(need_hub("facebook/dinov2-small"), paths, batch_size=2)
    stored = load_file(coco / "features" / "dinov2-small.safetensors")
    assert len(features) == len(stored)
    for place, layer in enumerate(features.values()):
        np.testing.assert_allclose(layer, stored[f"layer{place}"][:3], rtol=2**-10, atol=1e-4)
