"""RDMs with missing pairs: their scores, their test, and what refuses them."""

import numpy as np
import pandas as pd
import pytest
from bounds import assert_level, at_least, at_most, pooled
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.io import savemat
from scipy.spatial.distance import pdist, squareform

import repscope as rs
from repscope._cli import main

N = 24
RUNS = np.arange(N) // 6
GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(N, 4))
Y = X + GENERATOR.normal(size=(N, 4))
QUICK = {"permutations": 39, "workers": 1}


def without(points, missing):
    rdm = squareform(pdist(points))
    rdm[missing & ~np.eye(len(rdm), dtype=bool)] = np.nan
    return rdm


def across(points, runs):
    return rs.RDM(without(points, runs[:, None] == runs))


def scattered(n, share, seed):
    return squareform(np.random.default_rng(seed).random(n * (n - 1) // 2) < share)


def condensed(rdm):
    return squareform(np.asarray(rdm), checks=False)


def tau_a(a, b):
    return np.sum(np.sign(a[:, None] - a) * np.sign(b[:, None] - b)) / (len(a) * (len(a) - 1))


PLAIN = {
    "spearman": lambda a, b: stats.spearmanr(a, b)[0],
    "pearson": lambda a, b: stats.pearsonr(a, b)[0],
    "kendall": lambda a, b: stats.kendalltau(a, b)[0],
    "kendall-a": tau_a,
    "rho-a": lambda a, b: 12 * np.cov(stats.rankdata([a, b], axis=1), ddof=0)[0, 1] / (len(a) ** 2 - 1),
    "cosine": lambda a, b: a @ b / np.linalg.norm(a) / np.linalg.norm(b),
}


def plain(x, y, corr="spearman"):
    a, b = condensed(x), condensed(y)
    both = ~np.isnan(a + b)
    return PLAIN[corr](a[both], b[both])


@pytest.mark.parametrize("corr", PLAIN)
@pytest.mark.parametrize("shares", [(0, 0.3), (0.3, 0), (0.3, 0.3)])
def test_every_draw_is_scored_on_the_pairs_that_it_leaves(corr, shares):
    x = without(X, scattered(N, shares[0], 1)).round()  # with many ties
    y = without(Y, scattered(N, shares[1], 1) | (shares[1] > 0) & scattered(N, 0.1, 2)).round(1)
    orders = np.random.default_rng(3).permuted(np.tile(np.arange(N), (19, 1)), axis=1)
    result = rs.compare(rs.RDM(x), rs.RDM(y), f"rsa:corr={corr}", permutations=orders)
    assert result.raw == pytest.approx(plain(x, y, corr), abs=1e-12)
    assert_allclose(result.null, [plain(x, y[np.ix_(order, order)], corr) for order in orders], atol=1e-12)


def test_layers_may_each_lack_other_pairs_or_whole_items():
    lone = np.arange(N) == 5
    masks = [scattered(N, 0.2, 1), lone | lone[:, None], scattered(N, 0, 0), scattered(N, 0.2, 1)]
    layers = [without(Y + number * X, mask) for number, mask in enumerate(masks)]
    table = rs.similarity([X, Y**2], [rs.RDM(condensed(layer)) for layer in layers], "rsa")
    assert_allclose(table, [[plain(squareform(pdist(x)), y) for y in layers] for x in (X, Y**2)], atol=1e-12)


@pytest.mark.parametrize(
    ("corr", "method"),
    [("spearman",) * 2, ("pearson", "corr"), ("kendall",) * 2, ("kendall-a", "tau-a"), ("rho-a",) * 2],
)
@pytest.mark.filterwarnings("ignore:Noise ceiling for tau")
def test_scores_and_ceilings_are_those_of_rsatoolbox(corr, method):
    rsatoolbox = pytest.importorskip("rsatoolbox")
    brains = X + np.random.default_rng(1).normal(size=(3, N, 4))
    model, *pairs = (condensed(across(points, RUNS)) for points in (X, *brains))
    subjects = rsatoolbox.rdm.RDMs(np.array(pairs))
    expected = rsatoolbox.rdm.compare(rsatoolbox.rdm.RDMs(model[None]), subjects, method)
    result = rs.compare_subjects({"model": X}, subjects, f"rsa:corr={corr}", interval=None, **QUICK)
    assert_allclose(result.scores["model"].ravel(), expected[0], atol=1e-12)
    assert_allclose(np.ravel(result.ceiling), rsatoolbox.inference.boot_noise_ceiling(subjects, method))


def test_subjects_with_other_runs_are_pooled_on_the_pairs_that_each_has():
    generator = np.random.default_rng(2)
    rdms = [across(X + generator.normal(size=X.shape), generator.permutation(RUNS)) for _ in range(4)]
    subjects = {f"s{number}": rdm for number, rdm in enumerate(rdms)}
    result = rs.compare_subjects({"x": X, "noise": X[::-1]}, subjects, "rsa:corr=pearson", **QUICK)
    scores = stats.zscore([condensed(rdm) for rdm in rdms], axis=1, nan_policy="omit")

    def against(own, others):
        return plain(own, squareform(np.ma.masked_invalid(others).mean(axis=0).filled(np.nan)), "pearson")

    lower = np.mean([against(rdm, np.delete(scores, place, 0)) for place, rdm in enumerate(rdms)])
    assert_allclose(np.ravel(result.ceiling), [lower, np.mean([against(rdm, scores) for rdm in rdms])])
    row = result.to_frame().set_index("model").loc["x"]
    assert row.raw == pytest.approx(np.mean([plain(squareform(pdist(X)), rdm, "pearson") for rdm in rdms]))
    assert 0 < row.low < row.raw < row.high and result.settings["shuffle"] == "free"


def test_scans_are_averaged_where_any_has_the_pair():
    scans = {"ann_session1": across(Y, RUNS), "ann_session2": across(Y, np.arange(N) % 4)}
    result = rs.compare_subjects({"x": X}, scans, "rsa", interval=None, shuffle="free", **QUICK)
    either = np.fmax(*(scan.matrix for scan in scans.values()))
    assert result.scores["x"].item() == pytest.approx(plain(squareform(pdist(X)), either))


def test_the_other_questions_take_missing_pairs():
    brain, other = across(Y, RUNS), across(X, RUNS)
    assert rs.difference(brain, Y, X[::-1], "rsa", **QUICK).interval[0] > 0
    low, high = rs.compare(X, brain, "rsa", interval=0.95, **QUICK).interval
    assert low < plain(other, brain) < high
    models = rs.compare_models({"a": brain, "b": other, "c": X}, "rsa", interval=0.95)
    assert_allclose(models.scores[0, 0], [1, plain(brain, other), plain(brain, other)])


@pytest.mark.parametrize("extra", [0, 0.05])
def test_items_are_shuffled_within_the_runs_that_the_gaps_show(extra):
    brain = rs.RDM(without(Y, (RUNS[:, None] == RUNS) | scattered(N, extra, 0)))
    result = rs.compare(X, brain, "rsa")
    assert_array_equal(result.null, rs.compare(X, brain, "rsa", groups=RUNS, shuffle="within").null)
    assert [note.code for note in result.notes] == ["shuffled-within-runs", "missing-pairs"]
    assert result.notes[0].facts == {"runs": 4}
    assert rs.compare(X, brain, "rsa", shuffle="free").settings["shuffle"] == "free"


@pytest.mark.parametrize("absent_from_x", [range(0), range(10), range(5, 14)])
def test_items_that_lack_every_pair_are_left_out(absent_from_x):
    lacks = [np.isin(np.arange(N), absent) for absent in (absent_from_x, range(10))]
    x, y = (rs.RDM(without(points, own | own[:, None])) for points, own in zip((X, Y), lacks, strict=True))
    result, kept = rs.compare(x, y, "rsa"), ~(lacks[0] | lacks[1])
    assert_allclose(result.null, rs.compare(X[kept], Y[kept], "rsa").null, atol=1e-6)
    assert result.n == kept.sum() and [note.code for note in result.notes] == ["items-left-out"]


@pytest.mark.parametrize("design", ["interval", "block", "within", "between", "subjects"])
def test_absent_items_change_nothing_under_any_design(design):
    points, kept = np.random.default_rng(0).normal(size=(4, 60, 4)), np.arange(60) % 6 > 0
    model, brains = points[0], points[0] + points[1:]

    def figures(rows, sides):
        if design == "subjects":
            result = rs.compare_subjects(
                {"x": model[rows]}, dict(zip("abc", sides, strict=True)), "rsa", **QUICK
            )
            return result.to_frame()[["raw", "chance", "low", "high"]]
        options = {"interval": {"interval": 0.95}, "block": {"block": 25}}.get(
            design, {"groups": (np.arange(60) // 3)[rows], "shuffle": design}
        )
        result = rs.compare(model[rows], sides[0], "rsa", **options, **QUICK)
        return [result.raw, *result.null, *(result.interval or ())]

    with_gaps = [rs.RDM(without(brain, ~kept | ~kept[:, None])) for brain in brains]
    assert_allclose(figures(slice(None), with_gaps), figures(kept, brains[:, kept]), atol=1e-6)


def test_runs_that_other_gaps_hide_are_asked_for():
    runs, points = np.arange(96) // 8, np.random.default_rng(0).normal(size=(96, 4))
    brain = rs.RDM(without(points, (runs[:, None] == runs) | scattered(96, 0.2, 0)))
    with pytest.raises(rs.AmbiguousInput, match=r"cluster in sets.*groups=.*shuffle='free'"):
        rs.compare(points, brain, "rsa")
    assert rs.compare(points, brain, "rsa", groups=runs, shuffle="within", **QUICK).pvalue == 1 / 40


@pytest.mark.parametrize("share", [0.01, 0.05, 0.3, 0.7])
def test_scattered_gaps_show_no_runs(share):
    for seed in range(10):
        brain = rs.RDM(without(Y, scattered(N, share, seed)))
        assert rs.compare(X, brain, "rsa", **QUICK).settings["shuffle"] == "free"


def test_runs_that_differ_between_subjects_but_follow_the_same_classes_are_refused():
    generator, classes = np.random.default_rng(0), np.arange(N) // 12
    runs = [2 * classes + np.r_[generator.permutation(12), generator.permutation(12)] % 2 for _ in range(8)]
    subjects = {f"s{at}": across(Y + generator.normal(size=Y.shape), own) for at, own in enumerate(runs)}
    with pytest.raises(rs.AmbiguousInput, match=r"inside runs.*shuffle='free'.*shuffle='within'"):
        rs.compare_subjects({"x": X}, subjects)


def test_an_item_that_repeats_inside_its_run_is_used_once():
    trials = np.repeat(Y, 3, axis=0) + np.random.default_rng(0).normal(size=(3 * N, 4))
    with pytest.warns(rs.DataWarning, match="only 24 distinct rows"):
        result = rs.compare(np.repeat(X, 3, axis=0), across(trials, RUNS.repeat(3)), "rsa")
    assert_array_equal(result.null, rs.compare(X, across(trials[::3], RUNS), "rsa").null)


def recorded(layout, seed, signal=0.0):
    """A model, and a brain with an offset for each run, which share only the `signal`."""
    generator = np.random.default_rng(seed)
    runs = np.arange(36) // 6
    model, brain = generator.normal(size=(2, 36, 4))
    if layout == "a kind of item in each run":
        model += generator.normal(size=(6, 4))[runs]
    brain += generator.normal(size=(6, 4))[runs] + signal * model
    return model, rs.RDM(without(brain, scattered(36, 0.3, seed))) if layout == "scattered" else across(
        brain, runs
    )


@pytest.mark.slow
def test_the_level_holds_under_run_effects_where_free_shuffling_fails():
    def passes(layout, seed, signal=0.0, **options):
        drawn = recorded(layout, seed, signal)
        return rs.compare(*drawn, "rsa", permutations=19, rng=seed, workers=1, **options).pvalue <= 0.05

    layouts = ["a kind of item in each run", "dealt at random", "scattered"]
    assert_level(pooled([(layout,) for layout in layouts], passes))
    assert sum(passes(layouts[0], seed, shuffle="free") for seed in range(200)) > at_most(200, 0.05)
    assert sum(passes(layouts[1], seed, signal=1) for seed in range(50)) >= at_least(50, 0.95)


BRAIN = across(Y, RUNS)
GAPS, OTHER_GAPS = scattered(N, 0.4, 0), ~scattered(N, 0.7, 0)
MANY = GENERATOR.normal(size=(60, 3))
ONE_PAIR = np.where(np.arange(N * (N - 1) // 2) < 1, 1.0, np.nan)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.compare(X, BRAIN), r"y is an RDM with missing pairs.*cka-unbiased.*metric='rsa'"),
        (lambda: rs.similarity(BRAIN, X, "rsa:corr=whitened-cosine"), "whitened-cosine needs every pair"),
        (lambda: rs.compare(X, BRAIN, "rsa", control=X[:, 0]), "removing a control needs every pair"),
        (lambda: rs.similarity(X, Y, "rsa", control=BRAIN), "control is an RDM with missing pairs"),
        (
            lambda: rs.compare(MANY, across(MANY, np.arange(60) // 10), "rsa", null="moments"),
            "Leave out null",
        ),
        (lambda: rs.compare_items(X, BRAIN, "rsa"), "needs every pair"),
        (lambda: rs.geometry.spectrum(BRAIN), "60 missing pairs"),
        (lambda: rs.compare(np.eye(4)[RUNS], BRAIN, "rsa"), "all the same distance"),
        (lambda: rs.compare(X, rs.RDM(ONE_PAIR), "rsa"), "it has 1 of its pairs"),
        (lambda: rs.RDM(np.full(6, np.nan)), "only missing pairs"),
        (lambda: rs.compare(X, BRAIN.matrix, "rsa"), "like an RDM"),
        (
            lambda: rs.compare(*map(rs.RDM, (without(X, GAPS), without(Y, OTHER_GAPS))), "rsa"),
            "only 77 in common",
        ),
    ],
)
def test_what_needs_more_pairs_is_refused(call, message):
    with pytest.raises(rs.InputError, match=message):
        call()


def test_binary_files_keep_missing_pairs(tmp_path):
    np.save(tmp_path / "square.npy", BRAIN.matrix)
    np.save(tmp_path / "condensed.npy", condensed(BRAIN))
    savemat(tmp_path / "struct.mat", {"rdms": {"RDM": BRAIN.matrix, "name": "IT"}})
    rs.Features(BRAIN).save(tmp_path / "ours.safetensors")
    for path in tmp_path.iterdir():
        (loaded,) = rs.load(path, rdm=True if path.suffix == ".npy" else None).values()
        assert_array_equal(loaded.matrix, BRAIN.matrix)


def test_the_command_uses_rsa_where_no_metric_is_named(tmp_path, capsys):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", BRAIN.matrix)
    with pytest.raises(SystemExit, match="0"):
        main(["compare", str(tmp_path / "x.npy"), str(tmp_path / "y.npy"), "--rdm", "b"])
    assert f"{plain(squareform(pdist(X)), BRAIN):.5f}" in capsys.readouterr().out


@pytest.mark.parametrize("labels", ["none", "numbers", "names"])
@pytest.mark.parametrize("form", ["square", "no diagonal", "lower", "upper", "column", "rows"])
def test_empty_cells_of_a_table_are_missing_pairs(tmp_path, form, labels):
    square, is_lower = BRAIN.matrix, np.tri(N, dtype=bool)
    forms = {
        "square": square,
        "no diagonal": np.where(np.eye(N), np.nan, square),
        "lower": np.where(is_lower, square, np.nan),
        "upper": np.where(is_lower, np.nan, square),
        "column": condensed(square),
        "rows": [condensed(square)] * 2,
    }
    frame = pd.DataFrame(forms[form])
    if labels == "names":
        frame = frame.rename(index="item{}".format, columns="item{}".format)
    frame.to_csv(tmp_path / "rdm.csv", header=labels != "none", index=labels != "none", float_format="%.17g")
    layers = rs.load(tmp_path / "rdm.csv", rdm=True, layer_axis=0 if form == "rows" else None)
    assert_array_equal([layer.matrix for layer in layers.values()], [square] * (2 if form == "rows" else 1))
