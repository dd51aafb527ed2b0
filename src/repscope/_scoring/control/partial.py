"""Partial correlation of a bilinear metric's matrices, given those of some RDMs or kernels.

The controls are scored as further layers of both sides. Every inner product that the partial correlation
needs, under every permutation, is then in the table.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from repscope._base import InputError
from repscope._compute.moments import Moments
from repscope._data.controls import Control
from repscope._data.layer import Layer
from repscope._scoring.scores import Findings
from repscope._scoring.side import Side, Slot
from repscope._scoring.sweep import Sums
from repscope.metrics._base import Footprint, Metric, Remark, Scorer, Workload, general_engine
from repscope.metrics._engines.bilinear import Bilinear
from repscope.metrics._rsa import RSA

_LEAST_SHARE = 2e-5  # of a matrix's squared norm; of less, float32's rounding would be a large part
_COLLINEAR = 1e-5  # an eigenvalue of the controls' cosines


def has_partial_correlation(metric: Metric, controls: Collection[Control]) -> bool:
    """Whether the controls are all matrices, and the metric is a correlation of such matrices."""
    kinds = {layer.kind for control in controls for layer in control.features.stored.values()}
    is_rho_a = isinstance(metric, RSA) and metric.corr == "rho-a"  # whose residuals are those of Spearman's
    is_cosine = isinstance(general_engine(metric), Bilinear) and metric.bound == 1
    return (is_rho_a or is_cosine) and kinds <= metric.accepts and all(each.is_pairwise for each in controls)


@dataclass(frozen=True, eq=False)
class Cosines(Metric):
    """A bilinear metric before its `finish`."""

    metric: Bilinear
    bound = None

    def __str__(self) -> str:
        return str(self.metric)

    @property
    def _identity(self) -> Hashable:
        return self.metric._identity

    @property
    def _sided(self) -> bool:  # type: ignore[override]
        return self.metric._sided

    def prepare(self, layer: Layer) -> Any:
        return self.metric.prepare(layer)

    def remarks(self, layer: Layer, prepared: Any) -> list[Remark]:
        return self.metric.remarks(layer, prepared)

    def _moments(self, prepared: Any) -> Moments:
        return self.metric._moments(prepared)

    def footprint(self, n: int, width: int) -> Footprint:
        return self.metric.footprint(n, width)

    def scorer(self, xs: Sequence[Any], ys: Sequence[Any], workload: Workload) -> Scorer:
        return self.metric._cosines(xs, ys, workload)


def with_controls(side: Side, controls: Sequence[Layer]) -> Side:
    """The controls follow the side's own layers, at places that no name has."""
    return replace(side, layers=side.layers | dict(enumerate(controls, start=len(side.names))))


def partial_out(sums: Sums, metric: Bilinear, x: Side, y: Side) -> Sums:
    """From the cosines of `with_controls` of x and of y, the partial correlations of their own layers.

    In each draw y's residual is permuted, added to its fit, and regressed on the controls again (Freedman and
    Lane 1983). That fit has an intercept, so an offset that x and y both have counts as chance.
    """
    for slot, reason in sums.findings.undefined.items():
        if slot.side == "x" and slot.place >= len(x.names):
            raise InputError(f"{metric} is undefined for the control: {reason}")
    rows, columns = len(x.layers), len(y.layers)
    values, vectors = np.linalg.eigh(sums.scores[0, rows:, columns:])
    whiten = vectors[:, values > _COLLINEAR] / np.sqrt(values[values > _COLLINEAR])

    # Inner products with the controls, which are now orthonormal. The right side of each is permuted.
    x_control = sums.scores[:, :rows, columns:] @ whiten
    control_y = whiten.T @ sums.scores[:, rows:, :columns]
    control_control = whiten.T @ sums.scores[:, rows:, columns:] @ whiten
    fit_x, fit_y = x_control[0], control_y[0]
    left_x, left_y = 1 - np.sum(fit_x**2, axis=1), 1 - np.sum(fit_y**2, axis=0)

    slopes = fit_y
    if len(sums.scores) > 1:
        slopes = _slopes_beside_intercept(sums.findings, y, whiten, fit_y)
    with_x, with_control = (
        sums.scores[:, :rows, :columns] - x_control @ slopes,
        control_y - control_control @ slopes,
    )
    # What each draw changes in y's inner products with x, and with the controls.
    moved_x, moved_control = with_x - with_x[0], with_control - with_control[0]
    products = sums.scores[0, :rows, :columns] + moved_x - fit_x @ (fit_y + moved_control)
    left_again = left_y + np.sum(moved_control * (2 * (slopes - fit_y) - moved_control), axis=1)
    norms = np.sqrt(
        left_x.clip(min=_LEAST_SHARE)[:, None] * left_again.clip(min=_LEAST_SHARE / 2)[:, None, :]
    )
    cosines = products / norms
    rounding = (sums.tolerance[:rows, :columns] + 2 * sums.tolerance[rows:, columns:].max()) / norms[0]
    cosines = np.where(cosines >= 1 - rounding, 1, cosines.clip(min=-1))
    tolerance = metric.finish(cosines[0] + rounding) - metric.finish(cosines[0])
    return Sums(metric.finish(cosines), tolerance, _own_findings(sums.findings, x, y, left_x, left_y))


def _slopes_beside_intercept(findings: Findings, y: Side, whiten: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """Of y's layers on the orthonormal controls, once all have lost their means on and off the diagonal."""

    def means(places: Iterable[int]) -> np.ndarray:
        found = [findings.moments.get(Slot("y", place)) for place in places]
        return np.array([np.zeros(2) if each is None else each.mean for each in found])

    of_controls = whiten.T @ means(range(len(y.names), len(y.names) + len(whiten)))
    values, vectors = np.linalg.eigh(np.eye(len(of_controls)) - of_controls @ of_controls.T)
    inverse = vectors / np.where(values > _COLLINEAR, values, np.inf) @ vectors.T
    return inverse @ (fit - of_controls @ means(y.layers).T)


def _own_findings(findings: Findings, x: Side, y: Side, left_x: np.ndarray, left_y: np.ndarray) -> Findings:
    undefined, own = {}, set()
    for role, side, shares in (("x", x, left_x), ("y", y, left_y)):
        for place, share in zip(side.layers, shares, strict=True):
            slot = Slot(role, place)
            own.add(slot)
            if slot in findings.undefined:
                undefined[slot] = findings.undefined[slot]
            elif share < _LEAST_SHARE:
                undefined[slot] = "the control explains it wholly, so nothing is left to compare."
    return Findings(undefined, {key: amount for key, amount in findings.remarks.items() if key.slot in own})
