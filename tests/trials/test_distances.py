"""The numbers of `from_trials`, against the definition, rsatoolbox and real recordings."""

import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pytest
from bounds import RISK
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import pdist, squareform

import repscope as rs


def experiment(width, keep=1.0, n=5, runs=4, repeats=3, seed=0, signal=1.0):
    """Trials in random order, with correlated noise of unequal sizes."""
    generator = np.random.default_rng(seed)
    rows = generator.permutation(n * runs * repeats)[: round(keep * n * runs * repeats)]
    items, run = rows % n, rows // (n * repeats)
    shared = generator.normal(size=(len(rows), 2)) @ generator.normal(size=(2, width))
    noise = (generator.normal(size=(len(rows), width)) + shared) * generator.uniform(0.5, 4, width)
    return signal * generator.normal(size=(n, width))[items] + noise, items, run


def crossnobis(trials, items, runs, noise=None, **options):
    found = rs.from_trials(trials, items, runs, "crossnobis", noise, order="sorted", **options)
    return squareform(found["layer0"].matrix)


def by_definition(trials, items, runs, precision):
    distances = []
    for a, b in combinations(np.unique(items), 2):
        differences = [
            trials[(items == a) & (runs == run)].mean(axis=0)
            - trials[(items == b) & (runs == run)].mean(axis=0)
            for run in set(runs[items == a]) & set(runs[items == b])
        ]
        distances.append(np.mean([d @ precision @ e for d, e in permutations(differences, 2)]))
    return np.array(distances) / trials.shape[1]


def precision_of(trials, items, runs, noise):
    """By rsatoolbox, from the trials that have a repeat in their run."""
    from rsatoolbox.data.noise import prec_from_residuals

    if noise is None:
        return np.eye(trials.shape[1])
    cells = [trials[(items == item) & (runs == run)] for item, run in set(zip(items, runs, strict=True))]
    residuals = [cell - cell.mean(axis=0) for cell in cells if len(cell) > 1]
    method = {"diag": "diag", "shrinkage": "shrinkage_diag"}[noise]
    return prec_from_residuals(np.concatenate(residuals), dof=len(trials) - len(cells), method=method)


NOISES = [None, "diag", "shrinkage"]
WIDTHS = [1, 7, 90]  # the last is more than there are trials


@pytest.mark.parametrize("width", WIDTHS[1:])
@pytest.mark.parametrize("noise", [*NOISES, "residuals"])
def test_balanced_data_give_what_rsatoolbox_gives(noise, width):
    import rsatoolbox

    trials, items, runs = experiment(width)
    if noise == "residuals":
        noise = experiment(width, seed=1)[0] + 3
        precision = rsatoolbox.data.noise.prec_from_residuals(noise)
    else:
        precision = precision_of(trials, items, runs, noise)
    dataset = rsatoolbox.data.Dataset(trials, obs_descriptors={"item": 1.0 * items, "run": 1.0 * runs})
    expected = rsatoolbox.rdm.calc_rdm(dataset, "crossnobis", "item", noise=precision, cv_descriptor="run")
    assert list(expected.pattern_descriptors["item"]) == list(range(5))
    assert_allclose(crossnobis(trials, items, runs, noise), expected.dissimilarities[0], atol=1e-10)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("noise", NOISES)
def test_unbalanced_data_follow_the_definition(noise, width):
    trials, items, runs = experiment(width, keep=0.5, runs=8)
    assert 8 < len(set(zip(items, runs, strict=True))) < 5 * 8  # some runs lack some items
    precision = precision_of(trials, items, runs, "diag" if noise and width == 1 else noise)
    expected = by_definition(trials, items, runs, precision)
    assert_allclose(crossnobis(trials, items, runs, noise), expected, atol=1e-10)


@pytest.mark.parametrize("width", WIDTHS)
def test_many_runs_that_lack_different_items_follow_the_definition(width):
    trials, items, runs = experiment(width, keep=0.6, n=7, runs=40, repeats=1)
    assert len({frozenset(items[runs == run]) for run in runs}) > 20
    assert_allclose(crossnobis(trials, items, runs), by_definition(trials, items, runs, np.eye(width)))


@pytest.mark.parametrize("noise", NOISES)
def test_an_offset_of_each_run_changes_nothing(noise):
    trials, items, runs = experiment(12, keep=0.5, runs=8)
    offsets = 1e7 * np.random.default_rng(1).normal(size=(8, 12))
    moved = crossnobis(trials + offsets[runs], items, runs, noise)
    assert_allclose(moved, crossnobis(trials, items, runs, noise), atol=1e-6)


@pytest.mark.parametrize("noise", NOISES[1:])
def test_whitening_removes_the_unit_of_each_channel(noise):
    trials, items, runs = experiment(12)
    rescaled = crossnobis(trials * np.logspace(-14, 3, 12), items, runs, noise)
    assert_allclose(rescaled, crossnobis(trials, items, runs, noise), atol=1e-10)


