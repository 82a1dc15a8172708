"""The layer that brings raw numbers, such as pixels, into a useful range."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import data_format_of
from deepkit.core.dtypes import as_dtype, widened
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.layers.layer import Layer


class Rescaling(Layer):
    """`inputs * scale + offset` as floats, in any shape. Each is a number or one for each channel.

    The channels of images are where `config.image_data_format()` says.

    >>> layers.Rescaling(1 / 255)(np.array([0, 255], "uint8"))
    Tensor([0., 1.])
    """

    __full_precision__ = True
    supports_masking = True

    def __init__(self, scale: TensorLike, offset: TensorLike = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale, self.offset = scale, offset

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, widened(as_dtype(self.compute_dtype)))

        def by_channel(numbers: TensorLike) -> Tensor:
            numbers = ops.cast(numbers, x.dtype)
            if numbers.ndim == 1 and x.ndim >= 3 and data_format_of(None) == "channels_first":
                return numbers.reshape(-1, *[1] * max(x.ndim - 2, 2))
            return numbers

        return x * by_channel(self.scale) + by_channel(self.offset)
