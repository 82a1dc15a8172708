"""A data set as arrays, as a table, and as a picture."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from deepkit.compat.tfds.builders import DatasetInfo
from deepkit.compat.tfds.features import ClassLabel, Image
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Readable
from deepkit.data.dataset import Dataset


class _Arrays:
    """Unlike `as_numpy_iterator`, this can be gone through again."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __iter__(self) -> Iterator[Nest]:
        return self._dataset.as_numpy_iterator()

    def __len__(self) -> int:
        return len(self._dataset)


def as_numpy(dataset: Nest) -> Nest:
    """Turn tensors into arrays, and data sets into iterables of them."""

    def converted(part: Any) -> Any:
        if not isinstance(part, (Dataset, Readable)):
            raise TypeError(f"`as_numpy` takes data sets and tensors, not a {type(part).__name__}.")
        return _Arrays(part) if isinstance(part, Dataset) else part.numpy()

    return nest.map_leaves(converted, dataset)


def _records(ds: Any, info: DatasetInfo | None) -> Iterator[dict[str, Any]]:
    if not isinstance(ds, (Dataset, _Arrays)):
        raise TypeError(f'Pass one data set, as `split="train"` gives, not a {type(ds).__name__}.')
    for element in _Arrays(ds) if isinstance(ds, Dataset) else ds:
        if isinstance(element, dict):
            yield element
            continue
        parts = element if isinstance(element, tuple) else (element,)
        names = getattr(info, "supervised_keys", None) or ()
        names = names if len(names) == len(parts) else map(str, range(len(parts)))
        yield dict(zip(names, parts, strict=True))


def as_dataframe(ds: Dataset, ds_info: DatasetInfo | None = None) -> Any:
    """Return a pandas table with a column for each field."""
    import pandas

    return pandas.DataFrame(list(_records(ds, ds_info)))


def show_examples(
    ds: Any,
    ds_info: Any,
    is_batched: bool = False,
    *,
    rows: int = 3,
    cols: int = 3,
    plot_scale: float = 3.0,
    image_key: str | None = None,
    label_key: str | None = None,
) -> Any:
    """Draw the first images with their labels, and return the figure."""
    from matplotlib import pyplot

    if isinstance(ds, DatasetInfo):  # the order until 2020
        ds, ds_info = ds_info, ds
    image_key = image_key or _field(ds_info, Image, "image")
    label_key = label_key or _field(ds_info, ClassLabel, "label")
    if image_key is None:
        raise ValueError(f"{ds_info.name} has no images. `tfds.as_dataframe` shows any data set.")
    records = [
        *itertools.islice(_records(ds.unbatch() if is_batched else ds, ds_info), rows * cols)
    ]
    if any(np.ndim(record[image_key]) > 3 for record in records):
        raise ValueError("These are batches of images. Pass `is_batched=True`.")
    figure = pyplot.figure(figsize=(plot_scale * cols, plot_scale * rows))
    for place, record in enumerate(records, 1):
        axes = figure.add_subplot(rows, cols, place, xticks=[], yticks=[])
        axes.imshow(record[image_key], cmap="gray")
        if label_key in record:
            label = record[label_key]
            axes.set_xlabel(f"{ds_info.features[label_key].int2str(label)} ({label})")
    pyplot.show()
    return figure


def _field(info: DatasetInfo, kind: type, usual: str) -> Any:
    found = [name for name, feature in info.features.items() if isinstance(feature, kind)]
    return usual if usual in found else next(iter(found), None)
