import json
import os

import numpy as np
import pandas as pd
import pytest
from studies import write_toml

import repscope as rs
from repscope.study._run import run
from repscope.study._sources import _extracted_file
from repscope.study._store import StudyStore

pytest.importorskip("transformers")


def test_a_study_extracts_once_and_again_when_its_inputs_change(tmp_path):
    from extract import tiny

    rng, news = np.random.default_rng(0), []
    texts, images = [" ".join(rng.choice(tiny.WORDS, 5)) for _ in range(16)], tiny.images(17)
    for place in range(16):
        images[place].save(tmp_path / f"{place}.png")
    items = pd.DataFrame({"text": texts, "image": [f"{place}.png" for place in range(16)]})
    items.insert(0, "id", [f"item{place}" for place in range(16)])
    items.to_csv(tmp_path / "items.csv", index=False)
    gpt2, vit = (tiny.save(name, tmp_path / name) for name in ("gpt2", "vit"))
    study = {"metrics": ["cka"], "table": "items.csv", "column": "text"}
    study["left"] = {"gpt2": {"model": "gpt2"}, "fresh": {"model": "gpt2", "untrained": True}}
    study["right"] = {"vit": {"model": "vit", "column": "image"}}
    file = write_toml(study, tmp_path / "study.toml")

    def extracted():
        news.clear()
        return run(file, tmp_path / "out", tell=news.append), [line.split()[1] for line in news]

    outcome, names = extracted()
    direct = rs.extract(str(gpt2), texts), rs.extract(str(vit), images[:16])
    trained, control = outcome.study.results.values()
    assert names == ["gpt2", "fresh", "vit"]
    assert trained.raw == pytest.approx(rs.compare(*direct, "cka").raw, rel=1e-5) != control.raw
    assert [model.untrained for model in outcome.study.models] == [False, True, False]
    assert outcome.study.models[0].numbers == {"size": direct[0].provenance["parameters"]}

    assert extracted()[1] == []
    images[16].save(tmp_path / "3.png")
    assert extracted()[1] == ["vit"]
    items.assign(text=texts[::-1]).to_csv(tmp_path / "items.csv", index=False)
    assert extracted()[1] == ["gpt2", "fresh"]


@pytest.mark.parametrize("adapter", [None, "folder", "hub"])
@pytest.mark.parametrize("base", ["folder", "hub"])
def test_features_are_known_by_the_weights_that_a_name_has_now(tmp_path, monkeypatch, base, adapter):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def publish(name, where, file, content, version):
        folder = tmp_path / name
        if where == "hub":
            repository, commit = tmp_path / "cache" / f"models--org--{name}", str(version) * 40
            (repository / "refs").mkdir(parents=True, exist_ok=True)
            (repository / "refs" / "main").write_text(commit)
            folder = repository / "snapshots" / commit
        folder.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(json.dumps(content))
        os.utime(folder / file, (version, version))
        return f"org/{name}" if where == "hub" else str(folder)

    model = publish("base", base, "config.json", {}, 1)
    if adapter:
        model = publish("tuned", adapter, "adapter_config.json", {"base_model_name_or_path": model}, 1)
    (tmp_path / "items.csv").write_text("text\none\ntwo\n")
    given = {"model": model, "table": tmp_path / "items.csv", "column": "text"}, StudyStore(tmp_path / "out")
    before = _extracted_file(*given)
    assert _extracted_file(*given) == before
    publish("base", base, "config.json", {}, 2)
    assert _extracted_file(*given) != before
