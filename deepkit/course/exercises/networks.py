"""Measuring a model that a student has built."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import deepkit
from deepkit.course.exercises.answers import Random
from deepkit.course.exercises.hints import close, require


def scrambled(model: Any, rng: Random, gain: float = 1.5) -> Any:
    """Give the trainable weights seeded values, so that a verdict doesn't depend on luck."""
    for weight in model.trainable_weights:
        spread = gain / math.sqrt(math.prod(weight.shape[:-1]) if len(weight.shape) > 1 else 9)
        weight.assign(rng.normal(0, spread, weight.shape).astype("float32"))
    return model


def probabilities_of(model: Any, x: np.ndarray, classes: int) -> np.ndarray:
    """Return a classifier's outputs, which must be a probability for each class."""
    y = np.asarray(model(x), float)
    require(
        y.ndim == 2,
        f"The output has shape {y.shape}, and not one row for each sample. Is a `Flatten` missing "
        "before the last layer?",
    )
    require(
        y.shape[1] == classes,
        f"There are {classes} classes, but the last layer has {y.shape[1]} units.",
    )
    require(
        y.min() >= 0 and y.max() <= 1,
        "The outputs aren't all between 0 and 1. Which activation turns scores into probabilities?",
    )
    require(
        close(y.sum(axis=1), np.ones(len(y))),
        "The outputs lie between 0 and 1, but don't add up to 1. A sigmoid treats each class by "
        "itself, and you need the activation that shares the probability out among them.",
    )
    return y


def as_model(given: Any, x: np.ndarray) -> Any:
    """Return what an answer gave, which must be a model, after building it for `x`."""
    require(isinstance(given, deepkit.Model), f"Return a model, not a {type(given).__name__}.")
    given(x)
    return given


def line_of_inputs(rng: Random, *shape: int) -> np.ndarray:
    """Return evenly spaced samples on a line. A linear function keeps them evenly spaced."""
    start, direction = rng.normal(size=(2, *shape))
    return np.array([start + step * direction for step in np.linspace(-2, 2, 9)], "float32")


def bends(outputs: np.ndarray) -> bool:
    return bool(np.abs(np.diff(outputs, 2, axis=0)).max() > 1e-4 * np.abs(outputs).max())
