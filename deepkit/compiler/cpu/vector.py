"""Registers of one or more lanes, with operators that write the instructions for them."""

from __future__ import annotations

import functools
import struct
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.core.dtypes import BOOL, FLOAT, DType, is_half

if TYPE_CHECKING:
    from deepkit.compiler.cpu.code import Code

# The instruction for floats, for signed integers, and for unsigned ones and booleans.
_INSTRUCTIONS = {
    "+": ("fadd", "add", "add"),
    "-": ("fsub", "sub", "sub"),
    "*": ("fmul", "mul", "mul"),
    "/": ("fdiv", "sdiv", "udiv"),
    "%": ("frem", "srem", "urem"),
    "&": (None, "and", "and"),
    "|": (None, "or", "or"),
    "^": (None, "xor", "xor"),
    "<<": (None, "shl", "shl"),
    ">>": (None, "ashr", "lshr"),
    "<": ("fcmp olt", "icmp slt", "icmp ult"),
    "<=": ("fcmp ole", "icmp sle", "icmp ule"),
    ">": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    ">=": ("fcmp oge", "icmp sge", "icmp uge"),
    "==": ("fcmp oeq", "icmp eq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne", "icmp ne"),
}
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}
_BITS = np.dtype("uint32")


@functools.cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    """Return LLVM's name for a type. Halves are only moved and converted, so they are bits."""
    bits = 1 if dtype.kind == "b" else dtype.itemsize * 8
    element = {"f32": "float", "f64": "double"}.get(f"{dtype.kind}{bits}", f"i{bits}")
    return element if lanes == 1 else f"<{lanes} x {element}>"


def literal(number: Any, dtype: DType) -> str:
    """Return LLVM's spelling of a number. Floats are written as the bits of a double."""
    if is_half(dtype):
        return str(np.array(number, dtype).view("int16"))
    if dtype.kind == "f":
        return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    return str(int(number))


def _operator(symbol: str) -> Any:
    def method(self: Vector, other: Vector | float) -> Vector:
        a, b = self.matched(other)
        instruction = _INSTRUCTIONS[symbol][_COLUMN[a.dtype.kind]] or ""
        dtype = BOOL if "cmp" in instruction else a.dtype
        return a.code.compute(f"{instruction} {a}, {b.name}", dtype, a.lanes)

    return method


@dataclass(frozen=True, slots=True, eq=False)
class Vector:
    """A register or a constant. With one lane it is a scalar; LLVM splits widths that don't fit."""

    code: Code
    name: str
    dtype: DType
    lanes: int = 1

    __add__, __sub__, __mul__ = _operator("+"), _operator("-"), _operator("*")
    __truediv__, __mod__ = _operator("/"), _operator("%")  # for integers these round toward zero
    __and__, __or__, __xor__ = _operator("&"), _operator("|"), _operator("^")
    __lshift__, __rshift__ = _operator("<<"), _operator(">>")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    equals, differs = _operator("=="), _operator("!=")

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def like(self, number: float) -> Vector:
        """Return a constant of this vector's type."""
        return self.code.constant(number, self.dtype, self.lanes)

    def matched(self, other: Vector | float) -> tuple[Vector, Vector]:
        """Return both with the same number of lanes."""
        if not isinstance(other, Vector):
            return self, self.like(other)
        lanes = max(self.lanes, other.lanes)
        return self.spread(lanes), other.spread(lanes)

    def __neg__(self) -> Vector:
        if self.dtype.kind != "f":
            return self.like(0) - self
        return self.code.compute(f"fneg {self}", self.dtype, self.lanes)

    def __invert__(self) -> Vector:
        return self ^ (1 if self.dtype.kind == "b" else -1)

    def any(self) -> Vector:
        """Say whether this mask is set in any lane."""
        if self.lanes == 1:
            return self
        call = self.code.declare(f"llvm.vector.reduce.or.v{self.lanes}i1", "i1", [self])
        return self.code.compute(call, self.dtype)

    def choose(self, yes: Vector, no: Vector | float) -> Vector:
        """Take `yes` in the lanes where this mask is set, and `no` in the others."""
        yes, no = yes.spread(max(self.lanes, yes.lanes)).matched(no)
        return self.code.compute(f"select {self}, {yes}, {no}", yes.dtype, yes.lanes)

    def intrinsic(self, name: str, *others: Vector | float) -> Vector:
        """Call one of LLVM's functions whose arguments and result all have this type."""
        arguments = [self, *(self.matched(other)[1] for other in others)]
        element = f"{'f' if self.dtype.kind == 'f' else 'i'}{self.dtype.itemsize * 8}"
        suffix = element if self.lanes == 1 else f"v{self.lanes}{element}"
        call = self.code.declare(f"llvm.{name}.{suffix}", self.type, arguments)
        return self.code.compute(call, self.dtype, self.lanes)

    def fma(self, factor: Vector | float, addend: Vector | float) -> Vector:
        """Return `self * factor + addend`, in one instruction where there is one."""
        return self.intrinsic("fmuladd", factor, addend)

    def astype(self, dtype: DType) -> Vector:
        """Convert the numbers, as NumPy does."""
        old, new = self.dtype, dtype
        if new == old:
            return self
        if is_half(old):
            return _widened(self).astype(new)
        if is_half(new):
            return _rounded(self.astype(FLOAT), new)
        if new.kind == "b":
            return self.differs(0)
        if old.kind == "f" and new.kind == "f":
            how = "fpext" if new.itemsize > old.itemsize else "fptrunc"
        elif old.kind == "f":
            if new.itemsize < 4:
                return self.astype(np.dtype("int32")).astype(new)
            # Out of range, the result would be undefined rather than merely meaningless.
            whole = self._convert("fptosi" if new.kind == "i" else "fptoui", new)
            return self.code.compute(f"freeze {whole}", new, self.lanes)
        elif new.kind == "f":
            how = "sitofp" if old.kind == "i" else "uitofp"
        elif old.kind == "b" or new.itemsize > old.itemsize:
            how = "sext" if old.kind == "i" else "zext"
        else:
            how = "trunc" if new.itemsize < old.itemsize else "bitcast"
        return self._convert(how, new)

    def view(self, dtype: DType) -> Vector:
        """Read the same bits as another dtype."""
        return self._convert("bitcast", dtype)

    def _convert(self, how: str, dtype: DType) -> Vector:
        text = f"{how} {self} to {type_name(dtype, self.lanes)}"
        return self.code.compute(text, dtype, self.lanes)

    def spread(self, lanes: int) -> Vector:
        """Repeat a scalar in each of `lanes`."""
        if lanes == self.lanes:
            return self
        if not self.name.startswith("%"):
            return Vector(self.code, f"<{', '.join([str(self)] * lanes)}>", self.dtype, lanes)
        empty = Vector(self.code, "poison", self.dtype, lanes)
        return empty.with_lane(0, self).shuffled([0] * lanes)

    def shuffled(self, order: list[int], beyond: Vector | float = 0) -> Vector:
        """Pick lanes. From number `self.lanes` on, they are those of `beyond`."""
        if len(order) == 1:
            return self.code.compute(f"extractelement {self}, i32 {order[0]}", self.dtype)
        mask = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        text = f"shufflevector {self}, {self.matched(beyond)[1]}, {mask}"
        return self.code.compute(text, self.dtype, len(order))

    def ramp(self, step: int, lanes: int) -> Vector:
        """Return the constant `0, step, 2 * step, ...` in this dtype."""
        steps = (f"{self.type} {literal(lane * step, self.dtype)}" for lane in range(lanes))
        return Vector(self.code, f"<{', '.join(steps)}>", self.dtype, lanes)

    def padded(self, lanes: int, fill: float) -> Vector:
        """Widen to `lanes`, with `fill` in the new ones."""
        if self.lanes == lanes:
            return self
        if self.lanes == 1:
            return self.code.constant(fill, self.dtype, lanes).with_lane(0, self)
        return self.shuffled([min(lane, self.lanes) for lane in range(lanes)], fill)

    def with_lane(self, lane: int | Vector, scalar: Vector) -> Vector:
        place = f"i32 {lane}" if isinstance(lane, int) else lane
        return self.code.compute(f"insertelement {self}, {scalar}, {place}", self.dtype, self.lanes)


