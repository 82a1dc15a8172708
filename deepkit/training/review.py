"""A look at a step's first batch, once the model and its metrics are surely built."""

from __future__ import annotations

import contextlib

from deepkit.core import nest
from deepkit.core.aliases import Array
from deepkit.core.devices import to_host
from deepkit.core.dtypes import is_number
from deepkit.core.errors import warn
from deepkit.core.rows import gathered
from deepkit.data.batches import Batch, unpack_x_y_sample_weight
from deepkit.losses.loss import Loss
from deepkit.metrics.accuracy import Accuracy, CategoricalAccuracy
from deepkit.training import advice
from deepkit.training.objectives import Entry
from deepkit.training.outputs import for_each_output
from deepkit.training.setup import setup_of
from deepkit.training.step import Step


def review(step: Step, batch: Batch) -> None:
    """Warn of unscaled pixels, and of metrics that can't mean what they were chosen for."""
    setup, step.is_reviewed = setup_of(step.model), True
    x, y, _ = unpack_x_y_sample_weight(nest.map_leaves(gathered, batch))
    if step.mode == "train" and "pixels" not in setup.advised:
        setup.advised.add("pixels")
        advice.check_pixels(step.model, x)
    if setup.metrics is None:
        return
    doubts = []
    with contextlib.suppress(ValueError):  # a step of the user's may give them other targets
        names = setup.metrics.names_of_outputs
        targets = for_each_output(y, names, "y")
        losses = for_each_output(setup.loss and setup.loss.losses, names, "loss")
        for entry in setup.metrics.entries:
            doubts.append(_doubt_about(entry, targets[entry.place], losses[entry.place]))
    for doubt in doubts:
        if doubt and doubt not in setup.advised:
            setup.advised.add(doubt)
            warn(doubt)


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
    return None


def _has_several_labels(targets: Array) -> bool:
    if getattr(targets, "ndim", 0) < 2 or not is_number(targets.dtype):
        return False
    targets = to_host(targets)
    return bool(((targets == 0) | (targets == 1)).all() and (targets.sum(axis=-1) > 1).any())
