import base64
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from studies import make_study, write_model

import repscope as rs
from repscope._chance.trends import RankTrend
from repscope.study._report import charts, findings
from repscope.study._report import page as study_report
from repscope.study._run import run


def test_the_verdict_follows_the_data(tmp_path):
    study = make_study(tmp_path, 2, 1, metrics="cka", alpha=0.02)
    verdicts = []
    for unrelated in (None, "a0", "a1"):
        if unrelated:
            write_model(study["left"][unrelated]["path"], len(verdicts), signal=0)
        finished = run(study, tmp_path / "out").study
        verdicts += findings.verdict(finished, list(findings.summaries(finished)))
        assert verdicts[-1] in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert [text.split(" above")[0] for text in verdicts] == [
        "Every pair is",
        "1 of 2 pairs is",
        "No pair is",
    ]


@pytest.mark.parametrize(
    ("raw", "calibrated", "sentence"),
    [
        ((1, 0.01), (1, 0.01), "Agreement rises under cka, both raw and calibrated."),
        (
            (1, 0.01),
            (0.2, 0.6),
            "Raw agreement rises under cka, but no clear trend is left after calibration.",
        ),
        ((1, 0.01), (-1, 0.01), "Calibrated agreement falls under cka, while the raw score rises."),
        ((0.1, 0.9), (0.1, 0.9), "There is no clear trend under cka."),
    ],
)
def test_whether_a_trend_survives_calibration_is_said_in_words(tmp_path, raw, calibrated, sentence):
    outcome = run(make_study(tmp_path, 2, 1, metrics="cka"), tmp_path / "out")
    tests = {"raw": RankTrend(0, *raw, 0.001), "calibrated": RankTrend(0, *calibrated, 0.001)}
    assert list(findings.trend_findings(outcome.study, [replace(outcome.trends[0], tests=tests)])) == [
        sentence
    ]


@pytest.mark.parametrize("metric", ["cka", "shape-distance"])
def test_a_layer_map_marks_the_significant_pair_where_it_is(metric):
    rng = np.random.default_rng(0)
    x, y = list(rng.normal(size=(3, 50, 4))), list(rng.normal(size=(4, 50, 4)))
    y[3], x[2] = x[0] + 0.01 * y[3], np.ones((50, 4))
    drawn = charts.layer_map(rs.compare(x, y, metric, permutations=999, alpha=0.001))
    pixels = np.asarray(Image.open(BytesIO(base64.b64decode(drawn.uri.split(",")[1]))).convert("RGB"))
    cells = pixels.reshape(3, len(pixels) // 3, 4, -1, 3)
    assert np.argwhere((cells == 255).all(axis=-1).any(axis=(1, 3))).tolist() == [[2, 3]]  # bottom right
    assert tuple(cells[2, 0, 3, 0]) == (253, 231, 36)  # the bright end of viridis
    assert (cells[0] == 0xDD).all()  # the constant layer


def test_a_large_study_draws_some_metrics_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(study_report, "MOST_CARDS", 5)
    rs.run_study(make_study(tmp_path), tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert page.count("<img") == page.count('href="#p') - 1 == 4
    assert "only the first 1 of 2 metrics" in page
