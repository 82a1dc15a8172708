"""CUDA's driver, as far as CuPy calls it itself: loading modules and launching their kernels."""

import ctypes
import functools
import math

from tests.gpu.emulated import memory, native
from tests.gpu.emulated.machine import (
    ILLEGAL_ADDRESS,
    INVALID_VALUE,
    UNKNOWN,
    Interface,
    Refusal,
    give,
    machine,
)
from tests.gpu.emulated.ptx import Translation

_NOT_FOUND, _MOST_ARGUMENT_BYTES = 500, 4096
_FAULTS = [  # as in device.c
    None,
    machine.describe,
    "{:#x} is misaligned".format,
    "{:#x} is outside the shared memory".format,
    "thread {} doesn't come to the same barrier as the others".format,
    "it has trapped".format,
]

function = Interface(UNKNOWN)


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "arguments")),
        *((name, ctypes.c_uint * 3) for name in ("grid", "block")),
        *((name, ctypes.c_uint) for name in ("static_bytes", "shared_bytes")),
        *((name, ctypes.c_uint) for name in ("has_barriers", "backwards")),
        *((name, ctypes.c_uint64) for name in ("base", "size", "usable", "culprit", "busiest")),
    )


@functools.cache
def driver():
    """Load what runs the kernels under the driver's name, with room for the driver's functions."""
    names = [*function, "cuGetErrorName", "cuGetErrorString"]
    room = "".join(f'void {name}(void) {{ asm(".skip 16"); }}\n' for name in set(names))
    source = (native.HERE / "device.c").read_text() + room
    flags = "-O2", "-frounding-math", "-U_FORTIFY_SOURCE", "-fcf-protection=none"
    return native.built(source, *flags, "-Wl,-soname,libcuda.so.1", mode=ctypes.RTLD_GLOBAL)


@functools.cache
def _loaded(ptx):
    translation = Translation(ptx)
    return translation.entries, native.built(translation.source)


@function("pp")
def cuModuleLoadData(handle, image):
    give(handle, machine.handle_for((machine.gpu, *_loaded(ctypes.string_at(image).decode()))))


@function("p")
def cuModuleUnload(handle):
    del machine.objects[handle]


@function("ppp")
def cuModuleGetFunction(handle, module, name):
    (gpu, entries, library), name = machine.objects[module], ctypes.string_at(name).decode()
    if name not in entries:
        raise Refusal(_NOT_FOUND, f"The module has no kernel {name}")
    code = native.address_of(library[f"_{name}"])
    give(handle, machine.handle_for((gpu, module, name, entries[name], code)))


@function("p iii iii i ppp")
def cuLaunchKernel(handle, *rest):
    grid, block, (dynamic_bytes, stream, given, _) = rest[:3], rest[3:6], rest[6:]
    gpu, module, name, entry, code = machine.objects[handle]
    if gpu != machine.gpu:
        raise Refusal(INVALID_VALUE, f"{name} was loaded on GPU {gpu}, not {machine.gpu}")
    fits = min(grid) > 0 and max(grid[1:]) < 2**16 and 0 < math.prod(block) <= entry.most_threads
    if not fits or sum(entry.parameters) > _MOST_ARGUMENT_BYTES:
        raise Refusal(INVALID_VALUE, f"{name} can't be launched as {grid} blocks of {block}")
    sources = (ctypes.c_uint64 * len(entry.parameters)).from_address(given) if given else ()
    copies = [
        ctypes.create_string_buffer(ctypes.string_at(source, size))
        for source, size in zip(sources, entry.parameters, strict=True)
    ]

    def run():
        if module not in machine.objects:
            raise Refusal(ILLEGAL_ADDRESS, f"The module of {name} has been unloaded")
        arguments = (ctypes.c_void_p * len(copies))(*map(ctypes.addressof, copies))
        launch = _Launch(
            *(code, ctypes.addressof(arguments), grid, block),
            *(entry.shared_bytes, entry.shared_bytes + dynamic_bytes),
            *(entry.has_barriers, machine.backwards),
            *(machine.memory.base, memory.SPAN, machine.memory.usable.ctypes.data),
        )
        if fault := driver().run(ctypes.byref(launch)):
            raise Refusal(ILLEGAL_ADDRESS, f"In {name}, {_FAULTS[fault](launch.culprit)}")
        machine.counts |= {"most accesses of a block": launch.busiest}

    machine.queue(stream, name, run)
