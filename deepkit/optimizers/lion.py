"""Lion."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.tensor import Tensor
from deepkit.optimizers.optimizer import Change, Optimizer
from deepkit.optimizers.schedules import LearningRate


class Lion(Optimizer):
    """Move every element by the same amount: `w -= rate * sign(beta_1 * mean + (1 - beta_1) * g)`.

    The running mean has the memory `beta_2`. A rate 3 to 10 times below Adam's suits it (Chen and
    others, 2023).

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.Lion(0.25).apply_gradients([(40.0, w)])
    >>> w.value
    Tensor(0.75)
    """

    slots = ("mean",)

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.99,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2 = number("beta_1", beta_1, 0, 1), number("beta_2", beta_2, 0, 1)

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        direction = ops.sign(self.beta_1 * slots[0] + (1 - self.beta_1) * gradient)
        return rate * direction, [self.beta_2 * slots[0] + (1 - self.beta_2) * gradient]
