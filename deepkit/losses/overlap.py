"""Losses for segmentation: how little the predicted region overlaps the true one.

Targets and predictions go from 0 to 1. The sums run over `axis`, by default the whole batch.
"""

from __future__ import annotations

from deepkit import ops
from deepkit.configs.arguments import Axes
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.losses.loss import REGISTRY, FunctionLoss
from deepkit.losses.targets import matched


@REGISTRY.register()
def dice(y_true: TensorLike, y_pred: TensorLike, axis: Axes = None) -> Tensor:
    """Return `1 - 2 * sum(y_true * y_pred) / (sum(y_true) + sum(y_pred))`.

    >>> deepkit.losses.dice([1, 1, 0], [1.0, 0.0, 1.0])
    Tensor(0.5)
    """
    y_true, y_pred = matched(y_true, y_pred, "dice")
    return 1 - 2 * ops.sum(y_true * y_pred, axis) / (
        ops.sum(y_true + y_pred, axis) + defaults.epsilon
    )


@REGISTRY.register()
def tversky(
    y_true: TensorLike, y_pred: TensorLike, alpha: float = 0.5, beta: float = 0.5, axis: Axes = None
) -> Tensor:
    """Return `1 - hits / (hits + alpha * false alarms + beta * misses)` (Salehi and others, 2017).

    >>> deepkit.losses.tversky([1, 1, 0], [1.0, 0.0, 1.0], alpha=1.0, beta=2.0)
    Tensor(0.75)
    """
    y_true, y_pred = matched(y_true, y_pred, "tversky")
    hits = ops.sum(y_true * y_pred, axis)
    errors = ops.sum(alpha * (1 - y_true) * y_pred + beta * y_true * (1 - y_pred), axis)
    return 1 - hits / (hits + errors + defaults.epsilon)


class Dice(FunctionLoss):
    """`dice`, reduced over the batch.

    >>> deepkit.losses.Dice()([1, 1, 0], [1.0, 0.0, 1.0])
    Tensor(0.5)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "dice",
        axis: Axes = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(dice, reduction, name, dtype, axis=axis)


class Tversky(FunctionLoss):
    """`tversky`, reduced over the batch.

    >>> deepkit.losses.Tversky()([1, 1, 0], [1.0, 0.0, 1.0])
    Tensor(0.5)
    """

    def __init__(
        self,
        alpha: float = 0.5,
        beta: float = 0.5,
        reduction: str | None = "sum_over_batch_size",
        name: str = "tversky",
        axis: Axes = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(tversky, reduction, name, dtype, alpha=alpha, beta=beta, axis=axis)
