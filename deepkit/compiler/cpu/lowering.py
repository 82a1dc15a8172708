"""Which ops have kernels on the CPU, and which generator writes them."""

from __future__ import annotations

from deepkit.compiler.cpu import pointwise, tiles
from deepkit.compiler.cpu.contraction import Contraction
from deepkit.compiler.cpu.elements import Elements
from deepkit.compiler.cpu.kernel import Kernel
from deepkit.compiler.cpu.maps import emit_map, emit_scatter
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.fusion import CONTRACTIONS, SCATTER, may_be_kernel
from deepkit.core.dtypes import is_float
from deepkit.core.graph import Node

_MAX_OPERANDS = 32  # of one op, which is a branch for each in a concatenation


def is_native(node: Node, target: Target) -> bool:
    """Say whether there is a kernel for an op. If not, its NumPy forward runs between kernels."""
    if len(node.inputs) > _MAX_OPERANDS or not may_be_kernel(node):
        return False
    if node.name in ("cast", "widened") and "float16" in (node.inputs[0].dtype, node.output.dtype):
        return target.converts_float16
    if node.name in CONTRACTIONS or node.name == SCATTER:
        return is_float(node.output.dtype)
    if hasattr(Elements, f"rule_{node.name}"):
        return True
    return bool(node.inputs) and pointwise.rule_for(node.name, node.inputs[0].dtype) is not None


def source_of(kernel: Kernel) -> str:
    """Write a kernel, which thereby learns its units and its pointers."""
    if node := kernel.group.contraction:
        tiles.GENERATORS.get(node.name, Contraction)(kernel, node).emit()
    elif kernel.group.nodes[-1].name == SCATTER:
        emit_scatter(kernel)
    else:
        emit_map(kernel)
    return kernel.code.module("ptr %pointers, i64 %begin, i64 %end")
