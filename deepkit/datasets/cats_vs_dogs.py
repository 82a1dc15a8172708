"""Cats and dogs: photos from Asirra, by Jeremy Elson and others at Microsoft Research."""

from __future__ import annotations

from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Archive
from deepkit.datasets.examples import Examples, Part, by_folder, objects, picture

__all__ = ["load_data"]

CLASSES = ("cat", "dog")
ARCHIVES = {
    "train": Archive(
        "https://download.microsoft.com/download/3/E/1/3E1C3F21-ECDB-4869-8368-6DEBA77B919F/"
        "kagglecatsanddogs_5340.zip",
        "b7974bd00a84a99921f36ee4403f089853777b5ae8d151c76a86e64900334af9",
        r"PetImages/(Cat|Dog)/\d+\.jpg",
        # Some files are damaged. TensorFlow Datasets leaves out the 1,738 without this mark, after
        # a `peek(10)` that in fact sees 512 bytes.
        is_sound=lambda content: b"JFIF" in content[:512],
    )
}


def examples() -> Examples:
    keys, columns = by_folder(ARCHIVES["train"].members("cats_vs_dogs"), CLASSES)
    names = objects(str(name).encode() for name in keys)
    return Examples({"train": Part(keys, {**columns, "image/filename": names})}, image=picture)


def load_data() -> Dataset:
    """Return a `Dataset` of 23,262 `(image, label)`: uint8 `(height, width, 3)` of many sizes.

    A cat is 0 and a dog 1. The order is mixed and fixed, so `take` and `skip` can split it.
    """
    return examples().whole("train", ("image", "label"), CLASSES)
