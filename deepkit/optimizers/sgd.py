"""Gradient descent."""

from __future__ import annotations

from typing import Any

from deepkit.configs.arguments import number
from deepkit.core.tensor import Tensor
from deepkit.optimizers.optimizer import Change, Optimizer
from deepkit.optimizers.schedules import LearningRate


class SGD(Optimizer):
    """Step against the gradient: `velocity = momentum * velocity - rate * g`, `w += velocity`.

    With `nesterov`, the step is the one that the next velocity would take for the same gradient.

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.SGD(0.25).apply_gradients([(2.0, w)])
    >>> w.value
    Tensor(0.5)
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum, self.nesterov = number("momentum", momentum, 0, 1), nesterov

    @property
    def slots(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("momentum",) if self.momentum else ()

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        if not self.momentum:
            return rate * gradient, ()
        velocity = self.momentum * slots[0] - rate * gradient
        move = self.momentum * velocity - rate * gradient if self.nesterov else velocity
        return -move, [velocity]
