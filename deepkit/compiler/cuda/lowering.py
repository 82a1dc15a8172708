"""Which ops become fused kernels on a GPU, and the rewrites that hand the rest to libraries."""

from __future__ import annotations

import functools
import math
from types import ModuleType
from typing import Any

from deepkit import ops
from deepkit.compiler.cuda import pointwise
from deepkit.compiler.cuda.elements import Elements
from deepkit.compiler.fusion import may_be_kernel, suits_kernels
from deepkit.compiler.passes import Rewrite, operand_of, sum_samples_first
from deepkit.core.aliases import Array
from deepkit.core.dtypes import is_float
from deepkit.core.graph import Node
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor
from deepkit.ops.neural import windows
from deepkit.ops.neural.windows import Slide, Window, counts, lengths, taps

_MAX_OPERANDS = 32  # of one op, which is a branch for each in a concatenation
_LONG_SUM = 4096  # more than one block of threads should add up


def is_fusible(node: Node) -> bool:
    """Say whether an op can be a part of a generated kernel."""
    if len(node.inputs) > _MAX_OPERANDS or not may_be_kernel(node):
        return False
    if hasattr(Elements, f"rule_{node.name}"):
        return True
    return bool(node.inputs) and pointwise.has_rule(node.name, node.inputs[0].dtype)


def has_scatter_kernel(node: Node) -> bool:
    return node.name == "scatter_add" and may_be_kernel(node) and is_float(node.output.dtype)


def _by_library(xp: ModuleType, *operands: Any, **params: Any) -> Array:
    raise AssertionError("This op stands for a call of cuBLAS or cuDNN.")


def _library_op(name: str) -> Primitive:
    return Primitive(name, forward=_by_library, shape=lambda a, b, shape, **others: shape)


# A product of stacks of one length, or of length 1. `flipped` says which lie transposed.
_gemm = _library_op("gemm")
# cuDNN's kernels are (filters, *taps, depth), and it pads both ends of an axis alike.
_cudnn = _library_op("cudnn")


def _unflipped(x: Tensor) -> tuple[Tensor, bool]:
    source, params = operand_of(x, "permute")
    if source is not None and params["axes"] == (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2):
        return source, True
    return x, False


def _as_gemm(primitive: Primitive, a: Tensor, b: Tensor) -> Tensor | None:
    ((shape, dtype),) = primitive.infer([a, b], {})
    if not is_float(dtype) or not (suits_kernels(a) and suits_kernels(b)):
        return None
    stacks, flipped = zip(*map(_unflipped, (a, b)), strict=True)
    a, b = (
        x if math.prod(x.shape[:-2]) == 1 else ops.broadcast_to(x, shape[:-2] + x.shape[-2:])
        for x in stacks
    )
    return _gemm(a, b, shape=shape, flipped=flipped)


def _in_two_steps(primitive: Primitive, x: Tensor, axes: tuple[int, ...]) -> Tensor | None:
    """Split a long sum with few results, so that many blocks of threads work on it."""
    if math.prod(x.shape[axis] for axis in axes) <= _LONG_SUM:
        return None
    if (split := sum_samples_first(primitive, x, axes)) is not None:
        return split
    axis = max(axes, key=lambda axis: x.shape[axis])
    length = x.shape[axis]
    parts = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if parts < 16:
        return None
    pieces = x.reshape(*x.shape[:axis], parts, length // parts, *x.shape[axis + 1 :])
    return primitive(ops.sum(pieces, axis + 1), axes=axes)


def _resized(x: Tensor, shifts: list[int], sizes: Shape) -> Tensor:
    """Move an image by `shifts` and give it these sizes, with zeros where it doesn't reach."""
    axes = list(zip(shifts, sizes, x.shape[1:], strict=False))
    pads = [(max(shift, 0), max(size - shift - length, 0)) for shift, size, length in axes]
    cuts = [slice(max(-shift, 0), max(-shift, 0) + size) for shift, size, _ in axes]
    return ops.pad(x, [(0, 0), *pads, (0, 0)])[(slice(None), *cuts)]


def _is_even(slide: Slide) -> bool:
    """Say whether padding both ends by `before` gives this many windows."""
    return 0 <= slide.length + 2 * slide.before - slide.reach < slide.stride


def _through_cudnn(primitive: Primitive, a: Tensor, b: Tensor, window: Window, groups: int) -> Any:
    if not (suits_kernels(a) and suits_kernels(b)) or len(window) > 3:
        return _through_patches(primitive, a, b, window, groups)
    even = tuple(s if _is_even(s) else s._replace(length=s.reach, before=0) for s in window)
    shifts = [old.before - new.before for old, new in zip(window, even, strict=True)]
    ((shape, _),) = primitive.infer([a, b], {"window": even, "groups": groups})
    call = functools.partial(_cudnn, kind=primitive.name, window=even, groups=groups)
    if primitive.name == "conv":
        return call(_resized(a, shifts, lengths(even)), ops.moveaxis(b, -1, 0), shape=shape)
    if primitive.name == "conv_input_grad":
        image = call(ops.moveaxis(b, -1, 0), a, shape=shape)
        return _resized(image, [-shift for shift in shifts], lengths(window))
    kernel = call(_resized(a, shifts, lengths(even)), b, shape=(shape[-1], *shape[:-1]))
    return ops.moveaxis(kernel, 0, -1)


def _through_patches(
    primitive: Primitive, a: Tensor, b: Tensor, window: Window, groups: int
) -> Any:
    """Convolve by laying each window out as a row (im2col), and multiplying matrices."""
    if not (suits_kernels(a) and suits_kernels(b)):
        return None
    size, ((shape, _),) = (
        math.prod(taps(window)),
        primitive.infer([a, b], {"window": window, "groups": groups}),
    )

    def by_group(x: Tensor) -> Tensor:  # (groups, rows, channels of a group)
        return ops.transpose(x.reshape(-1, groups, x.shape[-1] // groups), (1, 0, 2))

    if primitive.name == "conv_input_grad":
        rows = by_group(a) @ ops.swapaxes(by_group(b), 1, 2)
        rows = ops.transpose(rows.reshape(groups, -1, size, b.shape[-2]), (1, 2, 0, 3))
        patches = rows.reshape(len(a), *counts(window), *taps(window), shape[-1])
        return windows.fold(patches, window=window)
    depth = a.shape[-1] // groups
    patches = windows.unfold(a, window=window).reshape(-1, size, groups, depth)
    rows = ops.transpose(patches, (2, 0, 1, 3)).reshape(groups, -1, size * depth)
    rows = rows if primitive.name == "conv" else ops.swapaxes(rows, 1, 2)
    return ops.transpose(rows @ by_group(b), (1, 0, 2)).reshape(shape)


def rewrites_for(has_cudnn: bool) -> dict[str, Rewrite]:
    convolve = _through_cudnn if has_cudnn else _through_patches
    convolutions = dict.fromkeys(["conv", "conv_input_grad", "conv_kernel_grad"], convolve)
    return {"matmul": _as_gemm, "sum": _in_two_steps, **convolutions}
