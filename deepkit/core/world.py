"""The processes that train together, and this one's share of a batch. By default there is one."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from deepkit.core.aliases import Array


class Share(NamedTuple):
    """This process has `count` of a batch's `total` samples, from number `start` on.

    A process that has none computes on one all the same, to keep in step, and weighs nothing.
    """

    start: int
    count: int  # type: ignore[assignment]
    total: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + max(self.count, 1))

    @property
    def weight(self) -> float:
        return self.count / self.total


# Set while a step runs on a share. Outside steps, each process computes for itself.
current_share: ContextVar[Share | None] = ContextVar("current_share", default=None)


class World:
    """One process. `deepkit.distribution` puts several in its place."""

    rank, size = 0, 1

    def share_of(self, total: int) -> Share:
        """Cut a batch into runs of nearly one length, the longer ones first."""
        rank, (least, extra) = self.rank, divmod(total, self.size)
        count = least + (rank < extra)
        return Share(rank * least + min(rank, extra) if count else 0, count, total)

    def sum(self, array: Array) -> Any:
        """Return the sum of all processes' arrays."""
        return array

    def gather(self, item: object) -> list[Any]:
        """Return every process's item, by rank."""
        return [item]

    def broadcast(self, item: object) -> Any:
        """Return rank 0's item."""
        return item

    def once(self, action: Callable[[], None]) -> None:
        """Have rank 0 do something, such as writing a file, and the others wait for that."""
        action()


_world = World()


def world() -> World:
    return _world


def set_world(new: World) -> None:
    global _world
    _world = new
