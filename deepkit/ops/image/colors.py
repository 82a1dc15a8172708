"""Converting between colour spaces."""

from __future__ import annotations

from deepkit.core.dtypes import is_float
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_float
from deepkit.ops.elementwise.arithmetic import clip, divide_no_nan, maximum, minimum
from deepkit.ops.elementwise.logic import where
from deepkit.ops.elementwise.rounding import floor
from deepkit.ops.image.layout import as_batch
from deepkit.symbolic import operation


def _planes(x: Tensor) -> list[Tensor]:
    if x.shape[-1] != 3:
        raise ValueError(f"Expected images with 3 channels, but these have {x.shape[-1]}.")
    if not is_float(x.dtype):
        raise ValueError(f"Expected images of floats, but got {x.dtype}. Divide them by 255.")
    return shapes.split(x, 3, -1)


@operation
def rgb_to_grayscale(images: TensorLike, data_format: str | None = None) -> Tensor:
    """Return `0.2989 * red + 0.587 * green + 0.114 * blue` as one channel, in the same dtype.

    >>> ops.image.rgb_to_grayscale([[[0.0, 1.0, 0.0]]])
    Tensor([[[0.587]]])
    """
    x, restore = as_batch(images, data_format)
    if x.shape[-1] == 1:
        return restore(x)
    red, green, blue = _planes(as_float(x))
    return restore((0.2989 * red + 0.587 * green + 0.114 * blue).astype(x.dtype))


@operation
def rgb_to_hsv(images: TensorLike, data_format: str | None = None) -> Tensor:
    """Turn red, green and blue into hue, saturation and value, all from 0 to 1.

    >>> ops.image.rgb_to_hsv([[[0.0, 0.5, 0.5]]])
    Tensor([[[0.5, 1. , 0.5]]])
    """
    x, restore = as_batch(images, data_format)
    red, green, blue = _planes(x)
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    # The strongest colour picks a third of the circle, and the other two the place within it.
    turn = where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = divide_no_nan(where(value == red, green - blue, turn), 6 * chroma)
    saturation = where(value > 0, divide_no_nan(chroma, value), 0)
    return restore(shapes.concatenate([where(hue < 0, hue + 1, hue), saturation, value], -1))


@operation
def hsv_to_rgb(images: TensorLike, data_format: str | None = None) -> Tensor:
    """Turn hue, saturation and value into red, green and blue, all from 0 to 1.

    >>> ops.image.hsv_to_rgb([[[0.5, 1.0, 0.5]]])
    Tensor([[[0. , 0.5, 0.5]]])
    """
    x, restore = as_batch(images, data_format)
    hue, saturation, value = _planes(x)
    sixths = 6 * (hue - floor(hue))
    pure = shapes.concatenate([abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)], -1)
    return restore(value * (1 + saturation * (clip(pure, 0, 1) - 1)))
