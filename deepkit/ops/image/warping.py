"""Reading images between their pixels, and the distortions that are built on that.

`fill_mode` says what lies outside of `a b c d`:

    "constant"  k k | a b c d | k k        "reflect"  b a | a b c d | d c
    "nearest"   a a | a b c d | d d        "mirror"   c b | a b c d | c b
    "wrap"      c d | a b c d | a b
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

from deepkit.core.dtypes import INT, widened
from deepkit.core.errors import one_of
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import indexing, shapes
from deepkit.ops.arrays.creation import ones_like, positions, zeros_like
from deepkit.ops.conversion import as_float, as_tensor, promote_floats
from deepkit.ops.elementwise import rounding
from deepkit.ops.elementwise.arithmetic import clip, maximum, minimum
from deepkit.ops.elementwise.logic import isnan, where
from deepkit.ops.image.filters import gaussian_blur
from deepkit.ops.image.layout import as_batch, as_pixels
from deepkit.ops.linalg import solve
from deepkit.random.distributions import normal
from deepkit.symbolic import operation

FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
_FAR = 2**30  # coordinates are held within this, so that they fit an int32


def _folded(index: Tensor, size: int, fill_mode: str) -> Tensor:
    """Return the index within `range(size)` that stands for any `index`."""
    if fill_mode == "wrap":
        return index % size
    if fill_mode == "reflect":
        index = index % (2 * size)
        return minimum(index, 2 * size - 1 - index)
    if fill_mode == "mirror" and size > 1:
        index = index % (2 * size - 2)
        return minimum(index, 2 * size - 2 - index)
    return clip(index, 0, size - 1)


def _neighbours(place: Tensor, linear: bool) -> list[tuple[Tensor, Any]]:
    """Return the indices around each coordinate, with their weights."""
    place = place.astype(widened(place.dtype))
    whole = rounding.floor(place) if linear else rounding.round_half_away(place)
    index = clip(where(isnan(whole), -_FAR, whole), -_FAR, _FAR).astype(INT)
    if not linear:
        return [(index, None)]
    return [(index, 1 - (place - whole)), (index + 1, place - whole)]


def _interpolate(
    x: Tensor, places: Sequence[Tensor], linear: bool, fill_mode: str, fill_value: TensorLike
) -> Tensor:
    """Read `(batch, *spatial, channels)` at `(batch or 1, ...)` places along each spatial axis."""
    one_of("fill_mode", fill_mode, FILL_MODES)
    if 0 in x.shape[1:-1]:
        raise ValueError(f"There are no pixels to read in an image of size {x.shape[1:-1]}.")
    pixels = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    terms = []
    for corner in itertools.product(*(_neighbours(place, linear) for place in places)):
        row, inside = positions(len(x), 0, places[0].ndim).astype("int64"), as_tensor(True)
        for (index, _), size in zip(corner, x.shape[1:-1], strict=True):
            row = row * size + _folded(index, size, fill_mode)
            inside = inside & (index >= 0) & (index < size)
        term = indexing.gather(pixels, row)
        if fill_mode == "constant":
            term = where(inside[..., None], term, fill_value)
        if linear:
            weight = functools.reduce(operator.mul, (weight for _, weight in corner))
            term = term * weight[..., None]
        terms.append(term)
    return as_pixels(functools.reduce(operator.add, terms), x.dtype)


def _is_linear(interpolation: str) -> bool:
    return one_of("interpolation", interpolation, ("nearest", "bilinear")) == "bilinear"


@operation
def map_coordinates(
    inputs: TensorLike,
    coordinates: TensorLike,
    order: int,
    fill_mode: str = "constant",
    fill_value: float = 0,
) -> Tensor:
    """Read `inputs` at fractional places: the nearest element for `order=0`, linearly for 1.

    `coordinates[k]` holds the places along axis `k`, and has the result's shape.

    >>> ops.image.map_coordinates([0.0, 10.0, 20.0], [[0.5, 1.75]], order=1)
    Tensor([ 5. , 17.5])
    """
    x, places = as_tensor(inputs), as_float(coordinates)
    if places.ndim < 2 or len(places) != x.ndim:
        raise ValueError(
            f"Inputs of shape {x.shape} need coordinates of shape ({x.ndim}, ...), with one row "
            f"for each axis, but got shape {places.shape}."
        )
    linear = one_of("order", order, (0, 1)) == 1
    found = _interpolate(x[None, ..., None], list(places[:, None]), linear, fill_mode, fill_value)
    return found.reshape(places.shape[1:])


@operation
def affine_transform(
    images: TensorLike,
    transform: TensorLike,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Warp images by `transform = [a0, a1, a2, b0, b1, b2, c0, c1]`: one for all, or one for each.

    The new pixel in column `x` and row `y` is read from column `(a0 x + a1 y + a2) / k` and row
    `(b0 x + b1 y + b2) / k`, where `k = c0 x + c1 y + 1`.

    >>> ops.image.affine_transform([[[1.0], [2.0]]], [1, 0, 1, 0, 1, 0, 0, 0])[0, :, 0]
    Tensor([2., 0.])
    """
    batch, restore = as_batch(images, data_format)
    transform = as_float(transform)
    transform = transform.astype(widened(transform.dtype))  # 16 bits would miss whole pixels
    if transform.shape not in ((8,), (1, 8), (len(batch), 8)):
        raise ValueError(
            f"`transform` must have shape (8,) or ({len(batch)}, 8), but got {transform.shape}."
        )
    a0, a1, a2, b0, b1, b2, c0, c1 = shapes.split(transform.reshape(-1, 1, 8), 8, -1)
    y, x = positions(batch.shape[1], 1, 3), positions(batch.shape[2], 2, 3)
    k = c0 * x + c1 * y + 1
    places = [(b0 * x + b1 * y + b2) / k, (a0 * x + a1 * y + a2) / k]
    return restore(_interpolate(batch, places, _is_linear(interpolation), fill_mode, fill_value))


