"""A model's graph at given free sizes: traced plainly, or with sizes that are watched."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from deepkit.core import nest
from deepkit.core.aliases import Array, Params
from deepkit.core.errors import TracedValueError
from deepkit.core.graph import Graph, Node, Value, map_graphs
from deepkit.core.levels import outside_levels
from deepkit.core.phase import learning_phase
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor, lift
from deepkit.core.tracer import Tracer
from deepkit.core.variable import Variable
from deepkit.ops.arrays import slicing
from deepkit.ops.conversion import as_tensor
from deepkit.saving.onnx_formulas import Formula, Point, Values
from deepkit.saving.onnx_sizes import Size, Watch, plain
from deepkit.saving.onnx_writer import Sizes, depends_on_size, is_fixed
from deepkit.symbolic import KerasTensor

if TYPE_CHECKING:
    from deepkit.models.model import Model

_Result = TypeVar("_Result")
_SLIDING = ("conv", "conv_input_grad", "max_pool", "unfold")
_FAR = 2**61  # a slice's bound that no axis reaches


class Subject:
    """A model and its inputs. `places` says which free size each None in their shapes is."""

    def __init__(
        self, model: Model, specs: list[KerasTensor], structure: Any, places: Sequence[int]
    ) -> None:
        self.model, self.specs, self.structure = model, specs, structure
        free = [
            (number, axis)
            for number, spec in enumerate(specs)
            for axis, size in enumerate(spec.shape)
            if size is None
        ]
        self.places = dict(zip(free, places, strict=True))

    def run(self, tracer: Tracer, sizes: Sequence[Any]) -> tuple[Any, Graph]:
        """Return the model's outputs and their graph. Its inputs are the model's, then weights."""
        with outside_levels(), learning_phase(False), tracer:
            given = []
            for number, spec in enumerate(self.specs):
                axes = enumerate(spec.shape)
                shape = [sizes[self.places[number, a]] if n is None else n for a, n in axes]
                given.append(tracer.argument(tuple(shape), spec.dtype))
            try:
                outputs = self.model(*nest.unflatten(self.structure, given), training=False)
            except TracedValueError as error:
                raise NotImplementedError(f"The model can't be exported. {error}") from None
            results = [tracer.value_of(as_tensor(y)) for y in nest.leaves(outputs)]
        inputs = [*tracer.arguments, *tracer.reads.values()]
        return outputs, Graph(inputs, tracer.nodes, results).pruned()


class Trace:
    """The model's graph at one point."""

    def __init__(self, subject: Subject, point: Point) -> None:
        self.point, tracer = point, Tracer()
        self.outputs, self.graph = subject.run(tracer, point)
        self.all_nodes = tracer.nodes  # with those that no output needs
        self.variables: list[Variable] = list(tracer.reads)
        used = {*self.graph.outputs, *(x for node in self.graph.nodes for x in node.inputs)}
        changing = [v for v in tracer.writes if tracer.reads.get(v) in used]
        self.seeds = {v for v in changing if v.name == "seed_generator_state"}
        for variable in (v for v in changing if v not in self.seeds):
            raise NotImplementedError(
                f"Each call changes {variable.path!r}, and ONNX keeps no state between calls. "
                "For a recurrent layer, pass `initial_state` and use `return_state` instead."
            )


_MAY_BE_IDLE = ("reshape", "broadcast", "slice", "embed")  # left out if they would change nothing


def _idle(like: Node, x: Value) -> Node:
    """Return an op of the same kind that leaves `x` as it is."""
    params: Params = {"shape": x.shape} if "shape" in like.params else {}
    if "block" in like.params:
        spans = zip(x.shape, like.params["block"], strict=True)
        params["block"] = tuple(range(size)[:: span.step] for size, span in spans)
    node = Node(like.primitive, (x,), params)
    node.outputs = (Value(x.shape, x.dtype, node),)
    return node


