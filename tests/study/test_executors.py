"""However a study runs, and whatever interrupts it, results.csv has the same bytes."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import pytest
from studies import csv_bytes, make_study, stored, write_toml

import repscope as rs
from repscope.study import _executors as executors
from repscope.study._run import run
from repscope.study._spec import read_study
from repscope.study._work import Work

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A study file of 32 results, slow enough to be interrupted, and its undisturbed table."""
    folder = tmp_path_factory.mktemp("reference")
    study = write_toml(make_study(folder, 4, 4, {"n": 200}, permutations=1000), folder / "study.toml")
    assert rs.run_study(study, folder / "out").raw.notna().sum() == 32
    return study, csv_bytes(folder / "out")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    # With no dashboard the scheduler still serves a health page, on a fixed port unless it is told otherwise.
    options = dict(
        host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    )
    options |= dict(n_workers=2, threads_per_worker=1, local_directory=tmp_path_factory.mktemp("dask"))
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def wait_for_results(out, running):
    deadline = time.monotonic() + 300
    while len(stored(out)) < 2:
        assert running() and time.monotonic() < deadline
        time.sleep(0.002)


@posix
def test_a_killed_study_finishes_on_rerun(reference, tmp_path):
    study, expected = reference
    with subprocess.Popen([sys.executable, "-m", "repscope", "study", study, "--out", tmp_path]) as process:
        try:
            wait_for_results(tmp_path, lambda: process.poll() is None)
        finally:
            process.kill()
    kept = stored(tmp_path)
    assert len(kept) < 32 and not (tmp_path / "results.csv").exists()
    assert run(study, tmp_path).computed == 32 - len(kept)
    assert csv_bytes(tmp_path) == expected


@pytest.mark.parametrize("numbers", [(3, 1, 2), (0, 1, 2)])
def test_shards_share_the_work_and_the_last_writes_the_table(reference, tmp_path, numbers):
    study, expected = reference
    outcomes = [run(study, tmp_path, shard=f"{number}/3") for number in numbers]
    assert sorted(outcome.computed for outcome in outcomes) == [10, 10, 12]
    assert [outcome.study is not None for outcome in outcomes] == [False, False, True]
    assert csv_bytes(tmp_path) == expected


def test_more_shards_than_results(tmp_path):
    study = make_study(tmp_path, 1, 1)
    assert sum(run(study, tmp_path / "out", shard=f"{i}/4").computed for i in (4, 3, 2, 1)) == 2
    assert csv_bytes(tmp_path / "out").count(b"\n") == 3


def test_a_standard_executor(reference, tmp_path):
    with ThreadPoolExecutor(3) as executor:
        rs.run_study(reference[0], tmp_path, executor)
    assert csv_bytes(tmp_path) == reference[1]


def test_a_job_that_dies_fails_alone_and_is_done_on_rerun(reference, tmp_path, monkeypatch):
    def dying(do_job, work, job, run):
        if (0, 4) in job.pairs:
            raise OSError("the worker is gone")
        return do_job(work, job, run)

    monkeypatch.setattr(executors, "do_job", partial(dying, executors.do_job))
    with ThreadPoolExecutor(2) as executor:
        errors = rs.run_study(reference[0], tmp_path, executor).error.dropna()
    assert list(errors) == ["OSError: the worker is gone"] * 8
    assert (run(reference[0], tmp_path).computed, csv_bytes(tmp_path)) == (8, reference[1])


def test_what_is_no_executor_is_refused(reference, tmp_path):
    with pytest.raises(rs.InputError, match="executor is a int"):
        rs.run_study(reference[0], tmp_path, 4)


def test_dask_workers_do_the_work(reference, client, cli, tmp_path, monkeypatch):
    for module in ("run", "executors"):
        monkeypatch.setattr(f"repscope.study._{module}.do_job", None)  # so this process cannot
    result = cli("study", reference[0], "--out", tmp_path, "--scheduler", client.scheduler.address)
    assert (result.code, csv_bytes(tmp_path)) == (0, reference[1])


