"""The gamma and Bessel functions, by SciPy."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from deepkit.core.aliases import Array, Function
from deepkit.core.devices import to_host
from deepkit.core.primitive import Elementwise, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_float, promote_floats, stop_gradient
from deepkit.ops.elementwise.arithmetic import minimum, sqrt
from deepkit.ops.elementwise.exponentials import exp, expm1, log
from deepkit.ops.elementwise.logic import where
from deepkit.ops.elementwise.samples import POSITIVE, TWO_POSITIVE
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def by_scipy(name: str) -> Function:
    """Return a forward that calls `scipy.special`'s function on the host, in float64."""

    def forward(xp: ModuleType, *arrays: Any) -> Array:
        import scipy.special

        result = getattr(scipy.special, name)(*(to_host(x).astype("float64") for x in arrays))
        return xp.asarray(result, arrays[0].dtype)

    return forward


_ORDERS = np.array([[0], [1], [2]], "int32")

_lgamma = Elementwise(
    "lgamma", by_scipy("gammaln"), lambda t, y, x: t * _digamma(x), samples=POSITIVE
)
_digamma = Elementwise(
    "digamma", by_scipy("psi"), lambda t, y, x: t * _zeta(*promote_floats(2, x)), samples=POSITIVE
)
# Hurwitz' `sum((x + k) ** -n)`. Only whole orders `n` occur, here and in the Bessel function.
_zeta: Elementwise = Elementwise(
    "zeta",
    by_scipy("zeta"),
    None,
    lambda t, y, n, x: -t * n * _zeta(n + 1, x),
    samples=[Sample(_ORDERS + np.float64(2), (11,), within=(1, 3))],
)
_bessel: Elementwise = Elementwise(
    "bessel_i",
    by_scipy("iv"),
    None,
    lambda t, y, n, x: t * (_bessel(abs(n - 1), x) + _bessel(n + 1, x)) / 2,
    samples=[Sample(_ORDERS + np.float64(0), (11,))],
)

# The double-exponential rule for an integral from 0 to infinity (Takahasi and Mori, 1974).
_GRID = np.arange(-3.5, 4.5, 1 / 16)
_NODES = np.exp(_GRID - np.exp(-_GRID))
_WEIGHTS = _NODES * (1 + np.exp(-_GRID)) / 16


def quantile_slope(a: Tensor, x: Tensor) -> Tensor:
    """Return how fast `x` must grow with `a` for `gammainc(a, x)` to stay the same.

    It is an integral of `(log(t) - digamma(a)) * density(t) / density(x)` over either tail. With
    `t = x * exp(side * v)`, take the tail in which that doesn't change sign.
    """
    dtype = x.dtype
    a, x = (each.astype("float64")[..., None] for each in (a, x))
    offset = log(x) - _digamma(a)
    side = where(offset < 0, -1.0, 1.0)
    width = stop_gradient(1 / (abs(a - x) + sqrt(x)))  # about where the integrand fades
    v = width * _NODES
    fading = exp(side * a * v - x * expm1(minimum(side * v, 50)))
    return reductions.sum(x * width * _WEIGHTS * (side * offset + v) * fading, -1).astype(dtype)


def _density(a: Tensor, x: Tensor) -> Tensor:
    return exp(where((a == 1) & (x == 0), 0, (a - 1) * log(x)) - x - _lgamma(a))


def _slope_in_shape(t: Tensor, y: Tensor, a: Tensor, x: Tensor) -> Tensor:
    # gammainc(a, x) = gammainc(a + 1, x) + density(a + 1, x), and the integral likes a above 1.
    flat = (x == 0) | (x == np.inf)
    a, x = a + 1, where(flat, 1, x)
    return where(flat, 0, t * _density(a, x) * (log(x) - _digamma(a) - quantile_slope(a, x)))


_gammainc = Elementwise(
    "gammainc",
    by_scipy("gammainc"),
    _slope_in_shape,
    lambda t, y, a, x: t * _density(a, x),
    samples=TWO_POSITIVE,
)


@operation
def lgamma(x: TensorLike) -> Tensor:
    """Return `log(|gamma(x)|)`, elementwise. For whole numbers, `gamma(n + 1)` is `n!`.

    >>> ops.lgamma([1.0, 3.0])
    Tensor([0.      , 0.693147])
    """
    return _lgamma(as_float(x))


@operation
def gammainc(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the chance that a gamma variable of shape `x1` is below `x2`, elementwise.

    >>> ops.gammainc(1.0, ops.log(2.0))
    Tensor(0.5)
    """
    return _gammainc(*promote_floats(x1, x2))


@operation
def i0(x: TensorLike) -> Tensor:
    """Return the modified Bessel function of the first kind and order 0, elementwise.

    >>> ops.i0(0.0)
    Tensor(1.)
    """
    return _bessel(*promote_floats(0, as_float(x)))
