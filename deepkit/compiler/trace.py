"""One run of a function on stand-ins, and the graph that it leaves."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deepkit.compiler.state.guard import Guard
from deepkit.core import nest
from deepkit.core.aliases import Array, Function, Nest
from deepkit.core.devices import copied, placed, to_host
from deepkit.core.errors import user_line
from deepkit.core.graph import Value
from deepkit.core.levels import outside_levels
from deepkit.core.operand import Operand
from deepkit.core.tensor import Tensor, innermost, mask_of, wrap
from deepkit.core.tracer import Tracer
from deepkit.core.variable import Transaction, Variable, stored
from deepkit.ops.conversion import as_tensor

ARRAY = object()  # marks the leaves of a nest that a trace holds stand-ins for


def fill(leaves: Sequence[object], tensors: Sequence[object]) -> list[Any]:
    """Put `tensors`, in order, in the places that are marked `ARRAY`."""
    remaining = iter(tensors)
    return [next(remaining) if leaf is ARRAY else leaf for leaf in leaves]


class Trace:
    """Calls a function of a list of tensors. Its result is `leaves`, nested as `structure`."""

    def __init__(
        self,
        call: Callable[[list[Tensor]], Any],
        arrays: Sequence[Array],
        tracer: Tracer | None = None,
    ) -> None:
        self.tracer = tracer = tracer or Tracer()
        with tracer:
            returned = call([tracer.argument(array.shape, array.dtype) for array in arrays])
            leaves, self.structure = nest.flatten(returned)
            self.results = [as_tensor(leaf) for leaf in leaves if isinstance(leaf, Operand)]
        self.leaves = [ARRAY if isinstance(leaf, Operand) else leaf for leaf in leaves]
        self._make_graph(())

    def _make_graph(self, more_results: Sequence[Tensor]) -> None:
        self.graph = self.tracer.graph([*self.results, *more_results])
        self.reads, self.writes = list(self.tracer.reads), list(self.tracer.writes)

    def let_out(self, after: Guard) -> tuple[list[Tensor], dict[Variable, Tensor]]:
        """Add the stand-ins that the function has kept to the graph's results, and return them.

        A variable that isn't found either was most likely made for this call alone. No program is
        tied to it: its value is a constant, and its new value, returned too, is one of those kept.
        """
        tracer = self.tracer
        for variable in [each for each in tracer.reads if each not in after.variables]:
            tracer.reads.pop(variable).constant = np.asarray(variable)
        assignments = {v: tracer.writes.pop(v) for v in self.writes if v not in after.variables}
        found = [*after.tensors, *(x for x in map(mask_of, after.tensors) if x is not None)]
        kept = [*dict.fromkeys(x for x in [*found, *assignments.values()] if tracer.made(x))]
        self._make_graph(kept)
        return kept, assignments


def trace_step(step: Function, batch: Nest) -> tuple[Trace, list[Array]]:
    """Trace a step once, on the parts of a batch. Return the trace, and the arrays in them."""
    leaves, structure = nest.flatten(batch)
    arrays = [leaf for leaf in leaves if leaf is not None]
    others = [None if leaf is None else ARRAY for leaf in leaves]
    return Trace(lambda xs: step(*nest.unflatten(structure, fill(others, xs))), arrays), arrays


class CallTracer(Tracer):
    """Traces a real call. It has the arguments' numbers, so code that reads some can go on."""

    def __init__(self, arrays: Sequence[Array], has_user_code: bool) -> None:
        super().__init__()
        self.arrays, self.has_user_code = arrays, has_user_code
        self.read_at: str | None = None  # the first line that read numbers
        self.has_peeked = False  # then the graph holds for these numbers alone
        self.guesses: list[int] = []
        self._known: dict[Value, Tensor] = {}

    def numbers_of(self, value: Value) -> Tensor:
        """Compute a value of the graph, op by op, as far as that hasn't been done."""
        with outside_levels():
            for argument, array in zip(self.arguments, self.arrays, strict=True):
                if argument not in self._known:
                    self._known[argument] = wrap(placed(copied(array)))
            self._known |= {each: tensor for tensor, each in self.captured.items()}
            self._known |= {x: stored(v) for v, x in self.reads.items() if x not in self._known}
        result = self.compute(value, self._known)
        assert result is not None
        return result

    def array(self, tensor: Tensor) -> Array:
        if not self.is_open or self.compute(innermost(tensor), {}) is not None:
            return super().array(tensor)
        self.read_at = self.read_at or user_line()
        return innermost(self.numbers_of(innermost(tensor)))

    def guess(self, x: Tensor, measure: Callable[[Array], int]) -> tuple[int, int]:
        self.guesses.append(measure(to_host(innermost(self.numbers_of(self.value_of(x))))))
        return len(self.guesses) - 1, self.guesses[-1]

    def trace_once(self, bodies: Sequence[object], trace: Callable[[], Any]) -> Any:
        """Once is wrong for a body with side effects, and a branch that isn't taken may fail."""
        if not self.has_user_code or not (guard := Guard(bodies)).has_user_code:
            return trace()
        if guard.blind:
            return None
        with contextlib.suppress(Exception), Transaction() as attempt:
            result = trace()
            if not guard.saw_effects():
                return result
            attempt.writes.clear()
        guard.restore()
        return None

    def peek(self, x: Tensor) -> Tensor:
        self.has_peeked = True
        return self.numbers_of(self.value_of(x))
