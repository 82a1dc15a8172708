"""Small stand-ins for the published archives, laid out as those are."""

import hashlib
import io
import json
import tarfile
import zipfile
from pathlib import Path

from PIL import Image

from deepkit import datasets


def photo(shade, size=(6, 4), kind="JPEG", mode="RGB"):
    """A picture of one grey, which survives JPEG."""
    Image.new("L", size, shade).convert(mode).save(file := io.BytesIO(), kind)
    return file.getvalue()


def _by_class(pattern, classes, count=12, **options):
    """Class n has the shade 40 n + 20."""
    return {
        pattern.format(name, number): photo(
            40 * label + 20, **{"size": (6 + number % 3, 4), **options}
        )
        for label, name in enumerate(classes)
        for number in range(count)
    }


def _pets():
    names = {"Abyssinian": (1, 1), "beagle": (5, 2), "yorkshire_terrier": (37, 2)}
    lines = [f"{name}_{n} {x} {y} 1\n" for name, (x, y) in names.items() for n in range(4)]
    images = _by_class("images/{}_{}.jpg", names, 4, size=(8, 4))
    box = "<xmin>2</xmin><ymin>1</ymin><xmax>6</xmax><ymax>4</ymax>"
    size = "<size><width>8</width><height>4</height></size>"
    notes = {
        "annotations/trainval.txt": "".join(lines[::2]).encode(),
        "annotations/test.txt": "".join(lines[1::2]).encode(),
        "annotations/xmls/beagle_0.xml": (
            f"<annotation>{size}<object><bndbox>{box}</bndbox></object></annotation>".encode()
        ),
        "annotations/trimaps/._beagle_0.png": b"of macOS",
    }
    for line in lines:
        notes[f"annotations/trimaps/{line.split()[0]}.png"] = photo(3, (8, 4), "PNG", "L")
    return {"images": images, "annotations": notes}


def _food():
    dishes = ("apple_pie", "cheesecake", "cheese_plate")
    files = _by_class("food-101/images/{}/{}.jpg", dishes, 20)
    for split, numbers in {"train": range(14), "test": range(14, 20)}.items():
        listing = {dish: [f"{dish}/{n}" for n in numbers] for dish in dishes}
        files[f"food-101/meta/{split}.json"] = json.dumps(listing).encode()
    return {"all": files}


def _reviews():
    folders = ("train/neg", "train/pos", "train/unsup", "test/neg", "test/pos")
    texts = {
        f"aclImdb/{x}/{n}_7.txt": f"{x} café {n}\n".encode() for x in folders for n in range(9)
    }
    return {"all": {**texts, "aclImdb/train/urls_pos.txt": b"no review"}}


def _rendered(classes, **prefixes):
    options = {"size": (300, 300), "kind": "PNG", "mode": "RGBA"}
    return {x: _by_class(y + "{}/a-{}.png", classes, 2, **options) for x, y in prefixes.items()}


_SPECIES = ("setosa", "versicolor", "virginica")
_BEANS = ("angular_leaf_spot", "bean_rust", "healthy")
_FLOWERS = ("dandelion", "daisy", "tulips", "sunflowers", "roses")
CONTENTS = {
    "beans": lambda: {
        split: _by_class(split + "/{0}/{0}_train.{1}.jpg", _BEANS, 2, size=(500, 500))
        for split in ("train", "validation", "test")
    },
    "cats_vs_dogs": lambda: {
        "train": {
            **_by_class("PetImages/{}/{}.jpg", ("Cat", "Dog")),
            "PetImages/Cat/666.jpg": b"",
            "PetImages/Dog/777.jpg": photo(0, kind="BMP"),
            "PetImages/Dog/Thumbs.db": b"JFIF",
        }
    },
    "flowers": lambda: {
        "train": {
            **_by_class("flower_photos/{}/{}.jpg", _FLOWERS),
            "flower_photos/LICENSE.txt": b"",
        }
    },
    "food101": _food,
    "horses_or_humans": lambda: _rendered(("horses", "humans"), train="", test=""),
    "imdb_reviews": _reviews,
    "iris": lambda: {
        "train": {
            "iris.data": "".join(f"{n},1,2,.5,Iris-{_SPECIES[n % 3]}\n" for n in range(9)).encode()
            + b"\n"
        }
    },
    "oxford_pets": _pets,
    "rock_paper_scissors": lambda: _rendered(
        ("rock", "paper", "scissors"), train="rps/", test="rps-test-set/"
    ),
}


def write_archive(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, Path):
                member.type, member.linkname, content = tarfile.SYMTYPE, str(content), b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write(name, folder):
    """Write a data set's archives under their published names. Return the path of each."""
    paths = {}
    for key, files in CONTENTS[name]().items():
        url = getattr(datasets, name).ARCHIVES[key].url
        path = paths[key] = folder / url.rpartition("/")[2]
        write_archive(path, files)
    return paths


def publish(name, folder, server, monkeypatch):
    """Write them, and make the loader expect them at `server`."""
    archives = getattr(datasets, name).ARCHIVES
    for key, path in write(name, folder).items():
        checksum = hashlib.sha256(path.read_bytes()).hexdigest()
        stand_in = archives[key]._replace(url=server + path.name, sha256=checksum)
        monkeypatch.setitem(archives, key, stand_in)
