"""Layers that move an image's pixels about at random, to make more of a small training set.

They act in `fit` and when called by themselves, and not in `evaluate` and `predict`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from deepkit import ops, random
from deepkit.configs.arguments import Bounds, integer, number
from deepkit.core.errors import one_of
from deepkit.core.levels import is_tracing
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.layers.vision.base import Dice, Moving, Transformation, bounds, per_image
from deepkit.layers.vision.images import fitted
from deepkit.ops.conversion import as_tensor
from deepkit.ops.image.layout import as_batch


def _among_all(rows: Tensor, x: Tensor) -> Tensor:
    """Number each image's `rows` among all rows of the batch."""
    return rows + x.shape[1] * ops.arange(len(x))[:, None]


class RandomFlip(Moving):
    """Mirrors each image with probability 1/2: left to right, top to bottom, or each by itself.

    `mode` is "horizontal", "vertical" or "horizontal_and_vertical".

    >>> flipped = layers.RandomFlip("horizontal")(np.tile([[[[1], [2]]]], (50, 1, 1, 1)))
    >>> np.unique(flipped[:, 0, :, 0], axis=0).tolist()
    [[1.0, 2.0], [2.0, 1.0]]
    """

    _counts_pixels = False

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.mode = one_of("mode", mode, ("horizontal", "vertical", "horizontal_and_vertical"))

    def _draw(self, dice: Dice) -> Transformation:
        ways = [way for way in ("vertical", "horizontal") if way in self.mode]
        return {"flips": ops.concatenate([per_image(dice.uniform() < 0.5) for _ in ways], -1)}

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        (x, restore), flips = as_batch(x, self.data_format), as_tensor(drawn["flips"])
        count, height, width, channels = x.shape
        rows = ops.arange(height)
        if "vertical" in self.mode:
            rows = ops.where(flips[..., 0].reshape(-1, 1), height - 1 - rows, rows)
        # Picking rows from the images and from their mirror images takes one pass, compiled.
        lines, rows = x.reshape(count * height, width, channels), _among_all(rows, x)
        x = ops.take(lines, rows, 0)
        if "horizontal" in self.mode:
            x = ops.where(per_image(flips[..., -1]), ops.take(ops.flip(lines, 1), rows, 0), x)
        return restore(x)


class RandomCrop(Moving):
    """Cuts `height` by `width` pixels out of a batch, at one random place for all its images.

    Outside training, and for smaller images, it resizes the largest central window that has those
    proportions.

    >>> layers.RandomCrop(24, 24)(deepkit.Input((28, 28, 1))).shape
    (None, 24, 24, 1)
    """

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, name=name, **kwargs)
        self.height, self.width = integer("height", height), integer("width", width)

    def _draw(self, dice: Dice) -> Transformation:
        rooms = dice.height - self.height, dice.width - self.width
        if min(rooms) < 0:
            return None
        return tuple(random.randint((), 0, room + 1, seed=dice.seed) for room in rooms)

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        size = self.height, self.width
        if drawn is None:
            return fitted(x, size, is_mask, self.data_format)
        (x, restore), (top, left) = as_batch(x, self.data_format), drawn
        count, height, width, channels = x.shape
        if not is_tracing():  # the place is known, and a plain slice copies nothing
            return restore(ops.slice(x, (0, int(top), int(left), 0), (count, *size, channels)))
        rows = _among_all(top + ops.arange(self.height), x)
        x = ops.take(x.reshape(count * height, width, channels), rows, 0)
        return restore(ops.take(x, left + ops.arange(self.width), 2))

    def transform_images(
        self, images: TensorLike, transformation: Transformation = None, training: bool = True
    ) -> Tensor:
        x = self._pixels(images)
        return self._images(x, transformation if training else None)

    def transform_segmentation_masks(
        self,
        segmentation_masks: TensorLike,
        transformation: Transformation = None,
        training: bool = True,
    ) -> Tensor:
        return self._masks(as_tensor(segmentation_masks), transformation if training else None)


