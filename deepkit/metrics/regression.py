"""How well predicted numbers fit, beyond the means of losses."""

from __future__ import annotations

from deepkit import losses, ops
from deepkit.configs.arguments import integer
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.losses.targets import paired
from deepkit.metrics.metric import REGISTRY, MeanMetricWrapper, Metric, element_weights


def _squared_errors(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    return ops.square(ops.subtract(*paired(y_true, y_pred)))


class RootMeanSquaredError(MeanMetricWrapper):
    """`sqrt(mean((y_true - y_pred) ** 2))` over all samples so far, in the targets' units.

    >>> deepkit.metrics.RootMeanSquaredError()([0.0, 0.0], [1.0, 7.0])
    Tensor(5.)
    """

    __best_is__ = "min"

    def __init__(self, name: str = "root_mean_squared_error", dtype: DTypeLike = None) -> None:
        super().__init__(_squared_errors, name, dtype)

    def result(self) -> Tensor:
        return ops.sqrt(super().result())


class R2Score(Metric):
    """The share of the targets' variance that is explained: 1 is perfect, 0 as good as their mean.

    Each column has its own score, and `class_aggregation` is "uniform_average",
    "variance_weighted_average" or None. With `num_regressors`, the score is adjusted for that many
    inputs, if there are at least two samples more than that.

    >>> deepkit.metrics.R2Score()([0.0, 2.0], [0.0, 1.0])
    Tensor(0.5)
    """

    __best_is__ = "max"

    def __init__(
        self,
        class_aggregation: str | None = "uniform_average",
        num_regressors: int = 0,
        name: str = "r2_score",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(dtype, name)
        ways = (None, "uniform_average", "variance_weighted_average")
        self.class_aggregation = one_of("class_aggregation", class_aggregation, ways)
        self.num_regressors = integer("num_regressors", num_regressors, 0)
        self.num_samples = self.add_variable((), "zeros", "float64", name="num_samples")

    def _build(self, columns: int) -> None:
        # The variance is a difference of two sums, of which float32 would leave little.
        self.squared_sum, self.sum, self.total_mse, self.count = (
            self.add_variable((columns,), "zeros", "float64", name=name)
            for name in ("squared_sum", "sum", "residual", "count")
        )

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        targets, guesses = paired(y_true, y_pred)
        errors = targets.astype("float64") - guesses
        targets = ops.broadcast_to(targets.astype("float64"), errors.shape)
        weights = element_weights(errors, y_pred, sample_weight, "float64")
        columns = errors.shape[-1] if errors.ndim > 1 else 1
        targets, errors, weights = (x.reshape(-1, columns) for x in (targets, errors, weights))
        if not hasattr(self, "count"):
            self._build(columns)
        if len(self.count) != columns:
            raise ValueError(
                f"This R2Score has {len(self.count)} columns, but now got {columns}. Make a new "
                "one for each output."
            )
        self.squared_sum.assign_add(ops.sum(weights * targets**2, 0))
        self.sum.assign_add(ops.sum(weights * targets, 0))
        self.total_mse.assign_add(ops.sum(weights * errors**2, 0))
        self.count.assign_add(ops.sum(weights, 0))
        self.num_samples.assign_add(ops.sum(ops.max((weights != 0).astype("float64"), 1)))

    def result(self) -> Tensor:
        if not hasattr(self, "count"):
            return ops.zeros((), self.dtype)
        spread = self.squared_sum - ops.divide_no_nan(self.sum**2, self.count)
        spread = ops.where(spread <= 1e-14 * self.squared_sum, 0, spread)  # the rest is rounding
        scores = ops.where(spread == 0, 0, 1 - ops.divide_no_nan(self.total_mse, spread))
        scores = ops.where((self.total_mse == 0) & (self.count != 0), 1, scores)
        if self.class_aggregation == "uniform_average":
            scores = ops.mean(scores)
        elif self.class_aggregation:
            weighted = ops.divide_no_nan(ops.sum(spread * scores), ops.sum(spread))
            scores = ops.where(ops.sum(spread) == 0, ops.mean(scores), weighted)
        if self.num_regressors:
            freedom = self.num_samples - 1 - self.num_regressors
            adjusted = 1 - (1 - scores) * ops.divide_no_nan(self.num_samples - 1, freedom)
            scores = ops.where(freedom > 0, adjusted, scores)
        return scores.astype(self.dtype)


def _moments(y_true: TensorLike, y_pred: TensorLike, axis: int) -> tuple[Tensor, ...]:
    """Return the covariance of the two, their variances, and the difference of their means."""
    y_true, y_pred = paired(y_true, y_pred)
    a, b = (y - ops.mean(y, axis, keepdims=True) for y in (y_true, y_pred))
    return tuple(ops.mean(x, axis) for x in (a * b, a * a, b * b, y_true - y_pred))


@REGISTRY.register()
def pearson_correlation(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    """Return `cov(y_true, y_pred) / (std(y_true) * std(y_pred))` along `axis`.

    >>> deepkit.metrics.pearson_correlation([[0.0, 2.0]], [[5.0, 1.0]])
    Tensor([-1.])
    """
    covariance, first, second, _ = _moments(y_true, y_pred, axis)
    return covariance / (ops.sqrt(first) * ops.sqrt(second))


@REGISTRY.register()
def concordance_correlation(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    """Return Lin's correlation along `axis`, which an offset or another scale lowers too.

    >>> deepkit.metrics.concordance_correlation([[0.0, 4.0]], [[4.0, 8.0]])
    Tensor([0.333333])
    """
    covariance, first, second, offset = _moments(y_true, y_pred, axis)
    return 2 * covariance / (first + second + offset**2 + defaults.epsilon)


def _cosine(y_true: TensorLike, y_pred: TensorLike, axis: int) -> Tensor:
    return -losses.cosine_similarity(y_true, y_pred, axis)


@REGISTRY.register("cosine_proximity")
class CosineSimilarity(MeanMetricWrapper):
    """The mean cosine of the angle between targets and predictions. Unlike the loss, 1 is best.

    >>> deepkit.metrics.CosineSimilarity()([[0.0, 1.0]], [[3.0, 4.0]])
    Tensor(0.8)
    """

    __best_is__ = "max"

    def __init__(
        self, name: str = "cosine_similarity", dtype: DTypeLike = None, axis: int = -1
    ) -> None:
        super().__init__(_cosine, name, dtype, axis=axis)


class PearsonCorrelation(MeanMetricWrapper):
    """The mean of `pearson_correlation`.

    >>> deepkit.metrics.PearsonCorrelation()([[0.0, 2.0]], [[5.0, 1.0]])
    Tensor(-1.)
    """

    def __init__(
        self, name: str = "pearson_correlation", dtype: DTypeLike = None, axis: int = -1
    ) -> None:
        super().__init__(pearson_correlation, name, dtype, axis=axis)


class ConcordanceCorrelation(MeanMetricWrapper):
    """The mean of `concordance_correlation`.

    >>> deepkit.metrics.ConcordanceCorrelation()([[0.0, 4.0]], [[4.0, 8.0]])
    Tensor(0.333333)
    """

    def __init__(
        self, name: str = "concordance_correlation", dtype: DTypeLike = None, axis: int = -1
    ) -> None:
        super().__init__(concordance_correlation, name, dtype, axis=axis)
