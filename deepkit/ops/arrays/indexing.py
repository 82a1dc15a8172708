"""Picking elements by index, and its transpose: adding them back where they came from."""

from __future__ import annotations

import math
import operator
from types import ModuleType
from typing import Any

import numpy as np

from deepkit.configs.arguments import axis_of
from deepkit.core import gpus
from deepkit.core.aliases import Array
from deepkit.core.devices import by_host, to_host
from deepkit.core.primitive import Linear, Primitive, Sample, broadcast_shapes
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, shapes, slicing
from deepkit.ops.conversion import as_tensor
from deepkit.ops.elementwise import logic
from deepkit.symbolic import operation


def _check_forward(
    xp: ModuleType, x: Array, low: int, high: int, message: str, error: type[Exception] = ValueError
) -> Array:
    wrong = ~((x >= low) & (x < high))
    if wrong.any():
        found = np.unique(to_host(x)[to_host(wrong)])
        listed = ", ".join(f"{value:.10g}" for value in found[:5].tolist())
        error = IndexError if message.startswith("Index ") else error
        raise error(message.format(listed + (", ..." if len(found) > 5 else "")))
    return x


# Passes indices through, or raises `message` with those outside [low, high) in place of its {}.
check_range: Primitive = Primitive(
    "check_range",
    forward=_check_forward,
    shape=lambda x, **params: x.shape,
    batch=lambda x, **params: check_range(x, **params),
    samples=[Sample(np.array([[0, 4], [2, 1]]), low=0, high=5, message="{}")],
)


def _scatter_forward(xp: ModuleType, rows: Array, indices: Array, length: int) -> Array:
    # CuPy adds with atomics: in any order, and only to 32 bits or more.
    if xp is not np and (rows.dtype.itemsize < 4 or gpus.is_deterministic):
        return by_host(_scatter_forward, xp, rows, indices, length=length)
    result = xp.zeros((length, *rows.shape[indices.ndim :]), rows.dtype)
    xp.add.at(result, indices, rows)
    return result


def _into_blocks(indices: Tensor, count: int, length: int) -> Tensor:
    """Turn `count` sets of indices into indices of `count` blocks of `length` rows, end to end."""
    return indices + creation.positions(count, 0, indices.ndim) * length


def _gather_batch(x: Tensor, indices: Tensor) -> Tensor:
    count, length, *row = x.shape
    return gather(x.reshape(count * length, *row), _into_blocks(indices, count, length))


def _scatter_batch(rows: Tensor, indices: Tensor, length: int) -> Tensor:
    rows, indices = shapes.match_mapped(rows, indices)
    count = len(rows)
    flat = scatter_add(rows, _into_blocks(indices, count, length), length=count * length)
    return flat.reshape(count, length, *flat.shape[1:])


# Both take indices into the first axis that are known to be in range and not negative.
gather: Linear = Linear(
    "gather",
    forward=lambda xp, x, indices: x.take(indices, axis=0),
    shape=lambda x, indices: indices.shape + x.shape[1:],
    transposes=[lambda dy, x, indices: scatter_add(dy, indices, length=len(x)), None],
    batch=_gather_batch,
    keeps_halves=True,
    samples=[Sample((4, 9), np.array([[3, 0], [3, 1]])), Sample((5,), np.arange(11) % 5)],
)

scatter_add: Linear = Linear(
    "scatter_add",
    forward=_scatter_forward,
    shape=lambda rows, indices, length: (length, *rows.shape[indices.ndim :]),
    transposes=[lambda dy, rows, indices, length: gather(dy, indices), None],
    batch=_scatter_batch,
    samples=[Sample((2, 2, 3), np.array([[3, 0], [3, 1]]), length=5)],
)


def checked_indices(indices: TensorLike, size: int) -> Tensor:
    """Return indices into an axis of `size`, counted from its front; raise if any is outside."""
    indices = as_tensor(indices)
    if indices.dtype.kind not in "iu" and indices.size:
        raise IndexError(
            f"Indices must be integers, but got {indices.dtype}. Use `ops.cast(indices, 'int32')`."
        )
    message = f"Index {{}} is out of range for an axis of size {size}."
    indices = check_range(indices.astype("int64"), low=-size, high=size, message=message)
    return logic.where(indices < 0, indices + size, indices)


def _pick(x: Tensor, indices: dict[int, TensorLike]) -> Tensor:
    """Index several axes at once. The indices' common shape comes first, then the other axes."""
    x = shapes.moveaxis(x, list(indices), range(len(indices)))
    sizes, others = x.shape[: len(indices)], x.shape[len(indices) :]
    checked = [checked_indices(*pair) for pair in zip(indices.values(), sizes, strict=True)]
    broadcast_shapes("indexing", *(each.shape for each in checked))
    flat = checked[0]
    for each, size in zip(checked[1:], sizes[1:], strict=True):
        flat = flat * size + each
    return gather(x.reshape(math.prod(sizes), *others), flat)


