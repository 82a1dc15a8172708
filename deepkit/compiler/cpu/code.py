"""A thin layer of loops, branches and memory, for writing one function in LLVM's language."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from deepkit.compiler.cpu.vector import Vector, literal, picked, type_name
from deepkit.compiler.loops.code import Condition, LoopCode
from deepkit.compiler.loops.index import ZERO, Index
from deepkit.core.aliases import Array
from deepkit.core.dtypes import DType

ENTRY = "@entry"  # stands for the function's name until the function is compiled
WORD = np.dtype("int64")
FEW_CHANNELS = 4  # so short a last axis, as of RGB images, would leave most lanes empty
_BYTE = np.dtype("uint8")

Pointer = str


class Cell:
    """A variable that loops and branches can change. LLVM keeps it in registers."""

    def __init__(self, first: Vector) -> None:
        self.first = first
        self.pointer = first.code.reserve(first.type)
        self.set(first)

    def get(self) -> Vector:
        first = self.first
        return first.code.act(f"load {first.type}, ptr {self.pointer}", first.dtype, first.lanes)

    def set(self, value: Vector) -> None:
        value.code.write(f"store {value.spread(self.first.lanes)}, ptr {self.pointer}")


class Code(LoopCode):
    """One function, written from top to bottom."""

    def __init__(self) -> None:
        super().__init__(WORD)
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._declarations: dict[str, str] = {}

    def module(self, parameters: str) -> str:
        """Return the finished text."""
        head = f'define void {ENTRY}({parameters}) nounwind "min-legal-vector-width"="512" {{'
        body = [*self._entry, *self._lines, *["fence seq_cst"] * ("!0" in self._declarations)]
        body += ["ret void"]
        return "\n".join([*self._declarations.values(), head, *body, "}"])

    # Instructions

    def write(self, text: str) -> None:
        self._lines.append(text)

    def act(self, text: str, dtype: DType, lanes: int = 1) -> Vector:
        """Write an instruction whose result may differ from one time to the next."""
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {text}")
        return Vector(self, name, dtype, lanes)

    def compute(self, text: str, dtype: DType, lanes: int = 1) -> Vector:
        """Write a pure instruction, unless its result is at hand already."""
        result = self.known.get((text, dtype))
        if result is None:
            result = self.known[text, dtype] = self.act(text, dtype, lanes)
        return result

    def constant(self, number: Any, dtype: DType | None = None, lanes: int = 1) -> Vector:
        dtype = WORD if dtype is None else dtype
        return Vector(self, literal(number, dtype), dtype).spread(lanes)

    def cell(self, first: Vector) -> Cell:
        return Cell(first)

    def declare(self, name: str, result: str, arguments: Sequence[Array]) -> str:
        """Declare an outside function, and return the instruction that calls it."""
        types = [x.type if isinstance(x, Vector) else x.rsplit(" ", 1)[0] for x in arguments]
        self._declarations[name] = f"declare {result} @{name}({', '.join(types)})"
        return f"call {result} @{name}({', '.join(map(str, arguments))})"

    # Memory

    def at_entry(self, text: str) -> Pointer:
        """Write an instruction at the start of the function, where all of it can use the result."""
        name = f"%p{next(self._numbers)}"
        self._entry.append(f"{name} = {text}")
        return name

    def reserve(self, type_text: str) -> Pointer:
        """Return room on the stack."""
        return self.at_entry(f"alloca {type_text}, align 64")

    def address(self, base: Pointer, index: Index, dtype: DType) -> Pointer:
        """Return where element `index` lies, in the first lane."""
        element, index = type_name(_BYTE if dtype.kind == "b" else dtype), self.rejoined(index)
        for part in (Index(index.terms), Index((), index.constant)):
            if part != ZERO:
                base = self.compute(
                    f"getelementptr {element}, ptr {base}, {self.word(part)}", WORD
                ).name
        return base

    def prefetch(self, base: Pointer, index: Index, dtype: DType) -> None:
        """Ask for an element's line of memory, into the second cache. Any address will do."""
        hints = [f"ptr {self.address(base, index, dtype)}", "i32 0", "i32 2", "i32 1"]
        self.write(self.declare("llvm.prefetch.p0", "void", hints))

    def load(self, base: Pointer, index: Index, dtype: DType, lanes: int = 1) -> Vector:
        """Load one element for each lane of `index`."""
        if dtype.kind == "b":
            return self.load(base, index, _BYTE, lanes).differs(0)
        if lanes > 4 and index.step != 1 and 0 < abs(index.step) <= FEW_CHANNELS:
            # Loading what lies between too is quicker than going lane by lane.
            wanted = [lane * index.step for lane in range(lanes)]
            low, last = min(wanted), max(wanted) + 1 - lanes
            starts, first = [*range(low, last, lanes), last], index.in_lane(0)
            parts = [self.load(base, (first + n).across_lanes(), dtype, lanes) for n in starts]
            homes = [(n - low) // lanes for n in wanted]
            return picked(parts, [(k, n - starts[k]) for k, n in zip(homes, wanted, strict=True)])
        if lanes > 1 and index.step != 1:
            vector = self.constant(0, dtype, lanes)
            for lane in range(lanes):
                vector = vector.with_lane(lane, self.load(base, index.in_lane(lane), dtype))
            return vector
        pointer = self.address(base, index, dtype)
        text = f"load {type_name(dtype, lanes)}, ptr {pointer}, align {dtype.itemsize}"
        return self.act(text, dtype, lanes)

    def store(self, base: Pointer, index: Index, value: Vector) -> None:
        """Store the lanes of `value` side by side, from `index` on."""
        value = value.astype(_BYTE) if value.dtype.kind == "b" else value
        pointer = self.address(base, index, value.dtype)
        self.write(f"store {value}, ptr {pointer}, align {value.dtype.itemsize}")

    def stream(self, base: Pointer, index: Index, value: Vector) -> None:
        """Like `store`, but whole cache lines go past the cache, and aren't read from it first."""
        if value.dtype.kind == "b" or value.lanes * value.dtype.itemsize % 32:
            self.store(base, index, value)
            return
        self._declarations["!0"], pointer = "!0 = !{i32 1}", self.address(base, index, value.dtype)
        size = 32 if value.lanes * value.dtype.itemsize % 64 else 64
        offset = self.compute(f"ptrtoint ptr {pointer} to i64", WORD) & (size - 1)
        with self.when(offset.equals(0)):
            self.write(f"store {value}, ptr {pointer}, align {size}, !nontemporal !0")
        with self.when(offset.differs(0)):
            self.store(base, index, value)

    # Indices

    def register(self, name: str) -> Vector:
        return Vector(self, name, WORD)

    def clamped(self, word: Vector, high: int) -> Vector:
        return word.intrinsic("umin", high)

    def minimum(self, index: Index, limit: Index | int) -> Index:
        limit = ZERO + limit
        if index.high <= limit.low:
            return index
        word = self.word(index).intrinsic("smin", self.word(limit))
        return self.index(word, min(index.low, limit.low), min(index.high, limit.high))

    # Control

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def branch(self, condition: Vector, yes: str, no: str, then_at: str) -> None:
        self.write(f"br {condition}, label %{yes}, label %{no}\n{then_at}:")

    @contextlib.contextmanager
    def when(self, *conditions: Condition) -> Iterator[None]:
        """Run the block only if all the conditions hold."""
        end = self.label()
        for condition in conditions:
            if condition is not True:
                mask = self.constant(0, np.dtype(bool)) if condition is False else condition
                inside = self.label()
                self.branch(mask, inside, end, then_at=inside)
        with self.scope():
            yield
        self.write(f"br label %{end}\n{end}:")

    @contextlib.contextmanager
    def repeat(self) -> Iterator[Cell]:
        """Run the block, and again for as long as it leaves the yielded cell true."""
        again, top, end = Cell(self.constant(0, np.dtype(bool))), self.label(), self.label()
        self.write(f"br label %{top}\n{top}:")
        with self.scope():
            yield again
        self.branch(again.get(), top, end, then_at=end)

    @contextlib.contextmanager
    def loop(
        self, start: Index | int, stop: Index | int, step: Index | int = 1, in_share: bool = False
    ) -> Iterator[Index]:
        """`for index in range(start, stop, step)`."""
        start, stop, step = ZERO + start, ZERO + stop, ZERO + step
        length = stop - start
        if not length.terms and 0 < length.constant <= step.low and not in_share:
            yield start
            return
        limit, counter = self.word(stop), Cell(self.word(start))
        with self.when(length.low > 0 or self.word(start) < limit), self.repeat() as again:
            value = counter.get()
            last = stop.high - 1
            last -= 0 if start.terms or step.terms else (length.high - 1) % step.constant
            yield self.index(value, start.low, last, in_share)
            following = self.compute(f"add nsw {value}, {self.word(step).name}", WORD)
            counter.set(following)
            again.set(following < limit)

    def strides(self, count: Index | int, most: int) -> Iterator[Index]:
        """Visit `range(count)` in a loop whose body is written out up to `most` times."""
        end = ZERO + count  # if it is known only at run time, a second loop takes what is left
        times = most if end.terms else next(n for n in range(most, 0, -1) if end.low % n == 0)
        with self.loop(0, end - (times - 1), times) as first:
            yield from (first + n for n in range(times))
        if end.terms and times > 1:
            with self.loop(self.divide(end, times)[0] * times, end) as rest:
                yield rest

    def blocks(
        self, size: int, width: int, start: Index | int = 0, stop: Index | None = None
    ) -> Iterator[tuple[Index, int]]:
        """Cut `range(size)` into blocks of `width`, and visit those numbered `start` to `stop`.

        Yields a block's number and width: once in a loop, and once more for a narrower last block.
        """
        whole, rest = divmod(size, width)
        if whole:
            with self.loop(start, whole if stop is None else self.minimum(stop, whole)) as number:
                yield number, width
        if rest:
            with self.when(stop is None or self.word(stop) > whole):
                yield ZERO + whole, rest
