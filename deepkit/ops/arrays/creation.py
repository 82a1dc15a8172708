"""Ops that make a tensor from a shape."""

from __future__ import annotations

import math

import numpy as np

from deepkit.configs.arguments import ShapeLike, axis_of
from deepkit.core.budget import afford
from deepkit.core.dtypes import INT, DTypeLike, as_dtype, counting_dtype
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor, TensorLike, wrap
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_tensor, convert_to_tensor
from deepkit.symbolic import operation

# Each element's place in row-major order. Compiled, it costs no memory.
iota = Primitive(
    "iota",
    forward=lambda xp, shape, dtype: xp.arange(math.prod(shape), dtype=dtype).reshape(shape),
    shape=lambda shape, dtype: shape,
    dtype=lambda shape, dtype: dtype,
    samples=[Sample(shape=(3, 11), dtype=INT), Sample(shape=(), dtype=np.dtype("uint32"))],
)


def positions(size: int, axis: int, ndim: int) -> Tensor:
    """Return 0, 1, ... `size - 1` along `axis` of a tensor whose other axes have size 1."""
    shape = tuple(size if each == axis else 1 for each in range(ndim))
    return iota(shape=shape, dtype=counting_dtype(size))


def array(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Return `x` as a tensor. It may be nested lists of numbers and tensors.

    >>> ops.array([[1.0, ops.sqrt(4.0)]])
    Tensor([[1., 2.]])
    """
    return convert_to_tensor(x, dtype)


def full(shape: ShapeLike, fill_value: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Return a tensor of `shape` filled with `fill_value`, float32 by default.

    >>> ops.full((2,), 7)
    Tensor([7., 7.])
    """
    return shapes.broadcast_to(as_tensor(fill_value, as_dtype(dtype)), shape)


def zeros(shape: ShapeLike, dtype: DTypeLike = None) -> Tensor:
    """Return zeros of `shape`, float32 by default.

    >>> ops.zeros((1, 2))
    Tensor([[0., 0.]])
    """
    return full(shape, 0, dtype)


def ones(shape: ShapeLike, dtype: DTypeLike = None) -> Tensor:
    """Return ones of `shape`, float32 by default.

    >>> ops.ones(2, "int32")
    Tensor([1, 1])
    """
    return full(shape, 1, dtype)


@operation
def full_like(x: TensorLike, fill_value: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Return `fill_value` in the shape and, by default, the dtype of `x`.

    >>> ops.full_like([1, 2], 7)
    Tensor([7, 7])
    """
    x = as_tensor(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


def zeros_like(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Return zeros in the shape and, by default, the dtype of `x`.

    >>> ops.zeros_like([1.0, 2.0])
    Tensor([0., 0.])
    """
    return full_like(x, 0, dtype)


def ones_like(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Return ones in the shape and, by default, the dtype of `x`.

    >>> ops.ones_like([1.0, 2.0])
    Tensor([1., 1.])
    """
    return full_like(x, 1, dtype)


def arange(
    start: TensorLike, stop: TensorLike = None, step: TensorLike = None, dtype: DTypeLike = None
) -> Tensor:
    """Return the vector `start, start + step, ...` up to but without `stop`.

    >>> ops.arange(1, 7, 2)
    Tensor([1, 3, 5])
    """
    bounds = [np.asarray(bound).item() for bound in (start, stop, step) if bound is not None]
    if stop is None:
        bounds.insert(0, 0)
    if dtype is None and all(isinstance(bound, int) for bound in bounds):
        dtype = counting_dtype(max(map(abs, bounds[:2])))
    afford((bounds[1] - bounds[0]) / ([*bounds, 1][2] or 1), "A range", 16)
    return wrap(np.arange(*bounds).astype(as_dtype(dtype)))


def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None) -> Tensor:
    """Return an `(N, M)` matrix with ones on diagonal `k`; 0 is the main one, 1 is above it.

    >>> ops.eye(1, 3, k=1)
    Tensor([[0., 1., 0.]])
    """
    return (positions(N, 0, 2) + k == positions(N if M is None else M, 1, 2)).astype(dtype)


@operation
def one_hot(
    x: TensorLike, num_classes: int, axis: int = -1, dtype: DTypeLike = None, sparse: bool = False
) -> Tensor:
    """Add an axis of `num_classes` that is 1 at each index in `x`; all 0 for one out of range.

    >>> ops.one_hot([2], 3)
    Tensor([[0., 0., 1.]])
    """
    refuse_unbuilt("sparse tensors", sparse=sparse)
    x = as_tensor(x)
    axis = axis_of(axis, x.ndim + 1)
    hot = shapes.expand_dims(x.astype(INT), axis) == positions(num_classes, axis, x.ndim + 1)
    return hot.astype(dtype)


def empty(shape: ShapeLike, dtype: DTypeLike = None) -> Tensor:
    """Return a tensor whose values don't matter. They are zeros.

    >>> ops.empty(2)
    Tensor([0., 0.])
    """
    return zeros(shape, dtype)


def empty_like(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Return a tensor like `x` whose values don't matter. They are zeros.

    >>> ops.empty_like([1, 2])
    Tensor([0, 0])
    """
    return zeros_like(x, dtype)
