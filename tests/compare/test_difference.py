import json

import numpy as np
import pandas as pd
import pytest
import reference
from bounds import at_least, at_most

import repscope as rs
from repscope._chance.chance import make_design
from repscope._chance.streams import Streams
from repscope.testing import signal_pair

QUICK = {"permutations": 19, "workers": 1}


def noted(result, *words):
    return any(all(word in note for word in words) for note in result.notes)


def three(seed, noise):
    generator = np.random.default_rng(seed)
    latent = generator.standard_normal((80, 4))
    return (latent + scale * generator.standard_normal((80, 4)) for scale in (0.5, 0.7, noise))


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["cka", "mknn:k=5"])
def test_it_rarely_separates_equally_close_models_and_finds_a_closer_one(metric):
    def interval(seed, noise):
        return rs.difference(*three(seed, noise), metric, rng=seed, **QUICK).interval

    verdicts = [low > 0 or high < 0 for low, high in (interval(seed, 0.7) for seed in range(80))]
    assert sum(verdicts) <= at_most(80, 0.05)
    assert sum(interval(seed, 4)[0] > 0 for seed in range(10)) >= at_least(10, 0.95)


def equally_close(seed, *models, noise=1.0):
    """x, and models of (columns of noise, layers), each layer with a population CKA of 0.5 with x."""
    generator = np.random.default_rng(seed)
    shared = generator.standard_normal((100, 8))

    def layer(width, scale=1.0):
        return np.c_[shared, scale * (8 / width) ** 0.25 * generator.standard_normal((100, width))]

    (first, depth_first), (second, depth_second) = models
    y1 = [layer(first) for _ in range(depth_first)]
    return layer(32), y1, [layer(second, noise) for _ in range(depth_second)]


@pytest.mark.slow
def test_width_gains_nothing_by_default_and_is_noted_where_it_does():
    def results(*metric):
        sides = (equally_close(seed, (2048, 1), (32, 1)) for seed in range(30))
        return [rs.difference(*each, *metric, rng=seed, **QUICK) for seed, each in enumerate(sides)]

    unbiased, biased = results(), results("cka")
    assert sum(r.interval[0] > 0 or r.interval[1] < 0 for r in unbiased) <= at_most(30, 0.05)
    assert abs(np.mean([r.estimate for r in unbiased])) < 0.02
    assert not any(noted(r, "width") for r in unbiased)
    assert np.mean([r.estimate for r in biased]) < -0.1
    assert all(noted(r, "Unequal widths lower cka", "cka-unbiased") for r in biased)
    assert not noted(rs.difference(*equally_close(0, (32, 1), (32, 1)), "cka"), "width")


@pytest.mark.slow
def test_depth_gains_nothing_although_the_best_of_many_layers_is_high_by_luck():
    sides = [equally_close(seed, (16, 16), (16, 1)) for seed in range(16)]
    results = [rs.difference(*each, rng=seed, **QUICK) for seed, each in enumerate(sides)]
    lucky = [
        rs.similarity(x, y1, "cka-unbiased").max() - rs.similarity(x, y2[0], "cka-unbiased")
        for x, y1, y2 in sides
    ]
    estimates = np.array([result.estimate for result in results])
    error = estimates.std(ddof=1) / np.sqrt(len(estimates))
    assert abs(estimates.mean()) < 4 * error < np.mean(lucky)
    assert sum(r.interval[0] > 0 or r.interval[1] < 0 for r in results) <= at_most(16, 0.05)


@pytest.mark.slow
def test_a_deep_model_that_is_really_closer_is_found():
    sides = [equally_close(seed, (16, 8), (16, 1), noise=2) for seed in range(5)]
    assert all(rs.difference(*each, rng=seed, **QUICK).interval[0] > 0 for seed, each in enumerate(sides))


PICKS = {
    "max": lambda train, test: test.flat[train.argmax()],
    "row-max": lambda train, test: np.mean(
        [row[place] for row, place in zip(test, train.argmax(1), strict=True)]
    ),
    "column-max": lambda train, test: PICKS["row-max"](train.T, test.T),
    "top:k=2": lambda train, test: test.flat[np.argsort(train, axis=None)[-2:]].mean(),
    "matched": lambda train, test: test[
        [0, 1], max([0, 1], [1, 0], key=lambda p: train[[0, 1], p].sum())
    ].mean(),
}


