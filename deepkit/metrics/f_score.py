"""Precision and recall in one number."""

from __future__ import annotations

from deepkit import ops
from deepkit.configs.arguments import number
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import one_of, warn
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.losses.targets import matched
from deepkit.metrics.metric import REGISTRY, Metric, element_weights


@REGISTRY.register("fbeta_score")
class FBetaScore(Metric):
    """The harmonic mean of precision and recall, in which recall counts `beta` times as much.

    Targets and predictions are `(..., classes)`. A prediction means yes if it is above `threshold`,
    or without one, if it is its row's highest. The result has a score for each class, unless
    `average` is "macro" (their mean), "weighted" (by the classes' sizes) or "micro" (one score
    from the counts of all).

    >>> deepkit.metrics.FBetaScore(beta=2.0, threshold=0.5)([[1], [0]], [[0.9], [0.8]])
    Tensor([0.833333])
    """

    __best_is__ = "max"

    def __init__(
        self,
        average: str | None = None,
        beta: float = 1.0,
        threshold: float | None = None,
        name: str = "fbeta_score",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(dtype, name)
        self.average = one_of("average", average, (None, "micro", "macro", "weighted"))
        self.beta = number("beta", beta)
        self.threshold = None if threshold is None else number("threshold", threshold, 0, 1)

    def _build(self, classes: int) -> None:
        shape = () if self.average == "micro" else (classes,)
        self.true_positives = self.add_variable(shape, "zeros", name="true_positives")
        self.false_positives = self.add_variable(shape, "zeros", name="false_positives")
        self.false_negatives = self.add_variable(shape, "zeros", name="false_negatives")
        self.intermediate_weights = self.add_variable(shape, "zeros", name="intermediate_weights")
        if classes == 1 and self.threshold is None:
            warn(
                f"{type(self).__name__} takes each row's highest score as the prediction, so with "
                "one output it is always yes. After a sigmoid, give it `threshold=0.5`."
            )

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        targets, scores = matched(y_true, y_pred, type(self).__name__)
        weights = element_weights(scores, y_pred, sample_weight, self.dtype)
        classes = scores.shape[-1] if scores.ndim > 1 else 1
        targets, scores, weights = (x.reshape(-1, classes) for x in (targets, scores, weights))
        if not self._variables:
            self._build(classes)
        if self.true_positives.shape not in ((), (classes,)):
            raise ValueError(
                f"This {type(self).__name__} counts {len(self.true_positives)} classes, but now "
                f"got {classes}. Make a new one for each output."
            )
        if self.threshold is None:
            says_yes = (scores == ops.max(scores, -1, keepdims=True)) & (ops.abs(scores) > 1e-9)
        else:
            says_yes = scores > self.threshold
        yes, axis = says_yes.astype(self.dtype), None if self.average == "micro" else 0
        self.true_positives.assign_add(ops.sum(weights * yes * targets, axis))
        self.false_positives.assign_add(ops.sum(weights * yes * (1 - targets), axis))
        self.false_negatives.assign_add(ops.sum(weights * (1 - yes) * targets, axis))
        self.intermediate_weights.assign_add(ops.sum(weights * targets, axis))

    def result(self) -> Tensor:
        if not self._variables:
            return ops.zeros((), self.dtype)
        hits = (1 + self.beta**2) * self.true_positives
        errors = self.beta**2 * self.false_negatives + self.false_positives
        scores, sizes = ops.divide_no_nan(hits, hits + errors), self.intermediate_weights
        if self.average == "weighted":
            return ops.divide_no_nan(ops.sum(scores * sizes), ops.sum(sizes))
        return scores if self.average is None else ops.mean(scores)


class F1Score(FBetaScore):
    """`2 * precision * recall / (precision + recall)`: `FBetaScore` with `beta=1`.

    >>> deepkit.metrics.F1Score("macro")([[1, 0], [0, 1]], [[0.9, 0.1], [0.8, 0.2]])
    Tensor(0.333333)
    """

    def __init__(
        self,
        average: str | None = None,
        threshold: float | None = None,
        name: str = "f1_score",
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(average, 1.0, threshold, name, dtype)
