"""The LSTM whose products are convolutions, for videos and the like (Shi and others, 2015)."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from deepkit import ops
from deepkit.configs.arguments import Sizes, data_format_of, integer, integers
from deepkit.configs.registry import Identifier
from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.recurrent.cell import Noise
from deepkit.layers.recurrent.lstm import LSTMCell
from deepkit.layers.recurrent.ready_made import OfCell, ReadyMadeRNN
from deepkit.layers.recurrent.rnn import SequenceSpec
from deepkit.symbolic import KerasTensor


class _ConvLSTMCell(LSTMCell):
    def __init__(
        self,
        filters: int,
        kernel_size: Shape,
        strides: Shape,
        padding: str,
        data_format: str,
        dilation_rate: Shape,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, **kwargs)
        self.filters, self.kernel_size, self.strides = filters, kernel_size, strides
        self.padding, self.data_format, self.dilation_rate = padding, data_format, dilation_rate
        self._channels = -1 if data_format == "channels_last" else -len(kernel_size) - 1

    def build(self, input_shape: Shape) -> None:
        if None in input_shape[1:]:
            raise ValueError(
                f"The states are as large as a frame, but its shape {input_shape[1:]} isn't fully "
                "known. In `Input`, only the number of steps may be None."
            )
        self._add_weights(self.kernel_size, input_shape[self._channels])
        self._input_shape = tuple(input_shape[1:])
        frame: Any = KerasTensor((1, *self._input_shape), self.kernel.dtype)
        self._state_shape = self._convolve(frame, self.kernel[..., : self.filters]).shape[1:]

    def _convolve(self, x: Tensor, kernel: Any) -> Tensor:
        leading = x.shape[: -len(self._input_shape)]  # the steps go through as one large batch
        x = ops.reshape(x, (math.prod(leading), *self._input_shape))
        y = ops.conv(x, kernel, self.strides, self.padding, self.data_format, self.dilation_rate)
        return ops.reshape(y, leading + y.shape[1:])

    def _project(self, inputs: Tensor, noise: Noise) -> Tensor:
        projected = self._product(inputs, self.kernel, noise.inputs, self._convolve)
        if self.bias is None:
            return projected
        return projected + self.bias.reshape(self.bias.shape + (1,) * (-self._channels - 1))

    def _recurrent(self, h: Tensor, noise: Noise) -> Tensor:
        def convolve(x: Tensor, kernel: Any) -> Tensor:
            return ops.conv(x, kernel, 1, "same", self.data_format)

        return self._product(h, self.recurrent_kernel, noise.state, convolve)


class _ConvLSTM(ReadyMadeRNN):
    _rank: ClassVar[int]

    filters, kernel_size, strides, padding = OfCell(), OfCell(), OfCell(), OfCell()
    data_format, dilation_rate = OfCell(), OfCell()
    recurrent_activation, unit_forget_bias = OfCell(), OfCell()

    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        activation: Identifier = "tanh",
        recurrent_activation: Identifier = "sigmoid",
        *,
        unit_forget_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        own = {
            "filters": integer("filters", filters),
            "kernel_size": integers("kernel_size", kernel_size, self._rank),
            "strides": integers("strides", strides, self._rank),
            "padding": one_of("padding", str(padding).lower(), ("valid", "same")),
            "data_format": data_format_of(data_format),
            "dilation_rate": integers("dilation_rate", dilation_rate, self._rank),
            "recurrent_activation": recurrent_activation,
            "unit_forget_bias": unit_forget_bias,
        }
        kwargs.setdefault("implementation", 1)  # each gate drops units of its own
        super().__init__(_ConvLSTMCell, own, activation=activation, **kwargs)
        self.input_spec = SequenceSpec(ndim=self._rank + 3)


class ConvLSTM1D(_ConvLSTM):
    """An LSTM with convolutions for products, on `(batch, steps, length, channels)`.

    >>> layers.ConvLSTM1D(4, 3)(np.ones((2, 5, 8, 1))).shape
    (2, 6, 4)
    """

    _rank = 1


class ConvLSTM2D(_ConvLSTM):
    """An LSTM with convolutions for products, on `(batch, steps, height, width, channels)`.

    Strides, padding and dilation are those of the input's convolution. The state keeps its size.

    >>> layers.ConvLSTM2D(4, 3, padding="same")(np.ones((2, 5, 8, 8, 1))).shape
    (2, 8, 8, 4)
    """

    _rank = 2


class ConvLSTM3D(_ConvLSTM):
    """An LSTM with convolutions for products, on `(batch, steps, depth, height, width, channels)`.

    >>> layers.ConvLSTM3D(4, 2)(np.ones((2, 5, 3, 3, 3, 1))).shape
    (2, 2, 2, 2, 4)
    """

    _rank = 3
