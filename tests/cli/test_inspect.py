import json

import numpy as np
from scipy.spatial.distance import pdist, squareform

import repscope as rs


def test_it_says_how_a_table_was_read(tmp_path, cli):
    text = "Ratings\n\nID;a;b\np;0,5;1\nq;1,5;1\nr;0,5;1\n\x1b[2Js;2,5;1\n"
    (tmp_path / "t.csv").write_text(text, encoding="utf-16")
    result = cli("inspect", tmp_path / "t.csv")
    assert (result.code, result.err) == (0, "")
    for fact in ("4 rows", "utf-16", "semicolons", "header is line 3", "decimal commas", "column 'ID'"):
        assert fact in result.out
    assert "layer0 features 4 x 2 float64 0.5 2.5 1 1 No problems found." in " ".join(result.out.split())
    assert "\x1b" not in result.out


def test_it_lists_every_problem_and_not_only_the_first(tmp_path, cli):
    x = np.random.default_rng(0).normal(size=(5, 3))
    layers = {"flat": np.ones((5, 2)), "gap": np.where(x == x[3, 1], np.nan, x), "far": squareform(pdist(x))}
    rs.Features(layers, list("abcda"), provenance={"model": "m"}, rdm=False).save(tmp_path / "a.safetensors")
    found = json.loads(cli("inspect", tmp_path / "a.safetensors", "--json").out)
    assert (found["format"], found["n"], found["provenance"]["model"]) == (1, 5, "m")
    causes = ["'a' occurs 2 times", "'flat' is constant", "row 3, column 1"]
    assert all(cause in problem for cause, problem in zip(causes, found["problems"], strict=True))
    found = json.loads(cli("inspect", tmp_path / "a.safetensors", "--layers", "far", "--rdm", "--json").out)
    assert [(layer["name"], layer["kind"]) for layer in found["layers"]] == [("far", "rdm")]


def test_a_file_that_cannot_be_read_exits_with_2_and_the_way_out(tmp_path, cli):
    np.save(tmp_path / "a.npy", np.arange(60).reshape(3, 5, 4))
    result = cli("inspect", tmp_path / "a.npy")
    assert (result.code, result.out) == (2, "")
    assert "(3, 5, 4)" in result.err and "--layer-axis" in result.err
    assert "5 rows, 3 layers" in cli("inspect", tmp_path / "a.npy", "--layer-axis", 0).out
    assert "at least 4 are needed" in cli("inspect", tmp_path / "a.npy", "--pool", "mean").out
