"""More ways to rearrange elements, all made of those in `shapes.py` and `slicing.py`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.configs.arguments import Sizes, axes_of, axis_of, integer
from deepkit.core.budget import afford
from deepkit.core.dtypes import name_of_dtype
from deepkit.core.errors import one_of
from deepkit.core.operand import Operand
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, indexing, shapes, slicing
from deepkit.ops.conversion import as_tensor
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def size(x: TensorLike) -> Any:
    """Return the number of elements in `x`: an int, or a placeholder if a size is unknown.

    >>> ops.size([[1, 2, 3]])
    3
    """
    shape = shapes.shape(x)
    if None in shape:
        return reductions.sum(creation.ones_like(x, "int32"))
    return math.prod(shape)


def dtype(x: TensorLike) -> str:
    """Return the name of the dtype of `x`.

    >>> ops.dtype([1.0])
    'float32'
    """
    return name_of_dtype((x if isinstance(x, Operand) else as_tensor(x)).dtype)


@operation
def copy(x: TensorLike) -> Tensor:
    """Return the values that `x` has now, with slope 1. Tensors never change, so this is free.

    >>> ops.copy([1, 2])
    Tensor([1, 2])
    """
    return as_tensor(x)


@operation
def ravel(x: TensorLike) -> Tensor:
    """Return the elements as a vector, in row-major order.

    >>> ops.ravel([[1, 2], [3, 4]])
    Tensor([1, 2, 3, 4])
    """
    return shapes.along(x, None)[0]


@operation
def flip(x: TensorLike, axis: Any = None) -> Tensor:
    """Reverse the order along one axis, several, or all.

    >>> ops.flip([1, 2, 3])
    Tensor([3, 2, 1])
    """
    x = as_tensor(x)
    axes = axes_of(axis, x.ndim)
    steps = [-1 if each in axes else 1 for each in range(x.ndim)]
    return slicing.slice_block(x, [slice(None, None, step) for step in steps])


def fliplr(x: TensorLike) -> Tensor:
    """Reverse the order of the columns: `flip(x, 1)`.

    >>> ops.fliplr([[1, 2]])
    Tensor([[2, 1]])
    """
    return flip(x, 1)


def flipud(x: TensorLike) -> Tensor:
    """Reverse the order of the rows: `flip(x, 0)`.

    >>> ops.flipud([[1], [2]]).tolist()
    [[2], [1]]
    """
    return flip(x, 0)


@operation
def rot90(array: TensorLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """Rotate by `k` quarter turns, from the first of `axes` toward the second.

    >>> ops.rot90([[1, 2], [3, 4]]).tolist()
    [[2, 4], [1, 3]]
    """
    x = as_tensor(array)
    first, second = axes_of(axes, x.ndim)
    x = flip(x, [(), second, (first, second), first][k % 4])
    return shapes.swapaxes(x, first, second) if k % 2 else x


@operation
def roll(x: TensorLike, shift: Any, axis: Any = None) -> Tensor:
    """Move elements `shift` places along `axis`; those that fall off the end come back in front.

    >>> ops.roll([1, 2, 3], 1)
    Tensor([3, 1, 2])
    """
    x = as_tensor(x)
    if axis is None:
        return roll(ravel(x), shift, 0).reshape(x.shape)
    is_list = isinstance(shift, (list, tuple)) or getattr(shift, "ndim", 0) > 0
    shifts, axes = list(shift) if is_list else [shift], np.ravel(axis).tolist()
    if len({len(shifts), len(axes)} - {1}) > 1:
        raise ValueError(f"`roll` got {len(shifts)} shifts for {len(axes)} axes.")
    for number in range(max(len(shifts), len(axes))):
        places, along = shifts[number % len(shifts)], axis_of(axes[number % len(axes)], x.ndim)
        length = x.shape[along]
        if isinstance(places, Operand):
            x = indexing.take(x, (creation.arange(length) - places) % max(length, 1), along)
        elif length and places % length:
            x = shapes.concatenate(shapes.split(x, [-places % length], along)[::-1], along)
    return x


@operation
def tile(x: TensorLike, repeats: Sizes) -> Tensor:
    """Repeat the whole of `x`, so many times along each of the last axes.

    >>> ops.tile([1, 2], 2)
    Tensor([1, 2, 1, 2])
    """
    x, counts = as_tensor(x), shapes.as_shape(repeats)
    rank = max(x.ndim, len(counts))
    pairs = list(
        zip(*((1,) * (rank - len(each)) + each for each in (counts, x.shape)), strict=True)
    )
    x = x.reshape([n for _, length in pairs for n in (1, length)])
    copies = shapes.broadcast_to(x, [n for pair in pairs for n in pair])
    return copies.reshape([count * length for count, length in pairs])


@operation
def unstack(x: TensorLike, num: int | None = None, axis: int = 0) -> list[Tensor]:
    """Return the slices along `axis`, each without that axis. `num`, if given, is their number.

    >>> ops.unstack([[1, 2], [3, 4]], axis=1)
    [Tensor([1, 3]), Tensor([2, 4])]
    """
    slices = shapes.moveaxis(as_tensor(x), axis, 0)
    if num not in (None, len(slices)):
        raise ValueError(f"Axis {axis} has {len(slices)} slices, but got `num={num}`.")
    afford(slices.shape[0], "Unstacking", 1024)
    return list(slices)


@operation
def append(x1: TensorLike, x2: TensorLike, axis: int | None = None) -> Tensor:
    """Join two tensors along `axis`, or flattened.

    >>> ops.append([[1, 2]], 3)
    Tensor([1, 2, 3])
    """
    if axis is None:
        return shapes.concatenate([ravel(x1), ravel(x2)])
    return shapes.concatenate([x1, x2], axis)


def _with_axes(xs: Sequence[TensorLike], *new_axes: Any) -> list[Tensor]:
    """Give each tensor the new axes that are listed for its rank."""
    parts = map(as_tensor, xs)
    return [shapes.expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in parts]


@operation
def hstack(xs: Sequence[TensorLike]) -> Tensor:
    """Join side by side: along axis 1, or end to end for vectors.

    >>> ops.hstack([[1, 2], [3]])
    Tensor([1, 2, 3])
    """
    parts = _with_axes(xs, 0)
    return shapes.concatenate(parts, int(any(x.ndim > 1 for x in parts)))


@operation
def vstack(xs: Sequence[TensorLike]) -> Tensor:
    """Join along axis 0, with vectors as rows.

    >>> ops.vstack([[1, 2], [3, 4]]).tolist()
    [[1, 2], [3, 4]]
    """
    return shapes.concatenate(_with_axes(xs, (0, 1), 0), 0)


@operation
def column_stack(xs: Sequence[TensorLike]) -> Tensor:
    """Join along axis 1, with vectors as columns.

    >>> ops.column_stack([[1, 2], [3, 4]]).tolist()
    [[1, 3], [2, 4]]
    """
    return shapes.concatenate(_with_axes(xs, (0, 1), 1), 1)


@operation
def dstack(xs: Sequence[TensorLike]) -> Tensor:
    """Join along axis 2, with matrices as channels.

    >>> ops.dstack([ops.ones((4, 5))] * 3).shape
    (4, 5, 3)
    """
    return shapes.concatenate(_with_axes(xs, (0, 1, 2), (0, 2), 2), 2)


@operation
def array_split(x: TensorLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Like `split`, but if the parts can't be equal, the first ones get one element more.

    >>> ops.array_split([1, 2, 3], 2)
    [Tensor([1, 2]), Tensor([3])]
    """
    x, cuts = as_tensor(x), indices_or_sections
    if np.ndim(cuts) == 0:
        each, extra = divmod(x.shape[axis_of(axis, x.ndim)], integer("indices_or_sections", cuts))
        afford(cuts, "Splitting", 1024)
        cuts = list(itertools.accumulate(each + (part < extra) for part in range(cuts - 1)))
    return shapes.split(x, cuts, axis)


