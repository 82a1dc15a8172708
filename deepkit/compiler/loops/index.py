"""Positions in arrays, as sums of loop counters whose ranges are known while compiling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Counter(NamedTuple):
    """An integer register that holds a number from `low` to `high`."""

    number: int  # the order of creation: outer loops come first
    name: str
    low: int
    high: int
    in_share: bool = False  # whether it stays within the share of work that the kernel was given


@dataclass(frozen=True, slots=True)
class Index:
    """`sum(factor * counter) + constant` in a vector's first lane, and `step` more in each next."""

    terms: tuple[tuple[Counter, int], ...] = ()
    constant: int = 0
    step: int = 0

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other, self.step)
        if not (self.terms and other.terms):
            terms = self.terms or other.terms
            return Index(terms, self.constant + other.constant, self.step + other.step)
        factors = dict(self.terms)
        for counter, factor in other.terms:
            factors[counter] = factors.get(counter, 0) + factor
        terms = tuple(sorted(term for term in factors.items() if term[1]))
        return Index(terms, self.constant + other.constant, self.step + other.step)

    def __mul__(self, scale: int) -> Index:
        terms = tuple((counter, factor * scale) for counter, factor in self.terms if scale)
        return Index(terms, self.constant * scale, self.step * scale)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    @property
    def low(self) -> int:
        return self.constant + sum(f * (c.low if f > 0 else c.high) for c, f in self.terms)

    @property
    def high(self) -> int:
        return self.constant + sum(f * (c.high if f > 0 else c.low) for c, f in self.terms)

    @property
    def in_share(self) -> bool:
        """Say whether this is exactly a position in the kernel's share of work."""
        if len(self.terms) != 1 or self.constant or self.step:
            return False
        counter, factor = self.terms[0]
        return counter.in_share and factor == 1

    def is_aligned(self, lanes: int) -> bool:
        """Say whether the lanes are one of the blocks of `lanes` that the axis can be cut into."""
        return self.step == 1 and not any(
            n % lanes for n in (self.constant, *dict(self.terms).values())
        )

    def across_lanes(self) -> Index:
        """Return this position and, in the other lanes, those that follow it."""
        return Index(self.terms, self.constant, 1)

    def in_lane(self, lane: Index | int) -> Index:
        """Return the position in one lane."""
        return Index(self.terms, self.constant) + lane * self.step


ZERO = Index()

Position = tuple[Index, ...]  # one index for each axis


def flat_index(position: Sequence[Index], shape: Sequence[int]) -> Index:
    """Return the place of an element in row-major order."""
    total = ZERO
    for index, size in zip(position, shape, strict=True):
        total = total * size + index
    return total
