"""Losses as metrics: their means over all samples so far."""

from __future__ import annotations

from deepkit import losses
from deepkit.core.dtypes import DTypeLike
from deepkit.metrics.metric import REGISTRY, MeanMetricWrapper


@REGISTRY.register("mse", "MSE")
class MeanSquaredError(MeanMetricWrapper):
    """`mean((y_true - y_pred) ** 2)`.

    >>> deepkit.metrics.MeanSquaredError()([0.0, 0.0], [1.0, 3.0])
    Tensor(5.)
    """

    def __init__(self, name: str = "mean_squared_error", dtype: DTypeLike = None) -> None:
        super().__init__(losses.mean_squared_error, name, dtype)


@REGISTRY.register("mae", "MAE")
class MeanAbsoluteError(MeanMetricWrapper):
    """`mean(|y_true - y_pred|)`.

    >>> deepkit.metrics.MeanAbsoluteError()([0.0, 0.0], [1.0, 3.0])
    Tensor(2.)
    """

    def __init__(self, name: str = "mean_absolute_error", dtype: DTypeLike = None) -> None:
        super().__init__(losses.mean_absolute_error, name, dtype)


@REGISTRY.register("bce", "BCE")
class BinaryCrossentropy(MeanMetricWrapper):
    """The mean of `losses.binary_crossentropy`.

    >>> deepkit.metrics.BinaryCrossentropy()([[1.0]], [[0.5]])
    Tensor(0.693147)
    """

    def __init__(
        self,
        name: str = "binary_crossentropy",
        dtype: DTypeLike = None,
        from_logits: bool = False,
        label_smoothing: float = 0,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing}
        super().__init__(losses.binary_crossentropy, name, dtype, **options)


class CategoricalCrossentropy(MeanMetricWrapper):
    """The mean of `losses.categorical_crossentropy`.

    >>> deepkit.metrics.CategoricalCrossentropy()([[0.0, 1.0]], [[0.5, 0.5]])
    Tensor(0.693147)
    """

    def __init__(
        self,
        name: str = "categorical_crossentropy",
        dtype: DTypeLike = None,
        from_logits: bool = False,
        label_smoothing: float = 0,
        axis: int = -1,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing, "axis": axis}
        super().__init__(losses.categorical_crossentropy, name, dtype, **options)


class SparseCategoricalCrossentropy(MeanMetricWrapper):
    """The mean of `losses.sparse_categorical_crossentropy`.

    >>> deepkit.metrics.SparseCategoricalCrossentropy()([1], [[0.5, 0.5]])
    Tensor(0.693147)
    """

    def __init__(
        self,
        name: str = "sparse_categorical_crossentropy",
        dtype: DTypeLike = None,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
    ) -> None:
        options = {"from_logits": from_logits, "ignore_class": ignore_class, "axis": axis}
        super().__init__(losses.sparse_categorical_crossentropy, name, dtype, **options)


@REGISTRY.register("mape", "MAPE")
class MeanAbsolutePercentageError(MeanMetricWrapper):
    """The mean of `losses.mean_absolute_percentage_error`.

    >>> deepkit.metrics.MeanAbsolutePercentageError()([4.0], [3.0])
    Tensor(25.)
    """

    def __init__(
        self, name: str = "mean_absolute_percentage_error", dtype: DTypeLike = None
    ) -> None:
        super().__init__(losses.mean_absolute_percentage_error, name, dtype)


@REGISTRY.register("msle", "MSLE")
class MeanSquaredLogarithmicError(MeanMetricWrapper):
    """The mean of `losses.mean_squared_logarithmic_error`.

    >>> deepkit.metrics.MeanSquaredLogarithmicError()([1.0], [3.0])
    Tensor(0.480453)
    """

    def __init__(
        self, name: str = "mean_squared_logarithmic_error", dtype: DTypeLike = None
    ) -> None:
        super().__init__(losses.mean_squared_logarithmic_error, name, dtype)


@REGISTRY.register("logcosh")
class LogCoshError(MeanMetricWrapper):
    """The mean of `losses.log_cosh`.

    >>> deepkit.metrics.LogCoshError()([0.0], [1.0])
    Tensor(0.433781)
    """

    def __init__(self, name: str = "logcosh", dtype: DTypeLike = None) -> None:
        super().__init__(losses.log_cosh, name, dtype)


class Poisson(MeanMetricWrapper):
    """The mean of `losses.poisson`.

    >>> deepkit.metrics.Poisson()([0.0], [2.0])
    Tensor(2.)
    """

    def __init__(self, name: str = "poisson", dtype: DTypeLike = None) -> None:
        super().__init__(losses.poisson, name, dtype)


class KLDivergence(MeanMetricWrapper):
    """The mean of `losses.kl_divergence`.

    >>> deepkit.metrics.KLDivergence()([[0.5, 0.5]], [[0.5, 0.5]])
    Tensor(0.)
    """

    def __init__(self, name: str = "kl_divergence", dtype: DTypeLike = None) -> None:
        super().__init__(losses.kl_divergence, name, dtype)


class Hinge(MeanMetricWrapper):
    """The mean of `losses.hinge`.

    >>> deepkit.metrics.Hinge()([1, 0], [2.0, 2.0])
    Tensor(1.5)
    """

    def __init__(self, name: str = "hinge", dtype: DTypeLike = None) -> None:
        super().__init__(losses.hinge, name, dtype)


class SquaredHinge(MeanMetricWrapper):
    """The mean of `losses.squared_hinge`.

    >>> deepkit.metrics.SquaredHinge()([1, 0], [2.0, 2.0])
    Tensor(4.5)
    """

    def __init__(self, name: str = "squared_hinge", dtype: DTypeLike = None) -> None:
        super().__init__(losses.squared_hinge, name, dtype)


class CategoricalHinge(MeanMetricWrapper):
    """The mean of `losses.categorical_hinge`.

    >>> deepkit.metrics.CategoricalHinge()([[0, 1, 0]], [[1.0, 2.5, 2.0]])
    Tensor(0.5)
    """

    def __init__(self, name: str = "categorical_hinge", dtype: DTypeLike = None) -> None:
        super().__init__(losses.categorical_hinge, name, dtype)
