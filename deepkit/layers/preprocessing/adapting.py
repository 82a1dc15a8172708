"""Whatever is passed to `adapt`, as NumPy batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Nest
from deepkit.core.devices import is_device_array, to_host
from deepkit.core.tensor import TensorLike
from deepkit.ops.ragged import RaggedTensor


def is_one_array(data: Nest) -> bool:
    """Say whether `data` holds all samples at once, rather than yielding batches."""
    if isinstance(data, (list, tuple)) and data:
        first = data[0][0] if isinstance(data[0], tuple) and data[0] else data[0]
        return not getattr(first, "shape", ())
    return hasattr(data, "shape") or isinstance(data, (list, tuple, range, str, bytes, set))


def batches_of(data: Nest, steps: int | None = None, rows: int | None = None) -> Iterator[Any]:
    """Yield the first `steps` batches of inputs, without targets. An array is cut into `rows`."""
    batches: Iterable[Any]
    if is_one_array(data):
        array = np.atleast_1d(_as_array(data))
        size = rows or max(len(array), 1)
        batches = (array[start : start + size] for start in range(0, len(array), size))
    elif isinstance(data, Iterable) and not isinstance(data, dict):
        batches = (_as_array(batch[0] if _has_targets(batch) else batch) for batch in data)
    else:
        raise TypeError(
            f"`adapt` takes an array, a list or batches of one input, but got a "
            f"{type(data).__name__}. Adapt one layer to each column."
        )
    is_empty = True
    for batch in itertools.islice(batches, None if steps is None else integer("steps", steps)):
        is_empty = False
        yield batch
    if is_empty:
        raise ValueError("`adapt` got no data. A generator can be gone through only once.")


def _has_targets(batch: Nest) -> bool:
    """A tuple is `(x, y)`, and so is a list of arrays, as PyTorch's loaders yield them."""
    return isinstance(batch, tuple) or (isinstance(batch, list) and not is_one_array(batch))


def _as_array(data: TensorLike) -> np.ndarray:
    if isinstance(data, dict):
        raise TypeError(
            f"`adapt` takes one input, but the batches hold {list(data)}. Pick one, as in "
            "`dataset.map(lambda x, y: x[name])`."
        )
    if isinstance(data, RaggedTensor):
        rows = data.merge_dims(1, data.ragged_rank)
        return np.fromiter(map(np.asarray, rows), object, len(rows))
    if is_device_array(data):
        return to_host(data)
    if isinstance(data, (list, tuple, set, str, bytes)):  # as objects, since text isn't of one size
        return np.array(list(data) if isinstance(data, set) else data, object)
    return np.asarray(data)


def as_numbers(batch: np.ndarray, dtype: str) -> np.ndarray:
    """Return a batch as finite floats, or explain."""
    try:
        numbers = batch.astype(dtype)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`adapt` needs numbers here, all samples of one shape ({error}). Text columns go "
            "through StringLookup."
        ) from None
    if not (finite := np.isfinite(numbers)).all():
        column = f" in column {np.nonzero(~finite)[1][0]}" if numbers.ndim == 2 else ""
        raise ValueError(
            f"The data for `adapt` hold {numbers[~finite][0]}{column}, which would spoil every "
            "output. Drop those samples, or fill the gaps."
        )
    return numbers
