"""A product with a weight in training, of which each thread reads only its own rows.

    x @ w = x[:, rows_1] @ w[rows_1] + x[:, rows_2] @ w[rows_2] + ...

Threads share out a weight's update by rows, so those lie in their own caches. A thread that took
some samples or some columns of `x @ w` would have to fetch the other threads' rows in every step.
For a small batch, it is cheaper to exchange the terms.
"""

from __future__ import annotations

from collections.abc import Container
from fractions import Fraction

from deepkit.compiler.passes import is_switched_off, never_eager, simplify
from deepkit.core.dtypes import FLOAT
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.primitive import BY_NAME, Primitive

_FEWEST_BYTES = 2**16  # a smaller weight is soon fetched

_terms = Primitive(
    "sharded_matmul",
    forward=never_eager,
    shape=lambda x, w, count: (x.shape[0], count, w.shape[1]),
)


def with_sharded_weights(
    graph: Graph, trained: Container[Value], threads: int, scale: Fraction
) -> Graph:
    """Split the products with `trained` values, if that pays for a batch `scale` times as large."""

    def pays(node: Node) -> bool:
        x, w = node.inputs
        if _uncast(w) not in trained or not (x.ndim == w.ndim == 2 and x.size and w.dtype == FLOAT):
            return False
        rows, depth = x.shape
        is_large = w.nbytes > _FEWEST_BYTES
        return is_large and depth % threads == 0 and 2 * threads * rows * scale <= depth

    if threads == 1 or is_switched_off("sharding"):
        return graph
    nodes: list[Node] = []
    for node in graph.nodes:
        nodes += _in_terms(node, threads) if node.name == "matmul" and pays(node) else [node]
    is_changed = len(nodes) > len(graph.nodes)  # then results must learn which ops now make them
    return simplify(Graph(graph.inputs, nodes, graph.outputs), {}) if is_changed else graph


def _uncast(w: Value) -> Value:
    return _uncast(w.node.inputs[0]) if w.node and w.node.name == "cast" else w


def _in_terms(product: Node, count: int) -> list[Node]:
    rows, columns = product.output.shape
    terms = Node(_terms, product.inputs, {"count": count}, origin=product.origin)
    terms.outputs = (Value((rows, count, columns), FLOAT, terms),)
    total = Node(BY_NAME["sum"], terms.outputs, {"axes": (1,)}, origin=product.origin)
    total.outputs = (Value((rows, 1, columns), FLOAT, total),)
    shape = {"shape": (rows, columns)}
    return [terms, total, Node(BY_NAME["reshape"], total.outputs, shape, product.outputs)]
