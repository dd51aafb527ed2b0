import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import repscope as rs
from repscope._reproduce import run as _run
from repscope._reproduce.claim import grid
from repscope._reproduce.claims import CLAIMS
from repscope._reproduce.run import run_claim
from repscope._reproduce.store import TrialFile

# This claim has undefined scores, which JSON stores as null.
CLAIM, CELLS = CLAIMS["debiased"], grid(3, n=16, d=8, strength=[0.0, 2.0], permutations=19)


def counting(calls, stop_at=None):
    def trial(rng, **settings):
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        calls.append(settings)
        return CLAIM.trial(rng, **settings)

    return replace(CLAIM, trial=trial)


def test_a_stopped_run_resumes_to_the_same_table(tmp_path, monkeypatch):
    monkeypatch.setattr(_run, "SAVE_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        run_claim(counting([], stop_at=4), CELLS, 0, tmp_path)
    calls = []
    resumed = run_claim(counting(calls), CELLS, 0, tmp_path)
    assert len(calls) == 2
    assert resumed.table.depcols.isna().any()
    assert resumed.table.equals(run_claim(CLAIM, CELLS).table)


def test_another_seed_or_a_damaged_file_is_run_afresh(tmp_path):
    first, calls = run_claim(CLAIM, CELLS, 0, tmp_path), []
    next(tmp_path.iterdir()).write_text('{"format": 1, "ke')
    assert run_claim(counting(calls), CELLS, 0, tmp_path).table.equals(first.table)
    assert len(calls) == 3
    assert not run_claim(CLAIM, CELLS, 1, tmp_path).table.equals(first.table)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    store = TrialFile(tmp_path, {"claim": "width"})
    store.path.write_text('{"format": 2}')
    with pytest.raises(rs.InputError, match="format 2"):
        store.read()
    assert json.loads(store.path.read_text()) == {"format": 2}


def test_format_1_still_opens(tmp_path):
    store = TrialFile(tmp_path, {"claim": "snr", "settings": {"n": 8}, "seed": 0, "version": "0.1.0"})
    shutil.copy(Path(__file__).with_name("trials-v1.json"), store.path)
    assert store.read() == [[{"calibrated": 0.25}], [{"calibrated": None}]]
