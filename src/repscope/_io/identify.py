"""The table of formats, and the check that a file is what its name says."""

import gzip
import re
import zipfile
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from repscope._base.files import PathLike, will_read
from repscope._data.snapshot import AGAIN, Snapshot, reading, refusal
from repscope._io.contents import natural
from repscope._io.paths import Gzipped, split_key


@dataclass(frozen=True)
class Format:
    """A reader takes a `Snapshot`. For arrays it gives `Contents`, and for tables a `Sheet` or a frame."""

    name: str
    suffixes: tuple[str, ...]
    home: str  # imported on first use, since each stands on a different library
    table: bool = False

    @property
    def read(self) -> Any:
        module, function = self.home.split(":")
        return getattr(import_module(f"repscope._io.{module}"), function)


FORMATS = {
    "npy": Format("a NumPy array", (".npy",), "formats.numpy:read_npy"),
    "npz": Format("a NumPy archive", (".npz",), "formats.numpy:read_npz"),
    "safetensors": Format("a safetensors file", (".safetensors",), "formats.safetensors:read_safetensors"),
    "torch": Format("a PyTorch file", (".pt", ".pth"), "formats.torch:read_torch"),
    "hdf5": Format("an HDF5 file", (".h5", ".hdf5", ".h5ad"), "formats.hdf5:read_hdf5"),
    "netcdf": Format("a netCDF file", (".nc",), "formats.netcdf:read_netcdf"),
    "netcdf4": Format("a netCDF file", (), "formats.hdf5:read_netcdf_in_hdf5"),
    "matlab": Format("a MATLAB file", (".mat",), "formats.matlab:read_matlab"),
    "text": Format("a text table", (".csv", ".tsv", ".txt", ".vec"), "tables.text:read_text", table=True),
    "excel": Format("an Excel workbook", (".xlsx",), "tables.excel:read_excel", table=True),
    "parquet": Format("a Parquet table", (".parquet",), "tables.frames:read_parquet", table=True),
    "arrow": Format("an Arrow table", (".feather", ".arrow"), "tables.frames:read_arrow", table=True),
    "jsonl": Format("a JSON Lines table", (".jsonl", ".ndjson"), "tables.frames:read_jsonl", table=True),
}
BY_SUFFIX = {suffix: code for code, entry in FORMATS.items() for suffix in entry.suffixes}

_SIGNATURES = {b"\x93NUMPY": "npy", b"\x89HDF\r\n": "hdf5", b"MATLAB ": "matlab", b"PAR1": "parquet"}
_SIGNATURES[b"\x80\x02\x8a\x0al\xfc\x9cF"] = "torch"
_SIGNATURES |= dict.fromkeys((b"CDF\x01", b"CDF\x02"), "netcdf")
_SIGNATURES |= dict.fromkeys((b"ARROW1\0", b"FEA1", b"\xff\xff\xff\xff"), "arrow")
_WORD_VECTOR = re.compile(rb"[!-~]+( [-+.e\d]+){2}")
_CACHE = re.compile(r"cache-[0-9a-f]+(_\d+_of_\d+)?\.arrow")  # what `datasets` leaves beside a dataset
_GZIP = b"\x1f\x8b"
_PICKLE = "a Python pickle, which is never opened because it can run code. Save the arrays with np.savez"
_WEB_PAGE = "a web page, as a failed download leaves. Download the file itself"
_REFUSED = {
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run: git lfs pull",
    b"/annex/objects/": "a git-annex pointer, not the data. Run: git annex get",
    _GZIP: "compressed with gzip. Unpack it, or add .gz to the ending of its own format, as in .csv.gz",
    b"\xfd7zXZ": "compressed with xz. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it first",
    **{b"BZh%d1AY" % level: "compressed with bzip2. Unpack it first" for level in range(1, 10)},
    b"CDF\x05": "in netCDF's format CDF-5. Save it as netCDF-4",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as plain .xlsx or .csv",
    b"\x89PNG": "a picture, not features. Make features from pictures with: repscope extract",
    b"\xff\xd8\xff": "a picture, not features. Make features from pictures with: repscope extract",
    b"%PDF": "a PDF document. Give the file that holds the numbers",
    b"# Created by Octave": "in Octave's text format. Save it with: save -v7",
    **dict.fromkeys((b"<!DOCTYPE", b"<!doctype", b"<html"), _WEB_PAGE),
    **{bytes([0x80, protocol]): _PICKLE for protocol in range(2, 6)},
}
_ALSO = {("matlab", "hdf5"), ("hdf5", "matlab")}  # version 7.3 is both
_LOOSE_SUFFIXES = (".vec", ".nc", ".h5ad", ".feather", ".arrow")  # under these, the first bytes decide


