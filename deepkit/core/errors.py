"""Helpers for messages that name the user's line and the nearest right spelling."""

from __future__ import annotations

import functools
import inspect
import os
import warnings
from collections.abc import Iterable
from traceback import walk_tb
from types import CodeType, FrameType, TracebackType
from typing import Any, NoReturn, TypeVar, cast

from deepkit.core.aliases import Function

_Function = TypeVar("_Function", bound=Function)

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep

# What an unknown keyword most likely means, by its name or by the name of the method.
_MISPLACED = {
    **dict.fromkeys(
        ["workers", "use_multiprocessing", "max_queue_size"],
        "Give it to the `PyDataset`, or leave it out.",
    ),
    **dict.fromkeys(
        ["learning_rate", "lr"], "Give it to the optimizer: `optimizers.Adam(learning_rate=...)`."
    ),
    "add": "If it is meant for the layer, a parenthesis closes too early.",
}


class WrongKindError(TypeError, ValueError):
    """An argument is the wrong kind of thing. Keras raises now one of these, now the other."""


class TracedValueError(TypeError):
    """Python asked for the numbers in a tensor that only stands for numbers."""


class WrongGuess(Exception):
    """A program stopped before any write: guess number `args[0]` should have been `args[1]`."""


def _is_in_package(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def _is_users(frame: FrameType) -> bool:
    library = frame.f_globals.get("__name__", "").partition(".")[0]
    return not _is_in_package(frame.f_code) and library not in ("contextlib", "functools", "numpy")


def _user_frame() -> tuple[FrameType, int]:
    """Return the nearest caller outside deepkit, and how many frames up it is."""
    frame, depth = inspect.currentframe(), 0
    assert frame is not None
    while frame.f_back and not _is_users(frame):
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def user_line() -> str:
    """Say where the user's code now stands, as in "train.py, line 12"."""
    frame, _ = _user_frame()
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


def warn(message: str) -> None:
    """Warn, pointing at the user's line rather than at deepkit's."""
    warnings.warn(message, stacklevel=_user_frame()[1])


def short_traceback(function: _Function) -> _Function:
    """Leave deepkit's own frames out of the errors that it explains.

    `DEEPKIT_TRACEBACK=full` keeps them, for those who want to read on into the source.
    """

    @functools.wraps(function)
    def shortened(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if isinstance(error, TypeError) and not getattr(error.__traceback__, "tb_next", None):
                _explain_keywords(error, function, kwargs)  # the call itself failed
            if os.environ.get("DEEPKIT_TRACEBACK") != "full" and not _is_our_fault(error):
                error.__traceback__ = _users_frames(error.__traceback__)
            raise

    return cast(_Function, shortened)


def _explain_keywords(error: TypeError, function: Function, given: Iterable[str]) -> None:
    parameters = inspect.signature(function).parameters
    if any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        return
    if name := next((name for name in given if name not in parameters), None):
        hint = _MISPLACED.get(name) or _MISPLACED.get(function.__name__)
        hint = hint or suggestion(name, parameters.keys() - {"self"})
        error.args = (f"`{function.__name__}` has no argument `{name}`. {hint}",)


def _is_our_fault(error: Exception) -> bool:
    """Say whether deepkit's own code raised a kind of error that it never raises on purpose."""
    if isinstance(error, (ValueError, TypeError, IndexError, RuntimeError)):
        return False
    *_, (frame, _) = walk_tb(error.__traceback__)
    return _is_in_package(frame.f_code)


def _users_frames(traceback: TracebackType | None) -> TracebackType | None:
    entries = []
    while traceback:
        entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        if _is_users(entry.tb_frame):
            traceback = TracebackType(traceback, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return traceback


def say_where(error: Exception, place: str) -> None:
    """Put `place` at the front of an error's message, unless a place further in is there."""
    if getattr(error, "_has_place", False):
        return
    error._has_place = True  # type: ignore[attr-defined]
    if len(error.args) == 1 and str(error) == error.args[0]:
        error.args = (f"{place}: {error}",)
    else:
        error.add_note(f"{place}.")


def suggestion(name: object, known: Iterable[str]) -> str:
    """Return a sentence with the known name nearest to `name`, or with all if none is near."""
    import difflib

    spellings: dict[str, str] = {}
    for option in known:
        spellings.setdefault(option.lower(), option)
    typed = str(name).lower()
    close = difflib.get_close_matches(typed, spellings)
    # Swapped letters are the likeliest slip, though difflib counts them as two.
    for nearest in sorted(close, key=lambda option: sorted(option) != sorted(typed)):
        return f"Did you mean {spellings[nearest]!r}?"
    return f"Choose from: {', '.join(sorted(spellings.values()))}."


def one_of(argument: str, value: object, options: Iterable[Any]) -> Any:
    """Return `value` if it is among `options`; otherwise explain."""
    options = tuple(options)
    if value not in options:
        raise ValueError(
            f"`{argument}` must be one of {', '.join(map(repr, options))}, but got {value!r}. "
            + suggestion(value, map(str, options))
        )
    return value


def reject_unknown(owner: object, leftovers: Iterable[str]) -> None:
    """Raise for the first keyword argument that no constructor of `owner` took."""
    for name in leftovers:
        known = [
            parameter.name
            for cls in type(owner).__mro__[:-1]
            for parameter in inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            and parameter.name != "self"
        ]
        raise WrongKindError(
            f"{type(owner).__name__} has no argument `{name}`. {suggestion(name, known)}"
        )


def refuse_unbuilt(feature: str, **arguments: object) -> None:
    """Raise if any of these Keras arguments, which belong to a missing `feature`, is set."""
    for name, value in arguments.items():
        if value is not None and value is not False:
            raise NotImplementedError(
                f"deepkit has no {feature} yet, so `{name}={value!r}` can't work. Leave it out."
            )


class Absent:
    """Stands where Keras 2 or TensorFlow has a method, and says what to use. `hasattr` is false."""

    def __init__(self, advice: str) -> None:
        self.advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no `{self.name}` in deepkit. {self.advice}")
