"""Beans: photos of leaves, by the Makerere AI Lab, labelled by experts of Uganda's NaCRRI."""

from __future__ import annotations

from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Archive
from deepkit.datasets.examples import Examples, by_folder, picture

__all__ = ["load_data"]

CLASSES = ("angular_leaf_spot", "bean_rust", "healthy")
ARCHIVES = {
    split: Archive(
        f"https://storage.googleapis.com/ibeans/{split}.zip",
        sha256,
        rf"(.*/)?({'|'.join(CLASSES)})/[^/]+\.jpg",
    )
    for split, sha256 in {
        "train": "284fe8456ce20687f4367ae7ad94a64577e7f9fde2c2c6b1c74340ab5dc82715",
        "validation": "90b7aa1c26d91d9afff07a30bbc67a5ea34f1f1397f068d8675be09d7d0c602d",
        "test": "ca67b15d960d1e2fd9d23fd8498ce86818ead90755c630a43baf19ec4af09312",
    }.items()
}


def examples() -> Examples:
    files = {split: archive.members("beans") for split, archive in ARCHIVES.items()}
    return Examples({split: by_folder(files[split], CLASSES) for split in files}, image=picture)


def load_data() -> tuple[Dataset, ...]:
    """Return `train, validation, test`: `Dataset`s of 1,034, 133 and 128 `(image, label)`.

    Images are uint8 `(500, 500, 3)`, and labels number `class_names`. The order is mixed and fixed.
    """
    found = examples()
    return tuple(found.whole(split, ("image", "label"), CLASSES) for split in ARCHIVES)
