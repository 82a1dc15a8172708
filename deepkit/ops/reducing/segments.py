"""Combining the rows that share an id.

Rows whose id is outside `range(num_segments)` are dropped. Without `num_segments` the largest id
decides, which can't be compiled. `sorted` is a promise about the ids that changes no result.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Array
from deepkit.core.devices import by_host
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.tracer import trial_size
from deepkit.ops.arrays import creation, indexing, shapes
from deepkit.ops.conversion import as_tensor
from deepkit.ops.elementwise import logic
from deepkit.ops.reducing import cumulative, sorting
from deepkit.symbolic import operation


def _extreme_forward(xp: ModuleType, rows: Array, ids: Array, length: int, highest: bool) -> Array:
    if (
        xp is not np
    ):  # CuPy's `maximum.at` is wrong for float64, drops NaN, and refuses narrow dtypes
        return by_host(_extreme_forward, xp, rows, ids, length=length, highest=highest)
    low, high = (False, True) if rows.dtype.kind == "b" else (-np.inf, np.inf)
    if rows.dtype.kind in "iu":
        low, high = np.iinfo(rows.dtype).min, np.iinfo(rows.dtype).max
    result = xp.full((length, *rows.shape[1:]), low if highest else high, rows.dtype)
    (xp.maximum if highest else xp.minimum).at(result, ids, rows)
    return result


def _shares(y: Tensor, rows: Tensor, ids: Tensor) -> Tensor:
    """Rows that tie share the derivative equally."""
    ties = (rows == indexing.gather(y, ids)).astype(rows.dtype)
    return ties / indexing.gather(indexing.scatter_add(ties, ids, length=len(y)), ids)


def _extreme_batch(rows: Tensor, ids: Tensor, length: int, highest: bool) -> Tensor:
    rows, ids = shapes.match_mapped(rows, ids)
    count, row = len(rows), rows.shape[2:]
    ids = (ids + creation.positions(count, 0, 2) * length).reshape(ids.size)
    flat = _extreme(rows.reshape(ids.size, *row), ids, length=count * length, highest=highest)
    return flat.reshape(count, length, *row)


_extreme: Primitive = Primitive(
    "scatter_extreme",
    forward=_extreme_forward,
    shape=lambda rows, ids, length, highest: (length, *rows.shape[1:]),
    jvp=lambda tangents, y, rows, ids, length, highest: indexing.scatter_add(
        tangents[0] * _shares(y, rows, ids), ids, length=length
    ),
    vjp=lambda dy, wanted, y, rows, ids, length, highest: [
        indexing.gather(dy, ids) * _shares(y, rows, ids),
        None,
    ],
    batch=_extreme_batch,
    samples=[
        Sample((4, 3), np.array([1, 0, 1, 1]), length=2, highest=True),
        Sample(np.array([5, 3, 4], "int32"), np.array([2, 0, 2]), length=4, highest=False),
    ],
)


def _rows_and_ids(data: TensorLike, ids: TensorLike, count: Any) -> tuple[Tensor, Tensor, int]:
    """Return the rows, their ids and the number of segments. Rows to drop get one more segment."""
    data, ids = as_tensor(data), as_tensor(ids)
    if ids.shape != data.shape[: ids.ndim] or (ids.dtype.kind not in "iu" and ids.size):
        raise ValueError(
            f"Data of shape {data.shape} need one integer id for each row, but the ids have shape "
            f"{ids.shape} and dtype {ids.dtype}."
        )
    rows, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.reshape(ids.size)
    ids = ids.astype("int64")
    count = (trial_size() or ids.numpy().max(initial=-1) + 1) if count is None else count
    count = integer("num_segments", int(count) if isinstance(count, Tensor) else count, minimum=0)
    return rows, logic.where((ids >= 0) & (ids < count), ids, count), count


@operation
def segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """Return, as row `i`, the sum of the rows of `data` whose id is `i`.

    >>> ops.segment_sum([1, 2, 4], [0, 2, 0])
    Tensor([5, 0, 2])
    """
    rows, ids, count = _rows_and_ids(data, segment_ids, num_segments)
    return indexing.scatter_add(rows, ids, length=count + 1)[:count]


@operation
def segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """Return, as row `i`, the maximum of the rows whose id is `i`; the lowest number if none is.

    >>> ops.segment_max([1, 2, 4], [0, 1, 0])
    Tensor([4, 2])
    """
    rows, ids, count = _rows_and_ids(data, segment_ids, num_segments)
    return _extreme(rows, ids, length=count + 1, highest=True)[:count]


@operation
def segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """Return, as row `i`, the minimum of the rows whose id is `i`; the highest number if none is.

    >>> ops.segment_min([1, 2, 4], [0, 1, 0])
    Tensor([1, 2])
    """
    rows, ids, count = _rows_and_ids(data, segment_ids, num_segments)
    return _extreme(rows, ids, length=count + 1, highest=False)[:count]


def last_rows(rows: Tensor, ids: Tensor, fallback: Tensor) -> Tensor:
    """Return, as row `i`, the last of `rows` whose id is `i`, or else that row of `fallback`."""
    last = segment_max(creation.arange(len(rows)), ids, len(fallback))
    places = logic.where(last < 0, creation.arange(len(fallback)) + len(rows), last)
    return indexing.gather(shapes.concatenate([rows, fallback]), places)


@operation
def segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: int | None = None, sorted: bool = False
) -> Tensor:
    """Return, as row `i`, the product of the rows of `data` whose id is `i`.

    >>> ops.segment_prod([3, 2, 4], [0, 2, 0])
    Tensor([12,  1,  2])
    """
    rows, ids, count = _rows_and_ids(data, segment_ids, num_segments)
    order = sorting.argsort(ids)
    rows, ids = indexing.gather(rows, order), indexing.gather(ids, order)

    def within_segment(left: Any, right: Any) -> tuple[Tensor, Tensor]:
        return right[0], right[1] * logic.where(left[0] == right[0], left[1], True)

    marks = ids.reshape(len(ids), *[1] * (rows.ndim - 1))
    _, running = cumulative.associative_scan(within_segment, (marks, rows))
    return last_rows(running, ids, creation.ones((count, *rows.shape[1:]), rows.dtype))
