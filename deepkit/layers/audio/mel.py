"""The spectrogram on the scale of pitch as people hear it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import integer, number
from deepkit.core.budget import afford
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.layers.layer import Layer
from deepkit.ops.conversion import as_float


def _in_mels(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


class MelSpectrogram(Layer):
    """`filters @ |stft(inputs)| ** mag_exp`: from `(..., samples)` to `(..., bins, frames)`.

    A frame is centred on every `sequence_stride`-th sample. The `num_mel_bins` filters are
    triangles, evenly spaced in `mel = 1127 * log(1 + hertz / 700)` from `min_freq` to `max_freq`,
    by default half the `sampling_rate`. `power_to_db` gives `10 * log10(max(power, min_power) /
    ref_power)`, but nothing lower than `top_db` below the loudest value in the whole batch.

    >>> tone = np.sin(2 * np.pi * 1000 * np.arange(16000) / 16000)
    >>> bands = layers.MelSpectrogram(num_mel_bins=8)(tone)
    >>> bands.shape, int(ops.argmax(bands[:, 16]))
    ((8, 32), 2)
    """

    __full_precision__ = True

    def __init__(
        self,
        fft_length: int = 2048,
        sequence_stride: int = 512,
        sequence_length: int | None = None,
        window: Any = "hann",
        sampling_rate: float = 16000,
        num_mel_bins: int = 128,
        min_freq: float = 20.0,
        max_freq: float | None = None,
        power_to_db: bool = True,
        top_db: float = 80.0,
        mag_exp: float = 2.0,
        min_power: float = 1e-10,
        ref_power: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        length = fft_length if sequence_length is None else sequence_length
        self.sequence_length = integer("sequence_length", length)
        self.fft_length = integer("fft_length", fft_length, self.sequence_length)
        self.sequence_stride = integer("sequence_stride", sequence_stride)
        is_named = isinstance(window, str)
        self.window = one_of("window", window, ("hann", "hamming")) if is_named else window
        number("sampling_rate", sampling_rate, 1)
        self.sampling_rate, self.num_mel_bins = sampling_rate, integer("num_mel_bins", num_mel_bins)
        self.min_freq, self.max_freq = min_freq, max_freq or int(sampling_rate / 2)
        if number("min_freq", min_freq) >= number("max_freq", self.max_freq):
            raise ValueError(f"`min_freq={min_freq}` must be below `max_freq={self.max_freq}`.")
        self.power_to_db, self.top_db = power_to_db, number("top_db", top_db)
        self.mag_exp, self.min_power = number("mag_exp", mag_exp), number("min_power", min_power)
        self.ref_power = number("ref_power", ref_power, -math.inf)

    def call(self, inputs: Tensor) -> Tensor:
        if inputs.shape[-1:] in ((), (1,)):
            raise ValueError(
                "The samples must lie along the last axis, with no channels after them. For mono "
                "sound `(batch, samples, 1)`, pass `sound[..., 0]`."
            )
        real, imaginary = ops.stft(
            as_float(inputs),
            self.sequence_length,
            self.sequence_stride,
            self.fft_length,
            self.window,
        )
        power = real**2 + imaginary**2
        if self.mag_exp != 2:  # a root's slope is infinite in silence
            power = ops.where(power == 0, 0, ops.where(power == 0, 1, power) ** (self.mag_exp / 2))
        sizes = self.num_mel_bins, power.shape[-1]
        hertz = self.sampling_rate, self.min_freq, self.max_freq
        bands = power @ self.linear_to_mel_weight_matrix(*sizes, *hertz, power.dtype)
        if self.power_to_db:
            reference = max(abs(self.ref_power), self.min_power)
            bands = 10 * ops.log10(ops.maximum(bands, self.min_power) / reference)
            bands = ops.maximum(bands, ops.max(bands) - self.top_db)
        return ops.swapaxes(bands, -1, -2)

    def linear_to_mel_weight_matrix(
        self,
        num_mel_bins: int = 20,
        num_spectrogram_bins: int = 129,
        sampling_rate: float = 8000,
        lower_edge_hertz: float = 125.0,
        upper_edge_hertz: float = 3800.0,
        dtype: DTypeLike = "float32",
    ) -> Tensor:
        """Return the filters as columns. Each is 1 at its centre, and 0 at its neighbours'."""
        afford(num_mel_bins * num_spectrogram_bins, "The mel filters", 32)
        pitches = _in_mels(np.linspace(0, sampling_rate / 2, num_spectrogram_bins))
        edges = _in_mels(lower_edge_hertz), _in_mels(upper_edge_hertz)
        centres, spacing = np.linspace(*edges, num_mel_bins + 2, retstep=True)
        triangles = np.maximum(1 - np.abs(pitches[:, None] - centres[1:-1]) / spacing, 0)
        return Tensor(triangles, as_dtype(dtype))
