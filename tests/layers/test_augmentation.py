"""What augmentations promise: labels and masks in step, any layout, and the same when compiled."""

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from tests.helpers import assert_close

CLAHE = "ContrastLimitedAdaptiveHistogramEqualization"
MOVING = {
    "RandomFlip": {},
    "RandomCrop": {"height": 5, "width": 4},
    "RandomRotation": {"factor": 0.3, "interpolation": "nearest"},
    "RandomZoom": {"height_factor": 0.4, "interpolation": "nearest"},
    "RandomTranslation": {"height_factor": 0.4, "width_factor": 0.4, "interpolation": "nearest"},
    "RandomShear": {"x_factor": 0.5, "interpolation": "nearest"},
    "RandomPerspective": {"factor": (1, 1), "interpolation": "nearest"},
    "RandomElasticTransform": {"factor": (1, 1), "scale": (0.9, 1), "interpolation": "nearest"},
    "CutMix": {"factor": (1, 1)},
    "Mosaic": {},
}
RANDOM = MOVING | {
    "MixUp": {"alpha": 2.0},
    "RandomErasing": {"factor": (1, 1), "fill_value": (1, 2, 3)},
    "RandomColorDegeneration": {"factor": 0.9},
    "RandomSaturation": {"factor": 0.9},
    "RandomHue": {"factor": 0.9},
    "RandomColorJitter": {"contrast_factor": 0.5, "hue_factor": 0.5},
    "RandomPosterization": {"factor": 4},
    "Solarization": {"threshold_factor": 0.9},
    "RandomSharpness": {"factor": 1},
    "RandomGaussianBlur": {"factor": (1, 1), "sigma": (0.5, 2), "kernel_size": (3, 5)},
    "RandAugment": {"num_ops": 3},
    "AugMix": {"num_chains": 2, "chain_depth": 2},
}
ALL = {name: options | {"seed": 1} for name, options in RANDOM.items()} | {
    "AutoContrast": {},
    "Equalization": {},
    CLAHE: {"tile_grid_size": (2, 3), "clip_limit": 20},
}


def make(name, **options):
    return getattr(layers, name)(**ALL[name] | options)


@pytest.fixture
def data(rng):
    return {
        "images": rng.uniform(10, 240, (6, 12, 10, 3)).astype("float32"),
        "labels": np.eye(6, dtype="float32"),
        "segmentation_masks": 7 * rng.integers(0, 3, (6, 12, 10, 1), "uint8"),
    }


@pytest.mark.parametrize("name", ALL)
def test_compiled_calls_draw_anew_and_equal_eager_ones(name, data):
    eager, compiled = (
        [layer(data, training=True) for _ in range(3)]
        for layer in (make(name), deepkit.jit(make(name)))
    )
    for ours, expected in zip(compiled, eager, strict=True):
        assert_close(ours["labels"], expected["labels"])
        for key in ("images", "segmentation_masks"):  # a pixel may round to the other side
            assert np.isclose(ours[key], expected[key], atol=0.05).mean() > 0.99
        assert ours["segmentation_masks"].dtype == "uint8"
        assert set(np.unique(ours["segmentation_masks"])) <= {0, 7, 14}
    assert (abs(eager[0]["images"] - eager[1]["images"]).max() > 1) == (name in RANDOM)
    if name in RANDOM and name != "RandomCrop":
        assert_close(make(name)(data, training=False), data, 0)


@pytest.mark.parametrize("name", ALL)
def test_the_layout_changes_nothing_else(name, data):
    def first(parts):
        return {key: np.moveaxis(x, -1, 1) if x.ndim == 4 else x for key, x in parts.items()}

    expected = first({key: x.numpy() for key, x in make(name)(data).items()})
    assert_close(make(name, data_format="channels_first")(first(data)), expected, 1e-3)
    assert len(make(name)({key: x[:0] for key, x in data.items()})["images"]) == 0
    of_one = make(name)({key: x[:1] for key, x in data.items()})
    alone = make(name)({key: x[0] for key, x in data.items()})
    assert_close(alone, {key: x[0] for key, x in of_one.items()}, 0)


@pytest.mark.parametrize("name", [name for name in ALL if name not in [*MOVING, "MixUp"]])
def test_the_value_range_changes_nothing_else(name, data):
    images, options = np.round(data["images"]), {}
    if name == "RandomErasing":
        options = {"fill_value": np.divide((1, 2, 3), 255).tolist()}
    small = make(name, value_range=(0, 1), **options)(images / 255)
    assert np.isclose(255 * small, make(name)(images), atol=0.05).mean() > 0.99


@pytest.mark.parametrize("name", MOVING)
def test_masks_move_with_their_images_with_or_without_a_channel_axis(name, data):
    masks = data["segmentation_masks"]
    for given in (masks, masks[..., 0]):
        moved = make(name)({"images": masks, "segmentation_masks": given})
        assert moved["segmentation_masks"].ndim == given.ndim
        assert_close(moved["segmentation_masks"].reshape(moved["images"].shape), moved["images"], 0)
        assert not np.array_equal(moved["images"], masks)


