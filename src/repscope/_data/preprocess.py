"""Rescalings that users ask for by name. Each is applied to a layer when that layer is read."""

from functools import partial

import numpy as np

from repscope._base import Fix, InputError, one_of
from repscope._compute.columns import column_stats
from repscope._compute.pool import parallel_map, spans
from repscope._data.arrays import Stored
from repscope._data.checks import constant_columns, is_constant
from repscope._data.features import Features, with_layers
from repscope._data.scaling import unit_columns, unit_rows

NAMES = ("platonic", "unit", "zscore")


def preprocess(features: Features, name: str | None, side: str = "x") -> Features:
    """`features` with the named preprocessing. A constant or non-finite layer stays so."""
    if name is None:
        return features
    one_of("preprocess", name, NAMES)
    for layer_name, layer in features.stored.items():
        if layer.kind != "features":
            raise InputError(
                f"{Fix(preprocess=name)} needs features, but {side}, layer {layer_name!r} is a precomputed "
                f"{layer.kind} matrix. Leave it out."
            )
    limit = _clamp_level(features, side) if name == "platonic" else None
    layers = {
        layer_name: Stored(layer.shape, "float64", partial(_apply, layer, name, limit))
        for layer_name, layer in features.stored.items()
    }
    return with_layers(features, layers)


def _apply(layer: Stored, name: str, limit: float | None) -> np.ndarray:
    values = np.array(layer.read(), dtype=np.float64, order="C")
    columns = column_stats(values)
    if not np.isfinite(columns.scatter).all():
        return values  # refused by the checks, which name the place
    if is_constant(columns, layer.rounding):
        return np.zeros_like(values)  # rescaling would blow its rounding up into a signal
    if name == "zscore":
        return _zscores(values, varies=~constant_columns(columns, layer.rounding))
    if limit is not None:
        np.clip(values, -limit, limit, out=values)
    return unit_rows(values)


def _zscores(values: np.ndarray, varies: np.ndarray) -> np.ndarray:
    """In place. Constant columns become 0."""
    values[0, ~varies], values[1:, ~varies] = 1, 0  # anything that varies, so that nothing is divided by 0
    values = unit_columns(values)
    values *= np.sqrt(len(values)) * varies
    return values


def _clamp_level(features: Features, side: str) -> float:
    """The mean over rows of the 0.95 quantile of a row's magnitudes in all layers (Huh et al. 2024)."""
    layers = {name: layer.read() for name, layer in features.stored.items()}

    def quantiles(rows: slice) -> np.ndarray:
        sizes = np.abs(np.concatenate([values[rows] for values in layers.values()], axis=1, dtype=np.float64))
        np.nan_to_num(sizes, copy=False, posinf=0)  # refused by the checks, which name the place
        return np.quantile(sizes, 0.95, axis=1, overwrite_input=True)

    width = sum(values.shape[1] for values in layers.values())
    level = float(np.concatenate(parallel_map(quantiles, spans(features.n, 2**20 // width))).mean())
    if level == 0:
        raise InputError(
            f"{Fix(preprocess='platonic')} would clamp all of {side} to 0, since over 95% of each row is 0. "
            f"Use {Fix(preprocess='unit')}."
        )
    return level
