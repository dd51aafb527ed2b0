"""Extraction replaces its own earlier output and nothing else, and its file names no private folder."""

import shutil

import peft
import pytest
import torch
import transformers
from extract import tiny
from extract.tiny import TEXTS, assert_same
from safetensors.torch import save_file

import repscope as rs
from repscope._base.files import guarding, write_text
from repscope._extract import spool
from repscope._extract.inputs import items
from repscope._extract.models.repository import Repository
from repscope._extract.settings import Settings
from repscope._extract.table import extract_table


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved("gpt2"), tmp_path / "private" / "mine")


@pytest.fixture(params=["command", "function", "table"])
def extract(request, cli, tmp_path):
    table = tmp_path / "texts.csv"
    table.write_text("\n".join(["text", *TEXTS]))

    def command(model, out):
        result = cli("extract", model, table, "--column", "text", "-o", out)
        if result.code:
            raise rs.InputError(" ".join(result.err.split()))

    return {
        "command": command,
        "function": lambda model, out: rs.extract(model, TEXTS, out=out),
        "table": lambda model, out: extract_table(model, table, "text", out),
    }[request.param]


@pytest.mark.parametrize("where", ["own", "link", "other"])
def test_weights_are_refused_as_the_output_before_the_model_loads(
    extract, folder, tmp_path, monkeypatch, where
):
    out = folder / "model.safetensors" if where == "own" else tmp_path / "x.safetensors"
    if where == "link":
        out.symlink_to(folder / "model.safetensors")
    elif where == "other":
        save_file({"weight": torch.ones(3, 2)}, out)
    before = out.read_bytes()
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lambda *_, **__: pytest.fail("it loaded"))
    with pytest.raises(rs.InputError, match="would replace"):
        extract(folder, out)
    assert out.read_bytes() == before


def test_a_rerun_into_the_models_folder_replaces_only_its_earlier_file(extract, folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for _ in range(2):
        extract(folder, folder / "x.safetensors")
    assert_same(rs.load(folder / "x.safetensors"), rs.extract(folder, TEXTS))
    assert {path: path.read_bytes() for path in folder.iterdir() if path.stem != "x"} == before


def test_the_models_folder_is_an_input_of_the_job_around(folder):
    with guarding():
        rs.extract(folder, TEXTS)
        with pytest.raises(rs.InputError, match="input folder"):
            write_text(folder / "config.json", "")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapters_base_is_an_input_too_and_is_stored_by_its_name(folder, tmp_path):
    config, out = peft.LoraConfig(r=2, target_modules=["c_attn"]), tmp_path / "x.safetensors"
    peft.get_peft_model(transformers.AutoModel.from_pretrained(folder), config).save_pretrained(
        tmp_path / "lora"
    )
    with guarding():
        assert rs.extract(tmp_path / "lora", TEXTS, out=out).provenance["base_model"] == "mine"
        with pytest.raises(rs.InputError, match="input folder"):
            write_text(folder / "config.json", "")
    assert b"private" not in out.read_bytes()


def test_what_a_hub_snapshot_links_to_is_an_input(tmp_path, monkeypatch):
    blob, link = tmp_path / "blob", tmp_path / "snapshot" / "config.json"
    blob.write_text("{}")
    link.parent.mkdir()
    link.symlink_to(blob)
    monkeypatch.setattr(transformers.utils, "cached_file", lambda *_, **__: str(link))
    with guarding():
        Repository("owner/model", None, Settings()).file("config.json")
        with pytest.raises(rs.InputError, match="would replace the input"):
            write_text(blob, "")


@pytest.mark.parametrize("name", ["rows", "state.json"])
def test_a_strangers_file_under_a_name_of_the_spool_is_kept(tmp_path, name):
    stranger = tmp_path / "x.safetensors.partial" / name
    stranger.parent.mkdir()
    stranger.write_text('{"mine": 1}')
    with pytest.raises(rs.InputError, match="did not write"):
        rs.extract(torch.nn.Identity(), tiny.noise(3, 2), out=tmp_path / "x.safetensors")
    assert stranger.read_text() == '{"mine": 1}'


def test_a_listed_file_is_not_replaced_and_the_others_cost_no_record(saved, tmp_path, monkeypatch):
    out, announced = tmp_path / "x.safetensors", []
    rs.Features(torch.ones(3, 2).numpy()).save(out)
    (tmp_path / "0.png").symlink_to(out)
    with pytest.raises(rs.InputError, match="would replace the input"):
        rs.extract(saved("vit"), [tmp_path / "0.png"], out=out)
    tiny.images(1)[0].save(tmp_path / "1.png")
    monkeypatch.setattr(items, "will_read", announced.append)
    rs.extract(saved("vit"), [tmp_path / "1.png"], out=out)
    assert not announced


def test_a_file_that_came_during_the_run_is_kept_and_so_is_a_stranger_in_the_spool(tmp_path):
    out, model = tmp_path / "x.safetensors", torch.nn.Identity()
    hook = model.register_forward_hook(lambda *_: save_file({"weight": torch.ones(2)}, out))
    with hook, pytest.raises(rs.InputError, match="did not write"):
        rs.extract(model, tiny.noise(3, 2), out=out)
    out.write_bytes(b"")  # as a temporary file is made
    stranger = tmp_path / "x.safetensors.partial" / ".state.json.mine"
    stranger.write_text("mine")
    rs.extract(model, tiny.noise(3, 2), out=out)
    assert list(stranger.parent.iterdir()) == [stranger]


@pytest.mark.filterwarnings("ignore::repscope.DataWarning")
def test_the_file_holds_no_absolute_path_and_the_notes_keep_their_codes(folder, tmp_path):
    out = tmp_path / "x.safetensors"
    for model in (folder, transformers.AutoModel.from_pretrained(folder)):
        features = rs.extract(model, TEXTS, out=out, max_length=3)
        assert features.provenance["model"] == "mine"
        assert [note.code for note in features.notes] == ["texts-truncated"]
        assert b"private" not in out.read_bytes()


@pytest.mark.parametrize(("change", "batches"), [("nothing", 3), ("folder", 5), ("weights", 5)])
def test_a_run_in_the_models_folder_resumes_only_for_that_model(
    folder, tmp_path, monkeypatch, change, batches
):
    out, written, write = folder / "x.safetensors", [], spool.Spool.write
    rs.extract(folder, TEXTS, out=folder / "earlier.safetensors")

    def write_once_stopping(self, rows, layers):
        written.append(rows)
        if len(written) == 3:
            raise KeyboardInterrupt
        write(self, rows, layers)

    monkeypatch.setattr(spool.Spool, "write", write_once_stopping)
    with pytest.raises(KeyboardInterrupt):
        rs.extract(folder, TEXTS, out=out, batch_size=1)
    (folder / "earlier.safetensors").unlink()  # a feature file is no part of the model
    if change == "folder":
        folder = shutil.copytree(folder, tmp_path / "other" / "mine")
    elif change == "weights":
        (folder / "model.safetensors").touch()
    rs.extract(folder, TEXTS, out=out, batch_size=1)
    assert len(written) - 3 == batches
