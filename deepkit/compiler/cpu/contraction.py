"""The one generator for all the problems in `products`.

A tile of the result, a few rows by a panel of a few vectors, stays in registers. For each step of
the depth it loads the panel's vectors of `right`, and multiplies them by one number of `left` per
row. The rest of the group (bias, activation, an optimizer's update) is then applied to the tile,
row by row.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

from deepkit.compiler.cpu import pairing
from deepkit.compiler.cpu.code import Cell
from deepkit.compiler.cpu.elements import Elements
from deepkit.compiler.cpu.kernel import Kernel
from deepkit.compiler.cpu.packing import Packing
from deepkit.compiler.cpu.products import PRODUCTS, KernelGrad
from deepkit.compiler.cpu.vector import Vector, type_name
from deepkit.compiler.loops.index import ZERO, Index, Position
from deepkit.core.graph import Node

_PACKED_BYTES = 256 * 1024  # how much of `right` is used at once: it should stay in the L2 cache
_KEPT_BYTES = 4 * 2**20  # how much of it each task may keep packed
_WORTH_PACKING = 4  # panels that read the same rows of `left`
_TILES_PER_PACKING = 48  # beside so many, packing costs little
_LINE_BYTES = 64
_MAX_ROWS = 8  # each needs a register for its address


def _ceil(a: int, b: int) -> int:
    return -(-a // b)


def _even_part(count: int, most: int) -> int:
    """Return the size of the fewest parts of `count` that are alike and no larger than `most`."""
    return _ceil(count, _ceil(count, max(most, 1)))


def choose_tile(rows: int, vectors: int, registers: int, heights: Sequence[int]) -> tuple[int, int]:
    """Return the rows and vectors of the tile that covers a problem in the fewest cycles."""

    def cycles(tile: tuple[int, int]) -> float:
        height, width = tile
        # Two multiply-adds and two loads a cycle; a multiply-add takes four; loops aren't free.
        step = max(height * width / 2, (height + width) / 2, 4.5) + 0.1 * (height + width)
        return _ceil(rows, height) * _ceil(vectors, width) * step

    tiles = itertools.product(heights, range(1, 9))
    return min((tile for tile in tiles if math.prod(tile) + min(tile) < registers), key=cycles)


class Contraction:
    """Writes the kernel for a group that holds a contraction."""

    def __init__(self, kernel: Kernel, node: Node) -> None:
        self.kernel, self.code, self.elements = kernel, kernel.code, Elements(kernel)
        self.product = product = PRODUCTS[node.name](node, self.elements)
        self.result, self.dtype = node.output, node.output.dtype
        self.lanes, threads = kernel.target.lanes(self.dtype), kernel.target.threads
        self.rows, self.depth = math.prod(product.rows), math.prod(product.usual_depth)
        # The shape of the loops is chosen for the usual batch, so another one needs no new code.
        self.rows_are_samples = not product.left_is_transposed and kernel.follows_batch(self.rows)
        self.scale = kernel.scale if self.rows_are_samples else 1
        self.usual_rows = int(self.rows * self.scale)
        self.split = self._choose_split()

        per_sample = self.rows // product.rows[0]
        rows = _ceil(self.usual_rows, threads if self.split in ("rows", "samples") else 1)
        is_small = product.right.nbytes <= _PACKED_BYTES
        registers, heights = kernel.target.registers, range(1, _MAX_ROWS + 1)
        if self.split == "samples" and per_sample > 1:
            rows = 840  # all heights divide it, so that any batch size gets the same kernel
        elif self.split == "samples" and product.places and rows >= 8 and is_small:
            # Convolutions go through the same few images in turn, so their heights must fit.
            heights = range(3, 7, 3) if registers <= 16 else range(4, 9, 4)
        vectors = _ceil(product.columns, self.lanes)
        own = _ceil(vectors, threads) if self.split == "columns" else vectors
        self.height, self.vectors = choose_tile(rows, own, registers, heights)
        self.width = self.vectors * self.lanes
        self.panels = _ceil(product.columns, self.width)
        self.tile = self.code.reserve(f"[{self.height * self.width} x {type_name(self.dtype)}]")
        own = _ceil(self.panels, threads) if self.split == "columns" else self.panels
        term_bytes = self.width * self.dtype.itemsize
        usual_at_once, self.panels_at_once = (
            _even_part(own, _PACKED_BYTES // (depth * term_bytes))
            for depth in (self.depth, math.prod(product.depth))
        )

        is_reused = self.split == "samples" or product.right in kernel.steady
        self.keeps = is_reused and math.prod(product.shared) == 1 and self.split != "shared"
        self.keeps &= own * self.depth * term_bytes <= _KEPT_BYTES
        self.packs_left = product.left_is_transposed and usual_at_once >= _WORTH_PACKING
        room = own if self.keeps else self.panels_at_once
        self.packing = Packing(product, self.lanes, self.vectors, room, self.height, self.keeps)
        kernel.per_task = self.result if isinstance(product, KernelGrad) else None
        if self.split == "samples":
            kernel.grain = self.height if per_sample == 1 else _ceil(4 * self.height, per_sample)
        elif self.split == "rows":  # each call packs `right` again, unless it is kept
            kernel.grain = self.height * (1 if self.keeps else _TILES_PER_PACKING)
        elif self.split == "columns":  # kept panels are those of a task's first call: it has one
            kernel.grain = self.panels if self.keeps else self.panels_at_once
        else:
            kernel.grain = product.together
        kernel.cycles = self.result.size / self.lanes * math.prod(product.depth) / 2
        if isinstance(product, KernelGrad):
            kernel.cycles *= product.shared[0] / product.together / threads

    def _choose_split(self) -> str:
        """Threads share out whatever lets each copy the least of `right`, samples if possible."""
        product, threads = self.product, self.kernel.target.threads
        is_stack = product.shared and not product.places and product.shared[0] >= threads
        if isinstance(product, KernelGrad) or is_stack:
            return "shared"
        right_bytes = self.depth * product.columns * self.dtype.itemsize
        all_rows = self.usual_rows * math.prod(product.places)
        if self.usual_rows < threads or (
            right_bytes > _PACKED_BYTES and product.columns > all_rows
        ):
            return "columns"
        if right_bytes > _PACKED_BYTES and all_rows == product.rows[0] * self.scale:
            return "rows"  # in a chain, each few samples would have to read all of `right` again
        leads = product.places or not product.shared  # whether the rows begin the result's shape
        is_batch = product.rows[0] == self.kernel.batch_size and not product.sums_samples
        return (
            "samples" if leads and is_batch and product.rows[0] * self.scale >= threads else "rows"
        )

    def emit(self) -> None:
        code, product, packing = self.code, self.product, self.packing
        first_row, end_row = self._range("rows", self.rows)
        if self.split in ("columns", "shared") and self.rows_are_samples:
            end_row = self.kernel.at_run_time(self.rows)
        elif self.split == "samples":
            per_sample = self.rows // product.rows[0]
            first_row, end_row = (n * per_sample for n in self.kernel.divide_into(product.rows[0]))
        first_panel, end_panel = self._range("columns", self.panels)
        at_once: Index | int = self.panels_at_once
        if product.sums_samples:
            at_once = self.kernel.at_run_time(self.panels_at_once)
        with self._shared() as shared:
            if self.keeps:
                with packing.if_stale():
                    packing.fill_right(shared, first_panel, end_panel)
            with code.loop(first_panel, end_panel, at_once) as first:
                end = code.minimum(first + at_once, end_panel)
                if not self.keeps:
                    packing.fill_right(shared, first, end)
                with code.loop(first_row, end_row, self.height) as top:
                    packed_from = first_panel if self.keeps else first
                    self._tiles(shared, top, end_row, first, end, packed_from)

    def _tiles(
        self, shared: Position, top: Index, end_row: Index, first: Index, end: Index, origin: Index
    ) -> None:
        """Compute panels `first` to `end` of a tile's rows. The packed ones begin at `origin`."""
        code = self.code
        # A tile that hangs over the end repeats the last row, and stores it only once.
        rows = [self._position(code.minimum(top + n, end_row - 1)) for n in range(self.height)]
        bottom = code.minimum(top + self.height, end_row)
        with code.loops(self.product.places) as place:
            if self.packs_left:
                self.packing.fill_left(shared, rows, place)
            with code.loop(first, end) as panel:
                self._fetch_ahead(shared, rows, place, panel)
                self._multiply(shared, rows, place, panel - origin)
                with code.loop(top, bottom) as row:
                    self._finish(shared, self._position(row), place, panel, row - top)

    def _fetch_ahead(
        self, shared: Position, rows: list[Position], place: Position, panel: Index
    ) -> None:
        """Let what `_finish` reads, such as an optimizer's state, arrive during the products."""
        loads = (x for x, is_aligned in self.kernel.group.loads.items() if is_aligned)
        alike = (x for x in loads if x.shape == self.result.shape)
        far = [x for x in alike if x.nbytes * self.scale > _PACKED_BYTES]
        for x, row in itertools.product(far, rows):
            for offset in range(0, self.width, _LINE_BYTES // x.dtype.itemsize):
                position = self.product.in_result(shared, row, place, panel * self.width + offset)
                self.code.prefetch(*self.kernel.locate(x, position, x.shape), x.dtype)

    def _range(self, name: str, size: int) -> tuple[Index, Index]:
        return self.kernel.divide_into(size) if self.split == name else (ZERO, ZERO + size)

    def _position(self, row: Index) -> Position:
        return self.code.unravel(row, self.product.rows, in_share=self.split == "samples")

    @contextlib.contextmanager
    def _shared(self) -> Iterator[Position]:
        sizes = self.product.shared
        if self.split != "shared":
            with self.code.loops(sizes) as position:
                yield position
            return
        share = self.kernel.divide_into(sizes[0])
        with (
            self.code.loop(*share, self.product.together, in_share=True) as first,
            self.code.loops(sizes[1:]) as others,
        ):
            yield (first, *others)

    def _multiply(
        self, shared: Position, rows: list[Position], place: Position, packed: Index
    ) -> None:
        """Sum over the depth in registers, and leave the sums in `self.tile`."""
        code, zero = self.code, self.code.constant(0, self.dtype, self.lanes)
        pairs = list(itertools.product(range(self.height), range(self.vectors)))
        sums = {pair: Cell(zero) for pair in pairs}
        if self.height < self.vectors:  # the shorter side is held in registers, the other streams
            pairs.sort(key=lambda pair: pair[1])
        start = self.packing.start_of(packed)
        for depth, positions in self.product.terms(shared, rows, place):
            left: dict[int, Vector] = {}
            right: dict[int, Vector] = {}
            for row, vector in pairs:
                if row not in left and self.packs_left:
                    left[row] = self.packing.left(depth, row)
                elif row not in left:
                    left[row] = self.elements.at(self.product.left, positions[row])
                if vector not in right:
                    right[vector] = self.packing.right(start, depth, vector)
                cell, factor = sums[row, vector], left[row].spread(self.lanes)
                cell.set(self._multiply_add(factor, right[vector], cell.get()))
        for (row, vector), cell in sums.items():
            code.store(self.tile, ZERO + row * self.width + vector * self.lanes, cell.get())

    def _multiply_add(self, a: Vector, b: Vector, total: Vector) -> Vector:
        if a.dtype == pairing.PAIR:
            return pairing.multiply_add(a, b, total, self.kernel.target)
        return a.fma(b, total)

    def _finish(
        self, shared: Position, row: Position, place: Position, panel: Index, in_tile: Index
    ) -> None:
        """Compute and store the group's outputs for one of a tile's rows."""
        code, product, shape = self.code, self.product, self.result.shape
        is_light = len(self.kernel.group.nodes) <= 10 and self.vectors % 2 == 0
        is_light &= product.columns % (2 * self.lanes) <= self.lanes
        step = self.lanes * (2 if is_light else 1)
        blocks = panel * (self.width // step), (panel + 1) * (self.width // step)
        # A stride that doesn't divide an image leaves its last rows with fewer places.
        pixel = product.in_result(shared, row, place, ZERO)[1 : 1 + len(place)]
        with code.when(*itertools.chain.from_iterable(map(code.within, pixel, shape[1:]))):
            for block, lanes in code.blocks(product.columns, step, *blocks):
                column = (block * step).across_lanes()
                offset = column + (in_tile - panel) * self.width
                sums = code.load(self.tile, offset, self.dtype, lanes)
                position = product.in_result(shared, row, place, column)
                if self.kernel.per_task:
                    where = self.kernel.locate(self.result, position, shape)
                    sums += code.load(*where, self.dtype, lanes)
                self.elements.assume(self.result, position, sums)
                self.elements.store_outputs(position, lanes)
