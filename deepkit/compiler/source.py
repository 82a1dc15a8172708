"""Writing a graph out as Python, and the few helpers that the written code imports."""

from __future__ import annotations

import base64
import keyword
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.autodiff.loops import Loop
from deepkit.core import nest
from deepkit.core.aliases import Array, Function
from deepkit.core.dtypes import STRING, as_dtype, is_half, name_of_dtype
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.primitive import BY_NAME, Elementwise, Primitive
from deepkit.core.tensor import Tensor
from deepkit.core.tracer import Tracer
from deepkit.ops.neural.windows import Slide

# Written code imports these, so they stay.
__all__ = ["Loop", "Slide", "decode", "graph_of", "primitive"]

_SPELT_OUT = 64  # larger constants are written as bytes
_TAKEN = {*__all__, "np", "ops", "range", "float", "Tensor"}

# Primitives that read better as the public op. `{0}` is the first operand.
_AS_OPS = {
    "broadcast": "ops.broadcast_to({0}, {shape})",
    "cast": "ops.cast({0}, {dtype})",
    "matmul": "ops.matmul({0}, {1})",
    "permute": "ops.transpose({0}, {axes})",
    "reshape": "ops.reshape({0}, {shape})",
    **{name: f"ops.{name}({{0}}, {{axes}}, keepdims=True)" for name in ("sum", "max", "min")},
}


def primitive(name: str) -> Primitive:
    """Return the primitive of this name."""
    if name not in BY_NAME:
        raise LookupError(f"There is no op {name!r}. If it is from `define_op`, define it first.")
    return BY_NAME[name]


def graph_of(function: Function, *specs: tuple[Any, str]) -> Graph:
    """Return the graph of a loop's body or a branch, given each argument's shape and dtype."""
    with Tracer() as tracer:
        return tracer.graph(
            function(*(tracer.argument(shape, as_dtype(dtype)) for shape, dtype in specs))
        )


def decode(text: str, dtype: str, shape: tuple[int, ...]) -> Tensor:
    """Return the tensor whose bytes are written in Base64."""
    stored = as_dtype(dtype) if dtype == "bfloat16" else dtype
    return Tensor(np.frombuffer(base64.b64decode(text), stored).reshape(shape))


def stand_in(x: Any) -> np.ndarray:
    """Return an array with the shape and dtype of `x` that takes no memory."""
    if None in x.shape:
        raise ValueError(f"A trace needs every size, but got shape {x.shape}. Give `batch_size`.")
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def bodies(node: Node) -> list[Graph]:
    """Return the graphs that an op holds."""
    return [param for param in nest.leaves(node.params) if isinstance(param, Graph)]


def _identifier(name: str) -> str:
    is_ours = name in _TAKEN or (name[:1] in "cvwx" and name[1:].isdigit())
    return name if name.isidentifier() and not keyword.iskeyword(name) and not is_ours else "traced"


