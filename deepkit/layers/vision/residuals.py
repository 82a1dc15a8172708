"""Layers that temper a residual branch, as ConvNeXt and Inception-ResNet use them.

They are here, not with those networks, so that a saved model finds them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deepkit import initializers, random
from deepkit.configs.arguments import integer, number
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.layer import Layer


class LayerScale(Layer):
    """`inputs * gamma`, with a learned factor for each of the last axis' `projection_dim` places.

    Tiny `init_values` let a deep network begin as a shallow one (Touvron and others, 2021).

    >>> LayerScale(0.5, 2)(np.ones((1, 2)))
    Tensor([[0.5, 0.5]])
    """

    __keras_module__ = "keras.src.applications.convnext"

    def __init__(self, init_values: float, projection_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.init_values = init_values
        self.projection_dim = integer("projection_dim", projection_dim)

    def build(self, input_shape: Shape) -> None:
        start = initializers.Constant(self.init_values)
        self.gamma = self.add_weight((self.projection_dim,), start, name="gamma")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs * self.gamma


class StochasticDepth(Layer):
    """Dropout of whole samples: in training, each skips a branch at `drop_path_rate`.

    The others are divided by `1 - drop_path_rate` (Huang and others, 2016).

    >>> rows = StochasticDepth(0.5)(np.ones((100, 2)), training=True).tolist()
    >>> sorted(set(map(tuple, rows)))
    [(0.0, 0.0), (2.0, 2.0)]
    """

    __keras_module__ = "keras.src.applications.convnext"

    def __init__(self, drop_path_rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.drop_path_rate = number("drop_path_rate", drop_path_rate, 0, 1)
        self.seed_generator = random.SeedGenerator()

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        by_sample = (None, *[1] * (inputs.ndim - 1))
        return random.dropout(inputs, self.drop_path_rate, by_sample, self.seed_generator)


class CustomScaleLayer(Layer):
    """`shortcut + scale * branch`, for the inputs `[shortcut, branch]`.

    >>> CustomScaleLayer(0.5)([np.ones(1), np.ones(1)])
    Tensor([1.5])
    """

    __keras_module__ = "keras.src.applications.inception_resnet_v2"

    def __init__(self, scale: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        shortcut, branch = inputs
        return shortcut + branch * self.scale
