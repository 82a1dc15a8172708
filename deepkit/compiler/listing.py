"""`trace`: a function's graph, to read, to draw and to run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from deepkit.compiler import source
from deepkit.compiler.arguments import Passing, signature_of, with_floats_as_arrays
from deepkit.compiler.trace import Trace, fill
from deepkit.core import nest
from deepkit.core.aliases import Function
from deepkit.core.dtypes import name_of_dtype
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.tensor import Tensor
from deepkit.symbolic import KerasTensor


def _type(value: Value) -> str:
    return f"{name_of_dtype(value.dtype)}[{', '.join(map(str, value.shape))}]"


def quoted(text: str) -> str:
    """Return `text` as a DOT string in which nothing has a special meaning."""
    for plain, escaped in (("\\", "\\\\"), ('"', '\\"'), ("&", "&amp;"), ("\r", ""), ("\n", "\\n")):
        text = text.replace(plain, escaped)
    return f'"{text}"'


class TracedGraph:
    """What `trace` returns. Printing it lists the ops, with each result's dtype and shape."""

    def __init__(self, name: str, traced: Trace, arguments: Any) -> None:
        self._name, self._traced, self._graph = name, traced, traced.graph
        self._arguments = arguments  # the call's arguments, with graph inputs for its arrays
        count = len(self._graph.inputs) - len(traced.reads)
        self._variables = dict(zip(self._graph.inputs[count:], traced.reads, strict=True))
        self._names = {value: f"x{n}" for n, value in enumerate(self._graph.inputs[:count])}
        self._names |= {value: f"w{n}" for n, value in enumerate(self._variables)}
        self._numbers = itertools.count()
        self._name_values(self._graph)
        results = len(self._graph.outputs) - len(traced.writes)
        self._results = self._graph.outputs[:results]
        self._writes = list(zip(traced.writes, self._graph.outputs[results:], strict=True))

    def _name_values(self, graph: Graph) -> None:
        for node in graph.nodes:
            for body in source.bodies(node):
                self._names |= {
                    x: f"v{next(self._numbers)}" for x in body.inputs if x not in self._names
                }
                self._name_values(body)
            self._names |= {
                y: f"v{next(self._numbers)}" for y in node.outputs if y not in self._names
            }

    @property
    def output_shape(self) -> Any:
        """The shapes of the function's results, nested as those are."""
        shapes: list[Any] = [value.shape for value in self._results]
        return nest.unflatten(self._traced.structure, fill(self._traced.leaves, shapes))

    def _word(self, value: Value) -> str:
        if value.constant is None:
            return self._names[value]
        return str(value.constant) if not value.shape else f"constant({_type(value)})"

    def _declared(self, values: Any) -> str:
        return ", ".join(f"{self._names[value]}: {_type(value)}" for value in values)

    def _lines(self, nodes: list[Node]) -> Iterator[str]:
        for node in nodes:
            bodies = source.bodies(node)
            params = [
                f"{key}={x}" for key, x in node.params.items() if not bodies and key != "message"
            ]
            words = ", ".join([*map(self._word, node.inputs), *params])
            yield f"  {self._declared(node.outputs)} = {node.name}({words})"
            for body in bodies:
                yield f"    body({self._declared(body.inputs)}):"
                yield from (f"    {line}" for line in self._lines(body.nodes))
                yield f"      return {', '.join(map(self._word, body.outputs))}"

    def __repr__(self) -> str:
        arguments = [value for value in self._graph.inputs if value not in self._variables]
        return "\n".join(
            [
                f"{self._name}({self._declared(arguments)}):",
                *(
                    f"  {self._declared([x])} = read({v.path!r})"
                    for x, v in self._variables.items()
                ),
                *self._lines(self._graph.nodes),
                *(f"  assign({v.path!r}, {self._word(value)})" for v, value in self._writes),
                f"  return {', '.join(map(self._word, self._results))}",
            ]
        )

    def to_dot(self) -> str:
        """Return the graph in Graphviz's language, with shapes. Trainable weights are filled."""
        lines, ids = ["digraph {", "  node [shape=box];"], dict[Value, str]()

        def box(label: str, sources: Any = (), style: str = "") -> str:
            name = f"n{len(lines)}"
            lines.append(f"  {name} [label={quoted(label)}{style}];")
            for value in sources:
                start = ids.get(value) or box(self._word(value), style=", shape=plain")
                lines.append(f"  {start} -> {name};")
            return name

        for value in self._graph.inputs:
            variable = self._variables.get(value)
            title = self._names[value] if variable is None else variable.path
            is_trained = variable is not None and variable.trainable
            marks = ", style=filled, fillcolor=gold" if is_trained else ""
            label = f"{title}\n{_type(value)}" + "\ntrainable" * is_trained
            ids[value] = box(label, style=f", shape=ellipse{marks}")
        for node in self._graph.nodes:
            label = "\n".join([node.name, *map(_type, node.outputs)])
            ids |= dict.fromkeys(node.outputs, box(label, node.inputs))
        for number, value in enumerate(self._results):
            box(f"result {number}", [value], ", shape=ellipse")
        for variable, value in self._writes:
            box(f"assign {variable.path}", [value], ", shape=ellipse")
        return "\n".join([*lines, "}"])

    def to_python(self) -> str:
        """Return a module that defines the function again, one op to a line.

        It has the traced function's name, or `traced`. Variables become constants with their
        present values, and assignments to them are left out.
        """
        values: list[Any] = self._results
        results = nest.unflatten(self._traced.structure, fill(self._traced.leaves, values))
        graph = self._graph.between(self._graph.inputs, self._results)
        weights = {value: variable.numpy() for value, variable in self._variables.items()}
        return source.module(self._name, graph, self._names, self._arguments, weights, results)


def trace(fun: Function, *args: Any) -> TracedGraph:
    """Return the graph of `fun(*args)` without computing anything or changing any variable.

    Only the arguments' shapes and dtypes count, so `Input(shape, batch_size)` can stand for one.

    >>> deepkit.trace(deepkit.grad(ops.sin), 1.0)
    sin(x0: float32[]):
      v0: float32[] = cos(x0)
      v1: float32[] = multiply(1.0, v0)
      return v1
    """
    args = nest.map_leaves(
        lambda x: source.stand_in(x) if isinstance(x, (KerasTensor, Tensor)) else x, args
    )
    signature_of(args, arrays := list[Any]())
    traced = Trace(Passing(fun, args, {}).call, with_floats_as_arrays(arrays))
    if traced.tracer.captured:
        raise ValueError(
            "The function uses a tensor from outside that is being differentiated. "
            "Pass it as an argument."
        )
    inputs: list[Any] = traced.graph.inputs
    name = getattr(fun, "__name__", None) or getattr(fun, "name", "traced")
    return TracedGraph(name, traced, Passing(lambda *given: given, args, {}).call(inputs))
