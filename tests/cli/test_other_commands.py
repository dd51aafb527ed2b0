import json
import subprocess
import sys

import pytest

import repscope as rs


@pytest.mark.slow
def test_the_demo_shows_its_three_cases(cli, tmp_path):
    run = cli("demo", "--out", tmp_path)
    cells = [line.split() for line in run.out.splitlines()]
    rows = {(c[0], int(c[1])): [float(v) for v in c[2:]] for c in cells if len(c) == 6 and c[1].isdigit()}
    raw, _, calibrated, _ = rows["unrelated", 1024]
    assert raw > 0.6 > 0.15 > rows["unrelated", 16][0]
    assert calibrated < 0.01
    for width in (16, 64, 256, 1024):
        assert 0 < rows["untrained", width][2] < rows["trained", width][2]
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_of_metrics(cli):
    rows = {line.split()[0]: line for line in cli("metrics").out.split("\n\n")[0].splitlines()[1:]}
    assert list(rows) == rs.metrics.names()
    assert rows["shape-distance"].split()[1:5] == ["lower", "0", "to", "1.57"]
    entries = json.loads(cli("metrics", "--json").out)["metrics"]
    assert all(entry["use"] and entry["invariant_to"] for entry in entries)


@pytest.mark.slow
@pytest.mark.parametrize("command", [[], ["compare"]])
def test_import_and_help_load_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "repscope", *command, "--help"],
        capture_output=True,
        text=True,
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "compare" in done.stdout
    assert "repscope._cli" in loaded and ("cyclopts" in loaded) == bool(command)
    assert not loaded & {"numpy", "numba", "torch", "matplotlib", "scipy", "pandas", "rich"}


def test_every_public_name_exists():
    assert all(getattr(rs, name) is not None for name in rs.__all__)
