"""The base of the layers that are made around another layer."""

from __future__ import annotations

from typing import Any, Self

from deepkit.configs.registry import LAYERS, Config, CustomObjects, custom_object_scope
from deepkit.core.aliases import Nest
from deepkit.core.errors import WrongKindError
from deepkit.layers.layer import Layer


class Wrapper(Layer, abstract=True):
    """Holds another `layer`, builds it, and saves it along. A subclass defines `call`.

    >>> class Residual(layers.Wrapper):
    ...     def call(self, inputs):
    ...         return inputs + self.layer(inputs)
    >>> Residual(layers.Dense(2, kernel_initializer="ones"))(np.array([[1.0, 2.0]]))
    Tensor([[4., 5.]])
    """

    def __init__(self, layer: Layer, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(layer, Layer):
            raise WrongKindError(
                f"{type(self).__name__} takes a layer, such as `Dense(8)`, but got {layer!r}."
            )
        self.layer = layer
        if not self.trainable:
            layer.trainable = False

    def build(self, input_shape: Nest = None) -> None:
        if not self.layer.built:
            self.layer.build(input_shape)

    @classmethod
    def from_config(cls, config: Config, custom_objects: CustomObjects = None) -> Self:
        """Make the wrapper that `get_config` described, around a new layer."""
        with custom_object_scope(custom_objects):
            inner = {"layer": LAYERS.get(config["layer"])} if "layer" in config else {}
            return super().from_config(config | inner)
