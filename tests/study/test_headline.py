import json

import numpy as np
import pytest
from scipy import stats

import repscope as rs
from repscope.study.headline import headline

N, SIZES = 100, [1, 2, 4, 8, 16, 32]
SHARED = np.random.default_rng(0).normal(size=(N, 4))


def study(folder, layers, options=None, **keys):
    """One left model against a right model for each layer, of sizes 1, 2, 4 and so on."""
    np.save(folder / "left.npy", SHARED)
    right = {}
    for size, layer in zip(SIZES, layers, strict=False):
        np.save(folder / f"{size}.npy", layer)
        right[f"m{size}"] = {"path": folder / f"{size}.npy", "size": size, "family": "one", **keys}
        right[f"m{size}"] = {key: value for key, value in right[f"m{size}"].items() if value is not None}
    np.save(folder / "control.npy", np.random.default_rng(1).normal(size=(N, 4)))
    right["control"] = {"path": folder / "control.npy", "untrained": True}
    given = {"metrics": ["cka"], "permutations": 99, "left": {"left": folder / "left.npy"}, "right": right}
    rs.run_study(given | (options or {}), folder / "out")
    return folder / "out"


def closer():
    noise = np.random.default_rng(2).normal(size=SHARED.shape)
    return [SHARED + noise * 1.5 / np.sqrt(size) for size in SIZES]


@pytest.fixture(scope="module")
def converging(tmp_path_factory):
    return study(tmp_path_factory.mktemp("study"), closer(), {"metrics": ["cka", "shape-distance"]})


def test_a_real_rise_survives_at_every_alpha_and_for_a_distance_too(converging):
    table = headline(converging)
    assert sorted(set(table.alpha)) == [0.01, 0.05, 0.1]
    assert list(table.verdict) == ["survives calibration"] * 6
    assert list(table.pairs) == [6] * 6  # the control is not counted
    assert list(table.significant) == [6] * 6  # nor does it raise the q-values from 1/100
    assert table.calibrated_pvalue.to_numpy() == pytest.approx(2 / 720)


def test_slopes_are_those_of_separate_comparisons_at_that_alpha(converging):
    row = headline(converging, [0.2]).iloc[0]
    results = [rs.compare(SHARED, layer, "cka", permutations=99, alpha=0.2) for layer in closer()]
    for score in ("raw", "calibrated"):
        line = stats.linregress(np.log10(SIZES), [getattr(result, score) for result in results])
        assert row[f"{score}_slope"] == pytest.approx(line.slope)


def test_a_rise_that_comes_from_width_alone_is_not_shown_after_calibration(tmp_path):
    # Noise with a flat spectrum, so that raw CKA is ruled by width: about sqrt(4 d) / 99.
    generator = np.random.default_rng(3)
    layers = [np.linalg.qr(generator.normal(size=(N, d)))[0] for d in (1, 6, 16, 32, 56, 90)]
    (row,) = headline(study(tmp_path, layers), [0.05]).itertuples()
    assert (row.verdict, row.raw_rho) == ("not shown after calibration", pytest.approx(1))


def test_a_fall_is_no_rise(tmp_path):
    (row,) = headline(study(tmp_path, closer()[::-1]), [0.05]).itertuples()
    assert (row.verdict, row.calibrated_rho) == ("no rise shown", pytest.approx(-1))


@pytest.mark.parametrize(
    ("count", "keys", "note"),
    [(4, {}, "too few"), (6, {"family": None}, "no family"), (6, {"checkpoint": True}, "Checkpoints")],
)
def test_too_few_models_no_families_or_checkpoints_cannot_tell(cli, tmp_path, count, keys, note):
    folder = study(tmp_path, closer()[:count], **keys)
    with pytest.warns(rs.DataWarning, match=note):
        assert set(headline(folder).verdict) == {"cannot tell"}
    assert note in cli("reproduce", "--study", folder).out.partition("cannot tell.")[2]


def test_an_alpha_beyond_the_permutations_is_left_out_unless_asked_for(tmp_path):
    folder = study(tmp_path, closer()[:2], {"permutations": 19})
    assert list(headline(folder).alpha) == [0.05, 0.1]
    with pytest.raises(rs.InputError, match="needs 99 permutations, and the study has 19"):
        headline(folder, [0.01])
    with pytest.raises(rs.InputError, match="must be a list"):
        headline(folder, 0.05)


def test_a_study_with_no_trend_is_refused(tmp_path):
    with pytest.raises(rs.InputError, match="has no trend"):
        headline(study(tmp_path, closer()[:1]))


def test_the_command_prints_the_same_verdicts(cli, converging):
    assert cli("reproduce", "--study", converging).out.count("survives calibration") == 6
    rows = json.loads(cli("reproduce", "--study", converging, "--json").out)["headline"]
    assert rows == headline(converging).to_dict("records")
