"""What each elementwise primitive does to vectors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from deepkit.compiler.cpu import functions, machine
from deepkit.compiler.cpu.code import Cell
from deepkit.compiler.cpu.vector import Vector
from deepkit.core.dtypes import FLOAT, DType, is_float
from deepkit.random.generator import SCRAMBLE_ROUNDS

Rule = Callable[..., Vector]


def is_nan(x: Vector) -> Vector:
    return x.differs(x)


def maximum(a: Vector, b: Vector) -> Vector:
    larger = (a > b).choose(a, b)  # this is b if either is NaN
    return is_nan(a).choose(a, larger) if is_float(a.dtype) else larger


def minimum(a: Vector, b: Vector) -> Vector:
    smaller = (a < b).choose(a, b)
    return is_nan(a).choose(a, smaller) if is_float(a.dtype) else smaller


def _absolute(x: Vector) -> Vector:
    return x.intrinsic("fabs") if is_float(x.dtype) else (x < 0).choose(-x, x)


def _sign(x: Vector) -> Vector:
    return (x > 0).choose(x.like(1), (x < 0).choose(x.like(-1), x))


def _floor_divide(a: Vector, b: Vector) -> Vector:
    """NumPy's integer division. The processor would trap on 0, and on the lowest number by -1."""
    if a.dtype.kind == "u":
        return b.equals(0).choose(b, a / b.equals(0).choose(b.like(1), b))
    special = b.equals(0) | b.equals(-1)
    divisor = special.choose(b.like(1), b)
    rounded_up = (a % divisor).differs(0) & ((a ^ divisor) < 0)
    return special.choose(a * b, a / divisor - rounded_up.astype(a.dtype))


def _scramble(x: Vector) -> Vector:
    for shift, multiplier in SCRAMBLE_ROUNDS:
        x = (x ^ (x >> shift)) * multiplier
    return x


def _through_c(name: str, *operands: Vector) -> Vector:
    """Call the C library once for each lane."""
    code, lanes = operands[0].code, max(x.lanes for x in operands)
    if lanes == 1:
        return code.compute(code.declare(name, operands[0].type, operands), operands[0].dtype)
    result = Cell(code.constant(0, operands[0].dtype, lanes))
    with code.loop(0, lanes) as counter:
        lane = code.word(counter)
        scalars = [
            x if x.lanes == 1 else code.compute(f"extractelement {x}, {lane}", x.dtype)
            for x in operands
        ]
        result.set(result.get().with_lane(lane, _through_c(name, *scalars)))
    return result.get()


def _wave(c_name: str, x: Vector) -> Vector:
    """A sine or cosine in float32. The C library takes the rare huge angles."""
    result = Cell(functions.sine(x, quarter_turns=c_name == "cosf"))
    with x.code.when((~(x.intrinsic("fabs") < functions.SMALL_ANGLE)).any()):
        result.set(_through_c(c_name, x))
    return result.get()


def _sigmoid(x: Vector) -> Vector:
    return x.like(1) / (_apply("exp", -x) + 1)


def _softplus(x: Vector) -> Vector:
    return _apply("relu", x) + _apply("log1p", _apply("exp", -_absolute(x)))


# For each primitive, the kinds of dtype that it has a rule for, and the rule.
_RULES: dict[str, tuple[str, Rule]] = {
    "add": ("fiu", operator.add),
    "subtract": ("fiu", operator.sub),
    "multiply": ("fiu", operator.mul),
    "divide": ("f", operator.truediv),
    "floor_divide": ("iu", _floor_divide),
    "mod": ("iu", lambda a, b: b.equals(0).choose(b, a - _floor_divide(a, b) * b)),
    "negative": ("fiu", operator.neg),
    "square": ("fiu", lambda x: x * x),
    "sqrt": ("f", lambda x: x.intrinsic("sqrt")),
    "floor": ("f", lambda x: x.intrinsic("floor")),
    "rint": ("f", lambda x: x.intrinsic("rint")),
    "abs": ("fiu", _absolute),
    "sign": ("fiu", _sign),
    "maximum": ("fiub", maximum),
    "minimum": ("fiub", minimum),
    "relu": ("fiu", lambda x: (x < 0).choose(x.like(0), x)),
    "sigmoid": ("f", _sigmoid),
    "softplus": ("f", _softplus),
    "equal": ("fiub", Vector.equals),
    "not_equal": ("fiub", Vector.differs),
    "less": ("fiub", operator.lt),
    "less_equal": ("fiub", operator.le),
    "greater": ("fiub", operator.gt),
    "greater_equal": ("fiub", operator.ge),
    "bitwise_and": ("iub", operator.and_),
    "bitwise_or": ("iub", operator.or_),
    "bitwise_xor": ("iub", operator.xor),
    "invert": ("iub", operator.invert),
    "where": ("b", Vector.choose),
    "scramble": ("u", _scramble),
}

_FLOAT32_RULES: dict[str, Rule] = {
    name: getattr(functions, name) for name in ("exp", "expm1", "log", "log1p", "tanh", "erf")
}

# The C library computes these where nothing above does.
_ANGLES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")
_C_NAMES = {name: name for name in (*_FLOAT32_RULES, *_ANGLES, "log2", "log10", "erfc", "cbrt")}
_C_NAMES |= {f"arc{name}": f"a{name}" for name in _ANGLES}
_C_NAMES |= {"power": "pow", "arctan2": "atan2", "hypot": "hypot"}


def rule_for(name: str, dtype: DType) -> Rule | None:
    """Return the rule for a primitive whose first operand has `dtype`, if there is one."""
    if name in _RULES:
        kinds, rule = _RULES[name]
        needs_c = name in ("sigmoid", "softplus") and not all(
            rule_for(each, dtype) for each in ("exp", "log1p")
        )
        return rule if dtype.kind in kinds and not needs_c else None
    if dtype == FLOAT and name in _FLOAT32_RULES:
        return _FLOAT32_RULES[name]
    if is_float(dtype) and name in _C_NAMES:
        c_name = _C_NAMES[name] + ("f" if dtype == FLOAT else "")
        rule = _wave if c_name in ("sinf", "cosf") else _through_c
        return functools.partial(rule, c_name) if machine.has_c_function(c_name) else None
    return None


def _apply(name: str, x: Vector) -> Vector:
    rule = rule_for(name, x.dtype)
    assert rule is not None
    return rule(x)
