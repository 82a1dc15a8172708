"""Losses on raw scores that stop pushing once the right answer leads by a margin."""

from __future__ import annotations

import math

from deepkit import ops
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike, masked
from deepkit.losses.loss import REGISTRY, FunctionLoss
from deepkit.losses.regression import mean_of_last_axis
from deepkit.losses.targets import as_predictions, matched, paired
from deepkit.ops.conversion import as_tensor


def _shortfall(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return by how much each score misses the margin of 1, on the side that its target names."""
    y_true, y_pred = paired(y_true, y_pred)
    others = ops.sum(((y_true != 0) & (y_true != 1)).astype("int32"))
    signs = ops.where(others == 0, 2 * y_true - 1, y_true)
    return ops.maximum(1 - signs * y_pred, 0)


@REGISTRY.register()
def hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `mean(max(1 - y_true * y_pred, 0))`, for targets -1 and 1, or else 0 and 1.

    >>> deepkit.losses.hinge([[1], [0]], [[2.0], [2.0]])
    Tensor([0., 3.])
    """
    return mean_of_last_axis(_shortfall(y_true, y_pred))


@REGISTRY.register()
def squared_hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `mean(max(1 - y_true * y_pred, 0) ** 2)`, for targets -1 and 1, or else 0 and 1.

    >>> deepkit.losses.squared_hinge([[1], [-1]], [[2.0], [2.0]])
    Tensor([0., 9.])
    """
    return mean_of_last_axis(ops.square(_shortfall(y_true, y_pred)))


@REGISTRY.register()
def categorical_hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `max(1 + max(wrong scores, 0) - right score, 0)`, for one-hot targets.

    >>> deepkit.losses.categorical_hinge([[0, 1, 0]], [[1.0, 2.5, 2.0]])
    Tensor([0.5])
    """
    y_true, y_pred = matched(y_true, y_pred, "categorical_hinge")
    return ops.maximum(1 + ops.max((1 - y_true) * y_pred, -1) - ops.sum(y_true * y_pred, -1), 0)


@REGISTRY.register()
def circle(
    y_true: TensorLike,
    y_pred: TensorLike,
    ref_labels: TensorLike = None,
    ref_embeddings: TensorLike = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Tensor:
    """Draw unit vectors `(n, d)` of one label together and others apart (Sun and others, 2020).

    Each sample is compared with the rest of its batch, or with `ref_embeddings`. One that lacks
    either kind of partner doesn't count.

    >>> deepkit.losses.circle([0, 0, 1], [[1.0, 0.0], [0.0, 1.0], [1.0, 0.0]], gamma=1).shape
    (3,)
    """
    y_pred, labels = as_predictions(y_pred), ops.cast(y_true, "int64").reshape(-1)
    others = y_pred if ref_embeddings is None else as_tensor(ref_embeddings, y_pred.dtype)
    their_labels = labels if ref_labels is None else ops.cast(ref_labels, "int64").reshape(-1)
    if y_pred.ndim != 2 or (len(labels), len(their_labels)) != (len(y_pred), len(others)):
        raise ValueError(
            "circle needs embeddings of shape (n, d) and one label for each, but got "
            f"{len(labels)} labels for shape {y_pred.shape}, and as references "
            f"{len(their_labels)} for {others.shape}."
        )
    distance, alike = ops.maximum(1 - y_pred @ others.T, 0), labels[:, None] == their_labels
    friends = alike & (ops.eye(*alike.shape) == 0) if remove_diagonal else alike
    too_far = (distance + margin) * (distance - margin)
    too_near = ops.maximum(1 + margin - distance, 0) * (1 - margin - distance)
    pull = ops.logsumexp(ops.where(friends, gamma * too_far, -math.inf), 1)
    push = ops.logsumexp(ops.where(alike, -math.inf, gamma * too_near), 1)
    values = ops.softplus(pull + push)
    return masked(values, values > 0)


class Hinge(FunctionLoss):
    """`hinge`, reduced over the batch.

    >>> deepkit.losses.Hinge()([1, 0], [2.0, 2.0])
    Tensor(1.5)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "hinge",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(hinge, reduction, name, dtype)


class SquaredHinge(FunctionLoss):
    """`squared_hinge`, reduced over the batch.

    >>> deepkit.losses.SquaredHinge()([1, 0], [2.0, 2.0])
    Tensor(4.5)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "squared_hinge",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(squared_hinge, reduction, name, dtype)


class CategoricalHinge(FunctionLoss):
    """`categorical_hinge`, reduced over the batch.

    >>> deepkit.losses.CategoricalHinge()([[0, 1, 0]], [[1.0, 2.5, 2.0]])
    Tensor(0.5)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "categorical_hinge",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(categorical_hinge, reduction, name, dtype)


class Circle(FunctionLoss):
    """`circle`, reduced over the batch.

    >>> deepkit.losses.Circle()([0, 1], [[1.0, 0.0], [0.0, 1.0]])
    Tensor(0.)
    """

    def __init__(
        self,
        gamma: float = 80.0,
        margin: float = 0.4,
        remove_diagonal: bool = True,
        reduction: str | None = "sum_over_batch_size",
        name: str = "circle",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(
            circle,
            reduction,
            name,
            dtype,
            gamma=gamma,
            margin=margin,
            remove_diagonal=remove_diagonal,
        )
