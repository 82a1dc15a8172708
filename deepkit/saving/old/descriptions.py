"""The description of a model and of its `compile`, rewritten so that they mean what they meant."""

from __future__ import annotations

from typing import Any

from deepkit.configs.configurable import dicts_in, is_built_in
from deepkit.configs.registry import Config
from deepkit.saving.old import history, keras1
from deepkit.saving.old.calls import upgrade_calls
from deepkit.saving.old.rewrites import users_object
from deepkit.saving.old.writers import Writer

_COMPILE_ARGUMENTS = ("loss", "loss_weights", "metrics", "weighted_metrics", "run_eagerly")


def upgraded(description: Config, writer: Writer) -> Config:
    """Return a model's description in today's spelling."""
    description = _plain(description)
    if history.KERAS_1.include(writer):
        keras1.share_dim_ordering(description)
    masked = any(map(_makes_mask, dicts_in(description)))
    for entry in _entries(description):
        if entry["config"].keys() >= {"layers", "input_layers", "output_layers"}:
            upgrade_calls(entry["config"])
        history.apply(history.LAYERS, entry, writer, masked)
        training = entry.get("compile_config") or {}
        if "optimizer" in training and history.BEFORE_3.include(writer):
            training = {"optimizer_config": training["optimizer"], **training}
            entry["compile_config"] = compile_config(training, writer)
    return description


def _entries(description: Config) -> list[Config]:
    """Return the described objects, each before its parts. What a rewrite adds isn't among them."""
    found = []
    for each in dicts_in(description):
        if each.get("class_name") == "Sequential" and isinstance(each.get("config"), list):
            each["config"] = {"layers": each["config"]}
        if isinstance(each.get("class_name"), str) and isinstance(each.get("config"), dict):
            found.append(each)
    return found


def _makes_mask(each: Config) -> bool:
    name = each.get("class_name")
    own = users_object(name) or users_object(each.get("registered_name"))
    classes = getattr(own, "__mro__", ())
    overrides = any("compute_mask" in vars(x) for x in classes if not is_built_in(x))
    return overrides or name == "Masking" or bool(each.get("mask_zero") or each.get("mask"))


def _plain(value: object) -> Any:
    """Unwrap the values that Keras 2 tagged with their types."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("class_name") in ("__tuple__", "TensorShape") and "items" in value:
        return _plain(value["items"])
    if value.keys() == {"type", "value"} and value["type"] == "ndarray":
        return value["value"]
    if value.get("class_name") == "__ellipsis__":
        return {"config": {}, **value}
    return {key: _plain(each) for key, each in value.items()}


def is_old_optimizer(optimizer: Config, writer: Writer) -> bool:
    """Say whether it is of the kind that Keras 2.11 replaced. Only the new kind has `use_ema`."""
    is_described = isinstance(optimizer, dict)  # ".keras" files may only name it
    return (
        is_described and history.BEFORE_3.include(writer) and "use_ema" not in optimizer["config"]
    )


def compile_config(training: Config, writer: Writer) -> Config:
    """Return the arguments of `compile`, given an ".h5" file's "training_config"."""
    training = _plain(training)
    optimizer = training["optimizer_config"]
    if is_old_optimizer(optimizer, writer):
        history.apply(history.OLD_OPTIMIZERS, optimizer, writer)
    for idle in ("jit_compile", "is_legacy_optimizer") if isinstance(optimizer, dict) else ():
        optimizer["config"].pop(idle, None)
    for each in dicts_in(training.get("loss")):
        if each.get("reduction") == "auto":
            each["reduction"] = "sum_over_batch_size"
        if "reduction" in each:
            each.pop("fn", None)
    for key in training.keys() & {"loss", "metrics", "weighted_metrics"}:
        training[key] = _renamed(training[key], key.removeprefix("weighted_"), writer)
        for each in (each for each in dicts_in(training[key]) if "class_name" in each):
            each.setdefault("module", "keras.losses" if key == "loss" else "keras.metrics")
    arguments = {key: training[key] for key in _COMPILE_ARGUMENTS if key in training}
    return {"optimizer": optimizer, **arguments}


def _renamed(value: object, argument: str, writer: Writer) -> object:
    if isinstance(value, list):
        return [_renamed(each, argument, writer) for each in value]
    if isinstance(value, dict) and "class_name" not in value:
        return {key: _renamed(each, argument, writer) for key, each in value.items()}
    for writers, kind, old, new in history.NAMES:
        is_meant = writers.include(writer) and kind == argument and value in old.split()
        if is_meant and not users_object(value):
            return _plain(new)  # a copy
    return value
