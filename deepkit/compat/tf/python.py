"""`tf.py_function` and `tf.numpy_function`. deepkit runs plain Python anyway, so they call it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepkit.compat.tf.spelling import Names, functions
from deepkit.core.aliases import Function
from deepkit.core.dtypes import as_dtype, name_of_dtype
from deepkit.core.tensor import to_array
from deepkit.ops.conversion import as_tensor
from deepkit.ops.ragged import Composite


def _called(func: Any, inp: Any, wanted: Any, take: Function, give: Function) -> Any:
    if wanted is None:
        raise TypeError("`Tout` must give the dtype of each result.")
    if func is None:  # as a decorator
        return functools.partial(_called, inp=inp, wanted=wanted, take=take, give=give)
    if inp is None:
        return functools.wraps(func)(lambda *args: _called(func, args, wanted, take, give))
    results = func(*map(take, inp))
    if not isinstance(wanted, (list, tuple)):
        return give(results, wanted)
    if results is None or not isinstance(results, Sequence) or isinstance(results, (str, bytes)):
        results = [] if results is None else [results]
    if len(results) != len(wanted):
        raise ValueError(f"The function gave {len(results)} results, but `Tout` has {len(wanted)}.")
    return [*map(give, results, wanted)]


def _tensor(x: Any, wanted: Any = None) -> Any:
    if isinstance(x, Composite):
        return x
    is_spec = hasattr(wanted, "dtype") and not isinstance(wanted, type)
    return as_tensor(x, None if wanted is None else as_dtype(wanted.dtype if is_spec else wanted))


def _exactly(x: Any, wanted: Any) -> Any:
    array, dtype = to_array(x if isinstance(x, (str, bytes)) else np.asarray(x)), as_dtype(wanted)
    if array.dtype != dtype:
        raise ValueError(
            f"The function gave {name_of_dtype(array.dtype)}, but `Tout` says "
            f"{name_of_dtype(dtype)}. Convert the result with `.astype`."
        )
    return as_tensor(array)


NAMES: Names = {
    "tf": functions(
        # A call is never left out or shared, which is right for either value of `stateful`.
        numpy_function=lambda func=None, inp=None, Tout=None, stateful=True: _called(
            func, inp, Tout, lambda x: as_tensor(x).numpy(), _exactly
        ),
        py_function=lambda func=None, inp=None, Tout=None: _called(
            func, inp, Tout, _tensor, _tensor
        ),
    )
}
