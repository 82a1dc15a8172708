"""Resizing, cropping and padding images."""

from __future__ import annotations

from collections.abc import Sequence

from deepkit.configs.arguments import integer, integers
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays.slicing import pad, slice_axis
from deepkit.ops.conversion import as_float
from deepkit.ops.image.layout import as_batch, as_pixels
from deepkit.ops.neural.resampling import INTERPOLATIONS, resize_axis
from deepkit.symbolic import operation


@operation
def resize(
    images: TensorLike,
    size: Sequence[int],
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """Resample to `size = (height, width)`, in the same dtype.

    `interpolation` is "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5". `antialias`
    averages when shrinking. To avoid distortion, the middle can first be cropped to the new aspect
    ratio, or the borders padded to it with `fill_value`.

    >>> ops.image.resize([[[0.0], [4.0]]], (1, 4))[0, :, 0]
    Tensor([0., 1., 3., 4.])
    """
    x, restore = as_batch(images, data_format)
    one_of("interpolation", interpolation, INTERPOLATIONS)
    one_of("fill_mode", fill_mode, ("constant",))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("Choose one of `crop_to_aspect_ratio` and `pad_to_aspect_ratio`.")
    height, width = integers("size", size, 2)
    fitting = {1: x.shape[2] * height // width, 2: x.shape[1] * width // height}
    for axis, length in fitting.items():
        extra = x.shape[axis] - max(length, 1)
        if crop_to_aspect_ratio and extra > 0:
            x = slice_axis(x, axis, extra // 2, extra // 2 + max(length, 1))
        elif pad_to_aspect_ratio and extra < 0:
            widths = [(-extra // 2 if each == axis else 0,) * 2 for each in range(4)]
            x = pad(x, widths, constant_values=fill_value)
    y = x if interpolation == "nearest" else as_float(x)
    for axis, length in ((1, height), (2, width)):
        y = resize_axis(y, axis, length, interpolation, antialias)
    return restore(as_pixels(y, x.dtype))


def _borders(length: int, sign: int, **given: int | None) -> tuple[int, int]:
    """Work out both borders of an axis from two of: before, after, and the length to reach."""
    if sum(value is None for value in given.values()) != 1:
        raise ValueError(f"Give exactly two of {', '.join(given)}, but got {given}.")
    before, after, target = (n if n is None else integer(name, n, 0) for name, n in given.items())
    if target is not None:
        rest = sign * (target - length) - (before or after or 0)
        before, after = (rest, after) if before is None else (before, rest)
    assert before is not None and after is not None
    if min(before, after, length + sign * (before + after)) < 0:
        raise ValueError(f"{given} doesn't fit an image with {length} pixels along that axis.")
    return before, after


@operation
def pad_images(
    images: TensorLike,
    top_padding: int | None = None,
    left_padding: int | None = None,
    bottom_padding: int | None = None,
    right_padding: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Add borders of zeros. For each direction, give two of: both borders, and the target size.

    >>> ops.image.pad_images(ops.ones((2, 2, 3)), 1, 0, target_height=5, target_width=4).shape
    (5, 4, 3)
    """
    x, restore = as_batch(images, data_format)
    rows = {"top_padding": top_padding, "bottom_padding": bottom_padding}
    columns = {"left_padding": left_padding, "right_padding": right_padding}
    vertical = _borders(x.shape[1], 1, **rows, target_height=target_height)
    horizontal = _borders(x.shape[2], 1, **columns, target_width=target_width)
    return restore(pad(x, [(0, 0), vertical, horizontal, (0, 0)]))


@operation
def crop_images(
    images: TensorLike,
    top_cropping: int | None = None,
    left_cropping: int | None = None,
    bottom_cropping: int | None = None,
    right_cropping: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Cut borders off. For each direction, give two of: both borders, and the target size.

    >>> ops.image.crop_images(ops.ones((5, 5, 3)), 1, 0, 1, 2).shape
    (3, 3, 3)
    """
    x, restore = as_batch(images, data_format)
    _, height, width, _ = x.shape
    rows = {"top_cropping": top_cropping, "bottom_cropping": bottom_cropping}
    columns = {"left_cropping": left_cropping, "right_cropping": right_cropping}
    top, bottom = _borders(height, -1, **rows, target_height=target_height)
    left, right = _borders(width, -1, **columns, target_width=target_width)
    return restore(x[:, top : height - bottom, left : width - right])
