"""Where each value of a step lies, and the table from which native code finds it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deepkit.compiler import memory
from deepkit.compiler.cpu.kernel import SIZES
from deepkit.compiler.cpu.schedule import Stage
from deepkit.compiler.fusion import Group
from deepkit.core.graph import Value

ARENA = 0  # the slot of the memory that a program owns


class Location(NamedTuple):
    """A kernel gets the pointer `slots[slot] + offset + task * per_task - begin * per_unit`."""

    slot: int
    offset: int = 0
    per_task: int = 0
    per_unit: int = 0  # for a buffer that holds only the current chunk
    clear_bytes: int = 0  # for sums that each task starts from zero


class StageHeader(NamedTuple):
    """A stage in the table. Its calls follow: address, timer, pointer count, the locations."""

    length: int  # in words, with all that follows
    units: int
    chunk: int
    chunks: int  # in each task
    is_parallel: int
    calls: int
    most_pointers: int


class Layout:
    """Places every value that has no slot of its own in the arena."""

    def __init__(self, steps: Sequence[Stage | Group], slots: dict[Value, int], tasks: int) -> None:
        self.locations = {value: Location(slot) for value, slot in slots.items()}
        lifetimes = memory.lifetimes(
            [
                [x for kernel in step.kernels for x in kernel.pointers]
                if isinstance(step, Stage)
                else [*step.loads, *step.outputs]
                for step in steps
            ]
        )
        kernels = [kernel for step in steps if isinstance(step, Stage) for kernel in step.kernels]
        self.sizes = np.array([size for kernel in kernels for size in kernel.sizes], SIZES.dtype)
        starts = itertools.accumulate((len(k.sizes) * SIZES.nbytes for k in kernels), initial=0)
        self._sizes_at = dict(zip(kernels, starts, strict=False))
        # The arena starts with a region for each task, for what never leaves a stage.
        kept = {k.scratch: k.scratch.nbytes for k in kernels if k.scratch and k.keeps_scratch}
        offsets, kept_bytes = memory.pack(kept, dict.fromkeys(kept, (0, 0)))
        private = {x: Location(ARENA, at) for x, at in offsets.items()}
        region = kept_bytes
        for step in steps:
            if isinstance(step, Stage):
                inside = [x for k in step.kernels for x in k.pointers if x not in slots]
                placed, size = self._place_chunks(
                    step,
                    {x for x in inside if lifetimes[x][0] == lifetimes[x][1] and x not in kept},
                )
                private |= {
                    x: at._replace(offset=kept_bytes + at.offset) for x, at in placed.items()
                }
                region = max(region, kept_bytes + size)
        sizes = {x: x.nbytes for x in lifetimes if x not in slots and x not in private}
        offsets, size = memory.pack(sizes, lifetimes)
        self.stamps = [task * region + private[x].offset for x in kept for task in range(tasks)]
        self.arena_bytes = tasks * region + size
        self.locations |= {x: place._replace(per_task=region) for x, place in private.items()}
        self.locations |= {x: Location(ARENA, tasks * region + at) for x, at in offsets.items()}

    @staticmethod
    def _place_chunks(stage: Stage, inside: set[Value]) -> tuple[dict[Value, Location], int]:
        lifetimes = memory.lifetimes([list(kernel.pointers) for kernel in stage.kernels])
        scratch = {kernel.scratch for kernel in stage.kernels}
        per_unit = {
            x: 0 if x in scratch else x.nbytes // stage.units for x in lifetimes if x in inside
        }
        chunk = stage.chunk
        sizes = {x: chunk * row or x.nbytes for x, row in per_unit.items()}
        offsets, size = memory.pack(sizes, lifetimes)
        return {x: Location(ARENA, at, 0, per_unit[x]) for x, at in offsets.items()}, size

    def table(
        self, stages: Sequence[Stage], addresses: dict[Group, int], timers: dict[Group, int]
    ) -> np.ndarray:
        """Return stages as native code reads them, ending in a zero."""
        words: list[int] = []
        for stage in stages:
            calls: list[int] = []
            for kernel in stage.kernels:
                calls += addresses[kernel.group], timers.get(kernel.group, 0), len(kernel.pointers)
                for value in kernel.pointers:
                    location = self.locations[value]
                    if value is kernel.per_task:
                        row = value.nbytes // value.shape[0]
                        location = location._replace(per_task=row, clear_bytes=row)
                    elif value is SIZES:
                        location = location._replace(offset=self._sizes_at[kernel])
                    calls += location
            words += StageHeader(
                length=len(StageHeader._fields) + len(calls),
                units=stage.units,
                chunk=stage.chunk,
                chunks=-(-stage.share // stage.chunk),
                is_parallel=stage.is_parallel,
                calls=len(stage.kernels),
                most_pointers=max(len(kernel.pointers) for kernel in stage.kernels),
            )
            words += calls
        return np.array([*words, 0], np.int64)
