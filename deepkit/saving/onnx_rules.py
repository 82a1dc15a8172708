"""Each primitive in ONNX's ops. A rule takes the writer, the step and its operands' names."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deepkit.configs.registry import Config
from deepkit.core.dtypes import is_float, is_half
from deepkit.core.graph import Graph, Node, Value
from deepkit.saving.onnx_writer import Name, Sizes, Step, Writer, depends_on_size, is_fixed

Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}

_FAR = 2**62  # a slice's end, beyond any axis
_SPAN = ("start", "stop", "step")


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, rule))
        return rule

    return register


def _as_numbers(rule: Rule, first: int = 0) -> Rule:
    """Let a rule take booleans and small integers, for which runtimes lack most ops."""

    def widened(w: Writer, step: Step, *xs: Name) -> Name:
        dtype = step.first.inputs[-1].dtype
        if is_float(dtype) or dtype in (np.int32, np.int64):
            return rule(w, step, *xs)
        wide = np.int32 if dtype.itemsize < 4 else np.int64
        return w.cast(
            rule(w, step, *xs[:first], *(w.cast(x, wide) for x in xs[first:])), step.dtype
        )

    return widened


def _same(kind: str) -> Rule:
    return lambda w, step, *xs: w(kind, *xs)


# Element by element

_RENAMED = """add:Add subtract:Sub multiply:Mul divide:Div power:Pow maximum:Max minimum:Min
    negative:Neg sign:Sign abs:Abs sqrt:Sqrt exp:Exp log:Log erf:Erf floor:Floor rint:Round
    sigmoid:Sigmoid softplus:Softplus relu:Relu tanh:Tanh sin:Sin cos:Cos tan:Tan sinh:Sinh
    cosh:Cosh arcsin:Asin arccos:Acos arctan:Atan arcsinh:Asinh arccosh:Acosh arctanh:Atanh
    equal:Equal less:Less less_equal:LessOrEqual greater:Greater greater_equal:GreaterOrEqual
    matmul:MatMul"""
for _pair in _RENAMED.split():
    RULES[_pair.partition(":")[0]] = _as_numbers(_same(_pair.partition(":")[2]))


def _bitwise(logical: str) -> Rule:
    return lambda w, step, *xs: w(logical if step.dtype == bool else f"Bitwise{logical}", *xs)


def _shift(direction: str) -> Rule:
    def rule(w: Writer, step: Step, x: Name, count: Name) -> Name:
        if step.dtype in (np.uint32, np.uint64):
            return w("BitShift", x, count, direction=direction)
        factor = w.cast(w("Pow", w.constant(2.0), w.cast(count, np.float64)), np.int64)
        x = w.cast(x, np.int64)
        y = w("Mul", x, factor) if direction == "LEFT" else _whole_quotient(w, x, factor)
        return w.cast(y, step.dtype)

    return rule


def _whole_quotient(w: Writer, a: Name, b: Name) -> Name:
    return w("Div", w("Sub", a, w("Mod", a, b)), b)  # Div alone rounds towards zero


def _floor_divide(w: Writer, step: Step, a: Name, b: Name) -> Name:
    return w("Floor", w("Div", a, b)) if is_float(step.dtype) else _whole_quotient(w, a, b)


def _mod(w: Writer, step: Step, a: Name, b: Name) -> Name:
    return w("Sub", a, w("Mul", b, _floor_divide(w, step, a, b)))


def _with_number(kind: str, inner: str, value: float) -> Rule:
    return lambda w, step, x: w(kind, w(inner, x), w.constant(value, step.dtype))


@_rule("arctan2")
def _arctan2(w: Writer, step: Step, y: Name, x: Name) -> Name:
    zero, pi = w.constant(0, step.dtype), w.constant(math.pi, step.dtype)
    angle = w("Where", w("Equal", y, zero), zero, w("Atan", w("Div", y, x)))
    turn = w("Where", w("Less", y, zero), w("Neg", pi), pi)
    return w("Where", w("Less", x, zero), w("Add", angle, turn), angle)


RULES |= {
    "bitwise_and": _bitwise("And"),
    "bitwise_or": _bitwise("Or"),
    "bitwise_xor": _bitwise("Xor"),
    "invert": _bitwise("Not"),
    "left_shift": _shift("LEFT"),
    "right_shift": _shift("RIGHT"),
    "floor_divide": _as_numbers(_floor_divide),
    "mod": _as_numbers(_mod),
    "where": _as_numbers(_same("Where"), first=1),
    "not_equal": _as_numbers(lambda w, step, a, b: w("Not", w("Equal", a, b))),
    "square": _as_numbers(lambda w, step, x: w("Mul", x, x)),
    "hypot": lambda w, step, a, b: w("Sqrt", w("Add", w("Mul", a, a), w("Mul", b, b))),
    "cbrt": lambda w, step, x: w(
        "Mul", w("Sign", x), _with_number("Pow", "Abs", 1 / 3)(w, step, x)
    ),
    "expm1": _with_number("Sub", "Exp", 1),
    "log1p": lambda w, step, x: w("Log", w("Add", x, w.constant(1, step.dtype))),
    "log2": _with_number("Div", "Log", math.log(2)),
    "log10": _with_number("Div", "Log", math.log(10)),
    "erfc": lambda w, step, x: w("Sub", w.constant(1, step.dtype), w("Erf", x)),
    "cast": lambda w, step, x: w.cast(
        w.stored_as(x, step.dtype) if is_half(step.dtype) else x, step.dtype
    ),
    "stop_gradient": lambda w, step, x: x,
    "check_range": lambda w, step, x: x,  # Gather makes its own check
    "custom_gradient": lambda w, step, *xs: xs[: step.params["results"]],
}


@_rule("scramble")
def _random_bits(w: Writer, step: Step, x: Name) -> Name:
    """A draw that differs from call to call is left to the runtime's generator."""
    if step.first.output not in w.noisy:
        raise NotImplementedError("The model uses the op 'scramble', a hash with no ONNX form.")
    like = w("Expand", w.constant(0.0), w.integers(step.shape))
    return w.cast(w("RandomUniformLike", like, high=float(2**32 - 256)), step.dtype)


