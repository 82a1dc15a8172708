"""Points in the plane for a first lecture. Each toy is `(x, y)`, in random order.

`x` is float32 `(samples, 2)` and `y` holds int32 labels, with classes as equal in size as they can
be. `noise` is the standard deviation of what is added to each coordinate. Without a `seed`,
`utils.set_random_seed` decides the points.
"""

from __future__ import annotations

import numpy as np

from deepkit.configs.arguments import integer, number
from deepkit.random.generator import fresh_seed

Points = tuple[np.ndarray, np.ndarray]


def moons(samples: int = 200, *, noise: float = 0.1, seed: int | None = None) -> Points:
    """Two half circles of radius 1 that reach into each other.

    >>> x, y = deepkit.datasets.moons(100)
    >>> x.shape, int(y.sum())
    ((100, 2), 50)
    """
    y, generator = _labels(samples, 2, seed)
    arc = np.exp(1j * generator.uniform(0, np.pi, len(y)))
    return _scattered(np.where(y == 0, arc, 1 + 0.5j - arc), noise, generator), y


def spirals(
    samples: int = 300,
    classes: int = 2,
    *,
    turns: float = 1.0,
    noise: float = 0.03,
    seed: int | None = None,
) -> Points:
    """One arm for each class, which winds outwards `turns` times, from radius 0.1 to 1.

    >>> x, y = deepkit.datasets.spirals(300, classes=3)
    >>> np.bincount(y).tolist()
    [100, 100, 100]
    """
    y, generator = _labels(samples, classes, seed)
    along = generator.uniform(0, 1, len(y))
    angle = 2 * np.pi * (number("turns", turns) * along + y / classes)
    return _scattered((0.1 + 0.9 * along) * np.exp(1j * angle), noise, generator), y


def blobs(
    samples: int = 300, classes: int = 3, *, noise: float = 0.25, seed: int | None = None
) -> Points:
    """One Gaussian cloud for each class, their centres evenly spaced on the unit circle.

    >>> deepkit.datasets.blobs(60, classes=4)[0].shape
    (60, 2)
    """
    y, generator = _labels(samples, classes, seed)
    return _scattered(np.exp(2j * np.pi * y / classes), noise, generator), y


def xor(samples: int = 200, *, noise: float = 0.25, seed: int | None = None) -> Points:
    """Clouds at the four corners (±1, ±1), labelled 1 where the two signs differ.

    >>> x, y = deepkit.datasets.xor(4, noise=0)
    >>> bool(((x[:, 0] != x[:, 1]) == y).all())
    True
    """
    corner, generator = _labels(samples, 4, seed)
    centres = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    return _scattered(centres[corner], noise, generator), corner % 2


def _labels(samples: int, classes: int, seed: int | None) -> tuple[np.ndarray, np.random.Generator]:
    generator = np.random.default_rng(fresh_seed() if seed is None else integer("seed", seed, 0))
    labels = np.arange(integer("samples", samples), dtype="int32") % integer("classes", classes)
    return generator.permutation(labels), generator


def _scattered(points: np.ndarray, noise: float, generator: np.random.Generator) -> np.ndarray:
    """Turn complex numbers into rows of two coordinates, and add the noise."""
    x = np.stack([points.real, points.imag], axis=1)
    return (x + generator.normal(0, number("noise", noise), x.shape)).astype("float32")
