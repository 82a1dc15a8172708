"""Evenly spaced numbers, and tables of powers."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.dtypes import DTypeLike, as_dtype, is_float
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, shapes
from deepkit.ops.conversion import as_tensor, promote_floats
from deepkit.ops.elementwise import rounding
from deepkit.ops.elementwise.arithmetic import sign
from deepkit.ops.elementwise.exponentials import log10
from deepkit.ops.elementwise.logic import where
from deepkit.symbolic import operation


def _wide(start: TensorLike, stop: TensorLike, dtype: DTypeLike) -> tuple[Tensor, Tensor, Any]:
    """Return both ends in float64, so that the steps round only once, and the result's dtype."""
    dtype = promote_floats(start, stop)[0].dtype if dtype is None else as_dtype(dtype)
    return as_tensor(start, np.dtype("float64")), as_tensor(stop, np.dtype("float64")), dtype


@operation
def linspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Any:
    """Return `num` evenly spaced numbers from `start` to `stop`; with `retstep`, the step too.

    If the ends are tensors, the numbers lie along a new `axis`.

    >>> ops.linspace(0, 1, 3)
    Tensor([0. , 0.5, 1. ])
    """
    start, stop, dtype = _wide(start, stop, dtype)
    num = integer("num", num, minimum=0)
    gaps = num - bool(endpoint)
    step = (stop - start) / max(gaps, 1)
    counts = creation.positions(num, 0, step.ndim + 1)
    points = shapes.moveaxis(where(counts == max(gaps, 1), stop, start + counts * step), 0, axis)
    points = points.astype(dtype) if is_float(dtype) else rounding.floor(points, dtype)
    if not retstep:
        return points
    return points, (step if gaps > 0 else step * np.nan).astype(dtype if is_float(dtype) else None)


@operation
def logspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Tensor:
    """Return `base ** linspace(start, stop, num)`.

    >>> ops.logspace(0, 2, 3)
    Tensor([  1.,  10., 100.])
    """
    start, stop, dtype = _wide(start, stop, dtype)
    return (base ** linspace(start, stop, num, endpoint, axis=axis)).astype(dtype)


@operation
def geomspace(
    start: TensorLike,
    stop: TensorLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: int = 0,
) -> Tensor:
    """Return `num` numbers from `start` to `stop`, each a fixed multiple of the one before.

    >>> ops.geomspace(1, 8, 4)
    Tensor([1., 2., 4., 8.])
    """
    start, stop, dtype = _wide(start, stop, dtype)
    sizes = logspace(log10(abs(start)), log10(stop * sign(start)), num, endpoint)
    return shapes.moveaxis(sizes * sign(start), 0, axis).astype(dtype)


@operation
def vander(x: TensorLike, N: int | None = None, increasing: bool = False) -> Tensor:
    """Return the powers `N - 1, ..., 1, 0` of a vector as columns: its Vandermonde matrix.

    >>> ops.vander([2, 3], 3).tolist()
    [[4, 2, 1], [9, 3, 1]]
    """
    x = as_tensor(x)
    if x.ndim != 1:
        raise ValueError(f"`vander` takes a vector, but got shape {x.shape}.")
    powers = creation.arange(len(x) if N is None else integer("N", N, 0), dtype=x.dtype)
    return x[:, None] ** (powers if increasing else powers[::-1])
