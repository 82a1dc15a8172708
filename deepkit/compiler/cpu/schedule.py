"""Ordering kernels into stages, between which the threads wait for each other.

Kernels that keep to their own samples need no waiting between them. They form one stage, which each
thread takes through a few samples at a time, so that what they pass on never leaves its cache.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass

from deepkit.compiler.cpu.kernel import Kernel
from deepkit.compiler.fusion import Group
from deepkit.compiler.plan import Plan

_CHUNK_BYTES = 512 * 1024  # what a thread's few samples may touch
_WORTH_THREADS = 8000  # cycles; below this, handing work over costs more than it saves
# A long task is cut into at least so many, so that a faster thread can take over part of it.
FEWEST_CHUNKS, _WORTH_A_CHUNK = 4, 50_000  # the second in cycles


@dataclass(eq=False)
class Stage:
    """Kernels with the same units, which a task runs in turn on each chunk of its share."""

    kernels: list[Kernel]

    @property
    def units(self) -> int:
        return self.kernels[0].units

    @property
    def cycles(self) -> float:
        return sum(kernel.cycles for kernel in self.kernels)

    @property
    def is_parallel(self) -> bool:
        return self.units > 1 and self.cycles > _WORTH_THREADS

    @property
    def share(self) -> int:
        """The most units that a task has."""
        return -(-self.units // self.kernels[0].target.threads)

    @property
    def chunk(self) -> int:
        """How many units to take through all the kernels at once."""
        heaviest = max(kernel.cycles for kernel in self.kernels)
        grain = max(kernel.grain for kernel in self.kernels if kernel.cycles >= heaviest / 16)
        worth = int(self.cycles * self.share / self.units / _WORTH_A_CHUNK)
        grains = math.ceil(self.share / grain / min(max(worth, 1), FEWEST_CHUNKS))
        if len(self.kernels) > 1:
            rows = {x for k in self.kernels for x in k.pointers if k.keeps_to_its_rows(x)}
            grain_bytes = max(sum(x.nbytes for x in rows) * grain // self.units, 1)
            grains = min(grains, max(_CHUNK_BYTES // grain_bytes, 1))
        return min(grain * grains, self.share)


def schedule(plan: Plan, kernels: dict[Group, Kernel]) -> list[Stage | Group]:
    """Return the stages, and the groups that NumPy computes, in an order in which they can run."""
    waits_for = {g: {*plan.dependencies.producers(g), *g.after} for g in plan.groups}
    followers: dict[Group, list[int]] = defaultdict(list)
    for number, group in enumerate(plan.groups):
        for earlier in waits_for[group]:
            followers[earlier].append(number)

    def is_by_sample(group: Group) -> bool:
        if not (group.native and kernels[group].units == plan.batch_size > 1):
            return False
        return not group.contraction or any(
            map(kernels[group].keeps_to_its_rows, kernels[group].pointers)
        )

    def can_follow(group: Group, chain: dict[Group, None]) -> bool:
        passed = [(x, plan.dependencies.producer.get(x)) for x in group.loads]
        return chain.keys().isdisjoint(group.after) and all(
            kernels[group].keeps_to_its_rows(x) and kernels[producer].keeps_to_its_rows(x)
            for x, producer in passed
            if producer is not None and producer in chain
        )

    ready: dict[bool, list[int]] = {True: [], False: []}  # heaps, by `is_by_sample`
    for number, group in enumerate(plan.groups):
        if not waits_for[group]:
            ready[is_by_sample(group)].append(number)

    def finish(group: Group) -> None:
        for number in followers[group]:
            follower = plan.groups[number]
            waits_for[follower].remove(group)
            if not waits_for[follower]:
                heapq.heappush(ready[is_by_sample(follower)], number)

    steps: list[Stage | Group] = []
    while ready[True] or ready[False]:
        if ready[False]:  # these go first, so that they don't cut a chain short
            group = plan.groups[heapq.heappop(ready[False])]
            steps.append(Stage([kernels[group]]) if group.native else group)
            finish(group)
            continue
        chain: dict[Group, None] = {}
        postponed = []
        while ready[True]:
            number = heapq.heappop(ready[True])
            if can_follow(plan.groups[number], chain):
                chain[plan.groups[number]] = None
                finish(plan.groups[number])
            else:
                postponed.append(number)
        ready[True] = sorted(postponed)
        steps.append(Stage([kernels[group] for group in chain]))
    return steps
