"""The threads that help with compiled steps. They spin briefly between steps, and then sleep."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import os
import threading
import time

import numpy as np

from deepkit.compiler import memory
from deepkit.compiler.cpu import machine, runtime
from deepkit.compiler.cpu.runtime import Board
from deepkit.compiler.cpu.target import Target
from deepkit.core.variable import step_lock


def _yield_function() -> object:
    if os.name == "nt":
        return ctypes.CDLL("kernel32").SwitchToThread
    return ctypes.CDLL(None).sched_yield


class Pool:
    """Runs tables of stages on the calling thread and `target.threads - 1` others."""

    def __init__(self, target: Target) -> None:
        writers = (runtime.chunk_source, runtime.leader_source, runtime.worker_source)
        chunk, lead, work = machine.load([write(target) for write in writers], target)
        self._lead = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)(lead)
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(work)
        words = Board.CLAIMS + runtime.LINE * target.threads
        self._board = memory.aligned_empty((words,), np.dtype("int64"))
        self._board[:] = 0
        self._board[Board.TASKS], self._board[Board.RUN_CHUNK] = target.threads, chunk
        self._board[Board.YIELD] = ctypes.cast(_yield_function(), ctypes.c_void_p).value  # type: ignore[arg-type]
        self._address = self._board.ctypes.data
        self._sleepers: list[threading.Lock] = []
        self._workers = 0
        with contextlib.suppress(RuntimeError):  # the tasks of a thread that can't start get taken
            for n in range(1, target.threads):
                threading.Thread(target=self._serve, args=[n], name="deepkit", daemon=True).start()
                self._workers += 1
        atexit.register(self._wait_for_sleep, os.getpid())

    def _serve(self, number: int) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            self._sleepers.append(alarm)
            alarm.acquire()
            self._work(self._address, number)
            # A step that began while this thread waited for the GIL found nobody to wake.
            while self._board[Board.BUSY]:
                self._work(self._address, number)

    def run(
        self,
        table: int,
        slots: int,
        fault: int,
        in_parallel: bool,
        rounds: int = 1,
        laps: int = 1,
        stride: int = 0,
    ) -> None:
        """Run a table's stages once for each row of slots. The caller holds `step_lock`."""
        while in_parallel and self._sleepers:
            self._sleepers.pop().release()
        self._lead(self._address, table, slots, rounds, laps, stride, fault)

    def _wait_for_sleep(self, owner: int) -> None:
        """Keep Python from freeing the board at exit while workers still spin on it."""
        deadline = time.monotonic() + 1
        while os.getpid() == owner and len(self._sleepers) < self._workers:
            if time.monotonic() > deadline:
                return
            time.sleep(0.001)


pool_for = functools.cache(Pool)


def _after_fork_in_child() -> None:
    pool_for.cache_clear()  # threads don't survive a fork
    step_lock._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=step_lock.acquire,
        after_in_parent=step_lock.release,
        after_in_child=_after_fork_in_child,
    )
