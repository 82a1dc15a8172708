"""Where deepkit keeps files for its user, and how it writes them."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from deepkit.core.errors import warn
from deepkit.core.world import world

FilePath = str | os.PathLike[str]

# On Windows, an open file can't be replaced or removed. Virus scanners, indexers and OneDrive open
# each new file for a moment. These pauses, in seconds, add up to five.
_PAUSES = (0.01, 0.02, 0.05, 0.12, 0.3, 0.5, 1, 1, 1, 1)


class BusyFile(PermissionError):
    """A file can't be replaced. It is unchanged, and the new one is whole, at `kept`."""

    kept: Path


def cache_folder() -> Path:
    """Return `DEEPKIT_CACHE`, or else deepkit's part of the user's own cache folder."""
    if chosen := os.environ.get("DEEPKIT_CACHE"):
        return Path(chosen).expanduser()
    import platformdirs

    return platformdirs.user_cache_path("deepkit", appauthor=False)


def is_busy(error: OSError) -> bool:
    """Say whether the error is one that an open file gives, here or on a Windows share."""
    return isinstance(error, PermissionError) or error.errno in (errno.EBUSY, errno.ETXTBSY)


def patiently(action: Callable[[], object]) -> None:
    """Do something to a file, and try again for a while if another program has it open."""
    for pause in _PAUSES:
        try:
            action()
            return
        except OSError as error:
            if not is_busy(error):
                raise
        time.sleep(pause)
    action()


def spare_name(path: Path) -> Path:
    """Return where what is meant for `path` goes while that is busy. The ending stays the same."""
    return path.with_name(f"deepkit-unsaved-{path.name}")


@contextlib.contextmanager
def going_on_if_busy() -> Iterator[None]:
    """For saves during training, which a file that stays open must not end."""
    try:
        yield
    except BusyFile as error:
        warn(error.strerror or str(error))


def _set_aside(new: Path, path: Path, cause: OSError) -> BusyFile:
    with contextlib.suppress(OSError):  # then it keeps its passing name
        new = new.replace(spare_name(path))
    error = BusyFile(
        cause.errno,
        f"Can't replace {str(path)!r} ({cause.strerror}): close any program that has it open, and "
        f"see that it isn't read-only. It is unchanged, and the new file is {str(new)!r}.",
    )
    error.kept = new
    return error


@contextlib.contextmanager
def replacing(path: Path, ending: str = ".tmp") -> Iterator[Path]:
    """Give a new name beside `path`. If the block succeeds, that file takes its place."""
    temporary = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}{ending}")
    is_wanted = False
    try:
        yield temporary
        try:
            patiently(lambda: os.replace(temporary, path))
        except OSError as error:
            if is_wanted := is_busy(error) and not path.is_dir():
                raise _set_aside(temporary, path, error) from error
            raise
    finally:
        if not is_wanted:
            with contextlib.suppress(OSError):  # which would hide why the block failed
                temporary.unlink()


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
        patiently(lambda: Path(path).unlink(missing_ok=True))
        return
    target = Path(os.path.realpath(path))  # a link stays a link
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Can't save to {str(path)!r}: it is a folder or a device.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(target, content, durably=True)
    except BusyFile:
        raise
    except OSError as error:
        kept = ". The earlier file is unchanged" if target.exists() else ""
        raise OSError(error.errno, f"Can't save {str(path)!r}: {error.strerror}{kept}") from error
