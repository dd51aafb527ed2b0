"""Groups that come with the features, as the texts of words do."""

import json

import numpy as np
import pytest
from bounds import LEVEL, at_most
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import save_file

import repscope as rs
from repscope.study._run import run

pytestmark = pytest.mark.filterwarnings("ignore::repscope.DataWarning")

SIZES = [3, 5, 4, 3, 4, 5, 3, 4, 5, 4, 3, 7]
GROUPS = [f"text{number}" for number, size in enumerate(SIZES) for _ in range(size)]
IDS = [f"word{row}" for row in range(len(GROUPS))]
X, Y, Z = np.random.default_rng(0).normal(size=(3, len(GROUPS), 4))
BACKWARDS = slice(None, None, -1)


def words(values, groups=GROUPS):
    return rs.Features(values, IDS, groups=groups)


def null(x, y, **options):
    return rs.compare(x, y, permutations=19, **{"shuffle": "between", **options}).null


@pytest.mark.parametrize("shuffle", ["within", "between", "both"])
def test_stored_groups_of_either_side_act_as_given_ones_after_matching(shuffle):
    expected = null(X[4:], Y[4:], groups=GROUPS[4:], shuffle=shuffle)
    renamed = [group.upper() for group in GROUPS]
    for first, second in [(GROUPS, None), (None, GROUPS), (GROUPS, renamed)]:
        y = words(Y, second).take(IDS[:3:-1])
        assert_array_equal(null(words(X, first), y, shuffle=shuffle), expected)


def test_every_question_takes_them():
    def answers(x, y, z, **options):
        options |= {"shuffle": "between", "permutations": 19}
        return [
            rs.difference(x, y, z, **options).to_dict(),
            rs.compare_models({"a": x, "b": y, "c": z}, "cka", **options).scores.tolist(),
            rs.compare_subjects({"a": x}, {"s": y, "t": z}, "cka", **options).to_frame().to_json(),
            rs.compare(x, y, preprocess="zscore", interval=0.9, **options).to_dict(),
        ]

    assert answers(words(X), words(Y, None), words(Z, None)) == answers(X, Y, Z, groups=GROUPS)


def test_given_groups_win_and_stored_ones_that_disagree_are_refused():
    pairs = np.arange(len(X)) // 2
    with pytest.raises(rs.InputError, match=r"x and y store groups that disagree.* row 2 of x"):
        null(words(X), words(Y, pairs))
    fives = np.arange(len(X)) // 5
    assert_array_equal(null(words(X), words(Y, pairs), groups=fives), null(X, Y, groups=fives))


def test_labels_by_text_go_to_each_of_its_words():
    documents = {f"text{number}": number % 3 for number in reversed(range(len(SIZES)))}
    found = rs.compare(words(X), words(Y), groups=documents, shuffle="within", permutations=19)
    assert_array_equal(found.null, null(X, Y, groups=[documents[text] for text in GROUPS], shuffle="within"))
    assert not found.notes
    del documents["text3"]
    with pytest.raises(rs.InputError, match="no entry for 3 of the 50 ids: 'text3'"):
        null(words(X), words(Y), groups=documents, shuffle="within")


def test_they_set_the_design_unless_the_shuffle_is_free():
    assert_array_equal(null(words(X, None), words(Y), shuffle=None), null(words(X), words(Y)))
    for options in ({}, {"null": "moments"}, {"control": Z[:, 0]}):
        found = rs.compare(words(X, None), words(Y), shuffle="free", **options)
        assert_array_equal(found.null, rs.compare(X, Y, **options).null)
    assert not rs.compare(words(X), words(Y)).notes
    one_of_each = words(X).take(np.cumsum(SIZES) - 1)
    assert rs.compare(one_of_each, words(Y).take(one_of_each.ids)).settings["shuffle"] == "free"


