"""Two GPUs made of the CPU, under real CuPy and NVRTC. It needs Linux on x86-64, and gcc.

    python -m tests.gpu.emulated script.py

| File | Job |
|---|---|
| `runtime.py`, `kernels.py` | Answer CuPy's calls of CUDA, on the state in `machine.py` |
| `ptx.py`, `instructions.py`, `device.c` | Turn NVRTC's kernels into C, and run them |
| `memory.py` | Knows each byte that a kernel may touch |
| `cublas.py`, `cudnn.py`, `precompiled.py` | Stand in for NVIDIA's libraries, which have no PTX |
"""

import ctypes
import functools
import os
import sys

from tests.gpu.emulated import cublas, cudnn, kernels, native, precompiled, runtime
from tests.gpu.emulated.machine import give, machine


class _Lease:
    """An array's bytes may be touched only while it lives, though CuPy's pool keeps them."""

    def __init__(self, pointer, size):
        self.pointer, self.size, self.memory = pointer, size, machine.memory
        self.memory.forbid(pointer.ptr, pointer.mem.size)
        self.memory.permit(pointer.ptr, size)
        ctypes.memset(pointer.ptr, 0xFF, min(size, 2**22))  # NaN, for whoever reads before writing

    def __del__(self, is_finalizing=sys.is_finalizing):
        if not is_finalizing():
            self.memory.forbid(self.pointer.ptr, self.size)


def _allocate(size):
    import cupy

    pointer = cupy.get_default_memory_pool().malloc(size)
    if not size:
        return pointer
    memory = cupy.cuda.UnownedMemory(pointer.ptr, size, _Lease(pointer, size), pointer.device_id)
    return cupy.cuda.MemoryPointer(memory, 0)


@functools.cache
def _text(text):
    return ctypes.create_string_buffer(text.encode())


def _explain_errors(in_runtime):
    """CuPy's exceptions then say what the emulator has refused, and why."""
    for part, text in (("Name", lambda: "emulator"), ("String", lambda: machine.last_error)):

        def describe(status, text=text):
            return ctypes.addressof(_text(text()))

        native.redirect(in_runtime[f"cudaGetError{part}"], describe, "i", ctypes.c_void_p)
        native.redirect(
            native.address_of(kernels.driver()[f"cuGetError{part}"]),
            lambda status, result, describe=describe: give(result, describe(status)) or 0,
            "ip",
        )


@functools.cache
def start():
    """Put the emulator under CuPy for the rest of this process. Return the machine."""
    if "cupy" in sys.modules:
        raise RuntimeError("The emulator must start before CuPy is imported.")
    os.environ.update(
        CUPY_COMPILE_WITH_PTX="1", CUPY_ACCELERATORS="", CUPY_CACHE_DIR=str(native.CACHE / "ptx")
    )
    libraries = [
        (cublas.real("cublasLt"), cublas.lt_function),
        (cublas.real("cublas"), cublas.function),
        (cublas.real("cudnn"), cudnn.function),
        (kernels.driver(), kernels.function),
    ]
    for library, interface in libraries:
        for name, (function, parameters) in interface.items():
            native.redirect(native.address_of(library[name]), function, parameters)
    import cupy
    from cupy.cuda import nccl, thrust
    from cupy_backends.cuda.api import runtime as binding

    in_runtime = native.functions_in(binding)
    for name, (function, parameters) in runtime.function.items():
        native.redirect(in_runtime[name], function, parameters)
    _explain_errors(in_runtime)
    cupy.cuda.set_allocator(_allocate)
    thrust.argsort, cupy.fft.fft = precompiled.argsort, precompiled.fft
    nccl.get_unique_id, nccl.NcclCommunicator = (
        precompiled.get_unique_id,
        precompiled.NcclCommunicator,
    )
    return machine
