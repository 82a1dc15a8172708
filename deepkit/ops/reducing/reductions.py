"""Ops that combine the elements along axes.

`axis` is one axis, several, or None for all. With `keepdims=True` they stay, at size 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.configs.arguments import axes_of, axis_of
from deepkit.core.aliases import Array
from deepkit.core.dtypes import BOOL, DType, counting_dtype, is_float
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.primitive import Linear, Primitive, Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_float, as_tensor, full_precision, stop_gradient
from deepkit.ops.elementwise import arithmetic, exponentials, logic
from deepkit.symbolic import operation

Axes = tuple[int, ...]

_SAMPLES = [Sample((3, 4, 11), axes=axes) for axes in [(2,), (0, 1), (0, 2), (0, 1, 2)]]


def _reduced_shape(x: Tensor, axes: Axes) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))


def _extreme_shape(x: Tensor, axes: Axes) -> Shape:
    if not math.prod(x.shape[axis] for axis in axes):
        raise ValueError(f"Shape {x.shape} is empty along {axes}, so there is no extreme to find.")
    return _reduced_shape(x, axes)


def _behind_mapped(axes: Axes) -> Axes:
    return tuple(axis + 1 for axis in axes)


# The primitives keep the reduced axes, so their results broadcast against their operands.
_sum: Linear = Linear(
    "sum",
    forward=lambda xp, x, axes: x.sum(axis=axes, keepdims=True, dtype=x.dtype),
    shape=_reduced_shape,
    transposes=[lambda dy, x, axes: shapes.broadcast_to(dy, x.shape)],
    batch=lambda x, axes: _sum(x, axes=_behind_mapped(axes)),
    samples=[*_SAMPLES, Sample((0, 3), axes=(0,)), Sample(np.arange(20), axes=(0,))],
)


def _extreme(name: str) -> Primitive:
    """Make the primitive for "max" or "min". Elements that tie share the derivative equally."""

    def shares(y: Tensor, x: Tensor, axes: Axes) -> Tensor:
        ties = (x == y).astype(x.dtype)
        return ties / _sum(ties, axes=axes)

    primitive: Primitive = Primitive(
        name,
        forward=lambda xp, x, axes: getattr(x, name)(axis=axes, keepdims=True),
        shape=_extreme_shape,
        jvp=lambda tangents, y, x, axes: _sum(tangents[0] * shares(y, x, axes), axes=axes),
        vjp=lambda dy, wanted, y, x, axes: [dy * shares(y, x, axes)],
        batch=lambda x, axes: primitive(x, axes=_behind_mapped(axes)),
        samples=[*_SAMPLES, Sample(np.array([[3, -9], [-2, -4]]), axes=(0,))],
    )
    return primitive


def _extreme_place(name: str) -> Primitive:
    """Make the primitive for "argmax" or "argmin", along one axis."""

    def dtype(x: Array, axes: tuple[int, ...]) -> DType:
        return counting_dtype(x.shape[axes[0]])

    primitive: Primitive = Primitive(
        name,
        forward=lambda xp, x, axes: getattr(x, name)(axis=axes[0], keepdims=True).astype(
            dtype(x, axes)
        ),
        shape=_extreme_shape,
        dtype=dtype,
        batch=lambda x, axes: primitive(x, axes=_behind_mapped(axes)),
        samples=[
            Sample((3, 11), axes=(0,)),
            Sample((3, 11), axes=(1,)),
            Sample(np.array([[1, 5, 5, 1], [2, np.nan, 7, np.nan]], "float32"), axes=(1,)),
        ],
    )
    return primitive


_max, _min = _extreme("max"), _extreme("min")
_argmax, _argmin = _extreme_place("argmax"), _extreme_place("argmin")


def reduce_with(primitive: Any, x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    """Apply a reducing primitive with NumPy's conventions for `axis` and `keepdims`."""
    axes = tuple(sorted(axes_of(axis, x.ndim)))
    result = primitive(x, axes=axes) if axes else x
    return result if keepdims else shapes.squeeze(result, axes)


def countable(x: TensorLike, axis: Any = None) -> Tensor:
    """Return narrow integers in a dtype that holds their totals along `axis`: int32 or int64."""
    x = as_tensor(x)
    if is_float(x.dtype) or x.dtype.itemsize >= 4:
        return x
    largest = 1 if x.dtype.kind == "b" else 256**x.dtype.itemsize
    terms = math.prod(x.shape[each] for each in axes_of(axis, x.ndim))
    return x.astype(counting_dtype(largest * terms))


