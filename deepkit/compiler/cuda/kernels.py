"""From groups to CUDA kernels. A launch does a wave of groups, and the small ones after it."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from deepkit.compiler.cuda import faults, pointwise
from deepkit.compiler.cuda.code import HELPERS, Code, type_name
from deepkit.compiler.cuda.elements import Elements
from deepkit.compiler.fusion import SCATTER, Group
from deepkit.compiler.loops.elements import COMBINE
from deepkit.core.graph import Value

THREADS = 256  # in a block
BUSY_GPU = 2**17  # about how many threads a large GPU runs at once
FINISHED = Value((), np.dtype("uint32"))  # how many of the running kernel's blocks have finished

# The last block to arrive sees all that the others have written, and leaves the count at 0.
_LAST_BLOCK = """
__device__ inline bool is_last_block(unsigned* finished) {
  __shared__ bool is_last;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicInc(finished, gridDim.x - 1) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}
"""
PRELUDE = HELPERS + pointwise.HELPERS + faults.HELPERS + _LAST_BLOCK

_WARP = 32
_MOST_BLOCKS = 1024  # for a group, which then take several turns each


def is_scatter(group: Group) -> bool:
    """Say whether the group's threads go through its operand, adding into zeros."""
    return group.nodes[0].name == SCATTER


def widest_team(shape: Sequence[int], axes: Sequence[int], results: int) -> int:
    """Neighbouring threads should read neighbouring memory, be it along a sum or across it."""
    return THREADS // min(math.prod(shape[max(axes) + 1 :]), results, 8)


def _team_for(group: Group, threads: int) -> tuple[int, int]:
    """Return how many threads share each element's reductions, and how far apart they stand."""
    size = math.prod(group.shape)
    nodes = [node for node in group.nodes if node.name in COMBINE and node.output.size == size]
    if not nodes:
        return 1, 1
    node = max(nodes, key=lambda node: node.inputs[0].size)
    (x,) = node.inputs
    count, widest = x.size // size, widest_team(x.shape, node.params["axes"], size)
    along = widest == THREADS
    fewest = min(count // 2, _WARP) if along and threads > THREADS else 1
    team = 1 << max(min(threads // size, count // 4, widest), fewest, 1).bit_length() - 1
    return team, 1 if along else THREADS // team


class Kernel:
    """One launch, whose arguments are all pointers.

    Each group of the first wave has a range of the blocks. The block that finishes last does the
    other waves alone, which spares each of them a launch. In a branch, it does nothing unless the
    indices in `conditions` have these values.
    """

    def __init__(
        self,
        waves: Sequence[Sequence[Group]],
        variables: Collection[Value],
        conditions: Mapping[Value, int],
    ) -> None:
        self._variables = variables
        self.pointers: dict[Value, str] = {}
        self.blocks = 0
        lines = [f"__shared__ unsigned long long shared[{THREADS}];"]
        lines += [f"if (*{self._pointer(x)} != {n}) return;" for x, n in conditions.items()]
        for group in waves[0]:
            body, turns = self._write(group, BUSY_GPU)
            first, count = self.blocks, min(turns, _MOST_BLOCKS)
            self.blocks += count
            loop = _in_turns(group, body, f"blockIdx.x - {first}", turns, count)
            lines.append(f"if (blockIdx.x - {first} < {count}) {loop}")
        if waves[1:] and self.blocks > 1:
            lines.append(f"if (!is_last_block({self._pointer(FINISHED)})) return;")
        for wave in waves[1:]:
            lines.append("__syncthreads();")
            for group in wave:
                body, turns = self._write(group, THREADS)
                lines.append(_in_turns(group, body, "0", turns, 1))
        parameters = ", ".join(f"{type_name(x.dtype)}* {p}" for x, p in self.pointers.items())
        body_text = textwrap.indent("\n".join(lines), "  ")
        self.definition = f"({parameters}) {{\n{body_text}\n}}\n"

    def _pointer(self, value: Value) -> str:
        return self.pointers.setdefault(value, f"p{len(self.pointers)}")

    def _write(self, group: Group, threads: int) -> tuple[list[str], int]:
        """Return what a block does in one turn, and how many turns there are."""
        largest = max(x.size for node in group.nodes for x in (*node.inputs, node.output))
        code = Code(np.dtype("int32" if largest < 2**30 else "int64"))
        team, gap = _team_for(group, threads)
        shape = group.nodes[0].inputs[0].shape if is_scatter(group) else group.shape
        size, per_turn, word = math.prod(shape), THREADS // team, code.word_dtype
        turns = -(-size // per_turn)
        if any(x in self._variables for x in group.outputs):
            code.write(f"if (*{self._pointer(faults.FAULT)}) break;")
        place = f"threadIdx.x / {team}" if gap == 1 else f"threadIdx.x % {gap}"
        flat = wanted = code.let(word, f"({type_name(word)})turn * {per_turn} + {place}")
        if team == 1:
            code.write(f"if ({wanted} >= {size}) continue;")
        else:  # threads beyond the end still have to meet the others at the barriers
            code.write(f"const int member = threadIdx.x / {gap} % {team};")
            flat = code.let(word, f"{wanted} < {size} ? {wanted} : {size - 1}")
        elements = Elements(group, code, self._pointer, team, gap)
        position = code.unravel(code.index(flat, 0, size - 1), shape)
        if is_scatter(group):
            (rows, indices), result = group.nodes[0].inputs, group.outputs[0]
            row = elements.row(indices, position[: indices.ndim], result.shape[0])
            target = code.offset((row, *position[indices.ndim :]), result.shape)
            term = elements.at(rows, position)
            code.write(f"add_atomically({self._pointer(result)} + {target}, {term});")
            return code.lines, turns
        # All outputs are computed before any is stored, since one may replace an input.
        order = [node.output for node in group.nodes if node.output in group.outputs]
        results = {value: elements.at(value, position) for value in order}
        with code.when(*["member == 0", f"{wanted} < {size}"] * (team > 1)):
            for value, name in results.items():
                code.write(f"{self._pointer(value)}[{flat}] = {name};")
        return code.lines, turns


def _in_turns(group: Group, body: list[str], first: str, turns: int, step: int) -> str:
    head = f"for (unsigned turn = {first}; turn < {turns}; turn += {step})"
    return "\n".join([f"{head} {{  // {group}", *body, "}"])
