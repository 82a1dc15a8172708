"""`tf.io.decode_image` and its kin. As in TensorFlow, a photo isn't turned as its EXIF data say."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from deepkit.compat.tf.colours import convert_image_dtype
from deepkit.compat.tf.spelling import Names, functions
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor, TensorLike, host_array, wrap
from deepkit.data import codecs, images

_GREY = np.array([9797, 19234, 3737])  # of 2**15: libpng's shares of red, green and blue


def _pixels(contents: Any, channels: int | None, fast: bool = True, fancy: bool = True) -> Any:
    content = codecs.content_of(contents)
    if one_of("channels", channels, (None, 0, 1, 3, 4)) != 4:
        quick = images.plain_jpeg(content, False, channels, fastdct=fast, fastupsample=not fancy)
        if quick is not None:
            return quick
    image = codecs.opened(content, False)
    if channels == 1 and image.mode in ("P", "RGB", "RGBA") and image.format == "PNG":
        return ((codecs.pixels(image, 3) @ _GREY) >> 15).astype("uint8")[..., None]
    return codecs.pixels(image, channels or (3 if image.format == "GIF" else None))


def decode_gif(contents: TensorLike) -> Tensor:
    from PIL import Image, ImageSequence

    content = codecs.content_of(contents)
    codecs.opened(content, False)  # which explains a file that is no image
    with Image.open(io.BytesIO(content)) as file:
        return wrap(np.stack([codecs.pixels(frame, 3) for frame in ImageSequence.Iterator(file)]))


def decode_png(contents: TensorLike, channels: int = 0, dtype: DTypeLike = "uint8") -> Tensor:
    one_of("dtype", as_dtype(dtype).name, ("uint8", "uint16"))
    return decode_image(contents, channels, dtype, False)


def decode_jpeg(
    contents: TensorLike, channels: int = 0, *, fancy_upscaling: bool = True, dct_method: str = ""
) -> Tensor:
    one_of("dct_method", dct_method, ("", "INTEGER_FAST", "INTEGER_ACCURATE"))
    return wrap(_pixels(contents, channels, dct_method != "INTEGER_ACCURATE", fancy_upscaling))


def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: DTypeLike = "uint8",
    expand_animations: bool = True,
) -> Tensor:
    """A GIF has an axis for its frames, unless told not to. Floats lie from 0 to 1."""
    content = codecs.content_of(contents)
    if expand_animations and content.startswith(b"GIF8"):
        one_of("channels", channels, (None, 0, 3))
        return convert_image_dtype(decode_gif(content), dtype)
    is_png = content.startswith(b"\x89PNG")
    if as_dtype(dtype) == "uint8" or not is_png:
        return convert_image_dtype(wrap(_pixels(content, channels)), dtype)
    if content[24:25] != b"\x10":  # the bits of a channel
        deep = _pixels(content, channels).astype("uint16") * np.uint16(257)
    elif (image := codecs.opened(content, False)).mode.startswith("I") and channels != 4:
        deep = np.asarray(image, "uint16")[..., None].repeat(channels or 1, -1)
    else:
        raise ValueError("deepkit reads all 16 bits of grey PNGs only. Ask for uint8.")
    return convert_image_dtype(wrap(deep), dtype)


def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
) -> Tensor:
    channels = {"": None, "grayscale": 1, "rgb": 3}[
        one_of("format", format, ("", "grayscale", "rgb"))
    ]
    if channels and (shape := np.shape(image))[-1:] != (channels,):
        raise ValueError(f"The format {format!r} has {channels} channels, but got shape {shape}.")
    options = {"quality": int(quality), "progressive": progressive, "optimize": optimize_size}
    subsampling = "4:2:0" if chroma_downsampling else "4:4:4"
    return codecs.encode_image(image, "jpeg", subsampling=subsampling, dpi=(300, 300), **options)


def encode_png(image: TensorLike, compression: int = -1) -> Tensor:
    if (array := host_array(image)).ndim > 3:
        return Tensor([encode_png(each, compression).tolist() for each in array])
    return codecs.encode_image(array, "png", compress_level=compression)


_CODECS = functions(
    decode_bmp=lambda contents, channels=0: wrap(_pixels(contents, channels)),
    decode_gif=decode_gif,
    decode_image=lambda contents, channels=None, dtype="uint8", *, expand_animations=True: (
        decode_image(contents, channels, dtype, expand_animations)
    ),
    decode_jpeg=decode_jpeg,
    decode_png=decode_png,
    encode_jpeg=encode_jpeg,
    encode_png=encode_png,
    is_jpeg=lambda contents: Tensor(codecs.content_of(contents).startswith(b"\xff\xd8\xff")),
)

NAMES: Names = {"tf.image": _CODECS, "tf.io": _CODECS}
