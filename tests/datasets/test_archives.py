"""The sets that are published as archives of many files, from a server on loopback."""

import gc

import numpy as np
import pytest

from deepkit import datasets


@pytest.mark.parametrize(
    ("name", "sizes", "classes"),
    [
        ("beans", [6, 6, 6], "angular_leaf_spot bean_rust healthy"),
        ("cats_vs_dogs", [24], "cat dog"),
        ("flowers", [60], "dandelion daisy tulips sunflowers roses"),
        ("food101", [42, 18], "apple_pie cheesecake cheese_plate"),
        ("horses_or_humans", [4, 4], "horses humans"),
        ("oxford_pets", [6, 6], "Abyssinian beagle yorkshire_terrier"),
        ("rock_paper_scissors", [6, 6], "rock paper scissors"),
    ],
)
def test_each_image_comes_with_its_class(publish, name, sizes, classes):
    publish(name)
    splits = getattr(datasets, name).load_data()
    for split, size in zip(splits if len(sizes) > 1 else [splits], sizes, strict=True):
        pairs = list(split.as_numpy_iterator())
        assert len(pairs) == len(split) == size
        for image, label in pairs:
            assert (image.dtype, image.shape[2], label.dtype) == ("uint8", 3, "int64")
            assert split.class_names[label] == classes.split()[int(image.mean()) // 40]


def test_reviews_and_measurements_are_arrays(publish):
    publish("imdb_reviews"), publish("iris")
    for split, (x, y) in zip(("train", "test"), datasets.imdb_reviews.load_data(), strict=True):
        assert [text[:-2] for text in x] == [f"{split}/{('neg', 'pos')[n]} café" for n in y]
        assert len(set(x)) == 18 and sorted(y) != list(y)
    x, y = datasets.iris.load_data()
    assert sorted(x.tolist()) == [[n, 1, 2, 0.5] for n in range(9)] and (x[:, 0] % 3 == y).all()


def test_pets_have_masks_and_species(publish):
    publish("oxford_pets")
    _, masks = next(iter(datasets.oxford_pets.load_data("mask")[0].batch(6)))
    np.testing.assert_array_equal(masks, np.full((6, 4, 8, 1), 3, "uint8"), strict=True)
    for image, species in datasets.oxford_pets.load_data("species")[1].as_numpy_iterator():
        assert species == (image.mean() > 40)


def test_an_archive_is_fetched_and_repacked_once(publish, served, data_folder):
    publish("flowers")
    first = [int(label) for _, label in datasets.flowers.load_data()]
    for folder in (served, data_folder / "flowers"):
        (folder / "flower_photos.tgz").unlink()
    assert [int(label) for _, label in datasets.flowers.load_data()] == first


def test_a_wrong_download_leaves_nothing(publish, served, data_folder):
    publish("flowers")
    (served / "flower_photos.tgz").write_bytes(b"<html>Please log in</html>")
    with pytest.raises(OSError, match="wrong checksum"):
        datasets.flowers.load_data()
    assert not any(path.is_file() for path in data_folder.rglob("*"))


@pytest.mark.parametrize("spoil", [lambda x: x[:-99], lambda x: x[:300] + bytes(99) + x[399:]])
def test_a_damaged_copy_says_what_to_do(publish, data_folder, spoil):
    publish("flowers")
    datasets.flowers.load_data()
    (copy,) = (data_folder / "flowers").glob("*.zip")
    copy.write_bytes(spoil(copy.read_bytes()))
    with pytest.raises(ValueError, match=r"is damaged.*Delete it"):
        list(datasets.flowers.load_data())
    gc.collect()  # on Windows, the data set must let go of the file first
    copy.unlink()
    assert len(list(datasets.flowers.load_data())) == 60


def test_offline_names_the_file_and_its_place(data_folder):
    with pytest.raises(FileNotFoundError, match=r"Put it at .*aclImdb_v1\.tar\.gz"):
        datasets.imdb_reviews.load_data()
