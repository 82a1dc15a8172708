"""MobileNetV2: residual blocks that are narrow at their ends and wide inside.

The wide part is a cheap depthwise convolution. The narrow end has no ReLU, which would lose too
much there. Sandler and others (2018), "MobileNetV2: Inverted Residuals and Linear Bottlenecks",
table 2.
"""

from __future__ import annotations

import functools
import itertools

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
    channels_of,
    conv,
    depthwise,
    relu6,
    rounded,
)
from deepkit.applications.frame import (
    InputShape,
    Request,
    Weights,
    assemble,
    images_for,
    shape_of,
    usual_top,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.applications.mobilenet import check_alpha, side_among, side_for
from deepkit.configs.registry import Identifier
from deepkit.core.errors import short_traceback
from deepkit.layers.vision import imagenet
from deepkit.models import Model
from deepkit.symbolic import KerasTensor

__all__ = ["MobileNetV2", "decode_predictions", "preprocess_input"]

# For each stage: how many times wider a block is inside, channels, blocks, and the first stride.
_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
_SIZES, _ALPHAS = (96, 128, 160, 192, 224), (0.35, 0.5, 0.75, 1.0, 1.3, 1.4)

_norm = functools.partial(batch_norm, momentum=0.999)


def _inverted_residual(
    x: KerasTensor, expansion: int, filters: int, strides: int, name: str
) -> KerasTensor:
    y = x
    if expansion > 1:
        y = conv(y, expansion * channels_of(x), 1, f"{name}_expand")
        y = relu6(_norm(y, f"{name}_expand_BN"), f"{name}_expand_relu")
    y = depthwise(y, 3, strides, f"{name}_depthwise", f"{name}_pad")
    y = relu6(_norm(y, f"{name}_depthwise_BN"), f"{name}_depthwise_relu")
    y = _norm(conv(y, filters, 1, f"{name}_project"), f"{name}_project_BN")
    fits = strides == 1 and channels_of(x) == filters
    return layers.Add(name=f"{name}_add")([x, y]) if fits else y


def _network(x: KerasTensor, request: Request, alpha: float) -> KerasTensor:
    x = conv(x, rounded(32 * alpha), 3, "Conv1", strides=2)
    x = relu6(_norm(x, "bn_Conv1"), "Conv1_relu")
    names = (f"block_{n}" if n else "expanded_conv" for n in itertools.count())
    for expansion, channels, blocks, first_stride in _STAGES:
        filters = rounded(int(channels * alpha))
        for strides in [first_stride] + [1] * (blocks - 1):
            x = _inverted_residual(x, expansion, filters, strides, next(names))
    x = conv(x, rounded(1280 * max(alpha, 1)), 1, "Conv_1", padding="valid")
    x = relu6(_norm(x, "Conv_1_bn"), "out_relu")
    return usual_top(x, request, name=None, is_named=False)


@short_traceback
def MobileNetV2(
    input_shape: InputShape = None,
    alpha: float = 1.0,
    include_top: bool = True,
    weights: Weights = "imagenet",
    input_tensor: KerasTensor | None = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: Identifier = "softmax",
    name: str | None = None,
) -> Model:
    """Return MobileNetV2. Its features are 7x7x1280 at 224 pixels.

    `alpha` multiplies the numbers of channels. ImageNet's weights exist for an `alpha` of 0.35,
    0.5, 0.75, 1, 1.3 or 1.4, at 96, 128, 160, 192 and 224 pixels.

    >>> MobileNetV2((160, 160, 3), include_top=False, weights=None).output_shape
    (None, 5, 5, 1280)
    """
    top = pooling, classes, classifier_activation
    request = Request(include_top, weights, input_tensor, input_shape, *top)
    check_alpha(request, alpha, _ALPHAS)
    images = images_for(request, side_among(input_shape, _SIZES) or 224)
    if input_shape is None and include_top:  # only then does Keras let `input_tensor` choose
        input_shape = shape_of(side_among(images.shape[1:], _SIZES) or 224)
    side = side_for(request, input_shape, _SIZES)
    name = name or f"mobilenetv2_{alpha:.2f}_{side}"
    known_as = ("mobilenet_v2", f"{float(alpha)}_{side}")
    return assemble(request, images, lambda x: _network(x, request, alpha), name, known_as)


preprocess_input = imagenet.as_tensorflow