# Shapes and indices


@_rule("reshape")
def _reshape(w: Writer, step: Step, x: Name) -> Name:
    shape: list[Any] = step.shape
    if sum(not is_fixed(sizes) for sizes in shape) == 1 and step.first.output.size:
        return w("Reshape", x, w.integers([sizes if is_fixed(sizes) else -1 for sizes in shape]))
    return w("Reshape", x, w.integers(shape), allowzero=1)


@_rule("iota")
def _iota(w: Writer, step: Step) -> Name:
    (count,) = step.each(lambda node: [node.output.size])
    return w.cast(_reshape(w, step, w.counting(count)), step.dtype)


def _position(w: Writer, places: Sizes, lengths: Sizes) -> int | Sizes:
    """Spell a slice's end by its formula, or else so that ONNX clips it as Python does."""
    from_end = min(place - length for place, length in zip(places, lengths, strict=True))
    if places == lengths:
        return _FAR
    if places in w.known:
        return places
    if places == tuple(min(max(places), length) for length in lengths):
        return max(places)
    is_from_end = places == tuple(max(length + from_end, 0) for length in lengths)
    return from_end if is_from_end else places


@_rule("slice")
def _slice(w: Writer, step: Step, x: Name) -> Name:
    lengths = step.each(lambda node: node.inputs[0].shape)
    starts, stops, strides = (step.over("block", operator.attrgetter(each)) for each in _SPAN)
    if not all(map(is_fixed, strides)):
        raise depends_on_size("The step of a slice")
    forward = []
    for axis, length in enumerate(lengths):
        start, stop, stride = starts[axis], stops[axis], strides[axis]
        if stride[0] > 0:
            forward.append((_position(w, start, length), _position(w, stop, length), axis, stride))
        else:  # going backwards, ONNX clips the bounds otherwise than Python
            steps = w("Mul", w.counting(step.shape[axis]), w.integers([stride]))
            x = w("Gather", x, w("Add", w.integers([start]), steps), axis=axis)
    return w("Slice", x, *map(w.integers, zip(*forward, strict=True))) if forward else x


@_rule("embed")
def _embed(w: Writer, step: Step, x: Name) -> Name:
    block = step.params["block"]
    for axis, span in enumerate(block):
        if span.step != 1:
            x = _spread(w, step, x, axis)
    plain = [span.step == 1 for span in block]

    def margins(node: Node) -> list[int]:
        spans = list(zip(node.params["block"], node.output.shape, plain, strict=True))
        before = [span.start if is_plain else 0 for span, _, is_plain in spans]
        return before + [n - s.start - len(s) if is_plain else 0 for s, n, is_plain in spans]

    return w("Pad", x, w.integers(step.each(margins)))


