"""Ops without a kernel, written in ops that have one, so that a step stays one CUDA graph.

They do more arithmetic than CuPy would, but side by side. So each is for small sizes only.
"""

from __future__ import annotations

import math

import numpy as np

from deepkit import ops
from deepkit.compiler.passes import Rewrite, never_eager
from deepkit.core.primitive import Elementwise, Primitive
from deepkit.core.tensor import Tensor
from deepkit.ops.arrays.indexing import check_range
from deepkit.ops.linalg.systems import HOPELESS, SINGULAR

_BLOCK = 32  # of a running total
_MOST_COMPARISONS = 2**27
_MOST_UNKNOWNS = 16


def _running_total(x: Tensor) -> Tensor:
    """Each total is the sum within its block so far, and of the whole blocks before that."""
    *others, length = x.shape
    if length <= _BLOCK:
        places = ops.arange(length)
        terms = ops.where(places <= places[:, None], x[..., None, :], ops.zeros((), x.dtype))
        return ops.sum(terms, -1).astype(x.dtype)
    spare = [(0, 0)] * len(others)
    blocks = ops.pad(x, [*spare, (0, -length % _BLOCK)]).reshape(*others, -1, _BLOCK)
    within = _running_total(blocks)
    before = ops.pad(_running_total(within[..., :-1, -1]), [*spare, (1, 0)])
    return (within + before[..., None]).reshape(*others, -1)[..., :length]


def _cumsum(primitive: Primitive, x: Tensor, axis: int) -> Tensor | None:
    return ops.moveaxis(_running_total(ops.moveaxis(x, axis, -1)), -1, axis) if x.size else None


def _precedes(a: Tensor, b: Tensor) -> Tensor:
    """As in NumPy's sorting, NaN comes last."""
    return (a < b) | ((a == a) & (b != b))


def _argsort(primitive: Primitive, x: Tensor, axis: int) -> Tensor | None:
    """An element's rank is the number of those that come before it."""
    if not 0 < x.size * x.shape[axis] <= _MOST_COMPARISONS:
        return None
    x, places = ops.moveaxis(x, axis, -1), ops.arange(x.shape[axis])
    own, other = x[..., None], x[..., None, :]
    is_before = ops.where(places < places[:, None], ~_precedes(own, other), _precedes(other, own))
    ranks = ops.sum(is_before.astype("int32"), -1)
    order = ops.sum(ops.where(ranks[..., None, :] == places[:, None], places, 0), -1)
    return ops.moveaxis(order, -1, axis)


def _searchsorted(primitive: Primitive, edges: Tensor, x: Tensor, side: str) -> Tensor | None:
    *stack, length = edges.shape
    if not 0 < x.size * length <= _MOST_COMPARISONS or edges.dtype != x.dtype:
        return None
    edges, x = edges.reshape(*stack, *[1] * (x.ndim - len(stack)), length), x[..., None]
    is_passed = _precedes(edges, x) if side == "left" else ~_precedes(x, edges)
    return ops.sum(is_passed.astype("int32"), -1)


def _solve(primitive: Primitive, a: Tensor, b: Tensor, part: str) -> Tensor | None:
    """Gauss-Jordan elimination in float64, with the op's own probe for a singular matrix."""
    size, dtype = a.shape[-1], a.dtype
    if part != "all" or size > _MOST_UNKNOWNS or not b.size:
        return None
    a, b, rows = a.astype("float64"), b.astype("float64"), ops.arange(size)[:, None]
    sizes = ops.abs(a)
    columns = ops.max(sizes / ops.max(sizes, -1, keepdims=True), -2, keepdims=True)
    probe = ops.sum(sizes / columns, -1, keepdims=True) * np.cos(
        np.arange(size)[:, None] ** 2 + 0.5
    )
    table = ops.concatenate([a, b, probe], -1)
    for step in range(size):
        candidates = ops.where(rows >= step, ops.abs(table[..., step : step + 1]), -1)
        is_pivot = rows == ops.argmax(candidates, -2)[..., None]
        pivot = ops.sum(ops.where(is_pivot, table, 0), -2, keepdims=True)
        table = ops.where(is_pivot, table[..., step : step + 1, :], table)
        pivot = pivot / pivot[..., step : step + 1]
        table = ops.where(rows == step, pivot, table - table[..., step : step + 1] * pivot)
    is_sound = ops.max(sizes, (-2, -1), keepdims=True) < math.inf
    growth = ops.max(ops.abs(table[..., -1:] * ops.swapaxes(columns, -1, -2)), -2, keepdims=True)
    limits = {"low": 0, "high": HOPELESS, "error": np.linalg.LinAlgError}
    growth = check_range(ops.where(is_sound, growth, 0), message=f"A matrix {SINGULAR}", **limits)
    return ops.where(is_sound & (growth >= 0), table[..., size:-1], math.nan).astype(dtype)


_inverse_gamma = Elementwise("inverse_gamma", never_eager, samples=())


def _gamma_quantile(primitive: Primitive, u: Tensor, alpha: Tensor) -> Tensor | None:
    if not (u.size and alpha.size):
        return None
    message = "`alpha` and `beta` must be above 0, but got {}."
    alpha = check_range(alpha.astype("float64"), low=math.ulp(0), high=math.inf, message=message)
    return _inverse_gamma(u.astype("float64"), alpha + 1).astype(u.dtype)


REWRITES: dict[str, Rewrite] = {
    "cumsum": _cumsum,
    "argsort": _argsort,
    "searchsorted": _searchsorted,
    "solve": _solve,
    "gamma_quantile": _gamma_quantile,
    "rows": lambda primitive, x: tuple(x[row] for row in range(len(x))),
}
