"""Checking derivatives against finite differences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.autodiff.transforms import float_leaves, jvp, vjp
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.aliases import Function
from deepkit.core.dtypes import is_float
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.core.variable import Transaction
from deepkit.ops.conversion import as_tensor
from deepkit.ops.reducing import reductions

_MODES = {"forward": "forward", "reverse": "reverse", "fwd": "forward", "rev": "reverse"}


def check_grads(
    f: Function,
    args: Sequence[Any],
    order: int = 2,
    modes: Sequence[str] = ("forward", "reverse"),
    *,
    tolerance: float | None = None,
    step: float | None = None,
) -> None:
    """Raise AssertionError unless the derivatives of `f` at `args` match finite differences.

    Each mix of `modes` up to `order` is compared with `(g(x + step * v) - g(x - step * v)) / (2 *
    step)` along random directions `v`. Arguments become float64. If `f` still computes in float32,
    the default `step` and the relative `tolerance` are coarser. Variables stay as they are.

    >>> deepkit.check_grads(lambda x, y: ops.sin(x) * y, (1.0, 2.0), order=3)
    """
    if not isinstance(args, (tuple, list)):
        raise TypeError("`check_grads` takes a tuple of arguments: check_grads(f, (x,)).")
    chosen = [_MODES[one_of("modes", mode, _MODES)] for mode in modes]
    points, structure = float_leaves(nest.map_leaves(_precise, args))
    generator = np.random.default_rng(0)

    def results(*xs: Tensor) -> list[Tensor]:
        with Transaction() as trial:  # so that each run sees the same weights and random draws
            found = [as_tensor(y) for y in nest.leaves(f(*nest.unflatten(structure, xs)))]
            trial.writes.clear()
        return [y for y in found if is_float(y.dtype)]

    def random_like(tensors: Sequence[Tensor]) -> list[Tensor]:
        return [Tensor(generator.normal(size=x.shape), x.dtype) for x in tensors]

    values = results(*points)
    is_precise = all(y.dtype == np.float64 for y in values)
    size = step or (1e-6 if is_precise else 3e-3)
    allowed = tolerance or (1e-5 if is_precise else 2e-2)
    weights = random_like(values)

    def scalar(*xs: Tensor) -> Tensor:
        return _dot(results(*xs), weights)

    def check(lower: Function, path: list[str]) -> None:
        for mode in chosen if len(path) < order else ():
            directions = random_like(points)
            higher = _along(mode, lower, directions)
            ahead, behind = (
                float(
                    lower(*(x + sign * size * v for x, v in zip(points, directions, strict=True)))
                )
                for sign in (1, -1)
            )
            got, expected = float(higher(*points)), (ahead - behind) / (2 * size)
            rounding = np.finfo("float64" if is_precise else "float32").eps * 100 / size
            slack = allowed * abs(expected) + rounding * max(abs(ahead), is_precise)
            if not abs(got - expected) <= slack:
                raise AssertionError(
                    f"The derivative of order {len(path) + 1}, by {' over '.join([mode, *path])} "
                    f"mode, is {got:.8g} along a random direction, but finite differences give "
                    f"{expected:.8g}. Either a rule is wrong, or the point is at a kink."
                )
            check(higher, [mode, *path])

    integer("order", order)
    check(scalar, [])


def _precise(leaf: Any) -> Tensor:
    has_slope = isinstance(leaf, float) or is_float(as_tensor(leaf).dtype)
    return as_tensor(leaf, np.dtype("float64") if has_slope else None)


def _dot(left: Sequence[Tensor], right: Sequence[Tensor]) -> Any:
    return sum(reductions.sum(a * b).astype("float64") for a, b in zip(left, right, strict=True))


def _along(mode: str, function: Function, directions: list[Tensor]) -> Function:
    if mode == "forward":
        return lambda *xs: jvp(function, xs, directions)[1]
    return lambda *xs: _dot(vjp(function, *xs)[1](1.0), directions)
