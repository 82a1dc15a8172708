"""Pooling layers: the maximum or the mean of each window, or of each whole channel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from deepkit import ops
from deepkit.configs.arguments import Sizes, integers
from deepkit.core.aliases import Nest
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.layers.convolutional.spatial import Spatial


class _Pooling(Spatial):
    _pool: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: str = "valid",
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.pool_size = integers("pool_size", pool_size, self.rank)
        self.strides = (
            self.pool_size if strides is None else integers("strides", strides, self.rank)
        )
        self.padding = one_of("padding", str(padding).lower(), ("valid", "same"))

    def call(self, inputs: Tensor) -> Tensor:
        return type(self)._pool(
            inputs, self.pool_size, self.strides, self.padding, self.data_format
        )


class _GlobalPooling(Spatial):
    _reduce: ClassVar[Callable[..., Tensor]]

    def __init__(
        self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.keepdims = keepdims

    def call(self, inputs: Tensor) -> Tensor:
        return type(self)._reduce(inputs, self._axes, self.keepdims)


class _AdaptivePooling(Spatial):
    _pool: ClassVar[Callable[..., Tensor]]

    def __init__(self, output_size: Sizes, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.output_size = integers("output_size", output_size, self.rank)

    def call(self, inputs: Tensor) -> Tensor:
        return type(self)._pool(inputs, self.output_size, self.data_format)


class MaxPooling1D(_Pooling):
    """The maximum of each window of `(batch, steps, channels)`.

    >>> layers.MaxPooling1D(2)(deepkit.Input((10, 8))).shape
    (None, 5, 8)
    """

    rank, _pool = 1, ops.max_pool


class MaxPooling2D(_Pooling):
    """The maximum of each window of `(batch, height, width, channels)`.

    Windows are `pool_size` wide and `strides` apart, by default side by side. The padding that
    "same" adds takes no part.

    >>> layers.MaxPooling2D(2)(deepkit.Input((28, 28, 8))).shape
    (None, 14, 14, 8)
    """

    rank, _pool = 2, ops.max_pool


class MaxPooling3D(_Pooling):
    """The maximum of each window of `(batch, depth, height, width, channels)`.

    >>> layers.MaxPooling3D(2)(deepkit.Input((4, 6, 8, 1))).shape
    (None, 2, 3, 4, 1)
    """

    rank, _pool = 3, ops.max_pool


class AveragePooling1D(_Pooling):
    """The mean of each window of `(batch, steps, channels)`.

    >>> layers.AveragePooling1D(2)(deepkit.Input((10, 8))).shape
    (None, 5, 8)
    """

    rank, _pool = 1, ops.average_pool


class AveragePooling2D(_Pooling):
    """The mean of each window of `(batch, height, width, channels)`.

    Windows are `pool_size` wide and `strides` apart, by default side by side. The padding that
    "same" adds takes no part.

    >>> layers.AveragePooling2D(2)(deepkit.Input((28, 28, 8))).shape
    (None, 14, 14, 8)
    """

    rank, _pool = 2, ops.average_pool


class AveragePooling3D(_Pooling):
    """The mean of each window of `(batch, depth, height, width, channels)`.

    >>> layers.AveragePooling3D(2)(deepkit.Input((4, 6, 8, 1))).shape
    (None, 2, 3, 4, 1)
    """

    rank, _pool = 3, ops.average_pool


class GlobalMaxPooling1D(_GlobalPooling):
    """The maximum of each channel of `(batch, steps, channels)`.

    >>> layers.GlobalMaxPooling1D()(deepkit.Input((10, 8))).shape
    (None, 8)
    """

    rank, _reduce = 1, ops.max


class GlobalMaxPooling2D(_GlobalPooling):
    """The maximum of each channel of `(batch, height, width, channels)`.

    >>> layers.GlobalMaxPooling2D()(deepkit.Input((28, 28, 8))).shape
    (None, 8)
    """

    rank, _reduce = 2, ops.max


class GlobalMaxPooling3D(_GlobalPooling):
    """The maximum of each channel of `(batch, depth, height, width, channels)`.

    >>> layers.GlobalMaxPooling3D()(deepkit.Input((4, 6, 8, 1))).shape
    (None, 1)
    """

    rank, _reduce = 3, ops.max


class GlobalAveragePooling1D(_GlobalPooling):
    """The mean of each channel of `(batch, steps, channels)`, masked steps left out.

    >>> layers.GlobalAveragePooling1D()(deepkit.Input((10, 8))).shape
    (None, 8)
    """

    rank, _reduce = 1, ops.mean
    supports_masking = True
    __full_precision__ = True  # the sum of a long sequence overflows float16

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        if mask is None:
            return super().call(inputs)
        real = ops.expand_dims(mask, 1 if self.data_format == "channels_first" else 2)
        total = ops.sum(ops.where(real, inputs, 0), self._axes, self.keepdims)
        return ops.divide_no_nan(total, ops.sum(real, self._axes, self.keepdims))

    def compute_mask(self, inputs: Nest, previous_mask: Nest = None) -> None:
        return None  # the steps are gone


class GlobalAveragePooling2D(_GlobalPooling):
    """The mean of each channel of `(batch, height, width, channels)`.

    >>> layers.GlobalAveragePooling2D()(deepkit.Input((28, 28, 8))).shape
    (None, 8)
    """

    rank, _reduce = 2, ops.mean


class GlobalAveragePooling3D(_GlobalPooling):
    """The mean of each channel of `(batch, depth, height, width, channels)`.

    >>> layers.GlobalAveragePooling3D()(deepkit.Input((4, 6, 8, 1))).shape
    (None, 1)
    """

    rank, _reduce = 3, ops.mean


class AdaptiveMaxPooling1D(_AdaptivePooling):
    """The maximum of each of `output_size` windows over `(batch, steps, channels)`.

    >>> layers.AdaptiveMaxPooling1D(2)(deepkit.Input((10, 8))).shape
    (None, 2, 8)
    """

    rank, _pool = 1, ops.adaptive_max_pool


class AdaptiveMaxPooling2D(_AdaptivePooling):
    """The maximum of each of `output_size` windows over `(batch, height, width, channels)`.

    >>> layers.AdaptiveMaxPooling2D(2)(deepkit.Input((7, 9, 8))).shape
    (None, 2, 2, 8)
    """

    rank, _pool = 2, ops.adaptive_max_pool


class AdaptiveMaxPooling3D(_AdaptivePooling):
    """The maximum of each of `output_size` windows over `(batch, depth, height, width, channels)`.

    >>> layers.AdaptiveMaxPooling3D(2)(deepkit.Input((4, 5, 6, 8))).shape
    (None, 2, 2, 2, 8)
    """

    rank, _pool = 3, ops.adaptive_max_pool


class AdaptiveAveragePooling1D(_AdaptivePooling):
    """The mean of each of `output_size` windows over `(batch, steps, channels)`.

    >>> layers.AdaptiveAveragePooling1D(2)(deepkit.Input((10, 8))).shape
    (None, 2, 8)
    """

    rank, _pool = 1, ops.adaptive_average_pool


class AdaptiveAveragePooling2D(_AdaptivePooling):
    """The mean of each of `output_size` windows over `(batch, height, width, channels)`.

    >>> layers.AdaptiveAveragePooling2D(2)(deepkit.Input((7, 9, 8))).shape
    (None, 2, 2, 8)
    """

    rank, _pool = 2, ops.adaptive_average_pool


class AdaptiveAveragePooling3D(_AdaptivePooling):
    """The mean of each of `output_size` windows over `(batch, depth, height, width, channels)`.

    >>> layers.AdaptiveAveragePooling3D(2)(deepkit.Input((4, 5, 6, 8))).shape
    (None, 2, 2, 2, 8)
    """

    rank, _pool = 3, ops.adaptive_average_pool


MaxPool1D = MaxPooling1D
MaxPool2D = MaxPooling2D
MaxPool3D = MaxPooling3D
AvgPool1D = AveragePooling1D
AvgPool2D = AveragePooling2D
AvgPool3D = AveragePooling3D
GlobalMaxPool1D = GlobalMaxPooling1D
GlobalMaxPool2D = GlobalMaxPooling2D
GlobalMaxPool3D = GlobalMaxPooling3D
GlobalAvgPool1D = GlobalAveragePooling1D
GlobalAvgPool2D = GlobalAveragePooling2D
GlobalAvgPool3D = GlobalAveragePooling3D
