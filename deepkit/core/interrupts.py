"""Ctrl-C, kept back from code that would lose it or be left half done."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Deliver Ctrl-C only after the block. Python would drop it inside any object's `__del__`."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or not callable(usual := signal.getsignal(signal.SIGINT)):
        yield  # no Python code handles it here
        return
    presses = []
    signal.signal(signal.SIGINT, lambda number, frame: presses.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if presses:
            usual(signal.SIGINT, None)
