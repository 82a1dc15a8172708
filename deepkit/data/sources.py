"""What the user passes to `fit`, `evaluate` or `predict`, as batches."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Nest
from deepkit.core.errors import one_of
from deepkit.data.arrays import ArrayBatches, Floats, as_arrays, count_samples
from deepkit.data.batches import Batches, ClassWeights, pack_x_y_sample_weight
from deepkit.data.streams import StreamBatches, is_stream, with_class_weight

_DEFAULT_BATCH_SIZE = 32


class Data(NamedTuple):
    """Arrays or a stream, and how to go through them."""

    x: Nest
    y: Nest = None
    sample_weight: Nest = None
    batch_size: int | str | None = None
    steps: int | None = None
    shuffle: bool | str = False
    class_weight: ClassWeights | None = None


def as_batches(data: Data, floats: Floats, steps_name: str = "steps") -> Batches:
    """Check the options, and return the batches, with float arrays in the dtypes `floats`."""
    x, y, sample_weight, batch_size, steps, shuffle, class_weight = data
    steps = _optional_count(steps_name, steps)
    if x is None:
        raise ValueError("There are no data: `x` is None.")
    if is_stream(x):
        if y is not None or sample_weight is not None:
            raise ValueError(
                f"`x` is a {type(x).__name__} of batches, so it must yield the targets too, as "
                "`(x, y)` or `(x, y, sample_weight)`. Leave out `y` and `sample_weight`."
            )
        if batch_size == "full" or shuffle == "sample":
            raise ValueError(
                f"`x` is a {type(x).__name__}, which makes its own batches, so "
                "`batch_size='full'` and `shuffle='sample'` can't work. Pass arrays."
            )
        return StreamBatches(x, steps, class_weight, floats, bool(shuffle))
    x, y, sample_weight = as_arrays(x), as_arrays(y), as_arrays(sample_weight)
    batch = pack_x_y_sample_weight(x, y, with_class_weight(y, sample_weight, class_weight))
    if isinstance(batch_size, str):
        one_of("batch_size", batch_size, ["full"])
        batch_size = count_samples(batch)
    size = _optional_count("batch_size", batch_size) or _DEFAULT_BATCH_SIZE
    order = one_of("shuffle", shuffle, (True, False, "batch", "sample"))
    return ArrayBatches(batch, size, steps, order, floats)


def is_one_batch(x: Nest, batch_size: object) -> bool:
    """Say whether `x` is a plain array, and `as_batches` would leave it whole."""
    size = _DEFAULT_BATCH_SIZE if batch_size is None else batch_size
    return type(x) is np.ndarray and type(size) is int and x.ndim > 0 and 0 < len(x) <= size


def _optional_count(name: str, value: Any) -> int | None:
    is_whole = isinstance(value, float) and value.is_integer()  # as `np.ceil(n / size)` gives
    return None if value is None else integer(name, int(value) if is_whole else value)
