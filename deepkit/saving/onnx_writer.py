"""Writes ONNX nodes while walking several traces of one model in step.

The traces differ only in their free sizes, such as the batch's. So a number in an op's parameters
is a tuple here, with its value in each trace. If those are all equal it is a constant. Otherwise it
is looked for among the formulas that the model's Python worked out, and then among the sizes of the
tensors so far. `onnx_domain` says where that is right.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from deepkit.core.devices import to_host
from deepkit.core.dtypes import FLOAT, DTypeLike, is_half
from deepkit.core.graph import Graph, Node, Value, constant_key, map_graphs
from deepkit.core.tensor import wrap
from deepkit.saving.onnx_formulas import Formula, parts_of

Sizes = tuple[int, ...]  # one number, in each trace
Name = str

# The parameters that rules read from every trace. All others must be the same in each.
_SIZED = {
    "shape",
    "block",
    "window",
    "length",
    "loop",
    "body",
    "branches",
    "low",
    "high",
    "message",
}
_OPERATIONS = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "**": "Pow", "==": "Equal"}
_OPERATIONS |= {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}


class Step:
    """One op, as each trace has it."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, self.first = nodes, nodes[0]
        self.params, self.dtype = self.first.params, self.first.output.dtype
        self.operand: Value = (self.first.inputs or self.first.outputs)[0]

    def each(self, numbers: Callable[[Node], Sequence[int]]) -> list[Sizes]:
        """Work out a list of numbers for each trace, and return them place by place."""
        return list(zip(*map(numbers, self.nodes), strict=True))

    def over(self, parameter: str, number: Callable[[Any], int]) -> list[Sizes]:
        """Work out a number for each member of a parameter, such as each axis of a window."""
        return self.each(lambda node: [*map(number, node.params[parameter])])

    @property
    def shape(self) -> list[Sizes]:
        return self.each(lambda node: node.output.shape)


def is_fixed(sizes: Sequence[float]) -> bool:
    return len(set(sizes)) == 1


def depends_on_size(what: str) -> NotImplementedError:
    return NotImplementedError(
        f"{what} depends on a size that is None, in a way that can't be written in ONNX. Give that "
        "size in `input_signature`, or compute with `deepkit.ops` rather than with NumPy."
    )


