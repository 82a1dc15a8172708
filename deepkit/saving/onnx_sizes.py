"""Free sizes that act as numbers, and note what Python does with them.

Arithmetic on a `Size` builds a formula. A comparison becomes a condition: wherever all conditions
hold, Python takes the same path. A `Size` is no `int` underneath, so that it can't become a plain
number, as in `len(x)` or `np.arange(n)`, without that being noted too.
"""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from deepkit.saving.onnx_formulas import OPERATIONS, OPPOSITES, Formula, Formulas, Number

# What these do with sizes is a check, a short cut with the same result, or geometry that the ONNX
# rules write for every size. All other code is watched, deepkit's as much as the user's.
_PLUMBING = (
    "deepkit.autodiff.",
    "deepkit.core.",
    "deepkit.ops.arrays.indexing",
    "deepkit.ops.arrays.shapes",
    "deepkit.ops.arrays.slicing",
    "deepkit.ops.contractions",
    "deepkit.ops.conversion",
    "deepkit.ops.neural.pooling",
    "deepkit.ops.neural.windows",
    "deepkit.ops.products",
    "deepkit.saving.",
    "deepkit.symbolic",
)
_HAND_OUT_NUMBERS = ("to_array", "pad", "repeat")  # plumbing, but for what they leave to NumPy
_HUGE = 2**62

Site = tuple[CodeType, int]


class Watch:
    """What one run of the model's Python has done with the free sizes."""

    def __init__(self, formulas: Formulas, blind_sites: set[Site] | None = None) -> None:
        self.formulas, self.is_open = formulas, True
        self.conditions: dict[Formula, None] = {}
        self.used: dict[Formula, Number] = {}  # the numbers that may have reached an op
        self.lost: set[int] = set()  # the free sizes that were followed only part of the way
        self.landmarks: set[int] = set()  # numbers that the code might compare those with
        # Where a size is compared with a plain number that is itself a size. The first run finds
        # these, since its sizes are too odd to be equal to a constant.
        self.is_first, self.blind_sites = blind_sites is None, blind_sites or set()

    def compare(self, kind: str, size: Size, other: Size | Number, outcome: bool) -> None:
        frame = _caller()
        if _is_plumbing(frame) and not _squeezes_every_axis(frame):
            return
        site = frame.f_code, frame.f_lasti
        is_plain = type(other) is not Size
        if self.is_first and is_plain and other > 2 and other in self.used.values():
            self.blind_sites.add(site)
        if is_plain and site in self.blind_sites:
            self.lose(size.formula.sizes, frame)
        else:
            self.require(kind if outcome else OPPOSITES[kind], size, other)

    def require(self, kind: str, a: Size | Number, b: Size | Number) -> None:
        condition = self.formulas(kind, _formula(a), _formula(b))
        if condition.sizes and condition.operands[0] is not condition.operands[1]:
            self.conditions[condition] = None

    def use(self, number: Size | Number) -> None:
        if type(number) is Size:
            self.used[number.formula] = number.value

    def release(self, size: Size, is_hashed: bool) -> None:
        """See a size become a plain number."""
        self.use(size)
        frame = _caller()
        if _only_makes_a_shape(frame, is_hashed):
            return
        if not _is_plumbing(frame) or frame.f_code.co_name in _HAND_OUT_NUMBERS:
            self.lose(size.formula.sizes, frame)

    def lose(self, sizes: frozenset[int], frame: FrameType | None = None) -> None:
        self.lost |= sizes
        while frame is not None and frame.f_code.co_qualname != "Subject.run":
            if not _module(frame).startswith(("deepkit.", "numpy.")):
                self.landmarks |= _numbers_near(frame)
            frame = frame.f_back

    def apply(self, kind: str, *operands: Size | Number) -> Any:
        """Return one of `OPERATIONS` on numbers, as a `Size` if any of them is one."""
        value = OPERATIONS[kind](*map(plain, operands))
        value = value.item() if isinstance(value, np.generic) else value
        if not self.is_open or Size not in map(type, operands):
            return value
        formula = self.formulas(kind, *map(_formula, operands))
        if formula.is_whole and abs(value) < _HUGE:
            return Size(self, formula, value)
        if type(value) is float and math.isfinite(value):
            return Size(self, formula, value)
        self.lose(formula.sizes, _caller())
        return value


def _operand(other: object) -> Any:
    """Return what a size can be combined with in a formula, or None."""
    if type(other) is Size:
        return other if other.watch.is_open else other.value
    if isinstance(other, (int, np.integer)):
        return int(other) if abs(int(other)) < _HUGE else float(other)
    return float(other) if isinstance(other, float) else None


