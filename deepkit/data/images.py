"""Between image files, Pillow's images and arrays."""

from __future__ import annotations

import contextlib
import io
import os
import struct
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.configs.arguments import data_format_of, integers
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import DTypeLike, as_dtype
from deepkit.core.errors import one_of
from deepkit.core.tensor import TensorLike
from deepkit.files import FilePath

if TYPE_CHECKING:
    from PIL.Image import Image

MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
# Whatever a file's name says. Pillow's other readers are little tried, and one starts Ghostscript.
_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "PPM", "TIFF", "WEBP")
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error)
_NAME = "deepkit.file"  # in an image's `info`
_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "hamming", "box", "lanczos")


def load_img(
    path: FilePath,
    color_mode: str = "rgb",
    target_size: tuple[int, int] | None = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
) -> Image:
    """Return the Pillow image in a file, turned upright as its EXIF data say.

    `target_size` is `(height, width)`. With `keep_aspect_ratio`, the image's middle is cut out
    rather than the whole stretched. A 16-bit image keeps its range only as "grayscale".
    The file may be AVIF, BMP, GIF, JPEG, PNG, PPM (with PGM and PBM), TIFF or WebP.
    """
    from PIL import Image

    mode = MODES[one_of("color_mode", color_mode, MODES)]
    resample = Image.Resampling[one_of("interpolation", interpolation, _INTERPOLATIONS).upper()]
    image = decoded(path).copy()  # a plain image, which knows of no file
    if mode != "L" or not image.mode.startswith("I"):
        image = in_mode(image, mode)
    if target_size is None:
        return image
    # Courses often pass a model's whole input shape, with the channels.
    size = target_size[:2] if np.shape(target_size) == (3,) else target_size
    height, width = integers("target_size", size, 2)
    box = None
    if keep_aspect_ratio:
        rows, columns = middle((image.height, image.width), (height, width))
        box = (columns.start, rows.start, columns.stop, rows.stop)
    return image.resize((width, height), resample, box)


def pixels(path: str, mode: str) -> np.ndarray:
    """Return the bytes `(height, width, channels)` of an upright image, in one of `MODES`."""
    content = Path(path).read_bytes()
    if mode == "RGB" and (quick := plain_jpeg(content)) is not None:
        return quick
    return np.atleast_3d(np.asarray(in_mode(decoded(io.BytesIO(content), path), mode)))


def plain_jpeg(
    content: bytes, upright: bool = True, channels: int | None = 3, **options: bool
) -> np.ndarray | None:
    """Decode a plain JPEG to 1 or 3 channels, in two thirds of Pillow's time. Else return None."""
    from PIL import ExifTags, Image

    with contextlib.suppress(ImportError, Image.DecompressionBombError, *_DAMAGE):
        import simplejpeg

        header = Image.open(io.BytesIO(content), formats=["JPEG"])
        is_turned = upright and header.getexif().get(ExifTags.Base.Orientation, 1) != 1
        if header.mode in ("L", "RGB") and not is_turned:
            space = "GRAY" if (channels or len(header.mode)) == 1 else "RGB"
            return simplejpeg.decode_jpeg(content, space, **options)
    return None


def decoded(path: Any, name: str = "The file", upright: bool = True) -> Image:
    """Read an image to its end, so that any damage shows here, where the file can be named."""
    from PIL import Image, ImageOps

    name = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else name
    Image.init()
    try:
        with Image.open(path, formats=[each for each in _FORMATS if each in Image.OPEN]) as file:
            file.load()
            if upright:
                ImageOps.exif_transpose(file, in_place=True)
            image: Image.Image = file
    except Image.UnidentifiedImageError:
        raise ValueError(
            f"{name} can't be read as an image: it is damaged, or none of {', '.join(_FORMATS)}. "
            "Convert it, or move it away."
        ) from None
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        if getattr(error, "filename", None):
            raise  # it is missing, or not ours to read, and the error says which
        raise ValueError(
            f"{name} can't be read as an image ({error}). Replace it, or move it away."
        ) from None
    if image.mode == "I;16B":  # Pillow would resample it with its bytes swapped
        image = Image.fromarray(np.asarray(image).astype("uint16"))
    elif image.mode == "I" and file.format == "TIFF" and _lies_within(np.asarray(image), 255):
        image = image.convert("L")  # 8-bit greys, saved from an array of ints
    image.info[_NAME] = name
    return image


