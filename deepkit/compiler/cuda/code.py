"""A thin layer for writing one function in CUDA C, in which a thread computes one element."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepkit.compiler.loops.code import LoopCode
from deepkit.compiler.loops.index import Index, Position, flat_index
from deepkit.core.dtypes import BOOL, FLOAT, DType, is_half

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}

# These round to the nearest, and on a tie to the even one.
HELPERS = """
__device__ inline float from_bfloat16(unsigned short h) { return __int_as_float(h * 0x10000u); }
__device__ inline unsigned short to_bfloat16(float x) {
  const unsigned bits = __float_as_int(x);
  return x != x ? 0x7fc0 : (bits + (bits >> 16 & 1) + 0x7fff) >> 16;
}
__device__ inline float from_float16(unsigned short h) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h));
  return x;
}
__device__ inline unsigned short to_float16(float x) {
  unsigned short h;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
  return h;
}
"""


def type_name(dtype: DType) -> str:
    """Return C's name for a dtype. NVRTC has no headers, so there is no `int64_t`."""
    if is_half(dtype):  # only moved and converted, so its bits will do
        return "unsigned short"
    if dtype.kind in "iu":
        return f"{'signed' if dtype.kind == 'i' else 'unsigned'} {_INTEGERS[dtype.itemsize]}"
    return "bool" if dtype.kind == "b" else {4: "float", 8: "double"}[dtype.itemsize]


def literal(number: Any, dtype: DType) -> str:
    """Spell a number so that float32 arithmetic never turns into double."""
    if is_half(dtype):
        return f"(({type_name(dtype)}){np.array(number, dtype).view('uint16')})"
    if dtype.kind != "f":
        return f"(({type_name(dtype)}){int(number) % 2**64}ull)"
    number = dtype.type(number)
    if math.isfinite(number):
        return f"({float(number).hex()}{'f' * (dtype.itemsize == 4)})"
    bits = int(number.view(f"uint{8 * dtype.itemsize}"))
    return f"__{'int_as_float' if dtype.itemsize == 4 else 'longlong_as_double'}({bits:#x})"


def _operator(symbol: str, dtype: DType | None = None) -> Any:
    def method(self: Scalar, other: Scalar | float) -> Scalar:
        other = other if isinstance(other, Scalar) else self.code.constant(other, self.dtype)
        return self.code.let(dtype or self.dtype, f"{self} {symbol} {other}")

    return method


@dataclass(frozen=True, eq=False)
class Scalar:
    """A named constant or a literal. It has what the walk asks of a vector, for one lane."""

    code: Code
    name: str
    dtype: DType
    lanes = 1

    __add__, __mul__, __truediv__, __mod__, __and__, __or__ = map(_operator, "+*/%&|")
    __lt__, __gt__, __ge__, differs = (_operator(each, BOOL) for each in ("<", ">", ">=", "!="))

    def __str__(self) -> str:
        return self.name

    def __invert__(self) -> Scalar:
        return self.code.let(BOOL, f"!{self}")

    def choose(self, yes: Scalar, no: Scalar) -> Scalar:
        return self.code.let(yes.dtype, f"{self} ? {yes} : {no}")

    def fma(self, factor: Scalar, addend: Scalar) -> Scalar:
        return self.code.let(self.dtype, f"{self} * {factor} + {addend}")

    def astype(self, dtype: DType) -> Scalar:
        if dtype == self.dtype:
            return self
        if is_half(self.dtype):
            return self.code.let(FLOAT, f"from_{self.dtype.name}({self})").astype(dtype)
        if is_half(dtype):
            return self.code.let(dtype, f"to_{dtype.name}({self.astype(FLOAT)})")
        by_int = self.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4
        return self.code.let(dtype, f"({type_name(dtype)}){'(int)' * by_int}{self}")

    view = astype  # only ever between integers of one size

    def spread(self, *lanes: object) -> Scalar:
        return self

    any = padded = spread


class Cell:
    """A variable that loops and branches can change."""

    def __init__(self, first: Scalar) -> None:
        self.variable = first.code.declare(first.dtype, first.name, is_constant=False)

    def get(self) -> Scalar:
        return self.variable.code.declare(self.variable.dtype, self.variable.name)

    def set(self, value: Scalar) -> None:
        value.code.write(f"{self.variable} = {value};")


class Code(LoopCode):
    """A function's body."""

    def __init__(self, word: DType) -> None:
        super().__init__(word)
        self.lines: list[str] = []

    def write(self, text: str) -> None:
        self.lines.append("  " * (self.depth + 1) + text)

    def declare(self, dtype: DType, expression: str, is_constant: bool = True) -> Scalar:
        name = f"v{next(self._numbers)}"
        self.write(f"{'const ' * is_constant}{type_name(dtype)} {name} = {expression};")
        return Scalar(self, name, dtype)

    def let(self, dtype: DType, expression: str) -> Scalar:
        """Name an expression, unless it has a name already."""
        if (dtype, expression) not in self.known:
            self.known[dtype, expression] = self.declare(dtype, expression)
        return self.known[dtype, expression]

    def constant(self, number: float, dtype: DType | None = None, lanes: int = 1) -> Scalar:
        dtype = self.word_dtype if dtype is None else dtype
        return Scalar(self, literal(number, dtype), dtype)

    def register(self, name: str) -> Scalar:
        return Scalar(self, name, self.word_dtype)

    def clamped(self, wide: Scalar, high: int) -> Scalar:
        return self.let(self.word_dtype, f"(unsigned long long){wide} < {high} ? {wide} : {high}")

    def cell(self, first: Scalar) -> Cell:
        return Cell(first)

    def offset(self, position: Position, shape: Sequence[int]) -> Scalar:
        """Return where an element lies in row-major order."""
        return self.word(self.rejoined(flat_index(position, shape)))

    @contextlib.contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.write(f"{head} {{")
        with self.scope():
            yield
        self.write("}")

    def when(self, *conditions: object) -> contextlib.AbstractContextManager[None]:
        words = [str(each).lower() if isinstance(each, bool) else str(each) for each in conditions]
        return self.block(f"if ({' && '.join(words) or 'true'})")

    @contextlib.contextmanager
    def loop(self, start: Index | int, stop: int, step: int = 1) -> Iterator[Index]:
        name, first = f"i{next(self._numbers)}", self.word(start)
        head = f"{type_name(self.word_dtype)} {name} = {first}; {name} < {stop}; {name} += {step}"
        with self.block(f"for ({head})"):
            yield self.index(self.register(name), 0, stop - 1)
