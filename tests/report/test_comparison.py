import re

import numpy as np
import pytest

import repscope as rs
from repscope._questions.common.report import write_report
from repscope._questions.pair.words import methods
from repscope._questions.pair.words import page as page_of
from repscope._show.page import score

X, NOISE = np.random.default_rng(0).normal(size=(2, 60, 5))


def write_comparison_report(results, path):
    write_report(page_of(results, "xy"), path, "xy", [{}, {}])


def test_the_command_writes_the_verdict_and_the_notes(cli, tmp_path):
    np.savez(tmp_path / "x.npz", first=X, flat=np.ones_like(X))
    np.save(tmp_path / "y.npy", X + NOISE)
    assert cli("compare", tmp_path / "x.npz", tmp_path / "y.npy", "--report", tmp_path / "r.html").code == 0
    page, result = (tmp_path / "r.html").read_text("utf-8"), rs.compare(X, X + NOISE)
    assert re.search(r"cka-unbiased:\s+above shuffled pairing", page)
    assert f"<b>{result.calibrated:.3f}</b>" in page and "constant (every row is the same)" in page


def test_unrelated_inputs_are_called_not_significant(tmp_path):
    write_comparison_report([rs.compare(X, NOISE, permutations=999, alpha=0.001)], tmp_path / "r.html")
    assert re.search(r"cka-unbiased:\s+not significant", (tmp_path / "r.html").read_text("utf-8"))


def test_the_methods_state_the_settings_that_were_used():
    options = dict(groups=np.arange(60) % 4, shuffle="within", preprocess="zscore", aggregate="mean")
    text = methods([rs.compare([X, NOISE], X, "mknn:k=7", permutations=49, alpha=0.1, rng=3, **options)])
    for part in (
        "60 items",
        "k = 7",
        "Huh",
        "unit variance",
        "(mean)",
        "49 permutations within 4",
        "seed 3",
        "α = 0.1",
    ):
        assert part in text


def test_a_report_replaces_only_an_html_file(tmp_path):
    with pytest.raises(rs.InputError, match=r"must end in \.html"):
        write_comparison_report([rs.compare(X, X)], tmp_path / "features.npy")


def test_a_small_score_is_not_shown_as_zero():
    assert [score(value) for value in (0, 0.00004, 0.1234, None)] == ["0.000", "4e-05", "0.123", "–"]
