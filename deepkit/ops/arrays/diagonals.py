"""Diagonals and triangles of matrices. Diagonal 0 is the main one, and 1 lies above it."""

from __future__ import annotations

from deepkit.configs.arguments import axes_of
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, shapes, slicing
from deepkit.ops.conversion import as_tensor
from deepkit.ops.elementwise import logic
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def tri(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike = None) -> Tensor:
    """Return an `(N, M)` matrix with ones on and below diagonal `k`.

    >>> ops.tri(2).tolist()
    [[1.0, 0.0], [1.0, 1.0]]
    """
    rows, columns = creation.positions(N, 0, 2), creation.positions(N if M is None else M, 1, 2)
    return (rows + k >= columns).astype(dtype)


def identity(n: int, dtype: DTypeLike = None) -> Tensor:
    """Return the `(n, n)` identity matrix. The identity function is `copy`.

    >>> ops.identity(2).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    return creation.eye(n, dtype=dtype)


def _below(x: Tensor, k: int) -> Tensor:
    if not x.ndim:
        raise ValueError("A scalar has no triangle. Give a matrix, or a stack of matrices.")
    return tri(x.shape[max(x.ndim - 2, 0)], x.shape[-1], k, "bool")


@operation
def tril(x: TensorLike, k: int = 0) -> Tensor:
    """Zero what lies above diagonal `k` in the last two axes.

    >>> ops.tril([[1, 2], [3, 4]]).tolist()
    [[1, 0], [3, 4]]
    """
    x = as_tensor(x)
    return logic.where(_below(x, k), x, False)


@operation
def triu(x: TensorLike, k: int = 0) -> Tensor:
    """Zero what lies below diagonal `k` in the last two axes.

    >>> ops.triu([[1, 2], [3, 4]]).tolist()
    [[1, 2], [0, 4]]
    """
    x = as_tensor(x)
    return logic.where(_below(x, k - 1), False, x)


@operation
def diagonal(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Replace two axes by a last one that holds `x[i, i + offset]`.

    >>> ops.diagonal([[1, 2], [3, 4]])
    Tensor([1, 4])
    """
    x = as_tensor(x)
    x = shapes.moveaxis(x, axes_of((axis1, axis2), x.ndim), (-2, -1))
    *stack, rows, columns = x.shape
    row, column = max(-offset, 0), max(offset, 0)
    count, start = max(min(rows - row, columns - column), 0), row * columns + column
    flat = x.reshape(*stack, rows * columns)  # the diagonal is a regular slice of this
    return slicing.slice_axis(flat, len(stack), start, start + count * (columns + 1), columns + 1)


def on_diagonal(x: Tensor) -> Tensor:
    """Turn each vector of a stack into a diagonal matrix."""
    return logic.where(creation.eye(x.shape[-1], dtype="bool"), shapes.expand_dims(x, -1), False)


@operation
def diagflat(x: TensorLike, k: int = 0) -> Tensor:
    """Return a square matrix with the flattened `x` on diagonal `k`.

    >>> ops.diagflat([7], k=1).tolist()
    [[0, 7], [0, 0]]
    """
    x, above, below = as_tensor(x), max(k, 0), max(-k, 0)
    return slicing.pad(on_diagonal(x.reshape(x.size)), [(below, above), (above, below)])


@operation
def diag(x: TensorLike, k: int = 0) -> Tensor:
    """Return diagonal `k` of a matrix, or the matrix that has a vector as that diagonal.

    >>> ops.diag([1, 2]).tolist()
    [[1, 0], [0, 2]]
    """
    x = as_tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(
            f"`diag` takes a vector or a matrix, but got shape {x.shape}. For a stack of "
            "matrices, use `ops.diagonal(x, axis1=-2, axis2=-1)`."
        )
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


@operation
def trace(x: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Return the sum of a diagonal.

    >>> ops.trace([[1, 2], [3, 4]])
    Tensor(5)
    """
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1)
