"""A frozen base costs its forward pass, with batch normalization inside the convolutions."""

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from tests.helpers import assert_close, randn

CONVOLUTIONS = {
    "plain": lambda: layers.Conv2D(20, 3, padding="same"),
    "no bias": lambda: layers.Conv2D(40, 1, strides=2, use_bias=False),
    "thin": lambda: layers.Conv2D(2, 3),
    "grouped": lambda: layers.Conv2D(12, 2, groups=4),
    "depthwise": lambda: layers.DepthwiseConv2D(3, depth_multiplier=2),
    "separable": lambda: layers.SeparableConv2D(8, 3),
}


def randomize(model, rng):
    model.set_weights(
        [
            0.5 + rng.random(w.shape) if w.ndim == 1 else randn(rng, *w.shape) / 4
            for w in model.weights
        ]
    )


def ops_on_images(compiled):
    lines = [line for line in compiled.explain().splitlines() if line.startswith("  (5, ")]
    return [name for line in lines for name in line.partition(") ")[2].split(" + ")]


@pytest.mark.parametrize("kind", CONVOLUTIONS)
def test_a_folded_normalization_follows_its_weights(rng, kind):
    stack = [CONVOLUTIONS[kind](), layers.BatchNormalization(), layers.ReLU()]
    model, x = deepkit.Sequential([deepkit.Input((7, 6, 16)), *stack]), randn(rng, 5, 7, 6, 16)
    model.compile("sgd", "mse")
    forward = deepkit.jit(lambda x: model(x, training=False))
    for _ in range(2):
        randomize(model, rng)
        assert_close(forward(x), model(x), 1e-4)
        model.train_on_batch(x, 0 * model(x))  # this writes the weights in place
        assert_close(forward(x), model(x), 1e-4)
    assert "subtract" not in ops_on_images(forward) and "relu" in ops_on_images(forward)


@pytest.mark.parametrize(
    "after",
    [
        lambda y, c: (y * c, y),
        lambda y, c: (c - y) * c,
        lambda y, c: 3 * (c + y) * c - 1,
        lambda y, c: y * y * c,
        lambda y, c: y * c[:, None] + c,
        lambda y, c: y * ops.reshape(c, (1, 1, 1, 1, 4)),
        lambda y, c: (y - c) * c * ops.mean(y, (0, 1, 2)),
    ],
)
def test_only_scales_and_shifts_of_channels_are_folded(rng, after):
    kernel, c = deepkit.Variable(randn(rng, 2, 2, 3, 4)), deepkit.Variable(randn(rng, 4))

    def function(x):
        return after(ops.conv(x, kernel), c.value)

    x = randn(rng, 5, 5, 5, 3)
    assert_close(deepkit.jit(function)(x), function(x), 1e-4)


def test_a_frozen_base_has_no_backward_pass_but_lets_gradients_through(rng):
    stack = [layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU()]
    base = deepkit.Sequential([deepkit.Input((6, 6, 3)), *stack])
    randomize(base, rng)
    base.trainable = False
    head, x = layers.Dense(2), ops.array(randn(rng, 5, 6, 6, 3))
    head.build((None, 8))

    def gradients(x, of_images):
        with deepkit.GradientTape() as tape:
            tape.watch(x)
            loss = ops.sum(head(base(x, training=True)) ** 2)
        return tape.gradient(loss, x if of_images else head.weights)

    compiled = deepkit.jit(gradients)
    assert_close(compiled(x, False), gradients(x, False), 1e-3)
    assert "conv_input_grad" not in compiled.explain() and "subtract" not in ops_on_images(compiled)
    assert_close(compiled(x, True), gradients(x, True), 1e-3)


@pytest.mark.parametrize("rows", [(1,), (2,), (1, 2), (3,)])
@pytest.mark.parametrize("depth", [512, 521, 525])
@pytest.mark.parametrize("is_turned", [False, True])
def test_a_few_rows_times_a_large_matrix(rng, rows, depth, is_turned):
    x, matrix = randn(rng, *rows, depth), randn(rng, depth, 531)
    weight = deepkit.Variable(matrix.T if is_turned else matrix)
    product = deepkit.jit(lambda x: x @ (weight.T if is_turned else weight))
    assert_close(product(x), x.astype("float64") @ matrix, 1e-4)
    is_streamed = np.prod(rows) <= 2 and (is_turned or depth != 521)  # which is a prime
    assert ("matmul" not in product.explain()) == is_streamed
