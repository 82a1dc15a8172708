"""What each layer costs in arithmetic, and how much of the input one of its outputs can see."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deepkit.compiler.state.guard import no_real_call
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.errors import TracedValueError
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.levels import outside_levels
from deepkit.core.phase import learning_phase
from deepkit.core.primitive import Elementwise
from deepkit.core.tensor import Tensor
from deepkit.core.tracer import Tracer
from deepkit.layers.calling import forward_pass
from deepkit.layers.layer import Layer
from deepkit.layers.state import network_of, state_of
from deepkit.symbolic import KerasTensor

if TYPE_CHECKING:
    from deepkit.models.model import Model

_ONLY_MOVE = ("broadcast", "concatenate", "embed", "permute", "reshape", "slice", "unfold")


class Cost(NamedTuple):
    multiply_adds: int  # for one sample
    receptive_field: tuple[int, ...]


def multiply_adds(graph: Graph, for_an_element: int = 0) -> int:
    """Count those of a graph's products and convolutions, and so many for each number it makes."""

    def count(node: Node) -> int:
        if node.name == "matmul":
            return node.output.size * node.inputs[0].shape[-1]
        if node.name in ("conv", "conv_input_grad"):
            windows = node.output if node.name == "conv" else node.inputs[0]
            return windows.size * math.prod(node.inputs[1].shape[:-1])
        if node.name == "conv_kernel_grad":
            return node.inputs[1].size * math.prod(node.output.shape[:-1])
        bodies = [x for x in nest.leaves([*node.params.values()]) if isinstance(x, Graph)]
        most = max((multiply_adds(body, for_an_element) for body in bodies), default=0)
        return most * getattr(node.params.get("loop"), "length", 1)

    return sum(count(node) + for_an_element * node.output.size for node in graph.nodes)


