"""The geometry of `tf.image`, and its measures. Each takes one image or a batch."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.compat.tf.colours import convert_image_dtype
from deepkit.compat.tf.spelling import Names, functions, sizes
from deepkit.configs.arguments import Sizes
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike

_LAST, _IMAGE = "channels_last", (-3, -2, -1)
_METHODS = ("area", "bicubic", "bilinear", "lanczos3", "lanczos5", "nearest")
_F32 = np.float32  # in which TensorFlow works out sizes, so that they round alike


def _checked(image: TensorLike) -> Tensor:
    if (x := ops.convert_to_tensor(image)).ndim not in (3, 4):
        raise ValueError(
            f"An image is `(height, width, channels)`, or a batch, but got shape {x.shape}. "
            "A grey one needs `image[..., None]`."
        )
    return x


def _by_area(x: Tensor, axis: int, size: int) -> Tensor:
    """Average the old pixels by how much of each new one they cover."""
    length = x.shape[axis]
    edges, old = np.arange(size + 1) * length / size, np.arange(length)[:, None]
    shares = (np.minimum(old + 1, edges[1:]) - np.maximum(old, edges[:-1])).clip(0) * size / length
    return ops.moveaxis(ops.matmul(ops.moveaxis(x, axis, -1), shares.astype(_F32)), -1, axis)


def resize(
    images: TensorLike,
    size: Sizes,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Tensor:
    x, wanted = _checked(images), sizes(size)
    if len(wanted) != 2:
        raise ValueError(f"`size` is `(height, width)`, but got {wanted}.")
    if preserve_aspect_ratio:
        old = np.array(x.shape[-3:-1], _F32)
        wanted = sizes(np.rint(old * (np.array(wanted, _F32) / old).min()))
    x = x if one_of("method", method, _METHODS) == "nearest" else ops.cast(x, "float32")
    if method == "area":
        return _by_area(_by_area(x, -3, wanted[0]), -2, wanted[1])
    return ops.image.resize(x, wanted, method, antialias, data_format=_LAST)


def crop_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    x = _checked(image)
    top, left, height, width = sizes((offset_height, offset_width, target_height, target_width))
    is_inside = top + height <= (x.shape[-3] or math.inf) and left + width <= (
        x.shape[-2] or math.inf
    )
    if min(top, left, height - 1, width - 1) < 0 or not is_inside:
        raise ValueError(f"{height} by {width} pixels at {top, left} don't lie in shape {x.shape}.")
    return x[..., top : top + height, left : left + width, :]


def pad_to_bounding_box(
    image: TensorLike, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Tensor:
    x = _checked(image)
    top, left, height, width = sizes((offset_height, offset_width, target_height, target_width))
    borders = [(top, height - top - x.shape[-3]), (left, width - left - x.shape[-2]), (0, 0)]
    if np.min(borders) < 0:
        raise ValueError(f"Shape {x.shape} at {top, left} doesn't fit in {height} by {width}.")
    return ops.pad(x, [(0, 0)] * (x.ndim - 3) + borders)


def resize_with_crop_or_pad(image: TensorLike, target_height: Any, target_width: Any) -> Tensor:
    x, wanted = _checked(image), np.array(sizes((target_height, target_width)))
    extra = x.shape[-3:-1] - wanted
    x = crop_to_bounding_box(x, *(extra // 2).clip(0), *np.minimum(x.shape[-3:-1], wanted))
    return pad_to_bounding_box(x, *(-extra // 2).clip(0), *wanted)


def resize_with_pad(
    image: TensorLike,
    target_height: Any,
    target_width: Any,
    method: str = "bilinear",
    antialias: bool = False,
) -> Tensor:
    x, wanted = _checked(image), np.array(sizes((target_height, target_width)), _F32)
    old = np.array(x.shape[-3:-1], _F32)
    new = old / (old / wanted).max()
    x = resize(x, sizes(new), method, antialias=antialias)
    return pad_to_bounding_box(x, *((wanted - new) // 2).clip(0), *wanted)


def central_crop(image: TensorLike, central_fraction: float) -> Tensor:
    x = _checked(image)
    if not 0 < (share := float(central_fraction)) <= 1:
        raise ValueError(f"`central_fraction` must be above 0 and at most 1, but is {share}.")
    height, width = x.shape[-3:-1]
    top, left = (int((length - length * share) / 2) for length in (height, width))
    return x[..., top : height - top, left : width - left, :]


def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: Sizes,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    """A box is `(top, left, bottom, right)`, where 0 and 1 are the outermost pixels' centres."""
    x, corners = ops.cast(image, "float32"), ops.cast(boxes, "float32")
    is_nearest = one_of("method", method, ("bilinear", "nearest")) == "nearest"
    taps, insides = [], []
    for axis, count in enumerate(sizes(crop_size)):
        last, start, end = x.shape[axis + 1] - 1, corners[:, axis, None], corners[:, axis + 2, None]
        if count > 1:
            at = start * last + np.arange(count, dtype=_F32) * ((end - start) * last / (count - 1))
        else:
            at = (start + end) / 2 * last
        at = at[:, :, None] if axis == 0 else at[:, None, :]
        insides.append((at >= 0) & (at <= last))
        low = ops.floor(at + 0.5 * is_nearest)
        pairs = [(low, 1.0)] if is_nearest else [(low, 1 - (at - low)), (low + 1, at - low)]
        taps.append([(ops.clip(n, 0, last).astype("int32"), share) for n, share in pairs])
    which = ops.convert_to_tensor(box_indices)[:, None, None]
    terms = [x[which, i, j] * ops.expand_dims(a * b, -1) for i, a in taps[0] for j, b in taps[1]]
    is_inside = (insides[0] & insides[1])[..., None]
    return ops.where(is_inside, functools.reduce(ops.add, terms), extrapolation_value)


