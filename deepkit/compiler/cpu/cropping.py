"""Leaving out the pixels that no window reaches.

Pooling 11 rows by 2 uses only 10 of them. The last is not *needed*, nor is what goes only into it.
Its gradient is zero: it lies outside the gradient's *support*. Both are corners of an array, from
index 0 on, and each value is computed only where the two meet.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

from deepkit.compiler.passes import is_switched_off
from deepkit.core.aliases import Params
from deepkit.core.graph import Graph, Node, Value
from deepkit.core.primitive import BY_NAME, Elementwise
from deepkit.core.tensor import Shape
from deepkit.ops.neural.windows import Window, counts, lengths

_GATHERING = ("conv", "max_pool", "winning_tap", "unfold")  # from an image, for each window
_SPREADING = ("conv_input_grad", "fold")  # from each window, over an image
_WORTH_IT = 1.05  # times fewer products in the convolutions

_Corners = dict[Value, Shape]


def without_unused_pixels(graph: Graph) -> Graph:
    convolutions = [node for node in graph.nodes if node.name == "conv"]
    if not convolutions or is_switched_off("cropping"):
        return graph
    support = _Corners()
    for node in graph.nodes:  # only gradients have a `fold`, so a user's own `0 * inf` stays NaN
        support |= {x: x.shape for x in (*node.inputs, *node.outputs) if x not in support}
        is_cut = node.name == "fold" or any(support[x] != x.shape for x in node.inputs)
        if is_cut and node.outputs and node.output.size:
            support[node.output] = _support_of(node, support)
    needed, cropped = {y: y.shape for y in graph.outputs}, dict[Node, Node]()
    for node in reversed(graph.nodes):
        cropped[node] = new = _cropped(node, needed, support)
        for x, part in zip(node.inputs, new.inputs, strict=True):
            needed[x] = _widest([part.shape, needed[x]]) if x in needed else part.shape

    def products(nodes: Iterable[Node]) -> int:
        return sum(n.output.size * math.prod(n.inputs[1].shape[:-1]) for n in nodes)

    pays = products(convolutions) > _WORTH_IT * products(map(cropped.__getitem__, convolutions))
    return _joined(graph, cropped) if pays else graph


def _widest(corners: Iterable[Shape]) -> Shape:
    return tuple(map(max, zip(*corners, strict=True)))


def _narrowest(corners: Iterable[Shape]) -> Shape:
    return tuple(map(min, zip(*corners, strict=True)))


def _with_pixels(x: Value, pixels: Shape) -> Shape:
    return (x.shape[0], *pixels, *x.shape[1 + len(pixels) :])


def _through_reshape(corner: Shape, source: Value, result: Value) -> Shape:
    """Only the leading axes that a reshape leaves alone can be cut."""
    pairs = zip(source.shape, result.shape, strict=False)
    alike = len([*itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)])
    return (*corner[:alike], *result.shape[alike:])


def _first_windows(window: Window, corner: Shape) -> Window:
    """Keep the windows in a corner, and as much of the image as they reach."""
    fewer = (s._replace(count=count) for s, count in zip(window, corner[1:], strict=False))
    return tuple(s._replace(length=min(s.length, max(s.reach - s.before, 1))) for s in fewer)


def _support_of(node: Node, support: _Corners) -> Shape:
    """Return the corner outside which an op's result is zero."""
    name, inputs, y = node.name, node.inputs, node.output

    def broadcast(x: Value) -> Shape:
        own = (*[1] * (y.ndim - x.ndim), *x.shape), (*[1] * (y.ndim - x.ndim), *support[x])
        return tuple(n if size == 1 else part for size, part, n in zip(*own, y.shape, strict=True))

    if name in _SPREADING:
        return _with_pixels(y, lengths(_first_windows(node.params["window"], support[inputs[0]])))
    if name == "reshape":
        return _through_reshape(support[inputs[0]], inputs[0], y)
    if name in ("broadcast", "cast", "divide", "negative"):
        return broadcast(inputs[0])
    if name == "where" and inputs[2].constant is not None and not inputs[2].constant.any():
        return broadcast(inputs[1])
    if name in ("add", "multiply"):
        return (_widest if name == "add" else _narrowest)(map(broadcast, inputs))
    return y.shape


def _cropped(node: Node, needed: _Corners, support: _Corners) -> Node:
    """Return the op on the corners that count. Its operands only stand for their shapes."""
    if len(node.outputs) != 1 or not all(x.size for x in (*node.inputs, node.output)):
        return node
    name, y, shapes, params = node.name, node.output, [x.shape for x in node.inputs], node.params
    corner = _narrowest([needed.get(y, y.shape), support[y]])
    is_whole = corner == y.shape
    if not is_whole and (isinstance(node.primitive, Elementwise) or name in ("cast", "broadcast")):
        shapes = [_narrowest([shape, corner[y.ndim - len(shape) :]]) for shape in shapes]
    elif not is_whole and name == "reshape":
        shapes = [_through_reshape(corner, y, node.inputs[0])]
        corner = _through_reshape(corner, node.inputs[0], y)
    elif name == "sum":
        terms = support[node.inputs[0]]
        shapes = [tuple((terms if a in params["axes"] else corner)[a] for a in range(y.ndim))]
    elif name in _GATHERING:
        params = {**params, "window": (window := _first_windows(params["window"], corner))}
        shapes[0] = _with_pixels(node.inputs[0], lengths(window))
        corner = _with_pixels(y, counts(window))
    elif name in _SPREADING and support[y] != y.shape:
        window = _first_windows(params["window"], support[node.inputs[0]])
        params, corner = {**params, "window": window}, support[y]
        shapes[0] = _with_pixels(node.inputs[0], counts(window))
    elif name == "conv_kernel_grad":
        window = _first_windows(params["window"], support[node.inputs[1]])
        params, corner = {**params, "window": window}, y.shape
        shapes = [*map(_with_pixels, node.inputs, (lengths(window), counts(window)))]
    else:
        return node
    params = {**params, "shape": corner} if "shape" in params else params
    operands = tuple(Value(shape, x.dtype) for shape, x in zip(shapes, node.inputs, strict=True))
    return Node(node.primitive, operands, params, (Value(corner, y.dtype),), node.origin)


def _joined(graph: Graph, cropped: dict[Node, Node]) -> Graph:
    """Connect the cropped ops. Where they disagree, an operand is cut, or filled up with zeros."""
    nodes, made = list[Node](), dict[Value, Value]()

    def add(like: Node, operands: Iterable[Value]) -> tuple[Value, ...]:
        nodes.append(node := Node(like.primitive, tuple(operands), like.params, (), like.origin))
        node.outputs = tuple(Value(y.shape, y.dtype, node) for y in like.outputs)
        return node.outputs

    def resized(x: Value, shape: Shape, origin: str = "") -> Value:
        common = _narrowest([(x := made.get(x, x)).shape, shape])
        block: Params = {"block": tuple(map(range, common))}
        steps = ("slice", common, block), ("embed", shape, {**block, "shape": shape})
        for name, goal, params in steps:
            if x.shape != goal:
                (x,) = add(Node(BY_NAME[name], (), params, (Value(goal, x.dtype),), origin), [x])
        return x

    for old in graph.nodes:
        pairs = zip(old.inputs, cropped[old].inputs, strict=True)
        operands = [resized(x, part.shape, old.origin) for x, part in pairs]
        made.update(zip(old.outputs, add(cropped[old], operands), strict=True))
    outputs = [resized(y, y.shape) for y in graph.outputs]
    return Graph(graph.inputs, nodes, outputs)
