"""Notes and refusals carry fields, and stay text."""

import copy
import json
import pickle

import numpy as np
import pytest

import repscope as rs
from repscope._base import Fix, Withheld, in_context
from repscope._base.fixes import spelled

X = np.random.default_rng(0).normal(size=(30, 4))


def test_a_note_has_its_code_in_the_result_the_warning_and_the_json():
    with pytest.warns(rs.DataWarning) as caught:
        result = rs.compare({"dead": np.ones((30, 2)), "live": X}, X**3)
    (note,) = result.notes
    assert (note.code, note.about, note.facts) == ("constant-layer", "x", {"layers": ["dead"]})
    assert note == "x, layer 'dead': constant (every row is the same), so left out."
    assert caught[0].message.args[0].code == "constant-layer" and caught[0].filename == __file__
    stored = json.loads(json.dumps(result.to_dict()))
    assert (stored["notes"], stored["note_codes"]) == ([note], ["constant-layer"])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_notes_and_refusals_reach_another_process_whole(clone):
    note = clone(Withheld("shift", "It is undefined.").of("x"))
    assert (type(note), note, note.about, note.facts) == (
        Withheld,
        "x: It is undefined.",
        "x",
        {"field": "shift"},
    )
    with pytest.raises(rs.AmbiguousInput) as refusal, in_context("a.npy: "):
        raise rs.AmbiguousInput("Two ways.", {"batches": Fix(stack="batches")})
    error = clone(refusal.value)
    assert str(error) == "a.npy: Two ways. For batches, use stack='batches'."
    assert error.readings["batches"].options == {"stack": "batches"}


def test_each_reading_of_an_ambiguous_input_can_be_passed_as_it_is():
    groups = np.arange(30) // 3
    with pytest.raises(rs.AmbiguousInput) as refusal:
        rs.compare(X, X**3, groups=groups)
    options = [fix.options for fix in refusal.value.readings.values()]
    assert options == [{"shuffle": name} for name in ("within", "between", "both", "shift")]
    assert rs.compare(X, X**3, groups=groups, **options[1]).settings["shuffle"] == "between"


def test_a_fix_is_spelled_for_its_reader():
    fix = Fix(groups=..., shuffle="between")
    with spelled(lambda option, value: option.upper()):
        assert str(fix) == "GROUPS with SHUFFLE"
    assert str(fix) == "groups= with shuffle='between'"
