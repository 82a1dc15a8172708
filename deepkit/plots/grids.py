"""Images side by side."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.tensor import TensorLike
from deepkit.plots.style import (
    INK,
    WRONG,
    Canvas,
    ClassNames,
    class_name,
    finished,
    new_figure,
    plain,
    read_classes,
    same_length,
)

MOST_IMAGES = 1024
_LETTERS = 16  # in a line of a caption


def as_images(given: Any, argument: str, limit: int) -> np.ndarray:
    """Return the first images of a batch, as `(n, height, width)` or with 3 or 4 channels."""
    if integer("limit", limit) > MOST_IMAGES:
        raise ValueError(f"A picture holds up to {MOST_IMAGES:,} images, but `limit={limit}`.")
    images = np.asarray(given[:limit])
    if images.ndim == 2 and math.isqrt(images.shape[1]) ** 2 == images.shape[1]:
        side = math.isqrt(images.shape[1])
        images = images.reshape(len(images), side, side)
    if images.ndim == 4 and images.shape[-1] not in (1, 3, 4) and images.shape[1] in (1, 3, 4):
        images = np.moveaxis(images, 1, -1)
    images = images[..., 0] if images.shape[3:] == (1,) else images
    if not (images.ndim == 3 or images.shape[3:] in ((3,), (4,))) or not images.size:
        raise ValueError(
            f"`{argument}` must be a batch of images, (n, height, width) or with 1, 3 or 4 "
            f"channels, but has shape {np.shape(given)}. For a single image, use `image[None]`."
        )
    return images


def shades(images: np.ndarray) -> tuple[float, float]:
    """Return the values of the two ends of the scale, which a whole batch shares."""
    finite = images[np.isfinite(images)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 1)
    if images.dtype == np.uint8 and images.ndim == 4:
        return 0, 255
    return (0, 1) if low >= 0 and high <= 1 else (min(low, 0), max(high, 0))


def draw_image(axes: Any, image: np.ndarray, ends: tuple[float, float], cmap: Any) -> None:
    low, high = ends
    if image.ndim == 3:
        image, low, high = np.clip((image.astype("float32") - low) / (high - low), 0, 1), 0, 1
    # "antialiased" keeps enlarged pixels sharp, and averages those of a photo that must shrink.
    axes.imshow(image, cmap=cmap, vmin=low, vmax=high, interpolation="antialiased")
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_color("0.8")


def cells(
    into: Canvas, rows: int, columns: int, lines: int = 0, margin: float = 0, side: float = 1.15
) -> Any:
    """Return a figure and its grid of axes, with room for `lines` of text above each row.

    A cell is `side` inches wide, unless the figure would get too wide for a screen.
    """
    side = min(side, 14 / columns)
    width, height = max(side * columns + margin, 3.5), rows * (side + 0.18 * lines) + 0.35
    figure = new_figure(into, width, height)
    return figure, figure.subplots(rows, columns, squeeze=False)


def side_for(images: np.ndarray, across: int) -> float:
    """Return a cell's side in inches: larger if there are few, and enough for a photo's pixels."""
    return float(np.clip(max(6 / across, max(images.shape[1:3]) / 100), 1.15, 2.4))


def name_row(axes: Any, name: object) -> None:
    lines = [textwrap.fill(line, 18) for line in str(name).splitlines()]
    axes.set_ylabel(plain("\n".join(lines)), rotation=0, ha="right", va="center")


def caption(axes: Any, lines: Sequence[str], colour: str = INK) -> None:
    text = "\n".join(textwrap.fill(line, _LETTERS) for line in lines)
    axes.set_title(plain(text), fontsize=9, color=colour, pad=3)


def image_grid(
    images: TensorLike,
    labels: TensorLike = None,
    predictions: TensorLike = None,
    *,
    class_names: ClassNames = None,
    limit: int = 30,
    columns: int | None = None,
    cmap: str = "gray",
    title: str | None = None,
    into: Any = None,
) -> Any:
    """Draw the first `limit` images under their labels or predictions, with mistakes in red.

    `images` is `(n, height, width)`, with or without channels, or flattened squares. `labels` and
    `predictions` are classes, one-hot rows or what `predict` returns. Brighter pixels are larger
    numbers; `cmap="gray_r"` gives ink on paper. `values` has the captions.

    >>> scores = [[0.9, 0.1], [0.8, 0.2]]
    >>> deepkit.plots.image_grid(np.zeros((2, 8, 8)), [0, 1], scores).values
    ['0 (90%)', '0 (80%) not 1']
    """
    shown = as_images(images, "images", limit)
    same_length(images=images, labels=labels, predictions=predictions)
    truths = None if labels is None else read_classes(labels, "labels")[0]
    captions: list[list[str]] = [[] for _ in shown]
    if predictions is not None:
        guesses, chances = read_classes(predictions, "predictions")
        for n, lines in enumerate(captions):
            guess = class_name(guesses[n], class_names)
            lines.append(guess + ("" if chances is None else f" ({chances[n]:.0%})"))
            if truths is not None and (truth := class_name(truths[n], class_names)) != guess:
                lines.append(f"not {truth}")
    elif truths is not None:
        captions = [[class_name(truth, class_names)] for truth in truths[: len(shown)]]

    if columns is None:
        fitting = int(12 / side_for(shown, len(shown)))
        columns = min(len(shown), max(fitting, math.isqrt(len(shown))))
    rows = math.ceil(len(shown) / integer("columns", columns))
    height = max(sum(len(textwrap.wrap(line, _LETTERS)) for line in lines) for lines in captions)
    figure, grid = cells(into, rows, columns, height, side=side_for(shown, max(rows, columns)))
    ends = shades(shown)
    for axes, image, lines in zip(grid.flat, shown, captions, strict=False):
        draw_image(axes, image, ends, cmap)
        caption(axes, lines, WRONG if len(lines) > 1 else INK)
    for axes in grid.flat[len(shown) :]:
        axes.set_axis_off()
    return finished(figure, [" ".join(lines) for lines in captions], title)


def image_rows(
    rows: Mapping[str, Any],
    *,
    limit: int = 10,
    cmap: str = "gray",
    title: str | None = None,
    into: Any = None,
) -> Any:
    """Draw a named row for each batch of images, to compare them: before and after, say.

    Each row has its own scale. `values` has the images that are shown.

    >>> clean = np.zeros((20, 8, 8, 1))
    >>> deepkit.plots.image_rows({"clean": clean, "brighter": clean + 0.5}).values["clean"].shape
    (10, 8, 8)
    """
    if not isinstance(rows, Mapping) or not rows:
        raise TypeError("`rows` must be a dict of batches, such as {'noisy': x, 'clean': y}.")
    shown = {name: as_images(batch, f"rows[{name!r}]", limit) for name, batch in rows.items()}
    columns = max(map(len, shown.values()))
    side = max(side_for(images, max(columns, len(shown))) for images in shown.values())
    figure, grid = cells(into, len(shown), columns, margin=1.2, side=side)
    for row, (name, images) in zip(grid, shown.items(), strict=True):
        for axes, image in zip(row, images, strict=False):
            draw_image(axes, image, shades(images), cmap)
        for axes in row[len(images) :]:
            axes.set_axis_off()
        name_row(row[0], name)
    return finished(figure, shown, title)
