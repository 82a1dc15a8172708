"""Metrics over all thresholds at once: the area under a curve, or its best point."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import integer, number
from deepkit.configs.registry import Config
from deepkit.core.budget import afford
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.core.watched import defaults
from deepkit.metrics.confusion import Confusion, checked_thresholds


def _evenly_spaced(count: int) -> list[float]:
    afford(count, f"A list of {count:,} thresholds", 128)
    return np.linspace(0, 1, count).tolist()


class AUC(Confusion):
    """The area under the ROC curve: the chance that a random yes scores above a random no.

    The curve is sampled at `num_thresholds` even steps from 0 to 1, or at `thresholds`, so raw
    scores need `from_logits`. `curve="PR"` takes precision over recall, and "PRGAIN" their gains
    over guessing (Flach and Kull, 2015). "minoring" and "majoring" as the `summation_method` give
    bounds. With `multi_label`, each column has its own curve, and the areas are averaged.

    >>> deepkit.metrics.AUC()([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    Tensor(0.75)
    """

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: DTypeLike = None,
        thresholds: Sequence[float] | None = None,
        multi_label: bool = False,
        num_labels: int | None = None,
        label_weights: TensorLike = None,
        from_logits: bool = False,
    ) -> None:
        if thresholds is None:
            inner = _evenly_spaced(integer("num_thresholds", num_thresholds, 2))[1:-1]
        else:
            inner = sorted(checked_thresholds(thresholds))
        super().__init__([-defaults.epsilon, *inner, 1 + defaults.epsilon], name, dtype)
        self._asked_for, self.num_thresholds = None if thresholds is None else inner, len(inner) + 2
        self.curve = one_of("curve", str(curve).upper(), ("ROC", "PR", "PRGAIN"))
        methods = ("interpolation", "minoring", "majoring")
        self.summation_method = one_of("summation_method", str(summation_method).lower(), methods)
        self.multi_label, self.num_labels, self.from_logits = multi_label, num_labels, from_logits
        self.label_weights = None
        if label_weights is not None:
            given = np.ravel(label_weights).tolist()
            self.label_weights = [number("label_weights", weight) for weight in given]
        if num_labels and not multi_label:
            raise ValueError("`num_labels` belongs to `multi_label=True`. Set that, or drop it.")
        if num_labels or not multi_label:
            self._build((integer("num_labels", num_labels),) if num_labels else ())

    def _count(self, targets: Tensor, scores: Tensor, weights: Tensor, labels: int = 1) -> None:
        scores = ops.sigmoid(scores) if self.from_logits else ops.clip(scores, 0, 1)
        if self.label_weights and scores.shape[-1:] != (len(self.label_weights),):
            raise ValueError(
                f"`label_weights` has {len(self.label_weights)} entries, but needs one for each "
                f"column of predictions of shape {scores.shape}."
            )
        if self.multi_label:
            if not self._variables and scores.ndim == 2:
                self._build(scores.shape[1:])
            if scores.ndim != 2 or scores.shape[1:] != self.true_positives.shape[1:]:
                raise ValueError(
                    "With `multi_label`, predictions must have the shape (samples, labels), with "
                    f"the same labels each time, but got {scores.shape}."
                )
            labels = scores.shape[1]
        elif self.label_weights:
            weights = weights * ops.array(self.label_weights, weights.dtype)
        super()._count(targets, scores, weights, labels)

    def _points(self) -> tuple[Tensor, Tensor]:
        """Return the curve's x and y at each threshold. x falls as the threshold rises."""
        hits, alarms = self.true_positives, self.false_positives
        if self.curve == "ROC":
            return ops.divide_no_nan(alarms, alarms + self.true_negatives), self._recall()
        if self.curve == "PR":
            return self._recall(), self._precision()
        odds = ops.divide_no_nan(hits + self.false_negatives, alarms + self.true_negatives)
        recall_gain = 1 - odds * ops.divide_no_nan(self.false_negatives, hits)
        precision_gain = 1 - odds * ops.divide_no_nan(alarms, hits)
        return ops.where(hits == 0, 0, ops.maximum(recall_gain, 0)), precision_gain

    def _strips_of_precision(self) -> Tensor:
        """Between thresholds the counts change linearly, not their ratio (Davis, Goadrich 2006).

        With `hits = slope * yeses + offset`, precision is `slope + offset / yeses`, whose integral
        has a logarithm.
        """
        hits, yeses = self.true_positives, self.true_positives + self.false_positives
        gained = hits[:-1] - hits[1:]
        slope = ops.divide_no_nan(gained, ops.maximum(yeses[:-1] - yeses[1:], 0))
        offset = hits[1:] - slope * yeses[1:]
        growth = ops.where(yeses[1:] > 0, ops.divide_no_nan(yeses[:-1], yeses[1:]), 1)
        area = slope * (gained + offset * ops.log(growth))
        return ops.divide_no_nan(area, (hits + self.false_negatives)[1:])

    def result(self) -> Tensor:
        if not self._variables:
            return ops.zeros((), self.dtype)
        x, y = self._points()
        if self.summation_method != "interpolation":
            pick = ops.minimum if self.summation_method == "minoring" else ops.maximum
            strips = (x[:-1] - x[1:]) * pick(y[:-1], y[1:])
        elif self.curve == "PR":
            strips = self._strips_of_precision()
        else:
            strips = (x[:-1] - x[1:]) * (y[:-1] + y[1:]) / 2
        areas = ops.sum(strips, 0)
        if not (self.multi_label and self.label_weights):
            return ops.mean(areas)
        shares = ops.array(self.label_weights, areas.dtype)
        return ops.divide_no_nan(ops.sum(areas * shares), ops.sum(shares))

    def get_config(self) -> Config:
        config = super().get_config()
        return {key: x for key, x in config.items() if key != "thresholds" or x is not None}


class _BestPoint(Confusion):
    def __init__(
        self, num_thresholds: int, class_id: int | None, name: str | None, dtype: DTypeLike
    ) -> None:
        count = integer("num_thresholds", num_thresholds)
        super().__init__(_evenly_spaced(count) if count > 1 else [0.5], name, dtype)
        self.num_thresholds, self.class_id = count, class_id
        self._build()


class PrecisionAtRecall(_BestPoint):
    """The best precision of the thresholds that reach this `recall`.

    >>> deepkit.metrics.PrecisionAtRecall(1.0)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    Tensor(0.666667)
    """

    def __init__(
        self,
        recall: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.recall = number("recall", recall, 0, 1)

    def result(self) -> Tensor:
        return ops.max(ops.where(self._recall() >= self.recall, self._precision(), 0))


class RecallAtPrecision(_BestPoint):
    """The best recall of the thresholds that reach this `precision`.

    >>> deepkit.metrics.RecallAtPrecision(1.0)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    Tensor(0.5)
    """

    def __init__(
        self,
        precision: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.precision = number("precision", precision, 0, 1)

    def result(self) -> Tensor:
        return ops.max(ops.where(self._precision() >= self.precision, self._recall(), 0))


class SensitivityAtSpecificity(_BestPoint):
    """The best recall of the thresholds that reach this `specificity`, `tn / (tn + fp)`.

    >>> deepkit.metrics.SensitivityAtSpecificity(1.0)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    Tensor(0.5)
    """

    def __init__(
        self,
        specificity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.specificity = number("specificity", specificity, 0, 1)

    def result(self) -> Tensor:
        return ops.max(ops.where(self._specificity() >= self.specificity, self._recall(), 0))


class SpecificityAtSensitivity(_BestPoint):
    """The best specificity, `tn / (tn + fp)`, of the thresholds with this recall or more.

    >>> deepkit.metrics.SpecificityAtSensitivity(1.0)([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    Tensor(0.5)
    """

    def __init__(
        self,
        sensitivity: float,
        num_thresholds: int = 200,
        class_id: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.sensitivity = number("sensitivity", sensitivity, 0, 1)

    def result(self) -> Tensor:
        return ops.max(ops.where(self._recall() >= self.sensitivity, self._specificity(), 0))
