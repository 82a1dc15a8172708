"""The kernels for `winograd.py`. A few tiles at a time are transformed, multiplied in the cache,
and transformed back."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from deepkit.compiler.cpu.code import Cell
from deepkit.compiler.cpu.elements import Elements
from deepkit.compiler.cpu.kernel import Kernel
from deepkit.compiler.cpu.vector import Vector
from deepkit.compiler.cpu.winograd import matrices, tiles_along
from deepkit.compiler.loops.index import ZERO, Index, Position, flat_index
from deepkit.core.dtypes import FLOAT, INT
from deepkit.core.graph import Node, Value

_LINE = 16  # elements. So much more between two planes keeps them out of each other's cache sets
_CACHED_BYTES = 2**18  # of the tiles that are worked on together
_FEWEST_TILES, _MOST_TILES = 48, 96  # for a large kernel, which each round reads all of


def _times(matrix: np.ndarray, vectors: Sequence[Vector]) -> list[Vector]:
    """Multiply by a matrix of constants, with no instruction for a 0 and no product for a 1."""
    results = []
    for row in matrix:
        terms = sorted(
            ((x, v) for x, v in zip(row, vectors, strict=True) if x), key=lambda t: t[0] != 1
        )
        total = terms[0][1] if terms[0][0] == 1 else terms[0][1] * terms[0][0]
        for factor, vector in terms[1:]:
            is_plain = abs(factor) == 1
            total = (
                (total + vector if factor > 0 else total - vector)
                if is_plain
                else vector.fma(factor, total)
            )
        results.append(total)
    return results


def _transformed(matrix: np.ndarray, square: Sequence[Sequence[Vector]]) -> list[Vector]:
    """Return `matrix @ square @ matrix.T`, row after row.

    The points come in pairs of opposite sign, whose sum and difference have half as many terms.
    """
    size = max(matrix.shape)
    pairs = np.eye(size)
    for first in range(1 - size % 2, size - 2, 2):
        pairs[first : first + 2, first : first + 2] = [[1, 1], [1, -1]]
    halved = np.linalg.inv(pairs)
    stages = (halved @ matrix, pairs) if len(matrix) == size else (pairs, matrix @ halved)
    for _ in range(2):
        square = [_times(stages[1], _times(stages[0], line)) for line in zip(*square, strict=True)]
    return [*itertools.chain(*square)]


class _Planes:
    """Room in the scratch memory for one matrix at each point, with a row for each tile."""

    def __init__(self, start: int, count: int, rows: int, columns: int) -> None:
        self.start, self._row = start, columns + _LINE * (columns % 256 == 0)
        self._plane = rows * self._row + _LINE
        self.end = start + count * self._plane

    def at(self, point: Index | int, row: Index, column: Index | int) -> Index:
        return (row * self._row + point * self._plane + column + self.start).across_lanes()


class _Tiles:
    """What both kernels do: share out the tiles, transform them, and multiply in registers."""

    def __init__(self, kernel: Kernel, node: Node, filters: int, most_tiles: int) -> None:
        self.kernel, self.code, self.elements, self.node = (
            kernel,
            kernel.code,
            Elements(kernel),
            node,
        )
        self.window, self.m = node.params["window"], node.params["m"]
        self.height, self.width = node.params["tile"]
        self.x, self.lanes, self.points = (
            node.inputs[0],
            kernel.target.lanes(FLOAT),
            (self.m + 2) ** 2,
        )
        self.channels, self.filters = self.x.shape[-1], filters
        self.panels = -(-filters // self.width)
        self.grid = (self.x.shape[0], *(tiles_along(slide, self.m) for slide in self.window))
        self.by_sample = self.grid[0] == kernel.batch_size >= 2 * kernel.target.threads

        row_bytes = self.points * (self.channels + filters) * FLOAT.itemsize
        is_large = self.points * self.channels * filters * FLOAT.itemsize > _CACHED_BYTES
        wanted = most_tiles if is_large else min(max(_CACHED_BYTES // row_bytes, 16), most_tiles)
        each = math.prod(self.grid[1:])
        kernel.grain = max(round(wanted / each), 1) if self.by_sample else 1
        together = kernel.grain * each if self.by_sample else wanted
        rounds = max(round(together / wanted), 1)
        self.rows = math.ceil(together / rounds / self.height) * self.height
        kernel.grain = kernel.grain if self.by_sample else self.rows
        products = self.points * self.channels * math.ceil(filters / self.lanes)
        kernel.cycles = math.prod(self.grid) * products / 2
        self.inputs = _Planes(0, self.points, self.rows, -(-self.channels // _LINE) * _LINE)

    def reserve(self, size: int) -> None:
        self.kernel.scratch = Value((size + _LINE,), FLOAT)
        self.scratch = self.kernel.pointer(self.kernel.scratch)

    def load(self, index: Index, lanes: int) -> Vector:
        return self.code.load(self.scratch, index, FLOAT, lanes)

    @contextlib.contextmanager
    def rounds(self) -> Iterator[tuple[Index, Index]]:
        """Go through this call's tiles. Yield a round's first one, and how many it has."""
        each = math.prod(self.grid[1:]) if self.by_sample else 1
        begin, end = (n * each for n in self.kernel.divide_into(math.prod(self.grid) // each))
        with self.code.loop(begin, end, self.rows) as first:
            count = self.code.word(end - first).intrinsic("smin", self.rows)
            yield first, self.code.index(count, 1, self.rows)

    @contextlib.contextmanager
    def each_tile(self, first: Index, count: Index) -> Iterator[tuple[Index, Position]]:
        """Yield a tile's row in the planes, and the position of its first output."""
        code = self.code
        with code.loop(0, count) as row:
            number = code.index(code.word(first + row), 0, math.prod(self.grid) - 1)
            sample, *tile = code.unravel(number, self.grid, in_share=self.by_sample)
            parts = (code.divide(n, s.dilation) for n, s in zip(tile, self.window, strict=True))
            corner = (
                block * self.m * s.dilation + phase
                for (block, phase), s in zip(parts, self.window, strict=True)
            )
            yield row, (sample, *corner)

    def _inside(self, index: Index, size: int) -> tuple[Index, list[Vector]]:
        """Return the nearest place in the image, and a mask that clears what stands for padding."""
        conditions = self.code.within(index, size)
        if not conditions:
            return index, []
        if conditions[0] is False:
            return ZERO, [self.code.constant(0, INT)]
        place = self.code.clamped(self.code.word(index).intrinsic("smax", 0), size - 1)
        return self.code.index(place, 0, size - 1), [-conditions[0].astype(INT)]

    def transform(
        self, x: Value, corner: Position, matrix: np.ndarray, place: Callable[[int, Index], Index]
    ) -> None:
        """Transform the tile of `x` from `corner` on, and store each point at its `place`."""
        code, (sample, *starts) = self.code, corner
        rows, columns = (
            [self._inside(start + n * slide.dilation, size) for n in range(matrix.shape[1])]
            for start, slide, size in zip(starts, self.window, x.shape[1:], strict=False)
        )
        for block, lanes in code.blocks(x.shape[-1], self.lanes):
            channel = (block * self.lanes).across_lanes()

            def pixel(row: Index, column: Index, masks: list[Vector]) -> Vector:
                value = self.elements.at(x, (sample, row, column, channel), lanes)  # noqa: B023
                bits = value.spread(lanes).padded(self.lanes, 0).view(INT)  # noqa: B023
                return functools.reduce(operator.and_, masks, bits).view(FLOAT)

            square = [[pixel(i, j, above + beside) for j, beside in columns] for i, above in rows]
            for point, value in enumerate(_transformed(matrix, square)):
                code.store(self.scratch, place(point, block), value)

    def transform_inputs(self, first: Index, count: Index) -> None:
        with self.each_tile(first, count) as (row, (sample, *corner)):
            starts = (n - slide.before for n, slide in zip(corner, self.window, strict=True))
            self.transform(
                self.x,
                (sample, *starts),
                matrices(self.m).b.T,
                lambda point, block: self.inputs.at(point, row, block * self.lanes),
            )

    def multiplied(
        self,
        depth: Iterable[Index],
        left: Callable[[Index, int], Vector],
        right: Callable[[Index, int], Vector],
    ) -> dict[tuple[int, int], Vector]:
        """Return a register tile's sums, by row and first column."""
        rows, columns = range(self.height), range(0, self.width, self.lanes)
        zero = self.code.constant(0, FLOAT, self.lanes)
        sums = {pair: Cell(zero) for pair in itertools.product(rows, columns)}
        for step in depth:
            vectors = {column: right(step, column) for column in columns}
            for row in rows:
                factor = left(step, row).spread(self.lanes)
                for column, vector in vectors.items():
                    sums[row, column].set(factor.fma(vector, sums[row, column].get()))
        return {pair: cell.get() for pair, cell in sums.items()}


