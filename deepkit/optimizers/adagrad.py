"""Adagrad and its relatives, which slow each element down by the gradients that it has had."""

from __future__ import annotations

import math
from typing import Any

from deepkit import initializers, ops
from deepkit.configs.arguments import number
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.optimizers.optimizer import Change, Optimizer, checked_epsilon
from deepkit.optimizers.schedules import LearningRate


class _SumOfSquares(Optimizer):
    def __init__(
        self, learning_rate: LearningRate, initial_accumulator_value: float, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.initial_accumulator_value = number(
            "initial_accumulator_value", initial_accumulator_value
        )

    def _new_slot(self, variable: Variable, name: str) -> Variable:
        start = self.initial_accumulator_value if name == "accumulator" else 0.0
        return self.add_variable_from_reference(variable, name, initializers.Constant(start))


class Adagrad(_SumOfSquares):
    """`w -= rate * g / sqrt(sum(g**2) + epsilon)`, summed over all steps (Duchi and others, 2011).

    The sum starts at `initial_accumulator_value`.

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.Adagrad(0.25, 0.0).apply_gradients([(40.0, w)])
    >>> w.value
    Tensor(0.75)
    """

    slots = ("accumulator",)

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, initial_accumulator_value, **kwargs)
        self.epsilon = checked_epsilon(epsilon)

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        total = slots[0] + gradient**2
        return rate * gradient / ops.sqrt(total + self.epsilon), [total]


class Adadelta(Optimizer):
    """`w -= rate * move`, where `move = g * rms(earlier moves) / rms(g)` (Zeiler, 2012).

    `rms(x)` is `sqrt(mean(x**2) + epsilon)`, with the memory `rho`. The paper's rate is 1.

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.Adadelta(1.0, rho=0.0, epsilon=0.01).apply_gradients([(40.0, w)])
    >>> round(w, 4)
    0.9
    """

    slots = ("square", "square_move")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.95,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.epsilon = number("rho", rho, 0, 1), checked_epsilon(epsilon)

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        square = self.rho * slots[0] + (1 - self.rho) * gradient**2
        move = gradient * ops.sqrt(slots[1] + self.epsilon) / ops.sqrt(square + self.epsilon)
        return rate * move, [square, self.rho * slots[1] + (1 - self.rho) * move**2]


class Ftrl(_SumOfSquares):
    """Follow the regularized leader: go to the weight that would have been best for all steps.

    Without penalties this is Adagrad from a start at zero. `l1_regularization_strength` sets many
    weights to exactly zero, which suits large linear models (McMahan and others, 2013).

    >>> w = deepkit.Variable(0.5)
    >>> deepkit.optimizers.Ftrl(1.0, l1_regularization_strength=9.0).apply_gradients([(4.0, w)])
    >>> w.value
    Tensor(0.)
    """

    slots = ("accumulator", "linear")
    _sees_weight = True

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, initial_accumulator_value, **kwargs)
        self.learning_rate_power = number("learning_rate_power", learning_rate_power, -math.inf, 0)
        self.l1_regularization_strength = number(
            "l1_regularization_strength", l1_regularization_strength
        )
        self.l2_regularization_strength = number(
            "l2_regularization_strength", l2_regularization_strength
        )
        self.l2_shrinkage_regularization_strength = number(
            "l2_shrinkage_regularization_strength", l2_shrinkage_regularization_strength
        )
        self.beta = number("beta", beta)

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        earlier, linear, weight = slots
        total, l1 = earlier + gradient**2, self.l1_regularization_strength
        before, after = (x**-self.learning_rate_power for x in (earlier, total))
        shrinkage = 2 * self.l2_shrinkage_regularization_strength * weight
        linear = linear + gradient + shrinkage - (after - before) / rate * weight
        curvature = (after + self.beta) / rate + 2 * self.l2_regularization_strength
        best = ops.divide_no_nan(ops.clip(linear, -l1, l1) - linear, curvature)
        return weight - best, [total, linear]
