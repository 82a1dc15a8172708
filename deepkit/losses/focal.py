"""Cross-entropies that shift the effort between easy and hard samples.

The focal ones multiply by `(1 - p) ** gamma`, so that what is already right counts for little (Lin
and others, 2017). `alpha` weights the classes.
"""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import axis_of, number
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike, masked
from deepkit.core.watched import defaults
from deepkit.losses.crossentropy import counted_labels, smoothed, warn_of_one_class
from deepkit.losses.loss import REGISTRY, FunctionLoss
from deepkit.losses.targets import aligned, as_predictions, matched
from deepkit.ops.arrays.creation import positions
from deepkit.ops.conversion import as_tensor
from deepkit.ops.neural.crossentropy import checked_labels, log_probabilities, sparse_labels


def _focus(miss: Tensor, gamma: float) -> Tensor:
    """Return `miss ** gamma`, whose slope must stay finite where a prediction is perfect."""
    return ops.maximum(miss, defaults.epsilon) ** number("gamma", gamma)


def _class_weights(alpha: Any, y_pred: Tensor, axis: int) -> Tensor:
    """Return `alpha` shaped to multiply the predictions."""
    alpha, axis = as_tensor(alpha, y_pred.dtype), axis_of(axis, y_pred.ndim)
    if alpha.shape == y_pred.shape[axis : axis + 1]:
        return alpha.reshape(-1, *[1] * (y_pred.ndim - axis - 1))
    if alpha.ndim == 1 and len(alpha) > 1:
        raise ValueError(
            f"`alpha` must be one number, or one for each of the {y_pred.shape[axis]} classes, but "
            f"has {len(alpha)}."
        )
    return alpha


@REGISTRY.register()
def binary_focal_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """Return `-mean((1 - p) ** gamma * log(p))`, where `p` is the right answer's probability.

    With `apply_class_balancing`, targets of 1 weigh `alpha`, and those of 0 weigh `1 - alpha`.

    >>> deepkit.losses.binary_focal_crossentropy([[1.0]], [[0.5]])
    Tensor([0.173287])
    """
    y_true, y_pred = aligned(y_true, y_pred)
    y_true = smoothed(y_true, label_smoothing, 2)
    each = ops.binary_crossentropy(y_true, y_pred, from_logits)
    chance = ops.sigmoid(y_pred) if from_logits else y_pred
    each = each * _focus(y_true * (1 - chance) + (1 - y_true) * chance, gamma)
    if apply_class_balancing:
        each = each * (y_true * alpha + (1 - y_true) * (1 - alpha))
    return ops.mean(each, axis) if each.ndim else each


@REGISTRY.register()
def categorical_focal_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """Return `-sum(alpha * y * (1 - p) ** gamma * log(p))` along `axis`, for one-hot targets.

    >>> deepkit.losses.categorical_focal_crossentropy([[0, 1]], [[0.5, 0.5]], alpha=1.0)
    Tensor([0.173287])
    """
    y_true, y_pred = matched(y_true, y_pred, "categorical_focal_crossentropy")
    warn_of_one_class("categorical_focal_crossentropy", y_pred, axis)
    y_true = smoothed(y_true, label_smoothing, y_pred.shape[axis])
    logs = ops.where(y_true == 0, 0, log_probabilities(y_pred, from_logits, axis))
    weights = _class_weights(alpha, y_pred, axis) * _focus(-ops.expm1(logs), gamma)
    return -ops.sum(weights * y_true * logs, axis)


def _one_hot(labels: Tensor, y_pred: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, y_pred.ndim)
    labels = checked_labels(labels, y_pred.shape[axis]).astype("int32")
    return ops.expand_dims(labels, axis) == positions(y_pred.shape[axis], axis, y_pred.ndim)


