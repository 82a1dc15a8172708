"""Adafactor."""

from __future__ import annotations

import math
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.optimizers.optimizer import Change, Optimizer
from deepkit.optimizers.schedules import LearningRate


def _rms(x: Tensor) -> Tensor:
    return ops.sqrt(ops.mean(x**2))


class Adafactor(Optimizer):
    """RMSprop that estimates a matrix's `mean(g**2)` from the means of its rows and its columns.

    The memory grows as `1 - step ** beta_2_decay`. A step's root mean square is at most
    `rate * clip_threshold` times the weight's own, taken as at least `epsilon_2`. With
    `relative_step`, the rate is at most `1 / sqrt(step)` (Shazeer and Stern, 2018).

    >>> w = deepkit.Variable(8.0)
    >>> deepkit.optimizers.Adafactor(0.25).apply_gradients([(40.0, w)])
    >>> round(w, 4)
    6.0
    """

    slots = ("rows", "columns", "square")
    _sees_weight = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_2_decay: float = -0.8,
        epsilon_1: float = 1e-30,
        epsilon_2: float = 1e-3,
        clip_threshold: float = 1.0,
        relative_step: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_2_decay = number("beta_2_decay", beta_2_decay, -math.inf, 0)
        self.epsilon_1 = number("epsilon_1", epsilon_1)
        self.epsilon_2 = number("epsilon_2", epsilon_2)
        self.clip_threshold = number("clip_threshold", clip_threshold)
        self.relative_step = relative_step

    def _new_slot(self, variable: Variable, name: str) -> Variable:
        if name not in ("rows", "columns"):
            return super()._new_slot(variable, name)
        shape = list(variable.shape) if variable.ndim > 1 else []  # Keras' files hold a 0 for these
        if shape:
            del shape[-1 if name == "rows" else -2]
        label = f"{variable.path.replace('/', '_')}_{name}"
        return self.add_variable(tuple(shape), dtype=variable.dtype, name=label)

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        rows, columns, square, weight = slots
        latest, share = gradient**2 + self.epsilon_1, step**self.beta_2_decay
        if weight.ndim > 1:
            rows = (1 - share) * rows + share * ops.mean(latest, -1)
            columns = (1 - share) * columns + share * ops.mean(latest, -2)
            square = (rows / ops.mean(rows, -1, keepdims=True))[..., None] * columns[..., None, :]
        else:
            square = (1 - share) * square + share * latest
        direction = ops.divide_no_nan(gradient, ops.sqrt(square))  # a product may underflow to 0
        direction = direction / ops.maximum(_rms(direction) / self.clip_threshold, 1)
        rate = ops.minimum(rate, ops.rsqrt(step)) if self.relative_step else rate
        return rate * ops.maximum(_rms(weight), self.epsilon_2) * direction, [rows, columns, square]
