import csv
import os
import shutil
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import reference
from studies import N, csv_bytes, make_study, stored, write_model, write_toml

import repscope as rs
from repscope.study import _keys as keys
from repscope.study import _work as work
from repscope.study._finished import open_study
from repscope.study._run import run

NUMBERS = ("raw", "calibrated", "pvalue", "threshold", "chance")


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"aggregate": ["mean", "max-adjusted"], "preprocess": "platonic", "rng": 3, "alpha": 0.1},
        {"groups": [row // 6 for row in range(N)], "shuffle": "within", "interval": 0.9, "alpha": 0.02},
        {"block": 30},
        {"permutations": 9, "alpha": 0.2},
    ],
)
def test_each_row_is_what_compare_gives(study, out, options):
    table = rs.run_study(study | options, out)
    assert len(table) == 8 * len(options.get("aggregate", ["max"]))
    for row in table.itertuples():
        x, y = rs.load(study["left"][row.left]["path"]), rs.load(study["right"][row.right]["path"])
        result = rs.compare(x, y, row.metric, **{"permutations": 99, **options, "aggregate": row.aggregate})
        assert [getattr(row, name) for name in NUMBERS] == [getattr(result, name) for name in NUMBERS]
        assert (row.best_left, row.best_right) == result.best_layers
        if "interval" in options:
            assert (row.interval_low, row.interval_high) == result.interval
    written = pd.read_csv(out / "results.csv", converters=dict.fromkeys(NUMBERS, float))
    assert list(written)[:8] == [
        "left",
        "right",
        "metric",
        "raw",
        "calibrated",
        "pvalue",
        "qvalue",
        "threshold",
    ]
    pd.testing.assert_frame_equal(written[list(NUMBERS)], table[list(NUMBERS)], check_exact=True)


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [("all", ["a0 a1", "a0 a2", "a1 a2"]), ("consecutive", ["a0 a1", "a1 a2"])],
)
def test_pairs_without_right_models(tmp_path, out, pairs, expected):
    table = rs.run_study(make_study(tmp_path, 3, 0, metrics="cka", pairs=pairs), out)
    assert list(table.left + " " + table.right) == expected


def test_paths_and_groups_are_relative_to_the_study_file(tmp_path, out):
    ids, folder = [f"item{row}" for row in range(N)], tmp_path / "project"
    x = write_model(folder / "x.safetensors", 1, ids=ids, names=["early", "late"])
    distances = np.abs(np.subtract.outer(*[rs.load(x)["late"][:, 0]] * 2))
    np.save(folder / "brain.npy", distances)
    pd.DataFrame({"id": ids, "topic": np.arange(N) % 5})[::-1].to_csv(folder / "items.csv", index=False)
    study = {"metrics": ["rsa"], "groups": "items.csv:topic", "shuffle": "within"}
    study |= {"left": {"x": {"path": "x.safetensors", "layers": "late"}}}
    study |= {"right": {"x": {"path": "brain.npy", "rdm": True}}}
    row = rs.run_study(write_toml(study, folder / "study.toml"), out).iloc[0]
    result = rs.compare(
        rs.load(x)["late"], rs.RDM(distances), "rsa", groups=np.arange(N) % 5, shuffle="within"
    )
    assert (row.raw, row.threshold) == (result.raw, result.threshold)


def test_qvalues_are_benjamini_hochberg_per_metric(tmp_path, out):
    study = make_study(tmp_path, 4, 3)
    for seed, model in enumerate(study["left"].values()):
        write_model(model["path"], seed, signal=0.15 * seed)
    for _, rows in rs.run_study(study, out).groupby("metric"):
        p = rows.pvalue.to_numpy()
        by_definition = [min(12 * level / (p <= level).sum() for level in p if level >= own) for own in p]
        assert len(set(p)) > 4
        np.testing.assert_allclose(rows.qvalue, by_definition)


