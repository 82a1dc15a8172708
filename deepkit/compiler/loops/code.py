"""Writing one function from top to bottom: the arithmetic of indices, which any language shares."""

from __future__ import annotations

import abc
import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from deepkit.compiler.loops.index import ZERO, Counter, Index, Position
from deepkit.core.dtypes import DType

# A value in the code that is being written: `cpu.vector.Vector` or `cuda.code.Scalar`. Its
# operators write instructions.
Number: TypeAlias = Any
Condition: TypeAlias = Number  # or a bool, where the answer is known while compiling


class LoopCode(abc.ABC):
    """A language says how it writes constants, cells, branches and loops. Indices are `word`s."""

    def __init__(self, word: DType) -> None:
        self.word_dtype, self.unsigned = word, np.dtype(f"u{word.itemsize}")
        self._numbers = itertools.count()
        # What has been computed in this block or in those around it, and so can be used again.
        self.known: dict[Any, Any] = {}
        self.depth = 0  # how many loops and branches are open
        self._divisions: dict[Counter, Index] = {}  # for a remainder, a sum that is zero

    @abc.abstractmethod
    def constant(self, number: float, dtype: DType | None = None, lanes: int = 1) -> Number:
        """Return a number, by default as a word."""

    @abc.abstractmethod
    def register(self, name: str) -> Number:
        """Return the word that has this name."""

    @abc.abstractmethod
    def clamped(self, wide: Number, high: int) -> Number:
        """Return a 64-bit integer as a word, or `high` if it isn't from 0 to `high`."""

    @abc.abstractmethod
    def cell(self, first: Number) -> Any:
        """Return a variable, with `get` and `set`, that loops and branches can change."""

    @abc.abstractmethod
    def when(self, *conditions: Condition) -> contextlib.AbstractContextManager[None]:
        """Run the block only if all the conditions hold."""

    @abc.abstractmethod
    def loop(
        self, start: Index | int, stop: Any, step: int = 1
    ) -> contextlib.AbstractContextManager[Index]:
        """`for index in range(start, stop, step)`."""

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Forget at the end of a block what was computed in it."""
        outer, self.known = self.known, self.known.copy()
        self.depth += 1
        yield
        self.known = outer
        self.depth -= 1

    @contextlib.contextmanager
    def loops(self, shape: Sequence[Index | int]) -> Iterator[Position]:
        """Nested loops over every position in `shape`."""
        with contextlib.ExitStack() as stack:
            yield tuple([stack.enter_context(self.loop(0, size)) for size in shape])

    def steps(self, count: int, unroll: bool) -> Iterator[Index]:
        """Yield each of `range(count)` in turn if `unroll`, else once, as a loop's counter."""
        if unroll:
            yield from (ZERO + step for step in range(count))
        else:
            with self.loop(0, count) as counter:
                yield counter

    # Indices

    def word(self, index: Index | int) -> Number:
        """Compute the first lane of an index."""
        if isinstance(index, int):
            return self.constant(index)
        total = None
        for counter, factor in index.terms:
            term = self.register(counter.name)
            term = term if factor == 1 else term * factor
            total = term if total is None else total + term
        if total is None:
            return self.constant(index.constant)
        return total + index.constant if index.constant else total

    def index(self, word: Number, low: int, high: int, in_share: bool = False) -> Index:
        """Use a register, whose value is from `low` to `high`, as an index."""
        key = (word.name, low, high, in_share)
        counter = self.known.setdefault(key, Counter(next(self._numbers), *key))
        return Index(((counter, 1),))

    def divide(self, index: Index, divisor: int, in_share: bool = False) -> tuple[Index, Index]:
        """Return the quotient and remainder of an index that isn't negative."""
        if divisor == 1:
            word = self.word(index)
            return self.index(word, index.low, index.high, True) if in_share else index, ZERO
        if not index.terms:
            return ZERO + index.constant // divisor, ZERO + index.constant % divisor
        if index.low >= 0 and index.high < divisor:
            return ZERO, index
        unsigned = self.word(index).view(self.unsigned)
        quotient = self.index(unsigned / divisor, 0, max(index.high, 0) // divisor, in_share)
        remainder = self.index(unsigned % divisor, 0, divisor - 1)
        self._divisions[remainder.terms[0][0]] = index - quotient * divisor - remainder
        return quotient, remainder

    def unravel(self, index: Index, shape: Sequence[int], in_share: bool = False) -> Position:
        """Return the position of the element that stands at `index` in row-major order.

        `in_share` says that the first axis is the one that threads share out.
        """
        if math.prod(shape[1:]) == 1:
            return (self.divide(index, 1, in_share)[0], *[ZERO] * len(shape))[: len(shape)]
        position: list[Index] = []
        for axis in reversed(range(1, len(shape))):
            is_last = math.prod(shape[1:axis]) == 1 < shape[axis]
            index, remainder = self.divide(index, shape[axis], in_share and is_last)
            position.insert(0, remainder)
        return (index, *position)

    def within(self, index: Index, size: int, lanes: int = 1) -> list[Condition]:
        """Return the conditions for every lane of `index` to be in `range(size)`."""
        conditions: list[Condition] = []
        lanes = 1 if index.is_aligned(lanes) and size % lanes == 0 else lanes
        for end in dict.fromkeys([index.in_lane(0), index.in_lane(lanes - 1)]):
            if end.high < 0 or end.low >= size:
                conditions.append(False)
            elif end.low < 0 or end.high >= size:
                conditions.append(self.word(end).view(self.unsigned) < size)
        return conditions

    def rejoined(self, index: Index) -> Index:
        """Write `quotient * divisor + remainder` as what was divided: the division falls away."""
        for counter, factor in reversed(index.terms):
            if counter in self._divisions:
                shorter = index + self._divisions[counter] * factor
                if len(shorter.terms) < len(index.terms):
                    return self.rejoined(shorter)
        return index
