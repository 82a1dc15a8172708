"""Ops that rearrange elements without changing them."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from deepkit.configs.arguments import Axes, ShapeLike, axes_of, axis_of
from deepkit.core.budget import afford
from deepkit.core.errors import TracedValueError
from deepkit.core.operand import Operand
from deepkit.core.primitive import Linear, Primitive, Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.core.tracer import trial_size
from deepkit.ops.conversion import as_tensor, promote
from deepkit.symbolic import operation

_reshape: Linear = Linear(
    "reshape",
    forward=lambda xp, x, shape: x.reshape(shape),
    shape=lambda x, shape: shape,
    transposes=[lambda dy, x, shape: reshape(dy, x.shape)],
    batch=lambda x, shape: reshape(x, (len(x), *shape)),
    keeps_halves=True,
    samples=[Sample((2, 3, 4), shape=(6, 4)), Sample((1, 5), shape=(5, 1, 1))],
)

_permute: Linear = Linear(
    "permute",
    forward=lambda xp, x, axes: x.transpose(axes),
    shape=lambda x, axes: tuple(x.shape[axis] for axis in axes),
    transposes=[lambda dy, x, axes: transpose(dy, np.argsort(axes))],
    batch=lambda x, axes: transpose(x, (0, *(axis + 1 for axis in axes))),
    keeps_halves=True,
    samples=[Sample((2, 3, 4), axes=(2, 0, 1)), Sample((0, 3), axes=(1, 0))],
)

# The operand has the rank of the result already.
_broadcast: Linear = Linear(
    "broadcast",
    forward=lambda xp, x, shape: xp.broadcast_to(x, shape),
    shape=lambda x, shape: shape,
    transposes=[lambda dy, x, shape: sum_to_shape(dy, x.shape)],
    batch=lambda x, shape: broadcast_to(x, (len(x), *shape)),
    keeps_halves=True,
    samples=[Sample((1, 3, 1), shape=(2, 3, 4))],
)


def _joined_shape(*parts: Tensor, axis: int) -> Shape:
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        raise ValueError(
            f"To be joined along axis {axis}, tensors must agree in all other axes, but their "
            f"shapes are {', '.join(str(x.shape) for x in parts)}."
        )
    first = parts[0].shape
    return (*first[:axis], sum(x.shape[axis] for x in parts), *first[axis + 1 :])


def _join_tangents(
    tangents: Sequence[Tensor | None], y: Tensor, *parts: Tensor, axis: int
) -> Tensor:
    pairs = zip(tangents, parts, strict=True)
    return concatenate(
        [broadcast_to(as_tensor(0, x.dtype), x.shape) if t is None else t for t, x in pairs], axis
    )


def _split_cotangent(
    dy: Tensor, wanted: Sequence[bool], y: Tensor, *parts: Tensor, axis: int
) -> list[Tensor]:
    return split(dy, list(itertools.accumulate(x.shape[axis] for x in parts[:-1])), axis)


_concatenate = Primitive(
    "concatenate",
    forward=lambda xp, *parts, axis: xp.concatenate(parts, axis),
    shape=_joined_shape,
    jvp=_join_tangents,
    vjp=_split_cotangent,
    batch=lambda *parts, axis: concatenate(match_mapped(*parts), axis + 1),
    keeps_halves=True,
    samples=[Sample((2, 3), (2, 1), (2, 9), axis=1), Sample((1, 3), (0, 3), (2, 3), axis=0)],
)


def as_shape(shape: Any) -> Shape:
    """Return one size or several as a tuple of ints."""
    several = isinstance(shape, Iterable) and getattr(shape, "ndim", 1) > 0
    sizes = tuple(shape) if several else (shape,)
    if any(size is None for size in sizes):
        raise ValueError(f"The shape {sizes} holds a None. Use -1 for a size to be worked out.")
    return tuple(map(operator.index, sizes))


def sum_to_shape(x: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting: add up `x` over the axes that `shape` lacks or has at size 1."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [axis for axis, size in enumerate(padded) if size != x.shape[axis]]
    return reshape(x.sum(axes), shape)


def match_mapped(*operands: Tensor) -> list[Tensor]:
    """In a batching rule, repeat the operands that aren't mapped to the length of the others."""
    (length,) = np.broadcast_shapes(*(x.shape[:1] for x in operands))
    return [broadcast_to(x, (length, *x.shape[1:])) for x in operands]


