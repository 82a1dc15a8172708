"""From groups to CUDA kernels. Groups that don't wait for each other share one launch."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

import numpy as np

from deepkit.compiler.cuda import faults, pointwise
from deepkit.compiler.cuda.code import HELPERS, Code, type_name
from deepkit.compiler.cuda.elements import Elements
from deepkit.compiler.fusion import SCATTER, Group
from deepkit.compiler.loops.elements import COMBINE
from deepkit.core.graph import Value

THREADS = 256  # in a block
PRELUDE = HELPERS + pointwise.HELPERS + faults.HELPERS

_WARP = 32
_BUSY_GPU = 2**17  # about how many threads a large GPU runs at once


def is_scatter(group: Group) -> bool:
    """Say whether the group's threads go through its operand, adding into zeros."""
    return group.nodes[0].name == SCATTER


def _team_for(group: Group) -> tuple[int, int]:
    """Return how many threads share each element's reductions, and how far apart they stand."""
    size = math.prod(group.shape)
    nodes = [node for node in group.nodes if node.name in COMBINE and node.output.size == size]
    if not nodes:
        return 1, 1
    node = max(nodes, key=lambda node: node.inputs[0].size)
    x, count = node.inputs[0], node.inputs[0].size // size
    # Neighbouring threads should read neighbouring memory, be it along the sum or across it.
    along = math.prod(x.shape[max(node.params["axes"]) + 1 :]) == 1
    wanted = min(_BUSY_GPU // size, count // 4, THREADS // (1 if along else min(size, 8)))
    wanted = max(wanted, min(count // 2, _WARP) if along else 1, 1)
    team = 1 << wanted.bit_length() - 1
    return team, 1 if along else THREADS // team


class Kernel:
    """One launch. Each group has a range of its blocks; the arguments are all pointers."""

    def __init__(self, name: str, groups: Sequence[Group], variables: Collection[Value]) -> None:
        self.name, self.groups = name, groups
        self.pointers: dict[Value, str] = {}
        self.blocks = 0
        parts = []
        for group in groups:
            first = self.blocks
            lines = self._write(group, guarded=any(x in variables for x in group.outputs))
            start = f"  const unsigned block = blockIdx.x - {first};"
            names = " + ".join(node.name for node in group.nodes)
            parts.append(
                "\n".join([f"if (blockIdx.x < {self.blocks}) {{  // {names}", start, *lines])
            )
        parameters = ", ".join(f"{type_name(x.dtype)}* {p}" for x, p in self.pointers.items())
        self.source = (
            f'extern "C" __global__ void __launch_bounds__({THREADS}) {name}({parameters}) {{\n'
            f"__shared__ unsigned long long shared[{THREADS}];\n"
            + "\n} else ".join(parts)
            + "\n}\n}\n"
        )

    def _pointer(self, value: Value) -> str:
        return self.pointers.setdefault(value, f"p{len(self.pointers)}")

    def _write(self, group: Group, guarded: bool) -> list[str]:
        largest = max(x.size for node in group.nodes for x in (*node.inputs, node.output))
        code = Code(np.dtype("int32" if largest < 2**30 else "int64"))
        team, gap = _team_for(group)
        shape = group.nodes[0].inputs[0].shape if is_scatter(group) else group.shape
        size, per_block = math.prod(shape), THREADS // team
        self.blocks += -(-size // per_block)
        if guarded:
            code.write(f"if (*{self._pointer(faults.FAULT)}) return;")
        place = f"threadIdx.x / {team}" if gap == 1 else f"threadIdx.x % {gap}"
        code.write(f"const int member = threadIdx.x / {gap} % {team};")
        wanted = code.let(
            code.word_dtype, f"({type_name(code.word_dtype)})block * {per_block} + {place}"
        )
        if team == 1:
            code.write(f"if ({wanted} >= {size}) return;")
        # Threads beyond the end still have to meet the others at the barriers.
        flat = (
            wanted
            if team == 1
            else code.let(code.word_dtype, f"{wanted} < {size} ? {wanted} : {size - 1}")
        )
        elements, position = (
            Elements(group, code, self._pointer, team, gap),
            code.unravel(code.index(flat, 0, size - 1), shape),
        )
        if is_scatter(group):
            (rows, indices), result = group.nodes[0].inputs, group.outputs[0]
            row = elements.row(indices, position[: indices.ndim], result.shape[0])
            target = code.offset((row, *position[indices.ndim :]), result.shape)
            code.write(
                f"atomicAdd({self._pointer(result)} + {target}, {elements.at(rows, position)});"
            )
            return code.lines
        # All outputs are computed before any is stored, since one may replace an input.
        order = [node.output for node in group.nodes if node.output in group.outputs]
        results = {value: elements.at(value, position) for value in order}
        with code.when(*["member == 0", f"{wanted} < {size}"] * (team > 1)):
            for value, name in results.items():
                code.write(f"{self._pointer(value)}[{flat}] = {name};")
        return code.lines
