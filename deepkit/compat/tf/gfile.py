"""`tf.io.gfile`, for files on this machine."""

from __future__ import annotations

import errno
import glob
import os
import re
import shutil
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self

from deepkit.compat.tf.spelling import Names
from deepkit.core.aliases import Function
from deepkit.core.errors import one_of
from deepkit.data.reading import paths_in
from deepkit.files import patiently


def local(path: Any) -> str:
    """Return the path in a string, bytes or a tensor."""
    (name,) = paths_in(path)
    if re.match(r"\w\w+://", name := name.removeprefix("file://")):
        raise OSError(f"deepkit reads files on this machine, and {name} is none. Copy it here.")
    return name


class GFile:
    """A file. As text it is UTF-8. Lines are read without their carriage returns."""

    def __init__(self, name: Any, mode: str = "r") -> None:
        one_of("mode", mode.replace("b", ""), ("r", "w", "a", "r+", "w+", "a+"))
        text: Any = {} if "b" in mode else {"encoding": "utf-8", "newline": "\n"}
        self._file = open(local(name), mode, **text)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, file_content: str | bytes) -> None:
        content = file_content.encode() if isinstance(file_content, str) else file_content
        getattr(self._file, "buffer", self._file).write(content)

    def read(self, n: int = -1) -> Any:
        return self._file.read(n)

    def readline(self) -> Any:
        line = self._file.readline()
        return line.replace("\r", "") if isinstance(line, str) else line.replace(b"\r", b"")

    def readlines(self) -> list[Any]:
        return list(self)

    def size(self) -> int:
        self._file.flush()
        return os.fstat(self._file.fileno()).st_size

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_file"), name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    is_directory: bool


def stat(path: Any) -> FileStatistics:
    file = Path(local(path))
    return FileStatistics(file.stat().st_size, file.stat().st_mtime_ns, file.is_dir())


def _careful(move: Function) -> Function:
    def moved(src: Any, dst: Any, overwrite: bool = False) -> None:
        if not overwrite and Path(local(dst)).exists():
            raise FileExistsError(errno.EEXIST, "Pass `overwrite=True` to replace it", local(dst))
        patiently(lambda: move(local(src), local(dst)))

    return moved


def matching(pattern: Any) -> list[str]:
    """Return the paths that match one pattern, or each in a list."""
    return [path for each in paths_in(pattern) for path in sorted(glob.glob(local(each)))]


def rmtree(path: Any) -> None:
    file = Path(local(path))
    return shutil.rmtree(local(path)) if file.is_dir() else file.unlink()


def walk(top: Any, topdown: bool = True, onerror: Any = None) -> Iterator[Any]:
    return os.walk(local(top), topdown, onerror)


NAMES: Names = {
    "tf.io.gfile": {
        "GFile": GFile,
        "copy": _careful(shutil.copyfile),
        "exists": lambda path: os.path.exists(local(path)),
        "glob": matching,
        "isdir": lambda path: os.path.isdir(local(path)),
        "join": lambda path, *paths: os.path.join(*paths_in([path, *paths])),
        "listdir": lambda path: os.listdir(local(path)),
        "makedirs": lambda path: os.makedirs(local(path), exist_ok=True),
        "mkdir": lambda path: Path(local(path)).mkdir(exist_ok=True),
        "remove": lambda path: patiently(lambda: os.remove(local(path))),
        "rename": _careful(os.replace),
        "rmtree": rmtree,
        "stat": stat,
        "walk": walk,
    }
}
