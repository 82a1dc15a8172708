"""Batches that come ready-made: from a generator, or any other iterable of them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from deepkit.core.aliases import Nest
from deepkit.data import py_dataset
from deepkit.data.arrays import Floats, count_samples
from deepkit.data.batches import (
    Batch,
    Batches,
    ClassWeights,
    pack_x_y_sample_weight,
    unpack_x_y_sample_weight,
    weights_by_class,
)
from deepkit.data.dataset import INFINITE_CARDINALITY, Dataset
from deepkit.data.py_dataset import Place, PyDataset


def is_stream(x: Nest) -> bool:
    """Say whether `x` yields batches, rather than being an array or a nest of arrays."""
    is_data = isinstance(x, (list, tuple, dict, range, str)) or hasattr(x, "shape")
    return isinstance(x, PyDataset) or (isinstance(x, Iterable) and not is_data)


class StreamBatches(Batches):
    """The stream decides the size and the order of its batches. Only a `PyDataset` is shuffled."""

    def __init__(
        self,
        stream: Any,
        steps: int | None,
        class_weight: ClassWeights | None,
        floats: Floats,
        shuffle: bool = False,
    ) -> None:
        super().__init__(steps)
        self.stream, self.class_weight, self.floats = stream, class_weight, floats
        self.shuffle = shuffle
        self._place: Place | None = None
        self.while_reading: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext
        self.can_restart = isinstance(stream, PyDataset) or not isinstance(stream, Iterator)
        length = _length_of(stream)
        if length == math.inf and steps is None:
            raise ValueError(
                "The data are endless, so say how many batches make an epoch: `steps_per_epoch` "
                "and `validation_steps` in `fit`, `steps` in `evaluate` and `predict`."
            )
        self.length = None if length is None or length == math.inf else int(length)

    def epoch(self) -> Iterator[Batch]:
        with self.between_hooks(), self.while_reading():
            yield from super().epoch()

    @contextlib.contextmanager
    def between_hooks(self) -> Iterator[None]:
        """Tell a `PyDataset` that an epoch begins, and after the block that it has ended."""
        if isinstance(self.stream, PyDataset):
            self.stream.on_epoch_begin()
        yield
        if isinstance(self.stream, PyDataset):
            self.stream.on_epoch_end()

    def place(self) -> Place | None:
        """Return what `go_to` needs, if the next epoch goes on with a `PyDataset`'s pass."""
        return self._place if self.steps_asked else None

    def go_to(self, place: Sequence[Any] | None) -> None:
        self._pass = None if place is None else self._checked(self._batches_from(Place(*place)))

    def one_pass(self) -> Iterator[Batch]:
        stream = self.stream
        if isinstance(stream, PyDataset):
            return self._checked(self._batches_from(py_dataset.new_pass(stream, self.shuffle)))
        return self._checked(stream._elements() if isinstance(stream, Dataset) else stream)

    def _batches_from(self, place: Place) -> Iterator[Nest]:
        for given, batch in enumerate(py_dataset.batches_from(self.stream, place), place.given + 1):
            self._place = place._replace(given=given)
            yield batch

    def _checked(self, source: Iterable[Nest]) -> Iterator[Batch]:
        for batch in source:
            x, y, weights = self.floats.arrays(*unpack_x_y_sample_weight(batch))
            try:
                count_samples((x, y, weights))
            except ValueError as error:
                raise ValueError(
                    f"The {type(self.stream).__name__} gave something that isn't a batch. {error} "
                    "If it gives single samples, batch them, as `dataset.batch(32)` does."
                ) from None
            yield pack_x_y_sample_weight(x, y, with_class_weight(y, weights, self.class_weight))


def _length_of(stream: Any) -> float | None:
    """Return the number of batches: infinity if they have no end, and None if it isn't known."""
    if isinstance(stream, PyDataset):
        return math.inf if stream.num_batches is None else stream.num_batches
    if hasattr(stream, "cardinality") and int(stream.cardinality()) == INFINITE_CARDINALITY:
        return math.inf
    try:
        return len(stream)
    except (TypeError, NotImplementedError):
        return None


def with_class_weight(y: Nest, sample_weight: Nest, class_weight: ClassWeights | None) -> Nest:
    """Return the weights of the samples, from whichever of the two arguments was given."""
    if class_weight is None:
        return sample_weight
    if sample_weight is not None:
        raise ValueError(
            "Give `sample_weight` or `class_weight`, not both. Multiply them yourself."
        )
    return weights_by_class(y, class_weight)
