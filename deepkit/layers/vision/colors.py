"""Layers that change an image's colours at random. They act when those in `augmentation` do."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import ops, random
from deepkit.configs.arguments import Bounds, integer, number
from deepkit.core.tensor import Tensor
from deepkit.layers.vision.base import (
    Augmentation,
    Dice,
    Transformation,
    bounds,
    levels,
    per_image,
    range_of,
)
from deepkit.ops.image.layout import as_batch


class RandomBrightness(Augmentation):
    """Adds a share of `value_range` to all pixels of each image, and clips them to that range.

    `factor` is the range of that share, or `f` for `(-f, f)`. After `Rescaling(1 / 255)`, say
    `value_range=(0, 1)`.

    >>> layers.RandomBrightness((0.2, 0.2))(np.array([[[0], [250]]]))[..., 0]
    Tensor([[ 51., 255.]])
    """

    def __init__(
        self, factor: Bounds, value_range: Bounds = (0, 255), seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, **kwargs)
        self.factor, self.value_range = bounds("factor", factor), range_of(value_range)

    def _draw(self, dice: Dice) -> Transformation:
        low, high = self.value_range
        return {"rgb_delta": (high - low) * per_image(dice.uniform(*bounds("factor", self.factor)))}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        return ops.clip(x + drawn["rgb_delta"], *self.value_range)


class RandomContrast(Augmentation):
    """`(x - mean) * c + mean` for each channel of each image, clipped to `value_range`.

    `factor=(lower, upper)` draws `c` from `1 - lower` to `1 + upper`, and `f` means `(f, f)`.

    >>> round(layers.RandomContrast(0.5)(np.array([[[90], [110]]])).mean())
    100
    """

    def __init__(
        self, factor: Bounds, value_range: Bounds = (0, 255), seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, **kwargs)
        self.factor, self.value_range = self._pair(factor), range_of(value_range)

    @staticmethod
    def _pair(factor: Bounds) -> tuple[float, ...]:
        pair = factor if isinstance(factor, (tuple, list)) else (factor, factor)
        if len(pair) != 2:
            raise ValueError(f"`factor` must be a number or a pair of them, but got {factor!r}.")
        return number("factor", pair[0], 0, 1), number("factor", pair[1])

    def _draw(self, dice: Dice) -> Transformation:
        lower, upper = self._pair(self.factor)
        return {"contrast_factor": per_image(dice.uniform(1 - lower, 1 + upper))}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        x, restore = as_batch(x, self.data_format)
        count, height, width, channels = x.shape
        # Whole rows fill the processor's vectors, where a pixel's few channels wouldn't.
        rows, gain = x.reshape(count, height, width * channels), per_image(drawn["contrast_factor"])
        mean = ops.mean(ops.mean(rows, 1).reshape(count, width, channels), 1, keepdims=True)
        mean = ops.broadcast_to(mean, (count, width, channels)).reshape(count, 1, width * channels)
        rows = ops.clip((rows - mean) * gain[..., 0] + mean, *self.value_range)
        return restore(rows.reshape(x.shape))


class RandomInvert(Augmentation):
    """Makes negatives of images, within `value_range`.

    Each image's chance of that is drawn from the range `factor`, where `f` means `(0, f)`.

    >>> layers.RandomInvert((1, 1))(np.array([[[0], [200]]]))[..., 0]
    Tensor([[255.,  55.]])
    """

    def __init__(
        self,
        factor: Bounds = 1.0,
        value_range: Bounds = (0, 255),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **kwargs)
        self.factor, self.value_range = bounds("factor", factor, 0), range_of(value_range)

    def _draw(self, dice: Dice) -> Transformation:
        return {"apply_inversion": dice.chosen(self.factor)}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        return ops.where(per_image(drawn["apply_inversion"]), sum(self.value_range) - x, x)


class RandomGrayscale(Augmentation):
    """With probability `factor`, gives all three channels of an RGB image its brightness.

    >>> layers.RandomGrayscale(1.0)(np.array([[[0, 100, 0]]]))
    Tensor([[[58.7, 58.7, 58.7]]])
    """

    def __init__(self, factor: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.factor = number("factor", factor, 0, 1)

    def _draw(self, dice: Dice) -> Transformation:
        return per_image(dice.uniform() < self.factor)

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        return ops.where(drawn, ops.image.rgb_to_grayscale(x, self.data_format), x)


class RandomColorDegeneration(Augmentation):
    """`x + d * (grey - x)`, clipped to `value_range`: `d = 1` takes all colour out of an image.

    `factor` is the range of `d`, or `f` for `(-f, f)`. A negative `d` strengthens the colours.

    >>> layers.RandomColorDegeneration((0.5, 0.5))(np.array([[[0, 100, 0]]]))
    Tensor([[[29.35, 79.35, 29.35]]])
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
        self.factor, self.value_range = bounds("factor", factor), range_of(value_range)

    def _draw(self, dice: Dice) -> Transformation:
        return {"factor": per_image(dice.uniform(*bounds("factor", self.factor)))}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        grey = ops.image.rgb_to_grayscale(x, self.data_format)
        return ops.clip(x + drawn["factor"] * (grey - x), *self.value_range)


