"""A function whose inner values aren't kept for the backward pass, but computed again in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from deepkit.autodiff.batching import map_stacks
from deepkit.autodiff.perhaps import Derivatives, certain
from deepkit.autodiff.subgraphs import Subgraph, holds_floats, linearize, push_forward
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.graph import Graph
from deepkit.core.levels import is_tracing
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Tensor, fill_in
from deepkit.core.tracer import current_tracer
from deepkit.ops.elementwise.logic import where


def _vjp(dy: Derivatives, wanted: Sequence[bool], y: Any, *operands: Tensor, **params: Any) -> Any:
    graph, weights = params["graph"], params["weights"]
    signal = next((each for each in map(certain, dy) if each is not None and each.size), None)
    if is_tracing() and signal is not None:
        operands = tuple(
            x if place in weights or not holds_floats(x) else _after(signal, x)
            for place, x in enumerate(operands)
        )
    return linearize(graph, operands, wanted)[1](dy)


def _after(signal: Tensor, x: Tensor) -> Tensor:
    """Return `x`. But the compiler can't reuse what it made of `x`, or go on before `signal`."""
    if not x.ndim or signal.shape[:1] != x.shape[:1]:
        return where(signal[(0,) * signal.ndim] > 0, x, x)
    # Sample by sample, so that a thread can still take a few through all layers by itself.
    first = signal[(slice(None), *[0] * (signal.ndim - 1))]
    return where(first.reshape(len(x), *[1] * (x.ndim - 1)) > 0, x, x)


def _jvp(tangents: Derivatives, y: Any, *operands: Tensor, graph: Graph, weights: Any) -> Any:
    return push_forward(graph, operands, tangents)[1]


def _batch(*operands: Tensor, graph: Graph, weights: Any) -> Any:
    return tuple(map_stacks(lambda *one: graph.evaluate(one), operands))


# Runs `graph` as one op, of which a tape keeps only the operands and the results.
_remat = Primitive(
    "remat",
    forward=lambda xp, *arrays, graph, weights: tuple(graph.compute(arrays)),
    shape=lambda *operands, graph, weights: [y.shape for y in graph.outputs],
    dtype=lambda *operands, graph, weights: [y.dtype for y in graph.outputs],
    jvp=_jvp,
    vjp=_vjp,
    batch=_batch,
    keeps_halves=True,
    multiple=True,
)


def as_one_op(function: Callable[[], Nest], is_worth_it: Callable[[Nest], bool]) -> Nest:
    """Return `function()`. A tape sees its ops as one, if its result `is_worth_it`."""
    made: dict[Tensor, None] = {}
    returned: list[Nest] = []

    def traced() -> list[Tensor]:
        returned.append(function())
        tracer, waiting = current_tracer(), nest.leaves(returned)
        while waiting and tracer:  # masks and logits go along with their tensors
            if isinstance(x := waiting.pop(), Tensor) and tracer.made(x) and x not in made:
                made[x] = None
                waiting += [getattr(x, "_mask", None), *getattr(x, "_logits", ())]
        return list(made)

    body = Subgraph(traced, [])
    outside = body.outside()
    graph = body.whole.between(list(outside), body.whole.outputs)
    weights = tuple(n for n, x in enumerate(outside) if body.is_read(x) and holds_floats(x))
    if is_worth_it(returned[0]):
        results = _remat(*outside.values(), graph=graph, weights=weights)
    else:
        results = graph.evaluate([*outside.values()])
    for variable, value in zip(body.writes, results[len(made) :], strict=True):
        variable.assign(value)
    for stand_in, result in zip(made, results, strict=False):
        logits = getattr(stand_in, "_logits", None)
        fill_in(stand_in, result)
        if logits:
            stand_in._logits = logits
    return returned[0]
