"""The pretend machine's state, which tests can see and set, and what all its interfaces share."""

import collections
import ctypes
import functools
import threading
import traceback

import numpy as np

from tests.gpu.emulated.memory import Memory

INVALID_VALUE, OUT_OF_MEMORY, ILLEGAL_ADDRESS, NOT_IN_CAPTURE, UNKNOWN = 1, 2, 700, 900, 999


class Refusal(Exception):
    """A call fails with this status."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


class Stream:
    def __init__(self, gpu, is_blocking=True):
        self.gpu, self.is_blocking = gpu, is_blocking
        self.recorded = None  # the work so far, while it captures
        self.is_after = set()  # the streams whose latest work it has waited for


class _PerThread(threading.local):
    gpu = 0


class Machine:
    """Two GPUs. Work is done as it is queued, after checks for what could go wrong later."""

    def __init__(self):
        self.memories, self.thread, self.lock = (
            [Memory(), Memory()],
            _PerThread(),
            threading.RLock(),
        )
        self.objects = {}  # by handle
        self.default_streams = [Stream(0), Stream(1)]
        self.opened = set()  # the GPUs that have a context
        self.pinned = {}  # the host's buffers, by address
        self.uploads = []  # from pinned memory, and not waited for: the address and its bytes
        self.busy = [None, None]  # the stream that each GPU worked on last, until the host waits
        self.last_error = ""
        self._handles = 16
        self.reset()

    def reset(self):
        self.counts = collections.Counter()
        self.launched = collections.deque(maxlen=100_000)  # the names of what the GPUs have done
        self.gpus, self.driver, self.capacity, self.capability = 2, 13000, 2**34, (9, 0)
        self.backwards = False  # the order of blocks, and of threads
        self.failing = {}  # by a function's name, a test of its arguments
        self.relu_keeps_nan = True  # in the libraries' epilogues

    @property
    def gpu(self):
        return self.thread.gpu

    @property
    def memory(self):
        self.opened.add(self.gpu)
        return self.memories[self.gpu]

    def handle_for(self, thing):
        self._handles += 1
        self.objects[self._handles] = thing
        return self._handles

    def stream(self, handle):
        return self.objects[handle] if handle > 2 else self.default_streams[self.gpu]

    def owner_of(self, address):
        return next((n for n, memory in enumerate(self.memories) if address in memory), None)

    def describe(self, address):
        """Say why an address may not be touched."""
        owner = self.owner_of(address)
        if owner is None:
            return f"{address:#x} is on no GPU"
        if owner != self.gpu:
            return f"{address:#x} is on GPU {owner}, but the work is on GPU {self.gpu}"
        return f"{address:#x} has been freed, or is past the end of its array"

    def check(self, address, size, gpu=None):
        if size and not self.memories[self.gpu if gpu is None else gpu].holds(address, size):
            raise Refusal(ILLEGAL_ADDRESS, self.describe(address))

    def array(self, address, dtype, shape, strides=None):
        """Return an array in the current GPU's memory. Strides count elements."""
        array = host_array(address, dtype, shape, strides)
        low, high = np.lib.array_utils.byte_bounds(array)
        self.check(low, high - low)
        return array

    def refuse_in_capture(self, what):
        if any(getattr(each, "recorded", None) is not None for each in [*self.objects.values()]):
            raise Refusal(NOT_IN_CAPTURE, f"{what} is not permitted while a stream is capturing")

    def queue(self, handle, name, work):
        """Do `work` now, or record it: with addresses only, as a CUDA graph does."""
        stream = self.stream(handle)
        if stream.gpu != self.gpu:
            raise Refusal(INVALID_VALUE, f"The stream is of GPU {stream.gpu}, not {self.gpu}")
        if stream.recorded is not None:
            stream.recorded.append((name, work))
            return
        other = self.busy[self.gpu] or stream
        is_ordered = (
            stream.is_blocking
            and other.is_blocking
            and (self.default_streams[self.gpu] in (stream, other))
        )
        if other is not stream and not is_ordered and other not in stream.is_after:
            raise Refusal(INVALID_VALUE, f"{name} isn't ordered after another stream's work")
        self.busy[self.gpu] = stream
        stream.is_after.clear()
        self.opened.add(self.gpu)
        self.counts["calls"] += 1
        self.perform(name, work)

    def perform(self, name, work):
        if name != "graph":
            self.launched.append(name)
        work()

    def finish_uploads(self, done):
        """A real GPU may read pinned memory at any time until the host has waited for it."""
        finished = {id(upload) for upload in done}
        waiting, self.uploads = self.uploads, [x for x in self.uploads if id(x) not in finished]
        for upload in waiting:
            address, sent = upload
            if id(upload) in finished and ctypes.string_at(address, len(sent)) != sent:
                raise Refusal(INVALID_VALUE, "Pinned memory changed while it was being uploaded")

    def wait(self):
        self.refuse_in_capture("Waiting for the GPU")
        self.counts["waits"] += 1
        self.busy[self.gpu] = None
        self.finish_uploads(self.uploads)


machine = Machine()


def host_array(address, dtype, shape, strides=None):
    dtype = np.dtype(dtype)
    strides = np.empty(shape, "V1").strides if strides is None else strides
    size = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    memory = (ctypes.c_char * (size * dtype.itemsize * all(shape))).from_address(address)
    return np.ndarray(shape, dtype, memory, 0, [step * dtype.itemsize for step in strides])


def give(address, value, kind=ctypes.c_uint64):
    """Write a result where the caller has asked for it."""
    kind.from_address(address).value = value


class Interface(dict):
    """A library's functions by name, each with its parameters: pointer, int, long or size_t."""

    def __init__(self, failure):
        self._failure = failure

    def __call__(self, parameters, *names):
        def register(function):
            for name in names or [function.__name__]:
                self[name] = functools.partial(self._call, name, function), parameters
            return function

        return register

    def _call(self, name, function, *arguments):
        with machine.lock:
            machine.counts[name] += 1
            try:
                if name in machine.failing and machine.failing[name](*arguments):
                    raise Refusal(self._failure, f"{name} was told to fail")
                return function(*arguments) or 0
            except Refusal as refusal:
                machine.last_error = str(refusal)
                return refusal.status
            except BaseException:  # nothing can be raised through C
                machine.last_error = traceback.format_exc(-2)
                machine.counts["crashes"] += 1
                return UNKNOWN
