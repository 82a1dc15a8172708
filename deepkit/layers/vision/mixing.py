"""Layers that cover each image in part, with another of the batch or with noise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from deepkit import ops, random
from deepkit.configs.arguments import Bounds, number
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import is_float
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.layers.vision.base import (
    Augmentation,
    Dice,
    Transformation,
    bounds,
    per_image,
    range_of,
)
from deepkit.ops.arrays.creation import positions
from deepkit.ops.conversion import as_float, as_tensor
from deepkit.ops.image.layout import as_batch


def concentration(alpha: float) -> float:
    """Return the parameter of a beta or Dirichlet distribution."""
    if number("alpha", alpha) == 0:
        raise ValueError("`alpha` must be more than 0. For no mixing at all, leave the layer out.")
    return float(alpha)


def blend(parts: Sequence[Tensor], shares: Sequence[Any]) -> Tensor:
    """Return the weighted mean of floats. Classes have none, so the largest share decides."""
    if is_float(parts[0].dtype):
        total = sum(share * part for part, share in zip(parts, shares, strict=True))
        return ops.cast(total, parts[0].dtype)
    winner, most = parts[0], as_tensor(0.0)
    for candidate in parts:
        votes = sum(share * (x == candidate) for x, share in zip(parts, shares, strict=True))
        winner, most = ops.where(votes > most, candidate, winner), ops.maximum(votes, most)
    return winner


def _span(dice: Dice, size: int, axis: int, share: Tensor) -> Tensor:
    """Mark a `share` of the pixels along an axis, at a random place in each image."""
    start = per_image(dice.uniform() * (1 - share) * size)
    place = positions(size, 4 + axis, 4)
    return (place >= start) & (place < start + per_image(share * size))


def _partners(x: Tensor, drawn: Transformation) -> Tensor:
    return ops.take(x, drawn["permutation_order"], 0)


class _Mixing(Augmentation):
    """Gives each image partners from its batch, and mixes their labels as it mixes them."""

    _counts_pixels = True

    def _masks(self, masks: Tensor, drawn: Transformation) -> Tensor:
        return self._images(masks, drawn)

    def _shares(self, y: Tensor, drawn: Transformation) -> tuple[list[Tensor], list[Tensor]]:
        """Return the labels that go into each mix, and their shares."""
        own = as_tensor(drawn["mix_weight"])
        return [y, _partners(y, drawn)], [own, 1 - own]

    def transform_labels(
        self, labels: Nest, transformation: Transformation = None, training: bool = True
    ) -> Nest:
        def mixed(given: TensorLike) -> Tensor:
            y, order = as_tensor(given), as_tensor(transformation["permutation_order"])
            if y.shape[:1] != order.shape[:1]:
                raise ValueError(f"There are {len(order)} images, but labels of shape {y.shape}.")
            if y.dtype.kind in "iu" and math.prod(y.shape[1:]) == 1:
                raise ValueError(
                    f"The labels are class numbers, of shape {y.shape}, and a mix of classes 2 and "
                    "4 isn't class 3. Pass one-hot rows, as `ops.one_hot` and "
                    "`label_mode='categorical'` make them; or floats, for amounts or yes and no."
                )
            parts, shares = self._shares(as_float(y), transformation)
            return blend(parts, [share.reshape(-1, *[1] * (y.ndim - 1)) for share in shares])

        return nest.map_arrays(mixed, labels) if training and transformation else labels


class MixUp(_Mixing):
    """`w * x + (1 - w) * partner`, for images and labels alike (Zhang and others, 2018).

    Each image's `w` is drawn from Beta(`alpha`, `alpha`), and its partner from the batch. Pass
    `{"images": ..., "labels": ...}` with one-hot labels.

    >>> mixed = layers.MixUp()({"images": np.eye(4)[:, None, None], "labels": np.eye(4)})
    >>> np.allclose(mixed["images"][:, 0, 0], mixed["labels"])
    True
    """

    _counts_pixels = False

    def __init__(
        self,
        alpha: float = 0.2,
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.alpha = concentration(alpha)

    def _draw(self, dice: Dice) -> Transformation:
        return {
            "permutation_order": random.shuffle(ops.arange(dice.count), seed=dice.seed),
            "mix_weight": random.beta(dice.count, self.alpha, self.alpha, seed=dice.seed),
        }

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        share = per_image(drawn["mix_weight"])
        return blend([x, _partners(x, drawn)], [share, 1 - share])


class CutMix(_Mixing):
    """Pastes a box from a partner into each image, and mixes the labels by area (Yun, 2019).

    The share that an image keeps is drawn from Beta(`a`, `a`), and `a` from the range `factor`,
    where `f` means `(0, f)`. Pass `{"images": ..., "labels": ...}` with one-hot labels.

    >>> images = np.eye(4)[:, None, None] * np.ones((8, 8, 1))
    >>> mixed = layers.CutMix()({"images": images, "labels": np.eye(4)})
    >>> np.allclose(mixed["images"].mean((1, 2)), mixed["labels"], atol=1e-6)
    True
    """

    def __init__(
        self,
        factor: Bounds = 1.0,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor = bounds("factor", factor, 0)

    def _draw(self, dice: Dice) -> Transformation:
        alpha = random.uniform((), *bounds("factor", self.factor, 0), seed=dice.seed) + 1e-6
        side = ops.sqrt(random.beta(dice.count, alpha, alpha, seed=dice.seed))
        rows = _span(dice, dice.height, self._plane[0], side)
        columns = _span(dice, dice.width, self._plane[1], side)
        tall, wide = (ops.mean(x.astype("float32"), self._plane, True) for x in (rows, columns))
        return {
            "permutation_order": random.shuffle(ops.arange(dice.count), seed=dice.seed),
            "batch_masks": rows & columns,
            "mix_weight": 1 - tall * wide,
        }

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        return ops.where(drawn["batch_masks"], _partners(x, drawn), x)


class Mosaic(_Mixing):
    """Lays each image and three partners around a point, and mixes the labels by area (YOLOv4).

    The point's shares of the width and of the height are drawn from the range `offset`, where `f`
    means `(0, f)`. Pass `{"images": ..., "labels": ...}` with one-hot labels.

    >>> layers.Mosaic((0.5, 0.5))(np.array([[[1], [2]], [[3], [4]]]))[..., 0].tolist()
    [[4.0, 3.0], [2.0, 1.0]]
    """

    def __init__(
        self,
        offset: Bounds = (0.25, 0.75),
        seed: int | None = None,
        bounding_box_format: str | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, bounding_box_format=bounding_box_format, **kwargs)
        self.offset, self.bounding_box_format = bounds("offset", offset, 0), bounding_box_format

    def _draw(self, dice: Dice) -> Transformation:
        others = random.randint((dice.count, 3), 0, max(dice.count, 1), seed=dice.seed)
        size = ops.array([dice.width, dice.height], "float32")
        centres = dice.uniform(*bounds("offset", self.offset, 0), 2)
        return {
            "permutation_order": ops.concatenate([positions(dice.count, 0, 2), others], 1),
            "mosaic_centers": ops.round(centres * size) / size,
        }

    def _shares(self, y: Tensor, drawn: Transformation) -> tuple[list[Tensor], list[Tensor]]:
        left, top = ops.unstack(drawn["mosaic_centers"], axis=-1)
        areas = [tall * wide for tall in (top, 1 - top) for wide in (left, 1 - left)]
        return list(ops.unstack(_partners(y, drawn), axis=1)), areas

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        x, restore = as_batch(x, self.data_format)
        count, height, width, channels = x.shape
        left, top = ops.unstack(as_tensor(drawn["mosaic_centers"])[:, None, None], axis=-1)
        # Counted from the point, a negative place lies in the image above or on the left.
        row = positions(height, 1, 3) - ops.round(top * height).astype("int32")
        column = positions(width, 2, 3) - ops.round(left * width).astype("int32")
        a, b, c, d = ops.unstack(as_tensor(drawn["permutation_order"])[:, None, None], axis=-1)
        which = ops.where(row < 0, ops.where(column < 0, a, b), ops.where(column < 0, c, d))
        place = (which.astype("int64") * height + row % height) * width + column % width
        return restore(ops.take(x.reshape(count * height * width, channels), place, 0))


class RandomErasing(Augmentation):
    """Covers a box in some images of a batch (Zhong and others, 2020). Labels and masks stay.

    Each image's chance is drawn from the range `factor`. The box's height and width are each the
    root of a share from the range `scale`. For both, `f` means `(0, f)`. `fill_value` is a number,
    one for each channel, or None for normal noise. It is clipped to `value_range`.

    >>> erase = layers.RandomErasing((1, 1), (0.25, 0.25), fill_value=0)
    >>> erase(np.ones((8, 8, 1))).mean()
    Tensor(0.75)
    """

    def __init__(
        self,
        factor: Bounds = 1.0,
        scale: Bounds = (0.02, 0.33),
        fill_value: float | Sequence[float] | None = None,
        value_range: Bounds = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor, self.scale = bounds("factor", factor, 0), bounds("scale", scale, 0)
        self.fill_value, self.value_range = fill_value, range_of(value_range)
        for each in [] if fill_value is None else nest.leaves(fill_value):
            number("fill_value", each, -math.inf)

    def _filling(self, dice: Dice) -> Tensor:
        if self.fill_value is None:
            shape = [dice.height, dice.width]
            shape.insert(3 + self._channel, dice.channels)
            return random.normal((dice.count, *shape), stddev=self.value_range[1], seed=dice.seed)
        colour = ops.cast(self.fill_value, "float32")
        if colour.size not in (1, dice.channels):
            raise ValueError(
                f"`fill_value` has {colour.size} numbers, but the images have {dice.channels} "
                "channels. Give one number, or one for each channel."
            )
        return colour.reshape(-1, *[1] * (-1 - self._channel))

    def _draw(self, dice: Dice) -> Transformation:
        rows, columns = (
            _span(dice, size, axis, ops.sqrt(dice.uniform(*bounds("scale", self.scale, 0))))
            for size, axis in zip((dice.height, dice.width), self._plane, strict=True)
        )
        return {
            "apply_erasing": dice.chosen(self.factor),
            "batch_masks": rows & columns,
            "fill_value": ops.clip(self._filling(dice), *self.value_range),
        }

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        covered = per_image(drawn["apply_erasing"]) & drawn["batch_masks"]
        return ops.where(covered, drawn["fill_value"], x)
