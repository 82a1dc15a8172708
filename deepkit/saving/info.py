"""`deepkit info`: what a saved file holds."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deepkit.saving import archive, hdf5, legacy, limits, weights
from deepkit.saving.files import is_index, reading, reading_shards


def run(path: Path) -> None:
    """Print a saved model's summary or, if it can't be made here, a list of its weights."""
    if is_index(path):
        with reading_shards(path) as contents:
            lines = list(_table(dict(_weights(contents))))
    else:
        with reading(path) as content:
            lines = list(_lines(content))
    for line in "\n".join(lines).splitlines():
        print(printable(line))


def printable(line: str) -> str:
    """Spell out any terminal codes: names come from the file."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def _lines(content: bytes) -> Iterator[str]:
    stored, is_archive = content, not content.startswith(hdf5.SIGNATURE)
    if is_archive:
        members = archive.unpacked(content, archive.CONFIG, archive.WEIGHTS)
        about, stored = limits.parse(members[archive.METADATA]), members[archive.WEIGHTS]
        maker = "deepkit" if "deepkit_version" in about else "Keras"
        version = about.get(f"{maker.lower()}_version")
        yield f"Saved by {maker} {version} at {str(about.get('date_saved')).replace('@', ' ')}"
    with hdf5.opened(stored) as contents:
        if is_archive or contents.has("", "model_config"):
            try:
                yield from _summary(archive if is_archive else legacy, content)
                return
            except ValueError as error:
                yield f"Only the weights can be shown. {error}"
        yield from _table(dict(_weights(contents)))


def _table(found: dict[str, list[Any]]) -> Iterator[str]:
    width = max(map(len, found), default=0)
    for name, shapes in found.items():
        yield f"{name:{width}}  {', '.join(map(str, shapes))}"
    yield f"Total params: {sum(math.prod(shape) for each in found.values() for shape in each):,}"


def _summary(reader: Any, content: bytes) -> list[str]:
    with warnings.catch_warnings(action="ignore"):
        try:
            model = reader.read(content)
        except ValueError:  # perhaps only for a loss of the user's own
            model = reader.read(content, compile=False)
    lines: list[str] = []
    model.summary(print_fn=lines.append)
    if model.compiled and model.optimizer:
        steps = int(model.optimizer.iterations)
        lines.append(f"Optimizer: {type(model.optimizer).__name__}, after {steps:,} steps")
    return lines


def _weights(contents: hdf5.Contents) -> Iterator[tuple[str, list[Any]]]:
    if legacy.holds_weights(contents):
        stores = legacy.stores_by_layer(contents)
    else:
        saved = weights.Saved(contents)
        stores = {
            f"{saved.name(path)} ({path or 'the model'})": saved.store(path)
            for path in sorted(filter(saved.holds_weights, saved))
        }
    if not stores and not contents.has("", "deepkit_format") and "vars" not in contents.groups:
        raise ValueError("It is an HDF5 file, but holds no weights of a Keras model.")
    for name, store in stores.items():
        yield name, [array.shape for array in store.values()]
