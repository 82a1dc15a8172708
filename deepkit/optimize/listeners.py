"""The callbacks of `minimize`: functions as in SciPy, and those of `fit`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from deepkit.configs.registry import Identifier
from deepkit.core import nest
from deepkit.core.aliases import Function
from deepkit.core.variable import Variable
from deepkit.optimize.result import Result
from deepkit.optimizers.optimizer import Optimizer


class Listeners:
    """To the callbacks of `fit`, this is the model, and each step is an epoch of one batch."""

    stop_training = False
    metrics = ()

    def __init__(
        self, given: Any, weights: list[Variable], optimizer: Optimizer | Identifier, steps: int
    ) -> None:
        self.weights, self.optimizer = weights, optimizer
        callbacks = [each for each in nest.leaves(given) if each is not None]
        self._hooks = [each for each in callbacks if hasattr(each, "on_epoch_end")]
        self._functions = [each for each in callbacks if each not in self._hooks]
        for each in callbacks:
            if isinstance(each, type) or not (callable(each) or each in self._hooks):
                raise TypeError(f"`callback` must be a function or a callback, but got {each!r}.")
        self._call("set_model", self)
        self._call("set_params", {"verbose": 0, "epochs": steps, "steps": 1})
        self._call("on_train_begin", {})

    def get_weights(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, arrays: list[np.ndarray]) -> None:
        for weight, array in zip(self.weights, arrays, strict=True):
            weight.assign(array)

    def _call(self, hook: str, *arguments: Any) -> None:
        for callback in self._hooks:
            getattr(callback, hook)(*arguments)

    def before_step(self, number: int) -> None:
        self._call("on_epoch_begin", number, {})
        self._call("on_train_batch_begin", 0, {})

    def after_step(self, result: Callable[[], Result], losses: list[float]) -> bool:
        """Tell the callbacks of a step, and return whether one of them wants to stop."""
        self._call("on_train_batch_end", 0, {"loss": losses[-1]})
        self._call("on_epoch_end", len(losses) - 2, {"loss": losses[-1]})
        for function in self._functions:
            try:
                answer = function(result() if _wants_result(function) else result().x)
            except StopIteration:
                answer = True
            self.stop_training |= isinstance(answer, (bool, np.bool_)) and bool(answer)
        return self.stop_training

    def end(self, loss: float) -> None:
        self._call("on_train_end", {"loss": loss})


def _wants_result(function: Function) -> bool:
    """SciPy's rule: a function gets `x`, unless its argument is called `intermediate_result`."""
    try:
        return list(inspect.signature(function).parameters) == ["intermediate_result"]
    except ValueError:  # a built-in such as `print`
        return False
