"""Data sets whose examples have named fields, some of which stay on disk until they are needed."""

from __future__ import annotations

import functools
import hashlib
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepkit.compiler.cpu.target import thread_count
from deepkit.core import nest
from deepkit.core.aliases import Nest
from deepkit.data import elements, images, threads
from deepkit.data.dataset import Dataset
from deepkit.datasets.archives import Member
from deepkit.datasets.files import DAMAGE

Reader = Callable[[Member], np.ndarray]
_BAD_IMAGE: tuple[type[Exception], ...] = (*DAMAGE, SyntaxError)
IMAGE_BYTES = 500 * 500 * 3  # about; it bounds how many are decoded ahead


class Part(NamedTuple):
    """One split: a unique key for each example, and a column for each field."""

    keys: Sequence[object]
    columns: Mapping[str, Any]


class Examples:
    """All splits of a data set. A field with a reader has a column of files.

    `splits` has each split's rows, shuffled once and for all: sorted by the MD5 of the split's name
    and the example's key. TensorFlow Datasets does the same, so a slice holds the same examples.
    """

    def __init__(self, parts: Mapping[str, Part], **readers: Reader) -> None:
        self.readers, self.splits, start = readers, dict[str, np.ndarray](), 0
        parts = {split: part for split, part in parts.items() if part.keys}
        for split, (keys, _) in parts.items():
            hashes = [
                hashlib.md5(f"{split}{key}".encode(), usedforsecurity=False).digest()
                for key in keys
            ]
            self.splits[split] = start + np.argsort(np.array(hashes, "S16"))
            start += len(keys)
        self.columns = {
            field: np.concatenate([part.columns[field] for part in parts.values()])
            for field in next(iter(parts.values())).columns
        }

    def dataset(self, fields: Nest, rows: Callable[[], Iterable[int]], count: int) -> Dataset:
        """Go through `count` rows. `fields` is a tuple or dict of names, and shapes an element."""
        if self.readers.keys().isdisjoint(nest.leaves(fields)):
            arrays = nest.map_leaves(self.columns.get, fields)
            return Dataset(rows, count, functools.partial(elements.rows, arrays))
        return Dataset(rows, count, _Fetcher(self, fields))

    def whole(self, split: str, fields: Nest, class_names: Sequence[str]) -> Dataset:
        """Go through one split."""
        rows = self.splits[split].tolist()
        dataset = self.dataset(fields, lambda: rows, len(rows))
        dataset.class_names = list(class_names)
        return dataset


class _Fetcher:
    """Turns a row into an element, or an array of rows into a batch."""

    def __init__(self, examples: Examples, fields: Nest) -> None:
        self._columns, self._fields = examples.columns, fields
        self._readers = {
            field: read for field, read in examples.readers.items() if field in nest.leaves(fields)
        }

    def __call__(self, rows: Any) -> Nest:
        return next(self.stream([rows]))

    def _read(self, row: int) -> dict[str, np.ndarray]:
        return {field: read(self._columns[field][row]) for field, read in self._readers.items()}

    def stream(self, items: Iterable[Any]) -> Iterator[Nest]:
        """Yield an element for each item. Threads decode images ahead, also while a step runs."""
        wanted, coming = itertools.tee(map(np.asarray, items))
        singles = (row for rows in coming for row in rows.flat)
        if picture in self._readers.values():
            read = threads.in_threads(self._read, singles, thread_count(), IMAGE_BYTES)
        else:
            read = map(self._read, singles)
        for rows in wanted:
            parts = [*itertools.islice(read, rows.size)]
            yield nest.map_leaves(functools.partial(self._field, rows, parts), self._fields)

    def _field(self, rows: np.ndarray, parts: list[Any], field: str) -> np.ndarray:
        if field not in self._readers:
            return self._columns[field][rows, ...]
        if not rows.ndim:
            return parts[0][field]
        joined = elements.stack([part[field] for part in parts])
        return joined.reshape(rows.shape + joined.shape[1:])


def picture(file: Member, mode: str = "RGB") -> np.ndarray:
    """Decode an image as its pixels are stored: masks and boxes ignore any EXIF turn too."""
    from PIL import Image

    content = io.BytesIO(file.read())
    try:
        with Image.open(content, formats=("JPEG", "PNG", "GIF", "BMP")) as image:
            return np.atleast_3d(np.array(images.in_mode(image, mode)))
    except _BAD_IMAGE as error:
        raise ValueError(f"{file.name} can't be read as an image ({error}).") from None


def objects(items: Iterable[object]) -> np.ndarray:
    """Make a column of texts or files."""
    return np.fromiter(items, object)


def by_folder(files: Sequence[Member], folders: Sequence[str], field: str = "image") -> Part:
    """Label files by the place of their folder's name in `folders`."""
    labels = np.array([folders.index(file.folder.lower()) for file in files], "int64")
    return Part([file.name for file in files], {field: objects(files), "label": labels})
