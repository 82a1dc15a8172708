"""Keras' galleries of images and segmentation masks. `deepkit.plots` has many more pictures."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.configs.arguments import Bounds, data_format_of, integer, number
from deepkit.core.tensor import TensorLike
from deepkit.files import put_file
from deepkit.layers.vision.base import range_of
from deepkit.names.missing import explain_missing_names
from deepkit.plots.grids import MOST_IMAGES, draw_image
from deepkit.plots.style import (
    COLOURS,
    ClassNames,
    class_name,
    finished,
    new_figure,
    plain,
    read_classes,
    same_length,
)

__all__ = ["draw_segmentation_masks", "plot_image_gallery", "plot_segmentation_mask_gallery"]

Colours = Mapping[int, Sequence[float]] | Sequence[Sequence[float]] | None

_STRIDES = np.array([1, 127, 31])  # of red, green and blue from class to class, as in Keras
_MOST_IN_LEGEND = 24


def _batch(images: TensorLike, data_format: str | None) -> np.ndarray:
    """Return the images with their channels last."""
    batch, is_first = np.asarray(images), data_format_of(data_format) == "channels_first"
    if batch.ndim != 4 or batch.shape[1 if is_first else -1] not in (1, 3, 4) or not batch.size:
        layout = "channels, height, width" if is_first else "height, width, channels"
        raise ValueError(
            f"`images` must be (batch, {layout}) with 1, 3 or 4 channels, but has shape "
            f"{batch.shape}. For a single image, use `image[None]`."
        )
    return np.moveaxis(batch, 1, -1) if is_first else batch


def _in_colour(images: np.ndarray) -> np.ndarray:
    return np.broadcast_to(images[..., :3], (*images.shape[:3], 3)).astype("float32")


def _classes(masks: TensorLike, images: np.ndarray, data_format: str | None) -> np.ndarray:
    """Return each pixel's class, without an axis of channels."""
    found, axis = np.asarray(masks), 1 if data_format_of(data_format) == "channels_first" else -1
    found = found.squeeze(axis) if found.ndim == 4 and found.shape[axis] == 1 else found
    if found.shape != images.shape[:3]:
        raise ValueError(
            f"The masks need one class for each of the {images.shape[:3]} pixels, but have shape "
            f"{np.shape(masks)}. Turn scores into classes with `argmax`."
        )
    return found


def _palette(classes: np.ndarray, color_mapping: Colours) -> np.ndarray:
    if color_mapping is None:
        return classes[:, None] * _STRIDES % 255
    colours = dict(
        color_mapping if isinstance(color_mapping, Mapping) else enumerate(color_mapping)
    )
    for each in classes.tolist():
        if np.shape(colours.get(each, ())) != (3,):
            raise ValueError(f"`color_mapping` needs (red, green, blue) for the class {each}.")
    return np.reshape([colours[each] for each in classes.tolist()], (-1, 3))


def draw_segmentation_masks(
    images: TensorLike,
    segmentation_masks: TensorLike,
    num_classes: int | None = None,
    color_mapping: Colours = None,
    alpha: float = 0.8,
    blend: bool = True,
    ignore_index: int = -1,
    data_format: str | None = None,
) -> np.ndarray:
    """Return `(1 - alpha) * image + alpha * colour` as uint8, `(batch, height, width, 3)`.

    The images go from 0 to 255. The masks hold each pixel's class, whose colour `color_mapping`
    gives. Pixels of the class `ignore_index` stay. Without `blend`, colours cover all, as floats.

    >>> image, mask = np.full((1, 1, 2, 3), 100), np.array([[[0, -1]]])
    >>> deepkit.visualization.draw_segmentation_masks(image, mask, 1, {0: (200, 0, 0)}, 0.5)[0, 0]
    array([[150,  50,  50],
           [100, 100, 100]], dtype=uint8)
    """
    drawn = _in_colour(_batch(images, data_format))
    masks, alpha = _classes(segmentation_masks, drawn, data_format), number("alpha", alpha, 0, 1)
    if masks.dtype.kind not in "iub":
        raise TypeError(f"The masks must hold integers, but got {masks.dtype}. Cast them to int32.")
    masks = masks.astype("int64")
    marked = masks != ignore_index
    classes, places = np.unique(masks[marked], return_inverse=True)
    end = math.inf if num_classes is None else integer("num_classes", num_classes)
    if (strays := classes[(classes < 0) | (classes >= end)]).size:
        raise ValueError(
            f"The masks hold the class {strays[0]}, but classes count from 0 and "
            f"`num_classes={num_classes}`. To leave its pixels alone, pass it as `ignore_index`."
        )
    colours = _palette(classes, color_mapping).astype("float32")[places]
    drawn[marked] = (1 - alpha) * drawn[marked] + alpha * colours if blend else colours
    return drawn.clip(0, 255).astype("uint8") if blend else drawn


