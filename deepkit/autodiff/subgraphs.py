"""What loops and branches share: a Python function as a graph, and that graph's derivatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from deepkit.autodiff.forward import Forward
from deepkit.autodiff.perhaps import (
    Derivatives,
    Pattern,
    packed,
    pattern_of,
    unpacked,
)
from deepkit.autodiff.reverse import Reverse, sweep
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_float
from deepkit.core.errors import WrongKindError
from deepkit.core.graph import Graph, Value
from deepkit.core.levels import open_levels, outside_levels
from deepkit.core.tensor import Tensor
from deepkit.core.tracer import Tracer, current_tracer
from deepkit.core.variable import Variable, stored
from deepkit.ops.conversion import as_tensor, stop_gradient

Flat = Callable[..., Sequence[Tensor]]  # takes tensors, and returns a list of them


def unless_in_python(
    bodies: Sequence[object], trace: Callable[[], list[Tensor]]
) -> list[Tensor] | None:
    """Return `trace()`, or None if a Python `if` or `while` is the way to run `bodies` here."""
    hiding = [level for level in open_levels.get() if level.hides_numbers]
    if len(hiding) == 1 and isinstance(hiding[0], Tracer):
        return hiding[0].trace_once(bodies, trace)
    return trace() if hiding else None


def known(x: Tensor) -> Tensor:
    """Return a condition or an index as a tensor that Python can read."""
    return tracer.peek(x) if (tracer := current_tracer()) else x


def holds_floats(x: Any) -> bool:
    return is_float(x.dtype)


class Subgraph:
    """A traced function. What it closes over and the variables that it reads become operands."""

    def __init__(self, function: Flat, like: Sequence[Any]) -> None:
        with Tracer() as tracer:
            results = list(function(*(tracer.argument(x.shape, x.dtype) for x in like)))
            # As everywhere, no derivative flows through an assignment.
            tracer.writes = {v: stop_gradient(value) for v, value in tracer.writes.items()}
            self.whole = tracer.graph(results)
        self.arguments, self.results = tracer.arguments, self.whole.outputs[: len(results)]
        self.writes = dict(zip(tracer.writes, self.whole.outputs[len(results) :], strict=True))
        self._captured, self._reads = tracer.captured, tracer.reads

    def old_value(self, variable: Variable) -> Value:
        """Return the input that holds a variable's value before the function runs."""
        return self._reads.setdefault(variable, Value(variable.shape, variable.dtype))

    def is_read(self, value: Value) -> bool:
        """Say whether an input stands for a variable."""
        return value in self._reads.values()

    def outside(self, but: Any = ()) -> dict[Value, Tensor]:
        """Return what each input that isn't an argument stands for, `but` for some variables."""
        reads = {value: stored(v) for v, value in self._reads.items() if v not in but}
        return {value: tensor for tensor, value in self._captured.items()} | reads


def push_forward(
    graph: Graph, values: Sequence[Tensor], tangents: Derivatives
) -> tuple[list[Tensor], Derivatives]:
    """Return a graph's outputs and their tangents."""
    with Forward() as level:
        results = graph.evaluate(list(map(level.pair, values, tangents)))
    return [*map(level.lower, results)], [*map(level.note, results)]


def tangents_reach(graph: Graph, pattern: Pattern) -> Pattern:
    """Say which outputs of a graph get a tangent, given which inputs have one."""
    with outside_levels(), Tracer() as tracer:
        values = [tracer.argument(x.shape, x.dtype) for x in graph.inputs]
        tangents = unpacked(packed(values, pattern, values), pattern)
        return pattern_of(push_forward(graph, values, tangents)[1])


def linearize(
    graph: Graph, values: Sequence[Tensor], wanted: Sequence[bool]
) -> tuple[list[Tensor], Callable[[Derivatives], Derivatives]]:
    """Return a graph's outputs, and a function from their cotangents to the wanted inputs'."""
    with Reverse() as level:
        starts = [level.start(x) if want else x for x, want in zip(values, wanted, strict=True)]
        results = graph.evaluate(starts)

    def pull_back(cotangents: Derivatives) -> Derivatives:
        pairs = zip(map(level.record, results), cotangents, strict=True)
        seeds = [pair for pair in pairs if pair[1] is not None]
        return sweep(seeds, [*map(level.record, starts)], finish=lambda share: share)

    return [level.lower(result) for result in results], pull_back


def matching(
    structure: nest.Structure, returned: Nest, like: Sequence[Any], what: str
) -> list[Tensor]:
    """Return the tensors in `returned`, which must be nested, shaped and typed as `like` is."""
    tensors = []
    for leaf, old in zip(nest.leaves_like(structure, returned, what), like, strict=True):
        if leaf is None or old is None:
            if leaf is not old:
                raise TypeError(f"{what} must keep its structure, but has None in another place.")
            continue
        new = as_tensor(leaf, old.dtype if isinstance(leaf, (int, float)) else None)
        if (new.shape, new.dtype) != (old.shape, old.dtype):
            raise WrongKindError(
                f"{what} must keep shape {old.shape} and dtype {old.dtype}, but got shape "
                f"{new.shape} and dtype {new.dtype}. Start from `ops.zeros` of the right kind."
            )
        tensors.append(new)
    return tensors


class Packing:
    """Turns a nest, which may hold Nones, into a list of tensors and back."""

    def __init__(self, given: Nest) -> None:
        leaves, self.structure = nest.flatten(given)
        self.leaves = [None if leaf is None else as_tensor(leaf) for leaf in leaves]
        self.tensors = [leaf for leaf in self.leaves if leaf is not None]

    def pack(self, tensors: Sequence[Tensor]) -> Nest:
        remaining = iter(tensors)
        return nest.unflatten(
            self.structure, [None if x is None else next(remaining) for x in self.leaves]
        )

    def unpack(self, given: Nest, what: str) -> list[Tensor]:
        return matching(self.structure, given, self.leaves, what)
