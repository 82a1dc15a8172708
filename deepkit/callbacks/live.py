"""Training curves that grow while `fit` runs."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path

from deepkit.callbacks.callback import Callback, Logs
from deepkit.callbacks.history import History

_PAUSE = 5  # so many times as long as a drawing took, before the next


class LiveCurves(Callback):
    """Draws `history.plot(metrics)` after the epochs: in place in a notebook, else in a window.

    With a `path`, it keeps that file up to date; without a display, "curves.png". If epochs are
    quicker than drawing, it skips some. A `fit` that goes on from `initial_epoch` extends the
    curves.

    >>> import tempfile
    >>> model = deepkit.Sequential([layers.Dense(1)])
    >>> model.compile("sgd", "mse")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     live = deepkit.callbacks.LiveCurves(f"{folder}/curves.png")
    ...     _ = model.fit(np.ones((4, 1)), np.ones(4), epochs=3, verbose=0, callbacks=[live])
    >>> live.figure.values["loss"][0]
    [1, 2, 3]
    """

    __on_all_ranks__ = False

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        metrics: str | Sequence[str] | None = None,
    ) -> None:
        self.path, self.metrics = path, metrics
        self.figure = None
        self._history = History()

    def on_train_begin(self, logs: Logs = None) -> None:
        from deepkit.plots.live import LiveView

        path = None if self.path is None else Path(self.path)
        if path is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
        self._view, self._next_time, self._is_stale = LiveView(path), 0.0, False

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self._history.epoch and epoch <= self._history.epoch[-1]:
            self._history = History()
        self._history.on_epoch_end(epoch, logs)
        self._is_stale = True
        if time.perf_counter() >= self._next_time:
            self._draw()

    def on_train_end(self, logs: Logs = None) -> None:
        if self._is_stale:
            self._draw()

    def _draw(self) -> None:
        started = time.perf_counter()
        self._view.show(self._history, self.metrics)
        self.figure, self._is_stale = self._view.figure, False
        self._next_time = started + (1 + _PAUSE) * (time.perf_counter() - started)
