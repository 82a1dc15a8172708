"""Placing buffers in one block of memory, so that those not alive together share their space."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Mapping, Sequence

import numpy as np

from deepkit.core.dtypes import DType
from deepkit.core.graph import Value
from deepkit.core.tensor import Shape

ALIGNMENT = 64  # a cache line, and the widest vector
_address, _first_byte = ctypes.addressof, ctypes.c_char.from_buffer


def address_of(array: np.ndarray) -> int:
    """Return where a contiguous array begins. NumPy's own way takes four times as long."""
    try:
        return _address(_first_byte(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # it is read-only or empty
        return array.ctypes.data


def aligned_empty(shape: Shape, dtype: DType) -> np.ndarray:
    """Return an uninitialized array that starts on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def lifetimes(uses: Sequence[Sequence[Value]]) -> dict[Value, tuple[int, int]]:
    """Return when each value is first and last used, given the values in use at each time."""
    found: dict[Value, tuple[int, int]] = {}
    for time, values in enumerate(uses):
        for value in values:
            found[value] = found.get(value, (time,))[0], time
    return found


def pack(
    sizes: Mapping[Value, int],
    lifetimes: Mapping[Value, tuple[int, int]],
    alignment: int = ALIGNMENT,
) -> tuple[dict[Value, int], int]:
    """Give each buffer the lowest offset that is free from its first use to its last.

    Returns the offsets and the size of the block.
    """
    offsets: dict[Value, int] = {}
    alive: list[tuple[int, int, int]] = []  # start, end and last use, in the order of addresses
    total = 0
    for value in sorted(sizes, key=lambda value: lifetimes[value][0]):
        first, last = lifetimes[value]
        size = -(-sizes[value] // alignment) * alignment
        alive = [block for block in alive if block[2] >= first]
        offset = 0
        for start, end, _ in alive:
            if start - offset >= size:
                break
            offset = end
        offsets[value], total = offset, max(total, offset + size)
        alive = sorted([*alive, (offset, offset + size, last)])
    return offsets, total
