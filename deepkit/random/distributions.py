"""Random tensors.

`seed` is an integer for the same numbers on every call, a `SeedGenerator` for a repeatable
sequence, or None for the global sequence.
"""

from __future__ import annotations

import math
from typing import Any

from deepkit.configs.arguments import ShapeLike, number
from deepkit.core.dtypes import DType, DTypeLike, as_dtype, float_info, is_float, widened
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays.creation import zeros_like
from deepkit.ops.arrays.indexing import take
from deepkit.ops.arrays.shapes import along, as_shape
from deepkit.ops.conversion import as_float, cast
from deepkit.ops.elementwise.arithmetic import clip, sqrt
from deepkit.ops.elementwise.exponentials import erfinv, log
from deepkit.ops.elementwise.logic import where
from deepkit.ops.elementwise.trigonometry import cos
from deepkit.ops.reducing.sorting import argsort
from deepkit.random.generator import Seed, random_bits
from deepkit.symbolic import operation


def float_dtype(dtype: DTypeLike) -> DType:
    if not is_float(as_dtype(dtype)):
        raise ValueError(f"This distribution gives floats, but got `dtype={dtype!r}`.")
    return as_dtype(dtype)


def _fraction(bits: Tensor, dtype: DType) -> Tensor:
    """Turn random words into floats in [0, 1), from as many bits as `dtype` holds exactly."""
    steps = 2 ** min(float_info(dtype).nmant + 1, 31)
    return (bits & (steps - 1)).astype("int32").astype(dtype) * (1 / steps)


def uniform(
    shape: ShapeLike,
    minval: TensorLike = 0.0,
    maxval: TensorLike = 1.0,
    dtype: DTypeLike = None,
    seed: Seed = None,
) -> Tensor:
    """Draw floats evenly from `minval` up to `maxval`.

    >>> deepkit.random.uniform((2, 3), seed=1).shape
    (2, 3)
    """
    dtype = float_dtype(dtype)
    low, high = cast(minval, dtype), cast(maxval, dtype)
    return low + (high - low) * _fraction(random_bits(as_shape(shape), seed)[0], dtype)


def normal(
    shape: ShapeLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = None,
    seed: Seed = None,
) -> Tensor:
    """Draw from the normal distribution, by the Box-Muller transform.

    >>> round(deepkit.random.normal((10000,), stddev=3.0, seed=1).std())
    3
    """
    dtype = float_dtype(dtype)
    wide = widened(dtype)
    first, second = (_fraction(bits, wide) for bits in random_bits(as_shape(shape), seed, 2))
    standard = sqrt(-2 * log(1 - first)) * cos(2 * math.pi * second)
    return cast(mean + stddev * standard, dtype)


def truncated_normal(
    shape: ShapeLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = None,
    seed: Seed = None,
) -> Tensor:
    """Draw from the normal distribution, within two standard deviations of the mean.

    >>> bool(abs(deepkit.random.truncated_normal((1000,), seed=1)).max() <= 2)
    True
    """
    dtype = float_dtype(dtype)
    wide = widened(dtype)
    edge = math.erf(math.sqrt(2))
    standard = math.sqrt(2) * erfinv(uniform(shape, -edge, edge, wide, seed))
    return cast(mean + stddev * clip(standard, -2, 2), dtype)


def randint(
    shape: ShapeLike, minval: int, maxval: int, dtype: DTypeLike = "int32", seed: Seed = None
) -> Tensor:
    """Draw integers evenly from `minval` up to but without `maxval`.

    >>> deepkit.random.randint((3,), 7, 8)
    Tensor([7, 7, 7])
    """
    if as_dtype(dtype).kind not in "iu" or minval >= maxval:
        raise ValueError(
            "`randint` needs an integer dtype and `minval < maxval`, but got "
            f"minval={minval}, maxval={maxval} and dtype={dtype!r}."
        )
    high, low = (bits.astype("uint64") for bits in random_bits(as_shape(shape), seed, 2))
    return (((high * 2**32 + low) % (maxval - minval)).astype("int64") + minval).astype(dtype)


@operation
def dropout(inputs: TensorLike, rate: float, noise_shape: Any = None, seed: Seed = None) -> Tensor:
    """Zero each element with probability `rate`, and divide the others by `1 - rate`.

    Axes where `noise_shape` is 1 share their choice; None there means the input's size.

    >>> sorted(set(deepkit.random.dropout(ops.ones(100), 0.5).tolist()))
    [0.0, 2.0]
    """
    x, rate = as_float(inputs), number("rate", rate, 0, 1)
    if rate in (0, 1):
        return zeros_like(x) if rate else x
    shape = x.shape
    if noise_shape is not None:
        sizes = list(zip(reversed(noise_shape), reversed(x.shape), strict=False))
        if len(noise_shape) > x.ndim or any(asked not in (None, 1, size) for asked, size in sizes):
            raise ValueError(
                f"Each size in `noise_shape={tuple(noise_shape)}` must be None, 1, or that of the "
                f"input, whose shape is {x.shape}."
            )
        shape = tuple(size if asked is None else asked for asked, size in reversed(sizes))
    (bits,) = random_bits(shape, seed)
    return where(bits >= int(rate * 2**32), x * (1 / (1 - rate)), 0)


@operation
def shuffle(x: TensorLike, axis: int = 0, seed: Seed = None) -> Tensor:
    """Put the slices along `axis` in a random order. Each slice stays whole.

    >>> sorted(deepkit.random.shuffle([1, 2, 3]).tolist())
    [1, 2, 3]
    """
    x, axis = along(x, axis)
    high, low = (bits.astype("uint64") for bits in random_bits((x.shape[axis],), seed, 2))
    return take(x, argsort(high * 2**32 + low), axis)
