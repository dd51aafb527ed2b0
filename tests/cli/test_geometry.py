import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import repscope as rs

LABELS = np.arange(60) % 3
NOISE = np.random.default_rng(0).normal(size=(60, 8))
LAYERS = {"<i>noise": NOISE, "flat": NOISE * 0, "tight": np.eye(3, 8)[LABELS] + 0.05 * NOISE}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rs.Features(LAYERS, ids=range(60)).save("model.safetensors")
    table = pd.DataFrame({"id": range(60), "kind": LABELS, "batch": np.arange(60) // 6})
    table.sample(frac=1, random_state=0).to_csv("rows.csv", index=False)
    return "model.safetensors"


def test_the_table_has_a_verdict_for_each_layer_and_notes_go_to_stderr(cli, model):
    run = cli("geometry", model, "--labels", "rows.csv:kind")
    verdicts = [line for line in run.out.splitlines() if line.startswith(("<i>noise", "tight"))]
    assert run.code == 0 and "CKA chance" in run.out and "'flat' is constant" in run.err
    assert verdicts[2].endswith("no tighter than chance") and verdicts[3].endswith("have collapsed")


def test_json_is_the_python_result_under_the_same_options(cli, model):
    options = "--json --layers tight --preprocess zscore --seed 4 -K 39 --parallel-analysis --stability"
    run = cli(
        "geometry",
        model,
        *options.split(),
        "--labels",
        "rows.csv:kind",
        "--groups",
        "rows.csv:batch",
        "--shuffle",
        "within",
    )
    expected = rs.geometry.profile(
        {"tight": LAYERS["tight"]},
        LABELS,
        permutations=39,
        parallel_analysis=True,
        stability=True,
        preprocess="zscore",
        groups=np.arange(60) // 6,
        shuffle="within",
        rng=4,
    )
    assert json.loads(run.out) == {"format": 1, **expected.to_dict()}


def test_stacked_arrays_are_split_and_pooled(cli, tmp_path):
    np.save(tmp_path / "stack.npy", np.random.default_rng(0).normal(size=(2, 30, 4, 5)))
    run = cli("geometry", tmp_path / "stack.npy", "--layer-axis", 0, "--pool", "mean", "--json")
    assert [layer["spectrum"]["d"] for layer in json.loads(run.out)["layers"]] == [5, 5]


@pytest.mark.slow
def test_the_plot_and_the_report_are_written_and_names_stay_text(cli, model, tmp_path):
    run = cli("geometry", model, "--labels", "rows.csv:kind", "--plot", "depth.png", "--report", "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert run.code == 0 and (tmp_path / "depth.png").read_bytes().startswith(b"\x89PNG")
    assert "&lt;i&gt;noise" in page and "<i>" not in page and "classes have collapsed" in page
    assert page.count('src="data:image/png') == 8 and "is constant" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--labels rows.csv:id", "fewer than 2 rows"),
        ("--layers flat", "constant"),
        ("--plot depth.gif", ".png"),
        ("--report page.txt", ".html"),
        ("--seed -1", "--seed"),
    ],
)
def test_bad_input_exits_with_2_and_no_result(cli, model, options, message):
    run = cli("geometry", model, *options.split())
    assert (run.code, run.out) == (2, "") and message in run.err


@pytest.mark.parametrize(("name", "kept"), [("dinov2-small", ["layer12"]), ("gpt2", ["layer0", "layer12"])])
def test_real_features(cli, data, name, kept):
    path = data / "coco1000" / "features" / f"{name}.safetensors"
    layers = json.loads(cli("geometry", path, "--layers", "layer0,layer12", "--json").out)["layers"]
    covariance = np.cov(rs.load(path)["layer12"].astype(float).T)
    ratio, last = np.trace(covariance) ** 2 / np.sum(covariance**2), layers[-1]
    assert [layer["name"] for layer in layers] == kept
    assert (last["spectrum"]["participation_ratio"], last["spectrum"]["cka_chance"]) == approx(
        (ratio, ratio / 999)
    )
    assert last["intrinsic_dimension"]["duplicates"] == (8 if name == "gpt2" else 0)
