"""Data sets laid out like MNIST: four IDX files, of images and labels to train and test on."""

from __future__ import annotations

import hashlib
import os
import re
import tokenize
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from deepkit.datasets import sources
from deepkit.datasets.files import DAMAGE
from deepkit.datasets.idx import read_elements, read_idx

Split = tuple[np.ndarray, np.ndarray]

_NPZ_DAMAGE: tuple[type[Exception], ...]
_NPZ_DAMAGE = (*DAMAGE, TypeError, KeyError, SyntaxError, tokenize.TokenError)

FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


# A name, less all but its letters and digits: "emnist-letters-" "train" "-images" "-idx3-ubyte.gz".
_NAME = re.compile(
    r"(.*?)(train|t10k|test)(?:ing)?(image|img|label)s?"
    r"(?:idx\d?)?(?:u?byte|int|short|float|double)?(?:idx)?(?:gz)?"
)


def load_idx(folder: str | os.PathLike[str], prefix: str | None = None) -> tuple[Split, Split]:
    """Return `(x, y), (x_test, y_test)` from the four IDX files of any set laid out like MNIST.

    They may be gzipped, lie up to two folders down, and be spelled as `train-images-idx3-ubyte`,
    `test_labels.idx1-ubyte.gz` and the like. Where a folder holds several sets, `prefix` is how the
    names of one begin, such as "emnist-letters".
    """
    folder = Path(folder).expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder.absolute()}. `read_idx` reads a file.")
    sets = _sets_in(folder)
    if prefix is not None:
        sets = {key: paths for key, paths in sets.items() if key[1] == _plain(prefix)}
    whole = [paths for paths in sets.values() if len(paths) == len(FILES)]
    if len(whole) > 1:
        raise ValueError(
            f"{folder} holds several data sets: {', '.join(str(each[0]) for each in whole)}. Name "
            "the folder of one, or say with `prefix` how the names of its files begin."
        )
    if not whole:
        best = max(sets.values(), key=len, default={})
        missing = [name for role, name in enumerate(FILES) if role not in best]
        start = "" if prefix is None else f", with {prefix!r} in front"
        raise FileNotFoundError(f"{folder} lacks {', '.join(missing)} (gzipped or not{start}).")
    paths = whole[0]
    x, y, x_test, y_test = arrays = [read_idx(paths[role]) for role in range(len(FILES))]
    for first, second, part in ((0, 1, slice(1)), (2, 3, slice(1)), (0, 2, slice(1, None))):
        if arrays[first].shape[part] != arrays[second].shape[part]:
            raise ValueError(
                f"{paths[first]} has shape {arrays[first].shape} and {paths[second]} has shape "
                f"{arrays[second].shape}, so they don't belong together."
            )
    return (x, y), (x_test, y_test)


def _plain(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _usual(name: str) -> str:
    """Spell `images_train (1).gz`, with the number that a browser adds, as `trainimagesgz`."""
    plain = _plain(re.sub(r" ?\(\d+\)", "", name))
    return re.sub(r"((?:image|img|label)s?)((?:train|t10k|test)(?:ing)?)", r"\2\1", plain)


def _sets_in(folder: Path) -> dict[tuple[Path, str], dict[int, Path]]:
    """Group the files by folder and prefix, and number them as in `FILES`."""
    sets: dict[tuple[Path, str], dict[int, Path]] = {}
    for depth in ("*", "*/*", "*/*/*"):
        for path in sorted(folder.glob(depth), key=lambda path: ("(" in path.name, path)):
            match = _NAME.fullmatch(_usual(path.name))
            if match and path.is_file() and not path.name.startswith("."):
                # Unpacking often puts each file in a folder of its own name.
                is_alone = _NAME.fullmatch(_usual(path.parent.name))
                home = path.parent.parent if is_alone else path.parent
                role = 2 * (match[2] != "train") + (match[3] == "label")
                sets.setdefault((home, match[1]), {}).setdefault(role, path)
        if any(len(paths) == len(FILES) for paths in sets.values()):
            break
    return sets


def find_files(folder: Path) -> list[Path] | None:
    """Return the four files, if the folder has them under any of their usual spellings."""
    whole = (paths for paths in _sets_in(folder).values() if len(paths) == len(FILES))
    return next(([paths[role] for role in sorted(paths)] for paths in whole), None)


def download_files(name: str, servers: Sequence[str], checksums: Sequence[str]) -> Path:
    """Fetch those of a set's four files that aren't there yet, and return their folder."""
    folder = sources.home_of(name)
    for file, checksum in zip(FILES, checksums, strict=True):
        path = folder / f"{file}.gz"
        if not (path.is_file() and sources.has_checksum(path, checksum)):
            urls = [server + path.name for server in servers]
            sources.download_from_any(urls, checksum, path, by_hand(name))
    return folder


def read_npz(path: Path) -> list[np.ndarray]:
    """Return the four arrays of an archive laid out like Keras' mnist.npz."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return [
                    _array_in(archive, key) for key in ("x_train", "y_train", "x_test", "y_test")
                ]
        except _NPZ_DAMAGE as error:
            raise ValueError(f"{path} is damaged ({error}). Delete it, or replace it.") from None


def _array_in(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    """`np.load` would allocate whatever the header announces, before reading any of it."""
    member = archive.getinfo(f"{key}.npy")
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is not compressed as NumPy does it")  # others unpack without a bound
    with archive.open(member) as file:
        npy = np.lib.format
        is_first = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(file)
        if dtype.kind not in "biuf":
            raise ValueError(f"{key} holds no numbers")
        elements = read_elements(file, shape, dtype, member.file_size)
    return elements.reshape(shape, order="F" if is_fortran else "C")


def content_checksum(arrays: list[np.ndarray]) -> str:
    """Return a checksum of the numbers, however they were packed."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.dtype} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def as_splits(
    arrays: list[np.ndarray], title: str, checksum: str, origin: Path
) -> tuple[Split, Split]:
    """Return `(x, y), (x_test, y_test)`, if the arrays really are the data set called `title`."""
    if content_checksum(arrays) != checksum:
        raise ValueError(
            f"What {origin} holds is not {title}: its content differs from the published data. "
            "Other sets use the same file names. Move these away, or open them with "
            "`datasets.load_idx`."
        )
    x, y, x_test, y_test = arrays
    return (x, y), (x_test, y_test)


def local_copy(name: str, title: str, checksum: str) -> tuple[Split, Split] | None:
    """Return the data set from the first folder that has its IDX files."""
    for folder in sources.folders_for(name):
        if paths := find_files(folder):
            return as_splits([read_idx(path) for path in paths], title, checksum, folder)
    return None


def by_hand(name: str, alternative: str = "") -> str:
    """Say where to put which files."""
    return (
        f"Put {', '.join(FILES)} (gzipped or not){alternative} in {sources.home_of(name)}, or set "
        f"DEEPKIT_DATA to a folder that holds them in {name}/."
    )
