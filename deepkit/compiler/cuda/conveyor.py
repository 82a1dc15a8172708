"""An epoch without the host: the graph gathers its own batch, and files its own results.

A graph's kernels have fixed arguments. So where the data lie, how far the epoch has come, and where
the next results go, is in a table on the GPU, which each step moves on. The host keeps a copy, and
writes the table only if a step isn't the one that would come next.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.compiler.cuda import modules
from deepkit.compiler.cuda.arena import gate_of
from deepkit.compiler.cuda.kernels import THREADS
from deepkit.compiler.cuda.launches import Launch, Places
from deepkit.core import gpus
from deepkit.core.graph import Value
from deepkit.core.rows import Rows

_SOURCE = """
struct Argument { const char* source; char* target; long long row_bytes; };
struct Table { long long start; int4* shelf; const long long* order; Argument arguments[1]; };

template <class Word> __device__ void copy_rows(const Table* table, Argument x, long long rows) {
  const long long length = x.row_bytes / sizeof(Word), step = gridDim.x * blockDim.x;
  for (long long at = blockIdx.x * blockDim.x + threadIdx.x; at < rows * length; at += step) {
    const long long place = table->start + at / length;
    const long long row = table->order ? table->order[place] : place;
    ((Word*)x.target)[at] = ((const Word*)x.source)[row * length + at % length];
  }
}

extern "C" __global__ void gather_batch(const Table* table, long long rows) {
  const Argument x = (&table->arguments[0])[blockIdx.y];
  const long long low_bits = (long long)x.source | x.row_bytes;
  if (low_bits % 16 == 0) copy_rows<int4>(table, x, rows);
  else if (low_bits % 4 == 0) copy_rows<int>(table, x, rows);
  else copy_rows<char>(table, x, rows);
}

extern "C" __global__ void file_results(Table* table, long long rows, int4* results, long long n) {
  for (long long at = threadIdx.x; at < n / 16; at += blockDim.x) table->shelf[at] = results[at];
  __syncthreads();
  if (threadIdx.x == 0) table->start += rows, table->shelf += n / 16;
}
"""
_SHELF_BYTES, _MOST_BLOCKS = 2**20, 1024


@functools.cache
def _kernels(gpu: str) -> list[Any]:
    return modules.load(_SOURCE, ["gather_batch", "file_results"])


class Conveyor:
    """Serves these `arguments`, and a block of `results` whose size is a multiple of 16 bytes."""

    def __init__(self, gpu: str, arguments: Sequence[Value], results: Value) -> None:
        self._gpu, self._arguments, self._results = gpu, arguments, results
        self._rows, self._cuda = arguments[0].shape[0], gpus.cupy().cuda
        self._table = self._cuda.alloc(8 * (3 + 3 * len(arguments)))
        self._expected: list[int] = []  # what the table holds
        self._next: list[int] = []  # and will, once this step has run
        self._shelf: Any = None  # where the next results go
        self._places_left = 0

    def around(self, launches: Sequence[Any]) -> list[Any]:
        """Return a step's launches with the conveyor's two."""
        gather, file = _kernels(self._gpu)
        largest = max(x.nbytes for x in self._arguments)
        grid = min(largest // (16 * THREADS) + 1, _MOST_BLOCKS), len(self._arguments)
        given = np.uint64(self._table.ptr), np.int64(self._rows)

        def first(places: Places, stream: Any) -> None:
            gather(grid, (THREADS,), given, stream=stream)

        def last(places: Places, stream: Any) -> None:
            results = np.uint64(places[self._results].ptr), np.int64(self._results.nbytes)
            file((1,), (THREADS,), (*given, *results), stream=stream)

        return [Launch(first, "gather the batch"), *launches, Launch(last, "file the results")]

    def load(self, batch: Sequence[Rows], places: Places, stream: Any) -> Any:
        """Prepare a step. Return where its results will be; `advance` says that it has run."""
        size, first = self._results.nbytes, batch[0]
        if not self._places_left:
            self._places_left = max(min(first.left // self._rows, _SHELF_BYTES // (size or 1)), 1)
            self._shelf = self._cuda.alloc(self._places_left * size)
        table = [first.start, self._shelf.ptr, 0 if first.order is None else first.order.data.ptr]
        for rows, value in zip(batch, self._arguments, strict=True):
            table += rows.source.data.ptr, places[value].ptr, value.nbytes // self._rows
        expected, self._expected = self._expected, []  # unknown, if the step is interrupted
        if table != expected:
            gate_of(self._gpu).upload(np.array(table, "uint64"), self._table, stream)
        shelf, self._shelf = self._shelf, self._shelf + size
        self._places_left -= 1
        self._next = [first.start + self._rows, self._shelf.ptr, *table[2:]]
        return shelf

    def advance(self) -> None:
        self._expected = self._next
