"""EfficientNet: one small network, B0, grown in width, depth and resolution together.

That gains more for the arithmetic than growing any one of them. Tan and Le (2019), "EfficientNet:
Rethinking Model Scaling for Convolutional Neural Networks", table 1. The block is in `mbconv`.
"""

from __future__ import annotations

import math

import numpy as np

from deepkit import layers
from deepkit.applications import mbconv
from deepkit.applications.blocks import (
    channel_axis,
    channels_of,
    depthwise,
    padded_to_halve,
    rounded,
)
from deepkit.applications.frame import (
    Builder,
    Request,
    application,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.applications.mbconv import Stage
from deepkit.core.errors import warn
from deepkit.layers.vision import imagenet
from deepkit.models import Model
from deepkit.symbolic import KerasTensor

__all__ = [
    "EfficientNetB0",
    "EfficientNetB1",
    "EfficientNetB2",
    "EfficientNetB3",
    "EfficientNetB4",
    "EfficientNetB5",
    "EfficientNetB6",
    "EfficientNetB7",
    "decode_predictions",
    "preprocess_input",
]

_B0 = [
    Stage(expansion=1, kernel=3, strides=1, channels=16, blocks=1),
    Stage(6, 3, 2, 24, 2),
    Stage(6, 5, 2, 40, 2),
    Stage(6, 3, 2, 80, 3),
    Stage(6, 5, 1, 112, 3),
    Stage(6, 5, 2, 192, 4),
    Stage(6, 3, 1, 320, 1),
]
_MOMENTUM = 0.99


def _standardised(x: KerasTensor, request: Request) -> KerasTensor:
    x = layers.Normalization(channel_axis())(layers.Rescaling(1 / 255)(x))
    if request.is_imagenet:
        # The published files hold the deviation where the variance belongs. So far, then, the
        # pixels have been divided by only its square root.
        x = layers.Rescaling([1 / math.sqrt(each) for each in imagenet.DEVIATION])(x)
    return x


def _branch(x: KerasTensor, row: Stage, filters: int, name: str) -> KerasTensor:
    narrow = channels_of(x)
    if row.expansion > 1:
        x = mbconv.convolved(x, narrow * row.expansion, 1, f"{name}_expand", _MOMENTUM)
    names = f"{name}_dwconv", f"{name}_dwconv_pad"
    x = depthwise(x, row.kernel, row.strides, *names, depthwise_initializer=mbconv.by_fan_out())
    x = mbconv.excited(mbconv.activated(x, name, _MOMENTUM), narrow // 4, name)
    return mbconv.projected(x, filters, name, _MOMENTUM)


def _features(x: KerasTensor, width: float, depth: float) -> KerasTensor:
    x = padded_to_halve(x, 3, "stem_conv_pad")
    x = mbconv.convolved(x, rounded(32 * width), 3, "stem", _MOMENTUM, strides=2, padding="valid")
    blocks = list(mbconv.blocks_of(_B0, depth))
    for n, (name, row) in enumerate(blocks):  # later blocks are skipped more often
        branch = _branch(x, row, rounded(row.channels * width), name)
        x = mbconv.with_shortcut(x, branch, row, 0.2 * n / len(blocks), name)
    return mbconv.convolved(x, rounded(1280 * width), 1, "top", _MOMENTUM)


def _warn_of_lost_step(model: Model) -> None:
    """The same weights mean another network when they come by a path. It is so in Keras too."""
    own = [layer for layer in model.layers if isinstance(layer, layers.Normalization)][-1]
    variance = np.asarray(own.variance).ravel()
    if variance.size == 3 and np.allclose(variance, imagenet.DEVIATION, atol=1e-4):
        warn(
            "These weights come from ImageNet's, which were trained with one more Rescaling layer "
            'than this model has: as in Keras, only `weights="imagenet"` adds it. For that '
            'network, pass "imagenet". Weights that you tuned in it can follow by `load_weights`.'
        )


_DOC = """Return {title}, for {size} pixels: {width} times as wide as B0, and {depth} as deep.

Pixels go in as 0..255. Its features have {features} channels, at 1/32 of the image's size.
"""
_EXAMPLE = """
>>> EfficientNetB0(weights=None).count_params()
5330571
"""


def _member(n: int, width: float, depth: float, size: int, dropout: float) -> Builder:
    def network(x: KerasTensor, request: Request) -> KerasTensor:
        return mbconv.top(_features(_standardised(x, request), width, depth), request, dropout)

    network.__name__ = title = f"EfficientNetB{n}"
    facts = {"size": size, "width": width, "depth": depth, "features": rounded(1280 * width)}
    network.__doc__ = _DOC.format(title=title, **facts) + ("" if n else _EXAMPLE)
    return application(title.lower(), size, after_file=_warn_of_lost_step)(network)


EfficientNetB0 = _member(0, width=1.0, depth=1.0, size=224, dropout=0.2)
EfficientNetB1 = _member(1, width=1.0, depth=1.1, size=240, dropout=0.2)
EfficientNetB2 = _member(2, width=1.1, depth=1.2, size=260, dropout=0.3)
EfficientNetB3 = _member(3, width=1.2, depth=1.4, size=300, dropout=0.3)
EfficientNetB4 = _member(4, width=1.4, depth=1.8, size=380, dropout=0.4)
EfficientNetB5 = _member(5, width=1.6, depth=2.2, size=456, dropout=0.4)
EfficientNetB6 = _member(6, width=1.8, depth=2.6, size=528, dropout=0.5)
EfficientNetB7 = _member(7, width=2.0, depth=3.1, size=600, dropout=0.5)


preprocess_input = imagenet.unchanged
