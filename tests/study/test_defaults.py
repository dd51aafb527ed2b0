"""A study answers and refuses as `compare` does, also on samples of the rows."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from bounds import at_most
from scipy.signal import lfilter
from scipy.spatial.distance import pdist

import repscope as rs
from repscope.study._finished import open_study
from repscope.study._run import run
from repscope.study._spec import read_study

N = 120


def noise(seed, n=N, width=5):
    return np.random.default_rng(seed).normal(size=(2, n, width))


def series(values, memory=0.9):
    return lfilter([1], [1, -memory], values, axis=-2)


def pair(x, y, **options):
    return {"left": {"x": {"features": x}}, "right": {"y": {"features": y}}, **options}


A, B = noise(0)
CASES = {
    "groups": (rs.Features(A, groups=np.arange(N) // 4), A + B, {}),
    "repeats": (*np.tile([A[:40], (A + B)[:40]], (1, 3, 1)), {}),
    "ordered": (series(A), series(A + B), {}),
    "free": (series(A), series(B), {"shuffle": "free"}),
    "shared layer": ({"in": A, "out": B}, {"in": A, "out": B + noise(1)[0]}, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_defaults_are_those_of_compare(tmp_path, case):
    x, y, options = CASES[case]
    with warnings.catch_warnings(record=True) as from_study:
        warnings.simplefilter("always", rs.DataWarning)
        table = rs.run_study(pair(x, y, **options), tmp_path)
    with warnings.catch_warnings(record=True) as from_compare:
        warnings.simplefilter("always", rs.DataWarning)
        direct = rs.compare(x, y, ["cka-unbiased", "mknn"], **options)
    assert table.metric.tolist() == ["cka-unbiased", "mknn:k=10"]
    for found, expected in zip(open_study(tmp_path).results.values(), direct, strict=True):
        assert (found.raw, found.threshold, found.pvalue) == (
            expected.raw,
            expected.threshold,
            expected.pvalue,
        )
        assert [note.code for note in found.notes] == [note.code for note in expected.notes]
    assert bool(from_study) == bool(from_compare)


def test_missing_pairs_and_a_share_of_the_rows_are_scored_as_by_compare(tmp_path):
    runs = np.arange(N) // 12
    across = rs.RDM(np.where(pdist(runs[:, None]) > 0, pdist(A + B), np.nan))
    for folder, y, metric in [("gaps", across, "rsa"), ("share", A + B, "mknn:k=0.1")]:
        (row,) = rs.run_study(pair(A, y, metrics=metric), tmp_path / folder).itertuples()
        direct = rs.compare(A, y, metric)
        assert (row.raw, row.threshold) == pytest.approx((direct.raw, direct.threshold))


def test_the_default_metrics_suit_a_control_that_is_an_rdm():
    metrics = read_study(pair(A, B, control=rs.RDM(pdist(A)))).metrics
    assert [metric.name for metric in metrics.values()][1] == "rsa"


@pytest.mark.parametrize("rows", [None, 15])
def test_a_refused_pair_has_its_cause_in_toml_and_loses_no_other(tmp_path, rows):
    x, y = series(noise(2), 0.95)
    study = pair(x, y, metrics="cka-unbiased", rows=rows)
    study["right"]["related"] = rs.Features(x + 0.1 * B)
    with ThreadPoolExecutor(1) as executor:
        outcome = run(study, tmp_path, executor)
    assert [cell.right for cell in outcome.failures] == ["y"]
    assert 'shuffle = "shift"' in next(iter(outcome.failures.values()))
    (result,) = outcome.study.results.values()
    assert result.pvalue <= 0.05 and "ordered-rows" in [note.code for note in result.notes]
    assert not run(study | {"shuffle": "free"}, tmp_path).failures


def test_ordered_rows_are_judged_at_the_alpha_of_each_run(tmp_path):
    x, y = series(noise(0), 0.5)
    pvalue = rs.compare(x, y, shuffle="free").pvalue
    study = pair(x, y, metrics="cka-unbiased")
    assert 0.01 < pvalue < 0.9
    assert rs.run_study(study | {"alpha": pvalue * 0.9}, tmp_path).calibrated[0] == 0
    with pytest.raises(rs.InputError, match="Adjacent rows are alike"):
        rs.run_study(study | {"alpha": pvalue * 1.1}, tmp_path)


@pytest.mark.parametrize("rows", [None, 60])
def test_the_interval_of_a_slow_series_is_withheld(tmp_path, rows):
    x = series(A, 0.98)
    table = rs.run_study(pair(x, x + 0.1 * B, metrics="cka-unbiased", interval=0.9, rows=rows), tmp_path)
    assert table.interval_low.isna().all() and "for an interval" in table.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["repeats", "series"])
def test_samples_of_dependent_rows_keep_the_level(tmp_path, kind):
    trials, right = 40, {}
    for seed in range(trials + 1):
        values = noise(seed, 160)[0]
        right[f"m{seed}"] = rs.Features(np.tile(values[:40], (4, 1)) if kind == "repeats" else series(values))
    study = {"metrics": "cka-unbiased", "permutations": 19, "left": {"x": right.pop("m0")}, "right": right}
    table = rs.run_study(study | {"rows": 32}, tmp_path)
    assert (table.pvalue <= 0.05).sum() <= at_most(trials, 0.05)
    assert kind == "series" or table.error.isna().all()
