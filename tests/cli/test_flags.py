"""How words become a call, what messages call the flags, and that no output replaces an input."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import repscope as rs
from repscope._base import Fix
from repscope._base.fixes import AS_RDM, ONE_PER_LAYER, spelled
from repscope._cli.help import COMMANDS
from repscope._cli.parsing import declared
from repscope._cli.spelling import as_flag, reading

MODELS = " ".join(f"{name}.csv" for name in "abcdefgh")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    for model in MODELS.split():
        pd.DataFrame(generator.normal(size=(48, 4)), columns=list("wxyz")).to_csv(model, index=False)
    pd.DataFrame({"length": generator.normal(size=48)}).to_csv("items.csv", index=False)
    pd.DataFrame({"model": list("abcdefgh"), "recipe": list("ppppqqqq")}).to_csv("runs.csv", index=False)
    np.save("shown.npy", np.arange(48) % 8)
    rs.Features(generator.normal(size=(48, 4))).save("t.safetensors")
    Path("folder").mkdir()
    for name in ("early", "late"):
        Path(f"folder/{name}.csv").write_bytes(Path("a.csv").read_bytes())
    for name in ("a.png", "a.html"):
        Path(name).hardlink_to("a.csv")


@pytest.mark.parametrize(
    "command",
    [
        "compare a.csv b.csv -m cka --csv a.csv",
        "compare a.csv b.csv -m cka --control items.csv:length --csv items.csv",
        "difference a.csv b.csv c.csv --csv c.csv",
        "items a.csv b.csv --csv b.csv",
        f"models {MODELS} --conditions runs.csv:recipe --csv runs.csv",
        "subjects --model a.csv --subject b.csv c.csv -K 39 --no-interval --csv b.csv",
        "geometry a.csv -K 19 --csv a.csv",
        "compare a.csv b.csv --plot a.png",
        "compare a.csv b.csv --report a.html",
        "compare folder b.csv --csv folder/late.csv",
        "trials t.safetensors --items shown.npy -o t.safetensors",
        "trials a.csv --items shown.npy --noise t.safetensors -o t.safetensors",
    ],
)
def test_an_output_that_would_replace_an_input_is_refused_before_the_work(cli, monkeypatch, command):
    for work in ("_compute.run.Run.started", "geometry.profile", "_trials.from_trials"):
        monkeypatch.setattr(f"repscope.{work}", lambda *_, **__: pytest.fail("The work began."))
    target = Path(command.split()[-1])
    before = target.read_bytes()
    done = cli(*command.split())
    assert (done.code, done.out, target.read_bytes()) == (2, "", before)
    assert "would replace" in done.err


@pytest.mark.parametrize(
    ("command", "side", "options", "expected"),
    [
        ("compare", None, {"rng": 3, "groups": ...}, "--seed 3 with --groups"),
        ("compare", None, {"control": AS_RDM}, "--control-rdm"),
        ("compare", None, {"interval": None}, "no --interval"),
        ("compare", None, {"layers": ...}, "--layers-a or --layers-b"),
        ("compare", "a", {"layers": "*"}, "--layers-a '*'"),
        ("compare", "b", {"stack": "items", "rdm": True}, "--stack-b items with --rdm b"),
        ("compare", "control", {"rdm": True}, "--control-rdm"),
        ("difference", "y2", {"ids": ..., "pool": "mean"}, "--ids-y2 with --pool mean"),
        ("items", None, {"block": 8}, "block=8 (a keyword in Python)"),
        ("models", None, {"rdm": True}, "--rdm"),
        ("subjects", None, {"interval": None}, "--no-interval"),
        ("subjects", None, {"subjects": AS_RDM}, "--rdm subjects"),
        ("subjects", None, {"subjects": ONE_PER_LAYER}, "--split subjects"),
        ("subjects", "models", {"layer_axis": 0}, "--model-layer-axis 0"),
        ("subjects", "subjects", {"layers": ...}, "--regions"),
        ("subjects", "subjects", {"pool": "mean"}, "pool='mean' (a keyword in Python)"),
    ],
)
def test_an_option_is_spelled_as_this_commands_flag(command, side, options, expected):
    with spelled(partial(as_flag, declared(command))), reading(side):
        assert str(Fix(**options)) == expected


def test_a_control_is_not_offered_the_flags_of_the_sides():
    with spelled(partial(as_flag, declared("compare"))), reading("control"):
        assert str(Fix(pool="mean")).startswith("rs.load(..., pool='mean') in Python")


def test_a_refusal_from_the_library_names_flags(cli):
    assert "--shuffle" in cli("compare", "a.csv", "b.csv", "--groups", "shown.npy").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Commands:"),
        ("compair", "Did you mean 'compare'"),
        ("compare a.csv", "B"),
        ("compare a.csv b.csv [bold]c", "[bold]c"),
        ("compare a.csv b.csv --seed 1.5", "1.5"),
        ("compare a.csv b.csv --workers none", "none"),
        ("compare a.csv b.csv --no-json", "--no-json"),
        ("compare a.csv b.csv --empty-control", "--empty-control"),
        ("compare a.csv b.csv --layers-a -[x]", "-[x]"),
        ("subjects --model --subject a.csv", "--model"),
        ("models", "models"),
    ],
)
def test_bad_usage_exits_with_2_and_keeps_the_users_text(cli, words, message):
    done = cli(*words.split())
    assert (done.code, done.out) == (2, "") and message in done.err


def test_files_may_stand_between_flags_and_the_last_value_of_a_flag_holds(cli):
    found = json.loads(
        cli(
            *["models", "a.csv", "--seed", "1", "b.csv", "--json", "--seed=2", "c.csv", "--layer-axis", "-1"]
        ).out
    )
    assert (found["names"], found["settings"]["seed"]) == (["a", "b", "c"], 2)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_has_every_flag_with_its_words(cli, command):
    text = " ".join(cli(command, "-h").out.split())
    for flag in declared(command).values():
        assert " ".join(flag.parameter.help.split()) in text and (flag.parameter.metavar or "") in text
        assert flag.is_positional_only() or all(name in text for name in flag.names)


@pytest.mark.parametrize("folder", ["/home/ann/private/tuned", r"C:\Users\ann\private\tuned"])
def test_a_models_folder_is_shown_by_its_name_alone(cli, folder):
    rs.Features(rs.load("a.csv")["layer0"], provenance={"model": folder}).save("m.safetensors")
    printed = cli("items", "m.safetensors", "b.csv", "--report", "r.html", "--json").out
    for text in (Path("r.html").read_text("utf-8"), cli("inspect", "m.safetensors", "--json").out):
        assert "tuned" in text and "private" not in text + printed
