"""The part of the user's data that the experiments run on."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.devices import to_host
from deepkit.core.dtypes import is_number
from deepkit.data.arrays import ArrayBatches
from deepkit.data.batches import ClassWeights, pack_x_y_sample_weight, unpack_x_y_sample_weight
from deepkit.data.sources import Data
from deepkit.data.streams import is_stream
from deepkit.training import feeding

if TYPE_CHECKING:
    from deepkit.models.model import Model

MOST_SAMPLES, _MOST_BYTES, _MOST_BATCHES = 4096, 2**27, 128
_MOST_COMPARED = 2**29  # bytes


class Samples(NamedTuple):
    """Nests of arrays on the host, with the samples along their first axes."""

    x: Nest
    y: Nest = None
    weights: Nest = None

    @property
    def size(self) -> int:
        return len(nest.leaves(self.x)[0])

    @property
    def batch(self) -> Nest:
        return pack_x_y_sample_weight(*self)

    @property
    def inputs(self) -> list[np.ndarray]:
        """The arrays of `x` that hold numbers."""
        return [x for x in nest.leaves(self.x) if x is not None and is_number(x.dtype) and x.size]

    def mapped(self, function: Callable[[Any], Any]) -> Samples:
        return Samples(*nest.map_leaves(lambda x: x if x is None else function(x), tuple(self)))

    def take(self, rows: Any) -> Samples:
        return self.mapped(lambda array: array[rows])

    def drawn(self, model: Model) -> Samples:
        """Return as many as the experiments need, in a random order and in the model's dtypes."""
        each = sum(x.nbytes for x in nest.leaves(tuple(self)) if x is not None) / self.size
        count = min(self.size, MOST_SAMPLES, max(int(_MOST_BYTES / max(each, 1)), 64))
        rows = np.random.default_rng(0).choice(self.size, count, replace=False)
        chosen = self.take(rows).mapped(to_host)
        return Samples(*unpack_x_y_sample_weight(feeding.one_batch(model, *chosen)))


def gathered(model: Model, data: Data, class_weight: ClassWeights | None = None) -> Samples:
    """Return arrays whole and uncopied, and of a stream its first batches of one shape."""
    if data.y is not None and data.sample_weight is None and not is_stream(data.x):
        data = data._replace(class_weight=class_weight)
    batches = feeding.batches(model, data._replace(steps=_MOST_BATCHES))
    if isinstance(batches, ArrayBatches):
        return Samples(*unpack_x_y_sample_weight(batches.parts)).mapped(to_host)
    parts: list[Samples] = []
    count = size = 0
    for batch in itertools.islice(batches.one_pass(), _MOST_BATCHES):
        part = Samples(*unpack_x_y_sample_weight(batch)).mapped(to_host)
        if not parts or _layout(part) == _layout(parts[0]):
            parts.append(part)
            count += part.size
            size += sum(x.nbytes for x in nest.leaves(tuple(part)) if x is not None)
        if count >= MOST_SAMPLES or size >= _MOST_BYTES:
            break
    if not parts:
        raise ValueError("The data gave no batch. A generator is used up by `fit`: make it anew.")
    columns = zip(*(nest.leaves(tuple(part)) for part in parts), strict=True)
    joined = [None if arrays[0] is None else np.concatenate(arrays) for arrays in columns]
    return Samples(*nest.unflatten(nest.flatten(tuple(parts[0]))[1], joined))


def _layout(part: Samples) -> list[object]:
    return [x if x is None else x.shape[1:] for x in nest.leaves(tuple(part))]


def columns_of(array: np.ndarray) -> np.ndarray:
    """Return a table's columns, a series' features or an image's channels, each as a column."""
    is_grid = array.ndim > 1 and array.shape[-1] >= (100 if array.ndim == 2 else 24)
    width = 1 if array.ndim < 2 or is_grid else array.shape[-1]  # pixels are all of one kind
    return array.reshape(-1, width).astype("float64")


def row_keys(samples: Samples) -> np.ndarray:
    """Return a number for each sample, which is the same for those with the same inputs."""
    arrays = [x for x in nest.leaves(samples.x) if x is not None]
    count = min(
        samples.size, _MOST_COMPARED * samples.size // max(sum(x.nbytes for x in arrays), 1)
    )

    def key(row: np.ndarray) -> object:
        return repr(row.tolist()) if row.dtype.kind in "OUS" else row.astype("float32").tobytes()

    return np.array([hash(tuple(key(x[n : n + 1]) for x in arrays)) for n in range(count)])
