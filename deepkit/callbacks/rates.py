"""Callbacks that set the learning rate between epochs. Both add "learning_rate" to the logs."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from deepkit.callbacks.callback import Callback, Logs
from deepkit.callbacks.monitor import Monitoring
from deepkit.configs.arguments import integer, number
from deepkit.core.aliases import Function
from deepkit.messages import say
from deepkit.optimizers.several import by_rate_name


def _rates(callback: Callback) -> list[tuple[str, Any, float]]:
    """Return each optimizer between the name of its rate in the logs, and that rate."""
    optimizer = getattr(callback.model, "optimizer", None)
    if not by_rate_name(optimizer):  # a function hasn't been asked for the weights' optimizers yet
        callback.model.optimizer.build(callback.model.trainable_weights)
    named = by_rate_name(optimizer)
    if any(getattr(each, "learning_rate", None) is None for each in named.values()):
        raise ValueError(
            f"{type(callback).__name__} changes `model.optimizer.learning_rate`, but this model "
            "has none. Compile it with an optimizer that has a learning rate."
        )
    return [(name, each, float(each.learning_rate)) for name, each in named.items()]


def _log_rates(callback: Callback, logs: Logs) -> None:
    if logs is not None:
        logs.update({name: rate for name, _, rate in _rates(callback)})


class LearningRateScheduler(Callback):
    """Sets the rate to `schedule(epoch, rate)` or `schedule(epoch)` before each epoch.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile(deepkit.optimizers.SGD(0.25), "mse")
    >>> halve = deepkit.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2)
    >>> history = model.fit(np.ones((4, 1)), np.ones(4), epochs=2, verbose=0, callbacks=[halve])
    >>> history.history["learning_rate"]
    [0.125, 0.0625]
    """

    def __init__(self, schedule: Function, verbose: int = 0) -> None:
        if not callable(schedule):
            raise TypeError(f"`schedule` must be a function of the epoch, but got {schedule!r}.")
        self.schedule, self.verbose = schedule, verbose

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        for name, optimizer, rate in _rates(self):
            optimizer.learning_rate = rate = self._next_rate(epoch, rate)
            if self.verbose:
                what = name.replace("_", " ", 2)
                say(f"Epoch {epoch + 1}: LearningRateScheduler sets the {what} to {rate:g}")

    def _next_rate(self, epoch: int, rate: Any) -> float:
        arguments: tuple[Any, ...] = (epoch, rate)
        try:
            inspect.signature(self.schedule).bind(*arguments)
        except TypeError:
            arguments = (epoch,)
        rate = self.schedule(*arguments)
        rate = float(rate) if getattr(rate, "shape", None) == () else rate
        return number(f"schedule({epoch})", rate)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        _log_rates(self, logs)


class ReduceLROnPlateau(Monitoring):
    """Multiplies the rate by `factor` once `monitor` has not improved for `patience` epochs.

    It then waits `cooldown` epochs before it counts again, and never goes below `min_lr`.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile(deepkit.optimizers.SGD(0.25), "mse")
    >>> halve = deepkit.callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=1)
    >>> history = model.fit(np.zeros((4, 1)), np.zeros(4), epochs=4, verbose=0, callbacks=[halve])
    >>> history.history["learning_rate"]
    [0.25, 0.25, 0.125, 0.0625]
    """

    _running = ("best", "cooldown_counter", "wait")

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        if number("factor", factor) >= 1:
            raise ValueError(f"`factor` must be below 1 to reduce the rate, but got {factor!r}.")
        self.factor, self.patience, self.verbose = factor, number("patience", patience), verbose
        self.cooldown, self.min_lr = integer("cooldown", cooldown, 0), number("min_lr", min_lr)
        self.cooldown_counter = self.wait = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best, self.cooldown_counter, self.wait = None, 0, 0
        for _, optimizer, rate in _rates(self):
            optimizer.learning_rate = rate  # a schedule refuses now, not later

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        current = self._current(logs)
        _log_rates(self, logs)
        if current is None:
            return
        if self.cooldown_counter:
            self.cooldown_counter, self.wait = self.cooldown_counter - 1, 0
        if self._is_improvement(current, self.best):
            self.best, self.wait = current, 0
        elif not self.cooldown_counter:
            self.wait += 1
            if self.wait >= self.patience:
                self._reduce(epoch)

    def _reduce(self, epoch: int) -> None:
        for _, optimizer, rate in _rates(self):
            if rate > np.float32(self.min_lr):
                optimizer.learning_rate = rate = max(rate * self.factor, self.min_lr)
                self.cooldown_counter, self.wait = self.cooldown, 0
                if self.verbose:
                    say(f"Epoch {epoch + 1}: ReduceLROnPlateau lowers the rate to {rate:g}")
