"""Comparisons, logic and choice. Operands broadcast against each other as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from deepkit.core.aliases import Array
from deepkit.core.dtypes import BOOL, STRING, DTypeLike, counting_dtype
from deepkit.core.primitive import Elementwise, Sample
from deepkit.core.tensor import Tensor, TensorLike, bytes_of
from deepkit.core.tracer import trial_size
from deepkit.ops.conversion import as_float, as_tensor, promote, promote_numbers
from deepkit.ops.elementwise.samples import TWO, TWO_INTEGERS, TWO_MASKS
from deepkit.symbolic import operation


def _stepwise(name: str, samples: list[Sample], dtype: DTypeLike = None) -> Elementwise:
    """Make a primitive of NumPy's function `name`, which has no slope."""
    return Elementwise(
        name,
        lambda xp, *operands: getattr(xp, name)(*operands),
        dtype=lambda *operands: dtype,
        samples=samples,
    )


def _equality(name: str) -> Elementwise:
    """Like `_stepwise`, but a text equals its bytes."""

    def forward(xp: ModuleType, a: Array, b: Array) -> Array:
        return (
            getattr(np, name)(bytes_of(a), bytes_of(b))
            if a.dtype == STRING
            else getattr(xp, name)(a, b)
        )

    return Elementwise(name, forward, dtype=lambda a, b: BOOL, samples=TWO + TWO_INTEGERS)


_equal, _not_equal = _equality("equal"), _equality("not_equal")
_less = _stepwise("less", TWO + TWO_INTEGERS, BOOL)
_less_equal = _stepwise("less_equal", TWO + TWO_INTEGERS, BOOL)
_greater = _stepwise("greater", TWO + TWO_INTEGERS, BOOL)
_greater_equal = _stepwise("greater_equal", TWO + TWO_INTEGERS, BOOL)
_bitwise_and = _stepwise("bitwise_and", TWO_INTEGERS + TWO_MASKS)
_bitwise_or = _stepwise("bitwise_or", TWO_INTEGERS + TWO_MASKS)
_bitwise_xor = _stepwise("bitwise_xor", TWO_INTEGERS + TWO_MASKS)
_SHIFTS = [Sample(np.array([[-3], [5]], "int32"), np.array([0, 2, 31, 40], "int32"))]
_left_shift = _stepwise("left_shift", _SHIFTS)
_right_shift = _stepwise("right_shift", _SHIFTS)
_invert = _stepwise("invert", [Sample(np.array([True, False])), Sample(np.array([5, -1]))])

_where = Elementwise(
    "where",
    # CuPy's gives float32 for bfloat16.
    lambda xp, condition, a, b: xp.where(condition, a, b).astype(a.dtype, copy=False),
    None,
    lambda t, y, condition, a, b: where(condition, t, 0),
    lambda t, y, condition, a, b: where(condition, 0, t),
    dtype=lambda condition, a, b: a.dtype,
    keeps_halves=True,
    samples=[Sample(np.arange(11) % 3 == 0, (2, 11), (2, 1))],
)


@operation
def where(condition: TensorLike, x1: TensorLike = None, x2: TensorLike = None) -> Tensor:
    """Choose `x1` where `condition` holds and `x2` elsewhere, elementwise.

    Without the two it is `nonzero(condition)`.

    >>> ops.where([True, False], 1.0, [5.0, 6.0])
    Tensor([1., 6.])
    """
    if x1 is None or x2 is None:
        if x1 is not x2:
            raise ValueError("`where` takes both `x1` and `x2`, or neither.")
        return nonzero(condition)  # type: ignore[return-value]
    return _where(as_tensor(condition, BOOL), *promote(x1, x2))


