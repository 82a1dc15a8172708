"""Whole runs of `fit`."""

import os
import warnings

import numpy as np

import deepkit
from deepkit import layers, ops
from deepkit.core import gpus
from deepkit.training.step import step_of
from tests.gpu.checks.common import (
    assert_near,
    check,
    check_in_parts,
    raises,
)
from tests.gpu.checks.models import convnet, dense, prepared, recurrent, text, trained
from tests.helpers import assert_close, randn
from tests.models.architectures import assert_trained_alike


@check
def fit_of_a_convnet():
    assert_near(trained("gpu", convnet), trained("cpu", convnet, True), 1e-3)


@check
def fit_of_a_recurrent_network():
    assert_near(trained("gpu", recurrent), trained("cpu", recurrent, True), 1e-3)


@check
def fit_on_text():
    assert_near(trained("gpu", text), trained("cpu", text, True), 1e-4)


@check
def line_searches():
    def results(device):
        with deepkit.device(device):
            model, x, y = prepared(dense)
            model.compile(deepkit.optimizers.LBFGS(), model.loss, run_eagerly=device == "cpu")
            model.fit(x, y, epochs=2, verbose=0)
            return model.get_weights(), deepkit.optimize.minimize(lambda x: ops.cosh(x - 3), 0.0).x

    assert_near(results("gpu"), results("cpu"), 1e-3)


@check
def fit_eagerly():
    assert_near(trained("gpu", convnet, True), trained("cpu", convnet, True), 1e-3)


@check
def fit_on_cupy_arrays():
    got = trained("gpu", dense, convert=gpus.cupy().asarray)
    assert_near(got, trained("cpu", dense, True), 1e-4)


@check
def a_step_is_one_graph():
    for make in (convnet, recurrent):
        with deepkit.device("gpu"):
            model, x, y = prepared(make)
            model.fit(x[:32], y[:32], 8, verbose=0)
        (stretch,) = step_of(model, "train").compiled._memory.latest.program.parts
        assert stretch.graph is not None


@check
def a_bad_label_raises_and_stops_all_writes():
    def train(labels):
        with deepkit.device("gpu"):
            model, x, y = prepared(dense)
            batches = ((x[:8], np.where(np.arange(8) == 5, label, y[:8])) for label in labels)
            with raises(ValueError, "these occur: 7") if 7 in labels else warnings.catch_warnings():
                model.fit(batches, verbose=0)
            return model.get_weights(), model.optimizer.iterations.numpy()

    assert_close(train([0, 1, 2, 7, 0, 1]), train([0, 1, 2]), 0)


@check
def the_graph_gathers_the_batches_that_the_cpu_does():
    rng = np.random.default_rng(0)
    x = {"bytes": rng.integers(0, 9, (45, 3)).astype("uint8"), "wide": rng.normal(size=(45, 4))}
    y, weights = randn(rng, 45, 1), rng.random(45)

    def results(device):
        with deepkit.device(device):
            deepkit.utils.set_random_seed(0)
            inputs = {name: deepkit.Input(array.shape[1:]) for name, array in x.items()}
            model = deepkit.Model(inputs, layers.Dense(1)(layers.Concatenate()([*inputs.values()])))
            model.compile(deepkit.optimizers.SGD(1e-3), "mse", run_eagerly=device == "cpu")
            look = deepkit.callbacks.LambdaCallback(
                on_train_batch_end=lambda *_: model.evaluate(x, y, 8, verbose=0)
            )
            ways = [{}, {"shuffle": False}, {"shuffle": "batch"}, {"steps_per_epoch": 2}]
            return [
                model.fit(x, y, 8, 2, verbose=0, sample_weight=weights, **way).batch_losses
                for way in [*ways, {"callbacks": [look]}]
            ]

    assert_close(results("gpu"), results("cpu"), 1e-4)


@check_in_parts(2)
def random_models(part):
    for seed in range(int(os.environ.get("DEEPKIT_TEST_MODELS", "6")))[part]:
        assert_trained_alike(seed, compiled_on="gpu")


@check
def augmentation_in_a_model():
    stack = [layers.RandomPerspective(seed=1), layers.RandAugment((0, 1), seed=2)]
    stack += [layers.Equalization((0, 1), 16), layers.RandomRotation(0.2, seed=3)]
    x = np.random.default_rng(0).random((4, 9, 9, 3), "float32")

    def results(device, prepare):
        with deepkit.device(device):
            twins = [type(layer).from_config(layer.get_config()) for layer in stack]
            augment = prepare(lambda x: [layer(x, training=True) for layer in twins])
            return augment, np.array([augment(x) for _ in range(6)])

    (compiled, got), (_, expected) = results("gpu", deepkit.jit), results("cpu", lambda f: f)
    assert np.mean(np.abs(got - expected) > 1e-3) < 0.01  # a pixel on the edge of a bin may jump
    assert "CuPy" not in compiled.explain()
