"""Products of bfloat16s in half the steps, where the processor multiplies two pairs at once.

    sum(a[k] b[k] for k < 2 n) = sum(a[k] b[k] + a[k + n] b[k + n] for k < n)

Each operand becomes an array of words, half as deep, that hold two bfloat16s each. To the
generator, that is the same problem with another instruction. The products are exact, and are added
in float32. Winograd's convolutions stay as they are: they save more, and need float32's digits.
"""

from __future__ import annotations

import copy
import functools
import math
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.cpu.vector import Vector
from deepkit.compiler.fusion import suits_kernels
from deepkit.compiler.passes import is_switched_off, never_eager, operand_of, simplify
from deepkit.core.dtypes import FLOAT
from deepkit.core.graph import Graph
from deepkit.core.primitive import Elementwise, Primitive
from deepkit.core.tensor import Tensor, innermost

PAIR = np.dtype("uint32")

# For each contraction, an axis of each operand along which it sums.
_DEPTH_AXES = {
    "matmul": (-1, -2),
    "conv": (-1, -2),
    "conv_input_grad": (-1, -1),
    "partial_kernel_grad": (0, 0),
    "partial_weight_grad": (0, 0),
}
_WIDENINGS = ("cast", "widened")
_MOVES = ("reshape", "permute", "slice", "embed", "unfold", "copy")
_FEWEST = 16  # with fewer rows, terms or columns, making the pairs would cost what they save

_pair = Elementwise("pair", never_eager, samples=(), dtype=lambda *_: PAIR, keeps_halves=True)


def in_pairs(graph: Graph, target: Target) -> Graph:
    """Rewrite a simplified graph, in which halves have been widened for their products."""
    if not target.multiplies_pairs or is_switched_off("pairing"):
        return graph
    if not any(n.name in _WIDENINGS and n.inputs[0].dtype == "bfloat16" for n in graph.nodes):
        return graph
    return simplify(graph, dict.fromkeys(_DEPTH_AXES, _product))


def _product(primitive: Primitive, a: Tensor, b: Tensor, **params: Any) -> Tensor | None:
    axes = _DEPTH_AXES[primitive.name]
    (shape, _), *_ = primitive.infer((a, b), params)
    # The choice leaves the batch out, so that any batch gets the same kernels.
    sums_samples = axes[0] == 0 or operand_of(a, "permute")[0] is not None
    across = math.prod(shape[axes[0] == 0 : -1]) if sums_samples else a.shape[-1]
    if min(across, shape[-1]) < _FEWEST or not (suits_kernels(a) and suits_kernels(b)):
        return None
    if params.get("groups", 1) > 1 or (x := _narrow(a)) is None or (y := _narrow(b)) is None:
        return None
    return _of_pairs(primitive)(_paired(x, axes[0]), _paired(y, axes[1]), **params)


@functools.cache
def _of_pairs(primitive: Primitive) -> Primitive:
    twin = copy.copy(primitive)
    twin.forward, twin.dtype = never_eager, lambda *_, **__: FLOAT
    return twin


def _narrow(x: Tensor) -> Tensor | None:
    """If `x` is bfloat16s that were widened and then only moved about, return it as those."""
    for name in _WIDENINGS:
        if x.dtype == FLOAT and (source := operand_of(x, name)[0]) is not None:
            return source if source.dtype == "bfloat16" else None
    for name in _MOVES:
        source, params = operand_of(x, name)
        if source is not None and (narrow := _narrow(source)) is not None:
            return innermost(x).node.primitive(narrow, **params)
    return None


def _paired(x: Tensor, axis: int) -> Tensor:
    source, params = operand_of(x, "permute")
    if source is not None:  # the generator turns it as it packs
        return ops.transpose(_paired(source, params["axes"][axis]), params["axes"])
    widths = [(0, x.shape[axis] % 2 * (n == axis % x.ndim)) for n in range(x.ndim)]
    return _pair(*ops.split(ops.pad(x, widths), 2, axis))


def joined(low: Vector, high: Vector) -> Vector:
    """Return two bfloat16s as one word."""
    low, high = (x.view(np.dtype("uint16")).astype(PAIR) for x in (low, high))
    return low | high << 16


def multiply_add(a: Vector, b: Vector, total: Vector, target: Target) -> Vector:
    """Add both products of each lane's pairs to `total`."""
    code, halves = a.code, f"<{2 * a.lanes} x bfloat>"
    name = "aarch64.neon.bfdot.v4f32.v8bf16" if target.is_arm else "x86.avx512bf16.dpbf16ps.512"
    pairs = [f"{halves} {code.compute(f'bitcast {x} to {halves}', PAIR).name}" for x in (a, b)]
    return code.compute(code.declare(f"llvm.{name}", total.type, [total, *pairs]), FLOAT, a.lanes)
