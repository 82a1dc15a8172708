"""The plainest recurrent layer (Elman, 1990)."""

from __future__ import annotations

from typing import Any

from deepkit.configs.registry import Identifier
from deepkit.core.tensor import Tensor
from deepkit.layers.recurrent.cell import BuiltInCell, Noise
from deepkit.layers.recurrent.ready_made import ReadyMadeRNN


class SimpleRNNCell(BuiltInCell):
    """One step of `SimpleRNN`: `h = activation(x @ kernel + h @ recurrent_kernel + bias)`.

    >>> output, (h,) = layers.SimpleRNNCell(4)(np.ones((1, 3)), [ops.zeros((1, 4))])
    >>> h.shape
    (1, 4)
    """

    def _step(self, projected: Tensor, noise: Noise, *states: Tensor) -> list[Tensor]:
        (h,) = states
        return [self.activation(projected + self._product(h, self.recurrent_kernel, noise.state))]


class SimpleRNN(ReadyMadeRNN):
    """Runs a `SimpleRNNCell` along `(batch, steps, features)`, giving `(batch, units)`.

    It takes the arguments of both the cell and `RNN`.

    >>> layers.SimpleRNN(4, return_sequences=True)(np.ones((2, 5, 3))).shape
    (2, 5, 4)
    """

    def __init__(
        self, units: int, activation: Identifier = "tanh", use_bias: bool = True, **kwargs: Any
    ) -> None:
        own = {"units": units}
        super().__init__(SimpleRNNCell, own, activation=activation, use_bias=use_bias, **kwargs)
