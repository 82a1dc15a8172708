"""Batches from arrays. Only a batch is ever copied, so a memory map stays on disk."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from deepkit.configs.arguments import number
from deepkit.core import gpus, nest
from deepkit.core.aliases import Array, Nest
from deepkit.core.devices import CPU, beside, device_of, is_device_array, moved, selected
from deepkit.core.dtypes import DType, is_float
from deepkit.core.rows import Rows
from deepkit.core.tensor import Readable, TensorLike, as_strings
from deepkit.core.world import world
from deepkit.data.batches import Batch, Batches, Portion
from deepkit.ops.ragged import Padded, RaggedTensor, padded
from deepkit.random.generator import fresh_seed

PARTS = ("x", "y", "sample_weight")


def as_array(data: TensorLike) -> Array:
    """Return an array for a tensor, lists or a pandas table, whose rows then count by position."""
    if isinstance(data, Readable) and getattr(data, "device", CPU) != CPU:
        data = data._on_device()
    if is_device_array(data):
        return data
    if isinstance(data, RaggedTensor):
        return as_arrays(padded(data))
    # Left to itself, NumPy would give each text the room of the longest.
    if (strings := as_strings(data)) is not None:
        return strings
    try:
        data = data.detach() if hasattr(data, "detach") else data
        array = np.asarray(data)
    except ValueError:
        raise ValueError(
            "The samples differ in shape, so they don't form one array. Pad or resize them."
        ) from None
    if array.dtype.kind == "O" and not all(isinstance(item, (str, bytes)) for item in array.flat):
        try:
            return array.astype("float64")  # a table whose columns differ in dtype
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The data must be numbers, all samples of one shape ({error}). Encode text "
                "columns, fill in missing values, and pad sequences."
            ) from None
    return array


def as_arrays(data: Nest, floats: DType | None = None) -> Nest:
    """Apply `as_array` throughout a nest, and give float arrays the dtype `floats`."""

    def convert(leaf: TensorLike) -> Nest:
        if type(array := as_array(leaf)) is Padded:
            return as_arrays(array, floats)
        return _with_floats(array, floats)

    return nest.map_arrays(convert, data)


class Floats(NamedTuple):
    """The dtypes that float data get. None leaves them as they are."""

    inputs: DType | None = None
    others: DType | None = None  # targets and weights

    def by_part(self) -> tuple[DType | None, ...]:
        return self.inputs, self.others, self.others

    def arrays(self, *parts: Nest) -> Batch:
        """Apply `as_arrays` to the parts of a batch."""
        return tuple(map(as_arrays, parts, self.by_part()))


def _with_floats(array: Array, floats: DType | None) -> Array:
    if floats is None or not is_float(array.dtype) or array.dtype == floats:
        return array
    with beside(array):
        return array.astype(floats)


def count_samples(parts: Batch) -> int:
    """Return the length that all arrays of `(x, y, sample_weight)` share, or explain."""
    if Padded in map(type, parts[1:]):
        raise ValueError(
            "Only inputs may be ragged. Pad the targets with `.to_tensor()`: the loss skips the "
            "steps that the model's output masks."
        )
    lengths = {
        name: [len(array) if array.ndim else 0 for array in nest.leaves(part) if array is not None]
        for name, part in zip(PARTS, parts, strict=False)
        if part is not None
    }
    distinct = {length for each in lengths.values() for length in each}
    if len(distinct) > 1:
        said = "; ".join(
            f"{name} has {', '.join(map(str, each))}" for name, each in lengths.items()
        )
        raise ValueError(
            f"All arrays must hold the same number of samples along their first axis, but {said}. "
            "Check that they come from the same split, and were sliced alike."
        )
    if distinct <= {0}:
        raise ValueError("There are no samples: `x` is empty, or has no axis to count them along.")
    return distinct.pop()


def hold_out(parts: Batch, validation_split: float) -> tuple[Batch, Batch]:
    """Split off the last share of the samples, before any shuffling."""
    samples = count_samples(parts)
    kept = int(samples * (1 - number("validation_split", validation_split, 0, 1)))
    if not 0 < kept < samples:
        raise ValueError(
            f"`validation_split={validation_split}` leaves {kept} of {samples} samples to train "
            "on, but both sides need at least one."
        )
    return (
        nest.map_leaves(lambda array: None if array is None else array[:kept], parts),
        nest.map_leaves(lambda array: None if array is None else array[kept:], parts),
    )


class ArrayBatches(Batches):
    """Cuts arrays into batches.

    `shuffle` is False, True for a new order in each pass, "batch" to keep rows together, or
    "sample" to draw every batch at random, with replacement.
    """

    def __init__(
        self,
        parts: Batch,
        batch_size: int,
        steps: int | None,
        shuffle: bool | str,
        floats: Floats,
    ) -> None:
        super().__init__(steps)
        self.parts, self.samples = parts, count_samples(parts)
        self.batch_size, self.shuffle, self.floats = batch_size, shuffle, floats
        self.length = -(-self.samples // batch_size)
        self.seed, self.passes = fresh_seed() if shuffle else 0, 0
        self.given = 0  # batches of the latest pass
        self._is_kept = False  # on a GPU, for steps that gather their own rows

    def position(self) -> tuple[int, int, int]:
        """Return what `seek` needs to go on from here."""
        return self.seed, self.passes, self.given

    def seek(self, seed: int, passes: int, given: int) -> None:
        self.seed, self.passes = seed, passes
        if passes and self.steps_asked:  # an epoch may begin in the middle of a pass
            self.passes -= 1
            self._pass = self.one_pass()
            collections.deque(itertools.islice(self._pass, given), maxlen=0)

    def keep_on(self, device: str) -> None:
        """Upload the arrays once, if they leave half of the GPU's free memory. Else they stream."""
        arrays = [array for array in nest.leaves(self.parts) if array is not None]
        if device == CPU or any(array.dtype.kind in "OUS" for array in arrays):
            return
        with selected(device):
            free, _ = gpus.cupy().cuda.runtime.memGetInfo()
        # An autoencoder's target is its input.
        distinct = {(id(x), floats): x for x, floats in self._with_dtypes() if x is not None}
        self._is_kept = True
        if sum(x.nbytes for x in distinct.values() if device_of(x) != device) <= free // 2:
            kept = {key: _with_floats(moved(x, device), key[1]) for key, x in distinct.items()}
            leaves = [kept.get((id(x), floats)) for x, floats in self._with_dtypes()]
            self.parts = nest.unflatten(nest.flatten(self.parts)[1], leaves)

    def _with_dtypes(self) -> list[tuple[Array, DType | None]]:
        parts = zip(self.parts, self.floats.by_part(), strict=False)
        return [(array, floats) for part, floats in parts for array in nest.leaves(part)]

    def _next_order(self) -> tuple[Any, Any]:
        """Return a pass's rows, or None if they stay in order, and where each batch starts."""
        size, starts = self.batch_size, range(0, self.samples, self.batch_size)
        self.passes += 1
        if not self.shuffle:
            return None, starts
        generator = np.random.default_rng([self.seed, self.passes])
        if self.shuffle == "batch":
            return None, generator.permutation(starts).tolist()
        if self.shuffle == "sample":
            return generator.integers(self.samples, size=size * len(starts)), starts
        return generator.permutation(self.samples), starts

    def one_pass(self) -> Iterator[Batch]:
        arrays, structure = nest.flatten(self.parts)
        order, starts = self._next_order()
        devices = [CPU if x is None else device_of(x) for x in arrays]
        dtypes = [floats for _, floats in self._with_dtypes()]
        orders = {} if order is None else {device: moved(order, device) for device in set(devices)}

        def pick(array: Array, device: str, dtype: DType | None, rows: slice) -> Array:
            if device == CPU:
                return _with_floats(array[orders[CPU][rows] if orders else rows], dtype)
            batch = Rows(array, orders.get(device), rows)
            return _with_floats(
                batch if self._is_kept and array.flags.c_contiguous else batch.copy(), dtype
            )

        for given, start in enumerate(starts, 1):
            self.given = given
            rows, share = slice(start, start + self.batch_size), None
            if world().size > 1:  # only this process's rows are gathered
                share = world().share_of(
                    len(range(self.samples if order is None else len(order))[rows])
                )
                rows = slice(start + share.rows.start, start + share.rows.stop)
            leaves = zip(arrays, devices, dtypes, strict=True)
            batch = nest.unflatten(
                structure, [x if x is None else pick(x, d, t, rows) for x, d, t in leaves]
            )
            yield batch if share is None else Portion(batch, share)
