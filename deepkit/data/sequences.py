"""Sequences of different lengths, as one array."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from deepkit.configs.arguments import integer
from deepkit.core.aliases import Nest
from deepkit.core.dtypes import DTypeLike
from deepkit.core.errors import one_of


def pad_sequences(
    sequences: Iterable[Nest],
    maxlen: int | None = None,
    dtype: DTypeLike = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: object = 0.0,
) -> np.ndarray:
    """Pad or cut each sequence to `maxlen` steps, by default the longest one's.

    `padding` and `truncating` say at which end: "pre" or "post". The result has the shape
    `(sequences, maxlen, ...)`. Sequences of floats need `dtype="float32"`, or they are rounded off.

    >>> deepkit.utils.pad_sequences([[1, 2, 3], [4]], maxlen=2).tolist()
    [[2, 3], [0, 4]]
    """
    one_of("padding", padding, ("pre", "post"))
    one_of("truncating", truncating, ("pre", "post"))
    if isinstance(value, str) and np.dtype(dtype).kind not in "OUS":
        raise ValueError(f"Padding with the text {value!r} needs `dtype=object`.")
    rows = [_as_steps(sequence, dtype) for sequence in sequences]
    length = max(map(len, rows), default=0) if maxlen is None else integer("maxlen", maxlen, 0)
    step = next((row.shape[1:] for row in rows if len(row)), ())
    if np.dtype(dtype).itemsize == 0:  # text of no stated width gets that of the longest
        dtype = np.result_type(np.asarray(value, dtype), *{row.dtype for row in rows})
    padded = np.full((len(rows), length, *step), value, dtype)
    for number, row in enumerate(rows):
        if len(row) and row.shape[1:] != step:
            raise ValueError(
                f"The steps of sequence {number} have shape {row.shape[1:]}, but earlier ones have "
                f"{step}. Only the number of steps may differ."
            )
        if count := min(len(row), length):
            kept = row[-count:] if truncating == "pre" else row[:count]
            padded[number, slice(-count, None) if padding == "pre" else slice(count)] = kept
    return padded


def _as_steps(sequence: Any, dtype: DTypeLike) -> np.ndarray:
    if isinstance(sequence, (str, bytes)):
        raise ValueError(
            "`pad_sequences` takes sequences of token ids, but got text. Turn it into ids first, "
            "with TextVectorization or `Tokenizer.texts_to_sequences`."
        )
    steps = np.asarray(sequence, dtype)
    if not steps.ndim:
        raise ValueError(
            f"`pad_sequences` takes a list of sequences, but {sequence!r} is none. For a single "
            "sequence, write `[sequence]`."
        )
    return steps
