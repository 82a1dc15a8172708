"""Turning anything into a tensor, and tensors into one dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from deepkit.core import nest
from deepkit.core.devices import placed
from deepkit.core.dtypes import (
    FLOAT,
    INT,
    STRING,
    DType,
    DTypeLike,
    as_dtype,
    common_dtype,
    is_float,
    is_half,
    name_of_dtype,
    with_scalar,
)
from deepkit.core.errors import refuse_unbuilt
from deepkit.core.operand import Operand
from deepkit.core.primitive import BY_NAME, Elementwise, Linear, Sample
from deepkit.core.tensor import Readable, Tensor, TensorLike, to_array, wrap
from deepkit.symbolic import operation

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_SCALARS = (int, float, np.number, np.bool_)

_cast: Linear = Linear(
    "cast",
    forward=lambda xp, x, dtype: x.astype(dtype),
    shape=lambda x, dtype: x.shape,
    dtype=lambda x, dtype: dtype,
    transposes=[lambda dy, x, dtype: _cast(dy, dtype=x.dtype)],
    batch=lambda x, dtype: _cast(x, dtype=dtype),
    keeps_halves=True,
    samples=[
        *(Sample((2, 3), dtype=np.dtype(name)) for name in ("float64", "int32", "bool")),
        Sample(np.array([0, 7, 255], "uint8"), dtype=FLOAT),
        Sample(np.array([True, False]), dtype=FLOAT),
        Sample(np.array([-3, 300], "int32"), dtype=np.dtype("int64")),
    ],
)

# The identity, but without a slope. Only its value is tested: finite differences would disagree.
_stop_gradient = Elementwise(
    "stop_gradient", lambda xp, x: x, keeps_halves=True, samples=[Sample(np.arange(3))]
)


def as_tensor(x: TensorLike, dtype: DType | None = None) -> Tensor:
    """Return `x` as a tensor. Every op begins with this."""
    if type(x) is not Tensor:
        if isinstance(x, Operand):
            x = x._read()
        elif isinstance(x, (list, tuple)) and any(isinstance(e, Operand) for e in nest.leaves(x)):
            rows = [row.reshape(1, *row.shape) for row in promote(*x)]
            x = BY_NAME["concatenate"](*rows, axis=0)  # its family is built on this module
        else:
            return wrap(placed(to_array(x, dtype)))
    if dtype is None or x.dtype == dtype:
        return x
    if STRING in (x.dtype, dtype):
        raise TypeError(
            f"Expected {name_of_dtype(dtype)} data, but got {name_of_dtype(x.dtype)}. Text needs "
            "`Input(shape, dtype='string')`, and then a layer such as TextVectorization or "
            "StringLookup that turns it into numbers."
        )
    return _cast(x, dtype=dtype)


def as_float(x: TensorLike) -> Tensor:
    """Return `x` as a tensor of floats: float32, unless it has a float dtype already."""
    x = as_tensor(x)
    return x if is_float(x.dtype) else as_tensor(x, FLOAT)


def promote(*operands: TensorLike) -> list[Tensor]:
    """Return the operands as tensors of one dtype. Bare numbers adapt to the tensors."""
    if len(operands) == 2:  # the usual cases, quickly
        a, b = operands
        if type(a) is Tensor:
            if type(b) is Tensor and a.dtype is b.dtype:
                return [a, b]
            if type(b) in (int, float) and a.dtype is FLOAT:
                return [a, wrap(np.float32(b))]
        elif type(b) is Tensor and type(a) in (int, float) and b.dtype is FLOAT:
            return [wrap(np.float32(a)), b]
    tensors = [x if isinstance(x, _SCALARS) else as_tensor(x) for x in operands]
    dtypes = {x.dtype for x in tensors if type(x) is Tensor}
    dtypes = dtypes or {to_array(x).dtype for x in operands}
    dtype = dtypes.pop() if len(dtypes) == 1 else functools.reduce(common_dtype, dtypes)
    if not is_float(dtype):
        dtype = functools.reduce(with_scalar, [x for x in tensors if type(x) is not Tensor], dtype)
    return [as_tensor(x, dtype) if type(x) is Tensor else wrap(dtype.type(x)) for x in tensors]


def promote_numbers(*operands: TensorLike) -> list[Tensor]:
    """Like `promote`, for arithmetic that booleans lack: they count as int32."""
    tensors = promote(*operands)
    return [as_tensor(x, INT) for x in tensors] if tensors[0].dtype.kind == "b" else tensors


def promote_floats(*operands: TensorLike) -> list[Tensor]:
    """Return the operands as tensors of one float dtype."""
    tensors = promote(*operands)
    return tensors if is_float(tensors[0].dtype) else [as_float(x) for x in tensors]


def full_precision(formula: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compute a formula of halves in float32 as a whole, so that no sum or square overflows."""

    @functools.wraps(formula)
    def rounded_once(*args: Any, **kwargs: Any) -> Any:
        if not any(map(_holds_halves, (*args, *kwargs.values()))):
            return formula(*args, **kwargs)
        given = [as_tensor(x).dtype for x in (*args, *kwargs.values()) if _holds_floats(x)]
        dtype = functools.reduce(common_dtype, given)
        results = formula(*map(_wide, args), **{name: _wide(x) for name, x in kwargs.items()})
        return nest.map_leaves(lambda y: as_tensor(y, dtype), results)

    return rounded_once


def _wide(x: Any) -> Any:
    if not _holds_halves(x):
        return x
    wide = as_tensor(x, FLOAT)
    if hasattr(x, "_logits"):
        activation, axes, logits = x._logits
        wide._logits = activation, axes, as_tensor(logits, FLOAT)
    return wide


def _holds_floats(x: Any) -> bool:
    return isinstance(x, (Operand, np.ndarray)) and is_float(x.dtype)


def _holds_halves(x: Any) -> bool:
    return isinstance(x, (Operand, np.ndarray)) and is_half(x.dtype)


@operation
def convert_to_tensor(
    x: TensorLike, dtype: DTypeLike = None, sparse: bool | None = None, ragged: bool | None = None
) -> Tensor:
    """Return `x` as a tensor of the same shape. Python floats become float32, and ints int32.

    >>> ops.convert_to_tensor([1, 2], "float32")
    Tensor([1., 2.])
    """
    refuse_unbuilt("sparse or ragged tensors", sparse=sparse, ragged=ragged)
    return as_tensor(x, None if dtype is None else as_dtype(dtype))


def convert_to_numpy(x: TensorLike) -> np.ndarray:
    """Return the numbers in `x` as a NumPy array of the same shape.

    >>> ops.convert_to_numpy(ops.ones(2))
    array([1., 1.], dtype=float32)
    """
    return np.asarray(x.numpy() if isinstance(x, Readable) else x)


def is_tensor(x: object) -> bool:
    """Say whether `x` is a tensor.

    >>> ops.is_tensor(ops.ones(2)), ops.is_tensor([1.0])
    (True, False)
    """
    return isinstance(x, Tensor)


@operation
def cast(x: TensorLike, dtype: DTypeLike) -> Tensor:
    """Convert each element to `dtype`. Floats become integers by rounding toward zero.

    >>> ops.cast([1.7, -1.7], "int32")
    Tensor([ 1, -1])
    """
    return as_tensor(x, as_dtype(dtype))


@operation
def stop_gradient(variable: TensorLike) -> Tensor:
    """Return the same values, as a constant to every derivative.

    >>> deepkit.grad(lambda x: x * ops.stop_gradient(x))(3.0)
    Tensor(3.)
    """
    return _stop_gradient(as_tensor(variable))
