"""Where data sets are looked for, and how they are fetched when they aren't there."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import sys
import time
import urllib.parse
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from deepkit.files import cache_folder, replacing
from deepkit.messages import is_interactive_logging_enabled, say

if TYPE_CHECKING:
    from requests import RequestException
    from urllib3 import Retry

KERAS_SERVER = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
_DEBIAN = Path("/usr/share/datasets")
_RETRIES, _FIRST_PAUSE, _LONGEST_PAUSE = 3, 0.5, 60  # pauses are in seconds, and double
_PASSING = (408, 429, *range(500, 600))  # statuses that say "not now" rather than "no"


class Wishes(NamedTuple):
    """What a caller asks of the loaders that it calls."""

    folder: Path | None = None  # to look in first, and to download to
    download: bool = True
    progress_bar: bool = True


_NO_WISHES = Wishes()
_wishes = ContextVar("wishes", default=_NO_WISHES)


@contextlib.contextmanager
def following(wishes: Wishes) -> Iterator[None]:
    """Make the loaders in a block follow these wishes."""
    token = _wishes.set(wishes)
    try:
        yield
    finally:
        _wishes.reset(token)


def home_of(name: str) -> Path:
    """Return the folder where deepkit keeps a data set."""
    return folder / name if (folder := _wishes.get().folder) else _usual_home(name)


def _usual_home(name: str) -> Path:
    chosen = os.environ.get("DEEPKIT_DATA")
    return (Path(chosen).expanduser() if chosen else cache_folder() / "datasets") / name


def keras_folder() -> Path:
    """Return the folder where Keras keeps its downloads."""
    return Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "datasets"


def folders_for(name: str) -> list[Path]:
    """Return the folders that may hold a data set, in the order in which they count."""
    dashed = name.replace("_", "-")
    folders = [home(each) for home in (home_of, _usual_home) for each in (name, dashed)]
    folders.append(cache_folder() / "datasets" / name)
    return list(dict.fromkeys([*folders, keras_folder() / dashed, _DEBIAN / dashed]))


def is_offline() -> bool:
    """Say whether `DEEPKIT_OFFLINE` or the caller forbids connections."""
    setting = os.environ.get("DEEPKIT_OFFLINE", "").strip().lower()
    return setting not in ("", "0", "false", "no") or not _wishes.get().download


def has_checksum(path: Path, checksum: str) -> bool:
    """Compare a file with a SHA-256 or, if `checksum` is as short as one, an MD5."""
    digest = hashlib.new("md5" if len(checksum) == 32 else "sha256", usedforsecurity=False)
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: digest).hexdigest() == checksum.lower()


def published(
    name: str,
    file: str,
    checksum: str,
    kept_as: str | None = None,
    aliases: Sequence[str] = (),
    server: str | None = None,
) -> Path:
    """Return a published file, from any local copy that has its checksum, or downloaded.

    It is kept in the folder of the data set `name`. `aliases` are other names that it may have.
    The server is Keras', unless another is given.
    """
    target = home_of(name) / (kept_as or file)
    folders = [*folders_for(name), home_of(""), _usual_home(""), keras_folder()]
    paths = [folder / each for folder in folders for each in (kept_as or file, *aliases)]
    present = [path for path in dict.fromkeys(paths) if path.is_file()]
    for path in present:
        if has_checksum(path, checksum):
            return path
    if target in present:
        raise ValueError(
            f"{target} is not the published {file}: its checksum differs. Move it away, and it "
            "is downloaded again."
        )
    advice = f"Put it at {target}, or set DEEPKIT_DATA to a folder that holds it in {name}/."
    advice += "".join(f" {path} is not it: its checksum differs." for path in present)
    return download((server or KERAS_SERVER) + file, checksum, target, advice)


class _WrongChecksum(OSError, ValueError):
    """A download has failed, and Keras raises a ValueError for this way of failing."""


def download(url: str, checksum: str | None, target: Path, by_hand: str) -> Path:
    """Fetch a file to `target`, whole and with the right checksum or not at all.

    `by_hand` tells the user what to do instead, if that fails. A failure that may pass, such as a
    busy server or a broken connection, is tried again three times.
    """
    address = urllib.parse.urlsplit(url)
    if address.scheme not in ("http", "https", "file"):
        raise ValueError(f"{url!r} is no address. One begins with https://, http:// or file://.")
    if is_offline() and address.scheme != "file":
        why = "DEEPKIT_OFFLINE is set" if _wishes.get().download else "`download=False` was given"
        raise FileNotFoundError(f"{why}, so {url} isn't downloaded. {by_hand}")
    say(f"Downloading {url}", file=sys.stderr)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Each process has its own partial file, so several may fetch at once.
    with replacing(target, ".part") as partial:
        try:
            _transfer(address, partial)
        except OSError as error:
            raise OSError(f"{url} could not be downloaded ({error}). {by_hand}") from None
        if checksum and not has_checksum(partial, checksum):
            raise _WrongChecksum(f"What came from {url} has the wrong checksum. {by_hand}")
    return target


def download_from_any(urls: Sequence[str], checksum: str, target: Path, by_hand: str) -> Path:
    """Fetch a file from the first of several addresses that gives it."""
    failures = []
    for url in () if is_offline() else urls[:-1]:
        try:
            return download(url, checksum, target, "")
        except OSError as error:
            failures.append(str(error).strip())
    return download(urls[len(failures)], checksum, target, " ".join([*failures, by_hand]))


def _transfer(address: urllib.parse.SplitResult, path: Path) -> None:
    if address.scheme == "file":
        from urllib.request import url2pathname

        shutil.copyfile(url2pathname(address.path), path)
        return None
    import pooch
    import requests
    import urllib3

    is_watched = _wishes.get().progress_bar and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    fetch = pooch.HTTPDownloader(
        progressbar=is_watched and is_interactive_logging_enabled(), timeout=30
    )
    # Pooch's own retries would repeat a 404, and those inside urllib3 miss a body that is cut off.
    retry = urllib3.Retry(_RETRIES, status_forcelist=_PASSING)
    while True:
        try:
            return fetch(address.geturl(), str(path), None)
        except requests.RequestException as error:
            if not retry.total or not _is_passing(error, retry):
                raise
            pause = _FIRST_PAUSE * 2 ** len(retry.history)
            if error.response is not None:
                with contextlib.suppress(urllib3.exceptions.InvalidHeader):
                    pause = retry.get_retry_after(error.response.raw) or pause
            say(f"That failed ({error}). Trying again.", file=sys.stderr)
        time.sleep(min(pause, _LONGEST_PAUSE))
        retry = retry.increment()


def _is_passing(error: RequestException, retry: Retry) -> bool:
    from requests import exceptions

    if isinstance(error, exceptions.HTTPError):
        return error.response is not None and retry.is_retry("GET", error.response.status_code)
    breaks = (exceptions.ConnectionError, exceptions.Timeout, exceptions.ChunkedEncodingError)
    return isinstance(error, breaks) and not isinstance(error, exceptions.SSLError)