def _spread(w: Writer, step: Step, x: Name, axis: int) -> Name:
    """Set elements apart along an axis, by looking each place up; the gaps find an added zero."""
    if len({(n.params["block"][axis], n.output.shape[axis]) for n in step.nodes}) > 1:
        raise NotImplementedError("The op 'embed' has no ONNX form along an axis of size None.")
    span, rank = step.params["block"][axis], step.operand.ndim
    places = np.full(step.first.output.shape[axis], len(span))
    places[list(span)] = range(len(span))
    padded = w("Pad", x, w.integers([int(n == rank + axis) for n in range(2 * rank)]))
    return w("Gather", padded, w.constant(places), axis=axis)


@_rule("scatter_add")
def _scatter_add(w: Writer, step: Step, rows: Name, indices: Name) -> Name:
    zeros = w("Expand", w.constant(0, step.dtype), w.integers(step.shape))
    places = w("Unsqueeze", w.cast(indices, np.int64), w.integers([-1]))
    return w("ScatterND", zeros, places, rows, reduction="add")


@_rule("argsort")
def _argsort(w: Writer, step: Step, x: Name) -> Name:
    axis = step.params["axis"]
    order = w.several("TopK", [x, w.integers([step.shape[axis]])], 2, axis=axis, largest=0)[1]
    return w.cast(order, step.dtype)


@_rule("searchsorted")
def _searchsorted(w: Writer, step: Step, edges: Name, x: Name) -> Name:
    if step.operand.ndim > 1:
        edges = w("Unsqueeze", edges, w.integers([-2]))
    kind, last = "Less" if step.params["side"] == "left" else "LessOrEqual", w.integers([-1])
    below = w.cast(w(kind, edges, w("Unsqueeze", x, last)), step.dtype)
    return w("ReduceSum", below, last, keepdims=0)


def _reduction(kind: str) -> Rule:
    return _as_numbers(
        lambda w, step, x: w(kind, x, w.integers(step.params["axes"]), noop_with_empty_axes=1)
    )


def _arg(kind: str) -> Rule:
    return _as_numbers(
        lambda w, step, x: w.cast(w(kind, x, axis=step.params["axes"][0]), step.dtype)
    )


@_rule("permute")
def _permute(w: Writer, step: Step, x: Name) -> Name:
    return w("Transpose", x, perm=step.params["axes"])


@_rule("broadcast")
def _broadcast(w: Writer, step: Step, x: Name) -> Name:
    return w("Expand", x, w.integers(step.shape))


@_rule("gather")
def _gather(w: Writer, step: Step, x: Name, indices: Name) -> Name:
    return w("Gather", x, w.cast(indices, np.int64))


@_rule("rows")
def _rows(w: Writer, step: Step, x: Name) -> list[Name]:
    return [w("Gather", x, w.constant(row)) for row in range(step.operand.shape[0])]


RULES |= {
    "concatenate": lambda w, step, *xs: w("Concat", *xs, axis=step.params["axis"]),
    "cumsum": _as_numbers(lambda w, step, x: w("CumSum", x, w.constant(step.params["axis"]))),
    "sum": _reduction("ReduceSum"),
    "max": _reduction("ReduceMax"),
    "min": _reduction("ReduceMin"),
    "argmax": _arg("ArgMax"),
    "argmin": _arg("ArgMin"),
}


# Windows. ONNX has the channels first; runtimes cancel the transposes between layers.


def _channels_first(w: Writer, step: Step, x: Name) -> Name:
    rank = len(step.params["window"])
    return w("Transpose", x, perm=[0, rank + 1, *range(1, rank + 1)])


def _channels_last(w: Writer, step: Step, x: Name) -> Name:
    return w("Transpose", x, perm=[0, *range(2, len(step.params["window"]) + 2), 1])


def _kernel(w: Writer, step: Step, kernel: Name) -> Name:
    rank = len(step.params["window"])
    order = [rank + 1, rank, *range(rank)]
    if kernel in w.arrays:
        return w.constant(w.arrays[kernel].transpose(order))
    return w("Transpose", kernel, perm=order)


