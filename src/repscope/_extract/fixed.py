"""One batch of inputs, read again and again from a model that is being trained."""

import math
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from repscope._base import InputError
from repscope._data.checks import refuse_few_rows
from repscope._extract.inputs import Entry, Feeder, in_batches
from repscope._extract.inputs.items import as_list
from repscope._extract.layers.plan import ReadingPlan, Rows, make_plan, refuse_other_widths, rehearse
from repscope._extract.layers.probes import forgetting
from repscope._extract.pairing import set_up
from repscope._extract.settings import Settings
from repscope._extract.tensors.feeder import count_items
from repscope._extract.wrappers import is_a, unwrapping

# A pass through one of these would compile again, or change what the processes send each other next.
_PASSED_BY = ("OptimizedModule", "DataParallel", "DistributedDataParallel")
_SMALL_ITEM, _SMALL_PASS = 2**13, 2**19  # values in any input or layer
_MOST_ITEMS = 256  # in a pass, since the layers that are not watched may be larger


class FixedBatch:
    """The plan of a model's layers, and its passes. Neither making nor reading it leaves a trace."""

    def __init__(self, model: Any, inputs: Any, settings: Settings, processor: Any) -> None:
        self.model = _trained_module(model)
        with _without_trace(self.model):
            inputs = as_list(inputs)
            refuse_few_rows(count_items(inputs))
            network, feeder = set_up(self.model, inputs, settings, None, processor, Path(), None)
            with network.evaluating():
                self.plan = make_plan(network, feeder, settings, feeder.items_at_once(settings.batch_size))
                size = feeder.items_at_once(settings.batch_size or _size_if_small(self.plan, feeder))
                sample, size = rehearse(self.plan, feeder, size, may_be_random=True)
                self.feeds = [feed.changed(_copied) for feed in feeder.feeds(in_batches(feeder.order, size))]
                for feed in self.feeds:
                    refuse_other_widths(self.plan.read(feed.changed(_copied)), feed.rows[0], sample, feeder)
        self.notes = (*network.notes, *feeder.notes, *self.plan.notes)
        places = feeder.destinations([row for feed in self.feeds for row in feed.rows])
        sources = {row: source for source, rows in enumerate(places) for row in rows}
        self.n = len(sources)
        self._sources = np.array([sources[row] for row in range(self.n)])  # the vector that each row gets

    def is_within(self, model: Any) -> bool:
        return self.model in model.modules()

    def read(self) -> Rows:
        """Each layer as it is now, with one row per item."""
        self.plan.network.locate()  # a trainer may have moved it
        with _without_trace(self.model), self.plan.network.evaluating():
            # The inputs are copied, since a model may work on them in place.
            parts = [self.plan.read(feed.changed(_copied)) for feed in self.feeds]
        return {name: np.concatenate([part[name] for part in parts])[self._sources] for name in parts[0]}


def _trained_module(model: Any) -> Any:
    if not isinstance(model, torch.nn.Module):
        raise InputError(f"model is a {type(model).__name__}, but must be the torch module that you train.")
    if any(map(torch.nn.parameter.is_lazy, [*model.parameters(), *model.buffers()])):
        raise InputError("The model has lazy weights, which its first pass will draw. Run one pass first.")
    return next(module for module in unwrapping(model) if not is_a(module, *_PASSED_BY))


def _size_if_small(plan: ReadingPlan, feeder: Feeder) -> int | None:
    """A larger batch for small items, on a few of which a pass is mostly overhead."""
    inputs = [value for value in feeder.feed(feeder.ends[:1]).entries().values() if torch.is_tensor(value)]
    sizes = [math.prod(reading.shape[axis] for axis in reading.others) for reading in plan.readings]
    largest = max(sizes + [value.numel() for value in inputs])
    if largest > _SMALL_ITEM or feeder.batch_size is not None:
        return None
    return min(_MOST_ITEMS, _SMALL_PASS // largest)


def _copied(key: Entry, value: Any) -> Any:
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


@contextmanager
def _without_trace(model: Any) -> Iterator[None]:
    """Passes after which training goes on with the same bits."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        for device in {weight.device for weight in model.parameters()}:
            if device.type not in ("cpu", "meta"):
                undo.enter_context(torch.random.fork_rng([device], device_type=device.type))
            # Autocast would keep weights that were cast without gradients, and use them in the next update.
            if torch.amp.is_autocast_available(device.type):
                undo.enter_context(torch.autocast(device.type, enabled=False))
        if "torch._dynamo" in sys.modules:  # compiled parts would skip the hooks
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        undo.enter_context(forgetting(model))
        # Some statistics move in eval mode too. Tables of integers are quantised weights, which do not.
        for module in model.modules():
            for name, buffer in module._buffers.items():
                if buffer is not None and (buffer.is_floating_point() or buffer.ndim < 2):
                    module._buffers[name] = buffer.clone()
        yield
