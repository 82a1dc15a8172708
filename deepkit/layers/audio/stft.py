"""The short-time Fourier transform as a convolution, which can be trained."""

from __future__ import annotations

from typing import Any

from deepkit import initializers, ops
from deepkit.configs.arguments import data_format_of, integer
from deepkit.core.dtypes import is_float
from deepkit.core.errors import one_of, warn
from deepkit.core.tensor import Shape, Tensor
from deepkit.core.watched import defaults
from deepkit.layers.input_spec import InputSpec
from deepkit.layers.layer import Layer

_MODES = ("log", "magnitude", "psd", "real", "imag", "angle", "stft")


class STFTSpectrogram(Layer):
    """`z[f, k] = sum(inputs[f * frame_step + n] * window[n] * exp(-2 pi i k n / fft_length))`.

    Each channel of `(batch, samples, channels)` gives `fft_length // 2 + 1` frequencies `k`. The
    result is `(batch, frames, channels * frequencies)`, or with `expand_dims` an image `(batch,
    frames, frequencies, channels)`. By default frames overlap by half, and `fft_length` is the
    first power of two that holds one. `window`, `periodic` and `scaling` are `initializers.STFT`'s.

    `mode` picks from `z` its "real" or "imag" part, or for "stft" one after the other; its "angle",
    its "magnitude" or the "log" of that; or "psd", the square with the mirrored frequency's added.
    The sines and cosines are weights, which training changes unless `trainable=False`.

    >>> spectrogram = layers.STFTSpectrogram("magnitude", 4, window=None)
    >>> ops.round(spectrogram(np.array([[[1.0], [-1.0]] * 3])), 2)
    Tensor([[[0., 0., 4.],
             [0., 0., 4.]]])
    """

    __full_precision__ = True

    def __init__(
        self,
        mode: str = "log",
        frame_length: int = 256,
        frame_step: int | None = None,
        fft_length: int | None = None,
        window: Any = "hann",
        periodic: bool = False,
        scaling: str | None = "density",
        padding: str = "valid",
        expand_dims: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode = one_of("mode", mode, _MODES)
        self.frame_length = integer("frame_length", frame_length, 2)
        if frame_step is not None and integer("frame_step", frame_step) > frame_length:
            raise ValueError(
                f"`frame_step={frame_step}` would skip samples between frames of {frame_length}. "
                "Make it at most `frame_length`."
            )
        if fft_length is not None and integer("fft_length", fft_length, frame_length) % 2:
            warn(
                f"`fft_length={fft_length}` is odd, so it works as {fft_length - 1}. Make it even."
            )
        self.frame_step, self.fft_length = frame_step, fft_length
        self.window, self.periodic, self.scaling = window, periodic, scaling
        self._waves("real")  # which checks those three
        self.padding = one_of("padding", padding, ("valid", "same"))
        self.expand_dims, self.data_format = expand_dims, data_format_of(data_format)
        self.input_spec = InputSpec(ndim=3)

    def _waves(self, side: str) -> initializers.STFT:
        return initializers.STFT(side, self.window, self.scaling, self.periodic)

    def build(self, input_shape: Shape) -> None:
        length = self.fft_length or 1 << (self.frame_length - 1).bit_length()
        shape = (self.frame_length, 1, length // 2 + 1)
        if self.mode != "imag":
            self.real_kernel = self.add_weight(shape, self._waves("real"), name="real_kernel")
        if self.mode != "real":
            self.imag_kernel = self.add_weight(shape, self._waves("imag"), name="imag_kernel")

    def call(self, inputs: Tensor) -> Tensor:
        if not is_float(inputs.dtype):
            raise TypeError(
                f"Expected sound as floats, but got {inputs.dtype}. For 16-bit samples, put "
                "`Rescaling(1 / 32768)` first."
            )
        is_last = self.data_format == "channels_last"
        tracks = ops.swapaxes(inputs, 1, 2) if is_last else inputs
        batch, channels, samples = tracks.shape
        spectra = self._spectra(tracks.reshape(batch * channels, samples, 1))
        _, frames, size = spectra.shape
        images = spectra.reshape(batch, channels, frames, size)
        if self.expand_dims:
            return ops.moveaxis(images, 1, 3) if is_last else images
        rows = ops.swapaxes(images, 2, 3).reshape(batch, channels * size, frames)
        return ops.swapaxes(rows, 1, 2) if is_last else rows

    def _spectra(self, tracks: Tensor) -> Tensor:
        """From `(tracks, samples, 1)` to `(tracks, frames, frequencies)`."""

        def part(side: str) -> Tensor:
            kernel = ops.cast(getattr(self, f"{side}_kernel"), tracks.dtype)
            step = self.frame_step or self.frame_length // 2
            return ops.conv(tracks, kernel, step, self.padding, "channels_last")

        if self.mode in ("real", "imag"):
            return part(self.mode)
        real, imaginary = part("real"), part("imag")
        if self.mode == "stft":
            return ops.concatenate([real, imaginary], -1)
        if self.mode == "angle":
            return ops.arctan2(imaginary, real)
        power = real**2 + imaginary**2
        if self.mode == "psd":  # the first and the last frequency are their own mirror images
            return power * ops.cast([1, *[2] * (power.shape[-1] - 2), 1], power.dtype)
        magnitude = ops.sqrt(ops.maximum(power, defaults.epsilon))
        return magnitude if self.mode == "magnitude" else ops.log(magnitude)
