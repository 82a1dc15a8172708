"""deepkit's own objects, whose attributes a compiled step bakes in, and so has to watch."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np


class _Edits:
    count = 0  # while this stands still, no watched object needs looking at


edits = _Edits()


class Watched:
    """Counts each assignment to an attribute in `edits`.

    A subclass lists as `unwatched` the attributes and methods that no step depends on. It is
    `sealed` if users never get hold of its lists and dicts.
    """

    __unwatched__: ClassVar[frozenset[str]] = frozenset()
    __sealed__: ClassVar[bool] = False

    def __init_subclass__(cls, unwatched: str = "", sealed: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.__unwatched__ |= frozenset(unwatched.split())
        cls.__sealed__ |= sealed

    def __setattr__(self, name: str, value: object) -> None:
        is_new = self.__dict__.get(name, self) is not value
        object.__setattr__(self, name, value)
        if is_new and name not in self.__unwatched__:
            edits.count += 1

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        edits.count += 1


class _Defaults(Watched):
    """What `dtype=None`, `data_format=None` and their kin mean. `deepkit.config` sets them."""

    def __init__(self) -> None:
        self.dtype: np.dtype[Any] = np.dtype("float32")
        self.policy: str | None = None  # of new layers, if that isn't simply `dtype`
        self.epsilon = 1e-7  # Keras' guard against dividing by zero and taking the logarithm of it
        self.max_epochs: int | None = None
        self.max_steps_per_epoch: int | None = None
        self.remat_scopes: tuple[Any, ...] = ()  # the open ones; new layers remember the last
        self.data_format = "channels_last"
        self.counts_may_be_floats = False  # as in Keras 2, where `Dense(10.0)` worked


defaults = _Defaults()