def test_too_few_permutations_for_the_qvalues_are_noted_with_the_number_needed(tmp_path, out):
    study = make_study(tmp_path, 6, 1, metrics="cka", permutations=19)
    for seed in range(1, 6):
        write_model(study["left"][f"a{seed}"]["path"], seed, signal=0)
    with pytest.warns(rs.DataWarning, match="Use permutations = 119"):  # 0.05 / 6 is 1 / 120
        assert rs.run_study(study, out).qvalue[0] > 0.05
    assert rs.run_study(study | {"permutations": 119}, out).qvalue[0] == pytest.approx(0.05)
    assert open_study(out).notes() == []


def test_a_rerun_does_only_what_is_new_or_changed(study, out, tmp_path):
    def computed():
        return run(study, out).computed

    assert computed() == 8
    before, first = stored(out), csv_bytes(out)
    assert (computed(), stored(out), csv_bytes(out)) == (0, before, first)
    study["left"]["renamed"] = study["left"].pop("a0") | {"family": "f", "size": 5}
    study["left"]["renamed"]["path"] = shutil.copy(
        tmp_path / "a0.safetensors", tmp_path / "moved.safetensors"
    )
    study |= {"workers": 1, "memory": "1GB"}
    assert computed() == 0
    study["metrics"].append("rsa")
    assert computed() == 4
    write_model(study["left"]["a1"]["path"], seed=77)
    assert computed() == 6
    study["right"]["b0"]["layers"] = "layer1"
    assert computed() == 6


def test_the_ids_are_part_of_the_content(tmp_path, out):
    ids = [f"item{row}" for row in range(N)]
    study = make_study(tmp_path, 1, 1, {"ids": ids}, metrics="cka")
    assert rs.run_study(study, out).calibrated[0] > 0.1
    path = study["left"]["a0"]["path"]
    rs.Features(dict(rs.load(path)), ids[::-1]).save(path)
    assert rs.run_study(study, out).calibrated[0] < 0.05


def test_every_setting_and_the_version_are_in_the_key(tmp_path, out, monkeypatch):
    study = make_study(tmp_path, 1, 1, metrics="mknn")
    halves, orders = (
        np.arange(N) // 30,
        np.random.default_rng(0).permuted(np.tile(np.arange(N), (2, 30, 1)), axis=2),
    )
    changes = [
        *({}, {"permutations": 50}, {"rng": 1}, {"aggregate": "mean"}, {"preprocess": "unit"}),
        *({"interval": 0.9}, {"block": 30}, {"metrics": "mknn:k=9"}),
        *({"permutations": given} for given in orders),
        *({"groups": groups, "shuffle": "within"} for groups in (halves, np.arange(N) % 2)),
        {"groups": halves, "shuffle": "both"},
    ]
    assert [run(study | change, out).computed for change in changes] == [1] * len(changes)
    monkeypatch.setattr(keys, "__version__", "99")
    assert run(study, out).computed == 1
    monkeypatch.setattr(keys, "RULES", 1)
    assert run(study, out).computed == 1


def test_another_alpha_computes_nothing_and_equals_a_fresh_run(study, out, tmp_path):
    rs.run_study(study | {"alpha": 0.01}, out)
    strict = csv_bytes(out)
    assert run(study | {"alpha": 0.2}, out).computed == 0
    rs.run_study(study | {"alpha": 0.2}, tmp_path / "fresh")
    assert csv_bytes(out) == csv_bytes(tmp_path / "fresh") != strict


def test_a_users_function_is_never_taken_from_an_earlier_run(tmp_path, out):
    study = make_study(tmp_path, 1, 1)
    for value in (0.25, 0.5):
        assert rs.run_study(study | {"metrics": [lambda x, y, value=value: value]}, out).raw[0] == value


