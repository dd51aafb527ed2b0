import pytest

import repscope as rs
from repscope._io import Source
from repscope.study._spec import read_study

TWO = '\n[left.a]\npath = "a.npy"\n[right.b]\npath = "b.npy"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("permutation = 9" + TWO, "Did you mean 'permutations'"),
        ('metric = "cka"' + TWO, "Did you mean 'metrics'"),
        ("seed = 4" + TWO, "rng = 4"),
        ('metrics = ["ckaa"]' + TWO, "Did you mean 'cka'"),
        ('metrics = ["mknn", "mknn:k=10"]' + TWO, "twice"),
        ("metrics = []" + TWO, "metrics is empty"),
        ('aggregate = ["max", "best"]' + TWO, "'best'"),
        ("permutations = 10" + TWO, "at least 19 permutations"),
        ("alpha = 5" + TWO, "between 0 and 1"),
        ("rng = 1.5" + TWO, "whole number"),
        ("groups = [1, 2]" + TWO, "shuffle"),
        ('groups = "none.csv:topic"\nshuffle = "within"' + TWO, "does not exist"),
        ('pairs = "consecutive"' + TWO, "Leave out right"),
        ("format = 2" + TWO, "Upgrade"),
        ('[left.a]\npath = "a.npy"', "make no pair"),
        ('[right.a]\npath = "a.npy"\n[right.b]\npath = "b.npy"', "make no pair"),
        ('left = ["a.npy", "b.npy"]', "models by name"),
        ('[left]\npath = "a.npy"', "table of its own"),
        ('[left.pythia-1.4b]\npath = "a.npy"', r'\[left."pythia-1.4b"\]'),
        (TWO + 'famly = "vit"', r"\[right.b\].*Did you mean 'family'"),
        (TWO + "layer = 3", "Did you mean 'layers'"),
        (TWO + "layeraxis = 0", "Did you mean 'layer_axis'"),
        (TWO + "alpha = 0.01", "whole study"),
        (TWO + 'size = "7B"', "size is '7B', but must be a number"),
        (TWO + 'tokens = "1500"', "tokens is '1500', but must be a number without quotes"),
        (TWO + 'colour = "red"', "must hold a number"),
        pytest.param("a = " + "[" * 5000 + "]" * 5000, "too deeply", id="nested lists"),
        pytest.param("a = " + "{a=" * 5000 + "1" + "}" * 5000, "too deeply", id="nested tables"),
        pytest.param("#" * 20_000_001, "limit of 20,000,000 bytes", id="large"),
        (TWO + "size = nan", "finite"),
        (TWO + 'untrained = "false"', "true or false"),
        (TWO + 'revision = "step1"', "no effect beside path"),
        (TWO + 'model = "gpt2"', "either path"),
        (TWO + '[right.c]\nmodel = "gpt2"\ntable = "t.csv"', "needs column"),
        (TWO + '[right.c]\nmodel = "gpt2"\ntable = "t.csv"\ncolumn = "text"\npool = "max"', "pool is 'max'"),
        ("metrics = [cka]", "not valid TOML"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(rs.InputError, match=message):
        rs.run_study(tmp_path / "study.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("study", "message"), [("nowhere.toml", "cannot be read"), (["a"], "or a dict")])
def test_what_is_no_study_is_refused(tmp_path, study, message):
    with pytest.raises(rs.InputError, match=message):
        rs.run_study(study, tmp_path)


def test_other_numbers_are_kept_and_defaults_reach_only_extracted_models(tmp_path):
    text = 'table = "t.csv"\ncolumn = "text"' + TWO + 'n_layers = 12\nspeed = 2.5\n[right.c]\nmodel = "org/m"'
    (tmp_path / "study.toml").write_text("\ufeff" + text, "utf-8")
    _, b, c = read_study(tmp_path / "study.toml").entries
    assert (b.numbers, b.origin) == ({"n_layers": 12, "speed": 2.5}, Source(str(tmp_path / "b.npy")))
    assert c.origin == {"model": "org/m", "table": str(tmp_path / "t.csv"), "column": "text"}
