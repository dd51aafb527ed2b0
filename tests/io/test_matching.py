import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import repscope as rs
from repscope._data import align, label_codes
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
