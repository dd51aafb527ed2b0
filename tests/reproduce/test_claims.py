"""Each claim on a small grid, and then again with the fault that it is there to catch."""

import inspect
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import repscope as rs
from repscope._chance import calibration
from repscope._reproduce.claim import grid
from repscope._reproduce.claims import CLAIMS
from repscope._reproduce.run import run_claim

pytestmark = pytest.mark.slow

SMALL = {
    "width": grid(10, n=128, d=[64, 512], permutations=19),
    "null-energy": grid(100, n=12, dx=16, dy=32),
    "knn-null": grid(40, n=[32, 256], d=8, k=5),
    "depth": grid(25, n=32, d=64, layers=[2, 16], permutations=19),
    # Enough trials that a rate of 2/21 passes the limit in fewer than 1 run in 300.
    "type-1": grid(
        350,
        n=16,
        d=4,
        noise_type=["gaussian", "student-t", "laplace", "mixture"],
        permutations=20,
        metrics=("cka",),
    ),
    "power": grid(25, n=64, d=32, strength=[0.25, 0.5, 2.0, 4.0], permutations=19),
    "monotone": grid(5, n=32, d=8, strength=0.3, permutations=39),
    "debiased": grid(6, n=128, d=128, strength=[0.0, 2.0], permutations=19),
    "noise": grid(8, n=64, d=32, noise=3.0, noise_type="gaussian", permutations=19),
    "snr": grid(
        4, n=96, d=48, rank=[1, 10], strength=[0.25, 4.0], noise=[0.0, 1.5, 2.5, 4.0], permutations=19
    ),
    "budget": grid(40, n=96, d=8, strength=0.0),
    "groups": grid(25, clusters=12, size=4, d=16, strength=[0.0, 4.0], permutations=19),
    "unequal-widths": grid(12, n=128, dx=32, dy=[32, 2048], permutations=19),
}


def run(name):
    return run_claim(CLAIMS[name], SMALL[name])


found = cache(run)


def failed(finding):
    return [check.what for check in finding.checks if check.holds is False]


def patch_compare(monkeypatch, change):
    """Pass each result of `rs.compare` through `change(result, x, y)`."""
    real = rs.compare

    def compare(x, y, *arguments, **options):
        results = real(x, y, *arguments, **options)
        return [change(r, x, y) for r in results] if isinstance(results, list) else change(results, x, y)

    monkeypatch.setattr(rs, "compare", compare)


@pytest.mark.parametrize("name", [name for name in CLAIMS if name not in ("debiased", "unequal-widths")])
def test_the_claim_holds(name):
    assert failed(found(name)) == []


@pytest.mark.parametrize("name", CLAIMS)
def test_no_claim_leaves_its_metric_or_its_design_to_the_defaults(monkeypatch, name):
    real, cell = rs.compare, SMALL[name][0]

    def compare(x, y, metric, *, shuffle, **options):
        assert shuffle is not None and "cka-unbiased" not in metric
        return real(x, y, metric, shuffle=shuffle, **options)

    monkeypatch.setattr(rs, "compare", compare)
    assert list(CLAIMS[name].trial(np.random.default_rng(0), **cell.settings))


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_every_cell_of_the_full_grid_fits_its_trial(claim):
    for cell in claim.full:
        assert inspect.signature(claim.trial).bind(None, **cell.settings)


def test_depcols_inflates_the_signal_that_it_is_said_to_attenuate():
    assert failed(found("debiased")) == ["cka-depcols over unbiased CKA, where it is defined"]
    assert found("debiased").verdict == "does not hold"


def test_calibration_misses_the_correction_at_unequal_widths_by_what_theory_predicts():
    finding = found("unequal-widths")
    assert failed(finding) == ["calibrated less unbiased CKA, at unequal widths"]
    means = finding.table.groupby("dy")[["calibrated", "predicted"]].mean()
    assert means.calibrated.tolist() == pytest.approx(means.predicted.tolist(), abs=0.05)
    corrected = finding.table.assign(calibrated=finding.table.unbiased)
    assert False not in [check.holds for check in finding.claim.judge(corrected)]


@pytest.mark.parametrize("name", ["width", "depth", "snr"])
def test_the_figure_has_the_verdict_and_labelled_axes(name):
    figure = found(name).plot()
    assert figure.get_suptitle() == f"{name}: holds"
    assert figure.axes[0].get_xlabel() and figure.axes[0].get_ylabel()


def test_calibrating_each_cell_breaks_depth(monkeypatch):
    real = rs.compare

    def best_cell_alone(result, x, y):
        if result.scores.size == 1:
            return result
        row, column = np.unravel_index(result.scores.argmax(), result.scores.shape)
        return replace(result, calibrated=real(x[row], y[column], permutations=19).calibrated)

    patch_compare(monkeypatch, best_cell_alone)
    assert "false positives, calibrating the aggregate" in failed(run("depth"))


def test_a_pvalue_without_its_plus_one_breaks_type_1(monkeypatch):
    monkeypatch.setattr(calibration, "pvalue", lambda observed, null, *_: np.mean(null >= observed))
    assert "the same with 20 permutations" in failed(run("type-1"))


@pytest.mark.parametrize("name", ["width", "noise", "snr", "debiased"])
def test_leaving_scores_uncalibrated_breaks_the_claims_of_zero(monkeypatch, name):
    patch_compare(monkeypatch, lambda result, x, y: replace(result, calibrated=result.raw))
    assert any("calibrated" in what for what in failed(run(name)))


def test_a_normal_approximation_of_the_null_breaks_monotone(monkeypatch):
    from scipy.stats import norm

    patch_compare(monkeypatch, lambda r, x, y: replace(r, pvalue=norm.sf(r.raw, r.null.mean(), r.null.std())))
    assert failed(run("monotone")) == ["largest change in a p-value"]


def test_ignoring_the_groups_breaks_groups(monkeypatch):
    real = rs.compare
    monkeypatch.setattr(
        rs, "compare", lambda *given, groups=None, shuffle=None, **rest: real(*given, shuffle="free", **rest)
    )
    assert failed(run("groups")) == ["false positives, restricted"]


@pytest.mark.parametrize(
    ("name", "column", "change"),
    [
        ("null-energy", "energy", lambda table: table.energy * (table.n - 1) / table.n),
        ("knn-null", "score", lambda table: table.score * 1.25),
        ("knn-null", "variance", lambda table: table.variance * 1.5),
        ("power", "significant", lambda table: table.significant & (table.strength < 4)),
        ("budget", "threshold_gap", lambda table: table.threshold_gap + 0.5),
        ("width", "raw", lambda table: table.raw * np.nan),
    ],
)
def test_wrong_measurements_do_not_pass(name, column, change):
    table = found(name).table
    assert False in [check.holds for check in CLAIMS[name].judge(table.assign(**{column: change}))]
