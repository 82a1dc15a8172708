"""ResNet: each block adds a correction to its input, `relu(x + f(x))`.

The sum gives gradients a short way back, so that very deep networks can learn. He, Zhang, Ren and
Sun (2016), "Deep Residual Learning for Image Recognition", table 1.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
    channels_of,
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

__all__ = ["ResNet50", "ResNet101", "ResNet152", "decode_predictions", "preprocess_input"]

norm = functools.partial(batch_norm, epsilon=1.001e-5)


def first_conv(x: KerasTensor) -> KerasTensor:
    x = layers.ZeroPadding2D(3, name="conv1_pad")(x)
    return layers.Conv2D(64, 7, strides=2, name="conv1_conv")(x)


def first_pool(x: KerasTensor) -> KerasTensor:
    x = layers.ZeroPadding2D(1, name="pool1_pad")(x)
    return layers.MaxPooling2D(3, strides=2, name="pool1_pool")(x)


def _bottleneck(x: KerasTensor, width: int, strides: int, name: str) -> KerasTensor:
    """Narrow to `width` channels, look at 3x3 pixels there, and widen four times again."""

    def step(x: KerasTensor, n: int, filters: int, kernel: int, strides: int = 1) -> KerasTensor:
        padding = "same" if kernel > 1 else "valid"
        x = layers.Conv2D(filters, kernel, strides, padding, name=f"{name}_{n}_conv")(x)
        return norm(x, f"{name}_{n}_bn")

    # Where the shape changes, the shortcut needs a convolution too.
    shortcut = x if channels_of(x) == 4 * width else step(x, 0, 4 * width, 1, strides)
    x = relu(step(x, 1, width, 1, strides), f"{name}_1_relu")
    x = relu(step(x, 2, width, 3), f"{name}_2_relu")
    x = step(x, 3, 4 * width, 1)
    return relu(layers.Add(name=f"{name}_add")([shortcut, x]), f"{name}_out")


def _resnet(x: KerasTensor, request: Request, depths: Sequence[int]) -> KerasTensor:
    x = first_pool(relu(norm(first_conv(x), "conv1_bn"), "conv1_relu"))
    for stage, (width, depth) in enumerate(zip((64, 128, 256, 512), depths, strict=True), 2):
        for block in range(1, depth + 1):
            strides = 2 if block == 1 and stage > 2 else 1
            x = _bottleneck(x, width, strides, f"conv{stage}_block{block}")
    return usual_top(x, request)


@application("resnet50")
def ResNet50(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the ResNet of 50 layers. Its features are 7x7x2048 at 224 pixels.

    >>> ResNet50(weights=None).count_params()
    25636712
    """
    return _resnet(x, request, (3, 4, 6, 3))


@application("resnet101")
def ResNet101(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the ResNet of 101 layers. Its features are 7x7x2048 at 224 pixels."""
    return _resnet(x, request, (3, 4, 23, 3))


@application("resnet152")
def ResNet152(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the ResNet of 152 layers. Its features are 7x7x2048 at 224 pixels."""
    return _resnet(x, request, (3, 8, 36, 3))


preprocess_input = imagenet.as_caffe