class Writer:
    """Collects the nodes of one ONNX graph. A loop's body has a writer of its own."""

    def __init__(self, rules: Mapping[str, Any], outer: Writer | None = None) -> None:
        self.rules, self.nodes = rules, list[Any]()
        self.numbers: Iterator[int] = outer.numbers if outer else itertools.count()
        self.arrays: dict[Name, np.ndarray] = outer.arrays if outer else {}
        self.noisy: set[Value] = outer.noisy if outer else set()  # what depends on a random draw
        self.axes: dict[Sizes, tuple[Name, int]] = dict(outer.axes) if outer else {}
        self._computed: dict[Sizes, Name] = dict(outer._computed) if outer else {}
        self._constants: dict[Any, Name] = outer._constants if outer else {}
        self.known: Mapping[tuple[float, ...], Formula] = outer.known if outer else {}
        self.free: dict[int, Name] = outer.free if outer else {}  # each free size, as a vector
        self._formulas: dict[Formula, Name] = dict(outer._formulas) if outer else {}
        self._is_outermost = outer is None

    def inner(self) -> Writer:
        return Writer(self.rules, self)

    def name(self) -> Name:
        return f"/{next(self.numbers)}"  # no layer's name has a slash

    def several(self, kind: str, inputs: Sequence[Name], count: int, **options: Any) -> list[Name]:
        from onnx import helper

        outputs = [self.name() for _ in range(count)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, **options))
        return outputs

    def __call__(self, kind: str, *inputs: Name, **options: Any) -> Name:
        return self.several(kind, inputs, 1, **options)[0]

    def constant(self, value: object, dtype: DTypeLike = None) -> Name:
        array = np.asarray(value, dtype)
        array = array.astype(_in_file(array.dtype), copy=False)
        key = constant_key(array) if array.size < 64 else object()
        name = self._constants.setdefault(key, self.name())
        self.arrays[name] = array
        return name

    def cast(self, x: Name, dtype: DTypeLike) -> Name:
        from onnx import helper

        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(_in_file(dtype)))

    def stored_as(self, x: Name, dtype: np.dtype) -> Name:
        """Like `cast`, but the result is a real float16 or bfloat16."""
        from onnx import helper

        return self("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def declared(self, name: Name, dtype: DTypeLike, shape: Any, is_outer: bool = False) -> Any:
        """Describe an input or an output of a loop or a branch, or the file's `is_outer` ones."""
        from onnx import helper

        stored = np.dtype(dtype) if is_outer and dtype == "float16" else _in_file(dtype)
        kind = helper.np_dtype_to_tensor_dtype(stored)
        return helper.make_tensor_value_info(name, kind, shape)

    # Numbers that may depend on free sizes

    def integers(self, numbers: Sequence[int | Sizes]) -> Name:
        """Return an int64 vector of these numbers."""
        columns = [(each,) if isinstance(each, int) else each for each in numbers]
        if all(map(is_fixed, columns)):
            return self.constant([each[0] for each in columns], np.int64)
        return self("Concat", *map(self._integer, columns), axis=0)

    def scalar(self, number: Sizes) -> Name:
        return self("Squeeze", self._integer(number))

    def _integer(self, sizes: Sizes) -> Name:
        if is_fixed(sizes):
            return self.integers([sizes])
        if sizes not in self._computed:
            self._computed[sizes] = self._derived(sizes)
        return self._computed[sizes]

    def _derived(self, sizes: Sizes) -> Name:
        """Find `sizes` as an axis, or as `(a * product of axes + b) // c`, or a sum of two axes."""
        if sizes in self.known:
            return self.formula(self.known[sizes], np.int64)
        if sizes in self.axes:
            name, axis = self.axes[sizes]
            return self("Shape", name, start=axis, end=axis + 1)
        for count in (1, 2, 3):
            for factors in itertools.combinations_with_replacement(self.axes, count):
                products = [math.prod(each) for each in zip(*factors, strict=True)]
                if line := _line_through(products, sizes, may_divide=count == 1):
                    scale, shift, divisor = (self.integers([each]) for each in line)
                    for factor in factors:
                        scale = self("Mul", scale, self._integer(factor))
                    return self("Div", self("Add", scale, shift), divisor)
        for a, b in itertools.permutations(self.axes, 2):
            for kind, sign in (("Add", 1), ("Sub", -1)):
                if sizes == tuple(x + sign * y for x, y in zip(a, b, strict=True)):
                    return self(kind, self._integer(a), self._integer(b))
        raise depends_on_size("A number in the model")

    def formula(self, formula: Formula, dtype: DTypeLike = None) -> Name:
        """Return a formula's value as a vector of one element."""
        for part in parts_of([formula], self._formulas):
            self._formulas[part] = self._operation(part)
        name = self._formulas[formula]
        return name if dtype in (None, _dtype_of(formula)) else self.cast(name, dtype)

    def _operation(self, formula: Formula) -> Name:
        if formula.kind == "size":
            return self.free[int(formula.number)]
        if formula.kind == "constant":
            return self.constant([formula.number], _dtype_of(formula))
        if formula.kind == "floor":
            return self.cast(self("Floor", self.formula(formula.operands[0])), np.int64)
        a, b = (self.formula(each, _dtype_of(formula)) for each in formula.operands)
        if formula.kind == "!=":
            return self("Not", self("Equal", a, b))
        if formula.kind in ("min", "max"):  # onnxruntime's Min and Max misjudge some large int64
            return self("Where", self("Less" if formula.kind == "min" else "Greater", a, b), a, b)
        if formula.kind not in ("//", "%"):
            return self(_OPERATIONS[formula.kind], a, b)
        if formula.is_whole:
            rest = self("Mod", a, b)
            return rest if formula.kind == "%" else self("Div", self("Sub", a, rest), b)
        quotient = self("Floor", self("Div", a, b))
        return quotient if formula.kind == "//" else self("Sub", a, self("Mul", quotient, b))

    def demand(self, condition: Name, message: str) -> Name:
        """Return the vector `[0]`, or fail. ONNX has no assertion, but it checks an index."""
        zero = self("Gather", self.integers([0]), self.cast(self("Not", condition), np.int64))
        self.nodes[-1].name = f"{message} [{zero}]"  # which the runtime shows
        return zero

    def _varying_constant(self, arrays: list[np.ndarray]) -> Name:
        """Write an array that NumPy made from a free size: one value all over, or a range."""
        dtype, rows = arrays[0].dtype, [array.ravel().astype(np.float64) for array in arrays]
        firsts = [row[0] if len(row) else np.nan for row in rows]  # NaN where any number would do
        gaps = [row[1] - row[0] if len(row) > 1 else np.nan for row in rows]
        for row, first, gap in zip(rows, firsts, np.nan_to_num(gaps), strict=True):
            if not np.allclose(row, first + gap * np.arange(len(row)), 1e-6, 0):
                raise depends_on_size("An array in the model")
        result = self._number(np.array(firsts))
        if arrays[0].ndim:
            places = self.cast(self.counting(tuple(map(len, rows))), np.float64)
            result = self("Add", result, self("Mul", self._number(np.array(gaps)), places))
            shape = self.integers(list(_columns(array.shape for array in arrays)))
            result = self("Reshape", result, shape)
        return self.cast(result, dtype)

    def counting(self, count: Sizes) -> Name:
        """Return the int64 vector 0, 1, 2 and so on."""
        zero, one = self.constant(0, np.int64), self.constant(1, np.int64)
        return self("Range", zero, self.scalar(count), one)

    def _number(self, values: np.ndarray) -> Name:
        """A constant; a count; one over a count, as in a mean; or a root, as in attention."""
        is_given = ~np.isnan(values)
        if is_fixed([*(given := values[is_given])]) or not len(given):
            return self.constant(given[0] if len(given) else 0.0)
        for column, formula in self.known.items():
            if np.allclose(np.array(column)[is_given], given, 2e-7, 0):
                return self("Squeeze", self.formula(formula, np.float64))
        for power in (1, -1, 2, -2):
            with np.errstate(all="ignore"):
                exact = values**power
            if np.isfinite(exact).all() and np.allclose(exact, np.rint(exact), 1e-6, 0):
                count = self.scalar(tuple(int(each) for each in np.rint(exact)))
                count = self.cast(count, np.float64)
                return count if power == 1 else self("Pow", count, self.constant(1 / power))
        raise depends_on_size("A number in the model")

    # Graphs

    def run(self, graphs: Sequence[Graph], given: Sequence[Name | np.ndarray]) -> list[Name]:
        """Write the graphs' ops for these inputs, and return their outputs."""
        outline, *others = map(_outline, graphs)
        if any(other != outline for other in others):
            raise depends_on_size("The list of the model's ops")
        names: dict[Value, Name] = {}

        def note(values: Sequence[Value], result: Name | np.ndarray) -> None:
            names[values[0]] = name = result if isinstance(result, str) else self.constant(result)
            for axis, sizes in enumerate(zip(*(value.shape for value in values), strict=True)):
                if not is_fixed(sizes):
                    self.axes.setdefault(sizes, (name, axis))

        def name_of(values: Sequence[Value]) -> Name:
            if values[0] not in names:
                arrays = [np.asarray(to_host(value.constant)) for value in values]
                is_same = len(set(map(constant_key, arrays))) == 1
                note(values, arrays[0] if is_same else self._varying_constant(arrays))
            return names[values[0]]

        for values, result in zip(_columns(g.inputs for g in graphs), given, strict=True):
            note(values, result)
        for nodes in _columns(graph.nodes for graph in graphs):
            inputs = [name_of(values) for values in _columns(node.inputs for node in nodes)]
            results = self._apply(Step(nodes), inputs)
            for values, result in zip(_columns(n.outputs for n in nodes), results, strict=True):
                note(values, result)
        return [name_of(values) for values in _columns(graph.outputs for graph in graphs)]

    def _apply(self, step: Step, inputs: list[Name]) -> Sequence[Any]:
        node = step.first
        if self._is_known(step, inputs):
            found = node.primitive(*(wrap(self.arrays[name]) for name in inputs), **node.params)
            return [np.asarray(y) for y in (found if node.primitive.multiple else [found])]
        if node.name not in self.rules:
            raise NotImplementedError(
                f"The model uses the op {node.name.removeprefix('user:')!r}, which has no ONNX "
                "form. Export the part of the model without it."
            )
        result = self.rules[node.name](self, step, *inputs)
        return result if node.primitive.multiple else [result]

    def _is_known(self, step: Step, inputs: list[Name]) -> bool:
        """Say whether an op on weights and constants can be done now, and won't fill the file."""
        node = step.first
        if not all(name in self.arrays for name in inputs) or node.output in self.noisy:
            return False
        room = max(1024, sum(x.size for x in node.inputs))
        params = [map_graphs(Graph.fingerprint, each.params) for each in step.nodes]
        is_same = all(map(is_fixed, step.shape)) and all(each == params[0] for each in params)
        return is_same and (node.output.size <= room or node.name not in self.rules)

    def finished(
        self, name: str, inputs: list[Any], outputs: list[Any], results: list[Name]
    ) -> Any:
        """Return the ONNX graph that gives `results` as the declared `outputs`."""
        from onnx import helper, numpy_helper

        for result, output in zip(results, outputs, strict=True):
            self.nodes.append(helper.make_node("Identity", [result], [output.name]))
        needed, kept = {output.name for output in outputs}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.output):
                kept.append(node)
                needed.update(_reads(node))
        arrays = self.arrays.items() if self._is_outermost else ()
        stored = [numpy_helper.from_array(array, key) for key, array in arrays if key in needed]
        return helper.make_graph(kept[::-1], name, inputs, outputs, stored)