@pytest.mark.parametrize("aggregate", PICKS)
def test_held_out_scores_match_their_definition(aggregate):
    layers = reference.related(40, [4] * 6, seed=2, noise=2)
    x, y1, y2 = layers[:2], layers[2:4], layers[4:]
    halves = list(make_design(40, 19, 0.05, Streams.of(0)).halves(20, and_rest=True))

    def table(y, half):
        orders = np.concatenate(list(half.orders.batches(100)))
        scores = np.array(
            [[[reference.cka(a[half.rows], b[half.rows][p]) for b in y] for a in x] for p in orders]
        )
        return (scores[0] - scores[1:].mean(0)) / (1 - scores[1:].mean(0))

    held_out = np.zeros((2, 40, 2))
    for number, (first, second) in enumerate(zip(halves[:40], halves[40:], strict=True)):
        assert sorted([*first.rows, *second.rows]) == list(range(40))
        for side, y in enumerate((y1, y2)):
            a, b = table(y, first), table(y, second)
            held_out[side, number] = PICKS[aggregate](a, b), PICKS[aggregate](b, a)
    gaps = held_out[0] - held_out[1]
    result = rs.difference(x, y1, y2, "cka", aggregate=aggregate, permutations=19)
    assert result.scores == pytest.approx(held_out.mean(axis=(1, 2)), abs=1e-6)
    margin = 2.022691 * gaps.std(ddof=1)  # Student's t at 0.975, with 39 degrees of freedom
    assert result.interval == pytest.approx((gaps.mean() - margin, gaps.mean() + margin), abs=1e-6)


def test_nothing_is_held_out_where_nothing_is_picked_and_a_function_needs_equal_depths():
    x, y1, y2 = equally_close(0, (8, 3), (8, 1))
    for aggregate, held_out in [("mean", False), ("column-max", False), ("row-max", True)]:
        result = rs.difference(x, y1, y2, aggregate=aggregate, **QUICK)
        assert result.settings["held_out"] == held_out
    assert not rs.difference(x, y1, y1[::-1], aggregate=np.max, **QUICK).settings["held_out"]
    with pytest.raises(rs.InputError, match="cannot be held out"):
        rs.difference(x, y1, y2, aggregate=np.max, **QUICK)


def test_it_is_not_fooled_by_width_at_chance_and_reads_the_same_way_for_a_distance():
    x, wide = signal_pair(80, (100, 600))
    narrow = signal_pair(80, 3, rng=1)[0]
    assert rs.similarity(x, wide, "cka") > rs.similarity(x, narrow, "cka") + 0.4
    result = rs.difference(x, wide, narrow, "cka")
    assert abs(result.estimate) < 0.03
    assert "no clear difference" in str(result)
    closer = rs.difference(*three(0, 4), "shape-distance")
    assert closer.interval[0] > 0
    assert json.loads(json.dumps(closer.to_dict()))["estimate"] == closer.scores[0] - closer.scores[1]


@pytest.mark.slow
def test_the_command_gives_what_the_function_gives_and_writes_every_output(cli, tmp_path):
    sides = equally_close(0, (8, 3), (8, 2), noise=3)
    paths = [tmp_path / f"{name}.safetensors" for name in ("brain", "<b>deep", "other")]
    for side, path in zip(sides, paths, strict=True):
        rs.Features(side).save(path)
    np.save(tmp_path / "groups.npy", np.arange(100) // 2)
    outputs = {
        flag: tmp_path / f"out.{end}"
        for flag, end in {"--csv": "csv", "--plot": "png", "--report": "html"}.items()
    }
    flags = ["-m", "mknn:k=5", "-K", 19, "--interval", 0.9, "--layers-y1", "layer[12]", "--seed", 3]
    flags += ["--groups", tmp_path / "groups.npy", "--shuffle", "between", "--preprocess", "unit"]
    done = cli("difference", *paths, *flags, "--json", *(part for item in outputs.items() for part in item))
    expected = rs.difference(
        sides[0],
        rs.Features(sides[1]).select("layer[12]"),
        sides[2],
        "mknn:k=5",
        permutations=19,
        interval=0.9,
        rng=3,
        groups=np.arange(100) // 2,
        shuffle="between",
        preprocess="unit",
    )
    assert json.loads(done.out) == {"format": 1, **expected.to_dict()}
    pd.testing.assert_frame_equal(pd.read_csv(outputs["--csv"]), expected.to_frame())
    assert outputs["--plot"].read_bytes().startswith(b"\x89PNG")
    page = outputs["--report"].read_text("utf-8")
    assert "x is closer to y1" in page
    assert "&lt;b&gt;deep" in page and "<b>deep" not in page
    assert "cka-unbiased: x is closer to y1" in cli("difference", *paths, "-K", 19).out
    assert "must end in .csv" in cli("difference", *paths, "--csv", paths[0]).err
