"""Weights in float32, arithmetic in 16 bits, and a loss scale that follows the gradients."""

import copy
import pickle

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from deepkit.optimizers import SGD, Adam, LossScaleOptimizer
from deepkit.training.step import step_of
from tests.helpers import assert_close


@pytest.fixture(params=["float16", "bfloat16"])
def half(request):
    deepkit.mixed_precision.set_global_policy(f"mixed_{request.param}")
    yield request.param
    deepkit.mixed_precision.set_global_policy("float32")


def wide(x):
    return np.asarray(x).astype("float32")


def convnet():
    stack = [layers.Conv2D(4, 3, activation="relu"), layers.BatchNormalization()]
    stack += [layers.MaxPooling2D(), layers.Flatten(), layers.Dense(3, activation="softmax")]
    return deepkit.Sequential([deepkit.Input((8, 8, 1)), *stack])


def images(rng, count=64):
    y = rng.integers(3, size=count)
    return (rng.normal(size=(count, 8, 8, 1)) + y[:, None, None, None]).astype("float32"), y


SEQUENCE_LAYERS = {
    "dense": lambda: layers.Dense(3, activation="gelu"),
    "lstm": lambda: layers.LSTM(3, return_sequences=True),
    "gru": lambda: layers.Bidirectional(layers.GRU(3)),
    "stateful": lambda: layers.SimpleRNN(3, stateful=True),
    "cells": lambda: layers.RNN([layers.LSTMCell(3), layers.GRUCell(2)]),
    "each_step": lambda: layers.TimeDistributed(layers.Dense(2)),
    "conv": lambda: layers.SeparableConv1D(3, 2),
    "transposed": lambda: layers.Conv1DTranspose(3, 2),
    "pool": lambda: layers.AveragePooling1D(2),
    "global": layers.GlobalAveragePooling1D,
    "batch": layers.BatchNormalization,
    "layer": layers.LayerNormalization,
    "group": lambda: layers.GroupNormalization(2),
    "rms": layers.RMSNormalization,
    "unit": layers.UnitNormalization,
    "spectral": lambda: layers.SpectralNormalization(layers.Dense(2)),
    "prelu": layers.PReLU,
    "noise": lambda: layers.GaussianNoise(0.001),
    "dropout": lambda: layers.Dropout(0.5, seed=1),
    "normalization": lambda: layers.Normalization(mean=0.5, variance=2.0),
    "rescaling": lambda: layers.Rescaling(0.3),
    "attention": lambda: layers.MultiHeadAttention(2, 2),
}


@pytest.mark.parametrize("name", SEQUENCE_LAYERS)
def test_a_layer_gives_halves_near_its_float32_self(half, name, rng):
    x, made = rng.normal(size=(4, 5, 4)).astype("float32"), []
    for policy in ("float32", f"mixed_{half}"):
        deepkit.config.set_dtype_policy(policy)
        deepkit.utils.set_random_seed(1)
        inputs, layer = deepkit.Input((5, 4), 4), SEQUENCE_LAYERS[name]()
        model = deepkit.Model(inputs, layer(*[inputs] * (1 + (name == "attention"))))
        with deepkit.GradientTape() as tape:
            y = model(x, training=True)
            loss = ops.mean(ops.sin(y.astype("float32")))
        made.append([y, *tape.gradient(loss, model.trainable_weights), *model.weights])
    assert [model.output.dtype, *(y.dtype for y in made[1][:1])] == [half, half]
    assert all(each.dtype == "float32" for each in made[1][1:])
    for found, expected in zip(*made, strict=True):
        np.testing.assert_allclose(wide(found), wide(expected), atol=0.04)


def test_a_model_learns_compiled_as_it_does_eagerly(half, rng):
    (x, y), first = images(rng), convnet()
    second = copy.deepcopy(first)
    for model in (first, second):
        model.compile(SGD(0.05), "sparse_categorical_crossentropy", run_eagerly=model is second)
        losses = model.fit(x, y, 16, 5, verbose=0, shuffle=False).history["loss"]
        assert losses[-1] < losses[0] / 2
    assert_close(first.get_weights(), second.get_weights(), 0.02)
    assert isinstance(first.optimizer, LossScaleOptimizer) == (half == "float16")
    assert first.predict(x, verbose=0).dtype == half
    explained = step_of(first, "train").compiled.explain()
    assert "NumPy" not in explained and "Python" not in explained


def test_a_policy_of_one_layer_reaches_only_its_own_reads():
    class Outer(layers.Layer):
        def build(self, shape):
            self.rounded = self.add_weight((), "ones")
            self.exact = self.add_weight((), "ones", autocast=False)
            self.total = self.add_weight((), "ones", trainable=False)
            self.inner = layers.Dense(1, dtype="float32")

        def call(self, x):
            self.total.assign_add(1e-4)
            seen[:] = [x.dtype, self.rounded.value.dtype, self.exact.value.dtype]
            seen.append(self.inner(x).dtype)
            return ops.fori_loop(0, 3, lambda step, y: y * self.rounded, x)

    seen, layer = [], Outer(dtype="mixed_bfloat16")
    with deepkit.GradientTape() as tape:
        y = layer(np.ones((1, 1)))
    assert seen == ["bfloat16", "bfloat16", "float32", "float32"]
    assert tape.gradient(y, layer.rounded).item() == 3 and layer.rounded.value.dtype == "float32"
    assert layer.total.item() == pytest.approx(1.0001, abs=1e-6)
    assert (layer.dtype, layer.dtype_policy.name) == ("float32", "mixed_bfloat16")


