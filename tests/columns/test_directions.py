"""Planted directions are found, false ones are rare, and splits follow the design."""

import json

import numpy as np
import pandas as pd
import pytest
from bounds import LEVEL, assert_level, at_least, at_most
from PIL import Image
from scipy.signal import lfilter

import repscope as rs
from repscope._questions.common.held_out import Portion
from repscope._questions.common.ridge import PrincipalAxes
from repscope._questions.directions import method


def spread(factors, width, generator, noise=1.0):
    """Each factor along an axis of its own, with noise in every column."""
    axes = np.linalg.qr(generator.normal(size=(width, factors.shape[1]))).Q
    return 5 * factors @ axes.T + noise * generator.normal(size=(len(factors), width))


def planted(seed, n=200, widths=(60, 80)):
    """5 shared factors, 2 of x alone and 3 of y alone."""
    generator = np.random.default_rng(seed)
    factors = generator.normal(size=(n, 10))
    return (
        factors,
        spread(factors[:, :7], widths[0], generator),
        spread(factors[:, np.r_[:5, 7:10]], widths[1], generator),
    )


def gaining(seed, gain, n=200):
    generator = np.random.default_rng(seed)
    factors = generator.normal(size=(n, 6))
    return factors, spread(factors, 20, generator), spread(factors * [gain, 1, 1, 1, 1, 1], 20, generator)


def explained(factors, scores):
    return 1 - np.linalg.lstsq(np.c_[scores, np.ones(len(scores))], factors)[1] / len(factors) / factors.var(
        axis=0
    )


def centred(values):
    return values - values.mean(axis=0)


@pytest.mark.slow
def test_planted_directions_are_counted_and_recovered():
    counts = []
    for seed in range(30):
        factors, x, y = planted(seed)
        result = rs.compare_directions(x, y, rng=seed)
        counts.append([result.shared.n, result.only_x.n, result.only_y.n])
        assert explained(factors[:, :5], result.shared.scores).min() > 0.8
        if result.only_y.n >= 3:
            assert explained(factors[:, 7:], result.only_y.scores).min() > 0.8
    assert (np.equal(counts, [5, 2, 3]).sum(axis=0) >= at_least(30, 0.93)).all()


@pytest.mark.slow
def test_the_rank_of_a_covariance_is_overcounted_at_most_alpha_of_the_time():
    """Every column holds some of the true factors, as those of a fit do."""

    def trial(kind, generator):
        rank = 0 if kind in ("independent", "heavy") else 3
        clusters = np.arange(100) // (4 if kind == "groups" else 1)
        noise = generator.standard_t(2 if kind == "heavy" else 50, (2, 100, 6))
        factors = generator.normal(size=(100, rank))
        mixing = 3 * np.eye(rank, 6) + 0.5 * generator.normal(size=(rank, 6))
        first, second = (factors @ mixing + noise)[:, clusters] + 0.1 * generator.normal(size=noise.shape)
        return method.confirmed_rank(first, second, Portion(np.arange(100), clusters), LEVEL)[0] > rank

    generator = np.random.default_rng(0)
    assert_level(
        {
            kind: [trial(kind, generator) for _ in range(700)]
            for kind in ("independent", "heavy", "leaky", "groups")
        }
    )


def unrelated(kind, generator):
    """Two sides that share nothing but a design, and the options that name it."""
    noise, groups = generator.normal(size=(2, 120, 10)), np.arange(120) // 4
    if kind == "groups":
        return generator.normal(size=(2, 30, 10))[:, groups] + 0.2 * noise, {
            "groups": groups,
            "shuffle": "between",
        }
    if kind == "classes":
        return 3 * generator.normal(size=(3, 10))[groups % 3] + noise, {
            "groups": groups % 3,
            "shuffle": "within",
        }
    if kind == "series":
        return lfilter([1], [1, -0.5], generator.normal(size=(2, 240, 10)), axis=1), {"shuffle": "shift"}
    if kind == "repeats":
        return noise[:, generator.permutation(groups)], {}
    return generator.normal(size=(2, 60, 100)), {}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wide", "groups", "classes", "series", "repeats"])
