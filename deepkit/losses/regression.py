"""Losses for numbers. The functions average over the last axis: `(..., n)` gives `(...)`."""

from __future__ import annotations

import math

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.losses.loss import REGISTRY, FunctionLoss
from deepkit.losses.targets import paired


def mean_of_last_axis(values: Tensor) -> Tensor:
    return ops.mean(values, axis=-1) if values.ndim else values


@REGISTRY.register("mse", "MSE")
def mean_squared_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `mean((y_true - y_pred) ** 2)`.

    >>> deepkit.losses.mean_squared_error([[0.0, 0.0]], [[1.0, 3.0]])
    Tensor([5.])
    """
    y_true, y_pred = paired(y_true, y_pred)
    return mean_of_last_axis(ops.square(y_true - y_pred))


@REGISTRY.register("mae", "MAE")
def mean_absolute_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `mean(|y_true - y_pred|)`.

    >>> deepkit.losses.mean_absolute_error([[0.0, 0.0]], [[1.0, 3.0]])
    Tensor([2.])
    """
    y_true, y_pred = paired(y_true, y_pred)
    return mean_of_last_axis(ops.absolute(y_true - y_pred))


@REGISTRY.register("mape", "MAPE")
def mean_absolute_percentage_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `100 * mean(|y_true - y_pred| / |y_true|)`. A target of 0 counts as 1e-7.

    >>> deepkit.losses.mean_absolute_percentage_error([[4.0]], [[3.0]])
    Tensor([25.])
    """
    y_true, y_pred = paired(y_true, y_pred)
    return 100 * mean_of_last_axis(
        ops.abs(y_true - y_pred) / ops.maximum(ops.abs(y_true), defaults.epsilon)
    )


@REGISTRY.register("msle", "MSLE")
def mean_squared_logarithmic_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `mean((log(1 + y_true) - log(1 + y_pred)) ** 2)`. Negative values count as 0.

    >>> deepkit.losses.mean_squared_logarithmic_error([[1.0]], [[3.0]])
    Tensor([0.480453])
    """
    y_true, y_pred = (ops.log1p(ops.maximum(y, defaults.epsilon)) for y in paired(y_true, y_pred))
    return mean_of_last_axis(ops.square(y_true - y_pred))


@REGISTRY.register("huber_loss")
def huber(y_true: TensorLike, y_pred: TensorLike, delta: float = 1.0) -> Tensor:
    """Return the mean of `error**2 / 2`, which goes on as a straight line beyond `delta`.

    >>> deepkit.losses.huber([[0.0], [0.0]], [[1.0], [3.0]])
    Tensor([0.5, 2.5])
    """
    y_true, y_pred = paired(y_true, y_pred)
    error, delta = y_pred - y_true, number("delta", delta)
    size = ops.abs(error)
    return mean_of_last_axis(ops.where(size <= delta, error**2 / 2, delta * (size - delta / 2)))


@REGISTRY.register("logcosh")
def log_cosh(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `mean(log(cosh(error)))`: near `error**2 / 2` for small errors, linear for large.

    >>> round(deepkit.losses.log_cosh([0.0], [100.0]), 3)
    99.307
    """
    y_true, y_pred = paired(y_true, y_pred)
    error = y_pred - y_true
    return mean_of_last_axis(error + ops.softplus(-2 * error) - math.log(2))  # cosh would overflow


@REGISTRY.register()
def poisson(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Return `mean(y_pred - y_true * log(y_pred))`, for counts and their predicted rates.

    >>> deepkit.losses.poisson([[0.0]], [[2.0]])
    Tensor([2.])
    """
    y_true, y_pred = paired(y_true, y_pred)
    return mean_of_last_axis(y_pred - y_true * ops.log(y_pred + defaults.epsilon))


class MeanSquaredError(FunctionLoss):
    """`mean_squared_error`, reduced over the batch.

    >>> deepkit.losses.MeanSquaredError()([0.0, 0.0], [1.0, 3.0])
    Tensor(5.)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "mean_squared_error",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(mean_squared_error, reduction, name, dtype)


class MeanAbsoluteError(FunctionLoss):
    """`mean_absolute_error`, reduced over the batch.

    >>> deepkit.losses.MeanAbsoluteError()([0.0, 0.0], [1.0, 3.0])
    Tensor(2.)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "mean_absolute_error",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(mean_absolute_error, reduction, name, dtype)


class MeanAbsolutePercentageError(FunctionLoss):
    """`mean_absolute_percentage_error`, reduced over the batch.

    >>> deepkit.losses.MeanAbsolutePercentageError()([4.0], [3.0])
    Tensor(25.)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "mean_absolute_percentage_error",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(mean_absolute_percentage_error, reduction, name, dtype)


class MeanSquaredLogarithmicError(FunctionLoss):
    """`mean_squared_logarithmic_error`, reduced over the batch.

    >>> deepkit.losses.MeanSquaredLogarithmicError()([1.0], [3.0])
    Tensor(0.480453)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "mean_squared_logarithmic_error",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(mean_squared_logarithmic_error, reduction, name, dtype)


class Huber(FunctionLoss):
    """`huber`, reduced over the batch.

    >>> deepkit.losses.Huber()([0.0, 0.0], [1.0, 3.0])
    Tensor(1.5)
    """

    def __init__(
        self,
        delta: float = 1.0,
        reduction: str | None = "sum_over_batch_size",
        name: str = "huber_loss",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(huber, reduction, name, dtype, delta=delta)


class LogCosh(FunctionLoss):
    """`log_cosh`, reduced over the batch.

    >>> deepkit.losses.LogCosh()([0.0], [1.0])
    Tensor(0.433781)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "log_cosh",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(log_cosh, reduction, name, dtype)


class Poisson(FunctionLoss):
    """`poisson`, reduced over the batch.

    >>> deepkit.losses.Poisson()([0.0], [2.0])
    Tensor(2.)
    """

    def __init__(
        self,
        reduction: str | None = "sum_over_batch_size",
        name: str = "poisson",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(poisson, reduction, name, dtype)
