"""Carry x into the space of y."""

from typing import Any

import numpy as np

from repscope._base import InputError, Note, Withheld, one_of
from repscope._base.progress import step
from repscope._compute.blas import serial_blas
from repscope._compute.run import running
from repscope._questions.alignment.mapping import AffineMap
from repscope._questions.alignment.result import Alignment
from repscope._questions.alignment.retrieval import retrieved
from repscope._questions.common import columns
from repscope._questions.common.held_out import divided, division_in_words, slowness
from repscope._questions.common.names import names_of
from repscope._questions.common.ridge import PrincipalAxes
from repscope._scoring import diagnosis, prepare
from repscope._show.result import announced

METHODS = ("ridge", "orthogonal")
_HELD_SHARE = 0.25
_BYTES_PER_VALUE = 40  # the centred layer, the rows to fit, its axes and its residuals


def align(
    x: Any, y: Any, method: str = "ridge", *, layers: str | tuple[str, str] | None = None, **options: Any
) -> Alignment:
    """Fit a map from x to y, which can be saved and applied to new rows.

    The map is scored on a quarter of the items after a fit to the others, and then fitted to all.

    Args:
        x, y: Features of the same items, as in `compare`. Their widths may differ.
        method: "ridge", with a penalty chosen by leaving rows out; or "orthogonal", with one scale.
        layers: The layer to use of models that have several, or one for x and one for y.
        options: `alpha`, `groups`, `shuffle`, `rng`, `workers`, `memory` and `progress`, as in `compare`.
    """
    one_of("method", method, METHODS)
    settings = columns.options_of("align", options)
    if settings.chance.shuffle is not None:
        one_of("The shuffle of align", settings.chance.shuffle, ["free", "between", "both", "shift"])
    given = columns.chosen_layers(x, y, layers)
    columns.refuse_several_layers(given)
    with settings.run.started("Aligning"), serial_blas():
        sides = prepare(given, [], settings, null=False, held_out=True)
        fit, test = divided(sides, _HELD_SHARE)
        source, target = sides["x"].last, sides["y"].last
        needed = _BYTES_PER_VALUE * sides.n * (source.width + target.width)
        running().require(needed, "Fitting the map", "rows or columns")
        a, b, streams = source.centred(), target.centred(), sides.design.streams.child("alignment")

        def fitted(rows: np.ndarray, clusters: np.ndarray) -> np.ndarray:
            inputs, targets = (each[rows] - each[rows].mean(axis=0) for each in (a, b))
            if not (np.ptp(inputs, axis=0).any() and np.ptp(targets, axis=0).any()):
                raise InputError("A side is constant on the rows to fit. Use more rows on which it varies.")
            if method == "orthogonal":
                return _scaled_rotation(inputs, targets)
            axes = PrincipalAxes.of(inputs)
            return axes.weights(targets, axes.best_penalty(targets, clusters, streams.generator()))

        with step(0.5):
            guess = b[fit.rows].mean(axis=0)
            predicted = (a[test.rows] - a[fit.rows].mean(axis=0)) @ fitted(fit.rows, fit.clusters)
            true = b[test.rows] - guess
            found = retrieved(
                predicted + guess + target.columns.mean, target.source()[test.rows], streams.generator()
            )
        weights = fitted(np.arange(sides.n), sides.design.units()) * source.unit / target.unit

        notes: list[Note] = [*sides.notes]
        pvalue = test.pvalue(
            np.sum((predicted - predicted.mean(axis=0)) * (true - true.mean(axis=0)), axis=1)
        )
        if cause := slowness(sides):
            pvalue = np.nan
            notes.append(Withheld("pvalue", cause))
        if pvalue <= settings.chance.alpha:
            notes += diagnosis.on_agreement(sides, [(source, target)])
    result = Alignment(
        metric=f"{method} regression",
        n=sides.n,
        layers=(sides["x"].names[0], sides["y"].names[0]),
        **found._asdict(),
        r2=float(1 - np.sum((true - predicted) ** 2) / np.sum(true**2)) if true.any() else np.nan,
        pvalue=pvalue,
        notes=tuple(notes),
        settings=columns.settings_in(sides, design=division_in_words(sides, test), method=method),
        _map=AffineMap(source.columns.mean / source.unit, weights, target.columns.mean / target.unit),
        _names=names_of(sides),
    )
    return announced(result)


def _scaled_rotation(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Procrustes' solution, at the scale of least squares. Between unequal widths it embeds or projects."""
    left, sizes, right = np.linalg.svd(inputs.T @ targets, full_matrices=False)
    return left @ right * (sizes.sum() / np.sum((inputs @ left) ** 2))
