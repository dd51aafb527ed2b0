"""A program written against a release keeps working, and gets the same numbers."""

import json
from pathlib import Path

import pytest
import released

PINNED = json.loads((Path(__file__).parent / "fixtures" / "release-ddbd0ff.json").read_text())
CASES = released.cases()
ROUNDING = 2e-6  # float32 sums differ this much between kinds of processor

# Defaults that gave a wrong result: the function, the parameter, and the default today.
COMPARING = ("compare", "difference", "sample_curve", "similarity")
CORRECTED_DEFAULTS = {(f"repscope.{name}", "metric"): "'cka-unbiased'" for name in COMPARING}
CORRECTED_DEFAULTS["repscope.load", "rdm"] = "None"  # an RDM was read as features
CORRECTED_DEFAULTS["repscope.extract", "skip_first"] = "None"  # GPT-2 measured length

# Results that were wrong, none of them among the pinned ones:
# - pwcca with several canonical correlations of 1, as when the ranks sum to more than the rows. Its weights
#   depended on rounding. tests/metrics/test_conventions.py holds the corrected value.


def assert_holds(pinned, found, where="result"):
    """Everything that was pinned is still there, with the same value. There may be more keys."""
    if isinstance(pinned, dict):
        for key, value in pinned.items():
            assert key in found, f"{where} has lost {key}"
            assert_holds(value, found[key], f"{where}.{key}")
    elif isinstance(pinned, list):
        assert len(found) == len(pinned), where
        for place, value in enumerate(pinned):
            assert_holds(value, found[place], f"{where}[{place}]")
    elif isinstance(pinned, float):
        assert found == pytest.approx(pinned, abs=ROUNDING), where
    else:
        assert found == pinned, where


@pytest.mark.parametrize("name", PINNED["results"])
def test_seeded_results_hold(name):
    assert_holds(PINNED["results"][name], released.numbers_of(CASES[name]()))


def test_public_names_take_the_calls_that_they_took():
    today = released.public_names()
    for name, pinned in PINNED["names"].items():
        assert name in today
        if pinned is None or today[name] == released.MADE_BY_REPSCOPE:
            continue
        expected = [[key, kind, CORRECTED_DEFAULTS.get((name, key), value)] for key, kind, value in pinned]
        positional = [each for each in expected if each[1] != "KEYWORD_ONLY" and each[1] != "VAR_KEYWORD"]
        assert today[name][: len(positional)] == positional, name
        assert [each for each in expected if each not in today[name]] == [], name
        added = [each for each in today[name] if each not in expected and each[1] != "VAR_KEYWORD"]
        assert [each for each in added if each[2] == "required"] == [], name


def test_flags_keep_their_names_and_defaults():
    PINNED["flags"]["extract"]["--dtype"] = "None"  # still float32 on a CPU
    assert_holds(PINNED["flags"], released.flags(), "flags")


def test_json_and_csv_keep_their_keys(tmp_path):
    today = released.output_keys(tmp_path)
    assert {name: set(keys) - set(today[name]) for name, keys in PINNED["keys"].items()} == {
        name: set() for name in PINNED["keys"]
    }
