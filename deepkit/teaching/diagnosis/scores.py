"""How good predictions are, on one scale for all tasks: 0 is perfect, and 1 is chance.

The error is the squared error over the targets' variance. For classes, that is taken on the
probabilities, and a model that is right but unsure of itself is judged by its mistakes instead.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit.configs.configurable import is_built_in
from deepkit.losses.loss import Loss
from deepkit.teaching.pages import number
from deepkit.teaching.watching import numbers

CLASSES, YES_OR_NO, QUANTITY, UNKNOWN = "classes", "yes or no", "quantity", "unknown"
WORST = 10.0  # the error of NaN, and of whatever is further off
_QUANTITIES = ("mean_", "huber", "log_cosh", "poisson")
_FOR_A_MISTAKE = 1.5  # about what the squared error of an honest classifier is, for each mistake


class Score(NamedTuple):
    error: float
    words: str  # as in "the model has ..."


def combined(scores: Sequence[Score]) -> Score:
    return Score(float(np.mean([s.error for s in scores])), " and ".join(s.words for s in scores))


def _kind_of(loss: Loss) -> str:
    function: Any = getattr(loss, "fn", None)
    name = function.__name__ if is_built_in(function) and vars(loss).get("axis", -1) == -1 else ""
    if "categorical" in name:
        return CLASSES
    if name.startswith("binary") or name.endswith("hinge"):
        return YES_OR_NO
    return QUANTITY if name.startswith(_QUANTITIES) else UNKNOWN


class Answers:
    """One output's targets and predictions: a row for each sample, or for each place in one."""

    def __init__(self, loss: Loss, name: str, y: Any, output: Any, weights: Any, mask: Any) -> None:
        self.loss, self.name, self.kind = loss, name, _kind_of(loss)
        self.y, self.output, self.sample_weights = np.asarray(y), output, weights
        self.width = output.shape[-1] if output.ndim > 1 else 1
        self.raw = output.reshape(-1, self.width).astype("float64")
        self.is_sparse = self.y.size * self.width == output.size > self.y.size
        self.fits = self.y.size == output.size or (self.is_sparse and self.kind == CLASSES)
        if not self.fits or self.y.dtype.kind not in "biuf":
            self.kind = UNKNOWN
            return
        self.weights = np.ones(len(self.raw))
        for factor in (weights, mask):
            if factor is not None and not len(self.raw) % factor.size:
                self.weights *= np.repeat(factor.ravel(), len(self.raw) // factor.size)
        if self.is_sparse:
            self.targets = (self.y.reshape(-1, 1) == np.arange(self.width)).astype("float64")
            self.weights *= self.y.ravel() != vars(loss).get("ignore_class")
        else:
            self.targets = self.y.reshape(self.raw.shape).astype("float64")
        if self.kind == YES_OR_NO:
            self.targets = self.targets.clip(0, 1)  # a hinge's are -1 and 1

    @property
    def takes_scores(self) -> bool:
        """Whether the loss wants raw scores, rather than probabilities."""
        function = getattr(self.loss, "fn", None)
        return vars(self.loss).get("from_logits") or "hinge" in getattr(function, "__name__", "")

    @property
    def predictions(self) -> np.ndarray:
        if self.kind == CLASSES:
            rows = self.raw - self.raw.max(axis=1, keepdims=True)
            rows = np.exp(rows) if self.takes_scores else self.raw.clip(1e-7, None)
            return rows / rows.sum(axis=1, keepdims=True)
        if self.kind == YES_OR_NO:
            return 1 / (1 + np.exp(-self.raw)) if self.takes_scores else self.raw.clip(0, 1)
        return self.raw

    def classes(self, rows: np.ndarray) -> np.ndarray:
        return rows.argmax(axis=1)[:, None] if self.kind == CLASSES else (rows > 0.5).astype(int)

    @property
    def labels(self) -> np.ndarray | None:
        """Each row's one class, if the task is to name that."""
        if self.kind == CLASSES or (self.kind == YES_OR_NO and self.width == 1):
            is_crisp = self.kind == CLASSES or np.isin(self.targets, (0, 1)).all()
            return self.classes(self.targets)[:, 0] if is_crisp else None
        return None

    def _mean(self, rows: np.ndarray) -> np.ndarray:
        return self.weights @ rows / max(self.weights.sum(), 1e-30)

    def loss_of(self, output: np.ndarray) -> float:
        given = np.broadcast_to(output, self.output.shape).astype(self.output.dtype)
        return float(np.mean(numbers(self.loss(self.y, given, self.sample_weights))))

    def chance_loss(self) -> float:
        """Return the least loss that was found for giving all samples the same answer."""
        guesses = [np.nan_to_num(self.raw.mean(axis=0))]
        if self.fits and self.y.dtype.kind in "biuf":
            is_known = self.kind != UNKNOWN
            rows = self.targets if is_known else self.y.reshape(self.raw.shape)
            mean = self._mean(rows) if is_known else rows.mean(axis=0)
            guesses += [mean, np.median(rows, axis=0)]
            if self.takes_scores:
                guesses += [np.log(mean + 1e-9), np.log((mean + 1e-9) / (1 + 1e-9 - mean))]
        return float(np.nanmin([*map(self.loss_of, guesses), math.inf]))

    def score(self, predictions: np.ndarray | None = None) -> Score:
        """Judge the model's own predictions, or others in the same rows."""
        if not np.isfinite(self.raw if predictions is None else predictions).all():
            return Score(WORST, "predictions that are NaN or infinite")
        if self.kind == UNKNOWN:
            loss, chance = self.loss_of(self.output), self.chance_loss()
            error = 1 + (loss - chance) / max(abs(chance), 1e-12)
            return Score(
                float(np.clip(np.nan_to_num(error, nan=WORST), 0, WORST)),
                f"a loss of {number(loss)}",
            )
        predictions = self.predictions if predictions is None else predictions
        mean = self._mean(self.targets)
        variance = self._mean((self.targets - mean) ** 2).sum()
        error = self._mean((self.targets - predictions) ** 2).sum() / max(variance, 1e-30)
        words = f"a squared error of {number(error, 2)} times the targets' variance"
        is_soft = self.kind == YES_OR_NO and not np.isin(self.targets, (0, 1)).all()
        if self.kind != QUANTITY and not is_soft:
            right = self.classes(self.targets)
            wrong, by_chance = (
                self._mean(self.classes(rows) != right).mean() for rows in (predictions, mean[None])
            )
            ratio = wrong / max(by_chance, 1e-30)
            error = min(error, _FOR_A_MISTAKE * ratio, max(ratio, 1))
            words = f"an accuracy of {np.mean(self.classes(predictions) == right):.0%}"
        return Score(float(min(np.nan_to_num(error, nan=WORST), WORST)), words)
