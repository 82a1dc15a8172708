"""What image layers share: one transformation for a batch's images, labels and masks.

Transformations have Keras' keys and shapes, so that a subclass written for Keras can read them.
Only `AugMix`, `RandomColorJitter` and `RandomElasticTransform` have their own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from deepkit import ops, random
from deepkit.configs.arguments import Bounds, data_format_of, number
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import as_dtype, widened
from deepkit.core.errors import Absent, refuse_unbuilt
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.layers.layer import Layer
from deepkit.ops.conversion import as_tensor
from deepkit.random.generator import Seed

Transformation = Any  # what was drawn for one batch, mostly a dict of tensors


def bounds(name: str, factor: Bounds, low: float = -1.0, high: float = 1.0) -> tuple[float, float]:
    """Return the range that a factor stands for: a pair as it is, and `f` as `(-f, f)`.

    No range begins below `low`, so with `low=0`, `f` stands for `(0, f)`.
    """
    if not isinstance(factor, (tuple, list)):
        size = abs(number(name, factor, low, high))
        return max(-size, low), size
    if len(factor) != 2:
        raise ValueError(f"`{name}` must be a number or a pair of them, but got {factor!r}.")
    lower, upper = sorted(number(name, each, low, high) for each in factor)
    return lower, upper


def range_of(value_range: Bounds) -> tuple[float, float]:
    """Return the values of black and of white."""
    if not isinstance(value_range, (tuple, list)) or len(value_range) != 2:
        raise ValueError(f"`value_range` must be a pair such as (0, 1), but got {value_range!r}.")
    low, high = sorted(number("value_range", each, -math.inf) for each in value_range)
    if low == high:
        raise ValueError(f"`value_range` goes from black to white, so it can't be {value_range!r}.")
    return low, high


def levels(x: Tensor, value_range: Sequence[float], count: int = 256) -> Tensor:
    """Return which of `count` levels each pixel has reached, as a float. Only white is the last."""
    low, high = value_range
    # A pixel that was divided by 255 must not fall to the level below by rounding.
    scaled = (x - low) * ((count - 1) / (high - low)) + 1e-4
    return ops.floor(ops.clip(scaled, 0, count - 1))


def per_image(numbers: TensorLike) -> Tensor:
    """Shape a number for each image so that it broadcasts over the pixels."""
    return ops.reshape(numbers, (-1, 1, 1, 1))


class Dice(NamedTuple):
    """Draws random numbers for each of `count` images."""

    count: int  # type: ignore[assignment]
    height: int
    width: int
    channels: int
    seed: Seed

    def uniform(self, low: float = 0.0, high: float = 1.0, *shape: int) -> Tensor:
        return random.uniform((self.count, *shape), low, high, seed=self.seed)

    def signs(self) -> Tensor:
        return ops.sign(self.uniform(-1, 1))

    def chosen(self, factor: Bounds) -> Tensor:
        """Choose each image with a chance from a range, which is to say with its mean."""
        return self.uniform() < sum(bounds("factor", factor, 0)) / 2


class ImageLayer(Layer, abstract=True):
    """Takes one image, a batch, or a dict with "images", "labels" and "segmentation_masks"."""

    __full_precision__ = True

    transform_bounding_boxes = Absent("There are no bounding boxes yet.")

    _counts_pixels = False  # whether masks must have their images' size in order to stay in step

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        boxes = kwargs.pop("bounding_box_format", None)
        refuse_unbuilt("bounding boxes", bounding_box_format=boxes)
        super().__init__(**kwargs)
        self.data_format = data_format_of(data_format)

    # What a layer defines. Images and masks are in its own `data_format`.

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        raise NotImplementedError

    def _masks(self, masks: Tensor, drawn: Transformation) -> Tensor:
        return masks

    # What a user's subclass may override

    def get_random_transformation(
        self, data: Nest, training: bool = True, seed: Seed = None
    ) -> Transformation:
        """Draw what will happen to a batch, so that its images, labels and masks agree."""
        return None

    def transform_images(
        self, images: TensorLike, transformation: Transformation = None, training: bool = True
    ) -> Tensor:
        """Apply a transformation to a batch of images."""
        x = self._pixels(images)
        return self._images(x, transformation).astype(x.dtype)

    def transform_labels(
        self, labels: Nest, transformation: Transformation = None, training: bool = True
    ) -> Nest:
        """Return the labels of the transformed images. Only layers that mix images change them."""
        return labels

    def transform_segmentation_masks(
        self,
        segmentation_masks: TensorLike,
        transformation: Transformation = None,
        training: bool = True,
    ) -> Tensor:
        """Move a batch of masks as the images' pixels move. They keep their dtype and classes."""
        return self._masks(as_tensor(segmentation_masks), transformation)

    def call(self, data: Nest, training: bool = True) -> Nest:
        if isinstance(data, list) and {getattr(x, "ndim", None) for x in data} == {3}:
            data = ops.stack(data)
        parts = dict(data) if isinstance(data, dict) else {"images": data}
        images = self._images_in(parts)
        drawn = self.get_random_transformation(data, training=training)

        def apply(transform: Callable[..., Nest], batch: Nest) -> Nest:
            if images.ndim == 4:
                return transform(batch, transformation=drawn, training=training)
            batch = nest.map_leaves(lambda x: x[None], batch)
            batch = transform(batch, transformation=drawn, training=training)
            return nest.map_leaves(lambda x: x[0], batch)

        parts["images"] = apply(self.transform_images, images)
        if "labels" in parts:
            parts["labels"] = apply(self.transform_labels, parts["labels"])
        if (given := parts.get("segmentation_masks")) is not None:
            masks = apply(self.transform_segmentation_masks, self._with_channels(given, images))
            is_flat = given.ndim < masks.ndim
            parts["segmentation_masks"] = ops.squeeze(masks, self._channel) if is_flat else masks
        return parts if isinstance(data, dict) else parts["images"]

    def _pixels(self, images: TensorLike) -> Tensor:
        return ops.cast(images, widened(as_dtype(self.compute_dtype)))

    # The layout, counted from the end so that a batch axis doesn't matter

    @property
    def _channel(self) -> int:
        return -3 if self.data_format == "channels_first" else -1

    @property
    def _plane(self) -> tuple[int, int]:
        return (-2, -1) if self.data_format == "channels_first" else (-3, -2)

    def _size(self, x: Tensor) -> tuple[int, int]:
        return x.shape[self._plane[0]], x.shape[self._plane[1]]

    def _images_in(self, data: Nest) -> Tensor:
        if isinstance(data, dict) and ("images" not in data or "bounding_boxes" in data):
            raise ValueError(
                "A dict of inputs needs 'images', and can't have 'bounding_boxes' yet, but this "
                f"one has {list(data)}."
            )
        images = data["images"] if isinstance(data, dict) else data
        if getattr(images, "ndim", None) not in (3, 4):
            is_first = self.data_format == "channels_first"
            layout = "channels, height, width" if is_first else "height, width, channels"
            raise ValueError(
                f"Expected (batch, {layout}) or one image, ({layout}). Grey images need a "
                "channel axis too. Labels and masks go beside the 'images' in a dict."
            )
        return images

    def _with_channels(self, given: Tensor, images: Tensor) -> Tensor:
        """Return masks in the rank of their images, once it is sure that they belong to those."""
        masks = ops.expand_dims(given, self._channel) if given.ndim == images.ndim - 1 else given
        is_paired = masks.ndim == images.ndim and masks.shape[:-3] == images.shape[:-3]
        if not is_paired or (self._counts_pixels and self._size(masks) != self._size(images)):
            raise ValueError(
                f"Each image needs a segmentation mask of its own size, but the images have shape "
                f"{images.shape} and the masks {given.shape}. `Resizing` brings both to one size."
            )
        return masks


