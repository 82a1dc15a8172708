"""A layer as plain data, and back."""

from __future__ import annotations

from deepkit.configs.configurable import serialize_keras_object
from deepkit.configs.registry import Config, CustomObjects, deserialize_keras_object
from deepkit.layers.layer import Layer


def serialize(layer: Layer) -> Config:
    """Describe a layer's class and config, without its weights, in data that JSON can hold.

    >>> layers.serialize(layers.Dense(3))["config"]["units"]
    3
    """
    return serialize_keras_object(layer)


def deserialize(config: Config, custom_objects: CustomObjects = None) -> Layer:
    """Make the layer that `serialize` described, with new weights.

    >>> layers.deserialize({"class_name": "Dense", "config": {"units": 3}}).units
    3
    """
    layer = deserialize_keras_object(config, custom_objects)
    if not isinstance(layer, Layer):
        raise ValueError(f"Expected the description of a layer, but got {config!r}.")
    return layer
