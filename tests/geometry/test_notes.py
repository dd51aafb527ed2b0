"""Notes carry codes, also when gathered over layers, and a verdict says why a number is missing."""

import numpy as np
import pytest

import repscope as rs
from repscope import geometry
from repscope._base.fixes import spelled

X = np.random.default_rng(0).normal(size=(100, 3))
LATTICE = np.indices((10, 10)).reshape(2, -1).T / 7


def withheld(result):
    return {note.facts["field"]: note for note in result.notes if note.code == "withheld"}


def test_a_verdict_gives_the_cause_of_a_missing_number():
    result = geometry.spectrum(X)
    assert np.isnan(result.decay_exponent) and withheld(result)["decay_exponent"] in result.verdict


def test_a_cause_in_the_data_is_a_warning_too():
    with pytest.warns(rs.DataWarning) as caught:
        result = geometry.intrinsic_dimension(LATTICE)
    assert [each.message.args[0] for each in caught] == [withheld(result)["dimension"]]


def test_a_profile_keeps_the_causes_of_its_parts_out_of_its_verdicts():
    with pytest.warns(rs.DataWarning):
        result = geometry.profile({"noise": X, "flat": 0 * X, "lattice": LATTICE})
    assert [(note.code, note.about) for note in result.notes] == [
        ("layer-left-out", None),
        ("part-undefined", "lattice"),
    ]
    assert not any(withheld(each) for each in (result, *result.layers))
    assert "dimension" in withheld(result["lattice"].intrinsic_dimension)


def test_advice_is_spelled_for_its_reader():
    with spelled(lambda option, value: f"<{option}>"), pytest.raises(rs.InputError, match="<continuous>"):
        geometry.probe_curve(X, X[:, 0])
