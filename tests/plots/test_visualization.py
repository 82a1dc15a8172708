"""Keras' galleries: what is in each cell, and where the picture goes."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.patches import Patch
from PIL import Image

from deepkit.visualization import (
    draw_segmentation_masks,
    plot_image_gallery,
    plot_segmentation_mask_gallery,
)
from tests.helpers import assert_close


@pytest.fixture(autouse=True)
def _closing():
    yield
    pyplot.close("all")


def cells(figure):
    return np.array([axes.images[0].get_array() for axes in figure.axes if axes.images])


@pytest.mark.parametrize("layout", [{}, {"rows": 2}, {"cols": 4}, {"rows": 3, "cols": 3}])
def test_a_gallery_shows_every_image_in_its_value_range(layout, rng):
    images = rng.uniform(-1, 1, (5, 3, 6, 4))
    options = {"value_range": (-1, 1), "data_format": "channels_first", "show": False}
    figure = plot_image_gallery(images, **options, **layout)
    assert_close(cells(figure), (np.moveaxis(images, 1, -1) + 1) / 2)


def test_captions_name_labels_and_predictions_as_plain_text():
    scores, names = [[0.1, 0.9, 0], [0, 0, 1]], {0: "$a$", 1: "b"}
    figure = plot_image_gallery(np.ones((2, 4, 4, 1)), [0, 1], scores, names, show=False)
    assert figure.values == ["Label: $a$  Pred: b", "Label: b  Pred: Unknown"]
    assert figure.axes[0].get_title() == "Label: \\$a\\$\nPred: b"


def test_a_gallery_is_saved_or_shown_and_then_closed(tmp_path, monkeypatch):
    images, shown = np.ones((2, 4, 4, 3)), []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(len(pyplot.gcf().axes)))
    legend = [Patch(label="cat")]
    figure = plot_image_gallery(images, rows=1, path=tmp_path / "a", dpi=30, legend_handles=legend)
    with Image.open(tmp_path / "a.png") as saved:
        assert (saved.size, saved.getpixel((0, 0))[3]) == ((120, 60), 0)
    assert figure.legends[0].get_texts()[0].get_text() == "cat"
    plot_image_gallery(images)
    assert (shown, pyplot.get_fignums()) == ([2], [])


def test_masks_get_their_colours_in_any_value_range():
    images, masks = np.full((2, 1, 2, 1), 0.2), np.array([[[0, 1]], [[1, -1]]])
    colours = {0: (255, 0, 0), 1: (0, 0, 255)}
    figure = plot_segmentation_mask_gallery(
        images, 2, (0, 1), masks, 0.0 * masks, colours, alpha=1, show=False
    )
    grey, red, blue = [0.2] * 3, [1, 0, 0], [0, 0, 1]
    expected = [[grey, grey], [red, blue], [red, red], [grey, grey], [blue, grey], [red, red]]
    assert_close(cells(figure)[:, 0], np.array(expected), 0.005)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda x, y: plot_image_gallery(x[0]), r"image\[None\]"),
        (lambda x, y: plot_image_gallery(x, [0, 1]), "label_map"),
        (lambda x, y: plot_image_gallery(x, [0], label_map={}), "one entry"),
        (lambda x, y: plot_image_gallery(x, path="a.png", show=True), "saved"),
        (lambda x, y: plot_image_gallery(x, rows=1000, cols=1000), "up to"),
        (lambda x, y: draw_segmentation_masks(x, y, 1), "ignore_index"),
        (lambda x, y: draw_segmentation_masks(x, y, None, {0: (1, 2, 3)}), "class 1"),
        (lambda x, y: draw_segmentation_masks(x, x), "argmax"),
        (lambda x, y: draw_segmentation_masks(x, y / 2), "integers"),
        (lambda x, y: plot_segmentation_mask_gallery(x, 2, y_pred=y / 2), "fractions"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises((ValueError, TypeError), match=words):
        mistake(np.ones((2, 4, 4, 3)), np.ones((2, 4, 4), int))
