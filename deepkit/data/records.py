"""TFRecord files. A record is its length, that length's checksum, its bytes, and their checksum."""

from __future__ import annotations

import itertools
import os
import struct
import weakref
import zlib
from collections.abc import Iterator
from typing import Any, Self

from deepkit.core.tensor import Readable
from deepkit.data.reading import BAD_PACKING, compression_of, unpacked
from deepkit.files import FilePath

_HEAD = 12  # bytes
_PIECE = 2**24  # read at a time, so that a wrong length can't claim all memory


def _checksum(content: bytes) -> bytes:
    import google_crc32c

    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _is_head(head: bytes) -> bool:
    return _checksum(head[:8]) == head[8:_HEAD]


def read_records(path: str, compression: str | None = None) -> Iterator[bytes]:
    """Yield the records of a file, checking each."""
    number, place = 1, 0
    try:
        with unpacked(path, compression, _is_head) as file:
            while (record := _next_record(file, number == 1)) is not None:
                yield record
                number, place = number + 1, place + _HEAD + len(record) + 4
    except (ValueError, *BAD_PACKING) as error:
        raise ValueError(
            f"{path} can't be read from record {number} on, at byte {place:,}: {error}. Fetch or "
            "write the file again. `dataset.ignore_errors()` keeps the records before this one."
        ) from None


def _next_record(file: Any, is_first: bool) -> bytes | None:
    if not (head := file.read(_HEAD)):
        return None
    if len(head) < _HEAD:
        raise ValueError("the file is cut off")
    if not _is_head(head):
        other = ", or this is no TFRecord file, or it is compressed with zlib" * is_first
        raise ValueError(f"the record's length is damaged{other}")
    (length,) = struct.unpack_from("<Q", head)
    pieces = (file.read(min(_PIECE, length - start)) for start in range(0, length, _PIECE))
    record, checksum = b"".join(itertools.takewhile(bool, pieces)), file.read(4)
    if len(checksum) < 4:
        raise ValueError("the file is cut off")
    if checksum != _checksum(record):
        raise ValueError("the record is damaged, as its checksum shows")
    return record


class TFRecordWriter:
    """Writes strings of bytes to a file that `Dataset.from_tfrecords` and TensorFlow can read.

    `compression` is None, "gzip" or "zlib", at a `level` from 0 to 9. Use it in a `with` block, or
    `close` it.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with deepkit.data.TFRecordWriter(f"{folder}/a.tfrecord") as writer:
    ...         writer.write(b"first")
    ...     list(deepkit.data.Dataset.from_tfrecords(f"{folder}/a.tfrecord").as_numpy_iterator())
    [b'first']
    """

    def __init__(self, path: FilePath, compression: str | None = None, level: int = -1) -> None:
        bits = {"gzip": 31, "zlib": 15}.get(compression_of(compression) or "")
        self._packer = zlib.compressobj(level, wbits=bits) if bits else None
        self._file = open(os.fsdecode(path), "wb")  # noqa: SIM115
        self._finish = weakref.finalize(self, _finish, self._file, self._packer)

    def write(self, record: bytes | str) -> None:
        """Add a record. Text is written as UTF-8."""
        record = record.item() if isinstance(record, Readable) else record
        if not isinstance(record, (str, bytes, bytearray, memoryview)):
            raise TypeError(
                f"A record is a string of bytes, but got a {type(record).__name__}. For an "
                "Example, write `example.SerializeToString()`."
            )
        content = record.encode() if isinstance(record, str) else bytes(record)
        length = struct.pack("<Q", len(content))
        whole = b"".join([length, _checksum(length), content, _checksum(content)])
        if self._file.closed:
            raise ValueError(f"The writer of {self._file.name} is closed.")
        self._file.write(self._packer.compress(whole) if self._packer else whole)

    def flush(self) -> None:
        """Hand all records so far to the system."""
        if self._packer:
            self._file.write(self._packer.flush(zlib.Z_SYNC_FLUSH))
        self._file.flush()

    def close(self) -> None:
        """Finish the file."""
        self._finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _finish(file: Any, packer: Any) -> None:
    with file:
        if packer:
            file.write(packer.flush())
