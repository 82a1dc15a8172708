"""Losses for classes: minus the logarithm of the probability given to the right answer.

Predictions are probabilities, or raw scores with `from_logits=True`. `label_smoothing` moves that
share of each target evenly onto all classes.
"""

from __future__ import annotations

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import warn
from deepkit.core.tensor import Tensor, TensorLike, masked
from deepkit.losses.loss import REGISTRY, FunctionLoss
from deepkit.losses.targets import aligned, as_predictions
from deepkit.ops.conversion import as_tensor
from deepkit.ops.neural.crossentropy import log_probabilities, sparse_labels


def smoothed(y_true: Tensor, label_smoothing: float, classes: int) -> Tensor:
    """Move that share of each target evenly onto all classes."""
    share = number("label_smoothing", label_smoothing, 0, 1)
    return y_true * (1 - share) + share / classes if share else y_true


def warn_of_one_class(name: str, y_pred: Tensor, axis: int) -> None:
    if y_pred.shape[axis] == 1:
        warn(
            f"{name} got predictions for one class only, so it is always 0. Use "
            f"{name.replace('categorical', 'binary')!r} after a sigmoid, or give the last layer a "
            "unit for each class."
        )


def counted_labels(
    y_true: TensorLike, y_pred: Tensor, axis: int, ignore_class: int | None
) -> tuple[Tensor, Tensor | None]:
    """Return integer labels with 0 in place of `ignore_class`, and a mask of the others."""
    labels = sparse_labels(y_true, y_pred, axis)
    if ignore_class is None:
        return labels, None
    counts = labels.astype("int64") != ignore_class
    return ops.where(counts, labels, 0), counts


@REGISTRY.register("bce", "BCE")
def binary_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """Return `-mean(y * log(p) + (1 - y) * log(1 - p))` along `axis`, for targets from 0 to 1.

    >>> deepkit.losses.binary_crossentropy([[1.0]], [[0.5]])
    Tensor([0.693147])
    """
    y_true, y_pred = aligned(y_true, y_pred)
    each = ops.binary_crossentropy(smoothed(y_true, label_smoothing, 2), y_pred, from_logits)
    return ops.mean(each, axis) if each.ndim else each


@REGISTRY.register()
def categorical_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """Return `-sum(y * log(p))` along `axis`, for one-hot targets of the predictions' shape.

    >>> deepkit.losses.categorical_crossentropy([[0.0, 1.0]], [[0.5, 0.5]])
    Tensor([0.693147])
    """
    y_pred = as_predictions(y_pred)
    warn_of_one_class("categorical_crossentropy", y_pred, axis)
    y_true = smoothed(as_tensor(y_true, y_pred.dtype), label_smoothing, y_pred.shape[axis])
    return ops.categorical_crossentropy(y_true, y_pred, from_logits, axis)


@REGISTRY.register()
def sparse_categorical_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Return `-log(p[y])`, for integer labels `(...)` and predictions `(..., classes)`.

    Samples labelled `ignore_class` don't count.

    >>> deepkit.losses.sparse_categorical_crossentropy([1], [[0.5, 0.5]])
    Tensor([0.693147])
    """
    y_pred = as_predictions(y_pred)
    labels, counts = counted_labels(y_true, y_pred, axis, ignore_class)
    values = ops.sparse_categorical_crossentropy(labels, y_pred, from_logits, axis)
    if share := number("label_smoothing", label_smoothing, 0, 1):
        against_all = -ops.mean(log_probabilities(y_pred, from_logits, axis), axis)
        values = (1 - share) * values + share * against_all
    return values if counts is None else masked(ops.where(counts, values, 0), counts)


class BinaryCrossentropy(FunctionLoss):
    """`binary_crossentropy`, reduced over the batch.

    >>> deepkit.losses.BinaryCrossentropy(from_logits=True)([1.0], [0.0])
    Tensor(0.693147)
    """

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "binary_crossentropy",
        dtype: DTypeLike = None,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing, "axis": axis}
        super().__init__(binary_crossentropy, reduction, name, dtype, **options)


class CategoricalCrossentropy(FunctionLoss):
    """`categorical_crossentropy`, reduced over the batch.

    >>> deepkit.losses.CategoricalCrossentropy()([[0.0, 1.0]], [[0.5, 0.5]])
    Tensor(0.693147)
    """

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "categorical_crossentropy",
        dtype: DTypeLike = None,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing, "axis": axis}
        super().__init__(categorical_crossentropy, reduction, name, dtype, **options)


class SparseCategoricalCrossentropy(FunctionLoss):
    """`sparse_categorical_crossentropy`, reduced over the batch.

    >>> deepkit.losses.SparseCategoricalCrossentropy()([1], [[0.5, 0.5]])
    Tensor(0.693147)
    """

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        reduction: str | None = "sum_over_batch_size",
        axis: int = -1,
        label_smoothing: float = 0.0,
        name: str = "sparse_categorical_crossentropy",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(
            sparse_categorical_crossentropy,
            reduction,
            name,
            dtype,
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
            label_smoothing=label_smoothing,
        )
