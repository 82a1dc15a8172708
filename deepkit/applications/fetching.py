"""From a published file to a local copy. Only a file that is whole ever enters the cache."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from deepkit.applications import published
from deepkit.datasets import sources
from deepkit.files import replacing
from deepkit.saving import hdf5
from deepkit.saving.files import reading


class UnusableFile(ValueError):
    """A weights file is damaged, or for another network."""


@contextlib.contextmanager
def local_copy(file: published.File) -> Iterator[Path]:
    """Give a copy from deepkit's cache, from Keras', or else from the server.

    A download that has no checksum is on trial: it is kept only if the block succeeds with it.
    """
    ours, theirs = sources.home_of("models"), sources.keras_folder().parent / "models"
    address, target = published.SERVER + file.place, ours / file.name
    names = dict.fromkeys([file.name, file.place.rpartition("/")[2]])
    present = [path for home in (ours, theirs) for name in names if (path := home / name).is_file()]
    if whole := next((path for path in present if _is_whole(path, file.checksum)), None):
        try:
            yield whole
        except UnusableFile as error:
            raise UnusableFile(f"{error} Delete that copy, and it is downloaded again.") from None
        return
    advice = f"Fetch it by other means, and put it at {target} or at {theirs / file.name}."
    advice += "".join(f" {path} is damaged, cut short or another file." for path in present)
    if file.checksum:
        yield sources.download(address, file.checksum, target, advice)
        return
    with replacing(target, ".part") as on_trial:
        try:
            yield sources.download(address, None, on_trial, advice)
        except UnusableFile as error:
            reason = str(error).replace(repr(str(on_trial)), "it")
            raise UnusableFile(f"What came from {address} isn't kept. {reason} {advice}") from None


def _is_whole(path: Path, checksum: str | None) -> bool:
    if checksum:
        return sources.has_checksum(path, checksum)
    try:
        with reading(path) as content, hdf5.opened(content):
            return True
    except ValueError:
        return False
