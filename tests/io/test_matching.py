import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import repscope as rs
from repscope._data import align, label_codes
from repscope._data.controls import as_controls
from repscope._io.controls import load_controls
from repscope._io.labels import load_labels

ORDERS = st.permutations(range(12))


@given(ORDERS, ORDERS, ORDERS, st.integers(0, 4), st.sampled_from([7, "item "]))
def test_rows_and_labels_are_matched_by_id_in_any_order(scratch, x, first, second, third, dropped, stem):
    ids = np.array([stem + (row if stem == 7 else str(row)) for row in range(12)])
    table = pd.DataFrame(x, index=pd.Index(ids, name="ID"))
    table.iloc[first].to_csv(scratch / "a.csv")
    rs.Features(-x[second[dropped:]], ids[second[dropped:]]).save(scratch / "b.safetensors")
    table.assign(kind=[f"k{value}" for value in x[:, 0]]).iloc[third].to_csv(scratch / "labels.csv")
    a, b = rs.load(scratch / "a.csv"), rs.load(scratch / "b.safetensors")
    (rows_a, rows_b), notes = align({"x": a, "y": b})
    assert len(rows_a) == 12 - dropped and len(notes) == bool(dropped)
    assert np.array_equal(a["layer0"][rows_a], -b["layer0"][rows_b])
    codes, names = label_codes(load_labels(f"{scratch / 'labels.csv'}:kind"), "groups", a, rows_a)
    assert [names[code] for code in codes] == [f"k{value}" for value in a["layer0"][rows_a, 0]]


def test_the_order_of_a_table_does_not_change_a_comparison(tmp_path, x):
    table = pd.DataFrame(np.tanh(x[:, :2]), index=list("abcdefghijkl"))
    table.sample(frac=1, random_state=0).to_parquet(tmp_path / "a.parquet")
    found = rs.compare(rs.Features(x, table.index), rs.load(tmp_path / "a.parquet"))
    assert np.array_equal(found.null, rs.compare(x, table.to_numpy()).null)


@pytest.mark.parametrize("metric", ["cka", "mknn:k=3", "rsa"])
def test_arrays_of_every_library_give_the_same_result(tmp_path, x, metric):
    np.save(tmp_path / "a.npy", x)
    y = np.tanh(x[:, :3])
    expected = rs.compare(x, y, metric)
    for given_as in (
        torch.tensor(x, dtype=torch.bfloat16),
        torch.tensor(x, requires_grad=True) * 1,
        pd.DataFrame(x),
        pd.DataFrame(x).convert_dtypes(),
        np.load(tmp_path / "a.npy", mmap_mode="r"),
    ):
        found = rs.compare(given_as, y, metric)
        assert found.raw == pytest.approx(expected.raw, abs=1e-6)
        assert found.pvalue == expected.pvalue


ORDER = np.array([7, 2, 11, 0, 5, 9, 1, 10, 4, 8, 3, 6])
WORDS = np.array(["cat", "dog", "cup", "car", "hat", "pen", "bed", "map", "sun", "egg", "key", "owl"])
NUMBERS = np.arange(1, 13)
KINDS = np.array(list("aabbbccccddd"))
LENGTHS = np.arange(12) / 8


def spelt(form):
    return np.array([form.format(word, word.upper()) for word in WORDS])


def labels_of(labels, features):
    codes, distinct = label_codes(labels, "groups", features)
    return [distinct[code] for code in codes]


def values_of(controls, features):
    (control,) = [each for each in controls if each.name == "length"]
    rows = align({"x": features, "control": control.features})[0][1]
    return [control.values[row] for row in rows]


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize(
    ("ids", "header", "names"),
    [
        (WORDS, "Lemma", WORDS),
        (WORDS, "Bild", spelt("{1}.JPG")),
        (spelt("/data/images/{}.png"), "file", spelt("C:\\stimuli\\{}.png")),
        (spelt("{}/001.png"), "path", spelt("set/{}/001.jpg")),
        (NUMBERS, "ItemNo", NUMBERS),
        (NUMBERS, "stim_nr", NUMBERS + 0.0),
        (7 * NUMBERS, "Nummer", 7 * NUMBERS),
    ],
)
def test_a_table_of_labels_is_matched_by_any_column_with_the_names(tmp_path, x, ids, header, names, place):
    table = pd.DataFrame({"kind": KINDS, "length": LENGTHS})
    table.insert(place, header, names)
    table = table.iloc[ORDER].reset_index(drop=True)
    features, path = rs.Features(x, ids), tmp_path / "t.csv"
    for saved in (table, table.assign(caption=spelt("a {}")).iloc[:, [3, 0, 1, 2]]):
        saved.to_csv(path, index=False)
        assert labels_of(load_labels(f"{path}:kind"), features) == list(KINDS)
        for controls in (load_controls(f"{path}:LENGTH,Kind"), load_controls(path), as_controls(saved)):
            assert values_of(controls, features) == list(LENGTHS)


def test_the_numbers_of_items_are_no_variable(x):
    controls = as_controls(pd.DataFrame({"length": LENGTHS, "image_id": NUMBERS, "words": 3 * NUMBERS}))
    assert [control.name for control in controls] == ["length", "words"]


