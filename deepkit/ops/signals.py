"""Fourier transforms and windows. A complex tensor is a pair: `(real part, imaginary part)`."""

from __future__ import annotations

import math
from types import ModuleType
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Array
from deepkit.core.budget import afford
from deepkit.core.dtypes import FLOAT
from deepkit.core.errors import one_of
from deepkit.core.primitive import Linear, Sample
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import creation, shapes, slicing
from deepkit.ops.conversion import as_float, as_tensor, promote_floats
from deepkit.ops.elementwise.logic import where
from deepkit.ops.neural import convolution, windows
from deepkit.ops.products import matrix_transpose
from deepkit.symbolic import operation

Complex = tuple[Tensor, Tensor]


def _dft_forward(xp: ModuleType, x: Array) -> Array:
    y = xp.fft.fft(x[..., 0] + 1j * x[..., 1])
    return xp.stack([y.real, y.imag], -1).astype(x.dtype)


# On `(..., n, 2)`. Swapping the two parts before and after conjugates the transform's matrix.
_dft: Linear = Linear(
    "dft",
    forward=_dft_forward,
    shape=lambda x: x.shape,
    transposes=[lambda dy, x: _dft(dy[..., ::-1])[..., ::-1]],
    batch=lambda x: _dft(x),
    samples=[Sample((3, 5, 2))],
)


def _parts(x: TensorLike, rank: int = 1) -> list[Tensor]:
    parts = promote_floats(*x) if isinstance(x, (tuple, list)) and len(x) == 2 else []
    if not parts or parts[0].shape != parts[1].shape or parts[0].ndim < rank:
        raise ValueError(
            f"Expected a pair (real part, imaginary part) of one shape, with at least {rank} axes. "
            "For a real signal, use `ops.rfft(x)` or the pair `(x, ops.zeros_like(x))`."
        )
    return parts


def _with_length(x: Tensor, length: int, before: int = 0) -> Tensor:
    """Cut the last axis to `length`, or pad it with zeros."""
    x = x[..., : length - before]
    return slicing.pad(x, [*[(0, 0)] * (x.ndim - 1), (before, length - before - x.shape[-1])])


@operation
def fft(x: TensorLike) -> Complex:
    """Return `y[k] = sum(x[j] * exp(-2 pi i j k / n))` along the last axis.

    >>> ops.fft(([1.0, 2.0], [0.0, 0.0]))
    (Tensor([ 3., -1.]), Tensor([0., 0.]))
    """
    y = _dft(shapes.stack(_parts(x), -1))
    return y[..., 0], y[..., 1]


@operation
def fft2(x: TensorLike) -> Complex:
    """Return `fft` along both of the last two axes.

    >>> ops.fft2((ops.ones((2, 2)), ops.zeros((2, 2))))[0].tolist()
    [[4.0, 0.0], [0.0, 0.0]]
    """
    real, imaginary = fft([matrix_transpose(part) for part in fft(_parts(x, 2))])
    return matrix_transpose(real), matrix_transpose(imaginary)


@operation
def ifft2(x: TensorLike) -> Complex:
    """Return the inverse of `fft2`.

    >>> ops.ifft2(([[4.0, 0.0], [0.0, 0.0]], ops.zeros((2, 2))))[0].tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    """
    imaginary, real = fft2(_parts(x, 2)[::-1])
    count = math.prod(real.shape[-2:])
    return real / count, imaginary / count


@operation
def rfft(x: TensorLike, fft_length: int | None = None) -> Complex:
    """Return the first `n // 2 + 1` terms of the `fft` of a real signal; the rest mirror them.

    >>> ops.rfft([1.0, 1.0, 1.0, 1.0])[0]
    Tensor([4., 0., 0.])
    """
    x = as_float(x)
    x = x if fft_length is None else _with_length(x, integer("fft_length", fft_length))
    real, imaginary = fft((x, creation.zeros_like(x)))
    count = x.shape[-1] // 2 + 1
    return real[..., :count], imaginary[..., :count]


