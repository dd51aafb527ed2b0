import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform

import repscope as rs

IDS = tuple(f"café {row}" for row in range(12))


@pytest.fixture
def load(tmp_path):
    def from_text(text, key="", name="t.csv", **options):
        (tmp_path / name).write_bytes(text.replace("/", "\n").encode())
        return rs.load(f"{tmp_path / name}{key}", **options)

    return from_text


@settings(max_examples=200)
@given(
    style=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", "|.", ",,"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    index=st.sampled_from([None, "numbers", "id", "unnamed", "stimulus"]),
    header=st.sampled_from([None, "names", "numbers"]),
    titles=st.sampled_from(
        [[], ["Features"], ["Model A, run 2; final", ""], ["# made 2024-01-02", "Page 1"]]
    ),
    padded=st.booleans(),
    gaps=st.booleans(),
    quoting=st.sampled_from([0, 1, 2]),
    width=st.integers(2, 5),
)
def test_a_table_reads_the_same_however_it_was_saved(
    scratch, x, style, encoding, end, index, header, titles, padded, gaps, quoting, width
):
    separator, decimal = style
    table = pd.DataFrame(x[:, :width]).add_prefix("" if header == "numbers" else "unit ")
    if index not in (None, "numbers"):
        table.index = pd.Index(IDS, name=None if index == "unnamed" else index)
    shown = index is not None and not (index == "numbers" and header is None)
    options = {"sep": separator, "decimal": decimal, "header": bool(header), "index": shown}
    lines = table.to_csv(quoting=quoting if decimal == "." else quoting % 2, **options).splitlines()
    pad = separator * (width + shown - 1) * padded
    if gaps:
        lines = [pad, *lines[:5], pad, *lines[5:], pad, "Snapshot: the lab" + pad]
    titles = [f'"{title}"{pad}' if separator in title else title + pad for title in titles]
    (scratch / "t.csv").write_bytes(end.join(titles + lines).encode(encoding))
    features = rs.load(scratch / "t.csv")
    assert_array_equal(features["layer0"], x[:, :width])
    assert features.ids == (None if index in (None, "numbers") else IDS)


@settings(max_examples=200)
@given(st.text('0123456789,,;;\t\n\n\n ."-#[]eaid', max_size=40), st.booleans())
def test_any_text_is_read_or_refused_without_a_fault_of_ours(scratch, text, rdm):
    (scratch / "t.csv").write_text(text)
    try:
        assert rs.load(scratch / "t.csv", rdm=rdm).n <= text.count("\n") + 1 or rdm
    except rs.InputError as error:
        assert "damaged" not in str(error)


