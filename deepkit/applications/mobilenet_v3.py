"""MobileNetV3: MobileNetV2's blocks, in sizes found by search, with two additions.

Squeeze-and-excite lets the whole image weight each channel, and hard swish is a cheap
`x * sigmoid(x)`. Howard and others (2019), "Searching for MobileNetV3", tables 1 and 2.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
    channels_of,
    conv,
    depthwise,
    rounded,
)
from deepkit.applications.frame import (
    Builder,
    InputShape,
    Request,
    Weights,
    assemble,
    images_for,
    member,
    pooled,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.applications.mobilenet import check_alpha
from deepkit.configs.arguments import number
from deepkit.configs.registry import Identifier
from deepkit.layers.vision import imagenet
from deepkit.models import Model
from deepkit.symbolic import KerasTensor

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "decode_predictions", "preprocess_input"]


class _Block(NamedTuple):
    kernel: int
    expansion: float  # how many times wider it is inside than its input
    channels: int
    excites: bool
    is_hard: bool  # hard swish, or else ReLU
    strides: int


_SMALL = [
    _Block(3, 1, 16, True, False, 2),
    _Block(3, 72 / 16, 24, False, False, 2),
    _Block(3, 88 / 24, 24, False, False, 1),
    _Block(5, 4, 40, True, True, 2),
    *[_Block(5, 6, 40, True, True, 1)] * 2,
    *[_Block(5, 3, 48, True, True, 1)] * 2,
    _Block(5, 6, 96, True, True, 2),
    *[_Block(5, 6, 96, True, True, 1)] * 2,
]
_LARGE = [
    _Block(3, 1, 16, False, False, 1),
    _Block(3, 4, 24, False, False, 2),
    _Block(3, 3, 24, False, False, 1),
    _Block(5, 3, 40, True, False, 2),
    *[_Block(5, 3, 40, True, False, 1)] * 2,
    _Block(3, 6, 80, False, True, 2),
    _Block(3, 2.5, 80, False, True, 1),
    *[_Block(3, 2.3, 80, False, True, 1)] * 2,
    *[_Block(3, 6, 112, True, True, 1)] * 2,
    _Block(5, 6, 160, True, True, 2),
    *[_Block(5, 6, 160, True, True, 1)] * 2,
]

_norm = functools.partial(batch_norm, momentum=0.999)


def _activated(x: KerasTensor, is_hard: bool) -> KerasTensor:
    return layers.Activation("hard_swish")(x) if is_hard else layers.ReLU()(x)


def _pointwise(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    return layers.Conv2D(filters, 1, padding="same", name=name)(x)


def _excited(x: KerasTensor, name: str) -> KerasTensor:
    """Weight each channel by a number in 0..1, which two small layers make of all their means."""
    gate = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_avg_pool")(x)
    gate = _pointwise(gate, rounded(channels_of(x) / 4), f"{name}_conv")
    gate = _pointwise(layers.ReLU(name=f"{name}_relu")(gate), channels_of(x), f"{name}_conv_1")
    gate = layers.ReLU(6.0)(gate + 3.0) * (1 / 6)  # a hard sigmoid
    return layers.Multiply(name=f"{name}_mul")([x, gate])


def _block(x: KerasTensor, block: _Block, alpha: float, name: str) -> KerasTensor:
    y = x
    if block.expansion > 1:
        y = conv(y, rounded(channels_of(x) * block.expansion), 1, f"{name}_expand")
        y = _activated(_norm(y, f"{name}_expand_bn"), block.is_hard)
    y = depthwise(y, block.kernel, block.strides, f"{name}_depthwise", f"{name}_depthwise_pad")
    y = _activated(_norm(y, f"{name}_depthwise_bn"), block.is_hard)
    if block.excites:
        y = _excited(y, f"{name}_squeeze_excite")
    y = _norm(conv(y, rounded(block.channels * alpha), 1, f"{name}_project"), f"{name}_project_bn")
    fits = block.strides == 1 and channels_of(x) == channels_of(y)
    return layers.Add(name=f"{name}_add")([x, y]) if fits else y


def _features(x: KerasTensor, blocks: list[_Block], alpha: float, is_hard: bool) -> KerasTensor:
    x = _activated(_norm(conv(x, 16, 3, "conv", strides=2), "conv_bn"), is_hard)
    for n, block in enumerate(blocks):
        if not is_hard:  # the minimalistic form does without all that is new
            block = block._replace(kernel=3, excites=False, is_hard=False)
        x = _block(x, block, alpha, f"expanded_conv_{n}" if n else "expanded_conv")
    return _activated(_norm(conv(x, 6 * channels_of(x), 1, "conv_1"), "conv_1_bn"), is_hard)


def _top(x: KerasTensor, request: Request, width: int, rate: float, is_hard: bool) -> KerasTensor:
    """The widest layer comes after the pooling, where it has only one pixel to work on."""
    x = layers.GlobalAveragePooling2D(keepdims=True)(x)
    x = _activated(_pointwise(x, width, "conv_2"), is_hard)
    x = layers.Dropout(rate)(x) if rate else x
    x = layers.Flatten()(_pointwise(x, request.classes, "logits"))
    return layers.Activation(request.classifier_activation, name="predictions")(x)


_DOC = """Return {title}. Its features are 7x7x{features} at 224 pixels; its top takes any size.

`alpha` multiplies the numbers of channels. `minimalistic` keeps to 3x3 kernels and ReLU, without
squeeze-and-excite. `dropout_rate` is for the top. Pixels go in as 0..255, or with
`include_preprocessing=False` as -1..1. ImageNet's weights exist for an `alpha` of 1 and, unless
`minimalistic`, of 0.75.

>>> {title}((224, 224, 3), include_top=False, weights=None).output_shape
(None, 7, 7, {features})
"""


def _member(kind: str, blocks: list[_Block], top_width: int) -> Builder:
    title = f"MobileNetV3{kind.title()}"

    def build(
        input_shape: InputShape = None,
        alpha: float = 1.0,
        minimalistic: bool = False,
        include_top: bool = True,
        weights: Weights = "imagenet",
        input_tensor: KerasTensor | None = None,
        classes: int = 1000,
        pooling: str | None = None,
        dropout_rate: float = 0.2,
        classifier_activation: Identifier = "softmax",
        include_preprocessing: bool = True,
        name: str | None = title,
    ) -> Model:
        top = pooling, classes, classifier_activation
        request = Request(include_top, weights, input_tensor, input_shape, *top)
        check_alpha(request, alpha, (1.0,) if minimalistic else (0.75, 1.0))
        number("dropout_rate", dropout_rate, 0, 1)

        def network(x: KerasTensor) -> KerasTensor:
            x = layers.Rescaling(1 / 127.5, -1.0)(x) if include_preprocessing else x
            x = _features(x, blocks, alpha, is_hard=not minimalistic)
            if not include_top:
                return pooled(x, request)
            width = rounded(top_width * max(alpha, 1))
            return _top(x, request, width, dropout_rate, is_hard=not minimalistic)

        known_as = f"{kind}{'_minimalistic' if minimalistic else ''}_224_{float(alpha)}"
        images = images_for(request, size=None)
        return assemble(request, images, network, name, ("mobilenet_v3", known_as))

    return member(
        build, title, __name__, _DOC.format(title=title, features=6 * blocks[-1].channels)
    )


MobileNetV3Small = _member("small", _SMALL, 1024)
MobileNetV3Large = _member("large", _LARGE, 1280)


preprocess_input = imagenet.unchanged
