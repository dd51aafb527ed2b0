"""Texts, files and images as a user gave them: what kind they are, and whether all can be read."""

import hashlib
import numbers
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._base.files import will_read
from repscope._base.optional import require
from repscope._base.progress import progress_bar
from repscope._data.rows.ids import is_missing, is_pandas
from repscope._extract.inputs import media
from repscope._extract.wrappers import is_a

_SUFFIXES = {
    "image": "jpg jpeg jfif png bmp gif tif tiff webp avif ppm pgm pbm jp2 heic",
    "audio": "wav flac mp3 ogg oga opus m4a aac aif aiff au sph wma",
    "video": "mp4 m4v mov avi mkv webm mpg mpeg ogv wmv flv",
}
_KINDS = {f".{suffix}": kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_READERS = {"image": ("PIL",), "audio": ("soundfile", "av"), "video": ("av", "PIL")}


def as_list(inputs: Any) -> Any:
    """The inputs as a list, unless they are tensors, a dataset or a loader."""
    if isinstance(inputs, str | bytes | os.PathLike):
        raise InputError(f"inputs is the single value {str(inputs)[:60]!r}. Pass a list, one entry per item.")
    if isinstance(inputs, set | frozenset) or is_pandas(inputs, "DataFrame"):
        raise InputError(f"inputs is a {type(inputs).__name__}. Pass a list, an array or one column.")
    if is_a(inputs, "PackedSequence"):
        raise InputError("inputs is a PackedSequence. Pass the list that unpack_sequence() makes of it.")
    if is_chat(inputs):
        raise InputError("inputs is one conversation. Pass a list of them, each a list of messages.")
    if getattr(inputs, "is_nested", False):
        return list(inputs.unbind())
    if isinstance(inputs, tuple) and _is_tokens_and_mask(inputs):
        raise InputError(
            f"inputs is a tuple of {len(inputs)} arrays, which seem to be tokens and their mask, and not "
            f"{len(inputs)} items. Pass a dict, such as {{'input_ids': ..., 'attention_mask': ...}}."
        )
    text_array = isinstance(inputs, np.ndarray) and inputs.dtype.kind in "OUT"
    if text_array or is_pandas(inputs, "Series"):
        return list(inputs.tolist())
    return list(inputs) if isinstance(inputs, Sequence) or hasattr(inputs, "__next__") else inputs


def _is_tokens_and_mask(parts: tuple[Any, ...]) -> bool:
    if len(parts) not in (2, 3) or any(getattr(part, "ndim", None) != 2 for part in parts[:2]):
        return False
    tokens, mask = parts[:2]
    is_binary = ((mask == 0) | (mask == 1)).all()
    return bool(str(tokens.dtype).endswith(("int32", "int64")) and tokens.max() > 1 and is_binary)


def kind_of(item: Any) -> str | None:
    """The modality that one item seems to have, or None for numbers."""
    if isinstance(item, str | os.PathLike):
        kind = _KINDS.get(os.path.splitext(str(item).strip())[1].lower())
        return kind or ("text" if isinstance(item, str) else "image")
    if hasattr(item, "getbands"):
        return "image"
    if is_chat(item):
        return "text"
    if isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.ndim in (2, 3):
        return "image"
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[1], numbers.Real):
        return "audio" if np.ndim(item[0]) in (1, 2) and float(item[1]) >= 1000 else None  # else a label
    return None


def is_chat(item: Any) -> bool:
    """Whether an item is a list of messages. A Parquet table gives them as an array."""
    is_list = isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.ndim == 1)
    return is_list and len(item) > 0 and all(_is_message(part) for part in item)


def _is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and "role" in value and ("content" in value or "tool_calls" in value)


def modality_of(values: Sequence[Any]) -> str | None:
    """What most items are, so that neither a caption that ends in ".png" nor one odd file decides."""
    kinds = Counter(kind_of(value) for value in values if not _is_blank(value))
    return kinds.most_common(1)[0][0] if kinds else "text"


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return not hasattr(value, "__len__") and not hasattr(value, "getbands") and is_missing(value)


