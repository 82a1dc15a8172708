"""Layers that drop parts of their input, or add noise to it, while training."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from deepkit import random
from deepkit.configs.arguments import ShapeLike, data_format_of, integer, number
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import WrongKindError
from deepkit.core.tensor import Tensor
from deepkit.layers.input_spec import ImageSpec
from deepkit.layers.layer import Layer
from deepkit.ops.conversion import as_float


class Dropout(Layer):
    """In training, zeroes each element with probability `rate` and divides the rest by `1 - rate`.

    Otherwise it does nothing. Axes where `noise_shape` is 1 share their choice. A `seed` fixes the
    sequence of choices (Srivastava and others, 2014).

    >>> sorted(set(layers.Dropout(0.5)(np.ones(100), training=True).tolist()))
    [0.0, 2.0]
    """

    supports_masking = True

    def __init__(
        self,
        rate: float,
        noise_shape: ShapeLike | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.rate, self.seed = number("rate", rate, 0, 1), seed
        self.noise_shape = None if noise_shape is None else _checked_sizes(noise_shape)
        self.seed_generator = random.SeedGenerator(seed)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        return random.dropout(inputs, self.rate, self.noise_shape, self.seed_generator)


def _checked_sizes(noise_shape: Any) -> tuple[int | None, ...]:
    sizes = np.asarray(noise_shape, object)  # this also reads a tensor
    if sizes.ndim != 1:
        raise WrongKindError(
            f"`noise_shape` must be a tuple, such as (None, 1, None), but got {noise_shape!r}."
        )
    return tuple(size if size is None else integer("noise_shape", size) for size in sizes)


class _SpatialDropout(Dropout):
    rank: ClassVar[int]
    __not_in_config__ = frozenset({"noise_shape", "trainable"})

    def __init__(
        self,
        rate: float,
        data_format: str | None = None,
        seed: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
        **kwargs: Any,
    ) -> None:
        data_format, shape = data_format_of(data_format), [None, *[1] * self.rank]
        shape.insert(1 if data_format == "channels_first" else len(shape), None)
        super().__init__(rate, tuple(shape), seed, name=name, dtype=dtype, **kwargs)
        self.data_format = data_format
        self.input_spec = ImageSpec(self.rank, self.data_format)


class SpatialDropout1D(_SpatialDropout):
    """Dropout of whole channels of `(batch, steps, channels)`: one choice for all steps.

    >>> layers.SpatialDropout1D(0.5)(np.ones((1, 9, 2)), training=True).std(axis=1)
    Tensor([[0., 0.]])
    """

    rank, __not_in_config__ = 1, _SpatialDropout.__not_in_config__ | {"data_format"}

    def __init__(
        self,
        rate: float,
        seed: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(rate, "channels_last", seed, name, dtype, **kwargs)


class SpatialDropout2D(_SpatialDropout):
    """Dropout of whole channels of images, whose neighbouring pixels would stand in for each other.

    >>> layers.SpatialDropout2D(0.5)(np.ones((1, 4, 4, 2)), training=True).std(axis=(1, 2))
    Tensor([[0., 0.]])
    """

    rank = 2


class SpatialDropout3D(_SpatialDropout):
    """Dropout of whole channels of `(batch, depth, height, width, channels)`.

    >>> layers.SpatialDropout3D(0.5)(np.ones((1, 2, 2, 2, 1)), training=True).std()
    Tensor(0.)
    """

    rank = 3


def _below_one(rate: float) -> float:
    if number("rate", rate, 0, 1) == 1:
        raise ValueError("`rate` must be less than 1, or nothing of the input would be left.")
    return float(rate)


class AlphaDropout(Dropout):
    """Dropout for SELU networks, which keeps the mean at 0 and the variance at 1.

    It sets elements to SELU's lowest value, then scales and shifts all of them (Klambauer and
    others, 2017).

    >>> noise = deepkit.random.normal((10000,))
    >>> round(layers.AlphaDropout(0.3)(noise, training=True).std(), 1)
    1.0
    """

    def __init__(
        self,
        rate: float,
        noise_shape: ShapeLike | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_below_one(rate), noise_shape, seed, **kwargs)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        lowest, keep = -1.7580993408473766, 1 - self.rate
        dropped = lowest + keep * super().call(inputs - lowest, training)
        return (dropped - self.rate * lowest) / math.sqrt(keep * (1 + self.rate * lowest**2))


class GaussianDropout(Layer):
    """In training, multiplies by normal noise with Dropout's mean, 1, and its variance.

    That variance is `rate / (1 - rate)`.

    >>> round(layers.GaussianDropout(0.2)(np.ones(10000), training=True).std(), 1)
    0.5
    """

    supports_masking = True

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate, self.seed = _below_one(rate), seed
        self.seed_generator = random.SeedGenerator(seed)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        x, stddev = as_float(inputs), math.sqrt(self.rate / (1 - self.rate))
        return x * random.normal(x.shape, 1.0, stddev, x.dtype, self.seed_generator)


class GaussianNoise(Layer):
    """In training, adds normal noise with this standard deviation.

    >>> round(layers.GaussianNoise(0.3)(np.ones(10000), training=True).std(), 1)
    0.3
    """

    supports_masking = True

    def __init__(self, stddev: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stddev, self.seed = number("stddev", stddev), seed
        self.seed_generator = random.SeedGenerator(seed)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.stddev:
            return inputs
        x = as_float(inputs)
        return x + random.normal(x.shape, 0.0, self.stddev, x.dtype, self.seed_generator)
