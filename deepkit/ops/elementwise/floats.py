"""Ops about how numbers are stored: infinities, signs, neighbours and nearness."""

from __future__ import annotations

import numpy as np

from deepkit.core.devices import by_host
from deepkit.core.dtypes import float_info, is_float
from deepkit.core.primitive import Elementwise
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_float, as_tensor, promote, promote_floats, stop_gradient
from deepkit.ops.elementwise.logic import isfinite, isnan, where
from deepkit.ops.elementwise.samples import TWO, TWO_INTEGERS
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation

_nextafter = Elementwise(
    "nextafter",
    # CuPy's skips the subnormal numbers, and takes float16's infinity to NaN.
    lambda xp, a, b: by_host(lambda np, a, b: np.nextafter(a, b), xp, a, b),
    lambda t, y, a, b: t,
    None,
    keeps_halves=True,
    samples=TWO,
)
_gcd = Elementwise("gcd", lambda xp, a, b: xp.gcd(a, b), samples=TWO_INTEGERS)


@operation
def isinf(x: TensorLike) -> Tensor:
    """Say, elementwise, whether `x` is infinite.

    >>> ops.isinf([-np.inf, np.nan])
    Tensor([ True, False])
    """
    return abs(as_float(x)) == np.inf


@operation
def isposinf(x: TensorLike) -> Tensor:
    """Say, elementwise, whether `x` is plus infinity.

    >>> ops.isposinf([np.inf, -np.inf])
    Tensor([ True, False])
    """
    return as_float(x) == np.inf


@operation
def isneginf(x: TensorLike) -> Tensor:
    """Say, elementwise, whether `x` is minus infinity.

    >>> ops.isneginf([np.inf, -np.inf])
    Tensor([False,  True])
    """
    return as_float(x) == -np.inf


@operation
def nan_to_num(
    x: TensorLike, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replace NaN and the infinities, which by default become the largest finite numbers.

    >>> ops.nan_to_num([np.nan, np.inf], posinf=9.0)
    Tensor([0., 9.])
    """
    x = as_tensor(x)
    if not is_float(x.dtype):
        return x
    largest = float(float_info(x.dtype).max)
    y = where(x == np.inf, largest if posinf is None else posinf, x)
    y = where(x == -np.inf, -largest if neginf is None else neginf, y)
    return where(isnan(x), nan, y)


@operation
def isclose(
    x1: TensorLike, x2: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Say, elementwise, whether `|x1 - x2| <= atol + rtol * |x2|`.

    >>> ops.isclose([1.0, 1.1], 1.000001)
    Tensor([ True, False])
    """
    x1, x2 = promote(x1, x2)
    if not is_float(x1.dtype):
        x1, x2 = x1.astype("float64"), x2.astype("float64")
    finite = isfinite(x2)
    target = where(finite, x2, 0)
    close = (x1 == x2) | (finite & (abs(x1 - target) <= atol + rtol * abs(target)))
    return close | (isnan(x1) & isnan(x2)) if equal_nan else close


@operation
def allclose(
    x1: TensorLike, x2: TensorLike, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Say whether `isclose` holds for all elements.

    >>> ops.allclose([1.0, 1.1], 1.0)
    Tensor(False)
    """
    return reductions.all(isclose(x1, x2, rtol, atol, equal_nan))


@operation
def signbit(x: TensorLike) -> Tensor:
    """Say, elementwise, whether `x` is negative or -0.0.

    >>> ops.signbit([-0.0, 0.0])
    Tensor([ True, False])
    """
    x = stop_gradient(as_float(x))
    return (x < 0) | (1 / x < 0)


@operation
def copysign(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `|x1|` with the sign of `x2`, elementwise.

    >>> ops.copysign([1.0, -2.0], -5.0)
    Tensor([-1., -2.])
    """
    x1, x2 = promote_floats(x1, x2)
    return where(signbit(x1) == signbit(x2), x1, -x1)


@operation
def nextafter(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the float next to `x1` in the direction of `x2`, elementwise.

    >>> ops.nextafter(2.0**24, np.inf).item()
    16777218.0
    """
    return _nextafter(*promote_floats(x1, x2))


@operation
def ldexp(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 * 2 ** x2` elementwise, for integer `x2`.

    >>> ops.ldexp(3.0, 2)
    Tensor(12.)
    """
    x, exponent = as_float(x1), as_tensor(x2)
    if is_float(exponent.dtype):
        raise TypeError(f"`ldexp` takes integer exponents, but got {exponent.dtype}.")
    third = exponent // 3  # the whole power may overflow although the result doesn't
    step, rest = (2 ** n.astype(x.dtype) for n in (third, exponent - 2 * third))
    return x * step * step * rest


@operation
def gcd(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the greatest common divisor of integers, elementwise.

    >>> ops.gcd(12, 18)
    Tensor(6)
    """
    return _gcd(*promote(x1, x2))


@operation
def lcm(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the least common multiple of integers, elementwise.

    >>> ops.lcm(4, 6)
    Tensor(12)
    """
    x1, x2 = promote(x1, x2)
    divisor = _gcd(x1, x2)
    return abs(x1 // where(divisor == 0, 1, divisor) * x2)
