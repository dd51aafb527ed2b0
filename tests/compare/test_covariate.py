"""Does a model's fit differ between groups of subjects, or with a number such as age?"""

import json

import numpy as np
import pytest
from bounds import at_most
from scipy import stats

import repscope as rs
from repscope._chance.lines import Line

GENERATOR = np.random.default_rng(0)
MODEL, OTHER = GENERATOR.normal(size=(2, 30, 3))
GROUPS = ["control"] * 7 + ["patient"] * 5
SUBJECTS = {
    f"sub{number}": (group == "control") * MODEL @ GENERATOR.normal(size=(3, 20))
    + GENERATOR.normal(size=(30, 20))
    for number, group in enumerate(GROUPS)
}
FEW = {"permutations": 19}


def test_two_classes_get_welchs_t_under_any_signs():
    scores, is_last = GENERATOR.normal(size=(12, 4)), np.arange(12) >= 7
    signs = GENERATOR.choice((-1.0, 1.0), (5, 12))
    flipped = signs[:, :, None] * scores
    expected = stats.ttest_ind(flipped[:, is_last], flipped[:, ~is_last], axis=1, equal_var=False)[0]
    assert Line.slope(is_last.astype(float)).flipped(scores, signs) == pytest.approx(expected)
    assert Line.mean(12).freedom() == pytest.approx(11)


def test_the_effect_is_the_difference_or_the_slope_of_the_scores():
    by_name = dict(reversed(list(zip(SUBJECTS, GROUPS, strict=True))))
    result = rs.compare_subjects({"a": MODEL, "b": OTHER}, SUBJECTS, covariate=by_name, **FEW)
    table, scores = result.covariate_effects, result.scores["a"].ravel()
    assert list(table) == ["model", "region", "estimate", "low", "high", "pvalue"]
    assert table["estimate"][0] == pytest.approx(scores[7:].mean() - scores[:7].mean())
    assert table["high"][0] < 0 and table["pvalue"][0] < 0.05 < table["pvalue"][1]
    assert result.verdict.endswith("The covariate's effect: 'a'") and "'patient' less 'control'" in str(
        result
    )
    ages = np.linspace(20, 75, 12)
    slope = rs.compare_subjects({"a": MODEL}, SUBJECTS, covariate=ages, **FEW).covariate_effects["estimate"]
    assert slope.item() == pytest.approx(np.polyfit(ages, scores, 1)[0])


def test_the_effect_is_of_the_scores_beyond_a_control_and_of_averaged_scans():
    beyond = rs.compare_subjects({"a": MODEL}, SUBJECTS, covariate=GROUPS, control=MODEL[:, 0], **FEW)
    scans = {f"{name}_session{scan}": each + scan for name, each in SUBJECTS.items() for scan in (1, 2)}
    averaged = rs.compare_subjects({"a": MODEL}, scans, covariate=GROUPS, scans="average", **FEW)
    for result in (beyond, averaged):
        scores = result.scores["a"].ravel()
        assert result.covariate_effects["estimate"][0] == pytest.approx(scores[7:].mean() - scores[:7].mean())


def test_a_region_uses_the_subjects_who_have_it():
    subjects = {name: {"V1": each, "IT": each[:, :9]} for name, each in SUBJECTS.items()}
    del subjects["sub0"]["IT"]
    result = rs.compare_subjects({"a": MODEL}, subjects, covariate=GROUPS, **FEW)
    scores = result.scores["a"][:, 0, 1]
    assert result.covariate_effects["estimate"][1] == pytest.approx(scores[7:].mean() - scores[1:7].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariate": ["a"] * 12}, "too few subjects that differ"),
        ({"covariate": ["a"] * 11 + ["b"]}, "11 of 'a', 1 of 'b'"),
        ({"covariate": [*range(11), np.nan]}, "no value for subject 'sub11'"),
        ({"covariate": {"sub0": 1}}, "no label for 'sub1'"),
        ({"covariate": GROUPS, "interval": None}, "comes from the intervals"),
    ],
)
def test_an_unfit_covariate_is_refused(options, message):
    with pytest.raises(rs.InputError, match=message):
        rs.compare_subjects({"a": MODEL}, SUBJECTS, **options, **FEW)


def test_the_command_matches_a_table_of_participants_by_name(tmp_path, cli):
    for name, values in {"model": MODEL, **SUBJECTS}.items():
        np.save(tmp_path / name, values)
    rows = [f"{name}\t{group}" for name, group in zip(SUBJECTS, GROUPS, strict=True)]
    (tmp_path / "participants.tsv").write_text("\n".join(["participant_id\tgroup", *rows[::-1]]))
    files = ["--model", tmp_path / "model.npy", "--subject", *tmp_path.glob("sub*.npy")]
    run = cli("subjects", *files, "--covariate", tmp_path / "participants.tsv:group", "-K", 19, "--json")
    expected = rs.compare_subjects({"a": MODEL}, SUBJECTS, covariate=GROUPS, **FEW).covariate_effects
    assert json.loads(run.out)["covariate_effects"][0]["estimate"] == pytest.approx(expected["estimate"][0])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["own geometry", "more varied"])
def test_a_difference_that_is_not_in_the_model_is_rarely_found(kind):
    def is_found(seed):
        generator = np.random.default_rng(seed)
        model, shared = generator.normal(size=(20, 3)), generator.normal(size=(20, 10))
        is_patient = (np.arange(14) < 4)[:, None, None]
        subjects = generator.normal(size=(14, 20, 10))
        subjects += is_patient * (
            2 * shared if kind == "own geometry" else generator.normal(size=(14, 20, 1)) * 3
        )
        result = rs.compare_subjects(
            {"m": model}, dict(enumerate(subjects)), covariate=is_patient.ravel(), **FEW
        )
        return result.covariate_effects["pvalue"].item() <= 0.05

    assert sum(map(is_found, range(150))) <= at_most(150, 0.05)
