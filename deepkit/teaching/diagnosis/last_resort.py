"""What can still be said about a model that fails, when no single cause has been confirmed."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deepkit.teaching.diagnosis import steps
from deepkit.teaching.diagnosis.case import Case, Trial
from deepkit.teaching.diagnosis.inputs import noisy_layers, span, without_noise
from deepkit.teaching.diagnosis.layers import is_linear
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.trials import Change
from deepkit.teaching.pages import number
from deepkit.teaching.watching import numbers

ONE_BATCH = 16
_UNSAFE = (
    "A logarithm or a root of 0 or less, or a division by 0, gives NaN, and one such step spoils "
    "all weights. Keep those arguments away from 0."
)


def memorized(case: Case) -> Trial | None:
    """Train a copy on one small batch, which any model that works can learn by heart."""
    calm = {visit.layer: without_noise for visit, _ in noisy_layers(case)}
    return case.trial(Change(stand_ins=calm), case.first(ONE_BATCH))


def not_finite(case: Case) -> Iterator[Finding]:
    """NaN before any step, from finite data and weights."""
    probe = case.at_start
    if not all(np.isfinite(case.value(w, case.start)).all() for w in case.model.trainable_weights):
        return
    floats = [v for v in probe.visits if numbers(v.y).dtype.kind == "f"]
    if first := next((v for v in floats if not np.isfinite(numbers(v.y)).all()), None):
        title = f"The layer {first.layer.name!r} gives NaN or infinity"
        evidence = f"It does so before any training, for inputs {span(numbers(first.x))}."
    elif not np.isfinite(probe.loss):
        title = "The loss function gives NaN or infinity"
        evidence = f"The first loss is {probe.loss}, though all of the model's outputs are finite."
    elif any(g is not None and not np.isfinite(g).all() for g in probe.gradients.values()):
        title = "A gradient is NaN or infinite"
        evidence = (
            f"The first loss is {number(probe.loss)}, but its gradient isn't finite. A root has "
            "no slope at 0."
        )
    else:
        return
    yield Finding(
        title, evidence, _UNSAFE, "ops.log(ops.maximum(x, 1e-7))  # or ops.sqrt(x + 1e-7)"
    )


def unrelated(case: Case) -> Iterator[Finding]:
    """Nothing does better than chance on samples that it hasn't seen."""
    if not (case.score and case.has_trained and case.held.size >= 30 and case.is_split):
        return
    seen, by_luck = case.validation_score or case.score, 1 - case.noise / 2
    if seen.error < (0.9 if case.validation_score else 0.6):
        return
    if case.baseline and case.baseline.error < by_luck:
        return
    steps.sweep(case)
    tried = [*(trial.score for trial in case.trials.values()), *filter(None, [case.baseline])]
    if not tried or min(tried).error < by_luck:
        return
    yield Finding(
        "The labels seem unrelated to the inputs",
        f"The model has {seen.words}{' on validation data' * bool(case.validation_score)}. Of "
        f"{len(tried)} other attempts, the best had {min(tried).words} on samples that it hadn't "
        "seen: no better than chance.",
        "Most often, `x` and `y` were shuffled, sorted or sliced separately, so that they no "
        "longer belong together. Otherwise, the inputs don't hold what the targets depend on.",
        "order = np.random.permutation(len(x))\nx, y = x[order], y[order]  # one order for both",
    )


def remainder(case: Case) -> Iterator[Finding]:
    assert case.score is not None
    has = f"On its training data, the model has {case.score.words}."
    if "NaN" in case.score.words:
        yield Finding(
            "Training has turned the weights into NaN",
            f"{has} No lower learning rate mends that.",
            f"{_UNSAFE} To find the op, make the model anew and train it in this block.",
            "with deepkit.detect_nan():\n    model.fit(x, y)",
        )
        return
    if case.baseline and case.baseline.error < 0.9:
        has += f" A simple method has {case.baseline.words}, even on samples that it hasn't seen."
    if batch := memorized(case):
        has += f" Trained on {ONE_BATCH} samples alone, a copy had {batch.score.words} on them."
    if is_linear(case):
        title = "The model is too simple for these data"
        cause = (
            "It is linear, so it can only draw straight lines, and underfits. Add a hidden layer "
            "with a non-linear activation."
        )
    else:
        title = "The model underfits"
        cause = (
            f"No single fault was found. With {case.model.count_params():,} weights it may be too "
            "small, or of the wrong kind for these data, or need much longer. Try more units and "
            "more epochs."
        )
    yield Finding(title, has, cause, 'layers.Dense(128, activation="relu")')