@pytest.mark.parametrize(("memory", "aggregate"), [(None, ["max", "mean"]), ("40MB", "max")])
def test_each_model_is_prepared_once_per_metric(tmp_path, out, monkeypatch, memory, aggregate):
    """40 MB holds the models for one metric at a time, but not with all that metrics share."""
    study = make_study(tmp_path, 3, 3, {"n": 400}, metrics=["dcor", "mknn"], permutations=19)
    prepared = Counter()
    for kind in (rs.metrics.DistanceCorrelation, rs.metrics.MutualKNN):

        def counting(metric, layer, prepare=kind.prepare):
            prepared[metric.name] += 1
            return prepare(metric, layer)

        monkeypatch.setattr(kind, "prepare", counting)
    assert (
        rs.run_study(study | {"memory": memory, "aggregate": aggregate, "workers": 1}, out).error.isna().all()
    )
    assert prepared == {"dcor": 6 * 2, "mknn": 6 * 2}


@pytest.mark.slow
def test_little_memory_changes_no_result(tmp_path, out):
    study = make_study(tmp_path, 3, 2, {"n": 300, "layers": 4}, metrics=["dcor", "mknn:k=3", "mknn"])
    rs.run_study(study, out)
    rs.run_study(study | {"memory": "8MB"}, tmp_path / "tight")
    assert csv_bytes(out) == csv_bytes(tmp_path / "tight")


def test_failures_are_reported_and_lose_nothing_else(study, out, tmp_path):
    whole = rs.run_study(study, tmp_path / "whole").set_index(["left", "right", "metric"])
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "a0.safetensors").read_bytes()[:-50])
    study["left"] |= {
        "cut": str(tmp_path / "cut.safetensors"),
        "short": write_model(tmp_path / "s.safetensors", 1, n=40),
    }
    study["metrics"].insert(1, "mknn:k=500")
    with pytest.warns(rs.DataWarning, match="No result for"):
        table = rs.run_study(study, out).set_index(["left", "right", "metric"])
    pd.testing.assert_frame_equal(
        table.loc[table.error.isna(), [*NUMBERS, "qvalue"]], whole[[*NUMBERS, "qvalue"]]
    )
    assert table[table.error.notna()].raw.isna().all()
    assert "truncated" in table.error["cut", "b0", "cka"]
    assert "40 rows" in table.error["short", "b1", "cka"]
    assert "500" in table.error["a0", "b0", "mknn:k=500"]

    shutil.copy(write_model(tmp_path / "new.safetensors", 5), tmp_path / "cut.safetensors")
    assert run(study, out).computed == 4


def test_an_error_in_a_users_function_stops_only_that_metric(study, out):
    table = rs.run_study(study | {"metrics": [lambda x, y: 1 / 0, "cka"]}, out)
    assert table.error[::2].str.contains("division by zero").all()
    assert table.raw[1::2].notna().all()


def test_a_study_with_no_result_is_refused_and_keeps_the_earlier_table(study, out):
    rs.run_study(study, out)
    before = csv_bytes(out)
    with pytest.raises(rs.InputError, match=r"No pair has a result.*500"):
        rs.run_study(study | {"metrics": "mknn:k=500"}, out)
    assert csv_bytes(out) == before


def test_names_cannot_become_formulas(tmp_path, out):
    names = ["=1+1", "+x", "-x", "@x", " =x", "\t=x", "a\r=x", 'plain, "too"']
    path = write_model(tmp_path / "x.safetensors", 0, names=["=A1", "-B2"])
    left = {name: {"path": path, "=n": place} for place, name in enumerate(names)}
    table = rs.run_study({"metrics": "cka", "left": left, "right": {"=r": path}}, out)
    assert list(table.left) == names
    for file in ("trends.csv", "results.csv"):
        with open(out / file, newline="") as text:
            rows = list(csv.DictReader(text))
        words = [row[key] for row in rows for key in ("left", "right", "best_left", "number") if key in row]
        assert words and not any(word.lstrip().startswith(("=", "+", "-", "@")) for word in words)
    assert [row["left"] for row in rows[::7]] == ["'=1+1", 'plain, "too"']


