"""`tfds.features`: what each field of an example is."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deepkit.core.dtypes import as_dtype, name_of_dtype
from deepkit.core.errors import suggestion


class Tensor:
    """An array. None in its shape is a size that varies."""

    def __init__(self, *, shape: Sequence[int | None], dtype: Any) -> None:
        self.shape, self.dtype = tuple(shape), as_dtype(dtype)
        self.np_dtype = self.tf_dtype = self.dtype

    def _facts(self) -> str:
        return f"shape={self.shape}, dtype={name_of_dtype(self.dtype)}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._facts()})"


class Image(Tensor):
    """Pixels, with the channels last."""

    def __init__(
        self, *, shape: Sequence[int | None] = (None, None, 3), dtype: Any = "uint8"
    ) -> None:
        super().__init__(shape=shape, dtype=dtype)


class Text(Tensor):
    """A string."""

    def __init__(self) -> None:
        super().__init__(shape=(), dtype="string")


class BBoxFeature(Tensor):
    """Top, left, bottom and right, as shares of an image."""

    def __init__(self) -> None:
        super().__init__(shape=(4,), dtype="float32")


class ClassLabel(Tensor):
    """The number of a class. Classes without names are called by their numbers."""

    def __init__(self, *, num_classes: int = 0, names: Sequence[str] = ()) -> None:
        super().__init__(shape=(), dtype="int64")
        self._names = tuple(names or map(str, range(num_classes)))
        self.num_classes = len(self._names)

    @property
    def names(self) -> list[str]:
        return list(self._names)

    def int2str(self, int_value: Any) -> str:
        if not 0 <= int(int_value) < self.num_classes:
            raise ValueError(f"Labels go from 0 to {self.num_classes - 1}, but got {int_value}.")
        return self._names[int(int_value)]

    def str2int(self, str_value: str | bytes) -> int:
        name = str_value.decode() if isinstance(str_value, bytes) else str_value
        if name not in self._names:
            raise KeyError(f"No class is called {name!r}. {suggestion(name, self._names)}")
        return self._names.index(name)

    def _facts(self) -> str:
        return f"{super()._facts()}, num_classes={self.num_classes}"


class FeaturesDict(dict[str, Any]):
    """The fields, by name."""

    @property
    def shape(self) -> dict[str, Any]:
        return {name: feature.shape for name, feature in self.items()}

    @property
    def dtype(self) -> dict[str, Any]:
        return {name: feature.dtype for name, feature in self.items()}

    np_dtype = tf_dtype = dtype

    def __missing__(self, name: str) -> Any:
        raise KeyError(f"There is no feature {name!r}. {suggestion(name, self)}")

    def __repr__(self) -> str:
        lines = "".join(f"    {name!r}: {self[name]},\n" for name in sorted(self))
        return f"FeaturesDict({{\n{lines}}})"
