"""The image helpers of `deepkit.utils` under their older names, and `ImageDataGenerator`."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import ops
from deepkit.core.tensor import TensorLike
from deepkit.data.images import array_to_img, img_to_array, load_img, save_img
from deepkit.preprocessing.image_generator import ImageDataGenerator

__all__ = [
    "ImageDataGenerator",
    "array_to_img",
    "img_to_array",
    "load_img",
    "save_img",
    "smart_resize",
]


def smart_resize(
    x: TensorLike,
    size: tuple[int, int],
    interpolation: str = "bilinear",
    data_format: str = "channels_last",
) -> Any:
    """Resize images without stretching them, by cutting out their middle. Arrays stay arrays."""
    y = ops.image.resize(x, size, interpolation, crop_to_aspect_ratio=True, data_format=data_format)
    return y.numpy() if isinstance(x, np.ndarray) else y