def split_name(path: Path) -> tuple[str, str]:
    """A file's name without its endings, and the ending of its format: "a" and ".csv" for a.CSV.gz."""
    inner = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return inner.stem, inner.suffix.lower()


def listed(folder: Path) -> list[Path]:
    with reading(folder):
        names = natural(path.name for path in folder.iterdir())
    return [folder / name for name in names if not name.startswith((".", "~$"))]


def holds_data(path: Path) -> bool:
    stem, suffix = split_name(path)
    is_aside = stem.lower() in ("readme", "license", "licence") or _CACHE.fullmatch(path.name)
    unpacked_too = path.suffix.lower() == ".gz" and path.with_suffix("").exists()
    return suffix in BY_SUFFIX and not is_aside and not unpacked_too and not path.is_dir()


def source_of(path: Path, form: Format) -> Snapshot:
    if _is_gzipped(path):
        return Gzipped(path, streamed=form in (FORMATS["text"], FORMATS["jsonl"]))
    return Snapshot(path)


def _is_gzipped(path: Path) -> bool:
    if path.suffix.lower() != ".gz":
        return False
    with open(path, "rb") as file:
        return file.read(2) == _GZIP  # a browser may unpack a file and keep its name


def identify(path: Path) -> Format:
    """The format of a file, by its name, unless its first bytes say otherwise."""
    if path.is_dir():
        raise refusal(path, "is a folder, but must be one file here. Give the file in it that is meant.")
    if not path.is_file():
        raise refusal(path, "is not a plain file. Save the data to a file, and give its name.")
    will_read(path)
    with reading(path), gzip.open(path) if _is_gzipped(path) else open(path, "rb") as file:
        head = file.read(512)
    if not head:
        raise refusal(path, f"is empty (0 bytes). {AGAIN}")
    suffix = split_name(path)[1]
    named, found = BY_SUFFIX.get(suffix), _by_content(path, head)
    if found is not None and suffix in _LOOSE_SUFFIXES:
        return FORMATS["netcdf4" if (named, found) == ("netcdf", "hdf5") else found]
    if named is None:
        if found is None and suffix in (".nii", ".gii"):
            raise refusal(
                path,
                "is a brain image (NIfTI, CIFTI or GIFTI). Turn its trials into items first, "
                "with repscope trials (rs.from_trials).",
            )
        if found is None:
            raise refusal(
                path,
                f"is of no format that repscope reads. These are: {', '.join(BY_SUFFIX)}, "
                "any of them with .gz, and folders of them. Convert or rename it.",
            )
        return FORMATS[found]
    if found not in (None, named) and (named, found) not in _ALSO:
        real = FORMATS[str(found)]
        raise refusal(
            path,
            f"is named as {FORMATS[named].name}, but is {real.name}. "
            f"Rename it to end with {real.suffixes[0]}.",
        )
    if found is None and named not in ("text", "jsonl") and len(head) > 8 and _is_text(head):
        raise refusal(
            path,
            f"is named as {FORMATS[named].name}, but is text that starts with "
            f"{head[:30].decode('utf-8', 'replace')!r}. If it is a table, rename it to end with .csv.",
        )
    return FORMATS["matlab" if found == "matlab" else named]


def _by_content(path: Path, head: bytes) -> str | None:
    if split_name(path)[1] in (".txt", ".vec") and _WORD_VECTOR.match(head):
        return None  # its first word may be <html>
    for signature, code in _SIGNATURES.items():
        # A table may start with the word MATLAB, or with a column named PAR1.
        if head.startswith(signature) and not (_is_text(head) and BY_SUFFIX.get(split_name(path)[1]) != code):
            return code
    if head[4:9] == b"\0\0\0\0{":
        return "safetensors"
    for signature, what in _REFUSED.items():
        if head.lstrip().startswith(signature):
            raise refusal(path, f"is {what}.")
    if re.match(rb"\d+ \d+\n", head) and path.suffix.lower() == ".bin":
        raise refusal(path, "is in word2vec's binary format. Save it as text, with binary=False in gensim.")
    if not head.startswith(b"PK\x03\x04"):
        return None
    if _is_gzipped(path):
        return None  # its directory is at its end, so the name must tell
    with reading(path), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    for ending, code in (("data.pkl", "torch"), ("xl/workbook.xml", "excel"), (".npy", "npz")):
        if any(name.endswith(ending) for name in names):
            return code
    raise refusal(path, "is a zip archive that holds no arrays or workbook. Unpack it first.")


def _is_text(head: bytes) -> bool:
    return all(byte >= 32 or byte in b"\t\r\n" for byte in head)


def short_name(file: PathLike) -> str:
    """What to call the model in FILE[:KEY]: the file's name without its folder and ending."""
    path, key = split_key(file)
    stem = path.name if path.is_dir() else split_name(path)[0]
    return stem if key is None else f"{stem}:{key}"
