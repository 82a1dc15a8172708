"""New tensors that differ from old ones in a few places. The old ones stay as they are."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Sequence
from typing import Any

from deepkit.core.dtypes import is_float
from deepkit.core.errors import one_of
from deepkit.core.operand import Operand
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, indexing, shapes, slicing
from deepkit.ops.conversion import as_tensor, promote
from deepkit.ops.elementwise import arithmetic, logic
from deepkit.ops.reducing import segments
from deepkit.symbolic import operation


def _combine(x: Tensor, rows: Tensor, ids: Tensor, reduction: str | None) -> Tensor:
    """Bring each of `rows` into the row of `x` that its id names."""
    if reduction is None:
        return segments.last_rows(rows, ids, x)
    gathered, merge = {
        "add": (segments.segment_sum, arithmetic.add),
        "mul": (segments.segment_prod, arithmetic.multiply),
        "max": (segments.segment_max, arithmetic.maximum),
        "min": (segments.segment_min, arithmetic.minimum),
    }[one_of("reduction", reduction, ("add", "mul", "max", "min"))]
    return merge(x, gathered(rows, ids, len(x)))


def _fitted(values: TensorLike, x: Tensor, shape: Sequence[int]) -> Tensor:
    """Return `values` in the dtype of `x` and the shape of the places that they go to."""
    values = promote(x, values)[1]
    if is_float(values.dtype) and not is_float(x.dtype):
        raise TypeError(
            f"A tensor of dtype {x.dtype} would cut the fractions off these floats. Convert one "
            "of the two with `ops.cast`."
        )
    spare = range(max(values.ndim - len(shape), 0))  # NumPy allows leading axes of size 1
    values = shapes.squeeze(values, [axis for axis in spare if values.shape[axis] == 1])
    return shapes.broadcast_to(values.astype(x.dtype), shape)


def _update(x: TensorLike, key: Any, values: TensorLike, reduction: str | None) -> Tensor:
    x = as_tensor(x)
    slices, shape, arrays, _ = indexing.read_key(x, key)
    if arrays:
        ids = creation.iota(shape=x.shape, dtype=as_tensor(x.size).dtype)[key]
        rows = _fitted(values, x, ids.shape).reshape(ids.size)
        return _combine(x.reshape(x.size), rows, ids.reshape(ids.size), reduction).reshape(x.shape)
    block = tuple(range(size)[each] for size, each in zip(x.shape, slices, strict=True))
    values = _fitted(values, x, shape).reshape([len(span) for span in block])
    placed = slicing.embed(values, block=block, shape=x.shape)
    if reduction:
        return x + placed
    inside = slicing.embed(creation.ones_like(values, "bool"), block=block, shape=x.shape)
    return logic.where(inside, placed, x)


@operation
def set_item(x: TensorLike, key: Any, values: TensorLike) -> Tensor:
    """Return `x` with `x[key]` replaced. If an index repeats, its last value stays.

    >>> ops.zeros(3).at[1:].set(7.0)  # the same as ops.set_item(x, slice(1, None), 7.0)
    Tensor([0., 7., 7.])
    """
    return _update(x, key, values, None)


@operation
def add_item(x: TensorLike, key: Any, values: TensorLike) -> Tensor:
    """Return `x` with `values` added to `x[key]`. If an index repeats, all its values are added.

    >>> ops.zeros(3).at[[0, 0, 2]].add(1.0)  # the same as ops.add_item(x, [0, 0, 2], 1.0)
    Tensor([2., 0., 1.])
    """
    return _update(x, key, values, "add")


class At:
    """What `x.at` gives: write `x.at[key].set(values)` or `x.at[key].add(values)`."""

    def __init__(self, x: Operand, key: Any = ...) -> None:
        self._x, self._key = x, key

    def __getitem__(self, key: Any) -> At:
        return At(self._x, key)

    def set(self, values: TensorLike) -> Tensor:
        """Return a new tensor in which the chosen places hold `values`."""
        return set_item(self._x, self._key, values)

    def add(self, values: TensorLike) -> Tensor:
        """Return a new tensor with `values` added to the chosen places."""
        return add_item(self._x, self._key, values)


@operation
def scatter_update(
    inputs: TensorLike, indices: TensorLike, updates: TensorLike, reduction: str | None = None
) -> Tensor:
    """Replace `inputs[indices[n]]` by `updates[n]`, or combine by "add", "mul", "max" or "min".

    Each row of `indices` has one index for each of the first axes of `inputs`.

    >>> ops.scatter_update([[0, 0], [0, 0]], [[1, 0]], [7]).tolist()
    [[0, 0], [7, 0]]
    """
    x, indices = as_tensor(inputs), as_tensor(indices)
    if not indices.ndim or not 0 < indices.shape[-1] <= x.ndim:
        raise ValueError(
            f"The last axis of `indices` holds one place in shape {x.shape}, so its size must be "
            f"from 1 to {x.ndim}, but `indices` has shape {indices.shape}."
        )
    sizes, row = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    ids = creation.zeros((), "int64")
    for axis, size in enumerate(sizes):
        ids = ids * size + indexing.checked_indices(indices[..., axis], size)
    rows = _fitted(updates, x, ids.shape + row).reshape(ids.size, *row)
    flat = x.reshape(math.prod(sizes), *row)
    return _combine(flat, rows, ids.reshape(ids.size), reduction).reshape(x.shape)


@operation
def scatter(indices: TensorLike, values: TensorLike, shape: Sequence[int]) -> Tensor:
    """Return zeros of `shape`, with `values[n]` added at `indices[n]`.

    >>> ops.scatter([[2], [0], [2]], [1, 2, 4], (3,))
    Tensor([2, 0, 5])
    """
    values = as_tensor(values)
    return scatter_update(creation.zeros(shape, values.dtype), indices, values, "add")


def _start(start: TensorLike, length: int, size: int) -> Any:
    """Return where a block of `length` starts, counted from the front; raise if it doesn't fit."""
    message = f"A block of size {length} that starts at {{}} doesn't fit in an axis of size {size}."
    if isinstance(start, Operand):
        start = logic.where(start < 0, start + size, start)
        return indexing.check_range(start, low=0, high=size - length + 1, message=message)
    first = operator.index(start) + (size if start < 0 else 0)
    if not 0 <= first <= first + length <= size:
        raise ValueError(message.format(start))
    return first


