import csv

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import repscope as rs
from repscope._data import Labels
from repscope._data.controls import as_controls
from repscope._io.controls import load_controls
from repscope._io.labels import load_labels
from repscope._io.tables import read_column

CAPTIONS = st.lists(st.text('ab 1,;|\t\n"é#', max_size=12) | st.just("NA"), min_size=1, max_size=6)


@settings(max_examples=200)
@given(CAPTIONS, st.sampled_from([(",", "csv"), (";", "csv"), ("\t", "tsv")]))
def test_text_comes_back_exactly_as_it_was_written(scratch, texts, style):
    # With both, a quoted cell cannot be told from two rows with bare quotes.
    assume(style[0] != "\t" or not any("\t" in text and "\n" in text for text in texts))
    ids, path = tuple(f"0{row}" for row in range(len(texts))), scratch / f"t.{style[1]}"
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=style[0]).writerows([("id", "text"), *zip(ids, texts, strict=True)])
    assert read_column(path, "text") == Labels(texts, ids)


def test_quotes_between_tabs_may_be_part_of_the_text(tmp_path):
    for texts in (['"No," she said.', '"Whole"', 'a 5" disk'], ['"It opens', "goes on", 'and closes."']):
        (tmp_path / "t.tsv").write_text(
            "id\ten\n" + "".join(f"{i}\t{text}\n" for i, text in enumerate(texts))
        )
        assert read_column(tmp_path / "t.tsv", "en").values == texts


def test_a_lone_column_keeps_its_commas(tmp_path):
    (tmp_path / "t.csv").write_text('text\nred, white\n"a ""b"", c"\n"No," she said\nblack, blue\n')
    assert read_column(tmp_path / "t.csv", "text").values == [
        "red, white",
        'a "b", c',
        '"No," she said',
        "black, blue",
    ]


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet", "t.jsonl"])
def test_every_kind_of_table_gives_the_same_column(tmp_path, name):
    table, path = pd.DataFrame({"file": ["a.png", "b.png", "c.png"], "digit": [7, 7, 0]}), tmp_path / name
    {
        "t.csv": lambda: table.to_csv(path),
        "t.xlsx": lambda: table.to_excel(path),
        "t.parquet": lambda: table.to_parquet(path),
        "t.jsonl": lambda: table.to_json(path, orient="records", lines=True),
    }[name]()
    expected = Labels(["7", "7", "0"], ("a.png", "b.png", "c.png"))
    assert read_column(path, "digit") == load_labels(f"{path}:Digit") == load_labels(path) == expected
    with pytest.raises(rs.InputError, match=r"no column 'label'\. Its columns are 'file', 'digit'"):
        read_column(path, "label")


@pytest.mark.parametrize(
    ("text", "key", "values", "ids"),
    [
        ("0/0/1/1", "", "0 0 1 1", None),
        ("cat/dog/cat /dog", "", "cat dog cat dog", None),
        ("animal/cat/dog/cat/dog", "", "cat dog cat dog", None),
        ("run/1/2", "", "1 2", None),
        (",0/0,cat/1,cat", "", "cat cat", None),
        ("Sessions;//ID;run/7;1/9;1", ":run", "1 1", ("7", "9")),
        ("p,cat/q,cat", "", "cat cat", ("p", "q")),
        ('"g"/"1" "a"/"2" "a"', ":g", "a a", None),
        ("trial,run/5,1/6,1", ":run", "1 1", None),
    ],
)
def test_labels_with_and_without_a_header(tmp_path, text, key, values, ids):
    (tmp_path / "t.txt").write_text(text.replace("/", "\n"))
    assert load_labels(f"{tmp_path / 't.txt'}{key}") == Labels(values.split(), ids)


def test_a_column_is_not_guessed_among_several(tmp_path):
    (tmp_path / "t.csv").write_text("id,digit,speaker\na,1,kim\nb,1,lee\n")
    with pytest.raises(rs.InputError, match="Pick one, as in FILE:speaker"):
        load_labels(tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["pud/parallel.tsv", "coco1000/captions_all.csv", "fsdd/clips.csv"])
def test_real_tables_read_as_pandas_reads_them(data, name):
    table = pd.read_csv(data / name, sep="\t" if name.endswith("tsv") else ",", dtype=str, na_filter=False)
    for column in table:
        assert read_column(data / name, column) == Labels(table[column].tolist(), tuple(table["id"]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("head", [1000, 40, 44, 48])
def test_symbols_come_back_from_any_encoding_wherever_its_sample_ends(tmp_path, monkeypatch, encoding, head):
    monkeypatch.setattr("repscope._io.tables.text._HEAD_BYTES", head)
    labels = ["€5", "dog", "€5", "cat", "€€€€€€€€", "€5", "naïve"]
    (tmp_path / "t.csv").write_text("\n".join(["label", *labels]), encoding=encoding)
    assert read_column(tmp_path / "t.csv", "label").values == labels


def test_row_numbers_are_no_control_variable_in_a_file_as_in_a_dataframe(tmp_path):
    frame = pd.DataFrame({"row": [1, 2, 3, 4], "length": [4.5, 3, 6, 3]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    for controls in (load_controls(tmp_path / "t.csv"), as_controls(frame)):
        assert [(each.name, list(each.values)) for each in controls] == [("length", [4.5, 3, 6, 3])]
    assert read_column(tmp_path / "t.csv", "row").values == ["1", "2", "3", "4"]
