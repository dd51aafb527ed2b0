"""The examples that need no download run, and the study files, which are too large to run, are valid."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

from repscope.study._spec import read_study

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).parents[2] / "examples" / "convergence"


@pytest.mark.parametrize(
    ("name", "pairs"),
    [
        ("study", 4 * 10),
        ("metrics", 4 * 10),
        ("video-stand-in", 2 * 3),
        ("paper", 17 * 12),
        ("paper-video", 3 * 13),
    ],
)
def test_each_study_file_pairs_pictures_with_text(name, pairs):
    study = read_study(FOLDER / f"{name}.toml")
    assert len(study.pairs) == pairs
    assert "cka" in study.metrics and {right.origin["skip_first"] for _, right in study.pairs} == {False}
    assert {(left.origin["column"], right.origin["column"]) for left, right in study.pairs} == {
        ("video" if "video" in name else "image", "text")
    }


def test_the_example_of_two_recipes_finds_that_they_differ(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["recipes.py", str(tmp_path / "recipes.png")])
    result = runpy.run_path(str(FOLDER.parent / "recipes.py"))["result"]
    assert (result.shift_pvalues <= 0.05).any()
    assert (tmp_path / "recipes.png").exists()


@pytest.mark.parametrize(
    ("raw_p", "calibrated_p", "slope", "vanishes"),
    [
        (0.02, 0.5, 0.01, True),
        (0.02, 0.02, 0.09, False),
        (0.02, 0.5, 0.09, "undecided"),
        (0.5, 0.5, 0, "undecided"),
    ],
)
def test_the_headline_is_judged_by_its_written_criteria(raw_p, calibrated_p, slope, vanishes):
    script = runpy.run_path(str(FOLDER / "run.py"))
    trends = pd.DataFrame({"metric": list(script["TITLES"]), "raw_pvalue": raw_p, "gain_pvalue": 0.02})
    trends = trends.assign(
        calibrated_pvalue=[calibrated_p, 0.02, 0.02], raw_slope=0.1, calibrated_slope=slope
    )
    trends = trends.assign(raw_rho=1, calibrated_rho=[1, 1, -1], gain_rho=1)
    assert script["judge"](trends).tolist() == [raw_p < 0.05, vanishes, False, True, True]
