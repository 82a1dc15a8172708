"""Comparing an answer's numbers with the right ones, and with those that known mistakes give."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np


class Mistake(Exception):
    """An answer is wrong. The message is the hint."""


def require(holds: Any, hint: str) -> None:
    if not holds:
        raise Mistake(hint)


def close(a: Any, b: Any) -> bool:
    """Say whether two arrays have one shape, and are equal but for float32's rounding."""
    a, b = np.asarray(a, float), np.asarray(b, float)
    if a.shape != b.shape or not np.isfinite(b).all():
        return False
    return np.allclose(a, b, rtol=2e-4, atol=2e-5 * np.abs(b).max(initial=0) + 1e-9)


def numbers(given: Any, what: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Return an answer's result as an array of floats, which must have `shape` if that is given."""
    try:
        found = np.asarray(given, float)
    except (TypeError, ValueError):
        raise Mistake(
            f"{what} should be a number or one array, but is a {type(given).__name__}."
        ) from None
    if shape is not None and found.shape != shape:
        wanted = f"have shape {shape}" if shape else "be a single number"
        turned = " It looks transposed." * (found.shape == shape[::-1])
        raise Mistake(f"{what} should {wanted}, but has shape {found.shape}.{turned}")
    return found


def parts(given: Any, *names: str) -> list[Any]:
    """Return the several results of an answer."""
    is_sequence = isinstance(given, (tuple, list)) or np.shape(given) == (len(names),)
    require(
        is_sequence and len(given) == len(names),
        f"Return {len(names)} things, in this order: `return {', '.join(names)}`.",
    )
    return list(given)


def expect(
    given: Any, right: Any, what: str = "The result", mistakes: Mapping[str, Any] | None = None
) -> None:
    """Raise a `Mistake` unless `given` is `right`. `mistakes` has each hint's wrong result."""
    found, right = numbers(given, what), np.asarray(right, float)
    if close(found, right):
        return
    for hint, result in (mistakes or {}).items():
        require(not close(found, result), hint)
    numbers(found, what, right.shape)
    require(
        np.isfinite(found).all(),
        f"{what} holds NaN or infinity. Look for a division by zero, the logarithm of zero or of "
        "a negative number, or the exponential of a large one.",
    )
    require(not close(-found, right), f"{what} has the right size, but the wrong sign.")
    if len(np.unique(right)) > 2:  # fewer numbers always fit a factor or an offset
        factor, offset = np.sum(found * right) / np.sum(right**2), np.mean(found - right)
        require(found.any(), f"{what} is all zeros.")
        require(
            not close(found, factor * right),
            f"{what} is {factor:.3g} times what it should be. Look for a factor, or a sum in the "
            "place of a mean.",
        )
        require(not close(found - offset, right), f"{what} is off by {offset:.3g} everywhere.")
        require(
            not close(np.sort(found, axis=None), np.sort(right, axis=None)),
            f"{what} has the right numbers in the wrong places. Check the order of the axes.",
        )
    worst = np.unravel_index(np.abs(found - right).argmax(), right.shape)
    place = f" at {[*map(int, worst)]}" if worst else ""
    raise Mistake(
        f"{what} is {found[worst]:.5g}{place} in a trial where it should be {right[worst]:.5g}. "
        "Try your function on a tiny example that you can work out on paper."
    )
