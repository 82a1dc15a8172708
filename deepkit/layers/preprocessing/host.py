"""Work on text and tables, which Python does even in the middle of a compiled step."""

from __future__ import annotations

import importlib
import struct
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from deepkit.configs.arguments import integers
from deepkit.core.aliases import Array
from deepkit.core.devices import to_host
from deepkit.core.dtypes import STRING, DType, float_info, is_float
from deepkit.core.primitive import Primitive
from deepkit.core.tensor import Shape, Tensor
from deepkit.ops.arrays.indexing import check_range


def whole_numbers_in(dtype: DType) -> tuple[int, str]:
    """Return from where on a float dtype merges ids, and the message for one that lies there."""
    limit = 2 ** (float_info(dtype).nmant + 1)
    return limit, (
        f"The ids arrive as {dtype}, which holds whole numbers only below {limit:,}, so {{}} may "
        "have been rounded on the way. Pass integers, after `Input(shape, dtype='int64')`."
    )


def as_exact_ids(x: Tensor, count: int) -> Tensor:
    """Return `x`, or raise when the step runs if its dtype can't tell `count` ids apart."""
    if not is_float(x.dtype) or (found := whole_numbers_in(x.dtype))[0] >= count:
        return x
    return check_range(x, low=0, high=found[0], message=found[1])


def _forward(
    xp: ModuleType, x: Array, function: Any, arguments: Any, shape: Shape, dtype: DType
) -> Array:
    if is_float(x.dtype):
        limit, message = whole_numbers_in(x.dtype)
        if (wrong := to_host(x)[np.abs(to_host(x)) >= limit]).size:
            raise ValueError(message.format(f"{wrong[0]:.10g}"))
    result = np.asarray(function(to_host(x), *arguments), dtype).reshape(shape)
    return result if dtype == STRING else xp.asarray(result)


# Calls `function(array, *arguments)` when the step runs. The result's shape must be known before.
look_up = Primitive(
    "look_up",
    forward=_forward,
    shape=lambda x, function, arguments, shape, dtype: shape,
    dtype=lambda x, function, arguments, shape, dtype: dtype,
)


def as_texts(items: Iterable[Any], encoding: str = "utf-8") -> list[str]:
    """Return strings for strings and bytes, or explain."""
    return [item if type(item) is str else _as_text(item, encoding) for item in items]


def _as_text(item: object, encoding: str) -> str:
    if isinstance(item, bytes):
        return item.decode(encoding)
    if isinstance(item, str):
        return str(item)
    raise TypeError(
        f"Expected text, but got {item!r}. Fill gaps in a text column, as `column.fillna('')` "
        "does. Numbers go through IntegerLookup."
    )


def as_salt(salt: Any) -> list[int] | None:
    """Return the two halves of a key, given one integer for both or a pair."""
    return None if salt is None else list(integers("salt", salt, 2, 0))


def hasher(salt: list[int] | None) -> Callable[[Any], int]:
    """Return Keras' hash of a token's text: FarmHash's Fingerprint64, or SipHash-2-4 if salted."""
    try:
        library = importlib.import_module("farmhash" if salt is None else "siphashc")
    except ImportError:
        raise ImportError(
            "Hashing tokens, which several `num_oov_indices` do too, needs two small libraries: "
            "`pip install '.[hashing]'`."
        ) from None

    def as_bytes(token: Any) -> bytes:
        return token if isinstance(token, bytes) else str(token).encode()

    if salt is None:
        return lambda token: library.Fingerprint64(as_bytes(token))
    key = struct.pack("<2Q", *salt)
    return lambda token: library.siphash(key, as_bytes(token))
