"""What follows a product or a convolution, done by the library before it stores the result.

    relu(gemm(a, b) + bias)  ->  gemm(a, b, bias, epilogue="relu")
    gemm(a, b) + term        ->  gemm(a, b, term, epilogue="total"), in the term's own memory

That spares a launch, and a pass over the result.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from deepkit.compiler.fusion import LIBRARY_CALLS, is_pointwise
from deepkit.core.dtypes import FLOAT, is_half
from deepkit.core.graph import Graph, Node, Value

_Users = dict[Value, list[Node | None]]


def _only_user(value: Value, name: str, users: _Users) -> Node | None:
    node = users[value][0] if len(users[value]) == 1 else None
    return node if node is not None and node.name == name else None


def _next_op(value: Value, name: str, users: _Users) -> list[Node]:
    """Return the op `name` if nothing else needs `value`; for a half, with the casts around it."""
    chain: list[Node] = []
    for each in ("cast", name, "cast") if is_half(value.dtype) else (name,):
        node = _only_user(chain[-1].output if chain else value, each, users)
        if node is None or node.output.shape != value.shape:
            return []
        chain.append(node)
    is_plain = len(chain) == 1 or chain[0].output.dtype == FLOAT
    return chain if is_plain and chain[-1].output.dtype == value.dtype else []


def _other_term(addition: list[Node], product: Value, users: _Users) -> tuple[Value, bool]:
    """Return what is added to the product, and whether that is all it is used for."""
    ours = addition[0].output if is_half(product.dtype) else product
    (term,) = (x for x in addition[len(addition) // 2].inputs if x is not ours)
    if is_half(product.dtype) and term.node is not None and term.node.name == "cast":
        return term.node.inputs[0], len(users[term]) == len(users[term.node.inputs[0]]) == 1
    return term, len(users[term]) == 1


def _candidates(call: Node, users: _Users, in_loop: bool) -> Iterator[tuple[Node, Node]]:
    """Yield the calls that could replace this one, the best first, with the last op they absorb."""
    product = call.output
    if not (addition := _next_op(product, "add", users)):
        return
    (term, is_spare), endings = _other_term(addition, product, users), {}
    if term.shape[-1:] == (term.size,) == product.shape[-1:] and not in_loop:
        endings = {"relu": _next_op(addition[-1].output, "relu", users), "bias": addition}
    elif term.shape == product.shape and is_spare and term.node and is_pointwise(term.node):
        endings = {"total": addition}
    for epilogue, ops in endings.items():
        if ops and term.dtype == product.dtype:
            inputs, params = (*call.inputs, term), call.params | {"epilogue": epilogue}
            yield replace(call, inputs=inputs, params=params, outputs=ops[-1].outputs), ops[-1]


def with_epilogues(graph: Graph, is_possible: Callable[[Node], object], in_loop: bool) -> Graph:
    """Fuse what the libraries can. The graph is changed, so it must be the back end's own.

    A loop's rows aren't aligned as cuBLASLt wants, so there a bias is left to a kernel.
    """
    users = graph.users()
    fused: dict[Node, Node] = {}
    for call in (node for node in graph.nodes if node.name in LIBRARY_CALLS):
        for candidate, last in _candidates(call, users, in_loop):
            # Of two products that are added, only one can be the other's bias.
            if last not in fused and is_possible(candidate):
                fused[last] = candidate.output.node = candidate
                break
    nodes = [fused.get(node, node) for node in graph.nodes]
    return Graph(graph.inputs, nodes, graph.outputs).pruned()
