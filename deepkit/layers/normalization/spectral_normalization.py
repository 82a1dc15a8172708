"""Spectral normalization."""

from __future__ import annotations

from typing import Any

from deepkit import initializers, ops
from deepkit.configs.arguments import integer
from deepkit.configs.registry import LAYERS
from deepkit.core.tensor import Shape, Tensor
from deepkit.layers.basic.wrapper import Wrapper
from deepkit.layers.layer import Layer


class SpectralNormalization(Wrapper):
    """Before each training step, divides the kernel of `layer` by its largest singular value.

    That bounds how fast a GAN's critic can change with its input. The value is estimated by
    `power_iterations` steps that go on from the last estimate (Miyato and others, 2018).

    >>> dense = layers.Dense(1, kernel_initializer="ones")
    >>> layers.SpectralNormalization(dense)(np.ones((1, 4)), training=True)
    Tensor([[2.]])
    """

    __full_precision__ = True

    def __init__(self, layer: Layer, power_iterations: int = 1, **kwargs: Any) -> None:
        super().__init__(LAYERS.revive(layer) if isinstance(layer, dict) else layer, **kwargs)
        self.power_iterations = integer("power_iterations", power_iterations)

    def build(self, input_shape: Shape) -> None:  # type: ignore[override]
        if not self.layer.built:
            self.layer.build(input_shape)
        kernel = getattr(self.layer, "kernel", getattr(self.layer, "embeddings", None))
        if kernel is None:
            raise ValueError(f"{self.layer.name!r} has no `kernel` or `embeddings` to normalize.")
        self.kernel, start = kernel, initializers.TruncatedNormal(stddev=0.02)
        shape = (1, kernel.shape[-1])
        self.vector_u = self.add_weight(shape, start, kernel.dtype, False, name="vector_u")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if training and self.trainable:
            matrix, u = self.kernel.reshape(-1, self.kernel.shape[-1]), self.vector_u.value
            for _ in range(self.power_iterations):
                v = ops.normalize(u @ matrix.T)
                u = ops.normalize(v @ matrix)
            sigma = ops.sum(v @ matrix * u)
            self.vector_u.assign(ops.where(sigma > 0, u, self.vector_u))
            self.kernel.assign(self.kernel / ops.where(sigma > 0, sigma, 1))
        return self.layer(inputs)
