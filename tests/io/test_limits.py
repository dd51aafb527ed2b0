"""Each limit is refused before the work that it guards, and the work grows with the number of arrays."""

import builtins
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pytest
import scipy.io

import repscope as rs
from repscope._compute import memory
from repscope._data import features
from repscope._io import paths as _source
from repscope._io.formats import numpy as _numpy
from repscope._io.tables import excel as _excel
from repscope._io.tables import limits as _limits
from repscope._io.tables import text as _text

WRITERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "compressed.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "v4.mat": lambda path, arrays: scipy.io.savemat(path, arrays, format="4"),
    "v7.mat": lambda path, arrays: scipy.io.savemat(path, arrays, do_compression=True),
}


def never(*arguments, **options):
    pytest.fail("the limit was checked too late")


@pytest.mark.parametrize("name", WRITERS)
def test_the_bytes_read_grow_linearly_with_the_number_of_arrays(tmp_path, monkeypatch, x, name):
    read = []

    class Counting(io.FileIO):
        def read(self, size=-1):
            read.append(len(content := super().read(size)))
            return content

    def bytes_read(count):
        WRITERS[name](tmp_path / name, {f"layer{place}": x + place for place in range(count)})
        read.clear()
        with monkeypatch.context() as patch:
            real = open
            patch.setattr(
                builtins, "open", lambda p, *a, **k: Counting(p) if p == tmp_path / name else real(p, *a, **k)
            )
            assert rs.load(tmp_path / name)[f"layer{count - 1}"][0, 0] == x[0, 0] + count - 1
        return sum(read)

    assert 2 < bytes_read(200) / bytes_read(50) < 5


def test_too_many_arrays_are_refused_before_they_are_read(tmp_path, monkeypatch, save, x):
    arrays = {f"layer{place}": x for place in range(9)}
    np.savez(tmp_path / "a.npz", **arrays)
    scipy.io.savemat(tmp_path / "a.mat", arrays)
    save.hdf5(tmp_path / "a.h5", arrays)
    rs.Features(arrays).save(tmp_path / "a.safetensors")
    monkeypatch.setattr(features, "MAX_LAYERS", 4)
    assert list(rs.load(tmp_path / "a.npz", layers="layer[12]")) == ["layer1", "layer2"]
    monkeypatch.setattr(_numpy, "_unzipped", never)
    with pytest.raises(rs.InputError, match="9 layers, and the limit is 4"):
        rs.load(tmp_path / "a.npz")
    monkeypatch.setattr(_source, "MAX_ARRAYS", 8)
    monkeypatch.setattr(_numpy, "_header", never)
    for path in tmp_path.iterdir():
        with pytest.raises(rs.InputError, match="over 8 arrays"):
            rs.load(path)
    assert list(rs.load(f"{tmp_path / 'a.h5'}:layer3")) == ["layer3"]


@pytest.mark.parametrize("separator", [",", "\t", " ", ";"])
def test_too_many_columns_are_refused_before_any_cell_is_made(tmp_path, monkeypatch, separator):
    (tmp_path / "a.csv").write_text(separator.join("1" * 500_001) + "\n")
    monkeypatch.setattr(_text, "split", never)
    with pytest.raises(rs.InputError, match="Line 1 has more than the limit of 500,000 columns"):
        rs.load(tmp_path / "a.csv")


def test_a_list_counts_as_one_column(tmp_path):
    (tmp_path / "a.csv").write_text("id,v\n" + "".join(f'{row},"[{"1," * 500_000}2]"\n' for row in "ab"))
    assert rs.load(tmp_path / "a.csv")["v"].shape == (2, 500_001)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz"])
def test_an_endless_line_or_gap_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(_limits, "MAX_GAP", 1000)
    for content, cause in [(b"1" * 2**26 + b"1", "67,108,864 characters"), (b"\n" * 1001, "1,000")]:
        (tmp_path / name).write_bytes(gzip.compress(content, 1))
        with pytest.raises(rs.InputError, match=f"limit of {cause}"):
            rs.load(tmp_path / name)


def test_a_gzip_file_may_unpack_to_half_of_the_free_memory(tmp_path, monkeypatch):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**20) * 20)
    monkeypatch.setattr(memory, "available", lambda: 10**8)
    with pytest.raises(rs.InputError, match=r"unpacks to over 50\.0 MB"):
        rs.load(tmp_path / "a.csv.gz")


def workbook_with(path, rows):
    openpyxl.Workbook().save(empty := io.BytesIO())
    space = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    sheet = f'<worksheet xmlns="{space}"><sheetData>{rows}</sheetData></worksheet>'
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, sheet if name.endswith("sheet1.xml") else old.read(name))
    return path


def test_a_sheet_beyond_excels_own_limits_is_refused(tmp_path, monkeypatch):
    cell = "<c><v>1</v></c>"
    monkeypatch.setattr(_excel, "MAX_ROWS", 1000)
    with pytest.raises(rs.InputError, match="limit of 1,000 rows"):
        rs.load(workbook_with(tmp_path / "a.xlsx", f'<row r="2000000000">{cell}</row>'))
    monkeypatch.setattr(openpyxl, "load_workbook", never)
    with pytest.raises(rs.InputError, match="limit of 16,384 columns"):
        rs.load(workbook_with(tmp_path / "a.xlsx", f"<row>{cell * 50_000}</row>"))
