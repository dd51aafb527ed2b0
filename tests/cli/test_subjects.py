"""`repscope subjects`."""

import json

import numpy as np
import pandas as pd
import pytest
from reference import related
from scipy.spatial.distance import pdist

import repscope as rs

N = 24
NET, LATE, OTHER, *BRAINS = related(N, [4] * 7, seed=0)
MODELS = {"net": {"early": NET, "late": LATE}, "other": OTHER}
NAMES = [f"sub{number}" for number in range(4)]
SUBJECTS = dict(zip(NAMES, BRAINS, strict=True))
FILES = "--model net.npz other.npy --subject " + " ".join(f"{name}.npy" for name in NAMES)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("net.npz", **MODELS["net"])
    np.savez("group.npz", **SUBJECTS)
    np.savez("people.npz", **dict(zip(["ann", "bo", "cy", "di"], BRAINS, strict=True)))
    np.savez("theories.npz", shape=pdist(NET), colour=pdist(OTHER))
    np.save("stack.npy", np.stack(BRAINS, axis=2))
    for name, values in (SUBJECTS | {"other": OTHER, "size": NET[:, 0], "kind": np.arange(N) % 2}).items():
        np.save(f"{name}.npy", values)


def printed(cli, command):
    run = cli("subjects", *command.split(), "--json")
    assert run.code == 0, run.err
    return json.loads(run.out)


def test_every_flag_reaches_the_library(cli):
    flags = "-m cka -K 39 --alpha 0.1 --interval 0.9 --groups kind.npy --shuffle within --preprocess zscore"
    found = printed(cli, f"{FILES} {flags} --control size.npy --seed 3 --workers 1 --memory 1GB")
    options = {"groups": np.arange(N) % 2, "shuffle": "within", "preprocess": "zscore", "rng": 3}
    expected = rs.compare_subjects(
        MODELS, SUBJECTS, "cka", permutations=39, alpha=0.1, interval=0.9, control=NET[:, 0], **options
    ).to_dict()
    assert (found["table"], found["differences"]) == (expected["table"], expected["differences"])
    assert found["alpha"] == 0.1 and found["format"] == 1


@pytest.mark.parametrize(
    ("command", "models", "subjects", "regions"),
    [
        ("--model=net.npz other.npy --subject sub0.npy --subject sub1.npy", ["net", "other"], 2, 1),
        ("--model net.npz --subject group.npz", ["net"], 4, 1),
        ("--model net.npz --subject group.npz --regions sub[01] --split both", ["early", "late"], 2, 1),
        ("--model net.npz --subject people.npz --split none", ["net"], 1, 4),
        ("--model net.npz --subject people.npz --split subjects", ["net"], 4, 1),
        ("--model theories.npz --subject group.npz --rdm models", ["colour", "shape"], 4, 1),
        ("--model theories.npz --subject group.npz --rdm models --split none", ["theories"], 1, 4),
        ("--model other.npy --subject stack.npy --layer-axis 2 --series", ["other"], 1, 4),
    ],
)
def test_a_file_holds_one_or_all(cli, command, models, subjects, regions):
    found = printed(cli, f"{command} -K 19 --no-interval")
    assert (found["models"], len(found["subjects"]), len(found["regions"])) == (models, subjects, regions)
    if "people" in command and "--split" not in command:
        assert "people is read as one subject" in " ".join(found["notes"])


def test_a_table_says_whose_scan_each_file_is(cli):
    pd.DataFrame({"file": NAMES[::-1], "who": list("bbaa")}).to_csv("scans.csv", index=False)
    found = printed(cli, f"{FILES} --scans scans.csv:who -K 19")
    assert found["subjects"] == ["a", "b"]
    expected = rs.similarity(OTHER, BRAINS[0] + BRAINS[1], "rsa")
    assert found["scores"]["other"][0][0][0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("flags", ["", "--series", "-m cka --no-interval"])
def test_outputs_keep_names_as_text(cli, tmp_path, flags):
    rs.Features({"<b>$x^": NET, "=late": LATE}).save("odd.safetensors")
    for name, brain in SUBJECTS.items():
        rs.Features({"<i>V1": brain, "$IT$": brain**2}).save(f"{name}.safetensors")
    command = f"--model odd.safetensors --split models --subject {'.safetensors '.join(NAMES)}.safetensors"
    run = cli("subjects", *f"{command} {flags} -K 39 --csv t.csv --plot p.svg --report r.html".split())
    assert (run.code, run.err) == (0, "")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "&lt;b&gt;$x^" in page and "<i>V1" not in page and ">nan<" not in page
    assert len(pd.read_csv("t.csv")) == 4 and (tmp_path / "p.svg").stat().st_size


def test_one_command_goes_from_the_published_files_to_a_report(cli, data, tmp_path):
    models, brains = (data / "rsa92" / f"92_{name}RDMs.mat" for name in ("model", "brain"))
    assert cli("subjects", "--model", models, "--subject", brains, "--report", "r.html").code == 0
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "8 models against 4 subjects" in page and "0.372 to 0.666" in page
