"""Simplifying a graph, by running it again under a tracer that knows some algebra."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from deepkit import ops
from deepkit.core.aliases import Params
from deepkit.core.devices import CPU, device
from deepkit.core.dtypes import FLOAT
from deepkit.core.errors import one_of
from deepkit.core.graph import Graph, Value, constant_key
from deepkit.core.primitive import BY_NAME, Primitive
from deepkit.core.tensor import EAGER, Tensor, innermost, is_plain, lift
from deepkit.core.tracer import Tracer
from deepkit.ops.arrays.slicing import embed

# Takes a primitive, its operands and parameters. Returns the result in other ops, or None.
# Halves are widened before that, unless there is a rewrite for "<name> of halves".
Rewrite = Callable[..., Any]

_OPTIONAL = ("cropping", "pairing", "patches", "sharding", "upsampling", "winograd")


def is_switched_off(rewrite: str) -> bool:
    """Say whether `DEEPKIT_WITHOUT` names a rewrite, to measure what that gives."""
    names = os.environ.get("DEEPKIT_WITHOUT", "").replace(",", " ").split()
    return rewrite in [one_of("DEEPKIT_WITHOUT", name, _OPTIONAL) for name in names]


def never_eager(*arguments: Any, **params: Any) -> Any:
    """The forward of an op that a rewrite makes for one back end's kernels or libraries."""
    raise AssertionError("This op exists only in a compiled step.")


class _Simplifier(Tracer):
    """Computes ops on constants at once, and records an op that comes twice only once."""

    def __init__(self, rewrites: Mapping[str, Rewrite]) -> None:
        super().__init__()
        self.rewrites = rewrites
        self.results: dict[Any, Any] = {}
        self.small_constants: dict[Any, Value] = {}

    def value_of(self, tensor: Tensor) -> Value:
        value = super().value_of(tensor)
        if value.constant is None or value.size > 16:
            return value
        return self.small_constants.setdefault(constant_key(value.constant), value)

    def _rewritten(
        self, name: str, op: Primitive, operands: Sequence[Tensor], params: Params
    ) -> Any:
        return self.rewrites[name](op, *operands, **params) if name in self.rewrites else None

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        if any(map(primitive.widens, operands)):
            rewritten = self._rewritten(f"{primitive.name} of halves", primitive, operands, params)
            return primitive.in_float32(operands, params) if rewritten is None else rewritten
        if primitive.name == "all_sum":  # the other processes count on each of these
            return super().apply(primitive, operands, params)
        if operands and all(map(is_plain, operands)) and primitive.forward is not never_eager:
            sizes = [math.prod(shape) for shape, _ in primitive.infer(operands, params)]
            if sum(sizes) <= max(x.size for x in operands):  # a broadcast is cheaper left as it is
                return EAGER.apply(primitive, operands, params)
        if (rewritten := self._rewritten(primitive.name, primitive, operands, params)) is not None:
            return rewritten
        key = (primitive, *map(self.value_of, operands), *sorted(params.items()))
        try:
            hash(key)
        except TypeError:
            return super().apply(primitive, operands, params)
        if key not in self.results:
            self.results[key] = super().apply(primitive, operands, params)
        return self.results[key]


def _without_neutral(neutral: float, commutes: bool) -> Rewrite:
    def rewrite(primitive: Primitive, a: Tensor, b: Tensor) -> Tensor | None:
        for kept, other in [(a, b), (b, a)] if commutes else [(a, b)]:
            is_scalar = is_plain(other) and other.size == 1 and other.ndim <= kept.ndim
            if is_scalar and other.item() == neutral:
                return kept
        return None

    return rewrite


def operand_of(x: Tensor, name: str) -> tuple[Tensor | None, Params]:
    """If `x` is the result of the op `name`, return that op's first operand and parameters."""
    node = None if is_plain(x) else innermost(x).node
    if node is None or node.name != name or node.inputs[0].constant is not None:
        return None, {}
    return lift(x._level, node.inputs[0]), node.params


def _one_reshape(primitive: Primitive, x: Tensor, shape: tuple[int, ...]) -> Tensor | None:
    source, _ = operand_of(x, "reshape")
    return None if source is None else source.reshape(shape)


def _one_permute(primitive: Primitive, x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    source, params = operand_of(x, "permute")
    return None if source is None else ops.transpose(source, [params["axes"][a] for a in axes])


def _side_by_side(primitive: Primitive, a: Tensor, b: Tensor) -> Tensor | None:
    """Join neighbouring blocks that are each set among zeros, as the gradient of a split is."""
    (first, one), (second, other) = sorted(
        (operand_of(x, "embed") for x in (a, b)),
        key=lambda found: [span.start for span in found[1].get("block", ())],
    )
    if first is None or second is None or a.shape != b.shape:
        return _without_neutral(0, commutes=True)(primitive, a, b)
    axes = [n for n, (x, y) in enumerate(zip(one["block"], other["block"], strict=True)) if x != y]
    if len(axes) != 1:
        return None
    axis, block = axes[0], list(one["block"])
    low, high = block[axis], other["block"][axis]
    if (low.stop, low.step, high.step) != (high.start, 1, 1):
        return None
    block[axis] = range(low.start, high.stop)
    joined = ops.concatenate([first, second], axis)
    return joined if joined.shape == a.shape else embed(joined, block=tuple(block), shape=a.shape)


def sum_samples_first(primitive: Primitive, x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    """Reduce within each sample and then across the batch, so that threads can share the work."""
    if len(axes) < 2 or axes[0] != 0 or x.size < 4096 or all(x.shape[a] == 1 for a in axes[1:]):
        return None
    return primitive(primitive(x, axes=axes[1:]), axes=(0,))


def widen_first(primitive: Primitive, a: Tensor, b: Tensor, **params: Any) -> Tensor | None:
    """Widen a product's halves under their views, so that other rewrites still see those."""

    def widened(x: Tensor) -> Tensor:
        for name in ("permute", "reshape", "broadcast"):
            source, view = operand_of(x, name)
            if source is not None:
                return BY_NAME[name](widened(source), **view)
        return x.astype(FLOAT)

    if a.dtype != b.dtype:
        return None
    y = primitive(widened(a), widened(b), **params)
    source, _ = operand_of(y, "reshape")  # rounding before it can be part of the product's kernel
    return (y if source is None else source).astype(a.dtype).reshape(y.shape)


_ALGEBRA: dict[str, Rewrite] = {
    "add": _side_by_side,
    "add of halves": _side_by_side,
    "subtract": _without_neutral(0, commutes=False),
    "multiply": _without_neutral(1, commutes=True),
    "divide": _without_neutral(1, commutes=False),
    "reshape": _one_reshape,
    "permute": _one_permute,
    "custom_gradient": lambda primitive, *operands, results, rule: operands[:results],
    "remat": lambda primitive, *operands, graph, weights: tuple(graph.evaluate(operands)),
    "stop_gradient": lambda primitive, x: x,
    "move": lambda primitive, x, device: x,
}


def simplify(graph: Graph, rewrites: Mapping[str, Rewrite]) -> Graph:
    """Fold constants, merge repeated ops, drop dead ones, and apply a back end's `rewrites`."""
    with device(CPU), _Simplifier({**_ALGEBRA, **rewrites}) as tracer:
        arguments = [tracer.argument(value.shape, value.dtype) for value in graph.inputs]
        return tracer.graph(graph.evaluate(arguments))
