"""Timing a program's kernels, and measuring how fast one core can multiply and add."""

from __future__ import annotations

import contextlib
import ctypes
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deepkit.compiler.cpu import machine
from deepkit.compiler.cpu.code import WORD, Cell, Code
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.cpu.vector import Vector
from deepkit.compiler.fusion import Group
from deepkit.compiler.loops.index import ZERO
from deepkit.core.dtypes import FLOAT

_CHAINS, _ROUNDS = 12, 200_000  # enough independent sums to keep the multipliers busy


class Core(NamedTuple):
    operations_per_second: float  # in float32
    ticks_per_second: float


def measure_core(target: Target) -> Core:
    """Run nothing but multiply-adds for a few milliseconds."""
    code, lanes = Code(), target.lanes(FLOAT)

    def now() -> Vector:
        return code.act(code.declare("llvm.readcyclecounter", "i64", []), WORD)

    code.store("%ticks", ZERO, now())
    factor = code.load("%numbers", ZERO.across_lanes(), FLOAT, lanes)
    sums = [Cell(factor + number) for number in range(_CHAINS)]
    with code.loop(0, _ROUNDS):
        for cell in sums:
            cell.set(cell.get().fma(factor, factor))
    for number, cell in enumerate(sums):
        code.store("%numbers", ZERO + (number + 1) * lanes, cell.get())
    code.store("%ticks", ZERO + 1, now())
    (address,) = machine.load([code.module("ptr %numbers, ptr %ticks")], target)
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(address)
    numbers, ticks, runs = np.full((_CHAINS + 1) * lanes, 0.5, FLOAT), np.zeros(2, WORD), []
    for _ in range(20):
        start = time.perf_counter()
        function(numbers.ctypes.data, ticks.ctypes.data)
        runs.append((time.perf_counter() - start, int(ticks[1] - ticks[0])))
    seconds, elapsed = min(runs)
    return Core(2 * lanes * _CHAINS * _ROUNDS / seconds, max(elapsed, 1) / seconds)


class Clock:
    """Collects the time of each group. Native code adds ticks, from all the threads that run it."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._timers: dict[Group, tuple[np.ndarray, int]] = {}

    def timer(self, group: Group, threads: int) -> int:
        """Return the address that a kernel's ticks are added to."""
        ticks, _ = self._timers.setdefault(group, (np.zeros(1, WORD), threads))
        return ticks.ctypes.data

    @contextlib.contextmanager
    def timing(self, group: Group) -> Iterator[None]:
        self.timer(group, threads=1)
        start = time.perf_counter()
        yield
        self._timers[group][0][0] += int(
            (time.perf_counter() - start) * self._core.ticks_per_second
        )

    def take(self) -> dict[Group, float]:
        """Return the seconds that each group has added to the steps since the last call."""
        seconds = {}
        for group, (ticks, threads) in self._timers.items():
            seconds[group], ticks[0] = int(ticks[0]) / threads / self._core.ticks_per_second, 0
        return seconds