class Convolution(_Tiles):
    def __init__(self, kernel: Kernel, node: Node) -> None:
        super().__init__(kernel, node, node.output.shape[-1], _FEWEST_TILES)
        self.products = _Planes(self.inputs.end, self.points, self.rows, self.width)
        self.reserve(self.products.end)
        self.pixels = self.code.reserve(f"[{self.m**2 * self.width} x float]")

    def emit(self) -> None:
        code = self.code
        with self.rounds() as (first, count):
            self.transform_inputs(first, count)
            with code.loop(0, self.panels) as panel:
                with code.loop(0, self.points) as point, code.loop(0, count, self.height) as top:
                    self._multiply(panel, point, top)
                with self.each_tile(first, count) as (row, corner):
                    self._transform_back(row)
                    self._finish(panel, corner)

    def _multiply(self, panel: Index, point: Index, top: Index) -> None:
        """Rows past the last tile hold anything: their sums aren't used."""

        def weights(channel: Index, column: int) -> Vector:
            place = (panel * self.channels + channel) * self.width + column
            return self.elements.at(self.node.inputs[1], (point, place.across_lanes()), self.lanes)

        sums = self.multiplied(
            self.code.strides(self.channels, 2),
            lambda channel, row: self.load(self.inputs.at(point, top + row, channel), 1),
            weights,
        )
        for (row, column), total in sums.items():
            self.code.store(self.scratch, self.products.at(point, top + row, column), total)

    def _transform_back(self, row: Index) -> None:
        with self.code.loop(0, self.width, self.lanes) as column:
            flat = [
                self.load(self.products.at(n, row, column), self.lanes) for n in range(self.points)
            ]
            square = [flat[n : n + self.m + 2] for n in range(0, self.points, self.m + 2)]
            for pixel, value in enumerate(_transformed(matrices(self.m).a.T, square)):
                self.code.store(self.pixels, column + pixel * self.width, value)

    def _finish(self, panel: Index, corner: Position) -> None:
        """Compute and store the group's outputs for a tile's pixels."""
        code, result, vectors = self.code, self.node.output, self.width // self.lanes
        with code.loops((self.m, self.m)) as inside:
            place = [
                n + i * s.dilation for n, i, s in zip(corner[1:], inside, self.window, strict=True)
            ]
            with code.when(*itertools.chain(*map(code.within, place, result.shape[1:]))):
                start = flat_index(inside, (self.m, self.m)) * self.width - panel * self.width
                span = panel * vectors, (panel + 1) * vectors
                for block, lanes in code.blocks(self.filters, self.lanes, *span):
                    column = (block * self.lanes).across_lanes()
                    position = (corner[0], *place, column)
                    sums = code.load(self.pixels, column + start, FLOAT, lanes)
                    self.elements.assume(result, position, sums)
                    self.elements.store_outputs(position, lanes)