@pytest.mark.parametrize(
    ("ids", "columns", "cause"),
    [
        (NUMBERS, {"rank": NUMBERS[ORDER]}, "'rank' of"),
        (NUMBERS[ORDER], {"trial": NUMBERS}, "'trial' of"),
        (NUMBERS - 1, {"ItemNo": NUMBERS[ORDER]}, "'ItemNo' of"),
        (WORDS, {"prime": WORDS[ORDER], "target": WORDS}, "'prime' of.*'target' of"),
        (WORDS[ORDER // 2], {"shown": WORDS[np.arange(12) // 2]}, "'shown' of"),
        (WORDS, {"file": spelt("n01_{}")}, "'file' of"),
    ],
)
def test_a_table_that_may_name_its_rows_is_never_applied_by_position(tmp_path, x, ids, columns, cause):
    pd.DataFrame({"length": LENGTHS, **columns}).to_csv(path := tmp_path / "t.csv", index=False)
    with pytest.raises(rs.AmbiguousInput, match=cause):
        labels_of(load_labels(f"{path}:length"), rs.Features(x, ids))
    with pytest.raises(rs.AmbiguousInput, match=cause):
        values_of(load_controls(f"{path}:length"), rs.Features(x, ids))
    assert values_of(load_controls(f"{path}:length"), rs.Features(x, "position")) == list(LENGTHS)


def test_measurements_that_differ_on_each_row_do_not_name_it(tmp_path, x):
    pd.DataFrame({"onset": [*range(11), 20], "length": LENGTHS}).iloc[ORDER].to_csv(
        path := tmp_path / "t.csv", index=False
    )
    (control,) = load_controls(f"{path}:length")
    rows, notes = align({"x": rs.Features(x, range(12)), "control": control.features})
    assert (list(rows[1]), notes) == (list(range(12)), [])


def test_ids_match_in_any_letter_case_only_where_that_leaves_one_match(x):
    first = rs.Features(x[:7], ["The", "the", "Paris", "a", "b", "c", "km/h"])
    second = rs.Features(x[:7], ["h", "c", "b", "a", "paris", "the", "THE"])
    assert [list(rows) for rows in align({"x": first, "y": second})[0]] == [[1, 2, 3, 4, 5], [5, 4, 3, 2, 1]]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["1", "1.0", "2e+00", "2"], ["1", "1", "2", "2"]),
        (["0,5", "0.50", "1,000", "rest"], ["0.5", "0.5", "1", "rest"]),
        (["1,000", "2", "007", "12e3"], ["1,000", "2", "007", "12e3"]),
        ([7, "7", "a\xa0b", "a b"], [7, 7, "a b", "a b"]),
        (["none", "null", "na", "."], ["none", "null", "na", "."]),
        (pd.Categorical(["a", "A", "NA", "1.0"]), ["a", "A", "NA", "1.0"]),
    ],
)
def test_one_label_however_it_is_typed(x, typed, expected):
    assert labels_of(typed, rs.Features(x[:4])) == expected


@pytest.mark.parametrize("other", ["Face", "face ", "fa ce", "face.", "n/a", "NA"])
def test_a_label_in_doubt_is_refused_wherever_it_is_used(x, other):
    labels, cause = ["face", "house", "tool"] * 3 + [other, "house", "tool"], "letter case|no value|missing"
    for use in (
        lambda: rs.from_trials(x, labels),
        lambda: rs.compare(x, x**2, groups=labels, shuffle="within"),
        lambda: rs.compare(x, x**2, control=labels),
    ):
        with pytest.raises(rs.InputError, match=cause):
            use()


def test_the_tenth_of_a_numbered_series_is_not_merged_with_the_first(x):
    with pytest.raises(rs.InputError, match=r"'2\.1', '2\.10'"):
        labels_of([f"2.{number}" for number in NUMBERS], rs.Features(x))


def test_stored_groups_and_categorical_columns_are_exact(tmp_path, x):
    letters = ["a", "A", "NA"] * 4
    features = rs.Features(x, groups=letters)
    assert labels_of(features.groups, features) == letters
    table = pd.DataFrame({"letter": letters, "site": 100 + NUMBERS % 4}).astype("category")
    for path in (tmp_path / "t.feather", tmp_path / "t.parquet"):
        getattr(table, f"to_{path.suffix[1:]}")(path)
        assert labels_of(load_labels(f"{path}:letter"), features) == letters
        assert load_controls(f"{path}:site")[0].categorical


def test_a_coordinate_of_xarray_serves_as_labels(x):
    coordinates = {"kind": ("row", KINDS), "stimulus": ("row", WORDS)}
    array = pytest.importorskip("xarray").DataArray(x, coordinates, ("row", "unit"))
    assert labels_of(array.kind[ORDER], rs.Features(array)) == list(KINDS)
    assert rs.Features(x, ids=array.stimulus).ids == tuple(WORDS)


def test_columns_that_may_all_be_condensed_rdms_are_refused(x):
    pairs = np.arange(66.0) % 7
    with pytest.raises(rs.AmbiguousInput, match="condensed RDM of 12 items"):
        align({"x": rs.Features(pairs), "y": rs.Features(pairs**2)})
    for other in (rs.Features(pairs, ids=range(66)), rs.Features(pairs - 3), rs.Features(np.eye(66, 2))):
        assert len(align({"x": rs.Features(pairs), "y": other})[0][0]) == 66