@pytest.mark.parametrize(
    ("text", "rows", "ids"),
    [
        ('"","a","b"/"1",0.5,2/"2",1.5,3', [[0.5, 2], [1.5, 3]], None),
        ('"a" "b"/"1" 0.5 2/"2" 1.5 3', [[0.5, 2], [1.5, 3]], None),
        ('"a" "b"/"x y" 0.5 2/"z" 1.5 3', [[0.5, 2], [1.5, 3]], ("x y", "z")),
        (",Unnamed: 0,a/0,5,0.5/1,9,1.5", [[0.5], [1.5]], None),
        (",0/0,0.5/1,1.5", [[0.5], [1.5]], None),
        (",0.0,1.0/0.0,0.5,2/1.0,1.5,3", [[0.5, 2], [1.5, 3]], None),
        ("index,a/0,0.5/1,1.5", [[0.5], [1.5]], None),
        ("1,2,3/0.5,2,1/1.5,3,1", [[0.5, 2, 1], [1.5, 3, 1]], None),
        ("0.0,1.0/1.0,0.0", [[0, 1], [1, 0]], None),
        ("a,Id/0.5,007/1.5,7", [[0.5], [1.5]], ("007", "7")),
        ("id,a/7.0,0.5/8.0,1.5", [[0.5], [1.5]], ("7", "8")),
        ("id,a/9007199254740993,0.5/9007199254740992,1.5", [[0.5], [1.5]], (f"{2**53 + 1}", f"{2**53}")),
        ("id,400,410/NA,0.5,2/null,1.5,3", [[0.5, 2], [1.5, 3]], ("NA", "null")),
        ("001,0.5/002,1.5", [[0.5], [1.5]], ("001", "002")),
        ("# id,a/3,0.5/9,1.5", [[0.5], [1.5]], ("3", "9")),
        ("# id a/3 0.5/9   1.5", [[0.5], [1.5]], ("3", "9")),
        ("sep=;/a;b;/1.234,5;−2;/1 000,25;3;", [[1234.5, -2], [1000.25, 3]], None),
        ("a;b/1,234;2,345/3,456;4,567", [[1.234, 2.345], [3.456, 4.567]], None),
        ('a,b/"1,234.5",TRUE/"2,000",FALSE', [[1234.5, 1], [2000, 0]], None),
        ("1, 2/3, 4", [[1, 2], [3, 4]], None),
        ("image_id,a/71,0.5/9,1.5/34,2.5/5,3.5", [[0.5], [1.5], [2.5], [3.5]], ("71", "9", "34", "5")),
        ("label,p1,p2/0,5,9/1,0,9/0,3,3/1,8,0", [[5, 9], [0, 9], [3, 3], [8, 0]], None),
        ("f1,f2,Remarks/1,0.5,ok/4,1.5,/2,2,ok/9,3,", [[1, 0.5], [4, 1.5], [2, 2], [9, 3]], None),
        ("rating,letters/0.5,3/1.5,3/2.5,7/3.5,4", [[0.5, 3], [1.5, 3], [2.5, 7], [3.5, 4]], None),
        ("0,1,2/5,5,0/7,0,1", [[5, 5, 0], [7, 0, 1]], None),
        ("```csv/a,b/０.５,2/1.5,3/```", [[0.5, 2], [1.5, 3]], None),
        ("value/0.5/1.5", [[0.5], [1.5]], None),
        ('id,text,v/a,one,"[0.5, 2]"/b,two,"[1.5\n 3]"', [[0.5, 2], [1.5, 3]], ("a", "b")),
    ],
)
def test_tables_from_other_programs(load, text, rows, ids):
    features = load(text)
    assert ([layer.tolist() for layer in features.values()], features.ids) == ([rows], ids)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b/0.5,2/1.5/2.5,4", "Line 3 has 1 cell"),
        ("a,b/0.5,2/1.5,3,9/2.5,4", "Line 3 has 3 cells, ending with '9'"),
        ("0.5,2/1.5,3,1/2.5,4,1/3.5,5,1", "Line 1 has 2 cells"),
        ("a,b/0.5,2/1.S,3/2.5,4", r"Line 3, column 'a': '1\.S' is not a plain number"),
        ("0.5,oops,1/1.5,3,1/2.5,4,1", "Line 1, column 2: 'oops'"),
        ("a,b/1_0,2/1.5,3/2.5,4", "'1_0' is not a plain number"),
        ("a,b/5%,2/6%,3", "'5%' is not a plain number"),
        ("a,b/mm,kg/0.5,2/1.5,3/2.5,4", "Line 2, column 'a': 'mm'"),
        ("a\tb/1,234\t2/2,345\t3", r"Line 2, column 'a': '1,234' may mean 1\.234 or 1234"),
        ("a;b/1.234;987/2.345;3", r"'1\.234' may mean"),
        ("a;b/0,5;0,25/0.5;0,75", r"Line 3, column 'a': '0\.5' has a decimal point"),
        ("0,5/1,05/2,75", "Line 2 has '1,05', which may be one number"),
        ("a,b/0.5,2/a,b/1.5,3/2.5,4", "Line 3 repeats the header"),
        ("id,a/p,1/q,2/r,3/s,4/Mean,2.5", "Line 6 is the mean"),
        ("a,b/0.5,2/1.5,3//Second table/2.5,4", "Line 5 has only 'Second table'"),
        ("name,a/cat,1/dog,2/cat,3", "line 4 repeats 'cat'"),
        ("id,a/p,1/,2", "Line 3 has '' for its id"),
        ("id,kind,f1,f2/p,cat,1,2/q,dog,3,4", r"'kind' holds text \(line 2 has 'cat'\).*FILE:f\*"),
        ("1,0.5/2,1.5/3,2.5/4,3.5", "'column1' holds whole numbers"),
        ("f1,f2,digit/0.5,1.5,7/1.5,2,7/2.5,3,0/3.5,1,0", "'digit' holds whole numbers.*FILE:COLUMNS"),
        ("the,class,of/5,0,2/7,1,2/2,1,3/9,0,4", "'class' holds whole numbers"),
        ("0,1/1,0/0,1", "may be a header or an item"),
        ('id,v/a,"[1 2 ... 9]"/b,"[1 2 ... 9]"', "Line 2.*shortened with"),
        ('id,v/a,"[1, 2]"/b,"[1]"', "Line 3.*1 values, not 2"),
        ('id,a/"p,1/q,2', "Line 2 has a quote that is not closed"),
        ("400,410,450" + "/0.5,1.5,0.25" * 4, r"Line 1 rises like a header \(400, 410, 450\)"),
        ("0,0.1,0.2,0.3,0.4" + "/0.5,1.5,0.25,1,2" * 4, "Line 1 rises like a header"),
        ("a,b", "no rows"),
    ],
)
def test_an_ambiguous_or_damaged_table_is_refused_with_its_line(load, text, cause):
    with pytest.raises(rs.InputError, match=cause):
        load(text)