def along(x: TensorLike, axis: int | None) -> tuple[Tensor, int]:
    """Return `x` and `axis` counted from the front. None means the axis of the flattened `x`."""
    x = as_tensor(x)
    return (reshape(x, x.size), 0) if axis is None else (x, axis_of(axis, x.ndim))


def shape(x: TensorLike) -> tuple[Any, ...]:
    """Return the shape of `x`, as a tuple of Python ints even in a compiled step.

    >>> ops.shape([[1, 2, 3]])
    (1, 3)
    """
    return (x if isinstance(x, Operand) else as_tensor(x)).shape


def ndim(x: TensorLike) -> int:
    """Return the number of axes of `x`.

    >>> ops.ndim([[1, 2, 3]])
    2
    """
    return len(shape(x))


@operation
def reshape(x: TensorLike, newshape: ShapeLike) -> Tensor:
    """Return the same elements, in row-major order, in `newshape`. One size may be -1.

    >>> ops.reshape([1, 2, 3, 4], (1, -1))
    Tensor([[1, 2, 3, 4]])
    """
    x = as_tensor(x)
    try:
        sizes = asked = as_shape(newshape)
    except TracedValueError:
        if not (trial := trial_size()):
            raise
        return broadcast_to(as_tensor(0, x.dtype), (trial,) * len(newshape))  # type: ignore[arg-type]
    if asked.count(-1) == 1 and (known := -math.prod(asked)) > 0:
        sizes = tuple(x.size // known if size == -1 else size for size in asked)
    if math.prod(sizes) != x.size or any(size < 0 for size in sizes):
        raise ValueError(
            f"A tensor of shape {x.shape} has {x.size} elements, which don't fill shape {asked}."
        )
    return x if sizes == x.shape else _reshape(x, shape=sizes)


@operation
def expand_dims(x: TensorLike, axis: Any) -> Tensor:
    """Insert an axis of size 1 at `axis`, or at each of several.

    >>> ops.expand_dims([1, 2], -1).shape
    (2, 1)
    """
    x = as_tensor(x)
    rank = x.ndim + np.size(axis)
    new, old = axes_of(axis, rank), iter(x.shape)
    return reshape(x, [1 if each in new else next(old) for each in range(rank)])


@operation
def squeeze(x: TensorLike, axis: Axes = None) -> Tensor:
    """Remove the given axes of size 1, or all of them.

    >>> ops.squeeze([[1, 2]])
    Tensor([1, 2])
    """
    x = as_tensor(x)
    axes = axes_of(axis, x.ndim)
    if axis is not None and any(x.shape[each] != 1 for each in axes):
        raise ValueError(f"Only axes of size 1 can be squeezed, not axis {axis} of {x.shape}.")
    return reshape(x, [n for each, n in enumerate(x.shape) if n != 1 or each not in axes])


@operation
def transpose(x: TensorLike, axes: Axes = None) -> Tensor:
    """Reorder the axes: axis `i` of the result is axis `axes[i]` of `x`. None reverses them.

    >>> ops.transpose(ops.ones((2, 3, 4)), (0, 2, 1)).shape
    (2, 4, 3)
    """
    x = as_tensor(x)
    order = tuple(reversed(range(x.ndim))) if axes is None else axes_of(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"`axes={axes}` must name each of the {x.ndim} axes of shape {x.shape}.")
    return x if order == tuple(range(x.ndim)) else _permute(x, axes=order)


@operation
def moveaxis(x: TensorLike, source: Axes, destination: Axes) -> Tensor:
    """Move the `source` axes to `destination`, and keep the others in their order.

    >>> ops.moveaxis(ops.ones((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    x = as_tensor(x)
    moved = dict(zip(axes_of(destination, x.ndim), axes_of(source, x.ndim), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved.values())
    return transpose(x, [moved[axis] if axis in moved else next(others) for axis in range(x.ndim)])


@operation
def swapaxes(x: TensorLike, axis1: int, axis2: int) -> Tensor:
    """Exchange two axes.

    >>> ops.swapaxes(ops.ones((2, 3, 4)), 0, 2).shape
    (4, 3, 2)
    """
    x = as_tensor(x)
    first, second = axis_of(axis1, x.ndim), axis_of(axis2, x.ndim)
    return transpose(x, [{first: second, second: first}.get(a, a) for a in range(x.ndim)])


@operation
def broadcast_to(x: TensorLike, shape: ShapeLike) -> Tensor:
    """Repeat `x` along new leading axes and along its axes of size 1, to reach `shape`.

    >>> ops.broadcast_to([7], (1, 3))
    Tensor([[7, 7, 7]])
    """
    x, shape = as_tensor(x), as_shape(shape)
    padded = (1,) * (len(shape) - x.ndim) + x.shape
    if len(padded) > len(shape) or any(
        size not in (1, goal) or goal < 0 for size, goal in zip(padded, shape, strict=True)
    ):
        raise ValueError(f"A tensor of shape {x.shape} can't be broadcast to {shape}.")
    x = reshape(x, padded)
    return x if padded == shape else _broadcast(x, shape=shape)


@operation
def concatenate(xs: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have. Their other sizes must agree.

    >>> ops.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """
    if len(xs) == 0:
        raise ValueError("There is nothing to join: the list of tensors is empty.")
    parts = promote(*xs)
    axis = axis_of(axis, parts[0].ndim)
    return parts[0] if len(parts) == 1 else _concatenate(*parts, axis=axis)


@operation
def stack(x: Sequence[TensorLike], axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis.

    >>> ops.stack([[1, 2], [3, 4]], axis=1).tolist()
    [[1, 3], [2, 4]]
    """
    return concatenate([expand_dims(part, axis) for part in x], axis)


@operation
def split(x: TensorLike, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cut `x` along `axis` into that many equal parts, or at each of a list of indices.

    >>> ops.split([1, 2, 3], [1])
    [Tensor([1]), Tensor([2, 3])]
    """
    x = as_tensor(x)
    axis = axis_of(axis, x.ndim)
    size, cuts = x.shape[axis], indices_or_sections
    if np.ndim(cuts) == 0:
        if cuts < 1 or size % cuts:
            raise ValueError(f"Axis {axis} of shape {x.shape} doesn't split in {cuts} equal parts.")
        afford(cuts, "Splitting", 1024)
        cuts = [size // cuts * part for part in range(1, cuts)]
    before = (slice(None),) * axis
    return [x[*before, slice(*ends)] for ends in itertools.pairwise([0, *cuts, size])]


@operation
def repeat(x: TensorLike, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeat each element along `axis` (of the flattened `x` if None), all alike or each its own.

    >>> ops.repeat([1, 2], 2)
    Tensor([1, 1, 2, 2])
    """
    x, axis = along(x, axis)
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if np.ndim(repeats):
        afford(
            np.sum(repeats, dtype=float) * (size if np.size(repeats) == 1 else 1), "Repeating", 24
        )
        return x[(*[slice(None)] * axis, np.repeat(np.arange(size), repeats))]
    copies = broadcast_to(expand_dims(x, axis + 1), (*before, size, repeats, *after))
    return reshape(copies, (*before, size * repeats, *after))
