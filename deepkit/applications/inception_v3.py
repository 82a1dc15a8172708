"""InceptionV3: each module looks at several scales at once, in branches side by side.

Large kernels are factored into small ones, such as 7x7 into 1x7 and 7x1. Szegedy and others (2016),
"Rethinking the Inception Architecture for Computer Vision", table 1 and figures 5 to 7.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from deepkit import layers
from deepkit.applications.blocks import (
    batch_norm,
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
from deepkit.layers.vision import imagenet
from deepkit.symbolic import KerasTensor

__all__ = ["InceptionV3", "decode_predictions", "preprocess_input"]

Step = tuple[int, int | tuple[int, int]]  # a convolution's filters and kernel


def _unit(x: KerasTensor, step: Step, strides: int = 1, padding: str = "same") -> KerasTensor:
    # A ReLU passes any scale on to the next layer, so batch norm needs none of its own.
    return relu(batch_norm(conv(x, *step, strides=strides, padding=padding), scale=False))


def branch(x: KerasTensor, *steps: Step) -> KerasTensor:
    return functools.reduce(_unit, steps, x)


def stem(x: KerasTensor) -> KerasTensor:
    """From 299x299x3 to 35x35x192."""
    x = _unit(_unit(x, (32, 3), 2, "valid"), (32, 3), padding="valid")
    x = layers.MaxPooling2D(3, strides=2)(_unit(x, (64, 3)))
    x = _unit(_unit(x, (80, 1), padding="valid"), (192, 3), padding="valid")
    return layers.MaxPooling2D(3, strides=2)(x)


def _averaging(x: KerasTensor, filters: int) -> KerasTensor:
    return branch(layers.AveragePooling2D(3, 1, "same")(x), (filters, 1))


def reduction(x: KerasTensor, name: str, *branches: Sequence[Step]) -> KerasTensor:
    """Halve the image by pooling and, beside that, by the last convolution of each branch."""
    ends = [_unit(branch(x, *steps), last, 2, "valid") for *steps, last in branches]
    return joined([*ends, layers.MaxPooling2D(3, strides=2)(x)], name)


def module_35(x: KerasTensor, near: int, averaged: int, name: str) -> KerasTensor:
    """For 35x35 pixels: branches that see 1, 5 and again 5 pixels far, and a local mean."""
    seeing = [[(near, 1)], [(48, 1), (64, 5)], [(64, 1), (96, 3), (96, 3)]]
    return joined([*(branch(x, *steps) for steps in seeing), _averaging(x, averaged)], name)


def _module_17(x: KerasTensor, width: int, name: str) -> KerasTensor:
    """For 17x17 pixels: 7x7 kernels, as a row and then a column."""
    row, column = (1, 7), (7, 1)
    near = branch(x, (192, 1))
    once = branch(x, (width, 1), (width, row), (192, column))
    twice = branch(x, (width, 1), (width, column), (width, row), (width, column), (192, row))
    return joined([near, once, twice, _averaging(x, 192)], name)


def _module_8(x: KerasTensor, name: str, fork_name: str) -> KerasTensor:
    """For 8x8 pixels: rows and columns side by side, for many channels."""

    def fork(x: KerasTensor, name: str | None = None) -> KerasTensor:
        return joined([branch(x, (384, (1, 3))), branch(x, (384, (3, 1)))], name)

    near = branch(x, (320, 1))
    once = fork(branch(x, (384, 1)), fork_name)
    twice = fork(branch(x, (448, 1), (384, 3)))
    return joined([near, once, twice, _averaging(x, 192)], name)


@application("inception_v3", size=299, smallest=75)
def InceptionV3(x: KerasTensor, request: Request) -> KerasTensor:
    """Return InceptionV3. Its features are 8x8x2048 at 299 pixels; it needs at least 75.

    The modules' outputs are called "mixed0" to "mixed10".

    >>> InceptionV3(weights=None).get_layer("mixed7").output.shape
    (None, 17, 17, 768)
    """
    x = stem(x)
    for n, averaged in enumerate((32, 64, 64)):
        x = module_35(x, 64, averaged, f"mixed{n}")
    x = reduction(x, "mixed3", [(384, 3)], [(64, 1), (96, 3), (96, 3)])
    for n, width in enumerate((128, 160, 160, 192), 4):
        x = _module_17(x, width, f"mixed{n}")
    far: list[Step] = [(192, 1), (192, (1, 7)), (192, (7, 1)), (192, 3)]
    x = reduction(x, "mixed8", [(192, 1), (320, 3)], far)
    for n in range(2):
        x = _module_8(x, f"mixed{9 + n}", f"mixed9_{n}")
    return usual_top(x, request, is_named=False)


preprocess_input = imagenet.as_tensorflow
