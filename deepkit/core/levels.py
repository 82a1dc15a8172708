"""Levels: the interpreters that give ops their meaning.

Every tensor belongs to a level. A plain tensor belongs to `EAGER` and holds an array. A tensor
that is being differentiated belongs to that derivative's level and holds the tensor one level
down. An op goes to the level with the highest tag among its operands, which does its own
bookkeeping and applies the op again to the tensors underneath. Tags only grow, so an inner
derivative always outranks an outer one and the two are never confused.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from deepkit.core.aliases import Array, Params
from deepkit.core.world import current_share

if TYPE_CHECKING:
    from deepkit.core.primitive import Primitive
    from deepkit.core.tensor import Tensor
    from deepkit.core.variable import Variable


_tags = itertools.count(2)  # 0 is eager evaluation, and 1 the tape behind `requires_grad`


class Level:
    """One interpreter of ops, open inside its `with` block."""

    is_derivative = False
    hides_numbers = False  # whether Python can't branch on the values of its tensors
    sees_every_op = False  # whether it also interprets the ops on plain tensors
    refuses_numpy = False  # whether handing a tensor to NumPy would lose a derivative in silence
    origin = ""  # what the ops that it sees now belong to

    def __init__(self, tag: int | None = None) -> None:
        self.tag = next(_tags) if tag is None else tag
        self.is_open = tag is not None

    def __enter__(self) -> Self:
        self.is_open = True
        open_levels.set(Levels.of(sorted((*open_levels.get(), self), key=lambda level: level.tag)))
        return self

    def __exit__(self, *exception: object) -> None:
        self.is_open = False
        open_levels.set(Levels.of([level for level in open_levels.get() if level is not self]))

    def apply(self, primitive: Primitive, operands: Sequence[Tensor], params: Params) -> Any:
        """Interpret one op."""
        raise NotImplementedError

    def lower(self, tensor: Tensor) -> Tensor:
        """Return what `tensor` is to the levels underneath this one."""
        return tensor._value if tensor._level is self else tensor

    def array(self, tensor: Tensor) -> Array:
        """Return the numbers in one of this level's tensors."""
        return tensor._value._level.array(tensor._value)

    def read(self, variable: Variable, value: Tensor) -> Tensor:
        """See a variable being read. `value` is what the levels underneath make of it."""
        return value

    def write(self, variable: Variable, value: Tensor) -> bool:
        """See a variable being assigned. Return True to hold the write back."""
        return False


class Levels(tuple[Level, ...]):
    """The open levels, by tag. `default` takes the ops on plain tensors, if any level does."""

    default: Level | None = None

    @classmethod
    def of(cls, levels: Sequence[Level]) -> Levels:
        made = cls(levels)
        made.default = next((level for level in reversed(levels) if level.sees_every_op), None)
        return made


_NONE_OPEN = Levels()
open_levels: ContextVar[Levels] = ContextVar("open_levels", default=_NONE_OPEN)


def is_tracing() -> bool:
    """Say whether ops are being written down rather than computed."""
    level = open_levels.get().default
    return level is not None and level.hides_numbers


@contextlib.contextmanager
def outside_levels() -> Iterator[None]:
    """Run a block eagerly and unobserved, whatever is open: this is how weights are made."""
    levels, share = open_levels.set(_NONE_OPEN), current_share.set(None)
    try:
        yield
    finally:
        current_share.reset(share)
        open_levels.reset(levels)
