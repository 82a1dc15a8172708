"""The image networks against Keras': their layers, their published files and their numbers.

Each family's smallest member is compared. `DEEPKIT_TEST_APPLICATIONS=all` compares every member.
"""

import contextlib
import importlib
import inspect
import os

import h5py
import keras
import numpy as np
import pytest
from keras.src.applications.convnext import StochasticDepth
from keras.src.applications.inception_resnet_v2 import CustomScaleLayer
from keras.src.legacy.saving import legacy_h5_format
from keras.src.models import Functional
from keras.src.utils import file_utils

import deepkit
from deepkit import applications, layers
from deepkit.applications import frame, published

ALL = [name for name in dir(keras.applications) if name[0].isupper()]
MODULES = [name for name in dir(keras.applications) if name[0].islower()]
SMALLEST = """VGG16 ResNet50 ResNet50V2 MobileNet MobileNetV2 MobileNetV3Small DenseNet121
    EfficientNetB0 EfficientNetV2B0 Xception InceptionV3 InceptionResNetV2 NASNetMobile
    ConvNeXtTiny""".split()  # noqa: SIM905
IS_THOROUGH = os.environ.get("DEEPKIT_TEST_APPLICATIONS") == "all"

pytestmark = pytest.mark.filterwarnings("ignore:`input_shape` is")


@pytest.fixture(autouse=True)
def _no_downloads_and_no_draws(monkeypatch):
    """Keras would spend most of the time on random weights, which are replaced anyway."""
    monkeypatch.setattr(file_utils, "get_file", lambda *args, **kwargs: None)
    monkeypatch.setattr(Functional, "load_weights", lambda self, path: None)
    zeros = lambda self, shape, dtype=None: np.zeros(shape, dtype)  # noqa: E731
    for kind in (keras.initializers.VarianceScaling, keras.initializers.Zeros):
        monkeypatch.setattr(kind, "__call__", zeros)
    yield
    for library in (keras, deepkit):
        library.config.set_image_data_format("channels_last")


def built(library, name, shape=None, /, **arguments):
    library.utils.clear_session()
    if shape:
        arguments["input_tensor"] = library.Input(shape)
    return getattr(library.applications, name)(**arguments)


def plain(setting):
    if isinstance(setting, dict):
        return setting.get("class_name"), {k: plain(v) for k, v in setting["config"].items()}
    return [*map(plain, setting)] if isinstance(setting, (list, tuple)) else setting


def described(layer):
    """Return all that decides what a layer computes, and how it starts."""
    if hasattr(layer, "layers"):
        return {"layers": [described(each) for each in layer.layers]}
    config = layer.get_config()
    for key in {"axis"} & config.keys():
        config[key] = np.ravel(config[key]).item() % len(layer.output.shape)
    if plain(config.get("bias_initializer")) == ("Constant", {"value": 0.0}):
        del config["bias_initializer"]
    config["activation"] = getattr(getattr(layer, "activation", None), "__name__", None)
    facts = {key: plain(value) for key, value in config.items() if key != "dtype"}
    weights = [tuple(weight.shape) for weight in layer.weights]
    return facts | {"class": type(layer).__name__, "weights": weights, "to": layer.output.shape}


def assert_same_layers(ours, theirs):
    assert ours.name == theirs.name
    assert [layer.name for layer in ours.layers] == [layer.name for layer in theirs.layers]
    pairs = [(described(a), described(b)) for a, b in zip(ours.layers, theirs.layers, strict=True)]
    for a, b in pairs:
        if "layers" in a:
            pairs += zip(a["layers"], b["layers"], strict=True)
        else:
            shared = a.keys() & b.keys()
            assert {key: a[key] for key in shared} == {key: b[key] for key in shared}


def enliven(model, images, rng):
    """Give each bias and scale its own value, and each batch norm the statistics of `images`."""
    for weight in model.weights:
        if weight.name in ("bias", "beta", "mean"):
            weight.assign(rng.normal(0, 0.2, weight.shape))
        elif weight.name in ("gamma", "variance"):
            weight.assign(rng.uniform(0.3, 0.9, weight.shape))
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
        elif isinstance(layer, layers.Dropout):
            layer.rate = 0.0
    model(images, training=True)
    for weight in model.weights:
        if weight.name == "moving_variance":  # one near zero would blow rounding errors up
            weight.assign(weight + 0.1 * np.mean(weight))


def assert_same_outputs(ours, theirs):
    spread = theirs.std(axis=0).mean()
    assert spread > 0.01 * np.abs(theirs).mean()  # the outputs depend on the images
    np.testing.assert_allclose(ours, theirs, atol=0.002 * spread, rtol=0)


