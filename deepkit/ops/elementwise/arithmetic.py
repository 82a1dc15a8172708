"""Elementwise arithmetic. Operands broadcast against each other as in NumPy."""

from __future__ import annotations

from types import ModuleType

import numpy as np

from deepkit.core.aliases import Array
from deepkit.core.dtypes import STRING
from deepkit.core.primitive import Elementwise
from deepkit.core.tensor import Tensor, TensorLike, bytes_of
from deepkit.ops.conversion import as_float, as_tensor, promote, promote_floats, promote_numbers
from deepkit.ops.elementwise import exponentials, logic
from deepkit.ops.elementwise.samples import ONE, POSITIVE, TWO, TWO_POSITIVE
from deepkit.symbolic import operation


def _slope_in_base(t: Tensor, y: Tensor, base: Tensor, exponent: Tensor) -> Tensor:
    # The slope of x**0 is 0 even at 0, where the general formula would give 0 * inf.
    lowered = logic.where((exponent == 0) & (base == 0), 1, exponent - 1)
    return t * exponent * base**lowered


def _divided(xp: ModuleType, name: str, a: Array, b: Array) -> Array:
    """CuPy rounds `a / b` before it takes the floor, so its `1 // 0.1` is 10. NumPy's is 9."""
    if xp is np or a.dtype.kind != "f":
        return getattr(xp, name)(a, b)
    rest = xp.fmod(a, b)
    wraps = (rest != 0) & ((rest < 0) != (b < 0))
    if name == "mod":
        return xp.where(wraps, rest + b, xp.copysign(rest, b))
    return xp.where(b == 0, a / b, xp.copysign(xp.rint((a - rest) / b) - wraps, a / b))


def _share(t: Tensor, wins: Tensor, ties: Tensor) -> Tensor:
    """Give the winner of a comparison all of `t`, and each side of a tie one half."""
    return logic.where(wins, t, logic.where(ties, t * 0.5, 0))


def _sum_of(xp: ModuleType, a: Array, b: Array) -> Array:
    try:
        return xp.add(a, b)
    except TypeError:
        if a.dtype != STRING:
            raise
        return np.asarray(bytes_of(a) + bytes_of(b), STRING)  # text and bytes


