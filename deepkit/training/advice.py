"""Warnings that a teacher would give: about programs that run, but surely not as they were meant.

Each is given once, and only on firm evidence. Where the evidence is unclear, there is none.
"""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit import layers
from deepkit.autodiff.reverse import Record
from deepkit.configs.configurable import is_built_in
from deepkit.core import nest
from deepkit.core.aliases import Array, Nest
from deepkit.core.devices import is_device_array, to_host
from deepkit.core.dtypes import is_number
from deepkit.core.errors import warn
from deepkit.core.tensor import Tensor
from deepkit.layers.network import warn_of_order
from deepkit.layers.state import all_layers, network_of
from deepkit.losses.loss import Loss
from deepkit.ops.ragged import without_masks

if TYPE_CHECKING:
    from deepkit.models.model import Model

_ONLY_MOVE = ("reshape", "broadcast", "broadcast_to", "permute", "transpose")  # primitives
_KEEP_SCALE = (
    *("Flatten", "Reshape", "Permute", "Identity", "Resizing", "CenterCrop", "Random"),
    *("Dropout", "SpatialDropout", "MaxPool", "AveragePool", "ZeroPadding", "Cropping"),
)
_WEIGH = ("Dense", "Conv", "SeparableConv", "DepthwiseConv", "SimpleRNN", "LSTM", "GRU")


# The last layer and the loss


def crossentropy_of(loss: Loss | None) -> str | None:
    """Return the activation that gives the probabilities for a built-in cross-entropy."""
    function = getattr(loss, "fn", None)
    name = getattr(function, "__name__", "")
    if not (is_built_in(function) and name.endswith("crossentropy")):
        return None
    return "sigmoid" if name.startswith("binary") else "softmax"


def about_output(loss: Loss, name: str, y_pred: Nest) -> str | None:
    """Return what is wrong with feeding this output to this loss, if anything."""
    if not isinstance(y_pred, Tensor):
        return None
    activation, axes, _ = getattr(y_pred, "_logits", (None, None, None))
    if activation == "softmax" and axes == (y_pred.ndim - 1,) and y_pred.shape[1:][-1:] == (1,):
        return (
            f"The output {name!r} is a softmax over one unit, so it is always 1 and the model "
            "can't learn. For two classes, use `activation='sigmoid'` with 'binary_crossentropy'."
        )
    if (wanted := crossentropy_of(loss)) is None:
        return None
    if getattr(loss, "from_logits", False):
        return activation and (
            f"The loss {loss.name!r} has `from_logits=True`, so it expects raw scores, but the "
            f"output {name!r} has been through a {activation} already. The loss applies another, "
            "and learning slows down. Remove either the activation or `from_logits=True`."
        )
    if _is_raw(y_pred):
        return (
            f"The loss {loss.name!r} expects probabilities, but the output {name!r} holds raw "
            "scores, which may be negative or above 1. Give the last layer "
            f"`activation='{wanted}'`, or the loss `from_logits=True`."
        )
    return None


def _is_raw(y_pred: Tensor) -> bool:
    """Say whether the tape shows that the last op added a trained bias, or was a tanh or a ReLU."""
    record = _source(getattr(y_pred, "_note", None))
    if _op_of(record) == "add" and record is not None:
        return any(each and each.step is None for each in map(_source, record.parents))
    return _op_of(record) in ("tanh", "relu")


def _op_of(record: Record | None) -> str | None:
    return record.step[0].name if record and isinstance(record.step, tuple) else None


def _source(record: Any) -> Record | None:
    """Go back past the ops that only move numbers about."""
    while isinstance(record, Record) and _op_of(record) in _ONLY_MOVE:
        record = record.parents[0]
    return record if isinstance(record, Record) else None


# The inputs


def check_pixels(model: Model, x: Nest) -> None:
    """Warn if a batch of pixels from 0 to 255 goes straight into weights."""
    network = network_of(model)
    if network is None or not all(map(is_built_in, (type(model).call, type(model).train_step))):
        return  # the user's code may scale them
    if has_normalization(model):
        return
    for placeholder, batch in zip(network.inputs, network.match(without_masks(x)), strict=True):
        first = _first_weighing(network, placeholder)
        if first is not None and are_pixels(batch):
            warn(
                f"The inputs look like pixels from 0 to 255, and reach the layer {first.name!r} "
                "unscaled. Initial weights and learning rates are made for numbers near 1, so "
                "training will be erratic. Divide by 255, or begin with `layers.Rescaling(1/255)`."
            )
            return


def has_normalization(model: Model) -> bool:
    return any("Normalization" in type(layer).__name__ for layer in all_layers(model))


