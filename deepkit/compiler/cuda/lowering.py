"""Which ops become fused kernels on a GPU, and the rewrites that hand the rest to libraries."""

from __future__ import annotations

import functools
import math
from typing import Any

from deepkit import ops
from deepkit.compiler.cuda import cublas, cudnn, formulas, pointwise, reductions
from deepkit.compiler.cuda.elements import Elements
from deepkit.compiler.cuda.libraries import Call, Options
from deepkit.compiler.fusion import Rules, may_be_kernel, suits_kernels
from deepkit.compiler.loops.elements import COMBINE
from deepkit.compiler.passes import Rewrite, never_eager, operand_of
from deepkit.core import gpus
from deepkit.core.dtypes import is_float, is_half
from deepkit.core.graph import Node
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor
from deepkit.ops.neural import windows
from deepkit.ops.neural.windows import Slide, Window, counts, lengths, taps

_MAX_OPERANDS = 32  # of one op, which is a branch for each in a concatenation
_ALONE = 32  # elements that a thread may reduce by itself
_FEW_PRODUCTS = 2**16  # which take less time than a launch, so they had better share one


def is_fusible(node: Node) -> bool:
    """Say whether an op can be a part of a generated kernel."""
    if len(node.inputs) > _MAX_OPERANDS or not may_be_kernel(node):
        return False
    if hasattr(Elements, f"rule_{node.name}"):
        return True
    return bool(node.inputs) and pointwise.has_rule(node.name, node.inputs[0].dtype)


def _may_nest(node: Node) -> bool:
    """One thread would do it alone. And each operand of a concatenation is a kernel's argument."""
    if node.name == "concatenate":
        return len(node.inputs) <= _MAX_OPERANDS // 4
    return node.name not in COMBINE or node.inputs[0].size <= _ALONE * node.output.size


RULES = Rules(is_fusible, may_nest=_may_nest)


def has_scatter_kernel(node: Node, options: Options) -> bool:
    """It adds with atomics, so in an order that varies, which only floats show."""
    if node.name != "scatter_add" or not may_be_kernel(node):
        return False
    dtype = node.output.dtype
    return not options.deterministic if is_float(dtype) else dtype.itemsize >= 4


def call_for(node: Node, options: Options) -> Call | None:
    return (cublas if node.name == "gemm" else cudnn).call_for(node, options)


def _library_op(name: str) -> Primitive:
    return Primitive(
        name, forward=never_eager, shape=lambda *xs, shape, **others: shape, keeps_halves=True
    )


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
    if math.prod(shape) * a.shape[-1] <= _FEW_PRODUCTS:
        return None if is_half(dtype) else ops.sum(a[..., None] * b[..., None, :, :], axis=-2)
    stacks, flipped = zip(*map(_unflipped, (a, b)), strict=True)
    a, b = (
        x if math.prod(x.shape[:-2]) == 1 else ops.broadcast_to(x, shape[:-2] + x.shape[-2:])
        for x in stacks
    )
    return _gemm(a, b, shape=shape, flipped=flipped)


def _in_rounds(primitive: Primitive, *parts: Tensor, axis: int) -> Tensor | None:
    """Concatenate many parts, a few at a time."""
    if len(parts) <= _MAX_OPERANDS:
        return None
    starts = range(0, len(parts), _MAX_OPERANDS)
    return primitive(
        *(primitive(*parts[n : n + _MAX_OPERANDS], axis=axis) for n in starts), axis=axis
    )


def _resized(x: Tensor, shifts: list[int], sizes: Shape) -> Tensor:
    """Move an image by `shifts` and give it these sizes, with zeros where it doesn't reach."""
    axes = list(zip(shifts, sizes, x.shape[1:], strict=False))
    pads = [(max(shift, 0), max(size - shift - length, 0)) for shift, size, length in axes]
    cuts = [slice(max(-shift, 0), max(-shift, 0) + size) for shift, size, _ in axes]
    return ops.pad(x, [(0, 0), *pads, (0, 0)])[(slice(None), *cuts)]


def _is_even(slide: Slide) -> bool:
    """Say whether padding both ends by `before` gives this many windows."""
    return 0 <= slide.length + 2 * slide.before - slide.reach < slide.stride


def _through_cudnn(
    options: Options, primitive: Primitive, a: Tensor, b: Tensor, window: Window, groups: int
) -> Any:
    even = tuple(s if _is_even(s) else s._replace(length=s.reach, before=0) for s in window)
    if not (suits_kernels(a) and suits_kernels(b)) or len(window) > 3:
        return _through_patches(primitive, a, b, window, groups)
    shifts = [old.before - new.before for old, new in zip(window, even, strict=True)]
    ((shape, dtype),) = primitive.infer([a, b], {"window": even, "groups": groups})
    if primitive.name == "conv":
        first, second = _resized(a, shifts, lengths(even)), ops.moveaxis(b, -1, 0)
    elif primitive.name == "conv_input_grad":
        first, second = ops.moveaxis(b, -1, 0), a
    else:
        first, second, shape = _resized(a, shifts, lengths(even)), b, (shape[-1], *shape[:-1])
    shapes = first.shape, second.shape, shape
    if not cudnn.convolution_for(
        cudnn.Problem(options, primitive.name, dtype, shapes, even, groups)
    ):
        return _through_patches(primitive, a, b, window, groups)
    result = _cudnn(first, second, shape=shape, kind=primitive.name, window=even, groups=groups)
    if primitive.name == "conv_input_grad":
        return _resized(result, [-shift for shift in shifts], lengths(window))
    return result if primitive.name == "conv" else ops.moveaxis(result, 0, -1)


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


def _compute_capability() -> int:
    return int(gpus.cupy().cuda.Device().compute_capability)


def _on_tensor_cores(rewrite: Rewrite) -> Rewrite:
    """Leave halves as they are for a library, if this GPU multiplies them."""

    def for_halves(primitive: Primitive, a: Tensor, b: Tensor, **params: Any) -> Any:
        needed = 80 if a.dtype.name == "bfloat16" else 70
        has_cores = _compute_capability() >= needed
        return rewrite(primitive, a, b, **params) if has_cores and a.dtype == b.dtype else None

    return for_halves


def rewrites_for(options: Options) -> dict[str, Rewrite]:
    convolve = functools.partial(_through_cudnn, options)
    products: dict[str, Rewrite] = {"matmul": _as_gemm}
    products |= dict.fromkeys(["conv", "conv_input_grad", "conv_kernel_grad"], convolve)
    return {
        **formulas.REWRITES,
        "concatenate": _in_rounds,
        **products,
        **{f"{name} of halves": _on_tensor_cores(each) for name, each in products.items()},
        **dict.fromkeys(["sum", "max", "min"], reductions.in_two_stages),
        **dict.fromkeys(["argmax", "argmin"], reductions.by_extreme),
    }
