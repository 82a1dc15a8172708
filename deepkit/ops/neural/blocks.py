"""Moving blocks of an image between its spatial axes and its channels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from deepkit.configs.arguments import Sizes, data_format_of, integer, integers
from deepkit.core.budget import afford
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.arrays.slicing import slice_axis
from deepkit.ops.conversion import as_float, as_tensor, full_precision
from deepkit.ops.neural import windows
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def _images(x: TensorLike) -> Tensor:
    x = as_tensor(x)
    if x.ndim != 4:
        raise ValueError(f"Expected a batch of images, with 4 axes, but got shape {x.shape}.")
    return x


@operation
def space_to_depth(x: TensorLike, block_size: int, data_format: str = "channels_last") -> Tensor:
    """Turn each square of `block_size` by `block_size` pixels into the channels of one pixel.

    >>> ops.space_to_depth(ops.ones((1, 4, 6, 3)), 2).shape
    (1, 2, 3, 12)
    """
    x, side = windows.channels_last(_images(x), data_format), integer("block_size", block_size)
    count, height, width, depth = x.shape
    if height % side or width % side:
        raise ValueError(f"Images of {height} by {width} don't split in blocks of {side}.")
    x = x.reshape(count, height // side, side, width // side, side, depth)
    last = data_format_of(data_format) == "channels_last"
    x = shapes.transpose(x, (0, 1, 3, 2, 4, 5) if last else (0, 1, 3, 5, 2, 4))
    return windows.restore_format(x.reshape(*x.shape[:3], depth * side**2), data_format)


@operation
def depth_to_space(x: TensorLike, block_size: int, data_format: str = "channels_last") -> Tensor:
    """Spread each pixel's channels over a square of pixels: the inverse of `space_to_depth`.

    >>> ops.depth_to_space(ops.ones((1, 2, 3, 12)), 2).shape
    (1, 4, 6, 3)
    """
    x, side = windows.channels_last(_images(x), data_format), integer("block_size", block_size)
    count, height, width, channels = x.shape
    depth, extra = divmod(channels, side**2)
    if extra:
        raise ValueError(f"{channels} channels don't fill blocks of {side} by {side} pixels.")
    if data_format_of(data_format) == "channels_first":
        x = shapes.swapaxes(x.reshape(count, height, width, depth, side**2), 3, 4)
    x = shapes.swapaxes(x.reshape(count, height, width, side, side, depth), 2, 3)
    return windows.restore_format(x.reshape(count, height * side, width * side, depth), data_format)


def _window(
    spatial: Shape, size: Sizes, dilation: Sizes, padding: Any, stride: Sizes
) -> windows.Window:
    borders = integers("padding", padding, 2, minimum=0)
    padded = tuple(length + 2 * border for length, border in zip(spatial, borders, strict=True))
    slides = zip(windows.make_window(padded, size, stride, "valid", dilation), borders, strict=True)
    return tuple(slide._replace(length=slide.length - 2 * n, before=n) for slide, n in slides)


@operation
def unfold(
    x: TensorLike, kernel_size: Sizes, dilation: Sizes = 1, padding: Any = 0, stride: Sizes = 1
) -> Tensor:
    """Return the windows of `(batch, channels, height, width)` as columns, as PyTorch does.

    The result is `(batch, channels * taps, windows)`. See also `image.extract_patches`.

    >>> ops.unfold(ops.ones((1, 3, 4, 4)), 2).shape
    (1, 12, 9)
    """
    x = shapes.moveaxis(_images(x), 1, -1)
    window = _window(x.shape[1:3], kernel_size, dilation, padding, stride)
    columns = shapes.transpose(windows.unfold(x, window=window), (0, 5, 3, 4, 1, 2))
    return columns.reshape(len(x), math.prod(columns.shape[1:4]), math.prod(columns.shape[4:]))


@operation
def fold(
    x: TensorLike,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Any = 0,
    stride: Sizes = 1,
) -> Tensor:
    """Add columns back onto the windows that they came from: the adjoint of `unfold`.

    >>> ops.fold(ops.ones((1, 2, 2)), (1, 3), (1, 2))
    Tensor([[[[1., 2., 1.]]]])
    """
    x = as_tensor(x)
    size = integers("output_size", output_size, 2)
    window = _window(size, kernel_size, dilation, padding, stride)
    taps, counts = windows.taps(window), windows.counts(window)
    if x.ndim != 3 or x.shape[1] % math.prod(taps) or x.shape[2] != math.prod(counts):
        raise ValueError(
            f"These windows need shape (batch, channels * {math.prod(taps)}, {math.prod(counts)}), "
            f"but got {x.shape}."
        )
    columns = x.reshape(len(x), x.shape[1] // math.prod(taps), *taps, *counts)
    patches = shapes.transpose(columns, (0, 4, 5, 2, 3, 1))
    return shapes.moveaxis(windows.fold(patches, window=window), -1, 1)


def _adaptive(reduce: Callable[..., Tensor], inputs: Any, size: Sizes, data_format: Any) -> Tensor:
    x = windows.channels_last(as_float(inputs), data_format)
    for axis, count in enumerate(integers("output_size", size, x.ndim - 2), 1):
        length = x.shape[axis]
        if length % count == 0:
            split = (*x.shape[:axis], count, length // count, *x.shape[axis + 1 :])
            x = reduce(x.reshape(split), axis + 1)
        else:
            afford(count, "Adaptive pooling", 4096)
            ends = [(n * length // count, -(-(n + 1) * length // count)) for n in range(count)]
            x = shapes.stack([reduce(slice_axis(x, axis, *pair), axis) for pair in ends], axis)
    return windows.restore_format(x, data_format)


@operation
@full_precision
def adaptive_average_pool(
    inputs: TensorLike, output_size: Sizes, data_format: str | None = None
) -> Tensor:
    """Average to `output_size`: window `i` spans `i * n / size` to `(i + 1) * n / size`, widened.

    >>> ops.adaptive_average_pool([[[1.0], [3.0], [7.0]]], 2).tolist()
    [[[2.0], [5.0]]]
    """
    return _adaptive(reductions.mean, inputs, output_size, data_format)


@operation
def adaptive_max_pool(
    inputs: TensorLike, output_size: Sizes, data_format: str | None = None
) -> Tensor:
    """Like `adaptive_average_pool`, but with each window's maximum.

    >>> ops.adaptive_max_pool([[[1.0], [3.0], [7.0]]], 2).tolist()
    [[[3.0], [7.0]]]
    """
    return _adaptive(reductions.max, inputs, output_size, data_format)