def _captions(count: int, label_map: Any, **labels: TensorLike) -> list[str]:
    names = label_map if isinstance(label_map, Mapping) else dict(enumerate(label_map))
    found = {title: read_classes(y, title)[0].tolist() for title, y in labels.items()}
    titles = {"y_true": "Label", "predictions": "Pred"}
    return [
        "  ".join(f"{titles[kind]}: {names.get(y[n], 'Unknown')}" for kind, y in found.items())
        for n in range(count)
    ]


def plot_image_gallery(
    images: TensorLike,
    y_true: TensorLike = None,
    y_pred: TensorLike = None,
    label_map: Mapping[Any, Any] | Sequence[Any] | None = None,
    rows: int | None = None,
    cols: int | None = None,
    value_range: Bounds = (0, 255),
    scale: float = 2,
    path: str | os.PathLike[str] | None = None,
    show: bool | None = None,
    transparent: bool = True,
    dpi: float = 60,
    legend_handles: Sequence[Any] | None = None,
    data_format: str | None = None,
) -> Any:
    """Draw a batch in `rows` by `cols` cells of `scale` inches, and show it or save it to `path`.

    `label_map` names the classes in `y_true` and `y_pred`, which become captions. It returns the
    figure, whose `values` are the captions; or None if it was shown, so a notebook has it once.

    >>> gallery = deepkit.visualization.plot_image_gallery
    >>> gallery(np.zeros((2, 8, 8, 3)), [0, 1], label_map=["cat", "dog"], show=False).values
    ['Label: cat', 'Label: dog']
    """
    batch, ends = _batch(images, data_format), range_of(value_range)
    labels = {kind: y for kind, y in (("y_true", y_true), ("predictions", y_pred)) if y is not None}
    if labels and label_map is None:
        raise ValueError("`y_true` and `y_pred` need a `label_map`, such as {0: 'cat', 1: 'dog'}.")
    same_length(images=batch, y_true=y_true, y_pred=y_pred)
    if rows is None:
        across = math.sqrt(len(batch)) if cols is None else integer("cols", cols)
        rows = math.ceil(len(batch) / across)
    rows = integer("rows", rows)
    cols = math.ceil(len(batch) / rows) if cols is None else integer("cols", cols)
    batch = batch[: rows * cols]
    captions = _captions(len(batch), {} if label_map is None else label_map, **labels)
    output = scale, path, show, transparent, dpi, legend_handles
    return _gallery(batch, captions, ends, rows, cols, *output)


