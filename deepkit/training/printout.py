"""The printout of `fit(print_config=True)`: how a model is about to be trained."""

from __future__ import annotations

import inspect
from typing import TYPE_CHECKING, Any

from deepkit.core import nest
from deepkit.data.arrays import ArrayBatches
from deepkit.data.batches import Batches
from deepkit.layers.state import all_layers
from deepkit.training.setup import setup_of

if TYPE_CHECKING:
    from deepkit.models.model import Model

_ORDERS = {
    True: "shuffled",
    False: "in order",
    "batch": "in shuffled batches",
    "sample": "drawn at random",
}
_UNINTERESTING = ("name", "dtype", "fn")


def configuration_lines(
    model: Model, training: Batches, validation: Batches | None, epochs: float, callbacks: Any
) -> list[str]:
    """Return a line for each choice that was made."""
    given = setup_of(model).given
    trained = model.trainable_weights
    layers = list(all_layers(model))
    penalties = [f"{_words(w.regularizer)} on {w.path}" for w in trained if w.regularizer] + [
        f"{_words(layer.activity_regularizer)} on the output of {layer.name}"
        for layer in layers
        if layer.activity_regularizer
    ]
    size = f"{sum(weight.size for weight in trained):,} trainable weights"
    steps = f", of {training.steps:,} step{'s' * (training.steps > 1)}" if training.steps else ""
    rows = {
        "Model": f"{model.name}, {size if trained or model.built else 'not built yet'}",
        "Optimizer": _words(model.optimizer),
        "Loss": _words(model.loss),
        "Loss weights": _words(given["loss_weights"]),
        "Penalties": ", ".join(penalties),
        "Constraints": ", ".join(
            f"{_words(w.constraint)} on {w.path}" for w in trained if w.constraint
        ),
        "Metrics": _words(given["metrics"]),
        "Weighted metrics": _words(given["weighted_metrics"]),
        "Data": _data(training),
        "Validation": validation and _data(validation),
        "Epochs": f"{epochs:g}{steps}",
        "Callbacks": ", ".join(type(each).__name__ for each in nest.leaves(callbacks) if each),
        "Steps": "eager" if model.run_eagerly or not model.jit_compile else "compiled",
    }
    width = max(len(name) for name, text in rows.items() if text)
    return [f"{name:{width}}  {text}" for name, text in rows.items() if text]


def _data(batches: Batches) -> str:
    if not isinstance(batches, ArrayBatches):
        return "ready-made batches"
    if batches.batch_size >= batches.samples and batches.shuffle != "sample":
        return f"{batches.samples:,} samples in one batch"
    order = _ORDERS[batches.shuffle]
    return f"{batches.samples:,} samples, {order}, {batches.batch_size:,} at a time"


def _words(thing: object) -> str:
    """Write an object as the call that makes it, without the arguments that are switched off."""
    if thing is None or isinstance(thing, str):
        return thing or ""
    if isinstance(thing, float):
        return f"{thing:g}"
    if isinstance(thing, (list, tuple)):
        return ", ".join(_words(each) or "None" for each in thing)
    if isinstance(thing, dict) and "class_name" not in thing:
        return "; ".join(f"{key}: {_words(each)}" for key, each in thing.items())
    if isinstance(thing, dict):
        name, config = thing["class_name"], thing["config"]
    elif hasattr(thing, "get_config") and not inspect.isclass(thing):
        name, config = type(thing).__name__, _config_of(thing)
    else:
        return getattr(thing, "__name__", None) or repr(thing)
    if not isinstance(config, dict):
        return str(config)
    if not config.get("use_ema"):
        config = {key: value for key, value in config.items() if not key.startswith("ema_")}
    arguments = [
        f"{key}={value if isinstance(value, (list, tuple)) else _words(value)}"
        for key, value in config.items()
        if key not in _UNINTERESTING and value is not None and value is not False
    ]
    return f"{name}({', '.join(arguments)})"


def _config_of(thing: Any) -> dict[str, Any]:
    try:
        return thing.get_config()
    except NotImplementedError:  # a user's class needn't have one in order to train
        return {}