def hsplit(x: TensorLike, indices_or_sections: Sizes) -> list[Tensor]:
    """`split` along axis 1, or along a vector.

    >>> ops.hsplit([[1, 2]], 2)
    [Tensor([[1]]), Tensor([[2]])]
    """
    return shapes.split(x, indices_or_sections, int(shapes.ndim(x) > 1))


def vsplit(x: TensorLike, indices_or_sections: Sizes) -> list[Tensor]:
    """`split` along axis 0.

    >>> ops.vsplit([[1], [2]], 2)
    [Tensor([[1]]), Tensor([[2]])]
    """
    return shapes.split(x, indices_or_sections, 0)


def dsplit(x: TensorLike, indices_or_sections: Sizes) -> list[Tensor]:
    """`split` along axis 2.

    >>> ops.dsplit([[[1, 2]]], 2)
    [Tensor([[[1]]]), Tensor([[[2]]])]
    """
    return shapes.split(x, indices_or_sections, 2)


@operation
def meshgrid(*x: TensorLike, indexing: str = "xy") -> list[Tensor]:
    """Return each vector repeated over the grid that they span. "xy" swaps the first two axes.

    >>> [grid.tolist() for grid in ops.meshgrid([1, 2], [7])]
    [[[1, 2]], [[7, 7]]]
    """
    vectors, axes = [ravel(as_tensor(each)) for each in x], list(range(len(x)))
    if one_of("indexing", indexing, ("xy", "ij")) == "xy" and len(x) > 1:
        axes[:2] = 1, 0
    grid = [len(vectors[axis]) for axis in axes]
    return [
        shapes.broadcast_to(vector.reshape(len(vector), *[1] * (len(x) - 1 - axis)), grid)
        for vector, axis in zip(vectors, axes, strict=True)
    ]