def _halves(lanes: int) -> str:
    return "half" if lanes == 1 else f"<{lanes} x half>"


def _widened(x: Vector) -> Vector:
    """Return a float16 or bfloat16 as float32. A bfloat16 is the upper half of that."""
    if x.dtype != "float16":
        return (x._convert("zext", _BITS) << 16).view(FLOAT)
    half = x.code.compute(f"bitcast {x} to {_halves(x.lanes)}", x.dtype, x.lanes)
    text = f"fpext {_halves(x.lanes)} {half.name} to {type_name(FLOAT, x.lanes)}"
    return x.code.compute(text, FLOAT, x.lanes)


def _rounded(x: Vector, dtype: DType) -> Vector:
    """Return the float16 or bfloat16 nearest to a float32, and on a tie the even one."""
    if dtype != "float16":
        bits = x.view(_BITS)
        upper = (bits + ((bits >> 16) & 1) + 0x7FFF) >> 16
        return x.equals(x).choose(upper, 0x7FC0)._convert("trunc", dtype)  # NaN stays NaN
    half = x.code.compute(f"fptrunc {x} to {_halves(x.lanes)}", dtype, x.lanes)
    text = f"bitcast {_halves(x.lanes)} {half.name} to {type_name(dtype, x.lanes)}"
    return x.code.compute(text, dtype, x.lanes)


def transposed(square: list[Vector]) -> list[Vector]:
    """Turn a square of vectors over, by swapping ever larger blocks across its diagonal."""
    square, lanes, gap = list(square), len(square), 1
    while gap < lanes:
        for row in (row for row in range(lanes) if not row & gap):
            a, b = square[row], square[row + gap]
            square[row] = a.shuffled([lanes + n - gap if n & gap else n for n in range(lanes)], b)
            square[row + gap] = a.shuffled(
                [lanes + n if n & gap else n + gap for n in range(lanes)], b
            )
        gap *= 2
    return square


def picked(vectors: list[Vector], places: list[tuple[int, int]]) -> Vector:
    """Return a vector of the same width, given from which vector and lane each of its lanes is."""
    lanes = len(places)
    result = vectors[0].shuffled([lane for _, lane in places])
    for number, vector in enumerate(vectors[1:], 1):
        order = [lanes + lane if which == number else n for n, (which, lane) in enumerate(places)]
        result = result.shuffled(order, vector)
    return result
