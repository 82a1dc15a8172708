"""Copying a contraction's operands into the order in which its tiles read them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator

from deepkit.compiler.cpu.code import WORD
from deepkit.compiler.cpu.kernel import STEADY, STEP
from deepkit.compiler.cpu.products import Product
from deepkit.compiler.cpu.vector import Vector, transposed
from deepkit.compiler.loops.index import ZERO, Index, Position, flat_index
from deepkit.core.graph import Value

_HEADER = 16  # elements before the panels, in which the stamp lies


class Packing:
    """A task's own copy of some panels of `right`, and room for one tile's rows of `left`.

    A `kept` copy bears the stamp of the step, or of the weights, that it was made for, and serves
    until that changes: for all chunks of a batch, all rounds of a scan, all batches of `predict`.
    """

    def __init__(
        self, product: Product, lanes: int, vectors: int, panels: int, height: int, kept: bool
    ) -> None:
        self.product, self.code, self.kernel = product, product.code, product.elements.kernel
        self.lanes, self.vectors, self.height = lanes, vectors, height
        self.dtype, depth = product.right.dtype, math.prod(product.depth)
        panel_size = depth * vectors * lanes
        left_start = _HEADER + panels * panel_size
        self.kernel.scratch = Value((left_start + depth * height,), self.dtype)
        self.kernel.keeps_scratch, self.memory = kept, self.kernel.pointer(self.kernel.scratch)
        self.panel_size, self.left_start = (
            self.kernel.at_run_time(size) if product.sums_samples else ZERO + size
            for size in (panel_size, left_start)
        )

    def start_of(self, panel: Index) -> Index:
        """Return where a panel lies, counted from the first one that is packed."""
        if not self.panel_size.terms:
            return panel * self.panel_size.constant + _HEADER
        offset = self.code.word(panel) * self.code.word(self.panel_size)
        return self.code.index(offset, 0, self.panel_size.high) + _HEADER

    def _in_right(self, start: Index, depth: Position, vector: Index | int) -> Index:
        term = flat_index(depth, self.product.depth)
        return (start + (term * self.vectors + vector) * self.lanes).across_lanes()

    def _in_left(self, depth: Position, row: int) -> Index:
        return flat_index(depth, self.product.depth) * self.height + self.left_start + row

    def right(self, start: Index, depth: Position, vector: int) -> Vector:
        return self.code.load(
            self.memory, self._in_right(start, depth, vector), self.dtype, self.lanes
        )

    def left(self, depth: Position, row: int) -> Vector:
        return self.code.load(self.memory, self._in_left(depth, row), self.dtype)

    @contextlib.contextmanager
    def if_stale(self) -> Iterator[None]:
        which = STEADY if self.product.right in self.kernel.steady else STEP
        stamp = self.kernel.number(which)
        with self.code.when(self.code.load(self.memory, ZERO, WORD).differs(stamp)):
            self.code.store(self.memory, ZERO, stamp)
            yield

    def fill_left(self, shared: Position, rows: list[Position], place: Position) -> None:
        for depth, positions in self.product.terms(shared, rows, place):
            for row, position in enumerate(positions):
                value = self.product.elements.at(self.product.left, position)
                self.code.store(self.memory, self._in_left(depth, row), value)

    def fill_right(self, shared: Position, first: Index, end: Index) -> None:
        """Copy these panels. Lanes past the last column hold anything: their sums aren't used."""
        code, product, lanes = self.code, self.product, self.lanes
        start, stop = first * self.vectors, end * self.vectors

        def read(depth: Position, column: Index, count: int) -> Vector:
            position = product.in_right(shared, depth, column)
            return product.elements.at(product.right, position, count).spread(count)

        def store(number: Index, depth: Position, value: Vector) -> None:
            panel, vector = code.divide(number, self.vectors)
            code.store(
                self.memory, self._in_right(self.start_of(panel - first), depth, vector), value
            )

        *outer, length = product.depth
        if not (product.right_is_transposed and length >= lanes):
            with code.loops(product.depth_bounds(shared)) as depth:
                for number, count in code.blocks(product.columns, lanes, start, stop):
                    value = read(depth, (number * lanes).across_lanes(), count)
                    store(number, depth, value.padded(lanes, 0))
            return
        # Squares are read along the depth and turned in registers. The last overlaps its neighbour.
        stop = code.minimum(stop, -(-product.columns // lanes))
        with code.loop(start, stop) as number, code.loops(outer) as lead:
            columns = [code.minimum(number * lanes + n, product.columns - 1) for n in range(lanes)]
            with code.loop(0, length, lanes) as offset:
                corner = code.minimum(offset, length - lanes)
                square = [read((*lead, corner.across_lanes()), column, lanes) for column in columns]
                for n, value in enumerate(transposed(square)):
                    store(number, (*lead, corner + n), value)
