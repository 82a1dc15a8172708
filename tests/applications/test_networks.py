"""The networks' arguments, and their preprocessing. `oracle/` compares their layers with Keras'."""

import functools
import pickle

import numpy as np
import pytest

import deepkit
from deepkit import applications, layers
from deepkit.applications import imagenet_utils, resnet50
from tests.helpers import assert_close, run_python

small = functools.partial(applications.MobileNet, alpha=0.1, weights=None)


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("VGG16", {"weights": "ImageNet"}, 'must be "imagenet".*no such file'),
        ("VGG16", {"weights": True}, 'must be "imagenet"'),
        ("ResNet50", {"classes": 10}, "1000 classes.*include_top=False"),
        ("ResNet50", {"classifier_activation": "sigmoid"}, "softmax"),
        ("ResNet50", {"input_shape": (200, 200, 3)}, r"must be \(224, 224, 3\)"),
        ("ResNet50", {"input_shape": (224, 224)}, "three sizes"),
        ("ResNet50", {"input_shape": (None, None, 3), "weights": None}, "all its sizes"),
        ("ResNet50", {"input_shape": (48, 48, 1), "include_top": False}, "3 channels"),
        ("ResNet50", {"input_shape": (3, 48, 48), "include_top": False}, "channels last"),
        ("ResNet50", {"input_tensor": np.ones((1, 32, 32, 3))}, "placeholder"),
        ("Xception", {"input_shape": (70, 71, 3), "include_top": False}, "at least 71x71"),
        ("MobileNet", {"alpha": 0.35}, r"\[0.25, 0.5, 0.75, 1.0\]"),
        ("MobileNet", {"depth_multiplier": 2}, "depth_multiplier=1"),
        ("MobileNetV2", {"alpha": 0, "weights": None}, "above 0"),
        ("MobileNetV3Small", {"alpha": 0.75, "minimalistic": True}, r"\[1.0\]"),
        ("NASNetMobile", {"input_shape": (None, None, 3), "include_top": False}, "all sizes"),
    ],
)
def test_wrong_arguments_are_explained_before_any_download(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(applications, name)(**arguments)


def test_misspelt_names_get_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'include_top'"):
        applications.ResNet50(includetop=False)
    with pytest.raises(AttributeError, match="Did you mean 'ResNet50'"):
        applications.Resnet50  # noqa: B018


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pooling": "avg"}, "no effect with the top"),
        ({"include_top": False, "pooling": "mean"}, "pools nothing"),
        ({"include_top": False, "classes": 2}, "no effect without the top"),
        ({"input_shape": (40, 40, 3), "input_tensor": deepkit.Input((32, 32, 3))}, "no effect"),
    ],
)
def test_an_argument_without_effect_gets_a_warning(arguments, message):
    with pytest.warns(UserWarning, match=message):
        small(**arguments)


def test_a_network_builds_on_what_was_made_of_several_inputs():
    grey, colour = deepkit.Input((32, 32, 1)), deepkit.Input((32, 32, 2))
    model = small(input_tensor=layers.Concatenate()([grey, colour]), classes=4)
    assert model.inputs == [grey, colour] and model.output_shape == (None, 4)


def vivid(model, rng):
    """Positive kernels that sum to about 1 keep a signal alive through any depth."""
    for weight in model.weights:
        if "kernel" in weight.name:
            kernel = rng.random(weight.shape, "float32") ** 8
            inputs = (0, 1) if "depthwise" in weight.name else tuple(range(kernel.ndim - 1))
            weight.assign(kernel / kernel.sum(inputs, keepdims=True))
        elif weight.name == "gamma":
            weight.assign(rng.uniform(0.5, 1, weight.shape))
    return model


@pytest.mark.parametrize("name", ["DenseNet121", "NASNetMobile", "ConvNeXtTiny"])
@pytest.mark.slow
def test_channels_first_gives_the_same_features_where_keras_has_none(name, rng):
    make = functools.partial(getattr(applications, name), include_top=False, weights=None)
    x, last = rng.uniform(0, 255, (2, 33, 64, 3)), vivid(make(input_shape=(33, 64, 3)), rng)
    expected = np.asarray(last(x))
    deepkit.config.set_image_data_format("channels_first")
    first = make(input_shape=(3, 33, 64))
    first.set_weights(last.get_weights())
    result, scale = np.moveaxis(np.asarray(first(np.moveaxis(x, -1, 1))), 1, -1), expected.max()
    assert_close(result / scale, expected / scale, 1e-4)
    assert np.abs(expected[0] - expected[1]).max() > 1e-3 * scale


def test_nasnet_without_sizes_takes_odd_and_even_ones():
    model = applications.NASNetMobile((None, None, 1), include_top=False, weights=None)
    assert model(deepkit.Input((64, 67, 1))).shape == (None, 2, 3, 1056)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("caffe", [255 - 103.939, 51 - 116.779, -123.68]),
        ("tf", [-1, -0.6, 1]),
        ("torch", [-0.485 / 0.229, (0.2 - 0.456) / 0.224, (1 - 0.406) / 0.225]),
    ],
)
def test_preprocessing_takes_anything_and_changes_nothing(mode, expected, tmp_path):
    preprocess = functools.partial(imagenet_utils.preprocess_input, mode=mode)
    x, expected = np.array([[[[0, 51, 255]]]], "float32"), np.reshape(expected, (1, 1, 1, 3))
    x.flags.writeable = False
    for given in (x, x.astype("uint8"), x.astype(int).tolist(), deepkit.Tensor(x.astype("uint8"))):
        result = preprocess(given)
        assert_close(result, expected)
        assert result.dtype == "float32"
        assert isinstance(result, np.ndarray) != isinstance(given, deepkit.Tensor)
    assert_close(deepkit.jit(preprocess)(x), expected)
    for dtype in ("float32", "uint8"):
        images = deepkit.Input((None, None, 3), dtype=dtype)
        deepkit.Model(images, preprocess(images)).save(tmp_path / "model.keras")
        assert_close(deepkit.models.load_model(tmp_path / "model.keras")(x), expected)


def test_preprocessing_refuses_channels_in_the_wrong_place():
    with pytest.raises(ValueError, match=r"3 channels last.*data_format"):
        resnet50.preprocess_input(np.ones((3, 8, 8)))


def test_the_functions_can_be_pickled():
    for function in (applications.ResNet50, applications.ConvNeXtBase, resnet50.preprocess_input):
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_new_process_finds_the_layers_and_keras_modules(tmp_path):
    scale = applications.convnext.LayerScale(0.5, 2)
    preprocess = layers.Lambda(applications.nasnet.preprocess_input)
    deepkit.Sequential([deepkit.Input((2,)), preprocess, scale]).save(tmp_path / "model.keras")
    run_python(f"""
        import sys, deepkit
        model = deepkit.models.load_model({str(tmp_path / "model.keras")!r})
        assert model(deepkit.Tensor([[0.0, 255.0]])).tolist() == [[-0.5, 0.5]]
        assert "deepkit.applications" not in sys.modules
        deepkit.compat.install()
        import keras.applications.imagenet_utils, tensorflow as tf
        from keras.applications.resnet50 import ResNet50, preprocess_input
        from tensorflow.keras.applications import VGG16, resnet
        assert ResNet50 is resnet.ResNet50 is tf.keras.applications.ResNet50
        assert VGG16 is keras.applications.vgg16.VGG16 is deepkit.applications.VGG16
    """)
