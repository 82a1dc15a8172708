"""Matrix products by cuBLAS, and by cuBLASLt where a bias and a ReLU come with them."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from deepkit.compiler.cuda.libraries import (
    Call,
    LibraryError,
    Options,
    library,
    one_and_zero,
    passes_trial,
)
from deepkit.core.dtypes import DType
from deepkit.core.graph import Node

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF = 0, 1, 2, 14
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 70, 77
CUBLAS_GEMM_DEFAULT = -1
CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB = 3, 4
CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_MATMUL_DESC_BIAS_POINTER = 7, 8
CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU_BIAS = 4, 6
CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 1, 3
CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2

_TYPES = {"float32": CUDA_R_32F, "float64": CUDA_R_64F, "float16": CUDA_R_16F}
_TYPES["bfloat16"] = CUDA_R_16BF
_WORKSPACE_BYTES = 32 * 2**20


class Suggestion(ctypes.Structure):
    """What cuBLASLt's heuristics say of one algorithm."""

    _fields_ = (
        ("algo", ctypes.c_uint64 * 8),
        ("workspaceSize", ctypes.c_size_t),
        ("state", ctypes.c_int),
        ("wavesCount", ctypes.c_float),
        ("reserved", ctypes.c_int * 4),
    )


class Product(NamedTuple):
    """`c = a @ b`, `stack` times. cuBLAS is column-major, so it is asked for `c.T = b.T @ a.T`."""

    options: Options
    dtype: DType
    sizes: tuple[int, int, int]  # columns, rows and depth
    stack: int
    flips: tuple[int, ...]  # of b and a
    layouts: tuple[tuple[int, int], ...]  # of b, a and c: the length of a row, and of a matrix

    @property
    def compute_type(self) -> int:
        if self.dtype.itemsize == 8:
            return CUBLAS_COMPUTE_64F
        is_tf32 = self.options.tf32 and self.dtype.itemsize == 4
        return CUBLAS_COMPUTE_32F_FAST_TF32 if is_tf32 else CUBLAS_COMPUTE_32F


@functools.cache
def _handle(gpu: str) -> ctypes.c_void_p:
    handle = library("cublas").create("cublasCreate_v2")
    # Or it may add up the parts of a long product in 16 bits.
    mode = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION
    library("cublas").call("cublasSetMathMode", handle, mode)
    return handle


@functools.cache
def _lt_handle(gpu: str) -> ctypes.c_void_p:
    return library("cublasLt").create("cublasLtCreate")


class _Gemm:
    """It is given a workspace, since nothing may be allocated in a capture."""

    workspace_bytes = _WORKSPACE_BYTES

    def __init__(self, product: Product) -> None:
        self._product, self._handle = product, _handle(product.options.gpu)

    def launch(self, addresses: Sequence[int], workspace: int, stream: Any) -> None:
        (a, b, *term, c), product, cublas = addresses, self._product, library("cublas")
        is_stack, (one, zero) = product.stack > 1, one_and_zero(product.dtype)
        first, second, result = (
            [address, _TYPES[product.dtype.name], *layout[: 1 + is_stack]]
            for address, layout in zip((b, a, c), product.layouts, strict=True)
        )
        cublas.call("cublasSetStream_v2", self._handle, stream.ptr)  # which forgets the workspace
        cublas.call("cublasSetWorkspace_v2", self._handle, workspace, self.workspace_bytes)
        cublas.call(
            "cublasGemmStridedBatchedEx" if is_stack else "cublasGemmEx",
            *(self._handle, *product.flips, *product.sizes),
            *(one, *first, *second, one if term else zero, *result),
            *[product.stack] * is_stack,
            *(product.compute_type, CUBLAS_GEMM_DEFAULT),
        )


