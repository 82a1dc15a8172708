"""Writing a matrix as a product of simpler ones.

Each derivative comes from differentiating that product, and from what the factors must remain:
triangular, diagonal or orthogonal. The change of an orthogonal `q` is `q` times a skew matrix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.core.errors import one_of
from deepkit.core.primitive import Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import creation, shapes
from deepkit.ops.arrays.diagonals import on_diagonal, tril, triu
from deepkit.ops.arrays.slicing import pad
from deepkit.ops.elementwise.logic import where
from deepkit.ops.linalg.bases import complete_columns, complete_rows
from deepkit.ops.linalg.stacks import (
    diagonal_of,
    matrices,
    matrix_primitive,
    own_shape,
    symmetric_part,
    well_posed,
    which,
)
from deepkit.ops.linalg.systems import identity_like, solve_triangular
from deepkit.ops.products import matrix_transpose as transposed
from deepkit.symbolic import operation


def _right_divide(x: Tensor, triangle: Tensor, lower: bool) -> Tensor:
    """Return `x @ inv(triangle)`."""
    return transposed(solve_triangular(transposed(triangle), transposed(x), not lower))


def _lower_half(x: Tensor) -> Tensor:
    """Return the lower triangular `h` for which `h + h.T` is the symmetric `x`."""
    return (tril(x) + tril(x, -1)) * 0.5


def _cholesky_routine(a: np.ndarray) -> np.ndarray:
    a = (a + a.swapaxes(-1, -2)) / 2
    try:
        return np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        lowest = np.linalg.eigvalsh(a)[..., 0]
        raise np.linalg.LinAlgError(
            f"{which(lowest == lowest.min())} is not positive definite, so it has no Cholesky "
            f"factor: its smallest eigenvalue is {lowest.min():.3g}, and all must be above 0. If "
            "it is a covariance or `x @ x.T`, add a small multiple of `ops.eye(n)`, such as 1e-6."
        ) from None


def _cholesky_jvp(tangents: list[Tensor], factor: Tensor, a: Tensor) -> Tensor:
    left = solve_triangular(factor, symmetric_part(tangents[0]), lower=True)
    return factor @ _lower_half(_right_divide(left, transposed(factor), lower=False))


def _cholesky_vjp(dy: Tensor, wanted: Sequence[bool], factor: Tensor, a: Tensor) -> list[Tensor]:
    left = solve_triangular(transposed(factor), _lower_half(transposed(factor) @ dy))
    return [symmetric_part(_right_divide(left, factor, lower=True))]


_cholesky = matrix_primitive(
    "cholesky",
    _cholesky_routine,
    shape=own_shape,
    jvp=_cholesky_jvp,
    vjp=_cholesky_vjp,
    samples=[Sample(well_posed(2, 3, 3))],
)


@operation
def cholesky(x: TensorLike, upper: bool = False) -> Tensor:
    """Return the lower triangular `l` with `l @ l.T == x`, or its transpose for `upper`.

    `x` must be positive definite. It is taken as symmetric: `(x + x.T) / 2`.

    >>> ops.linalg.cholesky([[4.0, 2.0], [2.0, 10.0]]).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    factor = _cholesky(matrices("cholesky", x, square=True))
    return transposed(factor) if upper else factor


@operation
def cholesky_inverse(x: TensorLike, upper: bool = False) -> Tensor:
    """Return the inverse of the matrix whose Cholesky factor is `x`.

    >>> ops.linalg.cholesky_inverse([[2.0]])
    Tensor([[0.25]])
    """
    x = matrices("cholesky_inverse", x, square=True)
    inverse = solve_triangular(transposed(x) if upper else x, identity_like(x), lower=True)
    return transposed(inverse) @ inverse


def _or_zeros(cotangent: Tensor | None, like: Tensor) -> Tensor:
    return creation.zeros_like(like) if cotangent is None else cotangent


def _qr_jvp(tangents: list[Tensor], result: tuple[Tensor, Tensor], a: Tensor) -> Any:
    q, r = result
    scaled = _right_divide(tangents[0], r, lower=False)
    inner = transposed(q) @ scaled  # a skew matrix from `dq`, plus an upper triangle from `dr`
    upper = triu(inner) + transposed(tril(inner, -1))
    return scaled - q @ upper, upper @ r


def _qr_vjp(
    dy: Any, wanted: Sequence[bool], result: tuple[Tensor, Tensor], a: Tensor
) -> list[Tensor]:
    (q, r), (dq, dr) = result, map(_or_zeros, dy, result)
    upper = dr @ transposed(r) - transposed(q) @ dq
    scaled = dq + q @ (triu(upper) + transposed(triu(upper, 1)))
    return [_right_divide(scaled, transposed(r), lower=True)]


def _square_of_columns(a: Tensor) -> Shape:
    return (*a.shape[:-2], a.shape[-1], a.shape[-1])


# This and the SVD take matrices with at least as many rows as columns.
_qr = matrix_primitive(
    "qr",
    lambda a: tuple(np.linalg.qr(a)),
    shape=lambda a: (a.shape, _square_of_columns(a)),
    jvp=_qr_jvp,
    vjp=_qr_vjp,
    multiple=True,
    samples=[Sample(well_posed(2, 4, 3)), Sample(well_posed(2, 2))],
)


