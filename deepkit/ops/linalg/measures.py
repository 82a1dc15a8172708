"""The size and the rank of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.configs.arguments import Axes, axes_of
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_float, full_precision, stop_gradient
from deepkit.ops.linalg.factors import svd
from deepkit.ops.linalg.stacks import matrices
from deepkit.ops.linalg.systems import rounding_level
from deepkit.ops.neural.norms import vector_norm
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


@operation
@full_precision
def norm(x: TensorLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Return the length of the vectors along one `axis`, or the size of the matrices along two.

    By default that is `sqrt(sum(x * x))`, with slope 0 at the origin. For vectors, `ord=p` gives
    `sum(|x| ** p) ** (1 / p)`, `inf` the largest `|x|`, and 0 the count of nonzero elements. For
    matrices, 1 and `inf` give the largest sum of a column and of a row of `|x|`, 2 the largest
    singular value, and "nuc" their sum. Negative orders give the smallest instead.

    >>> ops.linalg.norm([3.0, -4.0]), ops.linalg.norm([3.0, -4.0], ord=1)
    (Tensor(5.), Tensor(7.))
    """
    x = as_float(x)
    axes = axes_of(axis, x.ndim)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return vector_norm(x, 2, axes, keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError(
            f"`ord={ord!r}` can't measure the axes {axes} of shape {x.shape}. Let `axis` name one "
            "axis for vectors, or two for matrices."
        )
    one_of("ord", ord, ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf))
    stack = shapes.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svd(stack, compute_uv=False)
    else:
        sizes = reductions.sum(abs(stack), -2 if abs(ord) == 1 else -1)
    size = vector_norm(sizes, 1 if ord == "nuc" else ord * np.inf, -1)
    return shapes.expand_dims(size, axes) if keepdims else size


@operation
def matrix_rank(x: TensorLike, tol: float | None = None) -> Tensor:
    """Count the singular values above `tol`, which defaults to what rounding could have caused.

    >>> ops.linalg.matrix_rank([[1.0, 2.0], [2.0, 4.0]])
    Tensor(1)
    """
    x = stop_gradient(matrices("matrix_rank", x))
    values = svd(x, compute_uv=False)
    return reductions.sum(
        values > (values[..., :1] * rounding_level(x) if tol is None else tol), -1
    )
