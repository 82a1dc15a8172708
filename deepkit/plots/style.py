"""What all pictures share: their figure, their colours, and how they read labels and scores.

A colour has one meaning, in every picture:

    TRAINING    blue      measured on the training data
    VALIDATION  orange    measured on the validation data
    RIGHT       green     a right answer, or a setting that works
    WRONG       red       a mistake, or a setting that fails
    GRADIENT    purple    a gradient, or a map that is made from one
    WEIGHTS     yellow    a box that holds weights which training changes
    NEGATIVE    cyan      a negative number in an image, where black is 0 and brighter is larger
    COLOURS     others    the user's own classes, runs or models, which a legend names

Whatever has none of these meanings is INK, MUTED or PANEL, which are greys.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from deepkit.core.tensor import TensorLike

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

# The first three are Okabe and Ito's, which differ for colour-blind viewers too. Their red would
# pass for orange. Right and wrong are never told by colour alone, but by words or places as well.
BLUE, ORANGE, GREEN, RED = "#0072b2", "#e69f00", "#009e73", "#d1282e"
TRAINING, VALIDATION, RIGHT, WRONG = BLUE, ORANGE, GREEN, RED
GRADIENT, WEIGHTS, NEGATIVE = "#a626c4", "#fbf3b9", "#00c8dc"
INK, MUTED, PANEL = "#333333", "#6b6b6b", "#f1f1f1"
COLOURS = (
    *("#332288", "#f0709f", "#a3a319", "#7a4a1d", "#8fa3b0"),
    *("#882255", "#0b4f4a", "#d4b08c", "#b3a6f2", "#000000"),
)
MARKERS = "os^DvPX"  # their number shares no factor with that of COLOURS, so 70 pairs differ

Canvas: TypeAlias = "FigureBase | None"  # a figure or a part of one to draw into, or a new one
ClassNames = Sequence[Any] | Mapping[int, Any] | None


def new_figure(into: Any, width: float, height: float, in_pyplot: bool = True) -> Any:
    """Return `into` or else a figure of this size in inches, which `pyplot.show()` knows of."""
    from deepkit.plots.figure import Picture

    if into is not None:
        if not hasattr(into, "subfigures"):
            raise TypeError(
                f"`into` must be a figure or one of its `subfigures()`, but got {into!r}."
            )
        return into
    if not in_pyplot or threading.current_thread() is not threading.main_thread():
        return Picture((width, height), layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained", FigureClass=Picture)


def finished(figure: Any, values: TensorLike, title: str | None = None) -> Any:
    if title:
        figure.suptitle(plain(title))
    figure.values = values
    return figure


def plain(text: object) -> str:
    """Keep matplotlib from reading a formula between two dollar signs."""
    return str(text).replace("$", r"\$")


def category(number: int) -> dict[str, Any]:
    """Return the colour and the marker of a class, a run or a model."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def colour_scale(*colours: Any) -> Any:
    """Return a colour map that goes through these colours in even steps."""
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("deepkit", colours, 511)


def signed_scale() -> Any:
    """Return the colour map for an image of numbers from `-largest` to `largest`."""
    return colour_scale(NEGATIVE, "black", "white")


def tidy(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)


def legend(
    axes: Any, entries: Sequence[tuple[object, dict[str, Any]]], beside: bool = False
) -> None:
    """Add a legend, given each entry's name and the style of its line. `beside` covers no data."""
    from matplotlib.lines import Line2D

    lines = [Line2D([], [], **style) for _, style in entries]
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
    box = axes.legend(lines, ["."] * len(lines), edgecolor="none", **place)
    for text, (name, _) in zip(box.get_texts(), entries, strict=True):
        text.set_text(plain(name))  # given at once, a name that begins with "_" would be left out


def short_number(x: float) -> str:
    """Write a number as a person would in code: 0.001, or 1e-5."""
    digits, _, exponent = f"{x:g}".partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits


def log_scale(axes: Any, which: str) -> None:
    """Make an axis logarithmic, with plain numbers at its ticks."""
    from matplotlib import ticker

    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_formatter(ticker.FuncFormatter(lambda x, _: short_number(x)))
    axis.set_minor_formatter(ticker.NullFormatter())


def class_name(label: Any, names: ClassNames) -> str:
    if names is None or isinstance(label, str):
        return str(label)
    if not (label in names if isinstance(names, Mapping) else 0 <= label < len(names)):
        raise ValueError(f"`class_names` has {len(names)} names, and none for the class {label}.")
    return str(names[label])


def read_classes(given: Any, argument: str) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each sample's class, and its probability if known, from labels or from scores.

    Scores are one-hot rows, probabilities or logits. One column of fractions is class 1's score.
    """
    values = np.asarray(given)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(
            f"`{argument}` must have a label or a row of scores for each sample, but has shape "
            f"{values.shape}."
        )
    if values.dtype.kind in "OSUT":
        return values.astype(str), None
    if not np.isfinite(values).all():
        raise ValueError(f"`{argument}` holds NaN or infinity. Did the training diverge?")
    if values.ndim == 1 and (values == np.round(values)).all():
        return values.astype(int), None
    if values.ndim == 1 and argument != "predictions":
        raise ValueError(f"`{argument}` must be classes or text, but holds fractions.")
    chances = probabilities(values)
    return chances.argmax(axis=1), chances.max(axis=1)


def probabilities(scores: np.ndarray) -> np.ndarray:
    """Return a column for each class. Scores that can't be probabilities are taken as logits."""
    scores = scores.reshape(len(scores), -1).astype("float64")
    are_logits = scores.min() < 0 or scores.max() > 1 + 1e-6
    if scores.shape[1] == 1:
        scores = np.hstack([0 * scores if are_logits else 1 - scores, scores])
    if are_logits:
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    return scores


def same_length(**arrays: Any) -> None:
    lengths = {name: len(array) for name, array in arrays.items() if array is not None}
    if len(set(lengths.values())) > 1:
        counts = " and ".join(f"{length} in `{name}`" for name, length in lengths.items())
        raise ValueError(f"Each sample needs one entry in each argument, but there are {counts}.")
