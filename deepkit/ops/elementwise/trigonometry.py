"""Trigonometric and hyperbolic functions. Angles are in radians."""

from __future__ import annotations

import math

from deepkit.core.primitive import Elementwise, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.conversion import as_float, promote_floats
from deepkit.ops.elementwise.arithmetic import divide_no_nan, sqrt
from deepkit.ops.elementwise.logic import where
from deepkit.ops.elementwise.samples import ONE, TWO
from deepkit.symbolic import operation

_UNIT = [Sample((2, 11), within=(-0.9, 0.9))]

_sin = Elementwise("sin", lambda xp, x: xp.sin(x), lambda t, y, x: t * cos(x), samples=ONE)
_cos = Elementwise("cos", lambda xp, x: xp.cos(x), lambda t, y, x: -t * sin(x), samples=ONE)
_tanh = Elementwise("tanh", lambda xp, x: xp.tanh(x), lambda t, y, x: t * (1 - y * y), samples=ONE)
_tan = Elementwise("tan", lambda xp, x: xp.tan(x), lambda t, y, x: t * (1 + y * y), samples=_UNIT)
_sinh = Elementwise("sinh", lambda xp, x: xp.sinh(x), lambda t, y, x: t * cosh(x), samples=ONE)
_cosh = Elementwise("cosh", lambda xp, x: xp.cosh(x), lambda t, y, x: t * sinh(x), samples=ONE)
_arcsin = Elementwise(
    "arcsin", lambda xp, x: xp.arcsin(x), lambda t, y, x: t / sqrt((1 - x) * (1 + x)), samples=_UNIT
)
_arccos = Elementwise(
    "arccos",
    lambda xp, x: xp.arccos(x),
    lambda t, y, x: -t / sqrt((1 - x) * (1 + x)),
    samples=_UNIT,
)
_arctan = Elementwise(
    "arctan", lambda xp, x: xp.arctan(x), lambda t, y, x: t / (1 + x * x), samples=ONE
)
_arcsinh = Elementwise(
    "arcsinh", lambda xp, x: xp.arcsinh(x), lambda t, y, x: t / hypot(x, 1), samples=ONE
)
_arccosh = Elementwise(
    "arccosh",
    lambda xp, x: xp.arccosh(x),
    lambda t, y, x: t / (sqrt(x - 1) * sqrt(x + 1)),
    samples=[Sample((2, 11), within=(1.2, 4))],
)
_arctanh = Elementwise(
    "arctanh", lambda xp, x: xp.arctanh(x), lambda t, y, x: t / ((1 - x) * (1 + x)), samples=_UNIT
)
_arctan2 = Elementwise(
    "arctan2",
    lambda xp, a, b: xp.arctan2(a, b),
    lambda t, y, a, b: t * (b / hypot(a, b) / hypot(a, b)),
    lambda t, y, a, b: -t * (a / hypot(a, b) / hypot(a, b)),
    samples=TWO,
)
_hypot = Elementwise(
    "hypot",
    lambda xp, a, b: xp.hypot(a, b),
    lambda t, y, a, b: t * divide_no_nan(a, y),
    lambda t, y, a, b: t * divide_no_nan(b, y),
    samples=TWO,
)


@operation
def sin(x: TensorLike) -> Tensor:
    """Return the sine, elementwise.

    >>> ops.sin(np.pi / 2)
    Tensor(1.)
    """
    return _sin(as_float(x))


@operation
def cos(x: TensorLike) -> Tensor:
    """Return the cosine, elementwise.

    >>> ops.cos(0.0)
    Tensor(1.)
    """
    return _cos(as_float(x))


@operation
def tanh(x: TensorLike) -> Tensor:
    """Return `sinh(x) / cosh(x)`, elementwise: from -1 to 1.

    >>> ops.tanh([0.0, 20.0])
    Tensor([0., 1.])
    """
    return _tanh(as_float(x))


