"""How often predictions are right. The functions return 1 for each hit and 0 for each miss."""

from __future__ import annotations

import math

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.core.dtypes import DTypeLike, is_float
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.losses.targets import as_predictions, matched, paired, side_by_side
from deepkit.metrics.metric import REGISTRY, MeanMetricWrapper
from deepkit.ops.arrays.creation import positions
from deepkit.ops.conversion import as_tensor
from deepkit.ops.neural.crossentropy import sparse_labels


def _accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    are_ids = not (is_float(y_true.dtype) or is_float(y_pred.dtype))  # as floats, ids would merge
    if not are_ids and y_pred.dtype.kind in "iu":
        y_pred = y_pred.astype("float64")
    return ops.equal(*(side_by_side if are_ids else paired)(y_true, y_pred)).astype("float32")


@REGISTRY.register()
def binary_accuracy(y_true: TensorLike, y_pred: TensorLike, threshold: float = 0.5) -> Tensor:
    """Return `(y_pred > threshold) == y_true`, elementwise.

    >>> deepkit.metrics.binary_accuracy([1, 1], [0.9, 0.2])
    Tensor([1., 0.])
    """
    return _accuracy(y_true, as_tensor(y_pred) > threshold)


@REGISTRY.register()
def categorical_accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `argmax(y_pred) == argmax(y_true)`, for one-hot targets `(..., classes)`.

    >>> deepkit.metrics.categorical_accuracy([[0, 1]], [[0.2, 0.8]])
    Tensor([1.])
    """
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    if y_true.shape != y_pred.shape:
        raise ValueError(
            f"categorical_accuracy expects one-hot targets of the predictions' shape "
            f"{y_pred.shape}, but got shape {y_true.shape}. For integer labels, use 'accuracy' or "
            "'sparse_categorical_accuracy'."
        )
    return (ops.argmax(y_true, -1) == ops.argmax(y_pred, -1)).astype("float32")


@REGISTRY.register()
def sparse_categorical_accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `argmax(y_pred) == y_true`, for integer labels `(...)`.

    >>> deepkit.metrics.sparse_categorical_accuracy([1, 1], [[0.2, 0.8], [0.6, 0.4]])
    Tensor([1., 0.])
    """
    y_pred = as_tensor(y_pred)
    return (sparse_labels(y_true, y_pred, -1) == ops.argmax(y_pred, -1)).astype("float32")


@REGISTRY.register()
def top_k_categorical_accuracy(y_true: TensorLike, y_pred: TensorLike, k: int = 5) -> Tensor:
    """Return whether fewer than `k` classes score above the right one, for one-hot targets.

    >>> deepkit.metrics.top_k_categorical_accuracy([[0, 0, 1]], [[0.1, 0.6, 0.3]], k=2)
    Tensor([1.])
    """
    y_true, y_pred = matched(y_true, y_pred, "top_k_categorical_accuracy")
    return sparse_top_k_categorical_accuracy(ops.argmax(y_true, -1), y_pred, k)


@REGISTRY.register()
def sparse_top_k_categorical_accuracy(
    y_true: TensorLike, y_pred: TensorLike, k: int = 5, from_sorted_ids: bool = False
) -> Tensor:
    """Return whether fewer than `k` classes score above the right one, for integer labels.

    With `from_sorted_ids`, `y_pred` lists classes, the best first, in place of their scores.

    >>> deepkit.metrics.sparse_top_k_categorical_accuracy([0, 2], [[0.1, 0.6, 0.3]] * 2, k=2)
    Tensor([0., 1.])
    """
    y_pred, k = as_tensor(y_pred), integer("k", k)
    labels = sparse_labels(y_true, y_pred, -1)[..., None]
    if from_sorted_ids:
        return ops.max((y_pred[..., :k] == labels).astype("float32"), -1)
    y_pred = as_predictions(y_pred)
    classes = positions(y_pred.shape[-1], y_pred.ndim - 1, y_pred.ndim)
    right = ops.max(ops.where(classes == labels, y_pred, -math.inf), -1)
    rivals = ops.sum((y_pred > right[..., None]).astype("int32"), -1)
    return ((rivals < k) & (right > -math.inf)).astype("float32")  # NaN is no hit


class Accuracy(MeanMetricWrapper):
    """The share of predictions that equal their targets exactly.

    The string "accuracy" in `compile` means one of the three classes below, chosen by shapes.

    >>> deepkit.metrics.Accuracy()([1, 2], [1, 3])
    Tensor(0.5)
    """

    __best_is__ = "max"

    def __init__(self, name: str = "accuracy", dtype: DTypeLike = None) -> None:
        super().__init__(_accuracy, name, dtype)


class BinaryAccuracy(MeanMetricWrapper):
    """The mean of `binary_accuracy`.

    >>> deepkit.metrics.BinaryAccuracy()([1, 1], [0.9, 0.2])
    Tensor(0.5)
    """

    def __init__(
        self, name: str = "binary_accuracy", dtype: DTypeLike = None, threshold: float = 0.5
    ) -> None:
        super().__init__(binary_accuracy, name, dtype, threshold=threshold)


class CategoricalAccuracy(MeanMetricWrapper):
    """The mean of `categorical_accuracy`.

    >>> deepkit.metrics.CategoricalAccuracy()([[0, 1]], [[0.2, 0.8]])
    Tensor(1.)
    """

    def __init__(self, name: str = "categorical_accuracy", dtype: DTypeLike = None) -> None:
        super().__init__(categorical_accuracy, name, dtype)


class SparseCategoricalAccuracy(MeanMetricWrapper):
    """The mean of `sparse_categorical_accuracy`.

    >>> deepkit.metrics.SparseCategoricalAccuracy()([1], [[0.2, 0.8]])
    Tensor(1.)
    """

    def __init__(self, name: str = "sparse_categorical_accuracy", dtype: DTypeLike = None) -> None:
        super().__init__(sparse_categorical_accuracy, name, dtype)


class TopKCategoricalAccuracy(MeanMetricWrapper):
    """The mean of `top_k_categorical_accuracy`.

    >>> deepkit.metrics.TopKCategoricalAccuracy(2)([[0, 0, 1]], [[0.1, 0.6, 0.3]])
    Tensor(1.)
    """

    def __init__(
        self, k: int = 5, name: str = "top_k_categorical_accuracy", dtype: DTypeLike = None
    ) -> None:
        super().__init__(top_k_categorical_accuracy, name, dtype, k=integer("k", k))


class SparseTopKCategoricalAccuracy(MeanMetricWrapper):
    """The mean of `sparse_top_k_categorical_accuracy`.

    >>> deepkit.metrics.SparseTopKCategoricalAccuracy(2)([0, 2], [[0.1, 0.6, 0.3]] * 2)
    Tensor(0.5)
    """

    def __init__(
        self,
        k: int = 5,
        name: str = "sparse_top_k_categorical_accuracy",
        dtype: DTypeLike = None,
        from_sorted_ids: bool = False,
    ) -> None:
        options = {"k": integer("k", k), "from_sorted_ids": from_sorted_ids}
        super().__init__(sparse_top_k_categorical_accuracy, name, dtype, **options)


def accuracy_for(y_true: Tensor, y_pred: Tensor, name: str) -> MeanMetricWrapper:
    """Return the accuracy that suits the shapes of these targets and predictions."""
    if y_pred.ndim < 2 or y_pred.shape[-1] == 1:
        return BinaryAccuracy(name)
    if y_true.ndim < y_pred.ndim or y_true.shape[-1] == 1:
        return SparseCategoricalAccuracy(name)
    return CategoricalAccuracy(name)
