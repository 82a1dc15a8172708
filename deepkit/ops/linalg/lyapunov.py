"""Lyapunov equations. A derivative of the solution solves the same equation with another `q`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import promote_floats
from deepkit.ops.linalg.stacks import (
    matrices,
    matrix_primitive,
    own_shape,
    same_stack,
    well_posed,
    which,
)
from deepkit.ops.products import matrix_transpose as transposed
from deepkit.symbolic import operation


def _routine(a: np.ndarray, q: np.ndarray, discrete: bool) -> np.ndarray:
    import scipy.linalg

    values = np.linalg.eigvals(a)[..., None]
    others = values.swapaxes(-1, -2)
    gaps = np.abs(values * others - 1 if discrete else values + others)
    scale = 1 if discrete else np.abs(values).max((-2, -1), keepdims=True, initial=0)
    wrong = (gaps <= 1e-14 * scale).any((-2, -1))
    if wrong.any():
        raise np.linalg.LinAlgError(
            f"{which(wrong)} makes the Lyapunov equation singular: two of its eigenvalues, or one "
            f"taken twice, {'multiply to 1' if discrete else 'add up to 0'}, so there is no unique "
            f"solution. A stable `a` has one: all its eigenvalues "
            f"{'lie inside the unit circle' if discrete else 'have negative real parts'}."
        )
    solve = getattr(scipy.linalg, f"solve_{'discrete' if discrete else 'continuous'}_lyapunov")
    for n in np.ndindex(a.shape[:-2]) if q.size else ():
        q[n] = solve(a[n], q[n]) if np.isfinite(q[n]).all() else np.nan
    return q


def _partners(x: Tensor, a: Tensor, discrete: bool) -> tuple[Tensor, Tensor]:
    """A change `da` acts on the solution like a change `da @ right + left @ da.T` of `q`."""
    return (a @ x, x @ transposed(a)) if discrete else (-x, -x)


def _jvp(tangents: list[Any], x: Tensor, a: Tensor, q: Tensor, discrete: bool) -> Tensor:
    da, dq = tangents
    if da is not None:
        left, right = _partners(x, a, discrete)
        dq = (0 if dq is None else dq) + da @ right + left @ transposed(da)
    return _lyapunov(a, dq, discrete=discrete)


def _vjp(
    dx: Tensor, wanted: Sequence[bool], x: Tensor, a: Tensor, q: Tensor, discrete: bool
) -> list[Any]:
    dq = _lyapunov(transposed(a), dx, discrete=discrete)
    left, right = _partners(x, a, discrete)
    return [dq @ transposed(right) + transposed(dq) @ left, dq]


_lyapunov: Primitive = matrix_primitive(
    "lyapunov",
    _routine,
    shape=own_shape,
    jvp=_jvp,
    vjp=_vjp,
    samples=[
        Sample(well_posed(2, 3, 3, scale=-1), (2, 3, 3), discrete=False),
        Sample(well_posed(2, 3, 3, scale=0.2), (2, 3, 3), discrete=True),
    ],
)


def _operands(name: str, a: TensorLike, q: TensorLike) -> list[Tensor]:
    a, q = (matrices(name, x, square=True) for x in promote_floats(a, q))
    if a.shape[-1] != q.shape[-1]:
        raise ValueError(f"`{name}` needs matrices of one size, but got {a.shape} and {q.shape}.")
    return same_stack(name, a, q)


@operation
def solve_continuous_lyapunov(a: TensorLike, q: TensorLike) -> Tensor:
    """Return the `x` for which `a @ x + x @ a.T == q`. All three are `(..., n, n)`.

    >>> ops.linalg.solve_continuous_lyapunov([[-2.0]], [[-8.0]])
    Tensor([[2.]])
    """
    return _lyapunov(*_operands("solve_continuous_lyapunov", a, q), discrete=False)


@operation
def solve_discrete_lyapunov(a: TensorLike, q: TensorLike) -> Tensor:
    """Return the `x` for which `x == a @ x @ a.T + q`. All three are `(..., n, n)`.

    >>> ops.linalg.solve_discrete_lyapunov([[0.5]], [[3.0]])
    Tensor([[4.]])
    """
    return _lyapunov(*_operands("solve_discrete_lyapunov", a, q), discrete=True)
