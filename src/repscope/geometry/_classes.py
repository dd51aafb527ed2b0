"""Class labels, and the class means of a layer under many labellings at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from repscope._base import InputError, listing
from repscope._compute.columns import as_floats
from repscope._compute.jit import kernel
from repscope._compute.pool import spans
from repscope._data import Features, label_codes
from repscope.geometry._cloud import BLOCK, Cloud


@dataclass(frozen=True, eq=False)
class Classes:
    """A code for each row. Codes follow the sorted labels, as the rows of a classifier do."""

    codes: np.ndarray
    names: tuple[Any, ...]
    counts: np.ndarray

    @classmethod
    def read(cls, labels: Any, features: Features, least: int = 2) -> "Classes":
        codes, names = label_codes(labels, "labels", features)
        try:
            order = sorted(range(len(names)), key=names.__getitem__)
        except TypeError:  # labels of several types
            order = sorted(range(len(names)), key=lambda code: str(names[code]))
        return cls.of(np.argsort(order)[codes], tuple(names[code] for code in order), "labels", least)

    @classmethod
    def of(cls, codes: np.ndarray, names: tuple[Any, ...], what: str, least: int = 2) -> "Classes":
        if len(names) < 2:
            raise InputError(f"{what} has only the class {listing(names)}, but at least 2 are needed.")
        counts = np.bincount(codes, minlength=len(names))
        if rare := [name for name, count in zip(names, counts, strict=True) if count < least]:
            raise InputError(
                f"{what} has {len(rare):,} of {len(names):,} classes with fewer than {least} rows: "
                f"{listing(rare, 4)}. Labels must be classes, not ids or measurements; drop or merge rare "
                "ones."
            )
        return cls(codes, names, counts)

    @property
    def balanced(self) -> bool:
        return bool(self.counts.min() == self.counts.max())


@kernel
def _add_rows(
    x: np.ndarray, unit: float, mean: np.ndarray, labellings: np.ndarray, start: int, sums: np.ndarray
) -> None:
    row = np.empty(x.shape[1])
    for i in range(x.shape[0]):
        source = x[i]
        for j in range(len(row)):
            row[j] = np.float64(source[j]) * unit - mean[j]
        for draw in range(len(labellings)):
            target = sums[draw, labellings[draw, start + i]]
            for j in range(len(row)):
                target[j] += row[j]


def class_means(layer: Cloud, labellings: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The (labellings, classes, d) means of the centred rows. Every labelling has these `counts`."""
    sums, codes = (
        np.zeros((len(labellings), len(counts), layer.d)),
        np.ascontiguousarray(labellings, np.int64),
    )
    for rows in spans(layer.n, BLOCK // layer.d):
        _add_rows(
            as_floats(layer.values[rows]), layer.columns.unit, layer.columns.mean, codes, rows.start, sums
        )
    sums *= (layer.scale / counts)[:, None]
    return sums