class _Warp(Moving):
    """Reads each new pixel from a place in the old image that is an affine function of its own."""

    def __init__(
        self,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.fill_mode = one_of("fill_mode", fill_mode, ("reflect", "wrap", "constant", "nearest"))
        self.interpolation = one_of("interpolation", interpolation, ("nearest", "bilinear"))
        self.fill_value = number("fill_value", fill_value, -math.inf)

    def _matrix(self, drawn: Transformation, height: int, width: int) -> Tensor:
        """Return the eight numbers that `ops.image.affine_transform` takes, for each image."""
        raise NotImplementedError

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        return ops.image.affine_transform(
            x,
            self._matrix(drawn, *self._size(x)),
            "nearest" if is_mask else self.interpolation,
            self.fill_mode,
            self.fill_value,
            self.data_format,
        )


def _affine(across: Sequence[TensorLike], down: Sequence[TensorLike]) -> Tensor:
    """Join two rows `(a, b, c)`: the source's x, then its y, is `a * x + b * y + c`."""
    zero = ops.zeros_like(sum(across))
    return ops.stack([zero + each for each in (*across, *down, 0, 0)], -1).reshape(-1, 8)


def _about_centre(matrix: Sequence[Sequence[TensorLike]], height: int, width: int) -> Tensor:
    """Complete a 2x2 matrix with the shifts that leave the image's centre where it is."""
    x, y = (width - 1) / 2, (height - 1) / 2
    return _affine(*((a, b, at - a * x - b * y) for (a, b), at in zip(matrix, (x, y), strict=True)))


class RandomRotation(_Warp):
    """Turns each image about its centre, counterclockwise by a share of a full turn.

    `factor` is the range of that share, or `f` for `(-f, f)`. What lies outside the image is, by
    `fill_mode`, its mirror image ("reflect"), the image again ("wrap"), its "nearest" pixel or the
    "constant" `fill_value`. `interpolation` is "bilinear" or "nearest".

    >>> quarter = layers.RandomRotation((0.25, 0.25), interpolation="nearest")
    >>> quarter(np.array([[[1], [2]], [[3], [4]]]))[..., 0].tolist()
    [[2.0, 4.0], [1.0, 3.0]]
    """

    def __init__(
        self,
        factor: Bounds,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, **kwargs)
        self.factor = bounds("factor", factor)

    def _draw(self, dice: Dice) -> Transformation:
        turns = dice.uniform(*bounds("factor", self.factor))
        cos, sin = ops.cos(2 * math.pi * turns), ops.sin(2 * math.pi * turns)
        matrix = _about_centre([(cos, -sin), (sin, cos)], dice.height, dice.width)
        return {"angle": 360 * turns, "rotation_matrix": matrix}

    def _matrix(self, drawn: Transformation, height: int, width: int) -> Tensor:
        return drawn["rotation_matrix"]


class RandomZoom(_Warp):
    """Shows `1 + z` times each image's height and width: a positive `z` zooms out, a negative in.

    A factor is the range of `z`, or `f` for `(-f, f)`. Without `width_factor`, the proportions are
    kept. The other arguments are those of `RandomRotation`.

    >>> layers.RandomZoom((-0.5, -0.5))(np.array([[[0], [4], [8]]]))[..., 0]
    Tensor([[2., 4., 6.]])
    """

    def __init__(
        self,
        height_factor: Bounds,
        width_factor: Bounds | None = None,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, **kwargs)
        bounds("height_factor", height_factor), bounds("width_factor", width_factor or 0)
        self.height_factor, self.width_factor = height_factor, width_factor

    def _draw(self, dice: Dice) -> Transformation:
        across = down = 1 + dice.uniform(*bounds("height_factor", self.height_factor), 1)
        if self.width_factor is not None:
            across = 1 + dice.uniform(*bounds("width_factor", self.width_factor), 1)
        return {"height_zoom": down, "width_zoom": across}

    def _matrix(self, drawn: Transformation, height: int, width: int) -> Tensor:
        return _about_centre([(drawn["width_zoom"], 0), (0, drawn["height_zoom"])], height, width)


class RandomTranslation(_Warp):
    """Shifts each image down and to the right, by shares of its height and its width.

    A factor is the range of that share, or `f` for `(-f, f)`. The other arguments are those of
    `RandomRotation`.

    >>> shift = layers.RandomTranslation(0, (0.25, 0.25), fill_mode="constant")
    >>> shift(np.array([[[1], [2], [3], [4]]]))[..., 0]
    Tensor([[0., 1., 2., 3.]])
    """

    def __init__(
        self,
        height_factor: Bounds,
        width_factor: Bounds,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode, interpolation, seed, fill_value, **kwargs)
        bounds("height_factor", height_factor), bounds("width_factor", width_factor)
        self.height_factor, self.width_factor = height_factor, width_factor

    def _draw(self, dice: Dice) -> Transformation:
        down = dice.height * dice.uniform(*bounds("height_factor", self.height_factor))
        right = dice.width * dice.uniform(*bounds("width_factor", self.width_factor))
        return {"translations": ops.stack([right, down], -1)}

    def _matrix(self, drawn: Transformation, height: int, width: int) -> Tensor:
        right, down = ops.unstack(drawn["translations"], axis=-1)
        return _affine((1, 0, -right), (0, 1, -down))


class RandomShear(_Warp):
    """Slants each image: new pixel `(x, y)` is old pixel `(x + s * y, y + t * x)`.

    `x_factor` is the range of the size of `s`, or `f` for `(0, f)`; `y_factor` is that of `t`.
    Either sign is as likely. The other arguments are those of `RandomRotation`.

    >>> layers.RandomShear(x_factor=0.2)(deepkit.Input((28, 28, 1))).shape
    (None, 28, 28, 1)
    """

    def __init__(
        self,
        x_factor: Bounds = 0.0,
        y_factor: Bounds = 0.0,
        interpolation: str = "bilinear",
        fill_mode: str = "reflect",
        fill_value: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(fill_mode, interpolation, fill_value=fill_value, **kwargs)
        bounds("x_factor", x_factor, 0), bounds("y_factor", y_factor, 0)
        self.x_factor, self.y_factor = x_factor, y_factor

    def _draw(self, dice: Dice) -> Transformation:
        sizes = bounds("x_factor", self.x_factor, 0), bounds("y_factor", self.y_factor, 0)
        return {"shear_factor": ops.stack([dice.signs() * dice.uniform(*n) for n in sizes], -1)}

    def _matrix(self, drawn: Transformation, height: int, width: int) -> Tensor:
        s, t = ops.unstack(drawn["shear_factor"], axis=-1)
        return _affine((1, s, 0), (t, 1, 0))
