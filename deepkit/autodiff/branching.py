"""Branches and loops that depend on a tensor's value.

Where the value is known, these are Python's own `if` and `while`. In a trace or under `vmap` they
become primitives that hold graphs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any

from deepkit.autodiff.batching import map_stacks
from deepkit.autodiff.perhaps import (
    Derivatives,
    Exists,
    Pattern,
    packed,
    pattern_of,
    steady,
    unpacked,
)
from deepkit.autodiff.scan import scan, settled_types
from deepkit.autodiff.subgraphs import (
    Flat,
    Packing,
    Subgraph,
    holds_floats,
    known,
    linearize,
    push_forward,
    tangents_reach,
    unless_in_python,
)
from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.core.dtypes import BOOL, INT
from deepkit.core.errors import TracedValueError
from deepkit.core.graph import Graph
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.variable import stored
from deepkit.ops.arrays.creation import arange
from deepkit.ops.arrays.shapes import match_mapped
from deepkit.ops.conversion import as_tensor, stop_gradient
from deepkit.ops.elementwise.arithmetic import clip
from deepkit.ops.elementwise.logic import where
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation

Branches = tuple[Graph, ...]


def _scalar(x: TensorLike, dtype: Any, what: str) -> Tensor:
    x = as_tensor(x, dtype)
    if x.size != 1:
        raise ValueError(
            f"{what} must be a single value, but has shape {x.shape}. Reduce it with `ops.any` or "
            "`ops.all`, or choose element by element with `ops.where`."
        )
    return x.reshape(())


def _per_example(mask: Tensor, like: Tensor) -> Tensor:
    return mask.reshape(len(mask), *[1] * (like.ndim - 1))


def _choose(index: Tensor, functions: Sequence[Callable[[], Sequence[Tensor]]]) -> list[Tensor]:
    """Trace functions of no arguments, and apply the primitive that runs one of them."""
    traced = [Subgraph(function, []) for function in functions]
    written = list({variable: None for each in traced for variable in each.writes})
    outputs = [
        [*each.results, *(each.writes.get(v) or each.old_value(v) for v in written)]
        for each in traced
    ]
    operands = {value: tensor for each in traced for value, tensor in each.outside().items()}
    branches = tuple(
        each.whole.between(list(operands), ends) for each, ends in zip(traced, outputs, strict=True)
    )
    results = _switch(index, *operands.values(), branches=branches)
    count = len(results) - len(written)
    for variable, value in zip(written, results[count:], strict=True):
        variable.assign(value)
    return list(results[:count])


def _each(index: Tensor, branches: Branches, function: Callable[[Graph], Any]) -> list[Tensor]:
    return _choose(index, [lambda graph=graph: function(graph) for graph in branches])


def _derivatives(
    index: Tensor,
    branches: Branches,
    derive: Callable[[Graph], Derivatives],
    like: Sequence[Tensor],
    wanted: Iterable[bool],
) -> Derivatives:
    """Return what `derive` gives for the chosen branch. Not every branch reaches every value."""
    widest = tuple(Exists.PERHAPS if want else Exists.NEVER for want in wanted)
    patterns: list[Pattern] = []

    def in_widest(graph: Graph) -> list[Tensor]:
        patterns.append(pattern_of(derivatives := derive(graph)))
        return packed(derivatives, widest, like)

    found = unpacked(_each(index, branches, in_widest), widest)
    for place, by_branch in enumerate(map(set, zip(*patterns, strict=True))):
        if by_branch in ({Exists.NEVER}, {Exists.ALWAYS}):
            found[place] = None if Exists.NEVER in by_branch else found[place].value
    return found


def _switch_jvp(
    tangents: Derivatives, y: Any, index: Tensor, *operands: Tensor, branches: Branches
) -> Derivatives:
    def slopes(graph: Graph) -> Derivatives:
        return push_forward(graph, operands, tangents[1:])[1]

    return _derivatives(index, branches, slopes, y, map(holds_floats, y))


def _switch_vjp(
    dy: Any, wanted: Sequence[bool], y: Any, index: Tensor, *operands: Tensor, branches: Branches
) -> Derivatives:
    def shares(graph: Graph) -> Derivatives:
        return linearize(graph, operands, wanted[1:])[1](dy)

    return [None, *_derivatives(index, branches, shares, operands, wanted[1:])]


def _switch_batch(index: Tensor, *operands: Tensor, branches: Branches) -> list[Tensor]:
    def mapped(graph: Graph, stacks: Sequence[Tensor]) -> list[Tensor]:
        return map_stacks(lambda _, *xs: graph.evaluate(xs), [index, *stacks])

    if len(index) == 1:
        return _each(index[0], branches, lambda graph: mapped(graph, operands))
    # Examples disagree, so all branches run. Those not taken must not leak NaN into gradients.
    results: list[Tensor] = []
    for number, graph in enumerate(branches):
        taken = index == number
        guarded = [
            where(_per_example(taken, x), x, stop_gradient(x)) if holds_floats(x) else x
            for x in operands
        ]
        found = mapped(graph, guarded)
        results = [
            where(_per_example(taken, y), y, old)
            for y, old in zip(found, results or found, strict=True)
        ]
    return results


_switch: Primitive = Primitive(
    "switch",
    forward=lambda xp, index, *arrays, branches: tuple(branches[int(index)].compute(arrays)),
    shape=lambda *operands, branches: [y.shape for y in branches[0].outputs],
    dtype=lambda *operands, branches: [y.dtype for y in branches[0].outputs],
    jvp=_switch_jvp,
    vjp=_switch_vjp,
    batch=_switch_batch,
    keeps_halves=True,
    multiple=True,
)


@operation
def switch(index: TensorLike, branches: Sequence[Function], *operands: Any) -> Nest:
    """Return `branches[index](*operands)`. An index out of range means the nearest branch.

    All branches must return the same shapes and dtypes.

    >>> ops.switch(1, [ops.negative, ops.square], 3.0)
    Tensor(9.)
    """
    if isinstance(index, int):
        return branches[min(max(index, 0), len(branches) - 1)](*operands)
    index = clip(_scalar(index, INT, "The index"), 0, len(branches) - 1)
    first: list[Packing] = []

    def flat(branch: Function) -> Callable[[], list[Tensor]]:
        def results() -> list[Tensor]:
            returned = branch(*operands)
            first.append(Packing(returned))
            return first[0].unpack(returned, "Each branch's result")

        return results

    found = unless_in_python([*branches, *operands], lambda: _choose(index, [*map(flat, branches)]))
    return branches[int(known(index))](*operands) if found is None else first[0].pack(found)


@operation
def cond(pred: TensorLike, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Nest:
    """Return `true_fn()` if the scalar `pred` holds and else `false_fn()`. Only that one runs.

    Both must return the same shapes and dtypes.

    >>> ops.cond(ops.sum([1, 2]) > 0, lambda: ops.ones(2), lambda: ops.zeros(2))
    Tensor([1., 1.])
    """
    index = int(pred) if isinstance(pred, bool) else _scalar(pred, BOOL, "The condition")
    return switch(index, [false_fn, true_fn])


def _while_forward(xp: ModuleType, *arrays: Any, body: Graph) -> tuple[Any, ...]:
    count = len(body.outputs)
    state, constants = arrays[:count], arrays[count:]
    while state[0]:
        state = tuple(body.compute([*state, *constants]))
    return state


def _repeat(step: Flat, state: Sequence[Tensor]) -> list[Tensor]:
    """Trace `step`, and apply the primitive that repeats it while `state[0]` is true."""
    traced = Subgraph(step, state)
    written = list(traced.writes)
    inputs = [*traced.arguments, *map(traced.old_value, written)]
    constants = traced.outside(but=traced.writes)
    body = traced.whole.between([*inputs, *constants], traced.whole.outputs)
    results = _while(*state, *map(stored, written), *constants.values(), body=body)
    for variable, value in zip(written, results[len(state) :], strict=True):
        variable.assign(value)
    return list(results[: len(state)])


def _while_jvp(tangents: Derivatives, y: Any, *operands: Tensor, body: Graph) -> Derivatives:
    count = len(body.outputs)
    start, fixed = pattern_of(tangents[:count]), pattern_of(tangents[count:])
    pattern = steady(start, lambda state: tangents_reach(body, state + fixed), Exists.PERHAPS)

    def step(*given: Tensor) -> list[Tensor]:
        slopes = [*unpacked(given[count:], pattern), *tangents[count:]]
        results, new_slopes = push_forward(body, [*given[:count], *operands[count:]], slopes)
        return results + packed(new_slopes, pattern, results)

    state = [*operands[:count], *packed(tangents[:count], pattern, operands[:count])]
    return unpacked(_repeat(step, state)[count:], pattern)


def _while_vjp(*unused: Any, body: Graph) -> Any:
    raise TracedValueError(
        "Reverse mode must keep every step of a loop, so under `jit` or `vmap` it needs to know "
        "how many there can be. Give `while_loop` a `maximum_iterations`, or use forward mode."
    )


def _while_batch(*operands: Tensor, body: Graph) -> list[Tensor]:
    count = len(body.outputs)
    state = match_mapped(*operands)[:count]

    def step(any_running: Tensor, *state: Tensor) -> list[Tensor]:
        found = map_stacks(lambda *xs: body.evaluate(xs), [*state, *operands[count:]])
        found = [
            where(_per_example(state[0], y), y, old) for y, old in zip(found, state, strict=True)
        ]
        return [reductions.sum(found[0]) > 0, *found]

    return _repeat(step, [reductions.sum(state[0]) > 0, *state])[1:]


_while: Primitive = Primitive(
    "while",
    forward=_while_forward,
    shape=lambda *operands, body: [y.shape for y in body.outputs],
    dtype=lambda *operands, body: [y.dtype for y in body.outputs],
    jvp=_while_jvp,
    vjp=_while_vjp,
    batch=_while_batch,
    keeps_halves=True,
    multiple=True,
)


@operation
def while_loop(
    cond: Function,
    body: Function,
    loop_vars: Nest,
    maximum_iterations: int | None = None,
) -> Nest:
    """Repeat `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds, and return the last.

    A `loop_vars` that isn't a list or tuple is passed as one argument. It must keep its shapes and
    dtypes. Under `jit` or `vmap`, reverse mode needs `maximum_iterations`.

    >>> ops.while_loop(lambda n, x: n < 3, lambda n, x: (n + 1, 2 * x), (0, 1.0))
    (Tensor(3), Tensor(8.))
    """
    is_several = isinstance(loop_vars, (list, tuple))

    def advance(given: Nest) -> Nest:
        returned = body(*given) if is_several else body(given)
        is_bare = is_several and len(loop_vars) == 1 and not isinstance(returned, (list, tuple))
        return [returned] if is_bare else returned

    has_numbers = any(type(leaf) in (int, float) for leaf in nest.leaves(loop_vars))
    start = Packing(settled_types(advance, loop_vars) if has_numbers else loop_vars)

    def with_verdict(tensors: Sequence[Tensor]) -> list[Tensor]:
        verdict = cond(*start.pack(tensors)) if is_several else cond(start.pack(tensors))
        return [_scalar(verdict, BOOL, "The condition"), *tensors]

    def step(goes_on: Tensor, *tensors: Tensor) -> list[Tensor]:
        return with_verdict(start.unpack(advance(start.pack(tensors)), "`loop_vars`"))

    state = with_verdict(start.tensors)
    limit = (
        None if maximum_iterations is None else integer("maximum_iterations", maximum_iterations, 0)
    )

    def step_if_due(old: list[Tensor], _: None) -> tuple[list[Tensor], None]:
        return switch(old[0], [lambda *xs: list(xs), step], *old), None

    def trace() -> list[Tensor]:
        return _repeat(step, state) if limit is None else scan(step_if_due, state, length=limit)[0]

    if (last := unless_in_python([cond, body], trace)) is None:
        last, count = state, 0
        while count != limit and known(last[0]):
            last, count = step(*last), count + 1
    return start.pack(last[1:])


@operation
def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Nest) -> Nest:
    """Repeat `value = body_fun(i, value)` for `i` from `lower` up to `upper`, and return the last.

    >>> ops.fori_loop(1, 5, lambda i, product: product * i, 1)
    Tensor(24)
    """
    if isinstance(lower, Tensor) or isinstance(upper, Tensor):
        return while_loop(
            lambda i, _: i < upper, lambda i, x: (i + 1, body_fun(i, x)), (lower, init_val)
        )[1]
    return scan(lambda x, i: (body_fun(i, x), None), init_val, arange(lower, upper))[0]
