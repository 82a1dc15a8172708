"""Arrays on the blackboard: a small one number by number, a large one summed up and drawn."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from deepkit.plots import style
from deepkit.teaching.pages import number

_MOST_NUMBERS, _MOST_COLUMNS, _WIDTH = 160, 12, 92
_CHANNELS, _MOST_PIXELS = 4, 256  # in a picture, and along each of its sides


def is_small(array: np.ndarray) -> bool:
    return array.size <= _MOST_NUMBERS and _as_matrices(array).shape[-1] <= _MOST_COLUMNS


def _as_matrices(array: np.ndarray) -> np.ndarray:
    """An image or a kernel of one channel reads best without that axis."""
    single = [axis for axis in range(2, array.ndim) if array.shape[axis] == 1]
    return np.atleast_2d(array.squeeze(tuple(single)))


def summary(array: np.ndarray) -> str:
    if array.dtype.kind not in "biuf" or not array.size:
        return f"{array.shape}"
    zeros = np.mean(array == 0)
    text = (
        f"{array.shape} from {number(array.min())} to {number(array.max())}, mean "
        f"{number(array.mean())}"
    )
    return text + f", {zeros:.0%} zeros" * bool(zeros >= 0.005)


def _lines(array: np.ndarray) -> list[str]:
    if array.dtype.kind not in "biuf":
        return [repr(row) for row in array.tolist()]
    matrices = _as_matrices(array)
    cells = np.array([number(x, 4) for x in matrices.ravel().tolist()], object).reshape(
        matrices.shape
    )
    widths = [max(map(len, cells[..., n].ravel()), default=0) for n in range(matrices.shape[-1])]
    lines = []
    for matrix in cells.reshape(-1, *cells.shape[-2:]) if cells.size else ():
        lines += [*(f"[{'  '.join(map(str.rjust, row, widths))}]" for row in matrix), ""]
    return lines[:-1] or ["[]"]


def equation(name: str, formula: str, result: np.ndarray, *working: str | np.ndarray) -> str:
    """Write `name = formula`, and under it the same with numbers. A large result is summed up."""
    head = f"{name} = {formula}" if formula else name
    arrays = [x for x in working if isinstance(x, np.ndarray)]
    if not is_small(result):
        return f"{head}\n  = {summary(result)}" if formula else f"{name} = {summary(result)}"
    start = "  =" if formula else f"{name} ="
    rows = [_side_by_side([start, result])]
    if working and all(map(is_small, arrays)):
        apart = _side_by_side([start, *working])
        whole = _side_by_side([start, *working, "=", result])
        rows = [whole] if _fits(whole) else [apart, *rows] if _fits(apart) else rows
    return "\n".join([head] * bool(formula) + rows)


def _fits(text: str) -> bool:
    return max(map(len, text.splitlines())) <= _WIDTH


def _side_by_side(parts: list[str | np.ndarray]) -> str:
    columns = [[part] if isinstance(part, str) else _lines(part) for part in parts]
    widths = [max(map(len, column)) for column in columns]
    rows = itertools.zip_longest(*columns, fillvalue="")
    return "\n".join(" ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_image(array: np.ndarray) -> np.ndarray:
    """Return a matrix as it is, and of images the first sample's first channels side by side."""
    if array.ndim == 4:
        maps = np.moveaxis(array[0, ..., :_CHANNELS], -1, 0).astype("float32")
        array = np.hstack([*np.pad(maps, [(0, 0), (0, 0), (0, 1)], constant_values=np.nan)])[:, :-1]
    else:
        array = np.atleast_2d(array[(0,) * (array.ndim - 2)])
    return array[
        :: len(array) // _MOST_PIXELS + 1, :: array.shape[1] // (4 * _MOST_PIXELS) + 1
    ].astype("float32")


def drawn(arrays: Mapping[str, np.ndarray], is_gradient: bool) -> Any:
    figure = style.new_figure(None, 3.6 * len(arrays), 1.6, in_pyplot=False)
    colours = style.colour_scale("white", style.GRADIENT) if is_gradient else style.signed_scale()
    for axes, (name, array) in zip(
        figure.subplots(1, len(arrays), squeeze=False)[0], arrays.items(), strict=True
    ):
        image = np.abs(as_image(array)) if is_gradient else as_image(array)
        largest = float(np.abs(image[np.isfinite(image)]).max(initial=0)) or 1
        is_picture = array.ndim == 4 or (array.ndim == 3 and array.shape[1] == array.shape[2])
        low, aspect = 0 if is_gradient else -largest, "equal" if is_picture else "auto"
        axes.imshow(image, colours, vmin=low, vmax=largest, aspect=aspect, interpolation="nearest")
        part = ["", "", "", ", first sample", ", first sample's first channels"][min(array.ndim, 4)]
        axes.set_title(style.plain(f"{'Size of ' * is_gradient}{name}{part}"), size=9)
        axes.set(xticks=[], yticks=[])
    return figure
