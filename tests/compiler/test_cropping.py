"""Leaving out unused pixels, against float64, which runs eagerly and computes them all."""

import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.compiler.cpu import cropping
from tests.helpers import randn

BETWEEN = [
    ops.relu,
    ops.tanh,
    ops.elu,
    ops.gelu,
    ops.softmax,
    lambda y: y * ops.sigmoid(y) - 1,
    lambda y: y - ops.mean(y, (0, 1), keepdims=True),
    lambda y: y / (1 + ops.sum(y * y, -1, keepdims=True)),
    lambda y: y + ops.arange(y.shape[-2], dtype=y.dtype)[:, None],
    lambda y: ops.flip(y, 1),
]


def network(rng):
    """Return a function of an image and two kernels, which gives its results and gradients."""

    def block():
        padding, other = (str(name) for name in rng.choice(["valid", "valid", "same"], 2))
        dilation, size, stride = (int(n) for n in rng.integers([1, 2, 2], [3, 4, 4]))
        between, pool = rng.choice(BETWEEN), rng.choice([ops.max_pool, ops.average_pool])
        return lambda x, kernel: (
            y := between(ops.conv(x, kernel, padding=padding, dilation_rate=dilation)),
            pool(y, size, stride, other),
        )

    first, second, shows_inner = block(), block(), rng.random() < 0.25

    def forward(x, a, b):
        inner, y = second(first(x, a)[1], b)
        return (y, inner) if shows_inner else (y,)

    def with_gradients(*arrays):
        results, backward = deepkit.vjp(forward, *arrays)
        return *results, *backward(tuple(map(ops.cos, results)))

    return with_gradients


@pytest.mark.parametrize("seed", range(16))
def test_any_network(seed, monkeypatch):
    monkeypatch.setattr(cropping, "_WORTH_IT", 0)
    rng, rank = np.random.default_rng(seed), 1 + seed % 2
    arrays = [randn(rng, 3, *rng.integers(27, 36, rank), 2)]
    arrays += [randn(rng, *[3] * rank, n, 5) / 4 for n in (2, 5)]
    function = network(rng)
    exact = function(*(deepkit.Tensor(a, "float64") for a in arrays))
    for ours, truth in zip(deepkit.jit(function)(*arrays), exact, strict=True):
        np.testing.assert_allclose(ours, truth, atol=1e-4 * np.abs(truth).max())


def test_the_mnist_convnet_computes_24_and_10_rows_of_26_and_11(monkeypatch, rng):
    def loss(kernels, x):
        for kernel in kernels:
            x = ops.max_pool(ops.relu(ops.conv(x, kernel)), 2)
        return ops.sum(x * x)

    def explained():
        compiled = deepkit.jit(deepkit.grad(loss))
        compiled([randn(rng, 3, 3, 1, 8), randn(rng, 3, 3, 8, 8)], randn(rng, 4, 28, 28, 1))
        return compiled.explain()

    text = explained()
    assert "(4, 24, 24, 8)" in text
    assert "(4, 10, 10, 8)" in text
    assert not any(f"(4, {n}, {n}, 8)" in text for n in (26, 13, 11))
    monkeypatch.setenv("DEEPKIT_WITHOUT", "cropping")
    assert "(4, 26, 26, 8)" in explained()


def test_zero_times_infinity_stays_nan_in_a_forward_pass(rng, monkeypatch):
    monkeypatch.setattr(cropping, "_WORTH_IT", 0)

    def forward(x, kernel, scale):
        return ops.conv_transpose(ops.conv(x, kernel), kernel, strides=3) * scale

    arrays = randn(rng, 2, 5, 3), randn(rng, 2, 3, 3), np.full(3, np.inf, "float32")
    exact = forward(*arrays).numpy()
    assert np.isnan(exact[:, -1]).all()
    np.testing.assert_array_equal(deepkit.jit(forward)(*arrays), exact)