@operation
def sum(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Add up the elements along `axis`.

    >>> ops.sum([[1, 2], [3, 4]], axis=0)
    Tensor([4, 6])
    """
    return reduce_with(_sum, countable(x, axis), axis, keepdims)


@operation
@full_precision
def mean(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Return the sum along `axis` divided by the number of elements in it.

    >>> ops.mean([[1, 2], [3, 4]], axis=1)
    Tensor([1.5, 3.5])
    """
    x = as_float(x)
    return sum(x, axis, keepdims) / math.prod(x.shape[each] for each in axes_of(axis, x.ndim))


@operation
@full_precision
def var(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Return the variance along `axis`: `mean((x - mean(x)) ** 2)`.

    >>> ops.var([1.0, 3.0])
    Tensor(1.)
    """
    x = as_float(x)
    return mean(arithmetic.square(x - mean(x, axis, keepdims=True)), axis, keepdims)


@operation
@full_precision
def std(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Return the standard deviation along `axis`: `sqrt(var(x))`.

    >>> ops.std([1.0, 5.0])
    Tensor(2.)
    """
    return arithmetic.sqrt(var(x, axis, keepdims))


def _with_initial(
    primitive: Primitive, x: TensorLike, axis: Any, keepdims: bool, initial: TensorLike
) -> Any:
    x = as_tensor(x)
    if initial is None:
        return reduce_with(primitive, x, axis, keepdims)
    start = as_tensor(initial, x.dtype)
    if not x.size:
        return shapes.broadcast_to(start, sum(x, axis, keepdims).shape)
    combine = arithmetic.maximum if primitive is _max else arithmetic.minimum
    return combine(reduce_with(primitive, x, axis, keepdims), start)


@operation
def max(
    x: TensorLike, axis: Any = None, keepdims: bool = False, initial: TensorLike = None
) -> Tensor:
    """Return the largest element along `axis`, or `initial` if that is larger.

    >>> ops.max([[1, 5], [3, 4]], axis=1)
    Tensor([5, 4])
    """
    return _with_initial(_max, x, axis, keepdims, initial)


@operation
def min(
    x: TensorLike, axis: Any = None, keepdims: bool = False, initial: TensorLike = None
) -> Tensor:
    """Return the smallest element along `axis`, or `initial` if that is smaller.

    >>> ops.min([[1, 5], [3, 4]], axis=1)
    Tensor([1, 3])
    """
    return _with_initial(_min, x, axis, keepdims, initial)


def _place(primitive: Primitive, x: TensorLike, axis: int | None, keepdims: bool) -> Tensor:
    x = as_tensor(x)
    if axis is None:
        return primitive(x.reshape(x.size), axes=(0,)).reshape([1] * x.ndim if keepdims else [])
    return reduce_with(primitive, x, axis_of(axis, x.ndim), keepdims)


@operation
def argmax(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Return the index of the first largest element along `axis`, or in the flattened `x`.

    >>> ops.argmax([[1, 5], [4, 4]], axis=1)
    Tensor([1, 0])
    """
    return _place(_argmax, x, axis, keepdims)


@operation
def argmin(x: TensorLike, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Return the index of the first smallest element along `axis`, or in the flattened `x`.

    >>> ops.argmin([3, 1, 2])
    Tensor(1)
    """
    return _place(_argmin, x, axis, keepdims)


def peak(x: Tensor, axis: Any) -> Tensor:
    """Return what to subtract from `x` so that `exp` can't overflow: its maximum, if finite."""
    top = stop_gradient(max(x, axis, keepdims=True, initial=-np.inf))
    return logic.where(logic.isfinite(top), top, 0)


@operation
@full_precision
def logsumexp(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Return `log(sum(exp(x)))` along `axis`, without overflow.

    >>> ops.logsumexp([1000.0, -np.inf])
    Tensor(1000.)
    """
    x = as_float(x)
    top = peak(x, axis)
    total = sum(exponentials.exp(x - top), axis, keepdims)
    empty = total == 0  # every entry is -inf, and each gets a zero gradient rather than 0 / 0
    logs = logic.where(empty, -np.inf, exponentials.log(logic.where(empty, 1, total)))
    return logs + top.reshape(total.shape)


@operation
@full_precision
def moments(
    x: TensorLike, axes: Sequence[int], keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the mean and the variance along `axes`.

    >>> ops.moments([1.0, 3.0], axes=[0])
    (Tensor(2.), Tensor(1.))
    """
    refuse_unbuilt("moments across processes", synchronized=synchronized)
    x = as_float(x)
    centre = mean(x, axes, keepdims=True)
    spread = mean(arithmetic.square(x - centre), axes, keepdims)
    return centre.reshape(spread.shape), spread


@operation
def count_nonzero(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Count the elements along `axis` that are true, or not 0.

    >>> ops.count_nonzero([3, 0, 5])
    Tensor(2)
    """
    return sum(as_tensor(x, BOOL), axis, keepdims)


@operation
def any(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Say whether some element along `axis` is true, or not 0.

    >>> ops.any([[1, 0], [0, 0]], axis=1)
    Tensor([ True, False])
    """
    return count_nonzero(x, axis, keepdims) != 0


@operation
def all(x: TensorLike, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Say whether every element along `axis` is true, or not 0.

    >>> ops.all([[1, 0], [1, 1]], axis=1)
    Tensor([False,  True])
    """
    return count_nonzero(logic.logical_not(x), axis, keepdims) == 0


amax, amin = max, min
