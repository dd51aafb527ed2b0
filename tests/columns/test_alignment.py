"""A map is the plain solution, is scored on held-out items, and survives its file."""

import json
from pathlib import Path

import numpy as np
import pytest
from bounds import LEVEL, at_most
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy.linalg import orthogonal_procrustes
from sklearn.linear_model import RidgeCV

import repscope as rs

FIXTURE = Path(__file__).parents[1] / "fixtures" / "alignment-v1.safetensors"


def related(n=200, widths=(12, 9), noise=0.5):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(n, widths[0])) + 3
    return x, x @ generator.normal(size=widths) + noise * generator.normal(size=(n, widths[1])) - 1


@pytest.mark.parametrize("widths", [(12, 9), (150, 9)])
def test_the_ridge_map_is_that_of_scikit_learn(widths):
    x, y = related(100, widths, noise=3)
    mean_eigenvalue = np.sum((x - x.mean(axis=0)) ** 2) / min(99, widths[0])
    peer = RidgeCV(mean_eigenvalue * np.logspace(-6, 3, 19)).fit(x, y)
    np.testing.assert_allclose(rs.align(x, y).transform(2 * x), peer.predict(2 * x), atol=1e-6)


def test_the_orthogonal_map_is_that_of_scipy():
    x, y = related(widths=(9, 9))
    a, b = x - x.mean(axis=0), y - y.mean(axis=0)
    rotation, total = orthogonal_procrustes(a, b)
    expected = a @ rotation * total / np.sum(a**2) + y.mean(axis=0)
    np.testing.assert_allclose(rs.align(x, y, "orthogonal").transform(x), expected)


@pytest.mark.parametrize("method", ["ridge", "orthogonal"])
@pytest.mark.parametrize("scale", [1, 1e80])
def test_an_embedding_is_recovered_with_rows_matched_by_id(method, scale):
    x, _ = related()
    y = scale * (x @ np.linalg.qr(x[:20]).Q.T + 1)
    ids = [f"i{row}" for row in range(200)]
    result = rs.align(rs.Features(x, ids), rs.Features(y[::-1], ids[::-1]), method)
    assert (result.top1, result.top1_chance, result.neighbours_kept) == (1, 1 / 50, 1)
    assert result.r2 == pytest.approx(1)
    np.testing.assert_allclose(result.transform(x[3]), y[3], atol=1e-4 * scale)


@pytest.mark.slow
def test_unrelated_groups_score_as_chance_does():
    results, groups = [], np.arange(160) // 2
    for seed in range(100):
        generator = np.random.default_rng(seed)
        x, y = generator.normal(size=(2, 80, 30))[:, groups] + 0.1 * generator.normal(size=(2, 160, 30))
        results.append(rs.align(x, y + 3, groups=groups, shuffle="between", rng=seed))
    assert sum(result.pvalue <= LEVEL for result in results) <= at_most(100, LEVEL)
    for score, chance in [("top1", "top1_chance"), ("neighbours_kept", "neighbours_chance")]:
        excess = [getattr(result, score) - getattr(result, chance) for result in results]
        assert abs(np.mean(excess)) < 4 * np.std(excess) / 10
    assert np.mean([result.r2 for result in results]) < 0.01


def test_equal_rows_of_y_are_one_entry_of_the_gallery():
    x, y = related(noise=0)
    groups = np.arange(400) // 2
    captions = x[groups] + 0.01 * np.random.default_rng(1).normal(size=(400, 12))
    result = rs.align(captions, y[groups], groups=groups, shuffle="between")
    assert (result.gallery, result.top1, result.top1_chance) == (50, 1, 1 / 50)


def test_a_saved_map_gives_the_same_rows_and_scores(tmp_path):
    x, y = related()
    result = rs.align(rs.Features({"a": y, "b": x}, notes=["a remark"]), y, layers="b")
    result.save(tmp_path / "map.safetensors")
    loaded = rs.Alignment.load(tmp_path / "map.safetensors")
    np.testing.assert_array_equal(loaded.transform({"a": y, "b": x}), result.transform(x))
    assert loaded.to_dict() == result.to_dict() and repr(loaded) == repr(result)
    assert loaded.transform(x[:1].astype(np.float32)).dtype == np.float32
    with pytest.raises(rs.InputError, match=r"shape \(200, 9\), but this map takes rows of width 12"):
        loaded.transform(y)
    with pytest.raises(rs.InputError, match="fitted from the layer 'b', but x is 'c'"):
        loaded.transform({"c": x})
    with pytest.raises(rs.InputError, match="missing value"):
        loaded.transform(x * np.nan)


def test_format_1_still_opens():
    """It was fitted to y = 2 x[:, ::-1] + 1."""
    loaded = rs.Alignment.load(FIXTURE)
    np.testing.assert_allclose(loaded.transform([[1.0, 2, 3]]), [[7, 5, 3]])
    assert loaded.top1 == 1 and "orthogonal map" in str(loaded)


def test_other_files_are_refused(tmp_path):
    with safe_open(FIXTURE, "numpy") as file:
        metadata = file.metadata()
    tensors, path = load_file(FIXTURE), tmp_path / "map.safetensors"
    with pytest.raises(rs.InputError, match="Check the path"):
        rs.Alignment.load(path)
    for arrays, about, message in [
        (tensors, metadata | {"repscope.alignment.format": "2"}, "has format 2"),
        (tensors, None, "not a saved alignment"),
        (tensors | {"mean_x": np.zeros(2)}, metadata, "do not fit"),
        (tensors | {"mean_x": np.full(3, np.nan)}, metadata, "not finite"),
    ]:
        save_file(arrays, path, about)
        with pytest.raises(rs.InputError, match=message):
            rs.Alignment.load(path)
    path.write_bytes(FIXTURE.read_bytes()[:-8])
    with pytest.raises(rs.InputError, match="truncated or damaged"):
        rs.Alignment.load(path)


@pytest.mark.slow
def test_the_command_fits_and_applies(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = related()
    np.save("x.npy", x)
    np.save("y.npy", y)
    rs.Features(x[:3], ["a", "b", "c"]).save("new.safetensors")
    outputs = ["--json", "--csv", "a.csv", "--plot", "a.png", "--report", "a.html"]
    done = cli("align", "x.npy", "y.npy", "-o", "map.safetensors", *outputs)
    assert json.loads(done.out)["r2"] == rs.align(x, y).r2 and all(map(Path.exists, map(Path, outputs[2::2])))

    apply = ["align", "--apply", "map.safetensors"]
    assert "Wrote 3 rows of width 9" in cli(*apply, "new.safetensors", "-o", "out.safetensors").out
    mapped = rs.load("out.safetensors")
    np.testing.assert_allclose(mapped["layer0"], rs.align(x, y).transform(x[:3]))
    assert mapped.ids == ("a", "b", "c")
    assert "width 12" in cli(*apply, "y.npy", "-o", "out.safetensors").err
    for input_file in ("map.safetensors", "new.safetensors"):
        assert "would replace" in cli(*apply, "new.safetensors", "-o", input_file).err
    assert "To fit a map" in cli("align", "x.npy").err and "To fit a map" in cli(*apply, "x.npy").err
