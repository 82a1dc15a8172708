"""cuBLAS and cuDNN through ctypes. CuPy has no cuDNN, and refuses to capture its cuBLAS."""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from deepkit.core import gpus
from deepkit.core.dtypes import DType

# Each function's parameters: pointer, int or enum, long long, size_t, double. All return a status.
_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int, "l": ctypes.c_longlong, "z": ctypes.c_size_t}
_TYPES["d"] = ctypes.c_double
FUNCTIONS = {
    "cublas": {
        "cublasCreate_v2": "p",
        "cublasSetMathMode": "pi",
        "cublasSetStream_v2": "pp",
        "cublasSetWorkspace_v2": "ppz",
        "cublasGemmEx": "p ii iii p pii pii p pii ii",
        "cublasGemmStridedBatchedEx": "p ii iii p piil piil p piil i ii",
    },
    "cublasLt": {
        "cublasLtCreate": "p",
        "cublasLtMatmulDescCreate": "p ii",
        "cublasLtMatmulDescSetAttribute": "p i pz",
        "cublasLtMatrixLayoutCreate": "p i lll",
        "cublasLtMatmulPreferenceCreate": "p",
        "cublasLtMatmulPreferenceSetAttribute": "p i pz",
        "cublasLtMatmulAlgoGetHeuristic": "pp pppp p i pp",
        "cublasLtMatmul": "pp p pp pp p pp pp p pz p",
    },
    "cudnn": {
        "cudnnCreate": "p",
        "cudnnSetStream": "pp",
        "cudnnCreateTensorDescriptor": "p",
        "cudnnCreateFilterDescriptor": "p",
        "cudnnCreateConvolutionDescriptor": "p",
        "cudnnSetTensorNdDescriptor": "p ii pp",
        "cudnnSetFilterNdDescriptor": "p iii p",
        "cudnnSetConvolutionNdDescriptor": "p i ppp ii",
        "cudnnSetConvolutionGroupCount": "pi",
        "cudnnSetConvolutionMathType": "pi",
        "cudnnCreateActivationDescriptor": "p",
        "cudnnSetActivationDescriptor": "p ii d",
        "cudnnConvolutionBiasActivationForward": "p p pp pp p i pz p pp pp p pp",
    }
    | {
        name: parameters
        for kind in ("Forward", "BackwardData", "BackwardFilter")
        for name, parameters in [
            (f"cudnnFindConvolution{kind}Algorithm", "p pppp i pp"),
            (f"cudnnGetConvolution{kind}Algorithm_v7", "p pppp i pp"),
            (f"cudnnGetConvolution{kind}WorkspaceSize", "p pppp i p"),
            (f"cudnnConvolution{kind}", "p p pp pp p i pz p pp"),
        ]
    },
}


class Options(NamedTuple):
    """What a program is made for, besides its graph."""

    gpu: str
    tf32: bool = False
    deterministic: bool = False


class Call(Protocol):
    """A library's work on one problem, given the addresses of its operands and its result."""

    workspace_bytes: int

    def launch(self, addresses: Sequence[int], workspace: int, stream: Any) -> None: ...


class LibraryError(RuntimeError):
    """cuBLAS or cuDNN is missing, or has refused a call."""


def open_library(name: str) -> Any:
    """Load one of NVIDIA's libraries from wherever pip, conda or the toolkit has put it."""
    try:
        found = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(name)
        return ctypes.CDLL(found.abs_path)
    except (ImportError, OSError, RuntimeError) as error:
        reason = str(error).splitlines()[0]
        message = f"{name} can't be loaded ({reason}). `pip install '.[gpu]'` brings it."
        raise LibraryError(message) from None


class Library:
    """A library's functions, which raise unless they succeed."""

    def __init__(self, name: str) -> None:
        self._handle = open_library(name)
        for function, parameters in FUNCTIONS[name].items():
            getattr(self._handle, function).argtypes = [_TYPES[c] for c in parameters if c != " "]

    def call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._handle, function)(*arguments):
            raise LibraryError(f"{function} failed with status {status}.")

    def create(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        """Make a handle or a descriptor."""
        made = ctypes.c_void_p()
        self.call(function, ctypes.byref(made), *arguments)
        return made


library = functools.cache(Library)

# The libraries compute `alpha * result + beta * old`, with factors as precise as the sums.
_FACTORS = [(ctypes.c_float(1), ctypes.c_float(0)), (ctypes.c_double(1), ctypes.c_double(0))]


def one_and_zero(dtype: DType) -> list[Any]:
    return [ctypes.byref(factor) for factor in _FACTORS[dtype.itemsize == 8]]


def passes_trial(call: Call, sizes: Sequence[int], dtype: DType) -> bool:
    """Run a call on arrays of these sizes, since the libraries refuse some problems only then.

    A bias, which is the third of four arrays, holds NaN. That must come out again: a ReLU that
    made it 0 would hide a diverged model, and an overflow from loss scaling.
    """
    xp, has_bias = gpus.cupy(), len(sizes) == 4
    arrays = [xp.zeros(size * dtype.itemsize, "uint8") for size in sizes]
    workspace = xp.cuda.alloc(call.workspace_bytes)
    if has_bias:
        arrays[2].data.memset_async(0xFF, arrays[2].size)
    try:
        call.launch([x.data.ptr for x in arrays], workspace.ptr, xp.cuda.get_current_stream())
    except LibraryError:
        return False
    return not has_bias or bool(np.isnan(arrays[-1][: dtype.itemsize].get().view(dtype)))