def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str
) -> Tensor:
    if any(len(x) != 4 or (x[0], x[3]) != (1, 1) for x in (sizes, strides, rates)):
        raise ValueError("`sizes`, `strides` and `rates` each are `[1, rows, columns, 1]`.")
    size, steps, dilation = (tuple(map(int, each[1:3])) for each in (sizes, strides, rates))
    return ops.image.extract_patches(images, size, steps, dilation, padding.lower(), _LAST)


def _differences(image: TensorLike) -> tuple[Tensor, Tensor]:
    x = _checked(image)
    return x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]


def image_gradients(image: TensorLike) -> tuple[Tensor, ...]:
    size = _checked(image).shape[-3:-1]
    return tuple(pad_to_bounding_box(each, 0, 0, *size) for each in _differences(image))


def sobel_edges(image: TensorLike) -> Tensor:
    mirrored = ops.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    return ops.image.sobel_edges(mirrored, _LAST)[:, 1:-1, 1:-1]


def _in_floats(a: TensorLike, b: TensorLike, max_val: TensorLike) -> list[Tensor]:
    most = ops.cast(max_val, ops.convert_to_tensor(a).dtype)
    return [convert_image_dtype(x, "float32") for x in (a, b, most)]


def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike) -> Tensor:
    a, b, most = _in_floats(a, b, max_val)
    return 20 * ops.log10(most) - 10 * ops.log10(ops.mean(ops.square(a - b), _IMAGE))


def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    a, b, most = _in_floats(img1, img2, max_val)
    return ops.image.ssim(a / most, b / most, 1.0, filter_size, filter_sigma, k1, k2, _LAST)


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    max_output_size: Any,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
) -> Tensor:
    """Return the numbers of the best boxes that overlap no better one too much."""
    corners, merits = np.asarray(boxes, _F32).reshape(-1, 2, 2), np.asarray(scores, _F32)
    lows, highs, kept = corners.min(1), corners.max(1), list[int]()
    areas, left = (highs - lows).prod(1), np.argsort(-merits, kind="stable")
    left = left[merits[left] > float(score_threshold)]
    while len(left) and len(kept) < int(max_output_size):
        best, left = left[0], left[1:]
        kept.append(best)
        sides = np.minimum(highs[left], highs[best]) - np.maximum(lows[left], lows[best])
        shared = sides.clip(0).prod(1)
        left = left[shared <= float(iou_threshold) * (areas[left] + areas[best] - shared)]
    return Tensor(np.array(kept, "int32"))


NAMES: Names = {
    "tf.image": functions(
        central_crop=central_crop,
        crop_and_resize=crop_and_resize,
        crop_to_bounding_box=crop_to_bounding_box,
        extract_patches=extract_patches,
        flip_left_right=lambda image: ops.flip(_checked(image), -2),
        flip_up_down=lambda image: ops.flip(_checked(image), -3),
        image_gradients=image_gradients,
        non_max_suppression=non_max_suppression,
        pad_to_bounding_box=pad_to_bounding_box,
        psnr=psnr,
        resize=resize,
        resize_with_crop_or_pad=resize_with_crop_or_pad,
        resize_with_pad=resize_with_pad,
        rot90=lambda image, k=1: ops.rot90(_checked(image), int(k), (-3, -2)),
        sobel_edges=sobel_edges,
        ssim=ssim,
        total_variation=lambda images: ops.add(
            *(ops.sum(ops.abs(each), _IMAGE) for each in _differences(images))
        ),
        transpose=lambda image: ops.swapaxes(_checked(image), -3, -2),
    ),
    "tf.image.ResizeMethod": {
        **{name.upper(): name for name in _METHODS if name != "nearest"},
        "NEAREST_NEIGHBOR": "nearest",
    },
}
