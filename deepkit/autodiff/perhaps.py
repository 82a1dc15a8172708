"""Derivatives that exist only if a compiled choice goes one way, or only in some steps of a loop.

Eagerly, what nothing reads gets no derivative at all. Zeros would not be the same: at an infinite
slope, such as that of a square root at 0, they turn into NaN. So a derivative is None, a tensor, or
`Perhaps` a tensor.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor
from deepkit.ops.arrays.creation import zeros
from deepkit.ops.conversion import as_tensor
from deepkit.ops.elementwise.logic import where

Derivatives = Sequence[Any]


@dataclass(frozen=True)
class Perhaps:
    """A tangent or cotangent, which holds zeros unless the scalar `exists` is true."""

    value: Any
    exists: Any

    @property
    def shape(self) -> Shape:
        return self.value.shape


def certain(derivative: Any) -> Any:
    """Return the numbers of a derivative."""
    return derivative.value if type(derivative) is Perhaps else derivative


def for_rule(primitive: Primitive, derivatives: Derivatives) -> tuple[Derivatives, Tensor | None]:
    """Return what an op's rule gets, and whether its results exist. None is that they surely do."""
    given = [each for each in derivatives if each is not None]
    if Perhaps not in map(type, given) or primitive.name in ("scan", "switch", "while", "remat"):
        return derivatives, None  # these follow each derivative through their graphs
    is_sure = any(type(each) is not Perhaps for each in given)
    exists = None if is_sure else functools.reduce(operator.or_, (x.exists for x in given))
    return [*map(certain, derivatives)], exists


def only_if(exists: Tensor | None, derivative: Tensor | None) -> Any:
    """Return a derivative that was worked out from one which perhaps `exists`."""
    if exists is None or derivative is None:
        return derivative
    return Perhaps(where(exists, derivative, 0), exists)


def total(first: Any, second: Any) -> Any:
    """Add two derivatives."""
    if type(first) is type(second) is Perhaps:
        return Perhaps(first.value + second.value, first.exists | second.exists)
    return certain(first) + certain(second)


# A loop's state and a branch's results are lists of tensors, of which a pattern says the meaning.


class Exists(enum.Enum):
    NEVER = enum.auto()
    PERHAPS = enum.auto()
    ALWAYS = enum.auto()


Pattern = tuple[Exists, ...]


def pattern_of(derivatives: Derivatives) -> Pattern:
    return tuple(
        Exists.NEVER if x is None else Exists.PERHAPS if type(x) is Perhaps else Exists.ALWAYS
        for x in derivatives
    )


def packed(derivatives: Derivatives, pattern: Pattern, like: Sequence[Any]) -> list[Any]:
    """Return the tensors for derivatives in a pattern that may be wider than their own."""
    tensors = []
    for derivative, exists, value in zip(derivatives, pattern, like, strict=True):
        if exists is not Exists.NEVER:
            is_zero = derivative is None
            tensors.append(zeros(value.shape, value.dtype) if is_zero else certain(derivative))
        if exists is Exists.PERHAPS:
            is_flagged = type(derivative) is Perhaps
            tensors.append(derivative.exists if is_flagged else as_tensor(derivative is not None))
    return tensors


def parts_of(derivatives: Derivatives) -> list[Any]:
    """Return derivatives `packed` in their own pattern."""
    return packed(derivatives, pattern_of(derivatives), derivatives)


def unpacked(tensors: Iterable[object], pattern: Pattern) -> list[Any]:
    """The reverse of `packed`. From an iterator, it takes only as many tensors as it needs."""
    remaining, derivatives = iter(tensors), []
    for exists in pattern:
        value = None if exists is Exists.NEVER else next(remaining)
        derivatives.append(Perhaps(value, next(remaining)) if exists is Exists.PERHAPS else value)
    return derivatives


def steady(start: Pattern, advance: Callable[[Pattern], Pattern], mixed: Exists) -> Pattern:
    """Return a pattern for a loop's state in all steps. It has `mixed` where the steps differ."""
    while True:
        pairs = zip(start, advance(start), strict=True)
        wider = tuple(now if now is later else mixed for now, later in pairs)
        if wider == start:
            return start
        start = wider
