"""A searchlight's numbers, against plain loops, `compare` and rsatoolbox."""

from itertools import combinations, permutations, product

import numpy as np
import pytest
from brains import as_trials, blob, cube, smooth
from scipy import ndimage, stats
from scipy.spatial.distance import pdist, squareform

import repscope as rs
from repscope._compute.neighbourhoods import enhanced

SPACE = cube(3)
MEMBERS = [row.nonzero()[0] for row in SPACE.neighbours.toarray()]
FEW = {"permutations": 19}
CLOSE = {"abs": 2e-5}


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def crossnobis(cells):
    """From (runs, items, channels), with NaN for a missing item."""
    found = []
    for i, j in combinations(range(cells.shape[1]), 2):
        differences = [run[i] - run[j] for run in cells if not np.isnan(run[i] - run[j]).any()]
        found.append(np.mean([a @ b for a, b in permutations(differences, 2)]) / cells.shape[2])
    return np.array(found)


def family_wise(statistics):
    """From (draws, ...) with the observed first."""
    largest = statistics.reshape(len(statistics), -1).max(axis=1)
    return (1 + (largest[1:] >= statistics[0][..., None] - 1e-9).sum(axis=-1)) / len(statistics)


@pytest.mark.parametrize(
    "metric", [*(f"rsa:corr={each}" for each in ("rho-a", "spearman", "pearson", "cosine")), "cka-unbiased"]
)
@pytest.mark.parametrize("scale", [1, 2.0**-60])
def test_scores_are_those_of_each_neighbourhoods_rdm(generator, metric, scale):
    model, counts = generator.integers(3, size=(12, 2)), scale * generator.poisson(2, (12, 27))
    result = rs.searchlight(model, counts, SPACE, metric, **FEW)
    rdms = [rs.RDM(pdist(counts[:, members], "sqeuclidean"), squared=True) for members in MEMBERS]
    assert result.raw[0] == pytest.approx([rs.similarity(model, rdm, metric) for rdm in rdms], **CLOSE)


def test_every_field_of_a_group_with_layers_equals_a_plain_loop(generator):
    models = {"deep": list(generator.normal(size=(3, 10, 2))), "flat": [generator.normal(size=(10, 2))]}
    subjects = 1e6 + generator.normal(size=(6, 10, 27)) + models["deep"][1] @ generator.normal(size=(2, 27))
    orders = np.array([np.arange(10), *(generator.permutation(10) for _ in range(63))])
    result = rs.searchlight(models, list(subjects), SPACE, permutations=orders[1:])

    def unit(values):
        return stats.zscore(stats.rankdata(values, axis=-1), axis=-1) / np.sqrt(45)

    brain = unit([[[pdist(one[order][:, m]) for m in MEMBERS] for one in subjects] for order in orders])
    tables = [brain @ np.array([unit(pdist(layer)) for layer in layers]).T for layers in models.values()]
    means = np.stack([table.mean(axis=1).max(axis=-1) for table in tables], axis=1)
    best = np.array([table[0].mean(axis=0).argmax(axis=-1) for table in tables])
    scores = np.stack(
        [table[0][:, np.arange(27), own] for table, own in zip(tables, best, strict=True)], axis=1
    )
    assert result.raw == pytest.approx(means[0], **CLOSE)
    assert result.chance == pytest.approx(means[1:].mean(axis=0), **CLOSE)
    assert result.scores == pytest.approx(scores, **CLOSE)
    assert np.array_equal(result.best_layer, best)
    assert result.z == pytest.approx(stats.zscore(means)[0], abs=1e-3)
    assert np.array_equal(result.pvalue_items, family_wise(stats.zscore(means)))

    signs = np.array(list(product((1, -1), repeat=6)))[:, :, None, None]
    excess = [table[0] - table[1:].mean(axis=0) for table in tables]
    by_layer = [stats.ttest_1samp(signs * each, 0, axis=1)[0] for each in excess]
    t = np.stack([each.max(axis=-1) for each in by_layer], axis=1)
    t[0] = [each[0, np.arange(27), own] for each, own in zip(by_layer, best, strict=True)]
    assert np.array_equal(result.pvalue_subjects, family_wise(t))
    assert np.array_equal(
        result.significant, (result.pvalue_items <= 0.05) & (result.pvalue_subjects <= 0.05)
    )
    assert 0 < result.significant.sum() < result.significant.size


