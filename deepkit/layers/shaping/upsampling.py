"""Layers that enlarge their input by whole factors, without weights."""

from __future__ import annotations

from typing import Any

from deepkit.configs.arguments import Sizes, integer, integers
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.layers.convolutional.spatial import Spatial
from deepkit.ops.conversion import as_float
from deepkit.ops.neural.resampling import INTERPOLATIONS, resize_axis


class _UpSampling(Spatial):
    interpolation = "nearest"

    def __init__(self, size: Sizes = 2, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.size = integer("size", size) if self.rank == 1 else integers("size", size, self.rank)

    def call(self, inputs: Tensor) -> Tensor:
        x = inputs if self.interpolation == "nearest" else as_float(inputs)
        for axis, factor in zip(self._axes, integers("size", self.size, self.rank), strict=True):
            x = resize_axis(x, axis, x.shape[axis] * factor, self.interpolation)
        return x


class UpSampling1D(_UpSampling):
    """Repeats each step of `(batch, steps, channels)` `size` times.

    >>> layers.UpSampling1D(3)(deepkit.Input((10, 8))).shape
    (None, 30, 8)
    """

    rank, __not_in_config__ = 1, frozenset({"data_format"})


class UpSampling2D(_UpSampling):
    """Enlarges `(batch, height, width, channels)` by `size`.

    `interpolation` is "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5". New pixel `i` is
    centred on `(i + 0.5) / size - 0.5`.

    >>> row = np.array([0.0, 4.0]).reshape(1, 1, 2, 1)
    >>> layers.UpSampling2D((1, 2), interpolation="bilinear")(row)[0, 0, :, 0]
    Tensor([0., 1., 3., 4.])
    """

    rank = 2

    def __init__(
        self,
        size: Sizes = 2,
        data_format: str | None = None,
        interpolation: str = "nearest",
        **kwargs: Any,
    ) -> None:
        super().__init__(size, data_format, **kwargs)
        self.interpolation = one_of("interpolation", str(interpolation).lower(), INTERPOLATIONS)


class UpSampling3D(_UpSampling):
    """Repeats each voxel of `(batch, depth, height, width, channels)` `size` times along each axis.

    >>> layers.UpSampling3D()(deepkit.Input((1, 2, 3, 1))).shape
    (None, 2, 4, 6, 1)
    """

    rank = 3