_add = Elementwise("add", _sum_of, lambda t, y, a, b: t, lambda t, y, a, b: t, samples=TWO)
_subtract = Elementwise(
    "subtract",
    lambda xp, a, b: xp.subtract(a, b),
    lambda t, y, a, b: t,
    lambda t, y, a, b: -t,
    samples=TWO,
)
_multiply = Elementwise(
    "multiply",
    lambda xp, a, b: xp.multiply(a, b),
    lambda t, y, a, b: t * b,
    lambda t, y, a, b: t * a,
    samples=TWO,
)
_divide = Elementwise(
    "divide",
    lambda xp, a, b: xp.divide(a, b),
    lambda t, y, a, b: t / b,
    lambda t, y, a, b: -t * y / b,
    samples=TWO_POSITIVE,
)
_power = Elementwise(
    "power",
    lambda xp, a, b: xp.power(a, b),
    _slope_in_base,
    lambda t, y, a, b: t * y * exponentials.log(logic.where(a == 0, 1, a)),
    samples=TWO_POSITIVE,
)
_floor_divide = Elementwise(
    "floor_divide", lambda xp, a, b: _divided(xp, "floor_divide", a, b), samples=TWO_POSITIVE
)
_mod = Elementwise(
    "mod",
    lambda xp, a, b: _divided(xp, "mod", a, b),
    lambda t, y, a, b: t,
    lambda t, y, a, b: -t * (a // b),
    samples=TWO_POSITIVE,
)
_maximum = Elementwise(
    "maximum",
    lambda xp, a, b: xp.maximum(a, b),
    lambda t, y, a, b: _share(t, a > b, a == b),
    lambda t, y, a, b: _share(t, b > a, a == b),
    samples=TWO,
)
_minimum = Elementwise(
    "minimum",
    lambda xp, a, b: xp.minimum(a, b),
    lambda t, y, a, b: _share(t, a < b, a == b),
    lambda t, y, a, b: _share(t, b < a, a == b),
    samples=TWO,
)
_negative = Elementwise("negative", lambda xp, x: xp.negative(x), lambda t, y, x: -t, samples=ONE)
_sign = Elementwise("sign", lambda xp, x: xp.sign(x), samples=ONE)
_abs = Elementwise("abs", lambda xp, x: xp.abs(x), lambda t, y, x: t * sign(x), samples=ONE)
_square = Elementwise(
    "square", lambda xp, x: xp.square(x), lambda t, y, x: t * (2 * x), samples=ONE
)
_sqrt = Elementwise("sqrt", lambda xp, x: xp.sqrt(x), lambda t, y, x: t / (2 * y), samples=POSITIVE)
_cbrt = Elementwise(
    "cbrt", lambda xp, x: xp.cbrt(x), lambda t, y, x: t / (3 * y * y), samples=POSITIVE
)


@operation
def add(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 + x2`, elementwise.

    >>> ops.add([1.0, 2.0], 10)
    Tensor([11., 12.])
    """
    return _add(*promote(x1, x2))


@operation
def subtract(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 - x2`, elementwise.

    >>> ops.subtract([1.0, 2.0], 1)
    Tensor([0., 1.])
    """
    return _subtract(*promote(x1, x2))


@operation
def multiply(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 * x2`, elementwise.

    >>> ops.multiply([1.0, 2.0], 3)
    Tensor([3., 6.])
    """
    return _multiply(*promote(x1, x2))


@operation
def divide(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 / x2`, elementwise, as floats.

    >>> ops.divide([1, 2], 4)
    Tensor([0.25, 0.5 ])
    """
    return _divide(*promote_floats(x1, x2))


@operation
def divide_no_nan(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 / x2` elementwise, and 0 where `x2` is 0.

    >>> ops.divide_no_nan(1.0, [2.0, 0.0])
    Tensor([0.5, 0. ])
    """
    x1, x2 = promote_floats(x1, x2)
    zero = x2 == 0
    return logic.where(zero, 0, x1 / logic.where(zero, 1, x2))


@operation
def floor_divide(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `floor(x1 / x2)`, elementwise.

    >>> ops.floor_divide([7, -7], 2)
    Tensor([ 3, -4])
    """
    return _floor_divide(*promote_numbers(x1, x2))


@operation
def mod(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 - floor(x1 / x2) * x2`, elementwise: the remainder with the sign of `x2`.

    >>> ops.mod([7, -7], 3)
    Tensor([1, 2])
    """
    return _mod(*promote_numbers(x1, x2))


@operation
def power(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 ** x2`, elementwise.

    >>> ops.power([2.0, 3.0], 3)
    Tensor([ 8., 27.])
    """
    base, exponent = promote_numbers(x1, x2)
    if type(x2) in (int, float) and x2 in (2, 3):  # multiplying is many times faster
        return _square(base) if x2 == 2 else _square(base) * base
    return _power(base, exponent)


@operation
def maximum(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the larger of `x1` and `x2`, elementwise. A tie shares its gradient equally.

    >>> ops.maximum([1.0, 5.0], 3)
    Tensor([3., 5.])
    """
    return _maximum(*promote(x1, x2))


@operation
def minimum(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the smaller of `x1` and `x2`, elementwise. A tie shares its gradient equally.

    >>> ops.minimum([1.0, 5.0], 3)
    Tensor([1., 3.])
    """
    return _minimum(*promote(x1, x2))


@operation
def clip(x: TensorLike, x_min: TensorLike, x_max: TensorLike) -> Tensor:
    """Return `min(max(x, x_min), x_max)`, elementwise. Either bound may be None.

    >>> ops.clip([-2.0, 0.5, 2.0], 0, 1)
    Tensor([0. , 0.5, 1. ])
    """
    x = as_tensor(x)
    if x.dtype.kind in "iu":  # a bound beyond the dtype's own, as 256 for uint8, can't be converted
        x_min = max(x_min, np.iinfo(x.dtype).min) if type(x_min) is int else x_min
        x_max = min(x_max, np.iinfo(x.dtype).max) if type(x_max) is int else x_max
    x = x if x_min is None else maximum(x, x_min)
    return x if x_max is None else minimum(x, x_max)


@operation
def negative(x: TensorLike) -> Tensor:
    """Return `-x`, elementwise.

    >>> ops.negative([1.0, -2.0])
    Tensor([-1.,  2.])
    """
    return _negative(as_tensor(x))


@operation
def sign(x: TensorLike) -> Tensor:
    """Return -1, 0 or 1 for each element.

    >>> ops.sign([-3.0, 0.0, 2.0])
    Tensor([-1.,  0.,  1.])
    """
    return _sign(as_tensor(x))


@operation
def absolute(x: TensorLike) -> Tensor:
    """Return `|x|`, elementwise. Its slope at 0 is 0.

    >>> ops.absolute([-3.0, 2.0])
    Tensor([3., 2.])
    """
    return _abs(as_tensor(x))


@operation
def square(x: TensorLike) -> Tensor:
    """Return `x * x`, elementwise.

    >>> ops.square([-3.0, 2.0])
    Tensor([9., 4.])
    """
    return _square(*promote_numbers(as_tensor(x)))


@operation
def sqrt(x: TensorLike) -> Tensor:
    """Return the square root, elementwise.

    >>> ops.sqrt([4, 9])
    Tensor([2., 3.])
    """
    return _sqrt(as_float(x))


@operation
def rsqrt(x: TensorLike) -> Tensor:
    """Return `1 / sqrt(x)`, elementwise.

    >>> ops.rsqrt(4.0)
    Tensor(0.5)
    """
    return 1 / sqrt(x)


@operation
def cbrt(x: TensorLike) -> Tensor:
    """Return the cube root, elementwise. That of a negative number is negative.

    >>> ops.cbrt([-8, 27])
    Tensor([-2.,  3.])
    """
    return _cbrt(as_float(x))


@operation
def reciprocal(x: TensorLike) -> Tensor:
    """Return `1 / x`, elementwise.

    >>> ops.reciprocal(4)
    Tensor(0.25)
    """
    return divide(1, as_tensor(x))


@operation
def fabs(x: TensorLike) -> Tensor:
    """Return `|x|` elementwise, as floats.

    >>> ops.fabs(-3)
    Tensor(3.)
    """
    return _abs(as_float(x))


@operation
def float_power(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 ** x2` elementwise, as floats.

    >>> ops.float_power(2, -1)
    Tensor(0.5)
    """
    return _power(*promote_floats(x1, x2))


@operation
def fmod(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return the remainder of `x1 / x2` with the sign of `x1`, elementwise.

    >>> ops.fmod([7, -7], 3)
    Tensor([ 1, -1])
    """
    x1, x2 = promote_numbers(x1, x2)
    return _mod(x1, logic.where((x1 < 0) != (x2 < 0), -x2, x2))


@operation
def fmax(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Like `maximum`, but a NaN loses to any number.

    >>> ops.fmax([1.0, np.nan], 0.0)
    Tensor([1., 0.])
    """
    return _maximum(*_without_nan(*promote(x1, x2)))


@operation
def fmin(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Like `minimum`, but a NaN loses to any number.

    >>> ops.fmin([-1.0, np.nan], 0.0)
    Tensor([-1.,  0.])
    """
    return _minimum(*_without_nan(*promote(x1, x2)))


def _without_nan(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return logic.where(logic.isnan(a), b, a), logic.where(logic.isnan(b), a, b)


@operation
def heaviside(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return 0 where `x1` is negative, 1 where it is positive, and `x2` where it is 0.

    >>> ops.heaviside([-2.0, 0.0, 2.0], 0.5)
    Tensor([0. , 0.5, 1. ])
    """
    x1, x2 = promote_floats(x1, x2)
    return logic.where(x1 == 0, x2, (_sign(x1) + 1) / 2)


abs = absolute
true_divide = divide