def _check_block(x: Tensor, starts: Any, shape: Sequence[int]) -> None:
    if not len(starts) == len(shape) == x.ndim:
        raise ValueError(
            f"A block in shape {x.shape} needs a start and a size for each of its {x.ndim} axes, "
            f"but got {len(starts)} starts and the sizes {tuple(shape)}."
        )


@operation
def slice(inputs: TensorLike, start_indices: TensorLike, shape: Sequence[int]) -> Tensor:
    """Cut out a block of `shape`; -1 reaches to the end. Its start may be computed in the step.

    >>> ops.slice([10, 20, 30], [ops.array(1)], [2])
    Tensor([20, 30])
    """
    x, shape = as_tensor(inputs), shapes.as_shape(shape)
    _check_block(x, start_indices, shape)
    for axis, (start, length) in enumerate(zip(start_indices, shape, strict=True)):
        size = x.shape[axis]
        length = size - _start(int(start), 0, size) if length == -1 else length
        first = _start(start, length, size)
        if isinstance(first, int):
            x = slicing.slice_axis(x, axis, first, first + length)
        else:
            x = indexing.take(x, first + creation.arange(length), axis)
    return x


@operation
def slice_update(inputs: TensorLike, start_indices: TensorLike, updates: TensorLike) -> Tensor:
    """Return `inputs` with a block replaced by `updates`. Its start may be computed in the step.

    >>> ops.slice_update([10, 20, 30], [1], [0])
    Tensor([10,  0, 30])
    """
    x, block = as_tensor(inputs), as_tensor(updates)
    _check_block(x, start_indices, block.shape)
    if not block.size:
        return x
    key, inside = [builtins.slice(None)] * x.ndim, None
    for axis, (start, length) in enumerate(zip(start_indices, block.shape, strict=True)):
        first = _start(start, length, x.shape[axis])
        if isinstance(first, int):
            key[axis] = builtins.slice(first, first + length)
            continue
        # Stretch the block over this whole axis, and note where it really lies.
        offsets = creation.positions(x.shape[axis], axis, x.ndim) - first
        block = indexing.take(block, arithmetic.clip(offsets, 0, length - 1).reshape(-1), axis)
        here = (offsets >= 0) & (offsets < length)
        inside = here if inside is None else inside & here
    updated = set_item(x, tuple(key), block)
    return updated if inside is None else logic.where(inside, updated, x)
