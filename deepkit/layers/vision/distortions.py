"""Layers that bend images at random, in ways that don't keep parallel lines parallel."""

from __future__ import annotations

import math
from typing import Any

from deepkit import ops, random
from deepkit.configs.arguments import Bounds, number
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.layers.vision.base import Dice, Moving, Transformation, bounds, per_image, range_of
from deepkit.ops.image.warping import FILL_MODES, displaced, smooth_noise


class RandomPerspective(Moving):
    """Shows some images of a batch as if from another angle.

    Each image's chance is drawn from the range `factor`, where `f` means `(0, f)`. Each corner's
    coordinates grow or shrink by a share of up to `scale / 2`, so the top left one stays. What the
    image no longer covers is `fill_value`. `interpolation` is "bilinear" or "nearest".

    >>> layers.RandomPerspective(scale=0.3)(deepkit.Input((28, 28, 1))).shape
    (None, 28, 28, 1)
    """

    def __init__(
        self,
        factor: Bounds = 1.0,
        scale: float = 1.0,
        interpolation: str = "bilinear",
        fill_value: float = 0.0,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor, self.scale = bounds("factor", factor, 0), number("scale", scale, 0, 1)
        self.interpolation = one_of("interpolation", interpolation, ("nearest", "bilinear"))
        self.fill_value = number("fill_value", fill_value, -math.inf)

    def _draw(self, dice: Dice) -> Transformation:
        right, bottom = max(dice.width - 1, 1), max(dice.height - 1, 1)  # four distinct corners
        corners = ops.array([[0.0, 0.0], [right, 0.0], [0.0, bottom], [right, bottom]], "float32")
        chosen, growth = dice.chosen(self.factor), self.scale * dice.uniform(-0.5, 0.5, 4, 2)
        return {
            "apply_perspective": chosen,
            "start_points": ops.broadcast_to(corners, growth.shape),
            "end_points": corners * (1 + ops.where(chosen[:, None, None], growth, 0)),
        }

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        seen = ops.image.perspective_transform(
            x,
            drawn["start_points"],
            drawn["end_points"],
            "nearest" if is_mask else self.interpolation,
            self.fill_value,
            self.data_format,
        )
        return ops.where(per_image(drawn["apply_perspective"]), seen, x).reshape(x.shape)


class RandomElasticTransform(Moving):
    """Ripples some images of a batch, as `ops.image.elastic_transform` does (Simard, 2003).

    Each image's chance is drawn from the range `factor`, and one strength `s` for the batch from
    the range `scale`. For both, `f` means `(0, f)`. Then `alpha` is `s / 10` of the longer side,
    and `sigma` is `s / 20` of the shorter. The other arguments are those of `RandomRotation`.

    >>> layers.RandomElasticTransform(scale=0.5)(deepkit.Input((28, 28, 1))).shape
    (None, 28, 28, 1)
    """

    def __init__(
        self,
        factor: Bounds = 1.0,
        scale: Bounds = 1.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        value_range: Bounds = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor, self.scale = bounds("factor", factor, 0), bounds("scale", scale, 0)
        self.interpolation = one_of("interpolation", interpolation, ("nearest", "bilinear"))
        self.fill_mode = one_of("fill_mode", fill_mode, FILL_MODES)
        self.fill_value = number("fill_value", fill_value, -math.inf)
        self.value_range = range_of(value_range)

    def _draw(self, dice: Dice) -> Transformation:
        weakest, strongest = bounds("scale", self.scale, 0)
        strength = random.uniform((), weakest, strongest, seed=dice.seed)
        shorter, longer = sorted((dice.height, dice.width))
        # The blur's size can't depend on a draw, so it has room for the widest bell.
        taps, sigma = int(6 * strongest * shorter / 20) | 1, strength * shorter / 20
        noise = smooth_noise((dice.count, dice.height, dice.width), sigma, taps, dice.seed)
        alpha = ops.where(dice.chosen(self.factor), strength * longer / 10, 0)
        return {"shifts": per_image(alpha) * noise}

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        interpolation = "nearest" if is_mask else self.interpolation
        x = displaced(
            x, drawn["shifts"], interpolation, self.fill_mode, self.fill_value, self.data_format
        )
        return x if is_mask else ops.clip(x, *self.value_range)
