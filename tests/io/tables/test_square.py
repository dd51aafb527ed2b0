"""RDMs in tables: triangles with empty edges, and condensed ones with labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

import repscope as rs


def triangle(n, lower, diagonal=False):
    full = squareform(pdist(np.random.default_rng(0).normal(size=(n, 3))))
    kept, names = np.tri(n, k=0 if diagonal else -1, dtype=bool), [f"{row}.jpg" for row in range(n)]
    return full, pd.DataFrame(np.where(kept if lower else kept.T, full, np.nan), names, names)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    ("name", "n", "diagonal"), [("a.csv", 6, False), ("a.xlsx", 6, False), ("a.csv", 160, True)]
)
def test_a_triangle_keeps_its_empty_row_and_column(tmp_path, lower, index, header, name, n, diagonal):
    full, frame = triangle(n, lower, diagonal)
    (frame.to_csv if name == "a.csv" else frame.to_excel)(tmp_path / name, index=index, header=header)
    features = rs.load(tmp_path / name, rdm=True)
    assert_allclose(features["layer0"].matrix, full)
    assert features.ids == (tuple(frame.index) if index or header else None)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("form", ["parquet", "feather"])
def test_a_column_with_no_value_is_not_text(tmp_path, lower, form):
    full, frame = triangle(6, lower)
    getattr(frame, f"to_{form}")(tmp_path / f"a.{form}")
    assert_allclose(rs.load(tmp_path / f"a.{form}", rdm=True)["layer0"].matrix, full)


def test_a_triangle_whose_empty_cells_are_uneven_loses_no_item(tmp_path):
    text = triangle(6, lower=False)[1].to_csv(header=False)
    (tmp_path / "a.csv").write_text(text + ",,,,,,\n")
    with pytest.raises(rs.InputError, match="an RDM is square"):
        rs.load(tmp_path / "a.csv", rdm=True)


def test_the_labels_of_condensed_rdms_name_layers_or_pairs_and_never_items(tmp_path, x):
    frame = pd.DataFrame([pdist(x), 2 * pdist(x)], ["v1", "it"]).add_prefix("pair")
    for table, axis, name in [(frame, 0, "it"), (frame.T, 1, "layer1"), (frame.T[["it"]], None, "layer0")]:
        table.to_csv(tmp_path / "a.csv")
        features = rs.load(tmp_path / "a.csv", rdm=True, layer_axis=axis)
        assert_allclose(features[name].matrix, squareform(2 * pdist(x)))
        assert features.ids is None
