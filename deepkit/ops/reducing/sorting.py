"""Sorting and searching. Equal elements keep their order, and NaN counts as the largest."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Array
from deepkit.core.dtypes import INT, counting_dtype
from deepkit.core.errors import one_of
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import arranging, creation, indexing, shapes
from deepkit.ops.conversion import as_float, as_tensor, full_precision, promote
from deepkit.ops.elementwise import logic
from deepkit.ops.neural import crossentropy, nonlinear
from deepkit.ops.reducing import cumulative, reductions
from deepkit.symbolic import operation

_argsort: Primitive = Primitive(
    "argsort",
    forward=lambda xp, x, axis: xp.argsort(x, axis, kind="stable").astype(
        counting_dtype(x.shape[axis])
    ),
    shape=lambda x, axis: x.shape,
    dtype=lambda x, axis: counting_dtype(x.shape[axis]),
    batch=lambda x, axis: _argsort(x, axis=axis + 1),
    samples=[Sample((3, 11), axis=1), Sample(np.array([[2, 1], [2, 0], [1, 1]]), axis=0)],
)


def _search_forward(xp: ModuleType, edges: Array, x: Array, side: str) -> Array:
    places = xp.empty(x.shape, counting_dtype(edges.shape[-1]))
    for row in np.ndindex(edges.shape[:-1]):
        places[row] = xp.searchsorted(edges[row], x[row], side)
    return places


# `edges` may be a stack of rising vectors, and `x` then starts with the same axes.
search: Primitive = Primitive(
    "searchsorted",
    forward=_search_forward,
    shape=lambda edges, x, side: x.shape,
    dtype=lambda edges, x, side: counting_dtype(edges.shape[-1]),
    batch=lambda edges, x, side: search(*shapes.match_mapped(edges, x), side=side),
    samples=[Sample(lambda rng: np.sort(rng.normal(size=5)), (2, 3), side="left")],
)


@operation
def argsort(x: TensorLike, axis: int | None = -1) -> Tensor:
    """Return the indices that sort `x` along `axis`, or the flattened `x` for None.

    >>> ops.argsort([30, 10, 20])
    Tensor([1, 2, 0])
    """
    x, axis = shapes.along(x, axis if shapes.ndim(x) else None)
    return _argsort(x, axis=axis)


@operation
def sort(x: TensorLike, axis: int | None = -1) -> Tensor:
    """Sort in rising order along `axis`, or the flattened `x` for None.

    >>> ops.sort([30, 10, 20])
    Tensor([10, 20, 30])
    """
    x, axis = shapes.along(x, axis)
    return indexing.take_along_axis(x, _argsort(x, axis=axis), axis)


@operation
def argpartition(x: TensorLike, kth: int, axis: int | None = -1) -> Tensor:
    """Return indices that put element `kth` in its sorted place, and the smaller ones before it.

    Nothing more is promised of their order.

    >>> ops.argpartition([30, 10, 20], 1)
    Tensor([1, 2, 0])
    """
    x, axis = shapes.along(x, axis)
    if not -x.shape[axis] <= kth < x.shape[axis]:
        raise ValueError(f"`kth={kth}` is out of range for an axis of size {x.shape[axis]}.")
    return _argsort(x, axis=axis)


@operation
def top_k(
    x: TensorLike, k: int, sorted: bool = True, is_stable: bool = True
) -> tuple[Tensor, Tensor]:
    """Return the `k` largest elements along the last axis, and their indices.

    The largest comes first, and of equal ones the earlier. `sorted=False` and `is_stable=False`
    allow any order, so they get this one too.

    >>> ops.top_k([10, 30, 20], 2)
    (Tensor([30, 20]), Tensor([1, 2]))
    """
    x, axis = shapes.along(x, -1)
    size = x.shape[axis]
    if integer("k", k, minimum=0) > size:
        raise ValueError(f"`top_k` can't pick k={k} from the last axis of shape {x.shape}.")
    falling = size - 1 - arranging.flip(_argsort(arranging.flip(x, axis), axis=axis), axis)
    indices = falling[..., :k]
    return indexing.take_along_axis(x, indices, axis), indices


@operation
def in_top_k(targets: TensorLike, predictions: TensorLike, k: int) -> Tensor:
    """Say for each row whether fewer than `k` classes score higher than its target class.

    >>> ops.in_top_k([0, 1], [[0.1, 0.7, 0.2], [0.1, 0.7, 0.2]], k=2)
    Tensor([False,  True])
    """
    scores, axis = shapes.along(predictions, -1)
    labels, classes = as_tensor(targets), scores.shape[axis]
    if labels.shape != scores.shape[:axis]:
        raise ValueError(
            f"Predictions of shape {scores.shape} need targets of shape {scores.shape[:axis]}, "
            f"but got shape {labels.shape}."
        )
    labels = shapes.expand_dims(crossentropy.checked_labels(labels, classes).astype(INT), axis)
    chosen = labels == creation.positions(classes, axis, scores.ndim)
    own = reductions.sum(logic.where(chosen, scores, 0), axis)
    ahead = reductions.sum(scores > shapes.expand_dims(own, axis), axis)
    return (ahead < k) & ~logic.isnan(own)


@operation
def searchsorted(sorted_sequence: TensorLike, values: TensorLike, side: str = "left") -> Tensor:
    """Return where each value belongs in a rising vector: on that `side` of any equal ones.

    >>> ops.searchsorted([10, 20, 30], [20, 25])
    Tensor([1, 2])
    """
    edges, values = promote(sorted_sequence, values)
    if edges.ndim != 1:
        raise ValueError(
            f"The sorted sequence must be a vector, but has shape {edges.shape}. For one sequence "
            "to each row, use `deepkit.vmap(ops.searchsorted)`."
        )
    return search(edges, values, side=one_of("side", side, ("left", "right")))


@operation
def digitize(x: TensorLike, bins: Any) -> Tensor:
    """Return the `i` for which `bins[i - 1] <= x < bins[i]`. The edges may also fall.

    >>> ops.digitize([-1.0, 0.0, 5.0], [0.0, 1.0])
    Tensor([0, 1, 2])
    """
    x, bins = promote(x, bins)
    if bins.ndim != 1 or len(bins) < 2:
        return searchsorted(bins, x, "right")
    rising = bins[0] <= bins[-1]
    places = searchsorted(logic.where(rising, bins, bins[::-1]), x, "right")
    return logic.where(rising, places, len(bins) - places)


@operation
@full_precision
def sparsemax(x: TensorLike, axis: int = -1) -> Tensor:
    """Return the probabilities nearest to `x` along `axis`. Unlike softmax's, some may be 0.

    >>> ops.sparsemax([1.0, 0.5, -1.0])
    Tensor([0.75, 0.25, 0.  ])
    """
    x, axis = shapes.along(as_float(x), axis)
    x = x - reductions.peak(x, axis)
    totals = cumulative.cumsum(-sort(-x, axis), axis)
    # If the k largest stay, each gives up (their total - 1) / k. The right k gives up the most.
    cuts = (totals - 1) / (creation.positions(x.shape[axis], axis, x.ndim) + 1)
    return nonlinear.relu(x - reductions.max(cuts, axis, keepdims=True))