def test_unrelated_sides_seldom_have_any_direction(kind):
    found = []
    for seed in range(50):
        (x, y), design = unrelated(kind, np.random.default_rng(seed))
        result = rs.compare_directions(x, y, rng=seed, workers=1, **design)
        found.append([result.shared.n, result.only_x.n, result.only_y.n])
    assert np.count_nonzero(found, axis=0).max() <= at_most(50, LEVEL)


@pytest.mark.slow
def test_a_gain_is_found_and_seldom_invented():
    level = [rs.compare_directions(*gaining(seed, 1)[1:], rng=seed) for seed in range(60)]
    assert sum(result.gained.n + result.lost.n > 0 for result in level) <= at_most(60, LEVEL)
    factors, x, y = gaining(0, 3, n=2000)
    result, back = rs.compare_directions(x, y), rs.compare_directions(y, x)
    assert result.gained.n == back.lost.n == 1
    assert explained(factors[:, :1], result.gained.scores) > 0.98
    assert result.gained.share_x[0] == pytest.approx(26 / 170, abs=0.03)
    assert result.gained.share_y[0] == pytest.approx(226 / 370, abs=0.03)
    ends = result.gained.ends(0, k=3)
    assert result.gained.scores[ends.high[0], 0] == result.gained.scores.max()
    assert abs(factors[list(ends.high), 0].mean() - factors[list(ends.low), 0].mean()) > 5


def test_a_large_direction_that_is_barely_shared_is_no_gain():
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(2000, 4))
    x, y = (
        spread(factors[:, :3], 20, generator),
        spread(factors[:, :3] + 4 * np.outer(factors[:, 3], [1, 0, 0]), 20, generator),
    )
    result = rs.compare_directions(x, y)
    assert result.shared.n >= 3 and result.only_y.share_y[0] > 0.7 and result.gained.n == 0


@pytest.mark.parametrize("scale", [1e-80, 1, 1e80])
def test_a_rotated_copy_shares_all_and_changes_nothing(scale):
    _, x, _ = planted(0, widths=(12, 12))
    result = rs.compare_directions(x, scale * x @ np.linalg.qr(x[:12]).Q)
    assert result.to_frame().kind.tolist() == ["shared"] * 12 and not result.shared.at_least


def test_the_count_stops_at_a_third_of_the_held_out_rows():
    x = np.random.default_rng(0).normal(size=(120, 50))
    shared = rs.compare_directions(x, 2 * x).shared
    assert (shared.n, shared.at_least, shared.scores.shape) == (20, True, (120, 20))


def test_the_influence_on_a_share_is_its_change_without_the_row():
    _, x, y = planted(0, n=2000)
    share, influence = method.shares(x, y[:, :2])
    fitted = centred(y[:, :1]) @ np.linalg.lstsq(centred(y[:, :1]), centred(x))[0]
    assert share[0] == pytest.approx(np.sum(fitted**2) / np.sum(centred(x) ** 2))
    changes = [
        share - method.shares(np.delete(x, row, 0), np.delete(y[:, :2], row, 0))[0] for row in range(9)
    ]
    np.testing.assert_allclose(influence[:9], changes, atol=0.05 * np.abs(changes).max())


@pytest.mark.parametrize("width", [5, 50])
def test_left_out_residuals_are_those_of_a_new_fit(width):
    generator = np.random.default_rng(0)
    x, y = centred(generator.normal(size=(30, width))), centred(generator.normal(size=(30, 2)))
    clusters = generator.integers(12, size=30)
    residuals = PrincipalAxes.of(x).left_out(y, 3.0, clusters)
    for out in clusters == np.unique(clusters)[:, None]:
        a, b = centred(x[~out]), centred(y[~out])
        weights = np.linalg.solve(a.T @ a + 3 * np.eye(width), a.T @ b)
        expected = y[out] - y[~out].mean(axis=0) - (x[out] - x[~out].mean(axis=0)) @ weights
        np.testing.assert_allclose(residuals[out], expected, atol=1e-9)


def test_rows_are_matched_by_id_and_threads_change_nothing():
    _, x, y = planted(1)
    ids = [f"item{row}" for row in range(200)]
    plain = rs.compare_directions(x[10:], y[10:], workers=1)
    named = rs.compare_directions(rs.Features(x, ids), rs.Features(y[:9:-1], ids[:9:-1]), workers=2)
    np.testing.assert_array_equal(named.shared.scores, plain.shared.scores)
    assert named.only_y.ends(0).low == tuple(ids[row + 10] for row in plain.only_y.ends(0).low)


