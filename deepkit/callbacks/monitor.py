"""What the callbacks that watch one metric share: finding it, and judging whether it improved."""

from __future__ import annotations

import math
import re
from typing import Any, ClassVar

import numpy as np

from deepkit import ops
from deepkit.callbacks.callback import Callback, Logs, logged_name
from deepkit.configs.arguments import number
from deepkit.core.errors import one_of, suggestion, warn
from deepkit.layers.layer import overridable

# For what isn't a built-in metric, the words of its name tell which way is better.
_WORDS = {
    "min": {"loss", "error", "err", "mse", "mae", "rmse", "mape", "msle", "crossentropy"},
    "max": {"acc", "accuracy", "auc", "precision", "recall", "f1", "iou", "r2"},
}


class Monitoring(Callback):
    """Watches `logs[monitor]`. `mode` says whether the "min" or the "max" is best, or is "auto"."""

    _running: ClassVar[tuple[str, ...]] = ("best",)  # the attributes that change during a run

    def __init__(self, monitor: str, mode: str, min_delta: float = 0.0) -> None:
        if not isinstance(monitor, str):
            raise TypeError(f"`monitor` must be a name such as 'val_loss', but got {monitor!r}.")
        self.monitor, self.mode = monitor, one_of("mode", mode, ("auto", "min", "max"))
        self.min_delta = abs(number("min_delta", min_delta, -math.inf))
        self.best: float | None = None

    @overridable
    def monitor_op(self) -> Any:
        """`ops.less` or `ops.greater`, for subclasses: `monitor_op(current - min_delta, best)`.

        So that this works both ways, `min_delta` takes the sign of an improvement, as in Keras.
        """
        is_rising = self._direction() == "max"
        self.min_delta = abs(self.min_delta) * (1 if is_rising else -1)
        return ops.greater if is_rising else ops.less

    def _current(self, logs: Logs) -> float | None:
        """Return the watched value, or None if these logs lack it."""
        logs, name = logs or {}, type(self).__name__
        self.monitor = logged_name(self.monitor, logs)
        if self.monitor in logs:
            if np.size(logs[self.monitor]) != 1:
                raise ValueError(
                    f"{name} needs one number, but {self.monitor!r} has shape "
                    f"{np.shape(logs[self.monitor])}. Give that metric an `average`."
                )
            return float(np.asarray(logs[self.monitor]).item())
        needs_validation = self.monitor.removeprefix("val_") in logs
        if not (needs_validation and (self.params or {}).get("validates")):  # only in some epochs
            advice = "Give `fit` `validation_data` or a `validation_split`."
            warn(
                f"{name} does nothing, since it watches {self.monitor!r} and the logs have only "
                f"{list(logs)}. {advice if needs_validation else suggestion(self.monitor, logs)}"
            )
        return None

    def _is_improvement(self, value: float, reference: float | None) -> bool:
        """Say whether `value` beats `reference` by more than `min_delta`. NaN beats nothing."""
        # The op is asked only for its direction, since it would round the values to float32.
        sign = 1 if self.monitor_op(1, 0) else -1  # type: ignore[arg-type]
        if reference is None:
            return not math.isnan(value)
        return sign * value > sign * reference + abs(self.min_delta)

    def _direction(self) -> str:
        if self.mode != "auto":
            return self.mode
        name = self.monitor.removeprefix("val_")
        for metric in getattr(self.model, "metrics", ()):
            if direction := metric.__directions__().get(name):
                return str(direction)
        for word in reversed(re.split(r"[\W_]+", name.lower())):
            for direction, words in _WORDS.items():
                if word in words:
                    return direction
        raise ValueError(
            f"{type(self).__name__} can't tell whether a lower or a higher {self.monitor!r} is "
            "better. Give it `mode='min'` or `mode='max'`."
        )

    def _state(self) -> dict[str, Any]:
        """Return what a resumed run needs: values that JSON can hold, and lists of arrays."""
        return {name: getattr(self, name) for name in self._running}

    def _restore(self, state: dict[str, Any]) -> None:
        """Go on from what `_state` returned. Call it after `on_train_begin`, which starts anew."""
        for name in self._running:
            setattr(self, name, state[name])
