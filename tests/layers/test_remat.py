"""`remat` changes what is kept for the backward pass, and nothing else."""

import tracemalloc

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from tests.helpers import assert_close


def block():
    return deepkit.Sequential(
        [
            layers.Dense(6, "gelu", activity_regularizer="l2"),
            layers.BatchNormalization(),
            layers.Dropout(0.3),
            layers.LSTM(4, return_sequences=True, dropout=0.2),
        ]
    )


def trained(mode, eagerly, x, y):
    deepkit.utils.clear_session()
    deepkit.utils.set_random_seed(3)
    with deepkit.RematScope(mode, 40, ["sequential"]):
        stack = [layers.Embedding(9, 4, mask_zero=True), block(), block(), layers.GRU(3)]
        stack.append(layers.Dense(3, "softmax"))
    model = deepkit.Sequential([deepkit.Input((5,), dtype="int32"), *stack])
    model.compile("sgd", "sparse_categorical_crossentropy", run_eagerly=eagerly)
    return model.fit(x, y, 4, 2, verbose=0).history["loss"], model.get_weights()


@pytest.mark.parametrize("mode", ["full", "activations", "larger_than", "list_of_layers"])
@pytest.mark.parametrize("eagerly", [True, False])
def test_training_gives_the_same_weights(mode, eagerly, rng):
    x, y = rng.integers(9, size=(8, 5)), rng.integers(3, size=8)
    assert_close(trained(mode, eagerly, x, y), trained(None, True, x, y), 1e-4)


def test_every_mode_and_order_of_derivative_works(rng):
    scale = deepkit.Variable(np.array(2.0))

    def outer(x, closed_over):
        return deepkit.remat(lambda x: ops.sin(scale * x) * closed_over)(x)

    point = [rng.normal(size=3), rng.normal(size=3)]
    deepkit.check_grads(outer, point, order=2)
    slopes = deepkit.vmap(deepkit.grad(outer))(*point)
    assert_close(slopes, 2 * np.cos(2 * point[0]) * point[1])
    total = deepkit.grad(lambda x: deepkit.vmap(deepkit.remat(ops.sin))(x).sum())
    assert_close(total(point[0]), np.cos(point[0]))


def test_python_code_runs_once():
    calls = []
    deepkit.grad(deepkit.remat(lambda x: calls.append(1) or x * x))(1.0)
    assert calls == [1]


@pytest.mark.parametrize("run", [lambda f: f, deepkit.jit], ids=["eager", "compiled"])
def test_it_holds_fewer_activations(run):
    weight, x = deepkit.Variable(np.eye(32, dtype="float32")), np.ones((2048, 32), "float32")

    def activations_held(wrap):
        def six(x):
            for _ in range(6):
                x = ops.tanh(x @ weight)
            return x

        def step(x):
            with deepkit.GradientTape() as tape:
                for _ in range(6):
                    x = wrap(six)(x)
                loss = ops.sum(x)
            return tape.gradient(loss, weight)

        run(step)(x)  # so that kernels exist, and aren't counted
        tracemalloc.start()
        try:
            run(step)(x)
            return tracemalloc.get_traced_memory()[1] / x.nbytes
        finally:
            tracemalloc.stop()

    assert activations_held(deepkit.remat) < 0.6 * activations_held(lambda f: f)