def test_items_that_repeat_across_groups_do_not_count_as_agreement():
    generator = np.random.default_rng(0)
    words = generator.integers(60, size=600)
    x, y = generator.normal(size=(2, 60, 30))[:, words]
    result = rs.compare_directions(x, y, groups=np.arange(600) // 5, shuffle="between")
    assert result.n == 60 and result.shared.n <= 1 and result.notes[0].code == "repeats-left-out"


def test_many_layers_give_a_row_each_or_the_named_pair():
    _, x, y = gaining(0, 3)
    first, second = {"flat": 0 * x, "a": x, "b": x, "own": x}, {"flat": y, "b": y, "a": -x, "other": y}
    result = rs.compare_directions(first, second)
    assert result.to_frame()[["layer_x", "layer_y", "gained"]].to_numpy().tolist() == [
        ["a", "a", 0],
        ["b", "b", 1],
    ]
    assert {note.code for note in result.notes} == {"constant-layer", "layers-not-shared"}
    assert "largest gain is at b" in result.verdict and json.dumps(result.to_dict(), allow_nan=False)
    pair = rs.compare_directions(first, second, layers=("own", "other"), alpha=0.025)
    pd.testing.assert_frame_equal(pair.to_frame(), result["b"].to_frame())
    with pytest.raises(rs.InputError, match="none correspond"):
        rs.compare_directions({"a": x, "b": x}, {"c": y, "d": y})


@pytest.mark.parametrize("question", [rs.compare_directions, rs.align])
def test_what_cannot_be_split_is_refused(question):
    _, x, y = planted(0)
    with pytest.raises(rs.InputError, match="There are 20 rows, but at least 24"):
        question(x[:20], y[:20])
    with pytest.raises(rs.InputError, match="4 groups, but at least 10"):
        question(x, y, groups=np.arange(200) % 4, shuffle="between")
    with pytest.raises(rs.InputError, match="y is a precomputed rdm"):
        question(x, rs.RDM(1 - np.corrcoef(y)))
    with pytest.raises(rs.InputError, match=r"but 1\.0 MB is left.*memory="):
        question(x, y, memory="1MB")


def test_random_walks_get_no_test():
    x, y = np.random.default_rng(0).normal(size=(2, 300, 8)).cumsum(axis=1)
    with pytest.raises(rs.InputError, match="changes so slowly"):
        rs.compare_directions(x, y)
    assert np.isnan(rs.align(x, y).pvalue)


@pytest.mark.slow
def test_the_command_shows_the_inputs_at_the_ends(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, x, y = gaining(0, 3)
    ids = [f"i{row}" for row in range(200)]
    for name, values in {"x": x, "y": y}.items():
        rs.Features(values, ids).save(f"{name}.safetensors")
    (tmp_path / "in").mkdir()
    Image.new("RGB", (300, 200), "red").save("in/red.png")
    table = pd.DataFrame({"id": ids, "text": [f"<b>text {item}</b>" for item in ids], "image": "red.png"})
    table[::-1].to_csv("in/items.csv", index=False)
    command = ["directions", "x.safetensors", "y.safetensors", "--show"]

    done = cli(
        *command, "in/items.csv:text", "--json", "--csv", "d.csv", "--plot", "d.png", "--report", "d.html"
    )
    top = json.loads(done.out)["gained"]["ends"][0]["high"][0]
    assert top == ids[rs.compare_directions(x, y).gained.ends(0).high[0]]
    page = " ".join((tmp_path / "d.html").read_text("utf-8").split())
    assert f'&lt;b&gt;text {top}&lt;/b&gt; <span class="quiet">{top}</span>' in page
    assert pd.read_csv("d.csv").kind.value_counts()["gained"] == 1 and (tmp_path / "d.png").exists()
    assert f"+ <b>text {top}</b>" in cli(*command, "in/items.csv:text").out

    cli(*command, "in/items.csv:image", "--report", "d.html")
    assert "data:image/jpeg" in (tmp_path / "d.html").read_text("utf-8")
    assert "would replace" in cli(*command, "in/items.csv:text", "--csv", "in/items.csv").err
    table[5:].to_csv("in/items.csv", index=False)
    assert "--show has no entry for 5" in cli(*command, "in/items.csv:text").err
