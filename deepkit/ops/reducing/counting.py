"""Counting and looking up values."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.configs.arguments import axis_of, integer
from deepkit.core.dtypes import INT, DTypeLike, counting_dtype, is_float
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.tracer import trial_size
from deepkit.ops.arrays import creation, grids, indexing, shapes
from deepkit.ops.arrays.arranging import ravel
from deepkit.ops.conversion import as_float, as_tensor, promote
from deepkit.ops.elementwise.arithmetic import minimum
from deepkit.ops.elementwise.logic import where
from deepkit.ops.reducing import reductions, segments, sorting
from deepkit.symbolic import operation


def _tally(x: Tensor, weights: Tensor, length: int) -> Tensor:
    """Add up the weights of each value from 0 to `length - 1`, along the last axis."""
    *stack, _ = x.shape
    rows = creation.iota(shape=(*stack, 1), dtype=np.dtype("int64"))
    ids = where((x >= 0) & (x < length), rows * length + x, -1)
    return segments.segment_sum(weights, ids, rows.size * length).reshape(*stack, length)


@operation
def bincount(
    x: TensorLike, weights: TensorLike = None, minlength: int = 0, sparse: bool = False
) -> Tensor:
    """Count how often 0, 1, 2, ... occur in a vector or in each row, or add up their weights.

    The largest value decides the length, so this can't be compiled. `segment_sum` can.

    >>> ops.bincount([2, 0, 2])
    Tensor([1, 0, 2])
    """
    refuse_unbuilt("sparse tensors", sparse=sparse)
    x = as_tensor(x)
    values = np.array([trial + minlength]) if (trial := trial_size()) else x.numpy()
    if not x.ndim or (x.size and (is_float(x.dtype) or values.min() < 0)):
        raise ValueError(f"`bincount` counts rows of integers that are at least 0, but got {x}.")
    length = max(int(values.max()) + 1 if x.size else 0, integer("minlength", minlength, 0))
    weights = (
        creation.ones_like(x, counting_dtype(x.size))
        if weights is None
        else reductions.countable(weights)
    )
    return _tally(x.astype("int64"), weights, length)


@operation
def multi_hot(
    inputs: TensorLike,
    num_classes: Any = None,
    axis: int = -1,
    dtype: DTypeLike = None,
    sparse: bool = False,
) -> Tensor:
    """Return, for a vector of indices or each row of them, 1 for every class that occurs.

    >>> ops.multi_hot([0, 2, 2], 4)
    Tensor([1., 0., 1., 0.])
    """
    refuse_unbuilt("sparse tensors", sparse=sparse)
    x = as_tensor(inputs).astype(INT)
    listed = int(x.ndim > 1)  # the axis that lists one sample's indices
    rows = shapes.moveaxis(x, listed, -1)
    hot = _tally(rows, creation.ones_like(rows), integer("num_classes", num_classes)) > 0
    place = axis_of(axis, x.ndim + 1)  # it counts the listing axis, as in `one_hot`
    return shapes.moveaxis(hot, -1, place - (place > listed)).astype(dtype)


@operation
def histogram(x: TensorLike, bins: Any = 10, range: Any = None) -> tuple[Tensor, Tensor]:
    """Return the counts in `bins` equal bins over `range`, and their edges. Or give the edges.

    A bin holds its left edge, and the last one its right edge too.

    >>> ops.histogram([0.0, 1.0, 1.5, 2.0], bins=2)
    (Tensor([1, 3]), Tensor([0., 1., 2.]))
    """
    x = ravel(as_float(x))
    if shapes.ndim(bins):
        edges = as_tensor(bins, x.dtype)
    else:
        ends = (reductions.min(x), reductions.max(x)) if range is None else range
        is_plain = all(isinstance(end, numbers.Real) for end in ends)  # tensors may be traced
        if len(ends) != 2 or (is_plain and not -math.inf < ends[0] <= ends[1] < math.inf):
            raise ValueError(f"`range` must be a finite pair (low, high), but got {range!r}.")
        low, high = (as_tensor(end, x.dtype) for end in ends)
        margin = (low == high) * 0.5
        edges = grids.linspace(low - margin, high + margin, integer("bins", bins) + 1)
    ids = sorting.searchsorted(edges, x, "right") - 1 - (x == edges[-1])
    return _tally(ids, creation.ones_like(ids), len(edges) - 1), edges


@operation
def isin(
    x1: TensorLike, x2: TensorLike, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Say for each element of `x1` whether it occurs in `x2`. `assume_unique` changes no result.

    >>> ops.isin([1, 2, 3], [3, 1])
    Tensor([ True, False,  True])
    """
    x, known = promote(x1, x2)
    found = creation.zeros_like(x, "bool")
    if known.size:
        known = sorting.sort(known, None)
        found = indexing.take(known, minimum(sorting.searchsorted(known, x), known.size - 1)) == x
    return ~found if invert else found


@operation
def unique(
    x: TensorLike,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: TensorLike = None,
) -> Any:
    """Return the distinct elements, or slices along `axis`, in rising order. It can't be compiled.

    On request there follow: where each first occurs, which of them each element is, and how often
    each occurs. `size` cuts or pads the results, with `fill_value` or the first element.

    >>> ops.unique([3, 1, 3], return_counts=True)
    (Tensor([1, 3]), Tensor([1, 2]))
    """
    rows, along = shapes.along(x, axis)
    options: Any = {"axis": None if axis is None else along, "equal_nan": False}
    if trial := trial_size():
        first, inverse, counts = (np.zeros(n, int) for n in (trial, rows.shape[along], trial))
    else:
        _, first, inverse, counts = np.unique(rows.numpy(), True, True, True, **options)
    if size is not None:
        spare = (0, max(integer("size", size, 0) - len(first), 0))
        first = np.pad(first, spare, constant_values=first[0] if len(first) else 0)[:size]
        counts = np.pad(counts, spare)[:size]
    values = indexing.take(rows, first, along)
    if fill_value is not None:
        values = where((counts > 0).reshape(-1, *[1] * (rows.ndim - along - 1)), values, fill_value)
    inverse = inverse.reshape(shapes.shape(x) if axis is None else -1)
    asked = [(first, return_index), (inverse, return_inverse), (counts, return_counts)]
    extras = [as_tensor(each, counting_dtype(rows.size)) for each, wanted in asked if wanted]
    return (values, *extras) if extras else values


@operation
def unravel_index(indices: TensorLike, shape: Sequence[int]) -> tuple[Tensor, ...]:
    """Turn places in a flattened tensor of `shape` into one index for each axis.

    >>> ops.unravel_index(5, (2, 3))
    (Tensor(1), Tensor(2))
    """
    shape = shapes.as_shape(shape)
    rest, places = indexing.checked_indices(indices, int(np.prod(shape))), []
    for size in reversed(shape):
        places.append((rest % size).astype(as_tensor(indices).dtype))
        rest = rest // size
    return tuple(reversed(places))
