"""Bringing the user's images into one layout, `(batch, *spatial, channels)`, and back."""

from __future__ import annotations

from collections.abc import Callable

from deepkit.core.dtypes import DType, is_float
from deepkit.core.tensor import Tensor, TensorLike
from deepkit.ops.arrays import shapes
from deepkit.ops.conversion import as_tensor
from deepkit.ops.elementwise import rounding
from deepkit.ops.neural import windows


def as_batch(
    images: TensorLike, data_format: str | None, rank: int = 2
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """Return the images as a batch with channels last, and the function that undoes that."""
    x = as_tensor(images)
    if x.ndim not in (rank + 1, rank + 2):
        raise ValueError(
            f"Expected one image with {rank} spatial axes and a channel axis, or a batch of them, "
            f"but got shape {x.shape}. A gray image needs a channel axis too: `x[..., None]`."
        )
    single = x.ndim == rank + 1

    def restore(y: Tensor) -> Tensor:
        y = windows.restore_format(y, data_format)
        return shapes.squeeze(y, 0) if single else y

    return windows.channels_last(shapes.expand_dims(x, 0) if single else x, data_format), restore


def as_pixels(x: Tensor, dtype: DType) -> Tensor:
    """Return computed values in an image's own dtype: for integers, the nearest that it holds."""
    if x.dtype == dtype or is_float(dtype):
        return x.astype(dtype)
    return rounding.saturate_cast(rounding.round(x), dtype)
