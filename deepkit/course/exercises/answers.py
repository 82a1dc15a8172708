"""An exercise, and a student's function as the exercise sees it."""

from __future__ import annotations

import contextlib
import inspect
import io
import os
import textwrap
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from deepkit.core.tensor import Tensor
from deepkit.course.exercises.hints import Mistake

Random: TypeAlias = "np.random.Generator"

_DEEPKIT, _NUMPY = Path(__file__).parents[2], Path(np.__file__).parent
_LIBRARIES = (f"{_DEEPKIT}{os.sep}", f"{_NUMPY}{os.sep}")


class Blank(Exception):
    """An answer hasn't been written."""


class Answer:
    """Calls the function on copies, and turns whatever goes wrong into a `Mistake`."""

    def __init__(self, function: Callable[..., Any], is_by_hand: bool) -> None:
        self._function, self._is_by_hand = function, is_by_hand

    def __call__(self, *given: Any, errors: Mapping[type, str] | None = None) -> Any:
        """`errors` has the hints for kinds of error that point to a particular mistake."""
        copies = [each.copy() if isinstance(each, np.ndarray) else each for each in given]
        try:
            with contextlib.redirect_stdout(_Unheard()):
                result = self._function(*copies)
        except (Exception, SystemExit) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            if isinstance(error, NotImplementedError) and not last.filename.startswith(_LIBRARIES):
                raise Blank from None
            hint = (errors or {}).get(type(error), "")
            raise Mistake(
                f"{hint} Your code raised {explained(error)} {self._call(given)}".strip()
            ) from None
        for name, before, after in zip(self._names(len(given)), given, copies, strict=True):
            if isinstance(before, np.ndarray) and not np.array_equal(before, after):
                raise Mistake(
                    f"Your code changes the array `{name}`, which its caller still needs. `-=`, "
                    "`*=` and `a[...] =` write into an array, so make a new one, or a `.copy()`."
                )
        if result is None:
            raise Mistake("Your function returns nothing. Does it end with a `return` line?")
        parts = result if isinstance(result, (tuple, list)) else [result]
        if self._is_by_hand and any(isinstance(part, Tensor) for part in parts):
            raise Mistake("Your result comes from deepkit. Build this one with NumPy alone.")
        return result

    def _names(self, count: int) -> list[str]:
        names = []
        with contextlib.suppress(TypeError, ValueError):
            names = list(inspect.signature(self._function).parameters)
        return [*names, *(f"argument {n + 1}" for n in range(len(names), count))][:count]

    def _call(self, given: tuple[Any, ...]) -> str:
        told = [
            f"`{name}` {_outline(each)}"
            for name, each in zip(self._names(len(given)), given, strict=True)
            if hasattr(each, "shape") or isinstance(each, (int, float, tuple))
        ]
        return f"It was given {', '.join(told)}." if told else ""


def _outline(argument: Any) -> str:
    if isinstance(argument, float):
        return f"= {argument:.3g}"
    return f"of shape {argument.shape}" if hasattr(argument, "shape") else f"= {argument}"


class _Unheard(io.StringIO):
    """A student's `print` would show once for each of many trials."""

    def write(self, text: str) -> int:
        return len(text)


def explained(error: BaseException) -> str:
    """Name an error with its message, and quote the student's line that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f.line for f in frames if f.line and not f.filename.startswith(_LIBRARIES)]
    place = f" in the line `{lines[-1][:200]}`" if lines else ""
    words = textwrap.shorten(str(error)[:2000], 300, placeholder=" ...").rstrip(".")
    return f"{type(error).__name__}{place}{': ' * bool(words)}{words}."


class Exercise(NamedTuple):
    examine: Callable[[Answer, Random], None]  # raises a `Mistake`
    praise: str  # what has been shown, if it raises none
    is_by_hand: bool  # the result must not come from deepkit


def exercise(
    praise: str, by_hand: bool = False
) -> Callable[[Callable[[Answer, Random], None]], Exercise]:
    """Make an exercise of a function that has its name and examines an answer."""
    return lambda examine: Exercise(examine, praise, by_hand)


def sizes(rng: Random, count: int) -> list[int]:
    """Return small sizes that all differ, so that no two axes can be mixed up unseen."""
    return (rng.permutation(count + 2)[:count] + 3).tolist()
