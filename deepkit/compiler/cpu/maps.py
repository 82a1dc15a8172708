"""The loops for a group without a contraction: visit every position, a vector at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator

from deepkit.compiler.cpu.code import FEW_CHANNELS, WORD
from deepkit.compiler.cpu.elements import Elements
from deepkit.compiler.cpu.kernel import Kernel
from deepkit.compiler.cpu.vector import transposed
from deepkit.compiler.fusion import Group, is_pointwise
from deepkit.compiler.loops.index import ZERO, Index, Position
from deepkit.core.dtypes import FLOAT
from deepkit.core.graph import Node

_STRIDED = ("broadcast", "iota", "reshape", "slice")  # views whose lanes lie evenly apart
_MANY_PIXELS = 2**14  # elements, from which on speed matters more than longer code


def _contiguous_from(group: Group) -> int:
    """Return the first of the trailing axes that the group can treat as one long axis."""
    shape = group.shape
    real = [axis for axis, size in enumerate(shape) if size > 1]
    shapes: set[tuple[int, ...]] = set()
    first = 0
    for node in group.nodes:
        if is_pointwise(node) or node.name == "broadcast":
            shapes.update((1,) * (len(shape) - x.ndim) + x.shape for x in node.inputs)
        elif node.name in ("slice", "gather") and node.output.ndim == len(shape):
            first = max(first, _whole_from(node, group))
        elif node.name != "iota" and not (node.name == "reshape" and node.inputs[0] in group.loads):
            return real[-1]
    while len(real) > 1 and real[-2] >= first:
        if any((s[real[-2]] == 1) != (s[real[-1]] == 1) for s in shapes):
            break
        real.pop()
    return real[-1]


def _whole_from(node: Node, group: Group) -> int:
    """Return the axis from which on a slice or a gather takes elements that lie side by side."""
    x, rank = node.inputs[0], node.output.ndim
    if x not in group.loads and (x.node is None or x.node.name != "slice"):
        return rank
    if node.name == "gather":
        return node.inputs[1].ndim
    spans = list(enumerate(node.params["block"]))
    cuts = [axis + (span.step != 1) for axis, span in spans if span != range(x.shape[axis])]
    return max(cuts, default=0)


def _takes_rows(node: Node) -> bool:
    """Say whether an op gathers, but leaves the last two axes whole."""
    return node.name == "gather" and node.inputs[0].ndim > 2


def _goes_by_pixels(group: Group, lanes: int) -> bool:
    """Say whether the lanes had better run along the axis before a short last one."""
    *_, width, channels = (1, 1, *group.shape)
    is_plain = all(is_pointwise(n) or n.name in _STRIDED or _takes_rows(n) for n in group.nodes)
    is_short = 1 < channels <= FEW_CHANNELS and _contiguous_from(group) == len(group.shape) - 1
    is_large = len(group.shape) > 2 and width >= lanes and math.prod(group.shape) >= _MANY_PIXELS
    return is_plain and is_large and is_short


def lanes_for(kernel: Kernel, length: int) -> int:
    """Return how many elements to compute at once. Short loops get several registers' worth."""
    nodes, one = kernel.group.nodes, kernel.target.lanes(FLOAT)
    names = {node.name for node in nodes}
    # A fold tests each of its taps, once for all the lanes.
    lanes = one * (4 if "fold" in names else 1 if len(nodes) > 10 else 4 if "sum" in names else 2)
    # LLVM takes apart a vector that is wider than a register, unless its width is a power of two.
    while length % lanes > one and (length % lanes).bit_count() > 1:
        lanes //= 2
    return lanes


