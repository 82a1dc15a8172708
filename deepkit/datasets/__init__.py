"""Data sets to learn from, and readers for their formats."""

from deepkit.datasets import (
    beans,
    boston_housing,
    california_housing,
    cats_vs_dogs,
    cifar10,
    cifar100,
    fashion_mnist,
    flowers,
    food101,
    horses_or_humans,
    imdb,
    imdb_reviews,
    iris,
    kmnist,
    mnist,
    oxford_pets,
    reuters,
    rock_paper_scissors,
)
from deepkit.datasets.digits import load_idx
from deepkit.datasets.idx import read_idx
from deepkit.datasets.tables import load_csv
from deepkit.datasets.toys import blobs, moons, spirals, xor

__all__ = [
    "beans",
    "blobs",
    "boston_housing",
    "california_housing",
    "cats_vs_dogs",
    "cifar10",
    "cifar100",
    "fashion_mnist",
    "flowers",
    "food101",
    "horses_or_humans",
    "imdb",
    "imdb_reviews",
    "iris",
    "kmnist",
    "load_csv",
    "load_idx",
    "mnist",
    "moons",
    "oxford_pets",
    "read_idx",
    "reuters",
    "rock_paper_scissors",
    "spirals",
    "xor",
]
