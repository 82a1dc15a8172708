"""Long reductions with few results, rewritten so that the whole GPU works on them.

    sum(x) = sum(sum(piece) for piece in pieces)            and so for max and min
    argmax(x) = min(i for i in positions if x[i] == max(x))

The second stage is small, so it costs no launch of its own.
"""

from __future__ import annotations

import math
from typing import Any

from deepkit import ops
from deepkit.compiler.cuda.kernels import BUSY_GPU, widest_team
from deepkit.compiler.fusion import neutral_element, suits_kernels
from deepkit.compiler.passes import never_eager
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor
from deepkit.ops.arrays.creation import positions

_LONG, _FEWEST_PIECES = 2**14, 4
_PER_THREAD = 4  # elements, at least
_SHORT_ROW = 32  # which one thread may search alone


def _pieces_shape(x: Any, axes: tuple[int, ...], count: int, fill: float) -> Shape:
    length = -(-math.prod(x.shape[axis] for axis in axes) // count)
    sizes = {**dict.fromkeys(axes, 1), max(axes): length}
    return (count, *(sizes.get(axis, size) for axis, size in enumerate(x.shape)))


# The elements along `axes`, cut into `count` pieces along a new first axis. `fill` pads the last.
_pieces = Primitive("pieces", forward=never_eager, shape=_pieces_shape)


def in_two_stages(primitive: Primitive, x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    """Rewrite a sum, a maximum or a minimum."""
    if x.size < _LONG or not axes or not suits_kernels(x):
        return None
    length = math.prod(x.shape[axis] for axis in axes)
    results = x.size // length
    team = widest_team(x.shape, axes, results)
    count = min(BUSY_GPU // (results * team), length // (_PER_THREAD * team))
    if count < _FEWEST_PIECES:
        return None
    pieces = _pieces(x, axes=axes, count=count, fill=neutral_element(primitive.name, x.dtype))
    total = primitive(primitive(pieces, axes=(max(axes) + 1,)), axes=(0,))
    return total.reshape(total.shape[1:])


def by_extreme(primitive: Primitive, x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    """Rewrite `argmax` or `argmin`. As in NumPy, the first NaN wins."""
    ((_, dtype),), (axis,) = primitive.infer([x], {"axes": axes}), axes
    if x.shape[axis] <= _SHORT_ROW or not suits_kernels(x):
        return None
    extreme = (ops.max if primitive.name == "argmax" else ops.min)(x, axis, keepdims=True)
    places = positions(x.shape[axis], axis, x.ndim).astype(dtype)
    wins = (x == extreme) | (x != x)
    return ops.min(ops.where(wins, places, x.shape[axis] - 1), axis, keepdims=True)
