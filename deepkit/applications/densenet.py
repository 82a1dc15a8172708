"""DenseNet: each block adds 32 channels to all that came before, instead of summing.

Every layer so sees the features of all earlier ones in its stage, and needn't learn them again.
Huang, Liu, van der Maaten and Weinberger (2017), "Densely Connected Convolutional Networks",
table 1.
"""

from __future__ import annotations

from collections.abc import Sequence

from deepkit import layers
from deepkit.applications.blocks import (
    channels_of,
    conv,
    joined,
    relu,
)
from deepkit.applications.frame import (
    Request,
    application,
    usual_top,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.applications.resnet import norm
from deepkit.layers.vision import imagenet
from deepkit.symbolic import KerasTensor

__all__ = ["DenseNet121", "DenseNet169", "DenseNet201", "decode_predictions", "preprocess_input"]

_GROWTH = 32


def _activated(x: KerasTensor, prefix: str) -> KerasTensor:
    return relu(norm(x, f"{prefix}bn"), f"{prefix}relu")


def _grown(x: KerasTensor, name: str) -> KerasTensor:
    new = conv(_activated(x, f"{name}_0_"), 4 * _GROWTH, 1, f"{name}_1_conv", padding="valid")
    new = conv(_activated(new, f"{name}_1_"), _GROWTH, 3, f"{name}_2_conv")
    return joined([x, new], f"{name}_concat")


def _transition(x: KerasTensor, name: str) -> KerasTensor:
    """Halve the channels, the height and the width."""
    x = conv(_activated(x, f"{name}_"), channels_of(x) // 2, 1, f"{name}_conv", padding="valid")
    return layers.AveragePooling2D(2, name=f"{name}_pool")(x)


def _densenet(x: KerasTensor, request: Request, depths: Sequence[int]) -> KerasTensor:
    x = conv(layers.ZeroPadding2D(3)(x), 2 * _GROWTH, 7, "conv1_conv", 2, "valid")
    x = layers.ZeroPadding2D(1)(_activated(x, "conv1_"))
    x = layers.MaxPooling2D(3, strides=2, name="pool1")(x)
    for stage, depth in enumerate(depths, 2):
        for block in range(1, depth + 1):
            x = _grown(x, f"conv{stage}_block{block}")
        x = _transition(x, f"pool{stage}") if stage < 5 else _activated(x, "")
    return usual_top(x, request)


@application("densenet121")
def DenseNet121(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the DenseNet of 121 layers. Its features are 7x7x1024 at 224 pixels.

    >>> DenseNet121(weights=None).count_params()
    8062504
    """
    return _densenet(x, request, (6, 12, 24, 16))


@application("densenet169")
def DenseNet169(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the DenseNet of 169 layers. Its features are 7x7x1664 at 224 pixels."""
    return _densenet(x, request, (6, 12, 32, 32))


@application("densenet201")
def DenseNet201(x: KerasTensor, request: Request) -> KerasTensor:
    """Return the DenseNet of 201 layers. Its features are 7x7x1920 at 224 pixels."""
    return _densenet(x, request, (6, 12, 48, 32))


preprocess_input = imagenet.as_torch
