"""The unconstrained-feature model with squared loss, whose every minimum is a neural collapse."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import helmert
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator, eigsh

from repscope._base import InputError, Note, positive, whole_number
from repscope._chance.streams import Streams
from repscope._compute import memory
from repscope._show.result import Result, announced
from repscope._show.text import figure
from repscope.geometry._matrices import read_matrix, read_vector


class Point(NamedTuple):
    """A classifier W (classes, dim), features H (dim, n) with one column per sample, and a bias b."""

    W: np.ndarray
    H: np.ndarray
    b: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class CriticalPoint(Result):
    """What kind of point this is: "global minimum", "strict saddle", "not critical" or "undecided"."""

    kind: str
    excess_loss: float
    gradient_norm: float
    least_curvature: float

    def _verdict(self) -> str:
        return (
            f"{self.kind.capitalize()}: the loss is {figure(self.excess_loss)} above the optimum, the "
            f"gradient has norm {figure(self.gradient_norm)}, and the least curvature is "
            f"{figure(self.least_curvature)}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class UnconstrainedFeatures(Result):
    """The loss ‖WH + b1ᵀ − Y‖²/2n + (lw‖W‖² + lh‖H‖² + lb‖b‖²)/2, in which the features H are free.

    Attributes:
        classes, per_class, dim, penalties: As given.
        labels: The class of each column of H: all of class 0, then all of class 1, and so on.
        optimum: The least possible loss, in closed form.
    """

    classes: int
    per_class: int
    dim: int
    penalties: tuple[float, float, float]
    labels: np.ndarray
    optimum: float

    def _verdict(self) -> str:
        return (
            f"{self.classes} classes of {self.per_class} free features in {self.dim} dimensions: the least "
            f"loss is {self.optimum:.9g}."
        )

    def loss(self, W: Any, H: Any, b: Any) -> float:
        """The loss at a classifier W (classes, dim), features H (dim, n) and a bias b (classes,)."""
        return self._loss_and_gradient(self._read(W, H, b))[0]

    def gradient(self, W: Any, H: Any, b: Any) -> Point:
        """The gradient of `loss` with respect to W, H and b, each in the shape of its argument."""
        return self._split(self._loss_and_gradient(self._read(W, H, b))[1])

    def solution(self) -> Point:
        """A global minimum in closed form. Any rotation of the feature space gives another."""
        lw, lh, _ = self.penalties
        _, shrink, bias, mean = _closed_form(self.classes, self.per_class, self.dim, self.penalties)
        strengths = np.append(np.full(self.classes - 1, max(0.0, 1 - shrink)), mean)[: self.dim]
        axes = np.roll(helmert(self.classes, full=True), -1, axis=0)[: self.dim]
        root = np.zeros((self.classes, self.dim))
        root[:, : len(axes)] = axes.T * np.sqrt(strengths)
        balance = (self.per_class * lh / lw) ** 0.25
        return Point(root * balance, root[self.labels].T / balance, np.full(self.classes, bias))

    def saddle(self) -> Point:
        """The critical point with W = H = 0: a strict saddle, unless the penalties make it the optimum."""
        bias = np.full(self.classes, 1 / (self.classes * (1 + self.penalties[2])))
        return Point(np.zeros((self.classes, self.dim)), np.zeros((self.dim, len(self.labels))), bias)

    def fit(self, rng: Any = 0) -> Point:
        """Minimise the loss by L-BFGS from a random start, knowing nothing of the closed form."""
        lw, lh, _ = self.penalties
        # In these units both penalties are equal, which spares the optimiser a narrow valley.
        W, H, b = self.saddle()
        balance = (lh / lw) ** 0.25
        units = _join(Point(W + balance, H + 1 / balance, np.ones_like(b)))

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self._loss_and_gradient(scaled * units)
            return loss, gradient * units

        start = Streams.of(rng).child("start").generator().normal(size=len(units)) / math.sqrt(self.dim)
        options = {"maxiter": 50_000, "maxfun": 100_000, "ftol": 0, "gtol": 1e-13}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
        if found.fun > self.optimum * (1 + 1e-6):
            raise InputError(f"The fit ended {found.fun - self.optimum:.3g} too high. Use solution().")
        return self._split(found.x * units)

    def least_curvature(self, W: Any, H: Any, b: Any) -> float:
        """The least eigenvalue of the loss's Hessian. If negative, there is a direction of descent."""
        flat = self._read(W, H, b)
        at, (lw, lh, lb), n = self._split(flat), self.penalties, len(self.labels)
        residual = self._residual(at) / n

        def bend(direction: np.ndarray) -> np.ndarray:
            step = self._split(direction.ravel())
            change = (step.W @ at.H + at.W @ step.H + step.b[:, None]) / n
            along_w = change @ at.H.T + residual @ step.H.T + lw * step.W
            along_h = at.W.T @ change + step.W.T @ residual + lh * step.H
            return _join(Point(along_w, along_h, change.sum(axis=1) + lb * step.b))

        if len(flat) <= 1500:
            return float(np.linalg.eigvalsh([bend(axis) for axis in np.eye(len(flat))])[0])
        # Lanczos judges convergence relative to the eigenvalue, and at a minimum that is 0: so shift it.
        shifted = LinearOperator((len(flat),) * 2, lambda v: bend(v) + v.ravel(), dtype=np.float64)
        start = np.random.default_rng(0).normal(size=len(flat))
        return float(eigsh(shifted, 1, which="SA", v0=start, ncv=60, tol=1e-10)[0][0] - 1)

    def check(self, W: Any, H: Any, b: Any, tolerance: float = 1e-6) -> CriticalPoint:
        """The strict-saddle check: with no gradient, a point above the optimum must curve downward."""
        tolerance = positive("tolerance", tolerance)
        loss, gradient = self._loss_and_gradient(self._read(W, H, b))
        excess, slope = loss - self.optimum, float(np.linalg.norm(gradient))
        curvature = self.least_curvature(W, H, b)
        if slope > tolerance:
            kind = "not critical"
        elif excess <= tolerance * self.optimum:
            kind = "global minimum"
        else:
            kind = "strict saddle" if curvature < -tolerance else "undecided"
        return CriticalPoint(kind, excess, slope, curvature)

    def _residual(self, at: Point) -> np.ndarray:
        residual = at.W @ at.H + at.b[:, None]
        residual[self.labels, np.arange(len(self.labels))] -= 1
        return residual

    def _loss_and_gradient(self, flat: np.ndarray) -> tuple[float, np.ndarray]:
        at, n = self._split(flat), len(self.labels)
        residual, pulls = self._residual(at), np.repeat(self.penalties, [part.size for part in at]) * flat
        loss = np.vdot(residual, residual) / n + pulls @ flat
        pushes = _join(Point(residual @ at.H.T, at.W.T @ residual, residual.sum(1))) / n
        return float(loss / 2), pushes + pulls

    def _split(self, flat: np.ndarray) -> Point:
        end = self.classes * self.dim
        W, H, b = flat[:end], flat[end : -self.classes], flat[-self.classes :]
        return Point(W.reshape(self.classes, self.dim), H.reshape(self.dim, -1), b)

    def _read(self, W: Any, H: Any, b: Any) -> np.ndarray:
        at = Point(read_matrix(W, "W")[0], read_matrix(H, "H")[0], read_vector(b, "b", self.classes, "class"))
        shapes = (self.classes, self.dim), (self.dim, len(self.labels))
        if (at.W.shape, at.H.shape) != shapes:
            raise InputError(
                f"W has shape {at.W.shape} and H has shape {at.H.shape}, but they must be {shapes[0]} and "
                f"{shapes[1]}. H has one column per sample."
            )
        return _join(at)


