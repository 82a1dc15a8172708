"""Ops that look at each pixel's neighbourhood."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from deepkit.configs.arguments import Sizes, integer, integers
from deepkit.core.budget import afford
from deepkit.core.dtypes import widened
from deepkit.core.errors import WrongKindError, one_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.arrays.creation import ones
from deepkit.ops.conversion import as_float, as_tensor, promote_floats
from deepkit.ops.elementwise.arithmetic import maximum
from deepkit.ops.image.layout import as_batch, as_pixels
from deepkit.ops.neural import windows
from deepkit.ops.neural.convolution import depthwise_conv
from deepkit.ops.neural.nonlinear import softmax
from deepkit.ops.reducing import reductions
from deepkit.symbolic import operation


def _patch_size(size: Sizes) -> tuple[int, ...]:
    """Return the two sizes of an image's patches, or the three of a volume's."""
    if np.asarray(size).dtype.kind not in "iu":
        raise WrongKindError(
            f"`size` must be an integer, or two or three of them, but got {size!r}."
        )
    return integers("size", size, 3 if np.size(size) == 3 else 2)


@operation
def extract_patches(
    images: TensorLike,
    size: Sizes,
    strides: Sizes | None = None,
    dilation_rate: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """Return each window's pixels as channels (im2col). Three sizes take patches of volumes.

    `strides` defaults to `size`, so that patches don't overlap.

    >>> ops.image.extract_patches(ops.ones((8, 28, 28, 3)), 7).shape
    (8, 4, 4, 147)
    """
    rank = len(size := _patch_size(size))
    x, restore = as_batch(images, data_format, rank)
    window = windows.make_window(x.shape[1:-1], size, strides or size, padding, dilation_rate)
    patches = windows.unfold(x, window=window)
    depth = math.prod(patches.shape[rank + 1 :])
    return restore(patches.reshape(*patches.shape[: rank + 1], depth))


def extract_patches_3d(
    volumes: TensorLike,
    size: Sizes,
    strides: Sizes | None = None,
    dilation_rate: Sizes = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """`extract_patches` for volumes, `(depth, height, width, channels)` or a batch of them.

    >>> ops.image.extract_patches_3d(ops.ones((4, 4, 4, 1)), 2).shape
    (2, 2, 2, 8)
    """
    size = integers("size", size, 3)
    return extract_patches(volumes, size, strides, dilation_rate, padding, data_format)


@operation
def reconstruct_patches(
    patches: TensorLike,
    size: Sizes,
    output_size: Sequence[int] | None = None,
    strides: Sizes | None = None,
    padding: str = "valid",
    data_format: str | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Put what `extract_patches` gave back together, as images or volumes of `output_size`.

    With `padding="valid"` that size may be left out. Where patches overlap, a pixel is their "mean"
    or their "sum", by `reduction`. Where there is no patch, it is 0.

    >>> ops.image.reconstruct_patches(ops.ones((8, 4, 4, 147)), 7).shape
    (8, 28, 28, 3)
    """
    rank, volume = len(size := _patch_size(size)), math.prod(size)
    strides = integers("strides", size if strides is None else strides, rank)
    one_of("reduction", reduction, ("mean", "sum"))
    x, restore = as_batch(patches, data_format, rank)
    count, *grid, depth = x.shape
    if depth % volume:
        raise ValueError(f"{depth} numbers aren't whole channels of a patch of size {size}.")
    covered = tuple((n - 1) * step + k for n, step, k in zip(grid, strides, size, strict=True))
    is_valid = one_of("padding", padding, ("valid", "same")) == "valid"
    if not isinstance(output_size, (tuple, list, type(None))):
        raise WrongKindError(
            f"`output_size` must be a tuple of {rank} sizes, but got {output_size!r}."
        )
    if output_size is None and not is_valid:
        raise ValueError('With `padding="same"` several sizes fit, so give the `output_size`.')
    whole = covered if output_size is None else integers("output_size", output_size, rank)
    window = windows.make_window(whole, size, strides, padding, 1)
    if windows.counts(window) != tuple(grid) or (is_valid and whole != covered):
        raise ValueError(
            f"A grid of {tuple(grid)} patches of size {size} covers {covered} pixels, so with "
            f"`padding={padding!r}` it can't give `output_size={whole}`."
        )
    pieces = x.reshape(count, *grid, *size, depth // volume)
    if reduction == "sum" or all(step >= k for step, k in zip(strides, size, strict=True)):
        return restore(windows.fold(pieces, window=window))
    pieces = pieces.astype(widened(as_float(pieces).dtype))
    covers = windows.fold(ones((1, *grid, *size, 1), pieces.dtype), window=window)
    return restore(as_pixels(windows.fold(pieces, window=window) / maximum(covers, 1), x.dtype))


def filtered(x: Tensor, kernel: Tensor, padding: str) -> Tensor:
    """Slide one `(height, width)` kernel over each channel."""
    kernel = shapes.broadcast_to(kernel[..., None, None], (*kernel.shape, x.shape[-1], 1))
    return depthwise_conv(x, kernel, padding=padding, data_format="channels_last")


def _blur(x: Tensor, sizes: tuple[int, ...], sigma: TensorLike, padding: str) -> Tensor:
    """A Gaussian is the product of one along each axis, so blur the columns and then the rows."""
    sigmas = shapes.broadcast_to(as_tensor(sigma, widened(x.dtype)), 2)
    for axis, size in enumerate(sizes):
        afford(size, "A blur", 24)
        offsets = as_tensor(np.arange(size) - (size - 1) / 2, sigmas.dtype)
        bell = softmax(-0.5 * (offsets / sigmas[axis]) ** 2).astype(x.dtype)
        x = filtered(x, bell[None] if axis else bell[:, None], padding)
    return x


@operation
def gaussian_blur(
    images: TensorLike,
    kernel_size: Sizes = (3, 3),
    sigma: TensorLike = (1.0, 1.0),
    data_format: str | None = None,
) -> Tensor:
    """Average each pixel with its neighbours under a Gaussian bell. Outside the image lies 0.

    A pair for `kernel_size` or `sigma` gives the height first and then the width.

    >>> ops.image.gaussian_blur(ops.ones((5, 5, 3))).shape
    (5, 5, 3)
    """
    x, restore = as_batch(images, data_format)
    blurred = _blur(as_float(x), integers("kernel_size", kernel_size, 2), sigma, "same")
    return restore(as_pixels(blurred, x.dtype))


@operation
def sobel_edges(images: TensorLike, data_format: str | None = None) -> Tensor:
    """Return Sobel's estimates of the vertical and the horizontal slope, along a new last axis.

    >>> ops.image.sobel_edges(ops.ones((1, 5, 5, 3))).shape
    (1, 5, 5, 3, 2)
    """
    x, restore = as_batch(as_float(images), data_format)
    down = as_tensor(np.outer([-1, 0, 1], [1, 2, 1]), x.dtype)
    return shapes.stack([restore(filtered(x, k, "same")) for k in (down, down.T)], -1)


@operation
def ssim(
    image1: TensorLike,
    image2: TensorLike,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    data_format: str | None = None,
) -> Tensor:
    """Return the structural similarity of each pair of images: 1 if equal (Wang and others, 2004).

    >>> ops.image.ssim(ops.ones((11, 11, 1)), ops.ones((11, 11, 1)))
    Tensor(1.)
    """
    first, second = promote_floats(image1, image2)
    (a, _), (b, _) = as_batch(first, data_format), as_batch(second, data_format)

    def local_mean(x: Tensor) -> Tensor:
        return _blur(x, (integer("filter_size", filter_size),) * 2, filter_sigma, "valid")

    mean_a, mean_b = local_mean(a), local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance, variances = local_mean(a * b) - product, local_mean(a * a + b * b) - squares
    c1, c2 = (k1 * max_val) ** 2, (k2 * max_val) ** 2
    scores = (2 * product + c1) / (squares + c1) * (2 * covariance + c2) / (variances + c2)
    return reductions.mean(scores, None if first.ndim == second.ndim == 3 else (1, 2, 3))
