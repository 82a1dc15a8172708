"""Layers that rearrange, repeat or cut each sample without changing its numbers."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import ShapeLike, data_format_of, integer
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import as_dtype, is_float
from deepkit.core.tensor import Tensor
from deepkit.layers.calling import Args, Kwargs, infer_outputs, traced_outputs
from deepkit.layers.input_spec import InputSpec
from deepkit.layers.layer import Layer
from deepkit.ops.arrays.shapes import as_shape
from deepkit.symbolic import KerasTensor


class Flatten(Layer):
    """Makes one row of each sample. Channels that come first are moved to the end beforehand.

    >>> layers.Flatten()(deepkit.Input((5, 5, 64))).shape
    (None, 1600)
    """

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format, self.input_spec = data_format_of(data_format), InputSpec(min_ndim=1)

    def call(self, inputs: Tensor) -> Tensor:
        if self.data_format == "channels_first" and inputs.ndim > 2:
            inputs = ops.moveaxis(inputs, 1, -1)
        return inputs.reshape(len(inputs), math.prod(inputs.shape[1:]))


class Reshape(Layer):
    """Gives each sample `target_shape`, in row-major order. One size may be -1, to be worked out.

    >>> layers.Reshape((-1, 28, 1))(deepkit.Input((784,))).shape
    (None, 28, 28, 1)
    """

    def __init__(self, target_shape: ShapeLike, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_shape, self.input_spec = as_shape(target_shape), InputSpec(min_ndim=1)
        if [size for size in self.target_shape if size < 0] not in ([], [-1]):
            raise ValueError(
                f"`target_shape` may hold one -1 and no other negative size, but is {target_shape}."
            )

    def call(self, inputs: Tensor) -> Tensor:
        size, known = math.prod(inputs.shape[1:]), abs(math.prod(self.target_shape))
        shape = [size // max(known, 1) if n == -1 else n for n in self.target_shape]
        if math.prod(shape) != size:
            raise ValueError(
                f"A sample has {size} elements, which don't fill `target_shape="
                f"{self.target_shape}`. That shape leaves out the batch axis, and may hold one -1."
            )
        return inputs.reshape(len(inputs), *shape)


@infer_outputs.register
def _reshaped(layer: Reshape, args: Args, kwargs: Kwargs) -> Nest:
    if None not in args[0].shape[1:]:
        return traced_outputs(layer, args, kwargs)
    # No trial size would be likely to fit, so the check waits for the data.
    sizes = (None if size == -1 else size for size in layer.target_shape)
    dtype = as_dtype(layer.compute_dtype) if is_float(args[0].dtype) else args[0].dtype
    return KerasTensor((args[0].shape[0], *sizes), dtype)


class Permute(Layer):
    """Puts a sample's axes in the order `dims`. They count from 1, since 0 is the batch axis.

    >>> layers.Permute((2, 1))(deepkit.Input((10, 64))).shape
    (None, 64, 10)
    """

    def __init__(self, dims: Iterable[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dims = tuple(dims)
        if sorted(self.dims) != list(range(1, len(self.dims) + 1)):
            raise ValueError(
                f"`dims` must hold each number from 1 to {len(self.dims)} once, but got {dims!r}. "
                "Axis 0 is the batch's, and stays first."
            )
        self.input_spec = InputSpec(ndim=len(self.dims) + 1)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.transpose(inputs, (0, *self.dims))


class RepeatVector(Layer):
    """Makes a sequence of `n` equal steps: from `(batch, features)` to `(batch, n, features)`.

    >>> layers.RepeatVector(3)(deepkit.Input((8,))).shape
    (None, 3, 8)
    """

    def __init__(self, n: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n, self.input_spec = integer("n", n), InputSpec(ndim=2)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.broadcast_to(ops.expand_dims(inputs, 1), (len(inputs), self.n, inputs.shape[1]))


class Slice(Layer):
    """Cuts a part out of each sample: `inputs[:, *slices]`.

    Each entry serves one axis after the batch's. It is a `slice` or its arguments as a tuple, None
    for the whole axis, or an integer, which picks one position and removes the axis.

    >>> layers.Slice([(2, 8, 2), None, 0])(deepkit.Input((28, 28, 3))).shape
    (None, 3, 28)
    """

    def __init__(self, slices: Iterable[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(slices, (list, tuple)):
            raise TypeError(f"`slices` must be a list, with an entry for each axis: [{slices!r}].")
        self.slices = [_bounds(entry) for entry in slices]
        self.input_spec = InputSpec(min_ndim=len(self.slices) + 1)

    def call(self, inputs: Tensor) -> Tensor:
        return inputs[:, *(n if isinstance(n, int) else slice(*n) for n in self.slices)]


def _bounds(entry: Any) -> Any:
    """Return an entry of `Slice` as what a config can hold: an int, or `(start, stop, step)`."""
    if isinstance(entry, numbers.Integral):
        return int(entry)
    if entry is None or (isinstance(entry, (list, tuple)) and 0 < len(entry) <= 3):
        entry = slice(*(entry or [None]))
    if isinstance(entry, slice) and entry.step != 0:
        bounds = entry.start, entry.stop, entry.step
        if all(bound is None or isinstance(bound, numbers.Integral) for bound in bounds):
            return bounds
    raise ValueError(
        f"Each of `slices` must be an integer, None or (start, stop, step), but got {entry!r}."
    )
