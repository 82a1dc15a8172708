"""Completing orthonormal columns to a basis, as the full QR and SVD do.

Any rotation of the extra columns would do as well, so they have no derivative. The given columns
keep theirs: only a derivative that really needs the extra ones is refused.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from deepkit.core.aliases import Array, Params
from deepkit.core.levels import Level
from deepkit.core.primitive import Linear, Primitive, Sample
from deepkit.core.tensor import Tensor, lift
from deepkit.ops.arrays.slicing import pad
from deepkit.ops.linalg.stacks import matrix_primitive
from deepkit.ops.products import matrix_transpose


def _refuse() -> NoReturn:
    raise ValueError(
        "The extra vectors in a full decomposition of a rectangular matrix aren't unique, so they "
        "have no derivative. Use `svd(x, full_matrices=False)` or `qr(x, mode='reduced')`, or "
        "slice the extra vectors off first."
    )


class _PartlyUndefined(Level):
    """Holds a tangent that exists only within the shape of its value. It can only be sliced."""

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        known = operands[0]._value
        if primitive.name == "permute":
            return _partly_undefined(
                primitive(known, **params), primitive.shape(*operands, **params)
            )
        if primitive.name == "slice":
            spans = zip(params["block"], known.shape, strict=True)
            if all(max(span, default=-1) < size for span, size in spans):
                return primitive(known, **params)
        _refuse()

    def array(self, tensor: Tensor) -> NoReturn:
        _refuse()


_PARTLY_UNDEFINED = _PartlyUndefined(tag=sys.maxsize)


def _partly_undefined(known: Tensor, shape: tuple[int, ...]) -> Tensor:
    tangent = lift(_PARTLY_UNDEFINED, known)
    tangent.shape = shape
    return tangent


def _drop_forward(xp: ModuleType, x: Array, count: int) -> Array:
    if (abs(x[..., count:]) > 0).any():
        _refuse()
    return x[..., :count]


# The first `count` columns of a cotangent. It raises unless the others are zero.
_drop_extra: Linear = Linear(
    "drop_extra_columns",
    forward=_drop_forward,
    shape=lambda x, count: (*x.shape[:-1], count),
    transposes=[lambda dy, x, count: pad(dy, [(0, 0)] * (x.ndim - 1) + [(0, x.shape[-1] - count)])],
    batch=lambda x, count: _drop_extra(x, count=count),
    samples=[Sample((3, 2), count=2), Sample(np.eye(2, 3, dtype="float32"), count=2)],
)


def _complete_routine(q: np.ndarray) -> np.ndarray:
    return np.concatenate([q, np.linalg.qr(q, "complete")[0][..., q.shape[-1] :]], -1)


_complete = matrix_primitive(
    "complete_basis",
    _complete_routine,
    shape=lambda q: (*q.shape[:-1], q.shape[-2]),
    jvp=lambda tangents, y, q: _partly_undefined(tangents[0], y.shape),
    vjp=lambda dy, wanted, y, q: [_drop_extra(dy, count=q.shape[-1])],
    samples=[Sample(np.array([[0.6], [0.0], [0.8]], "float32"))],
)


def complete_columns(q: Tensor) -> Tensor:
    """Add orthonormal columns until `q` is square."""
    return q if q.shape[-2] == q.shape[-1] else _complete(q)


def complete_rows(q: Tensor) -> Tensor:
    """Add orthonormal rows until `q` is square."""
    return q if q.shape[-2] == q.shape[-1] else matrix_transpose(_complete(matrix_transpose(q)))