@dataclass
class Items:
    """Inputs of one modality. Files are `Path` objects."""

    values: list[Any]
    modality: str
    ids: tuple[str, ...] | None
    deep: list[tuple[int, int]] = field(default_factory=list)  # the range of each image of over 8 bits

    @classmethod
    def of(cls, values: list[Any], modality: str, ids: tuple[str, ...] | None, folder: Path) -> "Items":
        """Make the checks that take no time, so that a typing error does not wait for a download."""
        items = cls(list(values), modality, ids)
        problems = {}
        chat = is_chat(values[0])
        for row, value in enumerate(values):
            if value == "" if isinstance(value, str) else _is_blank(value):
                problems[row] = "it is empty"
            elif modality == "text":
                if chat and not is_chat(value):
                    problems[row] = "it is not a list of messages, as the first input is"
                elif not chat and not isinstance(value, str):
                    problems[row] = f"it is a {type(value).__name__}, not text"
            elif isinstance(value, str | os.PathLike):
                items.values[row] = folder / os.path.expanduser(str(value).strip())
                if not os.path.isfile(items.values[row]):
                    problems[row] = "there is no such file"
            elif kind_of(value) != modality:
                problems[row] = f"it is a {type(value).__name__}, not {modality}"
        items.refuse(problems)
        return items

    def protect(self, out: Path | None) -> None:
        """Announce the file that `out` would replace, if it is listed. A million would take minutes."""
        if out is not None and out.exists():
            status = out.stat()
            for value in self.values:
                if isinstance(value, Path) and os.path.samestat(value.stat(), status):
                    will_read(value)

    def describe(self, row: int) -> str:
        value = self.values[row]
        shown = f"{value}, " if isinstance(value, Path) else ""
        return f"{shown}{describe_row(row, self.ids)}"

    def refuse(self, problems: Mapping[int, str]) -> None:
        if problems:
            lines = [f"\n  {self.describe(row)}: {why}" for row, why in list(problems.items())[:10]]
            more = f"\n  and {len(problems) - 10:,} more" if len(problems) > 10 else ""
            raise InputError(
                f"{len(problems):,} of {len(self.values):,} inputs cannot be read as {self.modality}. "
                f"Repair or remove them (rows count from 0):{''.join(lines)}{more}"
            )

    def measure(self, progress: bool | None) -> list[float]:
        """Decode every item once. Returns the seconds of each sound, or the frames of each video."""
        require(*_READERS[self.modality])
        sizes: list[Any] = []
        with (
            progress_bar("Checking inputs", len(self.values), progress) as advance,
            ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads,
        ):
            # In slices, so that Ctrl-C does not wait for a long queue. One PIL image may be in the list
            # twice, and decodes itself on first use, so only files go to the threads.
            for start in range(0, len(self.values), 64):
                part = self.values[start : start + 64]
                files = all(isinstance(value, Path) for value in part)
                sizes += threads.map(self._size, part) if files else map(self._size, part)
                advance(len(part))
        self.refuse({row: size for row, size in enumerate(sizes) if isinstance(size, str)})
        return sizes

    def _size(self, value: Any) -> float | str:
        try:
            if isinstance(value, Path) and (problem := _not_media(value)):
                return problem
            if self.modality == "video":
                return media.count_frames(value)
            if self.modality == "audio":
                samples, rate = media.read_audio(value)
                return len(samples) / rate
            if (extremes := media.deep_range(value)) is not None:
                self.deep.append(extremes)
            media.read_image(value)
            return 1
        except Exception as error:  # decoders raise errors of every kind on a damaged file
            return str(getattr(error, "strerror", None) or error) or type(error).__name__

    def fingerprint(self) -> str:
        """A digest of the content, wherever it lies."""
        digest = hashlib.sha256()
        for value in self.values:
            if isinstance(value, Path):
                with open(value, "rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
                continue
            if isinstance(value, str):
                content = value.encode("utf-8", "surrogatepass")
            elif self.modality == "audio":
                samples, rate = media.read_audio(value)
                content = f"{rate} ".encode() + samples.tobytes()
            else:
                image = media.read_image(value)
                content = str(image.size).encode() + image.tobytes()
            digest.update(hashlib.sha256(content).digest())
        return digest.hexdigest()


def describe_row(row: int, ids: tuple[str, ...] | None) -> str:
    return f"row {row}" if ids is None else f"row {row} (id {ids[row]!r})"


def _not_media(path: Path) -> str | None:
    with open(path, "rb") as file:
        start = file.read(24)
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull`"
    return None if start else "the file is empty"