def test_policies_move_masks_only_when_they_move_pixels(data):
    layer, masks = (
        layers.RandAugment(num_ops=1, interpolation="nearest"),
        data["segmentation_masks"],
    )
    images = masks.repeat(3, -1)
    for pick in range(11):
        drawn = layer.get_random_transformation(images, seed=pick) | {
            "layer_idxes": np.array([pick])
        }
        expected = layer.transform_images(images, drawn)[..., :1] if pick < 3 else masks
        assert_close(layer.transform_segmentation_masks(masks, drawn), expected, 0)


@pytest.mark.parametrize("name", ["MixUp", "CutMix", "Mosaic"])
def test_a_label_is_the_share_of_each_image_in_the_mix(name):
    images = np.eye(6)[:, None, None] * np.ones((9, 7, 1))
    mixed = make(name)({"images": images, "labels": np.eye(6), "segmentation_masks": images})
    assert_close(mixed["labels"], mixed["images"].mean((1, 2)))
    assert_close(mixed["segmentation_masks"], mixed["images"], 0)
    assert mixed["labels"].max(1).min() < 0.9
    amounts = make(name)({"images": images, "labels": np.arange(6.0)})["labels"]
    assert_close(amounts, mixed["labels"] @ np.arange(6, dtype="float32"))
    with pytest.raises(ValueError, match="one-hot"):
        make(name)({"images": images, "labels": np.arange(6)})
    with pytest.raises(ValueError, match="6 images"):
        make(name)({"images": images, "labels": np.eye(5)})


def test_a_mixed_pixel_has_the_class_with_the_largest_share():
    masks = np.arange(3).reshape(3, 1, 1, 1)
    drawn = {"mix_weight": np.array([0.9, 0.2, 0.4]), "permutation_order": np.array([1, 2, 0])}
    assert layers.MixUp().transform_segmentation_masks(masks, drawn).reshape(3).tolist() == [
        0,
        2,
        0,
    ]


def test_mixing_weights_have_their_distributions():
    weights = layers.MixUp(0.5).get_random_transformation(np.ones((4000, 1, 1, 1)))["mix_weight"]
    assert_close([weights.mean(), weights.var()], [0.5, 0.125], 0.02)
    layer = layers.AugMix(chain_depth=0, alpha=1.0, seed=0)
    draw = deepkit.jit(lambda x: layer.get_random_transformation(x)["chain_mixing_weights"])
    shares = np.array([draw(np.ones((1, 1, 3))).numpy() for _ in range(400)])
    assert_close(shares.sum(1), np.ones(400))
    assert_close([shares.mean(0), shares.var(0)], [np.full(3, 1 / 3), np.full(3, 1 / 18)], 0.03)
    images = np.full((2, 3, 3, 3), 80.0)
    assert_close(layer(images), images, 1e-4)
    assert np.isfinite(layers.AugMix(alpha=1e-4)(images)).all()


def test_factors_mean_what_keras_documents():
    def values(layer, *pixel):
        return layer(np.tile(np.array(pixel, "float32"), (300, 1, 1, 1))).numpy()[:, 0, 0]

    assert set(values(layers.RandomPosterization(3), 255)[:, 0]) == {128, 192, 224}
    assert set(values(layers.Solarization((0.2, 0.2), (0.6, 0.6)), 100)[:, 0]) == {151}
    assert_close(values(layers.RandomSaturation((1, 1)), 200, 150, 100)[0], np.array([200, 100, 0]))
    assert (np.ptp(values(layers.RandomSaturation(0.5), 200, 150, 100), axis=1) > 0).all()
    signed = layers.RandomSaturation((1, 1), (-1, 1))
    assert_close(values(signed, 0, -0.25, -0.5)[0], np.array([0, -0.5, -1]))


def test_erasing_fills_a_box_of_its_share_with_noise():
    erased = layers.RandomErasing(0.6, (0.25, 0.25), seed=0)(np.full((400, 8, 8, 3), 7.0)).numpy()
    shares = (erased != 7).mean((1, 2, 3))
    assert set(shares) == {0, 0.25}
    assert (shares > 0).mean() == pytest.approx(0.3, abs=0.07)
    assert (erased.min(), erased.max()) == (0, 255)


def test_elastic_shifts_are_smooth_and_as_large_as_those_of_the_op():
    ramp = np.tile(np.arange(40.0)[:, None], (30, 40, 1, 1))
    ours = layers.RandomElasticTransform((1, 1), (1, 1), seed=0)(ramp) - ramp
    expected = ops.image.elastic_transform(ramp, 4.0, 2.0, seed=0) - ramp
    assert float(ours.std()) == pytest.approx(float(expected.std()), rel=0.1)
    assert ops.diff(ours, axis=1).std() < 0.5 * ours.std()
    assert_close(layers.RandomElasticTransform(scale=0)(ramp), ramp, 0)


