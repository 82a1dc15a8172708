"""Making and arranging tensors: `tf.constant`, `tf.concat` and their kin."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import deepkit
from deepkit import ops
from deepkit.compat.tf import spelling
from deepkit.compat.tf.spelling import Names, functions, sizes
from deepkit.configs.arguments import ShapeLike, Sizes
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike


def constant(value: object, dtype: DTypeLike = None, shape: ShapeLike | None = None) -> Tensor:
    x = ops.convert_to_tensor(value, dtype)
    if shape is None:
        return x
    return ops.broadcast_to(x.reshape(()), sizes(shape)) if x.size == 1 else x.reshape(sizes(shape))


def one_hot(
    indices: TensorLike,
    depth: int,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: DTypeLike = None,
) -> Tensor:
    axis = -1 if axis is None else axis
    if on_value is None and off_value is None:
        return ops.one_hot(indices, depth, axis, dtype)
    is_on = ops.one_hot(indices, depth, axis) > 0
    rows = ops.where(is_on, 1 if on_value is None else on_value, off_value or 0)
    return rows if dtype is None else rows.astype(dtype)


def split(value: Any, num_or_size_splits: Any, axis: int = 0) -> list[Tensor]:
    """A list gives the parts' sizes, one of which may be -1, rather than where to cut."""
    if not np.iterable(num_or_size_splits):
        return list(ops.split(value, int(num_or_size_splits), axis))
    parts, length = np.array(sizes(num_or_size_splits)), ops.shape(value)[axis]
    parts[parts == -1] = length - parts[parts != -1].sum()
    if parts.sum() != length or parts.min() < 0:
        raise ValueError(f"{length} elements can't be split into {num_or_size_splits}.")
    return list(ops.split(value, parts.cumsum()[:-1].tolist(), axis))


def gather(
    params: Any, indices: TensorLike, *, axis: int | None = None, batch_dims: int = 0
) -> Tensor:
    """The first `batch_dims` axes of `params` and `indices` go in step."""
    axis = (batch_dims if axis is None else axis) % ops.ndim(params)
    if not 0 <= batch_dims <= axis:
        raise ValueError(f"`batch_dims` must be from 0 to `axis`, {axis}, but got {batch_dims}.")
    if batch_dims == 0:
        return ops.take(params, indices, axis)
    for_one = functools.partial(gather, axis=axis - 1, batch_dims=batch_dims - 1)
    return deepkit.vmap(for_one)(ops.convert_to_tensor(params), ops.convert_to_tensor(indices))


def slice_(input_: TensorLike, begin: Any, size: Sizes) -> Tensor:
    """A size of -1 reaches to the end."""
    axes = zip(sizes(begin), sizes(size), ops.shape(input_), strict=True)
    cuts = [(first, end if count == -1 else first + count, end) for first, count, end in axes]
    if not all(0 <= first <= last <= end for first, last, end in cuts):
        raise ValueError(f"{size} elements from {begin} don't fit in shape {ops.shape(input_)}.")
    return ops.convert_to_tensor(input_)[tuple(slice(first, last) for first, last, _ in cuts)]


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: DTypeLike = "bool") -> Tensor:
    steps = ops.arange(int(ops.max(lengths) if maxlen is None else maxlen))
    return (steps < ops.expand_dims(lengths, -1)).astype(dtype)


def where(condition: TensorLike, x: TensorLike = None, y: TensorLike = None) -> Tensor:
    if x is None and y is None:
        return ops.convert_to_tensor(np.argwhere(np.asarray(condition)))
    return ops.where(condition, x, y)


def argsort(values: TensorLike, axis: int, direction: str) -> Tensor:
    if one_of("direction", direction.upper(), ("ASCENDING", "DESCENDING")) == "ASCENDING":
        return ops.argsort(values, axis)
    # Flipping before and after keeps equal values in their order.
    return ops.shape(values)[axis] - 1 - ops.flip(ops.argsort(ops.flip(values, axis), axis), axis)


_ARRAYS = functions(
    argsort=lambda values, axis=-1, direction="ASCENDING": argsort(values, axis, direction),
    broadcast_to=lambda input, shape: ops.broadcast_to(input, sizes(shape)),
    cast=lambda x, dtype: ops.cast(x, dtype),
    clip_by_norm=lambda t, clip_norm, axes=None: ops.clip_by_norm(t, clip_norm, axes),
    clip_by_value=lambda t, clip_value_min, clip_value_max: ops.clip(
        t, clip_value_min, clip_value_max
    ),
    concat=lambda values, axis: ops.concatenate(values, axis),
    constant=constant,
    convert_to_tensor=lambda value, dtype=None: ops.convert_to_tensor(value, dtype),
    expand_dims=lambda input, axis: ops.expand_dims(input, axis),
    fill=lambda dims, value: ops.broadcast_to(ops.convert_to_tensor(value), sizes(dims)),
    gather=gather,
    identity=lambda input: ops.convert_to_tensor(input),
    is_tensor=lambda x: ops.is_tensor(x),
    linspace=lambda start, stop, num, *, axis=0: ops.linspace(start, stop, int(num), axis=axis),
    meshgrid=lambda *args, indexing="xy": ops.meshgrid(*args, indexing=indexing),
    one_hot=one_hot,
    ones=lambda shape, dtype="float32": ops.ones(sizes(shape), dtype),
    ones_like=lambda input, dtype=None: ops.ones_like(input, dtype),
    pad=lambda tensor, paddings, mode="CONSTANT", constant_values=0: ops.pad(
        tensor, np.asarray(paddings).tolist(), mode.lower(), constant_values or None
    ),
    range=lambda start, limit=None, delta=1, dtype=None: ops.arange(start, limit, delta, dtype),
    rank=lambda input: ops.convert_to_tensor(ops.ndim(input)),
    repeat=lambda input, repeats, axis=None: ops.repeat(input, repeats, axis),
    reshape=lambda tensor, shape: ops.reshape(tensor, sizes(shape)),
    reverse=lambda tensor, axis: ops.flip(tensor, axis),
    roll=lambda input, shift, axis: ops.roll(input, shift, axis),
    sequence_mask=sequence_mask,
    shape=lambda input: spelling.Sizes(ops.shape(input)),
    size=lambda input: ops.convert_to_tensor(ops.size(input)),
    slice=slice_,
    sort=lambda values, axis=-1, direction="ASCENDING": ops.take_along_axis(
        values, argsort(values, axis, direction), axis
    ),
    split=split,
    squeeze=lambda input, axis=None: ops.squeeze(input, axis),
    stack=lambda values, axis=0: ops.stack(values, axis),
    stop_gradient=lambda input: ops.stop_gradient(input),
    tile=lambda input, multiples: ops.tile(input, sizes(multiples)),
    transpose=lambda a, perm=None: ops.transpose(a, perm),
    unstack=lambda value, num=None, axis=0: ops.unstack(value, num, axis),
    where=where,
    zeros=lambda shape, dtype="float32": ops.zeros(sizes(shape), dtype),
    zeros_like=lambda input, dtype=None: ops.zeros_like(input, dtype),
)


NAMES: Names = {"tf": _ARRAYS, "tf.dtypes": {"cast": _ARRAYS["cast"]}}