def test_the_names_and_signatures_are_keras():
    assert sorted(applications.__all__) == sorted(ALL + MODULES) and len(ALL) == 40
    for path in ["", *(f".{name}" for name in MODULES)]:
        ours = importlib.import_module(f"deepkit.applications{path}")
        theirs = importlib.import_module(f"keras.applications{path}")
        for name, function in inspect.getmembers(theirs, inspect.isfunction):
            assert name in ours.__all__
            a, b = (
                inspect.signature(f).parameters.values() for f in (getattr(ours, name), function)
            )
            assert [(p.name, p.default) for p in a] == [(p.name, p.default) for p in b]


@pytest.mark.parametrize("name", ALL if IS_THOROUGH else SMALLEST)
def test_weights_in_the_published_layout_give_keras_outputs(name, tmp_path, monkeypatch, rng):
    shape, arguments = (75, 78, 3), {"classifier_activation": None}
    images = rng.uniform(0, 255, (4, *shape)).astype("float32") * rng.random(
        (4, 1, 1, 3), "float32"
    )
    family = inspect.getmodule(getattr(applications, name))
    images = family.preprocess_input(images)
    with monkeypatch.context() as patch:  # the layers of "imagenet", with random weights
        patch.setattr(frame, "local_copy", lambda file: contextlib.nullcontext(tmp_path))
        patch.setattr(deepkit.Model, "load_weights", lambda self, path: None)
        donor = built(deepkit, name, shape)
    enliven(donor, images, rng)
    theirs = built(keras, name, shape, **arguments)
    theirs.set_weights(donor.get_weights())
    del donor
    with h5py.File(tmp_path / "old.h5", "w") as file:
        legacy_h5_format.save_weights_to_hdf5_group(file, theirs)
        file.attrs.update(keras_version="2.2.4", backend="tensorflow")
    for layer in theirs.layers:
        getattr(layer, "finalize_state", lambda: None)()
    expected = theirs.predict_on_batch(images)

    (tmp_path / "models").mkdir()
    (tmp_path / "old.h5").rename(tmp_path / "models" / "old.h5")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr(published, "weights_of", lambda *_: published.File("", "old.h5", None))
    ours = built(deepkit, name, shape, **arguments)
    assert_same_layers(ours, theirs)
    assert_same_outputs(ours(images), expected)

    has_own_parts = ("ConvNeXtTiny", "MobileNetV3Small")
    if name in (SMALLEST if IS_THOROUGH else has_own_parts):
        assert_same_outputs(ours.predict(images, verbose=0), expected)
        theirs.save(tmp_path / "model.keras")
        assert_same_outputs(deepkit.models.load_model(tmp_path / "model.keras")(images), expected)
        ours.save(tmp_path / "model.keras")
        reloaded = keras.models.load_model(tmp_path / "model.keras")
        assert_same_outputs(reloaded.predict_on_batch(images), expected)
    for path in tmp_path.rglob("*.*"):  # they are large
        path.unlink()


VARIANTS = [
    ("VGG19", {"include_top": False, "pooling": "max"}),
    ("MobileNet", {"alpha": 0.3, "depth_multiplier": 2, "dropout": 0.4, "classes": 3}),
    ("MobileNetV2", {"alpha": 1.4, "include_top": False, "input_shape": (33, 40, 1)}),
    ("MobileNetV3Large", {"alpha": 1.2, "dropout_rate": 0, "name": "mine"}),
    ("MobileNetV3Small", {"minimalistic": True, "include_preprocessing": False}),
    ("EfficientNetV2B0", {"include_top": False, "pooling": "avg", "input_shape": (32, 32, 1)}),
    ("ConvNeXtTiny", {"include_top": False, "pooling": "avg", "name": "mine"}),
]
if IS_THOROUGH:
    VARIANTS += [(name, {}) for name in ALL]
    VARIANTS += [
        (name, {"include_top": False, "pooling": pooling})
        for name in SMALLEST
        for pooling in (None, "avg", "max")
    ]


@pytest.mark.parametrize(("name", "arguments"), VARIANTS, ids=str)
def test_other_arguments_give_keras_layers(name, arguments):
    assert_same_layers(*(built(k, name, weights=None, **arguments) for k in (deepkit, keras)))


LAST_ONLY_IN_KERAS = ("DenseNet121", "NASNetMobile", "ConvNeXtTiny")


@pytest.mark.parametrize(
    "name", [n for n in SMALLEST if n not in LAST_ONLY_IN_KERAS] if IS_THOROUGH else ["MobileNetV2"]
)
def test_channels_first_gives_keras_layers(name):
    for library in (keras, deepkit):
        library.config.set_image_data_format("channels_first")
    arguments = {"weights": None, "input_shape": (3, 75, 78)}
    assert_same_layers(*(built(library, name, **arguments) for library in (deepkit, keras)))


class Asked(Exception):
    """Carries the address, name and checksum of a file that was asked for."""


