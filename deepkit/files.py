"""Where deepkit keeps files for its user, and how it writes them."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from deepkit.core.world import world

FilePath = str | os.PathLike[str]


def cache_folder() -> Path:
    """Return `DEEPKIT_CACHE`, or else deepkit's part of the user's own cache folder."""
    if chosen := os.environ.get("DEEPKIT_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("deepkit", appauthor=False)


@contextlib.contextmanager
def replacing(path: Path, ending: str = ".tmp") -> Iterator[Path]:
    """Give a new name beside `path`. If the block succeeds, that file takes its place."""
    temporary = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}{ending}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes, durably: bool = False) -> None:
    """Write a file so that readers see all of the new content or none of it.

    `durably` also waits for the disk, so that the same holds after a power cut.
    """
    with replacing(path) as temporary:
        with temporary.open("xb") as file:
            file.write(content)
            if durably:
                file.flush()
                os.fsync(file.fileno())
        with contextlib.suppress(OSError):
            shutil.copymode(path, temporary)
    if durably:
        with contextlib.suppress(OSError):  # not every system can open or sync a folder
            folder = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def put_file(path: str | os.PathLike[str], content: bytes | None) -> None:
    """Replace one of the user's files, making its folders; or, given None, remove it.

    Every saved model, checkpoint, backup and export goes through here. Of several processes, only
    the first writes.
    """
    world().once(lambda: put_file_here(path, content))


def put_file_here(path: str | os.PathLike[str], content: bytes | None) -> None:
    """Like `put_file`, for code that only the first process runs."""
    if content is None:
        Path(path).unlink(missing_ok=True)
        return
    target = Path(os.path.realpath(path))  # a link stays a link
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Can't save to {str(path)!r}: it is a folder or a device.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, content, durably=True)
    except OSError as error:
        kept = ". The earlier file is unchanged" if target.exists() else ""
        raise OSError(error.errno, f"Can't save {str(path)!r}: {error.strerror}{kept}") from error
