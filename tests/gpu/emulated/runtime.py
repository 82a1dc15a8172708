"""CUDA's runtime: devices, memory, streams, events and graphs."""

import ctypes
import time
import types

from tests.gpu.emulated.machine import (
    INVALID_VALUE,
    NOT_IN_CAPTURE,
    OUT_OF_MEMORY,
    UNKNOWN,
    Interface,
    Refusal,
    Stream,
    give,
    machine,
)

_OLD_DRIVER, _NO_DEVICE, _INVALID_DEVICE = 35, 100, 101
_MAJOR, _MINOR = 75, 76  # attributes of a device
_TOTAL_MEMORY_AT, _WARP_SIZE_AT, _PROPERTIES_BYTES = 288, 308, 1008  # in `cudaDeviceProp`

function = Interface(UNKNOWN)

# Devices


@function("p")
def cudaDriverGetVersion(version):
    give(version, machine.driver, ctypes.c_int)


@function("p")
def cudaRuntimeGetVersion(version):
    give(version, 13000, ctypes.c_int)


@function("p")
def cudaGetDeviceCount(count):
    if machine.driver < 13000 or not machine.gpus:
        raise Refusal(_OLD_DRIVER if machine.driver < 13000 else _NO_DEVICE, "No GPU can be used")
    give(count, machine.gpus, ctypes.c_int)


@function("p")
def cudaGetDevice(gpu):
    give(gpu, machine.gpu, ctypes.c_int)


@function("i")
def cudaSetDevice(gpu):
    if not 0 <= gpu < machine.gpus:
        raise Refusal(_INVALID_DEVICE, "invalid device ordinal")
    machine.thread.gpu = gpu
    machine.opened.add(gpu)  # as it does since CUDA 12


@function("pii")
def cudaDeviceGetAttribute(value, attribute, gpu):
    known = {_MAJOR: machine.capability[0], _MINOR: machine.capability[1]}
    give(value, known.get(attribute, 0), ctypes.c_int)


@function("pi")
def cudaGetDeviceProperties(properties, gpu):
    ctypes.memmove(properties, b"Emulator".ljust(_PROPERTIES_BYTES, b"\0"), _PROPERTIES_BYTES)
    give(properties + _TOTAL_MEMORY_AT, machine.capacity)
    give(properties + _WARP_SIZE_AT, 32, ctypes.c_int)


@function("pii")
def cudaDeviceCanAccessPeer(answer, gpu, peer):
    give(answer, 0, ctypes.c_int)


@function("")
def cudaGetLastError():
    """Each call returns its own error, so none is left over."""


# Memory


@function("pp")
def cudaMemGetInfo(free, total):
    give(free, max(machine.capacity - machine.memory.in_use, 0))
    give(total, machine.capacity)


@function("pz")
def cudaMalloc(address, size):
    if machine.memory.in_use + size > machine.capacity:
        raise Refusal(OUT_OF_MEMORY, "out of memory")
    give(address, machine.memory.allocate(size))


@function("p")
def cudaFree(address):
    if address:
        machine.memories[machine.owner_of(address)].free(address)


@function("pzi")
def cudaHostAlloc(address, size, flags):
    buffer = ctypes.create_string_buffer(size)
    machine.pinned[ctypes.addressof(buffer)] = buffer
    machine.counts["pinned"] += size
    give(address, ctypes.addressof(buffer))


@function("p")
def cudaFreeHost(address):
    machine.finish_uploads(machine.uploads)
    del machine.pinned[address]


def _is_pinned(address):
    return any(0 <= address - start < len(each) for start, each in [*machine.pinned.items()])


@function("pp")
def cudaPointerGetAttributes(attributes, address):
    owner = machine.owner_of(address)
    give(attributes, int(_is_pinned(address)) if owner is None else 2, ctypes.c_int)
    give(attributes + 4, owner or 0, ctypes.c_int)
    give(attributes + 8, 0 if owner is None else address)
    give(attributes + 16, address if owner is None else 0)


