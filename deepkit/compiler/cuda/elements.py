"""The walk over a group in CUDA C, in which a thread or a team of them computes one element."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from deepkit.compiler.cuda import faults, pointwise
from deepkit.compiler.cuda.code import Code, Scalar, type_name
from deepkit.compiler.fusion import Group
from deepkit.compiler.loops import elements
from deepkit.compiler.loops.index import Position
from deepkit.core.dtypes import BOOL
from deepkit.core.graph import Node, Value


class Elements(elements.Elements):
    """`team` threads compute each element together, `gap` apart, and `member` numbers them."""

    code: Code

    def __init__(
        self, group: Group, code: Code, pointer: Callable[[Value], str], team: int, gap: int
    ) -> None:
        super().__init__(group, code)
        self.pointer, self.team, self.gap = pointer, team, gap

    def load(self, value: Value, position: Position, shape: Sequence[int], lanes: int) -> Scalar:
        offset = self.code.offset(position, shape)
        return self.code.let(value.dtype, f"{self.pointer(value)}[{offset}]")

    def apply(self, name: str, *operands: Scalar) -> Scalar:
        dtype = BOOL if name in pointwise.COMPARISONS else operands[-1].dtype
        return self.code.let(
            dtype, pointwise.expression(name, operands[0].dtype, *map(str, operands))
        )

    def report(self, node: Node, culprit: Scalar) -> None:
        self.code.write(faults.report(self.pointer(faults.FAULT), node, culprit.name))

    def rule_pieces(self, node: Node, position: Position, lanes: int) -> Scalar:
        code, (x,), axes = self.code, node.inputs, node.params["axes"]
        sizes, (piece, *source) = [x.shape[axis] for axis in axes], position
        number = piece * node.output.shape[1 + max(axes)] + source[max(axes)]
        total, fill = math.prod(sizes), code.constant(node.params["fill"], x.dtype)
        inside = code.within(number, total)
        if inside:  # without a branch, so that sums over the same pieces share their loads
            number = code.index(code.clamped(code.word(number), total - 1), 0, total - 1)
        for axis, index in zip(axes, code.unravel(number, sizes), strict=True):
            source[axis] = index
        return inside[0].choose(self.at(x, source), fill) if inside else self.at(x, source)

    def parts_of(self, x: Value, axes: list[int], lanes: int) -> tuple[int, int]:
        """All threads of a block must reach a barrier, so a team can't meet in a loop or branch."""
        return self.team if self.team > 1 and not self.code.depth else 0, 1

    def visit_parts(self, sizes: list[int], parts: int) -> Iterator[tuple[Position, int]]:
        member = self.code.index(self.code.register("member"), 0, parts - 1)
        with self.code.loop(member, math.prod(sizes), parts) as number:
            yield self.code.unravel(number, sizes), 1

    def join_parts(self, total: Scalar, combine: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
        code, dtype = self.code, total.dtype
        parts = f"(({type_name(dtype)}*)shared + threadIdx.x)"
        code.write(f"{parts}[0] = {total};")
        with code.block(f"for (int half = {self.team // 2}; half; half /= 2)"):
            code.write("__syncthreads();")
            with code.when("member < half"):
                pair = [code.declare(dtype, f"{parts}[{n}]") for n in (0, f"half * {self.gap}")]
                code.write(f"{parts}[0] = {combine(*pair)};")
        code.write("__syncthreads();")
        joined = code.declare(dtype, f"{parts}[-member * {self.gap}]")
        code.write("__syncthreads();")
        return joined
