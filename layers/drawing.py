"""What the gallery's scripts share: real digits, and a row of pictures with captions."""

import io

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import deepkit
from deepkit.plots.style import MUTED, signed_scale

deepkit.utils.set_random_seed(0)
(_images, _), _ = deepkit.datasets.mnist.load_sample()
digits = (_images[:64, ..., None] / 255).astype("float32")
digit = digits[7:8]  # a batch with one 3 in it, of shape (1, 28, 28, 1)


def draw(name, *rows, shapes=True, limit=None):
    """Write `name`.png. Each row is a dict of batches by caption; a batch's first image is drawn.

    Zero is black, positive values are white and negative ones cyan. Full colour stands for `limit`,
    or else for each image's own largest value. In place of a batch, None leaves only the caption.
    """
    colours = signed_scale()
    columns = max(map(len, rows))
    lines = max(caption.count("\n") + 1 for row in rows for caption in row) + shapes
    size = (2.0 * columns, (1.9 + 0.3 * lines) * len(rows))
    figure, grid = plt.subplots(
        len(rows), columns, figsize=size, squeeze=False, layout="constrained"
    )
    figure.get_layout_engine().set(h_pad=0.1)
    for row, cells in zip(rows, grid, strict=True):
        for axes, (caption, batch) in zip(cells, row.items(), strict=False):
            if batch is None:
                axes.text(1, 0.5, caption, ha="right", va="center")
                continue
            image = np.asarray(batch)[0]
            most = limit or np.abs(image).max() or 1
            axes.imshow(image, cmap=colours, vmin=-most, vmax=most, interpolation="nearest")
            axes.set_title(caption, fontsize=10)
            axes.set(xticks=[], yticks=[])
            axes.set_xlabel(str(image.shape) if shapes else "", color=MUTED)
            for (down, across), value in np.ndenumerate(image) if image.shape == (3, 3) else ():
                ink = "black" if abs(value) > 0.6 * most else "white"
                axes.text(across, down, f"{value:.2g}", ha="center", va="center", color=ink)
            axes.spines[:].set_color("0.7")
    for axes in grid.flat:
        if not axes.images:
            axes.set_axis_off()
    file = io.BytesIO()
    figure.savefig(file, dpi=90, bbox_inches="tight")
    plt.close(figure)
    picture = Image.open(file).convert("RGB")
    is_colourful = any(image.get_array().shape[2:] == (3,) for a in grid.flat for image in a.images)
    # A palette makes the file small, but would put bands into a photo.
    (picture if is_colourful else picture.quantize(128)).save(f"{name}.png", optimize=True)
    print(f"Wrote {name}.png")
