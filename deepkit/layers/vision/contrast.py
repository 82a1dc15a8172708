"""Layers that spread each image's values over the whole range. They also act outside training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import Bounds, Sizes, integer, integers, number
from deepkit.core.budget import afford
from deepkit.core.dtypes import counting_dtype
from deepkit.core.tensor import Tensor
from deepkit.layers.vision.base import ImageLayer, Transformation, levels, range_of
from deepkit.ops.arrays.indexing import gather, scatter_add
from deepkit.ops.image.layout import as_batch


class AutoContrast(ImageLayer):
    """Stretches each channel of each image, so that its extremes are the ends of `value_range`.

    >>> layers.AutoContrast()(np.array([[[10], [20], [60]]]))[..., 0]
    Tensor([[  0.,  51., 255.]])
    """

    def __init__(self, value_range: Bounds = (0, 255), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.value_range = range_of(value_range)

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        low, high = self.value_range
        darkest = ops.min(x, self._plane, keepdims=True)
        spread = ops.max(x, self._plane, keepdims=True) - darkest
        is_flat = spread == 0
        share = (x - darkest) / ops.where(is_flat, 1, spread)
        return ops.where(is_flat, x, low + (high - low) * share)


def _bins(x: Tensor, value_range: Sequence[float], count: int, tables: int = 1) -> Tensor:
    """Number each pixel's bin, given `tables` histograms for each channel of each image.

    The numbers are those in its channel's first histogram.
    """
    total = len(x) * x.shape[-1] * tables * count
    afford(total, f"Counting pixels in {total:,} bins", 32)
    dtype = counting_dtype(total)
    first = ops.arange(0, total, tables * count, dtype).reshape(len(x), 1, 1, x.shape[-1])
    return first + ops.clip(levels(x, value_range, count).astype(dtype), 0, count - 1)  # NaN too


def _histograms(bins: Tensor, tables: int, count: int) -> Tensor:
    dtype = "float32" if bins.size <= 2**24 * tables else "float64"  # which still counts exactly
    counts = scatter_add(ops.ones(bins.shape, dtype), bins, length=tables * count)
    return counts.reshape(tables, count)


class Equalization(ImageLayer):
    """Gives each pixel its rank within its channel of its image, as a share of `value_range`.

    The ranks come from a histogram of `bins` bins, and are rounded to 256 levels.

    >>> layers.Equalization()(np.array([[[10], [11], [12], [90]]]))[..., 0]
    Tensor([[  0.,  85., 170., 255.]])
    """

    def __init__(
        self,
        value_range: Bounds = (0, 255),
        bins: int = 256,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.value_range, self.bins = range_of(value_range), integer("bins", bins)

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        (x, restore), (low, high) = as_batch(x, self.data_format), self.value_range
        bins = _bins(x, self.value_range, self.bins)
        up_to = ops.cumsum(_histograms(bins, len(x) * x.shape[-1], self.bins), -1)
        pixels = up_to[:, -1:]
        darkest = ops.min(ops.where(up_to > 0, up_to, pixels), -1, keepdims=True)
        ranks = ops.round(255 * (up_to - darkest) / ops.maximum(pixels - darkest, 1))
        table = (low + (high - low) * ranks / 255).astype(x.dtype)
        is_flat = (darkest == pixels).reshape(len(x), 1, 1, x.shape[-1])
        return restore(ops.where(is_flat, x, gather(table.reshape(table.size), bins)))


def _nearest_tiles(length: int, tile: int, count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the two tiles whose centres each pixel on an axis lies between, and their weights."""
    before, share = np.divmod(np.arange(length) / tile - 0.5, 1)
    pairs = (before, 1 - share), (before + 1, share)
    return [(which.clip(0, count - 1).astype(int), weight) for which, weight in pairs]


class ContrastLimitedAdaptiveHistogramEqualization(ImageLayer):
    """Equalizes each of `tile_grid_size` tiles by itself, and blends between them (CLAHE).

    So that noise isn't amplified, what a bin holds above `clip_limit` times the average is shared
    out among all 256. With `clip_limit=0` there is no limit.

    >>> clahe = layers.ContrastLimitedAdaptiveHistogramEqualization((0, 255), 0, (1, 1))
    >>> clahe(np.array([[[10], [11], [12], [90]]]))[..., 0]
    Tensor([[ 63.75, 127.5 , 191.25, 255.  ]])
    """

    def __init__(
        self,
        value_range: Bounds = (0, 255),
        clip_limit: float = 4.0,
        tile_grid_size: Sizes = (8, 8),
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.value_range, self.clip_limit = range_of(value_range), number("clip_limit", clip_limit)
        self.tile_grid_size = integers("tile_grid_size", tile_grid_size, 2)

    def _tables(self, counts: Tensor, pixels: int) -> Tensor:
        """Return what each level becomes, for each histogram of so many pixels."""
        if self.clip_limit:
            counts = ops.minimum(counts, self.clip_limit * pixels / 256)
            counts = counts + (pixels - ops.sum(counts, -1, keepdims=True)) / 256
        above_black = ops.cumsum(counts, -1) - counts[:, :1]
        return ops.divide_no_nan(above_black, pixels - counts[:, :1])

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        (x, restore), (low, high) = as_batch(x, self.data_format), self.value_range
        (count, height, width, channels), (rows, columns) = x.shape, self.tile_grid_size
        tall, wide = -(-height // rows), -(-width // columns)
        bins = _bins(x, self.value_range, 256, rows * columns)

        def in_tiles(bins: Tensor, row: np.ndarray, column: np.ndarray) -> Tensor:
            down, across = (ops.cast(256 * n, bins.dtype) for n in (columns * row, column))
            return bins + down[:, None, None] + across[:, None]

        filling = [(0, 0), (0, rows * tall - height), (0, columns * wide - width), (0, 0)]
        own = np.arange(rows).repeat(tall), np.arange(columns).repeat(wide)
        whole = in_tiles(ops.pad(bins, filling, "symmetric"), *own)
        counts = _histograms(whole, count * channels * rows * columns, 256)
        tables = self._tables(counts, tall * wide).astype(x.dtype).reshape(counts.size)
        share = sum(
            gather(tables, in_tiles(bins, row, column))
            * ops.cast(down[:, None, None], tables.dtype)
            * ops.cast(across[:, None], tables.dtype)
            for row, down in _nearest_tiles(height, tall, rows)
            for column, across in _nearest_tiles(width, wide, columns)
        )
        return restore(ops.clip(low + (high - low) * share, low, high))
