"""Convolutions of upsampled images against float64, which runs them eagerly as they are written."""

import numpy as np
import pytest

import deepkit
from deepkit import layers, ops
from tests.helpers import randn

ROUNDING = 2.0**-24


def all_three(x, kernel, dy, factors, **options):
    def decode(x, kernel):
        for axis, factor in enumerate(factors, 1):
            x = ops.repeat(x, factor, axis)
        return ops.conv(x, kernel, **options)

    y, backward = deepkit.vjp(decode, x, kernel)
    return [y] if dy is None else [y, *backward(dy)]


def compiled_and_exact(x, kernel, dy, factors, **options):
    compiled = deepkit.jit(lambda *arrays: all_three(*arrays, factors, **options))
    got = [y.numpy() for y in compiled(x, kernel, dy)]
    exact = all_three(*(deepkit.Tensor(a, "float64") for a in (x, kernel, dy)), factors, **options)
    return got, [y.numpy() for y in exact], "broadcast" not in compiled.explain()


@pytest.mark.parametrize("seed", range(12))
def test_any_shape(seed):
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    factors, taps = rng.integers(1, 5, rank).tolist(), rng.integers(1, 5, rank)
    factors[seed % rank], taps[0] = 2 + seed % 2, max(taps[0], 2)
    channels, filters = rng.choice([1, 3, 16, 21], 2)
    x = randn(rng, rng.choice([1, 9]), *rng.integers(4, 7, rank), channels)
    kernel, padding = randn(rng, *taps, channels, filters), ["same", "valid"][seed % 2]
    dy = randn(rng, *all_three(x, kernel, None, factors, padding=padding)[0].shape)
    got, exact, is_used = compiled_and_exact(x, kernel, dy, factors, padding=padding)
    assert is_used
    for ours, truth in zip(got, exact, strict=True):
        assert np.abs(ours - truth).max() < 1e-5 * np.abs(truth).max()


@pytest.mark.parametrize(
    ("depth", "factor", "options"),
    [(4, 2, {"strides": 2}), (4, 2, {"dilation_rate": 2}), (2, 2, {}), (4, 5, {})],
)
def test_other_convolutions_are_left_as_they_are(rng, depth, factor, options):
    x, kernel = randn(rng, 2, 5, 5, 4), randn(rng, 3, 3, depth, 6)
    dy = randn(rng, *all_three(x, kernel, None, [factor] * 2, **options)[0].shape)
    got, exact, is_used = compiled_and_exact(x, kernel, dy, [factor] * 2, **options)
    assert not is_used
    for ours, truth in zip(got, exact, strict=True):
        np.testing.assert_allclose(ours, truth, atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"strides": (2, 1)}, {"dilation_rate": (2, 1)}])
@pytest.mark.parametrize("axis", [0, 1, 2, 3])
def test_a_sum_of_neighbours_along_any_axis(rng, axis, options):
    def pooled(x, kernel):
        y = ops.conv(x, kernel, padding="same", **options)
        return y, ops.sum(y.reshape(*y.shape[:axis], -1, 2, *y.shape[axis + 1 :]), axis + 1)

    arrays = randn(rng, 4, 8, 8, 3), randn(rng, 3, 2, 3, 4)
    for ours, truth in zip(deepkit.jit(pooled)(*arrays), pooled(*arrays), strict=True):
        np.testing.assert_allclose(ours, truth, atol=1e-4)


@pytest.mark.parametrize("kind", ["large mean", "wide range"])
def test_the_error_is_bounded_by_the_terms(rng, kind):
    arrays = randn(rng, 4, 6, 6, 8), randn(rng, 3, 3, 8, 8), randn(rng, 4, 12, 12, 8)
    if kind == "large mean":
        arrays = [a + 1e4 for a in arrays]
    else:
        arrays = [a * 10 ** rng.uniform(-6, 6, a.shape).astype("float32") for a in arrays]
    got, exact, is_used = compiled_and_exact(*arrays, [2, 2], padding="same")
    terms = all_three(*map(np.abs, arrays), [2, 2], padding="same")
    assert is_used
    for ours, truth, size in zip(got, exact, terms, strict=True):
        assert (np.abs(ours - truth) <= 16 * ROUNDING * size.numpy()).all()


def test_a_nan_reaches_the_same_pixels(rng):
    x, kernel, dy = randn(rng, 4, 6, 6, 8), randn(rng, 3, 3, 8, 8), randn(rng, 4, 12, 12, 8)
    x[1, 2, 0, 3] = dy[2, 5, 11, 0] = np.nan
    got, exact, _ = compiled_and_exact(x, kernel, dy, [2, 2], padding="same")
    for ours, truth in zip(got[:2], exact, strict=False):
        np.testing.assert_allclose(ours, truth, atol=1e-3)


@pytest.mark.parametrize(("filters", "is_used"), [(3, True), (256, False)])
def test_it_is_used_where_it_pays(filters, is_used, monkeypatch):
    def is_upsampled():
        up, kernel = layers.UpSampling2D(), np.ones((3, 3, 256, filters), "float32")
        compiled = deepkit.jit(lambda x, kernel: ops.conv(up(x), kernel, padding="same"))
        compiled(np.ones((32, 10, 10, 256), "float32"), kernel)
        return "broadcast" in compiled.explain()

    assert is_upsampled() != is_used
    monkeypatch.setenv("DEEPKIT_WITHOUT", "upsampling")
    assert is_upsampled()
