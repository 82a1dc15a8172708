"""The colours of `tf.image`. Integer images span their dtype, and float images 0 to 1."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compat.tf.spelling import Names, functions
from deepkit.core.aliases import Function
from deepkit.core.dtypes import DTypeLike, as_dtype, is_float
from deepkit.core.tensor import Tensor, TensorLike

_LAST = "channels_last"
_TO_YUV = [
    [0.299, -0.14714119, 0.61497538],
    [0.587, -0.28886916, -0.51496512],
    [0.114, 0.43601035, -0.10001026],
]


def convert_image_dtype(image: TensorLike, dtype: DTypeLike, saturate: bool = False) -> Tensor:
    x, new = ops.convert_to_tensor(image), as_dtype(dtype)
    old = as_dtype(x.dtype)
    if old == new or (is_float(old) and is_float(new)):
        return ops.cast(x, new)
    if is_float(new):
        return ops.cast(x, new) * (1 / np.iinfo(old).max)
    limits = np.iinfo(new)
    if is_float(old):
        x = x * (limits.max + 0.5)
    elif (before := np.iinfo(old).max + 1) > (after := limits.max + 1):
        x = x // (before // after)
    else:
        return ops.cast(x, new) * (after // before)
    return ops.cast(ops.clip(x, limits.min, limits.max) if saturate else x, new)


def _in_floats(change: Function, image: TensorLike, saturate: bool = True) -> Tensor:
    x = ops.convert_to_tensor(image)
    if is_float(as_dtype(x.dtype)):
        return change(x)
    return convert_image_dtype(change(convert_image_dtype(x, "float32")), x.dtype, saturate)


def adjust_brightness(image: TensorLike, delta: TensorLike) -> Tensor:
    return _in_floats(lambda x: x + delta, image)


def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Tensor:
    def change(x: Tensor) -> Tensor:
        mean = ops.mean(x, (-3, -2), keepdims=True)
        return (x - mean) * contrast_factor + mean

    return _in_floats(change, images)


def _in_hsv(image: TensorLike, shift: TensorLike, factor: TensorLike) -> Tensor:
    """Keep each pixel's largest channel, whatever the image's range."""

    def change(x: Tensor) -> Tensor:
        hue, saturation, value = ops.unstack(ops.image.rgb_to_hsv(x, _LAST), axis=-1)
        new = [(hue + shift) % 1, ops.clip(saturation * factor, 0, 1), value]
        return ops.image.hsv_to_rgb(ops.stack(new, -1), _LAST)

    return _in_floats(change, image, False)


def adjust_hue(image: TensorLike, delta: TensorLike) -> Tensor:
    return _in_hsv(image, delta, 1)


def adjust_saturation(image: TensorLike, saturation_factor: TensorLike) -> Tensor:
    return _in_hsv(image, 0, saturation_factor)


def _with_channels(images: TensorLike, count: int) -> Tensor:
    if (x := ops.convert_to_tensor(images)).shape[-1:] != (count,):
        raise ValueError(f"The last axis must have size {count}, but the shape is {x.shape}.")
    return x


def _mixed(images: TensorLike, shares: Any) -> Tensor:
    x = _with_channels(images, 3)
    return ops.matmul(x, np.asarray(shares, x.dtype))


def per_image_standardization(image: TensorLike) -> Tensor:
    x, axes = ops.cast(image, "float32"), (-3, -2, -1)
    least = 1 / math.sqrt(math.prod(x.shape[-3:]))
    spread = ops.maximum(ops.std(x, axes, keepdims=True), least)
    return (x - ops.mean(x, axes, keepdims=True)) / spread


NAMES: Names = {
    "tf.image": functions(
        adjust_brightness=adjust_brightness,
        adjust_contrast=adjust_contrast,
        adjust_gamma=lambda image, gamma=1, gain=1: _in_floats(lambda x: gain * x**gamma, image),
        adjust_hue=adjust_hue,
        adjust_saturation=adjust_saturation,
        convert_image_dtype=convert_image_dtype,
        grayscale_to_rgb=lambda images: ops.repeat(_with_channels(images, 1), 3, -1),
        hsv_to_rgb=lambda images: ops.image.hsv_to_rgb(images, _LAST),
        per_image_standardization=per_image_standardization,
        rgb_to_grayscale=lambda images: _in_floats(
            lambda x: _mixed(x, [[0.2989], [0.5870], [0.1140]]), images, False
        ),
        rgb_to_hsv=lambda images: ops.image.rgb_to_hsv(images, _LAST),
        rgb_to_yuv=lambda images: _mixed(images, _TO_YUV),
        yuv_to_rgb=lambda images: _mixed(images, np.linalg.inv(_TO_YUV)),
    )
}
