"""Whatever happens to the cache on disk, a kernel gives its own result."""

import errno
import importlib.util
import os
import sys

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCPUCodegen

SOURCE = """
from repscope._compute.jit import kernel

@kernel
def first(x):
    return x[0] + {}
"""
FLOATS, INTEGERS = np.array([0.5]), np.array([3])


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import a small kernel anew, as another process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    path = tmp_path / "small.py"

    def start(added=1):
        if not path.exists() or path.read_text() != SOURCE.format(added):
            path.write_text(SOURCE.format(added))
        spec = importlib.util.spec_from_file_location("small", path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "small", module)
        spec.loader.exec_module(module)
        return module.first

    return start


def loaded(function):
    return sum(function.dispatcher.stats.cache_hits.values())


def over_quota(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_costs_only_the_cache(start, tmp_path):
    import resource

    function, limits = start(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        result = function(FLOATS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result == 1.5
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []


def test_a_write_that_fails_halfway_does_not_revive_older_code(start, monkeypatch):
    assert start(added=1)(FLOATS) == 1.5
    with monkeypatch.context() as disk:
        disk.setattr(IndexDataCacheFile, "_save_data", over_quota)  # the small index still fits
        assert start(added=20)(FLOATS) == 20.5
    assert start(added=20)(FLOATS) == 20.5


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_file_is_replaced(start, tmp_path, pattern, kept):
    start()(FLOATS)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:kept])
    second, third = start(), start()
    assert (second(FLOATS), loaded(second)) == (1.5, 0)
    assert (third(FLOATS), loaded(third)) == (1.5, 1)


def test_two_jobs_that_save_other_types_at_once_keep_their_own_code(start, monkeypatch):
    # Neither sees the other's index, and the first job's code is the last to be written.
    late = []
    with monkeypatch.context() as race:
        race.setattr(IndexDataCacheFile, "_load_index", lambda files: {})
        with monkeypatch.context() as slow:
            slow.setattr(IndexDataCacheFile, "_save_data", lambda *arguments: late.append(arguments))
            start()(FLOATS)
        start()(INTEGERS)
    IndexDataCacheFile._save_data(*late[0])
    later = start()
    assert (later(INTEGERS), later(FLOATS), loaded(later)) == (4, 1.5, 2)


def test_each_kind_of_processor_has_its_own_folder(start, tmp_path, monkeypatch):
    start()(FLOATS)
    with monkeypatch.context() as node:
        node.setattr(JITCPUCodegen, "magic_tuple", lambda codegen: ("x86_64", "another", "+avx512f"))
        elsewhere = start()
        assert (elsewhere(FLOATS), loaded(elsewhere)) == (1.5, 0)
    assert len({path.parent for path in tmp_path.rglob("*.nbc")}) == 2
    here = start()
    assert (here(FLOATS), loaded(here)) == (1.5, 1)


def test_a_file_edited_between_import_and_first_use_leaves_no_older_code(start):
    earlier = start(added=1)
    start(added=20)
    assert earlier(FLOATS) == 1.5
    assert start(added=20)(FLOATS) == 20.5


def test_a_change_to_a_kernel_that_it_may_call_compiles_anew(start, monkeypatch):
    start()(FLOATS)
    monkeypatch.setattr("repscope._compute.jit._shared_digest", lambda: b"edited")
    upgraded = start()
    assert (upgraded(FLOATS), loaded(upgraded)) == (1.5, 0)


def test_a_file_that_is_only_touched_keeps_its_code(start, tmp_path):
    start()(FLOATS)
    os.utime(tmp_path / "small.py", (0, 0))
    again = start()
    assert (again(FLOATS), loaded(again)) == (1.5, 1)
