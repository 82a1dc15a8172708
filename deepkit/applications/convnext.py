"""ConvNeXt: a ResNet rebuilt with a transformer's habits.

It cuts the image into patches, mixes positions and channels in separate steps, and has one layer
norm and one GELU in a block. Liu and others (2022), "A ConvNet for the 2020s", figure 4.
"""

from __future__ import annotations

import functools

from deepkit import layers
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
    classified,
    images_for,
    member,
    pooled,
)
from deepkit.applications.imagenet_utils import decode_predictions
from deepkit.configs.registry import Identifier
from deepkit.layers.vision import imagenet
from deepkit.layers.vision.residuals import LayerScale, StochasticDepth  # noqa: F401
from deepkit.models import Model, Sequential
from deepkit.symbolic import KerasTensor

__all__ = [
    "ConvNeXtBase",
    "ConvNeXtLarge",
    "ConvNeXtSmall",
    "ConvNeXtTiny",
    "ConvNeXtXLarge",
    "decode_predictions",
    "preprocess_input",
]

_conv = functools.partial(layers.Conv2D, data_format="channels_last")
_norm = functools.partial(layers.LayerNormalization, epsilon=1e-6)


def _block(x: KerasTensor, name: str) -> KerasTensor:
    width = x.shape[-1]
    y = _conv(width, 7, padding="same", groups=width, name=f"{name}_depthwise_conv")(x)
    y = _norm(name=f"{name}_layernorm")(y)
    y = layers.Dense(4 * width, name=f"{name}_pointwise_conv_1")(y)
    y = layers.Activation("gelu", name=f"{name}_gelu")(y)
    y = layers.Dense(width, name=f"{name}_pointwise_conv_2")(y)
    y = LayerScale(1e-6, width, name=f"{name}_layer_scale")(y)
    # The paper trained with a StochasticDepth in this last place.
    return x + layers.Activation("linear", name=f"{name}_identity")(y)


def _shrinking(stage: int, width: int, name: str) -> Model:
    """Make one pixel of each patch: of 4x4 at first, and of 2x2 between the stages."""
    if stage == 0:
        steps = [_conv(width, 4, 4, name=f"{name}_stem_conv"), _norm(name=f"{name}_stem_layernorm")]
        return Sequential(steps, name=f"{name}_stem")
    norm = _norm(name=f"{name}_downsampling_layernorm_{stage - 1}")
    patches = _conv(width, 2, 2, name=f"{name}_downsampling_conv_{stage - 1}")
    return Sequential([norm, patches], name=f"{name}_downsampling_block_{stage - 1}")


def _standardised(x: KerasTensor, name: str) -> KerasTensor:
    mean = [255 * each for each in imagenet.MEAN]
    variance = [(255 * each) ** 2 for each in imagenet.DEVIATION]
    name = f"{name}_prestem_normalization"
    return layers.Normalization(channel_axis(), mean, variance, name=name)(x)


def _network(x: KerasTensor, request: Request, width: int, depth: int, name: str) -> KerasTensor:
    is_first = channel_axis() == 1  # but Dense and layer norm work on the last axis
    x = layers.Permute((2, 3, 1))(x) if is_first else x
    for stage, blocks in enumerate((3, 3, depth, 3)):
        x = _shrinking(stage, width * 2**stage, name)(x)
        for block in range(blocks):
            x = _block(x, f"{name}_stage_{stage}_block_{block}")
    x = layers.Permute((3, 1, 2))(x) if is_first else x
    if not request.include_top:
        x = pooled(x, request, is_named=False)
        return _norm(axis=channel_axis())(x)
    x = layers.GlobalAveragePooling2D(name=f"{name}_head_gap")(x)
    return classified(_norm(name=f"{name}_head_layernorm")(x), request, f"{name}_head_dense")


_DOC = """Return {title}. Its features are 7x7x{features} at 224 pixels.

Pixels go in as 0..255. `include_preprocessing=False` leaves out the layer that standardises them,
and so do images that haven't three channels. The layers' names begin with `name`.
"""
_EXAMPLE = """
>>> ConvNeXtTiny(weights=None).count_params()
28589128
"""


def _member(kind: str, width: int, depth: int) -> Builder:
    """`width` is the first stage's channels, and `depth` the third stage's blocks."""
    title, known_as = f"ConvNeXt{kind}", f"convnext_{kind.lower()}"

    def build(
        include_top: bool = True,
        include_preprocessing: bool = True,
        weights: Weights = "imagenet",
        input_tensor: KerasTensor | None = None,
        input_shape: InputShape = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Identifier = "softmax",
        name: str | None = known_as,
    ) -> Model:
        def network(x: KerasTensor) -> KerasTensor:
            if include_preprocessing and channels_of(x) == 3:
                x = _standardised(x, name or known_as)
            return _network(x, request, width, depth, name or known_as)

        top = pooling, classes, classifier_activation
        request = Request(include_top, weights, input_tensor, input_shape, *top)
        return assemble(request, images_for(request, 224), network, name, ("convnext", known_as))

    doc = _DOC.format(title=title, features=8 * width)
    return member(build, title, __name__, doc + (_EXAMPLE if kind == "Tiny" else ""))


ConvNeXtTiny = _member("Tiny", width=96, depth=9)
ConvNeXtSmall = _member("Small", width=96, depth=27)
ConvNeXtBase = _member("Base", width=128, depth=27)
ConvNeXtLarge = _member("Large", width=192, depth=27)
ConvNeXtXLarge = _member("XLarge", width=256, depth=27)


preprocess_input = imagenet.unchanged
