"""Convolution in any number of spatial axes, and its two gradients.

The three are bilinear, and each one's transposes are the other two, so every order of derivative
stays within them. Kernels are `(*taps, input channels per group, output channels)`.
"""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any

from deepkit.configs.arguments import Sizes, integers
from deepkit.core.aliases import Array
from deepkit.core.errors import one_of
from deepkit.core.primitive import Linear, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import promote_floats
from deepkit.ops.neural import windows
from deepkit.ops.neural.windows import Slide, Window, counts, lengths, taps
from deepkit.ops.products import matrix_product
from deepkit.symbolic import operation


def _patch_matrices(xp: ModuleType, x: Array, window: Window, groups: int) -> Array:
    """Return `(groups, windows, taps * channels)`: each window as one row."""
    rows, size, depth = len(x) * math.prod(counts(window)), math.prod(taps(window)), x.shape[-1]
    patches = windows.unfold_array(xp, x, window).reshape(rows, size, groups, depth // groups)
    return patches.transpose(2, 0, 1, 3).reshape(groups, rows, size * depth // groups)


def _split_groups(x: Array, groups: int) -> Array:
    """Return `(groups, rows, channels per group)` for an array whose last axis is channels."""
    return x.reshape(math.prod(x.shape[:-1]), groups, x.shape[-1] // groups).transpose(1, 0, 2)


def _conv_forward(xp: ModuleType, x: Array, kernel: Array, window: Window, groups: int) -> Array:
    y = matrix_product(_patch_matrices(xp, x, window, groups), _split_groups(kernel, groups))
    return y.transpose(1, 0, 2).reshape(len(x), *counts(window), kernel.shape[-1])


def _input_grad_forward(
    xp: ModuleType, dy: Array, kernel: Array, window: Window, groups: int
) -> Array:
    turned = _split_groups(kernel, groups).transpose(0, 2, 1)
    rows = matrix_product(_split_groups(dy, groups), turned)
    depth = kernel.shape[-2]
    rows = rows.reshape(*rows.shape[:2], math.prod(taps(window)), depth).transpose(1, 2, 0, 3)
    patches = rows.reshape(*dy.shape[:-1], *taps(window), groups * depth)
    return windows.fold_array(xp, patches, window)


def _kernel_grad_forward(xp: ModuleType, x: Array, dy: Array, window: Window, groups: int) -> Array:
    patches = _patch_matrices(xp, x, window, groups).transpose(0, 2, 1)
    grad = matrix_product(patches, _split_groups(dy, groups))
    return grad.transpose(1, 0, 2).reshape(*taps(window), x.shape[-1] // groups, dy.shape[-1])


def _as_more_groups(primitive: Linear, a: Tensor, b: Tensor, window: Window, groups: int) -> Tensor:
    """The batching rule: each mapped problem becomes a set of groups in one larger problem."""
    if len(b) == 1 and primitive is not _kernel_grad:  # one kernel for all
        return windows.as_more_images(primitive, a, b[0], window=window, groups=groups)
    a, b = (shapes.moveaxis(x, 0, -2) for x in shapes.match_mapped(a, b))
    count = a.shape[-2]
    a, b = (x.reshape(*x.shape[:-2], count * x.shape[-1]) for x in (a, b))
    result = primitive(a, b, window=window, groups=groups * count)
    result = result.reshape(*result.shape[:-1], count, result.shape[-1] // count)
    return shapes.moveaxis(result, -2, 0)


def _samples(*operands: str) -> list[Sample]:
    samples = []
    for window, groups in zip([*windows.WINDOWS, (Slide(7, 3, 2, 2),)], (1, 1, 2, 4), strict=True):
        shape = {
            "x": (2, *lengths(window), 4),
            "kernel": (*taps(window), 4 // groups, 12),
            "y": (2, *counts(window), 12),
        }
        samples.append(Sample(*(shape[name] for name in operands), window=window, groups=groups))
    return samples


_conv: Linear = Linear(
    "conv",
    forward=_conv_forward,
    shape=lambda x, kernel, window, groups: (x.shape[0], *counts(window), kernel.shape[-1]),
    transposes=[
        lambda dy, x, kernel, **geometry: _input_grad(dy, kernel, **geometry),
        lambda dy, x, kernel, **geometry: _kernel_grad(x, dy, **geometry),
    ],
    batch=lambda x, kernel, **geometry: _as_more_groups(_conv, x, kernel, **geometry),
    samples=_samples("x", "kernel"),
)

_input_grad: Linear = Linear(
    "conv_input_grad",
    forward=_input_grad_forward,
    shape=lambda dy, k, window, groups: (dy.shape[0], *lengths(window), k.shape[-2] * groups),
    transposes=[
        lambda dx, dy, kernel, **geometry: _conv(dx, kernel, **geometry),
        lambda dx, dy, kernel, **geometry: _kernel_grad(dx, dy, **geometry),
    ],
    batch=lambda dy, kernel, **geometry: _as_more_groups(_input_grad, dy, kernel, **geometry),
    samples=_samples("y", "kernel"),
)

_kernel_grad: Linear = Linear(
    "conv_kernel_grad",
    forward=_kernel_grad_forward,
    shape=lambda x, dy, window, groups: (*taps(window), x.shape[-1] // groups, dy.shape[-1]),
    transposes=[
        lambda dkernel, x, dy, **geometry: _input_grad(dy, dkernel, **geometry),
        lambda dkernel, x, dy, **geometry: _conv(x, dkernel, **geometry),
    ],
    batch=lambda x, dy, **geometry: _as_more_groups(_kernel_grad, x, dy, **geometry),
    samples=_samples("x", "y"),
)


def _operands(inputs: TensorLike, kernel: TensorLike, data_format: str | None) -> list[Tensor]:
    x, kernel = promote_floats(inputs, kernel)
    if x.ndim != kernel.ndim:
        raise ValueError(
            f"A kernel of shape {kernel.shape} slides over inputs with {kernel.ndim} axes (batch, "
            f"spatial axes, channels), but the inputs have shape {x.shape}."
        )
    return [windows.channels_last(x, data_format), kernel]


@operation
def conv(
    inputs: TensorLike,
    kernel: TensorLike,
    strides: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Tensor:
    """Slide a kernel over images: `y[n, o, f] = sum of x[n, o * stride + k, c] * kernel[k, c, f]`.

    `inputs` is `(batch, *spatial, channels)` and `kernel` is `(*taps, depth, filters)`. If `depth`
    is less than `channels`, the channels and filters form `channels / depth` separate groups.

    >>> ops.conv([[[1.0], [2.0], [4.0]]], [[[-1.0]], [[1.0]]]).tolist()
    [[[1.0], [2.0]]]
    """
    x, kernel = _operands(inputs, kernel, data_format)
    groups, extra = divmod(x.shape[-1], max(kernel.shape[-2], 1))
    if extra or not groups or kernel.shape[-1] % groups:
        raise ValueError(
            f"A kernel of shape {kernel.shape} takes {kernel.shape[-2]} channels (or groups of "
            f"that many, sharing its filters equally), but the inputs have {x.shape[-1]}."
        )
    window = windows.make_window(x.shape[1:-1], kernel.shape[:-2], strides, padding, dilation_rate)
    return windows.restore_format(_conv(x, kernel, window=window, groups=groups), data_format)


def _transposed_slide(
    count: int, size: int, stride: int, gap: int, same: bool, extra: Any
) -> Slide:
    """Return the slide of the convolution that has `count` windows, by Keras' rules."""
    span = (size - 1) * gap + 1
    covered = (count - 1) * stride + span
    if not same:
        length = covered + (max(stride - span, 0) if extra is None else extra)
    else:
        length = count * stride if extra is None else covered - span // 2 * 2 + extra
    return Slide(length, count, size, stride, gap, max(covered - length, 0) // 2)


@operation
def conv_transpose(
    inputs: TensorLike,
    kernel: TensorLike,
    strides: Sizes = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Tensor:
    """Stamp a kernel once for each input pixel: the adjoint of `conv`, which enlarges images.

    `inputs` is `(batch, *spatial, channels)` and `kernel` is `(*taps, filters, channels)`.
    `output_padding` chooses among the sizes that a strided `conv` maps to the same size.

    >>> ops.conv_transpose([[[1.0], [10.0]]], [[[1.0]], [[2.0]]], strides=2).tolist()
    [[[1.0], [2.0], [10.0], [20.0]]]
    """
    x, kernel = _operands(inputs, kernel, data_format)
    if x.shape[-1] != kernel.shape[-1]:
        raise ValueError(
            f"A transposed kernel of shape {kernel.shape} takes {kernel.shape[-1]} channels, but "
            f"the inputs have {x.shape[-1]}."
        )
    rank = x.ndim - 2
    same = one_of("padding", padding.lower(), ("valid", "same")) == "same"
    extras: Any = [None] * rank
    if output_padding is not None:
        extras = integers("output_padding", output_padding, rank, minimum=0)
    window = tuple(
        map(
            _transposed_slide,
            x.shape[1:-1],
            kernel.shape[:-2],
            integers("strides", strides, rank),
            integers("dilation_rate", dilation_rate, rank),
            [same] * rank,
            extras,
        )
    )
    return windows.restore_format(_input_grad(x, kernel, window=window, groups=1), data_format)


@operation
def depthwise_conv(
    inputs: TensorLike,
    kernel: TensorLike,
    strides: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Tensor:
    """Convolve each channel by itself, with a kernel of shape `(*taps, channels, multiplier)`.

    Output channel `c * multiplier + m` comes from input channel `c`.

    >>> ops.depthwise_conv(ops.ones((1, 5, 5, 3)), ops.ones((2, 2, 3, 2))).shape
    (1, 4, 4, 6)
    """
    x, kernel = _operands(inputs, kernel, data_format)
    *size, channels, multiplier = kernel.shape
    if channels != x.shape[-1]:
        raise ValueError(
            f"A depthwise kernel of shape {kernel.shape} takes {channels} channels, but the "
            f"inputs have {x.shape[-1]}."
        )
    kernel = kernel.reshape(*size, 1, channels * multiplier)  # a group for each channel
    return conv(inputs, kernel, strides, padding, data_format, dilation_rate)


@operation
def separable_conv(
    inputs: TensorLike,
    depthwise_kernel: TensorLike,
    pointwise_kernel: TensorLike,
    strides: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Sizes = 1,
) -> Tensor:
    """Apply `depthwise_conv`, then mix its channels by a kernel of one tap.

    >>> kernels = ops.ones((2, 2, 3, 2)), ops.ones((1, 1, 6, 8))
    >>> ops.separable_conv(ops.ones((1, 5, 5, 3)), *kernels).shape
    (1, 4, 4, 8)
    """
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)
