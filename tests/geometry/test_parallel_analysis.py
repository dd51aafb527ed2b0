"""The level and power of parallel analysis. Run as a script, this prints the rates in docs/methods.md."""

import warnings

import numpy as np
import pytest
from bounds import at_least, at_most

from repscope.geometry import spectrum

# Each turns standard normal values into features of that kind, with mean 0 where they are independent.
KINDS = {
    "Gaussian": lambda z: z,
    "Skewed": lambda z: np.exp(z / 2) - np.exp(1 / 8),
    "Very skewed": lambda z: np.exp(z) - np.exp(1 / 2),
    "ReLU": lambda z: np.maximum(z, 0) - 1 / np.sqrt(2 * np.pi),
    "Sparse": lambda z: np.sign(z) * np.maximum(np.abs(z) - 1.645, 0),  # a tenth are not 0
}


def counts(kind, shape, trials, spread=0.0, planted=0):
    """Components found, when the log of the rows' lengths has the deviation `spread`."""
    found = []
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        loadings = rng.choice([-0.4, 0.4], (planted, shape[1]))
        z = rng.normal(size=shape) + rng.normal(size=(shape[0], planted)) @ loadings
        x = KINDS[kind](z / np.sqrt(1 + 0.16 * planted)) * np.exp(spread * rng.normal(size=(shape[0], 1)))
        found.append(spectrum(x, 19, rng=seed).components_above_chance)
    return np.array(found)


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0, 0.5])
@pytest.mark.parametrize("kind", KINDS)
def test_uncorrelated_columns_have_no_components(kind, spread):
    assert np.count_nonzero(counts(kind, (100, 16), 100, spread)) <= at_most(100, 0.05)


@pytest.mark.slow
def test_skewed_wide_rows_of_unequal_length_have_no_components():
    assert np.count_nonzero(counts("Very skewed", (30, 300), 100, spread=1)) <= at_most(100, 0.05)


def test_a_few_long_rows_among_many_columns_are_no_component():
    assert np.count_nonzero(counts("Gaussian", (30, 80), 100, spread=1)) <= at_most(100, 0.05)


@pytest.mark.parametrize("kind", ["Gaussian", "Skewed", "ReLU"])
def test_planted_components_are_counted_in_rows_of_unequal_length(kind):
    assert np.sum(counts(kind, (300, 40), 20, spread=0.25, planted=3) == 3) >= at_least(20, 0.9)


def test_a_note_gives_the_count_against_shuffled_columns_alone():
    rng = np.random.default_rng(0)
    result = spectrum(rng.normal(size=(400, 40)) * np.exp(rng.normal(size=(400, 1))), 99)
    (note,) = [note for note in result.notes if "unequal length" in note]
    assert int(note.split(": ")[1].split(".")[0]) > 5 > result.components_above_chance


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for kind in KINDS:
        cells = [kind]
        for spread in (0, 0.25, 1):
            rates = [np.mean(counts(kind, shape, 1000, spread) > 0) for shape in ((300, 40), (40, 100))]
            cells.append(", ".join(f"{rate:.1%}" for rate in rates))
        for spread in (0, 0.25, 1):
            cells.append(f"{counts(kind, (300, 40), 200, spread, planted=3).mean():.1f}")
        print("|", " | ".join(cells), "|", flush=True)
