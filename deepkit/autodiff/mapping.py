"""Mapping over rows in turn. It has a file of its own, since its name hides Python's `map`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deepkit.autodiff.batching import map_stacks
from deepkit.autodiff.loops import run_loop
from deepkit.autodiff.scan import scan
from deepkit.autodiff.subgraphs import Packing, Subgraph
from deepkit.core.aliases import Nest
from deepkit.core.graph import Value
from deepkit.core.tensor import Tensor
from deepkit.core.tracer import current_tracer
from deepkit.core.variable import stored
from deepkit.symbolic import operation

_CONTROL = ("scan", "switch", "while")


@operation
def map(f: Callable[[Any], Any], xs: Nest) -> Nest:
    """Apply `f` to each row of `xs` in turn, and stack the results.

    >>> ops.map(ops.sum, ops.ones((3, 2)))
    Tensor([2., 2., 2.])
    """
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


def map_at_once(f: Callable[[Any], Any], xs: Nest) -> Nest:
    """Give what `map` gives. In a trace, only assignments, such as a seed's, are made in turn.

    That loop notes what each row finds in the variables. With this, all rows can go together.
    """
    stacks, outputs = Packing(xs), list[Packing]()
    length = len(stacks.tensors[0])

    def step(*rows: Tensor) -> list[Tensor]:
        outputs[:] = [Packing(f(stacks.pack(rows)))]
        return outputs[0].tensors

    def trace() -> list[Tensor]:
        traced = Subgraph(step, [Value(x.shape[1:], x.dtype) for x in stacks.tensors])
        count, constants = len(traced.writes), traced.outside(but=traced.writes)
        inputs = [*(traced.old_value(v) for v in traced.writes), *traced.arguments, *constants]
        writing = traced.whole.between(inputs, [*traced.writes.values()])
        rest = traced.whole.between(inputs, traced.results)
        # Together, each row would also go through the branches and rounds that it doesn't take.
        is_straight = not any(node.name in _CONTROL for node in rest.nodes)

        def results(*given: Tensor) -> list[Tensor]:
            return rest.evaluate([*given, *constants.values()])

        def in_turn(*given: Tensor) -> list[Tensor]:
            noted = given[:count] if is_straight else results(*given)
            return [*writing.evaluate([*given, *constants.values()]), *noted]

        found = run_loop(in_turn, [stored(v) for v in traced.writes], stacks.tensors, length, False)
        for variable, value in zip(traced.writes, found, strict=False):
            variable.assign(value)
        noted = found[count:]
        return map_stacks(results, [*noted, *stacks.tensors]) if is_straight else noted

    tracer = current_tracer()
    found = tracer.trace_once([f], trace) if tracer else None
    return map(f, xs) if found is None else outputs[0].pack(found)
