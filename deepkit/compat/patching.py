"""Changing deepkit's own functions, for a process in which it stands in for TensorFlow."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from deepkit.core.aliases import Function


def around(owner: Any, name: str) -> Callable[[Function], None]:
    """Decorate `wrapper(original, *args, **kwargs)`, to have it called in place of `owner.name`."""

    def decorate(wrapper: Function) -> None:
        original = getattr(owner, name)
        setattr(owner, name, new := wrapped(original, wrapper))
        for title, module in [*sys.modules.items()]:  # those that have imported it
            if title.partition(".")[0] == "deepkit" and vars(module).get(name) is original:
                setattr(module, name, new)

    return decorate


def wrapped(original: Function, wrapper: Function) -> Function:
    """The signature that shows is the original's, with the wrapper's own keywords."""

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    signature = inspect.signature(original)
    extra = [
        each
        for each in inspect.signature(wrapper).parameters.values()
        if each.kind == each.KEYWORD_ONLY and each.name not in signature.parameters
    ]
    parameters = sorted([*signature.parameters.values(), *extra], key=lambda each: each.kind)
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return call
