"""The layers of a Sequential or functional model and the calls between them, as plain data."""

from __future__ import annotations

import collections
import graphlib
from collections.abc import Iterable
from typing import Any

from deepkit.configs.configurable import Serializer, as_plain, serialize
from deepkit.configs.registry import LAYERS, Config, revived
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import name_of_dtype
from deepkit.layers.input import InputLayer
from deepkit.layers.layer import Layer
from deepkit.layers.network import Network
from deepkit.layers.op_configs import describe_op, is_op, revive_op
from deepkit.layers.state import is_functional
from deepkit.symbolic import Call, KerasTensor, placeholders, source_of

Place = tuple[str, int, int]  # of a placeholder: which layer, which of its calls, which output


def describe_layer(layer: Layer) -> Config:
    return {**serialize(layer), "name": layer.name}


def revive_layer(description: Config) -> Layer:
    layer = LAYERS.revive(description)
    if not isinstance(layer, Layer):
        raise ValueError(f"A model holds layers, but {description['class_name']!r} is none.")
    if "name" not in description["config"]:  # its constructor takes none
        layer.name = description.get("name", layer.name)
    has_own_way = type(layer).build_from_config is not Layer.build_from_config
    if has_own_way and description.get("build_config") and not layer.built:
        layer.build_from_config(revived(description["build_config"]))
    return layer


def _unique(stem: str, taken: set[str], counts: collections.Counter[str]) -> str:
    name = stem
    while name in taken:
        counts[stem] += 1
        name = f"{stem}_{counts[stem]}"
    taken.add(name)
    return name


def describe_network(network: Network, serializer: Serializer) -> Config:
    """Return the "layers", "input_layers" and "output_layers" of a functional model's config."""
    entries: dict[Any, dict[str, Any]] = {}  # by layer; an op has one for each call
    places: dict[KerasTensor, Place] = {}
    taken, counts = {layer.name for layer in network.layers}, collections.Counter[str]()
    for layer in network.layers:
        entries[layer] = describe_layer(layer) | {"inbound_nodes": []}
    for x, source in network.entrances.items():
        places[x] = source.name, 0, 0

    def spelled(x: Any) -> Any:
        if not isinstance(x, KerasTensor):
            return as_plain(x, exactly=True)
        config = {"shape": x.shape, "dtype": name_of_dtype(x.dtype), "keras_history": [*places[x]]}
        return {"class_name": "__keras_tensor__", "config": config}

    for call in network.calls:
        if isinstance(call.function, Layer):
            entry, args, kwargs = entries[call.function], list(call.args), call.kwargs
            # Keras also counts the calls that inner models have made on a shared layer.
            number = serializer.calls[id(call.function)]
            serializer.calls[id(call.function)] += 1
            if number and not entry["inbound_nodes"]:
                entry["first_node"] = number
        else:
            (op, args), kwargs, number = describe_op(call), {}, 0
            name = _unique(call.function.__name__, taken, counts)
            op["config"] = as_plain({"name": name, **op["config"]}, exactly=True)
            entry = entries[call] = op | {"name": name, "inbound_nodes": []}
        node = nest.map_leaves(spelled, {"args": args, "kwargs": kwargs})
        entry["inbound_nodes"].append(node | {"as_given": True} if "training" in kwargs else node)
        for place, output in enumerate(call.outputs):
            places.setdefault(output, (entry["name"], number, place))

    given = set(network.inputs)

    def end(x: KerasTensor) -> list[Any]:
        name, number, place = places[x]
        is_inner = x not in given and is_functional(source_of(x))
        return [name, number + bool(is_inner), place]  # here, Keras counts a model's calls from 1

    return {
        "layers": list(entries.values()),
        "input_layers": nest.map_leaves(end, network.input),
        "output_layers": nest.map_leaves(end, network.output),
    }


class _Reference:
    """Stands for a placeholder that may not have been made yet."""

    def __init__(self, place: Iterable[Any]) -> None:
        name, number, self.output = place
        self.call = name, number


