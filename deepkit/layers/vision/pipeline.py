"""Preprocessing layers in a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from deepkit.configs.registry import Config
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.tensor import masked
from deepkit.layers.layer import Layer


class Pipeline(Layer):
    """Applies layers one after the other, also to a dict of images, labels and masks.

    Unlike `Sequential` it is no model, and takes another shape in each call. Called by itself, as
    in `dataset.map(pipeline)`, it is in training.

    >>> pipeline = layers.Pipeline([layers.CenterCrop(1, 2), layers.Rescaling(10)])
    >>> pipeline(np.arange(12).reshape(3, 4, 1))[..., 0]
    Tensor([[50., 60.]])
    """

    def __init__(self, layers: Sequence[Layer], name: str | None = None) -> None:
        super().__init__(name=name, autocast=False)  # each layer converts for itself
        if not isinstance(layers, (list, tuple)) or not all(isinstance(x, Layer) for x in layers):
            raise ValueError(
                f"`layers` must be a list of layers, but got {layers!r}. A function goes into "
                "`layers.Lambda`."
            )
        self.layers = list(layers)

    def call(self, inputs: Nest, training: bool = True, mask: Nest = None) -> Nest:
        if mask is not None:  # the tensors carry their masks from layer to layer
            leaves, structure = nest.flatten(inputs)
            masks = nest.leaves_like(structure, mask, "`mask`")
            inputs = nest.unflatten(structure, map(masked, leaves, masks))
        for layer in self.layers:
            inputs = layer(inputs, training=training)
        return inputs

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return super().from_config({"layers": None} | config)
