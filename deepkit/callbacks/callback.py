"""Hooks into `fit`, `evaluate` and `predict`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from deepkit.core import nest

if TYPE_CHECKING:
    from deepkit.models.model import Model

Logs = dict[str, Any] | None


class Callback:
    """The base class. Override the hooks that you need; `self.model` and `self.params` are set.

    `logs` holds the metrics so far in the epoch. Setting `self.model.stop_training` ends `fit`.

    >>> class Announce(deepkit.callbacks.Callback):
    ...     def on_epoch_end(self, epoch, logs=None):
    ...         print(epoch, list(logs))
    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> _ = model.fit(np.ones((4, 1)), np.ones(4), verbose=0, callbacks=[Announce()])
    0 ['loss']
    """

    __runs_last__ = False  # after all others, the history included
    __reads_logs__ = True  # after each batch; reading them makes Python wait for a GPU
    __on_all_ranks__ = True

    model: Any = None
    params: Any = None

    def set_model(self, model: Model) -> None:
        """Learn which model is running."""
        self.model = model

    def set_params(self, params: dict[str, Any]) -> None:
        """Learn the run's "verbose", "epochs" and "steps"."""
        self.params = params

    def on_train_begin(self, logs: Logs = None) -> None:
        """Before `fit` starts."""

    def on_train_end(self, logs: Logs = None) -> None:
        """After `fit` has ended."""

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        """Before each epoch, counted from 0."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """After each epoch and its validation. Later callbacks see what is added to `logs`."""

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Before each training step."""
        self.on_batch_begin(batch, logs)

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        """After each training step."""
        self.on_batch_end(batch, logs)

    def on_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """The older name of `on_train_batch_begin`."""

    def on_batch_end(self, batch: int, logs: Logs = None) -> None:
        """The older name of `on_train_batch_end`."""

    def on_test_begin(self, logs: Logs = None) -> None:
        """Before `evaluate` or a validation."""

    def on_test_end(self, logs: Logs = None) -> None:
        """After `evaluate` or a validation."""

    def on_test_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Before each batch of `evaluate` or a validation."""

    def on_test_batch_end(self, batch: int, logs: Logs = None) -> None:
        """After each batch of `evaluate` or a validation."""

    def on_predict_begin(self, logs: Logs = None) -> None:
        """Before `predict`."""

    def on_predict_end(self, logs: Logs = None) -> None:
        """After `predict`."""

    def on_predict_batch_begin(self, batch: int, logs: Logs = None) -> None:
        """Before each batch of `predict`."""

    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None:
        """After each batch of `predict`. Its results are in `logs["outputs"]`."""


Callbacks = Callback | Iterable[Any] | None  # as `fit` takes them: one, or a nest of them


def attached(callbacks: Callbacks, model: Model, params: dict[str, Any]) -> list[Callback]:
    """Check the callbacks, and tell them of the model and the run."""
    found = [each for each in nest.leaves(callbacks) if each is not None]
    for callback in found:
        if not isinstance(callback, Callback):
            advice = " Make one, with parentheses." if isinstance(callback, type) else ""
            raise TypeError(f"`callbacks` must hold callbacks, but got {callback!r}.{advice}")
        callback.set_model(model)
        callback.set_params(params)
    return found


class Params(dict[str, Any]):
    """A callback's `params`. While `fit` or its kin runs, they also lead to the `Run`."""

    run: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def run_of(callback: Callback) -> Any:
    """Return the `Run` that a callback is in, or None in a loop that is written by hand."""
    return getattr(callback.params, "run", None)


def logged_name(name: str, logs: Collection[str]) -> str:
    """Return the logs' name for a metric, which 0.1.0 may have called otherwise."""
    if name in logs:
        return name
    if numbered := re.fullmatch(r"(val_)?output_([1-9]\d*)_loss", str(name)):
        stems = [x for x in logs if x.endswith("_loss") and not x.startswith("val_")]
        found = [f"{numbered[1] or ''}{stem}" for stem in stems][int(numbered[2]) - 1 :]
        return found[0] if found and found[0] in logs and "output_" not in found[0] else name
    plain = str(name).replace("weighted_", "", 1)  # it stood before the output's name
    twins = (x for x in logs if x != plain == x.replace("weighted_", "", 1))
    return name if plain == name else next(twins, name)
