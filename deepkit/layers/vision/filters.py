"""Layers that blur or sharpen images at random. As in Keras, all around an image is 0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit import ops, random
from deepkit.configs.arguments import Bounds, Sizes, integers
from deepkit.core.tensor import Tensor
from deepkit.layers.vision.base import (
    Augmentation,
    Dice,
    Transformation,
    bounds,
    per_image,
    range_of,
)
from deepkit.ops.image.filters import filtered
from deepkit.ops.image.layout import as_batch

_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13


class RandomSharpness(Augmentation):
    """`smooth + 2 * s * (x - smooth)`, clipped to `value_range`, where `smooth` is a 3x3 blur.

    `factor` is the range of `s`, or `f` for `(0, f)`: 0 blurs, 0.5 changes nothing, 1 sharpens.

    >>> layers.RandomSharpness((0, 0))(np.array([[[0], [130], [0]]]))[..., 0]
    Tensor([[10., 50., 10.]])
    """

    def __init__(
        self,
        factor: Bounds,
        value_range: Bounds = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor, self.value_range = bounds("factor", factor, 0), range_of(value_range)

    def _draw(self, dice: Dice) -> Transformation:
        return {"factor": dice.uniform(*bounds("factor", self.factor, 0))}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        batch, restore = as_batch(x, self.data_format)
        smooth = restore(filtered(batch, ops.cast(_SMOOTHING, x.dtype), "same"))
        return ops.clip(smooth + 2 * per_image(drawn["factor"]) * (x - smooth), *self.value_range)


class RandomGaussianBlur(Augmentation):
    """Blurs some images of a batch with `ops.image.gaussian_blur`, and clips to `value_range`.

    Each image's chance is drawn from the range `factor`. The bell's height and width are drawn from
    the range `sigma`, once for the batch. For both, `f` means `(0, f)`. `kernel_size` is odd.

    >>> blur = layers.RandomGaussianBlur((1, 1), kernel_size=(1, 3), sigma=(1, 1))
    >>> ops.round(blur(np.array([[[0], [100], [0]]])))[..., 0]
    Tensor([[27., 45., 27.]])
    """

    def __init__(
        self,
        factor: Bounds = 1.0,
        kernel_size: Sizes = 3,
        sigma: Bounds = 1.0,
        value_range: Bounds = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor, self.value_range = bounds("factor", factor, 0), range_of(value_range)
        self.kernel_size = integers("kernel_size", kernel_size, 2)
        self.sigma = bounds("sigma", sigma, 0, math.inf)
        if not all(size % 2 for size in self.kernel_size):
            raise ValueError(f"`kernel_size` must be odd, but got {kernel_size!r}.")

    def _draw(self, dice: Dice) -> Transformation:
        ends = bounds("sigma", self.sigma, 0, math.inf)
        sigmas = [random.uniform((), *ends, seed=dice.seed) + 1e-6 for _ in range(2)]
        return {"should_apply_blur": dice.chosen(self.factor), "blur_factor": ops.stack(sigmas)}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        soft = ops.image.gaussian_blur(x, self.kernel_size, drawn["blur_factor"], self.data_format)
        x = ops.where(per_image(drawn["should_apply_blur"]), soft, x)
        return ops.clip(x, *self.value_range)
