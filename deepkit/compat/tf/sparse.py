"""`tf.sparse` and `tf.sets`, as far as parsed records and lessons need them."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compat.tf.spelling import Names, Shape, functions, sizes
from deepkit.core.aliases import Function
from deepkit.core.dtypes import STRING
from deepkit.core.tensor import Tensor, TensorLike, bytes_of, host_array, to_array, wrap
from deepkit.ops.conversion import as_tensor
from deepkit.ops.ragged import Composite, RaggedTensor

_INDEX = np.dtype("int64")


class SparseTensor(Composite):
    """`values[i]` lies at `indices[i]` in a tensor of `dense_shape`, which is zero elsewhere."""

    def __init__(self, indices: TensorLike, values: TensorLike, dense_shape: Any) -> None:
        self.shape, self.values = Shape(sizes(dense_shape)), as_tensor(values)
        self._places = places = to_array(indices, _INDEX)
        self.dtype = self.values.dtype
        if self.values.ndim != 1 or places.shape != (len(self.values), len(self.shape)):
            raise ValueError(
                f"Each value needs one index of {len(self.shape)} numbers, but the values have "
                f"shape {self.values.shape} and the indices {places.shape}."
            )

    indices = property(lambda self: wrap(self._places))
    dense_shape = property(lambda self: Tensor(list(self.shape), _INDEX))

    def with_values(self, new_values: TensorLike) -> SparseTensor:
        return SparseTensor(self._places, new_values, self.shape)

    def __mul__(self, other: TensorLike) -> SparseTensor:
        return self.with_values(self.values * self._at_places(other))

    def __truediv__(self, other: TensorLike) -> SparseTensor:
        return self.with_values(self.values / self._at_places(other))

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("Ops and layers take dense tensors. Use `tf.sparse.to_dense(x)`.")

    def __repr__(self) -> str:
        parts = f"indices={self._places.tolist()}, values={self.values!r}"
        return f"SparseTensor({parts}, dense_shape={list(self.shape)})"

    @classmethod
    def stack(cls, rows: Sequence[SparseTensor]) -> SparseTensor:
        places = [np.insert(row._places, 0, number, 1) for number, row in enumerate(rows)]
        shape = (len(rows), *np.max([row.shape for row in rows], 0))
        return cls(np.concatenate(places), ops.concatenate([row.values for row in rows]), shape)

    def _rows(self, positions: Any) -> SparseTensor:
        if np.ndim(positions):
            return self.stack([self._rows(each) for each in positions])
        found = np.flatnonzero(self._places[:, 0] == positions)
        return SparseTensor(self._places[found, 1:], self.values[found], self.shape[1:])

    def _at_places(self, dense: TensorLike) -> Any:
        if not np.ndim(dense):
            return dense
        return ops.broadcast_to(dense, self.shape)[tuple(self._places.T)]

    def _flat_places(self) -> np.ndarray:
        if ((self._places < 0) | (self._places >= self.shape)).any():
            raise ValueError(f"Some indices lie outside the shape {list(self.shape)}.")
        return (
            np.ravel_multi_index(tuple(self._places.T), self.shape)
            if self._places.size
            else (np.zeros(0, _INDEX))
        )


def from_ragged(rows: RaggedTensor) -> SparseTensor:
    is_real = rows.with_flat_values(np.ones(rows.flat_values.shape, bool)).to_tensor()
    return SparseTensor(np.argwhere(is_real), rows.flat_values.reshape(-1), is_real.shape)


def to_dense(
    sp_input: SparseTensor, default_value: TensorLike = None, validate_indices: bool = True
) -> Tensor:
    places, count = sp_input._flat_places(), len(sp_input.values)
    if validate_indices and (np.diff(places) <= 0).any():
        raise ValueError(
            "The indices are repeated or out of order. `tf.sparse.reorder` sorts them."
        )
    if default_value is None:
        default_value = b"" if sp_input.dtype == STRING else 0
    sources = np.full(math.prod(sp_input.shape), count)
    sources[places] = np.arange(count)
    blank = to_array(default_value, sp_input.dtype).reshape(1)
    return ops.concatenate([sp_input.values, blank])[sources].reshape(tuple(sp_input.shape))


def from_dense(tensor: TensorLike) -> SparseTensor:
    x = as_tensor(tensor)
    places = np.argwhere(host_array(x != ("" if x.dtype == STRING else 0)))
    return SparseTensor(places, x[tuple(places.T)], x.shape)


def reorder(sp_input: SparseTensor) -> SparseTensor:
    order = np.argsort(sp_input._flat_places(), kind="stable")
    return SparseTensor(sp_input._places[order], sp_input.values[order], sp_input.shape)


def transpose(sp_input: SparseTensor, perm: Any = None) -> SparseTensor:
    axes = list(range(len(sp_input.shape))[::-1] if perm is None else sizes(perm))
    shape = [sp_input.shape[axis] for axis in axes]
    return reorder(SparseTensor(sp_input._places[:, axes], sp_input.values, shape))


def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False
) -> Tensor:
    if isinstance(b, SparseTensor):
        return ops.transpose(sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a))
    a, b = transpose(sp_a) if adjoint_a else sp_a, ops.transpose(b) if adjoint_b else as_tensor(b)
    if (len(a.shape), b.ndim, a.shape[-1]) != (2, 2, b.shape[0]):
        raise ValueError(f"Matrices of shapes {a.shape} and {b.shape} can't be multiplied.")
    rows, columns = a._places.T
    return ops.segment_sum(a.values[:, None] * b[columns], rows, a.shape[0])


def _sets_in(x: Any) -> tuple[np.ndarray, np.dtype[Any]]:
    """Return an array with a set for each run along the last axis, and their members' dtype."""
    if not isinstance(x, SparseTensor):
        x = as_tensor(x)
        x = SparseTensor(np.argwhere(np.ones(x.shape, bool)), x.reshape(-1), x.shape)
    if len(x.shape) < 2:
        raise ValueError(f"Sets are the rows of a matrix, but got shape {x.shape}.")
    members, count = host_array(x.values), math.prod(x.shape[:-1])
    sets = np.fromiter((set() for _ in range(count)), object).reshape(x.shape[:-1])
    members = bytes_of(members) if x.dtype == STRING else members
    for place, member in zip(x._places, members.tolist(), strict=True):
        sets[tuple(place[:-1])].add(member)
    return sets, x.dtype


