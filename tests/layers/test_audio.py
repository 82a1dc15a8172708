"""The spectrograms, against SciPy and against what a tone must give."""

import numpy as np
import pytest
from scipy import signal

import deepkit
from deepkit import layers
from tests.helpers import assert_close, randn


@pytest.mark.parametrize("mode", ["psd", "magnitude"])
@pytest.mark.parametrize("scaling", ["density", "spectrum"])
def test_a_new_stft_layer_is_scipy_s_spectrogram(mode, scaling, rng):
    sound = randn(rng, 2, 100, 3)
    layer = layers.STFTSpectrogram(mode, 12, 5, 16, "blackman", True, scaling, expand_dims=True)
    settings = {"detrend": False, "scaling": scaling, "axis": 1, "mode": mode}
    *_, expected = signal.spectrogram(sound, 1, "blackman", 12, 7, 16, **settings)
    assert_close(layer(sound), np.moveaxis(expected, 3, 1), 1e-4)


def test_a_tone_at_a_filter_s_centre_has_its_power_there():
    # In mels, 1400 Hz is halfway between 0 and 5600, and the frames hold whole periods of it.
    settings = {"window": None, "sampling_rate": 11200, "min_freq": 0.0, "power_to_db": False}
    layer = layers.MelSpectrogram(64, 16, num_mel_bins=1, **settings)
    bands = layer(np.cos(2 * np.pi * 1400 * np.arange(257) / 11200))
    assert_close(bands, np.full((1, 17), (64 / 2) ** 2), 1e-4)


@pytest.mark.parametrize("mag_exp", [1.0, 2.0])
def test_silence_has_a_floor_and_a_finite_gradient(mag_exp):
    layer = layers.MelSpectrogram(16, 8, num_mel_bins=2, mag_exp=mag_exp)
    assert_close(layer(np.zeros(32)), np.full((2, 5), -100.0))
    assert not deepkit.grad(lambda x: layer(x).sum())(deepkit.ops.zeros(32)).numpy().any()


@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (layers.MelSpectrogram, (1023,), (None, 128, 2)),
        (lambda: layers.STFTSpectrogram(frame_length=1024), (2048, 2), (None, 3, 1026)),
    ],
)
def test_shapes_in_a_model(layer, shape, expected):
    assert layer()(deepkit.Input(shape)).shape == expected


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: layers.MelSpectrogram()(np.ones((2, 4000, 1))), "no channels after them"),
        (lambda: layers.MelSpectrogram(min_freq=9000), "below `max_freq=8000`"),
        (lambda: layers.STFTSpectrogram(window="han ning"), "window"),
        (lambda: layers.STFTSpectrogram(frame_step=300), "skip samples"),
        (lambda: layers.STFTSpectrogram()(np.ones((1, 300, 1), "int16")), "Rescaling"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


def test_an_odd_fft_length_is_pointed_out():
    with pytest.warns(UserWarning, match="works as 256"):
        layers.STFTSpectrogram(fft_length=257)
