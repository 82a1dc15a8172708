"""Flowers: photos of five kinds, collected by the TensorFlow team."""

from __future__ import annotations

from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Archive
from deepkit.datasets.examples import Examples, by_folder, picture

__all__ = ["load_data"]

CLASSES = ("dandelion", "daisy", "tulips", "sunflowers", "roses")
ARCHIVES = {
    "train": Archive(
        "http://download.tensorflow.org/example_images/flower_photos.tgz",
        "4c54ace7911aaffe13a365c34f650e71dd5bf1be0a58b464e5a7183e3e595d9c",
        rf"flower_photos/({'|'.join(CLASSES)})/[^/]+\.jpg",
    )
}


def examples() -> Examples:
    part = by_folder(ARCHIVES["train"].members("flowers"), CLASSES)
    keys = [str(name).partition("/")[2] for name in part.keys]
    return Examples({"train": part._replace(keys=keys)}, image=picture)


def load_data() -> Dataset:
    """Return a `Dataset` of 3,670 `(image, label)`: uint8 `(height, width, 3)` of many sizes.

    Labels number its `class_names`. The order is mixed and fixed, so `take` and `skip` split it.
    """
    return examples().whole("train", ("image", "label"), CLASSES)
