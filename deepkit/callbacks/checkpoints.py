"""Saving the model as training goes."""

from __future__ import annotations

import os
from typing import Any

from deepkit.callbacks.callback import Logs
from deepkit.callbacks.monitor import Monitoring
from deepkit.configs.arguments import integer
from deepkit.core.errors import suggestion
from deepkit.files import going_on_if_busy
from deepkit.messages import say


def batches_between_saves(save_freq: Any) -> int | None:
    """Return `save_freq` as a number, or None for "epoch"."""
    if isinstance(save_freq, str) and save_freq != "epoch":
        raise ValueError(f"`save_freq` must be 'epoch' or a number of batches, not {save_freq!r}.")
    return None if save_freq == "epoch" else integer("save_freq", save_freq)


class Timer:
    """Says when to save: after each "epoch", or every so many batches, counted across epochs."""

    def __init__(self, save_freq: Any) -> None:
        self.batches = batches_between_saves(save_freq)
        self.unsaved, self.last = 0, -1  # batches since the last save; the epoch's latest batch

    def is_due(self, batch: int) -> bool:
        """Hear that a batch has ended. With `steps_per_execution`, several have."""
        self.unsaved, self.last = self.unsaved + batch - self.last, batch
        if self.batches is None or self.unsaved < self.batches:
            return False
        self.unsaved = 0
        return True


class ModelCheckpoint(Monitoring):
    """Saves the model after each epoch, or every `save_freq` batches. A crash never harms the file.

    `filepath` may name `{epoch}`, `{batch}` and the logs, as in "run/{epoch}-{val_loss:.2f}.keras".
    With `save_best_only`, it saves only when `monitor` beats its best value so far, which starts as
    `initial_value_threshold`. Keras 2's `period` is the number of epochs between saves.

    >>> import tempfile, os
    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     saver = deepkit.callbacks.ModelCheckpoint(folder + "/{epoch}.keras")
    ...     _ = model.fit(np.ones((4, 1)), np.ones(4), epochs=2, verbose=0, callbacks=[saver])
    ...     sorted(os.listdir(folder))
    ['1.keras', '2.keras']
    """

    def __init__(
        self,
        filepath: str | os.PathLike[str],
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        save_freq: int | str = "epoch",
        initial_value_threshold: float | None = None,
        *,
        period: int = 1,
    ) -> None:
        super().__init__(monitor, mode)
        self.filepath, self.verbose, self.best = (
            os.fspath(filepath),
            verbose,
            initial_value_threshold,
        )
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.save_freq, self.period = save_freq, integer("period", period)
        self._timer, self._epoch = Timer(save_freq), 0
        if self.period > 1 and self._timer.batches:
            raise ValueError("Give either `period`, in epochs, or `save_freq`, in batches.")
        if not self.filepath.endswith((".h5", ".hdf5", *[".keras"] * (not save_weights_only))):
            raise ValueError(
                f"With `save_weights_only={save_weights_only}`, the path must end in "
                f"{'.weights.h5' if save_weights_only else '.keras'!r}, but got {self.filepath!r}."
            )
        if self.filepath.endswith(".weights.h5") and not save_weights_only:
            raise ValueError("For a '.weights.h5' file, pass `save_weights_only=True`.")

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._epoch, self._timer.last = epoch, -1

    def set_params(self, params: dict[str, Any]) -> None:
        super().set_params(params)
        if self._timer.batches:  # otherwise `fit` needn't stop to report each batch
            self.on_train_batch_end = self._after_batch  # type: ignore[method-assign]

    def _after_batch(self, batch: int, logs: Logs = None) -> None:
        if self._timer.is_due(batch):
            self._save({"batch": batch + 1, **(logs or {})})

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._epoch = epoch
        if self._timer.batches is None and (epoch + 1) % self.period == 0:
            self._save(logs or {})

    def _save(self, logs: dict[str, Any]) -> None:
        news, current = "", None
        if self.save_best_only:
            current = self._current(logs)
            if (
                current is None
                and (self.params or {}).get("validates")
                and self.monitor.removeprefix("val_") in logs
                and not self._timer.batches
            ):
                return  # an epoch without validation
            if current is not None and not self._is_improvement(current, self.best):
                self._say(f"{self.monitor} did not improve from {_shown(self.best)}")
                return
            if current is not None:
                news = f"{self.monitor} improved from {_shown(self.best)} to {_shown(current)}, "
        try:
            path = self.filepath.format_map({"epoch": self._epoch + 1, **logs})
        except KeyError as error:
            raise KeyError(
                f"The checkpoint's path names {error}, which isn't in the logs. "
                + suggestion(error.args[0], ["epoch", *logs])
            ) from None
        self._say(f"{news}saving model to {path}")
        with going_on_if_busy():
            (self.model.save_weights if self.save_weights_only else self.model.save)(path)
        self.best = self.best if current is None else current

    def _say(self, message: str) -> None:
        if self.verbose:
            say(f"Epoch {self._epoch + 1}: {message}")

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"timer": [self._timer.unsaved, self._timer.last]}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._timer.unsaved, self._timer.last = state["timer"]


def _shown(value: float | None) -> str:
    return "None" if value is None else f"{value:.5f}"
