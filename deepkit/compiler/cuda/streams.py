"""Keeping a GPU busy: launches replayed as one graph, and uploads that don't wait for it."""

from __future__ import annotations

import contextlib
import functools
import itertools
import signal
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from deepkit.compiler.cuda.launches import Launch, Places
from deepkit.core import gpus
from deepkit.core.aliases import Array
from deepkit.core.errors import warn
from deepkit.core.graph import Value

_BATCHES_AHEAD = 3


@functools.cache
def _capture_stream(gpu: str) -> Any:
    """The default stream can't be captured. Nothing ever runs on this one."""
    return gpus.cupy().cuda.Stream(non_blocking=True)


@contextlib.contextmanager
def _deferring_interrupts() -> Iterator[None]:
    """Hold Ctrl-C back, so that a step's writes are all launched or none."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received = []
    signal.signal(signal.SIGINT, lambda *details: received.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if received:
        handler(*received[0])


class Stretch:
    """Launches that follow each other. They run singly once, and as one CUDA graph after that.

    The first run lets the libraries load and allocate, which they may not do in a capture.
    """

    def __init__(self, launches: Sequence[Launch], places: Places, gpu: str) -> None:
        self.launches, self._places, self._gpu = launches, places, gpu
        self._runs = 0
        self.graph: Any = None

    def run(self, stream: Any) -> None:
        self._runs += 1
        if self.graph is not None:
            self.graph.launch(stream)
            return
        with _deferring_interrupts():
            self.graph = self._capture() if self._runs == 2 else None
            if self.graph is None:
                self._issue(stream)
            else:
                self.graph.launch(stream)

    def _issue(self, stream: Any) -> None:
        for launch in self.launches:
            launch.issue(self._places, stream)

    def _capture(self) -> Any:
        stream = _capture_stream(self._gpu)
        try:
            with stream:
                stream.begin_capture()
                try:
                    self._issue(stream)
                finally:  # only this frees the stream, also after an error
                    graph = stream.end_capture()
        except RuntimeError as error:
            warn(
                f"The step can't be captured as a CUDA graph ({error.__context__ or error}), so "
                "its kernels are launched one by one, which is slower."
            )
            return None
        return graph


class Inlet:
    """Brings an argument to its fixed place. From the host it goes through pinned memory."""

    def __init__(self, value: Value) -> None:
        self._xp = gpus.cupy()
        self.array = self._xp.empty(value.shape, value.dtype)

    @functools.cached_property
    def _stages(self) -> Iterator[tuple[Any, np.ndarray, Any]]:
        cuda, like, stages = self._xp.cuda, self.array, []
        for _ in range(_BATCHES_AHEAD):
            pinned = cuda.alloc_pinned_memory(like.nbytes)
            view = np.frombuffer(pinned, like.dtype, like.size).reshape(like.shape)
            stages.append((pinned, view, cuda.Event(disable_timing=True)))
        return itertools.cycle(stages)

    def fill(self, array: Array, stream: Any) -> None:
        if not self.array.size:
            return
        if not isinstance(array, self._xp.ndarray):
            pinned, view, copied = next(self._stages)
            copied.synchronize()  # waits only if the host is several batches ahead
            view[...] = array
            self.array.data.copy_from_host_async(pinned.ptr, view.nbytes, stream)
            copied.record(stream)
        elif array.flags.c_contiguous:
            self.array.data.copy_from_device_async(array.data, array.nbytes, stream)
        else:
            self.array[...] = self._xp.asarray(array)
