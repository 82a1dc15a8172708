"""A convolution of an upsampled image, without making that image.

Repeating each pixel `r` times is putting zeros between the pixels, and convolving with `r` ones.
Convolution is associative, so the ones can go to the kernel instead:

    conv(repeat(x, r), kernel) = conv_transpose(x, kernel * ones(r), strides=r)

For 3x3 after doubling, that leaves 4 products of 9. The gradient of `repeat` adds up neighbours:

    sum_of_neighbours(conv(dy, kernel), r) = conv(dy, kernel * ones(r), strides=r)
"""

from __future__ import annotations

import functools
import math
import operator

from deepkit import ops
from deepkit.compiler.cpu import winograd
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.passes import Rewrite, is_switched_off, operand_of, simplify, widen_first
from deepkit.core.graph import Graph
from deepkit.core.primitive import BY_NAME, Primitive
from deepkit.core.tensor import Shape, Tensor, innermost, lift
from deepkit.ops.neural.windows import Slide, Window, taps

_MOST_COPIES = 4  # along one axis
_GAIN = 9 / 4  # with many channels, Winograd's way gives more


def without_upsampling(graph: Graph, target: Target) -> Graph:
    ranks = {node.output.ndim + 1 for node in graph.nodes if node.name == "conv"}
    may_repeat = any(n.name == "broadcast" and n.output.ndim in ranks for n in graph.nodes)
    if not may_repeat or is_switched_off("upsampling"):
        return graph
    rules: dict[str, Rewrite] = {"conv": _conv, "conv_kernel_grad": _kernel_grad, "sum": _sum}
    rules = {name: functools.partial(rule, target) for name, rule in rules.items()}
    halves = {f"{name} of halves": widen_first for name in ("conv", "conv_kernel_grad", "matmul")}
    return simplify(graph, rules | halves)


def _pays(target: Target, image: Tensor, filters: int, window: Window, groups: int) -> bool:
    other_gains = winograd.gains(target, len(image), image, filters, window).values()
    return groups == 1 and math.prod(taps(window)) > 1 and max(other_gains, default=1) < _GAIN


def _axis_of_copies(image: Shape, many: Shape, few: Shape) -> tuple[int, int] | None:
    """`many` is `image` with a spatial axis cut in two, of which `few` lacks the second part.

    If so, return that axis and the size of the part.
    """
    for axis in range(1, min(len(image), len(many) - 1) - 1):
        before, copies, after = many[: axis + 1], many[axis + 1], many[axis + 2 :]
        joined = (*before[:-1], before[-1] * copies, *after)
        if joined == image and few == (*before, 1, *after) and 1 < copies <= _MOST_COPIES:
            return axis, copies
    return None


def _before_repeating(x: Tensor, window: Window) -> tuple[Tensor, Window] | None:
    """Return the small image, and the windows of the transposed convolution."""
    if not all(map(_is_dense, window)):
        return None
    factors = [1] * len(window)
    while (many := operand_of(x, "reshape")[0]) is not None:
        few = operand_of(many, "broadcast")[0]
        if few is None or not (found := _axis_of_copies(x.shape, many.shape, few.shape)):
            break
        axis, copies = found
        factors[axis - 1] *= copies
        x = ops.squeeze(few, axis + 1)
    back = tuple(_strided(s.turned(), r) for s, r in zip(window, factors, strict=True))
    return (x, back) if max(factors) > 1 else None


def _is_dense(slide: Slide) -> bool:
    return slide.stride == slide.dilation == 1 and slide.before < slide.taps


def _strided(s: Slide, r: int) -> Slide:
    return s._replace(count=s.count // r, taps=s.taps + r - 1, stride=r)


def _flipped(kernel: Tensor) -> Tensor:
    return ops.swapaxes(ops.flip(kernel, tuple(range(kernel.ndim - 2))), -1, -2)


def _widened(kernel: Tensor, axis: int, r: int) -> Tensor:
    """Convolve with `r` ones."""
    before, after = [(0, 0)] * axis, [(0, 0)] * (kernel.ndim - axis - 1)
    shifts = (ops.pad(kernel, [*before, (n, r - 1 - n), *after]) for n in range(r))
    return functools.reduce(operator.add, shifts)


def _conv(
    target: Target, op: Primitive, x: Tensor, kernel: Tensor, window: Window, groups: int
) -> Tensor | None:
    found = _before_repeating(x, window)
    if not (found and _pays(target, x, kernel.shape[-1], window, groups)):
        return None
    (small, back), kernel = found, _flipped(kernel)
    for axis, slide in enumerate(back):
        kernel = _widened(kernel, axis, slide.stride)
    return BY_NAME["conv_input_grad"](small, kernel, window=back, groups=1)


def _kernel_grad(
    target: Target, op: Primitive, x: Tensor, dy: Tensor, window: Window, groups: int
) -> Tensor | None:
    found = _before_repeating(x, window)
    if not (found and _pays(target, x, dy.shape[-1], window, groups)):
        return None
    small, back = found
    gradient = op(dy, small, window=back, groups=1)
    for axis, (old, new) in enumerate(zip(window, back, strict=True)):
        shifts = ((*[slice(None)] * axis, slice(n, n + old.taps)) for n in range(new.stride))
        gradient = functools.reduce(operator.add, map(gradient.__getitem__, shifts))
    return _flipped(gradient)


def _sum(target: Target, op: Primitive, many: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    image, _ = operand_of(many, "reshape")
    node = None if image is None else innermost(image).node
    if image is None or node is None or node.name not in ("conv", "conv_input_grad"):
        return None
    few = tuple(1 if axis in axes else size for axis, size in enumerate(many.shape))
    dy, kernel = (lift(image._level, x) for x in node.inputs)
    found = _axis_of_copies(image.shape, many.shape, few)
    if not (found and _pays(target, image, dy.shape[-1], **node.params)):
        return None
    (axis, r), window = found, list(node.params["window"])
    if not all(map(_is_dense, [window[axis - 1]] if node.name == "conv" else window)):
        return None
    if node.name == "conv_input_grad":
        kernel, window = _flipped(kernel), [*map(Slide.turned, window)]
    window[axis - 1] = _strided(window[axis - 1], r)
    y = BY_NAME["conv"](dy, _widened(kernel, axis - 1, r), window=tuple(window), groups=1)
    return y.reshape(few)
