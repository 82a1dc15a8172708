"""A layer from an earlier Keras computes what it computed then, or is refused as unsupported."""

import json
import zipfile

import numpy as np
import pytest

import deepkit
from deepkit import layers
from deepkit.models import load_model, model_from_json
from tests.helpers import assert_close, randn
from tests.saving.old.files import (
    add_training,
    assert_computes,
    functional,
    layer,
    loaded_and_saved_again,
    on,
    sequential,
    write,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "old.h5"


def hard(x):
    return np.clip(0.2 * x + 0.5, 0, 1)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(x, kernel, recurrent, bias, gate):
    h = c = np.zeros((len(x), len(recurrent)))
    for step in x.swapaxes(0, 1):
        i, f, g, o = np.split(step @ kernel + h @ recurrent + bias, 4, axis=1)
        c = gate(f) * c + gate(i) * np.tanh(g)
        h = gate(o) * np.tanh(c)
    return h


def correlate(x, kernel):
    windows = np.lib.stride_tricks.sliding_window_view(x, kernel.shape[:2], (1, 2))
    return np.einsum("nhwcij,ijcf->nhwf", windows, kernel)


class Gate(layers.Layer):
    def __init__(self, gate_activation, **kwargs):
        super().__init__(**kwargs)
        self.gate = deepkit.activations.get(gate_activation)

    def call(self, x):
        return self.gate(x)


X = np.array([[-2.75, -1, 0, 2, 2.75]], "float32")
GATE = layer("Activation", "gate", activation="hard_sigmoid")


@pytest.mark.parametrize("version", ["2.0.0", "2.2.4-tf", "2.15.0", "2.19.0", "3.0.0", "3.16.0"])
def test_hard_sigmoid_follows_the_version(path, version):
    write(path, sequential((5,), GATE), version=version)
    assert_computes(path, X, hard(X) if version < "3" else np.clip(X / 6 + 0.5, 0, 1))


def test_hard_sigmoid_in_a_class_of_the_users(path):
    write(path, sequential((5,), layer("Gate", "g", gate_activation="hard_sigmoid")))
    assert_computes(path, X, hard(X), custom_objects={"Gate": Gate})


def test_a_users_own_hard_sigmoid_stays(path):
    write(path, sequential((5,), GATE))
    assert_close(load_model(path, {"hard_sigmoid": lambda x: -x})(X), -X)


def test_hard_sigmoid_in_json_and_in_a_zip(tmp_path):
    model = sequential((5,), GATE)
    for about in ({"keras_version": "2.3.1"}, {}):  # without one, the spelling tells
        assert_close(model_from_json(json.dumps(model | about))(X), hard(X))
    today = deepkit.Sequential([deepkit.Input((5,)), layers.Activation("hard_sigmoid")])
    assert_close(model_from_json(today.to_json())(X), np.clip(X / 6 + 0.5, 0, 1))
    today.save_weights(tmp_path / "m.weights.h5")
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as file:
        file.writestr("config.json", json.dumps(model))
        file.writestr("metadata.json", json.dumps({"keras_version": "2.13.1"}))
        file.write(tmp_path / "m.weights.h5", "model.weights.h5")
    assert_computes(tmp_path / "m.keras", X, hard(X))


def test_old_weights_for_todays_gates_warn(path, rng):
    arrays = {"k": randn(rng, 3, 8), "r": randn(rng, 2, 8), "b": randn(rng, 8)}
    write(path, None, {"lstm": arrays})
    with pytest.warns(UserWarning, match="legacy_hard_sigmoid"):
        deepkit.Sequential([deepkit.Input((4, 3)), layers.LSTM(2)]).load_weights(path)
    old = layers.LSTM(2, recurrent_activation="legacy_hard_sigmoid")
    model, x = deepkit.Sequential([deepkit.Input((4, 3)), old]), randn(rng, 2, 4, 3)
    model.load_weights(path)
    assert_close(model(x), lstm(x, *arrays.values(), hard))


def test_a_gru_that_doesnt_say_resets_before_the_product(path, rng):
    x, w, u, b = randn(rng, 2, 3, 2), randn(rng, 2, 6), randn(rng, 2, 6), randn(rng, 6)
    gru = layer("GRU", "gru", units=2, recurrent_activation="hard_sigmoid", implementation=0)
    write(path, sequential((3, 2), gru), {"gru": {"w": w, "u": u, "b": b}}, "2.0.8")
    h = np.zeros((2, 2))
    for step in x.swapaxes(0, 1):
        z, r = np.split(hard((step @ w + h @ u + b)[:, :4]), 2, axis=1)
        h = z * h + (1 - z) * np.tanh((step @ w + (r * h) @ u + b)[:, 4:])
    assert_computes(path, x, h)


def test_cudnn_lstm(path, rng):
    x, w, u, b = randn(rng, 2, 4, 3), randn(rng, 3, 8), randn(rng, 2, 8), randn(rng, 16)
    w_stored, u_stored = (
        np.hstack([gate.T.reshape(gate.shape) for gate in np.hsplit(each, 4)]) for each in (w, u)
    )
    model = sequential((4, 3), layer("CuDNNLSTM", "r", units=2))
    write(path, model, {"r": {"w": w_stored, "u": u_stored, "b": b}})
    assert_computes(path, x, lstm(x, w, u, b[:8] + b[8:], sigmoid))


def test_theanos_kernels_are_turned_round_but_not_depthwise_ones(path, rng):
    x, kernel, depthwise = randn(rng, 2, 5, 6, 2), randn(rng, 2, 3, 2, 1), randn(rng, 2, 2, 1, 1)
    conv = layer("Conv2D", "conv", filters=1, kernel_size=[2, 3], use_bias=False)
    last = layer("DepthwiseConv2D", "last", kernel_size=[2, 2], use_bias=False)
    model = sequential((5, 6, 2), layer("Activation", "same", activation="linear"), conv, last)
    weights = {"conv": {"k": kernel}, "last": {"k": depthwise}}
    expected = correlate(correlate(x, kernel[::-1, ::-1]), depthwise)
    assert_computes(write(path, model, weights, backend="theano"), x, expected)
    made = model_from_json(json.dumps(model))
    made.load_weights(write(path, None, weights, backend="theano"))
    assert_close(made(x), expected)


def test_a_flatten_that_doesnt_say_ignores_the_global_format(path, rng):
    x = randn(rng, 1, 2, 3, 4)
    write(path, sequential((2, 3, 4), layer("Flatten", "flat")), version="2.1.2")
    deepkit.config.set_image_data_format("channels_first")
    try:
        assert_computes(path, x, x.reshape(1, -1))
    finally:
        deepkit.config.set_image_data_format("channels_last")


@pytest.mark.parametrize(("version", "row"), [("2.3.1", [0, 2, 4, 4]), ("2.4.0", [0, 1, 3, 4])])
def test_bilinear_upsampling(path, version, row):
    up = layer("UpSampling2D", "up", size=[1, 2], interpolation="bilinear")
    write(path, sequential((1, 2, 1), up), version=version)
    assert_computes(path, np.reshape([0.0, 4], (1, 1, 2, 1)), np.reshape(row, (1, 1, 4, 1)))


@pytest.mark.parametrize(("version", "loss"), [("2.2.4", 6), ("2.8.0", 2), ("3.5.0", 6)])
def test_activity_was_summed_over_the_batch(path, version, loss):
    model = sequential((2,), layer("ActivityRegularization", "a", l1=1.0, l2=0.0))
    for each in loaded_and_saved_again(write(path, model, version=version)):
        each(np.ones((3, 2)))
        assert_close(each.losses, [loss])


@pytest.mark.parametrize(("version", "mean"), [("2.15.0", 2), ("3.3.3", 5), ("3.4.0", 3)])
def test_a_product_of_masked_and_unmasked_steps(path, version, mean):
    """The factors are [1, 2] with its last step masked, and [2, 4]."""
    model = functional(
        (2,),
        (layer("Embedding", "a", input_dim=2, output_dim=1, mask_zero=True), on("x")),
        (layer("Embedding", "b", input_dim=2, output_dim=1), on("x")),
        (layer("Multiply", "product"), on("a", "b")),
        (layer("GlobalAveragePooling1D", "mean"), on("product")),
        dtype="int32",
    )
    write(path, model, {"a": {"e": [[2.0], [1.0]]}, "b": {"e": [[4.0], [2.0]]}}, version)
    assert_computes(path, np.array([[1, 0]]), np.array([[mean]]))


@pytest.mark.parametrize(("version", "last"), [("2.2.4", 3), ("2.15.0", 0)])
def test_bidirectional_at_a_masked_step(path, version, last):
    inner = layer("SimpleRNN", "r", units=1, activation="linear", return_sequences=True)
    both = layer("Bidirectional", "both", layer=inner, merge_mode="sum")
    arrays = dict(zip("abcdef", [[[1.0]], [[0.0]], [0.0]] * 2, strict=True))
    write(path, sequential((2, 1), layer("Masking", "m"), both), {"both": arrays}, version)
    assert_computes(path, np.array([[[3.0], [0]]]), np.array([[[6], [last]]]))


def test_old_spellings(path):
    first = layer("Embedding", "e", input_dim=2, output_dim=2, dtype="int32")
    first["config"]["embeddings_initializer"] = {"class_name": "Identity", "config": {"gain": 1.0}}
    model = sequential(
        (1,),
        first,
        layer("SpatialDropout1D", "drop", rate=0.5, noise_shape=None),
        layer("ThresholdedReLU", "cut", theta=1.0),
        layer("ReLU", "cap", max_value={"type": "ndarray", "value": 2.0}),
    )
    write(path, model, {"e": {"e": [[0.5, 1.5], [2.5, -1]]}}, "2.0.8")
    assert_computes(path, np.array([[0], [1]]), np.array([[[0, 1.5]], [[2, 0]]]))


@pytest.mark.parametrize(("version", "sign"), [("2.2.4", -1), ("2.3.1", 1)])
def test_cosine_proximity(path, version, sign):
    write(path, sequential((2,), layer("Activation", "a", activation="linear")), version=version)
    add_training(path, loss="cosine_proximity", metrics=["cosine"])
    for model in loaded_and_saved_again(path):
        scores = model.test_on_batch(np.array([[3.0, 4]]), np.array([[1.0, 0]]))
        assert_close(scores, [-0.6, sign * 0.6])


@pytest.mark.parametrize(("end", "step"), [("", -1), (":0", 1)], ids=["theano", "tensorflow"])
def test_keras_1_convolution(path, rng, end, step):
    """Only the arrays' names tell the back end, and only the convolution the channels' axis."""
    x, kernel = randn(rng, 2, 2, 4, 5), randn(rng, 3, 2, 2, 3)
    pad = layer("ZeroPadding2D", "pad", padding=[1, 0, 0, 2], input_dtype="float32")
    conv = layer("Convolution2D", "conv", nb_filter=3, nb_row=2, nb_col=3, dim_ordering="th")
    conv["config"] |= {
        "init": "uniform",
        "border_mode": "valid",
        "subsample": [1, 1],
        "bias": False,
    }
    conv["config"] |= {"W_regularizer": {"name": "L1L2Regularizer", "l1": 0.0, "l2": 0.1}}
    write(path, sequential((2, 4, 5), pad, conv), {"conv": {f"conv_W{end}": kernel}}, "1.2.2", None)
    padded = np.pad(x.transpose(0, 2, 3, 1), [(0, 0), (1, 0), (0, 2), (0, 0)])
    expected = correlate(padded, kernel.transpose(2, 3, 1, 0)[::step, ::step])
    assert_computes(path, x, expected.transpose(0, 3, 1, 2))


def test_keras_1_lstm(path, rng):
    x, whole = randn(rng, 2, 4, 3), [randn(rng, 3, 8), randn(rng, 2, 8), randn(rng, 8)]
    arrays = {
        f"r_{role}_{gate}:0": np.split(array, 4, axis=-1)["ifco".index(gate)]
        for gate in "icfo"
        for role, array in zip("WUb", whole, strict=True)
    }
    old = layer("LSTM", "r", output_dim=2, inner_activation="hard_sigmoid", consume_less="cpu")
    old["config"] |= {"input_dim": 3, "input_length": None, "forget_bias_init": "one"}
    write(path, sequential((4, 3), old), {"r": arrays}, "1.2.2", None)
    assert_computes(path, x, lstm(x, *whole, hard))


@pytest.mark.parametrize(
    ("version", "backend", "entry", "reason"),
    [
        ("1.2.2", None, layer("Highway", "a"), "Keras 1's layer Highway"),
        ("1.2.2", None, layer("BatchNormalization", "a", mode=1), "`mode`"),
        ("1.2.2", None, layer("UpSampling2D", "a", size=[2, 2]), "channels' axis"),
        ("2.2.4", "theano", layer("MaxPooling2D", "a", pool_size=[2, 2], padding="same"), "same"),
        ("2.2.4", "theano", layer("UpSampling2D", "a", interpolation="bilinear"), "bilinear"),
        ("2.15.0", None, layer("LocallyConnected2D", "a"), "LocallyConnected2D"),
        ("2.15.0", None, layer("BatchNormalization", "a", axis=[1, 2]), "`axis`"),
        ("2.15.0", None, layer("LSTM", "a", units=1, time_major=True), "time_major"),
    ],
)
def test_what_cant_be_read_is_unsupported(path, version, backend, entry, reason):
    with pytest.raises(ValueError, match=f"{reason}.* is unsupported"):
        load_model(write(path, sequential((4, 4, 1), entry), None, version, backend))
