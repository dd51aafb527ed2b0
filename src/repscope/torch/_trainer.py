"""A monitor as a callback of transformers' `Trainer`. Only this file needs transformers."""

from collections.abc import Callable
from typing import Any

from transformers import TrainerCallback


class MonitorCallback(TrainerCallback):
    """Calls a monitor's `step` at most once for each update, and adds the readings to that update's log."""

    def __init__(self, step: Callable[[int], dict[str, float]]) -> None:
        self._step = step
        self._measured_at: int | None = None
        self._unlogged: dict[str, float] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._measure(state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step >= state.max_steps:  # when training has ended, the best model may be back
            self._measure(state.global_step)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self._measure(state.global_step)
        if state.global_step == self._measured_at:
            logs.update(self._unlogged)
            state.log_history[-1].update(self._unlogged)  # a copy of the logs, made before this call
            self._unlogged = {}

    def _measure(self, update: int) -> None:
        if update != self._measured_at:
            self._measured_at, self._unlogged = update, self._step(update)