def test_crossnobis_with_missing_trials_and_whitening_equals_a_plain_loop(generator):
    runs, items = np.divmod(generator.permutation(np.arange(80) % 40), 8)
    kept = ~np.isin(8 * runs + items, [0, 3, 11, 38])
    runs, items = runs[kept], items[kept]
    data = generator.normal(size=(len(runs), 27)) * generator.uniform(1, 9, 27) + 1e4 * runs[:, None]
    model = generator.normal(size=(8, 3))
    result = rs.searchlight(model, rs.Trials(data, items, runs), SPACE, "rsa:corr=pearson", shuffle="free")

    cells = np.full((5, 8, 27), np.nan)
    for run, item in zip(runs, items, strict=True):
        cells[run, item] = data[(runs == run) & (items == item)].mean(axis=0)
    cells /= np.sqrt(np.sum((data - cells[runs, items]) ** 2, axis=0) / 36)
    expected = [stats.pearsonr(pdist(model), crossnobis(cells[..., members]))[0] for members in MEMBERS]
    assert result.raw[0] == pytest.approx(expected, **CLOSE)


def test_residuals_whiten_as_dividing_the_channels_does(generator):
    trials, model = as_trials(generator.normal(size=(6, 8, 27))), generator.normal(size=(8, 3))
    residuals = generator.normal(size=(40, 27)) * generator.uniform(1, 9, 27)
    given = rs.Trials(trials.data, trials.items, trials.runs, residuals)
    divided = rs.Trials(trials.data / residuals.std(axis=0, ddof=1), trials.items, trials.runs, None)
    for models in (model, None):
        ours, expected = (rs.searchlight(models, each, SPACE).raw for each in (given, divided))
        assert ours == pytest.approx(expected, **CLOSE)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # in rsatoolbox
def test_scores_equal_rsatoolboxs(generator):
    nibabel, rsatoolbox = pytest.importorskip("nibabel"), pytest.importorskip("rsatoolbox")
    from rsatoolbox.util.searchlight import get_searchlight_RDMs, get_volume_searchlight

    mask, model = generator.random((5, 5, 5)) < 0.8, pdist(generator.normal(size=(9, 3)))
    space = rs.spaces.volume(nibabel.Nifti1Image(mask.astype(np.uint8), np.diag([2, 2, 2, 1])), 3.9)
    data, trials = generator.normal(size=(9, 125)), as_trials(generator.normal(size=(4, 9, mask.sum())))
    centres, spheres = get_volume_searchlight(mask, radius=2, threshold=0, truncate_at_boundary=True)
    rdms = get_searchlight_RDMs(data, centres, spheres, np.arange(9), "euclidean")
    theirs = rsatoolbox.rdm.compare(rsatoolbox.rdm.RDMs(model), rdms, "rho-a")
    assert rs.searchlight(rs.RDM(model), data[:, mask.ravel()], space).raw == pytest.approx(theirs, **CLOSE)

    labels, ours = (
        {"item": trials.items, "run": trials.runs},
        rs.searchlight(rs.RDM(model), trials, space).raw,
    )
    for centre in range(0, space.centres, 10):
        part = rsatoolbox.data.Dataset(
            trials.data[:, space.neighbours[[centre]].indices], obs_descriptors=labels
        )
        rdm = rsatoolbox.rdm.calc_rdm(part, "crossnobis", "item", cv_descriptor="run")
        assert ours[0, centre] == pytest.approx(stats.spearmanr(model, rdm.dissimilarities[0])[0], **CLOSE)


