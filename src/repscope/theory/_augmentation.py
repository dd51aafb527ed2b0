"""The augmentation graph of HaoChen et al. (2021), and the features that contrastive learning finds."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import InputError, Note, Undefined, warn, whole_number
from repscope._compute import memory
from repscope._data import Features, label_codes
from repscope._show.notebook import frame
from repscope._show.result import Drawn, Result, announced
from repscope._show.text import figure
from repscope.geometry._matrices import largest_sine, near_one, read_matrix, read_vector

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout

TIE = 1e-12  # eigenvalues lie in [0, 1], so one absolute tolerance serves


@dataclass(frozen=True, eq=False, repr=False)
class GraphProbe(Result):
    """A least-squares probe on the optimal features: `error <= squared_loss <= bound`.

    `crossing` is the chance that two views of one point have different labels, and `chance` is the
    error of always naming the commonest class. The loss is on the scale of ±1 labels.
    """

    error: float
    squared_loss: float
    bound: float
    crossing: float
    chance: float

    def _verdict(self) -> str:
        return (
            f"The probe errs on {self.error:.1%} of views, against {self.chance:.1%} by guessing. Its "
            f"squared loss is {figure(self.squared_loss)}, and the bound is {figure(self.bound)}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Shortfall(Result):
    """How far features are from the optimum in as many dimensions.

    Attributes:
        loss, optimum, excess: Their loss, the least possible, and the difference.
        rescaled_excess: The excess once the features are multiplied by the best single number.
        baseline_excess: The excess of the best constant features, which ignore the input.
        sin_theta: The sine of the largest angle from the optimal span to theirs. At 0, every linear
            probe does as well on them as on the optimum. NaN if that span is not unique.
    """

    loss: float
    optimum: float
    excess: float
    rescaled_excess: float
    baseline_excess: float
    sin_theta: float

    def _verdict(self) -> str:
        return (
            f"The loss is {figure(self.excess)} above the optimum ({figure(self.rescaled_excess)} at the "
            f"best scale; constant features are {figure(self.baseline_excess)} above). The span is off by "
            f"sin θ = {figure(self.sin_theta)}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class AugmentationGraph(Drawn, Result):
    """Views, joined by the chance that both come from the same natural point.

    The panels of `plot()` are the weights as a "table", and the "spectrum".

    Attributes:
        degrees: The chance of each view.
        eigenvalues: Those of the normalised adjacency, from 1 down; one per view that can occur.
    """

    degrees: np.ndarray
    eigenvalues: np.ndarray
    _factor: np.ndarray  # its Gram matrix is the graph's weights
    _vectors: np.ndarray

    def _verdict(self) -> str:
        leading = ", ".join(figure(value) for value in self.eigenvalues[:6])
        more = ", …" if len(self.eigenvalues) > 6 else ""
        return f"A graph on {len(self.eigenvalues):,} views, with eigenvalues {leading}{more}."

    @property
    def weights(self) -> np.ndarray:
        """The chance of each ordered pair of views of one point. They sum to 1."""
        return self._factor.T @ self._factor

    def optimum(self, k: int) -> float:
        """The least spectral contrastive loss of features in k dimensions."""
        return float(-np.sum(self.eigenvalues[: whole_number("k", k)] ** 2))

    def features(self, k: int) -> np.ndarray:
        """(views, k) features that reach the optimum. A view that never occurs gets zeros."""
        warn(self._ties(whole_number("k", k)))
        vectors, seen = self._vectors[:, :k], self.degrees > 0
        features = np.zeros((len(self.degrees), k))
        scaled = vectors[seen] * np.sqrt(self.eigenvalues[: vectors.shape[1]] / self.degrees[seen, None])
        features[seen, : vectors.shape[1]] = scaled
        return features

    def loss(self, f: Any) -> float:
        """−2 E[f(x)·f(x⁺)] + E[(f(x)·f(x⁻))²], for features with one row per view."""
        attraction, repulsion = self._terms(self._read(f))
        return repulsion - 2 * attraction

    def shortfall(self, f: Any) -> Shortfall:
        """How far features, with one row per view, are from the optimum."""
        features = self._read(f)
        k = features.shape[1]
        loss, optimum = self.loss(features), self.optimum(k)
        # The best scale and the span do not depend on units, so take them where no square underflows.
        attraction, repulsion = self._terms(near_one(features))
        weighted = near_one(np.sqrt(self.degrees)[:, None] * features, axis=0)
        span, spread, _ = np.linalg.svd(weighted, full_matrices=False)
        turn, ties = largest_sine(span[:, spread > TIE * spread[0]], self._vectors[:, :k]), self._ties(k)
        result = Shortfall(
            loss=loss,
            optimum=optimum,
            excess=max(0.0, loss - optimum),
            rescaled_excess=max(0.0, -(attraction**2 / repulsion if repulsion else 0.0) - optimum),
            baseline_excess=max(0.0, -1 - optimum),
            sin_theta=math.nan if ties else turn,
            notes=tuple(Undefined("sin_theta", tie) for tie in ties),
        )
        return announced(result)

    def probe_bound(self, labels: Any, k: int) -> float:
        """A bound on the error of a linear probe on `features(k)`, given one class per view.

        It is 2φ/(1 − λₖ₊₁), where φ is the chance that two views of one point differ in class.
        """
        return self.probe(labels, k).bound

    def probe(self, labels: Any, k: int) -> GraphProbe:
        """Fit that probe by least squares, with views weighted by their chance, and set it by the bound."""
        k, root = whole_number("k", k), np.sqrt(self.degrees)[:, None]
        codes, names = label_codes(labels, "labels", Features(root))
        if len(names) < 2:
            raise InputError(f"labels has only the class {names[0]!r}, but at least 2 are needed.")
        onehot, vectors = np.eye(len(names))[codes], self._vectors[:, :k]
        fitted, within = vectors @ (vectors.T @ (root * onehot)), self._factor @ onehot
        crossing = float(np.sum(within * (within.sum(axis=1, keepdims=True) - within)))
        room = 1 - (self.eigenvalues[k] if k < len(self.eigenvalues) else 0.0)
        bound, notes = float(2 * crossing / room) if room > TIE else math.inf, self._ties(k)
        if bound >= 1:
            text = f"The probe bound is {figure(bound)}, which rules nothing out. A larger k lowers it."
            notes += (Note("vacuous-bound", text),)
        result = GraphProbe(
            error=float(self.degrees @ (fitted.argmax(axis=1) != codes)),
            squared_loss=float(2 * np.sum((root * onehot - fitted) ** 2)),
            bound=bound,
            crossing=crossing,
            chance=float(1 - (self.degrees @ onehot).max()),
            notes=notes,
        )
        return announced(result)

    def to_frame(self) -> "DataFrame":
        """One row per eigenvalue, with the least loss of features in that many dimensions."""
        columns = {"rank": np.arange(1, len(self.eigenvalues) + 1), "eigenvalue": self.eigenvalues}
        return frame(columns | {"optimum": -np.cumsum(self.eigenvalues**2)})

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.theory._figures import graph_layout

        return graph_layout(lambda: self.weights, self.eigenvalues)

    def _ties(self, k: int) -> tuple[Note, ...]:
        if k >= self._vectors.shape[1] or self.eigenvalues[k - 1] - self.eigenvalues[k] > TIE:
            return ()
        text = f"Eigenvalues {k} and {k + 1} are equal, so the optimal span for k={k} is not unique."
        return (Note("span-not-unique", text, k=k),)

    def _terms(self, features: np.ndarray) -> tuple[float, float]:
        second_moment = features.T @ (self.degrees[:, None] * features)
        return float(np.sum((self._factor @ features) ** 2)), float(np.sum(second_moment**2))

    def _read(self, f: Any) -> np.ndarray:
        features, _ = read_matrix(f, "f")
        if len(features) != len(self.degrees):
            raise InputError(
                f"f has shape {features.shape}, but needs {len(self.degrees):,} rows: one per column of T."
            )
        return features


def augmentation_graph(T: Any, p: Any = None) -> AugmentationGraph:
    """The graph of an augmentation.

    Args:
        T: `T[a, x]` is the chance that natural point a is augmented into view x.
        p: The chance of each natural point; equal by default.
    """
    table, rounding = read_matrix(T, "T")
    memory.require(48 * table.size, "The graph's spectrum", "Use fewer points or views.")
    mass = np.full(len(table), 1 / len(table)) if p is None else read_vector(p, "p", len(table), "row of T")
    table, mass = _chances(table, "Row {} of T", rounding), _chances(mass[None], "p", rounding)[0]
    degrees, factor = mass @ table, np.sqrt(mass)[:, None] * table
    seen = degrees > 0
    _, values, right = np.linalg.svd(factor[:, seen] / np.sqrt(degrees[seen]), full_matrices=False)
    rank = int(np.sum(values**2 > 2.0**-50))
    eigenvalues, vectors = np.zeros(seen.sum()), np.zeros((len(degrees), rank))
    eigenvalues[:rank], vectors[seen] = np.minimum(1, values[:rank] ** 2), right[:rank].T
    unseen = f"{np.sum(~seen):,} of the {len(seen):,} views never occur, and count for nothing."
    notes = () if seen.all() else (Note("views-never-occur", unseen),)
    return announced(AugmentationGraph(degrees, eigenvalues, factor, vectors, notes=notes))


def _chances(rows: np.ndarray, what: str, rounding: float) -> np.ndarray:
    totals = rows.sum(axis=1)
    bad = np.flatnonzero((rows.min(axis=1) < 0) | (np.abs(totals - 1) > max(1e-6, rounding)))
    if len(bad):
        raise InputError(
            f"{what.format(bad[0])} sums to {totals[bad[0]]:.6g} and its least entry is "
            f"{rows[bad[0]].min():.6g}, but it must hold chances: none negative, and summing to 1."
        )
    return rows / totals[:, None]
