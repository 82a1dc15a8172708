"""Preparing labels."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import ops
from deepkit.core.dtypes import STRING, is_float
from deepkit.core.tensor import Readable, Tensor, TensorLike
from deepkit.ops.arrays.indexing import check_range


def to_categorical(x: TensorLike, num_classes: int | None = None) -> Any:
    """Turn integer labels `(...)` or `(..., 1)` into one-hot rows `(..., num_classes)`.

    A tensor gives a tensor, also inside a layer or a loss. All else gives a float64 array.

    >>> deepkit.utils.to_categorical([0, 2]).tolist()
    [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
    """
    is_tensor = isinstance(x, Readable) and x.dtype != STRING
    labels: Any = ops.stop_gradient(x) if is_tensor else np.asarray(x)
    labels = labels[..., 0] if labels.ndim > 1 and labels.shape[-1] == 1 else labels
    if is_tensor:
        return _rows_of(labels, int(ops.max(labels)) + 1 if num_classes is None else num_classes)
    try:
        indices = labels.astype("float64")
    except ValueError:
        raise ValueError(
            "`to_categorical` takes integer labels, but got text. Number the classes first, as "
            "`names, y = np.unique(y, return_inverse=True)` does."
        ) from None
    classes = int(np.nanmax(indices, initial=-1)) + 1 if num_classes is None else num_classes
    wrong = ~((indices >= 0) & (indices < classes) & (indices == np.floor(indices)))
    if wrong.any():
        raise ValueError(_rule(classes, f"these occur: {np.unique(labels[wrong])[:5].tolist()}"))
    return (indices[..., None] == np.arange(classes)).astype("float64")


def _rule(classes: int, breach: str) -> str:
    wanted = f"whole numbers from 0 to {classes - 1}"
    return f"With {classes} classes, labels must be {wanted}, but {breach}."


def _rows_of(labels: Tensor, classes: int) -> Tensor:
    """The same in ops, whose checks also run in a compiled step."""
    labels = check_range(labels, low=0, high=classes, message=_rule(classes, "these occur: {}"))
    if is_float(labels.dtype):
        gaps = ops.ceil(labels) - ops.floor(labels)
        labels += check_range(gaps, low=0, high=1, message=_rule(classes, "some have a fraction"))
    return ops.one_hot(labels.astype("int32"), classes)
