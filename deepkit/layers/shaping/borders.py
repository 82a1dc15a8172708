"""Layers that add or remove a border.

The amount is one number for all sides, one for each axis, or a `(before, after)` pair for each.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from deepkit import ops
from deepkit.configs.arguments import integers
from deepkit.core.tensor import Tensor
from deepkit.layers.convolutional.spatial import Spatial
from deepkit.ops.arrays.slicing import slice_axis


def _amounts(name: str, value: object, rank: int) -> Any:
    """Return a `(before, after)` pair for each axis; for a single axis, just the pair."""
    if rank == 1:
        return integers(name, value, 2, minimum=0)
    axes = list(value) if isinstance(value, Iterable) else [value] * rank
    if len(axes) != rank:
        raise ValueError(
            f"`{name}` must be one integer, {rank} integers or {rank} pairs, but got {value!r}."
        )
    return tuple(integers(name, axis, 2, minimum=0) for axis in axes)


class _ZeroPadding(Spatial):
    def __init__(self, padding: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.padding = _amounts("padding", padding, self.rank)

    def call(self, inputs: Tensor) -> Tensor:
        pairs = dict(
            zip(self._axes, [self.padding] if self.rank == 1 else self.padding, strict=True)
        )
        return ops.pad(inputs, [pairs.get(axis, (0, 0)) for axis in range(inputs.ndim)])


class ZeroPadding1D(_ZeroPadding):
    """Adds steps of zeros before and after `(batch, steps, channels)`.

    >>> layers.ZeroPadding1D((2, 0))(deepkit.Input((10, 8))).shape
    (None, 12, 8)
    """

    rank = 1


class ZeroPadding2D(_ZeroPadding):
    """Adds rows and columns of zeros around `(batch, height, width, channels)`.

    >>> layers.ZeroPadding2D(((1, 0), (2, 2)))(deepkit.Input((28, 28, 1))).shape
    (None, 29, 32, 1)
    """

    rank = 2


class ZeroPadding3D(_ZeroPadding):
    """Adds zeros around `(batch, depth, height, width, channels)`.

    >>> layers.ZeroPadding3D()(deepkit.Input((1, 2, 3, 1))).shape
    (None, 3, 4, 5, 1)
    """

    rank = 3


class _Cropping(Spatial):
    def __init__(self, cropping: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.cropping = _amounts("cropping", cropping, self.rank)

    def call(self, inputs: Tensor) -> Tensor:
        pairs = [self.cropping] if self.rank == 1 else self.cropping
        for axis, (before, after) in zip(self._axes, pairs, strict=True):
            size = inputs.shape[axis]
            if before + after >= size:
                raise ValueError(f"`cropping={self.cropping}` leaves nothing of an axis of {size}.")
            inputs = slice_axis(inputs, axis, before, size - after)
        return inputs


class Cropping1D(_Cropping):
    """Removes steps from the ends of `(batch, steps, channels)`.

    >>> layers.Cropping1D((2, 0))(deepkit.Input((10, 8))).shape
    (None, 8, 8)
    """

    rank, __not_in_config__ = 1, frozenset({"data_format"})


class Cropping2D(_Cropping):
    """Removes rows and columns from the edges of `(batch, height, width, channels)`.

    >>> layers.Cropping2D(((1, 0), (2, 2)))(deepkit.Input((28, 28, 1))).shape
    (None, 27, 24, 1)
    """

    rank = 2

    def __init__(self, cropping: Any = 0, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(cropping, data_format, **kwargs)


class Cropping3D(_Cropping):
    """Removes the faces of `(batch, depth, height, width, channels)`.

    >>> layers.Cropping3D()(deepkit.Input((3, 4, 5, 1))).shape
    (None, 1, 2, 3, 1)
    """

    rank = 3
