"""Oxford-IIIT Pets: breeds and outlines, by Parkhi, Vedaldi, Zisserman and Jawahar."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from deepkit.core.errors import one_of
from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Archive, Member
from deepkit.datasets.examples import Examples, Part, objects, picture

__all__ = ["load_data"]

SPECIES = ("Cat", "Dog")
_BREEDS = """
    Abyssinian american_bulldog american_pit_bull_terrier basset_hound beagle Bengal Birman Bombay
    boxer British_Shorthair chihuahua Egyptian_Mau english_cocker_spaniel english_setter
    german_shorthaired great_pyrenees havanese japanese_chin keeshond leonberger Maine_Coon
    miniature_pinscher newfoundland Persian pomeranian pug Ragdoll Russian_Blue saint_bernard
    samoyed scottish_terrier shiba_inu Siamese Sphynx staffordshire_bull_terrier wheaten_terrier
    yorkshire_terrier
"""
CLASSES = tuple(_BREEDS.split())
_SERVER = "https://thor.robots.ox.ac.uk/~vgg/data/pets/"
ARCHIVES = {
    "images": Archive(
        _SERVER + "images.tar.gz",
        "67195c5e1c01f1ab5f9b6a5d22b8c27a580d896ece458917e61d459337fa318d",
        r"images/\w+\.jpg",
    ),
    "annotations": Archive(
        _SERVER + "annotations.tar.gz",
        "52425fb6de5c424942b7626b428656fcbd798db970a937df61750c0f1d358e91",
        r"annotations/(trainval\.txt|test\.txt|trimaps/\w+\.png|xmls/\w+\.xml)",
    ),
}
_TARGETS = {
    "breed": ("label", CLASSES),
    "species": ("species", SPECIES),
    "mask": ("segmentation_mask", ("unused", "pet", "background", "border")),
}


def _head(file: Member | None) -> np.ndarray:
    """Return top, left, bottom and right as shares of the image, or zeros if they aren't known."""
    from xml.etree import ElementTree

    if file is None:
        return np.zeros(4, "float32")
    root = ElementTree.fromstring(file.read())
    box = [root.findtext(f"object/bndbox/{side}") for side in ("ymin", "xmin", "ymax", "xmax")]
    size = [root.findtext(f"size/{side}") for side in ("height", "width") * 2]
    return (np.array(box, float) / np.array(size, float)).astype("float32")


def _part(files: Mapping[str, Member], listing: str) -> Part:
    lines = files[f"annotations/{listing}.txt"].read().decode().splitlines()
    names, breeds, species, _ = zip(*map(str.split, lines), strict=True)
    columns = {
        "image": objects(files[f"images/{name}.jpg"] for name in names),
        "label": np.array(breeds, "int64") - 1,
        "species": np.array(species, "int64") - 1,
        "file_name": objects(f"{name}.jpg".encode() for name in names),
        "segmentation_mask": objects(files[f"annotations/trimaps/{name}.png"] for name in names),
        "head_bbox": objects(files.get(f"annotations/xmls/{name}.xml") for name in names),
    }
    return Part([f"{name}.jpg" for name in names], columns)


def examples() -> Examples:
    files = {file.name: file for each in ARCHIVES.values() for file in each.members("oxford_pets")}
    parts = {"train": _part(files, "trainval"), "test": _part(files, "test")}
    mask = functools.partial(picture, mode="L")
    return Examples(parts, image=picture, segmentation_mask=mask, head_bbox=_head)


def load_data(target: str = "breed") -> tuple[Dataset, ...]:
    """Return `train, test`: `Dataset`s of 3,680 and 3,669 `(image, target)`, in a fixed mix.

    Images are uint8 `(height, width, 3)` of many sizes. The target is one of 37 of "breed", or
    "species", 0 for a cat and 1 for a dog, or "mask": uint8 `(height, width, 1)`, with 1 on the
    pet, 2 on the background and 3 on the border between them.
    """
    field, class_names = _TARGETS[one_of("target", target, _TARGETS)]
    found = examples()
    return tuple(found.whole(split, ("image", field), class_names) for split in found.splits)
