"""Reading a tensor's bytes as numbers of another dtype."""

from __future__ import annotations

import numpy as np

from deepkit.core.dtypes import BOOL, STRING, DType, DTypeLike, as_dtype
from deepkit.core.primitive import Primitive, Sample
from deepkit.core.tensor import Shape, Tensor, TensorLike
from deepkit.ops.conversion import as_tensor
from deepkit.symbolic import operation


def _viewed_shape(x: Tensor, dtype: DType) -> Shape:
    return x.shape and (*x.shape[:-1], x.shape[-1] * x.dtype.itemsize // dtype.itemsize)


_view: Primitive = Primitive(
    "view",
    forward=lambda xp, x, dtype: xp.array(x, order="C").view(dtype),  # a copy: buffers get reused
    shape=_viewed_shape,
    dtype=lambda x, dtype: dtype,
    batch=lambda x, dtype: _view(x, dtype=dtype),
    keeps_halves=True,
    samples=[
        Sample(np.array([[1, -2], [300, 4]], "int16"), dtype=np.dtype(name))
        for name in ("uint8", "uint16", "int32")
    ],
)


@operation
def view(x: TensorLike, dtype: DTypeLike = None) -> Tensor:
    """Read the bytes of `x` as `dtype`. Where the two differ in width, the last axis adapts.

    Unlike `cast`, this changes the numbers, and it has no slope.

    >>> hex(int(ops.view(1.0, "int32")))
    '0x3f800000'
    """
    x = as_tensor(x)
    new = x.dtype if dtype is None else as_dtype(dtype)
    if new == x.dtype:
        return x
    if STRING in (x.dtype, new):
        raise TypeError("`view` reads the bytes of numbers. Text has none of a fixed width.")
    length = x.dtype.itemsize * (x.shape[-1] if x.ndim else 1)
    if length % new.itemsize or not (x.ndim or length == new.itemsize):
        raise ValueError(
            f"A {new.name} takes {new.itemsize} bytes, which doesn't fit the {length} bytes in "
            f"{'each row' if x.ndim else 'a scalar'} of {x.dtype.name}. Reshape it, or to convert "
            "the numbers, use `ops.cast`."
        )
    if new == BOOL:  # a boolean's byte must be 0 or 1
        return view(x, "uint8").astype(BOOL)
    return _view(x, dtype=new)
