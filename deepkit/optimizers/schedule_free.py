"""Schedule-free AdamW."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.optimizers.optimizer import Change, Optimizer, checked_epsilon
from deepkit.optimizers.schedules import LearningRate


class ScheduleFreeAdamW(Optimizer):
    """Average the steps so far, in place of lowering the rate (Defazio and others, 2024).

    A scout `z` moves by `rate * g / (sqrt(mean(g**2)) + epsilon)`, and `x` is the mean of all its
    places. The weight, where gradients are taken, is `beta_1 * x + (1 - beta_1) * z`. The rate
    rises from zero over `warmup_steps`.

    >>> w, optimizer = deepkit.Variable(1.0), deepkit.optimizers.ScheduleFreeAdamW(0.25, beta_1=1.0)
    >>> for _ in range(3):  # the scout is at 0.75, 0.5 and 0.25
    ...     optimizer.apply_gradients([(40.0, w)])
    >>> round(w, 4)
    0.5
    """

    slots = ("scout", "square")
    _sees_weight = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.0025,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        warmup_steps: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2 = number("beta_1", beta_1, 0, 1), number("beta_2", beta_2, 0, 1)
        self.epsilon = checked_epsilon(epsilon)
        number("warmup_steps", warmup_steps)
        self.warmup_steps = warmup_steps

    def _new_slot(self, variable: Variable, name: str) -> Variable:
        start = (lambda shape, dtype: variable.numpy().copy()) if name == "scout" else "zeros"
        return self.add_variable_from_reference(variable, name, start)

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        scout, square, weight = slots
        rate = rate * ops.minimum(step / self.warmup_steps, 1) if self.warmup_steps else rate
        square = self.beta_2 * square + (1 - self.beta_2) * gradient**2
        move = rate * gradient / (ops.sqrt(square / (1 - self.beta_2**step)) + self.epsilon)
        scout = scout - move
        # `x` goes `1 / step` of the way to the scout. The weight and the scout tell where it is.
        change = (weight - scout) / step + (1 - 1 / step) * (1 - self.beta_1) * move
        return change, [scout, square]
