"""Images as the bytes of their files, for a `Dataset`'s `map`."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.core.errors import one_of
from deepkit.core.tensor import Readable, Tensor, TensorLike, host_array
from deepkit.data import images
from deepkit.data.reading import paths_in

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class _Content(bytes):
    """A file's bytes, which remember it so that an error can name it."""

    path: str


def read_file(path: Any) -> Tensor:
    """Return all bytes of a file as a string tensor without axes. The path may be a tensor too."""
    names = list(paths_in(path))
    if len(names) != 1:
        raise ValueError(f"`read_file` takes one path, but got {len(names)}. Read before `batch`.")
    with open(names[0], "rb") as file:
        content = _Content(file.read())
    content.path = names[0]
    return Tensor(content)


def decode_image(contents: Any, channels: int | None = None, upright: bool = True) -> Tensor:
    """Return the pixels in an image file's bytes, as uint8 `(height, width, channels)`.

    `channels` is 1 for grey, 3 for colour, one more for opacity, or None for what the file has.
    `upright` turns a photo as its EXIF data say. The formats are those of `load_img`.

    >>> png = deepkit.data.encode_image(np.full((2, 3, 1), 7, "uint8"))
    >>> deepkit.data.decode_image(png, channels=3).shape
    (2, 3, 3)
    """
    content = content_of(contents)
    quick = images.plain_jpeg(content, upright, channels) if channels in (None, 3) else None
    return Tensor(pixels(opened(contents, upright), channels) if quick is None else quick)


def encode_image(image: TensorLike, format: str = "png", **options: Any) -> Tensor:
    """Return the bytes of a "png", "jpeg", "webp" or "bmp" file of uint8 `(height, width, 1 to 4)`.

    Further arguments, such as `quality`, go to Pillow.

    >>> deepkit.data.encode_image(np.zeros((2, 2, 3), "uint8")).item()[:4]
    b'\\x89PNG'
    """
    from PIL import Image

    array = host_array(image)
    one_of("format", format, ("png", "jpeg", "webp", "bmp"))
    counts = {"png": (1, 2, 3, 4), "webp": (1, 3, 4)}.get(format, (1, 3))
    is_deep = array.dtype == "uint16" and format == "png" and array.shape[-1:] == (1,)
    if array.ndim != 3 or array.shape[-1] not in counts or not (array.dtype == "uint8" or is_deep):
        raise ValueError(
            f"A {format} image is uint8 `(height, width, channels)`, with channels among {counts}, "
            f"but got {array.dtype} {array.shape}. Scale it to 0 to 255, and cast it."
        )
    file = io.BytesIO()
    Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array).save(file, format, **options)
    return Tensor(file.getvalue())


def content_of(contents: Any) -> bytes:
    """Return the bytes in a string tensor without axes."""
    if isinstance(contents, (Readable, np.ndarray)) and contents.size == 1:
        contents = contents.item()
    if not isinstance(contents, (bytes, bytearray)):
        what = f"shape {contents.shape}" if hasattr(contents, "shape") else f"{contents!r:.80}"
        raise TypeError(
            f"Expected the bytes of one file, but got {what}. `read_file(path)` gives them. Decode "
            "before `batch`."
        )
    return contents if isinstance(contents, bytes) else bytes(contents)


def opened(contents: Any, upright: bool) -> Image:
    """Return the Pillow image in a file's bytes."""
    content = content_of(contents)
    name = getattr(content, "path", f"The content of {len(content):,} bytes")
    return images.decoded(io.BytesIO(content), name, upright)


def pixels(image: Image, channels: int | None) -> np.ndarray:
    """Return an image with so many channels of 8 bits."""
    if not one_of("channels", channels, (None, 0, *_MODES)):
        is_grey = image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")
        channels = (1 if is_grey else 3) + image.has_transparency_data
    return np.atleast_3d(np.asarray(images.in_mode(image, _MODES[channels or 0])))
