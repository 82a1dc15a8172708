"""Augmentations against Keras: each applies what the other drew. And their files, both ways."""

import keras
import numpy as np
import pytest

import deepkit
from deepkit import layers
from tests.helpers import assert_close
from tests.oracle.table import Case, as_numpy, assert_same_config, rows

pytestmark = pytest.mark.filterwarnings("ignore:Explicitly requested dtype int64")

DRAWN = [
    Case("RandomFlip", "horizontal"),
    Case("RandomRotation", 0.3),
    Case("RandomZoom", 0.3, 0.2),
    Case("RandomTranslation", 0.3, 0.2),
    Case("RandomShear", 0.3, 0.2),
    Case("RandomPerspective", (1, 1), 0.5),
    Case("RandomCrop", 4, 3),
    Case("RandomBrightness", 0.3),
    Case("RandomContrast", 0.3),
    Case("RandomInvert"),
    Case("RandomGrayscale"),
    Case("RandomColorDegeneration", 0.8),
    Case("RandomSaturation", (0.1, 0.5)),
    Case("RandomHue", 0.9),
    Case("RandomPosterization", (2, 7)),
    Case("Solarization", 0.3, 0.9),
    Case("RandomSharpness", 1.0),
    Case("RandomGaussianBlur", (1, 1), (5, 3), (0.5, 2)),
    Case("RandomErasing", (1, 1)),
    Case("MixUp", 2.0),
    Case("CutMix"),
    Case("Mosaic"),
]


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("case", DRAWN, ids=lambda case: case.name)
def test_a_transformation_means_what_it_means_in_keras(case, data_format, rng):
    images = rng.uniform(0, 255, (4, 7, 6, 3)).astype("float32")
    images = np.moveaxis(images, -1, 1) if data_format == "channels_first" else images
    labels = np.eye(4, dtype="float32")
    ours, theirs = (
        getattr(each.layers, case.name)(*case.args, seed=3, data_format=data_format)
        for each in (deepkit, keras)
    )
    for drawer in (ours, theirs):
        drawn = as_numpy(drawer.get_random_transformation(images))
        expected = np.asarray(theirs.transform_images(keras.ops.array(images), drawn))
        assert_close(ours.transform_images(images, drawn) / 255, expected / 255, 1e-4)
        expected = np.asarray(theirs.transform_labels(labels, drawn))
        assert_close(ours.transform_labels(labels, drawn), expected)


def test_rand_augment_numbers_its_ways_as_keras_does(rng):
    image = rng.uniform(20, 200, (1, 7, 6, 3)).astype("float32")
    ours, theirs = layers.RandAugment(num_ops=1), keras.layers.RandAugment(num_ops=1, seed=0)
    drawn = theirs.get_random_transformation(image)
    for pick in range(11):
        layer = getattr(theirs, name := list(drawn["transforms"])[pick])
        expected = layer.transform_images(keras.ops.array(image), drawn["transforms"][name])
        given = {"transforms": as_numpy(drawn["transforms"]), "layer_idxes": np.array([pick])}
        assert_close(ours.transform_images(image, given) / 255, np.asarray(expected) / 255, 1e-4)


@pytest.mark.parametrize("settings", [((0, 255), 16), ((-1, 1), 5)])
def test_equalization_does_to_each_image_what_keras_does_to_a_batch_of_one(settings, rng):
    ours, theirs = (each.layers.Equalization(*settings) for each in (deepkit, keras))
    images = rng.uniform(*settings[0], (2, 9, 8, 3)).astype("float32")
    assert_same_config(ours, theirs)
    assert_close(ours(images), np.stack([theirs(image) for image in images]), 1e-4)


@pytest.mark.parametrize(("writer", "reader"), [(deepkit, keras), (keras, deepkit)])
def test_files_go_both_ways(writer, reader, tmp_path, rng):
    names = {case.name for case in DRAWN} | {"RandomElasticTransform", "RandomColorJitter"}
    names = (names - {"RandomCrop"}) | {"RandAugment", "AugMix", "AutoContrast", "Pipeline"}
    cases = {case.name: case for case in rows("LAYERS") if case.name in names}
    steps = [cases[name].make(writer, writer.layers) for name in sorted(names - {"Pipeline"})]
    steps.append(writer.layers.ContrastLimitedAdaptiveHistogramEqualization(tile_grid_size=(2, 2)))
    steps.append(cases["Pipeline"].make(writer, writer.layers))
    model = writer.Sequential([writer.Input((7, 6, 3)), *steps])
    model.save(tmp_path / "model.keras")
    loaded = reader.models.load_model(tmp_path / "model.keras")
    images = rng.uniform(0, 255, (2, 7, 6, 3)).astype("float32")
    assert [type(x).__name__ for x in loaded.layers] == [type(x).__name__ for x in steps]
    assert_close(*(np.asarray(m(images, training=False)) for m in (loaded, model)), 1e-2)


@pytest.mark.parametrize("options", [{}, {"blend": False}, {"alpha": 0.5, "ignore_index": 2}])
def test_masks_are_drawn_as_in_keras(options, rng):
    images, masks = rng.integers(0, 256, (2, 5, 4, 3)), rng.integers(0, 6, (2, 5, 4, 1), "int32")
    ours, theirs = (
        np.asarray(each.visualization.draw_segmentation_masks(images, masks, **options))
        for each in (deepkit, keras)
    )
    assert ours.dtype == theirs.dtype
    assert np.abs(ours.astype(int) - theirs).max() <= 1  # both round down
