"""Which epochs `fit` goes through, and after which it validates."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import NamedTuple

from deepkit.configs.arguments import integer, number
from deepkit.core.errors import warn
from deepkit.core.watched import defaults
from deepkit.data.batches import Batches


class Schedule(NamedTuple):
    """From the epoch `first` up to `end`, which may lie within one. `validated` counts from 1."""

    first: int
    end: float
    validated: Container[int]

    @classmethod
    def checked(
        cls, first: int, end: float, every: int | Container[int], data: Batches
    ) -> Schedule:
        if math.isinf(end := number("epochs", end)):
            raise ValueError(
                "`epochs` must be finite. Give many, and a callback that stops training."
            )
        if end > (most := defaults.max_epochs or end):
            warn(f"Training ends after {most} epochs, since `config.set_max_epochs` says so.")
            end = most
        if end % 1 and data.steps is None:
            raise ValueError(
                f"`epochs={end}` ends within an epoch, but the data don't say how long one is. "
                "Give `steps_per_epoch`, or a whole number of epochs."
            )
        if not isinstance(every, Container):
            every = range(0, math.ceil(end) + 1, integer("validation_freq", every))
        return cls(integer("initial_epoch", first, 0), end, every)