def test_ids_that_come_as_floats_are_not_rounded(half):
    class Words(deepkit.Model):
        def __init__(self):
            super().__init__()
            self.table = layers.Embedding(3000, 1, weights=[np.arange(3000.0)[:, None] % 7])

        def call(self, ids):
            return self.table(ids)

    assert wide(Words().predict(np.array([[2049.0, 257.0]]), verbose=0)).ravel().tolist() == [5, 5]


def test_large_features_are_normalized_before_they_are_rounded(half):
    for layer in (layers.Normalization(mean=1e6, variance=4.0), layers.Rescaling(0.5, -5e5)):
        assert layer(np.array([[1e6 + 2]])).tolist() == [[1]]


def test_an_overflowing_step_changes_only_the_scale():
    optimizer, w = LossScaleOptimizer(Adam(0.1, use_ema=True), 8.0, 2), deepkit.Variable([1.0, 1.0])
    step = deepkit.jit(lambda gradient: optimizer.apply([optimizer.scale_loss(gradient)], [w]))
    plain, twin, scales = Adam(0.1, use_ema=True), deepkit.Variable([1.0, 1.0]), []
    for gradient in ([1, 2], [np.inf, 1], [3, 1], [np.nan, 1], [1, 1], [2, 1], [1, 5]):
        step(np.array(gradient, "float32"))
        if np.isfinite(gradient).all():
            plain.apply([gradient], [twin])
        scales.append(optimizer.dynamic_scale.item())
    assert scales == [8, 4, 4, 2, 2, 4, 4]
    assert_close([w, *optimizer.inner_optimizer.variables], [twin, *plain.variables])


def test_the_scale_saves_gradients_that_float16_would_lose():
    moved = []
    for auto_scale_loss in (True, False):
        dense = layers.Dense(1, use_bias=False, kernel_initializer="zeros", dtype="mixed_float16")
        model = deepkit.Sequential([deepkit.Input((1,)), dense])
        model.compile(SGD(1.0), lambda y, guess: 1e-8 * guess, auto_scale_loss=auto_scale_loss)
        model.train_on_batch(np.ones((1, 1)), np.ones((1, 1)))
        moved.append(dense.kernel.item())
    assert moved == [pytest.approx(-1e-8, rel=1e-3, abs=0), 0]


def test_the_wrapper_passes_settings_on():
    optimizer = pickle.loads(pickle.dumps(LossScaleOptimizer(Adam())))
    optimizer.learning_rate, optimizer.beta_1 = 0.5, 0.25
    assert (optimizer.inner_optimizer.lr.item(), optimizer.inner_optimizer.beta_1) == (0.5, 0.25)
    with pytest.raises(ValueError, match="inner one"):
        LossScaleOptimizer(Adam(), clipnorm=1.0)


def test_a_step_that_scales_no_loss_gets_no_unscaled_gradients():
    class Own(deepkit.Model):
        def train_step(self, data):
            return {}

    model = Own(dtype="mixed_float16")
    with pytest.warns(UserWarning, match="scale_loss"):
        model.compile("sgd")
    assert type(model.optimizer) is SGD


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_saved_model_trains_on_the_same(half, suffix, rng, tmp_path):
    (x, y), model = images(rng, 16), convnet()
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, y, epochs=3, verbose=0)
    model.save(tmp_path / f"m.{suffix}")
    deepkit.utils.clear_session()
    loaded = deepkit.saving.load_model(tmp_path / f"m.{suffix}")
    assert {layer.dtype_policy for layer in loaded.layers} == {f"mixed_{half}"}
    assert [loaded.train_on_batch(x, y) for _ in "ab"] == [model.train_on_batch(x, y) for _ in "ab"]
    assert_close(loaded.optimizer.variables, model.optimizer.variables, 0)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_weights_in_bfloat16_are_saved(suffix, tmp_path):
    model = deepkit.Sequential([deepkit.Input((3,)), layers.Dense(2, dtype="bfloat16")])
    model.save(tmp_path / f"m.{suffix}")
    kernel = deepkit.saving.load_model(tmp_path / f"m.{suffix}").weights[0]
    assert kernel.dtype == "bfloat16" and kernel.tolist() == model.weights[0].tolist()


def test_a_policy_is_checked_and_can_be_changed():
    with pytest.raises(ValueError, match="Did you mean 'mixed_float16'"):
        deepkit.DTypePolicy("mixed_flaot16")
    with pytest.raises(ValueError, match="floats"):
        deepkit.config.set_dtype_policy("int32")
    layer = layers.Dense(1)
    run = deepkit.jit(layer)
    assert run(np.ones((1, 1), "float32")).dtype == "float32"
    layer.dtype_policy = "mixed_float16"
    assert run(np.ones((1, 1), "float32")).dtype == "float16"


def test_adam_moves_weights_of_bfloat16():
    w = deepkit.Variable([1.0], dtype="bfloat16")
    Adam(0.25).apply([np.ones(1)], [w])
    assert w.tolist() == [0.75]


@pytest.mark.parametrize("name", ["dense", "lstm", "conv", "batch", "attention"])
def test_an_exported_model_predicts_the_same(half, name, rng, tmp_path):
    import onnxruntime

    inputs, x = deepkit.Input((None, 4)), rng.normal(size=(3, 6, 4)).astype("float32")
    model = deepkit.Model(inputs, SEQUENCE_LAYERS[name]()(*[inputs] * (1 + (name == "attention"))))
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert_close(
        wide(session.run(None, {session.get_inputs()[0].name: x})[0]), wide(model(x)), 0.03
    )
