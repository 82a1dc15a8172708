"""Gaussian elimination: a matrix, with its rows reordered, as a product of two triangles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.core.dtypes import INT, widened
from deepkit.core.primitive import Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import creation, shapes
from deepkit.ops.arrays.diagonals import tril, triu
from deepkit.ops.arrays.indexing import take_along_axis
from deepkit.ops.arrays.slicing import pad
from deepkit.ops.elementwise.logic import isnan, where
from deepkit.ops.linalg.stacks import matrices, matrix_primitive, well_posed
from deepkit.ops.linalg.systems import solve_triangular
from deepkit.ops.products import matrix_transpose as transposed
from deepkit.ops.reducing.sorting import argsort
from deepkit.symbolic import operation


def _lu_routine(a: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return both triangles in one matrix, the swaps, and the order of rows that they lead to."""
    from scipy.linalg.lapack import dgetrf

    swaps, order = np.zeros(_swaps_shape(a), int), np.indices(a.shape[:-1])[-1]
    for n in np.ndindex(a.shape[:-2]) if a.size else ():
        a[n], swaps[n], _ = dgetrf(a[n])
        for pair in enumerate(swaps[n]):
            order[n][[*pair]] = order[n][[*reversed(pair)]]
    return a, swaps, order


def _swaps_shape(a: Any) -> Shape:
    return (*a.shape[:-2], a.shape[-1])


def _as_rows(places: Tensor) -> Tensor:
    return where(isnan(places), 0, places).astype(INT)


def _reordered(x: Tensor, order: Tensor) -> Tensor:
    return take_along_axis(x, _as_rows(order)[..., None], -2)


def _top(x: Tensor) -> Tensor:
    return x[..., : x.shape[-1], :]


def _as_tall_as(like: Tensor, top: Tensor) -> Tensor:
    return pad(top, [*[(0, 0)] * (top.ndim - 2), (0, like.shape[-2] - top.shape[-2]), (0, 0)])


def _triangles(lu: Tensor) -> tuple[Tensor, Tensor]:
    return tril(lu, -1) + creation.eye(lu.shape[-2], lu.shape[-1], dtype=lu.dtype), triu(_top(lu))


def _lu_jvp(tangents: list[Tensor], result: tuple[Tensor, ...], a: Tensor) -> Any:
    """`da @ inv(u)` is `dl + l @ upper`, for the upper triangle `upper = du @ inv(u)`."""
    (low, up), moved = _triangles(result[0]), _reordered(tangents[0], result[2])
    scaled = transposed(solve_triangular(transposed(up), transposed(moved), lower=True))
    upper = triu(solve_triangular(_top(low), _top(scaled), lower=True))
    return tril(scaled - low @ upper, -1) + _as_tall_as(a, upper @ up), None, None


def _lu_vjp(dy: Any, wanted: Sequence[bool], result: tuple[Tensor, ...], a: Tensor) -> list[Any]:
    if dy[0] is None:
        return [None]
    (low, up), d_low = _triangles(result[0]), tril(dy[0], -1)
    upper = triu(triu(_top(dy[0])) @ transposed(up) - transposed(low) @ d_low)
    scaled = d_low + _as_tall_as(a, solve_triangular(transposed(_top(low)), upper))
    return [_reordered(transposed(solve_triangular(up, transposed(scaled))), argsort(result[2]))]


# It takes matrices with at least as many rows as columns.
_lu = matrix_primitive(
    "lu",
    _lu_routine,
    shape=lambda a: (a.shape, _swaps_shape(a), a.shape[:-1]),
    jvp=_lu_jvp,
    vjp=_lu_vjp,
    multiple=True,
    samples=[
        Sample(well_posed(2, 3, 3)),
        Sample(lambda rng: well_posed(4, 3)(rng)[[2, 3, 0, 1]]),
    ],
)


@operation
def lu_factor(x: TensorLike) -> tuple[Tensor, Tensor]:
    """Return `lu` and `pivots`, where `l @ u` is `x` after each row `i` swaps with `pivots[i]`.

    `lu` has the shape of `x`, `(m, n)`. Its upper triangle is `u`, and below that lies `l`, whose
    diagonal is 1. There are `min(m, n)` swaps, made in turn. The derivative needs a `u` without
    zeros on its diagonal.

    >>> lu, pivots = ops.linalg.lu_factor([[1.0, 3.0], [2.0, 4.0]])
    >>> lu.tolist(), pivots.tolist()
    ([[2.0, 4.0], [0.5, 1.0]], [1, 1])
    """
    given = matrices("lu_factor", x)
    x = given.astype(widened(given.dtype))  # 16 bits couldn't hold the rows' numbers
    rows, columns = x.shape[-2:]
    lu, swaps, order = _lu(x[..., :rows])
    if columns > rows:
        low, _ = _triangles(lu)
        rest = solve_triangular(low, _reordered(x[..., rows:], order), lower=True)
        lu = shapes.concatenate([lu, rest], -1)
    return lu.astype(given.dtype), _as_rows(swaps)
