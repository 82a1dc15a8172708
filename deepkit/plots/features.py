"""Inside a convolutional network: its filters, and what they make of an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core import nest
from deepkit.core.tensor import TensorLike
from deepkit.layers.state import own_weights
from deepkit.plots.grids import as_images, cells, draw_image, name_row, shades
from deepkit.plots.probe import all_layers, channels_last, find_layer, has_filters, watching
from deepkit.plots.style import finished, signed_scale

_MOST_CHANNELS = 8


def _kernel_of(layer: Any, shape: Sequence[int] | None) -> tuple[Any, np.ndarray]:
    """Return the first layer with a kernel, and that as `(filters, height, width, channels)`."""
    found = [(each, w) for each in all_layers(layer) for w in own_weights(each) if w.ndim > 1]
    if not found:
        advice = "" if layer.built else " It makes its weights when it first sees an input."
        raise ValueError(f"{layer.name!r} has no kernel to draw.{advice}")
    layer, kernel = found[0][0], found[0][1].numpy()
    if kernel.ndim == 2:
        shape = shape or (math.isqrt(len(kernel)),) * 2
        if len(shape) not in (2, 3) or math.prod(shape) != len(kernel):
            raise ValueError(
                f"{layer.name!r} has {len(kernel)} inputs. To draw its weights as images, give "
                "the `shape` that these had before flattening, such as (32, 32, 3)."
            )
        return layer, kernel.T.reshape(kernel.shape[1], *shape[:2], -1)
    if kernel.ndim > 4 or shape is not None:
        raise ValueError(
            "`filters` draws 1-D and 2-D convolutions, and Dense layers, for which `shape` is "
            f"meant. {layer.name!r} has a kernel of shape {kernel.shape}."
        )
    kernel = kernel[None] if kernel.ndim == 3 else kernel
    if "Transpose" in type(layer).__name__:
        kernel = kernel.swapaxes(-1, -2)
    elif hasattr(layer, "depth_multiplier"):  # each of its filters sees one channel
        kernel = kernel.reshape(*kernel.shape[:2], 1, -1)
    return layer, np.moveaxis(kernel, -1, 0)


def filters(
    layer: Any,
    *,
    shape: Sequence[int] | None = None,
    limit: int = 16,
    title: str | None = None,
    into: Any = None,
) -> Any:
    """Draw the first `limit` filters of a convolution, or a Dense layer's weights as images.

    Of a model, its first such layer is drawn. Filters of three channels are in colour; otherwise
    each of the first 8 channels has a row. `shape` is that of a Dense layer's input before it was
    flattened, by default a square. `values` is `(filters, height, width, channels)`.

    >>> model = deepkit.Sequential([deepkit.Input((8, 8, 1)), layers.Conv2D(4, 3)])
    >>> deepkit.plots.filters(model).values.shape
    (4, 3, 3, 1)
    """
    layer, kernel = _kernel_of(layer, shape)
    total, channels = len(kernel), kernel.shape[-1]
    if channels in (1, 3):
        tiles = as_images(kernel, "layer", limit)
        columns = len(tiles) if len(tiles) <= 10 else max(8, math.isqrt(len(tiles)))
        kernel = kernel[:limit]
    else:
        kernel = kernel[: integer("limit", limit), ..., :_MOST_CHANNELS]
        tiles, columns = np.concatenate(np.moveaxis(kernel, -1, 0)), len(kernel)
    largest = float(np.abs(tiles[np.isfinite(tiles)]).max(initial=0)) or 1
    rows = math.ceil(len(tiles) / columns)
    figure, grid = cells(into, rows, columns, margin=1, side=1.15 if rows < 6 else 0.8)
    for axes, tile in zip(grid.flat, tiles, strict=False):
        draw_image(axes, tile, (-largest, largest), signed_scale())
    for axes in grid.flat[len(tiles) :]:
        axes.set_axis_off()
    if channels not in (1, 3):
        for channel, row in enumerate(grid):
            name_row(row[0], f"channel {channel}")
        for number, axes in enumerate(grid[-1]):
            axes.set_xlabel(f"filter {number}", fontsize=9)
    if channels != 3:
        figure.colorbar(
            grid[0, 0].images[0],
            ax=grid,
            label="weight",
            pad=0.02,
            aspect=14,
            shrink=min(1, 3 / len(grid)),
        )
    count = f"The {total}" if len(kernel) == total else f"{len(kernel)} of the {total}"
    subject = "The filter" if total == 1 else f"{count} filters"
    return finished(figure, kernel, title or f"{subject} of {layer.name}")


def feature_maps(
    model: Any,
    image: TensorLike,
    layers: Any = None,
    *,
    limit: int = 8,
    title: str | None = None,
    into: Any = None,
) -> Any:
    """Draw the first `limit` channels that each convolution and pooling makes of one image.

    `image` has no batch axis. `layers` chooses others, by name or as objects, also inside nested
    models. Each row has its own scale, on which 0 is black, positive numbers are white and negative
    ones cyan. `values` has `(height, width, channels)` by layer name.

    >>> model = deepkit.Sequential([deepkit.Input((8, 8, 1)), layers.Conv2D(4, 3, name="edges")])
    >>> deepkit.plots.feature_maps(model, np.ones((8, 8, 1))).values["edges"].shape
    (6, 6, 4)
    """
    if layers is None:
        chosen = [x for x in all_layers(model) if has_filters(x) or hasattr(x, "pool_size")]
    else:
        chosen = [find_layer(model, layer) for layer in nest.leaves(layers)]
    image = np.asarray(image)
    batch = image if image.ndim == 4 and len(image) == 1 else image[None]
    picture = as_images(batch, "image", limit)
    with watching(chosen) as outputs:
        model(batch, training=False)
    maps = {
        layer.name: channels_last(layer, output.numpy())[0]
        for layer, output in outputs.items()
        if output.ndim == 4
    }
    if not maps or (layers is not None and len(maps) < len(set(chosen))):
        shapes = {layer.name: output.shape for layer, output in outputs.items()}
        raise ValueError(
            "Feature maps come from layers whose outputs are images, such as Conv2D, but "
            + (f"the outputs' shapes are {shapes}." if shapes else "none was called.")
        )
    columns = min(limit, max(each.shape[-1] for each in maps.values()))
    figure, grid = cells(into, 1 + len(maps), columns, margin=1.5)
    draw_image(grid[0, 0], picture[0], shades(picture), "gray")
    name_row(grid[0, 0], "input")
    for row, (name, values) in zip(grid[1:], maps.items(), strict=True):
        shown = np.moveaxis(values, -1, 0)[:columns]
        largest = float(np.abs(shown[np.isfinite(shown)]).max(initial=0)) or 1
        for axes, each in zip(row, shown, strict=False):
            draw_image(axes, each, (-largest, largest), signed_scale())
        name_row(row[0], f"{name}\n{values.shape}\n{shown.min():.2g} to {shown.max():.2g}")
    for axes in grid.flat:
        if not axes.images:
            axes.set_axis_off()
    for channel, column in enumerate(grid.T):
        lowest = [axes for axes in column if axes.images][-1]
        lowest.set_xlabel(f"channel {channel}", fontsize=9)
    return finished(figure, maps, title)
