"""The tensors in a model's safetensors files. Each is checked against the header, then read."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deepkit.core.errors import warn
from deepkit.core.tensor import Shape
from deepkit.hub.extra import library
from deepkit.hub.source import Source

_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_FLOATS = ("F64", "F32", "F16", "BF16")
_NOT_WEIGHTS = r".*\.(num_batches_tracked|position_ids|attn\.bias|attn\.masked_bias)"
_AGAIN = "Delete the file, and get it again."


def _plain(name: str) -> str:
    """Drop what depends on the class and the year that saved a file."""
    name = re.sub(r"^(bert|distilbert|dinov2|resnet|transformer|vit)\.(?!layer\.)", "", name)
    return re.sub(r"\.beta$", ".bias", re.sub(r"\.gamma$", ".weight", name))


def _files(source: Source) -> list[Path]:
    if whole := source.find(_WHOLE):
        return [whole]
    index = source.settings(_INDEX)
    names = sorted({*map(str, index.part("weight_map").values.values())})
    if not names:
        raise FileNotFoundError(
            f"{source.name} has no {_WHOLE}. Files such as pytorch_model.bin are pickles, which "
            "can run code and are never opened: `save_pretrained` of transformers converts one. "
            + source.advice
        )
    paths = []
    for name in names:
        if not re.fullmatch(r"[\w.-]+\.safetensors", name):
            raise ValueError(f"{index.origin} names {name!r}, which is no safetensors file by it.")
        if (path := source.find(name)) is None:
            raise FileNotFoundError(f"{source.name} lacks its shard {name}. {source.advice}")
        paths.append(path)
    return paths


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Checkpoint]:
    safetensors, checkpoint = library("safetensors"), Checkpoint(source.name)
    with contextlib.ExitStack() as stack:
        for path in _files(source):
            try:
                # Mapping the file into memory instead would hold all weights a second time.
                file = stack.enter_context(safetensors.safe_open(path, "numpy", backend="pread"))
            except safetensors.SafetensorError as error:
                raise ValueError(
                    f"{path} is damaged, cut off, or no safetensors file ({error}). {_AGAIN} In a "
                    "clone, `git lfs pull` does that."
                ) from None
            checkpoint.add(path, file)
        yield checkpoint


class Checkpoint:
    """Tensors by name, without a prefix such as "bert.". It notes which have been read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._places: dict[str, tuple[Path, Any, str]] = {}
        self._used: set[str] = set()

    def add(self, path: Path, file: Any) -> None:
        for key in file.keys():  # noqa: SIM118 (it is no dict)
            if _plain(key) in self._places:
                raise ValueError(f"{self.name} holds the tensor {_plain(key)!r} twice.")
            self._places[_plain(key)] = path, file, key

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def read(self, name: str, shape: Shape) -> np.ndarray:
        """Return a tensor, which config.json says to be of this shape."""
        if name not in self:
            raise ValueError(
                f"The weights of {self.name} lack the tensor {name!r}, which its config.json asks "
                "for. Are the two files from the same model?"
            )
        path, file, key = self._places[name]
        header = file.get_slice(key)
        if tuple(header.get_shape()) != shape:
            raise ValueError(
                f"The tensor {key!r} in {path} has shape {tuple(header.get_shape())}, but "
                f"config.json asks for {shape}. Are the two files from the same model?"
            )
        if header.get_dtype() not in _FLOATS:
            raise ValueError(
                f"The tensor {key!r} in {path} is of type {header.get_dtype()}. deepkit has no "
                f"quantization, and reads {', '.join(_FLOATS)}."
            )
        tensor = file.get_tensor(key)
        with np.errstate(invalid="ignore"):
            if not np.isfinite(tensor).all():
                raise ValueError(f"The tensor {key!r} in {path} holds NaN or infinity. {_AGAIN}")
        self._used.add(name)
        return tensor

    def skip(self, pattern: str) -> None:
        """Note that the model has no use for these tensors, by design."""
        self._used |= {name for name in self._places if re.fullmatch(pattern, name)}

    def report_leftovers(self) -> None:
        self.skip(_NOT_WEIGHTS)
        if left := sorted(
            key for name, (*_, key) in self._places.items() if name not in self._used
        ):
            more = f" and {len(left) - 8} more" if left[8:] else ""
            warn(
                f"The weights of {self.name} hold tensors that its config.json has no place for, "
                f"so they are left out: {', '.join(left[:8])}{more}."
            )
