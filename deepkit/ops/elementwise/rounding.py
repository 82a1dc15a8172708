"""Rounding to whole numbers. The slope is 0. Results are floats, unless `dtype` says otherwise."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit.core.budget import afford
from deepkit.core.dtypes import DTypeLike, as_dtype, float_info, is_float
from deepkit.core.primitive import Elementwise, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_float, as_tensor
from deepkit.ops.elementwise.arithmetic import clip
from deepkit.ops.elementwise.logic import isnan, where
from deepkit.ops.elementwise.samples import ONE
from deepkit.symbolic import operation

_EDGES = Sample(np.array([-2.5, -0.5, -0.0, 0.5, 1.5, 3.0, 1e20, np.inf, np.nan], "float32"))

_floor = Elementwise("floor", lambda xp, x: xp.floor(x), samples=[*ONE, _EDGES])
_rint = Elementwise("rint", lambda xp, x: xp.rint(x), samples=[*ONE, _EDGES])


def _finish(x: Tensor, dtype: DTypeLike) -> Tensor:
    return x if dtype is None else x.astype(dtype)


@operation
def floor(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Round down, elementwise.

    >>> ops.floor([-1.5, 1.5], "int32")
    Tensor([-2,  1])
    """
    return _finish(_floor(as_float(x)), dtype)


@operation
def ceil(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Round up, elementwise.

    >>> ops.ceil([-1.5, 1.5])
    Tensor([-1.,  2.])
    """
    return _finish(-_floor(-as_float(x)), dtype)


@operation
def trunc(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Round toward zero, elementwise. Integers stay integers.

    >>> ops.trunc([-1.5, 1.5])
    Tensor([-1.,  1.])
    """
    x = as_tensor(x)
    return _finish(where(x < 0, ceil(x), floor(x)) if is_float(x.dtype) else x, dtype)


@operation
def round(x: TensorLike, decimals: int = 0, dtype: DTypeLike = None) -> Tensor:
    """Round to `decimals` places, with halves to the even neighbour. Integers stay integers.

    >>> ops.round([0.5, 1.5, 2.5])
    Tensor([0., 2., 2.])
    """
    afford(decimals, "Rounding", 2**15)  # the power of ten has so many digits
    x, step = as_tensor(x), 10 ** abs(decimals)
    if not is_float(x.dtype):
        if decimals < 0:
            count, rest = x // step, x % step
            x = (count + (rest + count % 2 > step // 2).astype(x.dtype)) * step
        return _finish(x, dtype)
    if decimals > 0:
        wide = as_tensor(x, np.promote_types(x.dtype, "float32")) * float(step)
        rounded = (_rint(wide) / float(step)).astype(x.dtype)
        return _finish(where(abs(wide) < np.inf, rounded, _rint(x)), dtype)
    return _finish(_rint(x / float(step)) * float(step) if decimals else _rint(x), dtype)


@operation
def round_half_away(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Round to the nearest whole number, with halves away from zero, as taught in school.

    >>> ops.round_half_away([-0.5, 0.5, 2.5])
    Tensor([-1.,  1.,  3.])
    """
    x = as_tensor(x)
    if not is_float(x.dtype):
        return _finish(x, dtype)
    whole = trunc(x)  # adding 0.5 first would round the float just below 0.5 up
    return _finish(where(abs(x - whole) >= 0.5, whole + where(x < 0, -1, 1), whole), dtype)


@operation
def saturate_cast(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """Convert to `dtype`, giving its nearest limit for a value that it can't hold.

    >>> ops.saturate_cast([-5.0, 7.0, 300.0], "uint8")
    Tensor([  0,   7, 255], dtype=uint8)
    """
    x, dtype = as_tensor(x), as_dtype(dtype)
    if "b" in (x.dtype.kind, dtype.kind) or x.dtype == dtype:
        return x.astype(dtype)
    (low, high), (lowest, highest) = _limits(dtype), _limits(x.dtype)
    low, high = max(low, lowest), min(high, highest)
    if not is_float(x.dtype):
        return clip(x, math.ceil(low), math.floor(high)).astype(dtype)
    if is_float(dtype):
        return clip(x, low, high).astype(dtype)
    over, under = x >= high, x <= low  # as floats the limits may round outward, so avoid them
    inside = where(over | under | isnan(x), 0, x).astype(dtype)
    return where(over, _limits(dtype)[1], where(under, _limits(dtype)[0], inside))


def _limits(dtype: Any) -> tuple[Any, Any]:
    if is_float(dtype):
        return float(float_info(dtype).min), float(float_info(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max