@pytest.mark.parametrize("contrast", [None, 2, [0, 1], {"0": 3, "1": 1, "4": -2}])
def test_information_is_the_mean_crossnobis_distance_tested_by_every_flip_of_runs(generator, contrast):
    cells = generator.normal(size=(6, 5, 27)) + generator.normal(size=(5, 27)) * (np.arange(27) < 4)
    result = rs.searchlight(None, as_trials(cells), SPACE, contrast=contrast)
    if contrast is not None:
        weights = {2: [-1 / 4, -1 / 4, 1, -1 / 4, -1 / 4], "[0, 1]": [1 / 2, 1 / 2, -1 / 3, -1 / 3, -1 / 3]}
        own = weights.get(contrast if contrast == 2 else str(contrast), [3 / 4, 1 / 4, 0, 0, -1])
        cells = np.stack([own @ cells, 0 * cells[:, 0]], axis=1)
    signs = np.array([(1, *rest) for rest in product((1, -1), repeat=5)])[:, :, None, None]
    distances = np.array([[crossnobis(each[..., m]).mean() for m in MEMBERS] for each in signs * cells])
    assert result.raw[0] == pytest.approx(distances[0], **CLOSE)
    assert result.z[0] == pytest.approx(stats.zscore(distances)[0], abs=1e-4)
    assert np.array_equal(result.pvalue_subjects[0], family_wise(stats.zscore(distances)))
    assert np.isnan(result.pvalue_items).all() and result.settings["second_test"] == "runs"


def test_a_run_that_lacks_an_item_gives_information_on_those_that_it_has(generator):
    cells = generator.normal(size=(6, 4, 27))
    whole = as_trials(cells)
    result = rs.searchlight(None, rs.Trials(whole.data[1:], whole.items[1:], whole.runs[1:]), SPACE)
    of_pairs = [cells[[a, b], int(a == 0) :][..., MEMBERS[5]] for a, b in combinations(range(6), 2)]
    assert result.raw[0, 5] == pytest.approx(np.mean([crossnobis(each).mean() for each in of_pairs]), **CLOSE)


CLASSES = np.arange(60) // 3


@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("rsa", {"groups": CLASSES, "shuffle": "between"}),
        ("rsa", {"groups": CLASSES % 2, "shuffle": "within"}),
        ("rsa:corr=rho-a", {"shuffle": "shift", "alpha": 0.1}),
        ("cka-unbiased", {}),
        ("cka-unbiased", {"control": np.linspace(0, 1, 60)}),
        ("cka-unbiased", {"control": np.linspace(0, 1, 60), "groups": CLASSES, "shuffle": "between"}),
        ("cka-unbiased", {"control": np.linspace(0, 1, 60), "groups": CLASSES, "shuffle": "within"}),
        ("rsa:corr=rho-a", {"control": np.linspace(0, 1, 60)}),
        ("rsa", {"control": np.linspace(0, 1, 60), "groups": CLASSES, "shuffle": "between"}),
    ],
)
def test_designs_and_controls_give_one_neighbourhood_what_compare_gives(generator, metric, options):
    model, brain = generator.normal(size=(60, 3)), generator.normal(size=(60, 9))
    ours = rs.searchlight(model, brain, rs.spaces.Space(np.ones((1, 9))), metric, permutations=99, **options)
    theirs = rs.compare(model, brain, metric, permutations=99, **options)
    assert (ours.raw.item(), ours.n) == (pytest.approx(theirs.raw, **CLOSE), theirs.n)
    if options.get("shuffle") != "shift":  # in which the other side slides
        assert ours.chance.item() == pytest.approx(theirs.chance, **CLOSE)
        assert ours.pvalue_items.item() == pytest.approx(theirs.pvalue)


