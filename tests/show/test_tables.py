"""Every result is a tidy table: in pandas, in a CSV file and in a notebook."""

import inspect
import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from results import FEW, LABELS, SHARED, X, Y, examples, near, result_classes

import repscope as rs
from repscope._reproduce.claim import grid
from repscope._reproduce.claims import CLAIMS

KINDS = sorted(kind.__name__ for kind in result_classes())
HOSTILE = "<script>$x$</script>"


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_what_public_functions_return_is_among_the_results():
    functions = [getattr(home, name) for home in (rs, rs.geometry, rs.theory) for name in home.__all__]
    returned = [each.__annotations__["return"] for each in functions if inspect.isfunction(each)]
    names = {each if isinstance(each, str) else getattr(each, "__name__", "Any") for each in returned}
    plain_data = {"Any", "DataFrame", "Features", "Intervened", "float", "int"}
    assert names - plain_data - set(KINDS) == set()
    assert {"Calibration", "Difference", "Spectrum"} <= set(KINDS)


@pytest.mark.parametrize("kind", KINDS)
def test_every_result_has_a_tidy_table_and_shows_it_in_a_notebook(kind):
    result = examples()[kind]
    table = result.to_frame()
    assert len(table) and table.index.equals(pd.RangeIndex(len(table))) and table.columns.is_unique
    assert all(cell is None or np.isscalar(cell) for cell in table.to_numpy().flat)
    texts = Page(result).texts
    assert set(table.columns) - {"verdict", "claim"} <= set(texts)
    assert all(note in " ".join(texts) for note in getattr(result, "notes", ()))
    assert getattr(result, "verdict", "").split("\n")[0] in texts[0]


def test_the_tables_hold_what_the_definitions_give():
    found = {name: result.to_frame() for name, result in examples().items()}
    late = X["late"] - X["late"].mean(axis=0)
    values = np.linalg.svd(late, compute_uv=False)
    errors = [np.linalg.norm(values[rank:]) / np.linalg.norm(late) for rank in (1, 2, 3, 4)]
    expected = np.c_[[1, 2, 3, 4], values, values**2 / np.sum(late**2), errors]
    np.testing.assert_allclose(
        found["Spectrum"][["rank", "singular_value", "share", "low_rank_error"]], expected
    )
    by_layer = found["ByLayer"]
    assert by_layer.layer.tolist() == [name for name in X for _ in range(4)]
    np.testing.assert_allclose(by_layer.singular_value[by_layer.layer == "late"], values)

    np.testing.assert_allclose(found["Perturbation"]["shift"], [0.1, 0, -0.2], atol=1e-12)
    assert found["Recovery"].match.tolist() == [3, 2, 1, 0]
    assert found["StableSubspaces"].stable.tolist()[:2] == [True, False]
    graph, collapse = examples()["AugmentationGraph"], examples()["Collapse"]
    np.testing.assert_allclose(found["AugmentationGraph"].optimum, [graph.optimum(k) for k in (1, 2, 3, 4)])
    nc1 = found["Collapse"].query("measure == 'nc1'").set_index("unseen").value
    assert nc1.to_dict() == {False: collapse.nc1, True: collapse.unseen.nc1}
    assert found["Calibration"].iloc[0].tolist() == pytest.approx([0.8, 0.05, 0.5])


def test_every_row_of_a_table_under_a_control_names_it():
    control = {"control": {"kind": LABELS.astype(str)}}
    x, y = near(), near()
    for result in (
        rs.compare(x, y, **FEW, **control),
        rs.difference(x, y, SHARED, **FEW, **control),
        rs.sample_curve(x, y, **FEW, **control),
        rs.compare_models({"x": x, "y": y}, **control),
        rs.compare_subjects({"x": x}, {"y": y}, "cka", interval=None, **FEW, **control),
    ):
        assert result.to_frame().control.str.contains("kind").all()
        assert "control" not in examples()[type(result).__name__].to_frame()