@operation
def perspective_transform(
    images: TensorLike,
    start_points: TensorLike,
    end_points: TensorLike,
    interpolation: str = "bilinear",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Warp so that four `(x, y)` points move to four others: `(4, 2)`, or `(batch, 4, 2)`.

    >>> corners = ops.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
    >>> ops.image.perspective_transform([[[1.0], [2.0]]], corners, corners + [1, 0])[0, :, 0]
    Tensor([0., 1.])
    """
    start, end = (x.astype(widened(x.dtype)) for x in promote_floats(start_points, end_points))
    if start.shape != end.shape or start.shape[-2:] != (4, 2):
        raise ValueError(
            f"Both sets of points must have shape (4, 2) or (batch, 4, 2), but got {start.shape} "
            f"and {end.shape}."
        )
    # Each pair of points gives two linear equations for the eight numbers of `affine_transform`.
    x, y = shapes.split(start, 2, -1)
    plain = shapes.concatenate([end, ones_like(x)], -1)
    rows = [[plain, zeros_like(plain), -x * end], [zeros_like(plain), plain, -y * end]]
    equations = shapes.concatenate([shapes.concatenate(row, -1) for row in rows], -2)
    transform = solve(equations, shapes.concatenate([x, y], -2))[..., 0]
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def smooth_noise(size: Shape, sigma: TensorLike, taps: int, seed: Any) -> Tensor:
    """Return `(batch, height, width, 2)` normal noise of scale `sigma`, blurred over as much."""
    count, height, width = size
    noise = normal((*size, 2), stddev=sigma, seed=seed)
    if not count:
        return noise
    # As the channels of one image, the batch's fields fill the processor's vectors.
    fields = shapes.moveaxis(noise, 0, 2).reshape(height, width, 2 * count)
    fields = gaussian_blur(fields, taps, maximum(sigma, 1e-6), "channels_last")
    return shapes.moveaxis(fields.reshape(height, width, count, 2), 2, 0)


def displaced(
    images: TensorLike,
    shifts: Tensor,
    interpolation: str,
    fill_mode: str,
    fill_value: float,
    data_format: str | None,
) -> Tensor:
    """Read each pixel from `shifts[..., 0]` further down and `shifts[..., 1]` further right."""
    batch, restore = as_batch(images, data_format)
    places = [positions(batch.shape[axis], axis, 3) + shifts[..., axis - 1] for axis in (1, 2)]
    return restore(_interpolate(batch, places, _is_linear(interpolation), fill_mode, fill_value))


@operation
def elastic_transform(
    images: TensorLike,
    alpha: TensorLike = 20.0,
    sigma: float = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: float = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """Move each pixel by `alpha` times normal noise of scale `sigma`, blurred over `sigma` pixels.

    >>> ops.image.elastic_transform(ops.ones((8, 8, 1)), 2.0, 1.0, seed=0).shape
    (8, 8, 1)
    """
    size = as_batch(images, data_format)[0].shape[:3]
    shifts = alpha * smooth_noise(size, sigma, int(6 * sigma) | 1, seed)
    return displaced(images, shifts, interpolation, fill_mode, fill_value, data_format)