class Anything:
    """Stands for Keras' layers and tensors, so that its networks take no time to build."""

    shape = (None, 8, 8, 8)

    def itself(self, *args, **kwargs):
        return self

    __getattr__ = __call__ = __add__ = __mul__ = itself


def test_the_published_files_are_keras(monkeypatch):
    def keras_asks(name, address, cache_subdir, file_hash=None):
        assert cache_subdir == "models"
        raise Asked(address, name, file_hash)

    def we_ask(file):
        raise Asked(published.SERVER + file.place, file.name, file.checksum)

    def asked(function, *args, **kwargs):
        with pytest.raises(Asked) as caught:
            function(*args, **kwargs)
        return caught.value.args

    monkeypatch.setattr(file_utils, "get_file", keras_asks)
    monkeypatch.setattr(frame, "local_copy", we_ask)
    monkeypatch.setattr(applications.imagenet_utils, "local_copy", we_ask)
    for module in {inspect.getmodule(getattr(keras.applications, name)) for name in ALL}:
        for part in ("layers", "Functional", "Sequential", "LayerScale", "CustomScaleLayer"):
            monkeypatch.setattr(module, part, Anything(), raising=False)
    cases = [(name, {}) for name in ALL]
    cases += [
        (name, {"alpha": alpha, "input_shape": (side, side, 3)})
        for name, alphas, sides in [
            ("MobileNet", (0.25, 0.5, 0.75, 1), (128, 160, 192, 224)),
            ("MobileNetV2", (0.35, 0.5, 0.75, 1, 1.3, 1.4), (96, 128, 160, 192, 224)),
        ]
        for alpha in alphas
        for side in sides
    ]
    for name in ("MobileNetV3Small", "MobileNetV3Large"):
        cases += [(name, {"alpha": 0.75}), (name, {"minimalistic": True})]
    cases = [(name, more | {"include_top": top}) for name, more in cases for top in (True, False)]
    cases += [("MobileNetV2", {"include_top": False, "input_shape": (96, 128, 3)})]
    seen = set()
    for name, arguments in cases:
        ours, theirs = (asked(getattr(k.applications, name), **arguments) for k in (deepkit, keras))
        assert ours == theirs
        seen.add(ours[2])
    assert seen - {None} == {each for pair in published._CHECKSUMS.values() for each in pair}
    ours, theirs = (k.applications.vgg16.decode_predictions for k in (deepkit, keras))
    assert asked(ours, np.ones((1, 1000))) == asked(theirs, np.ones((1, 1000)))


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("module", MODULES)
def test_preprocessing_is_keras(module, data_format, rng):
    ours, theirs = (getattr(k.applications, module).preprocess_input for k in (deepkit, keras))
    for shape in [(3, 3, 3), (2, 3, 3, 3), (2, 3, 3, 3, 3)]:
        for dtype in ("uint8", "float32", "float64"):
            x = rng.uniform(0, 255, shape).astype(dtype)
            result, expected = ours(x, data_format), theirs(x.copy(), data_format)
            assert type(result) is np.ndarray and result.dtype == expected.dtype
            np.testing.assert_allclose(result, expected, atol=1e-5)
            np.testing.assert_allclose(ours(deepkit.Tensor(x), data_format), expected, atol=1e-5)


@pytest.mark.parametrize("module", MODULES)
def test_preprocessing_inside_a_model_goes_through_files_both_ways(module, tmp_path, rng):
    x = rng.uniform(0, 255, (2, 4, 5, 3)).astype("float32")
    for writer, reader in [(keras, deepkit), (deepkit, keras)]:
        preprocess = getattr(writer.applications, module).preprocess_input
        images = writer.Input(x.shape[1:])
        both = preprocess(images) + writer.layers.Lambda(preprocess)(images)
        writer.Model(images, both).save(tmp_path / "model.keras")
        model = reader.models.load_model(tmp_path / "model.keras")
        np.testing.assert_allclose(model(x), 2 * preprocess(x.copy()), atol=1e-4)


def test_the_residual_layers_go_through_files_both_ways(tmp_path):
    x = keras.Input((2,))
    theirs = keras.Model(x, CustomScaleLayer(0.5)([x, StochasticDepth(0.75)(x)]))
    theirs.save(tmp_path / "model.keras")
    ours = deepkit.models.load_model(tmp_path / "model.keras")
    dropped = np.asarray(ours(np.ones((4000, 2)), training=True))
    assert set(map(tuple, dropped)) == {(1, 1), (3, 3)} and abs(dropped.mean() - 1.5) < 0.05
    ours.save(tmp_path / "model.keras")
    _, depth, scale = keras.models.load_model(tmp_path / "model.keras").layers
    assert (depth.drop_path_rate, scale.scale) == (0.75, 0.5)