@pytest.mark.parametrize("name", ["AutoContrast", "Equalization", CLAHE])
def test_contrast_is_spread_in_inference_too_and_for_each_image_by_itself(name, data):
    images = data["images"]
    model = deepkit.Sequential([deepkit.Input((None, None, 3)), make(name)])
    together = model.predict_on_batch(images)
    assert_close(together, np.stack([make(name)(image) for image in images]), 1e-3)
    assert together.max() > 250


@pytest.mark.parametrize("name", ["RandomRotation", "Equalization", "RandomColorJitter", "AugMix"])
def test_mixed_precision_rounds_only_the_result(name, data):
    found = make(name, dtype="mixed_bfloat16")(data["images"])
    assert found.dtype == "bfloat16"
    assert_close(found.astype("float32"), make(name)(data["images"]), 0.005)


def test_rescaled_pixels_keep_their_levels():
    pixels = np.arange(256, dtype="float32").reshape(1, 16, 16, 1)
    for low in (0, -1):
        x = (pixels / 255 * (1 - low) + low).astype("float32")
        for layer in (layers.RandomPosterization((8, 8), (low, 1)), layers.Equalization((low, 1))):
            assert_close(layer(x), x)


def test_a_model_of_augmentations_learns_compiled_as_eagerly(data):
    def losses(run_eagerly):
        deepkit.utils.set_random_seed(0)
        steps = [make(name) for name in ("RandomHue", "RandomErasing", "RandAugment", "AugMix")]
        head = [layers.Rescaling(1 / 255), layers.GlobalAveragePooling2D(), layers.Dense(6)]
        model = deepkit.Sequential([deepkit.Input((12, 10, 3)), layers.Pipeline(steps), *head])
        model.compile("sgd", "mse", run_eagerly=run_eagerly)
        return model.fit(data["images"], data["labels"], epochs=4, verbose=0).history["loss"]

    assert_close(losses(False), losses(True), 1e-3)


def test_a_pipeline_maps_a_dataset_and_passes_the_phase_and_masks_on(data):
    pipeline = layers.Pipeline([layers.Resizing(6, 5), make("CutMix"), make("RandomFlip")])
    (batch,) = deepkit.data.Dataset.from_tensor_slices(data).batch(6).map(pipeline)
    assert (batch["images"].shape[1:3], batch["segmentation_masks"].shape[1:3]) == ((6, 5), (6, 5))
    assert not np.array_equal(batch["labels"], data["labels"])
    assert_close(pipeline(data, training=False)["labels"], data["labels"], 0)
    pool = layers.Pipeline([layers.Rescaling(2), layers.GlobalAveragePooling1D()])
    steps = np.array([[[1.0], [0.0], [3.0]]])
    assert pool(layers.Masking()(steps)).tolist() == [[4]]
    assert pool(steps, mask=np.array([[True, False, False]])).tolist() == [[2]]
    words = layers.Pipeline([layers.StringLookup(vocabulary=["a", "b"]), layers.Rescaling(2)])
    assert words(np.array([["b", "a"]])).tolist() == [[4, 2]]


def test_a_subclass_can_change_the_labels_by_what_was_drawn():
    class Steering(layers.RandomFlip):
        def transform_labels(self, labels, transformation, training=True):
            return ops.where(transformation["flips"][:, 0, 0, 0], -labels, labels)

    roads = np.tile([[[[-1.0], [1.0]]]], (20, 1, 1, 1))
    turned = Steering("horizontal", seed=0)({"images": roads, "labels": np.ones(20)})
    assert_close(turned["labels"], turned["images"][:, 0, 1, 0], 0)
    assert set(turned["labels"].tolist()) == {-1, 1}


def test_rescaling_finds_the_channels_where_the_config_says():
    deepkit.config.set_image_data_format("channels_first")
    try:
        found = layers.Rescaling([1, 2, 3], [10, 20, 30])(np.ones((2, 3, 3, 3)))
    finally:
        deepkit.config.set_image_data_format("channels_last")
    assert_close(found, np.broadcast_to(np.reshape([11, 22, 33], (3, 1, 1)), (2, 3, 3, 3)), 0)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x: layers.MixUp(0), "more than 0"),
        (lambda x: layers.RandomPosterization(2.5), "integer"),
        (lambda x: layers.RandomGaussianBlur(kernel_size=4), "odd"),
        (lambda x: layers.Equalization((1, 1)), "value_range"),
        (lambda x: layers.RandomHue(0.2)(x[..., :1]), "RGB"),
        (lambda x: layers.RandomErasing(fill_value=(1, 2))(x), "each channel"),
        (lambda x: layers.Pipeline([abs]), "Lambda"),
        (lambda x: layers.CutMix()((x, x[:, 0, 0])), "in a dict"),
        (
            lambda x: layers.RandomCrop(2, 2)({"images": x, "segmentation_masks": x[:, :3]}),
            "own size",
        ),
        (lambda x: layers.RandomFlip()({"images": x, "segmentation_masks": x[:1]}), "Each image"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake(np.ones((2, 4, 4, 3)))
