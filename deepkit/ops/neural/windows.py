"""Sliding windows: the geometry that convolution and pooling share, in any number of axes.

Inside, images are `(batch, *spatial, channels)`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from deepkit.configs.arguments import Sizes, data_format_of, integers
from deepkit.core.aliases import Array
from deepkit.core.errors import one_of
from deepkit.core.primitive import Linear, Primitive, Sample
from deepkit.core.tensor import Shape, Tensor
from deepkit.ops.arrays import shapes


class Slide(NamedTuple):
    """How a window slides along one axis.

    Tap `k` of window `o` lies at `o * stride + k * dilation - before`. Outside `range(length)`,
    that is padding.
    """

    length: int  # of the image
    count: int  # type: ignore[assignment]  # of windows
    taps: int
    stride: int = 1
    dilation: int = 1
    before: int = 0

    @property
    def reach(self) -> int:
        """The length of padded image that the windows cover."""
        return (self.count - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    @property
    def padding(self) -> tuple[int, int]:
        return self.before, max(self.reach - self.before - self.length, 0)

    def turned(self) -> Slide:
        """With stride 1, return the slide of the convolution that gives the input's gradient."""
        before = (self.taps - 1) * self.dilation - self.before
        return self._replace(length=self.count, count=self.length, before=before)


Window = tuple[Slide, ...]

WINDOWS: list[Window] = [  # for samples; all fit images of 5 by 6
    (Slide(5, 3, 3), Slide(6, 5, 2)),
    (Slide(5, 2, 2, stride=2), Slide(6, 2, 3, stride=3)),
    (Slide(5, 3, 3, stride=2, before=1), Slide(6, 6, 2, dilation=3, before=1)),
]


def make_window(
    spatial: Shape, size: Sizes, strides: Sizes, padding: str, dilation: Sizes = 1
) -> Window:
    """Work out where the windows lie. "same" pads for `ceil(length / stride)` of them."""
    rank = len(spatial)
    padding = one_of("padding", padding.lower(), ("valid", "same"))
    window = []
    for length, taps, stride, gap in zip(
        spatial,
        integers("window size", size, rank),
        integers("strides", strides, rank),
        integers("dilation_rate", dilation, rank),
        strict=True,
    ):
        span = (taps - 1) * gap + 1
        count = -(-length // stride) if padding == "same" else (length - span) // stride + 1
        if count < 1:
            raise ValueError(
                f"A window that spans {span} doesn't fit in an input of spatial size {spatial}. "
                'Use padding="same", a smaller window, or fewer layers that shrink the input.'
            )
        missing = max((count - 1) * stride + span - length, 0)
        window.append(Slide(length, count, taps, stride, gap, missing // 2))  # odd one at the end
    return tuple(window)


def lengths(window: Window) -> Shape:
    return tuple(slide.length for slide in window)


def counts(window: Window) -> Shape:
    return tuple(slide.count for slide in window)


def taps(window: Window) -> Shape:
    return tuple(slide.taps for slide in window)


def channels_last(x: Tensor, data_format: str | None) -> Tensor:
    """Bring images from the user's layout into ours."""
    if x.ndim < 3:
        raise ValueError(
            f"Expected a batch axis, spatial axes and a channel axis, but got shape {x.shape}."
        )
    return x if data_format_of(data_format) == "channels_last" else shapes.moveaxis(x, 1, -1)


def restore_format(x: Tensor, data_format: str | None) -> Tensor:
    """Bring images from our layout back into the user's."""
    return x if data_format_of(data_format) == "channels_last" else shapes.moveaxis(x, -1, 1)


def padded(xp: ModuleType, x: Array, window: Window, fill: Any = 0) -> Array:
    """Return the array `x` with the padding that the windows reach into."""
    widths = [(0, 0), *(slide.padding for slide in window), (0, 0)]
    return xp.pad(x, widths, constant_values=fill) if any(map(any, widths)) else x


def tap_keys(window: Window) -> Iterator[tuple[slice, ...]]:
    """For each tap in turn, yield the index that picks it from every window of a padded image."""
    choices = [
        [
            slice(k * s.dilation, k * s.dilation + s.count * s.stride, s.stride)
            for k in range(s.taps)
        ]
        for s in window
    ]
    return itertools.product([slice(None)], *choices)


def unfold_array(xp: ModuleType, x: Array, window: Window) -> Array:
    x = padded(xp, x, window)
    pairs = list(zip(x.strides[1:-1], window, strict=True))
    between = [step * slide.stride for step, slide in pairs]
    within = [step * slide.dilation for step, slide in pairs]
    strides = (x.strides[0], *between, *within, x.strides[-1])
    return xp.lib.stride_tricks.as_strided(x, _patches_shape(x, window), strides)


def fold_array(xp: ModuleType, patches: Array, window: Window) -> Array:
    sizes = [slide.length + sum(slide.padding) for slide in window]
    image = xp.zeros((len(patches), *sizes, patches.shape[-1]), patches.dtype)
    every = (slice(None),) * (1 + len(window))
    numbers = itertools.product(*map(range, taps(window)))
    for key, tap in zip(tap_keys(window), numbers, strict=True):
        image[key] += patches[every + tap]
    return image[(slice(None), *(slice(s.before, s.before + s.length) for s in window))]


def _patches_shape(x: Tensor, window: Window) -> Shape:
    return (x.shape[0], *counts(window), *taps(window), x.shape[-1])


def as_more_images(primitive: Primitive, x: Tensor, *others: Tensor, **params: Any) -> Tensor:
    """The batching rule of an op that treats each image alone: merge the mapped and batch axes."""
    result = primitive(x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]), *others, **params)
    return result.reshape(*x.shape[:2], *result.shape[1:])


# Every window's content, as `(batch, *counts, *taps, channels)`, with zeros for padding.
unfold: Linear = Linear(
    "unfold",
    forward=unfold_array,
    shape=_patches_shape,
    transposes=[lambda dy, x, window: fold(dy, window=window)],
    batch=lambda x, window: as_more_images(unfold, x, window=window),
    keeps_halves=True,
    samples=[Sample((2, 5, 6, 3), window=window) for window in WINDOWS],
)

# Adds every window's content onto the place in the image where it lies.
fold: Linear = Linear(
    "fold",
    forward=fold_array,
    shape=lambda patches, window: (patches.shape[0], *lengths(window), patches.shape[-1]),
    transposes=[lambda dy, patches, window: unfold(dy, window=window)],
    batch=lambda patches, window: as_more_images(fold, patches, window=window),
    samples=[Sample((2, *counts(window), *taps(window), 3), window=window) for window in WINDOWS],
)
