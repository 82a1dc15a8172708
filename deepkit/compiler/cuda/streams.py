"""Launches replayed as one CUDA graph."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from deepkit.compiler.cuda.launches import Launch, Places
from deepkit.core import gpus
from deepkit.core.errors import warn
from deepkit.core.interrupts import uninterrupted


@functools.cache
def _capture_stream(gpu: str) -> Any:
    """The default stream can't be captured. Nothing ever runs on this one."""
    return gpus.cupy().cuda.Stream(non_blocking=True)


class Stretch:
    """Launches that follow each other. They run singly once, and as one CUDA graph after that.

    The first run lets the libraries load and allocate, which they may not do in a capture.
    """

    def __init__(self, launches: Sequence[Launch], gpu: str) -> None:
        self.launches, self._gpu = launches, gpu
        self._runs = 0
        self.graph: Any = None

    def run(self, places: Places, stream: Any) -> None:
        self._runs += 1
        if self.graph is not None:
            self.graph.launch(stream)
            return
        with uninterrupted():  # so that a step's writes are all launched, or none
            self.graph = self._capture(places) if self._runs == 2 else None
            if self.graph is None:
                self._issue(places, stream)
            else:
                self.graph.launch(stream)

    def _issue(self, places: Places, stream: Any) -> None:
        for launch in self.launches:
            launch.issue(places, stream)

    def _capture(self, places: Places) -> Any:
        stream = _capture_stream(self._gpu)
        try:
            with stream:
                stream.begin_capture()
                try:
                    self._issue(places, stream)
                finally:  # only this frees the stream, also after an error
                    graph = stream.end_capture()
        except RuntimeError as error:
            warn(
                f"The step can't be captured as a CUDA graph ({error.__context__ or error}), so "
                "its kernels are launched one by one, which is slower."
            )
            return None
        return graph
