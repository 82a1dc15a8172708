"""Padding, strides and pixel alignment, against plain NumPy."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import deepkit
from deepkit import layers
from tests.helpers import assert_close, randn


def with_kernel(layer, x, *kernels):
    layer.build(x.shape)
    layer.set_weights(kernels)
    return layer(x)


def correlate(x, kernel, stride=1):
    windows = sliding_window_view(x, kernel.shape[:2], axis=(1, 2))[:, ::stride, ::stride]
    return np.einsum("nhwcij,ijco->nhwo", windows, kernel)


@pytest.mark.parametrize(("n", "k", "s"), [(7, 3, 2), (6, 3, 2), (5, 4, 1), (5, 1, 3), (2, 5, 2)])
def test_same_padding_puts_an_odd_extra_at_the_end(rng, n, k, s):
    x, kernel = randn(rng, 1, n, n, 2), randn(rng, k, k, 2, 3)
    total = max((math.ceil(n / s) - 1) * s + k - n, 0)
    border = (total // 2, total - total // 2)
    expected = correlate(np.pad(x, [(0, 0), border, border, (0, 0)]), kernel, s)
    assert_close(with_kernel(layers.Conv2D(3, k, s, "same", use_bias=False), x, kernel), expected)


@pytest.mark.parametrize(
    ("padding", "extra", "size"),
    [("same", None, 8), ("same", 0, 7), ("same", 1, 8), ("valid", None, 9), ("valid", 1, 10)],
)
def test_a_transposed_convolution_is_the_adjoint_for_its_output_size(rng, padding, extra, size):
    x, y, kernel = randn(rng, 1, 4, 4, 2), randn(rng, 1, size, size, 3), randn(rng, 3, 3, 3, 2)
    up = with_kernel(layers.Conv2DTranspose(3, 3, 2, padding, extra, use_bias=False), x, kernel)
    down = with_kernel(layers.Conv2D(2, 3, 2, padding, use_bias=False), y, kernel)
    assert (up.shape, down.shape) == (y.shape, x.shape)
    assert_close((up * y).sum(), (down * x).sum(), 1e-4)


def test_dilation_spreads_a_transposed_kernel_along_each_axis(rng):
    x, kernel, expected = randn(rng, 1, 3, 4, 2), randn(rng, 2, 3, 1, 2), np.zeros((1, 6, 8, 1))
    for i, j in np.ndindex(2, 3):
        expected[:, 3 * i : 3 * i + 3, 2 * j : 2 * j + 4] += x @ kernel[i, j].T
    layer = layers.Conv2DTranspose(1, (2, 3), dilation_rate=(3, 2), use_bias=False)
    assert_close(with_kernel(layer, x, kernel), expected)


@pytest.mark.parametrize(
    ("pool", "reduce"), [(layers.AveragePooling2D, np.nanmean), (layers.MaxPooling2D, np.nanmax)]
)
def test_padding_takes_no_part_in_pooling(rng, pool, reduce):
    x = randn(rng, 1, 5, 4, 2) - 10
    padded = np.pad(x, [(0, 0), (1, 1), (0, 1), (0, 0)], constant_values=np.nan)
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))[:, ::2, ::2]
    assert_close(pool(3, 2, "same")(x), reduce(windows, axis=(-2, -1)))


def test_cropping_nothing_keeps_the_edge(rng):
    x = randn(rng, 2, 4, 5, 3)
    assert_close(layers.Cropping2D(((1, 0), (0, 2)))(x), x[:, 1:, :3])
    assert_close(layers.Cropping1D(0)(x[:, 0]), x[:, 0])
    assert_close(layers.CenterCrop(4, 2)(x), x[:, :, 1:3])
    assert_close(layers.CenterCrop(4, 2)(list(x)), x[:, :, 1:3])


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
def test_bilinear_resizing_samples_at_pixel_centres(data_format):
    axes = (0, 3) if data_format == "channels_last" else (0, 1)
    image = np.expand_dims(10.0 * np.arange(2)[:, None] + np.arange(3), axes)
    rows = np.clip((np.arange(4) + 0.5) / 2 - 0.5, 0, 1)
    columns = np.clip((np.arange(9) + 0.5) / 3 - 0.5, 0, 2)
    for layer in (
        layers.UpSampling2D((2, 3), data_format, "bilinear"),
        layers.Resizing(4, 9, data_format=data_format),
    ):
        assert_close(layer(image), np.expand_dims(10 * rows[:, None] + columns, axes))


@pytest.mark.parametrize(
    "layer",
    [
        lambda **options: layers.Conv1D(1, 3, **options),
        lambda **options: layers.DepthwiseConv1D(3, **options),
    ],
)
def test_causal_padding_is_all_in_front(layer):
    x, kernel = np.arange(1.0, 7).reshape(1, 6, 1), np.reshape([100, 10, 1], (3, 1, 1))
    y = with_kernel(layer(padding="causal", dilation_rate=2, use_bias=False), x, kernel)
    assert y[0, :, 0].tolist() == [1, 2, 13, 24, 135, 246]


def test_the_outputs_of_a_channel_or_group_lie_side_by_side(rng):
    x, kernel, mix = randn(rng, 1, 4, 4, 2), randn(rng, 3, 3, 2, 3), randn(rng, 1, 1, 6, 5)
    expected = np.concatenate([correlate(x[..., [c]], kernel[:, :, [c]]) for c in range(2)], -1)
    depthwise = layers.DepthwiseConv2D(3, depth_multiplier=3, use_bias=False)
    grouped = layers.Conv2D(6, 3, groups=2, use_bias=False)
    separable = layers.SeparableConv2D(5, 3, depth_multiplier=3, use_bias=False)
    assert_close(with_kernel(depthwise, x, kernel), expected)
    assert_close(with_kernel(grouped, x, kernel.reshape(3, 3, 1, 6)), expected)
    assert_close(with_kernel(separable, x, kernel, mix), expected @ mix[0, 0], 1e-4)


def test_unknown_sizes_stay_unknown_and_each_new_size_works(rng):
    inputs = deepkit.Input((None, None, 2))
    x = layers.AveragePooling2D(3, 2, "same")(layers.SeparableConv2D(2, 3, padding="same")(inputs))
    x = layers.GroupNormalization(1)(layers.Conv2DTranspose(2, 3, 2, "same")(x))
    model = deepkit.Model(inputs, layers.Cropping2D(1)(layers.UpSampling2D()(x)))
    assert model.output_shape == (None, None, None, 2)
    for size, expected in ((4, 6), (5, 10), (4, 6)):
        x = randn(rng, 1, size, 4, 2)
        assert model(x).shape == (1, expected, 6, 2)
        assert_close(model.predict_on_batch(x), model(x), 1e-4)


def test_an_unknown_size_need_not_take_any_value():
    class Positions(layers.Layer):
        def build(self, input_shape):
            self.table = self.add_weight((1, 10, input_shape[-1]))

        def call(self, x):
            return x + self.table[:, : x.shape[1]]

    steps = deepkit.Input((None, 4))
    assert Positions()(steps).shape == (None, None, 4)
    assert layers.Add()([steps, deepkit.Input((7, 4))]).shape == (None, 7, 4)
    assert layers.Concatenate()([steps, deepkit.Input((None, 1), 8)]).shape == (8, None, 5)
    assert layers.Reshape((7, -1))(steps).shape == (None, 7, None)
