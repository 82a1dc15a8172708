"""Memory for large results, used again once nobody holds them.

`malloc` gives large blocks back to the system, which then has to clear each page anew. For an eager
step, that takes as long as all its arithmetic.
"""

from __future__ import annotations

import math
import threading
import weakref

import numpy as np

from deepkit.compiler.memory import aligned_empty
from deepkit.core.dtypes import DType
from deepkit.core.tensor import Shape

LARGE, MOST_IDLE = 2**17, 2**27  # in bytes


class _Pool:
    def __init__(self) -> None:
        self.idle: list[np.ndarray] = []  # the oldest first
        # A finalizer may run in any thread, even in the middle of `take`. It never waits.
        self._lock = threading.Lock()

    def take(self, size: int) -> np.ndarray:
        if self._lock.acquire(blocking=False):
            try:
                for place in reversed(range(len(self.idle))):
                    if len(self.idle[place]) == size:
                        return self.idle.pop(place)
            finally:
                self._lock.release()
        return aligned_empty((size,), np.dtype("uint8"))

    def give_back(self, block: np.ndarray) -> None:
        if len(block) <= MOST_IDLE and self._lock.acquire(blocking=False):
            try:
                self.idle.append(block)
                while sum(map(len, self.idle)) > MOST_IDLE:
                    del self.idle[0]
            finally:
                self._lock.release()


_pool = _Pool()


def empty(shape: Shape, dtype: DType) -> np.ndarray:
    """Return an uninitialized array. A large one starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    if size < LARGE or dtype.hasobject:
        return np.empty(shape, dtype)
    block = _pool.take(size)
    # Every view of the result refers to this array, since NumPy doesn't look past a memoryview.
    lease = np.frombuffer(block.data, np.uint8)
    weakref.finalize(lease, _pool.give_back, block).atexit = False
    return lease.view(dtype).reshape(shape)
