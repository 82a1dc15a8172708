"""EfficientNetV2: the early blocks fuse their first two convolutions into one ordinary 3x3.

That is more arithmetic, but faster while the images are large and the channels few. Tan and Le
(2021), "EfficientNetV2: Smaller Models and Faster Training", table 4. The block is in `mbconv`.
"""

from __future__ import annotations

from typing import Any

from deepkit import layers
from deepkit.applications import mbconv
from deepkit.applications.blocks import (
    channel_axis,
    channels_of,
)
from deepkit.applications.frame import (
    Builder,
    InputShape,
    Request,
    Weights,
    assemble,
    images_for,
    member,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.applications.mbconv import Stage
from deepkit.configs.registry import Identifier
from deepkit.layers.vision import imagenet
from deepkit.models import Model
from deepkit.symbolic import KerasTensor

__all__ = [
    "EfficientNetV2B0",
    "EfficientNetV2B1",
    "EfficientNetV2B2",
    "EfficientNetV2B3",
    "EfficientNetV2L",
    "EfficientNetV2M",
    "EfficientNetV2S",
    "decode_predictions",
    "preprocess_input",
]

# All members' stages have these expansions and strides. The first three are fused.
_STAGES = [(1, 1), (4, 2), (4, 2), (4, 2), (6, 1), (6, 2), (6, 1)]
# For each kind: the stem's channels, then each stage's channels and blocks.
_KINDS = {
    "B": (32, [(16, 1), (32, 2), (48, 2), (96, 3), (112, 5), (192, 8)]),
    "S": (24, [(24, 2), (48, 4), (64, 4), (128, 6), (160, 9), (256, 15)]),
    "M": (24, [(24, 3), (48, 5), (80, 5), (160, 7), (176, 14), (304, 18), (512, 5)]),
    "L": (32, [(32, 4), (64, 7), (96, 7), (192, 10), (224, 19), (384, 25), (640, 7)]),
}
_MOMENTUM = 0.9


def _widened(channels: int, width: float) -> int:
    return int(channels * width + 4) // 8 * 8


def _standardised(x: KerasTensor, kind: str) -> KerasTensor:
    if kind != "B" or channels_of(x) != 3:
        return layers.Rescaling(1 / 128, -1)(x)
    mean, variance = list(imagenet.MEAN), [each**2 for each in imagenet.DEVIATION]
    return layers.Normalization(channel_axis(), mean, variance)(layers.Rescaling(1 / 255)(x))


def _branch(x: KerasTensor, row: Stage, filters: int, name: str) -> KerasTensor:
    narrow, wide = channels_of(x), channels_of(x) * row.expansion
    if row.expansion == 1:  # there is nothing to widen, so one convolution does it all
        return mbconv.convolved(x, filters, 3, f"{name}_project", _MOMENTUM)
    if row.is_fused:
        x = mbconv.convolved(x, wide, 3, f"{name}_expand", _MOMENTUM, strides=row.strides)
    else:
        x = mbconv.convolved(x, wide, 1, f"{name}_expand", _MOMENTUM)
        options: dict[str, Any] = {"use_bias": False, "depthwise_initializer": mbconv.by_fan_out()}
        x = layers.DepthwiseConv2D(3, row.strides, "same", name=f"{name}_dwconv2", **options)(x)
        x = mbconv.excited(mbconv.activated(x, name, _MOMENTUM), narrow // 4, name)
    return mbconv.projected(x, filters, name, _MOMENTUM)


def _features(x: KerasTensor, kind: str, width: float, depth: float) -> KerasTensor:
    stem, sizes = _KINDS[kind]
    stages = [
        Stage(expansion, 3, strides, *size, is_fused=n < 3)
        for n, ((expansion, strides), size) in enumerate(zip(_STAGES, sizes, strict=False))
    ]
    total = sum(stage.blocks for stage in stages)
    x = mbconv.convolved(x, _widened(stem, width), 3, "stem", _MOMENTUM, strides=2)
    for n, (name, row) in enumerate(mbconv.blocks_of(stages, depth)):
        branch = _branch(x, row, _widened(row.channels, width), name)
        x = mbconv.with_shortcut(x, branch, row, 0.2 * n / total, name)
    return mbconv.convolved(x, _widened(1280, width), 1, "top", _MOMENTUM)


_DOC = """Return {title}, for {size} pixels. Its features have {features} channels.

Pixels go in as 0..255. `include_preprocessing=False` leaves out the layers that standardise them.
"""
_EXAMPLE = """
>>> EfficientNetV2B0(weights=None).count_params()
7200312
"""


def _member(kind: str, size: int, width: float = 1.0, depth: float = 1.0) -> Builder:
    title, known_as = f"EfficientNetV2{kind}", f"efficientnetv2-{kind.lower()}"

    def build(
        include_top: bool = True,
        weights: Weights = "imagenet",
        input_tensor: KerasTensor | None = None,
        input_shape: InputShape = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Identifier = "softmax",
        include_preprocessing: bool = True,
        name: str | None = known_as,
    ) -> Model:
        def network(x: KerasTensor) -> KerasTensor:
            x = _standardised(x, kind[0]) if include_preprocessing else x
            return mbconv.top(_features(x, kind[0], width, depth), request, dropout=0.2)

        top = pooling, classes, classifier_activation
        request = Request(include_top, weights, input_tensor, input_shape, *top)
        images = images_for(request, size)
        return assemble(request, images, network, name, ("efficientnet_v2", known_as))

    doc = _DOC.format(title=title, size=size, features=_widened(1280, width))
    return member(build, title, __name__, doc + (_EXAMPLE if kind == "B0" else ""))


EfficientNetV2B0 = _member("B0", size=224)
EfficientNetV2B1 = _member("B1", size=240, depth=1.1)
EfficientNetV2B2 = _member("B2", size=260, width=1.1, depth=1.2)
EfficientNetV2B3 = _member("B3", size=300, width=1.2, depth=1.4)
EfficientNetV2S = _member("S", size=384)
EfficientNetV2M = _member("M", size=480)
EfficientNetV2L = _member("L", size=480)


preprocess_input = imagenet.unchanged
