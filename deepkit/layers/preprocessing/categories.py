"""Layers that number categories without a vocabulary, and that spread such numbers into rows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from deepkit import ops
from deepkit.configs.arguments import integer
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype, is_float
from deepkit.core.errors import one_of, refuse_unbuilt
from deepkit.core.tensor import Tensor, TensorLike, masked
from deepkit.layers.layer import Layer
from deepkit.layers.preprocessing.host import as_exact_ids, as_salt, hasher, look_up
from deepkit.ops.arrays.indexing import check_range, scatter_add
from deepkit.ops.ragged import mask_of_tokens

ROW_MODES = ("one_hot", "multi_hot", "count")
_OLD_NAMES = {"binary": "multi_hot", "tf-idf": "tf_idf"}


def checked_mode(output_mode: str, options: tuple[str, ...], sparse: bool) -> str:
    """Return an `output_mode` in today's spelling."""
    refuse_unbuilt("sparse tensors", sparse=sparse)
    return one_of("output_mode", _OLD_NAMES.get(output_mode, output_mode), options)


def encode(
    ids: Tensor, mode: str, depth: int, dtype: DTypeLike, weights: Tensor | None = None
) -> Tensor:
    """Spread ids below `depth` into rows of that size. A negative id counts for nothing.

    "one_hot" gives each id a row, in place of a last axis of size 1 if there is one. "count" adds
    up the rows along the last axis, and "multi_hot" says which counts aren't 0.
    """
    ids = ids if ids.ndim else ids.reshape(1)
    if mode == "one_hot":
        return ops.one_hot(
            ids[..., 0] if ids.shape[1:][-1:] == (1,) else ids, depth, dtype=as_dtype(dtype)
        )
    *outer, length = ids.shape
    rows = math.prod(outer)
    amounts = ops.cast(ids >= 0, dtype) * (1 if weights is None else weights)
    places = ops.maximum(ids, 0).reshape(rows, length) + depth * ops.arange(rows)[:, None]
    counts = scatter_add(amounts.reshape(rows, length), places, length=rows * depth)
    return (ops.minimum(counts, 1) if mode == "multi_hot" else counts).reshape(*outer, depth)


def without_padding(ids: Tensor, inputs: Tensor) -> Tensor:
    """Return -1, which counts for nothing, where `inputs` only pad a ragged row."""
    mask = mask_of_tokens(inputs)
    return ids if mask is None else ops.where(mask, ids, -1)


class CategoryEncoding(Layer):
    """Turns ids below `num_tokens` into rows of that size: "one_hot", "multi_hot" or "count".

    The last two sum up the last axis. "count" may be called with `count_weights` for the ids.

    >>> layers.CategoryEncoding(4, "count")([[0, 2, 2]])
    Tensor([[1., 0., 2., 0.]])
    """

    __full_precision__ = True

    def __init__(
        self,
        num_tokens: Any = None,
        output_mode: str = "multi_hot",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"autocast": False, **kwargs})
        self.num_tokens = integer("num_tokens", num_tokens)
        self.output_mode, self.sparse = checked_mode(output_mode, ROW_MODES, sparse), sparse

    def call(self, inputs: Tensor, count_weights: TensorLike = None) -> Tensor:
        if inputs.dtype == STRING:
            raise TypeError("Expected ids, but got text. Use `StringLookup(output_mode=...)`.")
        if count_weights is not None:
            if self.output_mode != "count":
                raise ValueError("`count_weights` needs `output_mode='count'`.")
            count_weights = ops.cast(count_weights, self.dtype)
        message = (
            f"With `num_tokens={self.num_tokens}`, CategoryEncoding takes ids from 0 to "
            f"{self.num_tokens - 1}, but these occur: {{}}. IntegerLookup takes any integers."
        )
        ids = ops.stop_gradient(inputs if is_float(inputs.dtype) else inputs.astype("int64"))
        ids = check_range(ids, low=0, high=self.num_tokens, message=message)
        ids = without_padding(as_exact_ids(ids, self.num_tokens).astype("int32"), inputs)
        return encode(ids, self.output_mode, self.num_tokens, self.dtype, count_weights)


class Hashing(Layer):
    """Puts strings or integers into `num_bins` bins by their hash, with no vocabulary.

    `mask_value` gets bin 0 to itself. Another `salt`, one integer or two, gives other collisions.
    It needs `pip install '.[hashing]'`.

    >>> layers.Hashing(3)(["A", "B", "C", "D", "E"]).tolist()
    [1, 0, 1, 1, 2]
    """

    __not_in_config__ = frozenset({"autocast"})
    __maps_each_token__ = property(lambda self: self.output_mode == "int")

    def __init__(
        self,
        num_bins: int,
        mask_value: Any = None,
        salt: Any = None,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        dtype = kwargs.pop("dtype", None) or ("int64" if output_mode == "int" else None)
        super().__init__(**{"autocast": False, "dtype": dtype, **kwargs})
        self.num_bins, self.mask_value = integer("num_bins", num_bins), mask_value
        self.salt, self.sparse = as_salt(salt), sparse
        self.output_mode = checked_mode(output_mode, ("int", *ROW_MODES), sparse)
        if output_mode == "int":
            one_of("dtype", self.dtype, ("int32", "int64"))

    def call(self, inputs: Tensor) -> Tensor:
        dtype = as_dtype(self.dtype if self.output_mode == "int" else "int64")
        bins = look_up(inputs, function=self._bins, arguments=(), shape=inputs.shape, dtype=dtype)
        if self.output_mode == "int":
            return masked(bins, mask_of_tokens(inputs))
        return encode(without_padding(bins, inputs), self.output_mode, self.num_bins, self.dtype)

    def _bins(self, array: np.ndarray) -> list[int]:
        tokens = (array if array.dtype == STRING else array.astype("int64")).ravel().tolist()
        mask, hashed = self.mask_value, hasher(self.salt)
        if mask is None or self.num_bins == 1:
            return [hashed(token) % self.num_bins for token in tokens]
        masks = (mask, mask.encode()) if isinstance(mask, str) else (mask,)
        return [0 if each in masks else 1 + hashed(each) % (self.num_bins - 1) for each in tokens]
