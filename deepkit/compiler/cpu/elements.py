"""The walk over a group in LLVM's language, a vector of neighbouring elements at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from deepkit.compiler.cpu import pairing, pointwise
from deepkit.compiler.cpu.code import Code
from deepkit.compiler.cpu.kernel import FAULT, Kernel
from deepkit.compiler.cpu.vector import Vector, picked
from deepkit.compiler.loops import elements
from deepkit.compiler.loops.elements import broadcast_position
from deepkit.compiler.loops.index import ZERO, Position
from deepkit.core.graph import Node, Value


class Elements(elements.Elements):
    code: Code

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.group, kernel.code)
        self.kernel = kernel

    def load(self, value: Value, position: Position, shape: Sequence[int], lanes: int) -> Vector:
        return self.code.load(*self.kernel.locate(value, position, shape), value.dtype, lanes)

    def store_outputs(self, position: Position, lanes: int) -> None:
        """Compute the group's outputs, and only then store them: one may replace an input."""
        group = self.group
        for value in (node.output for node in group.nodes if node.output in group.outputs):
            self.at(value, position, lanes)
        for value in group.outputs:
            self.kernel.store(value, position, self.at(value, position, lanes).spread(lanes))

    def store_pixels(self, position: Position, lanes: int) -> None:
        """The same for all channels at once, where the lanes of `position` run along the pixels."""
        group = self.group
        places = [(*position, ZERO + channel) for channel in range(group.shape[-1])]
        pixels = {
            value: [self.at(value, place, lanes).spread(lanes) for place in places]
            for value in (node.output for node in group.nodes if node.output in group.outputs)
        }
        for value, channels in pixels.items():
            for part in range(count := len(channels)):
                order = [divmod(n, count)[::-1] for n in range(part * lanes, (part + 1) * lanes)]
                row = picked(channels, order) if lanes > 1 else channels[part]
                self.kernel.store(value, (*position, ZERO + part * lanes), row)

    def apply(self, name: str, *operands: Vector) -> Vector:
        rule = pointwise.rule_for(name, operands[0].dtype)
        assert rule is not None
        return rule(*operands)

    def rule_broadcast(self, node: Node, position: Position, lanes: int) -> Vector:
        """A mean's gradient is `1 / size` everywhere. Read from memory, it suits any batch size."""
        (x,) = node.inputs
        if self.group.contraction and x.constant is not None and x.size == 1:
            return self.load(x, (ZERO,) * x.ndim, x.shape, 1)
        return super().rule_broadcast(node, position, lanes)

    def rule_scaled(self, node: Node, position: Position, lanes: int) -> Vector:
        x, scale = (self.at(x, broadcast_position(position, x.shape), lanes) for x in node.inputs)
        return self.apply("multiply", x, scale)

    rule_widened = elements.Elements.rule_cast

    def rule_pair(self, node: Node, position: Position, lanes: int) -> Vector:
        return pairing.joined(*(self.at(x, position, lanes) for x in node.inputs))

    def report(self, node: Node, culprit: Vector) -> None:
        self.code.store(self.kernel.pointer(FAULT), ZERO, self.code.constant(1))

    def parts_of(self, x: Value, axes: list[int], lanes: int) -> tuple[int, int]:
        """If the elements to combine lie side by side, the lanes run along them."""
        if not axes or math.prod(x.shape[axes[-1] + 1 :]) > 1 or (size := x.shape[axes[-1]]) < 8:
            return 0, lanes
        lanes = self.kernel.target.lanes(x.dtype)
        lanes *= next((n for n in (4, 2) if n * lanes <= size and size % (n * lanes) <= lanes), 1)
        return lanes, lanes

    def visit_parts(self, sizes: list[int], parts: int) -> Iterator[tuple[Position, int]]:
        for counters in self.visit(sizes[:-1]):
            for block, width in self.code.blocks(sizes[-1], parts):
                yield (*counters, (block * parts).across_lanes()), width

    def join_parts(self, total: Vector, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        while total.lanes > 1:
            order, half = list(range(total.lanes)), total.lanes // 2
            total = combine(total.shuffled(order[:half]), total.shuffled(order[half:]))
        return total
