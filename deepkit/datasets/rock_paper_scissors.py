"""Rock, paper, scissors: rendered pictures of hands, by Laurence Moroney."""

from __future__ import annotations

from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Archive
from deepkit.datasets.examples import Examples, by_folder, picture

__all__ = ["load_data"]

CLASSES = ("rock", "paper", "scissors")
_SERVER = "https://storage.googleapis.com/download.tensorflow.org/data/"
_FILES = r"rps(-test-set)?/(rock|paper|scissors)/[\w-]*\.png"
ARCHIVES = {
    "train": Archive(
        _SERVER + "rps.zip",
        "c2403444395842ad04c53612bad54b574443eae17a0723117a2ff87b9d72194f",
        _FILES,
    ),
    "test": Archive(
        _SERVER + "rps-test-set.zip",
        "c27ab9fa43ce40b2e453de711365b477f4424586edf0388116674fd320f07503",
        _FILES,
    ),
}


def examples() -> Examples:
    files = {split: archive.members("rock_paper_scissors") for split, archive in ARCHIVES.items()}
    return Examples({split: by_folder(files[split], CLASSES) for split in files}, image=picture)


def load_data() -> tuple[Dataset, ...]:
    """Return `train, test`: `Dataset`s of 2,520 and 372 `(image, label)`, uint8 `(300, 300, 3)`.

    Rock is 0, paper 1 and scissors 2. The order is mixed and fixed.
    """
    found = examples()
    return tuple(found.whole(split, ("image", "label"), CLASSES) for split in ARCHIVES)
