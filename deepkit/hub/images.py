"""Resizing, cropping and normalizing pictures as a model's publisher did."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit import ops
from deepkit.core.operand import Operand
from deepkit.data.images import decoded, in_mode
from deepkit.hub.settings import Settings

if TYPE_CHECKING:
    from PIL.Image import Image

_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
_MOST_PIXELS = 2**26  # of a resized picture
_IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_CLIP = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]
PROCESSORS = {"resnet": "ConvNext", "vit": "ViT", "dinov2": "Bit"}


@dataclass
class ImageSteps:
    """Resize to `[height, width]` or `[shorter side]`, crop the middle, and standardize."""

    resize: list[int] | None
    interpolation: str
    crop: list[int] | None
    mean: list[float]  # of each channel, for pixels from 0 to 255
    deviation: list[float]
    rounds_to_even: bool = False  # whether half of an odd margin is rounded so, rather than down

    def __call__(self, images: Any) -> Any:
        if isinstance(images, Operand):
            return self._on_tensor(images)
        is_batch = isinstance(images, (list, tuple)) or getattr(images, "ndim", 0) == 4
        found = [self._on_picture(self._picture(x)) for x in (images if is_batch else [images])]
        if len({each.shape for each in found}) != 1:
            raise ValueError("Give at least one picture; and if they aren't cropped, all one size.")
        return np.stack(found)

    def _size(self, height: int, width: int) -> tuple[int, int]:
        if self.resize is None:
            return height, width
        short = min(height, width)
        new = (
            self.resize
            if self.resize[1:]
            else [self.resize[0] * n // short for n in (height, width)]
        )
        if new[0] * new[1] > _MOST_PIXELS:
            raise ValueError(
                f"A picture of {height} by {width} pixels would be resized to {new[0]} by "
                f"{new[1]}, which is past the limit of {_MOST_PIXELS:,} pixels."
            )
        return new[0], new[1]

    def _finished(self, x: Any) -> Any:
        """Crop and standardize `(..., height, width, channels)`, be it an array or a tensor."""
        if self.crop:
            margins = [have - want for have, want in zip(x.shape[-3:-1], self.crop, strict=True)]
            if min(margins) < 0:
                raise ValueError(f"The picture has {x.shape[-3:-1]} pixels, but needs {self.crop}.")
            top, left = (round(n / 2) if self.rounds_to_even else n // 2 for n in margins)
            x = x[..., top : top + self.crop[0], left : left + self.crop[1], :]
        return (x - np.array(self.mean, "float32")) / np.array(self.deviation, "float32")

    def _on_tensor(self, x: Any) -> Any:
        if x.ndim not in (3, 4) or None in x.shape[-3:] or x.shape[-1] != len(self.mean):
            raise ValueError(
                f"Expected images of a known size, (batch, height, width, {len(self.mean)}), but "
                f"got the shape {x.shape}."
            )
        x = ops.cast(x, "float32")
        if (size := self._size(*x.shape[-3:-1])) != x.shape[-3:-1]:
            method = self.interpolation.replace("lanczos", "lanczos3")
            x = ops.image.resize(x, size, method, antialias=True, data_format="channels_last")
            x = ops.clip(x, 0, 255)
        return self._finished(x)

    def _on_picture(self, image: Image) -> np.ndarray:
        from PIL.Image import Resampling

        height, width = self._size(image.height, image.width)
        image = image.resize((width, height), Resampling[self.interpolation.upper()])
        return self._finished(np.atleast_3d(np.asarray(image, "float32")))

    def _picture(self, given: Any) -> Image:
        from PIL import Image

        if isinstance(given, (str, os.PathLike)):
            given = decoded(given)
        elif not isinstance(given, Image.Image):
            given = Image.fromarray(_as_bytes(np.asarray(given)))
        return in_mode(given, "L" if len(self.mean) == 1 else "RGB")


def _as_bytes(x: np.ndarray) -> np.ndarray:
    if x.ndim not in (2, 3) or x.shape[2:] not in ((), (1,), (3,), (4,)) or not x.size:
        raise ValueError(
            "A picture is a path, a Pillow image or an array (height, width, channels), but got "
            f"the shape {x.shape}. A batch of grey ones needs its channel axis: `x[..., None]`."
        )
    low, high = x.min(), x.max()
    if not 0 <= low <= high <= 255 or (x.dtype.kind == "f" and 0 < high <= 1):
        raise ValueError(
            f"Pixels must run from 0 to 255, but these run from {low:g} to {high:g}. Have they "
            "been scaled or preprocessed already?"
        )
    return np.rint(x[..., 0] if x.shape[2:] == (1,) else x).astype("uint8")


def _steps(
    origin: str, resize: Any, method: str, crop: Any, moments: Any, scale: float, **more: Any
) -> ImageSteps:
    if max([*(resize or ()), *(crop or ()), 0]) ** 2 > _MOST_PIXELS:
        raise ValueError(f"{origin} asks for pictures of more than {_MOST_PIXELS:,} pixels.")
    mean, deviation = ([each / scale for each in values] for values in moments)
    return ImageSteps(resize, method, crop, mean, deviation, **more)


def from_timm(published: Settings) -> ImageSteps:
    shape = published.sizes("input_size", [3, 224, 224])
    if len(shape) != 3 or shape[0] != 3 or shape[1] != shape[2]:
        raise ValueError(f"In {published.origin}, `input_size` must be like [3, 224, 224].")
    side = int(shape[1] / published.number("crop_pct", 0.875, 0.01))
    is_squashed = published.choice("crop_mode", "center", ["center", "squash"]) == "squash"
    moments = [
        published.numbers("mean", _IMAGENET[0], 3, -1e6),
        published.numbers("std", _IMAGENET[1], 3, 1e-6),
    ]
    method = published.choice("interpolation", "bicubic", _FILTERS.values())
    resize = [side, side] if is_squashed else [side]
    return _steps(
        published.origin, resize, method, shape[1:], moments, 1 / 255, rounds_to_even=True
    )


def from_transformers(file: Settings, family: str, channels: int) -> ImageSteps:
    """Read a preprocessor_config.json. What it leaves out depends on the class that wrote it."""
    key = "image_processor_type" if file.get("image_processor_type") else "feature_extractor_type"
    ends = ("ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor")
    known = {stem + end: stem for stem in PROCESSORS.values() for end in ends}
    kind = known[file.choice(key, PROCESSORS[family] + ends[0], known)]
    file.insist({"do_pad": False})
    if channels not in (1, 3):
        raise ValueError(f"{file.origin} is for grey or RGB pictures, not {channels} channels.")

    resize, crop = None, None
    if file.flag("do_center_crop", kind == "Bit"):
        crop = (_sides(file, "crop_size", 224) * 2)[:2]
    if file.flag("do_resize", True):
        resize = _sides(file, "size", 384 if kind == "ConvNext" else 224)
        is_bare = not isinstance(file.get("size"), dict)
        if kind == "ConvNext" and not resize[1:] and resize[0] < 384:
            crop = crop or resize * 2
            resize = [int(resize[0] / file.number("crop_pct", 0.875, 0.01))]
        elif kind == "ConvNext" or (kind == "ViT" and is_bare):
            resize = (resize * 2)[:2]

    moments: Any = [0.0] * channels, [1.0] * channels
    if file.flag("do_normalize", True):
        usual = _CLIP if kind == "Bit" else ([0.5] * channels,) * 2
        mean = file.numbers("image_mean", usual[0], channels, -1e6)
        moments = mean, file.numbers("image_std", usual[1], channels, 1e-6)
    scale = file.number("rescale_factor", 1 / 255, 1e-9) if file.flag("do_rescale", True) else 1
    method = _FILTERS[file.choice("resample", 2 if kind == "ViT" else 3, _FILTERS)]
    return _steps(file.origin, resize, method, crop, moments, scale)


def _sides(file: Settings, key: str, default: int) -> list[int]:
    if not isinstance(file.get(key), (dict, list)):
        return [file.size(key, default)]
    if isinstance(file.get(key), list) and len(file.get(key)) == 2:
        return file.sizes(key, [])
    sides = file.part(key)
    sides.insist(dict.fromkeys(["longest_edge", "max_height", "max_width"]))
    names = ["shortest_edge"] if sides.get("shortest_edge") else ["height", "width"]
    return [sides.size(name) for name in names]
