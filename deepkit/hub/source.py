"""Where a model's files are: in a folder, or in a repository on Hugging Face."""

from __future__ import annotations

import os
import re
from pathlib import Path

from deepkit.files import FilePath
from deepkit.hub.extra import library
from deepkit.hub.settings import Settings

CONFIG = "config.json"
_MOST_TEXT = 2**27  # bytes of a config or a vocabulary


class Source:
    """Finds files by name, and fetches only those that are asked for."""

    def __init__(self, name_or_folder: FilePath, revision: str | None) -> None:
        if not isinstance(name_or_folder, (str, os.PathLike)):
            raise TypeError(
                "Give a name such as 'microsoft/resnet-50', or a folder, but not "
                f"{name_or_folder!r}."
            )
        self.name = os.fspath(name_or_folder)
        self.folder = Path(self.name).expanduser()
        self._is_remote = not self.folder.is_dir()
        if self.folder.is_file():
            raise ValueError(f"{self.name} is a file. Give the folder that holds {CONFIG}.")
        if not self._is_remote:
            if revision is not None:
                raise ValueError(f"{self.name} is a folder, so it has no `revision`.")
        elif isinstance(name_or_folder, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", self.name):
            # Its folder in the cache is named after a commit, from which the rest comes too.
            self.folder = self._fetch_config(revision).parent
        else:
            raise FileNotFoundError(
                f"There is no folder {self.name!r}, and it isn't a name such as "
                "'microsoft/resnet-50'."
            )

    def _fetch_config(self, revision: str | None) -> Path:
        client, errors = library("huggingface_hub"), library("huggingface_hub.errors")
        if _is_offline():
            found = client.try_to_load_from_cache(self.name, CONFIG, revision=revision)
            if not isinstance(found, str):
                raise FileNotFoundError(f"{self.name!r} is no folder here. {self.advice}")
            return Path(found)
        try:
            return Path(client.hf_hub_download(self.name, CONFIG, revision=revision))
        except (errors.HfHubHTTPError, errors.EntryNotFoundError) as error:
            raise FileNotFoundError(
                f"{self.name!r} is no folder here, and Hugging Face didn't give its {CONFIG}. "
                f"Check the name and the connection. The answer was: {error}"
            ) from None

    @property
    def advice(self) -> str:
        """A sentence for the end of an error about a missing file, if there is more to say."""
        if not (self._is_remote and _is_offline()):
            return ""
        return (
            "DEEPKIT_OFFLINE or HF_HUB_OFFLINE is set, so only huggingface_hub's cache was "
            "searched. Load the model once without, or give a folder with its files."
        )

    def find(self, file: str) -> Path | None:
        """Return the path of a file, or None if the model has no such file."""
        path = self.folder / file
        if path.is_file():
            return path
        if not self._is_remote or _is_offline():
            return None
        client = library("huggingface_hub")
        if client.try_to_load_from_cache(self.name, file, revision=self.folder.name) is not None:
            return None  # the cache has noted that there is none
        try:
            return Path(client.hf_hub_download(self.name, file, revision=self.folder.name))
        except Exception as error:  # those of the client's HTTP library share no base with OSError
            # A mirror's plain "not found" arrives as the cause of another error.
            answers = (getattr(each, "response", None) for each in (error, error.__cause__))
            if any(getattr(answer, "status_code", None) == 404 for answer in answers):
                return None
            raise OSError(
                f"{file} of {self.name} couldn't be downloaded ({error}). Try again."
            ) from error

    def read(self, file: str) -> bytes | None:
        if (path := self.find(file)) is None:
            return None
        if path.stat().st_size > _MOST_TEXT:
            raise ValueError(f"{path} is larger than {_MOST_TEXT >> 20} MiB, which is refused.")
        return path.read_bytes()

    def text(self, file: str) -> str | None:
        try:
            return None if (content := self.read(file)) is None else content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ValueError(f"{self.folder / file} isn't UTF-8. Get it again.") from None

    def settings(self, file: str) -> Settings:
        """Return what a JSON file holds: nothing, if there is no such file."""
        content, origin = self.read(file), str(self.folder / file)
        return Settings({}, origin) if content is None else Settings.parse(content, origin)


def _is_offline() -> bool:
    from deepkit.datasets.sources import is_offline

    return is_offline() or library("huggingface_hub.constants").HF_HUB_OFFLINE
