"""Convolutions that filter each channel by itself, which takes far fewer weights."""

from __future__ import annotations

from typing import Any

from deepkit import constraints, initializers, ops, regularizers
from deepkit.configs.arguments import Sizes, integer
from deepkit.configs.registry import Identifier
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.convolutional.convolution import Sliding
from deepkit.layers.state import add_named_weight


class _Channelwise(Sliding):
    __not_in_config__ = frozenset({"kernel_initializer", "kernel_regularizer", "kernel_constraint"})

    def __init__(
        self,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        activation: Identifier = None,
        use_bias: bool = True,
        *,
        depthwise_initializer: Identifier = "glorot_uniform",
        depthwise_regularizer: Identifier = None,
        depthwise_constraint: Identifier = None,
        **kwargs: Any,
    ) -> None:
        for name in sorted(self.__not_in_config__ & kwargs.keys()):
            raise TypeError(
                f"{type(self).__name__} has no argument `{name}`. Did you mean "
                f"{name.replace('kernel', 'depthwise')!r}?"
            )
        kwargs |= {"activation": activation, "use_bias": use_bias}
        super().__init__(kernel_size, strides, padding, data_format, dilation_rate, **kwargs)
        self.depth_multiplier = integer("depth_multiplier", depth_multiplier)
        self.depthwise_initializer = initializers.get(depthwise_initializer)
        self.depthwise_regularizer = regularizers.get(depthwise_regularizer)
        self.depthwise_constraint = constraints.get(depthwise_constraint)

    def _add_depthwise(self, name: str, input_shape: Shape) -> Any:
        shape = (*self.kernel_size, self._fix_channels(input_shape), self.depth_multiplier)
        return add_named_weight(self, name, shape, "depthwise")

    def _filter(self, x: Tensor, kernel: Any) -> Tensor:
        """A convolution in which each input channel is a group of its own."""
        return self._convolve(x, kernel.reshape(*self.kernel_size, 1, -1))


class _Depthwise(_Channelwise):
    def build(self, input_shape: Shape) -> None:
        self.kernel = self._add_depthwise("kernel", input_shape)
        filters = self.kernel.shape[-2] * self.depth_multiplier
        self.bias = add_named_weight(self, "bias", (filters,)) if self.use_bias else None

    def call(self, inputs: Tensor) -> Tensor:
        return self._finish(self._filter(inputs, self.kernel))


class DepthwiseConv1D(_Depthwise):
    """Like `DepthwiseConv2D`, for `(batch, steps, channels)`.

    >>> layers.DepthwiseConv1D(3, depth_multiplier=2)(deepkit.Input((10, 4))).shape
    (None, 8, 8)
    """

    rank, _paddings = 1, ("valid", "same", "causal")


class DepthwiseConv2D(_Depthwise):
    """Slides `depth_multiplier` kernels over each channel of images, without mixing the channels.

    Output channel `c * depth_multiplier + m` comes from input channel `c`. The kernel is
    `(*kernel_size, channels, depth_multiplier)`, and takes a `depthwise_initializer`,
    `depthwise_regularizer` and `depthwise_constraint`. The other arguments are those of `Conv2D`.

    >>> layers.DepthwiseConv2D(3, depth_multiplier=2)(deepkit.Input((28, 28, 3))).shape
    (None, 26, 26, 6)
    """

    rank = 2


class _Separable(_Channelwise):
    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        depth_multiplier: int = 1,
        activation: Identifier = None,
        use_bias: bool = True,
        *,
        pointwise_initializer: Identifier = "glorot_uniform",
        pointwise_regularizer: Identifier = None,
        pointwise_constraint: Identifier = None,
        **kwargs: Any,
    ) -> None:
        geometry = kernel_size, strides, padding, depth_multiplier, data_format, dilation_rate
        super().__init__(*geometry, activation, use_bias, **kwargs)
        self.filters = integer("filters", filters)
        self.pointwise_initializer = initializers.get(pointwise_initializer)
        self.pointwise_regularizer = regularizers.get(pointwise_regularizer)
        self.pointwise_constraint = constraints.get(pointwise_constraint)

    def build(self, input_shape: Shape) -> None:
        self.depthwise_kernel = self._add_depthwise("depthwise_kernel", input_shape)
        depth = self.depthwise_kernel.shape[-2] * self.depth_multiplier
        shape = (*[1] * self.rank, depth, self.filters)
        self.pointwise_kernel = add_named_weight(self, "pointwise_kernel", shape, "pointwise")
        self.bias = add_named_weight(self, "bias", (self.filters,)) if self.use_bias else None

    def call(self, inputs: Tensor) -> Tensor:
        x = self._filter(inputs, self.depthwise_kernel)
        return self._finish(ops.conv(x, self.pointwise_kernel, data_format=self.data_format))


class SeparableConv1D(_Separable):
    """Like `SeparableConv2D`, for `(batch, steps, channels)`.

    >>> layers.SeparableConv1D(16, 3)(deepkit.Input((10, 4))).shape
    (None, 8, 16)
    """

    rank, _paddings = 1, ("valid", "same", "causal")


class SeparableConv2D(_Separable):
    """A `DepthwiseConv2D`, and then a 1x1 convolution that mixes the channels into `filters`.

    The second kernel takes a `pointwise_initializer`, `pointwise_regularizer` and
    `pointwise_constraint`. The bias and the activation come after both (Chollet, 2017).

    >>> layers.SeparableConv2D(64, 3, padding="same")(deepkit.Input((28, 28, 32))).shape
    (None, 28, 28, 64)
    """

    rank = 2


SeparableConvolution1D, SeparableConvolution2D = SeparableConv1D, SeparableConv2D