def emit_map(kernel: Kernel) -> None:
    """Write the kernel for a group of elementwise ops, views, windows and reductions."""
    group, code, shape = kernel.group, kernel.code, kernel.group.shape
    elements, lanes, batch_size = Elements(kernel), kernel.target.lanes(FLOAT), kernel.batch_size
    touched = (max(x.size for x in (node.output, *node.inputs)) for node in group.nodes)
    kernel.cycles = sum(touched) / kernel.target.lanes(FLOAT)
    if math.prod(shape) == 1:
        elements.store_outputs((ZERO,) * len(shape), 1)
        return

    # Dividing by samples lets this kernel follow others through the batch, in the cache.
    by_sample = shape[0] == batch_size > 1 and (batch_size <= 1024 or math.prod(shape[1:]) >= lanes)
    if (axis := _turned_axis(group, lanes)) is not None:
        _emit_turned(kernel, elements, axis, by_sample and axis > 0)
        return
    if _goes_by_pixels(group, lanes):
        _emit_pixels(kernel, elements, by_sample)
        return
    split = max(_contiguous_from(group), by_sample)
    outer, length = shape[:split], math.prod(shape[split:])
    lanes = lanes_for(kernel, length)
    # The innermost axis runs past its end, through all the contiguous axes before it.
    innermost = max((axis for axis in range(split, len(shape)) if shape[axis] > 1), default=None)

    def compute(leading: Position, blocks: Iterator[tuple[Index, int]]) -> None:
        for block, width in blocks:
            along = (block * lanes).across_lanes()
            trailing = (along if axis == innermost else ZERO for axis in range(split, len(shape)))
            elements.store_outputs((*leading, *trailing), width)

    if by_sample:
        share = kernel.divide_into(batch_size)
        with code.loop(*share, in_share=True) as sample, code.loops(outer[1:]) as others:
            compute((sample, *others), code.blocks(length, lanes))
    elif math.prod(outer) >= min(8 * kernel.target.threads, length / lanes):
        with code.loop(*kernel.divide_into(math.prod(outer))) as row:
            compute(code.unravel(row, outer), code.blocks(length, lanes))
    else:
        share = kernel.divide_into(-(-length // lanes))
        with code.loops(outer) as leading:
            compute(leading, code.blocks(length, lanes, *share))


def _turned_axis(group: Group, lanes: int) -> int | None:
    """If the group only transposes, return the axis along which its operand lies in memory."""
    first, *others = group.nodes
    if others or first.name != "permute" or first.output.dtype != FLOAT:
        return None
    axis = first.params["axes"].index(len(group.shape) - 1)
    is_large = (
        min(group.shape[axis], group.shape[-1]) >= lanes and first.output.size >= _MANY_PIXELS
    )
    return axis if is_large and axis < len(group.shape) - 1 else None


def _emit_turned(kernel: Kernel, elements: Elements, axis: int, by_sample: bool) -> None:
    """Read squares along `axis`, and turn them in registers. The last ones overlap the others."""
    code, (result,), lanes = kernel.code, kernel.group.outputs, kernel.target.lanes(FLOAT)
    *outer, width = result.shape
    length, outer[axis] = outer[axis], -(-outer[axis] // lanes)
    kernel.cycles *= 4
    each = math.prod(outer[1:]) if by_sample else 1
    begin, end = kernel.divide_into(math.prod(outer) // each)
    with code.loop(begin * each, end * each) as number, code.loop(0, width, lanes) as offset:
        place = [*code.unravel(number, outer, by_sample)]
        top, left = (
            code.minimum(place[axis] * lanes, length - lanes),
            code.minimum(offset, width - lanes),
        )
        place[axis] = top.across_lanes()
        square = [elements.at(result, (*place, left + n), lanes) for n in range(lanes)]
        for n, row in enumerate(transposed(square)):
            place[axis] = top + n
            kernel.store(result, (*place, left), row)


def _emit_pixels(kernel: Kernel, elements: Elements, by_sample: bool) -> None:
    code, (*outer, width, _) = kernel.code, kernel.group.shape
    lanes = kernel.target.lanes(FLOAT)

    def compute(leading: Position) -> None:
        for block, count in code.blocks(width, lanes):
            elements.store_pixels((*leading, (block * lanes).across_lanes()), count)

    if by_sample:
        share = kernel.divide_into(kernel.batch_size)
        with code.loop(*share, in_share=True) as sample, code.loops(outer[1:]) as others:
            compute((sample, *others))
    else:
        with code.loop(*kernel.divide_into(math.prod(outer))) as row:
            compute(code.unravel(row, outer))


def emit_scatter(kernel: Kernel) -> None:
    """Add rows into zeros. Each task takes a range of the result, so none waits and sums repeat."""
    code, node, elements = kernel.code, kernel.group.nodes[-1], Elements(kernel)
    (rows, indices), result = node.inputs, node.output
    length, *inner = result.shape
    lanes, kernel.cycles = kernel.target.lanes(result.dtype), (rows.size + result.size) / 4
    begin, end = kernel.divide_into(length)
    kernel.grain = length  # each call goes through all the indices

    def vectors() -> Iterator[tuple[Position, int]]:
        with code.loops(inner[:-1]) as leading:
            for block, width in code.blocks(math.prod(inner[-1:]), lanes):
                yield (*leading, (block * lanes).across_lanes())[: len(inner)], width

    with code.loop(begin, end) as row:
        for rest, width in vectors():
            zeros = code.constant(0, result.dtype, width)
            code.store(*kernel.locate(result, (row, *rest), result.shape), zeros)
    with code.loops(indices.shape) as which:
        number = elements.at(indices, which).astype(WORD)
        with code.when(number >= code.word(begin), number < code.word(end)):
            for rest, width in vectors():
                where = kernel.locate(
                    result, (code.index(number, 0, length - 1), *rest), result.shape
                )
                total = code.load(*where, result.dtype, width)
                code.store(*where, total + elements.at(rows, (*which, *rest), width))
