"""What the sources that read files share: their paths, unpacking, and passing over errors."""

from __future__ import annotations

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any

from deepkit.core.errors import one_of

COMPRESSIONS = (None, "gzip", "zlib")
GZIP_START = b"\x1f\x8b"
BAD_PACKING = (EOFError, gzip.BadGzipFile, zlib.error)
BAD_DATA = (ValueError, OSError, IndexError, ArithmeticError)  # as against faults in the code

# Set while `ignore_errors` asks the steps before it for an element. It is told of each error.
on_error: ContextVar[Callable[[Exception], None] | None] = ContextVar("on_error", default=None)


def tolerantly(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Like `map`, but under `ignore_errors` leave out the items that fail."""
    report = on_error.get()

    def survivors(report: Callable[[Exception], None]) -> Iterator[Any]:
        for item in items:
            try:
                result = function(item)
            except TypeError:
                raise
            except BAD_DATA as error:
                report(error)
            else:
                yield result

    return survivors(report) if report else map(function, items)


def ignoring(
    items: Callable[[], Iterable[Any]], report: Callable[[Exception], None]
) -> Iterator[Any]:
    """Yield `items()`, with `on_error` set only while they are being made."""

    def lazily() -> Iterator[Any]:
        yield from items()

    stream, end = lazily(), object()
    while True:
        token = on_error.set(report)
        try:
            item = next(stream, end)
        finally:
            on_error.reset(token)
        if item is end:
            return
        yield item


def to_first_error(items: Iterable[Any]) -> Iterator[Any]:
    """Yield a file's items. Under `ignore_errors`, damage only ends this file."""
    try:
        yield from items
    except BAD_DATA as error:
        if (report := on_error.get()) is None:
            raise
        report(error)


def paths_in(paths: Any) -> Iterator[str]:
    """Yield one path, or those in a list, a tensor or a data set."""
    if hasattr(paths, "tolist"):
        paths = paths.tolist()
    if isinstance(paths, (str, bytes, os.PathLike)):
        yield os.fsdecode(paths)
    elif isinstance(paths, Iterable):
        for each in paths:
            yield from paths_in(each)
    else:
        raise TypeError(f"Expected the path of a file, or a list of them, but got {paths!r}.")


def compression_of(name: str | None) -> str | None:
    """Return one of `COMPRESSIONS`, for its name in any case."""
    return one_of("compression", name.lower() if name else None, COMPRESSIONS)


@contextlib.contextmanager
def unpacked(
    path: str, compression: str | None, is_plain: Callable[[bytes], bool] | None = None
) -> Iterator[Any]:
    """Open a file for its bytes. gzip shows itself, unless `is_plain` knows the start better."""
    with open(path, "rb") as file:
        start = file.peek(64)
        if not compression and start.startswith(GZIP_START) and not (is_plain and is_plain(start)):
            compression = "gzip"
        if compression == "gzip":
            with gzip.GzipFile(fileobj=file) as content:
                yield content
        else:
            yield io.BufferedReader(_Inflating(file)) if compression else file


class _Inflating(io.RawIOBase):
    """Reads a zlib stream, for which Python has no file object."""

    def __init__(self, file: Any) -> None:
        self.file, self.state = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self.state.eof:
            packed = self.state.unconsumed_tail or self.file.read(2**16)
            if piece := self.state.decompress(packed, len(buffer)):
                buffer[: len(piece)] = piece
                return len(piece)
            if not packed and not self.state.eof:
                raise EOFError("the compressed data end too soon")
        return 0
