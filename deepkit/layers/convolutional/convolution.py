"""Convolution layers. One implementation serves sequences, images and volumes."""

from __future__ import annotations

from typing import Any, ClassVar

from deepkit import ops
from deepkit.configs.arguments import Sizes, data_format_of, integer, integers
from deepkit.configs.registry import Identifier
from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.basic.affine import Affine, activate, add_kernel_and_bias
from deepkit.layers.input_spec import ImageSpec


class Sliding(Affine, abstract=True):
    """The geometry of a kernel that slides along `rank` axes."""

    rank: ClassVar[int]
    _paddings: ClassVar[tuple[str, ...]] = ("valid", "same")

    def __init__(
        self,
        kernel_size: Sizes,
        strides: Sizes,
        padding: str,
        data_format: str | None,
        dilation_rate: Sizes,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.kernel_size = integers("kernel_size", kernel_size, self.rank)
        self.strides = integers("strides", strides, self.rank)
        self.padding = one_of("padding", str(padding).lower(), self._paddings)
        self.data_format = data_format_of(data_format)
        self.dilation_rate = integers("dilation_rate", dilation_rate, self.rank)
        self.input_spec = ImageSpec(self.rank, self.data_format)

    def _fix_channels(self, input_shape: Shape) -> int:
        """Return the number of input channels, and expect that many from now on."""
        channels = input_shape[1 if self.data_format == "channels_first" else -1]
        if channels is None:
            raise ValueError("The kernel's size depends on the channels, so they can't be None.")
        self.input_spec = ImageSpec(self.rank, self.data_format, channels)
        return channels

    def _convolve(self, x: Tensor, kernel: Any) -> Tensor:
        padding = self.padding
        if padding == "causal":
            widths = [(0, 0), (self.dilation_rate[0] * (self.kernel_size[0] - 1), 0)]
            widths.insert(1 if self.data_format == "channels_first" else 2, (0, 0))
            x, padding = ops.pad(x, widths), "valid"
        return ops.conv(x, kernel, self.strides, padding, self.data_format, self.dilation_rate)

    def _finish(self, x: Tensor) -> Tensor:
        return activate(self, x, self.rank if self.data_format == "channels_first" else 0)


class _Conv(Sliding):
    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        groups: int = 1,
        activation: Identifier = None,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        kwargs |= {"activation": activation, "use_bias": use_bias}
        super().__init__(kernel_size, strides, padding, data_format, dilation_rate, **kwargs)
        self.filters, self.groups = integer("filters", filters), integer("groups", groups)
        if self.filters % self.groups:
            raise ValueError(f"`groups={groups}` must divide `filters={filters}`.")

    def build(self, input_shape: Shape) -> None:
        depth, extra = divmod(self._fix_channels(input_shape), self.groups)
        if extra:
            raise ValueError(f"`groups={self.groups}` must divide the number of input channels.")
        add_kernel_and_bias(self, (*self.kernel_size, depth, self.filters), (self.filters,))

    def call(self, inputs: Tensor) -> Tensor:
        return self._finish(self._convolve(inputs, self.kernel))


class Conv1D(_Conv):
    """Like `Conv2D`, from `(batch, steps, channels)` to `(batch, new steps, filters)`.

    With `padding="causal"`, an output depends on no later input.

    >>> layers.Conv1D(8, 3, padding="causal")(deepkit.Input((10, 2))).shape
    (None, 10, 8)
    """

    rank, _paddings = 1, ("valid", "same", "causal")


class Conv2D(_Conv):
    """Slides `filters` kernels over images: `activation(sum(window * kernel) + bias)`.

    It maps `(batch, height, width, channels)` to `(batch, new height, new width, filters)`. "valid"
    padding uses only whole windows; "same" adds zeros, for `ceil(size / strides)` of them.
    `dilation_rate` spreads the kernel's taps, and `groups` splits the channels into blocks that
    don't mix. The kernel is `(*kernel_size, channels / groups, filters)`. The other arguments are
    those of `Dense`.

    >>> layers.Conv2D(32, 3, strides=2)(deepkit.Input((28, 28, 1))).shape
    (None, 13, 13, 32)
    """

    rank = 2


class Conv3D(_Conv):
    """Like `Conv2D`, for `(batch, depth, height, width, channels)`.

    >>> layers.Conv3D(8, 3)(deepkit.Input((5, 6, 7, 1))).shape
    (None, 3, 4, 5, 8)
    """

    rank = 3


class _ConvTranspose(Sliding):
    def __init__(
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        output_padding: Any = None,
        data_format: str | None = None,
        dilation_rate: Sizes = 1,
        activation: Identifier = None,
        use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        kwargs |= {"activation": activation, "use_bias": use_bias}
        super().__init__(kernel_size, strides, padding, data_format, dilation_rate, **kwargs)
        self.filters, self.output_padding = integer("filters", filters), output_padding
        if output_padding is not None:
            self.output_padding = integers("output_padding", output_padding, self.rank, minimum=0)
            if any(map(int.__ge__, self.output_padding, self.strides)):
                raise ValueError(
                    f"`output_padding={output_padding}` must be less than `strides={strides}`."
                )

    def build(self, input_shape: Shape) -> None:
        shape = (*self.kernel_size, self.filters, self._fix_channels(input_shape))
        add_kernel_and_bias(self, shape, (self.filters,))

    def call(self, inputs: Tensor) -> Tensor:
        geometry = self.strides, self.padding, self.output_padding, self.data_format
        return self._finish(ops.conv_transpose(inputs, self.kernel, *geometry, self.dilation_rate))


class Conv1DTranspose(_ConvTranspose):
    """Like `Conv2DTranspose`, for `(batch, steps, channels)`.

    >>> layers.Conv1DTranspose(8, 3, strides=2)(deepkit.Input((10, 2))).shape
    (None, 21, 8)
    """

    rank = 1


class Conv2DTranspose(_ConvTranspose):
    """Stamps its kernel once for each input pixel, `strides` apart: the adjoint of `Conv2D`.

    It enlarges `(batch, height, width, channels)` to the size that the matching `Conv2D` would
    shrink to that. `output_padding` chooses among such sizes. The kernel is
    `(*kernel_size, filters, channels)`.

    >>> layers.Conv2DTranspose(8, 3, strides=2, padding="same")(deepkit.Input((7, 7, 2))).shape
    (None, 14, 14, 8)
    """

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """Like `Conv2DTranspose`, for `(batch, depth, height, width, channels)`.

    >>> layers.Conv3DTranspose(8, 2, strides=2)(deepkit.Input((1, 2, 3, 1))).shape
    (None, 2, 4, 6, 8)
    """

    rank = 3

    def __init__(  # here Keras has `data_format` before `output_padding`
        self,
        filters: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: str = "valid",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(filters, kernel_size, strides, padding, data_format=data_format, **kwargs)


Convolution1D, Convolution2D, Convolution3D = Conv1D, Conv2D, Conv3D
Convolution1DTranspose, Convolution2DTranspose = Conv1DTranspose, Conv2DTranspose
Convolution3DTranspose = Conv3DTranspose
