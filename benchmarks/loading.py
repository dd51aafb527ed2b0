"""Loading many arrays, and refusing files beyond the limits. Usage: python benchmarks/loading.py

Four times the arrays should take about four times as long. Each oversized file is given to
`repscope inspect` in a process whose address space is capped at 2.5 GB, which only Linux enforces.
"""

import gzip
import io
import os
import resource
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import scipy.io
from measuring import best_times, print_machine, target
from safetensors.numpy import save_file

import repscope as rs

CAP, MEGABYTE = 2_500_000_000, 10**6
Arrays = dict[str, np.ndarray]


def save_hdf5(path: Path, arrays: Arrays) -> None:
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_folder(path: Path, arrays: Arrays) -> None:
    path.mkdir()
    for name, array in arrays.items():
        np.save(path / name, array)


WRITERS: dict[str, Callable[[Path, Arrays], object]] = {
    ".npz": lambda path, arrays: np.savez(path, **arrays),
    ".mat": lambda path, arrays: scipy.io.savemat(path, arrays, do_compression=True),
    ".h5": save_hdf5,
    ".safetensors": lambda path, arrays: save_file(arrays, path),
    ".folder": save_folder,
}


def with_arrays(folder: Path, suffix: str, count: int) -> Path:
    path, layer = folder / f"{count}{suffix}", np.random.default_rng(0).normal(size=(20, 8))
    WRITERS[suffix](path, {f"layer{place}": layer for place in range(count)})
    return path


def workbook(path: Path, rows: Iterable[bytes]) -> Path:
    openpyxl.Workbook().save(empty := io.BytesIO())
    space = b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            with new.open(name, "w") as part:
                sheet = [b'<worksheet xmlns="%s"><sheetData>' % space, *rows, b"</sheetData></worksheet>"]
                part.writelines(sheet if name.endswith("sheet1.xml") else [old.read(name)])
    return path


def repeated(path: Path, unit: bytes, megabytes: int) -> Path:
    block = unit * (MEGABYTE // len(unit))
    path.write_bytes((gzip.compress(block) if path.suffix == ".gz" else block) * megabytes)
    return path


def oversized(folder: Path) -> Iterable[tuple[str, Path]]:
    cell = b"<c><v>1</v></c>"
    yield (
        "a sheet whose row is numbered 2e9",
        workbook(folder / "a.xlsx", [b'<row r="2000000000">%s</row>' % cell]),
    )
    yield (
        "a sheet with 15 million cells in a row",
        workbook(folder / "b.xlsx", [b"<row>", *[cell * 10**6] * 15, b"</row>"]),
    )
    (folder / "wide.csv").write_bytes((b"0.5," * (10**6 - 1) + b"0.5\n") * 10)
    yield "a CSV with a million columns", folder / "wide.csv"
    yield "a 200 MB CSV of one line", repeated(folder / "line.csv", b"0.5,", 200)
    yield "gzip of 20 GB of rows", repeated(folder / "huge.csv.gz", b"0,1\n", 20_000)
    yield "gzip of 900 MB of rows", repeated(folder / "rows.csv.gz", b"0,1\n", 900)
    yield "gzip of 900 MB of words", repeated(folder / "words.csv.gz", b"a\n", 900)
    yield "gzip of 900 MB of JSON lines", repeated(folder / "rows.jsonl.gz", b"[1]\n", 900)
    yield "gzip of 900 MB of empty lines", repeated(folder / "empty.csv.gz", b"\n", 900)
    yield "gzip of 20 GB of zeros, as .npy", repeated(folder / "zeros.npy.gz", b"\0", 20_000)
    for suffix in WRITERS:
        for count in (10_001, 50_000):
            yield f"{count:,} arrays in a {suffix}", with_arrays(folder, suffix, count)


def refusal(path: Path) -> tuple[float, str]:
    cap = partial(resource.setrlimit, resource.RLIMIT_AS, (CAP, CAP))
    command, start = [sys.executable, "-m", "repscope", "inspect", str(path)], os.times()
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=False)
    end = os.times()
    used = end.children_user + end.children_system - start.children_user - start.children_system
    seconds = used if done.returncode == 2 else float("inf")
    return seconds, done.stderr.replace(str(path), "").removeprefix("error: ").strip(": ")[:70]


def main() -> None:
    print_machine()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for suffix in WRITERS:
            paths = {str(count): with_arrays(folder, suffix, count) for count in (1_000, 4_000)}
            times = best_times({count: partial(rs.load, path) for count, path in paths.items()})
            detail = f"{times['1000']:.2f} s for 1,000"
            target(f"{suffix}: 4,000 arrays / 1,000", times["4000"] / times["1000"], 5, detail=detail)
        for what, path in oversized(folder):
            seconds, message = refusal(path)
            target(f"CPU seconds to refuse {what}", seconds, 10, detail=message)


if __name__ == "__main__":
    main()