@operation
def irfft(x: TensorLike, fft_length: int | None = None) -> Tensor:
    """Return the real signal whose `rfft` is `x`. An odd length must be given as `fft_length`.

    >>> ops.irfft(([4.0, 0.0, 0.0], [0.0, 0.0, 0.0]))
    Tensor([1., 1., 1., 1.])
    """
    real, imaginary = _parts(x)
    length = integer("fft_length", 2 * (real.shape[-1] - 1) if fft_length is None else fft_length)
    afford(length, "A spectrum", 24)
    terms = np.arange(length // 2 + 1)
    shares = as_tensor(np.where(2 * terms % length, 2, 1) / length, real.dtype)  # mirrored or not
    swapped = [
        _with_length(_with_length(p, len(terms)) * shares, length) for p in (imaginary, real)
    ]
    return fft(swapped)[1]


@operation
def extract_sequences(x: TensorLike, sequence_length: int, sequence_stride: int) -> Tensor:
    """Cut the last axis into windows, `(..., count, sequence_length)`.

    >>> ops.extract_sequences([1, 2, 3, 4, 5], 3, 2).tolist()
    [[1, 2, 3], [3, 4, 5]]
    """
    x, _ = shapes.along(x, -1)
    *stack, length = x.shape
    window = windows.make_window((length,), sequence_length, sequence_stride, "valid")
    frames = windows.unfold(x.reshape(math.prod(stack), length, 1), window=window)
    return frames.reshape(*stack, *frames.shape[1:3])


def _taper(window: Any, length: int, fft_length: int, dtype: Any) -> Tensor:
    """Return the window's weights in the middle of `fft_length` zeros."""
    if integer("fft_length", fft_length) < integer("sequence_length", length):
        raise ValueError(f"`fft_length={fft_length}` is less than `sequence_length={length}`.")
    if window is None:
        return creation.ones(fft_length, dtype)
    if isinstance(window, str):
        make = np.hanning if one_of("window", window, ("hann", "hamming")) == "hann" else np.hamming
        # Periodic, so that overlapping windows add up evenly. A single point is the peak.
        window = make(length + 1)[:-1] if length > 1 else make(1)
    weights = as_tensor(window, dtype)
    if weights.shape != (length,):
        raise ValueError(f"`window` must have shape ({length},), but got {weights.shape}.")
    return _with_length(weights, fft_length, (fft_length - length) // 2)


@operation
def stft(
    x: TensorLike,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> Complex:
    """Return the `rfft` of overlapping windows, `(..., count, fft_length // 2 + 1)`.

    `window` is "hann", "hamming", None, or weights. `center` mirrors the signal at both ends.

    >>> ops.stft(ops.ones(32), 8, 4, 8)[0].shape
    (9, 5)
    """
    x = as_float(x)
    taper = _taper(window, sequence_length, fft_length, x.dtype)
    if center:
        x = slicing.pad(x, [*[(0, 0)] * (x.ndim - 1), (fft_length // 2,) * 2], "reflect")
    return rfft(extract_sequences(x, fft_length, sequence_stride) * taper)


@operation
def istft(
    x: TensorLike,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Tensor:
    """Return the signal whose `stft` with these arguments is nearest to `x`.

    >>> ops.istft(ops.stft(ops.ones(32), 8, 4, 8), 8, 4, 8).shape
    (32,)
    """
    frames = irfft(_parts(x, 2), fft_length)
    taper = _taper(window, sequence_length, fft_length, frames.dtype)
    *stack, count, _ = frames.shape
    covered = fft_length + integer("sequence_stride", sequence_stride) * (count - 1)
    slides = (windows.Slide(covered, count, fft_length, sequence_stride),)
    total, weight = (
        windows.fold(each.reshape(-1, count, fft_length, 1), window=slides)
        for each in (frames * taper, shapes.broadcast_to(taper * taper, (count, fft_length)))
    )
    signal = (total / where(weight > 1e-10, weight, 1)).reshape(*stack, covered)
    start = fft_length // 2 if center else 0
    return signal[..., start : covered - start if length is None else start + length]


@operation
def correlate(x1: TensorLike, x2: TensorLike, mode: str = "valid") -> Tensor:
    """Return `y[k] = sum(x1[n + k] * x2[n])` for two vectors, in mode "valid", "same" or "full".

    >>> ops.correlate([1.0, 2.0, 4.0], [-1.0, 1.0])
    Tensor([1., 2.])
    """
    x, kernel = promote_floats(x1, x2)
    if x.ndim != 1 or kernel.ndim != 1:
        raise ValueError(f"`correlate` takes vectors, but got shapes {x.shape} and {kernel.shape}.")
    taps = len(kernel)
    if taps > len(x):
        return correlate(kernel, x, mode)[::-1]
    widths = {"valid": (0, 0), "same": (taps // 2, (taps - 1) // 2), "full": (taps - 1, taps - 1)}
    x = slicing.pad(x, widths[one_of("mode", mode, widths)])
    y = convolution.conv(x[None, :, None], kernel[:, None, None], data_format="channels_last")
    return y[0, :, 0]


def bartlett(x: int) -> Tensor:
    """Return a triangular window of `x` points.

    >>> ops.bartlett(3)
    Tensor([0., 1., 0.])
    """
    return as_tensor(np.bartlett(int(x)), FLOAT)


def blackman(x: int) -> Tensor:
    """Return Blackman's window of `x` points.

    >>> ops.blackman(5)[1:4]
    Tensor([0.34, 1.  , 0.34])
    """
    return as_tensor(np.blackman(int(x)), FLOAT)


def hamming(x: int) -> Tensor:
    """Return Hamming's window, a raised cosine, of `x` points.

    >>> ops.hamming(3)
    Tensor([0.08, 1.  , 0.08])
    """
    return as_tensor(np.hamming(int(x)), FLOAT)


def hanning(x: int) -> Tensor:
    """Return Hann's window, a cosine bell, of `x` points.

    >>> ops.hanning(3)
    Tensor([0., 1., 0.])
    """
    afford(int(x), "A window", 32)
    return as_tensor(np.hanning(int(x)), FLOAT)


def kaiser(x: int, beta: float) -> Tensor:
    """Return Kaiser's window of `x` points. A larger `beta` makes it narrower.

    >>> ops.kaiser(3, 0.0)
    Tensor([1., 1., 1.])
    """
    afford(int(x), "A window", 64)
    return as_tensor(np.kaiser(int(x), beta), FLOAT)
