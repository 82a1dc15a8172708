"""Adam and its relatives, which all follow a running mean of the gradient."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Variable
from deepkit.optimizers.optimizer import REGISTRY, Change, Optimizer, checked_epsilon
from deepkit.optimizers.schedules import LearningRate


class Adam(Optimizer):
    """Follow the gradient's running mean, scaled by its running magnitude (Kingma and Ba, 2015).

    `w -= rate * mean(g) / (sqrt(mean(g**2)) + epsilon)`, with memories `beta_1` and `beta_2`, and
    corrected for both means starting at zero. `amsgrad` divides by the largest magnitude so far.

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.Adam(0.25).apply_gradients([(40.0, w)])
    >>> round(w, 4)
    0.75
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2 = number("beta_1", beta_1, 0, 1), number("beta_2", beta_2, 0, 1)
        self.epsilon, self.amsgrad = checked_epsilon(epsilon), amsgrad

    @property
    def slots(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("mean", "square", "largest_square") if self.amsgrad else ("mean", "square")

    def _slot_groups(self) -> list[tuple[str, ...]]:
        return [self.slots[:2], self.slots[2:]]

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        mean = self.beta_1 * slots[0] + (1 - self.beta_1) * gradient
        square = self.beta_2 * slots[1] + (1 - self.beta_2) * gradient**2
        state = [mean, square, ops.maximum(square, slots[2])] if self.amsgrad else [mean, square]
        unbias = ops.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        return rate * unbias * mean / (ops.sqrt(state[-1]) + self.epsilon), state


@REGISTRY.register("adamw")
class AdamW(Adam):
    """Adam, after shrinking each weight by `rate * weight_decay` (Loshchilov and Hutter, 2019).

    Unlike an L2 penalty, the decay isn't divided by the gradient's magnitude.

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.AdamW(0.5, weight_decay=0.5).apply_gradients([(0.0, w)])
    >>> w.value
    Tensor(0.75)
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs["weight_decay"] = number("weight_decay", weight_decay)
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, **kwargs)


class _TwoMemories(Optimizer):
    slots: tuple[str, ...] = ("mean", "square")

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2 = number("beta_1", beta_1, 0, 1), number("beta_2", beta_2, 0, 1)
        self.epsilon = checked_epsilon(epsilon)


class Adamax(_TwoMemories):
    """Adam with a fading maximum as the scale: `peak = max(beta_2 * peak, |g|)`.

    `w -= rate * mean(g) / (peak + epsilon)` (Kingma and Ba, 2015).

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.Adamax(0.25).apply_gradients([(40.0, w)])
    >>> round(w, 4)
    0.75
    """

    slots = ("mean", "peak")

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        mean = self.beta_1 * slots[0] + (1 - self.beta_1) * gradient
        peak = ops.maximum(self.beta_2 * slots[1], ops.abs(gradient))
        return rate / (1 - self.beta_1**step) * mean / (peak + self.epsilon), [mean, peak]


class Nadam(_TwoMemories):
    """Adam with Nesterov momentum: it follows the mean that the next step would have (Dozat, 2016).

    The momentum warms up as `beta_1 * (1 - 0.96**step / 2)`.

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.Nadam(0.25, beta_1=0.0).apply_gradients([(40.0, w)])
    >>> round(w, 4)
    0.75
    """

    def build(self, variables: Iterable[Variable]) -> None:
        super().build(variables)
        if not hasattr(self, "_product"):  # of all momentums so far, to undo the start at zero
            dtype = next((variable.dtype for variable in self._weights), None)
            self._product = self.add_variable((), "ones", dtype, name="momentum_product")

    def _momentum(self, step: Tensor) -> Tensor:
        return self.beta_1 * (1 - 0.96**step / 2)

    def _update(self, gradients: dict[Variable, Tensor]) -> None:
        step = ops.cast(self.iterations + 1, self._product.dtype)
        self._product.assign(self._product * self._momentum(step))
        super()._update(gradients)

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        mean = self.beta_1 * slots[0] + (1 - self.beta_1) * gradient
        square = self.beta_2 * slots[1] + (1 - self.beta_2) * gradient**2
        now, then = self._momentum(step), self._momentum(step + 1)
        product = self._product.astype(step.dtype)
        ahead = then / (1 - product * then) * mean + (1 - now) / (1 - product) * gradient
        magnitude = ops.sqrt(square / (1 - self.beta_2**step))
        return rate * ahead / (magnitude + self.epsilon), [mean, square]


class Lamb(_TwoMemories):
    """Step in Adam's direction, by the share `rate` of each weight's own length.

    That keeps all layers at one pace, which suits very large batches (You and others, 2020).

    >>> w = deepkit.Variable(8.0)
    >>> deepkit.optimizers.Lamb(0.25).apply_gradients([(40.0, w)])
    >>> round(w, 4)
    6.0
    """

    _sees_weight = True

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        mean = self.beta_1 * slots[0] + (1 - self.beta_1) * gradient
        square = self.beta_2 * slots[1] + (1 - self.beta_2) * gradient**2
        magnitude = ops.sqrt(square / (1 - self.beta_2**step))
        direction = mean / (1 - self.beta_1**step) / (magnitude + self.epsilon)
        wanted, length = (ops.sqrt(ops.sum(x**2)) for x in (slots[2], direction))
        trust = ops.where((wanted > 0) & (length > 0), ops.divide_no_nan(wanted, length), 1)
        return rate * trust * direction, [mean, square]
