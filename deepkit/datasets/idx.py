"""The IDX format, in which MNIST and its relatives come."""

from __future__ import annotations

import gzip
import math
import os
import struct
import zlib
from collections.abc import Sequence
from typing import IO

import numpy as np

MAX_BYTES = 2**33
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BEST_GZIP_RATIO = 1032
_CHUNK = 2**24


def read_idx(path: str | os.PathLike[str]) -> np.ndarray:
    """Return the array in an IDX file, gzipped or not, whatever its name. The limit is 8 GiB.

    The format is two zero bytes, a byte for the dtype, one for the number of axes, each axis' size
    in four bytes, and then the elements. All numbers are big-endian.
    """
    with open(path, "rb") as file:
        room = os.fstat(file.fileno()).st_size
        is_gzipped = file.peek(2)[:2] == b"\x1f\x8b"
        try:
            if not is_gzipped:
                return _read(file, room)
            with gzip.open(file) as unpacked:
                return _read(unpacked, room * _BEST_GZIP_RATIO)  # type: ignore[arg-type]
        except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{os.fspath(path)} is not a whole IDX file: {error}. Fetch it again, and copy it "
                "as binary data."
            ) from None


def _read(file: IO[bytes], room: int) -> np.ndarray:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _DTYPES:
        raise ValueError(f"it begins with {magic!r} rather than with two zeros and a dtype")
    sizes = file.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise ValueError("it ends within its header")
    shape, dtype = struct.unpack(f">{magic[3]}I", sizes), np.dtype(_DTYPES[magic[2]])
    elements = read_elements(file, shape, dtype, room)
    return elements.astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def read_elements(file: IO[bytes], shape: Sequence[int], dtype: np.dtype, room: int) -> np.ndarray:
    """Return the rest of a file as a vector, if it is what a header has announced."""
    size = math.prod(shape) * dtype.itemsize
    if size > min(room, MAX_BYTES):
        limit = "the limit of 8 GiB" if size > MAX_BYTES else "the file can hold"
        raise ValueError(f"its header announces shape {shape}, which is more than {limit}")
    content = bytearray()  # it grows only as fast as the file proves its header right
    while len(content) < size and (chunk := file.read(min(size - len(content), _CHUNK))):
        content += chunk
    if len(content) != size or file.read(1):
        raise ValueError(f"its content doesn't have the {size} bytes that shape {shape} needs")
    return np.frombuffer(content, dtype)
