import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import repscope as rs

AWKWARD = [
    *['"', '"We', 'done."', '""', "'", ",", ";", "|", "#", "%", "//", ".", "-", "?", "\\", "[1]", "sep=;"],
    *["id", "ID", "nan", "NA", "null", "inf", "true", "mean", "1990", "007", "3.14", "1,000", "1e5", "</s>"],
    *["\xa0", ".\xa0.\xa0.", ". . .", "at name@domain.com", "Windows 7", "\x85", "\u2028", "\u3000", "猫"],
    *["<html>", "%PDF", "MATLAB", "PAR1", "FEA1"],
]


def lines(words, x, end="\n"):
    return "".join(f"{word} {' '.join(map(str, row))}{end}" for word, row in zip(words, x, strict=False))


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from(AWKWARD), min_size=1, max_size=5, unique=True),
    st.integers(0, 7),
    st.booleans(),
    st.sampled_from(["\n", " \n", "\r\n"]),
    st.sampled_from(["v.txt", "v.vec", "v.vec.gz"]),
)
def test_any_word_is_an_id(scratch, x, awkward, place, header, end, name):
    words = ["the", "of", "cat", "dog", "ran", "sat", "on"]
    words[place:place] = awkward
    content = ((f"{len(words)} 5\n" if header else "") + lines(words, x, end)).encode()
    (scratch / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    features = rs.load(scratch / name)
    assert features.ids == tuple(words)
    assert_array_equal(features["layer0"], x[: len(words)])


def test_spaces_cut_characters_and_two_spellings_stay_apart_and_survive_saving(tmp_path, x):
    words = [b" ", b"\xc2\xa0", b"caf\xc3\xa9", b"cafe\xcc\x81", b"\xe7\x8c", b"\xe7\x8d", b"the"]
    rows = [word + lines([""], [row]).encode() for word, row in zip(words, x, strict=False)]
    (tmp_path / "v.vec").write_bytes(b"7 5\n" + b"".join(rows))
    features = rs.load(tmp_path / "v.vec")
    assert features.ids[:3] == (" ", "\xa0", "café") and len(set(features.ids)) == 7
    features.save(tmp_path / "a.safetensors")
    assert rs.compare(features, rs.load(tmp_path / "a.safetensors"), "cka").raw == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "13 5\n" + text, "announces 13 words, but 12 follow"),
        (lambda text: "13 5\n" + text + "cut 0.5 0.25", "Line 14 is not a word and 5 numbers"),
        (lambda text: text + "long 0.5 0.5 0.5 0.5 0.5 0.5", "Line 13 is not a word and 5 numbers"),
        (lambda text: text + "cut 0.5 0.25", "Line 13 has 3 cells"),
    ],
)
def test_damaged_word_vectors_are_refused(tmp_path, x, change, cause):
    (tmp_path / "v.txt").write_text(change(lines("abcdefghijkl", x)))
    with pytest.raises(rs.InputError, match=cause):
        rs.load(tmp_path / "v.txt")


def test_tables_with_spaces_are_still_tables(tmp_path, x):
    names = [f"w{row}" for row in range(300)]
    for text, ids in [
        ("id 1 2 3 4 5\n" + lines("abc", x), ("a", "b", "c")),
        (lines(['"a b"', "c", "d"], x), ("a b", "c", "d")),
        (lines(['"a"', '"b"'], x), ("a", "b")),
        (lines(names, np.tile(x, (25, 1))) + "\nUnpublished\n", tuple(names)),
        ("3 4\n0.5 1\n2.5 7\n", None),
    ]:
        (tmp_path / "t.txt").write_text(text)
        assert rs.load(tmp_path / "t.txt").ids == ids


@pytest.mark.parametrize("separator", [",", " "])
def test_two_stray_quotes_do_not_make_one_row_of_several(tmp_path, x, separator):
    text = "word a b c d e\n" + lines(["the", '"We', "of", 'done."', "dog"], x)
    (tmp_path / "t.txt").write_text(text.replace(" ", separator))
    with pytest.raises(rs.InputError, match="Line 3 opens a quote that line 5 closes"):
        rs.load(tmp_path / "t.txt")
