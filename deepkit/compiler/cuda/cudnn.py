"""Convolutions and their gradients by cuDNN."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any

from deepkit.compiler.cuda.libraries import LibraryError, library, one_and_zero
from deepkit.core.graph import Node
from deepkit.core.tensor import Shape
from deepkit.ops.neural.windows import Slide, Window

CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE = 0, 1
CUDNN_TENSOR_NHWC = 1
CUDNN_CROSS_CORRELATION = 1
CUDNN_DEFAULT_MATH, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, CUDNN_FMA_MATH = 0, 2, 3
CUDNN_DETERMINISTIC = 1

# cuDNN's name for each op, and which of its two operands and its result is the kernel.
_KINDS = {
    "conv": ("Forward", 1),
    "conv_input_grad": ("BackwardData", 0),
    "conv_kernel_grad": ("BackwardFilter", 2),
}
_MAX_ALGORITHMS, _MAX_WORKSPACE = 8, 2**30


class Ranking(ctypes.Structure):
    """What cuDNN's heuristics say of one algorithm."""

    _fields_ = (
        ("algo", ctypes.c_int),
        ("status", ctypes.c_int),
        ("time", ctypes.c_float),
        ("memory", ctypes.c_size_t),
        ("determinism", ctypes.c_int),
        ("mathType", ctypes.c_int),
        ("reserved", ctypes.c_int * 3),
    )


def _ints(numbers: Sequence[int]) -> Any:
    return (ctypes.c_int * len(numbers))(*numbers)


def _channels_second(sizes: Sequence[int]) -> Any:
    """cuDNN takes sizes and strides in the order (N, C, H, W), however the memory lies."""
    return _ints([sizes[0], sizes[-1], *sizes[1:-1]])


# Descriptors are small and are kept, so that no captured graph outlives one.
@functools.cache
def _describe_array(shape: Shape, data_type: int, is_kernel: bool) -> ctypes.c_void_p:
    cudnn = library("cudnn")
    shape = (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape  # cuDNN has no 1-D
    sizes = len(shape), _channels_second(shape)
    if is_kernel:
        made = cudnn.create("cudnnCreateFilterDescriptor")
        cudnn.call("cudnnSetFilterNdDescriptor", made, data_type, CUDNN_TENSOR_NHWC, *sizes)
    else:
        made = cudnn.create("cudnnCreateTensorDescriptor")
        strides = _channels_second([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])
        cudnn.call("cudnnSetTensorNdDescriptor", made, data_type, *sizes, strides)
    return made


@functools.cache
def _describe_window(window: Window, groups: int, data_type: int, tf32: bool) -> ctypes.c_void_p:
    cudnn = library("cudnn")
    window = (Slide(1, 1, 1), *window) if len(window) == 1 else window
    made = cudnn.create("cudnnCreateConvolutionDescriptor")
    geometry = (_ints([getattr(s, f) for s in window]) for f in ("before", "stride", "dilation"))
    mode = CUDNN_CROSS_CORRELATION, data_type
    cudnn.call("cudnnSetConvolutionNdDescriptor", made, len(window), *geometry, *mode)
    cudnn.call("cudnnSetConvolutionGroupCount", made, groups)
    cudnn.call("cudnnSetConvolutionMathType", made, CUDNN_DEFAULT_MATH if tf32 else CUDNN_FMA_MATH)
    return made


def describe(node: Node, tf32: bool) -> list[ctypes.c_void_p]:
    """Return the descriptors of a `cudnn` op's two operands, its window and its result."""
    data_type = CUDNN_DATA_DOUBLE if node.output.dtype.itemsize == 8 else CUDNN_DATA_FLOAT
    first, second, result = (
        _describe_array(x.shape, data_type, place == _KINDS[node.params["kind"]][1])
        for place, x in enumerate((*node.inputs, node.output))
    )
    window = _describe_window(node.params["window"], node.params["groups"], data_type, tf32)
    return [first, second, window, result]


@functools.cache
def handle_of(gpu: str) -> ctypes.c_void_p:
    return library("cudnn").create("cudnnCreate")


class Convolution:
    """A `cudnn` op with its algorithm, which is chosen before any capture."""

    def __init__(self, node: Node, gpu: str, tf32: bool) -> None:
        self._node, self._kind = node, _KINDS[node.params["kind"]][0]
        self._cudnn, self._handle = library("cudnn"), handle_of(gpu)
        self._descriptors = describe(node, tf32)
        self._algorithm, self.workspace_bytes = self._choose()

    def _ask(self, what: str, *arguments: Any) -> None:
        name = f"cudnnGetConvolution{self._kind}{what}"
        self._cudnn.call(name, self._handle, *self._descriptors, *arguments)

    def _choose(self) -> tuple[int, int]:
        rankings, count, size = (Ranking * _MAX_ALGORITHMS)(), ctypes.c_int(), ctypes.c_size_t()
        self._ask("Algorithm_v7", _MAX_ALGORITHMS, ctypes.byref(count), rankings)
        # The fastest of those that give the same bits each time, and don't compute in float16.
        ranked = sorted(rankings[: count.value], key=lambda r: r.determinism != CUDNN_DETERMINISTIC)
        for ranking in ranked:
            if ranking.status or ranking.mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION:
                continue
            try:
                self._ask("WorkspaceSize", ranking.algo, ctypes.byref(size))
            except LibraryError:  # it doesn't work at our precision
                continue
            if size.value <= _MAX_WORKSPACE:
                return ranking.algo, size.value
        shapes = " and ".join(str(x.shape) for x in self._node.inputs)
        raise LibraryError("cudnn", f"cuDNN has no {self._kind} algorithm for the shapes {shapes}.")

    def launch(self, workspace: Any, places: Any, stream: Any) -> None:
        (a, b), c = self._node.inputs, self._node.output
        first, second, window, result = self._descriptors
        one, zero = one_and_zero(c.dtype.itemsize)
        self._cudnn.call("cudnnSetStream", self._handle, stream.ptr)
        self._cudnn.call(
            f"cudnnConvolution{self._kind}",
            *(self._handle, one, first, places[a].ptr, second, places[b].ptr, window),
            *(self._algorithm, workspace.data.ptr, self.workspace_bytes),
            *(zero, result, places[c].ptr),
        )
