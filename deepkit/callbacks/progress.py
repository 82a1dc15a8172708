"""The progress bar."""

from __future__ import annotations

import shutil
import sys
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from deepkit.callbacks.callback import Callback, Logs, run_of
from deepkit.messages import is_interactive_logging_enabled, say

_REDRAW_SECONDS = 0.1
_SHORTEST_BAR = 5


def _is_watched() -> bool:
    """Say whether a person sees the output as it comes: in a terminal or a notebook."""
    return is_interactive_logging_enabled() and (_in_notebook() or _in_terminal())


def _in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith(("ipykernel", "google.colab"))


def _in_terminal() -> bool:
    return not _in_notebook() and hasattr(sys.stdout, "isatty") and sys.stdout.isatty()


def _room() -> int:
    """Return how many characters a line may have. Only a terminal sets a limit."""
    if not (is_interactive_logging_enabled() and _in_terminal()):
        return sys.maxsize
    return max(shutil.get_terminal_size().columns - 1, 1)  # some wrap on reaching the last column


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


class _Bar:
    """A line that is redrawn in place. One that wrapped would leave a copy behind each time."""

    def __init__(self, total: int | None, width: int = 20) -> None:
        from tqdm import tqdm

        self.total, self.width = total, width
        self._line = tqdm(
            total=total, file=sys.stdout, leave=False, bar_format="{n}", ncols=_room(), nrows=20
        )
        self.draw(0, None)

    def draw(self, steps: int, logs: Logs) -> None:
        """Where room is short, the bar shrinks. Then whole metrics go, and the loss goes last."""
        from tqdm.utils import disp_len

        line, room, fields = self._line, _room(), _metrics(logs)
        count = f"{steps}/{self.total}" if self.total else str(steps)
        frame = len(f"{self.total}/{self.total} || 0:00:00") if self.total else len(count)
        least = min(self.width, _SHORTEST_BAR) if self.total else 0
        while (spare := room - frame - sum(disp_len(x) + 2 for x in fields)) < least and fields:
            fields.remove(max(reversed(fields), key=lambda x: not x.startswith("loss: ")))
        bar = (
            f" |{{bar:{min(self.width, spare)}}}| {{remaining}}" if self.total and spare > 0 else ""
        )
        line.n, line.ncols, line.bar_format = steps, room, count + bar + "{postfix}"
        line.set_postfix_str(", ".join(fields))

    def close(self) -> None:
        self._line.close()


def _print_line(
    steps: int, total: int | None, seconds: float, logs: Logs, unit: str = "step"
) -> None:
    done, pace = f"{steps}/{total or steps}", f"{_duration(seconds / max(steps, 1))}/{unit}"
    fields, room = [done, f"{seconds:.0f}s", pace, *_metrics(logs)], _room()
    say(" - ".join(fields) if room == sys.maxsize else _broken(fields, room))


def _broken(fields: list[str], room: int) -> str:
    """Join the fields in lines that fit. If one line won't do, validation begins its own."""
    from tqdm.utils import disp_len

    is_long = disp_len(" - ".join(fields)) > room
    first_held_out = next((field for field in fields if field.startswith("val_")), None)
    lines = fields[:1]
    for field in fields[1:]:
        longer = f"{lines[-1]} - {field}"
        if disp_len(longer) > room or (is_long and field is first_held_out):
            lines.append(" " * min(2, room - disp_len(field)) + field)
        else:
            lines[-1] = longer
    return "\n".join(lines)


class ProgbarLogger(Callback):
    """Prints a line for each epoch. `fit` adds one unless `verbose=0`.

    With `verbose=1`, a terminal or notebook also shows a bar with the running metrics. A log file
    gets only the lines. In a terminal, the bar fits the width, and a long line is broken between
    two metrics.
    """

    _bar: Any = None
    _in_fit = False

    @property
    def __reads_logs__(self) -> bool:  # type: ignore[override]
        return type(self) is not ProgbarLogger  # this one reads a few, and only when it redraws

    def _begin(self) -> None:
        self._started, self._steps, self._next_redraw = time.perf_counter(), 0, 0.0
        if self.params["verbose"] == 1 and _is_watched():
            self._bar = _Bar(self.params["steps"])

    def _advance(self, batch: int, logs: Logs) -> None:
        self._steps = batch + 1
        if self._bar is not None and (now := time.perf_counter()) >= self._next_redraw:
            self._next_redraw = now + _REDRAW_SECONDS
            self._bar.draw(self._steps, logs)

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
            self._bar = _Bar(self.target, self.width) if self._bar is None else self._bar
            self._next_redraw = now + self.interval
            self._bar.draw(current, means)
        elif self.verbose == 1 and now >= max(self._next_redraw, self._started + self.interval):
            self._next_redraw = now + self.interval
            _print_line(current, self.target, now - self._started, means, self.unit_name)

    def add(self, n: int, values: Any = None) -> None:
        """Move on by `n` steps."""
        self.update(self._steps + n, values)
