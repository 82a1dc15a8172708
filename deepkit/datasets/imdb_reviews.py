"""IMDB's film reviews as text, collected by Andrew Maas and others. `imdb` has them as numbers."""

from __future__ import annotations

import numpy as np

from deepkit.datasets.archives import Archive, Member
from deepkit.datasets.digits import Split
from deepkit.datasets.examples import Examples, Part, by_folder, objects

__all__ = ["load_data"]

CLASSES = ("neg", "pos")
ARCHIVES = {
    "all": Archive(
        "http://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
        "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
        r"aclImdb/(train|test)/(neg|pos|unsup)/[^/]+",
    )
}


def _review(file: Member) -> np.ndarray:
    return np.array(file.read().strip(), object)


def examples() -> Examples:
    files: dict[str, list[Member]] = {"train": [], "test": [], "unsupervised": []}
    for file in ARCHIVES["all"].members("imdb_reviews"):
        files["unsupervised" if file.folder == "unsup" else file.name.split("/")[1]].append(file)
    unlabelled = files.pop("unsupervised")
    parts = {split: by_folder(files[split], CLASSES, "text") for split in files}
    columns = {"text": objects(unlabelled), "label": np.full(len(unlabelled), -1, "int64")}
    parts["unsupervised"] = Part([file.name for file in unlabelled], columns)
    return Examples(parts, text=_review)


def load_data() -> tuple[Split, Split]:
    """Return `(x, y), (x_test, y_test)`: 25,000 reviews each, as strings, and 1 for a good one.

    The order is mixed and fixed. `layers.TextVectorization` turns the strings into numbers.
    """
    found = examples()
    files, labels = found.columns["text"], found.columns["label"]
    train, test = (
        (objects(file.read().strip().decode() for file in files[rows]), labels[rows])
        for rows in (found.splits["train"], found.splits["test"])
    )
    return train, test
