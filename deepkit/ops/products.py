"""Matrix products."""

from __future__ import annotations

import math
import sys
from types import ModuleType

import numpy as np

from deepkit.core.aliases import Array
from deepkit.core.primitive import Linear, Sample, align_mapped, broadcast_shapes
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import promote
from deepkit.symbolic import operation

_LONG_ROW = 64


def _product_shape(a: Tensor, b: Tensor) -> Shape:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"`matmul` can't multiply the shapes {a.shape} and {b.shape}: the first has "
            f"{a.shape[-1]} columns, so the second needs as many rows, not {b.shape[-2]}."
        )
    return (*broadcast_shapes("matmul", a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])


def _as_rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def matrix_product(a: Array, b: Array) -> Array:
    """`a @ b`. A browser's NumPy has no BLAS, and there `einsum` is the faster on long rows."""
    if sys.platform != "emscripten" or not _LONG_ROW <= a.shape[-1] == b.shape[-2]:
        return a @ b
    rows, columns = np.ascontiguousarray(a), np.ascontiguousarray(b.swapaxes(-1, -2))
    return np.einsum("...ik,...jk->...ij", rows, columns)


def _product(xp: ModuleType, a: Array, b: Array) -> Array:
    if b.ndim == 2 < a.ndim:  # one large product is much faster than a stack of small ones
        return matrix_product(_as_rows(a), b).reshape(*a.shape[:-1], b.shape[1])
    return matrix_product(a, b)


def matrix_transpose(x: Tensor) -> Tensor:
    """Transpose each matrix in a stack."""
    return shapes.swapaxes(x, -1, -2)


def _transpose_right(dy: Tensor, a: Tensor, b: Tensor) -> Tensor:
    if b.ndim == 2:  # sum over the stack within the product
        a, dy = _as_rows(a), _as_rows(dy)
    return _matmul(matrix_transpose(a), dy)


def _product_batch(a: Tensor, b: Tensor) -> Tensor:
    if b.ndim == 3 and len(b) == 1:
        return _matmul(a, b.reshape(b.shape[1:]))
    return _matmul(*align_mapped(a, b))


_matmul: Linear = Linear(
    "matmul",
    forward=_product,
    shape=_product_shape,
    transposes=[lambda dy, a, b: _matmul(dy, matrix_transpose(b)), _transpose_right],
    batch=_product_batch,
    samples=[
        Sample((7, 3), (3, 10)),
        Sample((2, 3, 4), (4, 5)),
        Sample((2, 1, 3, 4), (3, 4, 2)),
        Sample((2, 0), (0, 3)),
    ],
)


def promote_factors(*operands: TensorLike) -> list[Tensor]:
    """Like `promote`, but sums of products of int8 are taken in int32, as in Keras."""
    tensors = promote(*operands)
    return [x.astype("int32") for x in tensors] if tensors[0].dtype.char == "b" else tensors


@operation
def matmul(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 @ x2`: `(..., m, k)` times `(..., k, n)` is `(..., m, n)`.

    Leading axes broadcast. A vector counts as a row on the left and as a column on the right.

    >>> ops.matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0])
    Tensor([3., 7.])
    """
    a, b = promote_factors(x1, x2)
    if not a.ndim or not b.ndim:
        raise ValueError(
            f"`matmul` takes no scalars, but got the shapes {a.shape} and {b.shape}. Use `*`."
        )
    if b.ndim == 1:
        return shapes.squeeze(matmul(a, shapes.expand_dims(b, 1)), -1)
    if a.ndim == 1:
        return shapes.squeeze(_matmul(shapes.expand_dims(a, 0), b), -2)
    return _matmul(a, b)