class _GemmWithBias:
    """One product, of matrices that begin on 256 bytes."""

    def __init__(self, product: Product, has_relu: bool) -> None:
        self._lt, self._dtype = library("cublasLt"), product.dtype
        self._handle, lt = _lt_handle(product.options.gpu), self._lt
        scale = CUDA_R_64F if product.dtype.itemsize == 8 else CUDA_R_32F
        self._product = lt.create("cublasLtMatmulDescCreate", product.compute_type, scale)
        epilogue = CUBLASLT_EPILOGUE_RELU_BIAS if has_relu else CUBLASLT_EPILOGUE_BIAS
        self._set(CUBLASLT_MATMUL_DESC_TRANSA, ctypes.c_int(product.flips[0]))
        self._set(CUBLASLT_MATMUL_DESC_TRANSB, ctypes.c_int(product.flips[1]))
        self._set(CUBLASLT_MATMUL_DESC_EPILOGUE, ctypes.c_int(epilogue))
        m, n, k = product.sizes
        self._layouts = [
            lt.create("cublasLtMatrixLayoutCreate", _TYPES[self._dtype.name], row, size // row, row)
            for (row, _), size in zip(product.layouts, (m * k, k * n, m * n), strict=True)
        ]
        self._best = self._choose()
        self.workspace_bytes = self._best.workspaceSize

    def _set(self, attribute: int, value: Any) -> None:
        given = self._product, attribute, ctypes.byref(value), ctypes.sizeof(value)
        self._lt.call("cublasLtMatmulDescSetAttribute", *given)

    def _choose(self) -> Suggestion:
        wishes, best, count = (
            self._lt.create("cublasLtMatmulPreferenceCreate"),
            Suggestion(),
            ctypes.c_int(),
        )
        in_float32 = ctypes.c_uint32(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE)
        for attribute, value in [
            (CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, ctypes.c_uint64(_WORKSPACE_BYTES)),
            (CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, in_float32),
        ]:
            given = wishes, attribute, ctypes.byref(value), ctypes.sizeof(value)
            self._lt.call("cublasLtMatmulPreferenceSetAttribute", *given)
        self._lt.call(
            "cublasLtMatmulAlgoGetHeuristic",
            *(self._handle, self._product, *self._layouts, self._layouts[-1], wishes),
            *(1, ctypes.byref(best), ctypes.byref(count)),
        )
        if not count.value:
            raise LibraryError("cuBLASLt has no algorithm for this product.")
        return best

    def launch(self, addresses: Sequence[int], workspace: int, stream: Any) -> None:
        (a, b, bias, c), (first, second, result) = addresses, self._layouts
        one, zero = one_and_zero(self._dtype)
        self._set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, ctypes.c_void_p(bias))
        self._lt.call(
            "cublasLtMatmul",
            *(self._handle, self._product, one, b, first, a, second, zero, c, result, c, result),
            *(ctypes.byref(self._best.algo), workspace, self.workspace_bytes, stream.ptr),
        )


def _product_of(node: Node, options: Options) -> Product:
    (a, b), c, (flip_a, flip_b) = node.inputs[:2], node.output, node.params["flipped"]
    (rows, columns), depth = c.shape[-2:], a.shape[-2 if flip_a else -1]
    count = math.prod(c.shape[:-2])
    if not flip_a and b.size == depth * columns:  # one product with many rows
        rows, count = rows * count, 1
    flips = tuple(CUBLAS_OP_T if flipped else CUBLAS_OP_N for flipped in (flip_b, flip_a))
    layouts = tuple(
        (x.shape[-1], math.prod(x.shape[-2:]) if math.prod(x.shape[:-2]) > 1 else 0)
        for x in (b, a, c)
    )
    return Product(options, c.dtype, (columns, rows, depth), count, flips, layouts)


def call_for(node: Node, options: Options) -> Call | None:
    """Return what launches a `gemm`, or None if cuBLASLt can't do its epilogue."""
    product, epilogue = _product_of(node, options), node.params.get("epilogue")
    if epilogue in (None, "total"):
        return _Gemm(product)
    return _with_epilogue(product, epilogue) if product.stack == 1 else None


@functools.cache
def _with_epilogue(product: Product, epilogue: str) -> Call | None:
    m, n, k = product.sizes
    try:
        call = _GemmWithBias(product, has_relu=epilogue == "relu")
        return call if passes_trial(call, [n * k, k * m, m, n * m], product.dtype) else None
    except LibraryError:
        return None
