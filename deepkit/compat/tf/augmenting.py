"""The random changes of `tf.image`. Each has a stateless twin, which its seed fixes."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import ops, random
from deepkit.compat.tf import colours
from deepkit.compat.tf.random import seeds
from deepkit.compat.tf.spelling import Names, functions, sizes
from deepkit.core.aliases import Function
from deepkit.core.tensor import Tensor, TensorLike


def _fixed(seed: TensorLike) -> int:
    if len(pair := sizes(seed)) != 2:
        raise ValueError(f"A stateless seed is two integers, such as `(1, 2)`, but got {seed}.")
    return int(np.random.SeedSequence([n % 2**64 for n in pair]).generate_state(1)[0])


def _flipped(image: TensorLike, axis: int, seed: Any) -> Tensor:
    is_flipped = random.uniform((*ops.shape(image)[:-3], 1, 1, 1), seed=seed) < 0.5
    return ops.where(is_flipped, ops.flip(image, axis), image)


def _cropped(value: TensorLike, size: Any, seed: Any) -> Tensor:
    x, wanted = ops.convert_to_tensor(value), sizes(size)
    if len(wanted) != x.ndim or np.greater(wanted, x.shape).any():
        raise ValueError(f"`size` needs a number for each axis of {x.shape}, and none larger.")
    rooms = np.subtract(x.shape, wanted, dtype="int32")
    starts = random.randint((x.ndim,), 0, 2**30, "int32", seed) % (rooms + 1)
    for axis in np.flatnonzero(rooms).tolist():
        x = ops.take(x, starts[axis] + ops.arange(wanted[axis]), axis)
    return x


def _between(lower: float, upper: float, seed: Any) -> Tensor:
    if not 0 <= lower < upper:
        raise ValueError(f"It must hold that 0 <= lower < upper, but they are {lower} and {upper}.")
    return random.uniform((), lower, upper, seed=seed)


def _within(max_delta: float, most: float, seed: Any) -> Tensor:
    if not 0 <= max_delta <= most:
        raise ValueError(f"`max_delta` must be from 0 to {most}, but is {max_delta}.")
    return random.uniform((), -max_delta, max_delta, seed=seed)


def _family(prefix: str, source: Function) -> dict[str, Any]:
    changes: dict[str, Function] = {
        "brightness": lambda image, max_delta, seed=None: colours.adjust_brightness(
            image, _within(max_delta, np.inf, source(seed))
        ),
        "contrast": lambda image, lower, upper, seed=None: colours.adjust_contrast(
            image, _between(lower, upper, source(seed))
        ),
        "crop": lambda value, size, seed=None: _cropped(value, size, source(seed)),
        "flip_left_right": lambda image, seed=None: _flipped(image, -2, source(seed)),
        "flip_up_down": lambda image, seed=None: _flipped(image, -3, source(seed)),
        "hue": lambda image, max_delta, seed=None: colours.adjust_hue(
            image, _within(max_delta, 0.5, source(seed))
        ),
        "saturation": lambda image, lower, upper, seed=None: colours.adjust_saturation(
            image, _between(lower, upper, source(seed))
        ),
    }
    return functions(**{prefix + name: change for name, change in changes.items()})


NAMES: Names = {"tf.image": _family("random_", seeds) | _family("stateless_random_", _fixed)}
