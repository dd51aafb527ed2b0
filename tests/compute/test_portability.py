"""The same results wherever the kernels run."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from reference import related

import repscope as rs

pytestmark = pytest.mark.slow

SCRIPT = """
import json, sys
from numba.core import event
from reference import related
import repscope as rs
layers = related(300, [40] * 9, seed=0)
with event.install_recorder("numba:compile") as compiled:
    results = rs.compare(layers[:2], layers[2:], sys.argv[1:], permutations=19)
nulls = [result.null.tolist() for result in results]
print(json.dumps({"nulls": nulls, "compiled": len(compiled.buffer), "from": rs.__file__}))
"""


def nulls(metrics=("cka", "mknn"), workers=None):
    layers = related(300, [40] * 9, seed=0)
    results = rs.compare(layers[:2], layers[2:], list(metrics), permutations=19, workers=workers)
    return np.array([result.null for result in results])


def in_new_process(metrics, path=(), **environment):
    folders = [*path, Path(rs.__file__).parents[1], Path(__file__).parents[1]]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))} | environment
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *metrics], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("metric", [*rs.metrics.names(), "rsa:corr=kendall"])
def test_the_same_bits_for_any_number_of_threads(metric):
    np.testing.assert_array_equal(nulls([metric], workers=1), nulls([metric], workers=5))


def test_several_python_threads_at_once():
    expected = nulls()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: nulls(), range(8)):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_of_a_process_that_has_used_threads():
    expected = nulls(workers=2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(nulls, kwds={"workers": 2}).get(120), expected)


def test_a_generic_processor_and_a_second_process_that_compiles_nothing(tmp_path):
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (in_new_process(["cka", "mknn"], **settings) for _ in range(2))
    np.testing.assert_allclose(first["nulls"], nulls(), atol=1e-6)
    assert first["compiled"] > 0
    assert (second["compiled"], second["nulls"]) == (0, first["nulls"])


def test_no_writable_cache_folder(tmp_path):
    # A file where each folder should be stops even the superuser.
    copy = shutil.copytree(
        Path(rs.__file__).parent, tmp_path / "repscope", ignore=shutil.ignore_patterns("__pycache__")
    )
    (blocked := copy / "_compute" / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked / "cache"))
    found = in_new_process(["cka"], [tmp_path], **nowhere)
    assert found["from"].startswith(str(copy))
    assert not list(tmp_path.rglob("*.nbi"))
    np.testing.assert_array_equal(found["nulls"], nulls(["cka"]))
