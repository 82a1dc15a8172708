"""The gated recurrent unit (Cho and others, 2014)."""

from __future__ import annotations

from typing import Any

from deepkit import activations, ops
from deepkit.configs.registry import Identifier
from deepkit.core.tensor import Tensor
from deepkit.layers.recurrent.cell import BuiltInCell, Noise
from deepkit.layers.recurrent.ready_made import OfCell, ReadyMadeRNN
from deepkit.layers.state import add_named_weight


class GRUCell(BuiltInCell):
    """One step of `GRU`. The gate `z` keeps the state `h`, and `r` lets it into the candidate.

        xz, xr, xg = split(x @ kernel + bias[0])
        hz, hr, hg = split(h @ recurrent_kernel + bias[1])
        z, r = sigmoid(xz + hz), sigmoid(xr + hr)
        h = z * h + (1 - z) * tanh(xg + r * hg)

    Without `reset_after`, `r` multiplies `h` before the product, and there is one row of biases.

    >>> output, (h,) = layers.GRUCell(4)(np.ones((1, 3)), [ops.zeros((1, 4))])
    >>> h.shape
    (1, 4)
    """

    _gates = 3

    def __init__(
        self,
        units: int,
        activation: Identifier = "tanh",
        recurrent_activation: Identifier = "sigmoid",
        use_bias: bool = True,
        *,
        reset_after: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, activation, use_bias, **kwargs)
        self.recurrent_activation = activations.get(recurrent_activation)
        self.reset_after = reset_after

    def _add_bias(self, columns: int) -> Any:
        return add_named_weight(self, "bias", (2, columns) if self.reset_after else (columns,))

    def _project(self, inputs: Tensor, noise: Noise) -> Tensor:
        if self.bias is None or not self.reset_after:
            return super()._project(inputs, noise)
        return self._product(inputs, self.kernel, noise.inputs) + self.bias[0]

    def _step(self, projected: Tensor, noise: Noise, *states: Tensor) -> list[Tensor]:
        (h,), gate, kernel = states, self.recurrent_activation, self.recurrent_kernel
        xz, xr, xg = ops.split(projected, 3, axis=-1)
        if self.reset_after:
            recurrent = self._product(h, kernel, noise.state)
            recurrent = recurrent if self.bias is None else recurrent + self.bias[1]
            hz, hr, hg = ops.split(recurrent, 3, axis=-1)
            hg = gate(xr + hr) * hg
        else:
            for_gates, for_candidate = ops.split(kernel, [2 * self.units], axis=-1)
            hz, hr = ops.split(self._product(h, for_gates, noise.state[:2]), 2, axis=-1)
            hg = self._product(gate(xr + hr) * h, for_candidate, noise.state[2:])
        z = gate(xz + hz)
        return [z * h + (1 - z) * self.activation(xg + hg)]


class GRU(ReadyMadeRNN):
    """Runs a `GRUCell` along `(batch, steps, features)`, giving `(batch, units)`.

    It takes the arguments of both the cell and `RNN`.

    >>> layers.GRU(4)(np.ones((2, 5, 3))).shape
    (2, 4)
    """

    recurrent_activation, reset_after = OfCell(), OfCell()

    def __init__(
        self,
        units: int,
        activation: Identifier = "tanh",
        recurrent_activation: Identifier = "sigmoid",
        use_bias: bool = True,
        *,
        reset_after: bool = True,
        **kwargs: Any,
    ) -> None:
        own = {
            "units": units,
            "recurrent_activation": recurrent_activation,
            "reset_after": reset_after,
        }
        super().__init__(GRUCell, own, activation=activation, use_bias=use_bias, **kwargs)
