"""Planted partners are found, neither null alone is enough, and sparse layers stay sparse."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from bounds import LEVEL, at_least, at_most
from scipy import sparse
from scipy.signal import lfilter
from scipy.stats import beta, false_discovery_control, ortho_group

import repscope as rs
from repscope._questions.units import rotated


def latents(generator, n, width, rate=0.05):
    return generator.exponential(size=(n, width)) * (generator.random((n, width)) < rate)


def with_partners(x, y, count=5):
    """The first units of x, with their signs changed, are added to the last of y in reverse."""
    y[:, : -count - 1 : -1] = 0.3 * y[:, -count:] - x[:, :count]
    return x, y


def null_case(kind, generator):
    x, y = generator.normal(size=(2, 100, 10))
    groups = np.arange(100) // 4
    if kind == "sparse":
        return latents(generator, 100, 10, 0.12), latents(generator, 100, 10, 0.12), {}
    if kind in ("rescaled", "standardised"):
        x = (generator.normal(size=(100, 20)) * np.r_[8, np.ones(19)]) @ ortho_group.rvs(
            20, random_state=generator
        )
        y = x @ ortho_group.rvs(20, random_state=generator)
        return x, y * generator.lognormal(size=20) if kind == "rescaled" else y / y.std(axis=0), {}
    if kind == "rotated":
        x *= np.geomspace(1, 0.1, 10)
        return x, x @ ortho_group.rvs(10, random_state=generator), {}
    if kind == "groups":
        x, y = (latents(generator, 25, 10, 0.15)[groups] + 0.01 * noise for noise in (x, y))
        return x, y, {"groups": groups, "shuffle": "between"}
    return x, y, {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["independent", "sparse", "rotated", "rescaled", "standardised", "groups"])
def test_any_false_partner_is_rare(kind):
    results = []
    for seed in range(150):
        x, y, design = null_case(kind, np.random.default_rng(seed))
        results.append(rs.compare_units(x, y, rng=seed, workers=1, **design))
    assert sum(result.n_shared > 0 for result in results) <= at_most(150, LEVEL)
    if kind in ("sparse", "rotated"):  # where one null alone would not do
        alone = "pvalues_rotated" if kind == "sparse" else "pvalues_shuffled"
        assert sum(getattr(result, alone).min() <= LEVEL for result in results) > 100


@pytest.mark.parametrize(
    ("width", "strong", "deviation"), [(100, 1, 300), (100, 2, 50), (20, 5, 12), (8, 2, 16)]
)
def test_standardising_gives_no_partner_where_a_few_directions_hold_all_variance(width, strong, deviation):
    trials, false = 60, 0
    for seed in range(trials):
        generator = np.random.default_rng(seed)
        space = generator.normal(size=(200, width)) * np.where(np.arange(width) < strong, deviation, 1)
        x, y = space @ ortho_group.rvs(width, size=2, random_state=generator)
        result = rs.compare_units(x, y / y.std(axis=0), permutations=19, rng=seed, workers=1)
        false += false_discovery_control(result.pvalues_rotated).min() <= LEVEL
    assert false <= at_most(trials, LEVEL)


def test_the_rotated_p_value_is_the_closed_form_for_white_units():
    generator = np.random.default_rng(0)
    y = generator.normal(size=(80, 12))
    y = np.linalg.qr(y - y.mean(axis=0)).Q
    x = y[:, :6] * np.geomspace(1, 30, 6) + y @ generator.normal(size=(12, 6))
    result = rs.compare_units(x, y, permutations=19)
    expected = np.minimum(1, 12 * beta.sf(result.r**2, 0.5, 5.5))
    assert expected.min() < 1e-6
    np.testing.assert_allclose(result.pvalues_rotated, expected, rtol=1e-3)


@pytest.mark.parametrize("axes", [512, 20])
def test_the_rotated_p_value_is_that_of_random_directions(axes, monkeypatch):
    monkeypatch.setattr(rotated, "MOST_AXES", axes)
    monkeypatch.setattr(rotated, "_by_own_variance", lambda y, *_: y)  # the null at the given scales alone
    generator = np.random.default_rng(0)
    y = (
        generator.normal(size=(150, 60))
        / np.arange(1, 61) ** 0.5
        @ ortho_group.rvs(60, random_state=generator)
    )
    x = y @ generator.normal(size=(60, 40)) + 0.1 * generator.normal(size=(150, 40))
    result = rs.compare_units(x, y, permutations=19)
    x, turned = (each - each.mean(axis=0) for each in (x, y @ generator.normal(size=(60, 40_000))))
    r = np.abs(x.T @ turned) / np.outer(np.linalg.norm(x, axis=0), np.linalg.norm(turned, axis=0))
    counts, expected = np.sum(r >= np.abs(result.r)[:, None], axis=1), result.pvalues_rotated / 60
    tested = result.pvalues_rotated < 1
    assert tested.sum() > 15
    for count, rate in zip(counts[tested], expected[tested], strict=True):
        assert at_least(40_000, rate) <= count <= at_most(40_000, rate)


def test_one_partner_among_hundreds_is_found_or_the_lack_of_draws_is_said():
    x, y = with_partners(*np.random.default_rng(0).normal(size=(2, 60, 200)), count=1)
    table = rs.compare_units(x, y).to_frame().query("qvalue <= 0.05")
    assert table[["unit", "partner"]].to_numpy().tolist() == [[0, 199]]
    assert table.r[0] == pytest.approx(np.corrcoef(x[:, 0], y[:, -1])[0, 1])
    short = rs.compare_units(x, y, permutations=199)
    assert short.n_shared == 0 and [note.code for note in short.notes] == ["too-few-draws"]


@pytest.mark.slow
def test_sparse_and_dense_forms_agree(monkeypatch):
    torch = pytest.importorskip("torch")
    generator = np.random.default_rng(0)
    x, y = with_partners(latents(generator, 300, 30), latents(generator, 300, 40))
    x[:, 7], y[:, 3] = 0, 2
    ids = [f"t{row}" for row in range(300)]
    forms = [
        (x, y),
        (torch.tensor(x).to_sparse(), y + 1),
        (x + 1, sparse.coo_matrix(y)),
        (rs.Features(sparse.csr_array(x), ids), rs.Features(sparse.csr_array(y[::-1]), ids[::-1])),
    ]
    dense = rs.compare_units(x + 1, y + 1)
    assert dense.partners[dense.qvalues <= 0.05].tolist() == [39, 38, 37, 36, 35] and 7 not in dense.units
    for form in forms:
        result = rs.compare_units(*form)
        pd.testing.assert_frame_equal(result.to_frame(), dense.to_frame(), rtol=1e-4)
        np.testing.assert_array_equal(result.pvalues_shuffled, dense.pvalues_shuffled)


@pytest.mark.slow
def test_sparse_files_stay_sparse_in_the_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    places = generator.integers(30_000, size=6000), generator.integers(300, size=6000) * 100
    x = sparse.csr_array((generator.exponential(size=6000), places), (30_000, 30_001))
    sparse.save_npz("x.npz", x)
    sparse.save_npz("y.npz", x[:, ::-1])
    command = ["units", "x.npz", "y.npz", "-K", "39", "--shuffle", "free", "--json"]
    cli(*command, "--plot", "u.png", "--report", "u.html")
    tracemalloc.start()
    done = cli(*command, "--csv", "u.csv")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    table = pd.read_csv("u.csv")
    assert json.loads(done.out)["n_shared"] == 300 and (table.unit + table.partner == 30_000).all()
    assert peak < 0.02 * 8 * 30_000**2 and "300 of the 300" in (tmp_path / "u.html").read_text("utf-8")


def test_a_named_layer_is_matched_by_id():
    x, y = with_partners(*np.random.default_rng(0).normal(size=(2, 80, 12)))
    ids = [f"t{row}" for row in range(80)]
    sides = rs.Features({"a": y, "b": x}, ids), rs.Features({"a": x[::-1], "b": y[::-1]}, ids[::-1])
    table = rs.compare_units(*sides, layers="b").to_frame()
    pd.testing.assert_frame_equal(table, rs.compare_units(x, y).to_frame())


def test_series_are_shifted():
    noise = np.random.default_rng(0).normal(size=(2, 1200, 12))
    x, y = with_partners(*lfilter([1], [1, -0.9], noise, axis=1))
    result = rs.compare_units(x, y, shuffle="shift")
    assert result.units[result.qvalues <= 0.05].tolist() == [0, 1, 2, 3, 4]
    assert result.pvalues_shuffled.min() == 1 / 301


def test_bad_input_is_refused():
    x = np.random.default_rng(0).normal(size=(50, 6))
    holed = x.copy()
    holed[3, 4] = np.nan
    with pytest.raises(rs.InputError, match=r"y has a missing value .* at row 3, column 4"):
        rs.compare_units(x, sparse.csc_array(holed))
    with pytest.raises(rs.InputError, match="x is constant"):
        rs.compare_units(sparse.csr_array((50, 6)), x)
    with pytest.raises(rs.InputError, match=r"x has 2 layers .* layers='b'"):
        rs.compare_units({"a": x, "b": x}, x)
    with pytest.raises(rs.InputError, match="precomputed rdm"):
        rs.compare_units(rs.RDM(1 - np.corrcoef(x)), x)
    with pytest.raises(rs.InputError, match="1 varying unit, but it takes 3"):
        rs.compare_units(x, x[:, :1])
    with pytest.raises(rs.InputError, match="2 varying units, but it takes 3"):
        rs.compare_units(x, x[:, :2])
