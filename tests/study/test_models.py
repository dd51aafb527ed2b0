"""Models that are held in memory, and each model's untrained control."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import repscope as rs
from repscope.study._run import run
from repscope.study._spec import read_study
from repscope.study.headline import headline

RNG = np.random.default_rng(0)
SCENE = RNG.normal(size=(80, 4))
EXTRACTED = {"model": "some/model", "table": "t.csv", "column": "text"}


def noisy(noise):
    return SCENE + noise * RNG.normal(size=SCENE.shape)


def test_features_in_memory_give_what_compare_gives_and_are_known_by_content(tmp_path):
    ids, x, y = [f"i{i}" for i in range(80)], noisy(1), noisy(1)
    left = {
        "a/../b": rs.Features({"one": x, "two": x**2}, ids),
        "rdm": {"features": rs.RDM(pdist(x)), "size": 2},
    }
    frame = pd.DataFrame(y, index=ids)[::-1]
    study = {"metrics": "rsa", "left": left, "right": {"y": {"features": frame}}}
    with ThreadPoolExecutor(1) as executor:
        table = rs.run_study(study, tmp_path, executor)
    assert table.raw.tolist() == [
        rs.compare(side, frame, "rsa").raw for side in (left["a/../b"], rs.RDM(pdist(x)))
    ]
    assert {path.parent.name for path in tmp_path.rglob("*.safetensors")} == {"features"}
    assert run(study, tmp_path).computed == 0
    x[0] += 1
    assert run(study, tmp_path).computed == 1


def controlled(**more):
    """Controls improve with size faster than their models do, so the score rises and the gain falls."""
    models = {}
    for size in range(1, 6):
        models[f"m{size}"] = {
            "features": noisy(1.1 - 0.2 * size),
            "size": size,
            "family": "m",
            "untrained_control": f"u{size}",
        }
        models[f"u{size}"] = {"features": noisy([9, 1.7, 1.0, 0.5, 0.1][size - 1])}
    return {"metrics": "cka", "permutations": 19, "left": models, **more}


def test_the_gain_is_each_score_less_that_of_its_own_control(tmp_path):
    study = controlled(right={"scene": rs.Features(SCENE)})
    table = rs.run_study(study, tmp_path).set_index("left")
    trained, untrained = (table.loc[[f"{kind}{size}" for size in range(1, 6)]] for kind in "mu")
    assert trained.untrained_left.tolist() == untrained.calibrated.tolist()
    assert untrained.untrained_left.isna().all() and "untrained_right" not in table
    trends = pd.read_csv(tmp_path / "trends.csv").set_index("score")
    assert trends.rho.to_dict() == {"raw": 1, "calibrated": 1, "untrained": 1, "gain": -1}
    gain = trained.calibrated - trained.untrained_left
    (row,) = headline(tmp_path, [0.05]).itertuples()
    assert row.gain_slope == pytest.approx(np.polyfit(np.log10(range(1, 6)), gain, 1)[0])
    assert "gain over the untrained controls falls" in (tmp_path / "report.html").read_text("utf-8")


def test_with_one_side_a_control_is_averaged_over_the_partners_of_its_model(tmp_path):
    study = controlled()
    study["left"] = dict(list(study["left"].items())[:6])
    outcome = run(study, tmp_path)
    found = {frozenset(cell[:2]): result.calibrated for cell, result in outcome.study.results.items()}
    expected = np.mean([found[frozenset(("u2", partner))] for partner in ("m1", "m3")])
    assert outcome.trends[0].points[1].untrained == pytest.approx(expected)
    table = pd.read_csv(tmp_path / "results.csv").set_index(["left", "right"])
    assert table.untrained_left["m2", "m3"] == pytest.approx(found[frozenset(("u2", "m3"))])


@pytest.mark.parametrize("way", [{"metrics": ["cka", "cycle-knn:k=5"]}, {"aggregate": ["max", "row-max"]}])
def test_with_one_side_what_is_not_symmetric_is_scored_both_ways_and_never_swapped(tmp_path, way):
    sides = {name: rs.Features([noisy(1), noisy(2)]) for name in ("u0", "m1", "m2", "m3", "u4")}
    left = {name: {"features": side, "size": int(name[1])} for name, side in sides.items()}
    for name, control in (("m1", "u4"), ("m2", "u0"), ("m3", "u0")):
        left[name] |= {"untrained_control": control, "family": "m"}
    outcome = run({"metrics": "cka", "permutations": 19, "left": left, **way}, tmp_path)
    symmetric, directed = outcome.study.views
    assert [len(outcome.study.of(view)) for view in (symmetric, directed)] == [10, 20]

    def score(x, y):
        options = {"aggregate": directed.aggregate, "permutations": 19}
        return rs.compare(sides[x], sides[y], directed.metric, **options).calibrated

    table = pd.read_csv(tmp_path / "results.csv").set_index(["metric", "aggregate", "left", "right"])
    row = table.loc[(*directed[:2], "m1", "m2")]
    assert len(table) == 30 and score("u4", "m2") != score("m2", "u4")
    assert (row.untrained_left, row.untrained_right) == pytest.approx((score("u4", "m2"), score("m1", "u0")))
    middle = outcome.trends[1].points[1]
    assert middle.gain == pytest.approx(np.mean([score("m2", y) - score("u0", y) for y in ("m1", "m3")]))
    assert "failed" not in (tmp_path / "report.html").read_text("utf-8").partition("</style>")[2]


def test_controls_change_no_qvalue_of_the_trained_models(tmp_path):
    rng = np.random.default_rng(1)
    trained = {f"m{noise}": rs.Features(SCENE + noise * rng.normal(size=SCENE.shape)) for noise in (1, 5, 9)}
    controls = {f"u{i}": {"features": rng.normal(size=SCENE.shape), "untrained": True} for i in range(3)}
    study = {"metrics": "cka", "right": {"scene": rs.Features(SCENE)}}
    alone, apart, both = (
        rs.run_study(study | {"left": left}, tmp_path).qvalue.tolist()
        for left in (trained, controls, trained | controls)
    )
    assert both == alone + apart


def test_a_control_with_trained_weights_fails_and_leaves_no_trend_of_the_gain(tmp_path):
    study = controlled(right={"scene": rs.Features(SCENE)})
    study["left"]["u3"] = rs.Features(noisy(1), provenance={"untrained": False})
    outcome = run(study, tmp_path)
    assert ["trained weights" in why for why in outcome.failures.values()] == [True]
    assert list(outcome.trends[0].tests) == ["raw", "calibrated"]
    assert any("no untrained score: 'm3'" in note for note in outcome.trends[0].notes)


def test_true_adds_the_same_model_with_fresh_weights():
    model = EXTRACTED | {"untrained_control": True, "family": "f", "size": 3, "layers": "layer*"}
    trained, control = read_study({"left": {"m": model}}).entries
    assert (trained.untrained_control, trained.untrained, control.untrained) == ("m-untrained", None, True)
    assert control.origin == trained.origin | {"untrained": True}
    assert (control.family, control.numbers) == ("f", {"size": 3})


@pytest.mark.parametrize(
    ("models", "more", "message"),
    [
        ({"a": {"path": "a.npy", "untrained_control": True}}, {}, "only a model that the study extracts"),
        ({"a": {"path": "a.npy", "untrained_control": "a"}, "b": "b.npy"}, {}, "untrained_control is 'a'"),
        ({"a": {"path": "a.npy", "untrained_control": "b"}, "b": EXTRACTED}, {}, "is a trained model"),
        ({"a": EXTRACTED | {"untrained_control": True, "untrained": True}}, {}, "It is untrained"),
        ({"a": EXTRACTED | {"untrained_control": True}, "a-untrained": "b.npy"}, {}, "as another model is"),
        ({"a": EXTRACTED | {"untrained_control": 1}}, {}, "true, false or the name"),
        ({"a": EXTRACTED | {"untrained_control": True}}, {"pairs": "consecutive"}, "no place"),
        ({"a": {"features": "a.npy"}}, {}, "Give a file as path"),
        ({"a": {"features": SCENE, "path": "a.npy"}}, {}, "Give either"),
        ({"a": {"features": SCENE, "pool": "mean"}}, {}, r"rs.Features\(arrays, pool"),
        ({"a": SCENE}, {}, r"rs.Features\(arrays\)"),
    ],
)
def test_a_model_that_is_not_clear_is_refused(models, more, message):
    with pytest.raises(rs.InputError, match=message):
        read_study({"left": models, **more})


@pytest.mark.parametrize("key", ["groups", "control"])
def test_values_without_ids_are_refused_where_the_models_disagree_on_the_order(tmp_path, key):
    x = rs.Features(noisy(1), [f"i{i}" for i in range(80)])
    values = np.arange(80) // 4 * 1.0
    study = {"metrics": "cka", "permutations": 19, "left": {"x": x, "back": x.take(slice(None, None, -1))}}
    study |= {"right": {"y": rs.Features(SCENE, x.ids)}, "shuffle": "between" if key == "groups" else None}
    with pytest.raises(rs.InputError, match=f"x and back have different ids or orders, and {key}"):
        rs.run_study(study | {key: values}, tmp_path)
    assert rs.run_study(study | {key: dict(zip(x.ids, values, strict=True))}, tmp_path).error.isna().all()


def test_the_headline_and_the_report_show_where_controls_do_as_well(tmp_path, cli):
    study = controlled(right={"scene": rs.Features(SCENE)})
    rs.run_study(study, tmp_path)
    assert "gain rho (p)" in (out := cli("reproduce", "--study", tmp_path).out) and "-1.00" in out
    for size in range(1, 6):
        study["left"][f"u{size}"] = {"features": study["left"][f"m{size}"]["features"] + 1e-5 * noisy(9)}
    rs.run_study(study, tmp_path)
    assert "untrained controls under no metric" in (tmp_path / "report.html").read_text("utf-8")
