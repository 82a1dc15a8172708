"""Callbacks that end training before its last epoch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit.callbacks.callback import Callback, Logs, run_of
from deepkit.callbacks.monitor import Monitoring
from deepkit.configs.arguments import integer, number
from deepkit.messages import say


class EarlyStopping(Monitoring):
    """Stops once `monitor` has not improved by more than `min_delta` for `patience` epochs.

    Epochs before `start_from_epoch` don't count, nor does progress that stays short of `baseline`.
    `restore_best_weights` puts the best epoch's weights back at the end, stopped early or not.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile(deepkit.optimizers.SGD(0.0), "mse")
    >>> stop = deepkit.callbacks.EarlyStopping("loss", patience=2)
    >>> model.fit(np.ones((4, 1)), np.ones(4), epochs=99, verbose=0, callbacks=[stop]).epoch
    [0, 1, 2]
    """

    _running = ("best", "best_epoch", "best_weights", "stopped_epoch", "wait")

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience, self.verbose = number("patience", patience), verbose
        self.baseline = None if baseline is None else number("baseline", baseline, -math.inf)
        self.restore_best_weights = restore_best_weights
        self.start_from_epoch = integer("start_from_epoch", start_from_epoch, 0)
        self._start()

    def _start(self) -> None:
        self.best = None
        self.best_weights: list[np.ndarray] | None = None
        self.best_epoch = self.stopped_epoch = self.wait = 0

    def on_train_begin(self, logs: Logs = None) -> None:
        self._start()

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        current = self._current(logs)
        if current is None or epoch < self.start_from_epoch:
            return
        self.wait += 1
        if self._is_improvement(current, self.best):
            self.best, self.best_epoch = current, epoch
            if self.restore_best_weights:
                self.best_weights = self.model.get_weights()
            if self._is_improvement(current, self.baseline):
                self.wait = 0
        elif self.wait >= self.patience and epoch > 0:
            self.stopped_epoch, self.model.stop_training = epoch, True

    def on_train_end(self, logs: Logs = None) -> None:
        if self.verbose and self.stopped_epoch:
            say(f"Epoch {self.stopped_epoch + 1}: early stopping")
        if self.best_weights is not None:
            if self.verbose:
                say(f"Restoring the weights of the best epoch: {self.best_epoch + 1}")
            self.model.set_weights(self.best_weights)


class StopAtLoss(Monitoring):
    """Stops after the first epoch in which `monitor` is at most `target`.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile(deepkit.optimizers.SGD(0.25), "mse")
    >>> stop = deepkit.callbacks.StopAtLoss(1e-6)
    >>> model.fit(np.ones((4, 1)), np.ones(4), epochs=99, verbose=0, callbacks=[stop]).epoch
    [0, 1]
    """

    def __init__(self, target: float, monitor: str = "loss", verbose: int = 0) -> None:
        super().__init__(monitor, "min")
        self.target, self.verbose = number("target", target, -math.inf), verbose

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        current = self._current(logs)
        if current is not None and current <= self.target:
            self.model.stop_training = True
            if self.verbose:
                say(f"Epoch {epoch + 1}: {self.monitor} has reached {self.target:g}")


class TerminateOnNaN(Callback):
    """Stops at the first batch whose loss is NaN or infinite, or raises with `raise_error`.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> stop = deepkit.callbacks.TerminateOnNaN()
    >>> _ = model.fit(np.ones((1, 1)), np.array([np.inf]), epochs=9, verbose=0, callbacks=[stop])
    Batch 0: the loss is inf, so training stops. Try a lower learning rate, and check the data.
    """

    def __init__(self, raise_error: bool = False) -> None:
        self.raise_error = raise_error

    def set_params(self, params: dict[str, Any]) -> None:
        super().set_params(params)
        if run := run_of(self):
            run.warns_of_nan = False  # this says it sooner

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        loss = (logs or {}).get("loss", 0.0)
        if not np.isfinite(loss).all():
            message = (
                f"Batch {batch}: the loss is {loss}, so training stops. Try a lower learning rate, "
                "and check the data."
            )
            if self.raise_error:
                raise RuntimeError(message)
            say(message)
            self.model.stop_training = True
