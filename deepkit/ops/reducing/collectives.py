"""Statistics of the whole batch: the one place where a step looks beyond its own samples.

With several processes, each computes the mean loss of its share, and the batch's loss is the mean
of those, weighted by the shares. That weighted mean is its own transpose, as long as gradients are
in the end averaged in the same way. In one process, all of this is the identity.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from types import ModuleType

from deepkit.core.aliases import Array
from deepkit.core.primitive import Linear, Sample
from deepkit.core.tensor import Tensor
from deepkit.core.world import current_share, world
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import stop_gradient
from deepkit.ops.elementwise import arithmetic, logic
from deepkit.ops.reducing import reductions


def _sum_forward(xp: ModuleType, x: Array, weight: float) -> Array:
    # A process without samples adds zeros, even if its stand-in sample gave a NaN.
    return world().sum(x if weight == 1 else x * weight if weight else xp.zeros_like(x))


# The sum over the processes of `weight * x`.
_all_sum: Linear = Linear(
    "all_sum",
    forward=_sum_forward,
    shape=lambda x, weight: x.shape,
    transposes=[lambda dy, x, weight: _all_sum(dy, weight=weight)],
    batch=lambda x, weight: _all_sum(x, weight=weight),
    samples=[Sample((2, 3), weight=0.25)],
)


def all_sum(tensors: Sequence[Tensor], weight: float) -> list[Tensor]:
    """Sum `weight * tensor` over the processes, in one flat buffer for each dtype."""
    results = list(tensors)
    for dtype in dict.fromkeys(x.dtype for x in tensors):
        places = [place for place, x in enumerate(tensors) if x.dtype == dtype]
        flat = _all_sum(shapes.concatenate([tensors[n].reshape(-1) for n in places]), weight=weight)
        ends = itertools.accumulate(tensors[n].size for n in places)
        for place, end in zip(places, ends, strict=True):
            results[place] = flat[end - tensors[place].size : end].reshape(tensors[place].shape)
    return results


def all_mean(*tensors: Tensor) -> list[Tensor]:
    """Turn means over this process's share into means over the whole batch."""
    share = current_share.get()
    return list(tensors) if share is None else all_sum(tensors, share.weight)


def as_if_whole(total: Tensor) -> Tensor:
    """Scale a sum over this process's share, so that its `all_mean` is the batch's sum."""
    share = current_share.get()
    return total if share is None else total * (share.total / max(share.count, 1))


def batch_sum(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """Return the sum along `axes`, the batch axis among them, over the whole batch."""
    return all_mean(as_if_whole(reductions.sum(x, axes)))[0]


def batch_moments(
    x: Tensor, axes: Sequence[int], mask: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Return the mean and variance along `axes`, which has the batch's, of what `mask` keeps."""
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    if mask is not None:
        count = batch_sum(shapes.broadcast_to(mask, x.shape).astype(x.dtype), axes)
        mean = arithmetic.divide_no_nan(batch_sum(logic.where(mask, x, 0), axes), count)
        squares = logic.where(mask, arithmetic.square(x - mean.reshape(kept)), 0)
        return mean, arithmetic.divide_no_nan(batch_sum(squares, axes), count)
    # Each sample is summed up by itself, in one pass. Measuring from its middle element keeps the
    # squares small, so that their difference loses no digits.
    within, spread = [axis for axis in axes if axis], 0.0
    if math.prod(x.shape[axis] for axis in within) > 1:
        middle = (
            slice(n // 2, n // 2 + 1) if a in within else slice(None) for a, n in enumerate(x.shape)
        )
        origin = stop_gradient(x[tuple(middle)])
        offset = reductions.mean(x - origin, within, keepdims=True)
        square = reductions.mean(arithmetic.square(x - origin), within, keepdims=True)
        x, spread = origin + offset, square - arithmetic.square(offset)  # type: ignore[assignment]
    mean = reductions.mean(x, axes)
    variance = reductions.mean(spread + arithmetic.square(x - mean.reshape(kept)), axes)
    if current_share.get() is None:
        return mean, variance
    # In float64, the processes can exchange plain squares, and so need to meet only once.
    mean, variance = mean.astype("float64"), variance.astype("float64")
    mean, square = all_mean(mean, variance + arithmetic.square(mean))
    return mean.astype(x.dtype), (square - arithmetic.square(mean)).astype(x.dtype)
