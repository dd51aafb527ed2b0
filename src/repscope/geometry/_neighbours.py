"""What the intrinsic dimension asks of a layer, whether it is given as features or as distances."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from repscope._base import UndefinedError
from repscope._compute.pool import spans
from repscope._compute.search import nearest, search_distances
from repscope.geometry._cloud import BLOCK, Cloud
from repscope.geometry._pairs import Pairs
from repscope.geometry._singular import singular_values

# Values are often computed in float32 and then stored wider. These allow for that, relative to a length.
COMPUTED = 1e-5
COMPUTED_FROM_PRODUCTS = 1e-3  # a distance from inner products has half their digits


@dataclass(frozen=True, eq=False)
class AmongFeatures:
    layer: Cloud

    def key(self, row: int) -> Hashable:
        """The same only for equal rows."""
        # Adding 0 turns -0.0 into 0.0, which is the same point in other bytes.
        return blake2b((self.layer.values[row] + 0).tobytes(), digest_size=16).digest()

    def nearest(self, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The places among `rows` of each one's k nearest, and their distances."""
        return nearest(self._values(rows), k)

    def rounding(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How far apart rounding alone could have put each row and its other."""
        layer, lengths = self.layer, np.empty(len(rows))
        for part in spans(len(rows), BLOCK // layer.d):
            own = layer.values[rows[part]].astype(np.float64)
            own[own == layer.values[others[part]]] = 0  # a column in which they agree adds nothing
            lengths[part] = np.linalg.norm(own * layer.columns.unit, axis=1)
        radius = math.sqrt(layer.columns.scatter.sum() / layer.n)
        return np.maximum(layer.rounding * lengths, COMPUTED * radius) / layer.columns.unit

    def singular_values(self, rows: np.ndarray) -> np.ndarray | None:
        """Those of the centred rows, up to a factor; None if no points have these distances."""
        return singular_values(self.layer.of(self._values(rows))).centred

    def _values(self, rows: np.ndarray) -> np.ndarray:
        return self.layer.values if len(rows) == self.layer.n else self.layer.values[rows]


@dataclass(frozen=True, eq=False)
class AmongPairs:
    layer: Pairs

    def key(self, row: int) -> Hashable:
        return int(np.argmax(self.layer.distances[row] == 0))

    def nearest(self, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        distances = self.layer.distances[np.ix_(rows, rows)]
        places = search_distances(distances, k, seed=0).indices
        return places, np.take_along_axis(distances, places, axis=1)

    def rounding(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        if self.layer.kind == "kernel":
            return COMPUTED_FROM_PRODUCTS * np.sqrt(self.layer.matrix.diagonal()[rows].clip(min=0))
        radius = np.linalg.norm(self.layer.distances) / self.layer.n / math.sqrt(2)
        return np.full(len(rows), COMPUTED * radius)

    def singular_values(self, rows: np.ndarray) -> np.ndarray | None:
        try:
            return np.linalg.norm(self.layer.among(rows).points(), axis=0)[::-1]
        except UndefinedError:
            return None


Among = AmongFeatures | AmongPairs
