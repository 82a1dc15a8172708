"""Muon."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import integer, number
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.variable import Variable
from deepkit.optimizers.optimizer import Change, Optimizer, checked_epsilon
from deepkit.optimizers.schedules import LearningRate
from deepkit.optimizers.several import checked_pattern


class Muon(Optimizer):
    """Move a matrix equally far in all the directions that its momentum has (Jordan, 2024).

    For the momentum `U @ S @ V.T` of an `(n, m)` matrix, the step is about
    `rate * rms_rate * sqrt(max(n, m)) * U @ V.T`, whose size is like Adam's (Liu and others, 2025).

    The other weights follow AdamW, at `adam_lr_ratio` times the rate: those that aren't matrices,
    those with "embedding" in their `path`, and those whose `path` holds one of the patterns in
    `exclude_layers`. Name the output layer there.

    >>> w = deepkit.Variable(np.zeros((2, 2), "float32"))
    >>> gradient = np.diag([100.0, 1.0])
    >>> deepkit.optimizers.Muon(1.0, rms_rate=None).apply_gradients([(gradient, w)])
    >>> round(w[0, 0], 1), round(w[1, 1], 1)
    (-0.7, -0.7)
    """

    slots = ("mean", "square")  # only the weights that follow Adam have a square

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        adam_beta_1: float = 0.9,
        adam_beta_2: float = 0.999,
        adam_weight_decay: float | None = 0.004,
        epsilon: float = 1e-7,
        weight_decay: float | None = 0.004,
        *,
        exclude_layers: Sequence[str] | None = None,
        exclude_embeddings: bool = True,
        muon_a: float = 3.4445,
        muon_b: float = -4.7750,
        muon_c: float = 2.0315,
        adam_lr_ratio: float = 1,
        momentum: float = 0.95,
        ns_steps: int = 5,
        nesterov: bool = True,
        rms_rate: float | None = 0.2,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, weight_decay, **kwargs)
        self.adam_beta_1 = number("adam_beta_1", adam_beta_1, 0, 1)
        self.adam_beta_2 = number("adam_beta_2", adam_beta_2, 0, 1)
        self.adam_weight_decay = (
            None if adam_weight_decay is None else number("adam_weight_decay", adam_weight_decay)
        )
        self.adam_lr_ratio = number("adam_lr_ratio", adam_lr_ratio)
        self.epsilon = checked_epsilon(epsilon)
        patterns = [exclude_layers] if isinstance(exclude_layers, str) else exclude_layers or ()
        self.exclude_layers = [checked_pattern(pattern) for pattern in patterns]
        self.exclude_embeddings = exclude_embeddings
        self.muon_a = number("muon_a", muon_a, -math.inf)
        self.muon_b = number("muon_b", muon_b, -math.inf)
        self.muon_c = number("muon_c", muon_c, -math.inf)
        self.momentum, self.nesterov = number("momentum", momentum, 0, 1), nesterov
        self.ns_steps = integer("ns_steps", ns_steps, 0)
        self.rms_rate = None if rms_rate is None else number("rms_rate", rms_rate)

    def _follows_adam(self, weight: Variable) -> bool:
        is_table = self.exclude_embeddings and "embedding" in weight.path.lower()
        is_named = any(re.search(pattern, weight.path) for pattern in self.exclude_layers)
        return weight.ndim != 2 or is_table or is_named

    def _slot_order(self) -> list[tuple[Variable, str]]:
        order = super()._slot_order()
        return [(w, name) for w, name in order if name != "square" or self._follows_adam(w)]

    def _decay_of(self, variable: Variable) -> float | None:
        return self.adam_weight_decay if self._follows_adam(variable) else self.weight_decay

    def update_step(self, gradient: Tensor, variable: Variable, learning_rate: TensorLike) -> None:
        if self._follows_adam(variable):
            super().update_step(gradient, variable, learning_rate * self.adam_lr_ratio)
            return
        mean = self._slot(variable, "mean")
        mean.assign(self.momentum * mean + gradient)
        heading = gradient + self.momentum * mean if self.nesterov else mean.value
        direction = self.zeropower_via_newtonschulz5(heading, self.ns_steps)
        variable.assign_sub(self.lr_adjust(ops.cast(learning_rate, variable.dtype) * direction))

    def change(self, gradient: Tensor, rate: Tensor, step: Tensor, *slots: Tensor) -> Change:
        """Adam's rule, for the weights that follow it."""
        mean = self.adam_beta_1 * slots[0] + (1 - self.adam_beta_1) * gradient
        square = self.adam_beta_2 * slots[1] + (1 - self.adam_beta_2) * gradient**2
        unbias = ops.sqrt(1 - self.adam_beta_2**step) / (1 - self.adam_beta_1**step)
        return rate * unbias * mean / (ops.sqrt(square) + self.epsilon), [mean, square]

    def zeropower_via_newtonschulz5(self, x: Tensor, steps: int) -> Tensor:
        """Bring a matrix's singular values near 1: each step maps `s` to `a s + b s³ + c s⁵`."""
        if x.shape[0] > x.shape[1]:  # so that `x @ x.T` is the smaller square
            return self.zeropower_via_newtonschulz5(x.T, steps).T
        x = x / (ops.sqrt(ops.sum(x**2)) + 1e-7)
        for _ in range(steps):
            square = x @ x.T
            x = self.muon_a * x + (self.muon_b * square + self.muon_c * (square @ square)) @ x
        return x

    def lr_adjust(self, x: Tensor) -> Tensor:
        """Scale a matrix whose singular values are 1 to the root mean square `rms_rate`."""
        return x if self.rms_rate is None else x * (self.rms_rate * math.sqrt(max(x.shape)))
