"""Whatever the user passes to `fit`, as batches `(x,)`, `(x, y)` or `(x, y, weights)`."""

from __future__ import annotations

import itertools
import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.devices import to_host
from deepkit.core.dtypes import is_number
from deepkit.core.errors import warn
from deepkit.core.world import Share

Batch = tuple[Nest, ...]
ClassWeights = Mapping[Any, float] | Sequence[float]  # by label, or in the order of the classes


class Portion(Batch):
    """The part of a batch that is this process's `share`."""

    share: Share

    def __new__(cls, parts: Iterable[Nest], share: Share | None = None) -> Self:
        portion = super().__new__(cls, parts)
        vars(portion).update(share=share)
        return portion


def unpack_x_y_sample_weight(data: Nest) -> tuple[Any, Any, Any]:
    """Return the three parts of a batch, with None for those that it lacks.

    >>> deepkit.utils.unpack_x_y_sample_weight(("x", "y"))
    ('x', 'y', None)
    """
    parts = tuple(data) if isinstance(data, (tuple, list)) else (data,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(
            f"Data must be (x,), (x, y) or (x, y, sample_weight), but got {len(parts)} parts. "
            "Several inputs go in one list or dict: ([a, b], y)."
        )
    x, y, sample_weight, *_ = *parts, None, None
    return x, y, sample_weight


def pack_x_y_sample_weight(x: Nest, y: Nest = None, sample_weight: Nest = None) -> Batch:
    """Return a batch as short as its parts allow.

    >>> deepkit.utils.pack_x_y_sample_weight("x", "y")
    ('x', 'y')
    """
    return (x, y, sample_weight) if sample_weight is not None else (x,) if y is None else (x, y)


def weights_by_class(y: Nest, class_weight: ClassWeights) -> np.ndarray:
    """Return each sample's weight. A class that isn't listed weighs 1."""
    if y is None or len(nest.leaves(y)) != 1:
        raise ValueError("`class_weight` needs one array of labels. Use `sample_weight` instead.")
    labels = to_host(nest.leaves(y)[0])
    if not is_number(labels.dtype):
        raise ValueError(
            f"`class_weight` needs labels that are numbers, but got {labels.flat[0]!r}. Number the "
            "classes, as `names, y = np.unique(y, return_inverse=True)` does."
        )
    if labels.ndim > 1:
        labels = labels[..., 0] if labels.shape[-1] == 1 else labels.argmax(axis=-1)
    labels, weights = np.round(labels.astype("float64")), np.ones(labels.shape, "float32")
    by_label = _by_label(class_weight)
    if not hasattr(class_weight, "items") and labels.max(initial=0) >= len(by_label):
        raise ValueError(
            f"`class_weight` lists {len(by_label)} weights, but the label {labels.max():g} occurs. "
            "Give one for each class from 0 on, or a dict by label."
        )
    for label, weight in by_label.items():
        weights[labels == label] = weight
    return weights


def _by_label(class_weight: Any) -> dict[float, float]:
    """A list goes by position. Keys may be digits, as they are after a trip through JSON."""
    try:
        pairs = class_weight.items() if hasattr(class_weight, "items") else enumerate(class_weight)
        by_label = {float(label): float(weight) for label, weight in pairs}
        if all(label.is_integer() and math.isfinite(by_label[label]) for label in by_label):
            return by_label
    except (TypeError, ValueError):
        pass
    raise ValueError(
        "`class_weight` must give a number for each class, by its label in `y`, as in "
        f"`{{0: 1.0, 1: 4.0}}` or `[1.0, 4.0]`. Got {reprlib.repr(class_weight)}."
    )


class Batches:
    """Cuts passes over the data into epochs. A subclass says what one pass yields."""

    length: int | None = None  # batches in a pass, if known
    can_restart = True

    def __init__(self, steps: int | None) -> None:
        self.steps_asked = steps
        self._pass: Iterator[Batch] | None = None
        self._begun: Iterator[tuple[int, Batch]] | None = None
        self.has_begun = self.is_spent = False

    def one_pass(self) -> Iterator[Batch]:
        raise NotImplementedError

    @property
    def steps(self) -> int | None:
        """The number of batches in an epoch, if that is known."""
        return self.steps_asked or self.length

    def rewind(self) -> None:
        """Begin the next epoch with a new pass, where the data allow it."""
        if self.can_restart:
            self._pass = None

    def numbered(self, limit: int | None) -> Iterator[tuple[int, Batch]]:
        """Go through an epoch, or through its first `limit` batches, with their places in it."""
        begun, self._begun = self._begun, None
        return begun or enumerate(itertools.islice(self.epoch(), limit))

    def skip(self, count: int, limit: int | None) -> Batch:
        """Let the next epoch begin after its first `count` batches, and return the last one."""
        self._begun = self.numbered(limit)
        for _, batch in itertools.islice(self._begun, count - 1, count):
            return batch
        raise ValueError(f"The run stopped after {count} batches, but the data now have fewer.")

    def epoch(self) -> Iterator[Batch]:
        """Yield one pass or, if a number of steps was given, that many more batches."""
        count = 0
        if self.steps_asked is not None and self._pass is not None:
            for count, batch in enumerate(itertools.islice(self._pass, self.steps_asked), 1):  # noqa: B007
                yield batch
        if count != self.steps_asked and (self._pass is None or self.can_restart):
            self._pass, before = self.one_pass(), count
            wanted = None if self.steps_asked is None else self.steps_asked - count
            for count, batch in enumerate(itertools.islice(self._pass, wanted), before + 1):  # noqa: B007
                yield batch
            if self.steps_asked is None:
                self.length = count
        if count < (self.steps_asked or 1):
            self.is_spent = not (self.can_restart and count)
            warn(
                f"The data ran out after {count} batches"
                + (f" of the {self.steps_asked} asked for" if self.steps_asked else "")
                + ". Ask for fewer steps, or make the data endless. A generator can be gone "
                "through only once; arrays and data sets start again in each epoch."
            )