@operation
def equal(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 == x2`, elementwise.

    >>> ops.equal([1, 2, 3], 2)
    Tensor([False,  True, False])
    """
    return _equal(*promote(x1, x2))


@operation
def not_equal(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 != x2`, elementwise.

    >>> ops.not_equal([1, 2, 3], 2)
    Tensor([ True, False,  True])
    """
    return _not_equal(*promote(x1, x2))


@operation
def less(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 < x2`, elementwise.

    >>> ops.less([1, 2, 3], 2)
    Tensor([ True, False, False])
    """
    return _less(*promote(x1, x2))


@operation
def less_equal(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 <= x2`, elementwise.

    >>> ops.less_equal([1, 2, 3], 2)
    Tensor([ True,  True, False])
    """
    return _less_equal(*promote(x1, x2))


@operation
def greater(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 > x2`, elementwise.

    >>> ops.greater([1, 2, 3], 2)
    Tensor([False, False,  True])
    """
    return _greater(*promote(x1, x2))


@operation
def greater_equal(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Return `x1 >= x2`, elementwise.

    >>> ops.greater_equal([1, 2, 3], 2)
    Tensor([False,  True,  True])
    """
    return _greater_equal(*promote(x1, x2))


@operation
def bitwise_and(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x & y`, elementwise, for integers or booleans.

    >>> ops.bitwise_and(0b1100, 0b1010)
    Tensor(8)
    """
    return _bitwise_and(*promote(x, y))


@operation
def logical_and(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Say, elementwise, whether both are true. Any number but 0 is true.

    >>> ops.logical_and([1, 0], 1)
    Tensor([ True, False])
    """
    return _bitwise_and(as_tensor(x1, BOOL), as_tensor(x2, BOOL))


@operation
def bitwise_or(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x | y`, elementwise, for integers or booleans.

    >>> ops.bitwise_or(0b1100, 0b1010)
    Tensor(14)
    """
    return _bitwise_or(*promote(x, y))


@operation
def logical_or(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Say, elementwise, whether at least one is true. Any number but 0 is true.

    >>> ops.logical_or([1, 0], 1)
    Tensor([ True,  True])
    """
    return _bitwise_or(as_tensor(x1, BOOL), as_tensor(x2, BOOL))


@operation
def bitwise_xor(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x ^ y`, elementwise, for integers or booleans.

    >>> ops.bitwise_xor(0b1100, 0b1010)
    Tensor(6)
    """
    return _bitwise_xor(*promote(x, y))


@operation
def logical_xor(x1: TensorLike, x2: TensorLike) -> Tensor:
    """Say, elementwise, whether exactly one is true. Any number but 0 is true.

    >>> ops.logical_xor([1, 0], 1)
    Tensor([False,  True])
    """
    return _bitwise_xor(as_tensor(x1, BOOL), as_tensor(x2, BOOL))


@operation
def bitwise_not(x: TensorLike) -> Tensor:
    """Return `~x`, elementwise, for integers or booleans.

    >>> ops.bitwise_not(0)
    Tensor(-1)
    """
    return _invert(as_tensor(x))


@operation
def logical_not(x: TensorLike) -> Tensor:
    """Say, elementwise, whether `x` is false or 0.

    >>> ops.logical_not([1, 0])
    Tensor([False,  True])
    """
    return _invert(as_tensor(x, BOOL))


@operation
def isnan(x: TensorLike) -> Tensor:
    """Say, elementwise, whether `x` is NaN.

    >>> ops.isnan([1.0, np.nan])
    Tensor([False,  True])
    """
    x = as_tensor(x)
    return _not_equal(x, x)


@operation
def isfinite(x: TensorLike) -> Tensor:
    """Say, elementwise, whether `x` is neither infinite nor NaN.

    >>> ops.isfinite([1.0, np.inf])
    Tensor([ True, False])
    """
    return abs(as_float(x)) < np.inf


@operation
def left_shift(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x << y`, elementwise, for integers.

    >>> ops.left_shift(1, 3)
    Tensor(8)
    """
    return _left_shift(*promote_numbers(x, y))


@operation
def right_shift(x: TensorLike, y: TensorLike) -> Tensor:
    """Return `x >> y`, elementwise, for integers.

    >>> ops.right_shift(8, 3)
    Tensor(1)
    """
    return _right_shift(*promote_numbers(x, y))


@operation
def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """Choose, elementwise, by the first condition that holds; `default` if none does.

    >>> ops.select([[True, False, False], [True, True, False]], [1, 2])
    Tensor([1, 2, 0])
    """
    if len(condlist) != len(choicelist):
        raise ValueError(f"`select` got {len(condlist)} conditions for {len(choicelist)} choices.")
    result, *choices = promote(default, *choicelist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@operation
def nonzero(x: TensorLike) -> tuple[Tensor, ...]:
    """Return the indices of the elements that aren't 0, one vector for each axis.

    Their number depends on the values, so this can't be compiled.

    >>> ops.nonzero([3, 0, 5])
    (Tensor([0, 2]),)
    """
    x = as_tensor(x)
    dtype = counting_dtype(max(x.shape, default=0))
    places = np.zeros((x.ndim, trial), int) if (trial := trial_size()) else np.nonzero(x.numpy())
    return tuple(as_tensor(indices, dtype) for indices in places)


bitwise_invert, bitwise_left_shift, bitwise_right_shift = bitwise_not, left_shift, right_shift
