"""VGG: nothing but 3x3 convolutions, in five stages that each halve the image.

Two 3x3 convolutions see as far as one 5x5, with fewer weights and one more ReLU. Simonyan and
Zisserman (2015), "Very Deep Convolutional Networks for Large-Scale Image Recognition", table 1.
"""

from __future__ import annotations

from collections.abc import Sequence

from deepkit import layers
from deepkit.applications.frame import (
    Request,
    application,
    classified,
    pooled,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.layers.vision import imagenet
from deepkit.symbolic import KerasTensor

__all__ = ["VGG16", "decode_predictions", "preprocess_input"]


def vgg(x: KerasTensor, request: Request, depths: Sequence[int]) -> KerasTensor:
    """`depths` counts the convolutions in each stage."""
    for stage, (filters, depth) in enumerate(zip((64, 128, 256, 512, 512), depths, strict=True), 1):
        for n in range(1, depth + 1):
            name = f"block{stage}_conv{n}"
            x = layers.Conv2D(filters, 3, padding="same", activation="relu", name=name)(x)
        x = layers.MaxPooling2D(2, name=f"block{stage}_pool")(x)
    if not request.include_top:
        return pooled(x, request, is_named=False)
    x = layers.Flatten(name="flatten")(x)
    for name in ("fc1", "fc2"):  # these hold most of the weights
        x = layers.Dense(4096, "relu", name=name)(x)
    return classified(x, request)


@application("vgg16")
def VGG16(x: KerasTensor, request: Request) -> KerasTensor:
    """Return VGG with 13 convolutions and 3 Dense layers. Its features are 7x7x512 at 224 pixels.

    >>> VGG16(include_top=False, weights=None, input_shape=(224, 224, 3)).output_shape
    (None, 7, 7, 512)
    """
    return vgg(x, request, (2, 2, 3, 3, 3))


preprocess_input = imagenet.as_caffe
