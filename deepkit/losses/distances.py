"""Losses that take each sample's last axis as one vector: `(..., n)` gives `(...)`."""

from __future__ import annotations

from deepkit import ops
from deepkit.configs.arguments import Axes
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.losses.loss import REGISTRY, FunctionLoss
from deepkit.losses.targets import paired


def unit_vectors(x: TensorLike, axis: Axes) -> Tensor:
    """Scale the vectors along `axis` to length 1. Those of length 0 stay as they are."""
    return x * ops.rsqrt(
        ops.maximum(ops.sum(ops.square(x), axis, keepdims=True), defaults.epsilon**2)
    )


@REGISTRY.register()
def l1_norm(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `sum(|y_true - y_pred|)`, the distance along the axes.

    >>> deepkit.losses.l1_norm([[0.0, 0.0]], [[3.0, 4.0]])
    Tensor([7.])
    """
    y_true, y_pred = paired(y_true, y_pred)
    return ops.sum(ops.abs(y_true - y_pred), -1)


@REGISTRY.register()
def l2_norm(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `sqrt(sum((y_true - y_pred) ** 2))`, the straight distance. Its slope at 0 is 0.

    >>> deepkit.losses.l2_norm([[0.0, 0.0]], [[3.0, 4.0]])
    Tensor([5.])
    """
    y_true, y_pred = paired(y_true, y_pred)
    square = ops.sum(ops.square(y_true - y_pred), -1)
    return ops.where(square == 0, 0, ops.sqrt(ops.where(square == 0, 1, square)))


@REGISTRY.register("cosine_proximity")
def cosine_similarity(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    """Return minus the cosine of the angle between the two: -1 is best, and a zero vector gives 0.

    >>> deepkit.losses.cosine_similarity([[0.0, 1.0]], [[3.0, 4.0]])
    Tensor([-0.8])
    """
    y_true, y_pred = paired(y_true, y_pred)
    return -ops.sum(unit_vectors(y_true, axis) * unit_vectors(y_pred, axis), axis)


@REGISTRY.register("kld", "KLD", "kullback_leibler_divergence")
def kl_divergence(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `sum(y_true * log(y_true / y_pred))`, for two distributions. 0 counts as 1e-7.

    >>> round(deepkit.losses.kl_divergence([0.0, 1.0], [0.5, 0.5]), 4)
    0.6931
    """
    y_true, y_pred = (ops.clip(y, defaults.epsilon, 1) for y in paired(y_true, y_pred))
    return ops.sum(y_true * ops.log(y_true / y_pred), -1)


class L1Norm(FunctionLoss):
    """`l1_norm`, reduced over the batch.

    >>> deepkit.losses.L1Norm()([[0.0, 0.0]], [[3.0, 4.0]])
    Tensor(7.)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "l1_norm",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(l1_norm, reduction, name, dtype)


class L2Norm(FunctionLoss):
    """`l2_norm`, reduced over the batch.

    >>> deepkit.losses.L2Norm()([[0.0, 0.0]], [[3.0, 4.0]])
    Tensor(5.)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "l2_norm",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(l2_norm, reduction, name, dtype)


class CosineSimilarity(FunctionLoss):
    """`cosine_similarity`, reduced over the batch.

    >>> deepkit.losses.CosineSimilarity()([[0.0, 1.0]], [[3.0, 4.0]])
    Tensor(-0.8)
    """

    def __init__(
        self,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "cosine_similarity",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(cosine_similarity, reduction, name, dtype, axis=axis)


class KLDivergence(FunctionLoss):
    """`kl_divergence`, reduced over the batch.

    >>> deepkit.losses.KLDivergence()([[0.5, 0.5]], [[0.5, 0.5]])
    Tensor(0.)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "kl_divergence",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(kl_divergence, reduction, name, dtype)
