import json
import signal
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from extract import tiny
from extract.tiny import assert_same
from torch import nn

import repscope as rs
from repscope._extract import spool
from repscope._extract.table import extract_table

X = torch.arange(80.0).reshape(40, 2)


class Scaled(nn.Module):
    """Stops, as on Ctrl-C, when it meets one item."""

    def __init__(self, stop_at=None, weight=2.0, shift=0.0):
        super().__init__()
        self.weight, self.stop_at, self.shift = nn.Parameter(torch.tensor(weight)), stop_at, shift
        self.seen = set()

    def forward(self, x):
        rows = {int(value) // 2 for value in x[:, 0]}
        if self.stop_at in rows:
            raise KeyboardInterrupt
        self.seen |= rows
        return x * self.weight + self.shift


@pytest.fixture
def interrupted(tmp_path):
    """An output path whose run stopped after 24 of the 40 rows."""
    out = tmp_path / "x.safetensors"
    with pytest.raises(KeyboardInterrupt):
        rs.extract(Scaled(stop_at=25), X, out=out, batch_size=4)
    assert not out.exists()
    return out


def test_a_rerun_does_only_the_rest_even_with_another_batch_size(interrupted):
    model = Scaled()
    assert_same(rs.extract(model, X, out=interrupted, batch_size=7), [2 * X], 0)
    assert model.seen == {0, *range(24, 40)}  # row 0 is the rehearsal's
    assert list(interrupted.parent.iterdir()) == [interrupted]


@pytest.mark.parametrize("change", ["input", "weight", "code"])
def test_a_run_with_anything_else_changed_starts_over(interrupted, change):
    x = X.clone()
    x[10, 1] += change == "input"
    model = Scaled(weight=2 + 1e-6 * (change == "weight"), shift=float(change == "code"))
    features = rs.extract(model, x, out=interrupted)
    assert_same(features, [x * model.weight.detach() + model.shift], 1e-7)
    assert model.seen == set(range(40))


@pytest.mark.parametrize("name", ["rows", "state.json"])
def test_a_damaged_partial_run_starts_over(interrupted, name):
    (interrupted.parent / "x.safetensors.partial" / name).write_bytes(b"{")
    assert_same(rs.extract(Scaled(), X, out=interrupted), [2 * X], 0)


def test_a_partial_run_under_other_rules_of_pooling_starts_over(interrupted, monkeypatch):
    monkeypatch.setattr("repscope._extract.run.RULES", 1)
    model = Scaled()
    assert_same(rs.extract(model, X, out=interrupted), [2 * X], 0)
    assert model.seen == set(range(40))


def test_a_partial_run_of_a_newer_format_is_refused(interrupted):
    (interrupted.parent / "x.safetensors.partial" / "state.json").write_text('{"format": 2}')
    with pytest.raises(rs.InputError, match="newer repscope"):
        rs.extract(Scaled(), X, out=interrupted)


def test_an_interruption_keeps_the_file_that_was_there(tmp_path):
    out = tmp_path / "x.safetensors"
    first = rs.extract(Scaled(), X, out=out)
    with pytest.raises(KeyboardInterrupt):
        rs.extract(Scaled(stop_at=25, weight=5.0), X, out=out)
    assert_same(rs.load(out), [2 * X], 0)
    assert_same(first, [2 * X], 0)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes(tmp_path):
    script = """
import os, signal, sys, torch, repscope as rs
from repscope._extract import spool
spool.SECONDS_BETWEEN_RECORDS = 0
model = torch.nn.Identity()
model.register_forward_hook(lambda m, a, out: os.kill(os.getpid(), signal.SIGKILL) if 50 in out else None)
rs.extract(model, torch.arange(80.0).reshape(40, 2), out=sys.argv[1], batch_size=4)
"""
    out, seen = tmp_path / "x.safetensors", set()
    assert subprocess.run([sys.executable, "-c", script, out], check=False).returncode == -signal.SIGKILL
    model = nn.Identity()
    model.register_forward_hook(lambda _, __, rows: seen.update(rows[:, 0].tolist()))
    assert_same(rs.extract(model, X, out=out), [X], 0)
    assert seen == {0, *range(48, 80, 2)}
    assert list(tmp_path.iterdir()) == [out]


def test_two_runs_with_one_output_do_not_mix_their_rows(tmp_path):
    out = tmp_path / "x.safetensors"
    with ThreadPoolExecutor(3) as threads:
        runs = [
            threads.submit(rs.extract, Scaled(weight=w), X, out=out, batch_size=1) for w in (2.0, 3.0, 4.0)
        ]
    for run, weight in zip(runs, (2, 3, 4), strict=True):
        assert_same(run.result(), [weight * X], 0)
    assert any(np.array_equal(rs.load(out)["output"], weight * X) for weight in (2, 3, 4))


@pytest.mark.parametrize("changed", [False, True])
def test_a_table_resumes_unless_a_file_changed(saved, tmp_path, monkeypatch, changed):
    images, out = tiny.images(7), tmp_path / "out" / "vit.safetensors"
    for row in range(6):
        images[row].save(tmp_path / f"{row}.png")
    (tmp_path / "t.csv").write_text("id,image\n" + "".join(f"0{row},{row}.png\n" for row in range(6)))
    written, write = [], spool.Spool.write

    def write_once_stopping(self, rows, layers):
        written.append([row for (row,) in rows])
        if len(written) == 3:
            raise KeyboardInterrupt
        write(self, rows, layers)

    monkeypatch.setattr(spool.Spool, "write", write_once_stopping)
    with pytest.raises(KeyboardInterrupt):
        extract_table(saved("vit"), tmp_path / "t.csv", "image", out, batch_size=2)
    assert json.loads((tmp_path / "out" / "vit.safetensors.partial" / "state.json").read_text())["done"] == 4
    if changed:
        images[2] = images[6]
        images[2].save(tmp_path / "2.png")
    features = extract_table(saved("vit"), tmp_path / "t.csv", "image", out, batch_size=2)
    assert written[3:] == ([[0, 1], [2, 3], [4, 5]] if changed else [[4, 5]])
    assert features.ids == ("00", "01", "02", "03", "04", "05")
    assert_same(features, rs.extract(saved("vit"), images[:6]))


@pytest.mark.parametrize("name", [None, "x.safetensors"])
def test_features_are_never_all_in_memory(tmp_path, name):
    model, x = nn.Sequential(nn.Linear(2, 2**15), nn.Tanh()), torch.linspace(-1, 1, 800).reshape(400, 2)
    rs.extract(model, x[:2], out=tmp_path / "warm.safetensors")  # imports are not what is measured
    tracemalloc.start()
    try:
        features = rs.extract(model, x, out=name and tmp_path / name)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * 2**16 * 4 / 4
    np.testing.assert_allclose(features["1"][-3:], model(x[-3:]).detach(), atol=1e-6)
