"""HDF5 files in memory: written with checksums, and read without following anything out of them."""

from __future__ import annotations

import contextlib
import io
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from deepkit.core.aliases import Array
from deepkit.core.dtypes import as_dtype
from deepkit.core.interrupts import uninterrupted
from deepkit.saving import limits

SIGNATURE = b"\x89HDF\r\n\x1a\n"
_LARGEST_CHUNK = 2**30


@uninterrupted()  # h5py frees its objects in callbacks, which would lose Ctrl-C
def written(arrays: Mapping[str, Any], attributes: Mapping[str, Mapping[str, Any]]) -> bytes:
    """Return a file with these arrays, and these attributes on groups. The keys are paths."""
    import h5py

    buffer = io.BytesIO()
    # From HDF5 1.10 on, every structure that is used here carries a checksum.
    with h5py.File(buffer, "w", libver=("v110", "v110")) as file:
        file.attrs["deepkit_format"] = limits.FORMAT
        for path, named in attributes.items():
            group = file.require_group(path or "/")
            for name, value in named.items():
                group.attrs[name] = _fixed_width(value)
        for path, value in arrays.items():
            array, options = _fixed_width(value), dict[str, Any]()
            if array.ndim and array.size:
                fits = array.nbytes <= _LARGEST_CHUNK
                options = {"fletcher32": True, "chunks": array.shape if fits else True}
            elif array.size and array.nbytes < 2**15:  # into the header, under its checksum
                options = {"dcpl": h5py.h5p.create(h5py.h5p.DATASET_CREATE)}
                options["dcpl"].set_layout(h5py.h5d.COMPACT)
            if array.dtype.name == "bfloat16":  # HDF5 has none, so Keras stores labelled bytes
                stored = file.create_dataset(path, data=array.view("V2"), **options)
                stored.attrs["dtype"] = "bfloat16"
            else:
                file.create_dataset(path, data=array, **options)
    return buffer.getvalue()


def _fixed_width(value: object) -> np.ndarray:
    """Text of varying length would go into a heap that has no checksum."""
    array = np.asarray(value)
    if array.dtype.kind not in "OTU":
        return array
    texts = [x if isinstance(x, bytes) else x.encode() for x in array.ravel().tolist()]
    return np.array(texts, "S").reshape(array.shape)


class _BFloat16:
    """An array of raw bytes that stand for bfloat16, still unread."""

    def __init__(self, raw: Any) -> None:
        self._raw, self.shape, self.dtype = raw, raw.shape, as_dtype("bfloat16")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(np.asarray(self._raw).view(self.dtype), dtype)


class Contents:
    """The groups and arrays of a file by path. An array's numbers stay unread until asked for."""

    def __init__(self, file: Any, size: int) -> None:
        import h5py

        self.groups: dict[str, Any] = {}
        self.arrays: dict[str, dict[str, Any]] = {}  # by their group, and then by name
        self.size = size
        seen, room, waiting = set(), limits.allowed_bytes(size), [("", file["/"], 0)]
        while waiting:
            path, group, depth = waiting.pop()
            if group.id in seen or depth > limits.MAX_DEPTH:
                raise ValueError(
                    f"Its groups are nested more than {limits.MAX_DEPTH} deep, or loop."
                )
            seen.add(group.id)
            self.groups[path] = group
            for name in group:
                inner = f"{path}/{name}".lstrip("/")
                if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                    raise ValueError(f"{inner!r} is a link to somewhere else, which is refused.")
                member = group[name]
                if isinstance(member, h5py.Group):
                    waiting.append((inner, member, depth + 1))
                    continue
                room -= _checked_size(member, inner)
                if room < 0:
                    raise ValueError(f"{inner!r} claims a shape {member.shape} that it can't hold.")
                self.arrays.setdefault(path, {})[name] = (
                    _BFloat16(member) if "dtype" in member.attrs else member
                )
        self._claimed = limits.allowed_bytes(size) - room
        limits.check_format(file.attrs.get("deepkit_format", 0))

    def take_in(self, other: Contents) -> None:
        """Add what another shard of the same weights holds."""
        self.size, self._claimed = self.size + other.size, self._claimed + other._claimed
        if self._claimed > limits.allowed_bytes(self.size):
            raise ValueError("Its shards claim more numbers than they can hold.")
        for path, group in other.groups.items():
            self.groups.setdefault(path, group)
        for path, arrays in other.arrays.items():
            if self.arrays.setdefault(path, {}).keys() & arrays.keys():
                raise ValueError(f"Two of its shards hold {path!r}. Is one from another save?")
            self.arrays[path] |= arrays

    def has(self, path: str, name: str) -> bool:
        return path in self.groups and name in self.groups[path].attrs

    def text(self, path: str, name: str) -> Any:
        """Return an attribute that holds text, or a list of texts."""
        value = np.asarray(self.groups[path].attrs[name], dtype=object).tolist()
        return [*map(_decoded, value)] if isinstance(value, list) else _decoded(value)


def _decoded(text: Any) -> Any:
    return text.decode() if isinstance(text, bytes) else text


def _checked_size(array: Array, path: str) -> int:
    """Return the bytes that reading an array takes, if it may be read."""
    import h5py

    if not isinstance(array, h5py.Dataset) or array.id.get_type().get_class() in (
        h5py.h5t.REFERENCE,
        h5py.h5t.VLEN,
    ):
        raise ValueError(f"{path!r} isn't an array of numbers or text.")
    if array.is_virtual or array.external:
        raise ValueError(f"{path!r} keeps its numbers in another file, which is refused.")
    settings, z = array.id.get_create_plist(), h5py.h5z
    for place in range(settings.get_nfilters()):  # for any other, HDF5 would look for a plug-in
        known = (z.FILTER_DEFLATE, z.FILTER_SHUFFLE, z.FILTER_FLETCHER32, z.FILTER_LZF)
        if settings.get_filter(place)[0] not in known:
            raise ValueError(f"{path!r} is compressed by an unknown method.")
    if "dtype" in array.attrs and (array.attrs["dtype"], array.dtype) != ("bfloat16", "V2"):
        raise ValueError(f"{path!r} holds {array.attrs['dtype']}. Save the model as float32.")
    return max(math.prod(array.shape or ()), math.prod(array.chunks or ())) * array.dtype.itemsize


@contextlib.contextmanager
def opened(content: bytes) -> Iterator[Contents]:
    import h5py

    with h5py.File(io.BytesIO(content), "r") as file:
        yield Contents(file, len(content))