@operation
def take(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Tensor:
    """Pick along `axis` (of the flattened `x` if None), which the shape of `indices` replaces.

    >>> ops.take([10, 20, 30], [2, 0, -1])
    Tensor([30, 10, 30])
    """
    x, indices = as_tensor(x), as_tensor(indices)
    if axis is None:
        x, axis = x.reshape(x.size), 0
    axis = axis_of(axis, x.ndim)
    picked = _pick(x, {axis: indices})
    return shapes.moveaxis(picked, range(indices.ndim), range(axis, axis + indices.ndim))


@operation
def take_along_axis(x: TensorLike, indices: TensorLike, axis: int | None = None) -> Tensor:
    """Pick along `axis` with separate indices for each row. `indices` has the rank of `x`.

    >>> ops.take_along_axis([[10, 20], [30, 40]], [[1], [0]], axis=1).tolist()
    [[20], [30]]
    """
    x, indices = as_tensor(x), as_tensor(indices)
    if axis is None:
        return take(x, indices)
    if indices.ndim != x.ndim:
        raise ValueError(
            f"`indices` must have as many axes as `x`, but the shapes are {indices.shape} and "
            f"{x.shape}."
        )
    every = {each: creation.positions(size, each, x.ndim) for each, size in enumerate(x.shape)}
    return _pick(x, {**every, axis_of(axis, x.ndim): indices})


@operation
def get_item(x: TensorLike, key: Any) -> Tensor:
    """Return `x[key]` by NumPy's rules: ints, slices, None, `...`, integer arrays and masks.

    >>> ops.get_item([[1, 2], [3, 4]], (slice(None), -1))
    Tensor([2, 4])
    """
    x = as_tensor(x)
    slices, shape, arrays, first = read_key(x, key)
    x = slicing.slice_block(x, slices).reshape(shape)
    if not arrays:
        return x
    picked = _pick(x, arrays)
    rank = picked.ndim - x.ndim + len(arrays)
    return shapes.moveaxis(picked, range(rank), range(first, first + rank))


def read_key(x: Tensor, key: Any) -> tuple[list[slice], list[int], dict[int, TensorLike], int]:
    """Split an index into the steps that carry it out.

    They are: a slice for each axis of `x`; the shape after the slices, ints and Nones; the arrays
    for some axes of that shape; and the place in the result where the arrays' own axes go.
    """
    entries = _entries(key)
    advanced = [place for place, entry in enumerate(entries) if isinstance(entry, Tensor)]
    if advanced:  # beside an array, NumPy treats an int as an array too
        entries = [as_tensor(entry) if type(entry) is int else entry for entry in entries]
        advanced = [place for place, entry in enumerate(entries) if isinstance(entry, Tensor)]
    together = bool(advanced) and advanced[-1] - advanced[0] < len(advanced)

    slices: list[slice] = []
    shape: list[int] = []
    arrays: dict[int, TensorLike] = {}
    for entry in _spell_out(entries, x):
        if entry is None:
            shape.append(1)
            continue
        size = x.shape[len(slices)]
        if isinstance(entry, int):
            if not -size <= entry < size:
                raise IndexError(f"Index {entry} is out of range for an axis of size {size}.")
            slices.append(slice(entry % size, entry % size + 1))
            continue
        if isinstance(entry, Tensor):
            arrays[len(shape)], entry = entry, slice(None)
        slices.append(entry)
        shape.append(len(range(size)[entry]))
    return slices, shape, arrays, min(arrays) if together else 0


def _entries(key: Any) -> list[Any]:
    """Return the parts of an index as None, `...`, slices, ints and tensors."""
    entries: list[Any] = []
    for entry in key if isinstance(key, tuple) else (key,):
        if entry is None or entry is Ellipsis or isinstance(entry, slice):
            entries.append(entry)
        elif isinstance(entry, (int, np.integer)) and not isinstance(entry, bool):
            entries.append(operator.index(entry))
        else:
            entries.append(as_tensor(entry))
    return entries


def _spell_out(entries: list[Any], x: Tensor) -> list[Any]:
    """Replace masks by their positions and `...` by slices, so each axis has its own entry."""

    def is_mask(entry: Any) -> bool:
        return isinstance(entry, Tensor) and entry.dtype.kind == "b"

    ellipses = sum(entry is Ellipsis for entry in entries)
    used = sum(e.ndim if is_mask(e) else e is not None and e is not Ellipsis for e in entries)
    if used > x.ndim or ellipses > 1:
        raise IndexError(f"Too many indices for a tensor of shape {x.shape}.")
    spelt: list[Any] = []
    for entry in entries if ellipses else [*entries, Ellipsis]:
        if entry is Ellipsis:
            spelt += [slice(None)] * (x.ndim - used)
        elif is_mask(entry):
            axis = sum(each is not None for each in spelt)
            if not entry.ndim or entry.shape != x.shape[axis : axis + entry.ndim]:
                raise IndexError(
                    f"A mask of shape {entry.shape} doesn't fit axis {axis} of shape {x.shape}."
                )
            spelt += map(as_tensor, np.nonzero(entry.numpy()))
        else:
            spelt.append(entry)
    return spelt
