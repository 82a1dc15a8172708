"""Published archives of many small files, any of which can be read without the others.

A compressed tar can only be read from its start. So each archive is checked once, and the files
that matter are copied into an uncompressed zip, where each has an address and a checksum.
"""

from __future__ import annotations

import os
import re
import threading
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from deepkit.datasets import sources
from deepkit.datasets.files import DAMAGE
from deepkit.files import cache_folder, replacing


class Archive(NamedTuple):
    """Where an archive is published, and a pattern for the names of the files that matter."""

    url: str
    sha256: str
    pattern: str
    is_sound: Callable[[bytes], bool] = lambda content: True

    def members(self, data_set: str) -> list[Member]:
        """Return those files, from a local copy if there is one."""
        server, _, file = self.url.rpartition("/")
        name = f"{file.partition('.')[0]}.{self.sha256[:8]}.zip"
        copies = (folder / name for folder in sources.folders_for(data_set))
        if (path := next(filter(Path.is_file, copies), None)) is None:
            aliases = [f"{file}_archive"]  # as `get_file` keeps it
            whole = sources.published(data_set, file, self.sha256, None, aliases, f"{server}/")
            home = sources.home_of(data_set)
            is_ours = whole.parent == home and os.access(home, os.W_OK)
            path = (home if is_ours else cache_folder() / "datasets" / data_set) / name
            self._repack(whole, path)
        store = _Store(path)
        return [Member(store, name) for name in store.names]

    def _repack(self, whole: Path, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target, ".part") as partial, zipfile.ZipFile(partial, "x") as packed:
            for name, content in _contents(whole, re.compile(self.pattern)):
                if self.is_sound(content):
                    packed.writestr(name, content)
            if not packed.namelist():
                raise ValueError(f"{whole} holds none of the data set's files. Move it away.")


def _contents(path: Path, pattern: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    import tarfile

    damage: tuple[type[Exception], ...] = (*DAMAGE, tarfile.TarError)
    try:
        if path.name.removesuffix("_archive").endswith(".zip"):
            with zipfile.ZipFile(path) as zipped:
                for name in filter(pattern.fullmatch, zipped.namelist()):
                    yield name, zipped.read(name)
            return
        with tarfile.open(path) as tar:
            for member in tar:
                name = member.name.removeprefix("./")
                if pattern.fullmatch(name) and (file := tar.extractfile(member)):
                    yield name, file.read()
    except damage as error:
        raise ValueError(f"{path} is damaged ({error}). Move it away.") from None


class _Store:
    """An open zip file, for any thread, and for processes that are forked later."""

    _zip: zipfile.ZipFile

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._open()
        self.names = self._zip.namelist()

    def _open(self) -> None:
        try:
            self._zip = zipfile.ZipFile(self.path)
        except DAMAGE as error:
            raise self._damaged(error) from None
        self._lock, self._process = threading.Lock(), os.getpid()

    def read(self, name: str) -> bytes:
        if self._process != os.getpid():  # it would share its place in the file with its parent
            self._open()
        try:
            with self._lock:
                return self._zip.read(name)
        except DAMAGE as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> ValueError:
        first = " Windows allows that once this Python has ended." * (os.name == "nt")
        return ValueError(
            f"{self.path} is damaged ({error}). Delete it, and it is made again.{first}"
        )


class Member:
    """One file in an archive."""

    __slots__ = ("_store", "name")

    def __init__(self, store: _Store, name: str) -> None:
        self._store, self.name = store, name

    @property
    def folder(self) -> str:
        """The name of the folder that it lies in."""
        return self.name.split("/")[-2]

    def read(self) -> bytes:
        return self._store.read(self.name)
