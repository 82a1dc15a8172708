"""The progress bar."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from deepkit.callbacks.callback import Callback, Logs, run_of
from deepkit.messages import is_interactive_logging_enabled, say

_REDRAW_SECONDS = 0.1


def _is_watched() -> bool:
    """Say whether a person sees the output as it comes: in a terminal or a notebook."""
    if not is_interactive_logging_enabled():
        return False
    in_notebook = type(sys.stdout).__module__.startswith(("ipykernel", "google.colab"))
    return in_notebook or (hasattr(sys.stdout, "isatty") and sys.stdout.isatty())


def _metrics(logs: Logs) -> list[str]:
    arrays = {name: np.asarray(value) for name, value in (logs or {}).items()}
    means = {name: float(x.mean()) for name, x in arrays.items() if x.dtype.kind in "biuf"}
    return [
        f"{name}: {x:.4f}" if x == 0 or 1e-3 <= abs(x) < 1e9 else f"{name}: {x:.4e}"
        for name, x in means.items()
    ]


def _duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.0f}s"
    return f"{seconds * 1e3:.0f}ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f}us"


def _new_bar(total: int | None, width: int = 20) -> Any:
    from tqdm import tqdm

    bar = f"{{bar:{width}}}"
    layout = "{n}/{total} |" + bar + "| {remaining}{postfix}" if total else "{n}{postfix}"
    return tqdm(total=total, file=sys.stdout, leave=False, bar_format=layout, dynamic_ncols=True)


def _print_line(
    steps: int, total: int | None, seconds: float, logs: Logs, unit: str = "step"
) -> None:
    done, pace = f"{steps}/{total or steps}", f"{_duration(seconds / max(steps, 1))}/{unit}"
    say(" - ".join([done, f"{seconds:.0f}s", pace, *_metrics(logs)]))


class ProgbarLogger(Callback):
    """Prints a line for each epoch. `fit` adds one unless `verbose=0`.

    With `verbose=1`, a terminal or notebook also shows a bar with the running metrics. A log file
    gets only the lines.
    """

    _bar: Any = None
    _in_fit = False

    @property
    def __reads_logs__(self) -> bool:  # type: ignore[override]
        return type(self) is not ProgbarLogger  # this one reads a few, and only when it redraws

    def _begin(self) -> None:
        self._started, self._steps, self._next_redraw = time.perf_counter(), 0, 0.0
        if self.params["verbose"] == 1 and _is_watched():
            self._bar = _new_bar(self.params["steps"])

    def _advance(self, batch: int, logs: Logs) -> None:
        self._steps = batch + 1
        if self._bar is not None and (now := time.perf_counter()) >= self._next_redraw:
            self._next_redraw, self._bar.n = now + _REDRAW_SECONDS, self._steps
            self._bar.set_postfix_str(", ".join(_metrics(logs)))

    def set_params(self, params: dict[str, Any]) -> None:
        super().set_params(params)
        if run := run_of(self):
            run.callback(self.close)

    def close(self) -> None:
        """Take the bar away, also when the run ends in an error."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _end(self, logs: Logs) -> None:
        self.close()
        _print_line(self._steps, self.params["steps"], time.perf_counter() - self._started, logs)

    def on_train_begin(self, logs: Logs = None) -> None:
        self._in_fit = True

    def on_train_end(self, logs: Logs = None) -> None:
        self._in_fit = False

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self.params["epochs"] > 1:
            say(f"Epoch {epoch + 1}/{self.params['epochs']}")
        self._begin()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._advance(batch, logs)

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._end(logs)

    def on_test_begin(self, logs: Logs = None) -> None:
        if not self._in_fit:
            self._begin()

    def on_test_batch_end(self, batch: int, logs: Logs = None) -> None:
        if not self._in_fit:
            self._advance(batch, logs)

    def on_test_end(self, logs: Logs = None) -> None:
        if not self._in_fit:
            self._end(logs)

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._begin()

    def on_predict_batch_end(self, batch: int, logs: Logs = None) -> None:
        self._advance(batch, None)

    def on_predict_end(self, logs: Logs = None) -> None:
        self._end(None)


class Progbar:
    """A progress bar for a loop of your own, over `target` steps or an unknown number.

    It shows the mean of each value so far; for `stateful_metrics`, or for all but
    `stateless_metrics`, the latest. `verbose` is 0 for silence, 1 for a bar that is redrawn
    every `interval` seconds (in a log, a line that often), or 2 for the last line only.

    >>> bar = deepkit.utils.Progbar(2, verbose=2)
    >>> bar.update(1, [("loss", 1.0)])
    >>> bar.add(1, [("loss", 2.0)])  # doctest: +ELLIPSIS
    2/2 - ...s/step - loss: 1.5000
    """

    def __init__(
        self,
        target: int | None,
        width: int = 20,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Iterable[str] | None = None,
        stateless_metrics: Iterable[str] | None = None,
        unit_name: str = "step",
    ) -> None:
        if stateful_metrics is not None and stateless_metrics is not None:
            raise ValueError("Give `stateful_metrics` or `stateless_metrics`, but not both.")
        self.target, self.width, self.verbose = target, width, verbose
        self.interval, self.unit_name = interval, unit_name
        self.stateful_metrics = set(stateful_metrics or ())
        self.stateless_metrics = None if stateless_metrics is None else set(stateless_metrics)
        self._sums: dict[str, tuple[float, float]] = {}  # of the values, and of their steps
        self._started, self._steps, self._next_redraw = time.perf_counter(), 0, 0.0
        self._bar: Any = None

    def _is_averaged(self, name: str) -> bool:
        if self.stateless_metrics is None:
            return name not in self.stateful_metrics
        return name in self.stateless_metrics

    def update(self, current: int, values: Any = None, finalize: bool | None = None) -> None:
        """Move to step `current`, with `(name, value)` pairs. The last step ends the line."""
        steps, self._steps = max(current - self._steps, 1), current
        for name, value in values.items() if isinstance(values, dict) else values or ():
            total, count = self._sums.get(name, (0, 0)) if self._is_averaged(name) else (0, 0)
            self._sums[name] = total + steps * float(np.mean(np.asarray(value))), count + steps
        means, now = {name: a / b for name, (a, b) in self._sums.items()}, time.perf_counter()
        if finalize or (finalize is None and self.target is not None and current >= self.target):
            if self._bar is not None:
                self._bar.close()
                self._bar = None
            if self.verbose:
                _print_line(current, self.target, now - self._started, means, self.unit_name)
        elif self.verbose == 1 and now >= self._next_redraw and _is_watched():
            self._bar = _new_bar(self.target, self.width) if self._bar is None else self._bar
            self._next_redraw, self._bar.n = now + self.interval, current
            self._bar.set_postfix_str(", ".join(_metrics(means)))
        elif self.verbose == 1 and now >= max(self._next_redraw, self._started + self.interval):
            self._next_redraw = now + self.interval
            _print_line(current, self.target, now - self._started, means, self.unit_name)

    def add(self, n: int, values: Any = None) -> None:
        """Move on by `n` steps."""
        self.update(self._steps + n, values)
