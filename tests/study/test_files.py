"""A study replaces only what a study wrote, and what it writes for others holds no absolute path."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from studies import N, csv_bytes, make_study, write_model, write_toml

import repscope as rs
from repscope._base import Note
from repscope.study._finished import open_study
from repscope.study._keys import features_key
from repscope.study._paths import Shortener
from repscope.study._run import run

OUTPUTS = ("results.csv", "trends.csv", "report.html", "manifest.json")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path, 2, 1, metrics="cka", permutations=19)


@pytest.mark.parametrize("name", OUTPUTS)
@pytest.mark.parametrize("before", ["pairs", "shard", "study-v1", "study-v3"])
def test_a_users_file_is_kept_whatever_lies_beside_it(study, tmp_path, name, before):
    out = tmp_path / "out"
    if before == "pairs":
        (out / "pairs").mkdir(parents=True)
    elif before == "shard":
        run(study, out, shard="1/2")
    else:
        shutil.copytree(FIXTURES / before, out)
    (out / name).write_text("mine")
    with pytest.raises(rs.InputError, match=f"{name}, which no study wrote"):
        rs.run_study(study, out)
    assert (out / name).read_text() == "mine"


def test_a_users_file_that_appears_during_the_run_is_kept(study, tmp_path):
    def metric(x, y):
        (tmp_path / "results.csv").write_text("mine")
        return 0.5

    with pytest.raises(rs.InputError, match="no study wrote"):
        rs.run_study(study | {"metrics": [metric]}, tmp_path)
    assert csv_bytes(tmp_path) == b"mine"


@pytest.mark.parametrize("version", "123")
def test_a_folder_of_each_format_is_run_into(study, tmp_path, version):
    out = shutil.copytree(FIXTURES / f"study-v{version}", tmp_path / "out")
    assert run(study, out).computed == 2


@pytest.mark.parametrize("missing", OUTPUTS)
def test_a_rerun_writes_an_output_that_is_missing(study, tmp_path, missing):
    run(study, tmp_path)
    (tmp_path / missing).unlink()
    assert run(study, tmp_path).reused == 2 and (tmp_path / missing).exists()


@pytest.mark.parametrize("key", ["path", "ids"])
def test_an_earlier_table_that_is_now_an_input_is_kept(study, tmp_path, key):
    run(study, tmp_path)
    before = csv_bytes(tmp_path)
    study["left"]["a1"][key] = f"{tmp_path / 'results.csv'}:raw"
    with pytest.raises(rs.InputError, match="would replace the input"):
        rs.run_study(study, tmp_path, None)
    assert csv_bytes(tmp_path) == before


def test_a_study_runs_again_inside_an_input_folder(study, tmp_path):
    (folder := tmp_path / "layers").mkdir()
    for name, layer in rs.load(study["left"]["a0"]["path"]).items():
        np.save(folder / name, layer)
    study["left"]["a0"]["path"] = folder
    first = run(study, folder / "out")
    assert (first.computed, first.failures) == (2, {})
    next((folder / "out" / "pairs").iterdir()).write_text("damaged")
    second = run(study, folder / "out")
    assert (second.computed, second.reused, second.failures) == (1, 1, {})


def test_the_headline_does_not_replace_the_table_of_its_study(study, tmp_path, cli):
    run(study, tmp_path)
    before = csv_bytes(tmp_path)
    assert cli("reproduce", "--study", tmp_path, "--csv", tmp_path / "results.csv").code == 2
    assert csv_bytes(tmp_path) == before


def test_errors_notes_and_provenance_hold_no_absolute_path(tmp_path):
    (folder := tmp_path / "secret project").mkdir()
    provenance = {"model": "/scratch/secret/tiny", "files": [str(folder / "texts.csv")]}
    write_model(folder / "a.safetensors", 0, provenance=provenance, notes=[f"See {folder / 'a.txt'}."])
    (folder / "bad.npy").write_text("x")
    right = {name: {"path": name} for name in ("a.safetensors", "bad.npy", "data/none.npy")}
    study = {"metrics": "cka", "left": {"a": {"path": "a.safetensors"}}, "right": right}
    table = rs.run_study(write_toml(study, folder / "study.toml"), folder / "out")
    assert "See a.txt." in table.notes[0] and "'data/none.npy' does not exist" in table.error[2]
    for name in OUTPUTS:
        text = (folder / "out" / name).read_text("utf-8")
        assert "secret" not in text and tmp_path.name not in text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("'/my work/../a.npy' is cut", "'../a.npy' is cut"),
        (r"No file C:\Users\ann\a.npy, or '/mnt/ann/b.npy'", "No file a.npy, or 'b.npy'"),
        ("/given/a.npy and layer '/encoder/block/0'", None),
        ("1/200 of org/model/x at https://host/a/b, as I/N, n(n-1)/2/3 or ../a/b", None),
    ],
)
def test_only_paths_are_shortened(text, expected):
    assert Shortener(Path("/my work"), ["/given/a.npy", "/encoder/block/0"])(text) == (expected or text)


def test_a_key_goes_by_the_codes_of_notes():
    notes = [Note("one", "Words."), Note("one", "Other words."), Note("two", "Words.")]
    first, reworded, other = (features_key(rs.Features(np.eye(4), notes=[note])) for note in notes)
    assert first == reworded != other


@pytest.mark.parametrize("rows", [None, 30])
def test_stored_notes_keep_their_code_and_side(tmp_path, rows):
    values = np.random.default_rng(0).normal(size=(2, N, 20))
    x = rs.Features({"noise": values[0], "flat": np.ones((N, 2))}, notes=["First.", "Second."])
    study = {"metrics": ["cka"], "rows": rows, "left": {"a": x}, "right": {"b": rs.Features(values[1])}}
    with ThreadPoolExecutor(1) as executor:
        run(study, tmp_path, executor)
    (result,) = open_study(tmp_path).results.values()
    direct = rs.compare(x, values[1], "cka")
    assert [(note.code, note.about) for note in result.notes] == [(n.code, n.about) for n in direct.notes]
    assert len(result.notes) >= 3


def test_the_headline_can_be_written_beside_its_study_again(study, tmp_path, cli):
    run(study, tmp_path)
    for _ in range(2):
        assert cli("reproduce", "--study", tmp_path, "--csv", tmp_path / "headline.csv").code == 0
