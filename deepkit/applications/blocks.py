"""The small steps that several families take. Each works with the channels first or last."""

from __future__ import annotations

from typing import Any

from deepkit import layers
from deepkit.configs.arguments import data_format_of
from deepkit.symbolic import KerasTensor


def channel_axis() -> int:
    return 1 if data_format_of(None) == "channels_first" else -1


def channels_of(x: KerasTensor) -> int:
    return x.shape[channel_axis()]


def size_of(x: KerasTensor) -> tuple[int | None, ...]:
    """Return the height and the width."""
    return x.shape[2:] if channel_axis() == 1 else x.shape[1:3]


def rounded(channels: float) -> int:
    """Return the nearest multiple of 8, which suits hardware; or the next, if that loses a tenth.

    >>> rounded(11), rounded(35), rounded(36)
    (16, 32, 40)
    """
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest if nearest >= 0.9 * channels else nearest + 8


def conv(
    x: KerasTensor,
    filters: int,
    kernel: int | tuple[int, int],
    name: str | None = None,
    strides: int = 1,
    padding: str = "same",
    **options: Any,
) -> KerasTensor:
    """Convolve without a bias, since the batch norm that follows would subtract it again."""
    return layers.Conv2D(filters, kernel, strides, padding, use_bias=False, name=name, **options)(x)


def depthwise(
    x: KerasTensor, kernel: int, strides: int, name: str, pad_name: str, **options: Any
) -> KerasTensor:
    """Convolve each channel by itself. For a stride of 2, the padding is a layer of its own."""
    padding = "same" if strides == 1 else "valid"
    x = x if strides == 1 else padded_to_halve(x, kernel, pad_name)
    return layers.DepthwiseConv2D(kernel, strides, padding, use_bias=False, name=name, **options)(x)


def padded_to_halve(x: KerasTensor, kernel: int, name: str) -> KerasTensor:
    """Pad as "same" does for a stride of 2: an even size gets one row less before than after."""
    sizes = [size or 0 for size in size_of(x)]
    is_even = [size % 2 == 0 or 0 in sizes for size in sizes]  # unknown sizes count as even
    padding = tuple((kernel // 2 - even, kernel // 2) for even in is_even)
    return layers.ZeroPadding2D(padding, name=name)(x)


def batch_norm(x: KerasTensor, name: str | None = None, **options: Any) -> KerasTensor:
    return layers.BatchNormalization(channel_axis(), name=name, **options)(x)


def relu(x: KerasTensor, name: str | None = None) -> KerasTensor:
    return layers.Activation("relu", name=name)(x)


def relu6(x: KerasTensor, name: str | None = None) -> KerasTensor:
    """Clip to 0..6, a range that phones can hold in few bits."""
    return layers.ReLU(6.0, name=name)(x)


def joined(branches: list[KerasTensor], name: str | None = None) -> KerasTensor:
    """Put the channels of several branches side by side."""
    return layers.Concatenate(channel_axis(), name=name)(branches)
