"""A batch of an array on a GPU, which a compiled step gathers by itself, inside its graph."""

from __future__ import annotations

from typing import Any

from deepkit.core.aliases import Array
from deepkit.core.dtypes import DType


class Rows:
    """Stands for `source[order[rows]]`, or without an `order` for `source[rows]`."""

    __slots__ = ("device", "dtype", "left", "ndim", "order", "shape", "source", "start")

    def __init__(self, source: Array, order: Array | None, rows: slice) -> None:
        total = len(source if order is None else order)
        self.source, self.order, self.start = source, order, rows.start
        self.left = total - rows.start  # these rows and those after them
        self.shape = (min(rows.stop, total) - rows.start, *source.shape[1:])
        self.dtype, self.ndim, self.device = source.dtype, source.ndim, source.device

    def __len__(self) -> int:
        return self.shape[0]

    def copy(self) -> Array:
        """Gather the rows into an array."""
        rows = slice(self.start, self.start + len(self))
        with self.device:
            return self.source[rows].copy() if self.order is None else self.source[self.order[rows]]

    def astype(self, dtype: DType) -> Array:
        return self.copy().astype(dtype, copy=False)

    def get(self) -> Any:
        return self.copy().get()


def gathered(array: Array) -> Array:
    return array.copy() if type(array) is Rows else array
