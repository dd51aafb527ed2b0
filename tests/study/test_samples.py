"""`rows`: each size is the mean over disjoint samples."""

import numpy as np
import pandas as pd
import pytest
from bounds import at_most
from scipy.spatial.distance import pdist
from scipy.stats import chi2
from studies import csv_bytes, make_study, write_toml

import repscope as rs
from repscope._chance.samples import disjoint_samples
from repscope._chance.streams import Streams
from repscope._scoring import Options
from repscope.study._finished import open_study
from repscope.study._run import run
from repscope.study._samples import MOST_SAMPLES, draw_samples, mean_of
from repscope.study.headline import headline

N = 120
RNG = np.random.default_rng(0)
SHARED = RNG.normal(size=(N, 4))
X, Y = ([SHARED + 2 * RNG.normal(size=(N, 4)) for _ in range(2)] for _ in range(2))


def study_of(x=X, y=Y, **options):
    return {"metrics": "cka", "left": {"x": rs.Features(x)}, "right": {"y": rs.Features(y)}, **options}


def singly(size, groups=None, control=None, x=X, y=Y, **options):
    """`compare` on each sample, as if its rows were all that there is."""
    results = []
    for rows, own in draw_samples(size, Options.from_keywords(groups=groups, **options), len(x[0]), groups):
        cut = {name: v[rows] for name, v in (("groups", groups), ("control", control)) if v is not None}
        results.append(
            rs.compare(
                [a[rows] for a in x], [b[rows] for b in y], "cka", rng=own.chance.rng, **cut, **options
            )
        )
    return results


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"preprocess": "zscore", "control": SHARED[:, :1]},
        {"groups": np.arange(N) % 3, "shuffle": "within"},
        {"groups": np.arange(N) // 4, "shuffle": "between"},
        {"null": "moments"},
        {"block": 25},
        {"aggregate": "max-adjusted", "alpha": 0.2},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
def test_a_size_is_the_mean_of_compare_on_its_samples(tmp_path, options):
    (row,) = rs.run_study(study_of(rows=52, **options), tmp_path).itertuples()
    results = singly(52, **options)
    assert (row.rows, row.samples, row.n) == (52, 2, results[0].n)
    for name in ("raw", "chance", "calibrated"):
        assert getattr(row, name) == pytest.approx(np.mean([getattr(r, name) for r in results]), abs=1e-9)
    null = np.mean([result.null for result in results], axis=0)
    beyond = 0
    if "control" in options:  # by Fisher's method
        beyond = chi2.sf(-2 * np.log([r.settings["pvalue_beyond"] for r in results]).sum(), 4)
    assert row.pvalue == pytest.approx(max((1 + np.sum(null >= row.raw)) / 201, beyond))
    assert ("control" in row._fields) == ("control" in options)


def test_all_rows_give_the_plain_result_and_too_many_fail_alone(tmp_path):
    with pytest.warns(rs.DataWarning, match="at 121 rows.*only 120 rows in common"):
        table = rs.run_study(study_of(rows=[N + 1, N]), tmp_path).set_index("rows")
    plain = rs.compare(X, Y, "cka")
    assert (table.calibrated[N], table.pvalue[N], table.samples[N]) == (plain.calibrated, plain.pvalue, 1)
    assert pd.isna(table.raw[N + 1])


def test_rows_are_matched_by_id_before_they_are_sampled(tmp_path):
    order = np.random.default_rng(1).permutation(N)
    x, y = (
        rs.Features(X[0], ids=[f"i{i}" for i in range(N)]),
        rs.Features(X[0][order], [f"i{i}" for i in order]),
    )
    assert rs.run_study(study_of(x, y, rows=30), tmp_path).raw[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("groups", "shuffle"),
    [
        (None, None),
        (np.arange(100) % 4, "within"),
        (np.arange(100) // 3, "within"),
        (np.arange(100) // 4, "both"),
    ],
)
def test_samples_are_disjoint_and_respect_the_groups(groups, shuffle):
    samples = disjoint_samples(100, 24, groups, shuffle, Streams.of(0))
    taken = np.concatenate(samples)
    assert len(samples) == 4 and len(set(taken)) == len(taken)
    for rows in samples:
        if groups is None:
            assert len(rows) == 24
        elif groups.max() == 3:
            assert np.bincount(groups[rows]).tolist() == [6] * 4
        else:
            assert abs(len(rows) - 24) <= 3 and np.isin(groups, groups[rows]).sum() == len(rows)


def test_the_number_of_samples_is_limited(tmp_path):
    x = np.random.default_rng(0).normal(size=(400, 3))
    assert rs.run_study(study_of(x, x, rows=10, permutations=19), tmp_path).samples[0] == MOST_SAMPLES


@pytest.mark.slow
def test_the_pvalue_of_the_mean_keeps_its_level_and_the_interval_narrows():
    rng, trials = np.random.default_rng(0), 200
    means = [
        mean_of(singly(12, x=[rng.normal(size=(36, 3))], y=[rng.normal(size=(36, 3))], permutations=19))
        for _ in range(trials)
    ]
    assert sum(mean.pvalue <= 0.05 for mean in means) <= at_most(trials, 0.05)
    assert not any(mean.calibrated > 0 for mean in means if mean.pvalue > 0.05)
    samples = singly(30, interval=0.5)
    widths = [np.ptp(sample.interval) for sample in samples]
    assert np.ptp(mean_of(samples).interval) == pytest.approx(np.linalg.norm(widths) / 4)


def test_a_layer_that_is_constant_on_one_sample_keeps_the_score_of_the_other():
    flat = X[0].copy()
    flat[draw_samples(60, Options(), N, None)[0].rows] = 1
    samples = singly(60, x=[X[1], flat])
    mean = mean_of(samples)
    assert np.isnan(samples[0].scores[1]).all()
    assert mean.scores[1] == pytest.approx(samples[1].scores[1])
    assert (mean.adjusted_pvalues[1] == 1).all()


def test_each_size_has_its_own_trend_and_a_new_size_computes_only_itself(tmp_path):
    study, out = make_study(tmp_path, 5, 1, metrics="cka", rows=[20], permutations=19), tmp_path / "out"
    run(study, out)
    outcome = run(study | {"rows": [20, 60]}, out)
    assert (outcome.computed, outcome.reused) == (5, 5)
    table, trends = (pd.read_csv(out / name) for name in ("results.csv", "trends.csv"))
    assert trends.rows.tolist() == [20, 20, 60, 60]
    for trend in trends.itertuples():
        scores = table[table.rows == trend.rows][trend.score]
        assert trend.rho == pytest.approx(np.corrcoef(scores.rank(), range(5))[0, 1])
    assert headline(out, [0.05]).rows.tolist() == [20, 60]
    assert "cka at 20 rows" in (out / "report.html").read_text("utf-8")
    assert open_study(out).sizes == [20, 60]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": []}, "rows is empty"),
        ({"rows": [2]}, "Each of rows"),
        ({"rows": "125"}, "Each of rows"),
        ({"rows": 40, "shuffle": "shift"}, "time series"),
        ({"rows": 40, "permutations": np.arange(N)[None]}, "Give a count"),
        ({"rows": 12, "groups": np.arange(N) // 20, "shuffle": "both"}, "one would have 20 rows"),
        ({"rows": 5}, "rows = 5.*cannot be averaged"),
    ],
)
def test_sizes_that_cannot_be_done_are_refused(tmp_path, options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.run_study(study_of(**options), tmp_path)


@pytest.mark.parametrize("options", [{}, {"interval": 0.9}, {"control": rs.RDM(pdist(SHARED[:, :2]))}])
def test_samples_of_an_rdm_and_a_kernel_give_what_their_points_give(tmp_path, options):
    options = {"rows": 40, "permutations": 19, **options}
    points = rs.run_study(study_of(X[0], Y[0], **options), tmp_path)
    matrices = rs.run_study(study_of(rs.RDM(pdist(X[0])), rs.Kernel(Y[0] @ Y[0].T), **options), tmp_path)
    columns = ["raw", "chance", "calibrated", "pvalue", "interval_low", "interval_high", "samples"]
    np.testing.assert_allclose(matrices[columns].astype(float), points[columns].astype(float), atol=1e-5)
    assert points.samples[0] == 3 and points.interval_low.notna()[0] == ("interval" in options)


def test_the_command_gives_the_same_samples_in_shards(tmp_path, cli):
    study = make_study(tmp_path, 2, 1, metrics="cka", rows=[20, 30], permutations=19)
    path = write_toml(study, tmp_path / "study.toml")
    assert cli("study", path, "--out", tmp_path / "whole").code == 0
    for shard in ("1/2", "2/2"):
        assert cli("study", path, "--out", tmp_path / "parts", "--shard", shard).code == 0
    assert csv_bytes(tmp_path / "parts") == csv_bytes(tmp_path / "whole")
