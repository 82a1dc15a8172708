"""Solving linear systems, exactly or by least squares."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deepkit.core.dtypes import float_info
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, diagonals, shapes
from deepkit.ops.conversion import as_tensor, promote_floats
from deepkit.ops.linalg.stacks import matrices, matrix_primitive, same_stack, well_posed, which
from deepkit.ops.products import matrix_transpose as transposed
from deepkit.symbolic import operation

HOPELESS = 1e14  # at this condition number, rounding leaves hardly a right digit in float64
SINGULAR = (
    "is singular: one of its rows is a combination of the others, at least within rounding, so it "
    "has no inverse. `ops.linalg.lstsq` and `pinv` give least-squares answers, and adding a small "
    "multiple of `ops.eye(n)` makes it regular."
)


def _singular(wrong: np.ndarray) -> ValueError:
    return np.linalg.LinAlgError(f"{which(wrong)} {SINGULAR}")


def _solve_general(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # Rounding seldom leaves a pivot of exactly 0. So one more column, of irregular numbers that
    # are scaled like the matrix, probes by how much the solution can blow up.
    sizes = np.abs(a)
    columns = (sizes / sizes.max(-1, keepdims=True, initial=1e-300)).max(-2, initial=1e-300)
    probe = sizes @ (1 / columns)[..., None] * np.cos(np.arange(a.shape[-1])[:, None] ** 2 + 0.5)
    try:
        x = np.linalg.solve(a, np.concatenate([b, probe], -1))
    except np.linalg.LinAlgError:
        raise _singular(np.linalg.slogdet(a)[0] == 0) from None
    wrong = ~(np.abs(x[..., -1] * columns).max(-1, initial=0) < HOPELESS)
    if wrong.any():
        raise _singular(wrong)
    return x[..., :-1]


def _solve_routine(a: np.ndarray, b: np.ndarray, part: str) -> np.ndarray:
    if part == "all":
        return _solve_general(a, b)
    import scipy.linalg

    wrong = (a.diagonal(0, -2, -1) == 0).any(-1)
    if wrong.any():
        raise _singular(wrong)
    for n in np.ndindex(a.shape[:-2]) if b.size else ():
        b[n] = scipy.linalg.solve_triangular(a[n], b[n], lower=part == "lower", check_finite=False)
    return b


# For each part of a matrix that a solve may read: how to cut it out, and what transposing makes it.
_PARTS: dict[str, tuple[Callable[[Tensor], Tensor], str]] = {
    "all": (lambda a: a, "all"),
    "lower": (lambda a: diagonals.tril(a), "upper"),
    "upper": (lambda a: diagonals.triu(a), "lower"),
}


def _solve_jvp(tangents: list[Any], x: Tensor, a: Tensor, b: Tensor, part: str) -> Tensor:
    """From `a x = b` follows `a dx = db - da x`."""
    da, db = tangents
    if da is not None:
        db = (0 if db is None else db) - _PARTS[part][0](da) @ x
    return _solve(a, db, part=part)


def _solve_vjp(
    dx: Tensor, wanted: Sequence[bool], x: Tensor, a: Tensor, b: Tensor, part: str
) -> list[Any]:
    cut, mirrored = _PARTS[part]
    db = _solve(transposed(a), dx, part=mirrored)
    return [cut(-db @ transposed(x)) if wanted[0] else None, db]


def _solve_batch(a: Tensor, b: Tensor, part: str) -> Tensor:
    if len(a) != 1:
        return _solve(*shapes.match_mapped(a, b), part=part)
    b = shapes.moveaxis(b, 0, -1)  # one matrix for all: factor it once, for more columns
    x = _solve(a[0], b.reshape(*b.shape[:-2], b.shape[-2] * b.shape[-1]), part=part)
    return shapes.moveaxis(x.reshape(b.shape), -1, 0)


_solve: Primitive = matrix_primitive(
    "solve",
    _solve_routine,
    shape=lambda a, b, part: b.shape,
    jvp=_solve_jvp,
    vjp=_solve_vjp,
    batch=_solve_batch,
    samples=[Sample(well_posed(2, 3, 3), (2, 3, 2), part=part) for part in _PARTS],
)


def _with_columns(name: str, a: Tensor, b: Tensor, apply: Callable[..., Tensor]) -> Tensor:
    """Check a right-hand side, and let `apply` see vectors as matrices of one column."""
    is_vector = b.ndim in (1, a.ndim - 1)
    columns = shapes.expand_dims(b, -1) if is_vector else b
    if columns.shape[-2:-1] != a.shape[-2:-1]:
        raise ValueError(
            f"`{name}` needs a right-hand side with one row for each of the {a.shape[-2]} "
            f"equations, but got shape {b.shape} for a matrix of shape {a.shape}."
        )
    x = apply(a, columns)
    return shapes.squeeze(x, -1) if is_vector else x


def _solve_part(name: str, a: TensorLike, b: TensorLike, part: str) -> Tensor:
    def apply(a: Tensor, b: Tensor) -> Tensor:
        return _solve(*same_stack(name, _PARTS[part][0](a), b), part=part)

    a, b = promote_floats(a, b)
    return _with_columns(name, matrices(name, a, square=True), b, apply)


@operation
def solve(a: TensorLike, b: TensorLike) -> Tensor:
    """Return the `x` for which `a @ x` is `b`. It is faster and more accurate than `inv(a) @ b`.

    `a` is `(..., n, n)`. `b` is `(..., n, k)`, or holds vectors if it has one axis fewer than `a`.

    >>> ops.linalg.solve([[2.0, 0.0], [1.0, 1.0]], [4.0, 5.0])
    Tensor([2., 3.])
    """
    return _solve_part("solve", a, b, "all")


@operation
def solve_triangular(a: TensorLike, b: TensorLike, lower: bool = False) -> Tensor:
    """Like `solve`, but by substitution, reading only the upper or the `lower` triangle of `a`.

    >>> ops.linalg.solve_triangular([[2.0, 0.0], [1.0, 1.0]], [4.0, 5.0], lower=True)
    Tensor([2., 3.])
    """
    return _solve_part("solve_triangular", a, b, "lower" if lower else "upper")


def identity_like(a: Tensor) -> Tensor:
    """Return an identity matrix for each square matrix in `a`."""
    return shapes.broadcast_to(creation.eye(a.shape[-1], dtype=a.dtype), a.shape)


@operation
def inv(x: TensorLike) -> Tensor:
    """Return the inverse of a square matrix.

    >>> ops.linalg.inv([[2.0, 0.0], [0.0, 4.0]]).tolist()
    [[0.5, 0.0], [0.0, 0.25]]
    """
    x = matrices("inv", x, square=True)
    return _solve(x, identity_like(x), part="all")


@operation
def matrix_power(x: TensorLike, n: int) -> Tensor:
    """Return `x @ x @ ...` with `n` factors, by repeated squaring; for negative `n`, of `inv(x)`.

    >>> ops.linalg.matrix_power([[1, 1], [1, 0]], 10).tolist()
    [[89, 55], [55, 34]]
    """
    matrices("matrix_power", x, square=True)
    x = inv(x) if operator.index(n) < 0 else as_tensor(x)
    result = x if n else identity_like(x)
    for bit in bin(abs(n))[3:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result


def _pinv_jvp(tangents: list[Tensor], p: Tensor, a: Tensor, rcond: float) -> Tensor:
    """Golub and Pereyra's formula (1973). Unlike the SVD's, it allows equal singular values."""
    (da,) = tangents
    if a.shape[-2] < a.shape[-1]:  # keep the square products small
        return transposed(_pinv_jvp([transposed(da)], transposed(p), transposed(a), rcond))
    rows, columns = p @ transposed(p) @ transposed(da), transposed(p @ da) @ p
    return rows - rows @ a @ p + columns - p @ a @ columns - p @ da @ p


def _pinv_vjp(
    dp: Tensor, wanted: Sequence[bool], p: Tensor, a: Tensor, rcond: float
) -> list[Tensor]:
    # Each term of the formula has the same form as its own transpose.
    return [_pinv_jvp([dp], transposed(p), transposed(a), rcond)]


_pinv = matrix_primitive(
    "pinv",
    lambda a, rcond: np.linalg.pinv(a, rcond),
    shape=lambda a, rcond: (*a.shape[:-2], a.shape[-1], a.shape[-2]),
    jvp=_pinv_jvp,
    vjp=_pinv_vjp,
    samples=[Sample(well_posed(*shape), rcond=1e-6) for shape in [(2, 4, 2), (2, 3)]],
)


def rounding_level(a: Tensor) -> float:
    """Return the fraction of the largest singular value below which others may be mere rounding."""
    return max(a.shape[-2:]) * float(float_info(a.dtype).eps)


@operation
def pinv(x: TensorLike, rcond: float | None = None) -> Tensor:
    """Return the `(..., n, m)` pseudo-inverse of an `(..., m, n)` matrix.

    Singular values below `rcond` times the largest count as 0.

    >>> ops.linalg.pinv([[1.0], [1.0]])
    Tensor([[0.5, 0.5]])
    """
    x = matrices("pinv", x)
    return _pinv(x, rcond=10 * rounding_level(x) if rcond is None else float(rcond))


@operation
def lstsq(a: TensorLike, b: TensorLike, rcond: float | None = None) -> Tensor:
    """Return the `x` that minimises `|a @ x - b|`; of several, the shortest. `a` may be any shape.

    >>> ops.linalg.lstsq([[1.0], [1.0]], [2.0, 4.0])
    Tensor([3.])
    """
    a, b = promote_floats(a, b)
    a = matrices("lstsq", a)
    if rcond is None or rcond < 0:
        rcond = rounding_level(a) if rcond is None else float(float_info(a.dtype).eps)
    # The pseudo-inverse may have large entries that cancel, so it isn't rounded on the way.
    x = _with_columns("lstsq", a.astype("float64"), b, lambda a, b: pinv(a, rcond) @ b)
    return x.astype(a.dtype)
