"""What the primitives on stacks of matrices share."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from deepkit.core.aliases import Array, Function
from deepkit.core.devices import to_host
from deepkit.core.primitive import Primitive, broadcast_shapes
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.arrays import diagonals, shapes
from deepkit.ops.conversion import as_float
from deepkit.ops.products import matrix_transpose


def matrix_primitive(name: str, routine: Function, **rules: Any) -> Primitive:
    """Make a primitive of a NumPy `routine` on float64 stacks that have the same leading axes."""

    def forward(xp: ModuleType, *arrays: Any, **params: Any) -> Array:
        first, *others = (to_host(x).astype("float64") for x in arrays)
        # LAPACK may fail or hang on NaN, so such a matrix is replaced, and its results spoilt.
        broken = ~np.isfinite(first).all((-2, -1))
        first[broken] = np.eye(*first.shape[-2:]) / 2

        def finish(y: TensorLike) -> Any:
            y = np.array(y, arrays[0].dtype)
            y[broken] = np.nan
            return xp.asarray(y)

        result = routine(first, *others, **params)
        return tuple(map(finish, result)) if isinstance(result, tuple) else finish(result)

    rules.setdefault("batch", lambda *xs, **params: primitive(*shapes.match_mapped(*xs), **params))
    primitive: Primitive = Primitive(name, forward=forward, **rules)
    return primitive


def matrices(name: str, x: TensorLike, square: bool = False) -> Tensor:
    """Return `x` as a matrix of floats or a stack of them, or explain what op `name` needs."""
    x = as_float(x)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise ValueError(
            f"`{name}` takes a {'square ' * square}matrix or a stack of them, but got shape "
            f"{x.shape}."
        )
    return x


def same_stack(name: str, *operands: Tensor) -> list[Tensor]:
    """Broadcast the leading axes against each other."""
    stack = broadcast_shapes(name, *(x.shape[:-2] for x in operands))
    return [shapes.broadcast_to(x, stack + x.shape[-2:]) for x in operands]


def which(wrong: np.ndarray) -> str:
    """Name the first matrix of a stack for which `wrong` is true."""
    return f"Matrix {np.argwhere(wrong)[0].tolist()} of the stack" if wrong.ndim else "The matrix"


def symmetric_part(x: Tensor) -> Tensor:
    return (x + matrix_transpose(x)) * 0.5


def diagonal_of(x: Tensor) -> Tensor:
    return diagonals.diagonal(x, 0, -2, -1)


def well_posed(*shape: int, scale: float = 1.0) -> Callable[[Any], np.ndarray]:
    """For samples: matrices whose diagonal dominates, with singular values well apart."""
    diagonal = np.eye(shape[-2], shape[-1]) * np.arange(1, shape[-1] + 1)
    return lambda rng: scale * (diagonal + rng.uniform(-0.2, 0.2, shape))


def own_shape(x: Tensor, *others: Tensor, **params: Any) -> Shape:
    return x.shape