def test_a_shift_takes_all_groups_as_one_series():
    x, y = rs.testing.time_series(n=80, d=3)
    story = rs.Features(x, groups=np.arange(80) // 8)
    assert_array_equal(rs.compare(story, y, shuffle="shift").null, rs.compare(x, y, shuffle="shift").null)


def test_they_survive_files_folders_and_new_ids(tmp_path):
    words({"a": X, "b": Y}).take(BACKWARDS).select("b").save(tmp_path / "a.safetensors")
    with safe_open(tmp_path / "a.safetensors", "numpy") as file:
        assert json.loads(file.metadata()["repscope.format"]) == 1
        assert json.loads(file.metadata()["repscope.groups"])[:2] == [["text11", 7], ["text10", 3]]
    assert rs.load(tmp_path / "a.safetensors", ids=range(50)).groups == tuple(GROUPS[::-1])
    words(X).save(tmp_path / "b.safetensors")
    assert rs.load(tmp_path).groups == tuple(GROUPS[::-1])
    words(X, IDS).save(tmp_path / "b.safetensors")
    with pytest.raises(rs.InputError, match="different groups"):
        rs.load(tmp_path)
    words(X).take(slice(20)).save(tmp_path / "a.safetensors")
    words(X).take(slice(20, None)).save(tmp_path / "b.safetensors")
    assert rs.load(tmp_path, stack="batches").groups == tuple(GROUPS)


@pytest.mark.parametrize("runs", [[["a", 10**12]], [["a", 51], ["b", -1]], [[None, 50]], {"a": 50}, 7])
def test_damaged_groups_in_a_file_are_refused(tmp_path, runs):
    words(X).save(path := tmp_path / "a.safetensors")
    with safe_open(path, "numpy") as file:
        metadata = file.metadata() | {"repscope.groups": json.dumps(runs)}
    save_file({"layer0": X}, path, metadata)
    with pytest.raises(rs.InputError, match=r"a\.safetensors"):
        rs.load(path)


@pytest.mark.parametrize("groups", [GROUPS[1:], dict(zip(IDS, GROUPS, strict=True)), [None] * 50, X])
def test_groups_that_are_not_one_label_per_row_are_refused(groups):
    with pytest.raises(rs.InputError, match="one label per row"):
        words(X, groups)


def test_the_command_and_a_study_use_them_and_a_study_sees_them_change(tmp_path, cli):
    paths = [str(tmp_path / name) for name in ("x.safetensors", "y.safetensors")]
    words(Y, None).save(paths[1])
    study = {"metrics": ["cka"], "shuffle": "between", "left": dict(zip("xy", paths, strict=True))}
    for groups in (GROUPS, np.arange(50) // 5):
        words(X, groups).save(paths[0])
        expected = rs.compare(X, Y, "cka", groups=groups, shuffle="between")
        (found,) = run(study, tmp_path / "out").study.results.values()
        assert found.chance == pytest.approx(expected.chance, rel=1e-6)
    assert "between 10 groups" in cli("compare", *paths, "--metric", "cka", "--shuffle", "between").out
    assert "10 stored groups" in cli("inspect", paths[0]).out


def test_between_holds_its_level_for_texts_of_unequal_length_with_effects_of_place_and_length():
    """Each side knows a word's place and its text's length, and has its own random effect of each text."""
    generator, trials = np.random.default_rng(0), 400
    rejected = {"between": 0, "free": 0}
    for trial in range(trials):
        sizes = generator.integers(2, 9, 16)
        texts = np.repeat(np.arange(len(sizes)), sizes)
        known = np.column_stack([np.concatenate([np.arange(size) for size in sizes]), sizes[texts]]) / 2
        x, y = (
            known @ generator.normal(size=(2, 4))
            + generator.normal(size=(len(sizes), 4))[texts]
            + generator.normal(size=(len(texts), 4))
            for _ in "xy"
        )
        x = rs.Features(x, groups=texts)
        rejected["between"] += rs.compare(x, y, permutations=19, rng=trial).pvalue <= 0.05
        if trial < 20:
            rejected["free"] += rs.compare(x, y, shuffle="free", permutations=19, rng=trial).pvalue <= 0.05
    assert rejected["free"] >= 15
    assert rejected["between"] <= at_most(trials, LEVEL)


LABELS = np.arange(len(GROUPS)) % 2


@pytest.mark.parametrize(
    "measure",
    [
        lambda x, **groups: rs.geometry.collapse(x, LABELS, shuffle="within", permutations=19, **groups),
        lambda x, **groups: rs.geometry.profile(
            x, LABELS, shuffle="within", permutations=19, **groups
        ).layers[0],
        lambda x, **groups: rs.geometry.probe_curve(x, LABELS, **groups),
        lambda x, **groups: rs.geometry.recovery(x, Y, "linear", shuffle="within", permutations=19, **groups),
    ],
    ids=["collapse", "profile", "probe", "recovery"],
)
def test_geometry_takes_stored_groups_as_given_ones(measure):
    assert measure(words(X)).to_dict() == measure(words(X, None), groups=GROUPS).to_dict()


def test_samples_of_a_study_keep_stored_groups_whole(tmp_path):
    groups = np.arange(120) // 4
    x, y = np.random.default_rng(0).normal(size=(2, 120, 3))
    study = {
        "metrics": "cka",
        "rows": 40,
        "shuffle": "between",
        "permutations": 19,
        "right": {"y": {"features": y}},
    }
    stored = rs.run_study(study | {"left": {"x": rs.Features(x, groups=groups)}}, tmp_path)
    given = rs.run_study(study | {"left": {"x": rs.Features(x)}, "groups": groups}, tmp_path)
    assert stored.equals(given) and stored.samples[0] == 3


CLUSTERS = np.arange(240) // 6
CLUSTERED = np.random.default_rng(0).normal(size=(2, 40, 30))[:, CLUSTERS]
CLUSTERED += 0.3 * np.random.default_rng(1).normal(size=CLUSTERED.shape)


def test_subspaces_resample_stored_groups_as_given_ones():
    stored = rs.geometry.stable_subspaces(rs.Features(CLUSTERED[0], groups=CLUSTERS))
    assert stored.to_dict() == rs.geometry.stable_subspaces(CLUSTERED[0], groups=CLUSTERS).to_dict()


def test_a_probe_never_trains_on_a_stored_group_that_it_is_tested_on():
    x, y = CLUSTERED[0], CLUSTERED[1][:, :2]
    assert rs.geometry.probe_curve(x, y, continuous=True).scores.max() > 0.4  # the leak
    assert (
        rs.geometry.probe_curve(x, rs.Features(y, groups=CLUSTERS), continuous=True).sufficient_rank is None
    )
    grouped = rs.Features(x, groups=CLUSTERS)
    with pytest.raises(rs.InputError, match="splits 40 of the stored groups"):
        rs.geometry.probe_curve(grouped, y, continuous=True, held_out=np.arange(240) % 2 == 0)
    assert rs.geometry.probe_curve(grouped, y, continuous=True, held_out=CLUSTERS >= 20).n_test == 120


def test_a_difference_does_not_shrink_where_few_groups_of_a_half_share_a_size():
    groups = np.repeat(np.arange(16), np.arange(16) // 2 + 4)
    x, *noise = np.random.default_rng(0).normal(size=(4, len(groups), 3))
    sides, design = (x + 0.3 * noise[0], x + noise[1]), {"groups": groups, "shuffle": "between"}
    alone, layered = (rs.difference(given, *sides, **design) for given in (x, [x, noise[2]]))
    assert layered.settings["held_out"] and layered.scores == pytest.approx(alone.scores, abs=0.02)


def test_values_by_text_that_cannot_reach_the_words_name_the_fix():
    x = rs.Features(X, IDS, groups=GROUPS, provenance={"pool": "word"})
    by_text = {f"text{number}": float(size) for number, size in enumerate(SIZES)}
    with pytest.raises(rs.InputError, match="one row for each text"):
        rs.compare(x, words(Y), control=by_text)
    with pytest.raises(rs.InputError, match="a column 'id'"):
        rs.compare(x, words(Y), groups=SIZES, shuffle="between")


def test_a_subject_made_of_several_entries_keeps_their_groups():
    def scores(stored, **groups):
        entries = {"sub1_V1": words(Y, stored), "sub1_IT": words(Z, stored)}
        entries |= {"sub2_V1": words(Y + Z, stored), "sub2_IT": words(Y - Z, stored)}
        options = {"shuffle": "within", "permutations": 19, "interval": None}
        return rs.compare_subjects({"m": words(X, None)}, entries, **options, **groups).to_frame()

    found = scores(GROUPS)
    assert found.equals(scores(None, groups=GROUPS)) and set(found.region) == {"V1", "IT"}