def test_a_key_picks_columns_and_settles_doubts(load):
    text = "id,kind,label,f1,f2/p,cat,0,0.5,2.5/q,dog,1,1.5,3/r,dog,1,1,2/s,cat,0,2,2"
    assert load(text, ":f*")["layer0"][0].tolist() == [0.5, 2.5]
    assert load("1,0.5/2,1.5/3,2.5/4,3.5", ":*")["layer0"].shape == (4, 2)
    assert load(text, ":F2, f1")["layer0"][0].tolist() == [0.5, 2.5]
    assert load(text).notes[0].facts["columns"] == ["label", "kind"]
    with pytest.raises(rs.InputError, match="no column of features 'f3'"):
        load(text, ":f1,f3")


def test_labelled_rdm_tables(load, x):
    square, names = squareform(pdist(x[:4])), ["cat", "dog", "car", "cup"]
    table = pd.DataFrame(square, names, names)
    numbered = pd.DataFrame(square, [40, 10, 30, 20], [40, 10, 30, 20])
    for text, ids in [
        (table.to_csv(), names),
        (table[names[::-1]].to_csv(), names),
        (table.to_csv(index=False), names),
        (table.where(np.tri(4, dtype=bool)).to_csv(), names),
        (table.where(np.tri(4, k=-1, dtype=bool).T).to_csv(), names),
        (numbered.to_csv(), ["40", "10", "30", "20"]),
        (numbered.to_csv(index=False), ["40", "10", "30", "20"]),
        (pd.DataFrame(square).to_csv(), None),
        (pd.DataFrame(square).add_prefix("V").to_csv(index=False), None),
        ("/".join(map(str, pdist(x[:4]))), None),
        (",".join(map(str, pdist(x[:4]))), None),
    ]:
        features = load(text, rdm=True)
        assert_array_equal(features["layer0"].matrix, square)
        assert features.ids == (ids and tuple(ids))


def test_distances_that_count_from_zero_are_not_a_header(load):
    assert load("0,1,2/1,0,1/2,1,0", rdm=True)["layer0"].matrix[0].tolist() == [0, 1, 2]
    assert load("0/1/1", rdm=True)["layer0"].matrix[0].tolist() == [0, 0, 1]


