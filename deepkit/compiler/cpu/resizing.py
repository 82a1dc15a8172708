"""Resizing a picture of bytes. Each file has a size of its own, so this kernel takes any."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

import numpy as np

from deepkit.compiler.cpu import machine
from deepkit.compiler.cpu.code import WORD, Code
from deepkit.compiler.cpu.vector import Vector
from deepkit.compiler.loops.index import ZERO, Index
from deepkit.core.dtypes import FLOAT

_BYTE, _LANES, _MOST = np.dtype("uint8"), 16, 2**40
_POINTERS = ("image", "line", "out", "rows", "row_weights", "columns", "column_weights")
_SIZES = ("stride", "length", "height", "width")

Taps = tuple[np.ndarray, np.ndarray]  # int64 places and float32 weights, both `(size, taps)`


def resize(image: np.ndarray, down: Taps, across: Taps) -> np.ndarray:
    """Return each new pixel's weighted sum. `image` is uint8 `(height, width, channels)`."""
    _, width, channels = image.shape
    if image.strides[1:] != (channels, 1):
        image = np.ascontiguousarray(image)
    out = np.empty((len(down[0]), len(across[0]), channels), FLOAT)
    line = np.empty(width * channels, FLOAT)
    addresses = [x.ctypes.data for x in (image, line, out, *down, *across)]
    kernel = _kernel(down[0].shape[1], across[0].shape[1], channels)
    kernel(*addresses, image.strides[0], len(line), *out.shape[:2])
    return out


@functools.cache
def _kernel(row_taps: int, column_taps: int, channels: int) -> Callable[..., None]:
    """For each new row, mix a few old rows into one line, and then that line's pixels."""
    code = Code()
    stride, length, height, width = (code.register(f"%{name}") for name in _SIZES)

    def index(word: Vector) -> Index:
        return code.index(word, 0, _MOST)

    def taps(name: str, place: Index, count: int, step: Vector | int) -> list[tuple[Index, Vector]]:
        return [
            (
                index(code.load(f"%{name}s", place * count + tap, WORD) * step),
                code.load(f"%{name}_weights", place * count + tap, FLOAT),
            )
            for tap in range(count)
        ]

    def mixed(base: str, terms: list[tuple[Index, Vector]], dtype: np.dtype, lanes: int) -> Vector:
        total = code.constant(0, FLOAT, lanes)
        for start, weight in terms:
            numbers = code.load(base, start.across_lanes(), dtype, lanes).astype(FLOAT)
            total = numbers.fma(weight.spread(lanes), total)
        return total

    whole = index(length & -_LANES)
    with code.loop(0, index(height)) as row:
        rows = taps("row", row, row_taps, stride)
        for start, stop, lanes in (ZERO, whole, _LANES), (whole, index(length), 1):
            with code.loop(start, stop, lanes) as place:
                terms = [(first + place, weight) for first, weight in rows]
                code.store("%line", place, mixed("%image", terms, _BYTE, lanes))
        first = index(code.word(row) * width)
        with code.loop(0, index(width)) as column:
            pixel = mixed("%line", taps("column", column, column_taps, channels), FLOAT, channels)
            code.store("%out", (first + column) * channels, pixel)

    parameters = [*(f"ptr %{x}" for x in _POINTERS), *(f"i64 %{x}" for x in _SIZES)]
    (address,) = machine.load([code.module(", ".join(parameters))], machine.host_target())
    types = [ctypes.c_void_p] * len(_POINTERS) + [ctypes.c_int64] * len(_SIZES)
    return ctypes.CFUNCTYPE(None, *types)(address)
