"""A look at a step's first batch, once the model and its metrics are surely built."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import numpy as np

from deepkit.core import nest
from deepkit.core.aliases import Array, Nest
from deepkit.core.devices import to_host
from deepkit.core.dtypes import is_number
from deepkit.core.errors import warn
from deepkit.core.rows import gathered
from deepkit.data.batches import Batch, unpack_x_y_sample_weight
from deepkit.losses.loss import Loss
from deepkit.metrics.accuracy import Accuracy, BinaryAccuracy, CategoricalAccuracy
from deepkit.training import advice
from deepkit.training.objectives import Entry
from deepkit.training.outputs import for_each_output
from deepkit.training.setup import setup_of
from deepkit.training.step import Step

if TYPE_CHECKING:
    from deepkit.models.model import Model


def review(step: Step, batch: Batch) -> None:
    """Warn of unscaled pixels, and of metrics that can't mean what they were chosen for."""
    setup, step.is_reviewed = setup_of(step.model), True
    x, y, _ = unpack_x_y_sample_weight(nest.map_leaves(gathered, batch))
    if step.mode == "train" and "pixels" not in setup.advised:
        setup.advised.add("pixels")
        advice.check_pixels(step.model, x)
    for doubt in doubts_about_metrics(step.model, y):
        if doubt not in setup.advised:
            setup.advised.add(doubt)
            warn(doubt)


def doubts_about_metrics(model: Model, y: Nest) -> list[str]:
    """Each ends in a sentence that gives the `metrics` to write."""
    setup, doubts = setup_of(model), []
    if setup.metrics is None:
        return []
    with contextlib.suppress(ValueError):  # a step of the user's may give them other targets
        names = setup.metrics.names_of_outputs
        targets = for_each_output(y, names, "y")
        losses = for_each_output(setup.loss and setup.loss.losses, names, "loss")
        for entry in setup.metrics.entries:
            doubts.append(_doubt_about(entry, targets[entry.place], losses[entry.place]))
    return [*filter(None, doubts)]


def _doubt_about(entry: Entry, targets: Array, loss: Loss | None) -> str | None:
    if type(entry.metric) is Accuracy and (entry.has_probabilities or advice.crossentropy_of(loss)):
        return (
            f"The metric {entry.name!r} is `Accuracy()`, which counts the predictions that equal "
            "their targets exactly. Probabilities and scores never do, so it stays near 0. Write "
            "`metrics=['accuracy']`, which picks the accuracy that fits."
        )
    if type(entry.metric) is CategoricalAccuracy and _has_several_labels(targets):
        return (
            f"The metric {entry.name!r} compares only the likeliest class with the first label, "
            "but some samples have several labels. Use `metrics=['binary_accuracy']`, or `F1Score`."
        )
    if type(entry.metric) in (BinaryAccuracy, CategoricalAccuracy) and _are_quantities(
        targets, loss
    ):
        return (
            f"The metric {entry.name!r} counts right classes, but this is a regression: the "
            "targets are quantities, which a prediction can only come near. Write "
            "`metrics=['mae']`."
        )
    return None


def _are_quantities(targets: Array, loss: Loss | None) -> bool:
    name = getattr(getattr(loss, "fn", None), "__name__", "")
    if not (name.startswith(("mean_", "huber", "log_cosh")) and getattr(targets, "ndim", 0)):
        return False
    targets = to_host(targets)
    are_shares = targets.ndim > 1 and targets.min() >= 0 and np.allclose(targets.sum(-1), 1, 0.01)
    return not (are_shares or np.isin(targets, (0, 1)).all())


def _has_several_labels(targets: Array) -> bool:
    if getattr(targets, "ndim", 0) < 2 or not is_number(targets.dtype):
        return False
    targets = to_host(targets)
    return bool(((targets == 0) | (targets == 1)).all() and (targets.sum(axis=-1) > 1).any())