class Augmentation(ImageLayer, abstract=True):
    """Acts in `fit` and when called by itself, and not in `evaluate` and `predict`."""

    def __init__(
        self, seed: int | None = None, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.seed, self.generator = seed, random.SeedGenerator(seed)

    def _draw(self, dice: Dice) -> Transformation:
        raise NotImplementedError

    def get_random_transformation(
        self, data: Nest, training: bool = True, seed: Seed = None
    ) -> Transformation:
        if not training:
            return None
        x = self._images_in(data)
        seed = self.generator if seed is None else seed
        # An integer would give each of a layer's draws the same numbers.
        seed = seed if isinstance(seed, random.SeedGenerator) else random.SeedGenerator(seed)
        count = x.shape[0] if x.ndim == 4 else 1
        return self._draw(Dice(count, *self._size(x), x.shape[self._channel], seed))

    def transform_images(
        self, images: TensorLike, transformation: Transformation = None, training: bool = True
    ) -> Tensor:
        if not training or transformation is None:
            return self._pixels(images)
        return super().transform_images(images, transformation)

    def transform_segmentation_masks(
        self,
        segmentation_masks: TensorLike,
        transformation: Transformation = None,
        training: bool = True,
    ) -> Tensor:
        if not training or transformation is None:
            return as_tensor(segmentation_masks)
        return super().transform_segmentation_masks(segmentation_masks, transformation)


class Moving(Augmentation, abstract=True):
    """Moves pixels. A mask's pixels go the same way, but are never interpolated."""

    _counts_pixels = True

    def _move(self, x: Tensor, drawn: Transformation, is_mask: bool) -> Tensor:
        raise NotImplementedError

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        return self._move(x, drawn, False)

    def _masks(self, masks: Tensor, drawn: Transformation) -> Tensor:
        return self._move(masks, drawn, True)
