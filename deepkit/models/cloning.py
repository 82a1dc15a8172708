"""A new model with the architecture of another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from deepkit.configs.configurable import Serializer, as_plain, with_serializer
from deepkit.configs.registry import custom_object_scope, deserialize_keras_object
from deepkit.core import nest
from deepkit.core.aliases import Function, Nest
from deepkit.layers.input import InputLayer
from deepkit.layers.layer import Layer
from deepkit.layers.state import network_of
from deepkit.models.configs import is_given_its_graph
from deepkit.models.graph_configs import replay
from deepkit.models.model import Model
from deepkit.models.sequential import Sequential
from deepkit.symbolic import Call, KerasTensor, placeholders, source_of


def clone_model(
    model: Model,
    input_tensors: Nest = None,
    clone_function: Callable[[Layer], Layer] | None = None,
    call_function: Function | None = None,
    recursive: bool = False,
) -> Model:
    """Return a model with the same layers and `compile` settings, but with new weights.

    `clone_function(layer)` makes each new layer, and `call_function(layer, *args, **kwargs)`
    connects it. `recursive` applies those inside inner models too. `input_tensors` are the
    placeholders to build on.

    >>> model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2)])
    >>> twin = deepkit.models.clone_model(model)
    >>> twin.count_params(), twin.layers[0] is model.layers[0]
    (8, False)
    """
    if not isinstance(model, Model):
        raise TypeError(f"`clone_model` needs a model, but got {model!r}.")
    if input_tensors is None and clone_function is None and call_function is None:
        return _fresh(model)
    return _Cloner(clone_function or _fresh, call_function, recursive).model(model, input_tensors)


def _fresh(thing: object) -> Any:
    serializer = Serializer(keeps_objects=True)
    description = with_serializer(lambda serializer: as_plain(thing, exactly=True), serializer)
    return deserialize_keras_object(description, serializer.objects)


class _Cloner:
    def __init__(self, clone: Any, connect: Any, recursive: bool) -> None:
        self.clone, self.connect, self.recursive = clone, connect, recursive
        self.clones: dict[Layer, Layer] = {}  # a shared layer stays shared

    def layer(self, layer: Any) -> Layer:
        if layer not in self.clones:
            is_open = isinstance(layer, Sequential) or network_of(layer)
            made = self.model(layer, None) if self.recursive and is_open else self.clone(layer)
            self.clones[layer] = made
        return self.clones[layer]

    def call(self, call: Call, args: Any, kwargs: Any) -> Nest:
        if not isinstance(call.function, Layer):
            return call.function(*args, **kwargs)
        layer = self.layer(call.function)
        return self.connect(layer, *args, **kwargs) if self.connect else layer(*args, **kwargs)

    def model(self, model: Model, inputs: Nest) -> Model:
        if inputs is not None and len(placeholders(inputs)) != len(nest.leaves(inputs)):
            raise ValueError("`input_tensors` must be placeholders that come from `Input`.")
        network = network_of(model)
        if inputs is None and network:
            inputs = nest.map_leaves(_like, network.input)
        twin: Model
        if isinstance(model, Sequential):
            if self.connect and not self.recursive:
                raise ValueError("`call_function` is for functional models, not Sequential ones.")
            line = [*placeholders(inputs), *map(self.layer, model.layers)]
            twin = Sequential(line, model.trainable, model.name)
        elif network:
            outputs = replay(network, inputs, self.call)
            cls = type(model) if is_given_its_graph(model) else Model
            twin = cls(inputs=inputs, outputs=outputs, name=model.name)
        else:
            raise ValueError(
                f"{type(model).__name__} defines its own `call`, so it can only be cloned whole. "
                "Leave out `input_tensors`, `clone_function` and `call_function`."
            )
        if model.compiled:
            serializer = Serializer(keeps_objects=True)
            config = with_serializer(lambda serializer: model.get_compile_config(), serializer)
            with custom_object_scope(serializer.objects):
                twin.compile_from_config(config)
        return twin


def _like(x: KerasTensor) -> KerasTensor:
    source = source_of(x)
    if isinstance(source, InputLayer):
        return InputLayer.from_config(source.get_config()).output
    return InputLayer(batch_shape=x.shape, dtype=x.dtype).output
