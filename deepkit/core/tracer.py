"""The tracer: a level that writes ops down as a graph instead of computing them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from deepkit.core.aliases import Array, Params
from deepkit.core.budget import afford_tracing, current_budget
from deepkit.core.devices import CPU, moved
from deepkit.core.dtypes import DType
from deepkit.core.errors import TracedValueError, user_line
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.levels import Level, open_levels, outside_levels
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import EAGER, Shape, Tensor, fill_in, innermost, lift, live, wrap
from deepkit.core.variable import Variable

_Result = TypeVar("_Result")


class Tracer(Level):
    """Records every op in its block, and which variables are read and written.

    The graph's inputs are the arguments, then the tensors in `captured`, then the variables in
    `reads`. Its outputs are the results, then the new values of the variables in `writes`.
    """

    hides_numbers = sees_every_op = True

    def __init__(self, trial_size: int | None = None) -> None:
        super().__init__()
        self.trial_size = trial_size  # while shapes are inferred: for axes that depend on the data
        self.origin = getattr(open_levels.get().default, "origin", "")
        self.nodes: list[Node] = []
        self.arguments: list[Value] = []
        self.captured: dict[Tensor, Value] = {}  # closed-over tensors of the levels outside
        self.reads: dict[Variable, Value] = {}
        self.writes: dict[Variable, Tensor] = {}
        self._constants: dict[Tensor, Value] = {}

    def argument(self, shape: Shape, dtype: DType) -> Tensor:
        """Return a stand-in for the graph's next argument."""
        self.arguments.append(Value(shape, dtype))
        return lift(self, self.arguments[-1])

    def graph(self, results: Sequence[Tensor]) -> Graph:
        """Return the graph that computes `results` and the writes."""
        outputs = [self.value_of(tensor) for tensor in (*results, *self.writes.values())]
        inputs = [*self.arguments, *self.captured.values(), *self.reads.values()]
        return Graph(inputs, self.nodes, outputs).pruned()

    def made(self, tensor: Tensor) -> bool:
        """Say whether a tensor is one of this tracer's stand-ins."""
        return live(tensor)._level is self

    def value_of(self, tensor: Tensor) -> Value:
        """Return the graph's name for a tensor, adding it as a constant or an input if new."""
        if tensor._level is self or (tensor := live(tensor))._level is self:
            return tensor._value
        if tensor._level is EAGER:
            if tensor not in self._constants:  # a graph belongs to no device
                array = moved(innermost(tensor), CPU)
                self._constants[tensor] = Value(tensor.shape, tensor.dtype, constant=array)
            return self._constants[tensor]
        if not tensor._level.is_open:
            return self.value_of(_recovered(tensor))
        return self.captured.setdefault(tensor, Value(tensor.shape, tensor.dtype))

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        if not self.is_open:
            return primitive(*(_recovered(x) if self.made(x) else x for x in operands), **params)
        node = Node(primitive, tuple(map(self.value_of, operands)), params, (), self.origin)
        node.outputs = tuple([Value(*spec, node) for spec in primitive.infer(operands, params)])
        self.nodes.append(node)
        if current_budget.get() is not None:
            largest = max((value.size for value in node.outputs), default=0)
            afford_tracing(1, "Following its layers", largest)
        if primitive.multiple:
            return tuple(lift(self, value) for value in node.outputs)
        return lift(self, node.outputs[0])

    def array(self, tensor: Tensor) -> Array:
        if not self.is_open:
            return innermost(_recovered(tensor))
        if (known := self.compute(tensor._value, {})) is not None:
            return innermost(known)
        raise TracedValueError(
            f"The code at {user_line()} reads the numbers in a tensor (as `if x > 0`, `float(x)`, "
            "`x.numpy()` and NumPy's functions do), but it is being traced, so there are none "
            "yet. Use `deepkit.ops` instead: `ops.where` or `ops.cond` for a choice."
        )

    def compute(self, value: Value, known: dict[Value, Tensor]) -> Tensor | None:
        """Work out a value if it follows from constants and the `known` ones, and add it there."""
        waiting = [value]
        with outside_levels():
            while waiting:
                last = waiting.pop()
                if last in known:
                    continue
                if last.constant is not None:
                    known[last] = wrap(last.constant)
                elif (node := last.node) is None:
                    return None
                elif needed := [each for each in node.inputs if each not in known]:
                    waiting += [last, *needed]
                else:
                    results = node.primitive(*(known[each] for each in node.inputs), **node.params)
                    several = results if node.primitive.multiple else [results]
                    known.update(zip(node.outputs, several, strict=True))
        return known[value]

    def guess(self, x: Tensor, measure: Callable[[Array], int]) -> tuple[int, int] | None:
        """Return a size that depends on the numbers in `x`, after the number of this guess.

        The op that relies on it raises `WrongGuess` if it meets other numbers. None is no guess.
        """
        return None if self.trial_size is None else (0, self.trial_size)

    def trace_once(self, bodies: Sequence[object], trace: Callable[[], _Result]) -> _Result | None:
        """Trace a loop or a choice, which runs each of `bodies` once. None says to use Python's."""
        return trace()

    def peek(self, x: Tensor) -> Tensor:
        """Return the numbers in `x`, for Python to loop or choose by."""
        return x

    def read(self, variable: Variable, value: Tensor) -> Tensor:
        if variable in self.writes:
            return self.writes[variable]
        return lift(self, self.reads.setdefault(variable, Value(value.shape, value.dtype)))

    def write(self, variable: Variable, value: Tensor) -> bool:
        self.writes[variable] = lift(self, self.value_of(value))
        return True


def current_tracer() -> Tracer | None:
    """Return the innermost tracer, if ops are being written down."""
    level = open_levels.get().default
    return level if isinstance(level, Tracer) else None


def trial_size() -> int | None:
    """While shapes are inferred, return a size for an axis that the data's numbers decide."""
    return tracer.trial_size if (tracer := current_tracer()) else None


def _recovered(tensor: Tensor) -> Tensor:
    """Return a stand-in that has outlived its trace, with its numbers if constants give them."""
    tracer = (tensor := live(tensor))._level
    if isinstance(tracer, Tracer) and (known := tracer.compute(innermost(tensor), {})) is not None:
        fill_in(tensor, known)
        return tensor
    raise TypeError(
        "This tensor was made while a function was being traced, and only stood for the numbers "
        "that the compiled function computes. It was kept where deepkit couldn't find it, and "
        "used afterwards. Return it from the function, or assign it to a Variable."
    )
