"""What a GPU's programs share, as one runs at a time. So memory doesn't grow with their number."""

from __future__ import annotations

import collections
import functools
import weakref
from typing import Any, Protocol

import numpy as np

from deepkit.core import gpus
from deepkit.core.aliases import Array

_STAGES = 8  # so many uploads may be under way
_STAGE_BYTES = 2**24  # at most; a larger array goes in parts


class Tenant(Protocol):
    def leave(self) -> None:
        """Forget every address in the arena."""


class Arena:
    """The memory for a step's arguments, intermediate values and results. It only grows."""

    def __init__(self) -> None:
        self.is_in_use = False
        self._size, self._tenants = -1, weakref.WeakSet[Tenant]()
        self._memory: Any = None

    def room_for(self, tenant: Tenant, size: int) -> Any:
        """Return a pointer to so many bytes, which holds until the tenant is told to leave."""
        if size > self._size:
            for each in [*self._tenants]:
                each.leave()
            self._size, self._memory = -1, None
            gpus.cupy().get_default_memory_pool().free_all_blocks()
            self._memory, self._size = gpus.cupy().cuda.alloc(size), size
        self._tenants.add(tenant)
        return self._memory


_arenas = weakref.WeakValueDictionary[str, Arena]()  # each lives as long as its last program


def arena_of(gpu: str) -> Arena:
    return _arenas.setdefault(gpu, Arena())


class Gate:
    """The way to a GPU: uploads that don't wait for it, and steps kept in order across streams."""

    def __init__(self, gpu: str) -> None:
        self._cuda = cuda = gpus.cupy().cuda
        self._stream = cuda.get_current_stream()
        self._stages = collections.deque(
            (np.empty(0, "uint8"), cuda.Event(disable_timing=True)) for _ in range(_STAGES)
        )

    def stream(self) -> Any:
        """Return CuPy's current stream, which comes after that of the step before."""
        stream = self._cuda.get_current_stream()
        if stream.ptr != self._stream.ptr:
            stream.wait_event(self._stream.record())
            self._stream = stream
        return stream

    def upload(self, array: Array, target: Any, stream: Any) -> None:
        """Copy through pinned memory. It waits only if the host is several uploads ahead."""
        data = np.ascontiguousarray(array).reshape(-1).view("uint8")
        for start in range(0, len(data), _STAGE_BYTES):
            part, (stage, copied) = data[start : start + _STAGE_BYTES], self._stages[0]
            copied.synchronize()
            if len(stage) < len(part):
                pinned = self._cuda.alloc_pinned_memory(len(part))
                stage = np.frombuffer(pinned, "uint8", len(part))
            stage[: len(part)] = part
            (target + start).copy_from_host_async(stage.ctypes.data, len(part), stream)
            copied.record(stream)
            self._stages[0] = stage, copied
            self._stages.rotate(-1)


gate_of = functools.cache(Gate)
