import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import repscope as rs
from repscope._compute import blas, memory
from repscope._compute.pool import available_cores, parallel_map, threads


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_results_keep_their_order_when_calls_nest():
    with threads(3):
        table = parallel_map(lambda i: parallel_map(lambda j: (i, j), range(5)), range(7))
    assert table == [[(i, j) for j in range(5)] for i in range(7)]


def test_exactly_the_threads_asked_for_work_at_once():
    meeting = threading.Barrier(3, timeout=30)

    def meet(_):
        meeting.wait()
        return threading.get_ident()

    with threads(3):
        assert len(set(parallel_map(meet, range(9)))) == 3


def test_the_earliest_error_is_the_one_raised():
    def fail(i):
        if i >= 2:
            raise ValueError(i)

    with threads(4), pytest.raises(ValueError, match=r"^2$"):
        parallel_map(fail, range(50))


def test_blas_is_serial_inside_and_restored_after_even_on_an_error():
    parallel_map(abs, [1])
    outside = blas_threads()
    with ThreadPoolExecutor(1) as elsewhere:  # after this thread has set and lifted the limit
        assert elsewhere.submit(parallel_map, lambda _: blas_threads(), [0]).result() == [{1}]
    assert blas_threads() == outside
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert parallel_map(lambda _: blas_threads(), [0]) == [{1}]
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda i: 1 / i, [0])
        assert blas_threads() == before


@pytest.mark.parametrize(
    ("text", "size"), [("2GB", 2 * 10**9), ("1.5 gb", 15 * 10**8), ("512MiB", 2**29), (4e6, 4 * 10**6)]
)
def test_sizes_are_read_as_people_write_them(text, size):
    assert memory.parse_size(text) == size


@pytest.mark.parametrize("text", ["lots", 2, "-1GB", True, float("nan")])
def test_other_sizes_are_refused(text):
    with pytest.raises(rs.InputError, match="2GB"):
        memory.parse_size(text)


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "usage", "stat"),
    [
        ("0::/job/step", "job", "memory.max", "memory.current", "anon 5\ninactive_file 100\n"),
        (
            "4:memory:/job/step",
            "memory/job",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_inactive_file 100\n",
        ),
    ],
)
def test_a_containers_cap_is_found_on_any_group_above_the_process(
    tmp_path, membership, folder, limit, usage, stat
):
    group = tmp_path / folder
    (group / "step").mkdir(parents=True)
    (tmp_path / "cgroup").write_text(membership + "\n")
    for name, text in {limit: "1000", usage: "400", "memory.stat": stat, f"step/{limit}": "max"}.items():
        (group / name).write_text(text)
    assert list(memory._container_room(tmp_path, tmp_path / "cgroup")) == [700]


def test_processes_under_one_cap_name_the_same_group(tmp_path):
    caps = {"slurm": 2**59, "slurm/a": 1000, "slurm/a/0": 1000, "slurm/a/1": 1000, "slurm/b": 1000}
    caps |= {"slurm/b/0": 500, "slurm/b/1": 500, "slurm/c": "max"}
    for name, cap in caps.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "memory.max").write_text(str(cap))
        (tmp_path / name / "cgroup").write_text(f"0::/{name}\n")
    group = {name[6:]: memory.capping_group(tmp_path, tmp_path / name / "cgroup") for name in caps}
    assert group["a/0"] == group["a/1"]
    assert len({group["a/0"], group["b/0"], group["b/1"], None}) == 4
    assert group["c"] is None  # a cap above the machine's memory limits nothing


def test_cores_are_counted_when_joblib_cannot_read_the_quota(monkeypatch):
    def empty_quota_file():
        raise ValueError("not enough values to unpack (expected 2, got 0)")

    monkeypatch.setattr("joblib.cpu_count", empty_quota_file)
    monkeypatch.setattr("os.sched_getaffinity", lambda process: {4, 5, 6}, raising=False)
    assert available_cores.__wrapped__() == 3


@pytest.mark.parametrize(("version", "per_thread"), [("3.5.0", False), ("3.6.0", False), ("3.7.0", True)])
def test_mkl_is_held_for_the_process_where_threadpoolctl_sets_it_so(version, per_thread):
    assert blas._is_per_thread({"internal_api": "mkl"}, version) == per_thread


def test_work_goes_on_where_no_blas_can_be_limited(monkeypatch):
    # As with Apple's Accelerate, for which threadpoolctl lists no library.
    select = ThreadpoolController.select
    monkeypatch.setattr(
        ThreadpoolController, "select", lambda found, **wanted: select(found, user_api="none")
    )
    monkeypatch.setattr(blas, "_libraries", blas._libraries.__wrapped__)
    with threads(2):
        assert parallel_map(lambda _: blas_threads(), range(4)) == [blas_threads()] * 4
