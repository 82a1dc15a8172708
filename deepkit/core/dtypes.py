"""Which dtype data get, and which dtype an op on mixed dtypes gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.core.errors import suggestion
from deepkit.core.watched import defaults

DType = np.dtype[Any]
DTypeLike = str | type | DType | None  # such as "float32" or `np.float32`; None is the default

FLOAT: DType = np.dtype("float32")
INT: DType = np.dtype("int32")
BOOL: DType = np.dtype("bool")
STRING: DType = np.dtype(object)  # text can be moved about and looked up, but not computed with

_NAMES = ["bool", "float16", "float32", "float64"]
_NAMES += [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
SUPPORTED = frozenset(map(np.dtype, _NAMES)) | {STRING}  # and bfloat16, which NumPy lacks
_PYTHON: dict[Any, DType] = {float: FLOAT, "float": FLOAT, int: INT, "int": INT}
_PYTHON |= {"string": STRING, "str": STRING, str: STRING}
_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "O": -1}


def as_dtype(dtype: DTypeLike) -> DType:
    """Return the NumPy dtype that `dtype` names. `float` means float32, as None does at first."""
    if dtype is None:
        return defaults.dtype
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes  # only now, since most programs never need it

        return np.dtype(ml_dtypes.bfloat16)
    try:
        found = _PYTHON[dtype] if dtype in _PYTHON else np.dtype(dtype)
    except TypeError:
        found = None
    if found is None or not (found in SUPPORTED or _is_bfloat16(found)):
        hint = suggestion(dtype, [*_NAMES, "bfloat16"])
        raise ValueError(f"deepkit has no dtype {dtype!r}. {hint}")
    return found


def name_of_dtype(dtype: DTypeLike) -> str:
    """Return Keras' name for a dtype."""
    return "string" if as_dtype(dtype) == STRING else as_dtype(dtype).name


def _is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_float(dtype: DType) -> bool:
    """Say whether a dtype holds floats. NumPy's `kind` doesn't know that bfloat16 does."""
    return dtype.kind == "f" or _is_bfloat16(dtype)


def is_half(dtype: DType) -> bool:
    """Say whether a dtype is float16 or bfloat16. Ops compute with those as with float32."""
    return dtype.itemsize == 2 and is_float(dtype)


def is_number(dtype: DType) -> bool:
    """Say whether a dtype holds floats, integers or booleans."""
    return dtype.kind in "biu" or is_float(dtype)


def float_info(dtype: DType) -> np.finfo[Any]:
    """Return a float dtype's limits, as `np.finfo` does for NumPy's own."""
    if not _is_bfloat16(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def widened(dtype: DType) -> DType:
    """Return a dtype of at least 32 bits for numbers, whose squares don't overflow at once."""
    return FLOAT if is_half(dtype) else INT if dtype.kind in "iu" and dtype.itemsize < 4 else dtype


def counting_dtype(most: int) -> DType:
    """Return the dtype for positions and counts up to `most`: int32, unless they would wrap."""
    return INT if most < 2**31 else np.dtype("int64")


def common_dtype(first: DType, second: DType) -> DType:
    """Follow NumPy, except that integers never widen a float: int64 + float32 is float32."""
    if is_float(first) != is_float(second):
        return first if is_float(first) else second
    if first != second and is_half(first) and is_half(second):
        return FLOAT
    return np.promote_types(first, second)


def with_scalar(dtype: DType, scalar: Any) -> DType:
    """A bare number takes the dtype of the tensor it meets, unless it is of a higher kind."""
    if isinstance(scalar, (float, np.floating)):
        default = FLOAT
    else:
        default = BOOL if isinstance(scalar, (bool, np.bool_)) else INT
    return dtype if is_float(dtype) or _RANK[dtype.kind] >= _RANK[default.kind] else default
