"""Keras 2's `ImageDataGenerator`."""

import functools
import os

import numpy as np
import pandas as pd
import pytest

import deepkit
from deepkit.preprocessing.image import ImageDataGenerator, save_img
from tests.helpers import assert_close


def spots(**options):
    """Return where a spot 4 pixels right of the centre lands in 200 draws, as (down, right)."""
    image = np.zeros((1, 21, 31, 1))
    image[0, 10, 19] = 1
    x = next(ImageDataGenerator(**options).flow(image.repeat(200, 0), batch_size=200))[..., 0]
    places = np.einsum("nij,aij->an", x, np.indices((21, 31))) / x.sum(axis=(1, 2))
    return places[0] - 10, places[1] - 15


@pytest.mark.parametrize(
    ("options", "down", "right"),
    [
        ({}, [0, 0], [4, 4]),
        ({"width_shift_range": 0.1}, [0, 0], [0.9, 7.1]),
        ({"height_shift_range": 3}, [-2, 2], [4, 4]),
        ({"rotation_range": 30}, [-2, 2], [3.46, 4]),
        ({"zoom_range": [0.5, 0.5]}, [0, 0], [8, 8]),
        ({"horizontal_flip": True}, [0, 0], [-4, 4]),
    ],
)
def test_each_change_has_its_reach(options, down, right):
    for found, expected in zip(spots(**options), (down, right), strict=True):
        np.testing.assert_allclose([found.min(), found.max()], expected, atol=0.2)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_channels_are_standardized(data_format, rng):
    x = rng.random((6, 4, 4, 2)) * [1, 9]
    maker = ImageDataGenerator(featurewise_std_normalization=True, data_format=data_format)
    order = (0, 3, 1, 2) if data_format == "channels_first" else (0, 1, 2, 3)
    batches = maker.flow(x.transpose(order), shuffle=False)
    with pytest.raises(ValueError, match="fit"):
        next(batches)
    maker.fit(x.transpose(order))
    assert_close(next(batches), ((x - x.mean((0, 1, 2))) / x.std((0, 1, 2))).transpose(order))


def test_a_folder_is_split_by_class_and_trains(tmp_path):
    for label, name in enumerate(["dark", "light"]):
        (tmp_path / name).mkdir()
        for number in range(4):
            save_img(
                tmp_path / name / f"{number}.png", np.full((3, 3, 3), 255 * label), scale=False
            )
    maker = ImageDataGenerator(rescale=1 / 255, validation_split=0.25, vertical_flip=True)
    train, held_out = (
        maker.flow_from_directory(tmp_path, (2, 2), class_mode="binary", batch_size=4, subset=name)
        for name in ("training", "validation")
    )
    assert (train.samples, len(train), train.class_indices) == (6, 2, {"dark": 0, "light": 1})
    assert held_out.filenames == [os.path.join(name, "0.png") for name in ("dark", "light")]
    for _, (x, y) in zip(range(5), train, strict=False):
        assert_close(x[:, 0, 0, 0], y)
    model = deepkit.Sequential([deepkit.layers.Flatten(), deepkit.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly=True)
    model.fit(train, validation_data=held_out, epochs=2, verbose=0)
    assert int(model.optimizer.iterations) == 4


def test_a_table_names_the_files_and_their_labels(tmp_path):
    table = pd.DataFrame(
        {"filename": ["a.png", "b.png"], "class": ["y", "x"], "age": [7, 9]}, [5, 2]
    )
    flow = functools.partial(
        ImageDataGenerator().flow_from_dataframe, table, tmp_path, shuffle=False
    )
    with pytest.raises(FileNotFoundError, match=r"a\.png"):
        flow()
    for name in table["filename"]:
        save_img(tmp_path / name, np.eye(2))
    assert next(flow())[1].tolist() == [[0, 1], [1, 0]]
    assert next(flow(classes=["x"], class_mode="sparse"))[1].tolist() == [0]
    assert next(flow(y_col="age", class_mode="raw"))[1].tolist() == [7, 9]


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_a_given_transform_is_applied(data_format, rng):
    maker = ImageDataGenerator(rotation_range=40, fill_mode="nearest", data_format=data_format)
    image, axis = rng.uniform(0, 100, (5, 5, 2)), 0 if data_format == "channels_first" else 2

    def changed(**given):
        return np.moveaxis(maker.apply_transform(np.moveaxis(image, 2, axis), given), axis, 2)

    assert_close(changed(), image)
    assert_close(changed(flip_horizontal=True, brightness=2), 2 * image[:, ::-1])
    assert_close(changed(tx=2, ty=1)[:4, :3], image[1:, 2:])
    assert_close(changed(theta=90), np.rot90(image), 1e-4)
    assert_close(changed(zx=2)[:, 1:4], image[:, ::2])
    with pytest.raises(ValueError, match="flip_vertical"):
        changed(flip=True)


def test_one_drawn_transform_serves_an_image_and_its_mask(rng):
    ranges = {"rotation_range": 30, "width_shift_range": 0.2, "zoom_range": 0.2, "shear_range": 9}
    maker, image = ImageDataGenerator(**ranges, vertical_flip=True), rng.uniform(size=(6, 9, 3))
    drawn = maker.get_random_transform(image.shape, seed=3)
    assert_close(maker.apply_transform(image, drawn), maker.random_transform(image, seed=3))
    assert_close(
        maker.apply_transform(image[..., :1], drawn), maker.random_transform(image, 3)[..., :1]
    )
