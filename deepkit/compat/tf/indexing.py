"""Picking elements and putting them in places: `tf.gather_nd`, `tf.unique` and their kin."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import deepkit
from deepkit import ops
from deepkit.compat.tf.spelling import Names, functions, sizes
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_tensor


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def gather_nd(params: TensorLike, indices: TensorLike, batch_dims: int = 0) -> Tensor:
    """The last axis of `indices` holds a position in the first axes of `params`."""
    params, indices = as_tensor(params), as_tensor(indices)
    if batch_dims:
        return deepkit.vmap(functools.partial(gather_nd, batch_dims=batch_dims - 1))(
            params, indices
        )
    return params[tuple(ops.unstack(indices, axis=-1))]


def boolean_mask(tensor: TensorLike, mask: TensorLike, axis: int | None = None) -> Tensor:
    return as_tensor(tensor)[(*[slice(None)] * (axis or 0), ops.cast(mask, "bool"))]


def unique_with_counts(x: TensorLike, out_idx: DTypeLike = "int32") -> UniqueWithCounts:
    """The values come in the order in which they first occur."""
    values, first, places, counts = ops.unique(x, True, True, True, True)
    order = ops.argsort(first)
    ranks = ops.argsort(order)
    return UniqueWithCounts(
        values[order], ranks[places].astype(out_idx), counts[order].astype(out_idx)
    )


def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: DTypeLike = "int32",
) -> Tensor:
    rows, values = as_tensor(sorted_sequence), as_tensor(values)
    if rows.ndim == 1:
        return ops.searchsorted(rows, values, side).astype(out_type)
    pairs = zip(rows, values, strict=True)
    return ops.stack([searchsorted(*pair, side, out_type) for pair in pairs])


def _scattering(reduction: str | None, sign: int = 1) -> Any:
    return lambda tensor, indices, updates: ops.scatter_update(
        tensor, indices, updates if sign == 1 else ops.negative(updates), reduction
    )


NAMES: Names = {
    "tf": functions(
        boolean_mask=boolean_mask,
        gather_nd=gather_nd,
        scatter_nd=lambda indices, updates, shape: ops.scatter(indices, updates, sizes(shape)),
        searchsorted=searchsorted,
        tensor_scatter_nd_add=_scattering("add"),
        tensor_scatter_nd_sub=_scattering("add", -1),
        tensor_scatter_nd_update=_scattering(None),
        unique=lambda x, out_idx="int32": Unique(*unique_with_counts(x, out_idx)[:2]),
        unique_with_counts=unique_with_counts,
    )
}
