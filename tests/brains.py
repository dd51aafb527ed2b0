"""Simulated brains for searchlights: smooth noise on a small grid, and the nulls that a map must survive."""

from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from scipy.spatial.distance import cdist, pdist

import repscope as rs

ITEMS, RUNS, SUBJECTS = 16, 8, 12


@cache
def cube(side):
    """Spheres of 19 voxels, without nibabel."""
    points = np.argwhere(np.ones((side,) * 3))
    apart = cdist(points, points)
    return rs.spaces.Space(apart < 1.5, apart == 1, coordinates=points)


def smooth(generator, side, *rows):
    noise = gaussian_filter(generator.normal(size=(*rows, *(side,) * 3)), 0.7, axes=(-3, -2, -1), mode="wrap")
    return noise.reshape(*rows, -1) / noise.std()


def as_trials(patterns):
    """From (runs, items, channels)."""
    runs, items, _ = patterns.shape
    flat = patterns.reshape(runs * items, -1)
    return rs.Trials(flat, np.tile(np.arange(items), runs), np.repeat(np.arange(runs), items))


def blob(side):
    return np.linalg.norm(cube(side).coordinates - side // 2, axis=1) < 1.5


def _model(generator):
    return generator.normal(size=(ITEMS, 3))


def noise(generator, side):
    return _model(generator), smooth(generator, side, ITEMS), {}


def noise_in_runs(generator, side):
    return _model(generator), as_trials(smooth(generator, side, RUNS, ITEMS)), {}


def information_in_noise(generator, side):
    return None, as_trials(smooth(generator, side, RUNS, ITEMS)), {}


def fixed_order(generator, side, runs=RUNS):
    drifting = lfilter([1], [1, -0.7], smooth(generator, side, runs, ITEMS), axis=1)
    return np.arange(ITEMS)[:, None], as_trials(drifting), {}


def fixed_order_in_four_runs(generator, side):
    return fixed_order(generator, side, runs=4)


def fixed_order_beside_other_signal(generator, side):
    model, trials, _ = fixed_order(generator, side)
    return model, as_trials(trials.data.reshape(RUNS, ITEMS, -1) + smooth(generator, side, ITEMS) / 2), {}


def fixed_order_in_a_group(generator, side):
    """Items that are near in time are far apart in the model, which raises the ranks of their distances."""
    nearness = rs.RDM(ITEMS - pdist(np.arange(ITEMS)[:, None]))
    return nearness, [fixed_order(generator, side, runs=3)[1] for _ in range(SUBJECTS)], {}


def group_noise(generator, side):
    return _model(generator), list(smooth(generator, side, SUBJECTS, ITEMS)), {}


def shared_geometry(generator, side):
    shared = smooth(generator, side, ITEMS)
    return _model(generator), list(shared + smooth(generator, side, SUBJECTS, ITEMS)), {}


def shared_geometry_and_layers(generator, side):
    return list(generator.normal(size=(4, ITEMS, 3))), *shared_geometry(generator, side)[1:]


def control_alone(generator, side):
    """The model and a blob both follow a curve of the control."""
    control = generator.uniform(-1, 1, 40)
    curve = 3 * np.sin(3 * control)[:, None]
    subject = smooth(generator, side, 40) + curve * blob(side) * generator.normal(size=side**3)
    return curve + generator.normal(size=(40, 3)), subject, {"control": control}


def classes_alone(generator, side):
    """Both follow four classes, inside which the items are shuffled."""
    classes = np.arange(ITEMS) % 4
    subject = smooth(generator, side, ITEMS) + smooth(generator, side, 4)[classes]
    return _model(generator) + 2 * np.eye(4)[classes, :3], subject, {"groups": classes, "shuffle": "within"}


def patients_of_own_geometry(generator, side):
    """Six patients share a geometry that ten controls lack, and the model follows neither."""
    is_patient = np.arange(16) < 6
    subjects = smooth(generator, side, 16, ITEMS) + is_patient[:, None, None] * smooth(generator, side, ITEMS)
    return _model(generator), list(subjects), {"covariate": is_patient.astype(int).tolist()}


def patients_that_vary(generator, side):
    """The model fits all alike on average, but six patients vary about that, and ten controls do not."""
    model, is_patient = _model(generator), np.arange(16) < 6
    gains = 0.4 + 0.2 * is_patient * generator.choice((-1, 1), 16)
    subjects = smooth(generator, side, 16, ITEMS)
    subjects += np.sqrt(gains / 3)[:, None, None] * (model @ smooth(generator, side, 16, 3))
    return model, list(subjects), {"covariate": is_patient.astype(int).tolist()}


NULLS = (
    noise,
    noise_in_runs,
    information_in_noise,
    fixed_order,
    fixed_order_in_four_runs,
    fixed_order_beside_other_signal,
    fixed_order_in_a_group,
    group_noise,
    shared_geometry,
    shared_geometry_and_layers,
    control_alone,
    classes_alone,
    patients_of_own_geometry,
    patients_that_vary,
)


def outcome(null, seed, side, **options):
    """The result, or None if it was refused."""
    models, subjects, own = null(np.random.default_rng(seed), side)
    try:
        return rs.searchlight(
            None if models is None else {"m": models}, subjects, cube(side), rng=seed, **own, **options
        )
    except rs.InputError:
        return None


def is_false(result):
    if result is None:
        return False
    return bool((result.significant if result.slope is None else result.pvalue_slope <= result.alpha).any())
