"""A kernel: the function that computes a share of one group, and what its caller must know."""

from __future__ import annotations

from collections.abc import Container, Sequence
from fractions import Fraction

import numpy as np

from deepkit.compiler.cpu.code import WORD, Code, Pointer
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.cpu.vector import Vector
from deepkit.compiler.fusion import Group
from deepkit.compiler.loops.index import ZERO, Index, flat_index
from deepkit.compiler.plan import usual_size
from deepkit.core.graph import Value

FAULT = Value((), np.dtype("int64"))  # set by a kernel that meets an index out of range
SIZES = Value((), WORD)  # where the kernel's own `sizes` lie
# Not addresses but numbers: stamps that change with each step, and with the steady values.
STEP, STEADY = Value((), WORD), Value((), WORD)
SPECIAL = (FAULT, SIZES, STEP, STEADY)
_FEWEST_SAMPLES, _UNBOUNDED = 4, 2**40


class Kernel:
    """`kernel(pointers, begin, end)` computes the units from `begin` to `end`, never none of them.

    A generator chooses what a unit is: an image of the batch, a row, a block of columns.
    """

    def __init__(
        self,
        group: Group,
        target: Target,
        batch_size: int,
        steady: Container[Value] = (),
        streamed: Container[Value] = (),
        scale: Fraction = Fraction(1),
    ) -> None:
        self.group, self.target, self.code = group, target, Code()
        self.batch_size, self.steady = batch_size, steady  # what stays the same from step to step
        self.streamed = streamed  # results too large for the cache, which no kernel reads
        self.scale = scale  # the usual batch over this one. Any other is laid out as that is
        self.pointers: dict[Value, Pointer] = {}  # in the order in which they are passed
        self.sizes: list[int] = []  # what the code reads as it runs
        self.units, self.end = 1, ZERO + 1  # in all; and where one call's share of them ends
        self.grain = 1  # it is fastest on a multiple of this many units
        self.cycles = 0.0  # a rough cost of all the units
        self.scratch: Value | None = None  # memory for the kernel's own use
        self.keeps_scratch = False  # whether that must last from call to call
        self.per_task: Value | None = None  # an output of which each task adds to its own row
        self.shared: set[Value] = set()  # values of which a unit touches more than its part

    def divide_into(self, units: int) -> tuple[Index, Index]:
        """Set the number of units, and return the range of them that one call computes."""
        self.units = units
        begin, end = (Vector(self.code, name, WORD) for name in ("%begin", "%end"))
        self.end = self.code.index(end, 1, units)
        return self.code.index(begin, 0, units - 1), self.end

    def follows_batch(self, size: int) -> bool:
        """Guess whether a size is so much for each sample. A wrong guess only costs a compile."""
        return self.batch_size * self.scale >= _FEWEST_SAMPLES and size % self.batch_size == 0

    def usual_size(self, x: Value) -> int:
        return usual_size(x, self.batch_size, self.scale)

    def number(self, value: Value) -> Vector:
        return self.code.compute(f"ptrtoint ptr {self.pointer(value)} to i64", WORD)

    def at_run_time(self, size: int) -> Index:
        """Keep a size out of the code, so that the same code holds for any batch."""
        word = self.code.load(self.pointer(SIZES), ZERO + len(self.sizes), WORD)
        self.sizes.append(size)
        return self.code.index(word, 1, _UNBOUNDED)

    def pointer(self, value: Value) -> Pointer:
        if value not in self.pointers:
            slot = self.code.at_entry(f"getelementptr ptr, ptr %pointers, i64 {len(self.pointers)}")
            self.pointers[value] = self.code.at_entry(f"load ptr, ptr {slot}")
            if value in (*SPECIAL, self.scratch):
                self.shared.add(value)
        return self.pointers[value]

    def locate(
        self, value: Value, position: Sequence[Index], shape: Sequence[int]
    ) -> tuple[Pointer, Index]:
        """Return the pointer and offset of an element of `value`, seen as an array of `shape`."""
        if not (position and position[0].in_share and shape[0] == self.units):
            self.shared.add(value)
        return self.pointer(value), flat_index(position, shape)

    def store(self, value: Value, position: Sequence[Index], lanes: Vector) -> None:
        """Write neighbouring elements of `value`."""
        write = self.code.stream if value in self.streamed else self.code.store
        write(*self.locate(value, position, value.shape), lanes)

    def keeps_to_its_rows(self, value: Value) -> bool:
        """Say whether each unit touches only its own part of `value`, cut in `units` parts."""
        return value not in self.shared
