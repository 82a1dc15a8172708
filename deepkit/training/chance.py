"""Telling, at the end of `fit`, that the model does no better than one that ignores its inputs."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.callbacks.history import History
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.devices import to_host
from deepkit.core.dtypes import is_number
from deepkit.core.errors import warn
from deepkit.data.arrays import ArrayBatches
from deepkit.data.batches import Batches
from deepkit.training.setup import loss_of, setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_FEWEST_STEPS = 50  # a shorter run may only be a test of the code
_ENOUGH_TARGETS = 2**15  # elements
_NEARLY = 0.98


def _entropy(shares: np.ndarray) -> float:
    return float(-np.sum(shares * np.log(np.where(shares > 0, shares, 1))))


def _by_chance(loss: Any, y: np.ndarray) -> tuple[float, float | None] | None:
    """Return the least loss of a constant answer, and for classes that answer's accuracy."""
    name = loss.fn.__name__ if is_built_in(getattr(loss, "fn", None)) else ""
    is_usual = (
        loss.reduction in ("sum_over_batch_size", "mean") and vars(loss).get("axis", -1) == -1
    )
    if not is_usual or vars(loss).get("ignore_class") is not None:
        return None
    rows = y.reshape(-1, y.shape[-1] if y.ndim > 1 else 1)
    if name == "mean_squared_error":
        return float(rows.var(axis=0).mean()), None
    if name == "mean_absolute_error":
        return float(np.abs(rows - np.median(rows, axis=0)).mean()), None
    if name == "sparse_categorical_crossentropy":
        shares = np.unique(y, return_counts=True)[1][None] / y.size
    elif name == "categorical_crossentropy":
        shares = rows.mean(axis=0)[None]
    elif name == "binary_crossentropy":
        shares = np.stack([rows.mean(axis=0), 1 - rows.mean(axis=0)], axis=1)
    else:
        return None
    smoothing = vars(loss).get("label_smoothing", 0)
    smoothed = shares * (1 - smoothing) + smoothing / shares.shape[1]
    return _entropy(smoothed) / len(shares), float(shares.max(axis=1).mean())


def _verdict(model: Model, batches: ArrayBatches, history: History) -> str | None:
    compiled, logs = loss_of(model), history.history
    losses, targets = nest.leaves(compiled and compiled.losses), nest.leaves(batches.parts[1])
    if not (compiled and len(losses) == len(targets) == 1 and is_number(targets[0].dtype)):
        return None
    # The stride is odd, so that classes that take turns are all seen.
    y = to_host(targets[0][:: targets[0].size // _ENOUGH_TARGETS | 1]).astype("float64")
    if "loss" not in logs or compiled.weights or not (chance := _by_chance(losses[0], y)):
        return None
    steps = history.batch_losses
    loss = min(logs["loss"][-1], float(np.mean(steps[-len(steps) // 10 :])))
    if not loss >= _NEARLY * chance[0] > 0:
        return None
    accuracy = logs.get("accuracy", logs.get("acc", [None]))[-1]
    if accuracy is not None and chance[1] is not None:
        if accuracy > chance[1] + max(1.5 / math.sqrt(batches.samples), 0.02):
            return None
        return f"its accuracy is {accuracy:.1%}, and always naming one class gives {chance[1]:.1%}"
    if model.losses or any(each.activity_regularizer for each in model.layers):
        return None  # the loss holds more than the predictions' errors
    return f"its loss is {loss:.3g}, and always giving the same answer has {chance[0]:.3g}"


def check_against_chance(model: Model, batches: Batches, history: History) -> None:
    """Warn once if training on arrays, with a usual loss, has ended where guessing would."""
    setup, methods = setup_of(model), (type(model).train_step, type(model).compute_loss)
    is_plain = isinstance(batches, ArrayBatches) and len(batches.parts) == 2
    is_long = len(history.batch_losses) >= _FEWEST_STEPS
    if not (is_plain and is_long and all(map(is_built_in, methods))) or "chance" in setup.advised:
        return
    assert isinstance(batches, ArrayBatches)
    if verdict := _verdict(model, batches, history):
        setup.advised.add("chance")
        warn(f"The model does no better than chance: {verdict}. `model.diagnose(x, y)` says why.")
