"""The record that `fit` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deepkit.callbacks.callback import Callback, Logs, logged_name
from deepkit.plots.style import Canvas


class _Curves(dict[str, list[Any]]):
    """A dict that also answers to the older names of its keys, and explains a wrong one."""

    def __missing__(self, name: str) -> list[Any]:
        newer = {"lr": "learning_rate", "acc": "accuracy", "val_acc": "val_accuracy"}.get(name)
        newer = newer or logged_name(name, self)
        if newer and newer in self:
            return self[newer]
        hint = f"It has: {', '.join(self)}."
        if str(name).startswith("val_") and not any(key.startswith("val_") for key in self):
            hint = "Give `fit` some `validation_data` or a `validation_split`."
        raise KeyError(f"The history has no {name!r}. {hint}")

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a pickle of it opens without deepkit


class History(Callback):
    """`history` maps each metric's name to its value in each epoch, and `epoch` lists those.

    `batch_losses` holds the loss of each training step on its own batch, through all epochs.

    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> len(model.fit(np.ones((4, 1)), np.ones(4), epochs=3, verbose=0).history["loss"])
    3
    """

    def __init__(self) -> None:
        self.history: dict[str, list[Any]] = _Curves()
        self.epoch: list[int] = []
        self._epochs_of: dict[str, list[int]] = {}  # validation may skip epochs
        self.batch_losses: list[float] = []

    def on_train_begin(self, logs: Logs = None) -> None:
        self.model.history = self

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self.epoch.append(epoch)
        for name, value in (logs or {}).items():
            self.history.setdefault(name, []).append(value)
            self._epochs_of.setdefault(name, []).append(epoch)

    def plot(
        self,
        metrics: str | Sequence[str] | None = None,
        *,
        title: str | None = None,
        into: Canvas = None,
    ) -> Any:
        """Draw the metrics over the epochs, and return the figure. See `plots.curves`."""
        from deepkit.plots.training import curves

        return curves(self, metrics, title=title, into=into)
