import pytest
from studies import make_study, write_toml


@pytest.fixture
def run(cli, tmp_path):
    return lambda study, *more: cli(
        "study", write_toml(study, tmp_path / "s.toml"), "--out", tmp_path / "out", *more
    )


def test_a_study_prints_its_summary_and_where_the_report_is(run, tmp_path):
    study = make_study(tmp_path)
    first, second = run(study), run(study)
    assert (first.code, second.code) == (0, 0)
    assert "8 computed, 0 reused, 0 failed" in first.out
    assert "0 computed, 8 reused" in second.out
    assert "4 of 4" in first.out and "size (left)" in first.out
    assert str(tmp_path / "out" / "report.html") in first.out
    assert "note:" in first.err and "note:" not in first.out


def test_a_failed_pair_is_named_and_sets_the_exit_status(run, tmp_path):
    study = make_study(tmp_path)
    study["left"]["a1"]["path"] = "nowhere.npy"
    result = run(study)
    assert result.code == 1
    assert "4 computed, 0 reused, 4 failed" in result.out
    assert "failed: a1 with b0, a1 with b1" in result.err and "nowhere.npy" in result.err
    assert [run(study, "--shard", shard).code for shard in ("1/2", "2/2")] == [0, 1]


@pytest.mark.parametrize("shard", ["3/2", "0/0", "1", "a/b", "-1/2"])
def test_a_bad_shard_is_refused(run, tmp_path, shard):
    result = run(make_study(tmp_path), f"--shard={shard}")
    assert result.code == 2
    assert "I from 1 to N" in result.err


def test_an_address_that_is_none_is_refused(run, tmp_path):
    pytest.importorskip("distributed")
    result = run(make_study(tmp_path), "--scheduler", "nonsense://127.0.0.1")
    assert result.code == 2
    assert "No Dask scheduler" in result.err
