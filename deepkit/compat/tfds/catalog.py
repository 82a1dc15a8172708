"""The sets of `deepkit.datasets`, under the names and with the fields of TensorFlow Datasets."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from deepkit import datasets
from deepkit.compat.tfds import features
from deepkit.compat.tfds.features import ClassLabel, Image, Text
from deepkit.compat.tfds.splits import Piece, even_shards
from deepkit.configs.arguments import data_format_of
from deepkit.core.aliases import Nest
from deepkit.data.dataset import Dataset
from deepkit.datasets.examples import Examples, Part, objects

_CLOTHES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot"
_KANA = "o ki su tsu na ha ma ya re wo"
_CIFAR_10 = "airplane automobile bird cat deer dog frog horse ship truck"
_CIFAR_100 = """
    apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly
    camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile
    cup dinosaur dolphin elephant flatfish forest fox girl hamster house kangaroo keyboard lamp
    lawn_mower leopard lion lizard lobster man maple_tree motorcycle mountain mouse mushroom
    oak_tree orange orchid otter palm_tree pear pickup_truck pine_tree plain plate poppy porcupine
    possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk skyscraper snail snake
    spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger tractor
    train trout tulip turtle wardrobe whale willow_tree wolf woman worm
"""
_CIFAR_20 = """
    aquatic_mammals fish flowers food_containers fruit_and_vegetables household_electrical_devices
    household_furniture insects large_carnivores large_man-made_outdoor_things
    large_natural_outdoor_scenes large_omnivores_and_herbivores medium_mammals
    non-insect_invertebrates people reptiles small_mammals trees vehicles_1 vehicles_2
"""


class Entry(NamedTuple):
    """What is known of a data set before it is read."""

    description: str
    versions: Sequence[str]  # the last is the present one
    features: Mapping[str, Any]
    open: Callable[[], Any]  # returns something like `_Sharded`
    supervised_keys: Nest = ("image", "label")
    config: str | None = None


class _Sharded:
    """Examples, cut as TensorFlow Datasets cuts them into files. Their order depends on that."""

    def __init__(self, load: Callable[[], Examples], counts: Mapping[str, int]) -> None:
        self._examples = load()
        self.shards = {
            split: even_shards(len(rows), counts.get(split, 1))
            for split, rows in self._examples.splits.items()
        }

    def items(self, piece: Piece) -> Iterator[int]:
        """Go through what stands for the examples of a piece."""
        rows = self._examples.splits[piece.split][piece.offset :]
        return iter(rows[piece.rows.start : piece.rows.stop].tolist())

    def dataset(self, fields: Nest, items: Callable[[], Iterable[int]], count: int) -> Dataset:
        """Turn `count` such items into elements."""
        return self._examples.dataset(fields, items, count)


def _digits(module: Any) -> Examples:
    parts = {
        split: Part(range(len(y)), {"image": x[..., None], "label": y.astype("int64")})
        for split, (x, y) in zip(("train", "test"), module.load_data(), strict=True)
    }
    return Examples(parts)


def _cifar(module: Any) -> Examples:
    coarse = module.load_data("coarse") if module is datasets.cifar100 else None
    parts = {}
    for number, (x, y) in enumerate(module.load_data()):
        split = ("train", "test")[number]
        columns = {
            "id": objects(f"{split}_{row:05}".encode() for row in range(len(y))),
            "image": x if data_format_of(None) == "channels_last" else np.moveaxis(x, 1, -1),
            "label": y[:, 0].astype("int64"),
        }
        if coarse:
            columns["coarse_label"] = coarse[number][1][:, 0].astype("int64")
        parts[split] = Part(range(len(y)), columns)
    return Examples(parts)


def _entry(
    module: ModuleType,
    versions: str,
    fields: Mapping[str, Any],
    load: Callable[[ModuleType], Examples] = lambda module: module.examples(),
    **shards: int,
) -> Entry:
    if hasattr(module, "CLASSES"):
        fields = {**fields, "label": ClassLabel(names=module.CLASSES)}
    sharded = functools.partial(_Sharded, functools.partial(load, module), shards)
    return Entry(module.__doc__ or "", versions.split(), fields, sharded)


def _grey(names: Sequence[str]) -> dict[str, Any]:
    return {"image": Image(shape=(28, 28, 1)), "label": ClassLabel(num_classes=10, names=names)}


def _small(**labels: str) -> dict[str, Any]:
    fields = {field: ClassLabel(names=names.split()) for field, names in labels.items()}
    return {"id": Text(), "image": Image(shape=(32, 32, 3)), **fields}


_PHOTO, _RENDERED = {"image": Image()}, {"image": Image(shape=(300, 300, 3))}
_PETS = {
    "file_name": Text(),
    "head_bbox": features.BBoxFeature(),
    "image": Image(),
    "segmentation_mask": Image(shape=(None, None, 1)),
    "species": ClassLabel(names=datasets.oxford_pets.SPECIES),
}

CATALOG = {
    "beans": _entry(datasets.beans, "0.1.0", {"image": Image(shape=(500, 500, 3))}, train=2),
    "cats_vs_dogs": _entry(
        datasets.cats_vs_dogs, "4.0.1", {**_PHOTO, "image/filename": Text()}, train=16
    ),
    "cifar10": _entry(datasets.cifar10, "3.0.2", _small(label=_CIFAR_10), _cifar),
    "cifar100": _entry(
        datasets.cifar100, "3.0.2", _small(label=_CIFAR_100, coarse_label=_CIFAR_20), _cifar
    ),
    "fashion_mnist": _entry(datasets.fashion_mnist, "3.0.1", _grey(_CLOTHES.split(",")), _digits),
    "food101": _entry(datasets.food101, "2.0.0", _PHOTO, train=32, validation=16),
    "horses_or_humans": _entry(datasets.horses_or_humans, "3.0.0", _RENDERED, train=2),
    "imdb_reviews": _entry(datasets.imdb_reviews, "1.0.0", {"text": Text()})._replace(
        supervised_keys=("text", "label"), config="plain_text"
    ),
    "iris": _entry(
        datasets.iris, "2.1.0", {"features": features.Tensor(shape=[4], dtype="float32")}
    )._replace(supervised_keys=("features", "label")),
    "kmnist": _entry(datasets.kmnist, "3.0.1", _grey(_KANA.split()), _digits),
    "mnist": _entry(datasets.mnist, "3.0.1", _grey(()), _digits),
    "oxford_iiit_pet": _entry(datasets.oxford_pets, "3.2.0 4.0.0", _PETS, train=4, test=4),
    "rock_paper_scissors": _entry(datasets.rock_paper_scissors, "3.0.0", _RENDERED, train=2),
    "tf_flowers": _entry(datasets.flowers, "3.0.1", _PHOTO, train=2),
}
