"""`tf.io`: whole files, raw bytes, and the writer of TFRecord files."""

from __future__ import annotations

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deepkit import data
from deepkit.compat.tf.gfile import local, matching
from deepkit.compat.tf.spelling import Names, functions
from deepkit.compat.tf.strings import as_bytes, each_string
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype
from deepkit.core.tensor import Tensor, TensorLike, wrap


@dataclass
class TFRecordOptions:
    """How a TFRecord file is compressed."""

    compression_type: str | None = None
    compression_level: int | None = None


class TFRecordWriter(data.TFRecordWriter):
    """Takes `TFRecordOptions`, or the name of a compression."""

    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        given = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        level = -1 if given.compression_level is None else given.compression_level
        super().__init__(local(path), given.compression_type, level)


def write_file(filename: TensorLike, contents: TensorLike) -> None:
    path, content = Path(local(filename)), as_bytes(contents).item()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def decode_raw(
    input_bytes: TensorLike,
    out_type: DTypeLike,
    little_endian: bool = True,
    fixed_length: int | None = None,
) -> Tensor:
    strings, dtype = as_bytes(input_bytes), as_dtype(out_type)
    rows = strings.ravel().tolist()
    if fixed_length is not None:
        rows = [row[:fixed_length].ljust(fixed_length, b"\0") for row in rows]
    lengths = set(map(len, rows)) or {0}
    if len(lengths) > 1 or min(lengths) % dtype.itemsize:
        raise ValueError(
            f"The strings need one length, a multiple of {dtype.itemsize}, but have "
            f"{sorted(lengths)}. `fixed_length` pads and cuts them."
        )
    flat = np.frombuffer(b"".join(rows), dtype)
    flat = flat if little_endian else flat.byteswap()
    return wrap(flat.reshape(*strings.shape, min(lengths) // dtype.itemsize))


def _to_base64(content: bytes, pad: bool) -> bytes:
    return base64.urlsafe_b64encode(content).rstrip(b"" if pad else b"=")


def _from_base64(content: bytes) -> bytes:
    return base64.b64decode(content + b"=" * (-len(content) % 4), b"-_", validate=True)


NAMES: Names = {
    "tf.io": functions(
        decode_base64=lambda input: each_string(input, STRING, _from_base64),
        decode_raw=decode_raw,
        encode_base64=lambda input, pad=False: each_string(input, STRING, _to_base64, pad),
        matching_files=lambda pattern: Tensor(sorted(matching(pattern)), STRING),
        read_file=lambda filename: data.read_file(local(filename)),
        write_file=write_file,
    )
    | {"TFRecordOptions": TFRecordOptions, "TFRecordWriter": TFRecordWriter}
}
