import math

import numpy as np
import pandas as pd
import pytest
from studies import make_study, write_model

from repscope.study._run import run


def left_trend(study, tmp_path):
    return next(trend for trend in run(study, tmp_path / "out").trends if trend.side == "left")


@pytest.fixture
def study(tmp_path):
    """Six left models whose signal grows with their size."""
    study = make_study(tmp_path, 6, 2, {"n": 200}, metrics="cka", permutations=39)
    for place, model in enumerate(study["left"].values()):
        write_model(model["path"], place, signal=0.5 * 1.5**place, n=200)
        model["family"] = "one"
    return study


def test_a_trend_averages_over_trained_partners_and_keeps_controls_apart(study, tmp_path):
    for side in ("left", "right"):
        path = write_model(
            tmp_path / f"{side}.safetensors", len(side) + 50, 0, n=200, provenance={"untrained": True}
        )
        study[side]["control"] = {"path": path, "size": 1e9}
    trend = left_trend(study, tmp_path)
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    means = table[table.right != "control"].groupby("left").calibrated.mean()
    assert {p.name: p.calibrated for p in trend.points + trend.controls} == pytest.approx(dict(means))
    assert [point.name for point in trend.controls] == ["control"]
    assert trend.slopes("calibrated")["one"] == pytest.approx(np.polyfit(range(6), means[:6], 1)[0])
    row = pd.read_csv(tmp_path / "out" / "trends.csv").iloc[1]
    assert (row.score, row.models, row.rho, row.pvalue) == ("calibrated", 6, 1, pytest.approx(2 / 720))


def test_models_are_permuted_only_within_their_family(study, tmp_path):
    for place, model in enumerate(study["left"].values()):
        model["family"] = f"family{place // 2}"
    trend = left_trend(study, tmp_path)
    assert trend.tests["raw"].pvalue == 2 / 8
    assert trend.direction("raw", 0.05) == "too few models"
    assert "even a perfect one would have p = 0.25" in trend.notes[0]


def test_a_falling_distance_is_rising_agreement(study, tmp_path):
    trend = left_trend(study | {"metrics": "shape-distance"}, tmp_path)
    assert (trend.tests["raw"].rho, trend.tests["calibrated"].rho) == (-1, 1)
    assert [trend.direction(score, 0.05) for score in trend.tests] == ["rises", "rises"]


@pytest.mark.parametrize("how", ["declared", "revision", "step", "consecutive"])
def test_checkpoints_get_a_curve_and_no_pvalue(study, tmp_path, how):
    for place, model in enumerate(study["left"].values()):
        if how == "declared":
            model["checkpoint"] = True
        elif how == "step":
            model["step"] = model.pop("size")
        elif how == "revision":
            write_model(model["path"], place, n=200, provenance={"model": "m", "revision": f"step{place}"})
    trend = left_trend(study | ({"pairs": how, "right": {}} if how == "consecutive" else {}), tmp_path)
    assert len(trend.points) == (5 if how == "consecutive" else 6)
    assert all(math.isnan(test.pvalue) for test in trend.tests.values())


def test_models_with_no_family_get_a_curve_and_no_pvalue(study, tmp_path):
    del study["left"]["a0"]["family"]
    assert left_trend(study, tmp_path).tests["raw"].pvalue == pytest.approx(2 / 120)
    del study["left"]["a1"]["family"]
    trend = left_trend(study, tmp_path)
    assert [note.code for note in trend.notes] == ["withheld"] and trend.tests["raw"].rho == 1
    assert pd.read_csv(tmp_path / "out" / "trends.csv").query("side == 'left'").pvalue.isna().all()
    assert "Some models have no family" in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_a_model_that_missed_a_partner_is_left_out_and_not_averaged_over_the_rest(study, tmp_path):
    ids = [f"item{row}" for row in range(200)]
    write_model(study["right"]["b0"]["path"], 60, n=200, ids=ids)
    write_model(study["left"]["a2"]["path"], 61, n=200, ids=[f"other{name}" for name in ids])
    trend = left_trend(study, tmp_path)
    assert [point.name for point in trend.points] == ["a0", "a1", "a3", "a4", "a5"]
    assert trend.notes == ["Left out, as a pair failed: 'a2'."]


def test_without_right_models_each_is_averaged_over_all_the_others(study, tmp_path):
    trend = left_trend(study | {"right": {}}, tmp_path)
    table = pd.read_csv(tmp_path / "out" / "results.csv")
    assert trend.points[2].raw == pytest.approx(
        table.raw[(table.left == "a2") | (table.right == "a2")].mean()
    )


def test_a_number_that_is_constant_within_each_family_is_named_as_the_cause(study, tmp_path):
    for place, model in enumerate(study["left"].values()):
        model |= {"family": f"family{place // 3}", "size": 1 + place // 3}
    trend = left_trend(study, tmp_path)
    assert trend.direction("raw", 0.05) == "constant within families"
    assert [note for note in trend.notes if "constant within each family" in note] == trend.notes != []
    assert "The number is constant within each family" in (tmp_path / "out" / "report.html").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(("metric", "noted"), [("cka", True), ("cka-unbiased", False), ("mknn", False)])
def test_a_trend_of_cka_over_unequal_widths_names_the_unbiased_estimator(study, tmp_path, metric, noted):
    study["metrics"] = metric
    assert left_trend(study, tmp_path).notes == []
    for place, model in enumerate(study["left"].values()):
        write_model(model["path"], place, n=200, width=6 * 2**place)
    notes = left_trend(study, tmp_path).notes
    assert any("widths lower cka" in note and "cka-unbiased" in note for note in notes) == noted