def _combined(combine: Function, a: Any, b: Any) -> SparseTensor:
    (first, dtype), (second, _) = _sets_in(a), _sets_in(b)
    if first.shape != second.shape:
        raise ValueError(f"There must be as many sets, but got {first.shape} and {second.shape}.")
    rows = {at: sorted(combine(first[at], second[at])) for at in np.ndindex(first.shape)}
    places = [(*at, column) for at, row in rows.items() for column in range(len(row))]
    return SparseTensor(
        np.array(places, _INDEX).reshape(-1, first.ndim + 1),
        np.array([member for row in rows.values() for member in row], dtype),
        (*first.shape, max(map(len, rows.values()), default=0)),
    )


RaggedTensor.to_sparse = from_ragged  # type: ignore[attr-defined]

NAMES: Names = {
    "tf": {"SparseTensor": SparseTensor},
    "tf.sets": functions(
        difference=lambda a, b, aminusb=True: _combined(
            operator.sub, *((a, b) if aminusb else (b, a))
        ),
        intersection=lambda a, b: _combined(operator.and_, a, b),
        size=lambda a: Tensor(np.vectorize(len, ["int32"])(_sets_in(a)[0])),
        union=lambda a, b: _combined(operator.or_, a, b),
    ),
    "tf.sparse": {"SparseTensor": SparseTensor}
    | functions(
        from_dense=from_dense,
        reorder=reorder,
        sparse_dense_matmul=sparse_dense_matmul,
        to_dense=to_dense,
        transpose=transpose,
    ),
}
