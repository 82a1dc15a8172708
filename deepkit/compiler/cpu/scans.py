"""Running a whole scan in one native call: the same kernels, at other addresses in each round."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.autodiff.loops import Loop
from deepkit.compiler.memory import address_of, aligned_empty


class Scan:
    """A loop over a body that is all machine code. Its arrays mostly stay where they are."""

    def __init__(self, body: Any, loop: Loop) -> None:
        self._body, self._loop = body, loop
        self._spares: list[np.ndarray] = []
        self._addresses: list[int] = []
        self._table = np.empty(0)

    def run(self, operands: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> bool:
        """Fill `outputs`, and say whether that went without a fault. All arrays are contiguous."""
        addresses = [*map(address_of, (*operands, *outputs))]
        if addresses != self._addresses:
            self._table, self._addresses = self._rounds(operands, outputs), addresses
        return self._body.run_rounds(self._table)

    def _rounds(self, operands: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> np.ndarray:
        loop = self._loop
        carry, stacks, constants = loop.split(operands)
        rows, rounds = np.array(loop.order), np.arange(loop.length)
        self._spares = self._spares or [aligned_empty(x.shape, x.dtype) for x in carry]

        def row_by_row(stack: np.ndarray) -> np.ndarray:
            return address_of(stack) + rows * (stack.nbytes // loop.length)

        # A carry goes back and forth between a spare and its output, and ends in the latter.
        written = [
            np.where((loop.length - rounds) % 2, address_of(output), address_of(spare))
            for output, spare in zip(outputs, self._spares, strict=False)
        ]
        read = [np.append(address_of(x), to[:-1]) for x, to in zip(carry, written, strict=True)]
        fixed = [np.full(loop.length, address_of(x)) for x in constants]
        columns = [*read, *map(row_by_row, stacks), *fixed, *written]
        return self._body.slots_for(
            np.array([*columns, *map(row_by_row, outputs[loop.carried :])]).T
        )
