"""Cutting a regular block out of a tensor, and its transpose: setting a block among zeros."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import ModuleType

import numpy as np

from deepkit.core.aliases import Array
from deepkit.core.budget import afford
from deepkit.core.errors import one_of
from deepkit.core.primitive import Linear, Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import creation
from deepkit.ops.conversion import as_tensor
from deepkit.ops.elementwise import logic
from deepkit.symbolic import operation

Block = tuple[range, ...]  # which positions of each axis

# Is shown each axis' size and slice before the bounds are clipped, which an export has to repeat.
observer: ContextVar[Callable[[int, slice], None] | None] = ContextVar("observer", default=None)


def _key(block: Block) -> tuple[slice, ...]:
    return tuple(
        slice(span.start, span.stop if span.stop >= 0 else None, span.step) if span else slice(0)
        for span in block
    )


def _embed_forward(xp: ModuleType, x: Array, block: Block, shape: Shape) -> Array:
    result = xp.zeros(shape, x.dtype)
    result[_key(block)] = x
    return result


_slice: Linear = Linear(
    "slice",
    forward=lambda xp, x, block: x[_key(block)],
    shape=lambda x, block: tuple(map(len, block)),
    transposes=[lambda dy, x, block: embed(dy, block=block, shape=x.shape)],
    batch=lambda x, block: _slice(x, block=(range(len(x)), *block)),
    keeps_halves=True,
    samples=[
        Sample((4, 21), block=(range(1, 3), range(2, 21, 2))),
        Sample((3, 10), block=(range(2, -1, -2), range(9, -1, -1))),
        Sample((3,), block=(range(0),)),
    ],
)

embed: Linear = Linear(
    "embed",
    forward=_embed_forward,
    shape=lambda x, block, shape: shape,
    transposes=[lambda dy, x, block, shape: _slice(dy, block=block)],
    batch=lambda x, block, shape: embed(x, block=(range(len(x)), *block), shape=(len(x), *shape)),
    keeps_halves=True,
    samples=[
        Sample((2, 9), block=(range(1, 3), range(9)), shape=(4, 9)),
        Sample((2, 4), block=(range(2, -1, -2), range(1, 11, 3)), shape=(3, 12)),
    ],
)


def slice_block(x: Tensor, slices: Sequence[slice]) -> Tensor:
    """Return `x[slices]`, given one slice for each axis."""
    if observe := observer.get():
        for size, each in zip(x.shape, slices, strict=True):
            observe(size, each)
    block = tuple(range(size)[each] for size, each in zip(x.shape, slices, strict=True))
    if block != tuple(map(range, x.shape)):
        return _slice(x, block=block)
    # `x[:40]` of a shorter axis stays an op, so that an exported graph cuts a longer one too.
    bounds = (max(each.stop or 0, -(each.start or 0)) for each in slices)
    is_clipped = any(bound > size for bound, size in zip(bounds, x.shape, strict=True))
    return _slice(x, block=block) if is_clipped else x


def slice_axis(x: Tensor, axis: int, *bounds: int | None) -> Tensor:
    """Slice one axis, given from the front, by `start, stop, step`."""
    return slice_block(x, [slice(*bounds) if a == axis else slice(None) for a in range(x.ndim)])


@operation
def pad(
    x: TensorLike, pad_width: TensorLike, mode: str = "constant", constant_values: TensorLike = None
) -> Tensor:
    """Add `(before, after)` elements to each axis: a constant, or "reflect"ed or "symmetric" ones.

    >>> ops.pad([1, 2], [(1, 2)])
    Tensor([0, 1, 2, 0, 0])
    """
    x = as_tensor(x)
    one_of("mode", mode, ("constant", "reflect", "symmetric", "edge", "wrap"))
    widths = np.asarray(pad_width)
    fits = widths.shape in ((), (1,), (2,), (1, 2), (x.ndim, 2))
    if not fits or widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(
            f"`pad_width` needs a pair of integers, at least 0, for each axis of shape {x.shape}, "
            f"but got {pad_width!r}."
        )
    pairs = np.broadcast_to(widths, (x.ndim, 2)).tolist()
    if mode != "constant":
        if constant_values is not None:
            raise ValueError(f"`constant_values` belongs to mode 'constant', not to {mode!r}.")
        for axis, pair in enumerate(pairs):
            if any(pair):
                afford(x.shape[axis] + sum(pair), "Padding", 32)
                sources = np.pad(np.arange(x.shape[axis]), pair, mode)  # type: ignore[call-overload]
                x = x[(*[slice(None)] * axis, sources)]
        return x
    if not widths.any():
        return x
    block = tuple(range(a, a + size) for size, (a, _) in zip(x.shape, pairs, strict=True))
    shape = tuple(size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True))
    padded = embed(x, block=block, shape=shape)
    if constant_values is None:
        return padded
    inside = embed(creation.ones_like(x, "bool"), block=block, shape=shape)
    return logic.where(inside, padded, as_tensor(constant_values, x.dtype))
