"""`tf.dtypes`, which are NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit.compat.tf.spelling import Names
from deepkit.core.dtypes import STRING, SUPPORTED, as_dtype

_DTYPES: dict[str, Any] = {dtype.name: dtype for dtype in SUPPORTED - {STRING}}
_DTYPES |= {name: name for name in ("string", "bfloat16")}
_DTYPES |= {"double": _DTYPES["float64"], "half": _DTYPES["float16"]}
_KINDS = {"DType": np.dtype, "as_dtype": lambda type_value: as_dtype(type_value)}


NAMES: Names = {"tf": _DTYPES | _KINDS, "tf.dtypes": _DTYPES | _KINDS}
