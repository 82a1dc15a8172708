"""A spectrogram is a picture of a sound: time runs to the right, and pitch upwards."""

import numpy as np
from drawing import digit, draw

from deepkit import layers

RATE, SAMPLES = 8000, 8192
time = np.arange(SAMPLES)
loudness = np.array([np.interp(time, np.linspace(0, SAMPLES, 28), row) for row in digit[0, ..., 0]])
hertz = np.linspace(RATE / 2, 0, 28)[:, None]
sound = (loudness * np.sin(2 * np.pi * hertz * time / RATE)).sum(0)[None]


def stft(frame_length):
    layer = layers.STFTSpectrogram("magnitude", frame_length, 16, 1024, padding="same")
    return layer(sound[..., None]).numpy().transpose(0, 2, 1)[:, ::-1]


mel = layers.MelSpectrogram(256, 128, sampling_rate=RATE, num_mel_bins=64, top_db=30)(sound).numpy()
short_to_long = {f"STFTSpectrogram,\nframe_length={n}": stft(n) for n in (16, 128, 1024)}
draw(
    "spectrogram",
    {"the tones": digit} | short_to_long | {"MelSpectrogram": (mel - mel.min())[:, ::-1]},
    shapes=False,
)
