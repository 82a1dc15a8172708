"""Iris: Ronald Fisher's measurements of three species, from the UCI Machine Learning Repository."""

from __future__ import annotations

import numpy as np

from deepkit.datasets.archives import Archive
from deepkit.datasets.digits import Split
from deepkit.datasets.examples import Examples, Part

__all__ = ["load_data"]

CLASSES = ("Iris-setosa", "Iris-versicolor", "Iris-virginica")
ARCHIVES = {
    "train": Archive(
        "https://archive.ics.uci.edu/static/public/53/iris.zip",
        "d11fe30213d36434a0879aab7cb00ce3c812eb7ba2495874438abff7b7b762e9",
        r"iris\.data",
    )
}


def examples() -> Examples:
    (file,) = ARCHIVES["train"].members("iris")
    rows = [line.split(",") for line in file.read().decode().split()]
    columns = {
        "features": np.array([row[:-1] for row in rows], "float32"),
        "label": np.array([CLASSES.index(row[-1]) for row in rows], "int64"),
    }
    return Examples({"train": Part(range(len(rows)), columns)})


def load_data() -> Split:
    """Return `x, y`: the length and width of sepal and petal in cm, `(150, 4)`, and the species.

    Setosa is 0, versicolor 1 and virginica 2. The order is mixed and fixed.
    """
    found = examples()
    rows = found.splits["train"]
    return found.columns["features"][rows], found.columns["label"][rows]
