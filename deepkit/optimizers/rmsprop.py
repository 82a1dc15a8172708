"""RMSprop."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.tensor import Tensor
from deepkit.optimizers.optimizer import REGISTRY, Change, Optimizer, checked_epsilon
from deepkit.optimizers.schedules import LearningRate


@REGISTRY.register("rmsprop")
class RMSprop(Optimizer):
    """Divide the gradient by its running magnitude: `w -= rate * g / sqrt(mean(g**2) + epsilon)`.

    `rho` is the running mean's memory. `centered` divides by the standard deviation instead, and
    `momentum` carries that share of each step over to the next (Tieleman and Hinton, 2012).

    >>> w = deepkit.Variable(1.0)
    >>> deepkit.optimizers.RMSprop(0.25, rho=0.0).apply_gradients([(40.0, w)])
    >>> w.value
    Tensor(0.75)
    """

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.momentum = number("rho", rho, 0, 1), number("momentum", momentum, 0, 1)
        self.epsilon, self.centered = checked_epsilon(epsilon), centered

    @property
    def slots(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("square", *["momentum"] * bool(self.momentum), *["mean"] * self.centered)

    def _slot_groups(self) -> list[tuple[str, ...]]:
        return [(name,) for name in self.slots]

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        state = dict(zip(self.slots, slots, strict=True))
        spread = state["square"] = self.rho * state["square"] + (1 - self.rho) * gradient**2
        if self.centered:
            state["mean"] = self.rho * state["mean"] + (1 - self.rho) * gradient
            spread = spread - state["mean"] ** 2
        change = rate * gradient / ops.sqrt(spread + self.epsilon)
        if self.momentum:
            change = state["momentum"] = self.momentum * state["momentum"] + change
        return change, list(state.values())
