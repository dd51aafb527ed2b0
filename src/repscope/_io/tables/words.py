"""Word vectors as word2vec, fastText and GloVe write them: on each line a word, and then its numbers.

A word may hold quotes, separators and any kind of space, so each line is split from its end, as bytes.
"""

import codecs
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

import numpy as np

from repscope._base import InputError
from repscope._compute import memory
from repscope._data.foreign.tables import TableColumn
from repscope._data.snapshot import MAPPABLE, Snapshot
from repscope._io.tables.limits import MAX_COLUMNS
from repscope._io.tables.table import TypedTable, shown
from repscope._io.tables.text import first_lines, lines_in

_HEADER = re.compile(rb"(\d{1,12}) ([1-9]\d{0,8})\s*")
_NUMBER = re.compile(rb"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf)")
_SAMPLE_LINES = 200


class NotWordsError(InputError):
    """A file with no header starts like word vectors, but does not go on so."""


def read_words(source: Snapshot, key: str | None) -> TypedTable | None:
    """The words as ids and the numbers as columns, or None if the file is not laid out so."""
    sample = first_lines(line for _, line in islice(_lines(source), _SAMPLE_LINES))
    if len(sample) < 2 or any(b"\0" in line for line in sample):
        return None
    header = _HEADER.fullmatch(sample[0])
    if header and _follow_header(sample[1:], int(header[2])):
        return _read(source, key, int(header[2]), int(header[1]), declared=True)
    if width := _plain_width(sample):
        return _read(source, key, width, source.size * len(sample) // sum(map(len, sample)), declared=False)
    return None


def _lines(source: Snapshot) -> Iterator[tuple[int, bytes]]:
    """The lines that are not empty, with their numbers."""
    for number, line in enumerate(lines_in(source, "latin-1"), 1):  # one character for each byte
        if content := line.encode("latin-1").rstrip():
            yield number, content.removeprefix(codecs.BOM_UTF8) if number == 1 else content


def _numbers_at_end(fields: list[bytes]) -> int:
    return len(list(takewhile(_NUMBER.fullmatch, reversed(fields))))


def _follow_header(lines: list[bytes], width: int) -> bool:
    if width > MAX_COLUMNS:
        return False
    rows = [line.rsplit(None, width) for line in lines]
    fitting = [row for row in rows if len(row) > width and _numbers_at_end(row) >= width]
    # Two columns of numbers can start with two whole ones.
    return 2 * len(fitting) >= len(rows) and (
        width > 1 or any(not _NUMBER.fullmatch(row[0]) for row in fitting)
    )


def _plain_width(lines: list[bytes]) -> int | None:
    """The width of the vectors, if these lines are plainly words and numbers with no header."""
    if lines[0].count(b"\t") > 1:
        return None
    rows = [line.split(None, MAX_COLUMNS + 1) for line in lines]
    width = Counter(len(row) for row in rows).most_common(1)[0][0] - 1
    if not 2 <= width <= MAX_COLUMNS or any(_numbers_at_end(row) < width for row in rows):
        return None
    words = [b" ".join(row[:-width]) for row in rows]
    first = [float(field) for field in rows[0][-width:]]
    whole = [all(field.lstrip(b"-").isdigit() for field in row[-width:]) for row in rows]
    quoted = [word for word in words if len(word) > 2 and word.startswith(b'"') and word.endswith(b'"')]
    like_a_table = (
        all(whole)
        or ((whole[0] or words[0].lower() in (b"id", b"# id")) and all(np.diff(first) > 0))  # a header
        or len(quoted) == len(words)
        or any(b" " in word for word in quoted)
        or 2 * sum(bool(re.search(rb"[,;|][-+.]*\d", word)) for word in words) > len(words)
        or 2 * sum(bool(_NUMBER.fullmatch(word)) and not word.isdigit() for word in words) > len(words)
        or all(map(_NUMBER.fullmatch, words))
        or len(set(words)) < 0.9 * len(words)
    )
    return None if like_a_table else width


def _read(source: Snapshot, key: str | None, width: int, rows: int, declared: bool) -> TypedTable:
    memory.require(
        min(rows, source.size // (2 * width)) * (8 * width + 100), "Reading these vectors", MAPPABLE
    )
    words, values, lines = [], array("d"), array("q")
    for number, line in islice(_lines(source), declared, None):
        fields = line.rsplit(None, width)
        if len(fields) == width and line[:2].isspace():  # the word is a space
            fields.insert(0, line[: len(line) - len(line.lstrip()) - 1])
        *before, last = fields[0].split() or [b""]
        try:
            # Nothing but a decimal point tells a number too many from the end of a word with spaces.
            if len(fields) <= width or (before and b"." in last and _NUMBER.fullmatch(last)):
                raise ValueError
            values.extend(map(float, fields[1:]))
        except ValueError:
            raise (InputError if declared else NotWordsError)(
                f"Line {number:,} is not a word and {width:,} numbers, as the others are: "
                f"{shown(_decoded(line))}. If the file is not cut short, correct that line."
            ) from None
        words.append(_decoded(fields[0].strip() or fields[0]))
        lines.append(number)
    if declared and len(words) != rows:
        raise InputError(
            f"Its first line announces {rows:,} words, but {len(words):,} follow. If the file is not cut "
            "short, correct that line or remove it."
        )
    matrix = np.frombuffer(values, np.float64).reshape(len(words), width)
    columns = [TableColumn(f"column{slot + 2}", matrix[:, slot], slot=slot) for slot in range(width)]
    how = ["Word vectors: each line is a word and its numbers."]
    return TypedTable(columns, lines, key, how, headed=False, matrix=matrix, words=_as_ids(words))


def _decoded(word: bytes) -> str:
    """word2vec cuts long words in the middle of a character, so one word says nothing of the next."""
    try:
        return word.decode("utf-8")
    except UnicodeDecodeError:
        return word.decode("cp1252", "backslashreplace")


def _as_ids(words: list[str]) -> tuple[str, ...]:
    """Accents are spelt in one way, as in all ids, unless the vocabulary has a word in both."""
    known = set(words)
    spellings = (unicodedata.normalize("NFC", word) for word in words)
    return tuple(word if usual in known else usual for word, usual in zip(words, spellings, strict=True))
