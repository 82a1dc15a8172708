"""That pictures can be read: their sizes, their words, and what their colours mean."""

import itertools

import numpy as np
import pytest
from matplotlib.colors import to_hex, to_rgb

import deepkit
from deepkit import layers, plots
from deepkit.plots import rates, style
from deepkit.visualization import plot_image_gallery, plot_segmentation_mask_gallery

MEANINGS = ["TRAINING", "VALIDATION", "RIGHT", "WRONG", "GRADIENT", "WEIGHTS", "NEGATIVE"]


def pixels(axes, layer=0):
    image = axes.images[layer]
    return image.to_rgba(image.get_array())[..., :3]


def convnet(side):
    stack = [layers.Conv2D(1, 1, kernel_initializer="ones"), layers.GlobalAveragePooling2D()]
    model = deepkit.Sequential([deepkit.Input((side, side, 1)), *stack, layers.Dense(2)])
    model.compile(loss="mse")
    return model


def test_larger_numbers_are_brighter_in_every_picture_of_images():
    images, model = np.array([[0.0, 1.0], [0.0, 1.0]]).reshape(1, 2, 2, 1), convnet(2)
    figures = [
        plots.image_grid(images),
        plots.image_rows({"x": images}),
        plots.saliency(model, images),
        plots.grad_cam(model, images),
        plot_image_gallery(255 * images, show=False),
    ]
    for axes in [figure.axes[0] for figure in figures] + plots.feature_maps(model, images[0]).axes:
        assert pixels(axes)[0].tolist() == [[0, 0, 0], [1, 1, 1]]


def test_no_two_meanings_share_a_colour():
    colours = [getattr(style, name) for name in MEANINGS] + list(style.COLOURS)
    for a, b in itertools.combinations(colours, 2):
        assert np.linalg.norm(np.subtract(to_rgb(a), to_rgb(b))) > 0.2, (a, b)


def test_each_picture_keeps_to_the_meanings():
    def lines(figure):
        return [to_hex(line.get_color()) for line in figure.axes[0].lines]

    run, model, x = {"loss": [2, 1], "val_loss": [2, 3]}, convnet(2), np.ones((1, 2, 2, 1))
    assert lines(plots.curves(run)) == [style.TRAINING, style.VALIDATION]
    assert set(lines(plots.curves({"a": run, "b": run}))) == set(style.COLOURS[:2])
    assert lines(plots.gradient_sizes(model, x, np.ones((1, 2)))) == [style.GRADIENT]
    assert to_hex(plots.grad_cam(model, x).axes[1].images[1].cmap(0.5)) == style.GRADIENT
    words = plots.computation_graph(lambda x: x * x, 2).axes[0].texts
    assert {t.get_text()[:4] for t in words if t.get_color() == style.GRADIENT} == {"grad"}
    assert plots.image_grid(x, [0], [1]).axes[0].title.get_color() == style.WRONG
    matrix = plots.confusion_matrix([0, 0], [0, 1]).axes[0].images
    assert [to_hex(part.cmap(1.0)) for part in matrix] == [style.RIGHT, style.WRONG]
    points = plots.decision_boundary(lambda x: x[:, 0], [[-1, 0], [1, 1]], [0, 1]).axes[0]
    assert [to_hex(c.get_facecolor()[0]) for c in points.collections[-2:]] == [*style.COLOURS[:2]]
    model.layers[0].kernel.assign(-np.ones((1, 1, 1, 1)))
    for axes in (plots.filters(model).axes[0], plots.feature_maps(model, x[0]).axes[1]):
        assert to_hex(pixels(axes)[0, 0]) == style.NEGATIVE


@pytest.mark.parametrize("count", [1, 5])
def test_grad_cam_gives_each_image_two_inches_and_cuts_off_no_word(count):
    figure = plots.grad_cam(convnet(4), np.ones((count, 4, 4, 1)))
    figure.draw_without_rendering()
    shown = [axes for axes in figure.axes if axes.images]
    assert [len(axes.images) for axes in shown].count(2) == count == len(shown) / 2
    assert min(axes.bbox.height for axes in shown) >= 2 * figure.dpi
    assert min(axes.get_tightbbox().x0 for axes in shown) >= 0


def test_the_rate_finder_says_which_rates_work():
    model = deepkit.Sequential([layers.Dense(1, use_bias=False, kernel_initializer="ones")])
    model.compile("sgd", "mse", run_eagerly=True)
    figure = plots.learning_rate_finder(model, np.ones((1, 1)), np.zeros(1), high=1e3, steps=40)
    axes, suggestion = figure.axes[0], figure.values["suggestion"]
    assert axes.get_title() == f"Try a learning rate of {suggestion}"
    small, good, large = (text.get_position()[0] for text in axes.texts[:3])
    assert [text.get_text() for text in axes.texts[:3]] == ["too small", "it learns", "too large"]
    # A step multiplies the weight by 1 - 2 * rate, which shrinks it only for rates below 1.
    assert small < 0.01 < suggestion < 1 < large and small < good < large
    assert axes.get_ylim()[1] < 2 < figure.values["losses"].max()


@pytest.mark.parametrize("steps", [20, 120, 400])
def test_noise_is_not_taken_for_learning_nor_learning_for_noise(steps, rng):
    tried = np.geomspace(1e-5, 10, steps)
    fall = np.interp(np.log10(tried), [-3, -1, 0, 0.5], [2, 1, 1, 4])
    for _ in range(10):
        noise = rng.normal(0, 0.05, steps)
        assert rates._read(tried, 2 + noise, steps).suggestion is None
        reading = rates._read(tried, fall + noise, steps)
        assert 1e-4 < reading.begins < reading.suggestion < reading.ends < 2


def test_a_gallery_of_masks_names_its_columns_and_classes():
    masks, names = np.array([[[1, 2, -1]]]), ["sky", "$cat$", "dog"]
    figure = plot_segmentation_mask_gallery(
        np.zeros((1, 1, 3, 1)), 3, y_pred=masks, label_map=names, alpha=1, show=False
    )
    assert figure.values == ["image", "predicted mask"]
    assert [text.get_text() for text in figure.legends[0].texts] == [r"\$cat\$", "dog"]
    drawn = [to_hex(colour) for colour in pixels(figure.axes[1])[0, :2]]
    assert drawn == [to_hex(patch.get_facecolor()) for patch in figure.legends[0].get_patches()]
