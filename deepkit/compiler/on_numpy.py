"""A step where there is no machine code, as in a browser: NumPy's calls, and little between them.

The graph is simplified once, and then runs on bare arrays. Arithmetic writes over an operand that
nothing needs any more, so that a chain such as an optimizer's update stays in the cache.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit.compiler.passes import simplify
from deepkit.compiler.replay import Replay
from deepkit.core.aliases import Array
from deepkit.core.devices import to_host
from deepkit.core.graph import Graph, Node, Value, map_graphs
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import EAGER, Tensor, innermost, is_plain, wrap
from deepkit.core.variable import Variable, commit, stored

_UFUNCS = {name: getattr(np, name) for name in ("add", "subtract", "multiply", "divide", "sqrt")}
_KEEP_NO_VIEW = {*_UFUNCS, "matmul", "power", "relu", "sum", "where"}  # of operands or results
_WORTH_REUSING, _WORTH_KEEPING = 2**10, 2**16  # elements


class _Call(NamedTuple):
    function: Callable[..., Any]
    operands: list[int]  # places in the list of arrays
    result: int | slice
    finished: list[int]  # places whose arrays can be let go afterwards


def _is_ufunc(node: Node) -> bool:
    return node.name in _UFUNCS and all(x.dtype.kind == "f" for x in node.inputs)


def _made_once(primitive: Primitive, *operands: Tensor, **params: Any) -> Tensor | None:
    """A compiler leaves such constants to its loops. Here each would be a call in every step."""
    ((shape, _),) = primitive.infer(operands, params)
    is_constant = all(map(is_plain, operands)) and math.prod(shape) <= _WORTH_KEEPING
    return EAGER.apply(primitive, operands, params) if is_constant else None


class NumpyProgram:
    """Runs a graph on the host, one NumPy call after another."""

    def __init__(self, graph: Graph, reads: list[Variable], writes: list[Variable]) -> None:
        self.outputs, self._reads, self._writes = graph.outputs, reads, writes
        self._graph = graph = simplify(graph, dict.fromkeys(("iota", "broadcast"), _made_once))
        made = [y for node in graph.nodes for y in node.outputs]
        values = [*graph.inputs, *graph.constants(), *made]
        self._places = {value: place for place, value in enumerate(values)}
        self._rest = [value.constant for value in values[len(graph.inputs) :]]
        self._users = graph.users()
        self._calls = [*map(self._call_for, graph.nodes)]

    def _is_last_user(self, node: Node, x: Value) -> bool:
        return self._users[x][0] is not None and self._users[x][-1] is node

    def _may_overwrite(self, node: Node, x: Value) -> bool:
        fits = (x.shape, x.dtype) == (node.output.shape, node.output.dtype)
        if not (fits and x.size >= _WORTH_REUSING and self._is_last_user(node, x)):
            return False
        return all(each and each.name in _KEEP_NO_VIEW for each in (x.node, *self._users[x]))

    def _call_for(self, node: Node) -> _Call:
        operands, first = [*node.inputs], self._places[node.output]
        finished = [self._places[x] for x in operands if self._is_last_user(node, x)]
        if _is_ufunc(node):  # a ufunc takes one argument more as the place for its result
            function = _UFUNCS[node.name]
            operands += [x for x in operands if self._may_overwrite(node, x)][:1]
        else:
            params = map_graphs(lambda body: NumpyProgram(body, [], []), node.params)
            function = functools.partial(node.primitive.forward, np, **params)
        result = slice(first, first + len(node.outputs)) if node.primitive.multiple else first
        return _Call(function, [self._places[x] for x in operands], result, finished)

    @np.errstate(all="ignore")  # infinities and NaN are values, as in eager ops
    def compute(self, inputs: Sequence[Array]) -> list[Any]:
        """As `Graph.compute`, so that a program can stand in for a loop's or a branch's graph."""
        arrays = [*inputs, *self._rest]
        at = arrays.__getitem__
        for function, operands, result, finished in self._calls:
            arrays[result] = function(*map(at, operands))
            for place in finished:
                arrays[place] = None
        return [arrays[self._places[y]] for y in self._graph.outputs]

    def run(self, arguments: Sequence[Array]) -> list[Tensor]:
        # Copies, since a result may be a view of an argument that its owner goes on to change.
        inputs = [np.array(to_host(array)) for array in arguments]
        inputs += [to_host(innermost(stored(variable))) for variable in self._reads]
        outputs, count = [*map(wrap, self.compute(inputs))], len(self.outputs) - len(self._writes)
        commit(dict(zip(self._writes, outputs[count:], strict=True)))
        return outputs[:count]

    def explain(self) -> str:
        return Replay(self._graph, self._reads, self._writes).explain()