def _gallery(
    batch: np.ndarray,
    captions: list[str],
    ends: tuple[float, float],
    rows: int,
    cols: int,
    scale: float = 2,
    path: str | os.PathLike[str] | None = None,
    show: bool | None = None,
    transparent: bool = True,
    dpi: float = 60,
    legend_handles: Sequence[Any] | None = None,
) -> Any:
    if path is not None and show:
        raise ValueError("A gallery is saved to `path` or shown. Leave out `path` or `show=True`.")
    if rows * cols > 2 * MOST_IMAGES or len(batch) > MOST_IMAGES:
        raise ValueError(
            f"A picture holds up to {MOST_IMAGES:,} images, but this one has {rows:,} rows of "
            f"{cols:,}. Pass fewer images, or fewer `rows` and `cols`."
        )
    scale = number("scale", scale)
    figure = new_figure(None, cols * scale, rows * scale, in_pyplot=path is None)
    grid = figure.subplots(rows, cols, squeeze=False)
    for axes, image, caption in zip(grid.flat, batch, captions, strict=False):
        draw_image(axes, image[..., 0] if image.shape[-1] == 1 else image, ends, "gray")
        axes.set_title(plain(caption.replace("  Pred: ", "\nPred: ")), fontsize=10)
    for axes in grid.flat:
        axes.set_axis_off()
    if legend_handles is not None:
        figure.legend(handles=legend_handles, loc="outside lower center", ncols=max(cols, 2))
    if path is not None:
        file = Path(path) if Path(path).suffix else Path(path).with_suffix(".png")
        put_file(file, figure.encoded(file.suffix[1:], transparent=transparent, dpi=dpi))
    elif show is None or show:
        from matplotlib import pyplot

        pyplot.show()
        pyplot.close(figure)
        return None
    return finished(figure, captions)


def _distinct_colour(number: int) -> list[float]:
    from matplotlib import colormaps, colors

    first = ("black", *COLOURS[:-1])
    # Steps of the golden ratio keep classes with neighbouring numbers far apart.
    colour = first[number] if 0 <= number < len(first) else colormaps["turbo"](number * 0.618 % 1)
    return [255 * part for part in colors.to_rgb(colour)]


def _class_legend(classes: list[int], colours: Colours, label_map: ClassNames) -> list[Any]:
    from matplotlib.patches import Patch

    names = [f"class {n}" if label_map is None else class_name(n, label_map) for n in classes]
    shades = np.clip(_palette(np.array(classes), colours) / 255, 0, 1)
    return [
        Patch(color=shade, label=plain(name)) for name, shade in zip(names, shades, strict=True)
    ]


def plot_segmentation_mask_gallery(
    images: TensorLike,
    num_classes: int,
    value_range: Bounds = (0, 255),
    y_true: TensorLike = None,
    y_pred: TensorLike = None,
    color_mapping: Colours = None,
    blend: bool = True,
    alpha: float = 0.8,
    ignore_index: int = -1,
    data_format: str | None = None,
    **kwargs: Any,
) -> Any:
    """Draw a row for each image: itself, under its true mask, and under its predicted one.

    Without a `color_mapping`, class 0 is black and the others get colours that are easy to tell
    apart. A legend names up to 24 classes, by `label_map` if given. The other arguments are those
    of `draw_segmentation_masks` and `plot_image_gallery`.

    >>> images, masks = np.zeros((2, 8, 8, 3)), np.ones((2, 8, 8, 1))
    >>> gallery = deepkit.visualization.plot_segmentation_mask_gallery
    >>> len(gallery(images, 2, y_true=masks, y_pred=masks, show=False).axes)
    6
    """
    low, high = range_of(value_range)
    pictures = (_in_colour(_batch(images, data_format)) - low) * (255 / (high - low))
    given = {"true mask": y_true, "predicted mask": y_pred}
    masks = {name: _classes(y, pictures, data_format) for name, y in given.items() if y is not None}
    if any((each % 1).any() for each in masks.values()):
        raise ValueError("The masks hold fractions. Turn scores into classes, as `y > 0.5` does.")
    classes = sorted({int(n) for each in masks.values() for n in np.unique(each)} - {ignore_index})
    colours = {n: _distinct_colour(n) for n in classes} if color_mapping is None else color_mapping
    style = num_classes, colours, alpha, blend, ignore_index, "channels_last"
    drawn = [draw_segmentation_masks(pictures, y.astype("int64"), *style) for y in masks.values()]
    cells = np.stack([pictures, *drawn], 1).reshape(-1, *pictures.shape[1:])
    captions = ["image", *masks] + [""] * (len(cells) - 1 - len(masks))
    label_map = kwargs.pop("label_map", None)
    if 0 < len(classes) <= _MOST_IN_LEGEND:
        kwargs.setdefault("legend_handles", _class_legend(classes, colours, label_map))
    return _gallery(cells, captions, (0, 255), len(pictures), 1 + len(masks), **kwargs)


explain_missing_names(__name__)
