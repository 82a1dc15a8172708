"""Scaling and shifting by amounts that are tensors, and so can be learnt."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from deepkit.configs.arguments import axes_of, integer
from deepkit.core.budget import afford
from deepkit.core.dtypes import widened
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.arrays.creation import positions
from deepkit.ops.conversion import as_float, as_tensor, cast
from deepkit.ops.elementwise.arithmetic import maximum
from deepkit.ops.elementwise.logic import where
from deepkit.ops.elementwise.trigonometry import sinc
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def _triangle(distance: Tensor) -> Tensor:
    return maximum(1 - distance, 0)


def _cubic(distance: Tensor) -> Tensor:
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return where(distance < 1, near, where(distance < 2, far, 0))


def _lanczos(radius: int, distance: Tensor) -> Tensor:
    return where(distance < radius, sinc(distance) * sinc(distance / radius), 0)


_KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    **dict.fromkeys(["linear", "bilinear", "trilinear", "triangle"], _triangle),
    **dict.fromkeys(["cubic", "bicubic", "tricubic"], _cubic),
    **{f"lanczos{radius}": functools.partial(_lanczos, radius) for radius in (3, 5)},
}


@operation
def scale_and_translate(
    images: TensorLike,
    output_shape: Sequence[int | None],
    scale: TensorLike,
    translation: TensorLike,
    spatial_dims: Sequence[int],
    method: str,
    antialias: bool = True,
) -> Tensor:
    """Resample as floats, so that the place `p` goes to `p * scale[k] + translation[k]`.

    That is along axis `spatial_dims[k]`, where pixel `i` is centred on `i + 0.5`. What comes from
    outside is 0. `method` is "linear", "cubic", "lanczos3" or "lanczos5". `antialias` averages when
    shrinking.

    >>> ops.image.scale_and_translate([0.0, 4.0], (5,), [2.0], [1.0], (0,), "linear")
    Tensor([0., 0., 1., 3., 4.])
    """
    given, kernel = as_float(images), _KERNELS[one_of("method", method, _KERNELS)]
    x, axes = given.astype(widened(given.dtype)), axes_of(spatial_dims, given.ndim)
    scale, translation = (cast(as_tensor(each), x.dtype) for each in (scale, translation))
    if not scale.shape == translation.shape == (len(axes),):
        raise ValueError(
            f"`scale` and `translation` need a number for each of the axes {axes}, but have the "
            f"shapes {scale.shape} and {translation.shape}."
        )
    kept = (axis for axis in range(x.ndim) if axis not in axes)
    if len(output_shape) != x.ndim or any(output_shape[n] not in (None, x.shape[n]) for n in kept):
        raise ValueError(
            f"`output_shape` may differ from {x.shape} only along the axes {axes}, but is "
            f"{tuple(output_shape)}."
        )
    for axis, factor, shift in zip(axes, scale, translation, strict=True):
        old, new = x.shape[axis], integer("output_shape", output_shape[axis], 0)
        afford(old * new, f"Scaling from {old:,} to {new:,}", 32)
        centres = (positions(new, 1, 2).astype(x.dtype) + 0.5 - shift) / factor
        stretch = maximum(1 / factor, 1) if antialias else 1
        weights = kernel(abs(positions(old, 0, 2).astype(x.dtype) + 0.5 - centres) / stretch)
        total = reductions.sum(weights, 0, keepdims=True)
        inside = (centres >= 0) & (centres <= old) & (abs(total) > 1e-4)
        weights = where(inside, weights / where(inside, total, 1), 0)
        x = shapes.moveaxis(shapes.moveaxis(x, axis, -1) @ weights, -1, axis)
    return x.astype(given.dtype)
