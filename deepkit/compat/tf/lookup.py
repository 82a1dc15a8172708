"""`tf.lookup`: tables that don't change."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from deepkit.compat.tf.gfile import local
from deepkit.compat.tf.spelling import Names
from deepkit.configs.arguments import integer
from deepkit.core.dtypes import STRING, DTypeLike, as_dtype, name_of_dtype
from deepkit.core.tensor import Tensor, TensorLike, bytes_of, host_array, to_array
from deepkit.data.lines import number_in
from deepkit.layers.preprocessing.host import hasher, look_up
from deepkit.ops.conversion import as_tensor
from deepkit.ops.ragged import Composite


class TextFileIndex:
    """What a file gives as a key or a value, other than a numbered column."""

    WHOLE_LINE, LINE_NUMBER = -2, -1


def _listed(array: np.ndarray) -> list[Any]:
    return (bytes_of(array) if array.dtype == STRING else array).ravel().tolist()


class KeyValueTensorInitializer:
    """A table's keys, and a value for each."""

    def __init__(
        self,
        keys: TensorLike,
        values: TensorLike,
        key_dtype: DTypeLike = None,
        value_dtype: DTypeLike = None,
        name: str | None = None,
    ) -> None:
        self._keys, self._values = (
            host_array(as_tensor(x, None if dtype is None else as_dtype(dtype)))
            for x, dtype in ((keys, key_dtype), (values, value_dtype))
        )
        if self._keys.ndim != 1 or self._keys.shape != self._values.shape:
            raise ValueError(
                f"Keys and values are two lists of one length, but have the shapes "
                f"{self._keys.shape} and {self._values.shape}."
            )


class TextFileInitializer(KeyValueTensorInitializer):
    """A key and a value from each line of a file, or of its first `vocab_size`."""

    def __init__(
        self,
        filename: Any,
        key_dtype: DTypeLike,
        key_index: int,
        value_dtype: DTypeLike,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
    ) -> None:
        content = Path(path := local(filename)).read_bytes().replace(b"\r", b"")
        lines = content.removesuffix(b"\n").split(b"\n")[:vocab_size]
        if len(lines) < (vocab_size or 0):
            raise ValueError(f"{path} has {len(lines)} lines, but `vocab_size` is {vocab_size}.")

        def part(number: int, index: int, dtype: DTypeLike) -> Any:
            cells = lines[number].split(delimiter.encode())
            if not lines[number] or index >= len(cells):
                raise ValueError(f"Line {number + 1} of {path} is empty, or lacks a column.")
            cell = (*cells, lines[number], b"%d" % number)[index]
            return cell if as_dtype(dtype) == STRING else number_in(cell.decode(), as_dtype(dtype))

        keys, values = (
            np.array([part(number, *how) for number in range(len(lines))], as_dtype(how[1]))
            for how in ((key_index, key_dtype), (value_index, value_dtype))
        )
        super().__init__(keys, values)


class _Table:
    def __init__(self, initializer: KeyValueTensorInitializer) -> None:
        self.key_dtype, self.value_dtype = initializer._keys.dtype, initializer._values.dtype
        self._pairs: dict[Any, Any] = {}
        for key, value in zip(*map(_listed, (initializer._keys, initializer._values)), strict=True):
            if self._pairs.setdefault(key, value) != value:
                raise ValueError(f"The key {key!r} is given twice, with different values.")

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        """Return each key's value."""
        if isinstance(keys, Composite):
            return keys.with_values(self.lookup(keys.values))  # type: ignore[attr-defined]
        keys = as_tensor(keys)
        if (keys.dtype == STRING) != (self.key_dtype == STRING) or keys.dtype.kind == "f":
            raise TypeError(f"The keys are {name_of_dtype(self.key_dtype)}, but got {keys.dtype}.")
        shape, dtype = keys.shape, self.value_dtype
        return look_up(keys, function=self._found, arguments=(), shape=shape, dtype=dtype)

    __getitem__ = lookup

    def size(self, name: str | None = None) -> Tensor:
        """Return the number of keys, and of buckets for unknown ones."""
        return Tensor(len(self._pairs) + getattr(self, "_buckets", 0), "int64")

    def _found(self, keys: np.ndarray) -> list[Any]:
        pairs = self._pairs
        return [pairs[key] if key in pairs else self._unknown(key) for key in _listed(keys)]

    def _unknown(self, key: Any) -> Any:
        raise NotImplementedError


class StaticHashTable(_Table):
    """Gives `default_value` for an unknown key."""

    def __init__(
        self, initializer: KeyValueTensorInitializer, default_value: Any, name: str | None = None
    ) -> None:
        super().__init__(initializer)
        (self._default,) = _listed(to_array(default_value, self.value_dtype))

    def _unknown(self, key: Any) -> Any:
        return self._default


class StaticVocabularyTable(_Table):
    """Hashes an unknown key into one of the `num_oov_buckets` ids after the vocabulary's."""

    def __init__(
        self, initializer: KeyValueTensorInitializer, num_oov_buckets: int, *, name: Any = None
    ) -> None:
        super().__init__(initializer)
        self._buckets = integer("num_oov_buckets", num_oov_buckets)
        if self.value_dtype != "int64":
            raise TypeError(f"A vocabulary's ids must be int64, but are {self.value_dtype}.")

    def _unknown(self, key: Any) -> int:
        return len(self._pairs) + hasher(None)(key) % self._buckets


_CLASSES = (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
    TextFileIndex,
    TextFileInitializer,
)
NAMES: Names = {"tf.lookup": {cls.__name__: cls for cls in _CLASSES}}