def _with_references(value: object) -> Any:
    if isinstance(value, (list, tuple)):
        return [_with_references(each) for each in value]
    if isinstance(value, dict) and value.get("class_name") == "__keras_tensor__":
        return _Reference(value["config"]["keras_history"])
    if isinstance(value, dict) and "class_name" not in value:
        return {key: _with_references(each) for key, each in value.items()}
    return revived(value)


def revive_network(config: Config) -> tuple[Any, Any]:
    """Make the layers and repeat the calls. Return the placeholders at the two ends."""
    from deepkit.saving.old import op_layers

    functions: dict[str, Any] = {}
    results: dict[tuple[str, int], list[Any]] = {}
    calls: dict[tuple[str, int], tuple[Any, Any]] = {}
    for entry in config["layers"]:
        name = entry["name"]
        if name in functions:
            raise ValueError(f"Two layers are called {name!r}.")
        if op_layers.is_op_layer(entry):
            functions[name] = op_layers.revive_op_layer(entry)
        else:
            functions[name] = revive_op(entry) if is_op(entry) else revive_layer(entry)
        if isinstance(functions[name], InputLayer):
            results[name, 0] = [functions[name].output]
        for number, node in enumerate(entry["inbound_nodes"], entry.get("first_node", 0)):
            if not isinstance(node, dict):
                raise ValueError(
                    "The config describes its calls as Keras 2 did. Use "
                    "`models.model_from_json`, which reads those too."
                )
            kwargs = _with_references(node["kwargs"])
            # Earlier versions of Keras 3 note a layer's default, and overrule it in training.
            is_default = kwargs.get("training") is False and not hasattr(functions[name], "layers")
            if is_default and not node.get("as_given"):
                del kwargs["training"]
            calls[name, number] = _with_references(node["args"]), kwargs

    def found(x: Any) -> Any:
        if not isinstance(x, _Reference):
            return x
        if not 0 <= x.output < len(results.get(x.call, ())):
            raise ValueError(f"The model refers to an output that {x.call[0]!r} doesn't have.")
        return results[x.call][x.output]

    needs = {
        (name, number): [x.call for x in nest.leaves(arguments) if isinstance(x, _Reference)]
        for (name, number), arguments in calls.items()
    }
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise ValueError(f"The layer {error.args[1][0][0]!r} depends on its own output.") from None
    for key in filter(calls.__contains__, order):
        if not needs[key]:
            raise ValueError(f"The layer {key[0]!r} is called on nothing.")
        args, kwargs = nest.map_leaves(found, calls[key])
        if isinstance(function := functions[key[0]], Layer):
            op_layers.refuse_sizes((args, kwargs), f"The layer {key[0]!r}")
        results[key] = op_layers.outputs_in(function(*args, **kwargs))

    def ends(places: Any) -> Nest:
        if isinstance(places, dict):
            return {key: ends(each) for key, each in places.items()}
        if not (len(places) == 3 and isinstance(places[0], str)):
            return type(places)(map(ends, places))
        name, number, output = places
        return found(_Reference((name, number - is_functional(functions.get(name)), output)))

    outputs = ends(revived(config["output_layers"]))
    op_layers.refuse_sizes(outputs, "A model's output")
    return ends(revived(config["input_layers"])), outputs


def replay(network: Network, inputs: Nest, apply: Any) -> Nest:
    """Repeat a network's calls on other placeholders, each through `apply(call, args, kwargs)`."""
    known = dict(zip(network.inputs, network.match(inputs), strict=True))

    def filled(arguments: Any) -> Nest:
        return nest.map_leaves(lambda x: known[x] if isinstance(x, KerasTensor) else x, arguments)

    call: Call
    for call in network.calls:
        results = placeholders(apply(call, filled(call.args), filled(call.kwargs)))
        for placeholder, result in zip(call.outputs, results, strict=True):
            known.setdefault(placeholder, result)
    return filled(network.output)
