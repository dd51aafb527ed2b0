import json
from dataclasses import replace

import pytest

from repscope._reproduce.claim import GridCell
from repscope._reproduce.claims import CLAIMS

NAMES = [
    "width",
    "null-energy",
    "knn-null",
    "depth",
    "type-1",
    "power",
    "monotone",
    "debiased",
    "noise",
    "snr",
    "budget",
    "groups",
    "unequal-widths",
]
LARGEST = {"n": 256, "d": 256, "dy": 128, "layers": 8}


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    """A corner of each real grid: too few trials for a verdict to mean much, but the same settings."""

    def corner(cells):
        small = [c for c in cells if all(c.settings.get(key, 0) <= most for key, most in LARGEST.items())]
        return [GridCell(2, cell.settings) for cell in small]

    for name, claim in CLAIMS.items():
        monkeypatch.setitem(
            CLAIMS, name, replace(claim, default=corner(claim.default), full=corner(claim.full))
        )


@pytest.mark.slow
def test_json_lists_all_claims_and_out_gets_their_figures(cli, tmp_path):
    done = cli("reproduce", "--json", "--out", tmp_path)
    content = json.loads(done.out)
    assert (done.code, content["format"]) == (0, 1)
    assert [claim["name"] for claim in content["claims"]] == NAMES
    for claim in content["claims"]:
        assert claim["holds"] is all(check["holds"] is not False for check in claim["checks"])
        assert claim["expected"] and len(claim["measured"]) == len(claim["checks"])
        assert (tmp_path / f"{claim['name']}.png").read_bytes().startswith(b"\x89PNG")
        assert json.loads((tmp_path / f"{claim['name']}.json").read_text())["measured"] == claim["measured"]


def test_measured_values_follow_the_seed_and_not_the_other_claims(cli):
    def measured(*arguments):
        return json.loads(cli("reproduce", "--json", *arguments).out)["claims"][-1]["measured"]

    assert measured("null-energy") == measured("monotone", "null-energy")
    assert measured("null-energy") != measured("null-energy", "--seed", 1)


def test_a_claim_that_does_not_hold_is_a_finding_and_no_error(cli):
    done = cli("reproduce", "debiased")
    assert done.code == 0
    assert done.out.startswith("debiased: does not hold")
    assert "NO  cka-depcols" in done.out
    assert "0 of 1. Not holding: debiased." in done.out


def test_full_keeps_its_trials_and_does_not_run_them_again(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = cli("reproduce", "monotone", "--full")
    assert "repscope-reproduce" in first.err
    monkeypatch.setitem(CLAIMS, "monotone", replace(CLAIMS["monotone"], trial=None))
    assert cli("reproduce", "monotone", "--full").out == first.out


def test_help_names_every_claim(cli):
    text = "".join(cli("reproduce", "--help").out.split())
    assert [name for name in CLAIMS if name not in text] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["width", "type1"], "Did you mean 'type-1'"),
        (["--seed", "-1"], "--seed is -1"),
        (["--workers", "0"], "workers is 0"),
        (["--out", __file__], "Cannot write into"),
        (["width", "--study", "results"], "Leave out NAME"),
        (["--study", "nowhere"], "nowhere"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(cli, arguments, message):
    done = cli("reproduce", *arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize("name", ["null-energy.json", "null-energy.png"])
def test_out_replaces_only_what_a_claim_wrote(cli, tmp_path, name):
    (tmp_path / name).write_text("{}")
    assert cli("reproduce", "null-energy", "--out", tmp_path).code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["{}"]
    (tmp_path / name).unlink()
    assert [cli("reproduce", "null-energy", "--out", tmp_path).code for _ in range(2)] == [0, 0]
