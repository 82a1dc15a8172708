"""Python's operators and NumPy's usual methods, for tensors, variables and placeholders."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deepkit.configs.arguments import Axes
from deepkit.core.dtypes import FLOAT, STRING
from deepkit.core.operand import Operand
from deepkit.core.primitive import BY_NAME
from deepkit.core.tensor import Tensor, TensorLike, wrap
from deepkit.ops import conversion, placement, products
from deepkit.ops.arrays import arranging, indexing, shapes, updates
from deepkit.ops.elementwise import arithmetic, logic
from deepkit.ops.reducing import cumulative, reductions

_Op = Callable[..., Tensor]

_REFLECTED: dict[str, _Op] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.divide,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.mod,
    "pow": arithmetic.power,
    "matmul": products.matmul,
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "lshift": logic.left_shift,
    "rshift": logic.right_shift,
}


def _directly(name: str, is_reflected: bool = False) -> _Op:
    """Skip the conversions in the usual cases: most of a small op's time goes into them."""
    primitive, op = BY_NAME[name], getattr(arithmetic, name)

    def method(x: TensorLike, other: object) -> Tensor:
        call = op
        if type(x) is Tensor:
            if type(other) in (int, float) and x.dtype is FLOAT:
                other = wrap(FLOAT.type(other))
            call = primitive if type(other) is Tensor and other.dtype is x.dtype else op
        return call(other, x) if is_reflected else call(x, other)

    return method


def _reflected(op: _Op) -> _Op:
    return lambda right, left: op(left, right)


def _with_numbers_only(op: _Op) -> Callable[[Any, Any], Any]:
    """Leave `x == None`, and `x == "auto"` for numbers, to Python, which answers False."""

    def method(x: Operand, other: object) -> Any:
        is_alien = other is None or (type(other) is str and x.dtype != STRING)
        return NotImplemented if is_alien else op(x, other)

    return method


def _spread(op: _Op) -> _Op:
    """Accept `x.reshape(2, 3)` as well as `x.reshape((2, 3))`."""
    return lambda x, *sizes: op(x, sizes[0] if len(sizes) == 1 else sizes)


def _refuse_assignment(x: Operand, key: Any, value: object) -> None:
    raise TypeError(
        "Tensors can't be changed in place, since a derivative may still need the old values. "
        "Make a new one with `x = x.at[key].set(value)`, or use a Variable's `assign`."
    )


_METHODS: dict[str, Any] = {
    **{f"__{name}__": op for name, op in _REFLECTED.items()},
    **{f"__r{name}__": _reflected(op) for name, op in _REFLECTED.items()},
    **{f"__{name[:3]}__": _directly(name) for name in ("add", "subtract", "multiply")},
    **{f"__r{name[:3]}__": _directly(name, True) for name in ("add", "subtract", "multiply")},
    "__eq__": _with_numbers_only(logic.equal),
    "__ne__": _with_numbers_only(logic.not_equal),
    "__lt__": logic.less,
    "__le__": logic.less_equal,
    "__gt__": logic.greater,
    "__ge__": logic.greater_equal,
    "__neg__": arithmetic.negative,
    "__pos__": conversion.convert_to_tensor,
    "__abs__": arithmetic.absolute,
    "__invert__": logic.bitwise_not,
    "__getitem__": indexing.get_item,
    "__setitem__": _refuse_assignment,
    "at": property(updates.At),
    "T": property(shapes.transpose),
    "flatten": arranging.ravel,
    "ravel": arranging.ravel,
    "to": placement.to,
    "astype": conversion.cast,
    "reshape": _spread(shapes.reshape),
    "squeeze": shapes.squeeze,
    "transpose": lambda x, *axes: _spread(shapes.transpose)(x, *axes) if axes else x.T,
}


def _reduction(op: _Op) -> _Op:
    """Make a method that `np.sum(x)` and its like can call too: they pass `dtype` and `out`."""

    def method(x: Operand, axis: Axes = None, keepdims: bool = False, **numpy: Any) -> Any:
        if any(numpy.values()):
            return getattr(conversion.convert_to_numpy(x), op.__name__)(
                axis=axis, keepdims=keepdims, **numpy
            )
        return op(x, axis, keepdims)

    return method


def install() -> None:
    """Attach the operators and methods. The core can't, since it doesn't know the ops."""
    for name, method in _METHODS.items():
        setattr(Operand, name, method)
    for name in ("sum", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all"):
        setattr(Operand, name, _reduction(getattr(reductions, name)))
    Operand.prod = _reduction(cumulative.prod)  # type: ignore[attr-defined]