def _first_weighing(network: Any, placeholder: Any) -> Any:
    """Return a trainable layer whose weights meet this input's numbers at their own scale."""
    unscaled = {placeholder}
    for call in network.calls:
        layer = call.function
        if not isinstance(layer, layers.Layer) or not is_built_in(type(layer).call):
            continue
        if len(call.inputs) != 1 or call.inputs[0] not in unscaled:
            continue
        name, inner = type(layer).__name__, network_of(layer)
        if inner is not None:
            if found := _first_weighing(inner, inner.inputs[0]):
                return found
            names = (type(each.function).__name__ for each in inner.calls)
            if all(each.startswith(_KEEP_SCALE) for each in names):
                unscaled.update(nest.leaves(call.result))
        elif name.startswith(_KEEP_SCALE):
            unscaled.update(nest.leaves(call.result))
        elif name.startswith(_WEIGH) and layer.trainable:  # a frozen one may be made for 0 to 255
            return layer
    return None


def _on_host(array: Array) -> np.ndarray:
    return to_host(array) if is_device_array(array) else np.asarray(array)


def are_pixels(batch: Nest) -> bool:
    if batch is None or batch.dtype.kind not in "iuf" or math.prod(batch.shape[1:]) < 64:
        return False
    values = _on_host(batch[:32])
    if values.min() < 0 or not 200 <= values.max() <= 255 or (values > 100).mean() < 0.01:
        return False
    has_channels = values.ndim == 4 and bool({1, 3} & {values.shape[1], values.shape[3]})
    return has_channels or bool((values % 1 == 0).all())  # resizing makes fractions


# The labels


def check_order(y_pred: Nest, **arguments: Nest) -> None:
    """Warn of a list for a dict of outputs, which might follow the dict and not the alphabet."""
    if not isinstance(y_pred, dict) or list(y_pred) == sorted(y_pred):
        return
    for name, given in arguments.items():
        if isinstance(given, (list, tuple)) and len(given) == len(y_pred):
            by_key = dict(zip(sorted(y_pred), given, strict=True))
            if not all(map(operator.is_, given, (by_key[key] for key in y_pred))):
                warn_of_order("outputs", y_pred, f"the list in `{name}`")
                return


def check_split(losses: Any, kept: Nest, held_out: Nest) -> None:
    """Warn if `validation_split` has cut data that are sorted by class."""
    losses, kept, held_out = map(nest.leaves, (losses, kept, held_out))
    if not (len(losses) == len(kept) == 1 and crossentropy_of(losses[0])):
        return
    first, last = _classes(kept[0]), _classes(held_out[0])
    if first is None or last is None:
        return
    labels = np.concatenate([first, last])
    classes, unseen = np.unique(labels), np.setdiff1d(last, first)
    is_sorted = np.count_nonzero(labels[1:] != labels[:-1]) == len(classes) - 1
    is_lopsided = np.isin(last, unseen).sum() >= max(len(last) / 4, 10 * len(unseen))
    if len(labels) < max(20, 5 * len(classes)) or len(classes) < 2:
        return
    if len(unseen) and (is_sorted or is_lopsided):
        effect = f"training never sees the classes {_listed(unseen)}"
    elif is_sorted and len(np.unique(last)) < len(classes):
        effect = f"validation sees only the classes {_listed(np.unique(last))}"
    else:
        return
    warn(
        "`validation_split` holds out the last samples, before any shuffling. These data are "
        f"sorted by class, so {effect}. Shuffle them first: `order = "
        "np.random.permutation(len(x))`, then `fit(x[order], y[order], ...)`."
    )


def _classes(y: Nest) -> np.ndarray | None:
    """Return each sample's class, for labels and one-hot rows."""
    if y is None or not is_number(y.dtype) or y.ndim > 2:
        return None
    y = _on_host(y)
    if y.ndim == 2 and y.shape[1] > 1:
        is_one_hot = (y.max(axis=1) == 1).all() and (y.sum(axis=1) == 1).all()
        return y.argmax(axis=1) if is_one_hot else None
    return y.ravel().astype(int) if np.isfinite(y).all() and (y % 1 == 0).all() else None


def _listed(classes: np.ndarray) -> str:
    return ", ".join(map(str, classes[:10])) + ", ..." * (len(classes) > 10)


# The loss


def check_losses(losses: list[float], first: int, epoch: int) -> None:
    """Warn if the first NaN among the steps' `losses` is in this epoch, which began at `first`."""
    if not np.isnan(losses[first:]).any() or (place := int(np.isnan(losses).argmax())) < first:
        return
    finite = [loss for loss in losses[:place] if math.isfinite(loss)]
    if finite and (len(finite) < place or abs(finite[-1]) > 1e3 * abs(finite[0])):
        cause = f"It had grown from {finite[0]:.3g} to {finite[-1]:.3g}: lower the learning rate."
    else:
        cause = "Look for infinite data, a division by 0, or a log or root of 0 or less."
    warn(
        f"The loss became NaN in step {place - first + 1} of epoch {epoch + 1}, and a model can't "
        f"recover from that. {cause} To find the op that makes the NaN, make the model anew and "
        "call `fit` inside `with deepkit.detect_nan():`."
    )
