"""Matrix products, convolutions and their gradients, each described as the same problem:

    result[shared, row, place, column] = sum over depth of
        left[shared, row, place, depth] * right[shared, depth, column]

All rows of a tile go through the same depth. If a convolution's windows stay inside the image, its
rows are all pixels of all images. If they reach into padding, the rows are the images and the
places are the pixels: then a tile meets the padding at the same taps, and skips them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from deepkit.compiler.cpu.elements import Elements
from deepkit.compiler.fusion import is_pointwise
from deepkit.compiler.loops.code import Condition
from deepkit.compiler.loops.elements import broadcast_position, tap_place
from deepkit.compiler.loops.index import ZERO, Index, Position
from deepkit.core.graph import Node, Value
from deepkit.core.tensor import Shape
from deepkit.ops.neural.windows import Slide, counts, lengths, taps

# Sums up to this long are written out, since loops would cost more than they do.
_SHORT_DEPTH, _FEW_CHANNELS = 27, 6
_LARGE = 2**14
_ROWS_AT_ONCE = 256
Term = tuple[Position, list[Position]]  # a position in the depth, and in `left` for each row


def missing_windows(slide: Slide) -> tuple[int, int]:
    """Return how many more windows each end needs for every pixel to be reached by every tap."""
    last = -(-slide.length // slide.stride) * slide.stride - 1
    first = max((slide.taps - 1) * slide.dilation - slide.before, 0) // slide.stride
    return first, max((last + slide.before) // slide.stride + 1 - slide.count, 0)


def real_pairs(s: Slide) -> int:
    """Count the pairs of a window and a tap that lie inside the image."""
    starts = (tap * s.dilation - s.before for tap in range(s.taps))
    spans = (
        (max(-(x // s.stride), 0), min((s.length - 1 - x) // s.stride + 1, s.count)) for x in starts
    )
    return max(sum(max(end - first, 0) for first, end in spans), 1)


class Product:
    """The sizes of one problem, and where its indices lead in the three arrays."""

    shared: Shape = ()
    rows: Shape
    places: Shape = ()
    depth: Shape
    columns: int
    right_is_transposed = False  # whether the depth, rather than the columns, lies side by side
    left_is_transposed = False  # whether the rows, rather than the depth, lie side by side
    together = 1  # how many of the first shared axis go into one sum
    sums_samples = False  # whether the depth runs over the batch, as in a weight's gradient

    def __init__(self, node: Node, elements: Elements) -> None:
        self.node, self.elements, self.code = node, elements, elements.code
        self.kernel, (self.left, self.right) = elements.kernel, node.inputs

    @property
    def usual_depth(self) -> Shape:
        return (int(self.depth[0] * self.kernel.scale),) if self.sums_samples else self.depth

    @property
    def unroll(self) -> int:
        """Writing out several terms at a time runs a twentieth faster, and compiles slower."""
        largest = max(map(self.kernel.usual_size, (self.left, self.right, self.node.output)))
        return 4 if largest >= _LARGE else 1

    def depth_bounds(self, shared: Position) -> list[Index | int]:
        return [self.kernel.at_run_time(self.depth[0])] if self.sums_samples else [*self.depth]

    def terms(self, shared: Position, rows: Sequence[Position], place: Position) -> Iterator[Term]:
        """Open the loops over the depth, and yield from inside them."""
        raise NotImplementedError

    def in_right(self, shared: Position, depth: Position, column: Index) -> Position:
        raise NotImplementedError

    def in_result(
        self, shared: Position, row: Position, place: Position, column: Index
    ) -> Position:
        raise NotImplementedError

    def is_transposed(self, x: Value) -> bool:
        """Say whether the last axis but one is the one that lies side by side in memory."""
        axis = x.ndim - 2
        while x not in self.elements.kernel.group.loads and x.node is not None:
            if x.node.name not in ("permute", "slice"):
                break
            axis, x = x.node.params.get("axes", range(x.ndim))[axis], x.node.inputs[0]
        return axis == x.ndim - 1


class MatMul(Product):
    def __init__(self, node: Node, elements: Elements) -> None:
        super().__init__(node, elements)
        *leading, self.columns = node.output.shape
        self.depth = self.left.shape[-1:]
        self.left_is_transposed, self.right_is_transposed = map(self.is_transposed, node.inputs)
        stacked = len(leading) - 1 if math.prod(self.right.shape[:-2]) > 1 else 0
        self.shared, self.rows = tuple(leading[:stacked]), tuple(leading[stacked:])
        is_gradient = self.left_is_transposed and not (self.right_is_transposed or stacked)
        (depth,), has_pairs = self.depth, self.left.dtype != node.output.dtype
        terms = (2 * depth, 2 * depth - 1) if has_pairs else (depth,)
        self.sums_samples = is_gradient and any(map(self.kernel.follows_batch, terms))
        self._leading = tuple(leading)
        if not stacked and leading[0] != self.kernel.batch_size and self._treats_rows_alike():
            self.rows = (math.prod(leading),)  # such as time steps and samples

    def _treats_rows_alike(self) -> bool:
        others = [node for node in self.kernel.group.nodes if node is not self.node]
        shapes = {x.shape[:-1] for node in others for x in node.inputs} - {self._leading}
        return all(map(is_pointwise, others)) and all(math.prod(shape) == 1 for shape in shapes)

    def _in_leading(self, shared: Position, row: Position) -> Position:
        """Where all rows are one axis, the last of theirs runs past its end."""
        if len(shared) + len(row) == len(self._leading):
            return (*shared, *row)
        last = max((axis for axis, size in enumerate(self._leading) if size > 1), default=0)
        return tuple(row[0] if axis == last else ZERO for axis in range(len(self._leading)))

    def terms(self, shared: Position, rows: Sequence[Position], place: Position) -> Iterator[Term]:
        (end,), starts = self.depth_bounds(shared), [self._in_leading(shared, row) for row in rows]
        for k in self.code.strides(end, self.unroll):
            yield (k,), [broadcast_position((*start, k), self.left.shape) for start in starts]

    def in_right(self, shared: Position, depth: Position, column: Index) -> Position:
        stack = shared or (ZERO,) * (self.right.ndim - 2)
        return broadcast_position((*stack, *depth, column), self.right.shape)

    def in_result(
        self, shared: Position, row: Position, place: Position, column: Index
    ) -> Position:
        return (*self._in_leading(shared, row), column)


class ShardedMatMul(Product):
    """The terms of `sharding.py`: one for each part of the depth."""

    def __init__(self, node: Node, elements: Elements) -> None:
        super().__init__(node, elements)
        rows, count, self.columns = node.output.shape
        self.shared, self.rows, self.depth = (count,), (rows,), (self.right.shape[0] // count,)

    def terms(self, shared: Position, rows: Sequence[Position], place: Position) -> Iterator[Term]:
        for k in self.code.strides(self.depth[0], self.unroll):
            yield (k,), [(*row, shared[0] * self.depth[0] + k) for row in rows]

    def in_right(self, shared: Position, depth: Position, column: Index) -> Position:
        return (shared[0] * self.depth[0] + depth[0], column)

    def in_result(
        self, shared: Position, row: Position, place: Position, column: Index
    ) -> Position:
        return (*row, *shared, column)


class Conv(Product):
    def __init__(self, node: Node, elements: Elements) -> None:
        super().__init__(node, elements)
        self.window, groups = node.params["window"], node.params["groups"]
        self.shared, self.columns = (groups,), node.output.shape[-1] // groups
        self.depth = (*taps(self.window), self.left.shape[-1] // groups)
        batch, *pixels, _ = node.output.shape
        # A pixel is `coarse * period + place`. Pixels with the same place use the same taps.
        periods = self.periods()
        self.is_inside, self.places = periods is not None, periods or tuple(pixels)
        self.rows = (batch, *(-(-size // n) for size, n in zip(pixels, self.places, strict=True)))

    def periods(self) -> Shape | None:
        """Return how far apart the pixels of a tile are, or None if there is padding to skip."""
        return None if any(any(s.padding) for s in self.window) else (1,) * len(self.window)

    def source(self, slide: Slide, place: Index, tap: Index) -> tuple[Index, int, list[Condition]]:
        """Return a tap's pixel in `left`, as `first + coarse * step`, and when there is one."""
        index = tap_place(slide, place, tap)
        return index, slide.stride, self.code.within(index, slide.length)

    def terms(self, shared: Position, rows: Sequence[Position], place: Position) -> Iterator[Term]:
        is_short, channels = math.prod(self.depth) <= _SHORT_DEPTH, self.depth[-1]

        def nest(chosen: Position, pixels: list[Position]) -> Iterator[Term]:
            axis = len(chosen)
            if axis == len(self.window):
                for c in self.code.strides(
                    channels, channels if is_short or channels <= _FEW_CHANNELS else self.unroll
                ):
                    yield (*chosen, c), [(*pixel, shared[0] * channels + c) for pixel in pixels]
                return
            for tap in self.code.steps(self.depth[axis], is_short):
                first, step, conditions = self.source(self.window[axis], place[axis], tap)
                if not any(condition is False for condition in conditions):
                    with self.code.when(*conditions):
                        pairs = zip(pixels, rows, strict=True)
                        yield from nest(
                            (*chosen, tap), [(*p, first + row[1 + axis] * step) for p, row in pairs]
                        )

        return nest((), [row[:1] for row in rows])

    def in_right(self, shared: Position, depth: Position, column: Index) -> Position:
        return (*depth, shared[0] * self.columns + column)

    def in_result(
        self, shared: Position, row: Position, place: Position, column: Index
    ) -> Position:
        pixel = (i * period + p for i, period, p in zip(row[1:], self.places, place, strict=True))
        return (row[0], *pixel, shared[0] * self.columns + column)