class _Writer:
    def __init__(self, names: Mapping[Value, str]) -> None:
        self.names = dict(names)
        self.constants: list[str] = []
        self.bodies: dict[Graph, str] = {}

    def define(self, name: str, array: Array) -> None:
        array = np.asarray(array)
        if array.dtype != STRING and not 0 < array.size <= _SPELT_OUT:
            text = base64.b64encode(array.tobytes()).decode()
            dtype = array.dtype.name if is_half(array.dtype) else array.dtype.str
            self.constants.append(f"{name} = decode({text!r}, {dtype!r}, {array.shape})")
        else:
            self.constants.append(
                f"{name} = Tensor({self.spell(array.tolist())}, {name_of_dtype(array.dtype)!r})"
            )

    def spell(self, thing: object) -> str:
        """Return an expression for a value of the graph, a parameter, or a nest of these."""
        if isinstance(thing, Value):
            if thing not in self.names:
                self.names[thing] = f"c{len(self.constants)}"
                self.define(self.names[thing], thing.constant)
            return self.names[thing]
        if isinstance(thing, Graph):
            specs = "".join(f", ({x.shape}, {x.dtype.name!r})" for x in thing.inputs)
            return f"graph_of({self.bodies[thing]}{specs})"
        if isinstance(thing, dict):
            return (
                "{" + ", ".join(f"{self.spell(k)}: {self.spell(x)}" for k, x in thing.items()) + "}"
            )
        if isinstance(thing, (list, tuple)) and not isinstance(thing, (Slide, Loop)):
            items = ", ".join(map(self.spell, thing))
            return (
                f"[{items}]" if isinstance(thing, list) else f"({items}{',' * (len(thing) == 1)})"
            )
        if isinstance(thing, np.generic):
            return self.spell(thing.item())
        if isinstance(thing, np.dtype) and thing.name == "bfloat16":  # NumPy has no such name
            return repr(thing.name)
        if isinstance(thing, np.dtype):
            return f"np.dtype({thing.name!r})"
        if isinstance(thing, float) and not math.isfinite(thing):
            return f"float('{thing}')"
        if thing is None or type(thing) in (bool, int, float, str, bytes, range, Slide, Loop):
            return repr(thing)
        raise TypeError(
            f"The graph holds a {type(thing).__name__}, which can't be written as source."
        )

    def call(self, node: Node) -> str:
        operands = [self.spell(value) for value in node.inputs]
        if node.name == "custom_gradient":  # only its values are kept
            return ", ".join(operands[: len(node.outputs)]) + ","
        params = {key: self.spell(param) for key, param in node.params.items()}
        if node.name in _AS_OPS:
            return _AS_OPS[node.name].format(*operands, **params)
        is_public = isinstance(node.primitive, Elementwise) and node.name in ops.__all__
        words = [*operands, *(f"{key}={word}" for key, word in params.items())]
        function = f"ops.{node.name}" if is_public else f"primitive({node.name!r})"
        return f"{function}({', '.join(words)})"

    def statements(self, graph: Graph, results: Any) -> Iterator[str]:
        for node in graph.nodes:
            for body in bodies(node):
                name = self.bodies.setdefault(body, f"_body{len(self.bodies)}")
                yield f"    def {name}({', '.join(map(self.spell, body.inputs))}):"
                yield from (f"    {line}" for line in self.statements(body, body.outputs))
            targets = ", ".join(map(self.spell, node.outputs))
            targets = f"[{targets}]" if node.primitive.multiple else targets
            yield f"    {targets} = {self.call(node)}"
        yield f"    return {self.spell(results)}"

    def unpacking(self, given: Any, expression: str) -> Iterator[str]:
        """Yield the lines that turn the arrays in an argument into the graph's inputs."""
        if isinstance(given, Value):
            dtype = name_of_dtype(given.dtype)
            yield f"    {self.names[given]} = ops.convert_to_tensor({expression}, {dtype!r})"
        elif isinstance(given, (list, tuple, dict)):
            for key in given if isinstance(given, dict) else range(len(given)):
                yield from self.unpacking(given[key], f"{expression}[{self.spell(key)}]")


def module(
    name: str,
    graph: Graph,
    names: Mapping[Value, str],
    arguments: Any,
    weights: Mapping[Value, Any],
    results: Any,
) -> str:
    """Return the source of a module that defines `graph` as a function."""
    writer = _Writer(names)
    for value, array in weights.items():
        writer.define(names[value], array)
    parameters = [
        names[x] if isinstance(x, Value) else f"argument{n}" for n, x in enumerate(arguments)
    ]
    lines = [f"def {_identifier(name)}({', '.join(parameters)}):"]
    for argument, parameter in zip(arguments, parameters, strict=True):
        lines += writer.unpacking(argument, parameter)
    lines += writer.statements(graph, results)
    text = "\n".join([*writer.constants, "", "", *lines, ""])
    helpers = [helper for helper in __all__ if f"{helper}(" in text]
    imports = ["import numpy as np", ""] * ("np.dtype(" in text) + [
        "from deepkit import Tensor, ops"
    ]
    imports += [f"from deepkit.compiler.source import {', '.join(helpers)}"] * bool(helpers)
    return "\n".join([*imports, "", text])
