"""Determinants. `det` is a polynomial, so it has every derivative at singular matrices too."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np

from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.linalg.stacks import matrices, matrix_primitive, own_shape, well_posed
from deepkit.ops.linalg.systems import inv
from deepkit.ops.products import matrix_transpose
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def _of_rank_one(rng: Any) -> np.ndarray:
    return np.outer(*rng.uniform(-1, 1, (2, 3)))


def _products_of_others(s: np.ndarray, count: int) -> np.ndarray:
    """For each `count` distinct places in `s`, multiply the values at all the other places."""
    places = np.indices((s.shape[-1],) * count)
    distinct = (np.diff(np.sort(places, 0), axis=0) != 0).all(0)

    def total_of_others(x: np.ndarray) -> np.ndarray:
        return x.sum(-1).reshape(*x.shape[:-1], *[1] * count) - sum(x[..., p] for p in places)

    logs, zeros = total_of_others(np.log(np.where(s == 0, 1, s))), total_of_others(s == 0)
    return np.where(distinct & (zeros == 0), np.exp(logs), 0)


def _cofactors_routine(a: np.ndarray, *directions: np.ndarray) -> np.ndarray:
    """Use Leibniz' formula in the bases of the SVD, where `a` is diagonal.

    There the derivative along `k` directions picks `k` places on the diagonal, multiplies the
    values at the others, and lets the directions permute the picked places in every way.
    """
    u, s, vh = np.linalg.svd(a)
    turned = [u.swapaxes(-1, -2) @ each @ vh.swapaxes(-1, -2) for each in directions]
    picks = range(len(turned) + 1)  # pick 0 is for the gradient itself
    weights, total = _products_of_others(s, len(picks)), np.zeros_like(a)
    for goes_to in itertools.permutations(picks):
        sign = (-1) ** sum(i > j for i, j in itertools.combinations(goes_to, 2))
        factors: list[Any] = [weights, [..., *picks]]
        for pick, direction in enumerate(turned, 1):
            factors += [direction, [..., pick, goes_to[pick]]]
        if goes_to[0]:
            total += sign * np.einsum(*factors, [..., 0, goes_to[0]])
        else:
            total += sign * np.einsum(*factors, [..., 0])[..., None] * np.eye(s.shape[-1])
    return np.sign(np.linalg.det(u @ vh))[..., None, None] * (u @ total @ vh)


def _in_place_of(place: int, change: Tensor, a: Tensor, *directions: Tensor) -> Tensor:
    """A change of `a` is one more direction, and a change of a direction takes its place."""
    return _cofactors(a, *(d for n, d in enumerate(directions, 1) if n != place), change)


# The gradient of `det` at `a`, differentiated along each of the other operands. Mixed derivatives
# are symmetric, so one rule serves both modes.
_cofactors: Primitive = matrix_primitive(
    "cofactors",
    _cofactors_routine,
    shape=own_shape,
    jvp=lambda tangents, y, *xs: functools.reduce(
        operator.add, [_in_place_of(n, t, *xs) for n, t in enumerate(tangents) if t is not None]
    ),
    vjp=lambda dy, wanted, y, *xs: [
        _in_place_of(n, dy, *xs) if want else None for n, want in enumerate(wanted)
    ],
    samples=[Sample((2, 3, 3)), Sample((4, 4), (4, 4), within=(-1, 1)), Sample(_of_rank_one)],
)

_det = matrix_primitive(
    "det",
    np.linalg.det,
    shape=lambda a: a.shape[:-2],
    jvp=lambda tangents, y, a: reductions.sum(_cofactors(a) * tangents[0], (-2, -1)),
    vjp=lambda dy, wanted, y, a: [dy[..., None, None] * _cofactors(a)],
    samples=[Sample((2, 3, 3)), Sample(_of_rank_one)],
)

_slogdet = matrix_primitive(
    "slogdet",
    lambda a: tuple(np.linalg.slogdet(a)),
    shape=lambda a: (a.shape[:-2], a.shape[:-2]),
    jvp=lambda ts, y, a: (None, reductions.sum(matrix_transpose(inv(a)) * ts[0], (-2, -1))),
    vjp=lambda dy, wanted, y, a: [
        None if dy[1] is None else dy[1][..., None, None] * matrix_transpose(inv(a))
    ],
    multiple=True,
    samples=[Sample(well_posed(2, 3, 3, scale=-1))],
)


@operation
def det(x: TensorLike) -> Tensor:
    """Return the determinant of a square matrix.

    >>> ops.linalg.det([[1.0, 2.0], [3.0, 4.0]])
    Tensor(-2.)
    """
    return _det(matrices("det", x, square=True))


@operation
def slogdet(x: TensorLike) -> tuple[Tensor, Tensor]:
    """Return the determinant's sign and the logarithm of its size, which doesn't overflow.

    >>> ops.linalg.slogdet([[0.0, 1.0], [1.0, 0.0]])
    (Tensor(-1.), Tensor(0.))
    """
    return _slogdet(matrices("slogdet", x, square=True))


@operation
def logdet(x: TensorLike) -> Tensor:
    """Return `log(|det(x)|)`.

    >>> ops.linalg.logdet([[2.0, 0.0], [0.0, 1.0]])
    Tensor(0.693147)
    """
    return _slogdet(matrices("logdet", x, square=True))[1]
