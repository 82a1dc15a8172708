"""`get_file`: any file from the web, fetched once, and unpacked if it is an archive."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import urllib.parse
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from deepkit.core.errors import one_of, warn
from deepkit.datasets import sources

_DIGITS = {"md5": "{32}", "sha256": "{64}", "auto": "{32}([0-9a-f]{32})?"}

try:
    from lzma import LZMAError
except ImportError:  # a Python that was built without it
    LZMAError = EOFError  # type: ignore[assignment,misc]

# What the standard library's decompressors and archives raise for a damaged file.
DAMAGE: tuple[type[Exception], ...] = (OSError, ValueError, EOFError, RuntimeError, OverflowError)
DAMAGE += (IndexError, zlib.error, LZMAError, zipfile.BadZipFile)
# The errors of the system that an archive's content can cause, as a file named like a folder.
_ARCHIVES_FAULT = (
    None,
    errno.EINVAL,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.ENAMETOOLONG,
)


def get_file(
    fname: str | os.PathLike[str] | None = None,
    origin: str | None = None,
    untar: bool = False,
    md5_hash: str | None = None,
    file_hash: str | None = None,
    cache_subdir: str = "datasets",
    hash_algorithm: str = "auto",
    extract: bool = False,
    archive_format: str | None = "auto",
    cache_dir: str | os.PathLike[str] | None = None,
    force_download: bool = False,
) -> str:
    """Return the path of a local copy of the file at `origin`, downloading it if there is none.

    It is kept as `cache_dir/cache_subdir/fname`: by default among deepkit's data sets, under the
    name that it has at `origin`. A copy that doesn't match `file_hash` is replaced. With `extract`,
    a tar or zip archive is unpacked into a folder beside it, whose path is returned.
    """
    if origin is None:
        raise ValueError("`get_file` needs `origin`, the address to download from.")
    name = os.fspath(fname or urllib.parse.urlsplit(origin).path.rpartition("/")[2])
    if name in ("", "..") or Path(name).name != name:
        raise ValueError(f"`fname` must be a file's name, not {name!r}. Folders go in `cache_dir`.")
    one_of("archive_format", archive_format, ("auto", "tar", "zip", None))
    checksum = file_hash or md5_hash
    digits = _DIGITS[one_of("hash_algorithm", hash_algorithm, _DIGITS)]
    if checksum and not re.fullmatch(f"[0-9a-f]{digits}", checksum.lower()):
        raise ValueError(f"{checksum!r} is no checksum: a SHA-256 has 64 hex digits, an MD5 32.")

    unpacked = name  # the names are Keras', since courses go on from the path that they get
    if (extract or untar) and fname and "." in name:
        unpacked = f"{name.partition('.')[0]}_extracted"
    elif extract or untar:
        name += "_archive"
    if cache_dir is not None:
        folders = [Path(cache_dir).expanduser() / cache_subdir]
    else:
        home = sources.home_of("" if cache_subdir == "datasets" else cache_subdir)
        folders = [home, sources.keras_folder().parent / cache_subdir]
    copies = (
        folder / name for folder in folders if not force_download and (folder / name).is_file()
    )
    path = next((p for p in copies if not checksum or sources.has_checksum(p, checksum)), None)
    if path is None:
        target = folders[0] / name
        path = sources.download(origin, checksum, target, f"You can put it at {target} yourself.")
    if extract or untar:
        unpack(path, folders[0] / unpacked, "tar" if untar else archive_format)
        return str(folders[0] / unpacked)
    return str(path)


def unpack(archive: Path, folder: Path, kind: str | None) -> None:
    """Unpack files and folders, after checking that all stay inside `folder` and fit the disk."""
    import tarfile

    with _damage_named(archive, tarfile.TarError):
        is_tar = kind in ("auto", "tar") and tarfile.is_tarfile(archive)
        is_zip = not is_tar and kind in ("auto", "zip") and zipfile.is_zipfile(archive)
    if is_tar:
        with contextlib.ExitStack() as stack:
            with _damage_named(archive, tarfile.TarError):
                tar = stack.enter_context(tarfile.open(archive))
                plain = [member for member in tar if member.isfile() or member.isdir()]
            _make_room(archive, folder, [(member.name, member.size) for member in plain])
            if others := len(tar.getmembers()) - len(plain):
                warn(f"{others} links or devices in {archive} are not unpacked.")
            tar.extraction_filter = getattr(tarfile, "data_filter", None)  # from Python 3.11.4
            with _damage_named(archive, tarfile.TarError):
                tar.extractall(folder, plain)
    elif is_zip:
        with _damage_named(archive):
            zipped = zipfile.ZipFile(archive)
        with zipped:
            _make_room(archive, folder, [(m.filename, m.file_size) for m in zipped.infolist()])
            with _damage_named(archive):
                zipped.extractall(folder)
    else:
        raise ValueError(
            f"{archive} is no {'tar or zip' if kind == 'auto' else kind} archive. The address "
            "may lead to a web page; after correcting it, pass `force_download=True`."
        )


@contextlib.contextmanager
def _damage_named(archive: Path, *others: type[Exception]) -> Iterator[None]:
    try:
        yield
    except MemoryError:  # the header of an LZMA stream says how much it wants
        raise ValueError(f"{archive} asks for more memory than there is. Is it damaged?") from None
    except DAMAGE + others as error:
        if getattr(error, "errno", None) not in _ARCHIVES_FAULT:
            raise  # the disk is full, or not ours to write to
        raise ValueError(f"{archive} is damaged ({error}). Pass `force_download=True`.") from None


def _make_room(archive: Path, folder: Path, members: list[tuple[str, int]]) -> None:
    root, needed = folder.resolve(), 0
    for name, size in members:
        with _damage_named(archive):
            is_inside = (path := (root / name).resolve()).is_relative_to(root)
            is_there = is_inside and path.is_file() and path.stat().st_size >= size
        if not is_inside:
            raise ValueError(f"{archive} isn't unpacked: {name!r} would land outside its folder.")
        needed += 0 if is_there else max(size, 0)
    root.mkdir(parents=True, exist_ok=True)
    if needed > (free := shutil.disk_usage(root).free):
        raise OSError(f"{archive} unpacks to {needed:,} bytes, but {root} has room for {free:,}.")
