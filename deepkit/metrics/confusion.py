"""Metrics of yes-or-no predictions, all made of four counts: true and false, yes and no.

Targets have the predictions' shape, and any but 0 means yes. A prediction means yes if it is above
the threshold. A list of thresholds gives a list of results. Padded steps don't count.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import integer, number
from deepkit.configs.registry import Config
from deepkit.core.dtypes import DTypeLike
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.core.variable import Variable
from deepkit.losses.targets import matched
from deepkit.metrics.metric import Metric, element_weights
from deepkit.ops.arrays.creation import positions
from deepkit.ops.arrays.indexing import scatter_add

FOUR_COUNTS = ("true_positives", "false_positives", "true_negatives", "false_negatives")

# Beyond both, sorting scores into bins beats comparing each with every threshold.
_FEW_THRESHOLDS, _FEW_COMPARISONS = 16, 2**20


def _split(scores: Tensor, weights: list[Tensor], thresholds: np.ndarray) -> list[list[Tensor]]:
    """Sum each of `weights` over the scores above each threshold, and over the rest.

    Scores and weights are `(n, labels)`, and the sums `(thresholds, labels)`.
    """
    count, labels = len(thresholds), scores.shape[1]
    is_small = count <= _FEW_THRESHOLDS or count * scores.size <= _FEW_COMPARISONS
    if is_small or (np.diff(thresholds) < 0).any():
        is_above = scores > thresholds[:, None, None]
        sides = ((ops.where(is_above, w, 0), ops.where(is_above, 0, w)) for w in weights)
        return [[ops.sum(side, 1) for side in pair] for pair in sides]
    passed = ops.where(ops.isnan(scores), 0, ops.searchsorted(thresholds, scores))
    places = (passed * labels + positions(labels, 1, 2)).reshape(-1)
    sums = []
    for each in weights:
        bins = scatter_add(each.reshape(-1), places, length=(count + 1) * labels)
        bins = bins.reshape(count + 1, labels)
        sums.append([ops.cumsum(bins[:0:-1], 0)[::-1], ops.cumsum(bins[:-1], 0)])
    return sums


def _only_top(scores: Tensor, k: int) -> Tensor:
    """Set all but the `k` highest scores of each row to minus infinity. The first tie wins."""
    classes = positions(scores.shape[-1], scores.ndim - 1, scores.ndim)
    rest = scores
    for _ in range(min(k, scores.shape[-1])):
        rest = ops.where(classes == ops.argmax(rest, -1)[..., None], -math.inf, rest)
    return ops.where(rest == -math.inf, scores, -math.inf)


def checked_thresholds(thresholds: Any) -> list[float]:
    """Return one threshold or several as a list."""
    values = [number("thresholds", value, 0, 1) for value in np.ravel(thresholds).tolist()]
    if not values:
        raise ValueError("`thresholds` must hold at least one number from 0 to 1.")
    return values


class Confusion(Metric, abstract=True):
    """Keeps those of the four counts that `_kept` names, for each of its `thresholds`."""

    __best_is__: str | None = "max"
    _kept: ClassVar[tuple[str, ...]] = FOUR_COUNTS
    top_k: int | None = None
    class_id: int | None = None
    true_positives: Variable
    false_positives: Variable
    true_negatives: Variable
    false_negatives: Variable

    def __init__(self, thresholds: list[float], name: str | None, dtype: DTypeLike) -> None:
        super().__init__(dtype, name)
        self.thresholds = thresholds
        self._asked_for: Any = None  # the argument `thresholds`, as it was given

    def _build(self, labels: Shape = ()) -> None:
        for name in self._kept:
            shape = (len(self.thresholds), *labels)
            setattr(self, name, self.add_variable(shape, "zeros", name=name))

    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        targets, scores = matched(y_true, y_pred, type(self).__name__)
        weights = element_weights(scores, y_pred, sample_weight, self.dtype)
        if self.top_k is not None:
            scores = _only_top(scores, self.top_k)
        if self.class_id is not None:
            if scores.ndim < 2 or not -scores.shape[-1] <= self.class_id < scores.shape[-1]:
                raise ValueError(
                    f"`class_id={self.class_id}` names no column of predictions of shape "
                    f"{scores.shape}. For a single sigmoid, leave `class_id` out."
                )
            targets, scores, weights = (x[..., self.class_id] for x in (targets, scores, weights))
        self._count(targets, scores, weights)

    def _count(self, targets: Tensor, scores: Tensor, weights: Tensor, labels: int = 1) -> None:
        targets, scores, weights = (x.reshape(-1, labels) for x in (targets, scores, weights))
        by_target = [ops.where(targets != 0, weights, 0), ops.where(targets != 0, 0, weights)]
        (hits, misses), (alarms, rejections) = _split(
            scores, by_target, np.array(self.thresholds, scores.dtype)
        )
        counts = dict(zip(FOUR_COUNTS, (hits, alarms, rejections, misses), strict=True))
        for name in self._kept:
            total = getattr(self, name)
            total.assign_add(counts[name].reshape(total.shape))

    def _precision(self) -> Tensor:
        return ops.divide_no_nan(self.true_positives, self.true_positives + self.false_positives)

    def _recall(self) -> Tensor:
        return ops.divide_no_nan(self.true_positives, self.true_positives + self.false_negatives)

    def _specificity(self) -> Tensor:
        return ops.divide_no_nan(self.true_negatives, self.true_negatives + self.false_positives)

    def get_config(self) -> Config:
        config = super().get_config()
        return config | {"thresholds": self._asked_for} if "thresholds" in config else config


def _one_or_all(values: Tensor) -> Tensor:
    return values[0] if len(values) == 1 else values


class _Count(Confusion):
    def __init__(
        self,
        thresholds: float | Sequence[float] | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(checked_thresholds(0.5 if thresholds is None else thresholds), name, dtype)
        self._asked_for = np.asarray(thresholds).tolist()
        self._build()
        self.accumulator = getattr(self, self._kept[0])

    def result(self) -> Tensor:
        return _one_or_all(self.accumulator.value)


class TruePositives(_Count):
    """How many yeses were predicted as yes.

    >>> deepkit.metrics.TruePositives()([1, 1, 0], [0.9, 0.8, 0.7])
    Tensor(2.)
    """

    _kept = ("true_positives",)


class FalsePositives(_Count):
    """How many noes were predicted as yes: the false alarms.

    >>> deepkit.metrics.FalsePositives()([1, 1, 0], [0.9, 0.8, 0.7])
    Tensor(1.)
    """

    _kept, __best_is__ = ("false_positives",), "min"


class TrueNegatives(_Count):
    """How many noes were predicted as no.

    >>> deepkit.metrics.TrueNegatives([0.5, 0.75])([1, 1, 0], [0.9, 0.8, 0.7])
    Tensor([0., 1.])
    """

    _kept = ("true_negatives",)


class FalseNegatives(_Count):
    """How many yeses were predicted as no: the misses.

    >>> deepkit.metrics.FalseNegatives(0.85)([1, 1, 0], [0.9, 0.8, 0.7])
    Tensor(1.)
    """

    _kept, __best_is__ = ("false_negatives",), "min"


class _Share(Confusion):
    def __init__(
        self,
        thresholds: float | Sequence[float] | None = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        default = [0.5] if top_k is None else [-math.inf]
        super().__init__(
            default if thresholds is None else checked_thresholds(thresholds), name, dtype
        )
        self._asked_for = np.asarray(thresholds).tolist()
        self.top_k = None if top_k is None else integer("top_k", top_k)
        self.class_id = class_id
        self._build()


class Precision(_Share):
    """The share of the predicted yeses that are right: `tp / (tp + fp)`.

    With `top_k`, only each sample's highest scores can mean yes. `class_id` picks one column.

    >>> deepkit.metrics.Precision()([1, 0, 1, 1], [0.9, 0.8, 0.1, 0.2])
    Tensor(0.5)
    """

    _kept = ("true_positives", "false_positives")

    def result(self) -> Tensor:
        return _one_or_all(self._precision())


class Recall(_Share):
    """The share of the true yeses that are found: `tp / (tp + fn)`. Also called sensitivity.

    With `top_k`, only each sample's highest scores can mean yes. `class_id` picks one column.

    >>> deepkit.metrics.Recall()([1, 1, 1, 1], [0.9, 0.3, 0.1, 0.2])
    Tensor(0.25)
    """

    _kept = ("true_positives", "false_negatives")

    def result(self) -> Tensor:
        return _one_or_all(self._recall())