@operation
def tan(x: TensorLike) -> Tensor:
    """Return `sin(x) / cos(x)`, elementwise.

    >>> ops.tan(np.pi / 4)
    Tensor(1.)
    """
    return _tan(as_float(x))


@operation
def sinh(x: TensorLike) -> Tensor:
    """Return `(exp(x) - exp(-x)) / 2`, elementwise.

    >>> ops.sinh(0.0)
    Tensor(0.)
    """
    return _sinh(as_float(x))


@operation
def cosh(x: TensorLike) -> Tensor:
    """Return `(exp(x) + exp(-x)) / 2`, elementwise.

    >>> ops.cosh(0.0)
    Tensor(1.)
    """
    return _cosh(as_float(x))


@operation
def arcsin(x: TensorLike) -> Tensor:
    """Return the angle from `-pi / 2` to `pi / 2` whose sine is `x`, elementwise.

    >>> ops.arcsin(1.0)
    Tensor(1.570796)
    """
    return _arcsin(as_float(x))


@operation
def arccos(x: TensorLike) -> Tensor:
    """Return the angle from 0 to `pi` whose cosine is `x`, elementwise.

    >>> ops.arccos(-1.0)
    Tensor(3.141593)
    """
    return _arccos(as_float(x))


@operation
def arctan(x: TensorLike) -> Tensor:
    """Return the angle from `-pi / 2` to `pi / 2` whose tangent is `x`, elementwise.

    >>> ops.arctan(1.0)
    Tensor(0.785398)
    """
    return _arctan(as_float(x))


@operation
def arcsinh(x: TensorLike) -> Tensor:
    """Return the inverse of `sinh`, `log(x + sqrt(x * x + 1))`, elementwise.

    >>> ops.arcsinh(0.75)
    Tensor(0.693147)
    """
    return _arcsinh(as_float(x))


@operation
def arccosh(x: TensorLike) -> Tensor:
    """Return the inverse of `cosh`, `log(x + sqrt(x * x - 1))`, elementwise.

    >>> ops.arccosh(1.25)
    Tensor(0.693147)
    """
    return _arccosh(as_float(x))


@operation
def arctanh(x: TensorLike) -> Tensor:
    """Return the inverse of `tanh`, `log((1 + x) / (1 - x)) / 2`, elementwise.

    >>> ops.arctanh(0.6)
    Tensor(0.693147)
    """
    return _arctanh(as_float(x))


@operation
def arctan2(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the angle, from `-pi` to `pi`, of the point with height `x1` and width `x2`.

    >>> ops.arctan2(0.0, -1.0)
    Tensor(3.141593)
    """
    return _arctan2(*promote_floats(x1, x2))


@operation
def hypot(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `sqrt(x1 ** 2 + x2 ** 2)` elementwise, without overflow. Its slope at the origin is 0.

    >>> ops.hypot(3.0, 4.0)
    Tensor(5.)
    """
    return _hypot(*promote_floats(x1, x2))


@operation
def deg2rad(x: TensorLike) -> Tensor:
    """Convert degrees to radians.

    >>> ops.deg2rad(180.0)
    Tensor(3.141593)
    """
    return as_float(x) * (math.pi / 180)


@operation
def rad2deg(x: TensorLike) -> Tensor:
    """Convert radians to degrees.

    >>> ops.rad2deg(np.pi)
    Tensor(180.)
    """
    return as_float(x) * (180 / math.pi)


@operation
def sinc(x: TensorLike) -> Tensor:
    """Return `sin(pi * x) / (pi * x)` elementwise, and 1 at 0.

    >>> ops.sinc(0.0)
    Tensor(1.)
    """
    x = as_float(x) * math.pi
    near = abs(x) < 0.5  # here the quotient's derivatives cancel, and those of its series don't
    small, large = where(near, x, 0), where(near, 1, x)
    series = 1 - small * small / (20 * 21)
    for n in range(18, 0, -2):
        series = 1 - series * small * small / (n * (n + 1))
    return where(near, series, sin(large) / large)
