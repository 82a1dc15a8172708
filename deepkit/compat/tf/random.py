"""`tf.random`."""

from __future__ import annotations

import functools
import secrets
from collections.abc import Callable
from typing import Any

import numpy as np

from deepkit import random
from deepkit.compat.tf.spelling import Names, functions, sizes
from deepkit.core.dtypes import DTypeLike, as_dtype, is_float
from deepkit.core.levels import outside_levels
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.random.generator import SeedGenerator, set_random_seed

_generators: dict[int, SeedGenerator] = {}


def seeds(seed: int | SeedGenerator | None) -> SeedGenerator | None:
    """In TensorFlow an op's seed starts a sequence of draws; in Keras it fixes one draw."""
    if isinstance(seed, SeedGenerator):
        return seed
    if seed is not None and seed not in _generators:
        with outside_levels():
            _generators[seed] = SeedGenerator(seed)
    return None if seed is None else _generators[seed]


def set_seed(seed: int) -> None:
    set_random_seed(seed)
    for first, generator in _generators.items():
        generator.state.assign(SeedGenerator(first).state)


def bell(draw: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def normal(
        shape: Any,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        dtype: DTypeLike = "float32",
        seed: Any = None,
    ) -> Tensor:
        return draw(sizes(shape), mean, stddev, dtype, seeds(seed))

    return normal


def uniform(
    shape: Any,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: DTypeLike = "float32",
    seed: Any = None,
) -> Tensor:
    if is_float(as_dtype(dtype)):
        return random.uniform(
            sizes(shape), minval, 1 if maxval is None else maxval, dtype, seeds(seed)
        )
    if maxval is None:
        raise ValueError("Uniform integers need a `maxval`, which they stay below.")
    return random.randint(sizes(shape), minval, maxval, dtype, seeds(seed))


class Generator:
    """A stream of draws with a state of its own."""

    def __init__(self, *, seed: int) -> None:
        stream = self._stream = SeedGenerator(seed)
        for name in ("normal", "truncated_normal", "uniform"):
            setattr(self, name, functools.partial(_RANDOM[name], seed=stream))

    @classmethod
    def from_seed(cls, seed: int) -> Generator:
        return cls(seed=seed)

    @classmethod
    def from_non_deterministic_state(cls) -> Generator:
        return cls(seed=secrets.randbits(31))

    def reset_from_seed(self, seed: int) -> None:
        self._stream.state.assign(SeedGenerator(seed).state)


_RANDOM = functions(
    categorical=lambda logits, num_samples, dtype=None, seed=None: random.categorical(
        logits, num_samples, dtype or "int64", seeds(seed)
    ),
    gamma=lambda shape, alpha, beta=None, dtype="float32", seed=None: (
        random.gamma(
            sizes(shape) + np.broadcast_shapes(np.shape(alpha), np.shape(beta)),
            alpha,
            dtype,
            seeds(seed),
        )
        / (1 if beta is None else beta)
    ),
    poisson=lambda shape, lam, dtype="float32", seed=None: random.poisson(
        sizes(shape) + np.shape(lam), lam, dtype, seeds(seed)
    ),
    normal=bell(random.normal),
    set_seed=set_seed,
    shuffle=lambda value, seed=None: random.shuffle(value, 0, seeds(seed)),
    truncated_normal=bell(random.truncated_normal),
    uniform=uniform,
)


NAMES: Names = {"tf.random": {**_RANDOM, "Generator": Generator}}