def test_a_workbook_with_a_cover_a_title_and_margins(tmp_path, x):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("V1")
    for row in [
        ["Responses"],
        [],
        [None, "ID", *"abcde"],
        *([None, i, *v] for i, v in zip(IDS, x, strict=True)),
    ]:
        sheet.append(row)
    book.save(path)
    assert_array_equal(rs.load(path)["layer0"], x)
    assert rs.load(path).ids == IDS
    book.copy_worksheet(sheet).title = "IT"
    book.save(path)
    with pytest.raises(rs.InputError, match="sheets 'V1', 'IT'"):
        rs.load(path)
    assert_array_equal(rs.load(f"{path}:IT:a,b")["layer0"], x[:, :2])


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (pd.RangeIndex(5, 17, name="id"), tuple(map(str, range(5, 17)))),
        (pd.Index([9, 3, *range(20, 30)]), None),
        (pd.Index(IDS), IDS),
    ],
)
def test_the_index_of_a_parquet_table_is_never_a_feature(tmp_path, x, index, ids):
    pd.DataFrame(x.astype(np.float32), index).add_prefix("f").to_parquet(tmp_path / "a.parquet")
    features = rs.load(tmp_path / "a.parquet")
    assert_array_equal(features["layer0"], x.astype(np.float32), strict=True)
    assert features.ids == ids


def test_columns_of_lists_are_layers(load):
    records = [{"text": "a cat", "id": n, "early": [n, 1], "late": [n, 2, None]} for n in (7, 8)]
    features = load("/".join(map(json.dumps, records)), name="a.jsonl")
    assert (list(features), features.ids) == (["early", "late"], ("7", "8"))
    assert_array_equal(features["late"], [[7, 2, np.nan], [8, 2, np.nan]])
    assert load("[1, 2]//[3, 4]", name="a.jsonl")["layer0"].tolist() == [[1, 2], [3, 4]]
    with pytest.raises(rs.InputError, match=r"Line 2 has a list of shape \(1,\)"):
        load('{"v": [1, 2]}/{"v": [1]}', name="a.jsonl")


def test_a_file_that_says_it_is_utf_8_and_is_not_is_refused(tmp_path):
    (path := tmp_path / "joined.csv").write_bytes(b"\xef\xbb\xbfid,a\ncaf\xe9,1\nthe,2\n")
    with pytest.raises(rs.InputError, match="mixes encodings"):
        rs.load(path)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("rows", [3, 70])
def test_lists_that_numpy_wraps_into_many_lines_are_one_cell(tmp_path, separator, rows):
    vectors = np.random.default_rng(0).normal(size=(rows, 400))
    pd.DataFrame({"id": range(rows), "v": list(vectors)}).to_csv(
        tmp_path / "a.csv", sep=separator, index=False
    )
    assert np.allclose(rs.load(tmp_path / "a.csv")["v"], vectors, atol=1e-7)


def test_unpadded_token_ids_beside_an_embedding_are_no_layer(load):
    features = load('{"tokens": [5, 9], "v": [0.5, 1]}/{"tokens": [7], "v": [1.5, 2]}', name="a.jsonl")
    assert list(features) == ["v"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
def test_small_files_without_a_byte_order_mark(tmp_path, encoding):
    generator = np.random.default_rng(0)
    for _ in range(80):
        values = generator.normal(size=generator.integers(2, 5, 2)).round(2)
        ids = tuple(generator.choice(["é", "cat", "猫"]) + str(row) for row in range(len(values)))
        pd.DataFrame(values, ids).add_prefix("f").to_csv(tmp_path / "a.csv", encoding=encoding)
        features = rs.load(tmp_path / "a.csv")
        assert (features["layer0"].tolist(), features.ids) == (values.tolist(), ids)
