"""From pixels to what the ImageNet networks were trained on.

Each family in `applications` offers one of these as its `preprocess_input`. They are here so that
a saved model finds the one in its Lambda layer.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import data_format_of
from deepkit.configs.registry import PLACED
from deepkit.core.dtypes import as_dtype, is_float
from deepkit.core.errors import one_of
from deepkit.core.operand import Operand

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of red, green and blue, in 0..1
_CAFFE_MEAN = (103.939, 116.779, 123.68)  # of blue, green and red, in 0..255


def preprocess_input(x: Any, data_format: str | None = None, mode: str = "caffe") -> Any:
    """Return RGB images of 0..255 as floats, in the way of the library that trained a network.

    "caffe" turns RGB to BGR and subtracts ImageNet's mean. "tf" is `x / 127.5 - 1`. "torch" is
    `(x / 255 - mean) / deviation`. `x` is one image or a batch: an array, a tensor or a
    placeholder. The result is of the same kind, and `x` stays as it is.

    >>> preprocess_input(np.array([[[0, 51, 255]]]), mode="tf")
    array([[[-1. , -0.6,  1. ]]], dtype=float32)
    """
    one_of("mode", mode, ("caffe", "tf", "torch"))
    is_first = data_format_of(data_format) == "channels_first"
    is_tensor = isinstance(x, Operand)
    x = x if is_tensor else np.asarray(x)
    if not is_float(x.dtype):
        x = ops.cast(x, as_dtype(None)) if is_tensor else x.astype(as_dtype(None))
    if mode == "tf":
        return x / 127.5 - 1.0
    axis = min(1, max(x.ndim - 3, 0)) if is_first else x.ndim - 1
    if not x.ndim or x.shape[axis] not in (1, 3, None):
        raise ValueError(
            f"Expected images with 3 channels {'first' if is_first else 'last'}, but got the shape "
            f"{x.shape}. Convert them to RGB, or say where the channels are with `data_format`."
        )

    def by_channel(numbers: tuple[float, ...]) -> Any:
        column = np.array(numbers, x.dtype).reshape(3, *[1] * (x.ndim - 1 - axis))
        return ops.convert_to_tensor(column) if is_tensor else column

    if mode == "torch":
        return (x / 255.0 - by_channel(MEAN)) / by_channel(DEVIATION)
    return (ops.flip(x, axis) if is_tensor else np.flip(x, axis)) - by_channel(_CAFFE_MEAN)


def as_caffe(x: Any, data_format: str | None = None) -> Any:
    """Turn RGB images of 0..255 to BGR, and subtract ImageNet's mean colour."""
    return preprocess_input(x, data_format, "caffe")


def as_tensorflow(x: Any, data_format: str | None = None) -> Any:
    """Bring pixels from 0..255 to -1..1: `x / 127.5 - 1`."""
    return preprocess_input(x, data_format, "tf")


def as_torch(x: Any, data_format: str | None = None) -> Any:
    """Standardise RGB images of 0..255: `(x / 255 - mean) / deviation`, with ImageNet's."""
    return preprocess_input(x, data_format, "torch")


def unchanged(x: Any, data_format: str | None = None) -> Any:
    """Return `x` as it is: this family's first layers take pixels of 0..255."""
    return x


_FAMILIES: dict[Any, str] = {
    preprocess_input: "imagenet_utils",
    as_caffe: "resnet50 resnet vgg16 vgg19",
    as_tensorflow: """xception inception_resnet_v2 inception_v3 mobilenet mobilenet_v2 nasnet
        resnet_v2""",
    as_torch: "densenet",
    unchanged: "efficientnet convnext efficientnet_v2 mobilenet_v3",
}
for _function, _families in _FAMILIES.items():
    _modules = [f"keras.applications.{family}" for family in _families.split()]
    _function.__name__, _function.__keras_module__ = "preprocess_input", _modules[0]
    PLACED.update({(module, "preprocess_input"): _function for module in _modules})
