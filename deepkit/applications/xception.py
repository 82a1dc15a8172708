"""Xception: Inception taken to its extreme, where each channel is a branch of its own.

That is a separable convolution, and the network is a stack of them with shortcuts. Chollet (2017),
"Xception: Deep Learning with Depthwise Separable Convolutions", figure 5.
"""

from __future__ import annotations

from collections.abc import Sequence

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
    conv,
    relu,
)
from deepkit.applications.frame import (
    Request,
    application,
    usual_top,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.layers.vision import imagenet
from deepkit.symbolic import KerasTensor

__all__ = ["Xception", "decode_predictions", "preprocess_input"]


def _separable(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    x = layers.SeparableConv2D(filters, 3, padding="same", use_bias=False, name=name)(x)
    return batch_norm(x, f"{name}_bn")


def _branch(x: KerasTensor, block: int, widths: Sequence[int]) -> KerasTensor:
    for n, filters in enumerate(widths, 1):
        name = f"block{block}_sepconv{n}"
        has_relu_already = (block, n) == (2, 1)
        x = _separable(x if has_relu_already else relu(x, f"{name}_act"), filters, name)
    return x


def _halving(x: KerasTensor, block: int, widths: Sequence[int]) -> KerasTensor:
    shortcut = batch_norm(conv(x, widths[-1], 1, strides=2))
    x = layers.MaxPooling2D(3, 2, "same", name=f"block{block}_pool")(_branch(x, block, widths))
    return layers.Add()([x, shortcut])


@application("xception", size=299, smallest=71)
def Xception(x: KerasTensor, request: Request) -> KerasTensor:
    """Return Xception. Its features are 10x10x2048 at 299 pixels; it needs at least 71.

    >>> Xception(weights=None).count_params()
    22910480
    """
    for name, filters, strides in [("block1_conv1", 32, 2), ("block1_conv2", 64, 1)]:
        x = conv(x, filters, 3, name, strides, "valid")
        x = relu(batch_norm(x, f"{name}_bn"), f"{name}_act")
    for block, filters in [(2, 128), (3, 256), (4, 728)]:  # the entry flow
        x = _halving(x, block, [filters] * 2)
    for block in range(5, 13):  # the middle flow
        x = layers.Add()([_branch(x, block, [728] * 3), x])
    x = _halving(x, 13, [728, 1024])  # the exit flow
    for name, filters in [("block14_sepconv1", 1536), ("block14_sepconv2", 2048)]:
        x = relu(_separable(x, filters, name), f"{name}_act")
    return usual_top(x, request, is_named=False)


preprocess_input = imagenet.as_tensorflow
