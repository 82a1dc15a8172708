"""A model as a folder: the members of a ".keras" file, unzipped."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

from deepkit.core.errors import warn
from deepkit.files import put_file_here
from deepkit.saving import limits
from deepkit.saving.archive import CONFIG, METADATA, WEIGHTS, packed

_PENDING = "pending.deepkit"


def write(folder: Path, members: dict[str, bytes]) -> None:
    """Write a model's files, and leave all others in the folder alone.

    Several files can't be replaced at once. So while an earlier model is being overwritten, the new
    one also lies there as one zip, which loading prefers.
    """
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"Can't save to the folder {str(folder)!r}: it is a file.")
    stale = _saved_assets(folder) - members.keys()
    if (folder / WEIGHTS).exists():
        put_file_here(folder / _PENDING, packed(members))
    else:
        for name in (name for name in members if (folder / name).exists()):
            raise FileExistsError(
                f"{str(folder)!r} holds no saved model, but has a {name} that would be "
                "overwritten. Choose another folder."
            )
    for file in [file for file in folder.glob("assets/**/*") if file.is_file()]:
        if file.relative_to(folder).as_posix() in stale:
            put_file_here(file, None)
    for name, content in members.items():  # the metadata come last, and nothing loads without them
        put_file_here(folder / name, content)
    put_file_here(folder / _PENDING, None)


def _saved_assets(folder: Path) -> set[str]:
    try:
        return set(limits.parse((folder / METADATA).read_bytes()).get("deepkit_assets", ()))
    except (OSError, TypeError, ValueError):  # there is no earlier model, or it is damaged
        return set()


def _inside(folder: Path, name: str) -> Path:
    if not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise ValueError(f"Its {name!r} is a link to outside the folder, which is refused.")
    return folder / name


def zipped(folder: Path) -> bytes:
    """Return the zip of a folder that was saved with `zipped=False`, or that was unpacked."""
    if (folder / _PENDING).is_file():
        warn(f"The last save to {str(folder)!r} was cut short. It is whole in {_PENDING!r} there.")
        return _inside(folder, _PENDING).read_bytes()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        assets = sorted(folder.glob("assets/**/*"))
        for file in (folder / METADATA, folder / CONFIG, folder / WEIGHTS, *assets):
            name = file.relative_to(folder).as_posix()
            if _inside(folder, name).is_file():
                archive.writestr(name, file.read_bytes())
            elif file not in assets:
                raise ValueError(f"It is a folder, but not one of a Keras model: it lacks {name}.")
    return buffer.getvalue()
