"""Running totals, products and differences along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from deepkit.configs.arguments import Axes, axes_of, axis_of, integer
from deepkit.core import nest
from deepkit.core.budget import afford
from deepkit.core.dtypes import DTypeLike
from deepkit.core.primitive import Linear, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import arranging, shapes
from deepkit.ops.arrays.slicing import slice_axis
from deepkit.ops.conversion import as_float, as_tensor
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def _sum_from_end(dy: Tensor, x: Tensor, axis: int) -> Tensor:
    return arranging.flip(_cumsum(arranging.flip(dy, axis), axis=axis), axis)


_cumsum: Linear = Linear(
    "cumsum",
    forward=lambda xp, x, axis: xp.cumsum(x, axis, x.dtype),
    shape=lambda x, axis: x.shape,
    transposes=[_sum_from_end],
    batch=lambda x, axis: _cumsum(x, axis=axis + 1),
    samples=[Sample((3, 11), axis=0), Sample((3, 11), axis=1), Sample(np.arange(5), axis=0)],
)


def _accumulable(x: TensorLike, dtype: DTypeLike) -> Tensor:
    return reductions.countable(x) if dtype is None else as_tensor(x).astype(dtype)


@operation
def cumsum(x: TensorLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """Return the running totals along `axis`, or of the flattened `x`.

    >>> ops.cumsum([1, 2, 3])
    Tensor([1, 3, 6])
    """
    x, axis = shapes.along(_accumulable(x, dtype), axis)
    return _cumsum(x, axis=axis)


@operation
def cumprod(x: TensorLike, axis: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """Return the running products along `axis`. Derivatives never divide, so zeros are safe.

    >>> ops.cumprod([2, 3, 4])
    Tensor([ 2,  6, 24])
    """
    x, axis = shapes.along(_accumulable(x, dtype), axis)
    return associative_scan(lambda a, b: a * b, x, axis=axis)


@operation
def prod(
    x: TensorLike, axis: Axes = None, keepdims: bool = False, dtype: DTypeLike = None
) -> Tensor:
    """Multiply the elements along `axis`. Derivatives never divide, so zeros are safe.

    >>> ops.prod([[1, 2], [3, 4]], axis=1)
    Tensor([ 2, 12])
    """
    x = _accumulable(x, dtype)
    rows, shape = gathered_last(x, axis, keepdims)
    last = rows.ndim - 1
    product = as_tensor(np.ones(1, x.dtype))
    while size := rows.shape[last]:  # multiply the two halves, until nothing is left
        half = size // 2
        if size % 2:
            product = product * slice_axis(rows, last, -1, None)
        rows = slice_axis(rows, last, 0, half) * slice_axis(rows, last, half, 2 * half)
    return shapes.broadcast_to(product, (*rows.shape[:last], 1)).reshape(shape)


def gathered_last(x: Tensor, axis: Axes, keepdims: bool) -> tuple[Tensor, list[int]]:
    """Merge the axes to be reduced into one last axis. Also return the reduction's shape."""
    axes = sorted(axes_of(axis, x.ndim))
    others = [size for each, size in enumerate(x.shape) if each not in axes]
    kept = [1 if each in axes else size for each, size in enumerate(x.shape)]
    rows = shapes.moveaxis(x, axes, range(len(others), x.ndim))
    rows = rows.reshape(*others, math.prod(x.shape[each] for each in axes))
    return rows, kept if keepdims else others


@operation
def associative_scan(
    f: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0
) -> Any:
    """Return `a, f(a, b), f(f(a, b), c), ...` along `axis`, in about `2 * log2(n)` calls of `f`.

    `f` must be associative and work on many elements at once. `elems` may be a nest of tensors.

    >>> ops.associative_scan(ops.maximum, ops.array([1, 3, 2, 4]))
    Tensor([1, 3, 3, 4])
    """
    leaves, structure = nest.flatten(elems)
    parts = [as_tensor(leaf) for leaf in leaves]
    axis = axis_of(axis, parts[0].ndim)
    if len({x.shape[axis_of(axis, x.ndim)] for x in parts}) > 1:
        raise ValueError(
            f"`associative_scan` needs one size along axis {axis}, but got the shapes "
            f"{', '.join(str(x.shape) for x in parts)}."
        )

    def combine(left: list[Tensor], right: list[Tensor]) -> list[Tensor]:
        return nest.leaves(f(nest.unflatten(structure, left), nest.unflatten(structure, right)))

    def cut(xs: list[Tensor], *bounds: int | None) -> list[Tensor]:
        return [slice_axis(x, axis, *bounds) for x in xs]

    def run(xs: list[Tensor]) -> list[Tensor]:
        """Scan the neighbouring pairs, which gives the odd places; the even ones follow."""
        size = xs[0].shape[axis]
        if size < 2:
            return xs
        afford(size, "A cumulative op", 64)
        odd = run(combine(cut(xs, 0, size - 1, 2), cut(xs, 1, None, 2)))
        groups = [cut(xs, 0, 1), odd]
        if size > 2:
            groups.append(combine(cut(odd, 0, (size - 1) // 2), cut(xs, 2, None, 2)))
        order = np.argsort([0, *range(1, size, 2), *range(2, size, 2)])
        joined = (shapes.concatenate(group, axis) for group in zip(*groups, strict=True))
        return [x[(*[slice(None)] * axis, order)] for x in joined]

    step = -1 if reverse else 1
    return nest.unflatten(structure, cut(run(cut(parts, None, None, step)), None, None, step))


@operation
def diff(a: TensorLike, n: int = 1, axis: int = -1) -> Tensor:
    """Return `a[i + 1] - a[i]` along `axis`, `n` times over.

    >>> ops.diff([1, 4, 9])
    Tensor([3, 5])
    """
    x, axis = shapes.along(a, axis)
    for _ in range(integer("n", n, minimum=0)):
        later, earlier = slice_axis(x, axis, 1, None), slice_axis(x, axis, None, -1)
        x = later != earlier if x.dtype.kind == "b" else later - earlier
    return x


@operation
def trapezoid(y: TensorLike, x: TensorLike = None, dx: TensorLike = 1.0, axis: int = -1) -> Tensor:
    """Integrate `y` along `axis` by the trapezoid rule, over the points `x` or in steps of `dx`.

    >>> ops.trapezoid([0.0, 1.0, 4.0])
    Tensor(3.)
    """
    y = shapes.moveaxis(as_float(y), axis, -1)
    if x is not None:
        x = as_tensor(x)
        dx = diff(x if x.ndim == 1 else shapes.moveaxis(x, axis, -1))
    return reductions.sum((y[..., 1:] + y[..., :-1]) * dx, -1) / 2
