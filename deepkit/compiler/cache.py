"""Machine code on disk. A damaged, full or read-only cache only costs time."""

from __future__ import annotations

import contextlib
import hashlib
import os
import time
from pathlib import Path

from deepkit.files import cache_folder, write_atomically

MOST_BYTES = 2**28  # beyond this, the code that has lain unused the longest goes
_DAY, _BLOCK = 24 * 3600, 4096  # in seconds; and the least that a file takes on a disk
_added = 0  # bytes, since this process last trimmed the cache


def _path(key: str) -> Path:
    return cache_folder() / "kernels" / key


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(key) + code).digest()


def load(key: str) -> bytes | None:
    """Return the code stored under `key`, if it is there and whole."""
    try:
        content = _path(key).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(_path(key))  # it is in use, so it is the last to be trimmed
    checksum, code = content[:32], content[32:]
    return code if checksum == _checksum(key, code) else None


def store(key: str, code: bytes) -> None:
    """Keep `code` for later processes, if the folder allows it."""
    with contextlib.suppress(OSError):
        _path(key).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(_path(key), _checksum(key, code) + code)
        _trim_if_due(len(code))


def _trim_if_due(added: int) -> None:
    """Listing the folder takes a while: do it once a day, or when this process has added much."""
    global _added
    _added, stamp = _added + added, _path(".trimmed")
    if (
        _added < MOST_BYTES // 8
        and stamp.exists()
        and abs(time.time() - stamp.stat().st_mtime) < _DAY
    ):
        return
    _added, entries = 0, []
    stamp.touch()
    for entry in os.scandir(stamp.parent):
        with contextlib.suppress(OSError):  # another process may be trimming too
            entries.append((entry.stat().st_mtime, max(entry.stat().st_size, _BLOCK), entry.path))
    room = MOST_BYTES
    for _, size, path in sorted(entries, reverse=True):
        if (room := room - size) < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)
