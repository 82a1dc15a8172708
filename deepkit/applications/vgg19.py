"""VGG with three more convolutions than VGG16: the usual network for style transfer.

Simonyan and Zisserman (2015), table 1, column E.
"""

from __future__ import annotations

from deepkit.applications.frame import (
    Request,
    application,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.applications.vgg16 import vgg
from deepkit.layers.vision import imagenet
from deepkit.symbolic import KerasTensor

__all__ = ["VGG19", "decode_predictions", "preprocess_input"]


@application("vgg19")
def VGG19(x: KerasTensor, request: Request) -> KerasTensor:
    """Return VGG with 16 convolutions, 19 layers in all. Its features are as VGG16's."""
    return vgg(x, request, (2, 2, 4, 4, 4))


preprocess_input = imagenet.as_caffe