@operation
def qr(x: TensorLike, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Return `q` with orthonormal columns and an upper triangular `r`, with `q @ r == x`.

    For `(m, n)` and `k = min(m, n)` they are `(m, k)` and `(k, n)`, or `(m, m)` and `(m, n)` in
    mode "complete". The derivative needs the first `k` columns of `x` to be independent.

    >>> ops.linalg.qr([[3.0], [4.0]])[1]
    Tensor([[-5.]])
    """
    x = matrices("qr", x)
    complete = one_of("mode", mode, ("reduced", "complete")) == "complete"
    rows, columns = x.shape[-2:]
    q, r = _qr(x[..., :rows])
    if columns > rows:
        return q, shapes.concatenate([r, transposed(q) @ x[..., rows:]], -1)
    if complete:
        return complete_columns(q), pad(r, [*[(0, 0)] * (x.ndim - 2), (0, rows - columns), (0, 0)])
    return q, r


def _over_pairs(x: Tensor, values: Tensor, sign: int) -> Tensor:
    """Return `x[i, j] / (values[j] + sign * values[i])`, and 0 on the diagonal."""
    same = creation.eye(values.shape[-1], dtype="bool")
    return where(same, 0, x / where(same, 1, values[..., None, :] + sign * values[..., None]))


def _eigh_jvp(tangents: list[Tensor], result: tuple[Tensor, Tensor], a: Tensor) -> Any:
    w, v = result
    inner = transposed(v) @ symmetric_part(tangents[0]) @ v
    return diagonal_of(inner), v @ _over_pairs(inner, w, -1)


def _eigh_vjp(
    dy: Any, wanted: Sequence[bool], result: tuple[Tensor, Tensor], a: Tensor
) -> list[Tensor]:
    (w, v), (dw, dv) = result, dy
    inner = on_diagonal(_or_zeros(dw, w))
    if dv is not None:  # unused vectors must not bring in 0 / 0 where values are equal
        inner = inner + _over_pairs(transposed(v) @ dv, w, -1)
    return [symmetric_part(v @ inner @ transposed(v))]


_eigh = matrix_primitive(
    "eigh",
    lambda a: tuple(np.linalg.eigh((a + a.swapaxes(-1, -2)) / 2)),
    shape=lambda a: (a.shape[:-1], a.shape),
    jvp=_eigh_jvp,
    vjp=_eigh_vjp,
    multiple=True,
    samples=[Sample(well_posed(2, 3, 3))],
)


@operation
def eigh(x: TensorLike) -> tuple[Tensor, Tensor]:
    """Return the rising eigenvalues of `(x + x.T) / 2`, and its eigenvectors as columns.

    Vectors of equal values aren't unique: a derivative through them is not finite.

    >>> ops.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])[0]
    Tensor([1., 3.])
    """
    return _eigh(matrices("eigh", x, square=True))


def _svd_jvp(tangents: list[Tensor], result: tuple[Tensor, ...], a: Tensor) -> Any:
    u, s, vh = result
    moved = tangents[0] @ transposed(vh)
    inner = transposed(u) @ moved
    even = symmetric_part(inner)
    together, apart = _over_pairs(even, s, -1), _over_pairs(inner - even, s, 1)  # how u and v turn
    du = u @ (together + apart)
    if a.shape[-2] > a.shape[-1]:  # the columns of u can also leave the space that they span
        du = du + (moved - u @ inner) / s[..., None, :]
    return du, diagonal_of(inner), transposed(together - apart) @ vh


def _svd_vjp(
    dy: Any, wanted: Sequence[bool], result: tuple[Tensor, ...], a: Tensor
) -> list[Tensor]:
    (u, s, vh), (du, ds, dvh) = result, dy
    inner = on_diagonal(_or_zeros(ds, s))
    if du is None and dvh is None:  # unused vectors must not bring in 0 / 0 where values are equal
        return [u @ inner @ vh]
    left, right = transposed(u) @ _or_zeros(du, u), vh @ transposed(_or_zeros(dvh, vh))
    apart = _over_pairs(left - right, s, 1)
    inner = inner + symmetric_part(_over_pairs(left + right, s, -1)) + apart - symmetric_part(apart)
    moved = u @ inner
    if du is not None and a.shape[-2] > a.shape[-1]:
        moved = moved + (du - u @ left) / s[..., None, :]
    return [moved @ vh]


_svd = matrix_primitive(
    "svd",
    lambda a: tuple(np.linalg.svd(a, full_matrices=False)),
    shape=lambda a: (a.shape, _square_of_columns(a)[:-1], _square_of_columns(a)),
    jvp=_svd_jvp,
    vjp=_svd_vjp,
    multiple=True,
    samples=[Sample(well_posed(2, 4, 3)), Sample(well_posed(2, 2))],
)


@operation
def svd(x: TensorLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """Return `u, s, vh` with `(u * s) @ vh == x`: orthonormal columns, falling values and rows.

    For `(m, n)` and `k = min(m, n)` they are `(m, k)`, `(k,)` and `(k, n)`. `full_matrices` adds
    vectors, which have no derivative, until `u` and `vh` are square. `compute_uv=False` returns
    only `s`. Vectors of equal values aren't unique: a derivative through them is not finite.

    >>> ops.linalg.svd([[0.0, 2.0], [-3.0, 0.0]], compute_uv=False)
    Tensor([3., 2.])
    """
    x = matrices("svd", x)
    if x.shape[-2] >= x.shape[-1]:
        u, s, vh = _svd(x)
    else:
        v, s, uh = _svd(transposed(x))
        u, vh = transposed(uh), transposed(v)
    if not compute_uv:
        return s
    return (complete_columns(u), s, complete_rows(vh)) if full_matrices else (u, s, vh)
