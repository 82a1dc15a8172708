"""What a classifier decides: which classes it confuses, and where it draws the line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deepkit.core.aliases import Nest
from deepkit.core.tensor import TensorLike
from deepkit.plots.style import (
    RIGHT,
    WRONG,
    Canvas,
    ClassNames,
    category,
    class_name,
    colour_scale,
    finished,
    legend,
    new_figure,
    plain,
    probabilities,
    read_classes,
    same_length,
)

if TYPE_CHECKING:
    from deepkit.models.model import Model

MOST_CLASSES = 2000
_MOST_WITH_NUMBERS, _MOST_WITH_NAMES = 25, 40
_GRID = 200


def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    *,
    class_names: ClassNames = None,
    normalize: bool = False,
    title: str | None = None,
    into: Canvas = None,
) -> Any:
    """Draw how often each true class (a row) was taken for each class (a column).

    Right answers are green and mistakes red, each on a scale of its own, so that rare mistakes
    show. With `normalize`, each row sums to 1. `values` is the matrix.

    >>> deepkit.plots.confusion_matrix([0, 0, 1], [[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]]).values
    array([[1, 1],
           [0, 1]])
    """
    same_length(labels=labels, predictions=predictions)
    truths, guesses = read_classes(labels, "labels")[0], read_classes(predictions, "predictions")[0]
    if "U" in (truths.dtype.kind, guesses.dtype.kind):
        if class_names is None and truths.dtype.kind != guesses.dtype.kind:
            raise ValueError("To match text labels with numbered classes, give `class_names`.")
        truths, guesses = (
            np.array([class_name(each, class_names) for each in side]) for side in (truths, guesses)
        )
        known = (
            [] if class_names is None else [class_name(n, class_names) for n in _keys(class_names)]
        )
        classes = list(dict.fromkeys([*known, *np.union1d(truths, guesses)]))
    else:
        width = np.shape(predictions)[1] if np.ndim(predictions) == 2 else 0
        known_numbers = range(width) if class_names is None else _keys(class_names)
        classes = sorted({*known_numbers, *np.union1d(truths, guesses)})
    count = len(classes)
    if count > MOST_CLASSES:
        raise ValueError(f"A confusion matrix has up to {MOST_CLASSES:,} classes, not {count:,}.")
    names = [plain(class_name(each, class_names)) for each in classes]
    place = np.vectorize({each: n for n, each in enumerate(classes)}.get)
    matrix: Any = np.zeros((count, count), int)
    np.add.at(matrix, (place(truths), place(guesses)), 1)
    accuracy = matrix.trace() / matrix.sum()
    if normalize:
        matrix = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)

    longest = max(map(len, names))
    side = min(max(1.8 + 0.4 * count, 3.4), 11) + 0.06 * min(longest, 40)
    figure = new_figure(into, side, side + 0.2)
    axes = figure.subplots()
    is_right = np.eye(count, dtype=bool)
    strength = np.zeros(matrix.shape)
    for part, colour, darkest in ((is_right, RIGHT, 0.75), (~is_right, WRONG, 0.6)):
        strength[part] = darkest * matrix[part] / (matrix[part].max(initial=0) or 1)
        shown = np.ma.masked_where(~part | (matrix == 0), strength)
        axes.imshow(shown, colour_scale("white", colour), vmin=0, vmax=1, interpolation="nearest")
    for row, column in np.argwhere(matrix) if count <= _MOST_WITH_NUMBERS else ():
        value = matrix[row, column]
        text = str(value) if not normalize else f"{value:.0%}" if value >= 0.005 else "<1%"
        axes.text(column, row, text, ha="center", va="center", fontsize=9)
    every = -(-count // _MOST_WITH_NAMES)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if longest > 3 else {}
    axes.set_xticks(range(count)[::every], names[::every], **slant)
    axes.set_yticks(range(count)[::every], names[::every])
    axes.set(xlabel="predicted class", ylabel="true class", title=f"accuracy {accuracy:.1%}")
    return finished(figure, matrix, title)


def _keys(class_names: Any) -> Any:
    return class_names if isinstance(class_names, Mapping) else range(len(class_names))


def decision_boundary(
    model: Model,
    x: Nest,
    labels: TensorLike,
    *,
    class_names: ClassNames = None,
    title: str | None = None,
    into: Canvas = None,
) -> Any:
    """Draw points `(n, 2)` on the regions that a classifier gives to each class.

    The colour fades where the model is unsure. `model` may also be a function from points to
    scores. `values` has the grid's "points" and their "probabilities".

    >>> points = np.array([[-1.0, 0.0], [1.0, 0.0]])
    >>> figure = deepkit.plots.decision_boundary(lambda x: 5 * x[:, 0], points, [0, 1])
    >>> figure.values["probabilities"][0, 0].argmax()
    np.int64(0)
    """
    from matplotlib import colors

    points = np.asarray(x, "float32")
    if points.shape[1:] != (2,) or not np.isfinite(points).all():
        raise ValueError(
            f"A decision boundary needs finite points with two features, of shape (n, 2), but `x` "
            f"has shape {points.shape}."
        )
    same_length(x=points, labels=labels)
    truths = read_classes(labels, "labels")[0]
    if truths.dtype.kind == "U" or truths.min() < 0:
        raise ValueError("`labels` must number the classes from 0. Put names in `class_names`.")
    low, high = points.min(axis=0), points.max(axis=0)
    margin = np.where(high > low, 0.1 * (high - low), 1)
    across, up = np.linspace(low - margin, high + margin, _GRID, dtype="float32").T
    grid = np.stack(np.meshgrid(across, up), axis=-1)
    batches = np.split(grid.reshape(-1, 2), 10)
    scores = np.concatenate([np.asarray(model(batch)) for batch in batches])
    if not np.isfinite(scores).all():
        raise ValueError("The model's outputs hold NaN or infinity. Did the training diverge?")
    chances = probabilities(scores).reshape(_GRID, _GRID, -1)
    count = max(chances.shape[-1], truths.max() + 1)
    palette = colors.to_rgba_array([category(n)["color"] for n in range(count)])

    figure = new_figure(into, 6.2, 4.6)
    axes = figure.subplots()
    second, first = np.moveaxis(np.sort(chances, axis=-1)[..., -2:], -1, 0)
    winners = chances.argmax(axis=-1)
    tint = 1 - (0.05 + 0.3 * (first - second))[..., None] * (1 - palette[winners, :3])
    extent = (across[0], across[-1], up[0], up[-1])
    axes.imshow(tint, extent=extent, origin="lower", aspect="auto", interpolation="bilinear")
    for winner in np.unique(winners)[:-1]:
        lead = chances[..., winner] - np.delete(chances, winner, axis=-1).max(axis=-1)
        axes.contour(across, up, lead, [0], colors="0.25", linewidths=1)
    entries = []
    for label in np.unique(truths):
        style = category(label)
        axes.scatter(*points[truths == label].T, 28, ec="white", linewidths=0.5, **style)
        name = f"class {label}" if class_names is None else class_name(label, class_names)
        entries.append((name, style | {"ls": ""}))
    legend(axes, entries, beside=True)
    names = [plain(name) for name in getattr(x, "columns", ("first feature", "second feature"))]
    axes.set(xlabel=names[0], ylabel=names[1])
    return finished(figure, {"points": grid, "probabilities": chances}, title)