class KernelGrad(_Tiles):
    """Each task adds its tiles into a transformed kernel of its own."""

    def __init__(self, kernel: Kernel, node: Node) -> None:
        super().__init__(kernel, node, node.inputs[1].shape[-1], _MOST_TILES)
        self.gradients = _Planes(self.inputs.end, self.points * self.panels, self.rows, self.width)
        self.reserve(self.gradients.end)
        kernel.per_task = node.output

    def emit(self) -> None:
        code = self.code
        with self.rounds() as (first, count):
            self.transform_inputs(first, count)
            with self.each_tile(first, count) as (row, corner):

                def place(point: int, block: Index) -> Index:
                    panel, vector = code.divide(block, self.width // self.lanes)
                    return self.gradients.at(panel + point * self.panels, row, vector * self.lanes)

                self.transform(self.node.inputs[1], corner, matrices(self.m).a, place)
            with (
                code.loops((self.points, self.panels)) as (point, panel),
                code.loop(0, self.channels, self.height) as top,
            ):
                self._accumulate(point, panel, top, count)

    def _accumulate(self, point: Index, panel: Index, top: Index, count: Index) -> None:
        """Sums past the last channel or filter hold anything, and are cut off later."""
        code, result, plane = self.code, self.node.output, point * self.panels + panel

        def where(row: int, column: int) -> tuple[str, Index]:
            position = ZERO, point, panel, top + row, (ZERO + column).across_lanes()
            return self.kernel.locate(result, position, result.shape)

        def tiles() -> Iterator[Index]:
            with code.loop(0, count) as tile:
                yield tile

        sums = self.multiplied(
            tiles(),
            lambda tile, row: self.load(self.inputs.at(point, tile, top + row), 1),
            lambda tile, column: self.load(self.gradients.at(plane, tile, column), self.lanes),
        )
        for pair, total in sums.items():
            code.store(*where(*pair), total + code.load(*where(*pair), FLOAT, self.lanes))


GENERATORS: dict[str, Any] = {"winograd_conv": Convolution, "winograd_kernel_grad": KernelGrad}
