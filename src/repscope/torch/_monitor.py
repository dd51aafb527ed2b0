"""A model's layers on one fixed batch, measured as it trains."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from repscope._base import InputError, warn
from repscope._base.optional import require
from repscope._compute.pool import parallel_map
from repscope._extract.settings import Settings
from repscope._show.result import Drawn
from repscope.geometry._vitals import Labelling, vitals
from repscope.torch._cka import cka
from repscope.torch._tensors import require_torch

if TYPE_CHECKING:
    from pandas import DataFrame

    from repscope._show.figures.panels import Layout


class Monitor(Drawn):
    """Measures a model's layers on one fixed batch, each time that you call `step`.

    It runs the model in eval mode, and leaves its mode, gradients, buffers and hooks as they were, and the
    random state of torch, NumPy and Python too. Of the features it keeps those of the first and the latest
    step. `plot()` has a panel for each reading, with its baseline where it has one.

    Args:
        model: Any `torch.nn.Module`. Of a compiled or parallel one, the module within is watched.
        inputs: The items, as `rs.extract` takes them. They are read and copied once, now.
        layers: As in `rs.extract`: by default the hidden states of a transformer, or a module's children.
        labels: One class per item, to measure neural collapse. A class with a single item is left out.
        pool, skip_first, channel_axes, batch_size, processor: As in `rs.extract`.

    Attributes:
        layers: The names of the layers that are watched.
        notes: What was found when they were chosen.
    """

    def __init__(
        self,
        model: Any,
        inputs: Any,
        layers: str | int | Sequence[str | int] | None = None,
        labels: Any = None,
        *,
        pool: str | None = None,
        skip_first: bool | None = None,
        channel_axes: int | Sequence[int] | Mapping[str, int | Sequence[int]] | None = None,
        batch_size: int | None = None,
        processor: Any = None,
    ) -> None:
        require_torch()
        from repscope._extract.fixed import FixedBatch

        settings = Settings(layers, pool, skip_first, channel_axes, batch_size, progress=False)
        self._batch = FixedBatch(model, inputs, settings, processor)
        self._labelling = None if labels is None else Labelling.read(labels, self._batch.n)
        self.layers = tuple(reading.name for reading in self._batch.plan.readings)
        self.notes = (*self._batch.notes, *(self._labelling.notes if self._labelling else ()))
        self._first: dict[str, np.ndarray | None] = {}  # None for a layer that has no CKA
        self._previous: dict[str, np.ndarray | None] = {}
        self._rows: list[dict[str, Any]] = []
        warn(self.notes)

    def step(self, step: float | None = None) -> dict[str, float]:
        """Measure the model as it is now. No state of a layer is an error: what has no value is NaN.

        Args:
            step: Where this is in the table and the plot. By default the number of earlier calls.

        Returns:
            For each layer, these readings, under keys such as "block1/participation_ratio":

            - `participation_ratio`, `rankme` and `relative_radius`, as in `geometry.Spectrum`. A layer that
              has collapsed to a point has a ratio and a radius of 0.
            - `scale`, the root mean square of its values, after any pooling.
            - `dead_units`, the share of its columns that are the same for every item.
            - `non_finite`, the share of its values that are NaN or infinite. With any, the rest is NaN.
            - `cka_first` and `cka_previous`, its unbiased CKA with itself at those steps; NaN if it was a
              point then.
            - With labels `nc1`, `nc2` and `cdnv`, as in `geometry.Collapse`.
        """
        if step is None:
            step = len(self._rows) // len(self.layers)
        step = step.item() if hasattr(step, "item") else step
        if not isinstance(step, numbers.Real) or not math.isfinite(step):
            raise InputError(f"step is {step!r}, but must be a number, such as that of the updates so far.")
        features = self._batch.read()
        measured = parallel_map(lambda name: vitals(features[name], self._labelling), self.layers)
        now = {
            name: features[name] if layer.varies else None
            for name, layer in zip(self.layers, measured, strict=True)
        }
        self._first = self._first or now
        logged: dict[str, float] = {}
        for name, layer in zip(self.layers, measured, strict=True):
            readings = layer.readings | {
                "cka_first": _agreement(now[name], self._first[name]),
                "cka_previous": _agreement(now[name], self._previous.get(name)),
            }
            self._rows.append({"step": step, "layer": name, **readings, **layer.baselines})
            logged |= {f"{name}/{key}": value for key, value in readings.items()}
        self._previous = now
        return logged

    def attach(self, trainer: Any) -> Any:
        """Add a callback to a transformers `Trainer`, and return it.

        It takes a step when training begins, whenever the loss is logged, and after the last update. The
        readings join the Trainer's logs, and so reach whatever it reports to.
        """
        transformers = require("transformers", purpose="Monitor.attach")
        if not isinstance(trainer, transformers.Trainer):
            raise InputError(
                f"trainer is a {type(trainer).__name__}, but must be a transformers Trainer. In any other "
                "loop, call step()."
            )
        if trainer.model_init is not None or not self._batch.is_within(trainer.model):
            raise InputError(
                "The trainer trains another model than the one that is watched, or makes one with "
                "model_init. Give the same model to both."
            )
        from repscope.torch._trainer import MonitorCallback

        callback = MonitorCallback(self.step)
        trainer.callback_handler.callbacks.insert(0, callback)  # the loggers must come after it
        return callback

    def to_frame(self) -> "DataFrame":
        """One row for each step and layer. Columns that end in `_chance` are the baselines.

        Those of the ranks are for white noise of the same shape, and those of collapse for shuffled labels.
        """
        import pandas as pd

        return pd.DataFrame(self._rows, columns=None if self._rows else ["step", "layer"])

    def _layout(self, names: tuple[str, ...]) -> "Layout":
        from repscope.torch._figure import monitor_layout

        if not self._rows:
            raise InputError("The monitor has no readings to draw. Call step() first.")
        return monitor_layout(self.to_frame())


def _agreement(now: np.ndarray | None, then: np.ndarray | None) -> float:
    import torch

    if now is None or then is None:
        return math.nan
    # As a loss, CKA is exactly 0 where it is undefined.
    return float(cka(torch.from_numpy(now), torch.from_numpy(then), unbiased=True)) or math.nan