def _geometry(step: Step) -> Config:
    """Return the windows' attributes, but for their padding."""
    fields = {"kernel_shape": "taps", "strides": "stride", "dilations": "dilation"}
    found = {}
    for key, field in fields.items():
        numbers = step.over("window", operator.attrgetter(field))
        if not all(map(is_fixed, numbers)):
            raise NotImplementedError("A window that grows with the input has no ONNX form.")
        found[key] = [each[0] for each in numbers]
    return found


def _margins(node: Node) -> list[int]:
    return [slide.padding[end] for end in (0, 1) for slide in node.params["window"]]


def _padded(w: Writer, step: Step, x: Name, fill: float, most: float) -> tuple[Name, Config]:
    """Return the images and the op's attribute for padding, of which runtimes take `most`."""
    margins, window = step.each(_margins), step.params["window"]
    if not all(map(is_fixed, margins)):  # with a stride, what "same" adds depends on the size
        _require_same(step)
        # Runtimes shift windows that leave gaps, and refuse to pad dilated ones.
        if all(each.taps >= each.stride and each.dilation == 1 for each in window):
            return x, {"auto_pad": "SAME_UPPER"}
        ends = [_same_margins(w, step, axis) for axis in range(len(window))]
        befores, afters = zip(*ends, strict=True)
        pads = w("Concat", w.integers([0, 0]), *befores, w.integers([0, 0]), *afters, axis=0)
    elif max(fixed := [each[0] for each in margins]) <= most:
        return x, {"pads": fixed}
    else:
        pads = w.integers([0, 0, *fixed[: len(window)], 0, 0, *fixed[len(window) :]])
    return w("Pad", x, pads, w.constant(fill, step.dtype)), {}