class ConvInputGrad(Conv):
    """Each pixel of the image collects from the windows that it lies in."""

    right_is_transposed = True

    def periods(self) -> Shape | None:
        is_inside = not any(any(missing_windows(slide)) for slide in self.window)
        return tuple(slide.stride for slide in self.window) if is_inside else None

    def source(self, slide: Slide, place: Index, tap: Index) -> tuple[Index, int, list[Condition]]:
        start = place + slide.before - tap * slide.dilation
        first, conditions = self.elements.multiple_of(start, slide.stride, slide.count)
        return first, 1, conditions

    def in_right(self, shared: Position, depth: Position, column: Index) -> Position:
        return (*depth[:-1], column, shared[0] * self.depth[-1] + depth[-1])


class KernelGrad(Product):
    """Rows are a kernel's taps and channels, and the depth is one image's windows.

    The image comes padded. Each task adds its images into a kernel of its own.
    """

    left_is_transposed = True

    def __init__(self, node: Node, elements: Elements) -> None:
        super().__init__(node, elements)
        self.window, groups = node.params["window"], node.params["groups"]
        assert self.left.shape[1:-1] == lengths(self.window)
        self.shared, self.rows = (self.left.shape[0], groups), node.output.shape[1:-1]
        self.depth, self.columns = counts(self.window), self.right.shape[-1] // groups

    def terms(self, shared: Position, rows: Sequence[Position], place: Position) -> Iterator[Term]:
        image, first = shared[0], shared[1] * self.rows[-1]
        with self.code.loops(self.depth[:-1]) as outer:
            for last in self.code.strides(self.depth[-1], self.unroll):
                depth = (*outer, last)
                yield (
                    depth,
                    [(image, *map(tap_place, self.window, depth, r), first + r[-1]) for r in rows],
                )

    def in_right(self, shared: Position, depth: Position, column: Index) -> Position:
        return (shared[0], *depth, shared[1] * self.columns + column)

    def in_result(
        self, shared: Position, row: Position, place: Position, column: Index
    ) -> Position:
        return (ZERO, *row, shared[1] * self.columns + column)


class WeightGrad(KernelGrad):
    """`left.T @ right` over many rows. A task adds up its share of them, some at a time."""

    together = _ROWS_AT_ONCE

    def __init__(self, node: Node, elements: Elements) -> None:
        super().__init__(node, elements)
        self.depth = (self.together,)

    def depth_bounds(self, shared: Position) -> list[Index | int]:
        count = self.code.word(self.kernel.end - shared[0]).intrinsic("smin", self.together)
        return [self.code.index(count, 1, self.together)]

    def terms(self, shared: Position, rows: Sequence[Position], place: Position) -> Iterator[Term]:
        for k in self.code.strides(self.depth_bounds(shared)[0], self.unroll):
            yield (k,), [(shared[0] + k, *row) for row in rows]

    def in_right(self, shared: Position, depth: Position, column: Index) -> Position:
        return (shared[0] + depth[0], column)


PRODUCTS: dict[str, type[Product]] = {
    "matmul": MatMul,
    "sharded_matmul": ShardedMatMul,
    "conv": Conv,
    "conv_input_grad": ConvInputGrad,
    "partial_kernel_grad": KernelGrad,
    "partial_weight_grad": WeightGrad,
}
