"""Long work says how long it will take, from the time of its first batches."""

import itertools

import numpy as np
import pytest

import repscope as rs
from repscope._base.progress import advance, step
from repscope._compute import run

X = np.random.default_rng(0).standard_normal((64, 8))
ANNOUNCED = "This will take about"


@pytest.fixture
def slow_clock(monkeypatch):
    """Ten minutes pass whenever the work reports."""
    monkeypatch.setattr(run, "monotonic", itertools.count(0, 600).__next__)


def test_the_estimate_is_the_rest_at_the_present_rate_and_is_given_once(slow_clock, capsys):
    with run.Run().started("Working"):
        for _ in range(20):
            advance(1 / 20)
    assert capsys.readouterr().err == f"{ANNOUNCED} 3 hours. To be quicker, use fewer rows.\n"


def test_one_slow_stretch_is_not_announced(monkeypatch, capsys):
    monkeypatch.setattr(run, "monotonic", iter([0, 30, 33, 36, 39]).__next__)  # the first compiles a kernel
    with run.Run().started("Working"):
        for share in (0.01, 0.33, 0.33, 0.33):
            advance(share)
    assert capsys.readouterr().err == ""


def test_the_estimate_comes_with_the_ways_out_that_apply(slow_clock, capsys):
    rs.compare([X] * 8, [X] * 8, "procrustes")
    text = capsys.readouterr().err
    assert "permutations=19" in text and "fewer layers" in text and "moments" not in text
    tall = np.tile(X, (32, 1))
    rs.compare(tall, tall, "cka")
    text = capsys.readouterr().err
    assert "null='moments'" in text and "block=1024" in text and "layers" not in text


def test_short_work_is_silent_and_long_work_can_be_silenced(request, capsys):
    rs.compare(X, X)
    request.getfixturevalue("slow_clock")
    rs.compare([X] * 8, [X] * 8, progress=False)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("function", "sides", "options"),
    [
        (rs.compare, (X, X), {"interval": 0.9}),
        (rs.compare, (X, X), {"block": 16}),
        (rs.compare, (X, X, ["cka", "mknn"]), {"shuffle": "shift", "alpha": 0.2}),
        (rs.similarity, (X, X), {}),
        (rs.sample_curve, (X, X), {}),
        (rs.difference, (X, [X, X**2], X**3), {}),
        (rs.compare_items, (X, X), {}),
        (rs.compare_models, ({"a": [X, X], "b": [X**2, X]},), {"interval": 0.9}),
        (rs.compare_subjects, ({"a": X}, {"b": X**2, "c": X**3}, "cka"), {"permutations": 19}),
    ],
)
def test_the_steps_of_every_question_add_up_to_the_whole(monkeypatch, function, sides, options):
    amounts = []
    monkeypatch.setattr(run.Running, "advance", lambda running, amount: amounts.append(amount))
    function(*sides, workers=1, **options)
    assert min(amounts) >= 0 and sum(amounts) == pytest.approx(1)


def test_a_step_counts_once_whatever_it_reports(monkeypatch):
    amounts = []
    monkeypatch.setattr(run.Running, "advance", lambda running, amount: amounts.append(amount))
    with run.Run().started("Working"):
        with step(0.25):
            advance(7)
        with step(0.75):
            advance(0.2)
    assert np.cumsum(amounts) == pytest.approx([0.25, 0.25, 0.4, 1])


def test_a_study_is_announced_once_as_a_whole(slow_clock, capsys, tmp_path):
    np.save(path := tmp_path / "model.npy", X)
    left = {f"m{number}": {"path": path, "layers": "*"} for number in range(8)}
    rs.run_study({"metrics": ["procrustes"], "left": left}, tmp_path / "out")
    assert capsys.readouterr().err.count(ANNOUNCED) == 1