@posix
def test_a_lost_dask_worker_changes_nothing(reference, client, tmp_path):
    workers = client.run(os.getpid)
    with ThreadPoolExecutor(1) as background:
        running = background.submit(rs.run_study, reference[0], tmp_path, client)
        wait_for_results(tmp_path, lambda: not running.done())
        busy = next(address for address, tasks in client.processing().items() if tasks)
        os.kill(workers[busy], signal.SIGKILL)
        assert len(stored(tmp_path)) < 32
        running.result(timeout=300)
    assert csv_bytes(tmp_path) == reference[1]


GB = 10**9


@pytest.fixture
def shares(reference, monkeypatch):
    """The threads and memory of a job on each emulated Dask worker. `late` workers join after the start."""
    pytest.importorskip("distributed")

    def enter(address, cores, free, group=None, slots=1, limit=None, quota=None, host="a"):
        worker = SimpleNamespace(address=address, ip=host, state=SimpleNamespace(nthreads=slots))
        worker.memory_manager = SimpleNamespace(memory_limit=limit)
        monkeypatch.setattr("distributed.get_worker", lambda: worker)
        monkeypatch.setattr(executors, "allowed_cores", lambda: frozenset(cores))
        monkeypatch.setattr(executors, "available_cores", lambda: quota or len(cores))
        monkeypatch.setattr(executors, "capping_group", lambda: group)
        monkeypatch.setattr("repscope._compute.memory.available", lambda: free)
        return worker

    def shares(present, late=()):
        client = SimpleNamespace(
            nthreads=lambda: {place: own.get("slots", 1) for place, own in enumerate(present)},
            run=lambda function, on_error: {
                place: function(enter(place, **own)) for place, own in enumerate(present)
            },
            get_executor=lambda pure: None,
        )
        monkeypatch.setattr(executors, "do_job", lambda work, job, run: (run.workers, run.memory))
        work, found = Work(read_study(reference[0]), {}, None), []
        with executors.connect(client, print) as workers:
            for place, own in enumerate([*present, *late]):
                enter(place, **own)
                found.append(executors._as_guest(work, None, workers.share, rs.__version__))
        return found

    return shares


def test_batch_jobs_on_one_host_each_keep_what_they_were_given(shares):
    jobs = [dict(cores=range(8 * job, 8 * job + 8), free=20 * GB, group=job) for job in range(4)]
    assert shares(jobs) == [(8, 16 * GB)] * 4


def test_workers_inside_one_batch_job_divide_it(shares):
    shared = dict(cores=range(8), free=20 * GB, group=1, slots=2)
    other = dict(cores=range(8, 12), free=5 * GB, group=2)
    assert shares([shared, shared, other]) == [(2, 4 * GB), (2, 4 * GB), (4, 4 * GB)]


def test_workers_without_a_batch_system_divide_their_own_host(shares):
    machine = dict(cores=range(16), free=100 * GB)
    workers = [machine, machine | {"limit": 10 * GB}, machine | {"host": "b"}]
    assert shares(workers) == [(8, 40 * GB), (8, 5 * GB), (16, 80 * GB)]


def test_containers_with_a_quota_each_keep_it(shares):
    containers = [dict(cores=range(64), quota=4, free=10 * GB, group=number) for number in range(2)]
    assert shares(containers) == [(4, 8 * GB)] * 2


def test_workers_that_join_later_do_not_each_take_the_whole_job(shares):
    job = dict(cores=range(8), free=40 * GB, group=1, slots=2)
    assert shares([], late=[job | {"limit": 8 * GB}, job]) == [(1, 2 * GB), (1, 4 * GB)]


def test_real_dask_workers_find_that_they_share_this_machine(client):
    client.wait_for_workers(2)  # another test may just have killed one
    with executors.connect(client, print) as workers:
        share = workers.executor.submit(workers.share).result()
    assert (workers.slots, share.cores_among, share.memory_among) == (2, 2, 2)
