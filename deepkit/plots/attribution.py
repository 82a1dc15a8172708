"""Which parts of an image a class's score depends on."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit import ops
from deepkit.autodiff.tape import GradientTape
from deepkit.core.aliases import Nest
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.layers.layer import Layer
from deepkit.plots.grids import as_images, caption, cells, draw_image, name_row, shades
from deepkit.plots.probe import all_layers, channels_last, find_layer, has_filters, watching
from deepkit.plots.style import (
    GRADIENT,
    Canvas,
    ClassNames,
    class_name,
    colour_scale,
    finished,
    read_classes,
    same_length,
)

if TYPE_CHECKING:
    from deepkit.models.model import Model

_COLUMNS, _SIDE = 4, 2.3  # of the grid, and of a cell in inches


def _scores(outputs: Nest, classes: Any) -> tuple[Tensor, np.ndarray]:
    """Return the sum of the chosen classes' scores before any softmax, and those classes."""
    if not isinstance(outputs, Tensor) or outputs.ndim != 2:
        raise ValueError(
            "The model must be a classifier with one output, (samples, classes). Of several, "
            "choose one: `deepkit.Model(model.input, model.outputs[0])`."
        )
    *_, scores = getattr(outputs, "_logits", (outputs,))  # a softmax's slope vanishes when sure
    if scores.shape[1] == 1:
        scores = ops.concatenate([-scores, scores], axis=1)
    count, width = scores.shape
    if classes is None:
        chosen = scores.numpy().argmax(axis=1)
    else:
        chosen = read_classes(classes if np.ndim(classes) else [classes] * count, "classes")[0]
        chosen = chosen[:count]
    if chosen.dtype.kind == "U" or not ((chosen >= 0) & (chosen < width)).all():
        raise ValueError(f"`classes` must be from 0 to {width - 1}, but got {chosen.tolist()}.")
    return ops.sum(scores * (chosen[:, None] == np.arange(width)).astype(scores.dtype)), chosen


def _batch(images: TensorLike, classes: Any, limit: int) -> tuple[np.ndarray, Tensor]:
    pictures = as_images(images, "images", limit)
    same_length(images=images, classes=classes if np.ndim(classes) else None)
    return pictures, ops.cast(np.asarray(images[:limit]), "float32")


def _pairs(
    pictures: np.ndarray, classes: np.ndarray, class_names: ClassNames, name: str, into: Any
) -> tuple[Any, list[Any]]:
    """Draw the images under their classes. Return the figure and an empty cell below each."""
    names = [class_name(each, class_names) for each in classes]
    bands = math.ceil(len(pictures) / max(_COLUMNS, math.isqrt(2 * len(pictures))))
    columns = math.ceil(len(pictures) / bands)
    side = _SIDE if columns > 2 else 3
    figure, grid = cells(into, 2 * bands, columns, margin=1.6, side=side)
    ends = shades(pictures)
    for axes, picture, each in zip(grid[::2].flat, pictures, names, strict=False):
        draw_image(axes, picture, ends, "gray")
        caption(axes, [f"class {each}" if class_names is None else each])
    for n, row in enumerate(grid):
        name_row(row[0], name if n % 2 else "image")
    for axes in grid[-2:, len(pictures) - (bands - 1) * columns :].flat:
        axes.set_axis_off()
    return figure, [*grid[1::2].flat][: len(pictures)]


def _draw_heat(places: list[Any], pictures: np.ndarray, maps: np.ndarray, smooth: bool) -> None:
    """Draw each map, on its own scale, over its image in dim grey, so that only heat has colour."""
    from matplotlib.colors import to_rgba

    low, high = shades(pictures)
    scale = colour_scale(to_rgba(GRADIENT, 0), to_rgba(GRADIENT, 0.7), to_rgba("#ffb8ff", 0.9))
    for axes, picture, each in zip(places, pictures, maps, strict=True):
        grey = picture[..., :3].mean(axis=-1) if picture.ndim == 3 else picture
        draw_image(axes, grey, (low, low + 2 * (high - low)), "gray")
        place = {"extent": axes.images[0].get_extent(), "vmin": 0, "vmax": each.max() or 1}
        axes.imshow(each, scale, interpolation="bilinear" if smooth else "antialiased", **place)
        if not each.any():
            axes.set_xlabel("all zero", fontsize=9)


def saliency(
    model: Model,
    images: TensorLike,
    classes: Any = None,
    *,
    class_names: ClassNames = None,
    limit: int = 8,
    title: str | None = None,
    into: Canvas = None,
) -> Any:
    """Draw `|d score / d pixel|`, the largest over the channels (Simonyan et al., 2014).

    The score is taken before a final softmax or sigmoid. `classes` is one class, or one for each
    image; by default the predicted one. `values` is `(n, height, width)`.

    >>> model = deepkit.Sequential([layers.Flatten(), layers.Dense(2, kernel_initializer="ones")])
    >>> deepkit.plots.saliency(model, np.zeros((1, 2, 2))).values
    array([[[1., 1.],
            [1., 1.]]], dtype=float32)
    """
    pictures, batch = _batch(images, classes, limit)
    with watching([]), GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(batch)
        score, chosen = _scores(model(batch, training=False), classes)
    slopes = tape.gradient(score, batch)
    if slopes is None:
        raise ValueError("The model's scores have no gradient by its input.")
    maps = np.abs(as_images(slopes.numpy(), "images", limit))
    maps = maps.max(axis=-1) if maps.ndim == 4 else maps
    figure, below = _pairs(pictures, chosen, class_names, "saliency", into)
    _draw_heat(below, pictures, maps, smooth=False)
    return finished(figure, maps, title)


def grad_cam(
    model: Model,
    images: TensorLike,
    classes: Any = None,
    *,
    layer: Layer | None = None,
    class_names: ClassNames = None,
    limit: int = 8,
    title: str | None = None,
    into: Canvas = None,
) -> Any:
    """Draw where a convolution found the evidence for a class (Selvaraju et al., 2017).

    The map is `relu(sum_k mean(d score / d A_k) * A_k)` over the channels `A_k` of `layer`, by
    default the last convolution. It is stretched over the image. `classes` and the score are as in
    `saliency`. `values` is `(n, height, width)` at the layer's size.

    >>> model = deepkit.Sequential([layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(2)])
    >>> deepkit.plots.grad_cam(model, np.ones((5, 8, 8, 1))).values.shape
    (5, 6, 6)
    """
    pictures, batch = _batch(images, classes, limit)
    if not getattr(model, "built", True):
        model(batch, training=False)
    wanted = (
        [*filter(has_filters, all_layers(model))] if layer is None else [find_layer(model, layer)]
    )
    with GradientTape(watch_accessed_variables=False) as tape, watching(wanted, tape.watch) as seen:
        score, chosen = _scores(model(batch, training=False), classes)
    source, features = next(reversed(seen.items()), (None, None))
    if source is None or features is None or features.ndim != 4:
        raise ValueError(
            "Grad-CAM needs a layer whose outputs are images, such as Conv2D. `saliency` works "
            "for any model."
        )
    slopes = tape.gradient(score, features)
    if slopes is None:
        raise ValueError(f"The model's scores don't depend on the layer {source.name!r}.")
    weights = channels_last(source, slopes.numpy()).mean(axis=(1, 2), keepdims=True)
    maps = np.maximum((weights * channels_last(source, features.numpy())).sum(axis=-1), 0)

    figure, below = _pairs(pictures, chosen, class_names, f"Grad-CAM at\n{source.name}", into)
    _draw_heat(below, pictures, maps, smooth=True)
    return finished(figure, maps, title)
