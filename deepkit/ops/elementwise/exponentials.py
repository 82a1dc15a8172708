"""Exponentials, logarithms and the error function."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from types import ModuleType

import numpy as np

from deepkit.core.aliases import Array, Function
from deepkit.core.primitive import Elementwise, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_float, promote_floats
from deepkit.ops.elementwise import logic
from deepkit.ops.elementwise.samples import ONE, POSITIVE
from deepkit.symbolic import operation


def _plain_erfinv(y: float) -> float:
    import statistics

    if -1 < y < 1:
        return math.copysign(statistics.NormalDist().inv_cdf((1 - abs(y)) / 2) / math.sqrt(2), y)
    return y * math.inf if abs(y) == 1 else math.nan


def _by_special(name: str, plain: Callable[[float], float]) -> Function:
    """Return a forward from SciPy or CuPy. Training must work without SciPy, if more slowly."""

    def forward(xp: ModuleType, x: Array) -> Array:
        try:
            special = importlib.import_module(
                "scipy.special" if xp is np else "cupyx.scipy.special"
            )
        except ModuleNotFoundError:
            return np.vectorize(plain, otypes=[x.dtype])(x.astype("float64"))
        return getattr(special, name)(x).astype(x.dtype)

    return forward


def _bell(x: Tensor) -> Tensor:
    return exp(-x * x) * (2 / math.sqrt(math.pi))


_exp = Elementwise("exp", lambda xp, x: xp.exp(x), lambda t, y, x: t * y, samples=ONE)
_expm1 = Elementwise("expm1", lambda xp, x: xp.expm1(x), lambda t, y, x: t * exp(x), samples=ONE)
_log = Elementwise("log", lambda xp, x: xp.log(x), lambda t, y, x: t / x, samples=POSITIVE)
_log1p = Elementwise(
    "log1p", lambda xp, x: xp.log1p(x), lambda t, y, x: t / (1 + x), samples=POSITIVE
)
_erf = Elementwise(
    "erf",
    _by_special("erf", math.erf),
    lambda t, y, x: t * _bell(x),
    samples=ONE,
)
_log2 = Elementwise(
    "log2", lambda xp, x: xp.log2(x), lambda t, y, x: t / (x * math.log(2)), samples=POSITIVE
)
_log10 = Elementwise(
    "log10", lambda xp, x: xp.log10(x), lambda t, y, x: t / (x * math.log(10)), samples=POSITIVE
)
_erfc = Elementwise(
    "erfc",
    _by_special("erfc", math.erfc),
    lambda t, y, x: -t * _bell(x),
    samples=ONE,
)
_erfinv = Elementwise(
    "erfinv",
    _by_special("erfinv", _plain_erfinv),
    lambda t, y, x: t / _bell(y),
    samples=[Sample((2, 11), within=(-0.9, 0.9))],
)


@operation
def exp(x: TensorLike) -> Tensor:
    """Return `e ** x`, elementwise.

    >>> ops.exp(0.0)
    Tensor(1.)
    """
    return _exp(as_float(x))


@operation
def expm1(x: TensorLike) -> Tensor:
    """Return `e ** x - 1` elementwise, accurately even for tiny `x`.

    >>> ops.expm1(1e-10)
    Tensor(1.e-10)
    """
    return _expm1(as_float(x))


@operation
def log(x: TensorLike) -> Tensor:
    """Return the natural logarithm, elementwise.

    >>> ops.log([1.0, 0.0])
    Tensor([  0., -inf])
    """
    return _log(as_float(x))


@operation
def log1p(x: TensorLike) -> Tensor:
    """Return `log(1 + x)` elementwise, accurately even for tiny `x`.

    >>> ops.log1p(1e-10)
    Tensor(1.e-10)
    """
    return _log1p(as_float(x))


@operation
def erf(x: TensorLike) -> Tensor:
    """Return the error function, `2 / sqrt(pi)` times the integral of `exp(-t*t)` from 0 to `x`.

    >>> ops.erf([0.0, 10.0])
    Tensor([0., 1.])
    """
    return _erf(as_float(x))


@operation
def erfinv(x: TensorLike) -> Tensor:
    """Return the `y` for which `erf(y)` is `x`, elementwise.

    >>> ops.erfinv([0.0, 1.0])
    Tensor([ 0., inf])
    """
    return _erfinv(as_float(x))


@operation
def erfc(x: TensorLike) -> Tensor:
    """Return `1 - erf(x)` elementwise, accurately even for large `x`.

    >>> ops.erfc([0.0, -10.0])
    Tensor([1., 2.])
    """
    return _erfc(as_float(x))


@operation
def exp2(x: TensorLike) -> Tensor:
    """Return `2 ** x`, elementwise.

    >>> ops.exp2(3.0)
    Tensor(8.)
    """
    return 2 ** as_float(x)


@operation
def exp10(x: TensorLike) -> Tensor:
    """Return `10 ** x`, elementwise.

    >>> ops.exp10(2.0)
    Tensor(100.)
    """
    return 10 ** as_float(x)


@operation
def log2(x: TensorLike) -> Tensor:
    """Return the logarithm to base 2, elementwise.

    >>> ops.log2(8.0)
    Tensor(3.)
    """
    return _log2(as_float(x))


@operation
def log10(x: TensorLike) -> Tensor:
    """Return the logarithm to base 10, elementwise.

    >>> ops.log10(100.0)
    Tensor(2.)
    """
    return _log10(as_float(x))


@operation
def logaddexp(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `log(exp(x1) + exp(x2))` elementwise, without overflow.

    >>> ops.logaddexp(1000.0, -np.inf)
    Tensor(1000.)
    """
    x1, x2 = promote_floats(x1, x2)
    high, low = logic.where(x1 > x2, x1, x2), logic.where(x1 > x2, x2, x1)
    infinite = abs(high) == math.inf  # the gap may be inf - inf, and doesn't matter
    gap = logic.where(infinite, -math.inf, low) - logic.where(infinite, 0, high)
    return high + log1p(exp(gap))


@operation
def logaddexp2(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `log2(2 ** x1 + 2 ** x2)` elementwise, without overflow.

    >>> ops.logaddexp2(0.0, 0.0)
    Tensor(1.)
    """
    return logaddexp(*(x * math.log(2) for x in promote_floats(x1, x2))) / math.log(2)
