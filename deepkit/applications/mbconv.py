"""The parts of both EfficientNets. Their block, MBConv, is MobileNetV2's with three additions:
swish, squeeze-and-excite, and a branch that whole samples skip at random in training.
"""

from __future__ import annotations

import math
import string
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from deepkit import initializers, layers
from deepkit.applications.blocks import batch_norm, channel_axis, channels_of, conv
from deepkit.applications.frame import Request, classified, pooled
from deepkit.symbolic import KerasTensor


class Stage(NamedTuple):
    """A row of the papers' tables."""

    expansion: int  # how many times wider a block is inside than its input
    kernel: int
    strides: int
    channels: int
    blocks: int
    is_fused: bool = False


def blocks_of(stages: Sequence[Stage], depth: float) -> Iterator[tuple[str, Stage]]:
    """Yield each block's name and row, at `depth` times the table's. Only a first one strides."""
    for n, stage in enumerate(stages, 1):
        for letter in string.ascii_lowercase[: math.ceil(depth * stage.blocks)]:
            yield f"block{n}{letter}", stage if letter == "a" else stage._replace(strides=1)


def by_fan_out() -> initializers.Initializer:
    return initializers.VarianceScaling(2.0, "fan_out", "truncated_normal")


def activated(x: KerasTensor, name: str, momentum: float) -> KerasTensor:
    x = batch_norm(x, f"{name}_bn", momentum=momentum)
    return layers.Activation("swish", name=f"{name}_activation")(x)


def convolved(
    x: KerasTensor, filters: int, kernel: int, name: str, momentum: float, **options: Any
) -> KerasTensor:
    """Convolution, batch norm and swish."""
    x = conv(x, filters, kernel, f"{name}_conv", kernel_initializer=by_fan_out(), **options)
    return activated(x, name, momentum)


def excited(x: KerasTensor, narrow: int, name: str) -> KerasTensor:
    """Weight each channel by a number in 0..1, which two small layers make of all their means."""
    wide = channels_of(x)
    gate = layers.GlobalAveragePooling2D(name=f"{name}_se_squeeze")(x)
    one_pixel = (wide, 1, 1) if channel_axis() == 1 else (1, 1, wide)
    gate = layers.Reshape(one_pixel, name=f"{name}_se_reshape")(gate)
    for step, filters, activation in [("reduce", narrow, "swish"), ("expand", wide, "sigmoid")]:
        options: dict[str, Any] = {"activation": activation, "kernel_initializer": by_fan_out()}
        gate = layers.Conv2D(filters, 1, padding="same", name=f"{name}_se_{step}", **options)(gate)
    return layers.Multiply(name=f"{name}_se_excite")([x, gate])


def projected(x: KerasTensor, filters: int, name: str, momentum: float) -> KerasTensor:
    """Narrow again, without an activation."""
    x = conv(x, filters, 1, f"{name}_project_conv", kernel_initializer=by_fan_out())
    return batch_norm(x, f"{name}_project_bn", momentum=momentum)


def with_shortcut(
    x: KerasTensor, y: KerasTensor, row: Stage, rate: float, name: str
) -> KerasTensor:
    """Add a block's input to its branch `y`, if they fit. `rate` of the samples skip the branch."""
    if row.strides > 1 or channels_of(x) != channels_of(y):
        return y
    y = layers.Dropout(rate, noise_shape=(None, 1, 1, 1), name=f"{name}_drop")(y) if rate else y
    return layers.Add(name=f"{name}_add")([y, x])


def top(x: KerasTensor, request: Request, dropout: float) -> KerasTensor:
    if not request.include_top:
        return pooled(x, request)
    x = layers.GlobalAveragePooling2D(name="avg_pool")(x)
    x = layers.Dropout(dropout, name="top_dropout")(x)
    start = initializers.VarianceScaling(1 / 3, "fan_out", "uniform")
    return classified(x, request, kernel_initializer=start)