def _in_file(dtype: DTypeLike) -> np.dtype:
    """Most of ONNX's ops take no bfloat16, and deepkit too computes with halves in float32."""
    return FLOAT if is_half(np.dtype(dtype)) else np.dtype(dtype)


def _dtype_of(formula: Formula) -> type[np.generic]:
    return np.int64 if formula.is_whole else np.float64


def _outline(graph: Graph) -> list[object]:
    """Return all about a graph but its sizes and constants: the ops, their wiring and settings."""
    values = [*graph.inputs, *graph.constants(), *(y for n in graph.nodes for y in n.outputs)]
    numbers = {value: number for number, value in enumerate(values)}
    lines: list[object] = [(value.ndim, value.dtype) for value in values]
    for node in graph.nodes:
        settings = {key: param for key, param in node.params.items() if key not in _SIZED}
        settings = {key: param for key, param in settings.items() if not callable(param)}
        is_reversed = getattr(node.params.get("loop"), "reverse", False)
        lines.append((node.name, [numbers[x] for x in node.inputs], repr(settings), is_reversed))
    return [*lines, [numbers[value] for value in graph.outputs]]


def _reads(node: Any) -> Iterator[Name]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _columns(rows: Any) -> Iterator[tuple[Any, ...]]:
    return zip(*rows, strict=True)


def _line_through(xs: Sequence[int], ys: Sizes, may_divide: bool) -> tuple[int, int, int] | None:
    """Return `(a, b, c)` such that each `y == (a * x + b) // c`, if there are such."""
    low, high = xs.index(min(xs)), xs.index(max(xs))
    if low == high:
        return None
    slope = (ys[high] - ys[low]) // (xs[high] - xs[low])
    lines = [(slope, ys[0] - slope * xs[0], 1)]
    if may_divide:
        lines += [(1, ys[0] * c - xs[0] + rest, c) for c in range(2, 9) for rest in range(c)]
    fits = [
        (a, b, c)
        for a, b, c in lines
        if all((a * x + b) // c == y for x, y in zip(xs, ys, strict=True))
    ]
    return fits[0] if len(fits) == 1 else None