@pytest.mark.parametrize("corr", ["rho-a", "pearson"])
def test_an_rdm_as_control_gives_the_partial_correlation(generator, corr):
    model, control = (rs.RDM(pdist(generator.normal(size=(40, 2)))) for _ in "ab")
    brain, options = generator.normal(size=(40, 27)), {"metric": f"rsa:corr={corr}", "control": control}
    rdms = [rs.RDM(squareform(pdist(brain[:, members], "sqeuclidean")), squared=True) for members in MEMBERS]
    expected = [rs.similarity(model, rdm, **options) for rdm in rdms]
    assert rs.searchlight(model, brain, SPACE, **options, **FEW).raw[0] == pytest.approx(expected, **CLOSE)


def test_enhancement_is_the_integral_over_thresholds(generator):
    heights, adjacency = smooth(generator, 6, 1)[0].round(1), cube(6).adjacency
    expected, step = np.zeros(216), 0.002
    for level in np.arange(step / 2, heights.max(), step):
        clusters = ndimage.label(heights.reshape(6, 6, 6) >= level)[0].ravel()
        expected += (clusters > 0) * np.sqrt(np.bincount(clusters)[clusters]) * level**2 * step
    assert enhanced(heights, adjacency.indptr, adjacency.indices) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("correction", ["max", "tfce"])
@pytest.mark.parametrize("kind", ["array", "trials", "group", "information", "control"])
def test_a_planted_blob_is_found(generator, kind, correction):
    model, space = generator.normal(size=(30, 3)), cube(9)
    gain = 0.7 * np.sqrt(8 if kind in ("array", "control") else 1)  # one array stands against eight
    patterns = smooth(generator, 9, 8, 30) + model @ generator.normal(size=(3, 729)) * blob(9) * gain
    subjects = {"array": patterns[0], "control": patterns[0], "group": list(patterns)}.get(
        kind, as_trials(patterns)
    )
    options = {"control": generator.normal(size=30)} if kind == "control" else {}
    models = None if kind == "information" else model
    result = rs.searchlight(models, subjects, space, permutations=99, correction=correction, **options)
    reach = space.neighbours @ blob(9)
    assert result.significant[0, blob(9)].all() and reach[result.peaks["centre"][0]]
    assert result.significant[0, ~reach].mean() < (0.01 if correction == "max" else 0.1)


def test_a_covariates_slope_is_the_regression_of_the_scores_and_is_found_where_it_is(generator):
    model, ages = generator.normal(size=(30, 3)), np.linspace(20, 80, 16)
    signal = model @ generator.normal(size=(16, 3, 343)) * blob(7) * ((ages - 20) / 60)[:, None, None]
    subjects = {f"s{number}": each for number, each in enumerate(smooth(generator, 7, 16, 30) + signal)}
    result = rs.searchlight(
        model, subjects, cube(7), covariate=dict(zip(subjects, ages, strict=True)), permutations=199
    )
    assert result.slope[0] == pytest.approx(np.polyfit(ages, result.scores[:, 0], 1)[0], abs=1e-7)
    assert (cube(7).neighbours @ blob(7))[result.covariate_effects["centre"]].all()
    assert result.pvalue_slope[0, 171] <= 0.05 and "The covariate's effect: 'model' in" in result.verdict


def test_threads_and_memory_change_no_bit(generator):
    model, subjects = list(generator.normal(size=(4, 12, 3))), list(smooth(generator, 11, 5, 12))
    first, second = (
        rs.searchlight({"m": model}, subjects, cube(11), permutations=99, **options).to_dict()
        for options in ({"workers": 1}, {"workers": 3, "memory": "9MB"})
    )
    assert first == second


def test_draws_that_do_not_fit_are_made_again_for_each_patch(generator):
    model, subject = list(generator.normal(size=(8, 30, 3))), generator.normal(size=(30, 27))
    held, remade = (rs.searchlight({"m": model}, subject, SPACE, memory=size) for size in (None, "9MB"))
    assert held.to_dict() == remade.to_dict()