@function("ppzip")
def cudaMemcpyAsync(target, source, size, kind, stream):
    to, origin = machine.owner_of(target), machine.owner_of(source)
    if kind != 4 and kind != 2 * (origin is not None) + (to is not None):
        raise Refusal(INVALID_VALUE, "The copy's direction doesn't fit its addresses")

    def copy():
        for address, gpu in ((target, to), (source, origin)):
            if gpu is not None:
                machine.check(address, size, gpu)
        ctypes.memmove(target, source, size)

    machine.queue(stream, "copy", copy)
    if origin is None:
        machine.counts["uploaded"] += size
        if _is_pinned(source):
            machine.uploads.append((source, ctypes.string_at(source, size)))
    elif to is None:
        machine.counts["downloaded"] += size


@function("ppzi")
def cudaMemcpy(target, source, size, kind):
    cudaMemcpyAsync(target, source, size, kind, 0)
    machine.wait()


@function("pipizp")
def cudaMemcpyPeerAsync(target, to, source, origin, size, stream):
    cudaMemcpyAsync(target, source, size, 3, stream)


@function("pipiz")
def cudaMemcpyPeer(target, to, source, origin, size):
    cudaMemcpyAsync(target, source, size, 3, 0)


@function("pizp")
def cudaMemsetAsync(address, value, size, stream):
    machine.queue(stream, "memset", lambda: machine.array(address, "uint8", [size]).fill(value))


@function("piz")
def cudaMemset(address, value, size):
    cudaMemsetAsync(address, value, size, 0)


# Streams and events


@function("pi")
def cudaStreamCreateWithFlags(handle, is_non_blocking=False):
    give(handle, machine.handle_for(Stream(machine.gpu, not is_non_blocking)))


function("p", "cudaStreamCreate")(cudaStreamCreateWithFlags)


@function("pii")
def cudaStreamCreateWithPriority(handle, flags, priority):
    cudaStreamCreateWithFlags(handle, flags)


@function("p", "cudaStreamDestroy", "cudaEventDestroy", "cudaGraphDestroy", "cudaGraphExecDestroy")
def _destroy(handle):
    del machine.objects[handle]


@function("p")
def cudaStreamSynchronize(stream):
    machine.wait()


function("", "cudaDeviceSynchronize")(machine.wait)


@function("pi")
def cudaEventCreateWithFlags(handle, flags):
    event = types.SimpleNamespace(gpu=machine.gpu, stream=None, time=None, uploads=[])
    give(handle, machine.handle_for(event))


@function("pp")
def cudaEventRecord(handle, stream):
    event, stream = machine.objects[handle], machine.stream(stream)
    if event.gpu != stream.gpu:
        raise Refusal(INVALID_VALUE, "The event and the stream are of different GPUs")
    event.stream, event.time, event.uploads = stream, time.perf_counter(), [*machine.uploads]


@function("p", "cudaEventSynchronize", "cudaEventQuery")
def _wait_for_event(handle):
    machine.finish_uploads(machine.objects[handle].uploads)


@function("ppi")
def cudaStreamWaitEvent(stream, event, flags):
    machine.stream(stream).is_after.add(machine.objects[event].stream)


@function("ppp")
def cudaEventElapsedTime(milliseconds, start, end):
    seconds = machine.objects[end].time - machine.objects[start].time
    give(milliseconds, 1e3 * seconds, ctypes.c_float)


# Graphs


@function("pi")
def cudaStreamBeginCapture(stream, mode):
    if stream <= 2:
        raise Refusal(NOT_IN_CAPTURE, "The default stream can't be captured")
    machine.stream(stream).recorded = []


@function("pp")
def cudaStreamIsCapturing(stream, status):
    give(status, machine.stream(stream).recorded is not None, ctypes.c_int)


@function("pp")
def cudaStreamEndCapture(handle, graph):
    stream = machine.stream(handle)
    recorded, stream.recorded = stream.recorded, None
    give(graph, machine.handle_for(recorded))


@function("ppl")
def cudaGraphInstantiate(executable, graph, flags):
    give(executable, machine.handle_for(machine.objects[graph]))


@function("pp")
def cudaGraphLaunch(executable, stream):
    nodes = machine.objects[executable]
    machine.queue(stream, "graph", lambda: [machine.perform(*node) for node in nodes])
