"""The primitive behind `scan`: a loop that a trace keeps as one op. Its derivatives are loops too.

The operands are the carry, the stacks to step through, and constants. The body takes the carry, one
row of each stack and the constants, and gives the next carry and rows to stack.

A value that no derivative reaches gets none, as it does eagerly: `perhaps.py` says why.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

from deepkit.autodiff.batching import map_stacks
from deepkit.autodiff.perhaps import (
    Derivatives,
    Exists,
    Pattern,
    Perhaps,
    certain,
    packed,
    parts_of,
    pattern_of,
    steady,
    unpacked,
)
from deepkit.autodiff.subgraphs import (
    Flat,
    Subgraph,
    holds_floats,
    linearize,
    push_forward,
    tangents_reach,
)
from deepkit.autodiff.transforms import or_zeros
from deepkit.core.budget import afford_tracing
from deepkit.core.graph import Graph, Value
from deepkit.core.levels import outside_levels
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Tensor
from deepkit.core.tracer import Tracer
from deepkit.core.variable import stored
from deepkit.ops.arrays import creation, shapes
from deepkit.ops.arrays.shapes import broadcast_to, swapaxes
from deepkit.ops.elementwise.arithmetic import add
from deepkit.ops.reducing import reductions

# Ops whose slopes are finite wherever their operands are.
_TAME_NAMES = """add subtract multiply negative square matmul conv sum max tanh sigmoid relu maximum
    minimum where cast greater less equal not_equal reshape permute broadcast slice embed
    concatenate stop_gradient"""
_TAME = frozenset(_TAME_NAMES.split())


class Loop(NamedTuple):
    """How many of a scan's operands are of each kind, and how it goes through the stacks."""

    carried: int
    stacked: int
    length: int
    reverse: bool = False

    def split(self, items: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """Return what belongs to the carry, to the stacks, and to the constants."""
        middle = self.carried + self.stacked
        return [*items[: self.carried]], [*items[self.carried : middle]], [*items[middle:]]

    @property
    def order(self) -> range:
        return range(self.length)[:: -1 if self.reverse else 1]


def _forward(xp: ModuleType, *arrays: Any, body: Graph, loop: Loop) -> tuple[Any, ...]:
    carry, stacks, constants = loop.split(arrays)
    outputs = [xp.empty((loop.length, *y.shape), y.dtype) for y in body.outputs[loop.carried :]]
    for step in loop.order:
        results = body.compute([*carry, *(stack[step, ...] for stack in stacks), *constants])
        carry = results[: loop.carried]
        for output, row in zip(outputs, results[loop.carried :], strict=True):
            output[step] = row
    return (*carry, *outputs)


def run_loop(
    step: Flat, carry: Sequence[Tensor], stacks: Sequence[Tensor], length: int, reverse: bool
) -> list[Tensor]:
    """Trace `step(*carry, *rows)` and apply the primitive. Assigned variables are carried too."""
    traced = Subgraph(step, [*carry, *(Value(stack.shape[1:], stack.dtype) for stack in stacks)])
    count, written = len(carry), list(traced.writes)
    carried = [*traced.arguments[:count], *map(traced.old_value, written)]
    outputs = [*traced.results[:count], *traced.writes.values(), *traced.results[count:]]
    rows = dict(zip(traced.arguments[count:], stacks, strict=True))
    constants = traced.outside(but=traced.writes)
    graph = traced.whole.between([*carried, *rows, *constants], outputs)
    _hoist(graph, carried, rows, constants)
    used = {
        *outputs,
        *(
            x
            for node in graph.between([*carried, *rows, *constants], outputs).nodes
            for x in node.inputs
        ),
    }
    rows, constants = ({x: each[x] for x in each if x in used} for each in (rows, constants))
    results = _scan(
        *carry,
        *map(stored, written),
        *rows.values(),
        *constants.values(),
        body=graph.between([*carried, *rows, *constants], outputs),
        loop=Loop(len(carried), len(rows), length, reverse),
    )
    for variable, value in zip(written, results[count:], strict=False):
        variable.assign(value)
    return [*results[:count], *results[len(carried) :]]


def _hoist(
    graph: Graph, carried: list[Value], rows: dict[Value, Tensor], constants: dict[Value, Tensor]
) -> None:
    """Compute before the loop what need not wait for the carry, and add it to the operands.

    That is whatever is the same in each step, and products with the stacks, such as a recurrent
    layer's input projection: one large product is faster than many small ones.
    """
    sequential = graph.downstream_of(carried)
    varying = graph.downstream_of([*carried, *rows])
    needed = [x for node in graph.nodes if node.outputs[0] in varying for x in node.inputs]
    fixed = [x for x in dict.fromkeys(needed) if x.node and x not in varying]
    fixed = [x for x in fixed if x.node and x.node.name not in ("broadcast", "iota")]
    values = graph.between(list(constants), fixed).evaluate(list(constants.values()))
    constants.update(zip(fixed, values, strict=True))

    products = [node.output for node in graph.nodes if node.name in ("matmul", "conv")]
    products = [x for x in products if x in varying and x not in sequential]
    if products:
        part = graph.between([*rows, *constants], products)
        stacks = map_stacks(
            lambda *row: part.evaluate([*row, *constants.values()]), [*rows.values()]
        )
        rows.update(zip(products, stacks, strict=True))


def _mixed(body: Graph, derivatives: Derivatives) -> Exists:
    """Return how to carry a derivative that only some steps have. Zeros are quicker than flags."""
    is_tame = all(node.name in _TAME for node in body.nodes)
    are_zeros_safe = is_tame and Exists.PERHAPS not in pattern_of(derivatives)
    return Exists.ALWAYS if are_zeros_safe else Exists.PERHAPS


def _over_steps(stack: Any) -> Any:
    """A stack has a derivative if any of its rows has."""
    return (
        Perhaps(stack.value, reductions.sum(stack.exists) > 0) if type(stack) is Perhaps else stack
    )


def _jvp(tangents: Derivatives, y: Any, *operands: Tensor, body: Graph, loop: Loop) -> Derivatives:
    (carry, stacks, constants), count = loop.split(operands), loop.carried
    d_carry, d_stacks, d_constants = loop.split(tangents)
    others = pattern_of(tangents[count:])
    reach = functools.cache(lambda state: tangents_reach(body, state + others))
    state = steady(pattern_of(d_carry), lambda state: reach(state)[:count], _mixed(body, tangents))
    start, outputs = [*carry, *packed(d_carry, state, carry)], state + reach(state)[count:]

    def step(*given: Tensor) -> list[Tensor]:
        rows, d_rows = given[len(start) :][: loop.stacked], given[len(start) + loop.stacked :]
        slopes = [*unpacked(given[count:], state), *_with_rows(d_stacks, d_rows), *d_constants]
        results, new_slopes = push_forward(body, [*given[:count], *rows, *constants], slopes)
        return [*results[:count], *packed(new_slopes, outputs, results)]

    stacks += [certain(stack) for stack in d_stacks if stack is not None]
    found = unpacked(run_loop(step, start, stacks, loop.length, loop.reverse)[count:], outputs)
    return [*found[:count], *map(_over_steps, found[count:])]


def _with_rows(stacks: Derivatives, rows: Sequence[Tensor]) -> Derivatives:
    """Return the derivatives of one step, given a row for each stack that has any."""
    remaining = iter(rows)
    bare = [None if stack is None else next(remaining) for stack in stacks]
    pairs = zip(bare, stacks, strict=True)
    return [Perhaps(row, stack.exists) if type(stack) is Perhaps else row for row, stack in pairs]


class _Halves:
    """A body's forward and backward pass as one graph, cut where the first hands over."""

    def __init__(self, body: Graph, wanted: Sequence[bool], loop: Loop) -> None:
        with Tracer() as tracer:
            inputs = [tracer.argument(x.shape, x.dtype) for x in body.inputs]
            self._results, self._pull_back = linearize(body, inputs, wanted)
        self.inputs, self.results = [*tracer.arguments], [*map(tracer.value_of, self._results)]
        self.first_half = {*self.inputs, *(y for node in tracer.nodes for y in node.outputs)}
        self._tracer, self._loop, self._ways_back = tracer, loop, dict[Pattern, _WayBack]()

    def way_back(self, pattern: Pattern) -> _WayBack:
        """Return the backward pass from cotangents of the results, in this pattern."""
        if pattern not in self._ways_back:
            with outside_levels(), self._tracer as tracer:
                like = packed(self._results, pattern, self._results)
                seeds = [tracer.argument(x.shape, x.dtype) for x in like]
                shares = self._pull_back(unpacked(seeds, pattern))
                graph = tracer.graph([*self._results, *parts_of(shares)])
                found = unpacked(graph.outputs[len(self.results) :], pattern_of(shares))
                way = _WayBack(graph, [*map(tracer.value_of, seeds)], *self._loop.split(found))
            self._ways_back[pattern] = way
        return self._ways_back[pattern]

    def kept_for(self, back: _WayBack, varying: set[Value]) -> list[Value]:
        """Return the values of each forward step that the backward step needs."""
        outputs = [*parts_of(back.d_carry), *(term for _, term in back.summed), *back.stacked]
        known = [x for x in self.first_half if x in varying and not _is_view(x)]
        nodes = back.graph.between(known, outputs).nodes
        needed = dict.fromkeys([*(x for node in nodes for x in node.inputs), *outputs])
        return [x for x in needed if x in self.first_half and x in varying and not _is_view(x)]


class _WayBack:
    """One backward step. A constant's cotangent is a sum over the steps, whose products wait."""

    def __init__(
        self,
        graph: Graph,
        seeds: list[Value],
        d_carry: Derivatives,
        d_rows: Derivatives,
        d_fixed: Derivatives,
    ) -> None:
        self.graph, self.seeds = graph, seeds
        self.d_carry, self.d_rows, self.d_fixed = d_carry, d_rows, d_fixed
        terms = [(n, term) for n, x in enumerate(d_fixed) if x for term in _terms(certain(x))]
        self.summed = [(n, term) for n, term in terms if not _factors(term)]
        self.products = [(n, factors) for n, term in terms if (factors := _factors(term))]
        flags = (share.exists for share in d_fixed if type(share) is Perhaps)
        all_factors = (x for _, pair in self.products for x in pair)
        self.stacked = list(dict.fromkeys([*parts_of(d_rows), *flags, *all_factors]))


def _is_view(value: Value) -> bool:
    return value.node is not None and value.node.name in ("permute", "reshape", "broadcast")


def _terms(share: Value) -> list[Value]:
    """Return the terms of a sum."""
    waiting, terms = [share], []
    while waiting:
        node = (term := waiting.pop()).node
        if node and node.name == "add" and all(x.shape == term.shape for x in node.inputs):
            waiting += node.inputs
        else:
            terms.append(term)
    return terms


def _factors(term: Value) -> tuple[Value, Value] | None:
    """Return `a` and `b` if `term` is `a.T @ b`, as a weight's gradient is."""
    if term.node and term.node.name == "matmul" and term.ndim == 2:
        left, right = term.node.inputs
        if left.node and left.node.name == "permute":
            return left.node.inputs[0], right
    return None


def _record(wanted: Sequence[bool], *operands: Tensor, body: Graph, loop: Loop) -> Any:
    """Run the loop, keeping what each step's derivative needs. The way back is another loop."""
    (carry, stacks, constants), count = loop.split(operands), loop.carried
    halves = _Halves(body, [*map(holds_floats, carry), *wanted[count:]], loop)
    whole = halves.way_back(pattern_of([y if holds_floats(y) else None for y in halves.results]))
    carried, rows, _ = loop.split(halves.inputs)
    kept = halves.kept_for(whole, whole.graph.downstream_of(carried + rows))
    saved = [x for x in kept if x not in rows]
    forward = whole.graph.between(halves.inputs, halves.results + saved)
    outputs = run_loop(
        lambda *xs: forward.evaluate([*xs, *constants]), carry, stacks, loop.length, loop.reverse
    )
    results = outputs[: len(halves.results)]
    history = dict(zip(rows + saved, stacks + outputs[len(results) :], strict=True))

    def pull_back(dy: Derivatives) -> Derivatives:
        def advance(state: Pattern) -> Pattern:
            return pattern_of(halves.way_back(state + pattern_of(dy[count:])).d_carry)

        state = steady(pattern_of(dy[:count]), advance, _mixed(body, dy))
        last = unpacked(packed(dy[:count], state, carry), state)
        return _loop_back(halves, [*last, *dy[count:]], history, constants, loop)

    return tuple(results), pull_back


def _loop_back(
    halves: _Halves,
    dy: Derivatives,
    history: dict[Value, Tensor],
    constants: list[Tensor],
    loop: Loop,
) -> Derivatives:
    """Return the operands' cotangents, going through the steps from the last to the first."""
    back, (carried, _, fixed) = halves.way_back(pattern_of(dy)), loop.split(halves.inputs)
    last, d_stacks = dy[: loop.carried], dy[loop.carried :]
    start, rows = parts_of(last), [certain(stack) for stack in d_stacks if stack is not None]
    totals = [creation.zeros(term.shape, term.dtype) for _, term in back.summed]
    stacked, ends = [x for x in back.stacked if x not in history], len(start) + len(totals)
    backward = back.graph.between(
        [*back.seeds, *history, *fixed],
        [*parts_of(back.d_carry), *(term for _, term in back.summed), *stacked],
    )

    def step(*given: Tensor) -> list[Tensor]:
        seeds = [*given[: len(start)], *parts_of(_with_rows(d_stacks, given[ends:]))]
        found = iter(backward.evaluate([*seeds, *given[ends + len(rows) :], *constants]))
        shares = packed(unpacked(found, pattern_of(back.d_carry)), pattern_of(last), carried)
        return [*shares, *map(add, given[len(start) : ends], found), *found]

    found = run_loop(
        step, start + totals, [*rows, *history.values()], loop.length, not loop.reverse
    )
    over_time = history | dict(zip(stacked, found[ends:], strict=True))
    parts = [(n, total) for (n, _), total in zip(back.summed, found[len(start) :], strict=False)]
    for n, pair in back.products:
        a, b = (over_time[x].reshape(loop.length * x.shape[0], x.shape[1]) for x in pair)
        parts.append((n, a.T @ b))
    d_constants: list[Any] = [None] * len(constants)
    for n, part in parts:
        d_constants[n] = part if d_constants[n] is None else d_constants[n] + part
    for n, share in enumerate(back.d_fixed):
        if type(share) is Perhaps:
            d_constants[n] = Perhaps(d_constants[n], over_time[share.exists])
    d_rows = unpacked(map(over_time.get, parts_of(back.d_rows)), pattern_of(back.d_rows))
    firsts = zip(unpacked(found, pattern_of(last)), back.d_carry, strict=True)
    return [
        *(first if share or not loop.length else None for first, share in firsts),
        *map(_over_steps, [*d_rows, *d_constants]),
    ]


def _batch(*operands: Tensor, body: Graph, loop: Loop) -> list[Tensor]:
    carry, stacks, constants = loop.split(operands)
    size = next((len(x) for x in operands if len(x) != 1), 1)
    found = run_loop(
        lambda *given: map_stacks(lambda *xs: body.evaluate(xs), [*given, *constants]),
        [broadcast_to(x, (size, *x.shape[1:])) for x in carry],
        [swapaxes(stack, 0, 1) for stack in stacks],
        loop.length,
        loop.reverse,
    )
    return [*found[: loop.carried], *(swapaxes(y, 0, 1) for y in found[loop.carried :])]


_scan: Primitive = Primitive(
    "scan",
    forward=_forward,
    shape=lambda *operands, body, loop: [
        y.shape if place < loop.carried else (loop.length, *y.shape)
        for place, y in enumerate(body.outputs)
    ],
    dtype=lambda *operands, body, loop: [y.dtype for y in body.outputs],
    jvp=_jvp,
    record=_record,
    batch=_batch,
    keeps_halves=True,
    multiple=True,
)

# All rows at once. Slicing them one by one would make the gradient cost the length squared.
_rows: Primitive = Primitive(
    "rows",
    forward=lambda xp, x: tuple(x[row, ...] for row in range(len(x))),
    shape=lambda x: [x.shape[1:]] * len(x),
    jvp=lambda tangents, y, x: _rows(tangents[0]),
    vjp=lambda dy, wanted, y, x: [shapes.stack(list(map(or_zeros, dy, y)))],
    batch=lambda x: _rows(swapaxes(x, 0, 1)),
    multiple=True,
    keeps_halves=True,
    samples=[Sample((3, 2))],
)


def in_python(
    step: Flat, carry: Sequence[Tensor], stacks: list[Tensor], loop: Loop
) -> list[Tensor]:
    afford_tracing(2 * loop.length, f"Unrolling {loop.length:,} steps")
    rows, outputs = [_rows(stack) for stack in stacks], {}
    for place in loop.order:
        results = step(*carry, *(each[place] for each in rows))
        carry, outputs[place] = results[: loop.carried], results[loop.carried :]
    columns = itertools.zip_longest(*(outputs[place] for place in range(loop.length)))
    return [*carry, *map(shapes.stack, columns)]
