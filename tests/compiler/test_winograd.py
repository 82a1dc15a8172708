"""Winograd's convolutions against float64, also on the inputs that are hard for them."""

import numpy as np
import pytest

import deepkit
from deepkit import ops
from deepkit.compiler.cpu import winograd
from tests.helpers import randn

ROUNDING = 2.0**-24


@pytest.fixture(params=winograd._POINTS)
def m(request, monkeypatch):
    """Use it with this size of tile, however small the problem."""
    monkeypatch.setattr(winograd, "_best_size", lambda gains: request.param)
    return request.param


def all_three(x, kernel, dy, **options):
    y, backward = deepkit.vjp(lambda x, kernel: ops.conv(x, kernel, **options), x, kernel)
    return y, *backward(dy)


def compiled_and_exact(x, kernel, dy, **options):
    compiled = deepkit.jit(lambda *arrays: all_three(*arrays, **options))
    got = [y.numpy() for y in compiled(x, kernel, dy)]
    assert compiled.explain().count("winograd") == 3
    exact = all_three(*(deepkit.Tensor(a, "float64") for a in (x, kernel, dy)), **options)
    return got, [y.numpy() for y in exact]


def test_the_matrices_convolve_exactly(m, rng):
    (a, g, b), image, kernel = winograd.matrices(m), rng.normal(size=m + 2), rng.normal(size=3)
    np.testing.assert_allclose(a.T @ (g @ kernel * (b.T @ image)), np.correlate(image, kernel))


@pytest.mark.parametrize("seed", range(5))
def test_any_shape(m, seed):
    rng = np.random.default_rng(seed)
    batch, dilation = rng.choice([1, 3, 9]), [int(n) for n in rng.choice([1, 1, 2, 3], 2)]
    sizes, (channels, filters) = rng.integers(7, 20, 2), rng.choice([1, 5, 16, 23, 70], 2)
    options = {"padding": ["same", "valid"][seed % 2], "dilation_rate": dilation}
    x, kernel = randn(rng, batch, *sizes, channels), randn(rng, 3, 3, channels, filters)
    dy = randn(rng, *ops.conv(x, kernel, **options).shape)
    for got, exact in zip(*compiled_and_exact(x, kernel, dy, **options), strict=True):
        assert np.abs(got - exact).max() < 1e-5 * np.abs(exact).max()


@pytest.mark.parametrize("kind", ["large mean", "wide range", "one bright sample"])
def test_the_error_is_bounded_by_the_largest_pixel_of_the_sample(m, rng, kind):
    x, kernel, dy = randn(rng, 4, 12, 12, 32), randn(rng, 3, 3, 32, 32), randn(rng, 4, 12, 12, 32)
    if kind == "large mean":
        x, dy = x + 1e4, dy + 1e4
    elif kind == "wide range":
        x, dy = (a * 10 ** rng.uniform(-6, 6, a.shape).astype("float32") for a in (x, dy))
    else:
        x[1], dy[1] = x[1] * 1e12, dy[1] * 1e12
    got, exact = compiled_and_exact(x, kernel, dy, padding="same")
    largest = [np.abs(a).max((1, 2, 3), keepdims=True) for a in (x, dy)]
    weights = np.abs(kernel).sum((0, 1, 2)).max(), np.abs(kernel).sum((0, 1, 3)).max()
    terms = [*map(np.multiply, largest, weights), 144 * np.vdot(*largest)]
    for ours, truth, size in zip(got, exact, terms, strict=True):
        assert (np.abs(ours - truth) <= 16 * ROUNDING * size).all()


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_nan_stays_in_its_tiles(m, rng, poison):
    x, kernel, dy = randn(rng, 5, 12, 12, 16), randn(rng, 3, 3, 16, 16), randn(rng, 5, 12, 12, 16)
    x[2, 0, 0, 3] = dy[2, 0, 0, 3] = poison
    got, exact = compiled_and_exact(x, kernel, dy, padding="same")
    for ours, truth in zip(got[:2], exact, strict=False):
        assert not np.isfinite(ours[~np.isfinite(truth)]).any()
        ours[2, :m, :m] = truth[2, :m, :m] = 0
        np.testing.assert_allclose(ours, truth, atol=1e-3)


def test_what_follows_is_fused_and_the_bits_repeat(m, rng):
    x, kernel, bias = randn(rng, 8, 9, 9, 20), randn(rng, 3, 3, 20, 20), randn(rng, 20)

    def block(x):
        return ops.relu(ops.conv(x, kernel, padding="same") + bias + x)

    compiled = deepkit.jit(block)
    np.testing.assert_allclose(first := compiled(x), block(x), atol=1e-3)
    np.testing.assert_array_equal(compiled(x), first)
    assert "winograd_conv + add + add + relu" in compiled.explain()


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "is_used"),
    [
        ((16, 14, 14, 64), "float32", {}, True),
        ((16, 14, 14, 64), "float64", {}, False),
        ((16, 28, 28, 64), "float32", {"strides": 2}, False),
        ((64, 28, 28, 1), "float32", {}, False),  # the transforms would cost more than they save
        ((512, 2, 2, 64), "float32", {}, False),  # the plain way skips the padding
        ((1, 4, 4, 512), "float32", {}, False),  # and here, that of the kernel
    ],
)
def test_it_is_used_where_it_pays(shape, dtype, options, is_used, monkeypatch):
    def explained():
        compiled = deepkit.jit(lambda x, kernel: ops.conv(x, kernel, padding="same", **options))
        compiled(np.ones(shape, dtype), np.ones((3, 3, shape[-1], max(shape[-1], 64)), dtype))
        return compiled.explain()

    assert ("winograd" in explained()) == is_used
    monkeypatch.setenv("DEEPKIT_WITHOUT", "winograd")
    assert "winograd" not in explained()


def test_an_unknown_rewrite_cannot_be_switched_off(monkeypatch):
    monkeypatch.setenv("DEEPKIT_WITHOUT", "winograt")
    with pytest.raises(ValueError, match=r"DEEPKIT_WITHOUT.*winograd"):
        deepkit.jit(ops.conv)(np.ones((1, 5, 5, 2), "float32"), np.ones((3, 3, 2, 2), "float32"))