def _through_windows(node: Node, x: np.ndarray) -> np.ndarray:
    """Return the largest mark in each window; for a transposed convolution, in each stamp."""
    window, groups = node.params["window"], node.params.get("groups")
    x = x.reshape(*x.shape[:-1], groups, -1).max(axis=-1) if groups else x
    for axis, slide in enumerate(window, 1):
        is_back = node.name == "conv_input_grad"
        marks = np.moveaxis(x, axis, 0)
        result = np.zeros((slide.length if is_back else slide.count, *marks.shape[1:]), x.dtype)
        for place, tap in itertools.product(range(slide.count), range(slide.taps)):
            if (
                0
                <= (pixel := place * slide.stride + tap * slide.dilation - slide.before)
                < slide.length
            ):
                to, source = (pixel, place) if is_back else (place, pixel)
                result[to] = np.maximum(result[to], marks[source])
        x = np.moveaxis(result, 0, axis)
    return np.repeat(x, node.output.shape[-1] // x.shape[-1], axis=-1)


def _largest_mark(node: Node, marks: Sequence[np.ndarray], tracer: Tracer) -> Any:
    """Return for each result the largest of the marks on the numbers that it depends on."""
    first = marks[0]
    if node.name in _ONLY_MOVE:
        return node.primitive.forward(np, *marks, **node.params)
    if isinstance(node.primitive, Elementwise) or node.name in ("cast", "check_range"):
        return functools.reduce(np.maximum, marks)
    if node.name in ("conv", "conv_input_grad", "max_pool"):
        return _through_windows(node, first)
    if node.name == "matmul":
        return np.maximum(first.max(-1, keepdims=True), marks[1].max(-2, keepdims=True))
    if node.name == "gather" and (indices := tracer.compute(node.inputs[1], {})) is not None:
        return node.primitive.forward(np, first, np.asarray(indices), **node.params)
    if node.name == "gather" and not first.any():
        return marks[1].reshape(marks[1].shape + (1,) * (node.output.ndim - marks[1].ndim))
    if "axes" in node.params:
        return first.max(node.params["axes"], keepdims=True)
    return max(each.max(initial=0) for each in marks)  # such as a loop, which may mix all


def _marks(tracer: Tracer, start: np.ndarray) -> dict[Value, np.ndarray]:
    """Follow marks on the first argument through a trace. What doesn't depend on it has 0."""
    known = {(x := tracer.arguments[0]): np.broadcast_to(start, x.shape)}
    for node in tracer.nodes:
        if any(each in known for each in node.inputs):
            operands = [known.get(v, np.broadcast_to(np.uint16(0), v.shape)) for v in node.inputs]
            result = _largest_mark(node, operands, tracer)
            known |= {y: np.broadcast_to(result, y.shape) for y in node.outputs}
    return known


def _receptive_fields(
    tracer: Tracer, values: Sequence[Value], axes: Sequence[int]
) -> dict[Value, list[int]]:
    """The field of a value reaches from the first to the last place of the input that it sees."""
    x, fields = tracer.arguments[0], collections.defaultdict[Value, list[int]](list)
    for axis in axes:
        size = x.shape[axis]
        places = np.arange(1, size + 1, dtype=np.min_scalar_type(2 * size))
        places = places.reshape(-1, *[1] * (x.ndim - axis - 1))
        to_last, from_first = _marks(tracer, places), _marks(tracer, size + 1 - places)
        for y in (y for y in values if y in to_last):
            fields[y].append(max(int((to_last[y] + from_first[y]).max(initial=0)) - size, 0))
    return fields


def costs_of(model: Model) -> dict[Layer, Cost]:
    """Follow one sample through the model. A layer that is called twice counts twice."""
    network, calls = network_of(model), list[tuple[Layer, list[Value], list[Value]]]()
    args, kwargs = ((network.input,), {}) if network else state_of(model).example or ((), {})
    ends = [x for x in nest.leaves((args, kwargs)) if isinstance(x, KerasTensor)]
    if not ends or any(None in x.shape[1:] for x in ends):
        raise ValueError(
            "Arithmetic and receptive fields depend on the input's size, which isn't known. Begin "
            "the model with an `Input` whose `shape` has no None."
        )

    def note(layer: Layer, *call: Nest) -> Nest:
        ends = [
            [x for x in nest.leaves(part) if isinstance(x, Tensor)] for part in (call[:2], call[2])
        ]
        if all(map(tracer.made, ends[1])):  # and not the body of a loop
            calls.append((layer, *([tracer.value_of(x) for x in end] for end in ends)))  # type: ignore[arg-type]
        return call[2]

    def stand_in(x: object) -> object:
        return (
            tracer.argument((x.shape[0] or 1, *x.shape[1:]), x.dtype)
            if isinstance(x, KerasTensor)
            else x
        )

    try:
        with no_real_call(model), outside_levels(), learning_phase(False), Tracer(1) as tracer:
            args, kwargs = nest.map_leaves(stand_in, (args, kwargs))
            with forward_pass() as current:
                current.observer = note
                model(*args, **kwargs)
    except TracedValueError as error:
        raise ValueError(f"The model's ops can't be counted. {error}") from None
    graph = Graph(tracer.arguments, tracer.nodes, [*{ys[0]: None for *_, ys in calls if ys}])
    rank, samples = ends[0].ndim, ends[0].shape[0] or 1
    is_first = any(getattr(layer, "data_format", "") == "channels_first" for layer, *_ in calls)
    fields = _receptive_fields(
        tracer,
        graph.outputs,
        range(1, rank) if rank < 4 else range(1 + is_first, rank - 1 + is_first),
    )
    found: dict[Layer, Cost] = {}
    for layer, inputs, outputs in calls:
        before = found.get(layer, Cost(0, ()))
        field = tuple(fields.get(outputs[0], ())) if outputs else ()
        count = multiply_adds(graph.between(inputs, outputs)) // samples
        found[layer] = Cost(before.multiply_adds + count, max(before.receptive_field, field))
    return found
