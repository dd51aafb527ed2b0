import json
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import reference
from scipy.spatial.distance import pdist, squareform

import repscope as rs


@pytest.fixture
def files(tmp_path):
    a, b, c = reference.related(60, [6, 7, 8], seed=0)
    np.savez(tmp_path / "x.npz", early=a, late=b)
    np.save(tmp_path / "y.npy", c)
    return tmp_path / "x.npz", tmp_path / "y.npy"


@pytest.mark.slow
def test_real_models_agree_and_stop_agreeing_when_rows_are_shuffled(cli, data, tmp_path):
    vision, language = (
        data / "coco1000/features" / f"{name}.safetensors" for name in ("dinov2-small", "gpt2")
    )
    cka, mknn = json.loads(cli("compare", vision, language, "-m", "cka", "-m", "mknn", "--json").out)[
        "results"
    ]
    assert cka["raw"] == pytest.approx(0.38099, abs=1e-5)
    assert mknn["raw"] == pytest.approx(0.224, abs=1e-3)  # repeated captions tie
    for result in (cka, mknn):
        assert (result["pvalue"], result["best_layers"]) == (1 / 201, ["layer12", "layer1"])
        assert "'layer0': constant" in result["notes"][0]
        assert "--preprocess" in result["notes"][1]

    order = np.random.default_rng(0).permutation(1000)
    np.savez(tmp_path / "shuffled.npz", **{name: layer[order] for name, layer in rs.load(language).items()})
    assert cli("compare", vision, tmp_path / "shuffled.npz").out.count("not significant") == 2


def test_the_verdict_has_every_figure_and_the_files_are_written(cli, files, tmp_path):
    run = cli(
        "compare", *files, "--plot", tmp_path / "new" / "plot.png", "--report", tmp_path / "report.html"
    )
    expected = rs.compare(*map(rs.load, files))
    assert (run.code, run.err) == (0, "")
    for text in (
        "cka-unbiased: above shuffled pairing",
        "mknn:k=10",
        f"{expected.raw:.5f}",
        f"{expected.chance:.5f}",
        "1/201",
    ):
        assert text in run.out
    assert (tmp_path / "new" / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "above shuffled pairing" in (tmp_path / "report.html").read_text(encoding="utf-8").lower()


def test_json_is_all_that_is_printed_and_every_flag_reaches_the_library(cli, files, tmp_path):
    groups = np.arange(60) % 10
    (tmp_path / "items.csv").write_text(
        "name,topic\n" + "".join(f"n{i},t{g}\n" for i, g in enumerate(groups))
    )
    flags = "-m rsa -K 39 --alpha 0.1 --aggregate mean --shuffle within --preprocess unit"
    flags += " --interval 0.9 --block 30 --seed 4 --workers 1 --memory 1GB --layers-a l* --json"
    run = cli("compare", *files, *flags.split(), "--groups", f"{tmp_path / 'items.csv'}:topic")
    options = {
        "permutations": 39,
        "alpha": 0.1,
        "aggregate": "mean",
        "shuffle": "within",
        "preprocess": "unit",
    }
    x, y = rs.load(files[0]).select("late"), rs.load(files[1])
    expected = rs.compare(x, y, "rsa", groups=groups, interval=0.9, block=30, rng=4, **options)
    printed = json.loads(run.out)
    assert "groups was matched to the rows by position" in printed["results"][0]["notes"].pop(0)
    printed["results"][0]["note_codes"].pop(0)
    assert printed == {"format": 1, "results": [expected.to_dict()]}


def test_rdms_square_or_condensed(cli, files, tmp_path):
    y = np.load(files[1])
    np.save(tmp_path / "condensed.npy", pdist(y))
    np.savetxt(tmp_path / "square.csv", squareform(pdist(y)), delimiter=",")
    for a, b, which in [
        ("condensed.npy", "square.csv", "both"),
        ("y.npy", "square.csv", "b"),
        ("condensed.npy", "y.npy", "a"),
    ]:
        run = cli("compare", tmp_path / a, tmp_path / b, "--rdm", which, "-m", "rsa", "--json")
        assert json.loads(run.out)["results"][0]["raw"] == 1


def test_a_stacked_array_against_a_plain_one(cli, files, tmp_path):
    y = np.load(files[1])
    np.save(tmp_path / "stack.npy", np.stack([y[::-1], y], axis=1))
    assert "--layer-axis" in cli("compare", tmp_path / "stack.npy", files[1]).err
    run = cli("compare", tmp_path / "stack.npy", files[1], "--layer-axis", 1, "--json")
    assert json.loads(run.out)["results"][0]["best_layers"][0] == "layer1"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-m ckaa", "Did you mean 'cka'"),
        ("-K 5", "at least 19"),
        ("--rdm yes", "a, b, both"),
        ("--plot out.bmp", ".png"),
        ("--report out.txt", ".html"),
        ("--layers-a nothing", "'early', 'late'"),
        ("--seed -1", "at least 0"),
        ("--memory 2", "2GB"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(cli, files, flags, message):
    run = cli("compare", *files, *flags.split())
    assert (run.code, run.out) == (2, "")
    assert message in run.err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_exits_with_130_and_no_traceback(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(1000, 300)))
    # A process started in the background inherits an ignored SIGINT; one on a terminal does not.
    script = """
import signal, repscope._questions, repscope._cli
signal.signal(signal.SIGINT, signal.default_int_handler)
print(flush=True)
repscope._cli.main()
"""
    arguments = ["compare", *[tmp_path / "x.npy"] * 2, "-m", "cca", "-K", "1000000"]
    process = subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        process.stdout.readline()
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=60)[1]
        assert re.fullmatch(r"(This will take .*\n)?Interrupted\.\n", said) and process.returncode == 130
    finally:
        process.kill()
