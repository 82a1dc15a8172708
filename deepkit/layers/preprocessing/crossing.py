"""A category for each combination of several others."""

from __future__ import annotations

from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import STRING, as_dtype, is_float
from deepkit.core.errors import one_of
from deepkit.core.tensor import Tensor
from deepkit.layers.layer import Layer
from deepkit.layers.preprocessing.categories import checked_mode, encode
from deepkit.layers.preprocessing.host import hasher, look_up

# TensorFlow's key and its way of joining fingerprints, so that trained weights keep their bins.
_KEY, _FACTOR, _SHIFT = np.uint64(0xDECAFCAFFE), np.uint64(0xC6A4A7935BD1E995), np.uint64(47)
_BITS = np.dtype("int64")


def _stirred(x: np.ndarray) -> np.ndarray:
    return x ^ (x >> _SHIFT)


def _fingerprints(array: np.ndarray) -> np.ndarray:
    """Return 64 bits for each token. An integer is its own."""
    if array.dtype != STRING:
        return array.astype(_BITS)
    return np.fromiter(map(hasher(None), array.ravel().tolist()), "uint64").view(_BITS)


def _bins(fingerprints: np.ndarray, count: int) -> np.ndarray:
    columns = fingerprints.reshape(len(fingerprints), -1).astype("uint64")
    joined = np.full(columns.shape[1], _KEY)
    for column in columns:
        joined = joined ^ _FACTOR ^ (_stirred(column * _FACTOR) * _FACTOR)
        joined = _stirred(_stirred(joined * _FACTOR) * _FACTOR)
    return joined % np.uint64(count)


class HashedCrossing(Layer):
    """`hash(a, b, ...) % num_bins`: puts each combination of several categories into a bin.

    A linear model can then learn what "night" and "Sunday" mean together. The inputs are strings or
    integers of one shape: `()`, `(batch,)` or `(batch, 1)`. "one_hot" gives a row for each bin.
    Strings need `pip install '.[hashing]'`.

    >>> days, hours = np.array(["Sat", "Sun", "Sun", "Sat"]), np.array([9, 9, 23, 9])
    >>> layers.HashedCrossing(10)([days, hours]).tolist()
    [4, 5, 7, 4]
    """

    __not_in_config__ = frozenset({"autocast"})

    def __init__(
        self,
        num_bins: int,
        output_mode: str = "int",
        sparse: bool = False,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        dtype = dtype or ("int64" if output_mode == "int" else None)
        super().__init__(**{"autocast": False, "name": name, "dtype": dtype, **kwargs})
        self.num_bins, self.sparse = integer("num_bins", num_bins), sparse
        self.output_mode = checked_mode(output_mode, ("int", "one_hot"), sparse)
        if output_mode == "int":
            one_of("dtype", self.dtype, ("int32", "int64"))
        if num_bins > np.iinfo(self.dtype if output_mode == "int" else _BITS).max:
            raise ValueError(f"`num_bins={num_bins}` is more than the dtype can count. Use fewer.")

    def call(self, inputs: Nest) -> Tensor:
        if not isinstance(inputs, (list, tuple)) or len(inputs) < 2:
            raise ValueError("Expected a list of two or more arrays, one for each feature.")
        shape = inputs[0].shape
        if shape[1:] not in ((), (1,)) or any(x.shape != shape for x in inputs):
            raise ValueError("The features must all have one shape: (), (batch,) or (batch, 1).")
        if any(is_float(x.dtype) for x in inputs):
            raise ValueError(
                "Expected integers or text, but got floats. Give `Input` a `dtype` such as "
                "'int64', and pass amounts through Discretization first."
            )
        stacked = ops.stack(
            [
                look_up(x, function=_fingerprints, arguments=(), shape=shape, dtype=_BITS)
                for x in inputs
            ]
        )
        dtype = as_dtype(self.dtype) if self.output_mode == "int" else _BITS
        bins = look_up(
            stacked, function=_bins, arguments=(self.num_bins,), shape=shape, dtype=dtype
        )
        if self.output_mode == "int":
            return bins
        return encode(bins, "one_hot", self.num_bins, self.compute_dtype)