def _require_same(step: Step) -> None:
    slides = (slide for node in step.nodes for slide in node.params["window"])
    if any(slide.count != -(-slide.length // slide.stride) for slide in slides):
        raise depends_on_size("The padding")


def _same_margins(w: Writer, step: Step, axis: int) -> tuple[Name, Name]:
    """Return what "same" adds before and after one spatial axis."""
    slide = step.params["window"][axis]
    length = w.integers([step.over("window", operator.attrgetter("length"))[axis]])
    last = w("Mod", w("Sub", length, w.integers([1])), w.integers([slide.stride]))
    missing = w("Sub", w.integers([(slide.taps - 1) * slide.dilation]), last)
    missing = w("Max", missing, w.integers([0]))
    before = w("Div", missing, w.integers([2]))
    return before, w("Sub", missing, before)


@_rule("conv")
def _conv(w: Writer, step: Step, x: Name, kernel: Name) -> Name:
    options = _geometry(step) | {"group": step.params["groups"]}
    x, padding = _padded(w, step, _channels_first(w, step, x), 0, math.inf)
    return _channels_last(w, step, w("Conv", x, _kernel(w, step, kernel), **options, **padding))


@_rule("max_pool")
def _max_pool(w: Writer, step: Step, x: Name) -> Name:
    geometry = _geometry(step)
    most = min(geometry["kernel_shape"]) - 1
    x, padding = _padded(w, step, _channels_first(w, step, x), -math.inf, most)
    return _channels_last(w, step, w("MaxPool", x, **geometry, **padding))


@_rule("conv_input_grad")
def _conv_transpose(w: Writer, step: Step, x: Name, kernel: Name) -> Name:
    operands = _channels_first(w, step, x), _kernel(w, step, kernel)
    y = w("ConvTranspose", *operands, group=step.params["groups"], **_geometry(step))

    def margins(node: Node) -> list[int]:  # negative ones crop
        window = node.params["window"]
        after = [slide.length + slide.before - slide.reach for slide in window]
        return [0, 0, *(-slide.before for slide in window), 0, 0, *after]

    return _channels_last(w, step, w("Pad", y, w.integers(step.each(margins))))


@_rule("unfold")
def _unfold(w: Writer, step: Step, x: Name) -> Name:
    """Along each axis, look up the places of all taps of all windows."""
    window, rank = step.params["window"], len(step.params["window"])
    _geometry(step)
    margins = step.each(_margins)
    for axis, slide in reversed(list(enumerate(window, 1))):
        count, before, behind = step.shape[axis], margins[axis - 1], margins[rank + axis - 1]
        span = (slide.taps - 1) * slide.dilation + 1
        starts = w("Mul", w.counting(count), w.integers([slide.stride]))
        if is_fixed(before) and is_fixed(behind):
            margin = w.integers([before])
        else:
            _require_same(step)
            margin = _same_margins(w, step, axis - 1)[0]
        axes = rank + 2 + rank - axis  # each later axis has become two
        after = [span * (n == axes - 1) for n in range(2 * axes - axis - 1)]
        x = w("Pad", x, w("Concat", w.integers([0] * axis), margin, w.integers(after), axis=0))
        taps = w.integers(range(0, span, slide.dilation))
        x = w("Gather", x, w("Add", w("Unsqueeze", starts, w.integers([1])), taps), axis=axis)
    order = [0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1]
    return w("Transpose", x, perm=order)


# Loops and branches. An inner graph may read the names of the outer one.


def _inner_graph(
    w: Writer, bodies: Sequence[Graph], count: int, constants: Sequence[Name], extra: Any = ()
) -> Any:
    """Write a body whose first `count` inputs are its own. `extra` are inputs that it ignores."""
    inner = w.inner()

    def declared(columns: Sequence[Sequence[Value]]) -> list[Any]:
        found = []
        for values in zip(*columns, strict=True):
            axes = zip(*(value.shape for value in values), strict=True)
            shape = [sizes[0] if is_fixed(sizes) else None for sizes in axes]
            found.append(w.declared(w.name(), values[0].dtype, shape))
        return found

    inputs = declared([body.inputs[:count] for body in bodies])
    results = inner.run(bodies, [*(each.name for each in inputs), *constants])
    outputs = declared([body.outputs for body in bodies])
    for place in extra:
        inputs.insert(place, w.declared(w.name(), np.dtype(np.int64), []))
    return inner.finished("body", inputs, outputs, results)


def _bodies(w: Writer, step: Step, pick: Callable[[Any], Graph], skip: int = 0) -> list[Graph]:
    bodies = [pick(node.params) for node in step.nodes]
    pairs = zip(bodies[0].inputs, step.first.inputs[skip:], strict=True)
    w.noisy |= bodies[0].downstream_of([inner for inner, outer in pairs if outer in w.noisy])
    return bodies


@_rule("scan")
def _scan(w: Writer, step: Step, *xs: Name) -> list[Name]:
    loop, count = step.params["loop"], len(step.first.outputs)
    carry, stacks, constants = loop.split(xs)
    bodies, own = _bodies(w, step, lambda params: params["body"]), len(carry) + len(stacks)
    body = _inner_graph(w, bodies, own, constants, extra=() if stacks else [own])
    stacks = stacks or [w.counting(*step.each(lambda node: [node.params["loop"].length]))]
    options = {"scan_input_directions": [int(loop.reverse)] * len(stacks)}
    if count > len(carry):
        options["scan_output_directions"] = [int(loop.reverse)] * (count - len(carry))
    return w.several(
        "Scan", carry + stacks, count, body=body, num_scan_inputs=len(stacks), **options
    )


@_rule("while")
def _while(w: Writer, step: Step, *xs: Name) -> list[Name]:
    count = len(step.first.outputs)  # the first is the condition, as ONNX has it too
    body = _inner_graph(w, _bodies(w, step, lambda params: params["body"]), count, xs[count:], [0])
    return [w.constant(False), *w.several("Loop", ["", *xs[:count]], count - 1, body=body)]


@_rule("switch")
def _switch(w: Writer, step: Step, index: Name, *xs: Name, first: int = 0) -> list[Name]:
    def branch(number: int) -> Any:
        bodies = _bodies(w, step, lambda params: params["branches"][number], skip=1)
        return _inner_graph(w, bodies, 0, xs)

    if first + 2 >= len(step.params["branches"]):
        others = branch(len(step.params["branches"]) - 1)
    else:
        inner = w.inner()
        results = _switch(inner, step, index, *xs, first=first + 1)
        outputs = [w.declared(w.name(), y.dtype, [None] * y.ndim) for y in step.first.outputs]
        others = inner.finished("others", [], outputs, results)
    is_first = w("Equal", w.cast(index, np.int64), w.constant(first, np.int64))
    count = len(step.first.outputs)
    return w.several("If", [is_first], count, then_branch=branch(first), else_branch=others)
