"""The graph: a straight list of ops, which is what tracing a function leaves behind."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deepkit.core.aliases import Array, Params
from deepkit.core.devices import to_host
from deepkit.core.dtypes import DType
from deepkit.core.levels import open_levels, outside_levels
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor, innermost, wrap


@contextlib.contextmanager
def on_behalf_of(name: str) -> Iterator[None]:
    """Note what the ops that a block traces belong to, such as a layer. Only profiles show it."""
    if (tracer := open_levels.get().default) is None:
        yield
        return
    outer, tracer.origin = tracer.origin, name or tracer.origin
    try:
        yield
    finally:
        tracer.origin = outer


@dataclass(eq=False, slots=True)
class Value:
    """An array in a graph: the result of `node`, or a `constant`, or else an input."""

    shape: Shape
    dtype: DType
    node: Node | None = field(default=None, repr=False)
    constant: Any = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(eq=False, slots=True)
class Node:
    """One use of a primitive."""

    primitive: Primitive
    inputs: tuple[Value, ...]
    params: Params
    outputs: tuple[Value, ...] = ()
    origin: str = ""

    @property
    def name(self) -> str:
        return self.primitive.name

    @property
    def output(self) -> Value:
        return self.outputs[0]


@dataclass(eq=False)
class Graph:
    """Ops in an order in which they can run."""

    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Value]

    def evaluate(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Apply the ops again, at whatever level `arguments` belong to."""
        known = dict(zip(self.inputs, arguments, strict=True))
        last_use = {value: node for node in self.nodes for value in node.inputs}
        for value in self.outputs:
            last_use.pop(value, None)

        def tensor(value: Value) -> Tensor:
            return known[value] if value.constant is None else wrap(value.constant)

        for node in self.nodes:
            with on_behalf_of(node.origin):
                result = node.primitive(*map(tensor, node.inputs), **node.params)
            results = result if node.primitive.multiple else [result]
            known.update(zip(node.outputs, results, strict=True))
            for value in node.inputs:
                if last_use.get(value) is node:
                    known.pop(value, None)
        return [tensor(value) for value in self.outputs]

    def compute(self, arrays: Sequence[Array]) -> list[Any]:
        """Return the outputs' arrays for the inputs' arrays."""
        with outside_levels():
            return [*map(innermost, self.evaluate([*map(wrap, arrays)]))]

    def between(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> Graph:
        """Return the part of the graph that is needed to get from `inputs` to `outputs`."""
        given = set(inputs)
        needed, kept = set(outputs) - given, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(value for value in node.inputs if value not in given)
        return Graph(list(inputs), kept[::-1], list(outputs))

    def pruned(self) -> Graph:
        """Return the graph without the ops that no output needs."""
        return self.between(self.inputs, self.outputs)

    def downstream_of(self, sources: Sequence[Value]) -> set[Value]:
        """Return the values that depend on any of `sources`, and those."""
        reached = set(sources)
        for node in self.nodes:
            if not reached.isdisjoint(node.inputs):
                reached.update(node.outputs)
        return reached

    def users(self) -> dict[Value, list[Node | None]]:
        """Return the ops that use each value. None stands for the graph's outputs."""
        users = defaultdict[Value, list[Node | None]](list, {y: [None] for y in self.outputs})
        for node in self.nodes:
            for value in node.inputs:
                users[value].append(node)
        return users

    def constants(self) -> list[Value]:
        """Return the constants, in the order of their first use."""
        used = [*(value for node in self.nodes for value in node.inputs), *self.outputs]
        return list(dict.fromkeys(value for value in used if value.constant is not None))

    def fingerprint(self) -> list[object]:
        """Return what is equal for two graphs that compute the same from equal constants."""
        sources = [*self.inputs, *self.constants()]
        numbers = {value: number for number, value in enumerate(sources)}
        lines: list[object] = [len(self.inputs), *((x.shape, x.dtype) for x in sources)]
        for node in self.nodes:
            operands = [numbers[value] for value in node.inputs]
            lines.append((node.primitive, operands, node.params and _comparable(node.params)))
            for value in node.outputs:
                numbers[value] = len(numbers)
        return [*lines, [numbers[value] for value in self.outputs]]


def _comparable(param: object) -> object:
    """Return an op's parameter as it is now, in a form in which `==` means the same effect."""
    if isinstance(param, (tuple, list)):
        return [each if type(each) is int else _comparable(each) for each in param]
    if isinstance(param, dict):
        return {key: _comparable(each) for key, each in param.items()}
    if isinstance(param, Graph):
        return param.fingerprint(), [constant_key(value.constant) for value in param.constants()]
    return constant_key(param) if isinstance(param, np.ndarray) else (type(param), param)


def map_graphs(function: Callable[[Graph], Any], params: Params) -> Params:
    """Apply `function` to the graphs among an op's parameters: a loop's body, or branches."""

    def convert(param: Any) -> Any:
        if type(param) is tuple and param and isinstance(param[0], Graph):
            return tuple(map(function, param))
        return function(param) if isinstance(param, Graph) else param

    return {key: convert(param) for key, param in params.items()}


def constant_key(array: Array) -> tuple[Shape, np.dtype[Any], bytes]:
    """Return something that is equal for equal arrays, NaN included."""
    return array.shape, array.dtype, to_host(array).tobytes()
