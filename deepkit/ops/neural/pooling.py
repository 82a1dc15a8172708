"""Pooling in any number of spatial axes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from deepkit.configs.arguments import Sizes
from deepkit.core.aliases import Array
from deepkit.core.budget import afford
from deepkit.core.dtypes import INT, DType
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import creation, shapes
from deepkit.ops.conversion import as_float, as_tensor, full_precision
from deepkit.ops.elementwise import logic
from deepkit.ops.neural import windows
from deepkit.ops.neural.windows import Window
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation

_SAMPLES = [Sample((2, 5, 6, 11), window=window) for window in windows.WINDOWS]


def _pooled_shape(x: Tensor, window: Window) -> Shape:
    return (x.shape[0], *windows.counts(window), x.shape[-1])


def _tap_axes(window: Window) -> range:
    return range(1 + len(window), 1 + 2 * len(window))


def _max_forward(xp: ModuleType, x: Array, window: Window) -> Array:
    x = windows.padded(xp, x, window, fill=-np.inf)
    return functools.reduce(xp.maximum, (x[key] for key in windows.tap_keys(window)))


def _winner_forward(xp: ModuleType, x: Array, window: Window) -> Array:
    x = windows.padded(xp, x, window, fill=-np.inf)
    first, *others = (x[key] for key in windows.tap_keys(window))
    best, winner = first, xp.zeros(first.shape, INT)
    for number, tap in enumerate(others, 1):
        winner = xp.where(tap > best, INT.type(number), winner)
        best = xp.maximum(tap, best)
    return winner


def _winners_only(patches: Tensor, x: Tensor, window: Window) -> Tensor:
    """Zero every tap of `patches` except the one where `x` has its window's first maximum."""
    winner = shapes.expand_dims(_winning_tap(x, window=window), _tap_axes(window))
    numbers = creation.iota(shape=(*windows.taps(window), 1), dtype=INT)
    return logic.where(numbers == winner, patches, 0)


def _max_jvp(tangents: list[Tensor], y: Tensor, x: Tensor, window: Window) -> Tensor:
    patches = windows.unfold(tangents[0], window=window)
    return reductions.sum(_winners_only(patches, x, window), _tap_axes(window))


def _max_vjp(
    dy: Tensor, wanted: Sequence[bool], y: Tensor, x: Tensor, window: Window
) -> list[Tensor]:
    patches = shapes.expand_dims(dy, _tap_axes(window))
    return [windows.fold(_winners_only(patches, x, window), window=window)]


_max_pool: Primitive = Primitive(
    "max_pool",
    forward=_max_forward,
    shape=_pooled_shape,
    jvp=_max_jvp,
    vjp=_max_vjp,
    batch=lambda x, window: windows.as_more_images(_max_pool, x, window=window),
    samples=_SAMPLES,
)

_winning_tap: Primitive = Primitive(
    "winning_tap",
    forward=_winner_forward,
    shape=_pooled_shape,
    dtype=lambda x, window: INT,
    batch=lambda x, window: windows.as_more_images(_winning_tap, x, window=window),
    samples=[*_SAMPLES, Sample(np.ones((1, 5, 6, 2), "float32"), window=windows.WINDOWS[2])],
)


def _pool_window(x: Tensor, pool_size: Sizes, strides: Sizes, padding: str) -> Window:
    strides = pool_size if strides is None else strides
    return windows.make_window(x.shape[1:-1], pool_size, strides, padding)


@operation
def max_pool(
    inputs: TensorLike,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """Return the maximum of each window of `(batch, *spatial, channels)` inputs.

    `strides` defaults to `pool_size`. The gradient goes to a window's first maximum.

    >>> ops.max_pool([[[1.0], [3.0], [2.0], [0.0]]], 2).tolist()
    [[[3.0], [2.0]]]
    """
    x = windows.channels_last(as_float(inputs), data_format)
    pooled = _max_pool(x, window=_pool_window(x, pool_size, strides, padding))
    return windows.restore_format(pooled, data_format)


@operation
@full_precision
def average_pool(
    inputs: TensorLike,
    pool_size: Any,
    strides: Any = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """Return the mean of each window of `(batch, *spatial, channels)` inputs, padding left out.

    >>> ops.average_pool([[[1.0], [3.0], [5.0]]], 2, padding="same").tolist()
    [[[2.0], [5.0]]]
    """
    x = windows.channels_last(as_float(inputs), data_format)
    window = _pool_window(x, pool_size, strides, padding)
    totals = reductions.sum(windows.unfold(x, window=window), _tap_axes(window))
    pixels: Any = 1
    for axis, slide in enumerate(window):
        pixels = pixels * _pixels_in_each(slide, x.dtype).reshape(-1, *[1] * (len(window) - axis))
    return windows.restore_format(totals / pixels, data_format)


def _pixels_in_each(slide: windows.Slide, dtype: DType) -> Tensor:
    """Return how many of each window's taps along an axis aren't padding."""
    if not any(slide.padding):
        return as_tensor(slide.taps, dtype)
    afford(slide.count, "Pooling", 32)
    starts = np.arange(slide.count) * slide.stride - slide.before
    return as_tensor(np.minimum(starts + slide.taps, slide.length) - np.maximum(starts, 0), dtype)
