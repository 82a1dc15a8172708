"""Inception-ResNet-V2: Inception's branches inside ResNet's shortcuts, `relu(x + scale * f(x))`.

Without the small `scale`, so wide a network dies early in training. Szegedy, Ioffe, Vanhoucke and
Alemi (2017), "Inception-v4, Inception-ResNet and the Impact of Residual Connections on Learning",
figures 15 to 20.
"""

from __future__ import annotations

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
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
from deepkit.applications.inception_v3 import Step, branch, module_35, reduction, stem
from deepkit.layers.vision import imagenet
from deepkit.layers.vision.residuals import CustomScaleLayer
from deepkit.symbolic import KerasTensor

__all__ = ["InceptionResNetV2", "decode_predictions", "preprocess_input"]

# The branches of a block, by the size of its images.
_BRANCHES: dict[int, list[list[Step]]] = {
    35: [[(32, 1)], [(32, 1), (32, 3)], [(32, 1), (48, 3), (64, 3)]],
    17: [[(192, 1)], [(128, 1), (160, (1, 7)), (192, (7, 1))]],
    8: [[(192, 1)], [(192, 1), (224, (1, 3)), (256, (3, 1))]],
}


def _sum(x: KerasTensor, size: int, scale: float, name: str) -> KerasTensor:
    y = joined([branch(x, *steps) for steps in _BRANCHES[size]], f"{name}_mixed")
    y = layers.Conv2D(channels_of(x), 1, padding="same", name=f"{name}_conv")(y)
    return CustomScaleLayer(scale)([x, y])


def _stage(x: KerasTensor, size: int, blocks: int, scale: float) -> KerasTensor:
    for n in range(1, blocks + 1):
        x = relu(_sum(x, size, scale, f"block{size}_{n}"), f"block{size}_{n}_ac")
    return x


@application("inception_resnet_v2", size=299, smallest=75)
def InceptionResNetV2(x: KerasTensor, request: Request) -> KerasTensor:
    """Return Inception-ResNet-V2. Its features are 8x8x1536 at 299 pixels; it needs at least 75.

    >>> InceptionResNetV2(weights=None).count_params()
    55873736
    """
    x = module_35(stem(x), 96, 64, "mixed_5b")
    x = _stage(x, 35, blocks=10, scale=0.17)
    x = reduction(x, "mixed_6a", [(384, 3)], [(256, 1), (256, 3), (384, 3)])
    x = _stage(x, 17, blocks=20, scale=0.1)
    narrow = (256, 1)
    x = reduction(
        x, "mixed_7a", [narrow, (384, 3)], [narrow, (288, 3)], [narrow, (288, 3), (320, 3)]
    )
    x = _stage(x, 8, blocks=9, scale=0.2)
    x = conv(_sum(x, 8, 1.0, "block8_10"), 1536, 1, "conv_7b")  # the last sum has no ReLU
    x = relu(batch_norm(x, "conv_7b_bn", scale=False), "conv_7b_ac")
    return usual_top(x, request, is_named=False)


preprocess_input = imagenet.as_tensorflow
