"""Running a whole scan in one native call: the same kernels, at other addresses in each round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.autodiff.loops import Loop


def run_scan(body: Any, loop: Loop, operands: Sequence[Any], outputs: Sequence[Any]) -> bool:
    """Fill `outputs`, and say whether that went without a fault. All arrays are contiguous."""
    carry, stacks, constants = loop.split(operands)
    rows, rounds = np.array(loop.order), np.arange(loop.length)
    spares = [np.empty_like(x) for x in carry]

    def row_by_row(stack: np.ndarray) -> np.ndarray:
        return stack.ctypes.data + rows * (stack.nbytes // loop.length)

    # A carry goes back and forth between a spare and its output, and ends in the latter.
    written = [
        np.where((loop.length - rounds) % 2, output.ctypes.data, spare.ctypes.data)
        for output, spare in zip(outputs, spares, strict=False)
    ]
    read = [np.append(x.ctypes.data, to[:-1]) for x, to in zip(carry, written, strict=True)]
    fixed = [np.full(loop.length, x.ctypes.data) for x in constants]
    columns = [*read, *map(row_by_row, stacks), *fixed, *written]
    return body.run_rounds(np.array([*columns, *map(row_by_row, outputs[loop.carried :])]).T)