@REGISTRY.register()
def sparse_categorical_focal_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
) -> Tensor:
    """Return `-alpha[y] * (1 - p[y]) ** gamma * log(p[y])`, for integer labels.

    >>> deepkit.losses.sparse_categorical_focal_crossentropy([1], [[0.5, 0.5]], alpha=1.0)
    Tensor([0.173287])
    """
    y_pred = as_predictions(y_pred)
    labels, counts = counted_labels(y_true, y_pred, axis, ignore_class)
    targets = _one_hot(labels, y_pred, axis)
    values = categorical_focal_crossentropy(targets, y_pred, alpha, gamma, from_logits, axis=axis)
    return values if counts is None else masked(ops.where(counts, values, 0), counts)


@REGISTRY.register()
def categorical_generalized_cross_entropy(
    y_true: TensorLike, y_pred: TensorLike, q: float = 0.5
) -> Tensor:
    """Return `(1 - p[y] ** q) / q`, for integer labels of which some may be wrong.

    As `q` goes from 0 to 1, it turns from cross-entropy into the absolute error, which minds
    hopeless samples less (Zhang and Sabuncu, 2018).

    >>> deepkit.losses.categorical_generalized_cross_entropy([1], [[0.75, 0.25]], q=0.5)
    Tensor([1.])
    """
    if not 0 < number("q", q) < 1:
        raise ValueError(f"`q` must be above 0 and below 1, but got {q!r}.")
    y_pred = as_predictions(y_pred)
    chosen = _one_hot(sparse_labels(y_true, y_pred, -1), y_pred, -1)
    chance = ops.sum(ops.where(chosen, y_pred, 0), -1)
    return (
        1 - ops.maximum(chance, defaults.epsilon**4) ** q
    ) / q  # at 0, the slope would be infinite


class BinaryFocalCrossentropy(FunctionLoss):
    """`binary_focal_crossentropy`, reduced over the batch.

    >>> deepkit.losses.BinaryFocalCrossentropy()([1.0], [0.5])
    Tensor(0.173287)
    """

    def __init__(
        self,
        apply_class_balancing: bool = False,
        alpha: float = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "binary_focal_crossentropy",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(
            binary_focal_crossentropy,
            reduction,
            name,
            dtype,
            apply_class_balancing=apply_class_balancing,
            alpha=alpha,
            gamma=gamma,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
            axis=axis,
        )


class CategoricalFocalCrossentropy(FunctionLoss):
    """`categorical_focal_crossentropy`, reduced over the batch.

    >>> deepkit.losses.CategoricalFocalCrossentropy(alpha=1.0)([[0, 1]], [[0.5, 0.5]])
    Tensor(0.173287)
    """

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "categorical_focal_crossentropy",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(
            categorical_focal_crossentropy,
            reduction,
            name,
            dtype,
            alpha=alpha,
            gamma=gamma,
            from_logits=from_logits,
            label_smoothing=label_smoothing,
            axis=axis,
        )


class SparseCategoricalFocalCrossentropy(FunctionLoss):
    """`sparse_categorical_focal_crossentropy`, reduced over the batch.

    >>> deepkit.losses.SparseCategoricalFocalCrossentropy(alpha=1.0)([1], [[0.5, 0.5]])
    Tensor(0.173287)
    """

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "sparse_categorical_focal_crossentropy",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(
            sparse_categorical_focal_crossentropy,
            reduction,
            name,
            dtype,
            alpha=alpha,
            gamma=gamma,
            from_logits=from_logits,
            ignore_class=ignore_class,
            axis=axis,
        )


class CategoricalGeneralizedCrossEntropy(FunctionLoss):
    """`categorical_generalized_cross_entropy`, reduced over the batch.

    >>> deepkit.losses.CategoricalGeneralizedCrossEntropy()([1], [[0.75, 0.25]])
    Tensor(1.)
    """

    def __init__(
        self,
        q: float = 0.5,
        reduction: str | None = "sum_over_batch_size",
        name: str = "categorical_generalized_cross_entropy",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(categorical_generalized_cross_entropy, reduction, name, dtype, q=q)
