"""Horses or humans: rendered pictures, by Laurence Moroney."""

from __future__ import annotations

from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Archive
from deepkit.datasets.examples import Examples, by_folder, picture

__all__ = ["load_data"]

CLASSES = ("horses", "humans")
_SERVER = "https://storage.googleapis.com/download.tensorflow.org/data/"
_FILES = r"(horses|humans)/[\w-]*\.png"
ARCHIVES = {
    "train": Archive(
        _SERVER + "horse-or-human.zip",
        "e2e6f70d3d549c5dd10a57165e55af253ee66ad750403f95c0fb76bb943633a9",
        _FILES,
    ),
    "test": Archive(
        _SERVER + "validation-horse-or-human.zip",
        "ae5fff2f4f5554791f05358108e2e05d9801b191f1896ea101402f0e7f6c32c0",
        _FILES,
    ),
}


def examples() -> Examples:
    files = {split: archive.members("horses_or_humans") for split, archive in ARCHIVES.items()}
    return Examples({split: by_folder(files[split], CLASSES) for split in files}, image=picture)


def load_data() -> tuple[Dataset, ...]:
    """Return `train, test`: `Dataset`s of 1,027 and 256 `(image, label)`, uint8 `(300, 300, 3)`.

    A horse is 0 and a human 1. The order is mixed and fixed.
    """
    found = examples()
    return tuple(found.whole(split, ("image", "label"), CLASSES) for split in ARCHIVES)
