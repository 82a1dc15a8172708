"""Mistakes in the data that a step would meet only later, or never: found before training."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import losses
from deepkit.core import nest
from deepkit.core.aliases import Array, Nest
from deepkit.core.devices import beside, is_device_array, to_host
from deepkit.core.dtypes import is_float, is_number
from deepkit.core.errors import say_where, warn
from deepkit.core.tensor import wrap
from deepkit.losses.loss import Loss
from deepkit.ops.neural.crossentropy import checked_labels, sparse_labels
from deepkit.training.objectives import Output

_BLOCK = 2**20  # elements looked at together, so that memory stays flat


def _blocks(array: Array) -> Any:
    rows = max(_BLOCK * len(array) // max(array.size, 1), 1)
    return ((start, array[start : start + rows]) for start in range(0, len(array), rows))


def _first_nan(data: Nest) -> int | None:
    """Return the number of the first sample that holds a NaN."""
    for array in nest.leaves(data):
        for start, block in _blocks(array) if array is not None and is_float(array.dtype) else ():
            with beside(block):
                if block.size and np.isnan(block.min()):
                    return start + int(np.isnan(block).reshape(len(block), -1).any(axis=1).argmax())
    return None


def check_for_nan(x: Nest, y: Nest, sample_weight: Nest, where: str) -> None:
    """Refuse NaN in inputs and weights. In targets, a loss of the user's may mean to skip it."""
    for name, data in (("x", x), ("sample_weight", sample_weight)):
        if (sample := _first_nan(data)) is not None:
            raise ValueError(
                f"`{name}`{where} must hold numbers, but holds NaN, first in sample {sample}. One "
                "step on it would turn every weight into NaN. Drop those samples, or fill the "
                "gaps, as `np.nan_to_num` does."
            )
    if (sample := _first_nan(y)) is not None:
        warn(
            f"`y`{where} holds NaN, first in sample {sample}. Unless the loss skips such targets, "
            "the loss and the weights will become NaN."
        )


def takes_labels(loss: Loss) -> bool:
    """Say whether `check_labels` knows what this loss accepts."""
    known = (losses.sparse_categorical_crossentropy, losses.binary_crossentropy)
    return getattr(loss, "fn", None) in known


def check_labels(loss: Loss, output: Output, where: str) -> None:
    """Refuse labels that name no class. `output.y_pred` only has to have the right shape."""
    labels = to_host(output.y_true) if is_device_array(output.y_true) else output.y_true
    if not takes_labels(loss) or not isinstance(labels, np.ndarray):
        return
    try:
        if not is_number(labels.dtype):
            raise ValueError(
                f"Labels must be numbers, but got text such as {labels.flat[0]!r}. Number the "
                "classes, as `names, y = np.unique(y, return_inverse=True)` does."
            )
        if vars(loss)["fn"] is losses.binary_crossentropy:
            _check_binary(labels)
        else:
            _check_sparse(labels, output.y_pred.shape, loss)
    except ValueError as error:
        say_where(error, f"In `y`{where}, for the loss {loss.name!r} on the output {output.name!r}")
        raise


def _check_binary(labels: np.ndarray) -> None:
    low, high = labels.min(), labels.max()
    # Soft targets a little out of range are a known trick; whole numbers out of range are not.
    if (low < 0 or high > 1) and all((block % 1 == 0).all() for _, block in _blocks(labels)):
        raise ValueError(
            f"Labels must be 0 or 1, but go from {low:g} to {high:g}. Renumber two classes, scale "
            "pixels to [0, 1], or use 'sparse_categorical_crossentropy' for more classes."
        )


def _check_sparse(labels: np.ndarray, shape: tuple[Any, ...], loss: Loss) -> None:
    axis, ignored = getattr(loss, "axis", -1), getattr(loss, "ignore_class", None)
    if None not in shape[1:]:
        predictions = np.broadcast_to(np.float32(0), (len(labels), *shape[1:]))
        sparse_labels(wrap(np.broadcast_to(np.int32(0), labels.shape)), wrap(predictions), axis)
    for _, block in _blocks(labels) if shape[axis] is not None else ():
        values = np.unique(block).astype("float64")
        values = values[(values != ignored) & ~np.isnan(values)]
        checked_labels(wrap(values), shape[axis])
        if (values % 1).any():
            raise ValueError(
                f"Labels must be whole numbers, but {values[values % 1 > 0][0]:g} occurs. To "
                "predict a quantity, use the loss 'mse'."
            )