def test_several_aggregates_cost_one_null_and_one_that_fails_stops_no_other(tmp_path, out):
    calls = []

    def metric(x, y):
        calls.append(1)
        return reference.cka(x, y)

    study = make_study(tmp_path, 1, 1, metrics=[metric], permutations=19, interval=0.9)
    table = rs.run_study(
        study | {"aggregate": ["max", "top:k=9", "mean", lambda table: 1 / 0, "diagonal"]}, out
    )
    assert len(calls) == 4 * (20 + 40)  # layer pairs, by draws and halves
    assert list(table.error.notna()) == [False, True, False, True, False]


def test_metrics_that_look_or_compare_alike_keep_their_own_scores(study, out):
    @dataclass(frozen=True)
    class Laplace(rs.metrics.Bilinear):
        width: float = field(default=1.0, repr=False, compare=False)
        name = "laplace"

        def matrix(self, layer):
            return rs.metrics.double_centre(np.exp(-layer.distances() / self.width))

    metrics = {"laplace:width=0.3": Laplace(0.3), "laplace:width=9": Laplace(9.0)}
    for row in rs.run_study(study | {"metrics": list(metrics.values())}, out).itertuples():
        x, y = rs.load(study["left"][row.left]["path"]), rs.load(study["right"][row.right]["path"])
        assert row.raw == rs.similarity(x, y, metrics[row.metric]).max()


def test_a_subclass_that_uses_its_side_is_prepared_for_each_side(tmp_path, out):
    class Lopsided(rs.metrics.CKA):
        name = "lopsided"

        def matrix(self, layer):
            return layer.gram() if layer.side == "x" else rs.metrics.double_centre(-layer.distances())

    study = make_study(tmp_path, 3, 0, metrics=[Lopsided()])
    for row in rs.run_study(study, out).itertuples():
        x, y = (rs.load(study["left"][name]["path"]) for name in (row.left, row.right))
        assert row.raw == rs.similarity(x, y, Lopsided()).max()


@pytest.mark.parametrize("restored", [False, True])
def test_nothing_is_stored_from_a_file_that_was_overwritten_during_its_comparison(
    tmp_path, out, monkeypatch, restored
):
    x, y = reference.related(N, [4, 4], seed=0)
    paths = [tmp_path / "x.npy", tmp_path / "y.npy"]
    np.save(paths[0], x)
    np.save(paths[1], y)
    study = {"metrics": "cka", "block": 30, "left": {"x": paths[0]}, "right": {"y": paths[1]}}
    before, score = paths[0].stat(), work.score

    def overwrite(values):
        with open(paths[0], "r+b") as file:
            np.save(file, values)
        os.utime(paths[0], ns=(before.st_atime_ns, before.st_mtime_ns))

    def disturbed(*arguments, **options):
        overwrite(x[::-1])
        scored = score(*arguments, **options)
        if restored:
            overwrite(x)
        return scored

    with monkeypatch.context() as patch, pytest.raises(rs.InputError, match="changed while it was compared"):
        patch.setattr(work, "score", disturbed)
        rs.run_study(study, out)
    assert stored(out) == {}
    overwrite(x)
    assert rs.run_study(study, out).raw[0] == rs.similarity(x, y, "cka", block=30)


def test_a_note_on_one_model_names_it_whatever_its_words(tmp_path, out):
    study = make_study(tmp_path, 2, 1, metrics="cka")
    write_model(study["left"]["a1"]["path"], seed=1, notes=["y: and x, too"])
    rs.run_study(study, out)
    assert list(open_study(out).pair_notes()) == ["a1: y: and x, too"]


def test_a_fault_of_repscope_itself_is_not_filed_as_a_failed_pair(study, out, monkeypatch):
    monkeypatch.setattr(work, "score", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rs.run_study(study, out)
