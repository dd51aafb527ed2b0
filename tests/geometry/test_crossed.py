"""Every function, kind of input and option, crossed at random: a finite result, or an `InputError`."""

import dataclasses
import inspect
import json

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist

import repscope as rs
from repscope import geometry

pytestmark = pytest.mark.usefixtures("one_blas_thread")

DRAWS = 100  # for each function
FUNCTIONS = [name for name in geometry.__all__ if name.islower() and name != "jacobian"]  # it takes a model

CONTENTS = {
    "normal": lambda x: x,
    "offset": lambda x: x + 1000,
    "relu": lambda x: np.maximum(x - 1, 0),
    "coarse": np.round,
    "repeats": lambda x: x[np.arange(len(x)) // 2],
    "rank one": lambda x: np.outer(x[:, 0], x[0]),
    "one outlier": lambda x: x * np.where(np.arange(len(x)) == 1, 1e4, 1)[:, None],
    "tiny column": lambda x: x * np.where(np.arange(x.shape[1]) == 0, 1e-170, 1),
    "huge constant": lambda x: np.where(np.arange(x.shape[1]) == 0, 1e300, x),
    "small": lambda x: x * 1e-100,
    "large": lambda x: x * 1e100,
    "missing": lambda x: np.where(x == x.max(), np.nan, x),
}


def mapped(x, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, x)
    return np.load(path, mmap_mode="r")


KINDS = {
    "array": lambda x, folder: x,
    "fortran": lambda x, folder: np.asfortranarray(x, np.float32),
    "half": lambda x, folder: x.astype(np.float16),
    "integers": lambda x, folder: x.astype(np.int16),
    "flags": lambda x, folder: x > 0,
    "layers": lambda x, folder: {"x": x, "flat": np.ones_like(x), "pairs": rs.RDM(pdist(x))},
    "ids": lambda x, folder: rs.Features(x, ids=[f"item{row}" for row in range(len(x))]),
    "rdm": lambda x, folder: rs.RDM(pdist(x)),
    "correlation rdm": lambda x, folder: rs.RDM(pdist(x, "correlation")),
    "kernel": lambda x, folder: rs.Kernel(x @ x.T),
    "sparse": lambda x, folder: csr_array(x),
    "mapped": mapped,
}


class Draw:
    """One random call. Each method gives a value for the argument of its name."""

    def __init__(self, seed, folder):
        self.random, self.folder = np.random.default_rng(seed), folder
        self.n, self.d = self.pick(2, 5, 24, 24, 48, 48), self.pick(1, 2, 6, 6, 60)
        self.classes, self.grouped = self.pick(2, 3), self.pick(False, False, True)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def matrix(self):
        content, kind = self.pick(*CONTENTS, *["normal"] * 6), self.pick(*KINDS)
        with np.errstate(all="ignore"):
            return KINDS[kind](CONTENTS[content](self.random.normal(size=(self.n, self.d))), self.folder)

    def argument(self, name):
        if name in ("x", "y", "a", "b", "jacobian", "estimate", "truth"):
            return self.matrix()
        rows = np.arange(self.n)
        choices = {
            "labels": [rows % self.classes, np.minimum(rows // 2 % 5, self.classes - 1).astype(str)],
            "groups": [rows // 4, rows % 6] if self.grouped else [None],
            "shuffle": ["within", "between", "both"] if self.grouped else [None] * 5 + ["shift"],
            "held_out": [None, None, rows >= self.n // 2],
            "weights": [None, None, self.random.normal(size=(self.classes, self.d))],
            "bias": [None] * 5 + [np.ones(self.classes)],
            "permutations": [0, 19],
            "window": [(10, 50), (1, 4)],
            "method": ["twonn", "mle", "gride"],
            "continuous": [None, False, True, True],
            "k": [2, 5, 20],
            "max_rows": [None, 21],
            "ranks": [None, [1, 3, 100]],
            "rank": [1, 2],
            "sine": [0.1, 0.9],
            "max_rank": [1, 4],
            "resamples": [20],
            "parallel_analysis": [False, False, True],
            "stability": [False] * 9 + [True],
            "preprocess": [None, None, None, "platonic", "unit", "zscore"],
            "group": ["permutation", "monotone", "orthogonal", "linear", "affine", "blocks"],
            "blocks": [None] * 8 + [(1, self.d - 1)],
            "estimate_blocks": [None] * 8 + [(self.d,)],
            "rng": [0, np.random.default_rng(1)],
        }
        return self.pick(*choices[name])


def may_be_undefined(result, field):
    """Whether the docs allow this field of this result to be NaN or infinite."""
    notes = " ".join(result.notes)
    if isinstance(result, geometry.Spectrum):
        if field == "eigenvalues":
            return "beyond float64" in notes
        if field in ("participation_ratio_corrected", "cka_chance") and "no sample" in notes:
            return True
        return f"{'decay_exponent' if field == 'decay_fit' else field} is undefined" in notes
    if isinstance(result, geometry.IntrinsicDimension):
        return f"{field.removesuffix('s')} is undefined" in notes
    if isinstance(result, geometry.Collapse):
        if field in ("pvalues", "chance", "null"):  # NaN without a test; infinite where shuffled means meet
            return True
        if field == "angle_error":
            return "angle_error is undefined" in notes or "All classes" in notes
        return "same mean" in notes or (field in ("nc3", "nc4") and "need the classifier" in notes)
    if isinstance(result, geometry.Perturbation):
        return field == "sin_theta" and "no gap" in notes
    if isinstance(result, geometry.RowsNeeded):
        return field == "rows" and "no gap" in result.verdict
    if isinstance(result, geometry.Recovery):
        return {
            "pvalue": result.recovered is None,
            "chance": result.recovered is None,
            "rotation_pvalue": result.group in ("orthogonal", "linear", "affine") or len(result.scores) == 1,
            "off_diagonal": result.table is None or result.table.size == 1,
        }.get(field, False)
    return False


def is_finite(value):
    return not isinstance(value, float | np.ndarray) or np.isfinite(value).all()


def unexplained(result):
    """The fields, at any depth, that are not finite although they should be."""
    for field in dataclasses.fields(result):
        value = getattr(result, field.name)
        if isinstance(value, dict) and field.name != "white_noise":
            value = tuple(value.values())
        for part in value if isinstance(value, tuple) else [value]:
            if dataclasses.is_dataclass(part):
                yield from unexplained(part)
            elif not is_finite(part) and not may_be_undefined(result, field.name):
                yield field.name


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_outcome_is_a_finite_result_or_a_refusal(name, tmp_path):
    function, answered = getattr(geometry, name), 0
    for seed in range(DRAWS):
        draw = Draw([seed, *name.encode()], tmp_path)
        try:
            outcome = function(**{key: draw.argument(key) for key in inspect.signature(function).parameters})
        except rs.InputError:
            continue
        except Exception as error:
            raise AssertionError(f"draw {seed} raised {error!r}") from error
        answered += 1
        for result in outcome.values() if isinstance(outcome, dict) else [outcome]:
            assert list(unexplained(result)) == [], f"draw {seed}: {result!r}"
            json.dumps(result.to_dict(), allow_nan=False)
    assert answered >= DRAWS / 20  # refusing everything would pass the rest