def aligned(graph: Graph, usual: Graph, shapes: Mapping[Value, Shape]) -> Graph:
    """Put back the ops that `graph` left out as idle. `shapes` are those expected in it."""
    if [node.name for node in graph.nodes] != [node.name for node in usual.nodes]:
        graph = _with_idle_ops(graph, usual, shapes)
    if [len(_bodies(node)) for node in graph.nodes] != [len(_bodies(n)) for n in usual.nodes]:
        raise depends_on_size("The list of the model's ops")
    bodies = (body for node in usual.nodes for body in _bodies(node))
    for node in graph.nodes:
        node.params = map_graphs(lambda body: aligned(body, next(bodies), shapes), node.params)
    return graph


def _bodies(node: Node) -> list[Graph]:
    found: list[Graph] = []
    map_graphs(found.append, node.params)
    return found


def values_in(graph: Graph) -> Iterator[Value]:
    """Yield all values of a graph and of its loops and branches, but not the constants."""
    yield from graph.inputs
    for node in graph.nodes:
        yield from node.outputs
        for body in _bodies(node):
            yield from values_in(body)


def _with_idle_ops(graph: Graph, usual: Graph, shapes: Mapping[Value, Shape]) -> Graph:
    twins = dict(zip(usual.inputs, graph.inputs, strict=False))
    real = dict(twins)  # what each of the usual values is in the graph as it was traced
    waiting, nodes = graph.nodes[::-1], []
    pending: dict[Value, list[Node]] = {}  # idle ops on a constant, which its first use reveals

    def twin(expected: Value, found: Value) -> Value:
        if expected in pending:
            for idle in pending[expected]:
                put_back(idle, twins.get(idle.inputs[0], found), real.get(idle.inputs[0], found))
            del pending[expected]
        return twins[expected] if real.get(expected) is found else found

    def put_back(idle: Node, x: Value, origin: Value) -> None:
        nodes.append(node := _idle(idle, x))
        twins[idle.output], real[idle.output] = node.output, origin

    for expected in usual.nodes:
        source = (expected.inputs or expected.outputs)[0]
        if expected.name in _MAY_BE_IDLE and (
            shapes[expected.output] == shapes.get(source, source.shape)
        ):
            is_kept = bool(waiting) and waiting[-1].name == expected.name
            if not (is_kept and waiting[-1].output.shape == waiting[-1].inputs[0].shape):
                if source in twins:
                    put_back(expected, twins[source], real[source])
                else:
                    pending[expected.output] = [*pending.pop(source, []), expected]
                continue
        node = waiting.pop() if waiting else None
        if node is None or (node.name, len(node.inputs)) != (expected.name, len(expected.inputs)):
            raise depends_on_size("The list of the model's ops")
        node.inputs = tuple(map(twin, expected.inputs, node.inputs))
        nodes.append(node)
        for value, found in zip(expected.outputs, node.outputs, strict=False):
            twins[value] = real[value] = found
    outputs = [*map(twin, usual.outputs, graph.outputs)]
    if waiting or len(outputs) != len(graph.outputs):
        raise depends_on_size("The list of the model's ops")
    place = {twins.get(node.output): n for n, node in enumerate(usual.nodes)}
    nodes.sort(key=lambda node: place[node.output])
    return Graph(graph.inputs, nodes, outputs)


