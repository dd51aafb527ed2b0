"""No output replaces an input, however the two are named."""

import os
import stat

import pytest

import repscope as rs
from repscope._base.files import guarding, will_read, will_write, write_text


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data" / "inner").mkdir(parents=True)
    for name in ("a.csv", "blob", "data/b.csv", "data/inner/c.csv"):
        (tmp_path / name).write_text("mine")
    os.symlink("a.csv", "soft.csv")
    os.link("a.csv", "hard.csv")
    os.symlink("data", "elsewhere")
    os.symlink("../blob", "data/weights")
    return tmp_path


CLASHES = [
    ("a.csv", "a.csv"),
    ("a.csv", "data/../a.csv"),
    ("a.csv", "soft.csv"),
    ("soft.csv", "a.csv"),
    ("a.csv", "hard.csv"),
    ("data", "data/b.csv"),
    ("data", "elsewhere/inner/c.csv"),
    ("elsewhere", "data/b.csv"),
    ("data", "blob"),
    (".", "a.csv"),
]


@pytest.mark.parametrize(("given", "output"), CLASHES)
def test_an_input_is_not_replaced(folder, given, output):
    with guarding(), pytest.raises(rs.InputError, match="would replace"):
        will_read(given)
        write_text(output, "lost")
    assert (folder / output).read_text() == "mine"


@pytest.mark.parametrize(("given", "output"), CLASHES)
def test_the_clash_is_found_before_the_work_whichever_is_known_first(folder, given, output):
    with guarding():
        will_write(output)
        with pytest.raises(rs.InputError, match="would replace"):
            will_read(given)


def test_new_files_other_files_and_a_writers_own_are_written(folder):
    with guarding():
        will_read("data")
        will_read("data/b.csv")
        write_text("data/new.csv", "new")
        write_text("a.csv", "other")
        write_text("data/inner/c.csv", "own", ours=lambda path: True)
        with pytest.raises(rs.InputError, match="the input"):
            write_text("data/b.csv", "lost", ours=lambda path: True)
    found = [
        (folder / name).read_text() for name in ("data/new.csv", "a.csv", "data/inner/c.csv", "data/b.csv")
    ]
    assert found == ["new", "other", "own", "mine"]


def test_a_file_keeps_its_permissions_and_a_new_one_gets_the_usual_ones(folder):
    usual = stat.S_IMODE(os.stat("blob").st_mode)
    os.chmod("a.csv", 0o600)
    write_text("a.csv", "private")
    write_text("new.csv", "shared")
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("a.csv", "new.csv")] == [0o600, usual]
