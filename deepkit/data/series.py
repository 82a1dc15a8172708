"""Windows over a time series."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Nest
from deepkit.data.dataset import Dataset, check_format, indexed
from deepkit.data.elements import as_element, count_rows, rows


def timeseries_dataset_from_array(
    data: Nest,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
    format: str = "tf",
) -> Dataset:
    """Return batches of windows `(batch, sequence_length, ...)` over the rows of `data`.

    A window takes every `sampling_rate`-th row, and the next begins `sequence_stride` rows later.
    The window that begins at row `i` is paired with `targets[i]`, unless `targets` is None. Only
    the rows from `start_index` up to `end_index` are used.

    >>> series = np.arange(6)
    >>> (x, y), = deepkit.utils.timeseries_dataset_from_array(series, series[3:], 3)
    >>> x.tolist(), y.tolist()
    ([[0, 1, 2], [1, 2, 3], [2, 3, 4]], [3, 4, 5])
    """
    check_format(format)
    data, targets = as_element(data), as_element(targets)
    length = count_rows(data)
    start = 0 if start_index is None else integer("start_index", start_index, 0)
    end = length if end_index is None else integer("end_index", end_index, start + 1)
    if end > length:
        raise ValueError(f"`end_index` is {end}, but `data` has only {length} rows.")
    offsets = np.arange(integer("sequence_length", sequence_length))
    offsets *= integer("sampling_rate", sampling_rate)
    stop = min(end - offsets[-1], end if targets is None else count_rows(targets))
    starts = np.arange(start, stop, integer("sequence_stride", sequence_stride))
    if not len(starts):
        raise ValueError(
            f"There is no window: one spans {offsets[-1] + 1} rows, and `data` has rows {start} to "
            f"{end - 1}" + ("." if targets is None else f", `targets` {count_rows(targets)} rows.")
        )

    def fetch(positions: Any) -> Nest:
        windows = rows(data, starts[positions, ..., None] + offsets)
        return windows if targets is None else (windows, rows(targets, starts[positions]))

    dataset = indexed(len(starts), fetch)
    dataset = dataset.shuffle(len(starts), seed) if shuffle else dataset
    return dataset if batch_size is None else dataset.batch(batch_size)