def _arithmetic(kind: str, is_reflected: bool = False) -> Callable[[Size, object], Any]:
    def method(self: Size, other: object) -> Any:
        if (operand := _operand(other)) is None:
            return NotImplemented
        if kind == "**" and not is_reflected and type(operand) is int and 0 <= operand <= 8:
            return math.prod([self] * operand)
        return self.watch.apply(kind, *((operand, self) if is_reflected else (self, operand)))

    return method


def _comparison(kind: str) -> Callable[[Size, object], Any]:
    def method(self: Size, other: object) -> Any:
        if (operand := _operand(other)) is None:
            return NotImplemented
        outcome = OPERATIONS[kind](self.value, plain(operand))
        if self.watch.is_open:
            self.watch.compare(kind, self, operand, outcome)
        return outcome

    return method


def _conversion(convert: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Size, *args: Any, **kwargs: Any) -> Any:
        if self.watch.is_open:
            self.watch.release(self, is_hashed=convert is hash)
        return convert(self.value, *args, **kwargs)

    return method


class Size:
    """A number that depends on free sizes. Once its watch is closed, it is only its value."""

    __slots__ = ("formula", "value", "watch")

    def __init__(self, watch: Watch, formula: Formula, value: Number) -> None:
        self.watch, self.formula, self.value = watch, formula, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance(n, int)` holds
        return type(self.value)

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", True)
    __truediv__, __rtruediv__ = _arithmetic("/"), _arithmetic("/", True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", True)
    __pow__, __rpow__ = _arithmetic("**"), _arithmetic("**", True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = map(_comparison, ("==", "!="))
    __index__, __int__, __float__ = map(_conversion, (operator.index, int, float))
    __hash__, __repr__, __format__ = map(_conversion, (hash, repr, format))
    __round__, __trunc__ = _conversion(round), _conversion(math.trunc)
    __array__ = _conversion(np.array)
    __reduce_ex__ = _conversion(lambda value, protocol: (type(value), (value,)))

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return self.watch.apply("max", self, -self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __floor__(self) -> Any:
        return self if self.formula.is_whole else self.watch.apply("floor", self)

    def __ceil__(self) -> Any:
        return -math.floor(-self)


def plain(number: Any) -> Any:
    """Return the value of a `Size` unnoticed, and anything else as it is."""
    return number.value if type(number) is Size else number


def _formula(number: Any) -> Formula | Number:
    return number.formula if type(number) is Size else number


def _caller() -> FrameType:
    """Return the frame that does something with a size, rather than this file's or NumPy's."""
    frame = sys._getframe(1)
    while frame.f_back and _module(frame).startswith((__name__, "numpy.")):
        frame = frame.f_back
    return frame


def _module(frame: FrameType) -> str:
    return frame.f_globals.get("__name__", "")


def _is_plumbing(frame: FrameType) -> bool:
    return _module(frame).startswith(_PLUMBING)


def _only_makes_a_shape(frame: FrameType, is_hashed: bool) -> bool:
    """deepkit's layers take `len(x)`, `ops.arange(n)` and sets of shapes, but never to branch."""
    names, is_range = set(frame.f_code.co_names), False
    while (
        frame.f_back
        and _module(frame).endswith(".creation")
        and (frame.f_code.co_qualname.partition(".")[0] == "arange")
    ):
        frame, is_range = frame.f_back, True
    is_len = "len" in names and names.isdisjoint(["np", "range", "int", "float"])
    return _module(frame).startswith("deepkit.layers.") and (is_len or is_range or is_hashed)


def _squeezes_every_axis(frame: FrameType) -> bool:
    """`squeeze` without an axis is the one piece of plumbing that a size of 1 sends elsewhere."""
    if frame.f_code.co_name == "<listcomp>" and frame.f_back:
        frame = frame.f_back
    return frame.f_code.co_name == "squeeze" and frame.f_locals["axis"] is None


def _numbers_near(frame: FrameType) -> set[int]:
    """Return the numbers in a function's text, its variables and its object's attributes."""
    code, own = frame.f_code, getattr(frame.f_locals.get("self"), "__dict__", {})
    near: list[Any] = [*code.co_consts, *map(frame.f_globals.get, code.co_names), *own.values()]
    near += frame.f_locals.values()
    near += [each for group in near if type(group) in (tuple, frozenset) for each in group]
    return {int(each) for each in near if type(each) in (int, float) and 1 < each < _HUGE}
