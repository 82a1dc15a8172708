"""How much a block may allocate and trace, so that a small file can't ask for the whole machine.

Every variable, every eager op and every traced op is charged here before it is made. Code that
sizes a NumPy array or a list by an argument calls `afford` itself.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass

_ARRAYS = 8  # of the largest size, in all
_TRACED = 2**16  # times the largest array, for a traced one: stand-in sizes make those huge
_ADVICE = "If you trust the file, load it with `safe_mode=False`."


@dataclass
class Budget:
    """What is left."""

    weights: float  # elements of variables
    largest: float  # bytes of any other array
    ops: float  # traced ones
    spent: float = 0  # bytes
    refusal: str | None = None

    def check(self, is_within: bool, complaint: str) -> None:
        if not is_within:
            self.refusal = self.refusal or f"{complaint}. {_ADVICE}"
        if self.refusal is not None:
            raise ValueError(self.refusal)


current_budget: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextlib.contextmanager
def within(budget: Budget | None) -> Iterator[None]:
    """Hold a block to a budget, or to none. A refusal counts even if the block catches it."""
    token = current_budget.set(budget)
    try:
        yield
    except Exception:
        if budget is None or budget.refusal is None:
            raise
    finally:
        current_budget.reset(token)
    if budget is not None and budget.refusal is not None:
        raise ValueError(budget.refusal)


def afford_weight(size: int, what: str) -> None:
    if (budget := current_budget.get()) is not None:
        budget.weights -= max(size, 0)
        budget.check(budget.weights >= 0, f"{what} is more than the file holds")


def afford(count: float, what: str, bytes_each: int = 8) -> None:
    """Charge for so many numbers. `bytes_each` takes in the temporary arrays beside them."""
    if (budget := current_budget.get()) is not None:
        size = abs(count) * bytes_each
        budget.spent += size
        budget.check(
            size <= budget.largest and budget.spent <= _ARRAYS * budget.largest,
            f"{what} takes more memory than a file of this size may ask for",
        )


def afford_tracing(ops: int, what: str, largest: int = 0) -> None:
    """Charge for so many traced ops, whose largest result has so many elements."""
    if (budget := current_budget.get()) is not None:
        budget.ops -= ops
        budget.check(budget.ops >= 0, f"{what} takes more ops than a file of this size may ask for")
        budget.check(largest <= _TRACED * budget.largest, f"{what} gives {largest:,} elements")
