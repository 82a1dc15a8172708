"""Formulas in a model's free sizes, such as `(size_1 - 3) // 2 >= 1`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Point = tuple[int, ...]  # a value for each free size
Number = int | float

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": np.minimum,
    "max": np.maximum,
    "floor": lambda x: np.floor(x).astype(np.int64),
}
OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """One of `OPERATIONS` on other formulas, or a "constant" `number`, or the "size" `number`."""

    kind: str
    operands: tuple[Formula, ...]
    number: Number
    is_whole: bool
    sizes: frozenset[int]  # the free sizes that it depends on

    def text(self, names: Sequence[str], depth: int = 6) -> str:
        if not self.operands:
            return names[int(self.number)] if self.kind == "size" else str(self.number)
        if not depth:
            return "..."
        parts = [each.text(names, depth - 1) for each in self.operands]
        if self.kind.isalpha():
            return f"{self.kind}({', '.join(parts)})"
        joined = f" {self.kind} ".join(parts)
        return joined if self.kind in OPPOSITES else f"({joined})"


class Formulas:
    """Makes formulas, so that two that are spelled alike are the same object."""

    def __init__(self) -> None:
        self._made: dict[object, Formula] = {}  # operands come before their uses

    def size(self, place: int) -> Formula:
        made = Formula("size", (), place, True, frozenset([place]))
        return self._made.setdefault(("size", place), made)

    def constant(self, number: Number) -> Formula:
        made = Formula("constant", (), number, isinstance(number, int), frozenset())
        return self._made.setdefault((type(number), number), made)

    def __call__(self, kind: str, *given: Formula | Number) -> Formula:
        operands = tuple(x if isinstance(x, Formula) else self.constant(x) for x in given)
        first, last = operands[0], operands[-1]
        zero, one = self.constant(0), self.constant(1)
        if first.is_whole and last.is_whole:
            if (kind, last) in (("+", zero), ("-", zero), ("*", one), ("//", one)):
                return first
            if (kind, first) in (("+", zero), ("*", one)) or (
                kind in ("min", "max") and first is last
            ):
                return last
            if kind == last.kind == "-" and first is last.operands[0]:
                return last.operands[1]
        is_whole = kind == "floor" or (first.is_whole and last.is_whole and kind not in ("/", "**"))
        made = Formula(kind, operands, 0, is_whole, first.sizes | last.sizes)
        return self._made.setdefault((kind, operands), made)


class Values:
    """What formulas come to at each of some points."""

    def __init__(self, points: Sequence[Point] | np.ndarray) -> None:
        self.points = np.array(points, np.int64)
        self._found: dict[Formula, np.ndarray] = {}

    def __getitem__(self, formula: Formula) -> np.ndarray:
        for part in parts_of([formula], self._found):
            if part.kind == "size":
                found = self.points[:, int(part.number)]
            elif part.kind == "constant":
                found = np.full(len(self.points), part.number)
            else:
                operands = [self._found[each] for each in part.operands]
                if not part.is_whole:
                    operands = [each.astype(np.float64) for each in operands]
                with np.errstate(all="ignore"):
                    found = OPERATIONS[part.kind](*operands)
            self._found[part] = found
        return self._found[formula]

    def column(self, formula: Formula) -> tuple[Any, ...]:
        return tuple(self[formula].tolist())

    def meet(self, conditions: Iterable[Formula]) -> np.ndarray:
        """Say for each point whether all of the conditions hold there."""
        return np.all([np.ones(len(self.points), bool), *map(self.__getitem__, conditions)], 0)


def parts_of(formulas: Iterable[Formula], but: Any = ()) -> list[Formula]:
    """Return the formulas and all that they are made of, operands first, without those in `but`."""
    found: dict[Formula, None] = {}
    waiting = list(formulas)[::-1]
    while waiting:
        if (last := waiting.pop()) in found or last in but:
            continue
        if needed := [each for each in last.operands if each not in found and each not in but]:
            waiting += [last, *needed]
        else:
            found[last] = None
    return list(found)
