"""What a layer's call sets for all code below it: the learning phase, a dtype, and a name."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

# None until something sets it, so that a layer's own default for `training` can apply.
_training: ContextVar[bool | None] = ContextVar("training", default=None)
stated_phase = _training.get
_autocast: ContextVar[np.dtype | None] = ContextVar("autocast", default=None)
autocast_dtype = _autocast.get
# The layers that are being called or built, outermost first. Their names make a variable's path.
owners: ContextVar[tuple[Any, ...]] = ContextVar("owners", default=())


def is_training() -> bool:
    """Say whether the learning phase is on.

    >>> deepkit.is_training()
    False
    """
    return bool(_training.get())


def set_learning_phase(value: bool | int) -> None:
    """Set the learning phase until further notice. `fit` and `predict` still set their own."""
    _training.set(bool(value))


@contextlib.contextmanager
def learning_phase(training: bool) -> Iterator[None]:
    """Set the learning phase for a block. `training=` on a layer's call overrides it.

    >>> with deepkit.learning_phase(True):
    ...     deepkit.is_training()
    True
    """
    token = _training.set(bool(training))
    try:
        yield
    finally:
        _training.reset(token)


@contextlib.contextmanager
def autocast(dtype: np.dtype | None) -> Iterator[None]:
    """Have variables of floats give their values in `dtype`. With None, they give their own."""
    token = _autocast.set(dtype)
    try:
        yield
    finally:
        _autocast.reset(token)


@contextlib.contextmanager
def owned_by(layer: Any) -> Iterator[None]:
    """Give the variables that a block makes this layer's name in their paths."""
    outer = owners.get()
    token = owners.set(outer if outer and outer[-1] is layer else (*outer, layer))
    try:
        yield
    finally:
        owners.reset(token)
