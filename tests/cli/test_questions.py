"""`--control`, `repscope models` and `repscope items`, and the flags that load ids and pieces."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from reference import related
from scipy.spatial.distance import pdist
from simulations import conditions

import repscope as rs

N = 60
X, Y, Z = related(N, [6, 7, 3], seed=0)
IDS = [f"item{row}" for row in range(N)]
KINDS = np.array(["cat", "dog", "none"])[np.arange(N) % 3]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rs.Features(X, IDS).save("x.safetensors")
    rs.Features(Y, IDS).save("y.safetensors")
    rs.Features([Z, Z**2], IDS).save("model.safetensors")
    table = pd.DataFrame({"id": IDS, "size": Z[:, 0], "kind": KINDS})[::-1]
    table.to_csv("items.csv", index=False)
    table.to_csv("german.csv", index=False, sep=";", decimal=",")
    table.to_parquet("items.parquet")
    np.savetxt("matrix.csv", Z, delimiter=",")
    np.savez("arrays.npz", size=Z[:, 0], kind=KINDS, matrix=Z, pairs=pdist(Z))


CONTROLS = [
    (["--control", "items.csv:size"], {"control": Z[:, 0]}),
    (["--control", "arrays.npz:size"], {"control": Z[:, 0]}),
    *(
        (["--control", name], {"control": [Z[:, 0], KINDS]})
        for name in ("items.csv", "german.csv", "items.parquet", "items.csv:size,kind", "items.csv:*")
    ),
    (["--control", "arrays.npz:kind", "--control", "matrix.csv"], {"control": [KINDS, Z]}),
    (
        ["--control", "model.safetensors", "--control-rank", 2],
        {"control": rs.Features([Z, Z**2]), "control_rank": 2},
    ),
    (["--control", "model.safetensors:layer0"], {"control": Z}),
    (["--control-rdm", "arrays.npz:pairs"], {"control": rs.RDM(pdist(Z))}),
]


@pytest.mark.parametrize(("flags", "options"), CONTROLS)
def test_a_control_from_a_file_gives_what_its_values_give(cli, flags, options):
    done = cli("compare", "x.safetensors", "y.safetensors", "-m", "cka", "-K", 19, "--json", *flags)
    (found,) = json.loads(done.out)["results"]
    expected = rs.compare(X, Y, "cka", permutations=19, **options)
    np.testing.assert_allclose([found["raw"], *found["null"]], [expected.raw, *expected.null], atol=1e-6)


def test_the_control_is_in_the_verdict_the_report_and_the_other_commands(cli, tmp_path):
    flags = ["--control", "items.csv:size", "-K", 19]
    done = cli("compare", "x.safetensors", "y.safetensors", *flags, "--report", "r.html", "--csv", "r.csv")
    assert "beyond the control" in done.out and "size: removed by 7 terms" in done.out
    assert "BLUS residuals" in (tmp_path / "r.html").read_text("utf-8")
    assert pd.read_csv("r.csv").metric.tolist() == ["cka-unbiased", "mknn:k=10"]
    done = cli("difference", "x.safetensors", "y.safetensors", "model.safetensors:layer1", *flags, "--json")
    assert json.loads(done.out)["n"] == N
    done = cli("models", "x.safetensors", "y.safetensors", *flags[:2], "--json")
    expected = rs.similarity(X, Y, "cka-unbiased", control=Z[:, 0])
    assert json.loads(done.out)["scores"][0][0][1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("", "nan at row 4"), ("NA", "nan at row 4"), ("12 cm", "Line 6, column 'size': '12 cm'")],
)
def test_a_column_of_numbers_with_a_bad_cell_never_becomes_classes(cli, cell, message):
    cells = [str(row % 5) for row in range(N)]
    pd.DataFrame({"id": IDS, "size": [*cells[:4], cell, *cells[5:]]}).to_csv("bad.csv", index=False)
    done = cli("compare", "x.safetensors", "y.safetensors", "--control", "bad.csv")
    assert done.code == 2 and message in done.err


@pytest.mark.parametrize(
    ("control", "expected"),
    [
        ("items.csv:size", Z[:, 0]),
        (["items.csv:kind", {"path": "model.safetensors", "layers": "layer0"}], [KINDS, Z]),
        ({"path": "arrays.npz:pairs", "rdm": True}, rs.RDM(pdist(Z))),
        (KINDS.tolist(), KINDS),
        ({"path": "arrays.npz:size", "ids": IDS}, Z[:, 0]),
        ({"path": "items.csv:size", "ids": "items.csv"}, Z[:, 0]),
        ({"path": KINDS}, KINDS),
    ],
)
def test_a_study_takes_a_control(control, expected):
    study = {
        "metrics": "cka",
        "control": control,
        "left": {"x": "x.safetensors"},
        "right": {"y": "y.safetensors"},
    }
    row, result = rs.run_study(study, "out").iloc[0], rs.compare(X, Y, "cka", control=expected)
    assert (row.n, row.raw, row.threshold) == pytest.approx(
        (result.n, result.raw, result.threshold), abs=1e-6
    )


@pytest.mark.slow
def test_a_study_is_computed_again_when_its_control_changes_and_workers_get_the_control(tmp_path):
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    from repscope.study._run import run

    text = 'metrics = "cka"\ncontrol = "matrix.csv"\nleft.x = "x.safetensors"\nright.y = "y.safetensors"'
    (tmp_path / "study.toml").write_text(text)
    assert [run("study.toml", "out").computed for _ in range(2)] == [1, 0]
    np.savetxt("matrix.csv", Z[:, :2], delimiter=",")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert rs.run_study("study.toml", "out", pool).n[0] == N - 3
    assert "beyond the control" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_ids_and_pieces_reach_every_command_and_studies(cli, tmp_path):
    (tmp_path / "pieces").mkdir()
    for number, rows in enumerate(np.split(Y[::-1], 3)):
        np.save(f"pieces/batch{number}.npy", rows)
    (tmp_path / "names.txt").write_text("\n".join(IDS[::-1]))
    flags = ["--ids-b", "names.txt", "--stack-b", "batches", "--json"]
    expected = rs.similarity(X, Y)
    assert json.loads(cli("compare", "x.safetensors", "pieces", *flags).out)["results"][0][
        "raw"
    ] == pytest.approx(expected)
    assert (
        json.loads(cli("items", "x.safetensors", "pieces", *flags).out)["ranks"]
        == rs.compare_items(X, Y).ranks.tolist()
    )
    flags = ["--ids-y2", "names.txt", "--stack-y2", "batches", "--json", "-K", 19]
    assert (
        json.loads(cli("difference", "x.safetensors", "y.safetensors", "pieces", *flags).out)["estimate"] == 0
    )
    assert (
        cli(
            "geometry",
            "pieces",
            "--stack",
            "batches",
            "--ids",
            "names.txt",
            "--labels",
            "items.csv:kind",
            "-K",
            19,
        ).code
        == 0
    )
    right = {"y": {"path": "pieces", "stack": "batches", "ids": "names.txt"}}
    assert rs.run_study(
        {"metrics": "cka-unbiased", "left": {"x": "x.safetensors"}, "right": right}, "out"
    ).raw[0] == pytest.approx(expected)


def test_groups_whose_names_cannot_be_used_are_noted():
    groups = pd.Series(KINDS, IDS)
    assert (
        "groups was matched to the rows by position"
        in rs.compare(X, Y, groups=groups, shuffle="within").notes[0]
    )
    assert not rs.compare(rs.Features(X, IDS), rs.Features(Y, IDS), groups=groups, shuffle="within").notes


OUTPUTS = ["--csv", "out.csv", "--plot", "out.pdf", "--report", "out.html", "--json"]


def test_models_matches_conditions_by_name_and_writes_every_output(cli, tmp_path):
    models, labels = conditions(0, (6, 6), shift=0.5)
    for name, model in models.items():
        rs.Features({"=early": model[:, :3], "late": model}).save(f"{name}.safetensors")
    table = pd.DataFrame({"model": list(models), "recipe": labels, "seed": [*range(6)] * 2})
    table[::-1].to_csv("runs.csv", index=False)
    names = sorted(models)
    paths = [f"{name}.safetensors" for name in names]
    done = cli("models", *paths, "--conditions", "runs.csv:recipe", "--paired", "runs.csv:seed", *OUTPUTS)
    by_name = table.set_index("model")
    expected = rs.compare_models(
        {name: rs.load(path) for name, path in zip(names, paths, strict=True)},
        conditions=by_name.recipe,
        paired=by_name.seed,
    )
    assert json.loads(done.out) == {"format": 1, **expected.to_dict()}
    assert expected.shift_pvalues.tolist() == [2 / 64] * 2
    written = pd.read_csv("out.csv")
    assert (len(written), written.layer[0]) == (2 * 66, "'=early")
    assert "differ by more than seeds do" in (tmp_path / "out.html").read_text("utf-8")
    assert (tmp_path / "out.pdf").read_bytes().startswith(b"%PDF")

    table[["recipe"]].to_csv("unnamed.csv", index=False)
    assert "order of the alphabet" in cli("models", *paths, "--conditions", "unnamed.csv").err
    in_order = [f"{name}.safetensors" for name in models]
    assert "in position" in cli("models", *in_order, "--conditions", "unnamed.csv").out
    assert (
        "no entry for 1 of the 13 ids: 'x'"
        in cli("models", *paths, "x.safetensors", "--conditions", "runs.csv:recipe").err
    )
    assert "more than once" in cli("models", *paths, paths[0]).err


def test_models_are_found_in_any_column_and_never_by_position_once_a_column_names_some(cli, tmp_path):
    models, labels = conditions(0, (4, 4), shift=0.5)
    for folder in "ab":
        (tmp_path / folder).mkdir()
    for number, model in enumerate(models.values()):
        np.save(f"{number}.npy", model)
        np.save(f"{'ab'[number // 4]}/seed{number % 4}.npy", model)
    numbered = [f"{number}.npy" for number in range(8)]
    in_folders = [f"{folder}/seed{seed}.npy" for folder in "ab" for seed in range(4)]

    def run(paths, **columns):
        pd.DataFrame(columns).iloc[[0, 4, 1, 5, 2, 6, 3, 7]].to_csv("runs.csv", index=False)
        return cli("models", *paths, "--conditions", "runs.csv:recipe", "--json")

    for done in (
        run(numbered, model=range(8), recipe=labels),
        run(numbered, recipe=labels, seed=[*range(4)] * 2, file=numbered),
        run(in_folders, recipe=labels, file=in_folders),
    ):
        assert json.loads(done.out)["conditions"] == list("00001111")
    assert (
        "cannot be matched by the names of the files"
        in run(in_folders, model=["seed0", "seed1", "seed2", "seed3"] * 2, recipe=labels).err
    )


@pytest.mark.parametrize(("command", "sides"), [("models", 2), ("items", 2), ("difference", 3)])
def test_a_second_metric_is_refused_where_one_is_taken(cli, command, sides):
    paths = ["x.safetensors", "y.safetensors", "model.safetensors"][:sides]
    assert "takes one" in cli(command, *paths, "-m", "cka", "-m", "rsa").err


def test_what_is_said_of_a_control_file_can_be_followed(cli, tmp_path):
    sides = ["compare", "x.safetensors", "y.safetensors", "-K", 19]
    done = cli(*sides, "--control-rdm", "arrays.npz:pairs", "--json")
    assert [result["metric"] for result in json.loads(done.out)["results"]] == [
        "cka-unbiased",
        str(rs.metrics.get("rsa")),
    ]
    pd.DataFrame({"image_id": np.arange(N) * 7, "size": Z[:, 0]}).to_csv("coded.csv", index=False)
    assert "name them 'id'" in cli(*sides, "--control", "coded.csv").err
    np.savez("pieces.npz", batch0=Z[:30], batch1=Z[30:])
    assert "do not apply to a control" in cli(*sides, "--control", "pieces.npz").err


@pytest.mark.slow
def test_files_are_written_even_if_nothing_reads_the_output(tmp_path):
    command = [
        sys.executable,
        "-u",
        "-m",
        "repscope",
        "items",
        "x.safetensors",
        "y.safetensors",
        "--csv",
        "out.csv",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0 and len(pd.read_csv("out.csv")) == N


def test_two_models_give_a_curve_with_intervals(cli):
    done = cli("models", "x.safetensors", "y.safetensors", "--interval", 0.9, *OUTPUTS[:-1])
    assert "90% interval" in done.out and "no test" in " ".join(done.out.split())
    assert list(pd.read_csv("out.csv")) == ["layer", "first", "second", "raw", "chance", "low", "high"]


def test_items_writes_every_output_and_ids_stay_text(cli, tmp_path):
    ids = ["=1+1", *(f"<script>{name}" for name in IDS[1:])]
    rs.Features(X, ids).save("x.safetensors")
    rs.Features(Y[[1, 0, *range(2, N)]], ids).save("y.safetensors")
    done = cli("items", "x.safetensors", "y.safetensors", "-m", "mknn:k=5", *OUTPUTS)
    expected = rs.compare_items(rs.load("x.safetensors"), rs.load("y.safetensors"), "mknn:k=5")
    assert json.loads(done.out) == {"format": 1, **expected.to_dict()}
    assert pd.read_csv("out.csv").id.tolist() == ["'=1+1", *ids[1:]]
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script>" not in page