class Watcher(Tracer):
    """Goes through one of the traces again, with a `Size` for each axis that isn't fixed.

    Shape rules return plain numbers. Their values in all of the traces tell which formula they are.
    """

    def __init__(self, watch: Watch, trace: Trace, traces: Sequence[Trace]) -> None:
        super().__init__()
        self.watch, self.trace = watch, trace
        self.values = Values([each.point for each in traces])
        self.has_loops = False
        self._everything = frozenset(range(len(trace.point)))
        self._formulas: dict[Sizes, Formula] = {}
        self._indexed = 0
        self._columns: dict[Value, list[Sizes]] = {}
        for nodes in zip(*(each.graph.nodes for each in traces), strict=True):
            for values in zip(*(node.outputs for node in nodes), strict=True):
                axes = list(zip(*(value.shape for value in values), strict=True))
                self._columns[values[traces.index(trace)]] = axes

    def follow(self, subject: Subject) -> None:
        watch = self.watch
        sizes = [Size(watch, watch.formulas.size(n), v) for n, v in enumerate(self.trace.point)]
        for size in sizes:
            watch.use(size)
        token = slicing.observer.set(self._see_slice)
        try:
            subject.run(self, sizes)
            is_whole = len(self.nodes) == len(self.trace.all_nodes)
        except Exception:  # the plain trace went through, so the code insists on a true `int`
            is_whole = False
        finally:
            slicing.observer.reset(token)
            watch.is_open = False
        if not is_whole:
            watch.lose(self._everything)

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        if not self.is_open:
            return super().apply(primitive, operands, params)
        super().apply(primitive, operands, params)
        node, twin = self.nodes[-1], self.trace.all_nodes[len(self.nodes) - 1]
        for slide in params["window"] if primitive.name in _SLIDING else ():
            self.watch.require(">=", slide.count, 1)
            self.watch.use(self.watch.apply("max", slide.reach - slide.length, 0))
        for value, other in zip(node.outputs, twin.outputs, strict=True):
            if node.name != twin.name or tuple(map(plain, value.shape)) != other.shape:
                raise depends_on_size("The list of the model's ops")
            columns = self._columns.get(other, [None] * value.ndim)
            value.shape = tuple(map(self._axis, value.shape, columns))
        results = tuple(lift(self, value) for value in node.outputs)
        return results if primitive.multiple else results[0]

    def _axis(self, size: Any, column: Sizes | None) -> Any:
        watch, value = self.watch, plain(size)
        if column is None:  # no output needs this tensor, so other traces don't tell
            alike = (formula for formula, used in watch.used.items() if used == value > 2)
            formula = size.formula if type(size) is Size else next(alike, None)
            return value if formula is None else Size(watch, formula, value)
        if type(size) is Size and self.values.column(size.formula) == column:
            watch.use(size)
        if is_fixed(column):
            return value
        for formula in list(watch.used)[self._indexed :]:
            if formula.is_whole:
                self._formulas.setdefault(self.values.column(formula), formula)
        self._indexed = len(watch.used)
        if column in self._formulas:
            return Size(watch, self._formulas[column], value)
        return self._quotient(column, value)

    def _quotient(self, column: Sizes, value: int) -> Any:
        """Find the size that a reshape worked out for -1: one known size over another."""
        watch = self.watch
        divisors = {(1,) * len(column): watch.formulas.constant(1), **self._formulas}
        for whole, formula in reversed(self._formulas.items()):
            for part, divisor in divisors.items():
                below = list(map(operator.mul, column, part))
                factor = whole[0] // below[0] if below[0] else 0
                if factor and whole == tuple(factor * each for each in below):
                    found = watch.formulas("//", formula, watch.formulas("*", divisor, factor))
                    watch.use(size := Size(watch, found, value))
                    return size
        watch.lose(self._everything, sys._getframe())
        return value

    def _see_slice(self, size: Any, part: slice) -> None:
        """Note the ends and the length of a slice, clipped to the axis as Python clips them."""
        watch = self.watch
        if Size not in map(type, (size, part.start, part.stop, part.step)):
            return
        if type(part.step) is Size:
            watch.lose(part.step.formula.sizes)
        step = 1 if part.step is None else operator.index(part.step)
        low, high = (0, size) if step > 0 else (-1, size - 1)

        def clipped(bound: Any, default: Any) -> Any:
            if bound is None:
                return default
            if type(bound) is not Size:
                bound = max(-_FAR, min(operator.index(bound), _FAR))
                if bound < 0:
                    return watch.apply("max", bound + size, low)
                return watch.apply("min", bound, high) if bound or step < 0 else 0
            from_end = watch.apply("min", watch.apply("max", -bound, 0), 1)  # 1 if it is negative
            return watch.apply("min", watch.apply("max", bound + from_end * size, low), high)

        start = clipped(part.start, low if step > 0 else high)
        stop = clipped(part.stop, high if step > 0 else low)
        count = -((start - stop) // step) if step != 1 else stop - start
        is_whole = part.start is None and part.stop is None
        for number in (start, stop, count if is_whole else watch.apply("max", count, 0)):
            watch.use(number)

    def array(self, tensor: Tensor) -> Array:
        if self.is_open:  # Python reads a result, which may have been worked out from a size
            self.watch.lose(self._everything, sys._getframe())
        return super().array(tensor)

    def trace_once(self, bodies: Sequence[object], trace: Callable[[], _Result]) -> _Result | None:
        self.has_loops = True
        return trace()
