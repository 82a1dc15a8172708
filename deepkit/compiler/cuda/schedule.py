"""The order of a plan's groups, with as few launches as it allows. Small models wait for those."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from deepkit.compiler.cuda.kernels import THREADS, is_scatter
from deepkit.compiler.fusion import Group
from deepkit.compiler.plan import Plan

Waves = list[list[Group]]  # one kernel: each wave needs only what came before it

_MOST_POINTERS = 400  # a kernel's arguments must fit in 4 kB
# What one block does in about the time of a launch: so many turns for a group, and for all.
_SMALL, _LONGEST_TAIL = 8, 32


def _turns_alone(group: Group) -> float:
    """Estimate one block's work. The loads of a reduction overlap, so four count as one."""
    if is_scatter(group):
        return math.inf
    largest = max(x.size for node in group.nodes for x in (*node.inputs, node.output))
    return math.ceil(max(math.prod(group.shape), largest / 4) / THREADS)


def _pointers(group: Group) -> int:
    return len(group.loads) + len(group.outputs)


class _Queue:
    """The groups whose turn may come, since all that they wait for have had theirs."""

    def __init__(self, plan: Plan) -> None:
        self.followers: dict[Group, list[Group]] = defaultdict(list)
        self._missing: dict[Group, int] = {}
        for group in plan.groups:
            earlier = dict.fromkeys([*plan.dependencies.producers(group), *group.after])
            self._missing[group] = len(earlier)
            for each in earlier:
                self.followers[each].append(group)
        self.ready = [group for group in plan.groups if not self._missing[group]]

    def take(self, groups: list[Group]) -> list[Group]:
        self.ready = [group for group in self.ready if group not in groups]
        for follower in (each for group in groups for each in self.followers[group]):
            self._missing[follower] -= 1
            self.ready += [] if self._missing[follower] else [follower]
        return groups


def _one_kernel(
    queue: _Queue, is_kernel: Callable[[Group], bool], free: Collection[Group]
) -> Waves:
    pointers, turns = 0, 0.0

    def fits(group: Group, in_tail: bool) -> bool:
        nonlocal pointers, turns
        cost = _turns_alone(group) if in_tail else 0
        is_full = pointers and pointers + _pointers(group) > _MOST_POINTERS
        if is_full or cost > _SMALL or turns + cost > _LONGEST_TAIL:
            return False
        pointers, turns = pointers + _pointers(group), turns + cost
        return True

    waves = [queue.take([group for group in queue.ready if fits(group, False)])]
    while True:
        while aliases := [group for group in queue.ready if group in free]:
            queue.take(aliases)
        # What nothing waits for can as well go with the next launch, if there has to be one.
        is_end = all(is_kernel(g) and _turns_alone(g) <= _SMALL for g in queue.ready)
        urgent = [g for g in queue.ready if is_kernel(g) and (is_end or queue.followers[g])]
        if not (wave := [group for group in urgent if fits(group, True)]):
            return waves
        waves.append(queue.take(wave))


def in_launches(
    plan: Plan, is_kernel: Callable[[Group], bool], free: Collection[Group]
) -> Iterator[Group | Waves]:
    """Yield kernels, and the groups that are launched singly. The `free` ones need no launch.

    A kernel is put off for as long as something else can run, since more may then join it.
    """
    queue = _Queue(plan)
    while queue.ready:
        if single := [group for group in queue.ready if group in free or not is_kernel(group)]:
            yield from (group for group in queue.take(single) if group not in free)
        else:
            yield _one_kernel(queue, is_kernel, free)
