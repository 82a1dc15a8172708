"""The calls of a functional model from Keras 1 or 2, rewritten in today's spelling."""

from __future__ import annotations

from typing import Any

from deepkit.configs.registry import Config, custom_object
from deepkit.layers.op_configs import has_op
from deepkit.saving.old import op_layers

_MODELS = ("Functional", "Model", "Sequential")
_CONSTANT = "_CONSTANT_VALUE"  # in place of a layer's name; the value is in place of its output


def _is_place(value: object) -> bool:
    return (
        isinstance(value, list)
        and len(value) in (3, 4)
        and isinstance(value[0], str)
        and isinstance(value[1], int)
    )


def _places(value: Any) -> list[Any]:
    if _is_place(value):
        return [value, *_places(value[3:])]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [place for each in inner for place in _places(each)]


def _spelled(value: Any) -> Any:
    if _is_place(value):
        history = {"class_name": "__keras_tensor__", "config": {"keras_history": value[:3]}}
        return value[2] if value[0] == _CONSTANT else history
    if isinstance(value, dict):
        return {key: _spelled(each) for key, each in value.items()}
    return [_spelled(each) for each in value] if isinstance(value, list) else value


def upgrade_calls(config: Config) -> None:
    """A call was a nest of [layer, call, output, keyword arguments], one for each input."""
    nodes = [node for entry in config["layers"] for node in entry["inbound_nodes"]]
    if all(isinstance(node, dict) and "args" in node for node in nodes):
        for entry in config["layers"]:  # in an ".h5" file, Keras 3 doesn't say which are ops
            is_layer = "trainable" in entry["config"] or custom_object(entry["class_name"])
            if "module" not in entry and not is_layer and has_op(entry["class_name"]):
                entry["module"] = "keras.src.ops.numpy"
        return
    # The calls of an inner model are counted from 0 or from 1, depending on how it was made.
    outputs = _places(config["output_layers"])
    places = _places(nodes) + outputs
    for entry in (entry for entry in config["layers"] if entry["class_name"] in _MODELS):
        entry["first_node"] = min(place[1] for place in places if place[0] == entry["name"])
        if entry["class_name"] != "Sequential":
            for place in outputs:
                place[1] += place[0] == entry["name"]
    for entry in config["layers"]:
        entry["inbound_nodes"] = [_call(entry, node) for node in entry["inbound_nodes"]]


def _call(entry: Config, node: Any) -> Config:
    first = _places(node)[0]
    kwargs = _spelled(first[3]) if first[3:] and first[3] else {}
    is_wrapped = isinstance(node, list) and len(node) == 1 and not op_layers.is_op_layer(entry)
    given = node[0] if is_wrapped else node
    is_recurrent = "return_state" in entry["config"] or entry["class_name"] == "Bidirectional"
    if is_recurrent and not _is_place(given):  # the states follow the sequences
        given, kwargs["initial_state"] = given[0], _spelled(given[1:])
    return {"args": [_spelled(given)], "kwargs": kwargs, "as_given": True}
