"""Convolutions and their gradients by cuDNN. Each problem's algorithm is chosen once."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from deepkit.compiler.cuda.libraries import (
    LibraryError,
    Options,
    library,
    one_and_zero,
    passes_trial,
)
from deepkit.core import gpus
from deepkit.core.dtypes import DType, is_half
from deepkit.core.errors import warn
from deepkit.core.graph import Node
from deepkit.core.tensor import Shape
from deepkit.ops.neural.windows import Slide, Window

CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16 = 0, 1, 2, 9
CUDNN_TENSOR_NHWC = 1
CUDNN_CROSS_CORRELATION = 1
CUDNN_DEFAULT_MATH, CUDNN_TENSOR_OP_MATH = 0, 1
CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, CUDNN_FMA_MATH = 2, 3
CUDNN_DETERMINISTIC = 1
CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN = 1, 1

_TYPES = {"float32": CUDNN_DATA_FLOAT, "float64": CUDNN_DATA_DOUBLE, "float16": CUDNN_DATA_HALF}
_TYPES["bfloat16"] = CUDNN_DATA_BFLOAT16
# cuDNN's name for each op, and which of its two operands and its result is the kernel.
_KINDS = {
    "conv": ("Forward", 1),
    "conv_input_grad": ("BackwardData", 0),
    "conv_kernel_grad": ("BackwardFilter", 2),
}
_MAX_ALGORITHMS, _MAX_WORKSPACE = 16, 2**30


class Ranking(ctypes.Structure):
    """What cuDNN has measured or guesses of one algorithm."""

    _fields_ = (
        ("algo", ctypes.c_int),
        ("status", ctypes.c_int),
        ("time", ctypes.c_float),
        ("memory", ctypes.c_size_t),
        ("determinism", ctypes.c_int),
        ("mathType", ctypes.c_int),
        ("reserved", ctypes.c_int * 3),
    )


class Problem(NamedTuple):
    options: Options
    kind: str
    dtype: DType
    shapes: tuple[Shape, ...]  # of the two operands and the result
    window: Window
    groups: int

    @property
    def math_type(self) -> int:
        if is_half(self.dtype):
            return CUDNN_TENSOR_OP_MATH
        return CUDNN_DEFAULT_MATH if self.options.tf32 else CUDNN_FMA_MATH


def _ints(numbers: Sequence[int]) -> Any:
    return (ctypes.c_int * len(numbers))(*numbers)


def _channels_second(sizes: Sequence[int]) -> Any:
    """cuDNN takes sizes and strides in the order (N, C, H, W), however the memory lies."""
    return _ints([sizes[0], sizes[-1], *sizes[1:-1]])


# Descriptors are small and are kept, so that no captured graph outlives one.
@functools.cache
def _describe_array(shape: Shape, dtype: DType, is_kernel: bool) -> ctypes.c_void_p:
    cudnn, data_type = library("cudnn"), _TYPES[dtype.name]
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
def _describe_window(window: Window, groups: int, sums: int, math_type: int) -> ctypes.c_void_p:
    cudnn = library("cudnn")
    window = (Slide(1, 1, 1), *window) if len(window) == 1 else window
    made = cudnn.create("cudnnCreateConvolutionDescriptor")
    geometry = (_ints([getattr(s, f) for s in window]) for f in ("before", "stride", "dilation"))
    mode = CUDNN_CROSS_CORRELATION, sums
    cudnn.call("cudnnSetConvolutionNdDescriptor", made, len(window), *geometry, *mode)
    cudnn.call("cudnnSetConvolutionGroupCount", made, groups)
    cudnn.call("cudnnSetConvolutionMathType", made, math_type)
    return made


@functools.cache
def _describe_relu() -> ctypes.c_void_p:
    made = library("cudnn").create("cudnnCreateActivationDescriptor")
    relu = CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0.0
    library("cudnn").call("cudnnSetActivationDescriptor", made, *relu)
    return made


def describe(problem: Problem, math_type: int) -> list[ctypes.c_void_p]:
    """Return the descriptors of the two operands, the window and the result."""
    first, second, result = (
        _describe_array(shape, problem.dtype, place == _KINDS[problem.kind][1])
        for place, shape in enumerate(problem.shapes)
    )
    sums = CUDNN_DATA_DOUBLE if problem.dtype.itemsize == 8 else CUDNN_DATA_FLOAT
    return [
        first,
        second,
        _describe_window(problem.window, problem.groups, sums, math_type),
        result,
    ]


@functools.cache
def _handle(gpu: str) -> ctypes.c_void_p:
    return library("cudnn").create("cudnnCreate")


class Convolution:
    """A problem with an algorithm. Given a bias too, it adds that and applies a ReLU."""

    def __init__(self, problem: Problem, ranking: Ranking) -> None:
        self._problem, self._kind, self._algorithm = problem, _KINDS[problem.kind][0], ranking.algo
        self._cudnn, self._handle = library("cudnn"), _handle(problem.options.gpu)
        # With halves, cuDNN ranks each algorithm both with tensor cores and without.
        math_type = ranking.mathType if is_half(problem.dtype) else problem.math_type
        self._descriptors, size = describe(problem, math_type), ctypes.c_size_t()
        asked = self._handle, *self._descriptors, self._algorithm, ctypes.byref(size)
        self._cudnn.call(f"cudnnGetConvolution{self._kind}WorkspaceSize", *asked)
        self.workspace_bytes = size.value

    def launch(self, addresses: Sequence[int], workspace: int, stream: Any) -> None:
        (a, b, *bias, c), (first, second, window, result) = addresses, self._descriptors
        one, zero = one_and_zero(self._problem.dtype)
        given = [self._handle, one, first, a, second, b, window, self._algorithm]
        given += [workspace, self.workspace_bytes, zero, result, c]
        self._cudnn.call("cudnnSetStream", self._handle, stream.ptr)
        if not bias:
            self._cudnn.call(f"cudnnConvolution{self._kind}", *given)
            return
        *others, filters = self._problem.shapes[-1]
        row = _describe_array((*[1] * len(others), filters), self._problem.dtype, False)
        epilogue = row, *bias, _describe_relu(), result, c
        self._cudnn.call("cudnnConvolutionBiasActivationForward", *given, *epilogue)


def _rankings(problem: Problem) -> Iterator[Ranking]:
    """Yield the algorithms, the fastest first: as measured, unless the choice must never vary."""
    kind, options = _KINDS[problem.kind][0], problem.options
    ways = [f"cudnnFindConvolution{kind}Algorithm", f"cudnnGetConvolution{kind}Algorithm_v7"]
    stream = gpus.cupy().cuda.get_current_stream().ptr  # the handle's last one may be gone
    library("cudnn").call("cudnnSetStream", _handle(options.gpu), stream)
    for way in ways[options.deterministic :]:  # measuring may run out of memory
        rankings, count = (Ranking * _MAX_ALGORITHMS)(), ctypes.c_int()
        asked = _handle(options.gpu), *describe(problem, problem.math_type), _MAX_ALGORITHMS
        with contextlib.suppress(LibraryError):
            library("cudnn").call(way, *asked, ctypes.byref(count), rankings)
        for ranking in rankings[: count.value]:
            is_in_float16 = ranking.mathType == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION
            may_vary = ranking.determinism != CUDNN_DETERMINISTIC
            if not (ranking.status or is_in_float16 or (may_vary and options.deterministic)):
                yield ranking


@functools.cache
def convolution_for(problem: Problem) -> Convolution | None:
    """Return the best algorithm that runs. One refused problem leaves the others to cuDNN."""
    try:
        _handle(problem.options.gpu)
    except LibraryError as error:
        warn(f"{error} Convolutions go through cuBLAS instead, which takes more time and memory.")
        return None
    sizes = [*map(math.prod, problem.shapes)]
    with contextlib.suppress(LibraryError):  # of the descriptors
        for ranking in _rankings(problem):
            with contextlib.suppress(LibraryError):
                found = Convolution(problem, ranking)
                if found.workspace_bytes <= _MAX_WORKSPACE and passes_trial(
                    found, sizes, problem.dtype
                ):
                    return found
    if problem.dtype.itemsize < 8:  # few of its algorithms take float64
        warn(
            f"cuDNN has no algorithm for a {problem.dtype} `{problem.kind}` of the shapes "
            f"{problem.shapes[0]} and {problem.shapes[1]}. That one goes through cuBLAS instead, "
            "which takes more time and memory."
        )
    return None


@functools.cache
def _can_finish(problem: Problem) -> bool:
    found, (*operands, result) = convolution_for(problem), map(math.prod, problem.shapes)
    sizes = [*operands, problem.shapes[-1][-1], result]
    return found is not None and passes_trial(found, sizes, problem.dtype)


def problem_of(node: Node, options: Options) -> Problem:
    shapes = tuple(x.shape for x in (*node.inputs[:2], node.output))
    kind, window, groups = (node.params[name] for name in ("kind", "window", "groups"))
    return Problem(options, kind, node.output.dtype, shapes, window, groups)


def call_for(node: Node, options: Options) -> Convolution | None:
    """Return what launches a `cudnn` op, or None if cuDNN can't do its epilogue."""
    problem, epilogue = problem_of(node, options), node.params.get("epilogue")
    is_possible = epilogue is None or (
        (problem.kind, epilogue) == ("conv", "relu") and _can_finish(problem)
    )
    return convolution_for(problem) if is_possible else None
