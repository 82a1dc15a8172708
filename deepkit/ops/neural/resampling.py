"""Resizing images: each new pixel is a weighted sum of a few old ones, one axis at a time."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from deepkit.core.budget import afford
from deepkit.core.tensor import Tensor
from deepkit.ops.arrays import indexing, shapes


def _cubic(distance: np.ndarray) -> np.ndarray:
    """Keys' kernel with a = -0.5."""
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return np.where(distance < 1, near, far)


# For each method, how far its kernel reaches and the weight at a distance within that.
_KERNELS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, _cubic),
    "lanczos3": (3, lambda distance: np.sinc(distance) * np.sinc(distance / 3)),
    "lanczos5": (5, lambda distance: np.sinc(distance) * np.sinc(distance / 5)),
}
INTERPOLATIONS = ("nearest", *_KERNELS)


def taps_for(
    length: int, size: int, interpolation: str, antialias: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the old pixels that each new one is made of, and their weights: both `(taps, size)`.

    New pixel `i` is centred on `(i + 0.5) / scale - 0.5`.
    """
    afford(size, f"Resizing to {size:,}", 32)
    centres = (np.arange(size) + 0.5) * length / size
    if interpolation == "nearest":
        return centres.astype(int)[None], np.ones((1, size))
    radius, kernel = _KERNELS[interpolation]
    stretch = max(length / size, 1) if antialias else 1  # a wider kernel averages what is dropped
    reach = int(np.ceil(radius * stretch))
    afford(2 * reach * size, f"Resizing from {length:,} to {size:,}", 64)
    sources = np.floor(centres - 0.5).astype(int) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(sources + 0.5 - centres) / stretch
    weights = kernel(distance) * ((distance < radius) & (sources >= 0) & (sources < length))
    return sources.clip(0, length - 1), weights / weights.sum(axis=0)


def resize_axis(
    x: Tensor, axis: int, size: int, interpolation: str, antialias: bool = False
) -> Tensor:
    """Resample one axis to `size`."""
    length = x.shape[axis]
    if size == length:
        return x
    sources, weights = taps_for(length, size, interpolation, antialias)
    if interpolation == "nearest":
        if size % length == 0:
            return shapes.repeat(x, size // length, axis)
        return indexing.take(x, sources[0], axis)
    along = (size, *[1] * (x.ndim - axis - 1))
    terms = (
        indexing.take(x, source, axis) * weight.reshape(along)
        for source, weight in zip(sources, weights.astype(x.dtype), strict=True)
    )
    return functools.reduce(operator.add, terms)
