"""A data set's elements in a file. Each is a record: its layout as JSON, then its arrays."""

from __future__ import annotations

import collections
import functools
import io
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.core.aliases import Nest
from deepkit.core.dtypes import STRING, as_dtype
from deepkit.core.tensor import host_array
from deepkit.data.records import TFRecordWriter, read_records
from deepkit.files import FilePath, replacing
from deepkit.ops.ragged import RaggedTensor

SAVED = "elements.records"  # in the folder that `Dataset.save` fills
_FORMAT = b"deepkit elements 1"


class Cache:
    """Keeps the first whole pass: in a file, or without one in memory."""

    def __init__(self, source: Callable[[], Iterator[Nest]], file: Path | None) -> None:
        self.source, self.file = source, file
        self.kept: list[Nest] | None = None

    def elements(self) -> Iterator[Nest]:
        if self.file:
            yield from read(self.file) if self.file.exists() else written(self.source(), self.file)
        elif self.kept is not None:
            yield from self.kept
        else:
            seen = []
            for element in self.source():
                seen.append(element)
                yield element
            self.kept = seen


def count_in(folder: FilePath) -> int:
    """Return the number of elements that were saved in a folder."""
    if not (file := Path(folder, SAVED)).is_file():
        raise FileNotFoundError(f"{folder} holds no data set that deepkit saved.")
    return sum(1 for _ in read_records(str(file))) - 1


def written(elements: Iterable[Nest], path: Path) -> Iterator[Nest]:
    """Yield the elements while writing them. The file only appears after the last one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as temporary, TFRecordWriter(temporary) as writer:
        writer.write(_FORMAT)
        for element in elements:
            content = io.BytesIO()
            layout = json.dumps(_packed(element, content))
            writer.write(layout.encode() + b"\n" + content.getvalue())
            yield element


def read(path: Path) -> Iterator[Nest]:
    """Yield what `written` wrote."""
    records = read_records(str(path))
    if next(records, None) != _FORMAT:
        raise ValueError(f"{path} holds no data set that this version of deepkit can read.")
    for record in records:
        content = io.BytesIO(record)
        yield _unpacked(json.loads(content.readline()), content)


def _packed(x: Any, content: io.BytesIO) -> Any:
    """Write the arrays in `x`, and return how they are laid out."""
    if x is None:
        return None
    if isinstance(x, dict):
        return ["dict", list(x), [_packed(part, content) for part in x.values()]]
    if isinstance(x, tuple):
        return ["tuple", getattr(x, "_fields", None), [_packed(part, content) for part in x]]
    if isinstance(x, RaggedTensor):
        values = x.values if x.ragged_rank > 1 else host_array(x.values)
        return ["ragged", None, [_packed(each, content) for each in (values, x._splits)]]
    if not isinstance(x, (np.ndarray, np.generic)):
        raise TypeError(f"A {type(x).__name__} can't be kept in a file. Make it a tensor first.")
    if x.dtype != STRING:
        return [x.dtype.name, x.shape, content.write(x.tobytes())]
    texts: list[tuple[bool, Any]] = [(isinstance(each, str), each) for each in x.flat]
    sizes = [
        (is_text, content.write(each.encode() if is_text else each)) for is_text, each in texts
    ]
    return ["string", x.shape, sizes]


def _unpacked(layout: Any, content: io.BytesIO) -> Nest:
    if layout is None:
        return None
    kind, detail, parts = layout
    if kind == "string":
        texts = [content.read(n).decode() if is_text else content.read(n) for is_text, n in parts]
        return np.array(texts, STRING).reshape(detail)
    if kind not in ("dict", "tuple", "ragged"):
        return np.frombuffer(content.read(parts), as_dtype(kind)).reshape(detail)
    parts = [_unpacked(part, content) for part in parts]
    if kind == "dict":
        return dict(zip(detail, parts, strict=True))
    if kind == "ragged":
        return RaggedTensor(*parts)
    return _named(tuple(detail))(*parts) if detail else tuple(parts)


@functools.cache
def _named(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Element", fields)
