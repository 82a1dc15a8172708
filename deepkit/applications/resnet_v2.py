"""ResNetV2: batch norm and ReLU come before each convolution, so a block is just `x + f(x)`.

Nothing then stands in the shortcuts' way, from the first block to the last. He, Zhang, Ren and Sun
(2016), "Identity Mappings in Deep Residual Networks", figure 4(e).
"""

from __future__ import annotations

from collections.abc import Sequence

from deepkit import layers
from deepkit.applications.blocks import (
    channels_of,
    conv,
    relu,
)
from deepkit.applications.frame import (
    Request,
    application,
    usual_top,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.applications.resnet import first_conv, first_pool, norm
from deepkit.layers.vision import imagenet
from deepkit.symbolic import KerasTensor

__all__ = ["ResNet50V2", "ResNet101V2", "ResNet152V2", "decode_predictions", "preprocess_input"]


def _activated(x: KerasTensor, name: str) -> KerasTensor:
    return relu(norm(x, f"{name}_bn"), f"{name}_relu")


def _bottleneck(x: KerasTensor, width: int, strides: int, name: str) -> KerasTensor:
    y = _activated(x, f"{name}_preact")
    if channels_of(x) != 4 * width:
        x = layers.Conv2D(4 * width, 1, name=f"{name}_0_conv")(y)
    elif strides > 1:
        x = layers.MaxPooling2D(1, strides)(x)  # a window of 1 only skips pixels
    y = _activated(conv(y, width, 1, f"{name}_1_conv", padding="valid"), f"{name}_1")
    y = layers.ZeroPadding2D(1, name=f"{name}_2_pad")(y)
    y = _activated(conv(y, width, 3, f"{name}_2_conv", strides, "valid"), f"{name}_2")
    y = layers.Conv2D(4 * width, 1, name=f"{name}_3_conv")(y)
    return layers.Add(name=f"{name}_out")([x, y])


def _resnet(x: KerasTensor, request: Request, depths: Sequence[int]) -> KerasTensor:
    x = first_pool(first_conv(x))
    for stage, (width, depth) in enumerate(zip((64, 128, 256, 512), depths, strict=True), 2):
        for block in range(1, depth + 1):
            strides = 2 if block == depth and stage < 5 else 1  # here a stage ends by halving
            x = _bottleneck(x, width, strides, f"conv{stage}_block{block}")
    return usual_top(_activated(x, "post"), request)


@application("resnet50v2")
def ResNet50V2(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the ResNetV2 of 50 layers. Its features are 7x7x2048 at 224 pixels.

    >>> ResNet50V2(weights=None).count_params()
    25613800
    """
    return _resnet(x, request, (3, 4, 6, 3))


@application("resnet101v2")
def ResNet101V2(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the ResNetV2 of 101 layers. Its features are 7x7x2048 at 224 pixels."""
    return _resnet(x, request, (3, 4, 23, 3))


@application("resnet152v2")
def ResNet152V2(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the ResNetV2 of 152 layers. Its features are 7x7x2048 at 224 pixels."""
    return _resnet(x, request, (3, 8, 36, 3))


preprocess_input = imagenet.as_tensorflow