def test_a_notebook_gets_text_as_text_and_only_so_much_of_it():
    many = {f"{HOSTILE}{number}{'w' * 5000}": near(number / 20) for number in range(40)}
    compared = replace(rs.compare(many, SHARED, **FEW), notes=tuple(many))
    for result in (compared, rs.geometry.spectrum(many), rs.compare_items(rs.Features(SHARED, many), SHARED)):
        page = Page(result)
        assert "script" not in page.tags and any(HOSTILE in text for text in page.texts)
        assert len(result._repr_html_()) < 60_000
        assert f"of {len(result.to_frame())} rows" in page.texts[-1]
    assert "20 more are in notes" in Page(compared).texts


@pytest.mark.parametrize("metric", ["cka", "shape-distance"])
def test_a_notebook_lists_the_closest_layers_first(metric):
    result = rs.compare({"flat": np.ones_like(SHARED), **X}, Y, metric, **FEW)
    texts = Page(result).texts
    cells = texts[texts.index("adjusted_pvalue") + 1 :]
    assert tuple(cells[:2]) == result.best_layers and cells[-5::2] == ["flat", "–", "–"]


def test_geometry_writes_its_table(cli, tmp_path):
    rs.Features({"=early": SHARED * [9, 3, 1, 1], "late": X["late"]}).save(tmp_path / "x.safetensors")
    command = ["geometry", tmp_path / "x.safetensors", "--json", "--csv"]
    layers = json.loads(cli(*command, tmp_path / "out.csv", "--stability").out)["layers"]
    table = pd.read_csv(tmp_path / "out.csv", dtype={"stable_ranks": str})
    assert table.layer.tolist() == ["'=early", "late"]
    ratios = [layer["spectrum"]["participation_ratio"] for layer in layers]
    assert table.participation_ratio.tolist() == pytest.approx(ratios)
    assert list(map(int, table.stable_ranks[0].split())) == layers[0]["subspaces"]["stable"]
    assert "must end in .csv" in cli(*command, tmp_path / "x.safetensors").err


def test_reproduce_writes_every_output(cli, tmp_path, monkeypatch):
    small = replace(CLAIMS["null-energy"], default=grid(10, n=12, dx=4, dy=4))
    monkeypatch.setitem(CLAIMS, "null-energy", small)
    paths = {
        flag: tmp_path / f"out.{end}"
        for flag, end in [("--csv", "csv"), ("--plot", "svg"), ("--report", "html")]
    }
    done = cli("reproduce", "null-energy", "--json", *(part for item in paths.items() for part in item))
    (claim,) = json.loads(done.out)["claims"]
    table = pd.read_csv(paths["--csv"])
    assert dict(zip(table.check, table.value, strict=True)) == pytest.approx(claim["measured"])
    assert "<svg" in paths["--plot"].read_text("utf-8")
    assert f"Claims that hold: {claim['holds']:d} of 1" in paths["--report"].read_text("utf-8")
    assert "draws one claim" in cli("reproduce", "--plot", paths["--plot"]).err
    assert "Leave out --plot" in cli("reproduce", "--study", tmp_path, "--plot", paths["--plot"]).err


def test_reproduce_writes_the_table_of_a_study(cli, tmp_path):
    for name in "abc":
        rs.Features(near()).save(tmp_path / f"{name}.safetensors")
    left = {
        name: {"path": tmp_path / f"{name}.safetensors", "size": size} for size, name in enumerate("ab", 1)
    }
    rs.run_study(
        {"metrics": "cka", "left": left, "right": {"c": tmp_path / "c.safetensors"}}, tmp_path / "out"
    )
    done = cli("reproduce", "--study", tmp_path / "out", "--json", "--csv", tmp_path / "out.csv")
    verdicts = [row["verdict"] for row in json.loads(done.out)["headline"]]
    assert pd.read_csv(tmp_path / "out.csv").verdict.tolist() == verdicts != []
