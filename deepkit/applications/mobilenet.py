"""MobileNet: each convolution is split into one within each channel and one across the channels.

The pair costs about a ninth of a full 3x3 convolution. Howard and others (2017), "MobileNets:
Efficient Convolutional Neural Networks for Mobile Vision Applications", table 1.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
    channel_axis,
    conv,
    relu6,
)
from deepkit.applications.frame import (
    InputShape,
    Request,
    Weights,
    assemble,
    images_for,
    pooled,
    shape_of,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.configs.arguments import integer, number
from deepkit.configs.registry import Identifier
from deepkit.core.errors import short_traceback, warn
from deepkit.layers.vision import imagenet
from deepkit.models import Model
from deepkit.symbolic import KerasTensor

__all__ = ["MobileNet", "decode_predictions", "preprocess_input"]

# For each pair: its channels, and its stride.
_PAIRS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
_PAIRS += [(1024, 2), (1024, 1)]
_SIZES = (128, 160, 192, 224)
_ALPHAS = {0.25: "2_5", 0.5: "5_0", 0.75: "7_5", 1.0: "1_0"}  # as the published files spell them


def check_alpha(request: Request, alpha: float, published: Iterable[float]) -> None:
    if not number("alpha", alpha):
        raise ValueError("`alpha` multiplies the numbers of channels, so it must be above 0.")
    if request.is_imagenet and alpha not in published:
        raise ValueError(
            f"ImageNet's weights exist for an `alpha` in {list(published)}, but got {alpha}. "
            "Choose one of these, or pass `weights=None`."
        )


def side_among(shape: InputShape, sides: Sequence[int]) -> int | None:
    """Return the side of square images, if weights were trained for it."""
    known = tuple(shape) if isinstance(shape, Iterable) else ()
    return next((side for side in sides if known == shape_of(side)), None)


def side_for(request: Request, shape: InputShape, sides: Sequence[int]) -> int | None:
    """Return the side that goes into the model's name, and chooses among ImageNet's weights."""
    shape = shape_of(224 if request.include_top else None) if shape is None else shape
    if not request.is_imagenet:
        return shape[1 if channel_axis() == 1 else 0]
    if not side_among(shape, sides):
        warn(
            f"`input_shape` isn't a square with a side in {list(sides)}, which ImageNet's weights "
            "were trained for. Those for 224 are used; they work at other sizes too."
        )
    return side_among(shape, sides) or 224


def _activated(x: KerasTensor, name: str) -> KerasTensor:
    return relu6(batch_norm(x, f"{name}_bn"), f"{name}_relu")


def _features(x: KerasTensor, alpha: float, depth_multiplier: int) -> KerasTensor:
    x = _activated(conv(x, int(32 * alpha), 3, "conv1", strides=2), "conv1")
    for n, (filters, strides) in enumerate(_PAIRS, 1):
        within, across = f"conv_dw_{n}", f"conv_pw_{n}"
        if strides == 2:
            x = layers.ZeroPadding2D(((0, 1), (0, 1)), name=f"conv_pad_{n}")(x)
        padding = "same" if strides == 1 else "valid"
        x = layers.DepthwiseConv2D(
            3, strides, padding, depth_multiplier, use_bias=False, name=within
        )(x)
        x = _activated(conv(_activated(x, within), int(filters * alpha), 1, across), across)
    return x


def _top(x: KerasTensor, request: Request, dropout: float) -> KerasTensor:
    if not request.include_top:
        return pooled(x, request, is_named=False)
    x = layers.GlobalAveragePooling2D(keepdims=True)(x)
    x = layers.Dropout(dropout, name="dropout")(x)
    x = layers.Conv2D(request.classes, 1, padding="same", name="conv_preds")(x)
    x = layers.Reshape((request.classes,), name="reshape_2")(x)
    return layers.Activation(request.classifier_activation, name="predictions")(x)


@short_traceback
def MobileNet(
    input_shape: InputShape = None,
    alpha: float = 1.0,
    depth_multiplier: int = 1,
    dropout: float = 0.001,
    include_top: bool = True,
    weights: Weights = "imagenet",
    input_tensor: KerasTensor | None = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: Identifier = "softmax",
    name: str | None = None,
) -> Model:
    """Return MobileNet. Its features are 7x7x1024 at 224 pixels.

    `alpha` multiplies all numbers of channels. `depth_multiplier` is the number of filters within
    each channel, and `dropout` the rate before the last layer. ImageNet's weights exist for an
    `alpha` of 0.25, 0.5, 0.75 or 1, at 128, 160, 192 and 224 pixels.

    >>> MobileNet(alpha=0.25, weights=None).count_params()
    475544
    """
    top = pooling, classes, classifier_activation
    request = Request(include_top, weights, input_tensor, input_shape, *top)
    check_alpha(request, alpha, _ALPHAS)
    if integer("depth_multiplier", depth_multiplier) != 1 and request.is_imagenet:
        raise ValueError(f"ImageNet's weights need `depth_multiplier=1`, not {depth_multiplier}.")
    images = images_for(request, side_among(input_shape, _SIZES) or 224)
    side = side_for(request, input_shape, _SIZES)

    def network(x: KerasTensor) -> KerasTensor:
        return _top(_features(x, alpha, depth_multiplier), request, dropout)

    name = name or f"mobilenet_{alpha:.2f}_{side}"
    return assemble(request, images, network, name, ("mobilenet", f"{_ALPHAS.get(alpha)}_{side}"))


preprocess_input = imagenet.as_tensorflow