def _primaries(x: Tensor, axis: int) -> tuple[list[Tensor], Tensor, Tensor]:
    """Return red, green and blue, the largest of them, and how far the smallest lies below it."""
    if x.shape[axis] != 3:
        raise ValueError(
            f"Only RGB images have a hue and a saturation, but these have {x.shape[axis]} channels."
        )
    red, green, blue = planes = ops.split(x, 3, axis)
    value = ops.maximum(ops.maximum(red, green), blue)
    return planes, value, value - ops.minimum(ops.minimum(red, green), blue)


class RandomSaturation(Augmentation):
    """Multiplies each RGB image's saturation by `s / (1 - s)`, up to full saturation.

    `factor` is the range of `s`, or `f` for `(0, f)`. So 0 makes grey, 0.5 changes nothing and 1
    makes pure colours. Hue and value stay.

    >>> layers.RandomSaturation((0.2, 0.2))(np.array([[[200, 120, 40]]]))
    Tensor([[[200., 180., 160.]]])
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
        self.factor, self.value_range = self._pair(factor), range_of(value_range)

    @staticmethod
    def _pair(factor: Bounds) -> tuple[float, float]:
        # Keras' files hold `(-f, f)`, where all below 0 is grey.
        return bounds("factor", factor, -1 if isinstance(factor, (tuple, list)) else 0)

    def _draw(self, dice: Dice) -> Transformation:
        s = dice.uniform(*self._pair(self.factor))
        return {"factor": s / (1 - s + 1e-7)}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        _, value, chroma = _primaries(x, self._channel)
        # With this gain, the weakest of the three colours is gone.
        most = ops.divide_no_nan(value - self.value_range[0], chroma)
        gain = ops.relu(ops.minimum(per_image(drawn["factor"]), most))
        return ops.maximum(value - (value - x) * gain, self.value_range[0])


class RandomHue(Augmentation):
    """Turns the colours of each RGB image around the colour wheel, by `h` half turns either way.

    `factor` is the range of `h`, or `f` for `(0, f)`. Saturation and value stay.

    >>> layers.RandomHue((1, 1))(np.array([[[255, 0, 0]]]))
    Tensor([[[  0., 255., 255.]]])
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
        return {"factor": dice.signs() * dice.uniform(*bounds("factor", self.factor, 0)) / 2}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        (red, green, blue), value, chroma = _primaries(x, self._channel)
        # In sixths of the wheel: red lies at 0, green at 2 and blue at 4.
        others = ops.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
        hue = ops.divide_no_nan(ops.where(value == red, green - blue, others), chroma)
        hue = hue + 6 * per_image(drawn["factor"])

        def primary(place: int) -> Tensor:
            """It is at full strength within one sixth of its place, and at its least beyond two."""
            distance = abs(hue - place - 6 * ops.round((hue - place) / 6))
            return ops.clip(value - chroma * ops.clip(distance - 1, 0, 1), *self.value_range)

        # Unlike `concatenate`, this has each primary computed for a whole vector of pixels at once.
        channel = ops.arange(3).reshape(3, *[1] * (-1 - self._channel))
        return ops.where(channel == 0, primary(0), ops.where(channel == 1, primary(2), primary(4)))


class RandomPosterization(Augmentation):
    """Keeps only the highest bits of each pixel, as if `value_range` were 0 to 255.

    `factor` is the range of the number of bits, from 1 to 8, or `f` for `(1, f)`.

    >>> layers.RandomPosterization((2, 2))(np.array([[[63], [64], [255]]]))[..., 0]
    Tensor([[  0.,  64., 192.]])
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
        self.factor, self.value_range = self._bits(factor), range_of(value_range)

    @staticmethod
    def _bits(factor: Bounds) -> tuple[int, ...]:
        ends = bounds("factor", factor, 1, 8)
        return tuple(integer("factor", end if end % 1 else int(end)) for end in ends)

    def _draw(self, dice: Dice) -> Transformation:
        fewest, most = self._bits(self.factor)
        return {"shift_factor": 8 - random.randint(dice.count, fewest, most + 1, seed=dice.seed)}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        step = per_image(ops.take(2.0 ** np.arange(8, dtype="float32"), drawn["shift_factor"]))
        low, high = self.value_range
        kept = ops.floor(levels(x, self.value_range) / step) * step
        return low + kept * ((high - low) / 255)


class Solarization(Augmentation):
    """Brightens each image, and then inverts the pixels that reach a threshold.

    Both factors are ranges of shares of `value_range`, or `f` for `(0, f)`.

    >>> layers.Solarization(threshold_factor=(0.5, 0.5))(np.array([[[100], [200]]]))[..., 0]
    Tensor([[100.,  55.]])
    """

    def __init__(
        self,
        addition_factor: Bounds = 0.0,
        threshold_factor: Bounds = 0.0,
        value_range: Bounds = (0, 255),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **kwargs)
        self.addition_factor = bounds("addition_factor", addition_factor, 0)
        self.threshold_factor = bounds("threshold_factor", threshold_factor, 0)
        self.value_range = range_of(value_range)

    def _draw(self, dice: Dice) -> Transformation:
        additions = dice.uniform(*bounds("addition_factor", self.addition_factor, 0))
        thresholds = dice.uniform(*bounds("threshold_factor", self.threshold_factor, 0))
        return {"additions": 255 * per_image(additions), "thresholds": 255 * per_image(thresholds)}

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        low, high = self.value_range
        level = (high - low) / 255
        x = ops.clip(x + level * drawn["additions"], low, high)
        return ops.where(x < low + level * drawn["thresholds"], x, low + high - x)
