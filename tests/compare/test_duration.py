"""Long work is announced before it begins."""

import numpy as np
import pytest

import repscope as rs
from repscope._scoring import duration, tables

WIDE = np.random.default_rng(0).standard_normal((2048, 600), np.float32)


class BeganError(Exception):
    pass


@pytest.fixture
def said(monkeypatch, capsys):
    """What a call prints before it scores anything."""

    def stop(*arguments):
        raise BeganError

    def run(function, *arguments, **options):
        with pytest.raises(BeganError):
            function(*arguments, workers=1, **options)
        return capsys.readouterr().err

    monkeypatch.setattr(tables, "_planned", stop)
    return run


def test_the_estimate_comes_with_the_ways_out_that_apply(said):
    text = said(rs.compare, [WIDE] * 8, [WIDE] * 8, "procrustes")
    assert "This will take about" in text and "-K 19" in text and "fewer layers" in text
    assert "block=" in text and "moments" not in text
    text = said(rs.compare, WIDE[:1000], WIDE[:1000], permutations=10**6)
    assert "null='moments'" in text and "layers" not in text and "block=" not in text


def test_the_ways_out_are_short_work_and_it_can_be_silenced(said):
    assert said(rs.compare, WIDE, WIDE, permutations=10**6, null="moments") == ""
    assert said(rs.compare, WIDE, WIDE, "procrustes", permutations=19) == ""
    assert said(rs.compare, WIDE, WIDE, permutations=10**6, progress=False) == ""


@pytest.mark.parametrize("metric", [*rs.metrics.names(), "rsa:corr=kendall"])
def test_every_metric_and_question_has_an_estimate(said, monkeypatch, metric):
    monkeypatch.setattr(duration, "LONG_SECONDS", 0)
    x = WIDE[:64, :8]
    calls = {
        rs.compare: (x, x),
        rs.similarity: (x, x),
        rs.sample_curve: (x, x),
        rs.difference: (x, x, x),
        rs.compare_models: ({"a": x, "b": x},),
        rs.compare_subjects: ({"a": x}, {"b": x}),
    }
    for function, sides in calls.items():
        assert said(function, *sides, metric).count("This will take") == 1, function


def test_a_study_is_announced_once_as_a_whole(said, tmp_path):
    path = str(tmp_path / "model.npy")
    np.save(path, WIDE[:1000])
    study = {"metrics": ["procrustes"], "left": {f"m{number}": {"path": path} for number in range(8)}}
    assert said(rs.compare, WIDE[:1000], WIDE[:1000], "procrustes") == ""
    text = said(lambda workers: rs.run_study(study | {"workers": workers}, tmp_path / "out"))
    assert text.count("This will take") == 1
