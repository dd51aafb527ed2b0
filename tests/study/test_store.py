import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from studies import csv_bytes, make_study, write_model

import repscope as rs
from repscope.study._finished import open_study
from repscope.study._report.page import write_study_report
from repscope.study._run import run
from repscope.study._sources import find_file
from repscope.study._spec import read_study
from repscope.study._store import StudyStore
from repscope.study._tables import results_table
from repscope.study._trends import find_trends

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "study-v1"


@pytest.mark.parametrize("folder", [VERSION_1.with_name(f"study-v{n}") for n in "1234"], ids=list("1234"))
def test_a_folder_of_each_format_still_opens(tmp_path, folder):
    study, written = open_study(folder), pd.read_csv(folder / "results.csv")
    columns = ["left", "right", "metric", "raw", "calibrated", "pvalue", "qvalue", "threshold", "error"]
    assert results_table(study)[columns].to_csv(float_format="%.12g") == written[columns].to_csv(
        float_format="%.12g"
    )
    assert [(model.name, model.numbers) for model in study.models[:2]] == [
        ("a0", {"size": 1}),
        ("a1", {"size": 10}),
    ]
    write_study_report(study, find_trends(study), tmp_path / "report.html")
    assert "a1 with b0" in (tmp_path / "report.html").read_text("utf-8")


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    manifest = shutil.copytree(VERSION_1, tmp_path / "out") / "manifest.json"
    manifest.write_text(text := json.dumps(json.loads(manifest.read_text()) | {"format": 5}))
    for use in (open_study, lambda out: rs.run_study(make_study(tmp_path), out)):
        with pytest.raises(rs.InputError, match=r"format 5.*Upgrade"):
            use(manifest.parent)
    assert manifest.read_text() == text


@pytest.mark.parametrize(
    "damage",
    [b"", b'{"format":1,"kind":"repscope study"}', b"[1]", b"\xff\x00", b"[" * 100_000],
    ids=range(5),
)
def test_a_damaged_result_is_computed_again(tmp_path, damage):
    study, out = make_study(tmp_path, 2, 1), tmp_path / "out"
    rs.run_study(study, out)
    before = csv_bytes(out)
    next((out / "pairs").iterdir()).write_bytes(damage)
    with pytest.raises(rs.InputError, match="damaged"):
        open_study(out)
    assert (run(study, out).computed, csv_bytes(out)) == (1, before)


def test_any_changed_digit_or_key_in_a_stored_result_counts_as_damage(tmp_path):
    study, out = make_study(tmp_path, 2, 1, {"layers": 1}, metrics="cka", permutations=19), tmp_path / "out"
    rs.run_study(study, out)
    store, (path, other) = StudyStore(out), (out / "pairs").iterdir()
    good = path.read_text()
    start = good.index('"kind"')  # a higher format is a newer file, and is refused as such
    for place in [place for place in range(start, len(good)) if good[place].isalnum()]:
        changed = good[:place] + ("2" if good[place] != "2" else "3") + good[place + 1 :]
        path.write_text(changed)
        assert not store.has(path.stem, 0.05) or json.loads(changed) == json.loads(good), changed
    path.write_text(other.read_text())
    assert run(study, out).computed == 1
    assert path.read_text() == good


def test_notes_of_format_1_still_name_their_model(tmp_path):
    out = shutil.copytree(VERSION_1, tmp_path / "out")
    path = out / "pairs" / "411e966958d011f330db49ed3af4e1e0.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"notes": ["y, layer 'a': flat.", "xylem"]}))
    assert list(open_study(out).pair_notes()) == ["b0, layer 'a': flat.", "xylem"]


def test_a_run_into_a_folder_of_format_1_loses_none_of_its_results(tmp_path):
    out = shutil.copytree(VERSION_1, tmp_path / "out")
    before = {path: path.read_bytes() for path in (out / "pairs").iterdir()}
    table = rs.run_study(make_study(tmp_path, 2, 1, metrics="cka"), out)
    assert table.error.isna().all()
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("name", ["results.csv", "manifest.json"])
def test_a_users_own_file_is_not_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(rs.InputError, match="no study wrote"):
        rs.run_study(make_study(tmp_path), tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_out_must_be_a_folder(tmp_path):
    with pytest.raises(rs.InputError, match="Cannot write into"):
        rs.run_study(make_study(tmp_path), tmp_path / "a0.safetensors")


def test_features_that_change_during_a_run_are_not_stored_under_the_old_key(tmp_path):
    entry = read_study(make_study(tmp_path)).entries[0]
    source = find_file(entry, StudyStore(tmp_path / "out"), None, None)
    write_model(entry.origin.path, seed=9)
    with pytest.raises(rs.InputError, match="has changed"):
        source.open()


def test_a_stored_mean_of_samples_is_calibrated_anew_and_knows_its_control():
    folder = VERSION_1.with_name("study-v3")
    study, written = open_study(folder), pd.read_csv(folder / "results.csv")
    assert results_table(study).untrained_left.tolist() == pytest.approx(written.untrained_left, nan_ok=True)
    for result in study.at(0.1).results.values():
        thresholds = np.sort(result.sample_nulls, axis=1)[:, -2]  # of 19 draws, one may lie above
        expected = np.maximum(0, (result.sample_raws - thresholds) / (1 - thresholds))
        assert result.calibrated == pytest.approx(expected.mean())