def is_zero_on_average(values):
    return stats.ttest_1samp(values, 0).pvalue > RISK


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("repeats", "keep"), [(1, 1.0), (3, 0.85)])
def test_noise_has_distance_zero_on_average(noise, repeats, keep):
    studies = (experiment(40, keep, repeats=repeats, seed=seed, signal=0) for seed in range(200))
    assert is_zero_on_average([crossnobis(*study, noise).mean() for study in studies])


def test_that_test_would_catch_residuals_about_item_means():
    def biased(trials, items, runs):
        means = np.array([trials[items == item].mean(axis=0) for item in range(5)])
        return crossnobis(trials, items, runs, trials - means[items]).mean()

    studies = (experiment(40, 0.85, seed=seed, signal=0) for seed in range(200))
    assert not is_zero_on_average([biased(*study) for study in studies])


def test_without_repeats_in_a_run_nothing_is_whitened_and_a_note_says_so():
    trials, items, runs = experiment(6, repeats=1)
    with pytest.warns(rs.DataWarning, match="not whitened"):
        found = rs.from_trials(trials, items, runs, "crossnobis", "shrinkage", order="sorted")
    assert found.provenance["noise"] is None and "not whitened" in found.notes[0]
    assert_array_equal(squareform(found["layer0"].matrix), crossnobis(trials, items, runs))


@pytest.mark.parametrize("width", WIDTHS[1:])
@pytest.mark.parametrize("noise", NOISES)
def test_means_have_mahalanobis_distances(noise, width):
    trials, items, runs = experiment(width, keep=0.8)
    means = np.array([trials[items == item].mean(axis=0) for item in range(5)])
    found = rs.from_trials(trials, items, runs, noise=noise, order="sorted", unequal="keep")
    expected = pdist(means, "mahalanobis", VI=precision_of(trials, items, runs, noise))
    assert_allclose(pdist(found["layer0"]), expected)
    assert not found.notes


@pytest.mark.parametrize("noise", [*NOISES[1:], "residuals"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_and_empty_channels_are_counted_and_change_nothing(noise, dtype):
    def with_dead(values):
        nearly = np.where(np.arange(len(values)) % 7, dtype(0.1), np.nextafter(dtype(0.1), dtype(1)))
        return np.column_stack([np.full((len(values), 3), [0, 0.1, np.nan], dtype), nearly, values])

    trials, items, runs = experiment(8)
    trials, residuals = trials.astype(dtype), experiment(8, seed=1)[0].astype(dtype)
    wide, narrow = (with_dead(residuals), residuals) if noise == "residuals" else (noise, noise)
    found = rs.from_trials(with_dead(trials), items, runs, "crossnobis", wide, order="sorted")
    assert_allclose(squareform(found["layer0"].matrix), crossnobis(trials, items, runs, narrow), atol=1e-10)
    assert "NaN in every trial: 1 of 12" in found.notes[0] and "3 of 12" in found.notes[1]


def test_a_whole_brain_takes_a_few_copies_of_its_trials():
    trials, items, runs = experiment(100_000, n=4, runs=2, repeats=4)
    before = trials.copy()
    tracemalloc.start()
    try:
        distances = crossnobis(trials, items, runs, "shrinkage")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * trials.nbytes and (distances > 0).all()
    assert_array_equal(trials, before)


def test_fingers(data):
    found = np.load(data / "brain" / "ejaz_fingers.npz")
    expected = [0.22705, 0.36679, 0.34844, 0.37091, 0.09966, 0.19806, 0.27245, 0.07730, 0.17300, 0.05270]
    assert_allclose(crossnobis(found["s1"], found["s1_finger"], found["s1_run"]), expected, atol=1e-5)


def test_monkey_it(data):
    found = np.load(data / "brain" / "zhang_desimone_it.npz")
    arguments = (found["counts"], found["condition"], found["repeat"], "crossnobis")
    with pytest.raises(rs.InputError, match="at trial 219, channel"):
        rs.from_trials(*arguments, times=found["bin_start_ms"])
    rdms = rs.from_trials(*arguments, times=found["bin_start_ms"], drop_nan=True)
    means = [squareform(rdms[time].matrix).mean() for time in ("100", "-300")]
    assert_allclose(means, [1.40310, 0.03357], atol=1e-5)


def test_haxby_blocks(data):
    found = np.load(data / "brain" / "haxby_blocks.npz")
    rdm = rs.from_trials(found["patterns"], found["condition"], found["run"], "crossnobis")["layer0"]
    face_to_house = rdm.matrix[rdm.ids.index("face"), rdm.ids.index("house")]
    assert_allclose([face_to_house, squareform(rdm.matrix).mean()], [0.23234, 0.07433], atol=1e-5)
