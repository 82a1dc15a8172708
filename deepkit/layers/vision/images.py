"""Layers that bring images to one size."""

from __future__ import annotations

from typing import Any

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.layers.vision.base import ImageLayer, Transformation
from deepkit.ops.arrays.slicing import slice_axis
from deepkit.ops.neural.resampling import INTERPOLATIONS


def fitted(x: Tensor, size: tuple[int, int], is_mask: bool, data_format: str) -> Tensor:
    """Return the largest central window with the proportions of `size`, resized to that."""
    interpolation = "nearest" if is_mask else "bilinear"
    return ops.image.resize(
        x, size, interpolation, crop_to_aspect_ratio=True, data_format=data_format
    )


class Resizing(ImageLayer):
    """Resizes images to `height` and `width`, in their own dtype.

    `interpolation` is "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5". The proportions
    change, unless `crop_to_aspect_ratio` cuts off what doesn't fit or `pad_to_aspect_ratio` adds a
    border of `fill_value`. `antialias` averages the pixels that shrinking would skip.

    >>> layers.Resizing(32, 48)(deepkit.Input((None, None, 3))).shape
    (None, 32, 48, 3)
    """

    def __init__(
        self,
        height: int,
        width: int,
        interpolation: str = "bilinear",
        crop_to_aspect_ratio: bool = False,
        pad_to_aspect_ratio: bool = False,
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        antialias: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        if crop_to_aspect_ratio and pad_to_aspect_ratio:
            raise ValueError("Choose `crop_to_aspect_ratio` or `pad_to_aspect_ratio`, not both.")
        self.height, self.width = integer("height", height), integer("width", width)
        self.interpolation = one_of("interpolation", interpolation, INTERPOLATIONS)
        self.crop_to_aspect_ratio, self.antialias = crop_to_aspect_ratio, bool(antialias)
        self.pad_to_aspect_ratio, self.fill_value = pad_to_aspect_ratio, fill_value
        self.fill_mode = one_of("fill_mode", fill_mode, ("constant",))

    def _resized(self, x: TensorLike, interpolation: str) -> Tensor:
        return ops.image.resize(
            x,
            (self.height, self.width),
            interpolation,
            antialias=self.antialias,
            crop_to_aspect_ratio=self.crop_to_aspect_ratio,
            pad_to_aspect_ratio=self.pad_to_aspect_ratio,
            fill_value=self.fill_value,
            data_format=self.data_format,
        )

    def transform_images(
        self, images: TensorLike, transformation: Transformation = None, training: bool = True
    ) -> Tensor:
        return self._resized(images, self.interpolation)

    def _masks(self, masks: Tensor, drawn: Transformation) -> Tensor:
        return self._resized(masks, "nearest")


class CenterCrop(ImageLayer):
    """Cuts `height` by `width` pixels out of the middle. Smaller images are enlarged to fit.

    >>> layers.CenterCrop(1, 2)(np.arange(12).reshape(3, 4, 1))[..., 0]
    Tensor([[5., 6.]])
    """

    _counts_pixels = True

    def __init__(
        self, height: int, width: int, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.height, self.width = integer("height", height), integer("width", width)

    def _cropped(self, x: Tensor, is_mask: bool) -> Tensor:
        height, width = self._size(x)
        if height < self.height or width < self.width:
            return fitted(x, (self.height, self.width), is_mask, self.data_format)
        for axis, size in zip(self._plane, (self.height, self.width), strict=True):
            start = (x.shape[axis] - size) // 2
            x = slice_axis(x, x.ndim + axis, start, start + size)
        return x

    def _images(self, x: Tensor, drawn: Transformation) -> Tensor:
        return self._cropped(x, False)

    def _masks(self, masks: Tensor, drawn: Transformation) -> Tensor:
        return self._cropped(masks, True)
