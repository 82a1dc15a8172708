"""Where a model behaves differently in training and in inference."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from deepkit.core import nest
from deepkit.teaching.diagnosis.case import Case
from deepkit.teaching.diagnosis.inputs import noisy_layers, without_noise
from deepkit.teaching.diagnosis.report import Finding
from deepkit.teaching.diagnosis.suspects import CLEARLY, Suspect
from deepkit.teaching.diagnosis.trials import Change
from deepkit.teaching.diagnosis.weights import names
from deepkit.teaching.pages import number
from deepkit.teaching.watching import Visit, numbers, with_weights


def batch_norms(case: Case) -> list[Visit]:
    return [
        v for v in case.at_start.visits if hasattr(v.layer, "moving_mean") and v.layer.trainable
    ]


def lagging_statistics(case: Case) -> Iterator[Finding]:
    visits = batch_norms(case)
    if not (visits and case.steps_taken and case.score and case.score.error > CLEARLY):
        return
    on_batch = case.judged(
        case.held, {}, {v.layer: lambda v: v.again(training=True) for v in visits}
    )
    if on_batch.error > min(case.score.error, 1) - CLEARLY or case.batch_size <= 4:
        return
    momentum = max(vars(visit.layer)["momentum"] for visit in visits)
    left = momentum**case.steps_taken
    yield Finding(
        "BatchNormalization's moving averages lag behind",
        f"With the batch's own statistics, as in training, the model has {on_batch.words}. With "
        f"the moving averages of {names(visits)}, as in validation, it has {case.score.words}."
        + f" After {case.steps_taken:,} steps, {left:.0%} of those is still their first value."
        * (left > 0.005),
        f"With a momentum of {momentum:g}, the averages need several times "
        f"{number(1 / max(1 - momentum, 1e-9))} steps to follow the data. Lower it, or train for "
        "longer.",
        f"layers.BatchNormalization(momentum={min(0.9, 1 - min(10 / case.steps_taken, 0.5)):.2g})",
    )


def tiny_batches(case: Case) -> Iterator[Suspect]:
    if (visits := batch_norms(case)) and case.batch_size <= 4:
        finding = Finding(
            "The batches are too small for BatchNormalization",
            f"The batch size is {case.batch_size}, and {names(visits)} takes its mean and "
            "variance from the batch.",
            "So few samples give statistics that are mostly noise, and a single sample is "
            "normalized to exactly 0. Use larger batches, or LayerNormalization.",
            "model.fit(x, y, batch_size=32)",
        )
        yield Suspect(finding, Change(batch_size=32), is_glaring=True)


def random_in_inference(case: Case) -> list[Visit]:
    """Return the layers that draw random numbers even when the model isn't training."""
    found = []
    for visit in case.in_inference.visits:
        if not getattr(visit.layer, "stateful", False):
            with with_weights(case.weights):
                a, b = (numbers(nest.leaves(visit.again())[0]) for _ in range(2))
            if a.dtype.kind == "f" and (
                a.shape != b.shape or not np.allclose(a, b, equal_nan=True)
            ):
                found.append(visit)
    return found


def noise_left_on(case: Case) -> Iterator[Finding]:
    noisy = [visit.layer for visit, _ in noisy_layers(case)]
    visits = [visit for visit in random_in_inference(case) if visit.layer in noisy]
    if not (visits and case.score):
        return
    calm = case.judged(case.held, case.weights, {v.layer: without_noise for v in visits})
    if calm.error < case.score.error - CLEARLY / 2:
        yield Finding(
            f"{type(visits[0].layer).__name__} stays on in inference",
            f"Two predictions for the same sample differ, because of {names(visits)}. The model "
            f"has {case.score.words}, and without that noise {calm.words}.",
            "A fixed `training=True` keeps the layer random in `predict` and `evaluate` too. "
            "Leave it out, unless you mean to average many predictions.",
            "x = dropout(x)  # and not `dropout(x, training=True)`",
        )