def _join(point: Point) -> np.ndarray:
    return np.concatenate([part.ravel() for part in point])


def _closed_form(
    classes: int, per_class: int, dim: int, penalties: tuple[float, float, float]
) -> tuple[float, float, float, float]:
    """The optimum; how far predictions shrink; each bias; the part of the mean that WH carries."""
    lw, lh, lb = penalties
    shrink = classes * math.sqrt(per_class * lw * lh)
    fitted, rank = shrink - shrink**2 / 2 if shrink < 1 else 0.5, min(dim, classes - 1)
    if dim >= classes and shrink < lb / (1 + lb):  # a spare dimension carries the mean for less than b
        rest, bias, mean = fitted - shrink**2 / (2 * lb), shrink / (classes * lb), 1 - shrink - shrink / lb
    else:
        rest, bias, mean = lb / (2 * (1 + lb)), 1 / (classes * (1 + lb)), 0.0
    return (rank * fitted + (classes - 1 - rank) / 2 + rest) / classes, shrink, bias, max(0.0, mean)


def unconstrained_features(
    classes: int, per_class: int, dim: int, penalties: tuple[float, float, float] = (0.005, 0.005, 0.005)
) -> UnconstrainedFeatures:
    """The model of Zhou et al. (2022), with weight decay `penalties` on W, H and b."""
    classes, per_class = whole_number("classes", classes, 2), whole_number("per_class", per_class)
    dim = whole_number("dim", dim)
    if np.shape(penalties) != (3,):
        raise InputError(f"penalties is {penalties!r}, but must be three numbers: for W, for H and for b.")
    lw, lh, lb = penalties
    lb = 0.0 if isinstance(lb, numbers.Real) and lb == 0 else positive("The penalty on b", lb)
    penalties = positive("The penalty on W", lw), positive("The penalty on H", lh), lb
    memory.require(8 * classes * per_class * (classes + 40 * dim), "This model", "Make it smaller.")
    optimum, shrink, _, _ = _closed_form(classes, per_class, dim, penalties)
    notes = []
    if shrink >= 1:
        text = "The penalties are so strong that the optimum is W = H = 0, with no class structure."
        notes.append(Note("optimum-is-zero", text))
    elif dim < classes - 1:
        text = f"{classes} class means cannot form a simplex in {dim} dimensions: NC2 stays above 0."
        notes.append(Note("no-room-for-simplex", text))
    labels = np.repeat(np.arange(classes), per_class)
    model = UnconstrainedFeatures(classes, per_class, dim, penalties, labels, optimum, notes=tuple(notes))
    return announced(model)