def in_mode(image: Image, mode: str) -> Image:
    """Convert an image to one of `MODES`, with 8 bits to a channel."""
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # Pillow would cut them off at 255, and round down
        greys, most = np.asarray(image), 255 if image.mode == "F" else 2**16 - 1
        if not _lies_within(greys, most):
            raise ValueError(
                f"{image.info.get(_NAME, 'The image')} has values outside 0 to {most}, so it is "
                "not known which is white. Scale it, and save it with 8 or 16 bits."
            )
        if image.mode != "F":
            greys = greys >> 8
        elif _lies_within(greys, 1):
            greys = np.rint(greys * 255)
        image = Image.fromarray(greys.astype("uint8"))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")
    elif image.mode == "LAB":
        image = image.convert("RGB")
    return image if image.mode == mode else image.convert(mode)


def _lies_within(values: np.ndarray, most: int) -> bool:
    return bool(((values >= 0) & (values <= most)).all())


def middle(size: tuple[int, ...], target: tuple[int, ...]) -> tuple[slice, slice]:
    """Return the rows and columns of an image's largest middle part that is shaped as `target`."""
    (height, width), (target_height, target_width) = size, target
    rows = max(1, min(height, width * target_height // target_width))
    columns = max(1, min(width, height * target_width // target_height))
    top, left = (height - rows) // 2, (width - columns) // 2
    return slice(top, top + rows), slice(left, left + columns)


def img_to_array(img: Any, data_format: str | None = None, dtype: DTypeLike = None) -> np.ndarray:
    """Return a Pillow image as an array `(height, width, channels)`, from 0 to 255.

    >>> image = deepkit.utils.array_to_img(np.eye(2)[..., None])
    >>> deepkit.utils.img_to_array(image)[..., 0].tolist()
    [[255.0, 0.0], [0.0, 255.0]]
    """
    if isinstance(img, (str, os.PathLike)):
        raise TypeError("`img_to_array` takes an image, not a path. Call `load_img` on it first.")
    array = np.array(img, as_dtype(dtype))
    if array.ndim not in (2, 3):
        raise ValueError(f"An image has two or three axes, but this has shape {array.shape}.")
    array = np.atleast_3d(array)
    return array.transpose(2, 0, 1) if data_format_of(data_format) == "channels_first" else array


def array_to_img(
    x: TensorLike, data_format: str | None = None, scale: bool = True, dtype: DTypeLike = None
) -> Image:
    """Return an array `(height, width, channels)` with 1, 3 or 4 channels as a Pillow image.

    `scale` stretches the values to the range from 0 to 255. Without it they are clipped to that
    range, but for one channel, which may hold more. `(height, width)` counts as one channel.
    """
    from PIL import Image

    array = np.asarray(x, as_dtype(dtype))
    if data_format_of(data_format) == "channels_first" and array.ndim == 3:
        array = array.transpose(1, 2, 0)
    array = array[..., 0] if array.ndim == 3 and array.shape[-1] == 1 else array
    if array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise ValueError(
            f"An image has shape (height, width, 1, 3 or 4), but got {np.shape(x)}. Take one out "
            "of a batch with `images[0]`, and reshape a flattened one."
        )
    if not np.isfinite(array).all():
        raise ValueError("The image holds NaN or infinity, which have no colour.")
    if scale:
        array = array - array.min()
        array = array / (array.max() or 1) * 255
    if array.ndim == 2 and array.max() > 255:
        return Image.fromarray(array.clip(0, 2**16 - 1).astype("uint16"))
    return Image.fromarray(array.clip(0, 255).astype("uint8"))


def save_img(
    path: FilePath,
    x: Nest,
    data_format: str | None = None,
    file_format: str | None = None,
    scale: bool = True,
    **kwargs: Any,
) -> None:
    """Write an array as `array_to_img` sees it, in the format that the path's ending names.

    Further arguments, such as `quality`, go to Pillow. JPEG drops an alpha channel.
    """
    from PIL import Image

    image = array_to_img(x, data_format, scale)
    formats = {ending[1:]: name for ending, name in Image.registered_extensions().items()}
    if file_format is None and isinstance(path, (str, os.PathLike)):
        file_format = Path(path).suffix[1:]
    if (name := formats.get(str(file_format).lower())) is None:
        raise ValueError(
            f"{file_format!r} is no image format. End the path in .png or .jpg, or pass "
            '`file_format="png"`.'
        )
    if name == "JPEG" and image.mode == "RGBA":
        image = image.convert("RGB")
    image.save(path, name, **kwargs)
