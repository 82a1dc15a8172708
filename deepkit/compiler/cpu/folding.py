"""Folding a frozen batch normalization into the convolution before it.

    (conv(x, kernel) + bias - mean) * scale + beta
        = conv(x, kernel * scale) + ((bias - mean) * scale + beta)

The kernel is scaled as it is packed for the tiles, so no second copy of it is kept.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.core.dtypes import is_float, is_half
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.primitive import BY_NAME, Primitive

# A product that is computed wherever it is read, as a view is.
Primitive("scaled", forward=lambda xp, x, scale: x * scale, shape=lambda x, scale: x.shape)


def fold_normalizations(graph: Graph, changing: Sequence[Value]) -> Graph:
    """Fold wherever the kernel, scales and shifts don't follow from the `changing` inputs."""
    unsteady = graph.downstream_of(changing)
    users = graph.users()

    def step_after(y: Value) -> Node | None:
        """Return the only op that uses `y`, if it scales or shifts each channel."""
        node = users[y][0] if len(users[y]) == 1 else None
        if node is None or node.name not in ("add", "subtract", "multiply"):
            return None
        first, other = node.inputs
        other = other if first is y else first
        is_per_channel = other.size == (other.shape or (1,))[-1] and node.output.shape == y.shape
        is_in_order = first is y or node.name != "subtract"
        return node if is_per_channel and is_in_order and other not in unsteady else None

    replacements: dict[Node, list[Node]] = {}
    for conv in graph.nodes:
        if conv.name != "conv" or conv.inputs[1] in unsteady:
            continue
        chain, dtype = [conv], conv.output.dtype
        while step := step_after(chain[-1].output):
            chain.append(step)
        if is_float(dtype) and not is_half(dtype) and any(n.name == "multiply" for n in chain):
            replacements |= {node: [] for node in chain} | {chain[-1]: _folded(chain)}
    nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]
    return Graph(graph.inputs, nodes, graph.outputs)


def _folded(chain: list[Node]) -> list[Node]:
    conv, nodes = chain[0], list[Node]()

    def add_node(name: str, *inputs: Value, origin: str, **params: Any) -> Value:
        node = Node(BY_NAME[name], inputs, params, origin=origin)
        shape = conv.output.shape if params else np.broadcast_shapes(*(x.shape for x in inputs))
        node.outputs = (Value(shape, conv.output.dtype, node),)
        nodes.append(node)
        return node.output

    scale, shift = (
        Value((), conv.output.dtype, None, np.array(n, conv.output.dtype)) for n in (1, 0)
    )
    for before, step in itertools.pairwise(chain):
        (operand,) = (x for x in step.inputs if x is not before.output)
        shift = add_node(step.name, shift, operand, origin=step.origin)
        if step.name == "multiply":
            scale = add_node("multiply", scale, operand, origin=step.origin)
    x, kernel = conv.inputs
    # A depthwise convolution doesn't pack its kernel, which is small.
    how = "multiply" if kernel.shape[-2] == 1 else "scaled"
    kernel = add_node(how, kernel, scale, origin=conv.origin)
    y = add_node("conv", x, kernel, origin=conv.origin, **conv.params)
    add_node("add", y, shift, origin=chain[-1].origin)
    nodes[-1].outputs = chain[-1].outputs
    return nodes
