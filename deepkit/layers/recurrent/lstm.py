"""Long short-term memory (Hochreiter and Schmidhuber, 1997)."""

from __future__ import annotations

from typing import Any

from deepkit import activations, ops
from deepkit.configs.registry import Identifier
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.recurrent.cell import BuiltInCell, Noise
from deepkit.layers.recurrent.ready_made import OfCell, ReadyMadeRNN


class LSTMCell(BuiltInCell):
    """One step of `LSTM`. Its states are the output `h` and the memory `c`.

        i, f, g, o = split(x @ kernel + h @ recurrent_kernel + bias)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    `activation` is the tanh and `recurrent_activation` the sigmoid. With `unit_forget_bias`, the
    bias of `f` starts at 1, so that the cell begins by remembering.

    >>> output, (h, c) = layers.LSTMCell(4)(np.ones((1, 3)), [ops.zeros((1, 4))] * 2)
    >>> c.shape
    (1, 4)
    """

    _gates = 4

    def __init__(
        self,
        units: int,
        activation: Identifier = "tanh",
        recurrent_activation: Identifier = "sigmoid",
        use_bias: bool = True,
        *,
        unit_forget_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(units, activation, use_bias, **kwargs)
        self.recurrent_activation = activations.get(recurrent_activation)
        self.unit_forget_bias = unit_forget_bias
        self.state_size = [self.units, self.units]

    def _add_bias(self, columns: int) -> Any:
        def remembering(shape: Shape, dtype: DTypeLike) -> Tensor:
            i, _, g, o = ops.split(self.bias_initializer(shape, dtype=dtype), 4)
            return ops.concatenate([i, ops.ones_like(i), g, o])

        return self.add_weight(
            (columns,),
            remembering if self.unit_forget_bias else self.bias_initializer,
            regularizer=self.bias_regularizer,
            constraint=self.bias_constraint,
            name="bias",
        )

    def _step(self, projected: Tensor, noise: Noise, *states: Tensor) -> list[Tensor]:
        h, c = states
        gate = self.recurrent_activation
        i, f, g, o = ops.split(projected + self._recurrent(h, noise), 4, self._channels)
        c = gate(f) * c + gate(i) * self.activation(g)
        return [gate(o) * self.activation(c), c]

    def _recurrent(self, h: Tensor, noise: Noise) -> Tensor:
        return self._product(h, self.recurrent_kernel, noise.state)


class LSTM(ReadyMadeRNN):
    """Runs an `LSTMCell` along `(batch, steps, features)`, giving `(batch, units)`.

    It takes the arguments of both the cell and `RNN`.

    >>> output, h, c = layers.LSTM(4, return_state=True)(np.ones((2, 5, 3)))
    >>> output.shape
    (2, 4)
    """

    recurrent_activation, unit_forget_bias = OfCell(), OfCell()

    def __init__(
        self,
        units: int,
        activation: Identifier = "tanh",
        recurrent_activation: Identifier = "sigmoid",
        use_bias: bool = True,
        *,
        unit_forget_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        own = {
            "units": units,
            "recurrent_activation": recurrent_activation,
            "unit_forget_bias": unit_forget_bias,
        }
        super().__init__(LSTMCell, own, activation=activation, use_bias=use_bias, **kwargs)
