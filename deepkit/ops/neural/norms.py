"""Lengths of vectors, and scaling by a length or a spread."""

from __future__ import annotations

import numpy as np

from deepkit.configs.arguments import Axes, axes_of, axis_of, integer
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_float, as_tensor, full_precision, promote_floats
from deepkit.ops.elementwise.arithmetic import maximum, rsqrt, sqrt, square
from deepkit.ops.elementwise.exponentials import log10
from deepkit.ops.elementwise.logic import where
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def vector_norm(x: Tensor, order: float, axis: Axes, keepdims: bool = False) -> Tensor:
    """Return `sum(|x| ** order) ** (1 / order)`, with slope 0 at the origin."""
    if order == np.inf:
        return reductions.max(abs(x), axis, keepdims, initial=0 if not x.size else None)
    if order == -np.inf:
        return reductions.min(abs(x), axis, keepdims)
    if order in (0, 1):
        return reductions.sum(abs(x) if order else (x != 0).astype(x.dtype), axis, keepdims)
    total = reductions.sum(square(x) if order == 2 else abs(x) ** order, axis, keepdims)
    zero = total == 0  # where the root's slope is infinite
    safe = where(zero, 1, total)
    return where(zero, 0, sqrt(safe) if order == 2 else safe ** (1 / order))


@operation
def squared_norm(x: TensorLike, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Return `sum(x * x)` along `axis`: the squared L2 norm, which is smooth at the origin too.

    >>> ops.squared_norm([3.0, 4.0])
    Tensor(25.)
    """
    return reductions.sum(square(as_float(x)), axis, keepdims)


@operation
@full_precision
def normalize(
    x: TensorLike, axis: Axes = -1, order: int = 2, epsilon: float | None = None
) -> Tensor:
    """Return `x / max(norm(x), epsilon)` along `axis`, by the L2 norm or that of another `order`.

    >>> ops.normalize([3.0, 4.0])
    Tensor([0.6, 0.8])
    """
    x, epsilon = as_float(x), defaults.epsilon if epsilon is None else epsilon
    x = x if x.ndim else x.reshape(1)
    return x / maximum(vector_norm(x, integer("order", order), axis, keepdims=True), epsilon)


@operation
def clip_by_norm(x: TensorLike, clip_norm: TensorLike, axis: Axes = None) -> Tensor:
    """Scale `x` down where its L2 norm along `axis` exceeds `clip_norm`.

    >>> ops.clip_by_norm([6.0, 8.0], 5.0)
    Tensor([3., 4.])
    """
    x, limit = promote_floats(x, clip_norm)
    length = vector_norm(x, 2, axis, keepdims=True)
    over = length > limit
    return x * where(over, limit / where(over, length, 1), 1)


@operation
@full_precision
def cdist(x: TensorLike, y: TensorLike) -> Tensor:
    """Return the `(..., m, n)` Euclidean distances between the rows of `(..., m, d)` and `y`.

    >>> ops.cdist([[0.0, 0.0]], [[3.0, 4.0], [0.0, 1.0]])
    Tensor([[5., 1.]])
    """
    x, y = promote_floats(x, y)
    if min(x.ndim, y.ndim) < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(
            f"`cdist` takes matrices whose rows have one length, but got {x.shape} and {y.shape}."
        )
    return vector_norm(shapes.expand_dims(x, -2) - shapes.expand_dims(y, -3), 2, -1)


def _across(values: TensorLike, x: Tensor, axis: Axes) -> Tensor:
    """Shape `values`, which has one for each place along `axis`, to broadcast against `x`."""
    values, axes = as_tensor(values), axes_of(axis, x.ndim)
    shape = [size if each in axes else 1 for each, size in enumerate(x.shape)]
    return values if values.size == 1 else values.reshape(shape)


@operation
@full_precision
def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    axis: int,
    offset: TensorLike = None,
    scale: TensorLike = None,
    epsilon: float = 1e-3,
) -> Tensor:
    """Return `(x - mean) / sqrt(variance + epsilon) * scale + offset`, for vectors along `axis`.

    >>> ops.batch_normalization([[5.0]], mean=[1.0], variance=[4.0], axis=-1, epsilon=0)
    Tensor([[2.]])
    """
    x = as_float(x)
    axis = axis_of(axis, x.ndim)
    factor = rsqrt(_across(variance, x, axis) + epsilon)
    factor = factor if scale is None else factor * _across(scale, x, axis)
    y = (x - _across(mean, x, axis)) * factor
    return y if offset is None else y + _across(offset, x, axis)


@operation
@full_precision
def rms_normalization(
    x: TensorLike, scale: TensorLike = None, axis: Axes = -1, epsilon: float | None = None
) -> Tensor:
    """Return `x / sqrt(mean(x * x) + epsilon) * scale`, with the mean along `axis`.

    >>> ops.rms_normalization([3.0, -3.0], epsilon=0)
    Tensor([ 1., -1.])
    """
    x, epsilon = as_float(x), defaults.epsilon if epsilon is None else epsilon
    wide = as_tensor(x, np.promote_types(x.dtype, "float32"))
    y = (wide * rsqrt(reductions.mean(square(wide), axis, keepdims=True) + epsilon)).astype(x.dtype)
    return y if scale is None else y * _across(scale, x, axis)


@operation
@full_precision
def layer_normalization(
    x: TensorLike,
    gamma: TensorLike = None,
    beta: TensorLike = None,
    axis: Axes = -1,
    epsilon: float | None = None,
    *,
    rms_scaling: bool = False,
) -> Tensor:
    """Return `(x - mean) / sqrt(variance + epsilon) * gamma + beta`, by the moments along `axis`.

    With `rms_scaling` nothing is subtracted or added.

    >>> ops.layer_normalization([1.0, 5.0], epsilon=0)
    Tensor([-1.,  1.])
    """
    x = as_float(x)
    if rms_scaling:
        y = x * rsqrt(
            reductions.var(x, axis, True) + (defaults.epsilon if epsilon is None else epsilon)
        )
        return y if gamma is None else y * _across(gamma, x, axis)
    y = rms_normalization(x - reductions.mean(x, axis, keepdims=True), gamma, axis, epsilon)
    return y if beta is None else y + _across(beta, x, axis)


@operation
@full_precision
def psnr(x1: TensorLike, x2: TensorLike, max_val: float) -> Tensor:
    """Return the peak signal-to-noise ratio in decibels: `10 * log10(max_val ** 2 / mse)`.

    >>> round(ops.psnr([0.0, 0.0], [1.0, 1.0], max_val=10.0), 4)
    20.0
    """
    x1, x2 = promote_floats(x1, x2)
    if x1.shape != x2.shape:
        raise ValueError(f"`psnr` compares signals of one shape, not {x1.shape} and {x2.shape}.")
    return 10 * log10(max_val**2 / reductions.mean(square(x1 - x2)))
