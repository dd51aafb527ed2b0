"""Sides that depend on a control, and beyond it share only `signal`. Tests and benchmarks draw from these."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

import repscope as rs

ROWS, WIDTH = 120, 60


def _network(generator, z):
    hidden = np.maximum(z @ generator.standard_normal((z.shape[1], 40)) / np.sqrt(z.shape[1]), 0)
    return np.maximum(hidden @ generator.standard_normal((40, 40)) / 4, 0)


def _first(z):
    return z[:, 0]


def _classes(z):
    return np.digitize(z[:, 0], np.linspace(-2, 2, 9))


class Case(NamedTuple):
    """Of `columns` normal variables: their effect, the control that is passed, and each row's noise."""

    columns: int
    effect: object = lambda generator, z: z
    control: object = lambda z: z
    spread: object = lambda generator, z: 1
    options: dict = {}  # noqa: RUF012


CASES = {
    "a line": Case(1, control=_first),
    "a wave": Case(1, lambda _, z: np.sin(5 * z), _first),
    "a step": Case(1, lambda _, z: 2.0 * (z > 0.3), _first),
    "on the variance": Case(1, control=_first, spread=lambda _, z: np.exp(0.6 * z)),
    "rows at unit length": Case(1, lambda _, z: 2 * z + 1, _first, options={"preprocess": "unit"}),
    "classes of unequal variance": Case(
        1,
        lambda _, z: np.eye(10)[_classes(z)],
        lambda z: _classes(z).astype(str),
        lambda _, z: 1 + _classes(z)[:, None] % 3,
    ),
    "two variables together": Case(
        2, lambda _, z: z[:, :1] * z[:, 1:], lambda z: pd.DataFrame(z, columns=["a", "b"])
    ),
    "12 columns, heavy tails": Case(12, spread=lambda generator, z: generator.standard_t(3, (len(z), 1))),
    "a network of 3 columns": Case(3, _network),
    "an RDM": Case(2, lambda _, z: np.tanh(2 * z), lambda z: rs.RDM(pdist(z))),
    "an RBF kernel": Case(2, _network, lambda z: rs.Kernel(np.exp(-(squareform(pdist(z)) ** 2) / 4))),
}
WIDE = Case(200, lambda _, z: z.reshape(len(z), 2, 100).sum(axis=2) / 10)


def draw(case, seed, signal=0.0, n=ROWS):
    """x, y, and the options that name the control."""
    generator = np.random.default_rng(seed)
    z, shared = generator.standard_normal((n, case.columns)), generator.standard_normal((n, 2))

    def side():
        effect = np.c_[case.effect(generator, z), signal * shared]
        noise = generator.standard_normal((n, WIDTH)) * case.spread(generator, z)
        return effect @ generator.standard_normal((effect.shape[1], WIDTH)) + noise

    return side(), side(), {"control": case.control(z), **case.options}


def in_groups(shuffle, of_groups, seed, signal=0.0, count=40):
    """Rows in groups of 2 to 5, which have effects of their own. The control is one of groups or of rows."""
    generator = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), 2 + np.arange(count) % 4)
    z = generator.random(count)[groups] if of_groups else generator.random(len(groups))
    effect = np.c_[np.sin(6 * z), signal * generator.standard_normal((len(z), 2))]

    def side():
        noise = generator.standard_normal((len(z), WIDTH)) * (0.5 + z[:, None])
        own = generator.standard_normal((count, WIDTH))[groups]
        return effect @ generator.standard_normal((3, WIDTH)) + own + noise

    return side(), side(), {"control": z, "groups": groups, "shuffle": shuffle}


def outcome(drawn, metric, seed):
    """ "rejected", "kept" or "refused", at the level of 5%."""
    x, y, options = drawn
    try:
        result = rs.compare(x, y, metric, permutations=39, rng=seed, workers=1, **options)
    except rs.InputError as error:
        assert "only through the control" in str(error) or "Adjacent rows" in str(error)
        return "refused"
    return "rejected" if result.pvalue <= 0.05 else "kept"
