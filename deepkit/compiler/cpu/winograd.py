"""3x3 convolutions with a quarter of the products (Winograd, 1980; Lavin and Gray, 2016).

A convolution multiplies polynomials. Evaluated at `m + 2` points, that takes one product for each
point, where `m` outputs would take `3 m`. For a tile `d` of the image and a kernel `g`:

    y  = A' [(G g G') * (B' d B)] A        dg = G' [(A dy A') * (B' d B)] G

`A` and `G` evaluate, and `B` interpolates. Summed over the channels, each elementwise product
is a matrix product, beside which the transforms cost little. The input's gradient is a convolution
with the kernel turned round. `tiles.py` writes the kernels.

Rounding errors are then relative to a tile's largest pixel rather than to a window's, and a NaN
spreads over its tiles. It never reaches another sample.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from deepkit import ops
from deepkit.compiler.cpu.contraction import choose_tile
from deepkit.compiler.cpu.products import real_pairs
from deepkit.compiler.cpu.target import Target
from deepkit.compiler.passes import never_eager
from deepkit.core.dtypes import FLOAT
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Tensor
from deepkit.ops.neural.windows import Slide, Window, counts

# By `m`, besides infinity. These are exact in binary, and round less than 1 and 2 would.
_POINTS = {
    2: (0, 1, -1),
    3: (0.375, -0.375, 1.25, -1.25),
    4: (0, 0.625, -0.625, 1.5, -1.5),
    5: (0.25, -0.25, 0.875, -0.875, 1.75, -1.75),
}
_TRANSFORM_CYCLES = {2: 40, 3: 85, 4: 130, 5: 210}  # for a tile and a vector of channels
_FILTER_CYCLES = 2  # for each number of the transformed kernel, which goes through memory
_FIXED_CYCLES = 2**19  # a stage more, and a chain of kernels that takes more samples at a time
_WORTH_IT = 1.2


class Matrices(NamedTuple):
    a: np.ndarray  # (m + 2, m)
    g: np.ndarray  # (m + 2, 3)
    b: np.ndarray  # (m + 2, m + 2)


@functools.cache
def matrices(m: int) -> Matrices:
    points = np.array(_POINTS[m])

    def evaluation(terms: int) -> np.ndarray:  # at infinity, a polynomial is its last coefficient
        return np.vstack([np.vander(points, terms, increasing=True), np.eye(terms)[-1]])

    others = [np.delete(points, n) for n in range(len(points))]
    lagrange = [np.append(np.poly(roots)[::-1], 0) for roots in others]
    heights = [np.prod(point - roots) for point, roots in zip(points, others, strict=True)]
    b = np.array([*lagrange, np.poly(points)[::-1]]).T
    return Matrices(evaluation(m), evaluation(3) / np.array([*heights, 1])[:, None], b)


def tiles_along(slide: Slide, m: int) -> int:
    """With dilation, each of the interleaved grids has tiles of its own."""
    return slide.dilation * math.ceil(slide.count / slide.dilation / m)


def _op(name: str) -> Primitive:
    return Primitive(name, forward=never_eager, shape=lambda *xs, shape, **others: shape)


_conv, _kernel_grad = _op("winograd_conv"), _op("winograd_kernel_grad")


def gains(
    target: Target,
    samples: int,
    x: Tensor,
    filters: int,
    window: Window,
    is_kernel_grad: bool = False,
) -> dict[int, float]:
    """Estimate for each `m` that can be used how many times as fast it is for so many samples."""
    if x.dtype != FLOAT or [(slide.taps, slide.stride) for slide in window] != [(3, 1)] * 2:
        return {}
    if 2 * filters <= target.lanes(FLOAT):  # the plain way then has other means to fill its vectors
        return {}
    channels, copies = x.shape[-1], target.threads if is_kernel_grad else 1
    vectors_in, vectors_out = (math.ceil(n / target.lanes(FLOAT)) for n in (channels, filters))
    for_filter = copies * _FILTER_CYCLES * target.lanes(FLOAT)

    def cycles(m: int) -> float:
        tiles = samples * math.prod(tiles_along(slide, m) for slide in window)
        products = (m + 2) ** 2 * channels * vectors_out * (tiles / 2 + for_filter)
        return products + tiles * (vectors_in + vectors_out) * _TRANSFORM_CYCLES[m] + _FIXED_CYCLES

    # A plain convolution skips the padding, and its kernel's gradient doesn't.
    pairs = (3 * slide.count if is_kernel_grad else real_pairs(slide) for slide in window)
    plain = samples * math.prod(pairs) * channels * vectors_out / 2
    return {m: plain / cycles(m) for m in _POINTS}


def _best_size(by_size: dict[int, float]) -> int | None:
    """Return the fastest `m`, unless the plain way is nearly as fast."""
    return max(
        (m for m in by_size if by_size[m] > _WORTH_IT), key=by_size.__getitem__, default=None
    )


def _register_tile(target: Target, rows: int, filters: int) -> tuple[int, int]:
    lanes = target.lanes(FLOAT)
    height, vectors = choose_tile(rows, -(-filters // lanes), target.registers, range(4, 9))
    return height, vectors * lanes


def _convolve(
    target: Target, samples: int, x: Tensor, kernel: Tensor, window: Window, turn: int
) -> Tensor | None:
    channels, filters = kernel.shape[-2:]
    if not (m := _best_size(gains(target, samples, x, filters, window))):
        return None
    height, width = _register_tile(target, 840, filters)  # which all heights divide
    panels = ops.pad(kernel, [(0, 0)] * 3 + [(0, -filters % width)]).reshape(9, channels, -1, width)
    g = matrices(m).g[:, ::turn]
    transformed = ops.matmul(np.kron(g, g).astype(FLOAT), ops.swapaxes(panels, 1, 2).reshape(9, -1))
    shape = (len(x), *counts(window), filters)
    return _conv(x, transformed, shape=shape, window=window, m=m, tile=(height, width))


def conv(target: Target, samples: int, x: Tensor, kernel: Tensor, window: Window) -> Tensor | None:
    return _convolve(target, samples, x, kernel, window, 1)


def conv_input_grad(
    target: Target, samples: int, dy: Tensor, kernel: Tensor, window: Window
) -> Tensor | None:
    back = tuple(slide.turned() for slide in window)
    return _convolve(target, samples, dy, ops.swapaxes(kernel, -1, -2), back, -1)


def conv_kernel_grad(
    target: Target, samples: int, x: Tensor, dy: Tensor, window: Window
) -> Tensor | None:
    channels, filters, tasks = x.shape[-1], dy.shape[-1], target.threads
    if not (m := _best_size(gains(target, samples, x, filters, window, is_kernel_grad=True))):
        return None
    height, width = _register_tile(target, channels, filters)
    panels = -(-filters // width), channels + -channels % height, width
    shape = (tasks, (m + 2) ** 2, *panels)
    parts = _kernel_grad(x, dy, shape=shape, window=window, m=m, tile=(height, width))
    back = np.tile(np.kron(matrices(m).g, matrices(m).g).T, tasks).astype(FLOAT)
    total = ops.matmul(back, parts.reshape(-1, math.prod(panels))).reshape(3, 3, *panels)
    return ops.swapaxes(total, 2, 3).reshape(3, 3, panels[1], -1)[:, :, :channels, :filters]
